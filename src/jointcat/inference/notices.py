"""What a reader must know about an optimum, in plain sentences."""

import numpy as np

from jointcat.arrays import Array
from jointcat.data.study import Study
from jointcat.errors import Notice, listing
from jointcat.estimate.likelihood.distortion import distortion_test
from jointcat.estimate.likelihood.maximum import Estimate
from jointcat.inference.uncertainty import Uncertainty
from jointcat.model.joint import Model
from jointcat.model.scales import SCALES

DISTORTION_LEVEL = 0.001


def optimum_notices(study: Study, model: Model, estimate: Estimate, uncertainty: Uncertainty) -> list[Notice]:
    """Notices on convergence, the edge, flat directions and distorted margins."""
    names, notices = np.array(model.names), []
    if not estimate.stationary:
        text = (
            f"The fit did not converge (a further step would gain about {estimate.gain:.2g} in log-likelihood). "
            "The distribution is valid, but its estimates and errors should not be used. Try a simpler model."
        )
        notices.append(Notice("not-converged", text))
    notices += flat_notices(study, model, estimate.theta, uncertainty)
    notices += _edge_notices(study, model, estimate, uncertainty)
    if (fixed := uncertainty.fixed(model.to_user)).any():
        text = f"Fixed by the constraints, and so without a standard error: {listing(names[fixed].tolist())}."
        notices.append(Notice("fixed", text))
    if model.association.parts:
        with np.errstate(all="ignore"):
            test = distortion_test(model, estimate.theta, study.blocks, estimate.free)
        if test.p_value < DISTORTION_LEVEL:
            where = f" along '{test.name}'" if test.name else ""
            text = (
                f"Distorted margins: the fitted probabilities disagree with the data{where} (chi-square "
                f"{test.statistic:.1f} on {test.df} df, p = {test.p_value:.1g}). The association has pulled the "
                "coefficients, so do not report them. Compare with GEE, and try another association (gaussian "
                "and odds-ratio put no limit on the margins) or a richer formula."
            )
            notices.append(Notice("distorted-margins", text))
    return notices


def flat_notices(study: Study, model: Model, theta: Array, uncertainty: Uncertainty) -> list[Notice]:
    """Tell separation, parameters that run to infinity, and true ridges apart."""
    drifting = uncertainty.unidentified(model.to_user)
    if not drifting.any():
        return []
    names, notices = np.array(model.names), []
    margin = np.arange(model.size) < model.margins.size
    states = (model.at(theta, block) for block in study.blocks)
    if (drifting & margin).any() and min(s.mu[:, s.block.present].min() for s in states) < 1e-7:
        text = (
            f"Separation: some fitted probabilities reach 0 or 1, so {listing(names[drifting & margin].tolist())} "
            "have no finite estimates and no standard errors. Merge rare levels or drop the term."
        )
        notices.append(Notice("separation", text))
        drifting &= ~margin
    far = _far(study, model, theta)
    if (unbounded := drifting & far).any():
        notices.append(_unbounded(names[unbounded].tolist()))
    if (ridge := drifting & ~far).any():
        text = (
            f"Not identified: other values of {listing(names[ridge].tolist())} fit these data equally well, so "
            "they have no standard errors. Use a simpler structure, or constrain them."
        )
        notices.append(Notice("not-identified", text))
    return notices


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


def _unbounded(names: list[str]) -> Notice:
    text = (
        f"Unbounded: the likelihood keeps rising as {listing(names)} runs to the end of its range. The value "
        "shown is where the search stopped, and has no standard error."
    )
    return Notice("unbounded", text)


def _edge_notices(study: Study, model: Model, estimate: Estimate, uncertainty: Uncertainty) -> list[Notice]:
    capped = [model.names[i] for i, side in estimate.limits if model.parameters[i].limits[side] not in (0, 1)]
    active = [
        f"{model.names[i]} = {model.parameters[i].limits[side]:g}"
        for i, side in estimate.limits
        if model.names[i] not in capped
    ]
    active += [
        text + (f" at {study.locate(study.table, row)}" if row >= 0 else "")
        for text, row in estimate.conditions
    ]
    notices = [_unbounded(capped)] if capped else []
    if active := list(dict.fromkeys(active)):
        pinned = uncertainty.pinned(model.to_user) & ~uncertainty.fixed(model.to_user)
        more = f"; and {len(active) - 8} more" if len(active) > 8 else ""
        text = (
            f"The optimum is on the boundary of the valid region: {'; '.join(active[:8])}{more}. Standard errors "
            "are taken along these constraints"
        )
        text += (
            f", and there is none for {listing(np.array(model.names)[pinned].tolist())}."
            if pinned.any()
            else "."
        )
        notices.append(Notice("boundary", text))
    return notices
