"""The fixed starts of a search, and the local optima that they lead to.

Each model starts from the fits of the models nested in it, so it never scores below them.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Blocks, total_weight
from jointcat.errors import ModelError
from jointcat.estimate.likelihood.kkt import settled
from jointcat.estimate.likelihood.objective import Likelihood, Point, WorkingSet
from jointcat.estimate.likelihood.space import Space
from jointcat.estimate.likelihood.sqp import LocalOptimum, restore, trust_region_sqp
from jointcat.model.joint import Model
from jointcat.model.kernel import Values
from jointcat.model.structure import Association, Structure
from jointcat.model.terms import Functional

_FAR, _FEW_CLUSTERS = 10, 100
_SAME = 0.5
"""In log-likelihood: starts that end this close agree."""
_BUDGET = 1.5e6
"""In `Likelihood.work`: what a model that meets its goal may spend on starts beyond the second."""


@dataclass(frozen=True)
class Incumbent:
    """What the fits of other associations, with the same margins and responses, tell a search."""

    fitted: Mapping[Association, Array] = field(default_factory=dict)
    """Their coefficients, times `Model.to_user`."""
    goal: float = -np.inf
    """The log-likelihood that makes a fit worth finishing, less that of independence."""
    close: float = -np.inf
    """The same for a fit that is close to the leader, and so worth more starts."""


class Multistart:
    """The local optima of models that share their margins and data."""

    def __init__(self, blocks: Blocks, incumbent: Incumbent, tolerance: float = tol.SAME_LIKELIHOOD) -> None:
        self.blocks, self.incumbent, self.tolerance = blocks, incumbent, tolerance
        self._best: dict[Association, tuple[Model, Array]] = {}
        self._independent_llf: float | None = None

    def floor(self, model: Model) -> float:
        """The log-likelihood of these blocks that meets the goal."""
        return self.incumbent.goal + self._baseline(model) if self.incumbent.goal > -np.inf else -np.inf

    def _baseline(self, model: Model) -> float:
        independent, theta = self._fit(model, ())
        if self._independent_llf is None:
            self._independent_llf = Likelihood(independent, self.blocks, Space.of(independent)).at(theta).llf
        return self._independent_llf

    def optima(self, model: Model, space: Space) -> list[LocalOptimum]:
        """The distinct optima found, the highest first."""
        likelihood, floor = Likelihood(model, self.blocks, space), self.floor(model)
        found: list[LocalOptimum] = []
        tried: set[bytes] = set()
        for theta, safe, optional in self._starts(model):
            # A start at independence is tried only where it leads. Without constraints, that is known beforehand.
            to_pass = found[0].point.llf if optional and found else -np.inf
            if to_pass > -np.inf and space.size == model.size and to_pass >= self._baseline(model):
                break
            for point in valid_starts(likelihood, theta, safe):
                # Several starts can retreat to the same point.
                if (key := point.z.tobytes()) not in tried and point.llf > to_pass:
                    tried.add(key)
                    # In a search with an incumbent, a start must also be able to pass the earlier ones.
                    least = max(floor, found[0].point.llf) if found and floor > -np.inf else floor
                    found.append(
                        trust_region_sqp(point, WorkingSet(likelihood), None, self.tolerance, found, least)
                    )
                    found.sort(key=lambda optimum: -optimum.point.llf)
            if len(found) > 1 and floor > -np.inf and self._enough(likelihood, found, floor):
                break
        if not found:
            raise ModelError(
                f"No valid distribution of {model.association.code} was found at these data. Check the "
                "constraints: a ratio cannot exceed 1 / (the largest margin), nor thresholds cross."
            )
        distinct = found[:1]
        for optimum in found[1:]:
            point, last = optimum.point, distinct[-1].point
            if (
                last.llf - point.llf > max(tol.ROUGH_LIKELIHOOD, 100 * self.tolerance)
                and np.abs((point.z - last.z) / point.scale).max() > 0.02
            ):
                distinct.append(optimum)
        return distinct

    def _enough(self, likelihood: Likelihood, found: list[LocalOptimum], floor: float) -> bool:
        """Whether the starts agree, or have cost too much for a model so far from its goal."""
        shortfall = floor - found[0].point.llf
        agreeing = sum(optimum.point.llf > found[0].point.llf - _SAME for optimum in found)
        behind = shortfall + max(self.incumbent.close - self.incumbent.goal, 0) > 0
        if 2 * agreeing - len(found) >= (2 if behind else 4):
            return True
        return likelihood.evaluations * likelihood.work * (1 + max(shortfall, 0)) ** 2 > _BUDGET

    def _fit(self, model: Model, parts: tuple[Structure, ...]) -> tuple[Model, Array]:
        association = Association(parts)
        if association not in self._best:
            nested = model.using(association)
            if len(known := self.incumbent.fitted.get(association, ())) == nested.size:
                theta = np.linalg.solve(nested.to_user, known)
            else:
                space = Space.of(nested)
                best = self.optima(nested, space)[0]
                if not parts:
                    self._independent_llf = best.point.llf
                # Its own fit would step off a saddle, which few clusters often make.
                careful = (
                    parts and self.incumbent.goal == -np.inf and total_weight(self.blocks) < _FEW_CLUSTERS
                )
                theta = space.theta((settled(best)[0] if careful else best.point).z)
            self._best[association] = nested, theta
        return self._best[association]

    def _starts(self, model: Model) -> Iterator[tuple[Array, Array, bool]]:
        """Each start, a valid point to retreat towards, and whether to try it only if it already leads."""
        parts = model.association.parts
        if not parts:
            flat = model.margins.flat(model.shape.frequencies)
            yield flat, flat, False
            return
        if (constant := tuple(part.constant() for part in parts)) != parts:
            fitted = self._fit(model, constant)
            same = carried(model, *fitted, {})
            yield same, same, False
            if isinstance(term := model.terms.get("tau"), Functional):
                given = same.copy()
                given[model.spans["tau"]] = term.given(same[model.spans["tau"]])
                yield given, same, False
        # Dropout hardly moves the other parameters, so the fit without it is start enough.
        for i, part in enumerate(parts[:1] if parts[0].layer < 0 else parts):
            fitted = self._fit(model, parts[:i] + parts[i + 1 :])
            without = carried(model, *fitted, {})
            for values in part.starts(model.shape):
                yield carried(model, *fitted, values), without, False
            smaller = part.special_case() if part.constant() == part else None
            if smaller is not None and smaller.slots(model.shape) != part.slots(model.shape):
                with suppress(ModelError):
                    fitted = self._fit(model, (*parts[:i], smaller, *parts[i + 1 :]))
                    own = {slot.name for slot in smaller.slots(model.shape) if slot.source is None}
                    extended = part.extend(
                        {k: v for k, v in average_values(*fitted, self.blocks).items() if k in own},
                        model.shape,
                    )
                    for values in extended:
                        yield carried(model, *fitted, values), carried(model, *fitted, extended[0]), False
            yield without, without, len(parts) == 1


def carried(model: Model, source: Model, theta: Array, values: Values) -> Array:
    """Coefficients of `model` that keep what `source` has at theta, except where `values` are given."""
    kept = source.natural(theta)[0]
    inherited = {
        name: kept[span]
        for name, span in source.spans.items()
        if name in model.terms
        and source.terms[name].slot.source is None
        and len(kept[span]) in (1, len(model.terms[name].slot.tags))
    }
    result = model.theta(theta[: model.margins.size], inherited | values)
    for name, span in source.spans.items():
        if (
            name in model.spans
            and name not in values
            and source.names[span] == model.names[model.spans[name]]
        ):
            result[model.spans[name]] = theta[span]
    return result


def average_values(model: Model, theta: Array, blocks: Blocks) -> Values:
    """Each association parameter's values (k,), averaged where they vary."""
    return {name: values.mean((1, 2)) for name, values in model.at(theta, blocks[0]).values.items()}


def valid_starts(likelihood: Likelihood, theta: Array, safe: Array) -> Iterator[Point]:
    """theta if it is valid. Otherwise two retreats from it: towards `safe`, and towards flat margins.

    A strong association and strong covariates exclude each other, and each side can have its own optimum.
    """
    model, space = likelihood.model, likelihood.space
    z = space.nearest(theta)
    if np.isfinite((point := likelihood.at(z)).llf):
        yield point
        return
    flat = theta.copy()
    flat[: model.margins.size] = model.margins.flat(model.shape.frequencies)
    retreated = False
    logs = [p.scale == "log" for p in model.parameters]
    for anchor in (safe, flat):
        # A logarithm that stands for infinity would drag every retreat to where nothing moves.
        near = np.where(logs, anchor.clip(-_FAR, _FAR), anchor)
        for retreat in [*(near + kept * (theta - near) for kept in (0.7, 0.4, 0.15, 0.03)), anchor]:
            if np.isfinite((point := likelihood.at(space.nearest(retreat))).llf):
                retreated = True
                yield point
                break
    if not retreated:
        yield from (found for x in (z, space.nearest(flat)) if (found := restore(likelihood, x)) is not None)
