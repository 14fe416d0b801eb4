"""Simulated trials, each analysed as planned."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from joblib import cpu_count
from joblib.parallel import get_active_backend

from jointcat.arrays import Array
from jointcat.errors import LimitError
from jointcat.planning.question import Question
from jointcat.replicates import replicate

MAX_RESPONSES = 5_000_000
"""In one simulated trial."""
_TRIALS_PER_WORKER = 500
"""About the fewest that repay the start of a process."""


@dataclass(frozen=True)
class Rejections:
    """How often the test rejected. A trial whose fit fails has shown nothing, and counts as not rejecting."""

    trials: int
    rejected: int
    failures: dict[int, str]

    @classmethod
    def of(
        cls,
        question: Question,
        effect: float,
        clusters: int,
        n: int,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> Self:
        task = partial(_rejects, question, effect, sequences_of(question, clusters))
        done = replicate(task, n, rng=rng, n_jobs=n_jobs, description="Trials")
        return cls(n, sum(done.values), done.failures)

    @property
    def share(self) -> float:
        return self.rejected / self.trials

    @property
    def error(self) -> float:
        """The Monte Carlo standard error."""
        return float(np.sqrt(self.share * (1 - self.share) / self.trials))


def workers(trials: int) -> int | None:
    """How many to use by default; None where `joblib.parallel_config` has a number, or one is enough."""
    if get_active_backend()[1] is not None or trials < 2 * _TRIALS_PER_WORKER:
        return None
    return min(int(cpu_count()), trials // _TRIALS_PER_WORKER)


def sequences_of(question: Question, clusters: int) -> Array:
    """Each cluster's sequence, in a trial that is small enough to draw."""
    design = question.design
    if (responses := clusters * design.size * design.periods) > MAX_RESPONSES:
        raise LimitError(
            f"A simulated trial can have {MAX_RESPONSES:,} responses, and this has {responses:,.0f}."
        )
    return np.repeat(np.arange(len(design.sequences)), question.dealt(clusters))


def _rejects(question: Question, effect: float, sequence: Array, rng: np.random.Generator) -> bool:
    estimate, error, df = question.analysis.estimate(question.responses.draw(effect, sequence, rng), sequence)
    return bool((question.tails * (estimate - question.null) > question.critical(df) * error).any())
