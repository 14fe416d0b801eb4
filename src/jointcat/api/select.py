"""`jointcat.select`: stepwise choice of terms, or of equalities between dependence ratios."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jointcat.data.study import Study
from jointcat.errors import ModelError, Notice, listing, warn
from jointcat.results import text
from jointcat.results.fit import Fit
from jointcat.results.gee import GeeFit
from jointcat.results.notebook import html_table
from jointcat.selection.ratio_search import RatioSearch
from jointcat.selection.stepwise import Trial, Walk, improves
from jointcat.selection.term_search import Listed, TermSearch

_DIRECTIONS = ("both", "backward", "forward")


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The chosen fit, `best`, and the way to it. Any attribute of `best` can be read from here too."""

    best: Fit | GeeFit
    criterion: str
    _path: tuple[Trial, ...]
    _tried: tuple[Trial, ...]
    _own_notices: tuple[Notice, ...]

    @property
    def notices(self) -> tuple[Notice, ...]:
        """Those of the search, and then those of the chosen fit."""
        return (*self._own_notices, *self.best.notices)

    @property
    def path(self) -> pd.DataFrame:
        """The start, and one row for each step taken."""
        return self._table(self._path).drop(columns="reason")

    @property
    def tried(self) -> pd.DataFrame:
        """Every model that each step looked at. One that could not be chosen has a `reason`."""
        return self._table(self._tried).assign(taken=[trial in self._path for trial in self._tried])

    def _table(self, trials: Sequence[Trial]) -> pd.DataFrame:
        table = pd.DataFrame(trials).astype({"n_params": "Int64"}).replace({"score": {np.inf: np.nan}})
        if self.criterion == "lr":
            table["score"] = (table["score"] - self._path[0].score).clip(lower=0)
            table.insert(5, "p_value", [_lr_p_value(self._path[0], trial) for trial in trials])
        return table.rename(columns={"score": self.criterion})

    def _shown(self) -> tuple[str, pd.DataFrame]:
        table = self.path.drop(columns="formula").rename(columns={"n_params": "parameters"})
        table[self.criterion] = table[self.criterion].map(lambda value: text.number(round(value, 2), 2))
        if "p_value" in table:
            table["p_value"] = table["p_value"].map(text.p_value)
        name = "likelihood ratio" if self.criterion == "lr" else self.criterion.upper()
        title = f"Selection by {name} from {self._path[0].formula}"
        return title, table.rename(columns={self.criterion: name, "p_value": "p"}).astype(str)

    def summary(self, alpha: float = 0.05) -> text.Summary:
        """The path, and the chosen fit's own summary."""
        title, table = self._shown()
        path = f"{title}\n{text.grid(list(table), table.to_numpy().tolist(), left=(1,))}"
        return text.Summary(
            "\n\n".join([path, text.paragraphs(self._own_notices, "- "), self.best.summary(alpha)])
        )

    def to_dict(self) -> dict[str, Any]:
        """The path and the chosen fit as plain values."""
        return {
            "criterion": self.criterion,
            "path": self.path.to_dict("records"),
            "best": self.best.to_dict(),
            "notices": [str(notice) for notice in self.notices],
        }

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "best":
            raise AttributeError(name)
        return getattr(self.best, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *(name for name in dir(self.best) if not name.startswith("_"))})

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return html_table(*self._shown(), self._own_notices) + self.best._repr_html_()


def select(
    fit: Fit | GeeFit | Selection,
    *,
    criterion: str | None = None,
    keep: Listed = None,
    scope: Listed = None,
    direction: str = "both",
    ratios: bool | str | Sequence[str] = False,
    alpha: float = 0.05,
) -> Selection:
    """Drop or add one term at a time, for as long as the criterion falls.

    `criterion` is "aic" (the default) or "bic" for a likelihood fit, and "qic" for GEE. `keep` names terms that
    must stay, and `scope` further terms that may enter. Every model is fitted to the rows that have all of the
    covariates, and an interaction keeps the terms that it contains.

    With `ratios` the terms stay, and the steps make dependence ratios equal: any two of one order (True),
    tau[a,b] and tau[b,a] ("symmetric"), or as a list of constraints says. There `criterion="lr"` goes on until a
    likelihood-ratio test against `fit` would reject at `alpha`.
    """
    fit = fit.best if isinstance(fit, Selection) else fit
    if not isinstance(fit, Fit | GeeFit):
        raise ModelError(
            f"select takes the result of jointcat.fit or jointcat.gee, not {type(fit).__name__}."
        )
    if direction not in _DIRECTIONS:
        raise ModelError(f"direction must be one of {listing(_DIRECTIONS)}, not {direction!r}.")
    by_ratios = ratios is not False and ratios is not None
    criterion = _criterion(fit, criterion, by_ratios)
    if not by_ratios:
        best, path, tried = _terms(fit, criterion, keep, scope, direction)
    elif not isinstance(fit, Fit):
        raise ModelError("A GEE fit has no dependence ratios to make equal. Use jointcat.fit.")
    elif keep is not None or scope is not None or direction == "forward":
        raise ModelError(
            "keep=, scope= and direction='forward' are for terms. Select terms first, and then the ratios of "
            "the result."
        )
    else:
        best, path, tried = _ratios(fit, criterion, ratios, direction, alpha)
    if path[-1].reason:
        raise ModelError(
            f"Neither '{fit.formula}' nor any model one step from it converged. Start from a simpler one."
        )
    if isinstance(fit, Fit) and isinstance(best, Fit) and fit.cov_type != best.cov_type:
        best = best.robust()
    selection = Selection(best, criterion, tuple(path), tuple(tried), _notices(fit, best, tried))
    warn(best.notices)
    return selection


def _criterion(fit: Fit | GeeFit, given: str | None, by_ratios: bool) -> str:
    known, what = ["qic"], "a GEE fit"
    if isinstance(fit, Fit):
        known = ["aic", "bic"] + ["lr"] * (by_ratios and not fit.composite)
        what = f"the {'ratios' if by_ratios else 'terms'} of this likelihood fit"
    if (criterion := known[0] if given is None else str(given).lower()) not in known:
        raise ModelError(f"The criteria for {what} are {listing(known)}, not {given!r}.")
    return criterion


def _terms(
    fit: Fit | GeeFit, criterion: str, keep: Listed, scope: Listed, direction: str
) -> tuple[Fit | GeeFit, list[Trial], list[Trial]]:
    search = TermSearch.of(fit.study, keep, scope)

    def fitted(study: Study) -> Fit | GeeFit:
        if isinstance(fit, Fit):
            return Fit.of(study, fit.model.association, fit.constraints)
        return GeeFit.of(study, fit.working, fit.requested)

    walk: Walk[Any, Fit | GeeFit] = Walk(
        lambda terms: fitted(search.on_shared_rows(terms)),
        lambda terms, _: search.moves(terms, direction),
        search.formula,
        _scorer(criterion),
        improves,
    )
    return walk.run(search.start, walk.fit(search.start))


def _ratios(
    fit: Fit, criterion: str, ratios: bool | str | Sequence[str], direction: str, alpha: float
) -> tuple[Fit, list[Trial], list[Trial]]:
    tested = criterion == "lr"
    fit.uncertainty.quantile(alpha)  # refuses an alpha out of range
    if tested and not fit.estimate.stationary:
        raise ModelError("The fit did not converge, so nothing can be tested against it.")
    search = RatioSearch.of(fit, ratios, release=direction == "both" and not tested)
    walk: Walk[frozenset[str], Fit] = Walk(
        search.fitted,
        search.moves,
        lambda _: fit.formula,
        _scorer(criterion),
        (lambda first, _, move: _lr_p_value(first, move) >= alpha) if tested else improves,
    )
    return walk.run(frozenset(), fit)


def _scorer(criterion: str) -> Callable[[Any], float]:
    return lambda fit: float(-2 * fit.llf if criterion == "lr" else getattr(fit, criterion))


def _lr_p_value(first: Trial, trial: Trial) -> float:
    df = (first.n_params or 0) - (trial.n_params or 0)
    return np.nan if trial.reason or df < 1 else float(special.chdtrc(df, max(trial.score - first.score, 0)))


def _notices(start: Fit | GeeFit, best: Fit | GeeFit, tried: list[Trial]) -> tuple[Notice, ...]:
    caution = "Intervals and p-values take the chosen model as given, and so overstate the evidence for it."
    notices = [Notice("selected", caution)]
    if best.nobs < start.nobs:
        fewer = (
            f"Every model was fitted to the {best.nobs} responses that have all the covariates of the scope; the "
            f"fit given had {start.nobs}."
        )
        notices.append(Notice("left-out", fewer))
    if failed := dict.fromkeys(trial.change for trial in tried if trial.reason):
        notices.append(
            Notice("not-tried", f"Some models could not be scored: {listing(failed)}. `tried` says why.")
        )
    return tuple(notices)
