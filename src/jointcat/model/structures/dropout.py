"""Dropout: a selection model for clusters that leave and do not return."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self, get_args

import numpy as np
from scipy import special

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.specification import Needs
from jointcat.errors import ModelError, listing
from jointcat.model.kernel import Condition, Density, Kernel, Values
from jointcat.model.kernels.mixture import combine
from jointcat.model.shape import Shape
from jointcat.model.structure import Slot, Structure
from jointcat.model.structures.independent import Product

Mechanism = Literal["mcar", "mar", "mnar"]
MECHANISMS = get_args(Mechanism)
_RESPONSES = ("dropout:previous", "dropout:current")


@dataclass(frozen=True)
class Dropout(Structure):
    """A model of leaving the study: logit P(leaves at a unit) = d0 + d1 previous response + d2 current response.

    The previous response is the last one seen. A missed unit with a later response is missing at random.

    Parameters
    ----------
    mechanism : {"mar", "mcar", "mnar"}
        "mcar" has d0, "mar" adds d1, and "mnar" adds d2 for the response that was never seen.
    covariates : str, optional
        A formula of further terms, taken at the previous unit.

    Examples
    --------
    >>> import jointcat as jc
    >>> jc.Dropout("mar", covariates="sex").code
    'mar dropout(covariates=sex)'
    """

    mechanism: Mechanism = "mar"
    covariates: str | None = None
    layer: ClassVar[int] = -1

    def __post_init__(self) -> None:
        if str(self.mechanism).lower() not in MECHANISMS:
            raise ModelError(f"dropout is one of {listing(MECHANISMS)}, not {self.mechanism!r}.")
        object.__setattr__(self, "mechanism", self.mechanism.lower())

    @property
    def code(self) -> str:
        return self._label(f"{self.mechanism} dropout", "mechanism")

    @property
    def name(self) -> str:
        return f"{self.mechanism.upper()} dropout"

    @property
    def formulas(self) -> dict[str, str]:
        return {"dropout": self._given("covariates").get("covariates", "1")}

    @property
    def needs(self) -> Needs:
        return Needs(
            ordered=True,
            positions=True,
            dropout=True,
            first_missed=self.mechanism == "mnar",
            formulas=self.formulas,
            by_unit=frozenset({"dropout"}),
        )

    def holds(self, inner: Structure) -> bool:
        return inner.layer > 0

    def contains(self, other: Structure, shape: Shape) -> bool:
        return isinstance(other, Dropout) and MECHANISMS.index(other.mechanism) <= MECHANISMS.index(
            self.mechanism
        )

    def constant(self) -> Self:
        return self

    def special_case(self) -> Structure | None:
        return Dropout("mar", self.covariates) if self.mechanism == "mnar" else None

    def extend(self, values: Values, shape: Shape) -> list[Values]:
        return [values | {"dropout:current": np.array([d])} for d in (0.0, -2.0, 2.0)]

    def slots(self, shape: Shape) -> list[Slot]:
        tags, free = [str(level) for level in shape.levels[1:]] if shape.f > 2 else [""], (-np.inf, np.inf)
        return [Slot("dropout", [""], -2, "identity", free, null=0, source=self.formulas["dropout"])] + [
            Slot(name, tags, 0, "identity", free, null=0)
            for name in _RESPONSES[: MECHANISMS.index(self.mechanism)]
        ]

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        if inner and inner.composite:
            raise ModelError("A dropout model needs a full likelihood, and this Gaussian model is pairwise.")
        return DropoutKernel(inner or Product(), len(shape.positions))

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        when = "at the previous unit" if slot == "dropout:previous" else "at the unit itself"
        return (
            f"The odds of leaving are {np.exp(min(value, 700)):.3g} times as high with level "
            f"{tag or shape.levels[1]} {when} as with level {shape.levels[0]}."
        )


def as_dropout(dropout: Mechanism | Dropout | None) -> Dropout | None:
    """The `dropout` argument as a structure."""
    return dropout if isinstance(dropout, Dropout | None) else Dropout(dropout)


class DropoutKernel(Kernel):
    """The likelihood of the responses and of when they end. All else describes the complete responses."""

    def __init__(self, inner: Kernel, units: int) -> None:
        self.inner, self.units = inner, units
        self.width, self.nodes, self.error = inner.width, inner.nodes, inner.error

    def _effects(self, values: Values, f: int, n: int) -> list[Array]:
        """(f, n) the effect of each level as the previous and as the current response."""
        effects = [np.zeros((f, n)), np.zeros((f, n))]
        for effect, name in zip(effects, _RESPONSES, strict=True):
            effect[1:] = values[name][:, 0] if name in values else 0
        return effects

    def log_remaining(self, f: int, values: Values, block: Block) -> Array:
        """(q, n) the log-probability that the cluster is still there at each unit, under MAR."""
        y = _last_seen(block)[1]
        eta = values["dropout"][0] + self._effects(values, f, y.shape[1])[0][y, np.arange(y.shape[1])]
        stays = special.log_expit(-eta)
        result: Array = np.cumsum(stays, axis=0) - stays
        return result

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        f, q, n = mu.shape
        cluster, level, position = np.arange(n), np.arange(f)[:, None, None], np.arange(q)[:, None]
        last, y = _last_seen(block)
        previous, current = self._effects(values, f, n)
        eta = values["dropout"][0] + previous[y, cluster]
        stays, following = position < last, np.roll(y, -1, axis=0)
        staying = eta + current[following, cluster]
        by_eta = -special.expit(staying) * stays
        by_current = ((following == level) * by_eta).sum(1)

        # Under MNAR, sum over the response that was never seen.
        leaves = block.unit[last, cluster] < self.units - 1
        unseen = np.arange(f if "dropout:current" in values else 1)
        summed = (position == last + 1) & (block.y < 0) & (len(unseen) > 1)
        parts = [self.inner.density(mu, values, seen & ((level == a) | ~summed), block) for a in unseen]
        leaving = eta[last, cluster] + current[unseen]
        chance = np.where(leaves, special.log_expit(leaving), -np.log(len(unseen)))
        logp, share = combine(np.stack([part.logp for part in parts]) + chance)
        by_leaving = share * special.expit(-leaving) * leaves
        by_eta[last, cluster] += by_leaving.sum(0)
        by_current[unseen] += by_leaving

        by_values = {
            name: np.einsum("an,akqn->kqn", share, np.stack([part.by_values[name] for part in parts]))
            for name in parts[0].by_values
        }
        by_values["dropout"] = by_eta[None]
        by_values["dropout:previous"] = ((y == level[1:]) * by_eta).sum(1, keepdims=True)
        by_values["dropout:current"] = by_current[1:, None]
        by_mu = np.einsum("an,afqn->fqn", share, np.stack([part.by_mu for part in parts]))
        return Density(logp + (special.log_expit(-staying) * stays).sum(0), by_mu, by_values)

    def remaining(self, y: Array, f: int, values: Values, rng: np.random.Generator) -> Array:
        """(q, n) a random draw of which of the complete responses `y` are seen."""
        cluster = np.arange(y.shape[1])
        previous, current = self._effects(values, f, len(cluster))
        eta = values["dropout"][0, :-1] + previous[y[:-1], cluster] + current[y[1:], cluster]
        stays = rng.random(eta.shape) >= special.expit(eta)
        return np.vstack([np.ones(len(cluster), bool), np.logical_and.accumulate(stays, axis=0)])

    def log_probability(self, mu: Array, values: Values, seen: Array, block: Block) -> Array:
        return self.inner.log_probability(mu, values, seen, block)

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        return self.inner.conditions(mu, values, block)

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        return self.inner.draw(mu, values, block, rng)

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        return self.inner.counts(mu, values, block, level)

    def class_margins(self, mu: Array, values: Values) -> dict[str, tuple[Array, Array]]:
        return self.inner.class_margins(mu, values)

    def class_log_joint(self, mu: Array, values: Values, seen: Array, block: Block) -> Array:
        return self.inner.class_log_joint(mu, values, seen, block)


def _last_seen(block: Block) -> tuple[Array, Array]:
    """The position (n,) of each cluster's last response, and at each unit (q, n) the last level seen."""
    source = np.maximum.accumulate(block.observed * np.arange(len(block.y))[:, None], axis=0)
    return source[-1], np.maximum(np.take_along_axis(block.y, source, 0), 0)
