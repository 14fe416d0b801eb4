"""Equalities and fixed values by parameter name, as a smaller space to search in."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import ModelError, listing
from jointcat.model.joint import Model
from jointcat.model.scales import SCALES


@dataclass(frozen=True)
class Space:
    """theta = origin + basis @ z, where z is the coefficients that the constraints leave free."""

    origin: Array
    basis: Array
    limits: Array

    @classmethod
    def of(cls, model: Model, constraints: Sequence[str] = ()) -> "Space":
        """The space where the constraints, such as "tau[2,3] = tau[3,2]" or "kappa = 0", hold."""
        rows: Array = np.zeros((0, model.size + 1))
        pivots: list[int] = []
        equations = {text: _equations(model, text) for text in constraints}
        if lacking := model.margins.lacking:
            own = np.pad(lacking.rows, ((0, 0), (0, model.size - model.margins.size)))
            equations = {"": list(np.column_stack([own, lacking.values]))} | equations
        for text, stated in equations.items():
            for row in stated:
                size = np.abs(row[:-1]).max()
                row = (row - row[pivots] @ rows) / (size or 1)
                pivot = model.size - 1 - int(np.abs(row[-2::-1]).argmax())
                if abs(row[pivot]) > tol.ROUNDING:
                    row /= row[pivot]
                    rows = np.vstack([rows - np.outer(rows[:, pivot], row), row])
                    pivots.append(pivot)
                elif abs(row[-1]) > tol.NEGLIGIBLE:
                    raise ModelError(f"The constraint '{text}' contradicts an earlier one.")
        free = np.setdiff1d(np.arange(model.size), pivots)
        origin, basis = np.zeros(model.size), np.eye(model.size)[:, free]
        origin[pivots], basis[pivots] = rows[:, -1], -rows[:, free]
        space = cls(origin, basis, model.limits)
        for i in np.flatnonzero(
            ~basis.any(1) & (np.abs(origin.clip(*model.limits) - origin) > tol.NEGLIGIBLE)
        ):
            raise ModelError(f"The constraints put {model.names[i]} outside its range.")
        return space

    @property
    def size(self) -> int:
        """The number of free coefficients."""
        return int(self.basis.shape[1])

    def theta(self, z: Array) -> Array:
        """The coefficients at z. Rounding cannot carry them past their limits."""
        result: Array = (self.origin + self.basis @ z).clip(*self.limits)
        return result

    def nearest(self, theta: Array) -> Array:
        """The z whose coefficients are nearest to theta."""
        result: Array = self._inverse @ (theta - self.origin)
        return result

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.solve(self.basis.T @ self.basis, self.basis.T)

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """The finite limits that z can reach: 0 (lowest) or 1 (highest), and the coefficient."""
        side, index = np.nonzero(np.isfinite(self.limits) & self.basis.any(1))
        return side, index

    def room(self, z: Array) -> tuple[Array, Array]:
        """The distance to each of the `edges`, and its derivative by z."""
        side, index = self.edges
        sign, rows = 1 - 2 * side, self.basis[index]
        return sign * (self.origin[index] + rows @ z - self.limits[side, index]), sign[:, None] * rows


def parameter_index(names: Sequence[str], name: str) -> int:
    """The position of a parameter, whatever the spacing of its name."""
    squeezed = ["".join(known.split()) for known in names]
    if name in names:
        return names.index(name)
    if (key := "".join(name.split())) in squeezed:
        return squeezed.index(key)
    guess = "".join(f" Did you mean '{close}'?" for close in difflib.get_close_matches(name, names, 1))
    raise ModelError(f"There is no parameter '{name}'.{guess} The parameters are {listing(names, 200)}.")


def _equations(model: Model, text: str) -> list[Array]:
    """Rows (c, v) that say c @ theta = v."""
    # An equals sign inside brackets belongs to a name, as in kappa[class=2].
    sides = [side.strip() for side in re.split(r"==?(?![^\[]*\]|[^(]*\))", str(text))]
    values = [_number(side) if side not in model.names else None for side in sides]
    if len(sides) < 2 or not all(sides) or None not in values:
        raise ModelError(f"A constraint reads 'name = name' or 'name = number', not {text!r}.")
    named = [parameter_index(model.names, s) for s, v in zip(sides, values, strict=True) if v is None]
    if len({model.parameters[i].scale for i in named}) > 1:
        raise ModelError(f"The parameters in '{text}' are of different kinds, and cannot be made equal.")
    rows = [np.append(model.to_user[i] - model.to_user[j], 0) for i, j in pairwise(named)]
    for value in (v for v in values if v is not None):
        parameter = model.parameters[named[0]]
        low, high = parameter.limits
        if not low <= value <= high:
            raise ModelError(f"'{text}' is outside the range of {parameter.name}, from {low:g} to {high:g}.")
        rows.append(np.append(model.to_user[named[0]], SCALES[parameter.scale].to(np.array(value))))
    return rows


def _number(text: str) -> float | None:
    try:
        return float(text) if np.isfinite(float(text)) else None
    except ValueError:
        return None


def listed_constraints(constraints: str | Iterable[str] | None) -> tuple[str, ...]:
    """The `constraints` argument as a tuple."""
    if isinstance(constraints, str):
        return (constraints,)
    if not isinstance(constraints, Iterable | None):
        raise ModelError(f"constraints must be a list such as ['kappa = 0'], not {constraints!r}.")
    return () if constraints is None else tuple(map(str, constraints))
