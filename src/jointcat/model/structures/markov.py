"""M, M2 and M-odds: chains with dependence ratios or odds ratios between neighbouring units."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.levels import Labels
from jointcat.data.specification import Needs
from jointcat.errors import DataError, ModelError, listing
from jointcat.model.kernel import Condition, Kernel, Values
from jointcat.model.kernels.cells import joint_cells
from jointcat.model.kernels.chain import CellVjp, Chain, by_units, step_ratios
from jointcat.model.kernels.odds_table import odds_table
from jointcat.model.shape import Shape
from jointcat.model.structure import Candidate, Slot, Structure
from jointcat.model.terms import Steps

Form = Callable[..., Any]
ODDS_LIMITS = (1e-10, 1e10)
_PATTERNS = ("free", "symmetric", "uniform")
_TRIPLE = ("tau12", "tau13", "tau123")


@dataclass(frozen=True)
class Markov(Structure):
    """`M`, `M2` or `M-odds`: a Markov chain over ordered units, within each group.

    Parameters
    ----------
    order : {1, 2}
        2 gives the binary `M2`, which remembers two units.
    tau : str, callable or dict, optional
        For the dependence ratios: a formula of cluster-level covariates; a function of the step's index t, whose
        other arguments are parameters with their starting values as defaults; or a dict of such functions by
        (earlier level, later level).
    stationary : bool
        False gives each step its own ratios.
    scale : {"ratio", "odds"}
        Constant dependence ratios limit the margins. Constant odds ratios (`M-odds`) do not, and given
        ``time=`` they follow real time, with the parameter `decay`.
    pattern : {"free", "symmetric", "uniform"}
        Of the odds ratios: one for each pair of levels above the lowest; the same in both orders; or one for
        every pair of neighbouring ordered levels.
    odds_ratio : str, optional
        A formula of cluster-level covariates for the odds ratios.

    Examples
    --------
    >>> import jointcat as jc
    >>> jc.Markov(scale="odds", pattern="symmetric").code
    'M-odds-symmetric'
    """

    order: Literal[1, 2] = 1
    tau: str | Form | Mapping[tuple[Any, Any], Form] | None = field(default=None, hash=False)
    stationary: bool = True
    scale: Literal["ratio", "odds"] = "ratio"
    pattern: Literal["free", "symmetric", "uniform"] = "free"
    odds_ratio: str | None = None

    def __post_init__(self) -> None:
        require_choice("scale", self.scale, ("ratio", "odds"))
        require_choice("pattern", self.pattern, _PATTERNS)
        if self.scale == "odds" and (self.order != 1 or self.tau is not None):
            raise ModelError(
                "A chain on the odds scale has order 1, and takes covariates with odds_ratio=, not tau=."
            )
        if self.scale == "ratio" and (self.pattern != "free" or self.odds_ratio is not None):
            raise ModelError(
                "pattern= and odds_ratio= belong to scale='odds'. Tie dependence ratios with constraints=."
            )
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
        code = "M" if self.order == 1 else "M2"
        if self.scale == "odds":
            code = f"M-odds-{self.pattern}".removesuffix("-free")
        return self._label(code, "order", "scale", "pattern")

    @property
    def name(self) -> str:
        if self.scale == "odds":
            return f"Markov chain with {self.pattern} odds ratios"
        return "Markov chain" if self.order == 1 else "second-order Markov chain"

    @property
    def formulas(self) -> dict[str, str]:
        given = {} if self._has_form else self._given("tau", "odds_ratio")
        return dict.fromkeys(_TRIPLE, given["tau"]) if given and self.order == 2 else given

    @property
    def needs(self) -> Needs:
        return Needs(
            chain=True,
            real_time=self.scale == "odds" and self.stationary,
            ordinal=self.pattern == "uniform",
            positions=self._has_form or not self.stationary,
            formulas=self.formulas,
        )

    @classmethod
    def spellings(cls) -> dict[str, Callable[..., Structure]]:
        return {
            "m([12]?)": lambda order: cls(2 if order == "2" else 1),
            f"m-odds(?:-({'|'.join(_PATTERNS)}))?": lambda pattern: cls(
                scale="odds", pattern=pattern or "free"
            ),
        }

    @classmethod
    def candidates(cls, shape: Shape) -> Iterator[Candidate]:
        if shape.steps:
            yield Candidate("M")
            if shape.f == 2:
                yield Candidate("M2", contains=("M",))  # it can lead where neighbours say little
        # With two levels M-odds is odds-ratio.
        if shape.f > 2 and (shape.longest == 2 or shape.sequence):
            if shape.ordinal:
                yield Candidate("M-odds-uniform")
            # The first rests on the order of the levels, and the second does not.
            simpler = ("M-odds-uniform", "M") if shape.steps else ("M-odds-uniform",)
            yield Candidate("M-odds-symmetric", simpler if shape.ordinal else ())
            if shape.sequence or shape.ordered or len(shape.units or ()) == 2:
                yield Candidate("M-odds", ("M-odds-symmetric",))

    def on_odds_scale(self) -> Structure:
        return self if self.scale == "odds" else Markov(scale="odds")

    def constant(self) -> Self:
        return replace(self, tau=None, odds_ratio=None, stationary=True)

    def special_case(self) -> Structure | None:
        return replace(self, pattern="symmetric") if (self.scale, self.pattern) == ("odds", "free") else None

    def extend(self, values: Values, shape: Shape) -> list[Values]:
        symmetric = _pattern(shape, "symmetric")[1]
        return [values | {"odds_ratio": np.exp(symmetric @ np.log(values["odds_ratio"]))}]

    def contains(self, other: Structure, shape: Shape) -> bool:
        if not isinstance(other, Markov):
            return self.scale == "odds" and shape.f == 2 and other.constant().code == "odds-ratio"
        if (self.order, self.scale) != (other.order, other.scale):
            return False
        if shape.f > 2 and _PATTERNS.index(other.pattern) < _PATTERNS.index(self.pattern):
            return False
        return (
            not other.needs.positions or not self.stationary or (other.stationary and other.tau == self.tau)
        )

    def embedding(self, other: Structure, slot: str, shape: Shape) -> Array | None:
        assert isinstance(other, Markov)
        result: Array = np.linalg.lstsq(_pattern(shape, self.pattern)[1], _pattern(shape, other.pattern)[1])[
            0
        ]
        return result

    def degenerate(self, values: Values, shape: Shape) -> bool:
        return self.needs.real_time and bool(shape.gap) and "odds_ratio" not in values

    def slots(self, shape: Shape) -> list[Slot]:
        if self.order == 2:
            return [Slot(name, [""], 1, "log", (0, np.inf), null=1, source=self.tau) for name in _TRIPLE]
        source: str | Steps | None = next(iter(self.formulas.values()), None)
        if self._has_form or not self.stationary:
            source = Steps(len(shape.positions) - 1, self._forms(shape), covariates=bool(self.formulas))
        if self.scale == "ratio":
            return [Slot("tau", pair_tags(shape), 1, "log", (0, np.inf), null=1, source=source)]
        tags = _pattern(shape, self.pattern)[0]
        own = Slot("odds_ratio", tags, 1, "log", ODDS_LIMITS, linked=True, null=1, source=source)
        return [own, *decay_slots(shape)] if self.stationary else [own]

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
        placed = shape.units is not None or (self.scale == "odds" and shape.times is not None)
        if shape.f > 2 and self.pattern == "free" and not placed:
            raise ModelError(
                f"{self.code} with more than two levels needs unit= (--unit) to tell which unit is first. "
                "M-odds-symmetric does not."
            )
        if self.scale == "odds":
            return _OddsRatios(shape, _pattern(shape, self.pattern)[1])
        return _Triples(shape) if self.order == 2 else _Pairs(shape)

    def starts(self, shape: Shape) -> list[Values]:
        if self.scale == "odds":
            # The free pattern starts from the symmetric one's fit instead.
            return [] if self.pattern == "free" and shape.f > 2 else [_pooled_odds(shape, self.pattern)]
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
        words, units = shape.words, shape.positions
        top, many = words.level(shape.levels[-1]), words.unit.many
        where = f", from {units[int(step)]} to {units[int(step) + 1]}," if step else ""
        if slot == "decay":
            return decay_sentence(value)
        if slot == "odds_ratio":
            where = where or (f", {words.apart(shape.gap)}," if shape.gap else "")
            # A chain of two eyes has no before and after.
            pair_only = shape.longest == 2 and not (shape.ordered or shape.times)
            other, after = (
                ("other", f"with the other {words.unit.one} at") if pair_only else ("next", "after")
            )
            if self.pattern == "uniform" and shape.f > 2:
                return (
                    f"One level higher at {words.unit.a}{where} multiplies the odds of one level higher at the {other} "
                    f"by {value:.3g}."
                )
            a, b, lowest = map(words.level, (*pair_levels(pair, shape), shape.levels[0]))
            return (
                f"The odds of level {b} against {lowest}{where} are {value:.3g} times as high {after} level {a} as "
                f"{after} level {lowest}."
            )
        event = {
            "tau": "Level {} followed by level {}".format(*map(words.level, pair_levels(pair, shape))),
            "tau12": f"Level {top} at two neighbouring {many}",
            "tau13": f"Level {top} at two {many} with one between them",
            "tau123": f"Level {top} at three {many} in a row",
        }[slot]
        return f"{event}{where} is {value:.3g} times as likely as under independence."


def pair_tags(shape: Shape) -> list[str]:
    """'a,b' for each pair of levels above the baseline; one empty tag for two levels."""
    return [f"{a},{b}" for a in shape.levels[1:] for b in shape.levels[1:]] if shape.f > 2 else [""]


def pair_levels(tag: str, shape: Shape) -> tuple[Any, Any]:
    """The two levels that a tag of `pair_tags` names."""
    a, b = divmod(pair_tags(shape).index(tag), shape.f - 1)
    return shape.levels[a + 1], shape.levels[b + 1]


def decay_slots(shape: Shape) -> list[Slot]:
    """How fast an odds ratio fades with the gap in time; nothing where all gaps are equal."""
    return [Slot("decay", [""], 0, "identity", (0, 10))] if shape.gap else []


def decay_sentence(value: float) -> str:
    """What `decay` means."""
    return f"Doubling the time between two responses multiplies their log odds ratio by {2**-value:.3g}."


def _pattern(shape: Shape, pattern: str) -> tuple[list[str], Array]:
    """The tags of the odds ratios, and the matrix from their logs to those of all pairs of levels."""
    a, b = np.indices((shape.f - 1, shape.f - 1)).reshape(2, -1)
    if pattern == "uniform":
        return [""], ((a + 1.0) * (b + 1))[:, None]
    own = a * (shape.f - 1) + b
    source = own if pattern == "free" else np.minimum(own, b * (shape.f - 1) + a)
    kept = np.unique(source)
    return np.array(pair_tags(shape))[kept].tolist(), (source[:, None] == kept).astype(float)


def _pooled_odds(shape: Shape, pattern: str) -> Values:
    """The odds ratios of the table of all neighbours, by weighted least squares on the logs of its counts."""
    assert shape.neighbours is not None
    f, counts = shape.f, shape.neighbours.ravel() + 0.5
    row, column = np.indices((f, f)).reshape(2, -1)
    ratios = _pattern(shape, pattern)[1]
    design = np.hstack([np.zeros((f * f, ratios.shape[1])), np.eye(f)[row], np.eye(f)[column]])
    design[(row > 0) & (column > 0), : ratios.shape[1]] = ratios
    logs = np.linalg.lstsq(design * np.sqrt(counts)[:, None], np.log(counts) * np.sqrt(counts))[0]
    return {"odds_ratio": np.exp(logs[: ratios.shape[1]]).clip(*ODDS_LIMITS)}


class _OddsRatios(Chain):
    """The table of neighbouring units that has their margins, and the odds ratios against the lowest level."""

    def __init__(self, shape: Shape, pattern: Array) -> None:
        self.gap, self.pattern, self.width = shape.gap, pattern, shape.f**2

    def cells(self, mu: Array, values: Values, block: Block) -> tuple[Array, CellVjp]:
        f, q, n = mu.shape
        logs, step_vjp = step_ratios(values, self.pattern, self.gap, block)
        log_psi = np.zeros((f, f, *logs.shape[1:]))
        log_psi[1:, 1:] = logs.reshape(f - 1, f - 1, *logs.shape[1:])
        # Rows and columns may be rescaled freely. With an even diagonal, the search starts near its end.
        half = np.einsum("aa...->a...", log_psi) / 2
        cells, table_vjp = odds_table(
            mu[:, :-1], mu[:, 1:], np.exp(log_psi - (half + half[:, None])), block.memory
        )

        def vjp(by_cells: Array) -> tuple[Array, Values]:
            by_earlier, by_later, by_log_psi = table_vjp(by_cells)
            by_values = step_vjp(by_log_psi[1:, 1:].reshape((f - 1) ** 2, q - 1, n))
            return by_units(by_earlier, by_later), by_values

        return cells.copy(), vjp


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

    def cells(self, mu: Array, values: Values, block: Block) -> tuple[Array, CellVjp]:
        f, q, n = mu.shape
        tau = values["tau"][:, :-1] if values["tau"].shape[1] > 1 else values["tau"]
        linked = block.linked if "group" in block.columns else True
        above = (tau - 1) * linked
        excess = np.zeros((f, f, *above.shape[1:]))
        excess[1:, 1:] = above.reshape(f - 1, f - 1, *above.shape[1:])
        cells, table_vjp = joint_cells([mu[:, :-1], mu[:, 1:]], excess)

        def vjp(by_cells: Array) -> tuple[Array, Values]:
            by_margins, by_excess = table_vjp(by_cells)
            by_tau = np.zeros((f - 1, f - 1, q, n))
            by_tau[:, :, :-1] = by_excess[1:, 1:] * linked
            return by_units(*by_margins), {"tau": by_tau.reshape(-1, q, n)}

        return cells, vjp


class _Triples(_Ratios):
    """Binary cells of three units in a row."""

    order = 2

    def cells(self, mu: Array, values: Values, block: Block) -> tuple[Array, CellVjp]:
        _, q, n = mu.shape
        imagined = np.broadcast_to([[[1.0]], [[0.0]]], (2, 1, n))
        longer = np.concatenate([imagined, mu], axis=1)
        near, apart, three = (values[name][0] - 1 for name in _TRIPLE)
        # Which of a window's two steps stay within a group. A triple with only one has that pair's ratio.
        first = second = np.ones((1, 1), bool)
        if "group" in block.columns:
            first, second = np.roll(block.linked, 1, axis=0), block.linked
        both, one = first & second, first ^ second
        excess = np.zeros((2, 2, 2, *(near * both).shape))
        excess[1, 1, 0], excess[0, 1, 1] = near * first, near * second
        excess[1, 0, 1], excess[1, 1, 1] = apart * both, three * both + near * one
        cells, table_vjp = joint_cells([longer[:, k : k + q - 1] for k in range(3)], excess)

        def vjp(by_cells: Array) -> tuple[Array, Values]:
            by_margins, by = table_vjp(by_cells.reshape(cells.shape))
            by_longer = np.zeros_like(longer)
            for k, part in enumerate(by_margins):
                by_longer[:, k : k + q - 1] += part
            by_near = by[1, 1, 0] * first + by[0, 1, 1] * second + by[1, 1, 1] * one
            parts = (by_near, by[1, 0, 1] * both, by[1, 1, 1] * both)
            return by_longer[:, 1:], {k: v.sum(0)[None, None] for k, v in zip(_TRIPLE, parts, strict=True)}

        return cells.reshape(4, 2, q - 1, n), vjp
