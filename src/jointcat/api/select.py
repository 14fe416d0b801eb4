"""`jointcat.select`: stepwise choice of terms, or of equalities between dependence ratios."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, cast

import numpy as np

from jointcat.arguments import require_alpha, require_choice
from jointcat.errors import ModelError, Notice, listing, warn
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.record import Record
from jointcat.results.fit import Fit
from jointcat.results.gee import GeeFit
from jointcat.selection.ratio_search import RatioSearch
from jointcat.selection.result import Selection
from jointcat.selection.stepwise import Trial, Walk, improves, lr_p_value
from jointcat.selection.term_search import Listed, TermSearch

_DIRECTIONS = ("both", "backward", "forward")


def select(
    fit: Fit | GeeFit | Selection,
    *,
    criterion: Literal["aic", "bic", "qic", "lr"] | None = None,
    keep: Listed = None,
    scope: Listed = None,
    direction: Literal["both", "backward", "forward"] = "both",
    ratios: bool | Literal["symmetric"] | Sequence[str] = False,
    alpha: float = 0.05,
) -> Selection:
    """Drop or add one term at a time, for as long as a criterion falls.

    Every model is fitted to the rows that have all of the covariates, and an interaction keeps the terms that it
    contains. With `ratios` the terms stay, and the steps make dependence ratios equal.

    Parameters
    ----------
    fit : Fit, GeeFit or Selection
        The start. Its association, margins, constraints and covariance carry over.
    criterion : {"aic", "bic", "qic", "lr"}, optional
        By default "aic" for a likelihood fit and "qic" for GEE. "lr" is for `ratios`: it goes on until a
        likelihood-ratio test against `fit` would reject.
    keep : str or list of str, optional
        Terms that must stay.
    scope : str or list of str, optional
        Further terms that may enter, such as ``"(sex + age + arm)**2"``.
    direction : {"both", "backward", "forward"}
        Whether steps may drop and add, only drop, or only add.
    ratios : bool, "symmetric" or list of str
        Choose equalities in place of terms: between any two ratios of one order (True), between ``tau[a,b]`` and
        ``tau[b,a]`` ("symmetric"), or among the constraints listed.
    alpha : float
        The level of the test under ``criterion="lr"``.

    Returns
    -------
    Selection
        The chosen fit and the path to it.

    Examples
    --------
    >>> import jointcat as jc
    >>> wheeze = jc.datasets.load("wheeze")
    >>> full = jc.gee("wheeze ~ age * smoking", wheeze, cluster="id")
    >>> jc.select(full, keep="smoking").path["change"].tolist()
    ['start', '- age:smoking']
    """
    fit = fit.best if isinstance(fit, Selection) else fit
    if not isinstance(fit, Fit | GeeFit):
        raise ModelError(
            f"select takes the result of jointcat.fit or jointcat.gee, not {type(fit).__name__}."
        )
    require_choice("direction", direction, _DIRECTIONS)
    by_ratios = ratios is not False and ratios is not None
    chosen = _criterion(fit._record, criterion, by_ratios)
    if not by_ratios:
        best, path, tried = _terms(fit._record, chosen, keep, scope, direction)
    elif not isinstance(fit, Fit):
        raise ModelError("A GEE fit has no dependence ratios to make equal. Use jointcat.fit.")
    elif keep is not None or scope is not None or direction == "forward":
        raise ModelError(
            "keep=, scope= and direction='forward' are for terms. Select terms first, and then the ratios of "
            "the result."
        )
    else:
        best, path, tried = _ratios(fit._record, chosen, ratios, direction, alpha)
    if path[-1].reason:
        raise ModelError(
            f"Neither '{fit.formula}' nor any model one step from it converged. Start from a simpler one."
        )
    result = type(fit)(cast(Any, best))
    warn(result.notices)
    return Selection(result, chosen, tuple(path), tuple(tried), _notices(fit._record, best, tried))


def _criterion(fit: Record, given: str | None, by_ratios: bool) -> str:
    known, what = list(fit.criteria), "a GEE fit"
    if "aic" in known:
        if by_ratios and not (fit.model.kernel.composite or fit.study.sampling):
            known.append("lr")
        what = f"the {'ratios' if by_ratios else 'terms'} of this likelihood fit"
    if (criterion := known[0] if given is None else str(given).lower()) not in known:
        raise ModelError(f"The criteria for {what} are {listing(known)}, not {given!r}.")
    return criterion


def _terms(
    fit: Record, criterion: str, keep: Listed, scope: Listed, direction: str
) -> tuple[Record, list[Trial], list[Trial]]:
    search, recipe = TermSearch.of(fit.study, keep, scope), fit.settled_recipe
    walk: Walk[Any, Record] = Walk(
        lambda terms: recipe.fit_study(search.on_shared_rows(terms)),
        lambda terms, _: search.moves(terms, direction),
        search.formula,
        _scorer(criterion),
        improves,
    )
    return walk.run(search.start, walk.fit(search.start))


def _ratios(
    fit: LikelihoodRecord, criterion: str, ratios: bool | str | Sequence[str], direction: str, alpha: float
) -> tuple[LikelihoodRecord, list[Trial], list[Trial]]:
    tested = criterion == "lr"
    require_alpha(alpha)
    if tested and not fit.estimate.stationary:
        raise ModelError("The fit did not converge, so nothing can be tested against it.")
    search = RatioSearch.of(fit, ratios, release=direction == "both" and not tested)
    walk: Walk[frozenset[str], LikelihoodRecord] = Walk(
        search.fitted,
        search.moves,
        lambda _: fit.study.spec.formula,
        _scorer(criterion),
        (lambda first, _, move: lr_p_value(first, move) >= alpha) if tested else improves,
    )
    return walk.run(frozenset(), fit)


def _scorer(criterion: str) -> Callable[[Any], float]:
    if criterion == "lr":
        return lambda fit: float(-2 * fit.llf if fit.status.stationary else np.nan)
    return lambda fit: float(fit.criteria[criterion])


def _notices(start: Record, best: Record, tried: list[Trial]) -> tuple[Notice, ...]:
    caution = "Intervals and p-values take the chosen model as given, and so overstate the evidence for it."
    notices = [Notice("selected", caution)]
    if best.study.nobs < start.study.nobs:
        fewer = (
            f"Every model was fitted to the {best.study.nobs} responses that have all the covariates of the scope; the "
            f"fit given had {start.study.nobs}."
        )
        notices.append(Notice("left-out", fewer))
    if failed := dict.fromkeys(trial.change for trial in tried if trial.reason):
        notices.append(
            Notice("not-tried", f"Some models could not be scored: {listing(failed)}. `tried` says why.")
        )
    return tuple(notices)
