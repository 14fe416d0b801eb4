"""One chain of the No-U-Turn sampler. The only file that touches nutpie."""

import warnings
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from queue import SimpleQueue
from typing import Any

import numpy as np

from jointcat.arrays import Array
from jointcat.errors import ModelError
from jointcat.estimate.bayes.preconditioner import Preconditioner
from jointcat.estimate.bayes.target import Target, Value

_STATISTICS = ("diverging", "energy", "depth", "n_steps", "step_size", "mean_tree_accept", "logp")


@dataclass(frozen=True)
class ChainDraws:
    """The draws after tuning (draws, ...): preconditioned, their gradients there, and as free coefficients."""

    x: Array
    gradients: Array
    z: Array
    llf: Array
    statistics: dict[str, Array]


def library() -> Any:
    """nutpie, or an error that says what to install."""
    try:
        with warnings.catch_warnings():
            # ArviZ, which nutpie imports, announces its next version.
            warnings.simplefilter("ignore", FutureWarning)
            import nutpie
            import nutpie.compiled_pyfunc
    except ImportError as error:
        raise ModelError(
            f'Bayesian regression needs nutpie and ArviZ ({error}). In the folder of jointcat: pip install ".[bayes]"'
        ) from error
    return nutpie


def run(
    target: Target, scaling: Preconditioner, start: Array, tune: int, draws: int, accept: float, seed: int
) -> Generator[ChainDraws | None]:
    """Sample from `start`, in the preconditioned coordinates. Yields None after each step, and at last the chain."""
    nutpie = library()
    steps: SimpleQueue[tuple[Array, Value]] = SimpleQueue()
    failures: list[Exception] = []
    stopped = False

    @lru_cache(maxsize=256)
    def value(x: bytes) -> Value:
        with np.errstate(all="ignore"):
            return target.at(scaling.centre + scaling.axes @ np.frombuffer(x))

    def density(x: Array) -> tuple[float, Array]:
        if not (stopped or failures):
            try:
                found = value(x.tobytes())
                return float(found.logp), found.gradient @ scaling.axes
            except Exception as error:  # nutpie would drop its type, so it is raised in the caller's thread.
                failures.append(error)
        return -np.inf, np.zeros(len(x))

    def record(x: Array) -> dict[str, Array]:
        steps.put((x.copy(), value(x.tobytes())))
        return {"x": x.copy()}

    size = len(start)
    model = nutpie.compiled_pyfunc.from_pyfunc(
        size,
        lambda: density,
        lambda *_: record,
        [np.dtype(float)],
        [(size,)],
        ["x"],
        make_initial_point_fn=lambda _: start.copy(),
    )
    # Blocking, nutpie would swallow Ctrl-C and hand back half a chain.
    sampler = nutpie.sample(
        model,
        draws=draws,
        tune=tune,
        chains=1,
        cores=1,
        seed=seed,
        target_accept=accept,
        progress_bar=False,
        return_raw_trace=True,
        blocking=False,
    )
    kept, trace = [], None
    try:
        while trace is None or not steps.empty():
            with suppress(TimeoutError):
                trace = sampler.wait(timeout=0.1) if trace is None else trace
            if failures:
                break
            for _ in range(steps.qsize()):
                kept.append(steps.get())
                yield None
    finally:
        if trace is None:
            stopped = True
            with suppress(RuntimeError, ValueError):
                sampler.cancel()
        if failures:
            raise failures[0]
    assert trace is not None
    table = trace.get_arrow_trace()[1][0]
    x, values = zip(*kept[-draws:], strict=True)
    yield ChainDraws(
        np.array(x),
        np.array([v.gradient for v in values]) @ scaling.axes,
        np.array([v.z for v in values]),
        np.array([v.llf for v in values]),
        {name: np.array(table.column(name).to_pylist()[-draws:]) for name in _STATISTICS},
    )
