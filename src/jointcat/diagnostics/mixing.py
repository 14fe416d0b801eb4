"""Whether the draws can be trusted, in plain sentences."""

import pandas as pd

from jointcat.errors import Notice, listing

HIGHEST_R_HAT, FEWEST_EFFECTIVE = 1.01, 400


def sampling_notices(diagnostics: pd.DataFrame, divergences: int, draws: int) -> list[Notice]:
    """A notice for each check that fails. `diagnostics` has the parameters that vary."""
    notices = []
    if len(apart := diagnostics[~(diagnostics["r_hat"] < HIGHEST_R_HAT)]):
        notices.append(
            f"The chains disagree on {listing(apart.index)} (R-hat up to {apart['r_hat'].max():.3f}; it should "
            f"be below {HIGHEST_R_HAT}). Raise draws and tune. If it stays high, the posterior has several modes."
        )
    effective = diagnostics[["ess_bulk", "ess_tail"]].min(axis=1)
    if len(few := effective[~(effective > FEWEST_EFFECTIVE)]):
        notices.append(
            f"The effective sample size of {listing(few.index)} is as low as {few.min():.0f}; it should be "
            f"above {FEWEST_EFFECTIVE}. Raise draws."
        )
    if divergences:
        notices.append(
            f"{divergences} of {draws} transitions diverged, so part of the posterior may be missed. Raise "
            "target_accept (to 0.95, say), give firmer priors, or simplify the model."
        )
    return [Notice("not-converged", notice) for notice in notices]
