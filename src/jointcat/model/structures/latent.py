"""L: latent classes, whose probabilities above the baseline are in proportion to kappa."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.specification import Needs
from jointcat.errors import LimitError, ModelError
from jointcat.model.kernels.mixture import Mixture, Pull, baseline, combine, scaled, unscaled
from jointcat.model.structure import TINY, Condition, Density, Kernel, Shape, Slot, Structure, Values, pick
from jointcat.model.structures.independent import Product
from jointcat.model.structures.markov import Markov
from jointcat.model.structures.necessary import Necessary

MAX_CLASSES = 20


@dataclass(frozen=True)
class Latent(Structure):
    """`L`, `L3`, ...: latent classes. Class 1 is the most likely to show the top level.

    `share` takes a formula of cluster-level covariates; those of `kappa` may also vary by unit.
    """

    classes: int = 2
    share: str | None = None
    kappa: str | None = None
    layer: ClassVar[int] = 2

    def __post_init__(self) -> None:
        if not isinstance(self.classes, int | np.integer) or self.classes < 2:
            raise ModelError(f"Latent needs a whole number of classes, 2 or more, not {self.classes!r}.")
        if self.classes > MAX_CLASSES:
            raise LimitError(f"The limit is {MAX_CLASSES} classes. For a continuous class use B or D.")

    @property
    def code(self) -> str:
        return self._label("L" if self.classes == 2 else f"L{self.classes}", "classes")

    @property
    def formulas(self) -> dict[str, str]:
        return self._given("share", "kappa")

    @property
    def needs(self) -> Needs:
        return Needs(formulas=self.formulas, by_unit=frozenset({"kappa"}))

    def holds(self, inner: Structure) -> bool:
        return isinstance(inner, Markov)

    def slots(self, shape: Shape) -> list[Slot]:
        levels = [str(level) for level in shape.levels[1:]] if shape.f > 2 else [""]
        classes = [f"class={c}" for c in range(2, self.classes + 1)]
        kappas = [f"{c},{a}" if a else c for c in classes for a in levels] if self.classes > 2 else levels
        # The order of the classes keeps the top level's kappa below 1.
        intervals = (["log"] * (shape.f - 2) + ["logit"]) * len(classes)
        return [
            Slot("share", ["", *classes[:-1]], 1 / self.classes, "logit", (0, 1), source=self.share),
            Slot("kappa", kappas, 1, "log", (0, np.inf), source=self.kappa, interval_links=intervals),
        ]

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        return _LatentChains(self.classes, shape, inner) if inner else _Latent(self.classes, shape, Product())

    def starts(self, shape: Shape) -> list[Values]:
        k, rise = self.classes, np.arange(1, shape.f) / (shape.f - 1)
        affected = float(np.clip(1 - shape.frequencies[0], 0.05, 0.8))
        steps = np.linspace(0, 1, k)[1:, None]
        patterns = [(0.5, 0.3**rise), (affected, 0.15**rise), (0.85, np.full_like(rise, 0.3))]
        if shape.f > 2:
            # Classes that differ in which levels they favour, not in how high they go.
            patterns += [(0.5, np.where(rise == r, 3.0 if r < 1 else 0.3, 1 - 0.1 * rise)) for r in rise[-4:]]
            patterns += [(0.3, np.where(rise < 1, 2.5, 0.15))]
        return [
            {"share": np.r_[first, np.full(k - 2, (1 - first) / (k - 1))], "kappa": (low**steps).ravel()}
            for first, low in patterns
        ]

    def special_case(self) -> Structure:
        return replace(self, classes=self.classes - 1) if self.classes > 2 else Necessary(marginal=True)

    def extend(self, values: Values) -> list[Values]:
        if self.classes == 2:
            return [{"share": values["nu"], "kappa": np.zeros(1)}]
        w, kappa = _classes(values)
        starts = []
        for c, part, ratio in [(0, 0.5, 1.0), (-1, 0.3, 0.0)] + [
            (c, part, 0.5) for c in range(len(w)) for part in (0.25, 0.75)
        ]:
            split = np.append(w, part * w[c])
            split[c % len(w)] -= split[-1]
            new = ratio * kappa[c] if kappa[c].any() or ratio != 0.5 else np.full_like(kappa[c], 0.1)
            starts.append({"share": split[:-1], "kappa": np.vstack([kappa[1:], new]).ravel()})
        return starts

    def relabel(self, values: Values) -> Values | None:
        w, kappa = _classes(values)
        order = np.argsort(-kappa[:, -1], kind="stable")
        if (order == np.arange(len(w))).all():
            return None
        # A new class 1 that never shows some level would make the others' kappa infinite there.
        kappa = kappa[order[1:]] / np.maximum(kappa[order[0]], 1e-9)
        return {"share": w[order][:-1], "kappa": kappa.ravel()}

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        which, _, level = tag.removeprefix("class=").partition(",") if "class=" in tag else ("2", "", tag)
        which = "1" if slot == "share" and not tag else which
        if slot == "share":
            return f"{value:.1%} of clusters are in class {which}."
        level = level or shape.levels[-1]
        return f"In class {which}, level {level} is {value:.3g} times as likely as in class 1."


def _classes(values: Values) -> tuple[Array, Array]:
    """Every class's weight (C, ...) and kappa (C, f - 1, ...)."""
    share, kappa = values["share"], values["kappa"]
    kappa = kappa.reshape(len(share), -1, *kappa.shape[1:])
    return np.concatenate([share, 1 - share.sum(0)[None]]), np.concatenate([np.ones_like(kappa[:1]), kappa])


class _Latent(Mixture):
    """s_c(a) = kappa_c(a) / sum_d w_d kappa_d(a), which leaves the margins at mu."""

    def __init__(self, classes: int, shape: Shape, inner: Kernel) -> None:
        self.lowest, self.inner, self.width = shape.levels[0], inner, classes * inner.width / 2

    def classes(self, values: Values, q: int) -> tuple[Array, Array, Pull]:
        w, kappa = _classes(values)
        # A last share of -1e-15 is rounding, but could turn a mean that is as small negative.
        w = np.where((w > -1e-12) & (w < 0), 0, w)
        weight = np.maximum(w[:, 0], TINY)
        mean = (w[:, None] * kappa).sum(0) / w.sum(0)
        s = kappa / mean

        def pull(by_log_weight: Array, by_s: Array) -> Values:
            by_mean = -(by_s * s).sum(0) / mean
            by_w = by_log_weight / weight + (by_mean * kappa).sum((1, 2))
            by_kappa = by_s[1:] / mean + by_mean * w[1:, None]
            return {"share": (by_w[:-1] - by_w[-1])[:, None], "kappa": by_kappa.reshape(-1, *by_s.shape[2:])}

        return np.log(weight), s, pull

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        s = self.classes(values, 0)[1]
        conditions = [Condition(baseline(mu, s), lambda i: f"P(level {self.lowest} | class {i[0] + 1}) = 0")]
        if len(s) > 2:
            conditions.append(Condition(1 - values["share"].sum(0), lambda _: "the last class is empty"))
        return conditions

    def class_margins(self, mu: Array, values: Values) -> dict[str, tuple[Array, Array]]:
        log_weight, s, _ = self.classes(values, 0)
        return {f"class {c + 1}": (np.exp(log_weight[c]), p) for c, p in enumerate(scaled(mu, s))}

    def class_log_joint(self, mu: Array, values: Values, seen: Array, block: Block) -> Array:
        log_weight, s, _ = self.classes(values, 0)
        within = [self.inner.log_probability(p, values, seen, block) for p in scaled(mu, s)]
        result: Array = log_weight + np.stack(within)
        return result


class _LatentChains(_Latent):
    """Each class is a chain on its own margins, and all share tau."""

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        log_weight, s, pull = self.classes(values, 0)
        margins = scaled(mu, s)
        parts = [self.inner.density(p, values, seen, block) for p in margins]
        void = (log_weight == np.log(TINY)) | ((margins * seen).sum(1) <= 0).any(1)
        logp, share = combine(log_weight + np.stack([part.logp for part in parts]), void)
        by_mu, by_s = unscaled(share[:, None, None] * np.stack([part.by_mu for part in parts]), mu, s)
        by_values = {
            name: np.sum([r * part.by_values[name] for r, part in zip(share, parts, strict=True)], axis=0)
            for name in parts[0].by_values
        }
        return Density(logp, by_mu, by_values | pull(share, by_s))

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        def within(name: str, condition: Condition) -> Condition:
            return Condition(condition.value, lambda i: f"{condition.describe(i)} in {name}")

        return super().conditions(mu, values, block) + [
            within(name, condition)
            for name, (_, p) in self.class_margins(mu, values).items()
            for condition in self.inner.conditions(p, values, block)
        ]

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        log_weight, s, _ = self.classes(values, 0)
        chosen = pick(np.broadcast_to(np.exp(log_weight), (len(s), mu.shape[2])), rng)
        p = np.take_along_axis(scaled(mu, s), chosen[None, None, None], axis=0)[0]
        return self.inner.draw(p, values, block, rng)

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        classes = self.class_margins(mu, values).values()
        result: Array = np.sum([w * self.inner.counts(p, values, block, level) for w, p in classes], axis=0)
        return result
