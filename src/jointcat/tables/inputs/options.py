"""Checks of the types of options, where a wrong one would be misread or end in a raw error."""

from contextlib import suppress
from typing import Any

import numpy as np

from jointcat.arrays import Array
from jointcat.errors import ModelError


def require_flags(**flags: object) -> None:
    """Refuse what is neither True nor False: the text "no" would count as true."""
    for name, value in flags.items():
        if not isinstance(value, bool | np.bool_):
            raise ModelError(f"{name} must be True or False, not {value!r}.")


def floats(value: Any, name: str, *, finite: bool = True) -> Array:
    """A number or an array of them."""
    with suppress(TypeError, ValueError):
        result = np.array(value, float)
        if not finite or np.isfinite(result).all():
            return result
    raise ModelError(f"{name} must hold {'finite ' if finite else ''}numbers, not {value!r}.")


def name_list(value: Any, name: str) -> tuple[Any, ...]:
    """An option that takes one name or several, as a tuple."""
    if value is None:
        return ()
    if isinstance(value, str | int):
        return (value,)
    names = tuple(value) if np.iterable(value) else (value,)
    if not all(isinstance(item, str | int) for item in names):
        raise ModelError(f"{name} must be a name or a list of names, not {value!r}.")
    return names
