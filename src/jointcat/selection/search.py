"""Which candidates to fit.

Every simple structure is fitted; a richer one is fitted if the leader contains it, or if the simpler ones that it
builds on gain on average half as much AIC as the leader (for a costly one, if one of them is as good as the leader).
A fit ends early once it cannot catch the leader, but small data have the simple ones finished, and a mere
table of counts has all finished.

A gain is measured from independence, and the leader is the best fit so far that may be reported.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jointcat import tolerances as tol
from jointcat.data.clusters import responses
from jointcat.data.prepare import prepare
from jointcat.data.study import Study
from jointcat.errors import JointcatError
from jointcat.estimate.gee.dropout_weights import DropoutWeights
from jointcat.estimate.likelihood.maximum import Pruned, maximise
from jointcat.estimate.likelihood.multistart import Incumbent
from jointcat.estimate.likelihood.space import Space
from jointcat.inference.bias_notices import CAUSES
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.model.joint import Model
from jointcat.model.registry import candidates, contained
from jointcat.model.structure import Association
from jointcat.model.structures.necessary import Necessary
from jointcat.progress import tracked
from jointcat.render.phrases import capital

_WINDOW = 6.0
"""Fits this close in AIC count as equally good: the odds of 20 to 1 of Occam's window (Madigan and Raftery 1994)."""
_TABLE, _SMALL = 150, 2500
"""The most responses in the distinct clusters of a table of counts, and of small data."""
_COSTLY = 250
"""On larger data, a candidate for which one response takes the work of so many independent ones."""
_SUSPECTS = {
    "edge": "It can hold only by changing the effects.",
    "classes": "Its hidden classes, and not the data, decide some of its effects.",
}


@dataclass(frozen=True)
class Entry:
    """A candidate, its fit if it has one, and why it cannot be the best if it cannot."""

    association: Association
    fit: LikelihoodRecord | None = None
    reason: str = ""
    gain: float = -np.inf
    """In AIC over independence, as far as its search went."""

    @property
    def ended_early(self) -> bool:
        """Whether its search was given up, as it could not catch the leader."""
        return self.fit is None and self.gain > -np.inf

    @property
    def blended(self) -> bool:
        """Whether the other units' covariates pulled its fit, as they will that of any association."""
        found = self.fit.status.distortion if self.fit else None
        return found is not None and found.cause == "other-units"


class Search:
    """The candidates of one study that have been tried, in that order."""

    def __init__(self, independent: LikelihoodRecord) -> None:
        self.independent, self.studies = independent, [independent.study]
        self.weights = DropoutWeights.needed(independent.study)
        self.entries: dict[Association, Entry] = {}
        self._skipped: dict[Association, float] = {}
        """What each would have gained at least."""
        self._models = {Association(): (independent.study, independent.model)}
        self._fitted = {Association(): independent.model.to_user @ independent.theta}

    def run(self) -> list[Entry]:
        """Search the structures that suit the data. Of those that ended early, return only what the leader contains."""
        shape = self.independent.model.shape
        # Joined to another structure, N must describe everyone, or its effects could not be the headline.
        version = (
            _marginal_version
            if self.independent.model.margins.effects and not self._is_table
            else lambda own: own
        )
        suited = candidates(shape)
        names = {own: version(own) if parts else own for own, parts in suited.items()}
        builds_on = {names[own]: parts for own, parts in suited.items()}
        within = {names[own]: [names[inner] for inner in found] for own, found in contained(shape).items()}
        waiting = dict(builds_on)
        for _ in tracked(range(len(waiting)), len(waiting), "Fitting structures"):
            association = self._next(waiting)
            parts = waiting.pop(association)
            if self._is_worth_fitting(association, parts):
                self._try(association, parts)
            else:
                self._skipped[association] = max(self._gains(parts), default=-np.inf)
        while skipped := [own for own in within.get(self._leader, ()) if own not in self.entries]:
            self._try(skipped[0], builds_on[skipped[0]])
        self.fit_marginal_versions()
        listed = within.get(self._leader, ())
        return [entry for own, entry in self.entries.items() if not entry.ended_early or own in listed]

    def fit(self, association: Association, least_gain: float = -np.inf) -> None:
        """Fit a candidate, for as long as it may gain enough. A failure becomes its reason."""
        fit, added = self.independent, 0
        try:
            if association.parts:
                study, model = self._model(association)
                added, same_rows = model.size - fit.model.size, study.nobs == fit.study.nobs
                # A survey's penalty is not the number of parameters, and is known only afterwards.
                penalty = 0 if study.sampling else added
                goal, close = np.array([least_gain, self._lead - _WINDOW]) / 2 + penalty
                incumbent = Incumbent(self._fitted, goal, close) if same_rows else None
                estimate = maximise(model, study.blocks, Space.of(model), incumbent=incumbent)
                fit = LikelihoodRecord.at(study, model, estimate, (), "robust" if study.sampling else "model")
                fit = fit.assessed(self.weights if same_rows else DropoutWeights.needed(study))
                if same_rows:
                    self._fitted[association] = model.to_user @ fit.theta
        except Pruned as ended:
            self._fitted[association] = ended.coefficients
            gain = 2 * (ended.llf - fit.estimate.llf - added)
            self.entries[association] = Entry(association, None, str(ended), gain)
        except JointcatError as error:
            self.entries[association] = Entry(association, None, str(error))
        else:
            self.entries[association] = Entry(
                association, fit, _objection(fit), self.independent.aic - fit.aic
            )

    def fit_marginal_versions(self) -> None:
        """Where a fit of the susceptible is among the leaders, fit its structure for the whole population."""
        for entry in sorted(self.entries.values(), key=lambda entry: -entry.gain):
            fit, least_gain = entry.fit, self._lead - _WINDOW
            if fit and fit.model.conditional and entry.reason and entry.gain > least_gain:
                marginal = _marginal_version(entry.association)
                if marginal not in self.entries and "nu" not in fit.status.pinned:
                    self.fit(marginal, least_gain)

    @property
    def _is_table(self) -> bool:
        """Visits are not, as their chains multiply the candidates."""
        return (
            responses(self.independent.study.blocks) <= _TABLE and not self.independent.model.shape.sequence
        )

    @property
    def _leader(self) -> Association:
        sound = (entry for entry in self.entries.values() if not entry.reason or entry.blended)
        return max(sound, key=lambda entry: entry.gain, default=Entry(Association())).association

    @property
    def _lead(self) -> float:
        return self.entries[self._leader].gain if self._leader in self.entries else 0

    def _gains(self, parts: Sequence[Association]) -> list[float]:
        return [self.entries[part].gain if part in self.entries else self._skipped[part] for part in parts]

    def _next(self, waiting: Mapping[Association, Sequence[Association]]) -> Association:
        """Single structures, and then sums of them, the most promising first, so that the rest can end early."""

        def turn(own: Association) -> tuple[bool, float]:
            return (True, -sum(self._gains(waiting[own]))) if len(own.parts) > 1 else (False, 0)

        return min((own for own, parts in waiting.items() if not waiting.keys() & set(parts)), key=turn)

    def _is_worth_fitting(self, association: Association, parts: Sequence[Association]) -> bool:
        gains, close = self._gains(parts), self._lead - _WINDOW
        if parts and (2 * np.mean(gains) < close or any(map(self._ends_at_independence, parts))):
            return False
        try:
            study, model = self._model(association)
        except JointcatError:
            return True  # so that the cause is listed
        if model.size - self.independent.model.size > max(3, study.n_clusters / 2):
            return False
        # Each edge of a model on the ratio scale is differenced along every coefficient.
        edges = model.size if any(part.on_odds_scale() != part for part in association.parts) else 1
        costly = (
            responses(study.blocks) > _SMALL and model.kernel.width * model.kernel.nodes * edges > _COSTLY
        )
        sound = [entry.gain for entry in map(self.entries.get, parts) if entry and not entry.reason]
        return not (parts and costly) or max(sound, default=-np.inf) >= close

    def _ends_at_independence(self, association: Association) -> bool:
        fit = self.entries.get(association, Entry(association)).fit
        return bool(fit and fit.status.active and fit.llf < self.independent.llf + tol.ROUGH_LIKELIHOOD)

    def _try(self, association: Association, parts: Sequence[Association]) -> None:
        try:
            least_gain = self._goal(association, simple=not parts)
        except JointcatError:
            least_gain = -np.inf
        self.fit(association, least_gain)
        if (entry := self.entries[association]).ended_early:
            # It would have reached its parts at least.
            self.entries[association] = replace(entry, gain=max([entry.gain, *self._gains(parts)]))

    def _goal(self, association: Association, *, simple: bool) -> float:
        """The gain that a fit must be able to reach to be finished."""
        study, model = self._model(association)
        if self._is_table:
            return -np.inf
        if not simple:
            return self._lead
        if model.conditional or all(len(part.starts(model.shape)) < 2 for part in association.parts):
            return -np.inf  # one start is quick to finish
        # Any fit gains the first amount, but a goal keeps its starts within their budget.
        return -2.0 * model.size if responses(study.blocks) <= _SMALL else self._lead - _WINDOW

    def _model(self, association: Association) -> tuple[Study, Model]:
        if association not in self._models:
            first = self.studies[0]
            needs = association.needs.given(first.spec)
            if not any(study.needs == needs for study in self.studies):
                self.studies.append(prepare(first.spec, first.given, needs))
            study = next(study for study in self.studies if study.needs == needs)
            self._models[association] = study, Model.of(study, association)
        return self._models[association]


def _objection(fit: LikelihoodRecord) -> str:
    """Why a fit's effects must not be the headline; empty if they may be."""
    if not fit.status.stationary:
        return "The fit did not converge."
    if found := fit.status.distortion:
        return capital(f"{CAUSES[found.cause]}.")
    if found := fit.status.suspect:
        return _SUSPECTS[found.cause]
    if fit.selective and not fit.model.association.linked:
        return capital(f"{CAUSES['selection']}.")
    size = fit.model.margins.size
    ranks = [
        np.linalg.matrix_rank(moves[:size], tol.IMPRECISE)
        for moves in (fit.estimate.tangent, fit.estimate.free)
    ]
    if fit.estimate.binding and fit.model.margins.varying and ranks[0] < ranks[1]:
        return _SUSPECTS["edge"]
    if fit.model.conditional and (fit.model.margins.varying or fit.study.spec.crossed):
        return "Its coefficients describe the susceptible, and not the whole population."
    return ""


def _marginal_version(association: Association) -> Association:
    return Association(
        tuple(
            replace(part, marginal=True) if isinstance(part, Necessary) else part
            for part in association.parts
        )
    )
