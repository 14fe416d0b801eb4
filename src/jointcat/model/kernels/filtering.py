"""Each response given those before it, where responses are independent given nested normal effects.

One pass through a cluster updates the effects' posterior on a grid (Kitagawa 1987), so the cost is linear in the
cluster's size. The grid is not adapted, as it must serve the prior at the first response and the posterior at the last.
"""

from abc import abstractmethod
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.errors import LimitError
from jointcat.model.kernel import Kernel, Values
from jointcat.model.kernels.quadrature import shifts
from jointcat.model.links import LINKS, Link
from jointcat.model.margins import Margins

_CELLS, _MOST_HELD, _MOST_STEPS = 2**16, 5e7, 2e9
_OVERHEAD = 5000
"""A step through the clusters costs as much as so many nodes."""


class Shifted(NamedTuple):
    """Rows whose predictors (f - 1, rows) are shifted by normal effects."""

    margins: Margins
    eta: Array
    factors: list[tuple[Array, Array]]
    """From the clusters in: each row's group, and how d standard normal effects shift it (1 or f - 1, d, rows)."""


class SharedEffects(Kernel):
    """A kernel whose units are independent given normal effects."""

    @property
    def ties_clusters(self) -> bool:
        """Whether clusters share some effects, so that it cannot be `shifted`."""
        return False

    @abstractmethod
    def shifted(
        self, margins: Margins, eta: Array, values: Values, block: Block, cluster: Array, frame: pd.DataFrame
    ) -> Shifted:
        """A frame's rows, from their predictors, values and block as clusters of one, and their clusters' codes."""


def filtered(rows: Shifted, y: Array, when: Array) -> Array:
    """(f, rows) each distribution given the cluster's responses `y` with a smaller `when`. A `y` of -1 is unknown."""
    cluster = rows.factors[0][0]
    grids = [_grid(LINKS[rows.margins.link], *factor) for factor in rows.factors]
    # Rows of one time are all predicted before any of them is learnt from.
    tied = np.flatnonzero(pd.DataFrame({"cluster": cluster, "when": when}).duplicated(keep=False))
    row, asks = np.r_[: len(y), tied], np.arange(len(y) + len(tied)) < len(y)
    seen = y[row]
    seen[tied] = -1
    order = np.lexsort((~asks, when[row], cluster[row]))
    row, asks, seen = row[order], asks[order], seen[order]

    shape, place = (
        [len(weight) for weight, _ in grids],
        pd.Series(row).groupby(cluster[row]).cumcount().to_numpy(),
    )
    inner = np.bincount(cluster[np.unique(rows.factors[-1][0], return_index=True)[1]])
    if (
        inner.max() * prod(shape) > _MOST_HELD
        or len(row) * prod(shape) + _OVERHEAD * place.max() > _MOST_STEPS
    ):
        raise LimitError(
            f"Predicting each of up to {np.bincount(cluster).max():,} responses from those before it, at "
            f"{prod(shape):,} values of the random effects, is over the limit. Use predict(), or "
            "residuals(kind='marginal')."
        )
    result, chunk = (
        np.empty((len(rows.eta) + 1, len(y))),
        (inner.cumsum() * prod(shape) // _CELLS)[cluster[row]],
    )
    for own in np.split(np.arange(len(row)), np.flatnonzero(np.diff(chunk)) + 1):
        groups = [np.unique(group[row[own]], return_inverse=True)[1] for group, _ in rows.factors]
        # Each group's posterior, at every node of the groups around it.
        posteriors = [
            np.tile(grids[i][0], (group.max() + 1, *shape[:i], 1)) for i, group in enumerate(groups)
        ]
        for step in np.split(np.argsort(place[own], kind="stable"), np.bincount(place[own]).cumsum()[:-1]):
            at, level, eta = row[own[step]], seen[own[step]], rows.eta[:, row[own[step]]]
            for (_, loads), (_, nodes) in zip(rows.factors, grids, strict=True):
                shift = loads[..., at].mT @ nodes
                eta = eta[..., None] + np.expand_dims(shift, tuple(range(2, eta.ndim)))
            p = rows.margins.probabilities(eta)[0]
            likelihood = np.maximum(p[level, np.arange(len(at))], tol.NO_MASS)
            likelihood[level < 0] = 1
            for posterior, group in zip(posteriors[::-1], groups[::-1], strict=True):
                prior = posterior[group[step]]
                p, joint = np.vecdot(p, prior), prior * likelihood
                likelihood = joint.sum(-1)
                posterior[group[step]] = joint / likelihood[..., None]
            result[:, at[asks[own[step]]]] = p[:, asks[own[step]]]
    return result


def _grid(link: Link, group: Array, loads: Array) -> tuple[Array, Array]:
    """Weights (k,) and nodes (d, k), about a standard deviation of the narrowest posterior apart."""
    squares = (loads**2).sum(0)
    information = np.array([np.bincount(group, own).max() for own in squares]) / link.variance
    spread = np.sqrt(squares.max(1) + link.step**2 * information).clip(tol.NO_SPREAD)
    weights, nodes = zip(*shifts(np.diag(spread), link.step), strict=True)
    return np.array(weights), np.transpose(nodes / spread)
