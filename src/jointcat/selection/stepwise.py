"""A greedy walk through models, whatever a model and a step are."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from scipy import special

from jointcat.errors import JointcatError
from jointcat.inference.record import Record
from jointcat.progress import tracked

State = TypeVar("State", bound=frozenset[Any])
F = TypeVar("F", bound=Record)
_TIE = 1e-6


@dataclass(frozen=True)
class Trial:
    """One model that a step looked at. One that cannot be chosen has a `reason` and an infinite score."""

    step: int
    change: str
    formula: str
    n_params: int | None
    score: float
    reason: str = ""


@dataclass(frozen=True)
class Walk(Generic[State, F]):
    """Each step takes the move with the lowest score, for as long as `accepts` agrees."""

    fit: Callable[[State], F]
    moves: Callable[[State, F], Iterable[tuple[str, State]]]
    formula: Callable[[State], str]
    score: Callable[[F], float]
    accepts: Callable[[Trial, Trial, Trial], bool]
    """Given the first model, the current one and the best move."""

    def run(self, state: State, fit: F) -> tuple[F, list[Trial], list[Trial]]:
        """The last model's fit, the path to it, and every trial."""
        path = [self._trial(0, "start", state, fit)]
        tried, visited = list(path), {state}
        while options := [move for move in self.moves(state, fit) if move[1] not in visited]:
            best: tuple[Trial, State, F] | None = None
            for change, other in tracked(options, len(options), f"Step {len(path)}"):
                try:
                    candidate = self.fit(other)
                except JointcatError as error:
                    tried.append(Trial(len(path), change, self.formula(other), None, np.inf, str(error)))
                    continue
                tried.append(trial := self._trial(len(path), change, other, candidate))
                if not trial.reason and (best is None or trial.score < best[0].score - _TIE):
                    best = trial, other, candidate
            if best is None or not self.accepts(path[0], path[-1], best[0]):
                break
            trial, state, fit = best
            path.append(trial)
            visited.add(state)
        return fit, path, tried

    def _trial(self, step: int, change: str, state: State, fit: F) -> Trial:
        size = fit.n_params
        if np.isfinite(score := self.score(fit)):
            return Trial(step, change, self.formula(state), size, score)
        return Trial(step, change, self.formula(state), size, np.inf, "The fit did not converge.")


def improves(first: Trial, current: Trial, move: Trial) -> bool:
    """A lower score; or the same one without a term, which was then wholly aliased."""
    return move.score < current.score + (_TIE if move.change.startswith("- ") else -_TIE)


def lr_p_value(first: Trial, trial: Trial) -> float:
    """Of a model against the first, where the scores are deviances."""
    df = (first.n_params or 0) - (trial.n_params or 0)
    return np.nan if trial.reason or df < 1 else float(special.chdtrc(df, max(trial.score - first.score, 0)))
