"""Which candidates to fit: the cheap ones first, and a richer one only when its parts have earned it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jointcat.data.prepare import prepare
from jointcat.data.specification import Needs
from jointcat.data.study import Study
from jointcat.errors import JointcatError
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.model.structure import Association
from jointcat.model.structures.necessary import Necessary
from jointcat.selection.pull import pull

_SLACK = 6.0
"""In AIC: what chance may add to any fit."""
_SHARE = 0.6
"""A structure seldom gains more than this over its only part."""


@dataclass(frozen=True)
class Entry:
    """A candidate, its fit if it has one, and why it cannot be the best if it cannot."""

    association: Association
    fit: LikelihoodRecord | None = None
    reason: str = ""


class Search:
    """The entries of one study, in the order in which they were considered."""

    def __init__(self, independent: LikelihoodRecord) -> None:
        self.independent, self.studies = independent, [independent.study]
        self.entries: dict[Association, Entry] = {}

    def consider(self, association: Association, builds_on: Sequence[Association]) -> None:
        """Fit a candidate, unless its parts or the number of clusters speak against it."""
        if reason := self._unearned(builds_on) or self._too_rich(association):
            self.entries[association] = Entry(association, None, f"Not tried: {reason}")
        else:
            self.fit(association)

    def fit(self, association: Association) -> None:
        """Fit a candidate. A failure becomes its reason."""
        try:
            fit = self.independent
            if association.parts:
                study = self._study(association.needs)
                fit = LikelihoodRecord.of(
                    study, association, covariance="robust" if study.sampling else "model"
                )
        except JointcatError as error:
            self.entries[association] = Entry(association, None, str(error))
            return
        reason = pull(fit, self.independent) if fit.status.stationary else "The fit did not converge."
        self.entries[association] = Entry(association, fit, reason)

    def fit_marginal_twins(self) -> None:
        """Where a fit of the susceptible is among the leaders, fit its structure for the whole population."""
        for entry in sorted(self.entries.values(), key=lambda entry: -self._gain(entry)):
            leading = self._gain(entry) > self._lead - _SLACK
            if entry.fit and entry.fit.model.conditional and entry.reason and leading:
                parts = entry.association.parts
                twin = Association(
                    tuple(replace(p, marginal=True) if isinstance(p, Necessary) else p for p in parts)
                )
                if twin not in self.entries:
                    self.fit(twin)

    def _study(self, needs: Needs) -> Study:
        first = self.studies[0]
        needs = needs.given(first.spec)
        if not any(study.needs == needs for study in self.studies):
            self.studies.append(prepare(first.spec, first.given, needs))
        return next(study for study in self.studies if study.needs == needs)

    def _gain(self, entry: Entry) -> float:
        """In AIC, over independence."""
        return self.independent.aic - entry.fit.aic if entry.fit else -np.inf

    @property
    def _lead(self) -> float:
        return max((self._gain(entry) for entry in self.entries.values() if not entry.reason), default=0)

    def _unearned(self, builds_on: Sequence[Association]) -> str:
        parts = [self.entries[association] for association in builds_on]
        if not parts:
            return ""
        if any(part.fit is None for part in parts):
            return "a part of it was not fitted."
        gain = sum(max(self._gain(part), 0) for part in parts)
        if gain + _SLACK < (_SHARE if len(parts) == 1 else 1) * self._lead:
            return "its simpler parts are too far behind."
        return ""

    def _too_rich(self, association: Association) -> str:
        model = self.independent.model
        try:
            count = sum(len(slot.tags) for part in association.parts for slot in part.slots(model.shape))
        except JointcatError:
            return ""
        return (
            "it has too many parameters for so few clusters."
            if count > max(3, self.independent.study.n_clusters / 2)
            else ""
        )
