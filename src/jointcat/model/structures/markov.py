"""M and M2: chains with dependence ratios between neighbouring units."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.levels import Labels
from jointcat.data.specification import Needs
from jointcat.errors import DataError, ModelError, listing
from jointcat.model.kernels.cells import joint_cells
from jointcat.model.kernels.chain import CellPull, Chain
from jointcat.model.structure import Condition, Kernel, Shape, Slot, Structure, Values
from jointcat.model.terms import Steps

Form = Callable[..., Any]
_TRIPLE = ("tau12", "tau13", "tau123")


@dataclass(frozen=True)
class Markov(Structure):
    """`M`, or with `order=2` the binary `M2`: a Markov chain over ordered units.

    `tau` takes a formula of cluster-level covariates; a function of the step's index t, whose other
    arguments are parameters with their starting values as defaults; or a dict of such functions by
    (earlier level, later level). `stationary=False` gives each step its own ratios.
    """

    order: int = 1
    tau: str | Form | Mapping[tuple[Any, Any], Form] | None = field(default=None, hash=False)
    stationary: bool = True

    def __post_init__(self) -> None:
        if self.order not in (1, 2):
            raise ModelError(f"A chain has order 1 or 2, not {self.order!r}.")
        if isinstance(self.tau, Mapping) and not all(map(callable, self.tau.values())):
            raise ModelError(
                "A dict for tau holds functions. To fix a ratio, use constraints=['tau[2,3] = 1']."
            )
        if self._has_form and not self.stationary:
            raise ModelError("A function for tau already varies by step: leave out stationary=False.")
        if self.order == 2 and (self._has_form or not self.stationary):
            raise ModelError("The ratios of M2 cannot vary by step, as its triples overlap. Use order=1.")

    @property
    def _has_form(self) -> bool:
        return callable(self.tau) or isinstance(self.tau, Mapping)

    @property
    def code(self) -> str:
        return self._label("M" if self.order == 1 else "M2", "order")

    @property
    def formulas(self) -> dict[str, str]:
        given = {} if self._has_form else self._given("tau")
        return dict.fromkeys(_TRIPLE, given["tau"]) if given and self.order == 2 else given

    @property
    def needs(self) -> Needs:
        return Needs(chain=True, positions=self._has_form or not self.stationary, formulas=self.formulas)

    def constant(self) -> Self:
        return replace(self, tau=None, stationary=True)

    def slots(self, shape: Shape) -> list[Slot]:
        if self.order == 2:
            return [Slot(name, [""], 1, "log", (0, np.inf), null=1, source=self.tau) for name in _TRIPLE]
        source: str | Steps | None = self.formulas.get("tau")
        if self._has_form or not self.stationary:
            source = Steps(len(shape.positions) - 1, self._forms(shape), covariates=bool(self.formulas))
        return [Slot("tau", pair_tags(shape), 1, "log", (0, np.inf), null=1, source=source)]

    def _forms(self, shape: Shape) -> dict[int, Form]:
        """The functions, by their ratio's position among the tags."""
        if callable(self.tau):
            return dict.fromkeys(range((shape.f - 1) ** 2), self.tau)
        forms = {}
        for pair, form in self.tau.items() if isinstance(self.tau, Mapping) else ():
            try:
                a, b = Labels(shape.levels[1:], ordered=True).codes(pd.Series(pair, dtype=object))
            except (DataError, ValueError):
                raise ModelError(
                    f"The key {pair!r} of tau must be two of the levels {listing(shape.levels[1:])}."
                ) from None
            forms[int(a * (shape.f - 1) + b)] = form
        return forms

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        if self.order == 2 and shape.f > 2:
            raise ModelError(f"M2 is for two levels, and the response has {shape.f}. Use M or LM.")
        if shape.f > 2 and shape.units is None:
            raise ModelError("M with more than two levels needs unit= (--unit) to tell which unit is first.")
        return _Triples(shape) if self.order == 2 else _Pairs(shape)

    def starts(self, shape: Shape) -> list[Values]:
        p = shape.frequencies[1:]
        starts: list[Values] = [{}]
        for kept in (0.3, 0.8):
            # A chain that keeps its level with this probability, and otherwise draws afresh.
            tau, second = (np.ravel(1 - r + np.diag(r / p)) for r in (kept, kept**2))
            starts.append(
                {"tau": tau} if self.order == 1 else {"tau12": tau, "tau13": second, "tau123": tau**2}
            )
        return starts

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        step, _, pair = tag.removeprefix("step=").partition(",") if "step=" in tag else ("", "", tag)
        top, units = shape.levels[-1], shape.positions
        event = {
            "tau": "Level {} followed by level {}".format(*pair_levels(pair, shape)),
            "tau12": f"Level {top} at two neighbouring units",
            "tau13": f"Level {top} at two units with one between them",
            "tau123": f"Level {top} at three units in a row",
        }[slot]
        where = f", from {units[int(step)]} to {units[int(step) + 1]}," if step else ""
        return f"{event}{where} is {value:.3g} times as likely as under independence."


def pair_tags(shape: Shape) -> list[str]:
    """'a,b' for each pair of levels above the baseline; one empty tag for two levels."""
    return [f"{a},{b}" for a in shape.levels[1:] for b in shape.levels[1:]] if shape.f > 2 else [""]


def pair_levels(tag: str, shape: Shape) -> tuple[Any, Any]:
    """The two levels that a tag of `pair_tags` names."""
    a, b = divmod(pair_tags(shape).index(tag), shape.f - 1)
    return shape.levels[a + 1], shape.levels[b + 1]


class _Ratios(Chain):
    def __init__(self, shape: Shape) -> None:
        self.levels, self.width = shape.levels, shape.f ** (self.order + 1) / 2

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        cells = self.cells(mu, values, block)[0]
        cells = cells.reshape(*[len(mu)] * (self.order + 1), *cells.shape[2:])
        # Each window belongs to its last unit, and none ends at the first.
        padded = np.concatenate([np.ones((*cells.shape[:-2], 1, cells.shape[-1])), cells], axis=-2)
        return [Condition(padded, lambda i: f"P({' then '.join(str(self.levels[a]) for a in i)}) = 0")]


class _Pairs(_Ratios):
    """Cells tau(a, b) mu_k(a) mu_k+1(b) above the baseline, and the rest by subtraction."""

    def cells(self, mu: Array, values: Values, block: Block) -> tuple[Array, CellPull]:
        f, q, n = mu.shape
        tau = values["tau"][:, :-1] if values["tau"].shape[1] > 1 else values["tau"]
        excess = np.zeros((f, f, *tau.shape[1:]))
        excess[1:, 1:] = tau.reshape(f - 1, f - 1, *tau.shape[1:]) - 1
        cells, back = joint_cells([mu[:, :-1], mu[:, 1:]], excess)

        def pull(by_cells: Array) -> tuple[Array, Values]:
            (by_earlier, by_later), by_excess = back(by_cells)
            by_mu, by_tau = np.zeros_like(mu), np.zeros((f - 1, f - 1, q, n))
            by_mu[:, :-1] = by_earlier
            by_mu[:, 1:] += by_later
            by_tau[:, :, :-1] = by_excess[1:, 1:]
            return by_mu, {"tau": by_tau.reshape(-1, q, n)}

        return cells, pull


class _Triples(_Ratios):
    """Binary cells of three units in a row."""

    order = 2

    def cells(self, mu: Array, values: Values, block: Block) -> tuple[Array, CellPull]:
        _, q, n = mu.shape
        imagined = np.broadcast_to([[[1.0]], [[0.0]]], (2, 1, n))
        longer = np.concatenate([imagined, mu], axis=1)
        near, apart, three = (values[name][0] - 1 for name in _TRIPLE)
        excess = np.zeros((2, 2, 2, *near.shape))
        excess[1, 1, 0], excess[0, 1, 1], excess[1, 0, 1], excess[1, 1, 1] = near, near, apart, three
        cells, back = joint_cells([longer[:, k : k + q - 1] for k in range(3)], excess)

        def pull(by_cells: Array) -> tuple[Array, Values]:
            by_margins, by = back(by_cells.reshape(cells.shape))
            by_longer = np.zeros_like(longer)
            for k, part in enumerate(by_margins):
                by_longer[:, k : k + q - 1] += part
            parts = (by[1, 1, 0] + by[0, 1, 1], by[1, 0, 1], by[1, 1, 1])
            return by_longer[:, 1:], {k: v.sum(0)[None, None] for k, v in zip(_TRIPLE, parts, strict=True)}

        return cells.reshape(4, 2, q - 1, n), pull
