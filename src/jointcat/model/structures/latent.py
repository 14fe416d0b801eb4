"""L and L-odds: latent classes, whose probabilities or odds above the lowest level keep fixed ratios."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations, zip_longest
from typing import ClassVar, Literal

import numpy as np

from jointcat import tolerances as tol
from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.data.clusters import Block, Memory
from jointcat.data.specification import Needs
from jointcat.errors import LimitError, ModelError
from jointcat.model.kernel import TINY, Condition, Density, Kernel, Values, pick
from jointcat.model.kernels.mixture import Mixture, Vjp, baseline, combine, log_product, scaled, unscaled
from jointcat.model.kernels.odds_table import given_row, odds_table
from jointcat.model.shape import Shape
from jointcat.model.structure import Candidate, Slot, Structure
from jointcat.model.structures.independent import Product
from jointcat.model.structures.markov import ODDS_LIMITS, Markov
from jointcat.model.structures.necessary import Necessary

MAX_CLASSES = 20


@dataclass(frozen=True)
class Latent(Structure):
    """`L`, `L3`, ... or `L-odds`, `L3-odds`, ...: latent classes. Class 1 is the most likely to show the top level.

    Parameters
    ----------
    classes : int
        How many, from 2 to 20.
    share : str, optional
        A formula of cluster-level covariates for the classes' shares.
    kappa : str, optional
        A formula for the ratios of a class's probabilities to those of class 1. Its covariates may vary by unit.
    scale : {"ratio", "odds"}
        Constant ratios of probabilities limit the margins. Constant ratios of odds (`L-odds`) do not.
    class_odds : str, optional
        As `kappa`, on the odds scale.

    Examples
    --------
    >>> import jointcat as jc
    >>> (jc.Latent(scale="odds") + jc.Markov(scale="odds")).code
    'LM-odds'
    """

    classes: int = 2
    share: str | None = None
    kappa: str | None = None
    scale: Literal["ratio", "odds"] = "ratio"
    class_odds: str | None = None
    layer: ClassVar[int] = 2
    setting: ClassVar[str] = "Within a class"

    def __post_init__(self) -> None:
        require_choice("scale", self.scale, ("ratio", "odds"))
        if (self.kappa if self.scale == "odds" else self.class_odds) is not None:
            raise ModelError("kappa= belongs to scale='ratio', and class_odds= to scale='odds'.")
        if not isinstance(self.classes, int | np.integer) or self.classes < 2:
            raise ModelError(f"Latent needs a whole number of classes, 2 or more, not {self.classes!r}.")
        if self.classes > MAX_CLASSES:
            raise LimitError(f"The limit is {MAX_CLASSES} classes. For a continuous class use B or D.")

    @property
    def code(self) -> str:
        letter = "L" if self.classes == 2 else f"L{self.classes}"
        return self._label(f"{letter}-odds" if self.scale == "odds" else letter, "classes", "scale")

    @property
    def name(self) -> str:
        return f"{self.classes} latent classes" + (" on the odds scale" if self.scale == "odds" else "")

    @property
    def formulas(self) -> dict[str, str]:
        return self._given("share", self._ratio)

    @property
    def needs(self) -> Needs:
        return Needs(formulas=self.formulas, by_unit=frozenset({"kappa", "class_odds"}))

    @property
    def _ratio(self) -> str:
        """The slot that sets the classes against class 1."""
        return "class_odds" if self.scale == "odds" else "kappa"

    @classmethod
    def spellings(cls) -> dict[str, Callable[..., Structure]]:
        # In LM-odds the one suffix serves both letters.
        return {
            r"l(\d*)(?!\d*m-odds)": lambda classes: cls(int(classes or 2)),
            r"l(\d*)(?:-odds|(?=m-odds))": lambda classes: cls(int(classes or 2), scale="odds"),
        }

    @classmethod
    def candidates(cls, shape: Shape) -> Iterator[Candidate]:
        # Without covariates the two scales give the same classes.
        for suffix in ("", "-odds") if shape.covariates else ("",):
            if shape.largest >= 3:
                yield Candidate(f"L{suffix}")
            if shape.largest >= 5:
                yield Candidate(f"L3{suffix}", (f"L{suffix}",))
        if shape.largest >= 4:
            classes = "L-odds" if shape.covariates else "L"
            yield Candidate("LM", ("L", "M"))
            yield Candidate("LM-odds", (classes, "odds-ratio" if shape.f == 2 else "M-odds"))
            yield Candidate("LM-odds-uniform", (classes, "M-odds-uniform"))

    def on_odds_scale(self) -> Structure:
        return Latent(self.classes, self.share, scale="odds", class_odds=self.kappa or self.class_odds)

    def around(self, inner: str) -> str:
        if re.fullmatch(r"L\d*-odds", self.code) and re.fullmatch(r"M-odds[-a-z]*", inner):
            return self.code.removesuffix("-odds") + inner
        return f"{self.code} + {inner}" if "-odds" in inner else super().around(inner)

    def holds(self, inner: Structure) -> bool:
        return isinstance(inner, Markov)

    def contains(self, other: Structure, shape: Shape) -> bool:
        return isinstance(other, Latent) and other.scale == self.scale and other.classes <= self.classes

    def imitates(self, other: Structure, shape: Shape) -> bool:
        return self.scale == "ratio" and other == Necessary(marginal=True)

    def degenerate(self, values: Values, shape: Shape) -> bool:
        if len(values.get("share", ())) < self.classes - 1:
            return True
        # Equal classes, or an empty last one, are fewer classes by another route.
        ratios = values[self._ratio].reshape(self.classes - 1, -1)
        pairs = combinations([np.ones_like(ratios[0]), *ratios], 2)
        return np.allclose(values["share"].sum(0), 1) or any(np.allclose(a, b) for a, b in pairs)

    def slots(self, shape: Shape) -> list[Slot]:
        levels = [str(level) for level in shape.levels[1:]] if shape.f > 2 else [""]
        classes = [f"class={c}" for c in range(2, self.classes + 1)]
        tags = [f"{c},{a}" if a else c for c in classes for a in levels] if self.classes > 2 else levels
        share = Slot("share", ["", *classes[:-1]], 1 / self.classes, "logit", (0, 1), source=self.share)
        if self.scale == "odds":
            return [
                share,
                Slot("class_odds", tags, 1, "log", ODDS_LIMITS, linked=True, source=self.class_odds),
            ]
        # The order of the classes keeps the top level's kappa below 1.
        intervals = (["log"] * (shape.f - 2) + ["logit"]) * len(classes)
        return [
            share,
            Slot("kappa", tags, 1, "log", (0, np.inf), source=self.kappa, interval_links=intervals),
        ]

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        if self.scale == "odds":
            return (_OddsClasses if inner or self.classes > 2 else _TwoProducts)(
                self.classes, inner or Product()
            )
        return (
            _RatioClasses(self.classes, shape, inner)
            if inner
            else _RatioProducts(self.classes, shape, Product())
        )

    def starts(self, shape: Shape) -> list[Values]:
        k, rise = self.classes, np.arange(1, shape.f) / (shape.f - 1)
        affected = float(np.clip(1 - shape.frequencies[0], 0.05, 0.8))
        steps = np.linspace(0, 1, k)[1:, None]
        patterns = [(0.5, 0.3**rise), (affected, 0.15**rise), (0.85, np.full_like(rise, 0.3))]
        if shape.f > 2:
            # Classes that differ in which levels they favour, not in how high they go.
            others = [(0.5, np.where(rise == r, 3.0 if r < 1 else 0.3, 1 - 0.1 * rise)) for r in rise[-4:]]
            others += [(0.3, np.where(rise < 1, 2.5, 0.15))]
            # In turn, since a incumbent may stop after the first few.
            patterns = [pattern for pair in zip_longest(patterns, others) for pattern in pair if pattern]
        # Odds differ more between classes than probabilities do.
        steps = 2 * steps if self.scale == "odds" else steps
        return [
            {"share": np.r_[first, np.full(k - 2, (1 - first) / (k - 1))], self._ratio: (low**steps).ravel()}
            for first, low in patterns
        ]

    def special_case(self) -> Structure | None:
        if self.classes > 2:
            return replace(self, classes=self.classes - 1)
        return Necessary(marginal=True) if self.scale == "ratio" else None

    def extend(self, values: Values, shape: Shape) -> list[Values]:
        if self.classes == 2:
            return [{"share": values["nu"], "kappa": np.zeros(1)}]
        w, kappa = _classes(values["share"], values[self._ratio])
        least = 1e-3 if self.scale == "odds" else 0
        starts = []
        for c, part, ratio in [(0, 0.5, 1.0), (-1, 0.3, least)] + [
            (c, part, 0.5) for c in range(len(w)) for part in (0.25, 0.75)
        ]:
            split = np.append(w, part * w[c])
            split[c % len(w)] -= split[-1]
            new = ratio * kappa[c] if kappa[c].any() or ratio != 0.5 else np.full_like(kappa[c], 0.1)
            starts.append({"share": split[:-1], self._ratio: np.vstack([kappa[1:], new]).ravel()})
        return starts

    def relabel(self, values: Values) -> Values | None:
        w, kappa = _classes(values["share"], values[self._ratio])
        order = np.argsort(-kappa[:, -1], kind="stable")
        if (order == np.arange(len(w))).all():
            return None
        # A new class 1 that never shows some level would make the others' kappa infinite there.
        kappa = kappa[order[1:]] / np.maximum(kappa[order[0]], tol.NEGLIGIBLE)
        return {"share": w[order][:-1], self._ratio: kappa.ravel()}

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        which, _, level = tag.removeprefix("class=").partition(",") if "class=" in tag else ("2", "", tag)
        which = "1" if slot == "share" and not tag else which
        if slot == "share":
            return f"{value:.1%} of {shape.words.cluster.many} are in class {which}."
        level = shape.words.level(level or shape.levels[-1])
        if slot == "class_odds":
            odds = f"the odds of level {level} against {shape.words.level(shape.levels[0])}"
            return f"In class {which}, {odds} are {value:.3g} times those in class 1."
        return f"In class {which}, level {level} is {value:.3g} times as likely as in class 1."


def _classes(share: Array, ratios: Array) -> tuple[Array, Array]:
    """Every class's weight (C, ...) and ratios to class 1 (C, f - 1, ...)."""
    ratios = ratios.reshape(len(share), -1, *ratios.shape[1:])
    w = np.concatenate([share, 1 - share.sum(0)[None]])
    # A last share of -1e-15 is rounding, but could turn a mean that is as small negative.
    return np.where((w > -tol.ROUNDING) & (w < 0), 0, w), np.concatenate([np.ones_like(ratios[:1]), ratios])


_ClassVjp = Callable[[Array, Array], tuple[Array, Values]]
"""From the derivatives by log w (C, n) and by the classes' margins to those by mu and by the parameters."""


class _Classes(Kernel):
    """A mixture whose classes are each the `inner` distribution, on margins of their own."""

    def __init__(self, classes: int, inner: Kernel) -> None:
        self.inner, self.width = inner, classes * inner.width / 2
        self._takes_counts = inner._takes_counts

    @abstractmethod
    def split(self, mu: Array, values: Values, memory: Memory = None) -> tuple[Array, Array, _ClassVjp]:
        """log w (C, 1 or n), and the classes' margins (C, f, q, n), whose mean is mu."""

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        log_weight, margins, vjp = self.split(mu, values, block.memory)
        count, f, q, n = margins.shape

        def repeated(own: Array) -> Array:
            return np.concatenate([own] * count, axis=-1)

        def by_class(own: Array) -> Array:
            return own.reshape(*own.shape[:-1], count, n)

        # The classes side by side, as so many more clusters, share the fixed cost of one call.
        inner = self.inner.density(
            np.concatenate(margins, axis=-1),
            {name: repeated(own) if own.shape[-1] > 1 else own for name, own in values.items()},
            repeated(seen),
            replace(replace(block, designs={}).mapped(repeated, repeated(block.weight)), memory=block.memory),
        )
        void = log_weight == np.log(TINY)
        if margins.min() <= 0:
            void = void | ((margins * seen).sum(1) <= 0).any(1)
        logp, share = combine(log_weight + by_class(inner.logp), void)
        by_margins = np.empty((count, f, q, n))
        np.multiply(np.moveaxis(by_class(inner.by_mu), 2, 0), share[:, None, None], out=by_margins)
        by_mu, by_values = vjp(share, by_margins)
        for name, by in inner.by_values.items():
            by_values[name] = np.einsum("kqcn,cn->kqn", by_class(by), share)
        return Density(logp, by_mu, by_values)

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        def within(name: str, condition: Condition) -> Condition:
            return Condition(condition.value, lambda i: f"{condition.describe(i)} in {name}")

        conditions = []
        if len(values["share"]) > 1:
            conditions.append(Condition(1 - values["share"].sum(0), lambda _: "the last class is empty"))
        # Splitting the margins is costly, and needless where the classes are valid at any.
        if type(self.inner).conditions is not Kernel.conditions:
            for name, (_, p) in self.class_margins(mu, values).items():
                conditions += [within(name, own) for own in self.inner.conditions(p, values, block)]
        return conditions

    def class_margins(self, mu: Array, values: Values) -> dict[str, tuple[Array, Array]]:
        log_weight, margins, _ = self.split(mu, values)
        return {f"class {c + 1}": (np.exp(log_weight[c]), p) for c, p in enumerate(margins)}

    def class_log_joint(self, mu: Array, values: Values, seen: Array, block: Block) -> Array:
        log_weight, margins, _ = self.split(mu, values)
        result: Array = log_weight + np.stack(
            [self.inner.log_probability(p, values, seen, block) for p in margins]
        )
        return result

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        log_weight, margins, _ = self.split(mu, values)
        chosen = pick(np.broadcast_to(np.exp(log_weight), (len(margins), mu.shape[2])), rng)
        return self.inner.draw(
            np.take_along_axis(margins, chosen[None, None, None], axis=0)[0], values, block, rng
        )

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        classes = self.class_margins(mu, values).values()
        result: Array = np.sum([w * self.inner.counts(p, values, block, level) for w, p in classes], axis=0)
        return result


class _OddsClasses(_Classes):
    """Each unit's table of classes by levels has the shares and mu as margins, and `class_odds` as odds ratios."""

    @staticmethod
    def table(values: Values) -> tuple[Array, Array]:
        """The shares (C, 1, 1 or n) and the odds ratios (C, f, 1 or q, 1 or n)."""
        w, odds = _classes(values["share"], values["class_odds"])
        return np.maximum(w, TINY), np.concatenate([np.ones_like(odds[:, :1]), odds], axis=1)

    def split(self, mu: Array, values: Values, memory: Memory = None) -> tuple[Array, Array, _ClassVjp]:
        w, psi = self.table(values)
        cells, table_vjp = odds_table(w, np.maximum(mu, TINY), psi, memory)
        margins = cells / w[:, None]

        def vjp(by_log_weight: Array, by_margins: Array) -> tuple[Array, Values]:
            by_w = (by_log_weight - np.einsum("cfqn,cfqn->cn", by_margins, margins)) / w[:, 0]
            by_rows, by_mu, by_log_psi = table_vjp(np.divide(by_margins, w[:, None], out=by_margins))
            by_w += by_rows.sum(1)
            by_odds = by_log_psi[1:, 1:].reshape(-1, *mu.shape[1:]) / values["class_odds"]
            return by_mu, {"share": (by_w[:-1] - by_w[-1])[:, None], "class_odds": by_odds}

        return np.log(w[:, 0]), margins, vjp


class _TwoProducts(_OddsClasses):
    """Two classes of independent units. Each unit's table then has one unknown: the log odds of class 2."""

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        logp, share, vjp = self._terms(mu, values, seen, block)
        return Density(logp, *vjp(share))

    def _coupling(self, mu: Array, values: Values, seen: Array, block: Block) -> tuple[Array, list[Array]]:
        _, share, vjp = self._terms(mu, values, seen, block)
        return vjp(share)[0], [vjp(np.sqrt(share[0] * share[1]) * [[-1], [1]])[0]]

    def _terms(
        self, mu: Array, values: Values, seen: Array, block: Block
    ) -> tuple[Array, Array, Callable[[Array], tuple[Array, Values]]]:
        """The log-probability, the classes' shares of it, and the vector-Jacobian product of the classes' logs."""
        (w, psi), answered, count = self.table(values), seen.astype(float), block.columns.get("count")
        mu = mu if mu.min() > TINY else np.maximum(mu, TINY)
        given, mass = given_row(mu, w, psi.swapaxes(0, 1), block.memory), mu * answered
        factor = np.einsum("aqn,acqn->cqn", mass, given)
        factor *= 1 / w
        log_weight, slope = np.log(w[:, 0]), given[:, 0] * given[:, 1]
        mass *= slope
        slope *= mu

        def vjp(share: Array) -> tuple[Array, Values]:
            # The derivative by a cell is this at the levels seen, and 0 at the others.
            by_cell = share[:, None] / w / (factor if count is None else factor / count)
            by_mu = np.einsum("acqn,cqn->aqn", given, by_cell)
            by_mu *= answered
            # The unknown moves to keep the shares. Differences at the smaller class keep their digits.
            by_log_odds = mass * (by_cell[1] - by_cell[0])
            by_share, first = np.add.reduce(by_log_odds) / np.add.reduce(slope), w[0] < w[1]
            smaller = (
                given[:, 1 - first.item()] if first.size == 1 else np.where(first, given[:, 0], given[:, 1])
            )
            by_mu -= smaller * (by_share * np.where(first, -1.0, 1.0))
            by_w = (1 - (mu.shape[1] if count is None else count.sum(0))) * share / w[:, 0]
            by_odds = (by_log_odds[1:] - slope[1:] * by_share) / values["class_odds"]
            return by_mu, {"share": (by_w[0] - by_w[1] - by_share.sum(0))[None, None], "class_odds": by_odds}

        return *combine(log_weight + log_product(factor, count), log_weight == np.log(TINY)), vjp


class _RatioClasses(_Classes):
    """Above the lowest level a class has mu(a) s_c(a), where s_c(a) = kappa_c(a) / sum_d w_d kappa_d(a)."""

    def __init__(self, classes: int, shape: Shape, inner: Kernel) -> None:
        super().__init__(classes, inner)
        self.lowest = shape.levels[0]

    def classes(self, values: Values, q: int) -> tuple[Array, Array, Vjp]:
        """As in `Mixture`."""
        w, kappa = _classes(values["share"], values["kappa"])
        weight = np.maximum(w[:, 0], TINY)
        mean = (w[:, None] * kappa).sum(0) / w.sum(0)
        s = kappa / mean

        def vjp(by_log_weight: Array, by_s: Array) -> Values:
            by_mean = -(by_s * s).sum(0) / mean
            by_w = by_log_weight / weight + (by_mean * kappa).sum((1, 2))
            by_kappa = by_s[1:] / mean + by_mean * w[1:, None]
            return {"share": (by_w[:-1] - by_w[-1])[:, None], "kappa": by_kappa.reshape(-1, *by_s.shape[2:])}

        return np.log(weight), s, vjp

    def split(self, mu: Array, values: Values, memory: Memory = None) -> tuple[Array, Array, _ClassVjp]:
        log_weight, s, classes_vjp = self.classes(values, 0)

        def vjp(by_log_weight: Array, by_margins: Array) -> tuple[Array, Values]:
            by_mu, by_s = unscaled(by_margins, mu, s)
            return by_mu, classes_vjp(by_log_weight, by_s)

        return log_weight, scaled(mu, s), vjp

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        lowest = baseline(mu, self.classes(values, 0)[1])
        own = Condition(lowest, lambda i: f"P(level {self.lowest} | class {i[0] + 1}) = 0")
        return [own, *super().conditions(mu, values, block)]


class _RatioProducts(_RatioClasses, Mixture):
    """Independent units in each class, by the mixture's quicker formulas."""

    density, draw, counts = Mixture.density, Mixture.draw, Mixture.counts
