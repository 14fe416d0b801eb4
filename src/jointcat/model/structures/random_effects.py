"""Normal random effects in the linear predictor."""

from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.clusters import Block
from jointcat.data.parsing import label, parse, written
from jointcat.data.specification import Needs
from jointcat.data.study import Study, Table
from jointcat.errors import DataError, LimitError, ModelError, listing
from jointcat.model.kernel import Density, Kernel, Values, pick
from jointcat.model.kernels.filtering import SharedEffects, Shifted
from jointcat.model.margins import Margins
from jointcat.model.shape import Shape
from jointcat.model.structure import Association, Slot, Structure

MAX_EFFECTS = 3
"""Of one factor."""
DESIGN = "random"
"""The design that holds the columns of every random slope."""


class Effect(NamedTuple):
    """What varies between the levels of a factor."""

    factor: int
    column: str
    predictor: int
    """The one that it moves, under nominal margins."""
    level: str
    """That predictor's level of the response, or else empty."""
    block: int
    """Effects are correlated within a block."""
    loading: tuple[float, ...]
    """Its column, as a sum of the design's standardised ones."""


@dataclass(frozen=True)
class RandomEffects(Structure):
    """The random terms of a formula. Their standard deviations are for the user's own columns."""

    bars: tuple[tuple[str, tuple[str, ...], bool], ...]
    """The fields of each `Bar`."""
    columns: tuple[tuple[int, str, int, str, int, tuple[float, ...]], ...] = ()
    """The fields of each `Effect`, once the data are known."""
    sizes: tuple[tuple[int, int, tuple[int, ...]], ...] = ()
    """For each factor: its levels, those less the columns that are constant in them, and the factors in it."""
    heading: ClassVar[str] = "Random effects"
    known: tuple[int, ...] = ()
    """The effects whose values are parameters, as for one cluster, and are not averaged over."""

    @property
    def code(self) -> str:
        return " + ".join(
            f"({t} {'|' if tied else '||'} {':'.join(factor)})" for t, factor, tied in self.bars
        )

    @property
    def name(self) -> str:
        return f"normal random effects {self.code}"

    @property
    def factors(self) -> list[tuple[str, ...]]:
        """The columns of each factor, in the formula's order."""
        return list(dict.fromkeys(tuple(factor) for _, factor, _ in self.bars))

    @property
    def factor_names(self) -> list[str]:
        """Such as "school:class"."""
        return [":".join(factor) for factor in self.factors]

    @property
    def effects(self) -> list[Effect]:
        """By factor, and then by block."""
        return [Effect(*own) for own in self.columns]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The effects that have a correlation."""
        return [(i, j) for (i, a), (j, b) in combinations(enumerate(self.effects), 2) if a.block == b.block]

    @property
    def formulas(self) -> dict[str, str]:
        terms = [term for text, _, _ in self.bars for term in parse(text) if label(term) != "1"]
        slopes = dict.fromkeys(":".join(map(written, term.factors)) for term in terms)
        return {DESIGN: " + ".join(slopes)} if slopes else {}

    @property
    def needs(self) -> Needs:
        return Needs(counted=True, formulas=self.formulas, by_unit=frozenset(self.formulas))

    def of(self, study: Study, margins: Margins) -> Self:
        """With the columns that the terms have in these data."""
        levels = [""]
        if margins.kind == "nominal":
            levels = [str(level) for a, level in enumerate(margins.levels) if a != margins.reference]
        effects: list[Effect] = []
        for terms, factor, correlated in sorted(self.bars, key=lambda bar: self.factors.index(bar[1])):
            first = len(effects)
            for name, loading in _columns(study, terms, ":".join(factor)):
                block, index = first if correlated else len(effects), self.factors.index(factor)
                effects += [Effect(index, name, a, level, block, loading) for a, level in enumerate(levels)]
        for index, name in enumerate(self.factor_names):
            own = [effect.column for effect in effects if effect.factor == index]
            if twice := [a for a, b in pairwise(sorted(own[:: len(levels)])) if a == b]:
                raise ModelError(
                    f"The random terms of '{name}' hold {listing(twice)} twice. For a slope without an "
                    f"intercept, write (0 + x | {name})."
                )
            if len(own) > MAX_EFFECTS:
                each = f", each for {len(levels)} levels of the response" if len(levels) > 1 else ""
                raise LimitError(
                    f"A factor takes {MAX_EFFECTS} random effects at most, and '{name}' has {len(own)}: "
                    f"{listing(dict.fromkeys(own))}{each}. Drop a slope or merge levels, or use gee."
                )
        return replace(self, columns=tuple(map(tuple, effects)))  # type: ignore[arg-type]

    def tag(self, *effects: Effect) -> str:
        """What stands in the brackets of an sd or of a correlation."""
        slopes = [effect.column for effect in effects if effect.column != "Intercept"]
        levels = [effect.level for effect in effects if effect.level and len(effects) > 1]
        return ", ".join([self.factor_names[effects[0].factor], *dict.fromkeys(slopes), *levels])

    def slots(self, shape: Shape) -> list[Slot]:
        effects = self.effects
        slots = [
            Slot(_sd(level), [self.tag(e) for e in effects if e.level == level], 0, "log", (0, np.inf))
            for level in dict.fromkeys(effect.level for effect in effects)
        ]
        if self.pairs:
            tags = [self.tag(effects[i], effects[j]) for i, j in self.pairs]
            slots.append(Slot("correlation", tags, 0, "atanh", (-1, 1), null=0))
        if self.known:
            tags = [", ".join(filter(None, [self.tag(effects[i]), effects[i].level])) for i in self.known]
            slots.append(Slot("effect", tags, 0, "identity", (-np.inf, np.inf), null=0))
        return slots

    def covariance(self, values: Array) -> Array:
        """Of all the effects, from their standard deviations and then their correlations."""
        count = len(self.columns)
        correlation = np.eye(count)
        for (i, j), value in zip(self.pairs, values[count:], strict=False):
            correlation[i, j] = correlation[j, i] = value
        result: Array = np.outer(values[:count], values[:count]) * correlation
        return result

    def shifting(self, block: Block) -> Array:
        """(s, effects, q, n) how far one unit of each effect shifts each predictor."""
        effects = self.effects
        design = block.designs.get(DESIGN, np.ones((1, *block.y.shape)))
        own = np.tensordot([effect.loading for effect in effects], design, 1)
        which = np.eye(effects[-1].predictor + 1)[:, [effect.predictor for effect in effects]]
        result: Array = which[..., None, None] * own
        return result

    def _spread(self, coefficients: Array, block: Block) -> tuple[Array, Array]:
        moves, known = self.shifting(block), list(self.known)
        values, effects = np.split(coefficients[:, 0], [len(coefficients) - len(known)])
        covariance = self.covariance(values)
        covariance[known] = covariance[:, known] = 0
        return np.einsum("seqn,e->sqn", moves[:, known], effects), root_of(moves, covariance)

    def _drawn(self, coefficients: Array, table: Table, rng: np.random.Generator) -> Array:
        covariance, owner = (
            self.covariance(coefficients),
            np.array([effect.factor for effect in self.effects]),
        )
        effects = np.empty((len(owner), len(table.frame)))
        for i, factor in enumerate(self.factors):
            codes = keys.cluster_codes(table.frame, factor, np.ones(len(table.frame), bool), limited=False)
            own = covariance[owner == i][:, owner == i]
            drawn = rng.multivariate_normal(
                0 * own[0], own, codes.max() + 1, check_valid="ignore", method="eigh"
            )
            effects[owner == i] = drawn[codes].T
        shifts = np.empty((self.effects[-1].predictor + 1, len(table.frame)))
        for block in table.clusters.blocks:
            moved = np.einsum("seqn,eqn->sqn", self.shifting(block), effects[:, block.row])
            shifts[:, block.row[block.present]] = moved[:, block.present]
        return shifts

    def _entries(self, other: "RandomEffects") -> set[frozenset[tuple[frozenset[str], str, str]]]:
        """The free variances and covariances, each as its one or two effects.

        The factor school:class goes by the `other` model's name, class, where that alone has as many levels.
        """
        theirs = [(frozenset(own), size[0]) for own, size in zip(other.factors, other.sizes, strict=True)]
        factors = [
            next((name for name, count in theirs if name < set(own) and count == size[0]), frozenset(own))
            for own, size in zip(self.factors, self.sizes, strict=True)
        ]
        names = [(factors[e.factor], e.column, e.level) for e in self.effects]
        return {frozenset([name]) for name in names} | {
            frozenset([names[i], names[j]]) for i, j in self.pairs
        }

    def contains(self, other: Structure, shape: Shape) -> bool:
        return isinstance(other, RandomEffects) and other._entries(self) <= self._entries(other)

    def _added_variances(self, smaller: Association) -> int:
        held = [len(part.columns) for part in smaller.parts if isinstance(part, RandomEffects)]
        return len(self.columns) - sum(held)

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        return _Unlisted(self)

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        if slot == "correlation":
            return f"These two effects of one {tag.split(', ')[0]} have correlation {value:.2f}."
        effect = next(e for e in self.effects if (_sd(e.level), self.tag(e)) == (slot, tag))
        what = "intercept" if effect.column == "Intercept" else f"slope of {effect.column}"
        what += f" for level {effect.level}" if effect.level else ""
        factor = self.factor_names[effect.factor]
        if value == 0:
            return f"The {what} varies with {factor} no more than chance and the other terms explain."
        return f"For 95% of the levels of {factor}, the {what} lies within {1.96 * value:.3g} of its mean."


def structure_of(association: Association) -> RandomEffects:
    """That of a mixed model."""
    structure = association.parts[0]
    assert isinstance(structure, RandomEffects)
    return structure


def root_of(moves: Array, covariance: Array) -> Array:
    """(s, s, q, n) a root of the covariance of each row's shifts."""
    each = np.einsum("seqn,ef,tfqn->qnst", moves, covariance, moves, optimize=True)
    variances, axes = np.linalg.eigh(each) if len(moves) > 1 else (each[..., 0], np.ones(1))
    result: Array = (axes * np.sqrt(variances.clip(0))[..., None, :]).transpose(2, 3, 0, 1)
    return result


def _sd(level: str) -> str:
    return f"{level}:sd" if level else "sd"


def _columns(study: Study, terms: str, factor: str) -> list[tuple[str, tuple[float, ...]]]:
    """The name and the loading of each column of a random term."""
    labels = [label(term) for term in parse(terms)]
    if not labels:
        raise ModelError(f"The random term ({terms} | {factor}) is empty. Write (1 | {factor}).")
    if (design := study.designs.get(DESIGN)) is None:
        return [("Intercept", (1.0,))]
    loadings = np.linalg.inv(design.whiten).T
    loadings[:, 0] += design.centre
    own = [
        j
        for j, term in enumerate(design.all_terms)
        if set(term.split(":")) in [set(t.split(":")) for t in labels]
    ]
    if aliased := [design.all_names[j] for j in own if j not in design.kept]:
        raise DataError(
            f"The random slope of {listing(aliased)} is constant or repeats another. Leave it out."
        )
    if "1" not in labels and any("[T." in design.all_names[j] for j in own):
        raise ModelError(
            f"In ({terms} | {factor}), a factor has no intercept beside it. Keep the intercept, which gives the "
            "same model with the effects measured from the first level."
        )
    return [(design.all_names[j], tuple(loadings[list(design.kept).index(j)].tolist())) for j in own]


@dataclass(frozen=True)
class _Unlisted(SharedEffects):
    """Levels of a factor tie rows across clusters, so the likelihood is that of `estimate.mixed`."""

    structure: RandomEffects

    @property
    def ties_clusters(self) -> bool:
        inside = sorted(len(others) for _, _, others in self.structure.sizes)
        return inside != list(range(len(self.structure.factors))) or bool(self.structure.known)

    def shifted(
        self, margins: Margins, eta: Array, values: Values, block: Block, cluster: Array, frame: pd.DataFrame
    ) -> Shifted:
        structure, factors = self.structure, []
        covariance = structure.covariance(np.concatenate([own.ravel() for own in values.values()]))
        moves, names = margins.sign * structure.shifting(block)[:, :, 0], list[str]()
        for i in np.argsort([-len(others) for _, _, others in structure.sizes]):
            own = [e for e, effect in enumerate(structure.effects) if effect.factor == i]
            variances, axes = np.linalg.eigh(covariance[np.ix_(own, own)])
            loads = np.einsum("sen,ed->sdn", moves[:, own], axes * np.sqrt(variances.clip(0)))
            # Along these axes the rows' information has no cross terms, so a grid needs the fewest nodes.
            turn = np.linalg.eigh(np.einsum("sdn,sen->de", loads, loads))[1]
            names = list(dict.fromkeys([*names, *structure.factors[i]]))
            group = keys.cluster_codes(frame, names, np.ones(len(frame), bool), limited=False)
            factors.append((group, turn.T @ loads))
        return Shifted(margins, eta, factors)

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        raise ModelError(
            "A mixed model gives no probabilities of whole clusters. Use its simulate(), or fit with "
            "association='gaussian'."
        )

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        """The rows are independent once `Model.drawn_states` has drawn the effects."""
        return pick(mu, rng) if DESIGN in values else super().draw(mu, values, block, rng)
