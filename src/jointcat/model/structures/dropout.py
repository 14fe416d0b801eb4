"""Dropout: a selection model for clusters that leave and do not return."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self, get_args

import numpy as np
from scipy import special

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.design import formula_terms, formula_variables
from jointcat.data.specification import Needs
from jointcat.errors import ModelError, listing
from jointcat.model.kernel import Condition, Density, Kernel, Values
from jointcat.model.kernels.mixture import combine
from jointcat.model.shape import Shape
from jointcat.model.structure import Slot, Structure
from jointcat.model.structures.independent import Product

Mechanism = Literal["mcar", "mar", "mnar"]
MECHANISMS = get_args(Mechanism)
_PREVIOUS, _OTHERS = "previous", "dropout:others"
_RESPONSES = ("dropout:previous", "dropout:current")


@dataclass(frozen=True)
class Dropout(Structure):
    """A model of leaving the study: logit P(leaves at a unit) = d0 + d1 previous response + d2 current response.

    The previous response is the last one seen. A missed unit with a later response is missing at random. With
    ``group=``, each group leaves on its own, and the other groups' previous responses count too.

    Parameters
    ----------
    mechanism : {"mar", "mcar", "mnar"}
        "mcar" has d0, "mar" adds d1, and "mnar" adds d2 for the response that was never seen.
    covariates : str, optional
        A formula of further terms, taken at the previous unit. In it `previous` is the last response seen, so
        ``"C(visit) + previous * arm"`` has a rate for each visit, and lets the arms leave for different reasons.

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
        terms = formula_terms(self._given("covariates").get("covariates", "1"))
        plain = [":".join(term) for term in terms if _PREVIOUS not in term]
        crossed = [":".join(f for f in term if f != _PREVIOUS) for term in terms if _PREVIOUS in term]
        formulas = {"dropout": " + ".join(plain) or "1"}
        if any(crossed):
            formulas["dropout:previous"] = " + ".join(filter(None, crossed))
        if crossed and self.mechanism == "mcar":
            raise ModelError("Under 'mcar' leaving depends on no response. With previous, use 'mar'.")
        if any(_PREVIOUS in formula_variables(side) for side in formulas.values()):
            raise ModelError(
                "In a model of leaving, previous is a factor: write it bare, as in previous * arm."
            )
        return formulas

    @property
    def needs(self) -> Needs:
        return Needs(
            ordered=True,
            positions=True,
            dropout=True,
            first_missed=self.mechanism == "mnar",
            formulas=self.formulas,
            by_unit=frozenset(self.formulas),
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
        sources = self.formulas
        slots = [Slot("dropout", [""], -2, "identity", free, null=0, source=sources["dropout"])] + [
            Slot(name, tags, 0, "identity", free, null=0, source=sources.get(name))
            for name in _RESPONSES[: MECHANISMS.index(self.mechanism)]
        ]
        if shape.groups > 1 and self.mechanism == "mar":
            slots.append(Slot(_OTHERS, [*map(str, shape.levels[1:]), "same"], 0, "identity", free, null=0))
        return slots

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        if inner and inner.composite:
            raise ModelError("A dropout model needs a full likelihood, and this Gaussian model is pairwise.")
        return DropoutKernel(inner or Product(), len(shape.positions))

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        words, (lowest, second) = shape.words, map(shape.words.level, shape.levels[:2])
        odds = f"The odds of leaving are {np.exp(min(value, 700)):.3g} times as high"
        if slot == _OTHERS and tag == "same":
            return f"{odds} again where the other {words.group.many} share this one's level, if that is not the lowest."
        when = {
            "dropout:previous": f"at the previous {words.unit.one}",
            _OTHERS: f"in the other {words.group.many}",
        }.get(slot, f"at the {words.unit.one} itself")
        return f"{odds} with level {words.level(tag) or second} {when} as with level {lowest}."


def as_dropout(dropout: Mechanism | Dropout | None) -> Dropout | None:
    """The `dropout` argument as a structure."""
    return dropout if isinstance(dropout, Dropout | None) else Dropout(dropout)


class DropoutKernel(Kernel):
    """The likelihood of the responses and of when they end. All else describes the complete responses."""

    def __init__(self, inner: Kernel, units: int) -> None:
        self.inner, self.units = inner, units
        self.width, self.nodes, self.error = inner.width, inner.nodes, inner.error

    def _log_odds(self, values: Values, y: Array, f: int, block: Block) -> tuple[Array, dict[str, Array]]:
        """(q, n) the log odds of leaving after each unit, but for the unseen response; and its derivatives."""
        columns = {"dropout": np.ones((1, *y.shape))}
        if "dropout:previous" in values:
            columns["dropout:previous"] = own = (y == np.arange(1, f)[:, None, None]) * 1.0
            if _OTHERS in values:
                others = _mean_of_others(own, block, self.units)
                columns[_OTHERS] = np.concatenate([others, (own * others).sum(0, keepdims=True)])
        return np.sum([(values[name] * x).sum(0) for name, x in columns.items()], axis=0), columns

    def _current(self, values: Values, f: int, n: int) -> Array:
        """(f, n) the effect of each level as the unseen response."""
        effects = np.zeros((f, n))
        effects[1:] = values["dropout:current"][:, 0] if "dropout:current" in values else 0
        return effects

    def log_staying(self, f: int, values: Values, block: Block) -> Array:
        """(q, n) the log-probability of staying after each unit but the last, under MAR."""
        eta = self._log_odds(values, _last_seen(block), f, block)[0]
        result: Array = special.log_expit(-eta) * (block.present & (block.unit < self.units - 1))
        return result

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        f, _, n = mu.shape
        level, y = np.arange(f)[:, None, None], _last_seen(block)
        (eta, columns), current = self._log_odds(values, y, f, block), self._current(values, f, n)
        # The unit after a series' last response is there only under MNAR, which has no groups.
        missed = block.present & ~np.logical_or.accumulate(block.observed[::-1])[::-1]
        stays = np.vstack([block.linked & ~missed[1:], np.zeros(n, bool)])
        leaves = block.observed & ~stays & (block.unit < self.units - 1)
        following = np.roll(y, -1, axis=0)
        staying = eta + current[following, np.arange(n)]
        by_eta = -special.expit(staying) * stays
        by_current = ((following == level) * by_eta).sum(1)

        # Under MNAR, sum over the response that was never seen.
        unseen = np.arange(f if "dropout:current" in values else 1)
        summed = missed & (len(unseen) > 1)
        parts = [self.inner.density(mu, values, seen & ((level == a) | ~summed), block) for a in unseen]
        leaving = eta + current[unseen, None]
        chance = (special.log_expit(leaving) * leaves).sum(1) - np.log(len(unseen)) * ~leaves.any(0)
        logp, share = combine(np.stack([part.logp for part in parts]) + chance)
        by_leaving = share[:, None] * special.expit(-leaving) * leaves
        by_eta += by_leaving.sum(0)
        by_current[unseen] += by_leaving.sum(1)

        by_values = {
            name: np.einsum("an,akqn->kqn", share, np.stack([part.by_values[name] for part in parts]))
            for name in parts[0].by_values
        }
        by_values |= {name: x * by_eta for name, x in columns.items()}
        by_values["dropout:current"] = by_current[1:, None]
        by_mu = np.einsum("an,afqn->fqn", share, np.stack([part.by_mu for part in parts]))
        return Density(logp + (special.log_expit(-staying) * stays).sum(0), by_mu, by_values)

    def remaining(self, y: Array, f: int, values: Values, block: Block, rng: np.random.Generator) -> Array:
        """(q, n) a random draw of which of the complete responses `y` are seen."""
        q, n = y.shape
        current, chance = self._current(values, f, n)[y[1:], np.arange(n)], rng.random((q - 1, n))
        seen, source = np.ones((q, n), bool), np.arange(q)[:, None]
        # A group that has left is no longer among the others, which can change a later unit's odds.
        for _ in range(self.units if _OTHERS in values else 1):
            there = replace(block, row=np.where(seen, block.row, -1))
            eta = self._log_odds(values, y, f, there)[0][:-1] + current
            left = np.vstack([np.zeros(n, bool), (chance < special.expit(eta)) & block.linked])
            seen = np.maximum.accumulate(left * source) <= source - block.place_in_group
        return seen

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


def _last_seen(block: Block) -> Array:
    """(q, n) at each unit, the last level seen. A group starts with a response."""
    source = np.maximum.accumulate(block.observed * np.arange(len(block.y))[:, None], axis=0)
    result: Array = np.maximum(np.take_along_axis(block.y, source, 0), 0)
    return result


def _mean_of_others(values: Array, block: Block, units: int) -> Array:
    """(k, q, n) the mean over the cluster's other groups at the same unit; 0 where there are none."""
    place = block.unit + units * np.arange(block.unit.shape[1])
    own = np.concatenate([values, np.ones((1, *place.shape))]) * block.present
    others = np.stack([np.bincount(place.ravel(), x.ravel())[place] - x for x in own])
    result: Array = others[:-1] / np.maximum(others[-1], 1)
    return result
