"""From a model, its data and a prior to draws."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from jointcat import tolerances as tol
from jointcat.arguments import require_count
from jointcat.arrays import Array
from jointcat.errors import ModelError
from jointcat.estimate.bayes import nuts
from jointcat.estimate.bayes.anchors import choose_maps
from jointcat.estimate.bayes.preconditioner import (
    Preconditioner,
    inner_point,
    is_nearly_normal,
    matched,
    near_mode,
)
from jointcat.estimate.bayes.target import Target
from jointcat.progress import tracked
from jointcat.replicates import in_parallel
from jointcat.threads import one_blas_thread

_PROBES = 200
_MOST_HIDDEN = 1e-3


@dataclass(frozen=True)
class Settings:
    """How long and how carefully to sample."""

    draws: int = 1000
    tune: int = 300
    chains: int = 4
    target_accept: float | None = None
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        for name, fewest in (("draws", 20), ("tune", 50), ("chains", 2)):
            require_count(name, getattr(self, name), fewest)
        accept = self.target_accept
        if accept is not None and not (isinstance(accept, float) and 0 < accept < 1):
            raise ModelError(f"target_accept must lie between 0 and 1, not {self.target_accept!r}.")
        if not isinstance(self.n_jobs, int | np.integer | None) or self.n_jobs == 0:
            raise ModelError(f"n_jobs is a number of processes, or -1 for all cores, not {self.n_jobs!r}.")


@dataclass(frozen=True)
class Sample:
    """Arrays (chains, draws, ...) of coefficients, their log-likelihood, and the sampler's statistics."""

    theta: Array
    llf: Array
    statistics: dict[str, Array]


@one_blas_thread()
def sample(target: Target, optimum: Array, settings: Settings, rng: np.random.Generator) -> Sample:
    """Draws from a target without maps, starting near the coefficients `optimum`.

    Maps cost time, so a posterior gets them only if it comes near an edge.
    """
    with np.errstate(all="ignore"):
        polytope = target.region.polytope
        scaling = near_mode(target, polytope.locate(inner_point(target, optimum, rng)))
        near = np.array([polytope.fill(u)[0] for u in scaling.scatter(2, _PROBES, rng)])
        chains = _chains(target, scaling, settings, rng) if target.region.contains(near).all() else []
        if not chains or any(c.statistics["diverging"].any() for c in chains):
            chains = _near_edge(target, scaling, near, settings, rng) or chains
        chains = chains or _chains(target, scaling, settings, rng)
    space = target.region.space
    return Sample(
        (space.origin + np.array([c.z for c in chains]) @ space.basis.T).clip(*space.limits),
        np.array([c.llf for c in chains]),
        {name: np.array([c.statistics[name] for c in chains]) for name in chains[0].statistics},
    )


def _near_edge(
    plain: Target, scaling: Preconditioner, near: Array, settings: Settings, rng: np.random.Generator
) -> list[nuts.ChainDraws]:
    """Chains in coordinates that fill the valid region; none if no such coordinates are found."""
    polytope, wide = plain.region.polytope, Preconditioner(scaling.centre, np.eye(len(scaling.centre)))
    far = np.array([polytope.fill(u)[0] for u in wide.scatter(1, _PROBES, rng)])
    target = replace(plain, maps=choose_maps(plain.region, near, far))
    if not target.maps or (u := target.locate(polytope.fill(scaling.centre)[0])) is None:
        return []
    scaling = near_mode(target, u)
    # Kinks where edges meet make the curvature at the mode a poor guide.
    half = max(50, settings.tune // 2)
    job = (target, scaling, _start(target, scaling, 0.5, rng), half, half, 0.8, _seed(rng))
    (trial,) = _followed([job], 2 * half, "Trial run")
    chains = _chains(target, matched(scaling, trial.x, trial.gradients), settings, rng)
    return chains if _hidden(target, np.vstack([c.z for c in chains]), rng) < _MOST_HIDDEN else []


def _hidden(target: Target, z: Array, rng: np.random.Generator) -> float:
    """The share of accepted Metropolis moves from the draws that end at valid points out of the maps' reach.

    There are none where the region is star-shaped around the anchor.
    """
    here, a, b = z[rng.integers(len(z), size=(3, 2 * _PROBES))]
    there = here + (a - b) * rng.uniform(0.3, 1.5, (len(here), 1)) / np.sqrt(z.shape[1])
    accepted, hidden = tol.UNDERFLOW, 0.0
    valid = target.region.contains(there)
    for old, new in zip(here[valid], there[valid], strict=True):
        chance = np.nan_to_num(np.exp(np.minimum(0, target.density(new).logp - target.density(old).logp)))
        accepted += chance
        if target.locate(new) is None:
            hidden += chance
    return float(hidden / accepted)


def _chains(
    target: Target, scaling: Preconditioner, settings: Settings, rng: np.random.Generator
) -> list[nuts.ChainDraws]:
    """Each chain has its own start and seed, so the draws do not depend on the workers."""
    lengths = settings.tune, settings.draws
    accept = settings.target_accept or (0.95 if target.maps else 0.8)
    if not (settings.target_accept or target.maps) and is_nearly_normal(target, scaling, rng):
        accept = 0.65  # the most efficient for a normal (Beskos and others, 2013), but less robust elsewhere
    jobs = [
        (target, scaling, _start(target, scaling, 2, rng), *lengths, accept, _seed(rng))
        for _ in range(settings.chains)
    ]
    if settings.n_jobs in (None, 1):
        return _followed(jobs, sum(lengths), "Sampling")
    finished = in_parallel(_whole, jobs, settings.n_jobs)
    return list(tracked(finished, len(jobs), "Chains"))


def _followed(jobs: list[Any], length: int, description: str) -> list[nuts.ChainDraws]:
    """Chains in turn, under one progress bar."""
    runs = [nuts.run(*job) for job in jobs]
    try:
        return [step for step in tracked(chain(*runs), len(jobs) * (length + 1), description) if step]
    finally:
        for run in runs:
            run.close()


def _whole(job: Any) -> nuts.ChainDraws:
    return next(step for step in nuts.run(*job) if step)


def _start(target: Target, scaling: Preconditioner, spread: float, rng: np.random.Generator) -> Array:
    """A random x with a density, spread more widely than the posterior so that R-hat can tell chains apart."""
    floor = target.at(scaling.centre).logp - 50 - 10 * len(scaling.centre)
    for shrinking in 0.8 ** np.arange(100):
        x: Array = spread * shrinking * rng.standard_normal(len(scaling.centre))
        if target.at(scaling.centre + scaling.axes @ x).logp > floor:
            break
    return x


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**62))
