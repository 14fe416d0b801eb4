"""Whether the draws can be trusted."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from jointcat.errors import Notice, listing

HIGHEST_R_HAT, FEWEST_EFFECTIVE = 1.01, 400


@dataclass(frozen=True, eq=False)
class Mixing:
    """How the sampling ended, as data."""

    table: pd.DataFrame
    """`r_hat`, `ess_bulk`, `ess_tail` and `mcse` of the parameters that vary."""
    divergences: int
    draws: int

    @property
    def unmixed(self) -> pd.Series:
        """The R-hat of the parameters on which the chains disagree."""
        r_hat = self.table["r_hat"]
        return r_hat[~(r_hat < HIGHEST_R_HAT)]

    @property
    def effective(self) -> pd.Series:
        """Each parameter's smaller effective sample size."""
        return self.table[["ess_bulk", "ess_tail"]].min(axis=1)

    @property
    def undersampled(self) -> pd.Series:
        """The same for those with too few."""
        return self.effective[~(self.effective > FEWEST_EFFECTIVE)]

    @property
    def converged(self) -> bool:
        """Whether every check passes."""
        return bool(self.unmixed.empty and self.undersampled.empty and not self.divergences)


def sampling_notices(mixing: Mixing) -> Iterator[Notice]:
    """A notice for each check that fails."""
    if len(apart := mixing.unmixed):
        yield Notice(
            "not-converged",
            f"The chains disagree on {listing(apart.index)} (R-hat up to {apart.max():.3f}; it should be below "
            f"{HIGHEST_R_HAT}). Raise draws and tune. If it stays high, the posterior has several modes.",
        )
    if len(few := mixing.undersampled):
        yield Notice(
            "not-converged",
            f"The effective sample size of {listing(few.index)} is as low as {few.min():.0f}; it should be "
            f"above {FEWEST_EFFECTIVE}. Raise draws.",
        )
    if mixing.divergences:
        yield Notice(
            "not-converged",
            f"{mixing.divergences} of {mixing.draws} transitions diverged, so part of the posterior may be missed. "
            "Raise target_accept (to 0.99, say), give firmer priors, or simplify the model.",
        )
