"""From a slot's coefficients to its values: constant, with covariates, or by the step of a chain.

Coefficients are (size, 1), or (size, n) to give each cluster its own set.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import linalg, optimize, special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.design import Design
from jointcat.errors import LimitError, ModelError
from jointcat.model.margins import linear
from jointcat.model.scales import SCALES
from jointcat.model.structure import Slot

MAX_PARAMETERS = 1000
_SHARPNESS = 5

Vjp = Callable[[Array], Array]
"""From the derivative by the values (k, 1 or q, n) to each cluster's by the coefficients (size, n)."""


@dataclass(frozen=True)
class Parameter:
    """One reported parameter."""

    name: str
    slot: str = "margins"
    tag: str | None = None
    """Set where the parameter is itself a value of its slot."""
    scale: str = "identity"
    """The scale of its coefficient."""
    interval: str = "identity"
    null: float | None = 0.0
    limits: tuple[float, float] = (-np.inf, np.inf)
    """On the natural scale."""

    @property
    def part(self) -> str:
        """The part of the model: "margins", "association" or "dropout"."""
        slot = self.slot.partition(":")[0]
        return slot if slot in ("margins", "dropout") else "association"


@dataclass(frozen=True)
class Steps:
    """Values that vary along a chain: freely, or by functions keyed by their value's position."""

    count: int
    forms: Mapping[int, Callable[..., Any]]
    covariates: bool = False


class Term(ABC):
    """A slot and the coefficients behind it."""

    slot: Slot
    parameters: list[Parameter]

    @abstractmethod
    def values(self, theta: Array, block: Block) -> tuple[Array, Vjp]:
        """The slot's values (k, 1 or q, 1 or n)."""

    @abstractmethod
    def start(self, values: Array) -> Array:
        """Coefficients that give these (k,) values everywhere, or nearly so."""

    @property
    def to_user(self) -> Array:
        """The matrix from the coefficients to the reported parameters, before their scale is undone."""
        return np.eye(len(self.parameters))


def require_few(parameters: int) -> None:
    """Refuse a model that has at least this many parameters, if they are too many."""
    if parameters > MAX_PARAMETERS:
        raise LimitError(
            f"The model has {parameters:,} parameters or more, and the limit is {MAX_PARAMETERS:,}. Group levels, "
            "drop terms, or choose gaussian or odds-ratio, which need only one for the association."
        )


def term_for(slot: Slot, designs: Mapping[str, Design], by_unit: bool) -> Term:
    """The term that a slot's source asks for."""
    if isinstance(slot.source, Steps):
        if slot.source.forms:
            return Functional(slot, slot.source)
        return Stepwise(slot, slot.source.count, designs[slot.name] if slot.source.covariates else None)
    return Constant(slot) if slot.source is None else Regressed(slot, designs[slot.name], by_unit)


def _named(name: str, tag: str) -> str:
    return f"{name}[{tag}]" if tag else name


def _constant(slot: Slot, tag: str, interval: str | None = None) -> Parameter:
    scale = slot.link if slot.linked else "identity"
    return Parameter(
        _named(slot.name, tag), slot.name, tag, scale, interval or slot.link, slot.null, slot.limits
    )


class Constant(Term):
    """One coefficient for each value."""

    def __init__(self, slot: Slot) -> None:
        links = slot.interval_links or [slot.link] * len(slot.tags)
        self.slot = slot
        self.parameters = [_constant(slot, tag, link) for tag, link in zip(slot.tags, links, strict=True)]

    def values(self, theta: Array, block: Block) -> tuple[Array, Vjp]:
        scale = SCALES[self.parameters[0].scale]
        values = scale.back(theta)
        return values[:, None], lambda by: by.sum(1) * scale.slope(values)

    def start(self, values: Array) -> Array:
        return SCALES[self.parameters[0].scale].to(np.clip(values, *self.slot.limits))


class Regressed(Term):
    """link(value) = z'gamma. Several shares are a multinomial logit against the last class."""

    def __init__(self, slot: Slot, design: Design, by_unit: bool) -> None:
        require_few(len(slot.tags) * len(design.kept))
        self.slot, self.design, self.units = slot, design, slice(None if by_unit else 1)
        prefix = slot.name if slot.link == "identity" else f"{slot.link}_{slot.name}"
        self.parameters = [
            Parameter(f"{_named(prefix, tag)}:{column}", slot.name, null=_null(slot, column))
            for tag in slot.tags
            for column in design.names
        ]

    @property
    def to_user(self) -> Array:
        return np.kron(np.eye(len(self.slot.tags)), self.design.to_user)

    def values(self, theta: Array, block: Block) -> tuple[Array, Vjp]:
        z, scale = block.designs[self.slot.name][:, self.units], SCALES[self.slot.link]
        eta = linear(theta.reshape(len(self.slot.tags), len(z), -1).transpose(1, 0, 2), z)
        give: Array | float = 1.0
        if self.slot.linked:
            eta, give = _eased(eta, *scale.to(np.array(self.slot.limits)))
        if self.slot.link == "logit":
            odds = np.exp(np.minimum(eta, 300))
            values = odds / (1 + odds.sum(0))
        else:
            values = scale.back(np.minimum(eta, 300) if self.slot.link == "log" else eta)

        def vjp(by: Array) -> Array:
            by = by if z.shape[1] > 1 else by.sum(1, keepdims=True)
            if self.slot.link == "logit":
                by_eta = values * (by - (by * values).sum(0))
            else:
                by_eta = by * scale.slope(values) * give
            scores: Array = np.einsum("kqn,pqn->kpn", by_eta, z)
            return scores.reshape(len(theta), -1)

        return values, vjp

    def start(self, values: Array) -> Array:
        theta = np.zeros((len(values), len(self.design.kept)))
        if self.slot.link == "logit":
            theta[:, 0] = np.log(np.maximum(values, tol.RIDGE) / max(1 - values.sum(), tol.RIDGE))
        else:
            theta[:, 0] = SCALES[self.slot.link].to(
                np.maximum(values, tol.RIDGE) if self.slot.link == "log" else values
            )
        return theta.ravel()


def _eased(eta: Array, low: float, high: float) -> tuple[Array, Array]:
    """eta held between limits that stand for infinity, and its slope. A kink there would pass for curvature."""
    over, under = _SHARPNESS * (eta - high), _SHARPNESS * (low - eta)
    held = eta + (np.logaddexp(0, under) - np.logaddexp(0, over)) / _SHARPNESS
    return held, special.expit(-over) - special.expit(under)


def _null(slot: Slot, column: str) -> float | None:
    """An intercept of 0 is worth testing only where it means no association."""
    return None if column == "Intercept" and slot.null is None else 0.0


class Stepwise(Term):
    """A free value for each step of a chain, times exp(z'gamma) where there are covariates."""

    def __init__(self, slot: Slot, count: int, design: Design | None) -> None:
        require_few(len(slot.tags) * count)
        self.slot, self.count, self.design = slot, count, design
        tags = [f"step={t},{tag}" if tag else f"step={t}" for tag in slot.tags for t in range(count)]
        if design is None:
            self.parameters = [_constant(slot, tag) for tag in tags]
        else:
            self.parameters = [Parameter(f"log_{slot.name}[{tag}]:Intercept", slot.name) for tag in tags]
            self.parameters += [
                p for p in Regressed(slot, design, False).parameters if not p.name.endswith(":Intercept")
            ]

    @property
    def to_user(self) -> Array:
        if self.design is None:
            return super().to_user
        k, w = len(self.slot.tags), self.design.to_user
        matrix: Array = linalg.block_diag(np.eye(k * self.count), np.kron(np.eye(k), w[1:, 1:]))
        matrix[: k * self.count, k * self.count :] = np.kron(np.eye(k), np.tile(w[0, 1:], (self.count, 1)))
        return matrix

    def values(self, theta: Array, block: Block) -> tuple[Array, Vjp]:
        k = len(self.slot.tags)
        values, gathered = _along(theta[: k * self.count].reshape(k, self.count, -1), block)
        if self.design is None:
            scale = SCALES[self.parameters[0].scale]
            values = scale.back(values)
            return values, lambda by: gathered(by * scale.slope(values)).reshape(len(theta), -1)
        z = block.designs[self.slot.name][1:, :1]
        slopes = theta[k * self.count :].reshape(k, len(z), theta.shape[1]).transpose(1, 0, 2)
        values = np.exp((values + linear(slopes, z)).clip(-300, 300))

        def vjp(by: Array) -> Array:
            by_slopes = np.einsum("kqn,pqn->kpn", by * values, z)
            return np.vstack([*gathered(by * values), *by_slopes])

        return values, vjp

    def start(self, values: Array) -> Array:
        steps = np.repeat(values, self.count)
        if self.design is None:
            return SCALES[self.parameters[0].scale].to(steps)
        return np.pad(np.log(np.maximum(steps, tol.RIDGE)), (0, len(self.parameters) - len(steps)))


class Functional(Term):
    """Values that are the user's functions of the step's index, beside constants."""

    def __init__(self, slot: Slot, steps: Steps) -> None:
        self.slot, self.t = slot, np.arange(steps.count, dtype=float)[:, None]
        self.forms, self.parameters = steps.forms, []
        self.spans: list[slice] = []
        self.defaults: dict[int, Array] = {}
        for i, tag in enumerate(slot.tags):
            plain, first = _constant(slot, tag), len(self.parameters)
            if i in self.forms:
                arguments = list(inspect.signature(self.forms[i]).parameters.values())[1:]
                defaults = [0 if a.default is a.empty else a.default for a in arguments]
                if not arguments or not all(isinstance(value, Real) for value in defaults):
                    raise ModelError(
                        "A function for tau takes t and then parameters: lambda t, a=1, b=0: ..."
                    )
                self.defaults[i] = np.array(defaults, float)
                self.parameters += [
                    replace(Parameter(f"{plain.name}.{a.name}"), slot=slot.name) for a in arguments
                ]
                self._evaluate(i, np.repeat(self.defaults[i][:, None], 2, axis=1))
            else:
                self.parameters.append(plain)
            self.spans.append(slice(first, len(self.parameters)))

    def _evaluate(self, i: int, theta: Array) -> Array:
        """(steps, 1 or n) the i-th value."""
        try:
            with np.errstate(all="ignore"):
                value = self.forms[i](self.t, *theta) if i in self.forms else theta[0]
            result: Array = np.broadcast_to(np.asarray(value, float), (len(self.t), theta.shape[1]))
            return result
        except (TypeError, ValueError, NameError) as error:
            raise ModelError(
                f"The function for tau fails on arrays ({error}). Write it with np.exp, np.where and the like."
            ) from error

    def values(self, theta: Array, block: Block) -> tuple[Array, Vjp]:
        values, gathered = _along(
            np.stack([self._evaluate(i, theta[s]) for i, s in enumerate(self.spans)]), block
        )

        def vjp(by: Array) -> Array:
            by_step, scores = gathered(by), []
            for i, span in enumerate(self.spans):
                own = theta[span]
                for direction in np.eye(len(own))[:, :, None]:
                    h = (
                        tol.CENTRAL_STEP
                        * np.maximum(1, np.abs((own * direction).sum(0)))
                        / max(1, len(self.t) / 10)
                    )
                    rise = self._evaluate(i, own + h * direction) - self._evaluate(i, own - h * direction)
                    scores.append((by_step[i] * rise / (2 * h)).sum(0))
            return np.array(scores)

        return values, vjp

    def start(self, values: Array) -> Array:
        def nearest(i: int) -> Array:
            def gap(x: Array) -> Array:
                return np.asarray(
                    np.nan_to_num(self._evaluate(i, x[:, None])[:, 0] - values[i]).clip(-1e6, 1e6)
                )

            found: Array = optimize.least_squares(
                gap, self.defaults[i], gtol=tol.LAST_DIGITS, xtol=tol.LAST_DIGITS
            ).x
            return found

        return np.concatenate(
            [nearest(i) if i in self.forms else values[i : i + 1] for i in range(len(values))]
        )

    def given(self, theta: Array) -> Array:
        """The coefficients, with the functions' parameters at the user's starting values."""
        return np.concatenate([self.defaults.get(i, theta[span]) for i, span in enumerate(self.spans)])


def _along(table: Array, block: Block) -> tuple[Array, Vjp]:
    """A table (k, steps, 1 or n) at each unit's outgoing step, and the sum of derivatives back into it."""
    k, count, _ = table.shape
    step, n = np.minimum(block.unit, count - 1), block.unit.shape[1]

    def gathered(by: Array) -> Array:
        place = (step * n + np.arange(n)).ravel()
        return np.stack([np.bincount(place, part.ravel(), count * n) for part in by]).reshape(k, count, n)

    return np.take_along_axis(table, step[None], axis=1), gathered
