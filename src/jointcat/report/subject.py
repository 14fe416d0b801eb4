"""An analysis with its checks, effects and notices, from which every form of its report is made."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from jointcat.diagnostics.observed_fitted import CheckRecord, check
from jointcat.errors import JointcatError, Notice
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.render.phrases import capital
from jointcat.render.rewording import rewording
from jointcat.render.wording import Wording
from jointcat.report.effects import Effects
from jointcat.report.methods import fault, linked
from jointcat.report.notices import analysis_notices, disagreement
from jointcat.report.sample import Sample, shared_units
from jointcat.selection.ranking import Ranking


@dataclass(frozen=True, eq=False)
class Subject:
    """The ranking, and the study's words for it."""

    ranking: Ranking
    words: Wording

    @property
    def fit(self) -> LikelihoodRecord:
        """The fit that the findings come from."""
        return self.ranking.best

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

    @cached_property
    def gee_effects(self) -> Effects | None:
        """The same effects by GEE, where that is a second method with something to compare."""
        gee = self.ranking.gee
        if gee and linked(self.fit) and not (fault(self.fit) or fault(gee)) and self.effects.covariates:
            return Effects.of(gee, self.words)
        return None

    @cached_property
    def notices(self) -> tuple[Notice, ...]:
        """The one set of notices. Those on reading are about the file, and keep its names."""
        found = [
            notice if notice.kind == "reading" else Notice(notice.kind, capital(self.say(notice)))
            for notice in analysis_notices(self.ranking, self.check)
        ]
        return (*found, *(disagreement(self.effects, self.gee_effects) if self.gee_effects else ()))

    def has_notice(self, *kinds: str) -> bool:
        """Whether there is a notice of one of these kinds."""
        return any(notice.kind in kinds for notice in self.notices)

    @cached_property
    def say(self) -> Callable[[str], str]:
        """The function that puts a finished sentence into the study's words."""
        return rewording(self.words, self.fit)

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
