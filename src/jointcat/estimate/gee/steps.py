"""Better steps than Fisher scoring's own, which ignores how the weights move and so converges only linearly."""

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array

_DEPTH = 6


class Damping:
    """Shortens steps where they overshoot, by the secant through the last two."""

    def __init__(self) -> None:
        self._share = 1.0
        self._last = np.zeros(0)

    def of(self, step: Array, information: Array) -> Array:
        """The part of this scoring step to take."""
        if self._last.size:
            left = (step @ information @ self._last) / (self._last @ information @ self._last)
            secant = self._share / (1 - left) if left < 1 else 1.0
            # Full steps are kept while they work: near the root they can converge quadratically.
            self._share = 1.0 if self._share == 1 and left > -0.2 else float(np.clip(secant, 0.01, 1))
        self._last = step
        return self._share * step

    def halved(self) -> Array:
        """Half of the step given last."""
        self._share /= 2
        return self._share * self._last


class Anderson:
    """Extrapolates from the last few steps, but only while they shrink, so it leads to no other root."""

    def __init__(self) -> None:
        self._history: list[tuple[Array, Array]] = []

    def of(self, theta: Array, step: Array, to_errors: Array) -> Array | None:
        """A better move than `step`, if there is one. `to_errors` puts a step in standard errors, as the move is."""
        move = to_errors @ step
        length = float(np.linalg.norm(move))
        if self._history and length >= min(1, float(np.linalg.norm(to_errors @ self._history[-1][1]))):
            self._history = []
        self._history = [*self._history[-_DEPTH:], (theta, step)]
        if len(self._history) < 2:
            return None
        travelled, changed = (
            to_errors @ np.diff(part, axis=0).T for part in zip(*self._history, strict=True)
        )
        better: Array = move - (travelled + changed) @ np.linalg.lstsq(changed, move, rcond=tol.NEGLIGIBLE)[0]
        return better if np.linalg.norm(better) < min(100 * length, 1) else None
