"""Which coefficients to move, and towards what, found by trying the model's conditions at probe points."""

from collections.abc import Iterator

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.estimate.bayes.interval_map import IntervalMap
from jointcat.estimate.bayes.radial_map import RadialMap
from jointcat.estimate.bayes.region import Region
from jointcat.model.joint import Model


def choose_maps(region: Region, near: Array, far: Array) -> tuple[RadialMap | IntervalMap, ...]:
    """Maps for a posterior that lies among the points `near` (m, free); `far` are spread more widely.

    Independence is valid for all margins, so the association moves towards it, by as few of its terms as will
    do. Margins that are invalid whatever the association, as where thresholds cross, move first.
    """
    model, space, probes = region.model, region.space, np.vstack([near, far])
    # A free coefficient belongs to the first parameter that it equals.
    owner = ((space.basis == 1) & (np.count_nonzero(space.basis, axis=1) == 1)[:, None]).argmax(0)

    def saved(anchor: Array, moved: Array, step: float = tol.CENTRAL_STEP) -> Array:
        """Which probes are valid at the anchor, and a step from it."""
        points = (np.where(moved, anchor + share * (probes - anchor), probes) for share in (0, step))
        return np.asarray(np.logical_and(*map(region.contains, points)))

    moved = owner >= model.margins.size
    theta = max(_anchors(model), key=lambda theta: saved(space.nearest(theta), moved).sum())
    anchor = space.nearest(theta)
    # A probe with hardly any room, as at a margin of 1e-6, would keep a term by chance. Moving a needless term
    # can hide part of the region from the anchor, and the density then jumps at the rim of that shadow.
    if (roomy := saved(anchor, moved, 1e-2)).any():
        probes = probes[roomy]
    most = saved(anchor, moved).sum()
    for span in model.spans.values():
        fewer = moved & ((owner < span.start) | (owner >= span.stop))
        if (count := saved(anchor, fewer).sum()) >= most:
            moved, most = fewer, count
    # One coefficient that does it alone, as the higher level's xi does in B, gives the smoother map.
    alone = (one for one in np.eye(len(moved), dtype=bool)[moved] if saved(anchor, one).all())
    moved = next(alone, moved)

    maps: list[RadialMap | IntervalMap] = []
    if moved.sum() == 1:
        maps.append(IntervalMap(region, float(anchor[moved][0]), int(moved.argmax())))
    elif moved.any():
        maps.append(RadialMap(region, anchor, moved, np.zeros_like(moved)))
    near = np.where(moved, anchor, near)
    valid, margins = region.contains(near), owner < model.margins.size
    # Constraints can bend the anchor, and margins that are invalid at it may then be valid elsewhere.
    unbent = np.allclose(space.theta(anchor)[model.margins.size :], theta[model.margins.size :])
    if valid.any() and not valid.all() and margins.any() and (unbent or not moved.any()):
        maps.insert(0, RadialMap(region, near[valid].mean(0), margins, moved))
    return tuple(maps)


def _anchors(model: Model) -> Iterator[Array]:
    """Independence, and then the structures' own starts, for where independence is an edge or is ruled out."""
    flat = model.margins.flat(model.shape.frequencies)
    # xi is independence only at infinity, and a map towards its far cap would be needlessly steep.
    yield model.theta(flat, {"xi": np.array(1e8)})
    for part in model.association.parts:
        for values in part.starts(model.shape):
            yield model.theta(flat, values)
