"""How a fit ended, as data. The sentences are derived from it in `notices`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.study import Study
from jointcat.estimate.gee.equations import Equations
from jointcat.estimate.likelihood.kkt import FLAT
from jointcat.estimate.likelihood.maximum import FAR, Estimate
from jointcat.inference.uncertainty import Uncertainty
from jointcat.model.joint import Model
from jointcat.model.scales import SCALES

Cause = Literal["edge", "classes", "association", "other-units", "selection", "weights", "size", "absorbing"]


class Finding(NamedTuple):
    """Why some of the regression's coefficients are in doubt, and which."""

    cause: Cause
    names: tuple[str, ...]


@dataclass(frozen=True)
class Status:
    """The tuples hold the names of parameters, except for `active`."""

    stationary: bool = True
    remaining: float = 0.0
    """What a further step would gain in log-likelihood, or under GEE its length in standard errors."""
    separated: tuple[str, ...] = ()
    unbounded: tuple[str, ...] = ()
    unidentified: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    """By the user's constraints."""
    pinned: tuple[str, ...] = ()
    """By the edge of the valid region."""
    active: tuple[str, ...] = ()
    """The edges that the fit rests on, in words."""
    distortion: Finding | None = None
    """Why the regression is biased, if it is."""
    suspect: Finding | None = None
    """Why it may be: a known cause, and a shift that chance could explain too."""
    unsettled: Finding | None = None
    """Why it differs from another estimate, where the data cannot say which is right."""
    contextual: tuple[str, ...] = ()
    """The covariates whose cluster means predict the response too."""

    @property
    def converged(self) -> bool:
        """Whether the estimates are a finite optimum or root."""
        return self.stationary and not self.separated

    @property
    def at_boundary(self) -> bool:
        """Whether the optimum is on the edge of the valid region, or at infinity."""
        return bool(self.active or self.unbounded or self.separated)


def named(model: Model, which: Array) -> tuple[str, ...]:
    """The names of the parameters marked."""
    return tuple(model.names[i] for i in np.flatnonzero(which))


def likelihood_status(study: Study, model: Model, estimate: Estimate, constrained: bool) -> Status:
    """Tell separation, parameters that run to infinity, true ridges and the edge apart."""
    theta = estimate.theta
    uncertainty = Uncertainty(estimate.inverse_information, estimate.free, estimate.tangent, estimate.flat)
    drifting, fixed = uncertainty.unidentified(model.to_user), uncertainty.fixed(model.to_user)
    separated = drifting & (np.arange(model.size) < model.margins.size)
    if separated.any():
        separated &= _uninformed(study, model, theta)
    if not estimate.stationary:
        # Away from an optimum, a flat direction may be a failure of the differences, as beside a tiny cell.
        drifting[: model.margins.size] = separated[: model.margins.size]
    unbounded = drifting & _far(study, model, theta) if drifting.any() else drifting.copy()
    active = []
    for i, side in estimate.limits:
        if (limit := model.parameters[i].limits[side]) in (0, 1):
            active.append(f"{model.names[i]} = {limit:g}")
        else:
            unbounded[i] = True
    for text, row in estimate.conditions:
        active.append(f"{text} at {study.locate(study.table, row)}" if row >= 0 else text)
    return Status(
        stationary=estimate.stationary,
        remaining=estimate.gain,
        separated=named(model, separated),
        unbounded=named(model, unbounded),
        unidentified=named(model, drifting & ~separated & ~unbounded),
        fixed=named(model, fixed) if constrained else (),
        pinned=named(model, uncertainty.pinned(model.to_user) & ~fixed),
        active=tuple(dict.fromkeys(active)),
    )


def _uninformed(study: Study, model: Model, theta: Array) -> Array:
    """Which coefficients can move while only probabilities that have reached 0 or 1 change."""
    margins = model.margins
    with np.errstate(all="ignore"):
        information = Equations.of(study, margins, "independence").sums(theta[: margins.size])[0]
    sizes, axes = np.linalg.eigh(np.nan_to_num(information))
    moves = np.linalg.norm(margins.to_user @ axes[:, sizes < FLAT], axis=1)
    return np.pad(
        moves > tol.NO_EFFECT * np.linalg.norm(margins.to_user, axis=1), (0, model.size - margins.size)
    )


def _far(study: Study, model: Model, theta: Array) -> Array:
    """Which of the association's coefficients have carried their values towards an end of their range."""
    far = np.zeros(model.size, bool)
    for name, span in model.spans.items():
        slot = model.terms[name].slot
        # Ratios and kappa are large only from thousands on; logs and logits from about 8.
        large = 5.5 if slot.link == "atanh" else FAR
        if isinstance(slot.source, str):
            with np.errstate(divide="ignore"):
                linked = (SCALES[slot.link].to(model.at(theta, block).values[name]) for block in study.blocks)
                far[span] = max(np.abs(values).max() for values in linked) > large
        else:
            natural = [p.scale == "identity" and p.limits[0] == 0 for p in model.parameters[span]]
            far[span] = np.abs(theta[span]) > np.where(natural, 1e4, large)
    return far
