"""Which sub-models to try: the backward path, and all subsets. A term's columns move together.

The path is that of Angers and Biswas (2002, section 4). It drops a term by its posterior alone, with no refit.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import ceil, log2
from typing import Literal, get_args

import numpy as np
from scipy.special import chdtrc

from jointcat.arguments import require_choice, require_flag
from jointcat.arrays import Array
from jointcat.data.hierarchy import may_drop
from jointcat.errors import LimitError, ModelError, listing
from jointcat.io.spelling import fold
from jointcat.scores.design import INTERCEPT, Column
from jointcat.scores.mixture import RhoMixture
from jointcat.scores.problem import Problem
from jointcat.tables.inputs.options import name_list
from jointcat.threads import one_blas_thread

MAX_FREE_TERMS = 14
MAX_MODELS = 100_000
"""Over all the searches of one call."""
_WIDEST = 36
"""Beyond this many columns a model costs as their square, which lowers both limits."""
Columns = tuple[int, ...]
Search = Literal["path", "all"]
Names = str | Iterable[str] | None


def named_terms(columns: Sequence[Column], names: Names) -> set[str]:
    """The terms that names stand for. Where both sides have a term, its bare name means both."""
    found = set()
    for name in map(str, name_list(names, "A term")):
        loose = fold(name).replace("`", "")
        terms = {c.term for c in columns if name in (c.term, c.name)} or {
            c.term for c in columns if loose in map(fold, (c.term, c.name, c.plain_term, c.plain_name))
        }
        if not terms:
            raise ModelError(
                f"{name!r} is not a term of the model. Its terms are "
                f"{listing(dict.fromkeys(c.term for c in columns), 40)}."
            )
        found |= terms
    return found


@dataclass(frozen=True)
class Rules:
    """`keep` are the terms that must stay; `exhaustive` chooses among all subsets, not on the path."""

    keep: frozenset[str]
    exhaustive: bool


def rules(columns: Sequence[Column], keep: Names, drop_intercept: bool, search: Search) -> Rules:
    """The options of a selection, checked."""
    require_choice("search", search, get_args(Search))
    require_flag("drop_intercept", drop_intercept)
    staying = named_terms(columns, keep) | (set() if drop_intercept else {INTERCEPT})
    return Rules(frozenset(staying), search == "all")


def free_terms(problem: Problem, columns: Columns, keep: frozenset[str]) -> list[str]:
    """The terms that may go."""
    return [term for term in dict.fromkeys(problem.columns[j].term for j in columns) if term not in keep]


@one_blas_thread()
def backward(problem: Problem, columns: Columns, keep: frozenset[str]) -> list[tuple[str, Columns, float]]:
    """Each model on the path, between the term dropped to reach it and its log marginal likelihood."""
    path, dropped = [], ""
    while True:
        posterior = problem.fit(columns)
        path.append((dropped, columns, posterior.log_marginal))
        terms = np.array([problem.columns[j].term for j in columns])
        options = [t for t in free_terms(problem, columns, keep) if _may_drop(problem, columns, {t})]
        if not options:
            return path
        dropped = min(options, key=lambda term: _evidence(posterior, terms == term))
        columns = _without(problem, columns, {dropped})


def subsets(problem: Problem, columns: Columns, keep: frozenset[str]) -> list[Columns]:
    """Every model that the path could have visited."""
    free = free_terms(problem, columns, keep)
    most = MAX_FREE_TERMS - max(0, ceil(2 * log2(len(columns) / _WIDEST)))
    if len(free) > most:
        raise LimitError(
            f"{len(free)} terms may go, and the limit for all subsets of {len(columns)} columns is {most}. "
            "Use search='path', or name terms that must stay with keep=."
        )
    choices = (set(gone) for size in range(len(free) + 1) for gone in combinations(free, size))
    return [_without(problem, columns, gone) for gone in choices if _may_drop(problem, columns, gone)]


def most_searches(problem: Problem, columns: Columns, how: Rules) -> int:
    """How many times one call may choose a model."""
    # The path's models narrow as it goes, so they average a third of the first one's cost.
    models = len(subsets(problem, columns, how.keep)) if how.exhaustive else 1 + len(columns) / 3
    return int(MAX_MODELS / models / max(1, len(columns) / _WIDEST) ** 2)


def best(problem: Problem, columns: Columns, how: Rules) -> Columns:
    """The model with the largest marginal likelihood."""
    if how.exhaustive:
        return max(subsets(problem, columns, how.keep), key=lambda model: problem.fit(model).log_marginal)
    return max(backward(problem, columns, how.keep), key=lambda step: step[2])[1]


def _without(problem: Problem, columns: Columns, gone: set[str]) -> Columns:
    return tuple(j for j in columns if problem.columns[j].term not in gone)


def _may_drop(problem: Problem, columns: Columns, gone: set[str]) -> bool:
    """Something must be left, and a main effect stays with its interaction, or the coding would matter."""
    model = {problem.columns[j].term for j in columns}
    return gone != model and may_drop(gone, model, problem.needs)


def _evidence(posterior: RhoMixture, own: Array) -> tuple[float, float]:
    """|mean| / sd as a chi-square tail, which also ranks terms of several columns. Tails can underflow."""
    covariance = posterior.covariance[np.ix_(own, own)]
    sd = np.sqrt(np.diag(covariance))
    ratio = posterior.coefficients[own] / sd
    wald = ratio @ np.linalg.solve(covariance / np.outer(sd, sd), ratio)
    return -chdtrc(own.sum(), wald), wald - own.sum()
