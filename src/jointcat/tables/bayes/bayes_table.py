"""Bayesian inference for the dependence ratio of a 2x2 table.

The model is that of North's thesis, chapter 4, with quadrature in place of its sampling.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import pandas as pd

from jointcat.arguments import require_flag
from jointcat.tables.bayes.counts import CELLS, read_tables
from jointcat.tables.bayes.distribution import TableDistribution
from jointcat.tables.bayes.model import TableModel, fixed_ratio, sharing
from jointcat.tables.bayes.posterior import TablePosterior
from jointcat.tables.bayes.priors import TablePrior, Truncation, resolve

OneTable: TypeAlias = pd.DataFrame | Mapping[str, int]
Shared = Literal["tau", "mu", "margins", "mu1", "mu2"]


def bayes_table(
    table: OneTable | Mapping[Any, OneTable] | None = None,
    prior: int | TablePrior = 1,
    homogeneous: bool = False,
    *,
    n11: int | None = None,
    n10: int | None = None,
    n01: int | None = None,
    n00: int | None = None,
    levels: Sequence[Any] | None = None,
    shared: Shared | Iterable[Shared] | None = None,
    tau: float | None = None,
    truncation: Truncation = "conditional",
) -> TablePosterior:
    """Find the posterior of a 2x2 table's margins and dependence ratio, by quadrature.

    The parameters are mu1 (rows), mu2 (columns) and tau = P(both) / (mu1 mu2).

    Parameters
    ----------
    table : DataFrame or dict, optional
        A labelled table such as ``pd.crosstab(a, b)``, or a dict of the four counts. A dict of tables gives strata.
    prior : int or TablePrior
        One of the priors numbered 1 to 10, or an informative one. Prior 1 is uniform in the margins, and in tau
        between its bounds.
    homogeneous : bool
        Give both variables one margin, `mu`.
    n11, n10, n01, n00 : int, optional
        The four counts, in place of `table`. `n10` has the first event without the second.
    levels : sequence, optional
        The two labels, the event last; or one such pair for the rows and one for the columns.
    shared : {"tau", "mu"} or a list of them, optional
        What the strata have in common. "mu" stands for both margins.
    tau : float, optional
        Fix the ratio at this value.
    truncation : {"conditional", "joint"}
        With "conditional" the prior of tau is renormalised between its bounds at each pair of margins. "joint"
        leaves that factor out, as ``I(,)`` does in BUGS.

    Returns
    -------
    TablePosterior
        Summaries, draws, plots, DIC and the Bayes factor against independence.

    Examples
    --------
    >>> import jointcat as jc
    >>> posterior = jc.bayes_table(n11=29, n10=33, n01=131, n00=78)
    >>> posterior.conf_int().round(2)
         lower  upper
    mu1   0.18   0.28
    mu2   0.53   0.65
    tau   0.61   0.98
    """
    require_flag("homogeneous", homogeneous)
    tables = read_tables(table, dict(zip(CELLS, (n11, n10, n01, n00), strict=True)), levels)
    resolved = resolve(prior, truncation, homogeneous)
    model = TableModel(tables, resolved, bool(homogeneous), *sharing(shared, tables), fixed_ratio(tau))
    return TablePosterior(model, model.solve())


def table_prior(
    prior: int | TablePrior = 1, homogeneous: bool = False, *, truncation: Truncation = "conditional"
) -> TableDistribution:
    """Find what a prior of a 2x2 table implies before any data.

    Parameters
    ----------
    prior : int or TablePrior
        One of the priors numbered 1 to 10, or an informative one. Prior 1 is uniform in the margins, and in tau
        between its bounds.
    homogeneous : bool
        Give both variables one margin, `mu`.
    truncation : {"conditional", "joint"}
        With "conditional" the prior of tau is renormalised between its bounds at each pair of margins. "joint"
        leaves that factor out, as ``I(,)`` does in BUGS.

    Returns
    -------
    TableDistribution
        The prior's summaries, draws and plots.

    Examples
    --------
    >>> import jointcat as jc
    >>> jc.table_prior(1, homogeneous=True).quantile(0.5).round(2).to_dict()
    {'mu': 0.5, 'tau': 1.15}
    """
    empty = bayes_table(dict.fromkeys(CELLS, 0), prior, homogeneous, truncation=truncation)
    return TableDistribution(empty._model, empty._solutions)
