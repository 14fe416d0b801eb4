"""Checks of the numbers that describe a trial."""

from numbers import Real
from typing import Any

import numpy as np

from jointcat.arrays import Array
from jointcat.errors import ModelError

RAREST = 1e-6
_ROUNDED = 0.005
"""The most that a probability loses when it is printed to two decimals."""


def number(name: str, value: object, low: float, high: float, *, closed: str = "", hint: str = "") -> float:
    """A number between two ends. `closed` holds "[" or "]" where it may equal one."""
    if isinstance(value, Real) and not isinstance(value, bool):
        x = float(value)
        if low < x < high or (x == low and "[" in closed) or (x == high and "]" in closed):
            return x
    ends = f"at least {low:g}" if "[" in closed else f"above {low:g}"
    if high < np.inf:
        ends += f" and at most {high:g}" if "]" in closed else f" and below {high:g}"
    raise ModelError(f"{name} must be a number {ends}, not {value!r}. {hint}".strip())


def listed(value: Any) -> list[Any]:
    """One value or several, as a list."""
    return list(np.atleast_1d(np.asarray(value, object)))


def probabilities(name: str, given: Any) -> Array:
    """Those of the levels that can occur, from a risk or from all of them."""
    values = listed(given)
    if len(values) == 1:
        risk = number(name, values[0], 0, 1, hint="It is a risk: 20% is 0.2.")
        values = [1 - risk, risk]
    shares = np.array(
        [number(f"Each of {name}", value, 0, 1, closed="[", hint="20% is 0.2.") for value in values]
    )
    if round(abs(shares.sum() - 1), 6) > _ROUNDED * len(shares):
        raise ModelError(
            f"{name} holds the probability of every level, from the lowest, so it must add to 1 and not to "
            f"{shares.sum():.4g}. For a binary response give one risk."
        )
    shares = shares[shares > 0] / shares.sum()
    if len(shares) < 2 or shares.min() < RAREST:
        raise ModelError(f"{name} needs two levels or more, each with a probability of at least {RAREST:g}.")
    return np.asarray(shares)
