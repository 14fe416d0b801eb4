"""Comparisons of whole clusters that owe their precision to latent classes, and not to the data.

Large clusters fix the classes' places sharply, and an effect is then read from the shift between those places.
Where the classes are only an approximation it is biased, or jumps between optima, and no sandwich sees either.
"""

from typing import NamedTuple

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.study import Study
from jointcat.inference.leverage import Leverage
from jointcat.model.joint import Model

_SUSPECT, _CERTAIN = 0.85, 0.7
"""The model's error over that of exchangeable GEE, which is nearly efficient for a covariate of whole clusters."""


class ClassDriven(NamedTuple):
    """m such comparisons, each scaled so that its variance under GEE is 1."""

    contrasts: Array
    """(m, size)"""
    moves: Array
    """(size, m) each changes its own comparison by 1, and nothing within a cluster."""
    strength: Array
    """(m,) from 0 where the precision becomes suspect, to 1."""


def has_classes(model: Model) -> bool:
    """Whether the association has latent classes, be it only the susceptible and the rest."""
    return any(part.layer in (1, 2) for part in model.association.parts)


def within_squares(study: Study) -> Array:
    """(columns, columns) the products of the standardised columns, less their values at the cluster's first unit."""
    total = np.zeros((len(study.designs["margins"].kept),) * 2)
    for block in study.blocks:
        x = block.designs["margins"]
        changes = ((x - x[:, :1]) * block.observed).reshape(len(x), -1)
        total += changes @ changes.T
    return total


def class_driven(model: Model, bread: Array, leverage: Leverage, within: Array) -> ClassDriven:
    """From the model's own covariance, that of exchangeable GEE, and `within_squares`."""
    margins, root, loads = model.margins, leverage.root, model.margins.loads
    changes, axes = np.linalg.eigh(
        root.T @ (loads.T @ loads * within[np.ix_(margins.columns, margins.columns)]) @ root
    )
    between, rest = axes[:, changes < tol.NEGLIGIBLE], ((0, model.size - margins.size), (0, 0))
    contrasts, moves = np.pad(np.linalg.pinv(root).T @ between, rest).T, np.pad(root @ between, rest)
    variances, axes = np.linalg.eigh(contrasts @ bread @ contrasts.T)
    strength = np.minimum((_SUSPECT - np.sqrt(np.abs(variances))) / (_SUSPECT - _CERTAIN), 1)
    axes = axes[:, strength > 0]
    return ClassDriven(axes.T @ contrasts, moves @ axes, strength[strength > 0])
