"""The fixed starts of a search, and the local optima that they lead to.

Each model starts from the fits of the models nested in it, so it never scores below them.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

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

_AGREE = 0.5
"""In log-likelihood: starts that end this close agree."""
_MAJORITY, _MAJORITY_BEHIND = 4, 2
"""By how many the starts that agree on the best must outnumber the rest: near the leader, and behind it."""
_BUDGET = 1.5e6
"""In `Likelihood.work`: what a model that meets its goal may spend on starts beyond the second."""
_APART_TOLERANCES, _APART = 100, 0.02
"""Distinct optima differ by so many tolerances in log-likelihood, and by this part of a large move."""
_FEW_CLUSTERS = 100
"""Fewer often make a saddle."""
_RETREATS = (0.7, 0.4, 0.15, 0.03)
"""The parts of the way from a valid point to an invalid start that are tried, in turn."""
_LARGEST_LOG = 10


@dataclass(frozen=True)
class Incumbent:
    """What the fits of other associations, with the same margins and responses, tell a search."""

    fitted: Mapping[Association, Array] = field(default_factory=dict)
    """Their coefficients, times `Model.to_user`."""
    goal: float = -np.inf
    """The log-likelihood that makes a fit worth finishing, less that of independence."""
    close: float = -np.inf
    """The same for a fit that is close to the leader, and so worth more starts."""

    @property
    def has_goal(self) -> bool:
        """Whether a search may end early."""
        return self.goal > -np.inf


class _Start(NamedTuple):
    theta: Array
    safe: Array
    """A valid point to retreat towards."""
    only_if_leading: bool = False


class Multistart:
    """The local optima of models that share their margins and data."""

    def __init__(self, blocks: Blocks, incumbent: Incumbent, tolerance: float = tol.SAME_LIKELIHOOD) -> None:
        self.blocks, self.incumbent, self.tolerance = blocks, incumbent, tolerance
        self._best: dict[Association, tuple[Model, Array]] = {}
        self._independent_llf: float | None = None

    def floor(self, model: Model) -> float:
        """The log-likelihood of these blocks that meets the goal."""
        return self.incumbent.goal + self._baseline(model) if self.incumbent.has_goal else -np.inf

    def _baseline(self, model: Model) -> float:
        """The log-likelihood of independence."""
        independent, theta = self._fit(model, ())
        if self._independent_llf is None:
            self._independent_llf = Likelihood(independent, self.blocks, Space.of(independent)).at(theta).llf
        return self._independent_llf

    def optima(self, model: Model, space: Space) -> list[LocalOptimum]:
        """The distinct optima found, the highest first."""
        likelihood, floor = Likelihood(model, self.blocks, space), self.floor(model)
        found: list[LocalOptimum] = []
        tried: set[bytes] = set()
        for start in self._starts(model):
            to_pass = found[0].point.llf if start.only_if_leading and found else -np.inf
            # Such a start is independence. Without constraints, its likelihood is known beforehand.
            if to_pass > -np.inf and space.size == model.size and to_pass >= self._baseline(model):
                break
            for point in valid_starts(likelihood, start.theta, start.safe):
                # Several starts can retreat to the same point.
                if (key := point.z.tobytes()) in tried or not point.llf > to_pass:
                    continue
                tried.add(key)
                # Where there is a goal, a start must also be able to pass the earlier ones.
                least = max(floor, found[0].point.llf) if found and self.incumbent.has_goal else floor
                found.append(
                    trust_region_sqp(point, WorkingSet(likelihood), None, self.tolerance, found, least)
                )
                found.sort(key=lambda optimum: -optimum.point.llf)
            if len(found) > 1 and self.incumbent.has_goal and self._enough(likelihood, found, floor):
                break
        if not found:
            raise ModelError(
                f"No valid distribution of {model.association.code} was found at these data. Check the "
                "constraints: a ratio cannot exceed 1 / (the largest margin), nor thresholds cross."
            )
        return self._distinct(found)

    def _distinct(self, found: list[LocalOptimum]) -> list[LocalOptimum]:
        """Those that are both lower than the one before, and elsewhere."""
        kept, least_drop = found[:1], max(tol.ROUGH_LIKELIHOOD, _APART_TOLERANCES * self.tolerance)
        for optimum in found[1:]:
            point, last = optimum.point, kept[-1].point
            if last.llf - point.llf > least_drop and np.abs((point.z - last.z) / point.scale).max() > _APART:
                kept.append(optimum)
        return kept

    def _enough(self, likelihood: Likelihood, found: list[LocalOptimum], floor: float) -> bool:
        """Whether the starts agree, or have cost too much for a model so far from its goal."""
        best = found[0].point.llf
        agreeing = sum(optimum.point.llf > best - _AGREE for optimum in found)
        others, shortfall = len(found) - agreeing, floor - best
        behind = shortfall + max(self.incumbent.close - self.incumbent.goal, 0) > 0
        if agreeing - others >= (_MAJORITY_BEHIND if behind else _MAJORITY):
            return True
        spent, allowed = likelihood.evaluations * likelihood.work, _BUDGET / (1 + max(shortfall, 0)) ** 2
        return spent > allowed

    def _fit(self, model: Model, parts: tuple[Structure, ...]) -> tuple[Model, Array]:
        """The model with these parts alone, and its coefficients: the incumbent's, or else from a search."""
        association = Association(parts)
        if association not in self._best:
            nested = model.using(association)
            known = self.incumbent.fitted.get(association, ())
            theta = np.linalg.solve(nested.to_user, known) if len(known) == nested.size else self._top(nested)
            self._best[association] = nested, theta
        return self._best[association]

    def _top(self, model: Model) -> Array:
        space = Space.of(model)
        best = self.optima(model, space)[0]
        if not model.association.parts:
            self._independent_llf = best.point.llf
        elif not self.incumbent.has_goal and total_weight(self.blocks) < _FEW_CLUSTERS:
            return space.theta(settled(best)[0].z)  # off any saddle, as its own fit would be
        return space.theta(best.point.z)

    def _starts(self, model: Model) -> Iterator[_Start]:
        """From the model without its association's covariates, without each part, and with each part simplified."""
        parts = model.association.parts
        if not parts:
            flat = model.margins.flat(model.shape.frequencies)
            yield _Start(flat, flat)
            return
        yield from self._from_constant(model)
        # Dropout hardly moves the other parameters, so the fit without it is start enough.
        for i, part in enumerate(parts[:1] if parts[0].layer < 0 else parts):
            fitted = self._fit(model, parts[:i] + parts[i + 1 :])
            without = carried(model, *fitted, {})
            for values in part.starts(model.shape):
                yield _Start(carried(model, *fitted, values), without)
            with suppress(ModelError):  # these data may not allow the special case
                yield from self._from_special_case(model, i)
            yield _Start(without, without, only_if_leading=len(parts) == 1)

    def _from_constant(self, model: Model) -> Iterator[_Start]:
        """The fit whose association does not vary, and that fit with the user's starting values for a function."""
        parts = model.association.parts
        if (constant := tuple(part.constant() for part in parts)) == parts:
            return
        same = carried(model, *self._fit(model, constant), {})
        yield _Start(same, same)
        if isinstance(term := model.terms.get("tau"), Functional):
            given = same.copy()
            given[model.spans["tau"]] = term.given(same[model.spans["tau"]])
            yield _Start(given, same)

    def _from_special_case(self, model: Model, i: int) -> Iterator[_Start]:
        """The fit with a special case of the i-th part, such as one class fewer, extended in each of its ways."""
        parts, shape = model.association.parts, model.shape
        smaller = parts[i].special_case() if parts[i].constant() == parts[i] else None
        if smaller is None or smaller.slots(shape) == parts[i].slots(shape):
            return
        fitted = self._fit(model, (*parts[:i], smaller, *parts[i + 1 :]))
        own = {slot.name for slot in smaller.slots(shape) if slot.source is None}
        averages = average_values(*fitted, self.blocks)
        extended = parts[i].extend({name: v for name, v in averages.items() if name in own}, shape)
        for values in extended:
            yield _Start(carried(model, *fitted, values), carried(model, *fitted, extended[0]))


def carried(model: Model, source: Model, theta: Array, values: Values) -> Array:
    """Coefficients of `model` that keep what `source` has at theta, except where `values` are given."""
    # A constant parameter passes on its value, even to one that now has covariates or more tags.
    natural = source.natural(theta)[0]
    inherited = {
        name: natural[span]
        for name, span in source.spans.items()
        if name in model.terms
        and source.terms[name].slot.source is None
        and len(natural[span]) in (1, len(model.terms[name].slot.tags))
    }
    result = model.theta(theta[: model.margins.size], inherited | values)
    # One that has the same coefficients in both models passes on those.
    for name in (source.spans.keys() & model.spans.keys()) - values.keys():
        if source.names[source.spans[name]] == model.names[model.spans[name]]:
            result[model.spans[name]] = theta[source.spans[name]]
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
        near = np.where(logs, anchor.clip(-_LARGEST_LOG, _LARGEST_LOG), anchor)
        for retreat in [*(near + kept * (theta - near) for kept in _RETREATS), anchor]:
            if np.isfinite((point := likelihood.at(space.nearest(retreat))).llf):
                retreated = True
                yield point
                break
    if not retreated:
        yield from (found for x in (z, space.nearest(flat)) if (found := restore(likelihood, x)) is not None)
