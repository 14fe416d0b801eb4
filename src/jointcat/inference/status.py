"""How a fit ended, as data. The sentences are derived from it in `notices`."""

from dataclasses import dataclass

import numpy as np

from jointcat.arrays import Array
from jointcat.data.study import Study
from jointcat.estimate.likelihood.distortion import Distortion, distortion_test, is_selective
from jointcat.estimate.likelihood.maximum import Estimate
from jointcat.inference.uncertainty import Uncertainty
from jointcat.model.joint import Model
from jointcat.model.scales import SCALES

DISTORTION_LEVEL = 0.001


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
    distortion: Distortion | None = None
    """The test that found the margins distorted, if it did."""
    selective: bool = False
    """Whether being seen depends on other responses, so that the responses seen do not stand for their margins."""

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
        separated &= min(model.at(theta, block).mu[:, block.present].min() for block in study.blocks) < 1e-7
    unbounded = drifting & _far(study, model, theta) if drifting.any() else drifting.copy()
    active = []
    for i, side in estimate.limits:
        if (limit := model.parameters[i].limits[side]) in (0, 1):
            active.append(f"{model.names[i]} = {limit:g}")
        else:
            unbounded[i] = True
    for text, row in estimate.conditions:
        active.append(f"{text} at {study.locate(study.table, row)}" if row >= 0 else text)
    with np.errstate(all="ignore"):
        selective = is_selective(study, model, theta)
        test = (
            distortion_test(study, model, theta, estimate.free, selective)
            if model.association.parts
            else None
        )
    return Status(
        stationary=estimate.stationary,
        remaining=estimate.gain,
        separated=named(model, separated),
        unbounded=named(model, unbounded),
        unidentified=named(model, drifting & ~separated & ~unbounded),
        fixed=named(model, fixed) if constrained else (),
        pinned=named(model, uncertainty.pinned(model.to_user) & ~fixed),
        active=tuple(dict.fromkeys(active)),
        distortion=test if test and test.p_value < DISTORTION_LEVEL else None,
        selective=selective,
    )


def _far(study: Study, model: Model, theta: Array) -> Array:
    """Which of the association's coefficients have carried their values towards an end of their range."""
    far = np.zeros(model.size, bool)
    for name, span in model.spans.items():
        slot = model.terms[name].slot
        # Ratios and kappa are large only from thousands on; logs and logits from about 8.
        large = 5.5 if slot.link == "atanh" else 8
        if isinstance(slot.source, str):
            with np.errstate(divide="ignore"):
                linked = (SCALES[slot.link].to(model.at(theta, block).values[name]) for block in study.blocks)
                far[span] = max(np.abs(values).max() for values in linked) > large
        else:
            natural = [p.scale == "identity" and p.limits[0] == 0 for p in model.parameters[span]]
            far[span] = np.abs(theta[span]) > np.where(natural, 1e4, large)
    return far
