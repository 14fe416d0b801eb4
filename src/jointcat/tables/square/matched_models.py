"""Marginal homogeneity, complete symmetry and quasi-symmetry of q matched responses.

Fitted counts are returned for the observed profiles only, though every model ranges over all f^q.
The models are in Agresti (2013, chapter 11).
"""

from math import comb, factorial, prod

import numpy as np
from scipy import sparse

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.errors import Notice
from jointcat.tables.inputs.profiles import Profiles
from jointcat.tables.monte_carlo import large_enough
from jointcat.tables.square.goodness import TableFit
from jointcat.tables.square.homogeneity import EqualMargins
from jointcat.tables.square.loglinear import fit_loglinear

MAX_PROFILES = 2**53
MAX_DESIGN = 5_000_000
_G2_ERROR = 1e-4
"""A fit whose G2 is known to its last printed decimal has converged."""
_LEAST_BARRIER = 1e-18
"""Keeps the interior-point method off the boundary, at a cost below rounding."""


def matched_fits(clusters: Profiles) -> tuple[dict[str, TableFit], list[Notice]]:
    """The models that this size allows, and a notice for each of the others."""
    q, f = len(clusters.units), len(clusters.levels)
    if f**q > MAX_PROFILES:
        return {}, [Notice("not-fitted", f"No model is fitted: {f}^{q} profiles is over the limit of 2^53.")]
    fits, notices = {}, []
    if (homogeneous := marginal_homogeneity(clusters)) is not None:
        fits["marginal_homogeneity"] = homogeneous
    else:
        notices.append(Notice("not-fitted", "marginal_homogeneity is left out: its fit did not converge."))
    fits["complete_symmetry"] = complete_symmetry(clusters)
    if f**q * (q - 1) * (f - 1) <= MAX_DESIGN:
        fits["quasi_symmetry"] = quasi_symmetry(clusters)
    else:
        text = (
            f"quasi_symmetry is left out: {f}^{q} profiles by {(q - 1) * (f - 1)} unit effects is over the "
            f"limit of {MAX_DESIGN:,}. Use fewer units or levels."
        )
        notices.append(Notice("not-fitted", text))
    return fits, notices


def marginal_homogeneity(clusters: Profiles) -> TableFit | None:
    """Maximum likelihood through the convex dual, which has q f variables instead of f^q.

    The fitted count of a profile y is its count over sum_k v[k, y_k], where v >= 0 sums to 1 over the units at
    each level and maximises the mean log of that sum. v >= 0 is what keeps the unseen profiles at or above 0.
    """
    q, f = len(clusters.units), len(clusters.levels)
    n, total = len(clusters.y), clusters.weight.sum()
    at = (clusters.y + f * np.arange(q)).ravel()
    indicators = sparse.csr_array((np.ones(n * q), at, q * np.arange(n + 1)), (n, q * f))
    v, gap = _maximise_dual(indicators, clusters.weight / total, q, f)
    if not 2 * total * gap < _G2_ERROR + tol.ROUNDING * total:
        return None
    score = EqualMargins(clusters)
    n_params = f**q - 1 - (q - 1) * (f - 1)
    return TableFit(clusters.weight / (indicators @ v), score.df, n_params, score.suits_marginal_models)


def _maximise_dual(indicators: sparse.csr_array, share: Array, q: int, f: int) -> tuple[Array, float]:
    """v by a primal-dual interior-point method, and a bound on how far its value is from the maximum."""
    totals = np.tile(np.eye(f), q)
    v, multipliers = np.full(q * f, 1 / q), np.ones(q * f)
    for _ in range(100):
        sums = indicators @ v
        gradient = (share / sums) @ indicators
        # By concavity the maximum lies below the tangent plane's.
        if (gap := float(gradient.reshape(q, f).max(0).sum() - 1)) < tol.SINGULAR:
            break
        barrier = max(0.2 * (v @ multipliers) / len(v), _LEAST_BARRIER)
        curvature = (indicators.T @ (indicators * (share / sums**2)[:, None])).toarray()
        # The ridge settles the directions in which the data leave v free.
        curvature += np.diag(multipliers / v + tol.ROUNDING * np.diag(curvature))
        system = np.block([[curvature, totals.T], [totals, np.zeros((f, f))]])
        step = np.linalg.solve(system, np.append(gradient + barrier / v, 1 - totals @ v))[: len(v)]
        change = (barrier - multipliers * step) / v - multipliers
        length = min(1, 0.95 / max(np.max(-step / v), np.max(-change / multipliers), tol.NEGLIGIBLE))
        v, multipliers = v + length * step, multipliers + length * change
    return v, gap


def complete_symmetry(clusters: Profiles) -> TableFit:
    """The profiles that are permutations of each other share their total equally."""
    q, f = len(clusters.units), len(clusters.levels)
    tallies, group = np.unique(clusters.level_counts(), axis=0, return_inverse=True)
    sizes = [factorial(q) // prod(map(factorial, row)) for row in tallies.tolist()]
    fitted, cells = np.bincount(group, clusters.weight) / sizes, np.array(sizes, float)
    holds = large_enough(fitted[cells > 1], cells[cells > 1])
    return TableFit(fitted[group], sum(sizes) - len(sizes), comb(q + f - 1, q) - 1, holds)


def quasi_symmetry(clusters: Profiles) -> TableFit:
    """Complete symmetry plus an effect of each unit at each level, against the first unit and level."""
    units, levels = clusters.units.values, clusters.levels.values
    q, f = len(units), len(levels)
    every = np.indices([f] * q, np.int8).reshape(q, -1)
    seen, counts = np.ravel_multi_index(tuple(clusters.y.T), [f] * q), np.zeros(f**q)
    counts[seen] = clusters.weight
    group = np.ravel_multi_index(tuple(np.sort(every, axis=0)), [f] * q)
    design = (every.T[:, 1:, None] == np.arange(1, f)).reshape(f**q, -1).astype(float)
    names = [f"{unit}" if f == 2 else f"{unit}[{level}]" for unit in units[1:] for level in levels[1:]]
    return fit_loglinear(counts, group, design, names).at(seen)
