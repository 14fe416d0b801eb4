"""An analysis with its checks, effects and notices, from which every form of its report is made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.attendance import LEVEL
from jointcat.data.sample import Sample, shared_units
from jointcat.diagnostics.observed_fitted import CheckRecord, check
from jointcat.diagnostics.verdicts import failed
from jointcat.errors import JointcatError, Notice
from jointcat.inference.bias import LARGE, MATERIAL
from jointcat.inference.bias_notices import unsettled_notice
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.status import Finding
from jointcat.inference.two_way import unit_effects
from jointcat.render.phrases import series
from jointcat.render.term_names import vocabulary
from jointcat.render.wording import Wording
from jointcat.report.effects import Effects
from jointcat.report.methods import fault, linked
from jointcat.report.notices import HARMLESS, analysis_notices, disagreement, unchecked, with_bearing
from jointcat.selection.ranking import Ranking
from jointcat.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Subject:
    """The ranking, and the study's words for it."""

    ranking: Ranking
    words: Wording

    @property
    def fit(self) -> LikelihoodRecord:
        """The fit that the findings come from."""
        return self.ranking.best

    @property
    def covariates(self) -> list[str]:
        """The columns that the regression reads."""
        return list(self.fit.model.margins.design.variables)

    @property
    def origin(self) -> str:
        """The name of the file that was read; empty if there was none."""
        return Path(str(self.fit.study.given.attrs.get("source") or "")).name

    @cached_property
    def sample(self) -> Sample:
        """Who was analysed."""
        return Sample.of(self.fit.study)

    @cached_property
    def effects(self) -> Effects:
        """The best fit's effects."""
        return Effects.of(self.fit, self.words)

    @cached_property
    def checked(self) -> CheckRecord | str:
        """The best fit's check, pooled over units whose labels may be ids; or why there is none."""
        fit = self.fit
        if not shared_units(fit.study):
            fit = replace(fit, study=replace(fit.study, units=None))
        try:
            return check(fit, 0, 0.05, 0, None)
        except JointcatError as error:
            return str(error)

    @property
    def check(self) -> CheckRecord | None:
        """The check, if there is one."""
        return None if isinstance(self.checked, str) else self.checked

    @property
    def association_p(self) -> float:
        """The p-value of the check of how a cluster's responses go together; NaN if there is none."""
        return float(self.check.tests["p_value"].get("association", np.nan)) if self.check else np.nan

    @cached_property
    def unsettled(self) -> Finding | None:
        """The best fit's own verdict; or, where it rests on an association that fails its check, what that moves."""
        fit, gee = self.fit, self.ranking.gee
        if fit.status.unsettled or fault(fit) or not (fit.selective and self.association_p < LEVEL):
            return fit.status.unsettled
        moved = self._distances > (LARGE if gee and gee.weights else MATERIAL)
        names = tuple(
            fit.model.margins.names[i] for i in fit.model.margins.varying if moved[i] or gee is None
        )
        return Finding("association", names) if names else None

    @cached_property
    def _distances(self) -> Array:
        """How many of GEE's standard errors each coefficient of the margins lies from GEE's."""
        gee, size = self.ranking.gee, self.fit.model.margins.size
        if gee is None or not self.fit.estimand.marginal:
            return np.zeros(size)
        return np.asarray(np.abs(self.fit.natural[0][:size] - gee.natural[0]) / gee.bse.to_numpy())

    @cached_property
    def trust(self) -> pd.Series:
        """By term: "sound", "approximate" or "unsettled"."""
        fit, margins, reads = self.fit, self.fit.model.margins, self.fit.study.term_variables
        terms = np.array([margins.design.terms[j] for j in margins.columns])
        doubted = np.isin(margins.names, self.unsettled.names if self.unsettled else ()) | bool(fault(fit))
        doubted |= np.isnan(fit.bse.to_numpy()[: margins.size]) & np.isfinite(fit.natural[0][: margins.size])
        rough = set(terms[self._distances > LARGE]) if self.gee_effects else set()
        for name, test in failed(self.check.regression)[["term", "test"]].to_numpy() if self.check else ():
            rough |= {
                t for t in reads if (name in reads[t] if test == "linearity" else t.replace("`", "") == name)
            }
        # A factor that others lie within may have no column left, and yet an effect.
        known = {e.compared.name for e in self.effects.covariates if any(row.size.known for row in e.rows)}
        lost = {term for term in reads if term not in terms and not (reads[term] <= known and not fault(fit))}
        verdicts = dict.fromkeys((term for term in reads if reads[term]), "sound")
        verdicts |= dict.fromkeys(rough & verdicts.keys(), "approximate")
        verdicts |= dict.fromkeys({*terms[doubted], *lost} & verdicts.keys(), "unsettled")
        index = pd.Index([term.replace("`", "") for term in verdicts], name="term")
        return pd.Series(list(verdicts.values()), index, object, "trust")

    def is_unsettled(self, names: Sequence[str]) -> bool:
        """Whether two methods disagree on a term that reads all these covariates, or on the term of this name."""
        margins, reads = self.fit.model.margins, self.fit.study.term_variables
        doubted = np.isin(margins.names, self.unsettled.names if self.unsettled else ())
        terms = {margins.design.terms[margins.columns[i]] for i in np.flatnonzero(doubted)}
        return any(set(names) <= reads[term] or list(names) == [term.replace("`", "")] for term in terms)

    @cached_property
    def gee_effects(self) -> Effects | None:
        """The same effects by GEE, where that is a second method. One that selection biases is only a contrast."""
        gee = self.ranking.gee
        if gee is None or not linked(self.fit) or fault(self.fit) or not self.effects.covariates:
            return None
        usable = not fault(gee) or (gee.status.converged and self.unsettled)
        return Effects.of(gee, self.words) if usable else None

    @cached_property
    def notices(self) -> tuple[Notice, ...]:
        """The one set of notices. Those on the data are about the file, and keep its names."""
        found = [*analysis_notices(self.ranking, self.check, self.vocabulary)]
        if self.unsettled and not self.fit.status.unsettled:
            found.append(unsettled_notice(self.fit, self.unsettled, self.vocabulary))
        if self.units_differ:
            found = [self._units_notice() if n.kind == "association-misfit" else n for n in found]
        found += disagreement(self.effects, self.gee_effects) if self.gee_effects else unchecked(self.ranking)
        said = (with_bearing(self.fit, notice) for notice in found)
        return tuple(sorted(said, key=lambda notice: notice.endswith(HARMLESS)))

    @cached_property
    def units_differ(self) -> bool:
        """Whether the association fails its check where the units differ by more than the formula allows."""
        fit, units = self.fit, self.fit.study.units
        if not self.association_p < 0.05 or fit.selective:
            return False
        named = bool(units and (len(units) == 2 or not units.ordered) and shared_units(fit.study))
        margins = fit.model.margins
        return (
            named
            and not fit.model.conditional
            and unit_effects(fit.study, margins, fit.theta[: margins.size])[0]
        )

    @property
    def units_named(self) -> str:
        """Such as "The eyes"; by their labels where they have no noun."""
        words, units = self.words, self.fit.study.units
        if words.rater or words.unit.one != "response" or not units:
            return f"The {(words.rater or words.unit).many}"
        labels = [words.value(str(words.spec.unit), unit) for unit in units.values]
        return series(labels if len(labels) < 4 else [*labels[:2], "the others"])

    def _units_notice(self) -> Notice:
        words, spec = self.words, self.fit.study.spec
        unit = spec.unit if str(spec.unit).isidentifier() else f"`{spec.unit}`"
        formula = f"{spec.formula.strip()} + C({unit})".replace("~ 1 + ", "~ ")
        return Notice(
            "units-differ",
            f"{self.units_named} differ in {words.response}, and the formula does not let them, so "
            f"no model of the association can fit. The formula {formula!r} allows for that.",
        )

    def has_notice(self, *kinds: str) -> bool:
        """Whether there is a notice of one of these kinds."""
        return any(notice.kind in kinds for notice in self.notices)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The study's words, as notices take them."""
        return vocabulary(self.words, self.fit.model.margins)

    @property
    def clustered(self) -> bool:
        """Whether any cluster has two responses."""
        return self.sample.sizes[1] > 1

    def reworded(
        self, labels: Mapping[str, str] | None, nouns: Sequence[str] | None, title: str | None
    ) -> "Subject":
        """The same analysis with further words. Its check is not run again."""
        given, study = self.words.given, self.fit.study
        merged = (
            {**(given["labels"] or {}), **labels}
            if isinstance(labels, Mapping)
            else labels or given["labels"]
        )
        words = Wording.of(study.spec, study.given, merged, nouns or given["nouns"], title or given["title"])
        other = Subject(self.ranking, words)
        vars(other).update(checked=self.checked, sample=self.sample)
        return other
