"""Bayesian inference for the dependence ratio of a 2x2 table."""

from collections.abc import Iterable, Sequence
from typing import Any

from jointcat.tables.bayes.counts import CELLS, read_tables
from jointcat.tables.bayes.model import TableModel, fixed_ratio, sharing
from jointcat.tables.bayes.posterior import TableDistribution, TablePosterior
from jointcat.tables.bayes.priors import TablePrior, resolve


def bayes_table(
    table: Any = None,
    prior: int | TablePrior = 1,
    homogeneous: bool = False,
    *,
    n11: int | None = None,
    n10: int | None = None,
    n01: int | None = None,
    n00: int | None = None,
    levels: Sequence[Any] | None = None,
    shared: str | Iterable[str] | None = None,
    tau: float | None = None,
    truncation: str = "conditional",
) -> TablePosterior:
    """The posterior of the margins mu1 (rows) and mu2 (columns) and of tau = P(both) / (mu1 mu2).

    `table` is a labelled table such as `pd.crosstab(a, b)`; or give the four counts, where `n10` has the
    first event without the second. `levels` names the labels, the event last, as one pair or as a pair
    for the rows and one for the columns. A dict of tables gives strata, and `shared` lists what they
    have in common: "tau", "mu" or both.

    `prior` is a number from 1 to 10 or a `TablePrior`. `homogeneous` sets mu1 = mu2, and `tau` fixes the
    ratio. With `truncation="conditional"` the prior of tau is renormalised between its bounds at each
    pair of margins; "joint" leaves that factor out, as `I(,)` does in BUGS.
    """
    tables = read_tables(table, dict(zip(CELLS, (n11, n10, n01, n00), strict=True)), levels)
    resolved = resolve(prior, truncation, homogeneous)
    model = TableModel(tables, resolved, bool(homogeneous), *sharing(shared, tables), fixed_ratio(tau))
    return TablePosterior(model, model.solve())


def table_prior(
    prior: int | TablePrior = 1, homogeneous: bool = False, *, truncation: str = "conditional"
) -> TableDistribution:
    """What a prior implies before any data: its summaries, draws and plots."""
    empty = bayes_table(dict.fromkeys(CELLS, 0), prior, homogeneous, truncation=truncation)
    return TableDistribution(empty.model, empty.solutions)
