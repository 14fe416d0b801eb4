"""The model-based covariance, the sandwich and its small-sample corrections.

All work in coordinates where the information is the identity. A cluster then has a whitened design W and
residual e, its score is W'e, and its leverages are the eigenvalues of W'W.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from jointcat.arrays import Array
from jointcat.estimate.gee.solve import Solution
from jointcat.estimate.gee.thresholds import Gaps

CORRECTED = ("mancl-derouen", "kauermann-carroll", "fay-graubard")
COVARIANCES = ("robust", "model", *CORRECTED)
_POWERS = {"mancl-derouen": 1.0, "kauermann-carroll": 0.5}
_FAY_GRAUBARD_BOUND = 0.75
_WHOLE = 1 - 1e-6
"""A cluster with this leverage is fitted exactly."""


@dataclass(frozen=True)
class Sandwich:
    """The covariances of theta at one solution."""

    solution: Solution
    gaps: Gaps

    @cached_property
    def root(self) -> Array:
        """(size, k) a root of the model-based covariance, along the constraints and without flat directions."""
        barred = np.vstack([self.gaps.slopes(self.gaps.closed(self.solution.theta)), self.solution.flat.T])
        basis = null_space(np.linalg.qr(barred, "r"), 1e-9) if len(barred) else np.eye(barred.shape[1])
        sizes, axes = np.linalg.eigh(basis.T @ self.solution.information @ basis)
        return np.asarray(basis @ axes / np.sqrt(sizes))

    @cached_property
    def robust(self) -> tuple[Array, Array]:
        """`meat("robust")`, which QIC needs whatever the covariance."""
        return self._meat("robust")

    @property
    def cic(self) -> float:
        """The trace of the information under independence times the robust covariance."""
        with np.errstate(all="ignore"):
            information = self.solution.equations.independent.sums(self.solution.theta)[0]
        return float((self.root.T @ information @ self.root * self.robust[0]).sum())

    def meat(self, kind: str) -> tuple[Array, Array]:
        """M (k, k) such that the covariance is root M root', and the directions (k, m) that one cluster fixes.

        That cluster's residual is 0 along such a direction, so no sandwich can tell its variance.
        """
        k = self.root.shape[1]
        if kind == "model" or not k:
            return np.eye(k), np.zeros((k, 0))
        return self.robust if kind == "robust" else self._meat(kind)

    def _meat(self, kind: str) -> tuple[Array, Array]:
        equations, k = self.solution.equations, self.root.shape[1]
        meat, lone = np.zeros((k, k)), [np.zeros((0, k))]
        for residuals in equations.residuals(self.solution.theta):
            weight = residuals.block.weight
            system = equations.working.whitened(residuals).reshape(len(self.root) + 1, -1, len(weight))
            design, residual = np.tensordot(self.root.T, system[:-1], 1), system[-1]
            if (heavy := np.einsum("pdn,pdn->n", design, design) > _WHOLE).any():
                _, sizes, axes = np.linalg.svd(design[..., heavy].T, full_matrices=False)
                lone.append(axes[sizes**2 > _WHOLE])
            scores = np.einsum("pdn,dn->pn", design, residual)
            if kind in _POWERS:
                _, sizes, axes = np.linalg.svd(design.T, full_matrices=False)
                factor = np.where(sizes**2 > _WHOLE, np.inf, 1 - sizes**2) ** -_POWERS[kind]
                scores = np.einsum("nmp,nm->pn", axes, factor * np.einsum("nmp,pn->nm", axes, scores))
            elif kind == "fay-graubard":
                scores = self._fay_graubard(system[:-1], design, residual)
            meat += (scores * weight) @ scores.T
        return meat, np.vstack(lone).T

    def _fay_graubard(self, by_theta: Array, design: Array, residual: Array) -> Array:
        """This correction depends on how the model is parametrised, so it is made on the user's own columns."""
        to_user = self.solution.equations.margins.to_user
        by_user, root = np.tensordot(np.linalg.inv(to_user).T, by_theta, 1), to_user @ self.root
        leverage = np.einsum("pdn,pdn->pn", by_user, np.tensordot(root, design, 1))
        scores = np.einsum("pdn,dn->pn", by_user, residual)
        return np.asarray(root.T @ (scores / np.sqrt(1 - np.minimum(leverage, _FAY_GRAUBARD_BOUND))))
