"""The array and random-state types that every layer shares, and helpers for them."""

from typing import Any

import numpy as np
import numpy.typing as npt

from jointcat.errors import ModelError

Array = npt.NDArray[Any]
Seed = int | np.random.Generator | np.random.SeedSequence | None

# Freeing one large array makes glibc keep smaller ones in its heap. Mapping each afresh doubles a kernel's time.
np.empty(30 * 2**20, np.uint8)


def seeded(rng: Seed) -> np.random.Generator:
    """The generator that `rng` stands for."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"rng must be a whole number, 0 or more, or a NumPy generator, not {rng!r}."
        ) from error


def running_sums(values: Array) -> Array:
    """The cumulative sums along the first axis. Where that is short, as for levels, cumsum takes ten times as long."""
    sums = np.array(values, float)
    for row in range(1, len(sums)):
        sums[row] += sums[row - 1]
    return sums


def tails(mu: Array) -> tuple[Array, Array]:
    """The probabilities at or below each cut, and above it. Each is summed from its own end, to keep its digits."""
    return running_sums(mu[:-1]), running_sums(mu[:0:-1])[::-1]
