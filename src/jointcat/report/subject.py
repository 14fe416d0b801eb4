"""An analysis with its checks and notices, from which every form of its report is made."""

from dataclasses import dataclass, replace
from functools import cached_property

from jointcat.diagnostics.observed_fitted import check
from jointcat.errors import JointcatError, Notice
from jointcat.report.observed import shared_units
from jointcat.results.check import Check
from jointcat.results.fit import Fit
from jointcat.results.gee import GeeFit
from jointcat.results.regression import Regression
from jointcat.selection.findings import analysis_notices
from jointcat.selection.ranking import Ranking


@dataclass(frozen=True, eq=False)
class Subject:
    """The ranking, and its fits as users hold them."""

    ranking: Ranking

    @cached_property
    def best(self) -> Fit:
        """The fit that the findings come from."""
        return Fit(self.ranking.best)

    @cached_property
    def gee(self) -> GeeFit | None:
        """The same margins by GEE."""
        return GeeFit(self.ranking.gee) if self.ranking.gee else None

    @cached_property
    def checked(self) -> Check | str:
        """The best fit's check, pooled over units whose labels may be ids; or why there is none."""
        fit = self.ranking.best
        if not shared_units(fit.study):
            fit = replace(fit, study=replace(fit.study, units=None))
        try:
            return Check(check(fit, 0, 0.05, 0, None))
        except JointcatError as error:
            return str(error)

    @cached_property
    def notices(self) -> tuple[Notice, ...]:
        """The one set of notices."""
        return analysis_notices(
            self.ranking, self.checked._record if isinstance(self.checked, Check) else None
        )


def fault(fit: Regression) -> str:
    """Why a fit's estimates must not be reported; empty if they may be."""
    if fit._record.status.separated:
        return "some coefficients have no finite estimate (separation)"
    return "" if fit.converged else "the fit did not converge"
