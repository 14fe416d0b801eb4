"""Independent draws from a prior, by keeping those of its factors' draws that are valid."""

import numpy as np

from jointcat.arrays import Array
from jointcat.errors import LimitError
from jointcat.estimate.bayes.target import Target

MOST_TRIES = 2000
"""For each draw kept."""
_BATCH = 10_000


def prior_sample(target: Target, draws: int, rng: np.random.Generator) -> Array:
    """(draws, size) coefficients."""
    region, space = target.region, target.region.space
    kept, tries = np.empty((0, space.size)), 0
    while len(kept) < draws:
        if tries > MOST_TRIES * (len(kept) + 10):
            raise LimitError(
                f"Under 1 in {MOST_TRIES} draws from the separate priors of {region.model.association.code} is a "
                "valid distribution, which is too few to show the prior. The posterior is not affected."
            )
        count = min(_BATCH, 2 * draws + tries)
        with np.errstate(all="ignore"):
            z = target.prior.draw(space, count, rng)
            kept = np.vstack([kept, z[region.contains(z) & np.isfinite(z).all(1)]])
        tries += count
    result: Array = space.origin + kept[:draws] @ space.basis.T
    return result
