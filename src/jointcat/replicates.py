"""One runner for bootstraps and simulation studies."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pickle import PicklingError
from typing import Any, Generic, TypeVar

import numpy as np

from jointcat.arguments import require_count
from jointcat.arrays import Seed, seeded
from jointcat.errors import JointcatError, JointcatWarning, ModelError, ReplicateWarning
from jointcat.progress import tracked

T = TypeVar("T")


@dataclass(frozen=True)
class Replicates(Generic[T]):
    """What `replicate` returns.

    Attributes
    ----------
    values : list
        The results of the replicates that worked, in order.
    failures : dict
        The reason for each replicate that failed, by its number from 0.
    """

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
    """Run a random task many times, in parallel if asked.

    Each replicate has its own generator, so the results do not depend on the workers.

    Parameters
    ----------
    task : callable
        A function of one `numpy.random.Generator`. If it raises a `JointcatError` or a numerical error, that
        replicate is counted as failed, and a `ReplicateWarning` gives the commonest reason.
    n : int
        The number of replicates. A larger number extends the same sequence.
    rng : int or numpy.random.Generator, optional
        The seed. The same one gives the same results.
    n_jobs : int, optional
        The number of workers, or -1 for one per core. By default, that of `joblib.parallel_config`, which
        also chooses the backend.
    description : str
        The label of the progress bar.

    Returns
    -------
    Replicates
        The `values` of the replicates that worked, and the `failures`.

    Examples
    --------
    >>> import jointcat as jc
    >>> means = jc.replicate(lambda rng: rng.normal(size=50).mean(), 200, rng=1)
    >>> len(means.values), means.n_failed
    (200, 0)
    """
    require_count("The number of replicates", n)
    if not callable(task):
        raise ModelError(f"task must be a function of a random generator, not {type(task).__name__}.")
    if not isinstance(description, str):
        raise ModelError(f"description must be text, not {description!r}.")
    # Spawning from `rng` itself would change a SeedSequence, and so give other results the next time.
    seeds = np.random.SeedSequence(seeded(rng).integers(2**63, size=4).tolist()).spawn(n)
    # Workers that are threads restore each other's warning filters in any order.
    with warnings.catch_warnings():
        outcomes = list(tracked(in_parallel(partial(_attempt, task), seeds, n_jobs), n, description))
    failures = {i: outcome for i, (worked, outcome) in enumerate(outcomes) if not worked}
    if failures:
        reason = Counter(failures.values()).most_common(1)[0][0]
        warnings.warn(f"{len(failures)} of {n} replicates failed. Most often: {reason}", ReplicateWarning, 2)
    return Replicates([outcome for worked, outcome in outcomes if worked], failures)


def in_parallel(work: Callable[[Any], T], items: Iterable[Any], n_jobs: int | None) -> Iterator[T]:
    """`work` of each item, in order, on whichever joblib backend is in force."""
    # Most analyses run no replicates, and need not wait for joblib to load.
    from joblib import Parallel, delayed
    from joblib.parallel import MultiprocessingBackend, get_active_backend

    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral | None) or n_jobs == 0:
        raise ModelError(f"n_jobs is a number of workers, or -1 for one per core, not {n_jobs!r}.")
    # joblib has no public way to ask for its backend, so pyproject.toml caps its version.
    active = get_active_backend()[0]
    # The multiprocessing backend cannot send a lambda or yield as it goes. Loky's local processes do both.
    backend = "loky" if isinstance(active, MultiprocessingBackend) else None
    return_as = "generator" if backend or active.supports_return_generator else "list"
    try:
        yield from Parallel(n_jobs, backend, return_as=return_as)(delayed(work)(item) for item in items)
    except PicklingError as error:
        raise ModelError(
            "The task holds something that cannot be sent to another process. Use n_jobs=1."
        ) from error


def _attempt(task: Callable[[np.random.Generator], Any], seed: np.random.SeedSequence) -> tuple[bool, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", JointcatWarning)
        try:
            return True, task(np.random.default_rng(seed))
        except (JointcatError, ArithmeticError, ValueError) as error:
            return False, f"{type(error).__name__}: {error}"
