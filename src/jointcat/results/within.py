"""The result of a conditional logistic regression."""

from dataclasses import dataclass
from functools import cached_property

from jointcat.errors import Notice, listing
from jointcat.inference.notices import notices
from jointcat.inference.within import WithinRecord
from jointcat.render.document import Document
from jointcat.results.description import describe
from jointcat.results.fitted import Fitted
from jointcat.results.sentences import covariance_sentence


@dataclass(frozen=True, eq=False, repr=False)
class WithinFit(Fitted):
    """The result of `within`: odds ratios that compare the units of one cluster. It gives no risks."""

    _record: WithinRecord

    @property
    def llf(self) -> float:
        """The conditional log-likelihood; for ordered levels, its sum over the cuts."""
        return self._record.llf

    @property
    def n_informative(self) -> int:
        """The number of clusters in which both the response and some covariate vary. The others add nothing."""
        return self._record.n_informative

    @cached_property
    def notices(self) -> tuple[Notice, ...]:
        """What a reader must know, as sentences that each have a `kind`."""
        separation = Notice(
            "separation",
            f"Separation: there is no finite estimate for {listing(self._record.status.separated)}, as the higher "
            "response is on the same side in every cluster that informs it. For one exposure in pairs, square() has "
            "an exact test.",
        )
        return tuple(separation if own.kind == "separation" else own for own in notices(self._record))

    def _describe(self, alpha: float = 0.05) -> Document:
        fit = self._record
        errors = "Model-based standard errors, which take a cluster's responses to be otherwise independent."
        facts = [
            f"Only the {fit.n_informative} clusters in which both the response and a covariate vary give information.",
            f"Conditional log-likelihood {fit.llf:.3f}"
            + (", summed over the cuts." if len(fit.levels) > 2 else "."),
            errors if fit.covariance == "model" else covariance_sentence(fit),
            "Each cluster has an intercept of its own, which is not estimated and is left out of the equation.",
        ]
        values = {"n_informative": fit.n_informative, "llf": fit.llf}
        return describe(fit, fit.method.title, facts, [], self.notices, values, alpha)

    def __repr__(self) -> str:
        return f"<WithinFit {self.formula!r}, {self.n_informative} of {self.n_clusters} clusters informative>"
