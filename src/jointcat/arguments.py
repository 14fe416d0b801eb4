"""Checks of the arguments that many functions take."""

from collections.abc import Iterable
from numbers import Integral, Real

import numpy as np

from jointcat.errors import ModelError, listing


def require_alpha(alpha: object) -> None:
    """Refuse what is no significance level."""
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise ModelError(f"alpha must lie between 0 and 1 (0.05 gives 95% intervals), not {alpha!r}.")


def require_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a value that is none of an option's `choices`."""
    known = list(choices)
    if not isinstance(value, str) or value not in known:
        raise ModelError(f"{name} must be one of {listing(known, 40)}, not {value!r}.")


def require_count(name: str, value: object, least: int = 1) -> None:
    """Refuse what is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def require_flag(name: str, value: object) -> None:
    """Refuse what is neither true nor false, such as the text "no"."""
    if not isinstance(value, Integral | np.bool_) or value not in (True, False):
        raise ModelError(f"{name} must be True or False, not {value!r}.")
