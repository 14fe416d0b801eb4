"""The marginal regression: binary, cumulative, adjacent-category or nominal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jointcat.arguments import require_choice
from jointcat.arrays import Array, running_sums
from jointcat.data.clusters import Block
from jointcat.data.design import Design
from jointcat.data.study import Study
from jointcat.errors import DataError, ModelError, listing
from jointcat.model.kernels.quadrature import trapezoid
from jointcat.model.links import LINKS
from jointcat.model.unit_scales import Lacking, lacking_levels

_CELLS = 2**14
"""Predictors times nodes that `averaged` works on at once."""


@dataclass(frozen=True)
class Margins:
    """f - 1 predictors per unit, eta_a = t'gamma_a + sign (x'b + offset), and their probabilities.

    t is the first `specific` standardised columns and x the rest. The coefficients are gamma, column by
    column, and then b.
    """

    kind: str
    link: str
    levels: tuple[object, ...]
    design: Design
    specific: int
    reference: int
    constant: Array
    """The combination of columns that is nearest to 1 at every row."""
    spans_constant: bool
    """Whether it is 1 exactly."""
    offsets: tuple[float, float]
    """The lowest and the highest offset."""
    steps: Array
    """(f - 1,) how many steps of the scale each cut spans: 1, unless adjacent margins pass an unused level."""
    lacking: Lacking | None = None
    penalised: bool = False
    """Whether every estimator adds Firth's penalty."""

    @classmethod
    def of(cls, study: Study) -> "Margins":
        """The margins that a study's specification asks for."""
        spec, design, levels = study.spec, study.designs["margins"], study.levels.values
        require_choice("link", spec.link, LINKS)
        if spec.link in ("log", "identity") and len(levels) > 2:
            raise ModelError(
                f"link='{spec.link}' is for two levels, and '{spec.response}' has {len(levels)}. Model one event, as "
                f"in I({spec.response} >= ...), or use the logit link and then risk_ratios() or risk_differences()."
            )
        if not design.names:
            raise ModelError(f"The formula '{spec.formula}' has no term to estimate. Add an intercept.")
        reference = 0
        if spec.reference is not None:
            if spec.margins != "nominal":
                raise ModelError("reference= belongs to margins='nominal'. Order levels with levels=.")
            try:
                reference = int(study.levels.codes(pd.Series([spec.reference]))[0])
            except DataError:
                raise ModelError(
                    f"The reference {spec.reference!r} is not a level that occurs: {listing(levels)}."
                ) from None
        steps, penalised = np.ones(len(levels) - 1), bool(spec.penalty)
        if len(levels) == 2 and reference == 0:
            return cls("binary", spec.link, levels, design, 0, 0, *_level(study), steps, None, penalised)
        if spec.margins != "cumulative" and spec.link != "logit":
            raise ModelError(f"{spec.margins} margins model log odds, so link='{spec.link}' does not apply.")
        specific = len(design.names) if spec.margins == "nominal" else max(design.leading, 1)
        if spec.margins == "adjacent":
            steps = np.diff(study.places)
        lacking = lacking_levels(study, specific) if spec.margins == "cumulative" else None
        return cls(
            spec.margins,
            spec.link,
            levels,
            design,
            specific,
            reference,
            *_level(study),
            steps,
            lacking,
            penalised,
        )

    @property
    def cuts(self) -> int:
        """The number of predictors, f - 1."""
        return len(self.levels) - 1

    @property
    def sign(self) -> int:
        """Minus for ordered levels, so that a positive coefficient means higher levels."""
        return -1 if self.kind in ("cumulative", "adjacent") else 1

    @property
    def slopes(self) -> Array:
        """(f - 1,) the multiple of x'b in each predictor."""
        return self.sign * self.steps

    @property
    def varying(self) -> list[int]:
        """The positions of the coefficients of covariates, also of those that move the thresholds."""
        return [i for i, j in enumerate(self.columns) if self.design.names[j] != "Intercept"]

    @property
    def effects(self) -> list[int]:
        """The positions of the coefficients that are neither intercepts nor thresholds."""
        first = self.specific * self.cuts if self.sign < 0 else 0
        return [i for i in self.varying if i >= first]

    @property
    def columns(self) -> list[int]:
        """The design column of each coefficient."""
        shared = range(self.specific, len(self.design.kept))
        return [j for j in range(self.specific) for _ in range(self.cuts)] + list(shared)

    @property
    def loads(self) -> Array:
        """(f - 1, size) the multiple of each coefficient, times its column, in each predictor."""
        own = np.tile(np.eye(self.cuts), self.specific)
        return np.hstack([own, np.outer(self.slopes, np.ones(self.size - own.shape[1]))])

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.specific * (self.cuts - 1) + len(self.design.kept)

    @property
    def names(self) -> list[str]:
        """The coefficients' names."""
        own, shared = self.design.names[: self.specific], self.design.names[self.specific :]
        if self.kind == "nominal":
            others = [level for a, level in enumerate(self.levels) if a != self.reference]
            return [f"{level}:{name}" for name in own for level in others]
        cuts = [f"{self.levels[a]}|{self.levels[a + 1]}" for a in range(self.cuts)]
        return [cut if name == "Intercept" else f"{cut}:{name}" for name in own for cut in cuts] + shared

    @property
    def to_user(self) -> Array:
        """The matrix from these coefficients to those of the user's own columns."""
        r, w = self.specific, self.design.to_user
        return np.block(
            [
                [np.kron(w[:r, :r], np.eye(self.cuts)), np.kron(w[:r, r:], self.slopes[:, None])],
                [np.zeros((len(w) - r, r * self.cuts)), w[r:, r:]],
            ]
        )

    def flat(self, counts: Array) -> Array:
        """Coefficients with no covariate effect that give these level frequencies, at a typical offset."""
        shifts = self.sign * np.array(self.offsets)
        # The upper tail of cloglog underflows within a few units, and that of log ends, so no row may start there.
        shift = shifts.max() if self.link in ("cloglog", "log") else shifts.mean()
        eta = self.linked(counts / counts.sum()) - self.steps * shift
        own = np.outer(self.constant[: self.specific or None], eta).ravel()
        return np.pad(own, (0, self.size - len(own)))

    def linked(self, mu: Array) -> Array:
        """(f - 1, ...) the predictors that give the probabilities (f, ...)."""
        if self.kind == "binary":
            return LINKS[self.link].quantile(mu[1:])
        if self.kind == "cumulative":
            return LINKS[self.link].quantile(running_sums(mu[:-1]))
        if self.kind == "adjacent":
            return np.diff(-np.log(mu), axis=0)
        result: Array = np.delete(np.log(mu / mu[self.reference]), self.reference, axis=0)
        return result

    def predictors(self, theta: Array, block: Block) -> Array:
        """(f - 1, q, n), from coefficients (size, 1), or (size, n) for a set per cluster."""
        x, r = block.designs["margins"], self.specific
        shared = linear(theta[r * self.cuts :, None], x[r:])
        if block.offset is not None:
            shared += block.offset
        if not r:
            return shared
        result: Array = linear(theta[: r * self.cuts].reshape(r, self.cuts, -1), x[:r])
        result += self.slopes[:, None, None] * shared
        return result

    def room(self, eta: Array) -> tuple[Array, Sequence[object]]:
        """(m, q, n) what must stay at 0 or above, and for each the level whose probability is 0 there."""
        if self.kind == "cumulative":
            # The gaps between thresholds: deep in a tail, a negative probability would pass for rounding.
            return eta[1:] - eta[:-1], self.levels[1:-1]
        low, high = LINKS[self.link].bounds
        if np.isfinite(low):
            return np.concatenate([high - eta, eta - low]), self.levels
        return (high - eta, self.levels[:1]) if np.isfinite(high) else (eta[:0], ())

    def probabilities(self, eta: Array) -> tuple[Array, Callable[[Array], Array]]:
        """mu (f, q, n), and the map from a derivative by mu to the derivative by eta."""
        if self.kind in ("adjacent", "nominal"):
            return self._multinomial(eta)
        below, above, density = LINKS[self.link].tails(eta)
        if self.kind == "binary":
            return np.concatenate([above, below]), lambda g: density * (g[1:] - g[:1])
        # Differences of the smaller tail keep their digits.
        inner = np.where(below[:-1] > 0.5, above[:-1] - above[1:], below[1:] - below[:-1])
        return np.concatenate([below[:1], inner, above[-1:]]), lambda g: density * (g[:-1] - g[1:])

    def averaged(self, eta: Array, mean: Array, root: Array) -> Array:
        """mu (f, q, n) over normal shifts of x'b, with a mean (s, q, n) and a root (s, s, q, n) of their covariance."""
        eta, (weights, nodes) = eta + self.sign * mean, trapezoid(root, LINKS[self.link].step)
        total, count = np.zeros((len(eta) + 1, *eta.shape[1:])), max(_CELLS // max(eta.size, 1), 1)
        for own in (slice(i, i + count) for i in range(0, len(weights), count)):
            shifted = eta[:, None] + np.einsum("sd...,dk->sk...", root, nodes[:, own])
            total += np.einsum("k,fk...->f...", weights[own], self.probabilities(shifted)[0])
        return total

    def _multinomial(self, eta: Array) -> tuple[Array, Callable[[Array], Array]]:
        if self.kind == "nominal":
            score = np.insert(eta, self.reference, 0.0, axis=0)
        else:
            score = np.insert(-running_sums(eta), 0, 0.0, axis=0)
        mu = np.exp(score - score.max(0))
        mu /= mu.sum(0)

        def vjp(g: Array) -> Array:
            by_score: Array = mu * (g - (g * mu).sum(0))
            if self.kind == "nominal":
                return np.delete(by_score, self.reference, axis=0)
            return running_sums(by_score)[:-1]

        return mu, vjp

    def scores(self, by_eta: Array, block: Block) -> Array:
        """(size, n): each cluster's derivative by the coefficients, from that by eta (f - 1, q, n)."""
        x, r = block.designs["margins"], self.specific
        if not r:
            result: Array = np.einsum("pqn,qn->pn", x, by_eta[0])
            return result
        own: Array = np.einsum("rqn,aqn->ran", x[:r], by_eta).reshape(r * self.cuts, -1)
        shared: Array = np.einsum("pqn,qn->pn", x[r:], np.tensordot(self.slopes, by_eta, 1))
        return np.vstack([own, shared])


def _level(study: Study) -> tuple[Array, bool, tuple[float, float]]:
    """What `Margins.flat` needs to know of the rows."""
    design, blocks = study.designs["margins"], study.blocks
    constant, spanned = np.eye(len(design.kept))[0], True
    if design.names[0] != "Intercept":
        columns = [b.designs["margins"][:, b.observed] for b in blocks]
        constant = np.linalg.solve(
            np.sum([x @ x.T for x in columns], 0), np.sum([x.sum(1) for x in columns], 0)
        )
        spanned = all(np.allclose(constant @ x, 1) for x in columns)
    ends = [end for b in blocks if b.offset is not None for end in (b.offset.min(), b.offset.max())] or [0]
    return constant, spanned, (float(min(ends)), float(max(ends)))


def linear(coefficients: Array, x: Array) -> Array:
    """(k, q, n) predictors from coefficients (p, k, 1 or n) and columns (p, q, n)."""
    p, q, n = x.shape
    if coefficients.shape[-1] == 1:
        return np.asarray(np.dot(coefficients[..., 0].T, x.reshape(p, q * n))).reshape(-1, q, n)
    return np.asarray(np.einsum("pkn,pqn->kqn", coefficients, x))
