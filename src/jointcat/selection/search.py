"""Which candidates to fit: the cheap ones first, and a richer one only when its parts have earned it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jointcat import tolerances as tol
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
from jointcat.model.structure import Association
from jointcat.model.structures.markov import Markov
from jointcat.model.structures.necessary import Necessary
from jointcat.render.phrases import capital

_SUSPECTS = {
    "edge": "The edge of the valid region holds its regression.",
    "classes": "Its classes, and not the data, decide its comparison of clusters.",
}
_SLACK = 6.0
"""In AIC: what chance may add to any fit."""
_SHARE = 0.6
"""A structure seldom gains more than this over its only part."""
_FEW_CELLS, _MODEST_CELLS = 150, 2500
_MANY_COEFFICIENTS = 50
_COSTLY, _COSTLY_RESPONSE = 1e6, 250
"""In `Likelihood.work`."""


@dataclass(frozen=True)
class Entry:
    """A candidate, its fit if it has one, and why it cannot be the best if it cannot."""

    association: Association
    fit: LikelihoodRecord | None = None
    reason: str = ""
    gain: float = -np.inf
    """In AIC over independence, as far as its search went."""

    @property
    def blended(self) -> bool:
        """Whether the other units' covariates pulled its fit, as they will that of any association."""
        found = self.fit.status.distortion if self.fit else None
        return found is not None and found.cause == "other-units"


class Search:
    """The entries of one study, in the order in which they were considered."""

    def __init__(self, independent: LikelihoodRecord) -> None:
        self.independent, self.studies = independent, [independent.study]
        self.weights = DropoutWeights.needed(independent.study)
        self.entries: dict[Association, Entry] = {}
        self._models = {Association(): (independent.study, independent.model)}
        self._fitted = {Association(): independent.model.to_user @ independent.theta}

    def in_order(self, suited: Mapping[Association, Sequence[Association]]) -> Iterator[Association]:
        """Single structures, and then sums of them by their parts' gains, so that a leader ends the rest early."""

        def turn(association: Association) -> tuple[bool, float]:
            joined = len(association.parts) > 1
            return joined, -sum(self.entries[part].gain for part in suited[association]) if joined else 0

        waiting = list(suited)
        while waiting:
            chosen = min((a for a in waiting if set(suited[a]) <= self.entries.keys()), key=turn)
            waiting.remove(chosen)
            yield chosen

    def consider(self, association: Association, builds_on: Sequence[Association]) -> None:
        """Fit a candidate, unless its parts, its cost or the number of clusters speak against it."""
        parts = [self.entries[part] for part in builds_on]
        try:
            reason = self._unearned(association, parts) or self._too_rich(association, parts)
            least_gain = -np.inf if reason else self._least_gain(association, parts)
        except JointcatError as error:
            self.entries[association] = Entry(association, None, str(error))
            return
        conditional = any(part.conditional for part in association.parts)
        if conditional and parts and self.independent.model.margins.effects and least_gain > -np.inf:
            self.fit(_marginal_version(association), least_gain)
            reason = "it describes only the susceptible, so its marginal twin was tried instead."
        if reason:
            self.entries[association] = Entry(association, None, f"Not tried: {reason}")
            return
        self.fit(association, least_gain)
        if (entry := self.entries[association]).fit is None and entry.gain > -np.inf:
            # It would have reached its parts at least.
            self.entries[association] = replace(entry, gain=max(e.gain for e in (entry, *parts)))

    def fit(self, association: Association, least_gain: float = -np.inf) -> None:
        """Fit a candidate, for as long as it may gain enough. A failure becomes its reason."""
        fit, added = self.independent, 0
        try:
            if association.parts:
                study, model = self._model(association)
                added, alike = model.size - fit.model.size, study.nobs == fit.study.nobs
                # A survey's penalty is not the number of parameters, and is known only afterwards.
                penalty = 0 if study.sampling else added
                goal, close = np.array([least_gain, self._lead - _SLACK]) / 2 + penalty
                incumbent = Incumbent(self._fitted, goal, close) if alike else None
                estimate = maximise(model, study.blocks, Space.of(model), incumbent=incumbent)
                fit = LikelihoodRecord.at(study, model, estimate, (), "robust" if study.sampling else "model")
                fit = fit.assessed(self.weights if alike else DropoutWeights.needed(study))
                if alike:
                    self._fitted[association] = model.to_user @ fit.theta
        except Pruned as ended:
            self._fitted[association] = ended.coefficients
            self.entries[association] = Entry(
                association, None, str(ended), 2 * (ended.llf - fit.estimate.llf - added)
            )
        except JointcatError as error:
            self.entries[association] = Entry(association, None, str(error))
        else:
            reason = _objection(fit)
            self.entries[association] = Entry(association, fit, reason, self.independent.aic - fit.aic)

    def fit_marginal_versions(self) -> None:
        """Where a fit of the susceptible is among the leaders, fit its structure for the whole population."""
        for entry in sorted(self.entries.values(), key=lambda entry: -entry.gain):
            fit, least_gain = entry.fit, self._lead - _SLACK
            if fit and fit.model.conditional and entry.reason and entry.gain > least_gain:
                twin = _marginal_version(entry.association)
                if twin not in self.entries and "nu" not in fit.status.pinned:
                    self.fit(twin, least_gain)

    def _model(self, association: Association) -> tuple[Study, Model]:
        if association not in self._models:
            first = self.studies[0]
            needs = association.needs.given(first.spec)
            if not any(study.needs == needs for study in self.studies):
                self.studies.append(prepare(first.spec, first.given, needs))
            study = next(study for study in self.studies if study.needs == needs)
            self._models[association] = study, Model.of(study, association)
        return self._models[association]

    @property
    def _lead(self) -> float:
        entries = self.entries.values()
        return max((entry.gain for entry in entries if not entry.reason or entry.blended), default=0)

    def _unearned(self, association: Association, parts: Sequence[Entry]) -> str:
        if not parts:
            return ""
        if any(part.gain == -np.inf for part in parts):
            return "a part of it was not fitted."
        gain = sum(max(part.gain, 0) for part in parts)
        behind = gain + _SLACK < (_SHARE if len(parts) == 1 else 1) * self._lead
        if behind and not self._out_of_order(association):
            return "its simpler parts are too far behind."
        if len(parts) > 1 and any(
            part.gain < -1.999 and part.fit and part.fit.status.active for part in parts
        ):
            return "a part of it adds nothing."
        return ""

    def _out_of_order(self, association: Association) -> bool:
        """Whether it is a chain on the odds scale, and the leader ignores the order of the levels.

        The chain's simpler patterns rest on that order, and then say little of it.
        """
        chain = all(isinstance(part, Markov) and part.scale == "odds" for part in association.parts)
        leaders = (entry.association for entry in self.entries.values() if entry.gain == self._lead)
        return chain and not any(leader.needs.ordinal for leader in leaders)

    def _too_rich(self, association: Association, parts: Sequence[Entry]) -> str:
        study, model = self._model(association)
        if model.size - self.independent.model.size > max(3, study.n_clusters / 2):
            return "it has too many parameters for so few clusters."
        work = model.kernel.width * model.kernel.nodes
        costly = work > _COSTLY_RESPONSE and work * sum(block.y.size for block in study.blocks) > _COSTLY
        # Each edge of a model on the ratio scale is differenced along every coefficient.
        costly |= model.margins.size > _MANY_COEFFICIENTS and any(
            p.on_odds_scale() != p for p in association.parts
        )
        if costly and parts and all(part.reason or part.gain < self._lead - _SLACK for part in parts):
            return "it is costly, and its simpler parts do not lead."
        return ""

    def _least_gain(self, association: Association, parts: Sequence[Entry]) -> float:
        """The gain below which a fit is not worth finishing. Without chains, a small table has few candidates."""
        study, model = self._model(association)
        cells = sum(block.y.size for block in study.blocks)
        if cells <= _FEW_CELLS and not model.shape.sequence:
            return -np.inf
        if parts:
            return self._lead
        if model.conditional or all(len(part.starts(model.shape)) < 2 for part in association.parts):
            return -np.inf
        # Any fit gains the first amount, but a goal keeps its starts within their budget.
        return -2.0 * model.size if cells <= _MODEST_CELLS else self._lead - _SLACK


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
