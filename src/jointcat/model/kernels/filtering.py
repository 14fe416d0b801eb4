"""Each response given those before it, where responses are independent given nested normal effects.

One pass through a cluster updates the effects' posterior on a grid (Kitagawa 1987), so the cost is linear in the
cluster's size. The grid is not adapted, as it must serve the prior at the first response and the posterior at the last.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.errors import LimitError
from jointcat.model.kernel import Kernel, Values
from jointcat.model.kernels.quadrature import lattice
from jointcat.model.links import LINKS, Link
from jointcat.model.margins import Margins

_CELLS, _MOST_HELD, _MOST_STEPS = 2**16, 5e7, 2e9
_OVERHEAD = 5000
"""A step through the clusters costs as much as so many nodes."""
_APART, _REACH = 1.25, 6.5
"""The nodes' distance and their range, in sds of the narrowest posterior and of the prior. The error is about 1e-6."""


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
    cluster, link = rows.factors[0][0], LINKS[rows.margins.link]
    spacings = [_spacing(link, rows.factors[i:], cluster) for i in range(len(rows.factors))]
    size = np.prod([_nodes_within(own) for own in spacings], 0)
    held = size * np.bincount(cluster[np.unique(rows.factors[-1][0], return_index=True)[1]])
    # Rows of one time are all predicted before any of them is learnt from.
    tied = np.flatnonzero(pd.DataFrame({"cluster": cluster, "when": when}).duplicated(keep=False))
    row, asks = np.r_[: len(y), tied], np.arange(len(y) + len(tied)) < len(y)
    seen = y[row]
    seen[tied] = -1
    order = np.lexsort((~asks, when[row], cluster[row]))
    row, asks, seen = row[order], asks[order], seen[order]

    place = pd.Series(row).groupby(cluster[row]).cumcount().to_numpy()
    if held.max() > _MOST_HELD or size[cluster[row]].sum() + _OVERHEAD * place.max() > _MOST_STEPS:
        raise LimitError(
            f"Predicting each of up to {np.bincount(cluster).max():,} responses from those before it, at "
            f"{size.max():,.0f} values of the random effects, is over the limit. Use predict(), or "
            "residuals(kind='marginal')."
        )
    # Clusters that need like grids share one.
    alike, chunk = np.argsort(size, kind="stable"), np.empty(len(size), int)
    chunk[alike] = np.unique(held[alike].cumsum() // _CELLS, return_inverse=True)[1]
    result = np.empty((len(rows.eta) + 1, len(y)))
    for own in _places(chunk[cluster[row]]):
        grids = [lattice(spacing[cluster[row[own]]].min(0), _REACH) for spacing in spacings]
        groups = [np.unique(group[row[own]], return_inverse=True)[1] for group, _ in rows.factors]
        # Each group's posterior, at every node of the groups around it.
        posteriors = [
            np.tile(grids[i][0], (group.max() + 1, *(len(weight) for weight, _ in grids[:i]), 1))
            for i, group in enumerate(groups)
        ]
        for step in _places(place[own]):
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


def _places(codes: Array) -> list[Array]:
    """Where each code from 0 stands."""
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])


def _spacing(link: Link, factors: list[tuple[Array, Array]], cluster: Array) -> Array:
    """(clusters, d) of the first factor's nodes, from the most that the responses can say of its effects.

    The factors inside it take up some of that information, and are integrated out.
    """
    loads, group = np.concatenate([own for _, own in factors], 1), factors[0][0]
    # However few the responses, the nodes must follow the link's curve.
    weight = 1 / link.variance + 1 / (link.step**2 * np.bincount(group)[group])
    information, member = np.einsum("sdn,sen,n->nde", loads, loads, weight), np.arange(len(group))
    for depth, (codes, own) in reversed(list(enumerate(factors))):
        total = np.zeros((codes.max() + 1, *information.shape[1:]))
        np.add.at(total, codes[member], information)
        member, d = np.unique(codes, return_index=True)[1], own.shape[1]
        precision, across = total[:, -d:, -d:] + np.eye(d), total[:, -d:, :-d]
        if depth:
            information = total[:, :-d, :-d] - across.mT @ np.linalg.solve(precision, across)
    most = np.zeros((cluster.max() + 1, d))
    np.maximum.at(most, cluster[member], np.diagonal(precision, 0, 1, 2))
    result: Array = _APART / np.sqrt(most + 0.5)
    return result


def _nodes_within(spacing: Array) -> Array:
    """(clusters,) about how many nodes each grid has."""
    half = spacing.shape[1] / 2
    result: Array = np.pi**half / special.gamma(half + 1) * (_REACH / spacing).prod(1)
    return result
