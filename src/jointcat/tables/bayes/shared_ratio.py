"""Strata with margins of their own and one ratio.

Given tau the strata are independent, but for the factor that renormalises tau's prior on the
intersection of their ranges. That factor, and the margins, are averaged over fixed Sobol points.

The model is that of North's thesis, chapter 4; the way to integrate it is this package's own.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from jointcat.arrays import Array
from jointcat.estimate.bayes.quadrature import Lines, Values
from jointcat.tables.bayes.cells import Margin, log_likelihood, ratio_bounds
from jointcat.tables.bayes.marginal import along, from_points, tabulate
from jointcat.tables.bayes.priors import ResolvedPrior
from jointcat.tables.bayes.shared_margins import SharedMargins, TableSolution

_TOLERANCE = 2e-4
"""Looser than elsewhere, as the averages over Sobol points have an error of their own."""
_PER_NODE = 512
_RATIOS = 1024
_PER_RATIO = 32
_CHUNK = 32

Pair = tuple[Margin, Margin]


@dataclass(frozen=True)
class SharedRatio:
    """K tables, `counts` (K, 4), that share tau only."""

    counts: Array
    prior: ResolvedPrior
    homogeneous: bool

    def solve(self) -> TableSolution:
        """The distributions of each stratum's margins and then of the ratio."""
        ratio, found = tabulate(self._ratio, self._line(), is_ratio=True, tolerance=_TOLERANCE)
        uniforms = self._sobol(_RATIOS * _PER_RATIO)
        uniforms = uniforms[np.argsort(uniforms[:, 0])].reshape(_RATIOS, _PER_RATIO, -1)
        # Ratios spaced evenly in an angle reach far into the tails; their weights make up for it.
        angle = np.pi * (np.arange(_RATIOS) + 0.5) / _RATIOS
        y = ratio._invert((1 - np.cos(angle)) / 2)
        parts = [self._given(y[i : i + _CHUNK], uniforms[i : i + _CHUNK]) for i in range(0, _RATIOS, _CHUNK)]
        logs, logits = np.vstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])
        logs += np.log(np.sin(angle) / np.interp(y, ratio._grid, ratio._density))[:, None]
        weights, logits = special.softmax(logs.ravel()), logits.reshape(len(logits), -1)
        y = np.repeat(y, _PER_RATIO)
        fit, means = 0.0, []
        for counts, (a, b) in zip(self.counts, self._pairs(logits), strict=True):
            fit += weights @ log_likelihood(counts, a, b, y)
            means.append(np.array([a.value, b.value, np.exp(y), np.exp(y + a.log + b.log)]) @ weights)
        marginals = [*(from_points(x, weights) for x in logits), ratio]
        points = Points(np.vstack([special.expit(logits), np.exp(y)]), weights)
        return TableSolution(marginals, found.log_total[0], fit, np.array(means), points)

    def log_evidence(self) -> float:
        """The logarithm of the integral of prior times likelihood."""
        return float(along(self._ratio, self._line(), _TOLERANCE).log_total[0])

    @cached_property
    def _blocks(self) -> list[SharedMargins]:
        prior = replace(self.prior, conditional=False)
        return [SharedMargins(row[None], prior, self.homogeneous) for row in self.counts]

    @cached_property
    def _node_uniforms(self) -> Array:
        return self._sobol(_PER_NODE)

    def _sobol(self, size: int) -> Array:
        from scipy.stats import qmc

        points: Array = qmc.Sobol(1 + len(self.counts) * (1 if self.homogeneous else 2), rng=0).random(size)
        return points

    def _line(self) -> Lines:
        lines = [block.ratio_line() for block in self._blocks]
        precision = np.array([line.reach**-2 for line in lines])
        centre = precision @ np.array([line.centre for line in lines]) / precision.sum()
        return replace(lines[0], centre=centre, reach=precision.sum() ** -0.5)

    def _pairs(self, logits: Array) -> list[Pair]:
        margins = [Margin.at(x) for x in logits]
        return (
            [(m, m) for m in margins]
            if self.homogeneous
            else list(zip(margins[::2], margins[1::2], strict=True))
        )

    def _ratio(self, y: Array) -> Values:
        if not self.prior.conditional:
            return sum(
                (block.first_given(y).log_total for block in self._blocks), self.prior.ratio.log_density(y)
            ), []
        logs = [
            self._given(y[i : i + _CHUNK], self._node_uniforms[None])[0] for i in range(0, len(y), _CHUNK)
        ]
        return special.logsumexp(np.vstack(logs), 1) - np.log(_PER_NODE), []

    def _given(self, y: Array, uniforms: Array) -> tuple[Array, Array]:
        """For R ratios and S points each: log-weights (R, S) and the logits of the margins (M, R, S)."""
        shape = len(y), uniforms.shape[1]
        columns = iter(
            np.broadcast_to(uniforms, (*shape, uniforms.shape[2])).reshape(-1, uniforms.shape[2]).T[1:]
        )
        line, logits, logs = np.repeat(np.arange(len(y)), shape[1]), [], np.zeros(len(y))
        for block in self._blocks:
            found = block.first_given(y, curve=True)
            logs += found.log_total
            logits.append(found.invert(line, next(columns)))
            if not self.homogeneous:
                logits.append(
                    block.second_given(logits[-1], y[line], curve=True).invert(
                        np.arange(len(line)), next(columns)
                    )
                )
        if self.prior.conditional:
            lower, upper = zip(*(ratio_bounds(*pair) for pair in self._pairs(np.array(logits))), strict=True)
            prior = self.prior.ratio.log_truncated(y[line], np.max(lower, 0), np.min(upper, 0))
        else:
            prior = self.prior.ratio.log_density(y[line])
        return (logs[line] + prior).reshape(shape), np.reshape(logits, (-1, *shape))


@dataclass(frozen=True)
class Points:
    """Draws with replacement from weighted points (parameters, N)."""

    values: Array
    weights: Array

    def __call__(self, size: int, rng: np.random.Generator) -> Array:
        return self.values[:, rng.choice(len(self.weights), size, p=self.weights)]
