"""One global odds ratio between neighbouring units: Dale's model for pairs, and a chain beyond."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.specification import Needs
from jointcat.model.kernel import Kernel, Values
from jointcat.model.kernels.chain import CellVjp, Chain, by_units, step_ratios
from jointcat.model.kernels.plackett import plackett_cells
from jointcat.model.shape import Shape
from jointcat.model.structure import Candidate, Slot, Structure
from jointcat.model.structures.markov import ODDS_LIMITS, Markov, decay_sentence, decay_slots


@dataclass(frozen=True)
class OddsRatio(Structure):
    """`odds-ratio`: one global odds ratio joins the cumulative margins of neighbouring units.

    For pairs this is Dale's model, and beyond them a chain. Given ``time=``, the log odds ratio of two responses
    is multiplied by (their gap / the median gap) to the power of minus `decay`.

    Parameters
    ----------
    odds_ratio : str, optional
        A formula of cluster-level covariates for the odds ratio.
    """

    odds_ratio: str | None = None

    @property
    def code(self) -> str:
        return self._label("odds-ratio")

    @property
    def name(self) -> str:
        return "global odds ratio"

    @property
    def formulas(self) -> dict[str, str]:
        return self._given("odds_ratio")

    @property
    def needs(self) -> Needs:
        return Needs(chain=True, real_time=True, ordinal=True, formulas=self.formulas)

    @classmethod
    def spellings(cls) -> dict[str, Callable[..., Structure]]:
        return {"odds[-_]ratio": cls}

    @classmethod
    def candidates(cls, shape: Shape) -> Iterator[Candidate]:
        if shape.ordinal and (shape.longest == 2 or shape.sequence):
            yield Candidate("odds-ratio")

    def contains(self, other: Structure, shape: Shape) -> bool:
        return other.constant() == OddsRatio() or (
            shape.f == 2 and Markov(scale="odds").contains(other, shape)
        )

    def slots(self, shape: Shape) -> list[Slot]:
        own = Slot("odds_ratio", [""], 1, "log", ODDS_LIMITS, linked=True, null=1, source=self.odds_ratio)
        return [own, *decay_slots(shape)]

    def degenerate(self, values: Values, shape: Shape) -> bool:
        return bool(shape.gap) and "odds_ratio" not in values

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        return _Plackett(shape)

    def starts(self, shape: Shape) -> list[Values]:
        return [{"odds_ratio": np.array([5.0])}]

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        if slot == "decay":
            return decay_sentence(value)
        words, unit = shape.words, shape.words.unit
        other = f"the other {unit.one}" if shape.longest == 2 else f"the {unit.one} before it"
        event = f"at level {words.level(shape.levels[1])}" if shape.f == 2 else "above a given level"
        return (
            f"The odds that {unit.a} is {event} are {value:.3g} times as high if {other} is than if it is not"
            + (f", {words.apart(shape.gap)}." if shape.gap else ".")
        )


class _Plackett(Chain):
    def __init__(self, shape: Shape) -> None:
        self.gap, self.width = shape.gap, shape.f**2 / 2

    def cells(self, mu: Array, values: Values, block: Block) -> tuple[Array, CellVjp]:
        logs, step_vjp = step_ratios(values, np.eye(1), self.gap, block)
        # Beyond this the cells off the diagonal are lost to rounding.
        inside = np.abs(logs[0]) < 25
        odds_ratio = np.exp(logs[0].clip(-25, 25))
        cells, table_vjp = plackett_cells(mu[:, :-1], mu[:, 1:], odds_ratio)

        def vjp(by_cells: Array) -> tuple[Array, Values]:
            by_earlier, by_later, by_ratio = table_vjp(by_cells)
            return by_units(by_earlier, by_later), step_vjp((by_ratio * odds_ratio * inside)[None])

        return cells, vjp
