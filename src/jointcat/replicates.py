"""One runner for bootstraps and simulation studies."""

import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from joblib import Parallel, delayed

from jointcat.arrays import Seed, seeded
from jointcat.errors import JointcatError, JointcatWarning, ModelError, ReplicateWarning
from jointcat.progress import tracked

T = TypeVar("T")


@dataclass(frozen=True)
class Replicates(Generic[T]):
    """The results of the replicates that worked, in order, and the reason for each that failed, by number."""

    values: list[T]
    failures: dict[int, str]

    @property
    def n_failed(self) -> int:
        """How many replicates failed."""
        return len(self.failures)


def replicate(
    task: Callable[[np.random.Generator], T],
    n: int,
    *,
    rng: Seed = None,
    n_jobs: int | None = None,
    description: str = "Replicates",
) -> Replicates[T]:
    """Run `task(generator)` n times on joblib.

    Each replicate has its own generator, so the results do not depend on the workers. One that raises a
    `JointcatError` or a numerical error is counted, and reported in a warning.
    """
    if not isinstance(n, int | np.integer) or n < 1:
        raise ModelError(f"The number of replicates must be a whole number, 1 or more, not {n!r}.")
    if not callable(task):
        raise ModelError(f"task must be a function of a random generator, not {type(task).__name__}.")
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ModelError(f"n_jobs is a number of workers, or -1 for one per core, not {n_jobs!r}.")
    # Spawning from `rng` itself would change a SeedSequence, and so give other results the next time.
    seeds = np.random.SeedSequence(seeded(rng).integers(2**63, size=4).tolist()).spawn(n)
    jobs = (delayed(_attempt)(task, seed) for seed in seeds)
    # Workers that are threads restore each other's warning filters in any order.
    with warnings.catch_warnings():
        outcomes = list(tracked(Parallel(n_jobs, return_as="generator")(jobs), n, description))
    failures = {i: outcome for i, (worked, outcome) in enumerate(outcomes) if not worked}
    if failures:
        reason = Counter(failures.values()).most_common(1)[0][0]
        warnings.warn(f"{len(failures)} of {n} replicates failed. Most often: {reason}", ReplicateWarning, 2)
    return Replicates([outcome for worked, outcome in outcomes if worked], failures)


def _attempt(task: Callable[[np.random.Generator], Any], seed: np.random.SeedSequence) -> tuple[bool, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", JointcatWarning)
        try:
            return True, task(np.random.default_rng(seed))
        except (JointcatError, ArithmeticError, ValueError) as error:
            return False, f"{type(error).__name__}: {error}"
