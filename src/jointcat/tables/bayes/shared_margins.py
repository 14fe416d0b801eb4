"""The posterior of tables that share their margins, each with a ratio of its own.

Each parameter in turn is the outermost variable of a nested integral, so that its density is exact
even where a zero cell ties it closely to the others.

The model is that of North's thesis, chapter 4; the nested quadrature is this package's own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jointcat.arrays import Array
from jointcat.errors import LimitError
from jointcat.estimate.bayes.quadrature import Integrals, Lines, OuterIntegral, Values, integrate
from jointcat.tables.bayes.cells import Guess, Margin, log_likelihood, margin_bounds, ratio_bounds
from jointcat.tables.bayes.marginal import Marginal, along, tabulate
from jointcat.tables.bayes.priors import ResolvedPrior

_CHUNK = 256
_DISAGREEMENT = 2e-3
"""Two log-integrals differ by less than this, 20 times their tolerance, unless one has missed some mass."""


@dataclass(frozen=True)
class TableSolution:
    """Marginal distributions in the order of the parameters, and what DIC and Bayes factors need.

    `means` has a row for each table: the means of mu1, mu2, tau and the cell 11. `draw(size, rng)` gives
    an array (parameters, size).
    """

    marginals: list[Marginal]
    log_evidence: float
    mean_log_likelihood: float
    means: Array
    draw: Callable[[int, np.random.Generator], Array]


@dataclass(frozen=True)
class SharedMargins:
    """K tables, `counts` (K, 4), with common margins. `fixed` is log tau where that is not estimated."""

    counts: Array
    prior: ResolvedPrior
    homogeneous: bool
    fixed: float | None = None

    def solve(self) -> TableSolution:
        """The distributions of the margins and then of each ratio."""
        first, found = tabulate(lambda x: self._first(x, averaged=True), self._first_line(), is_ratio=False)
        others = []
        if not self.homogeneous:
            turned = replace(self, counts=self.counts[:, [0, 2, 1, 3]], prior=self.prior.swapped())
            others.append(tabulate(turned._first, turned._first_line(), is_ratio=False))
        for k in range(len(self.counts) if self.fixed is None else 0):
            ahead = replace(self, counts=np.roll(self.counts, -k, 0))
            others.append(tabulate(ahead._ratio, ahead.ratio_line(), is_ratio=True))
        # The orders of integration share no nodes, so their agreement is a real check.
        if any(abs(other.log_total[0] - found.log_total[0]) > _DISAGREEMENT for _, other in others):
            raise LimitError(
                "The posterior could not be integrated accurately: the prior is too narrow, too rough or "
                "too far from the data. Use a smoother or wider prior."
            )
        mu1, mu2, *rest = found.means[:, 0]
        log_likelihoods, tau, both = np.reshape(rest, (-1, 3)).T
        means = np.c_[np.full_like(tau, mu1), np.full_like(tau, mu2), tau, both]
        marginals = [first, *(marginal for marginal, _ in others)]
        return TableSolution(
            marginals, found.log_total[0], log_likelihoods.sum(), means, Sampler(self, first)
        )

    def log_evidence(self) -> float:
        """The logarithm of the integral of prior times likelihood."""
        return float(along(self._first, self._first_line()).log_total[0])

    @cached_property
    def _pooled(self) -> Guess:
        return self._guess(self.counts.sum(0))

    @cached_property
    def _own(self) -> list[Guess]:
        return [self._guess(row) for row in self.counts] if len(self.counts) > 1 else [self._pooled]

    def _guess(self, counts: Array) -> Guess:
        if not self.homogeneous:
            return Guess.of(counts)
        guess = Guess.of((counts + counts[[0, 2, 1, 3]]) / 2)
        merge = np.array([[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1]])
        return Guess(guess.mean, merge @ guess.covariance @ merge.T)

    def _ratio_range(self) -> tuple[float, float]:
        return self.prior.ratio.limits if self.fixed is None else (self.fixed, self.fixed)

    def _first_line(self, log_tau: Array | None = None) -> Lines:
        """The first margin's logit, for each given ratio or over all that the prior allows."""
        low, high = self._ratio_range() if log_tau is None else (log_tau, log_tau)
        known = {} if log_tau is None else {2: log_tau}
        if self.fixed is not None:
            known = {2: np.array([self.fixed])}
        each, both = margin_bounds(low)[0], margin_bounds(high)[1]
        lower, upper = self.prior.first.limits
        least, most = self.prior.second.limits
        kinks: tuple[Array | float, ...] = (0.0,)
        if not self.homogeneous:
            # With an empty cell 00 the mass lies on a bound, which crosses mu1 = mu2 and the prior's end.
            kinks = () if log_tau is None else (both / 2, both - most)
        top = np.minimum(upper, np.minimum(each, both / 2 if self.homogeneous else both - least))
        return Lines(lower, top, *self._pooled.given(0, known), kinks)

    def _second_line(self, first: Array, log_tau: Array | None = None) -> Lines:
        low, high = self._ratio_range() if log_tau is None else (log_tau, log_tau)
        known = {0: first} if log_tau is None else {0: first, 2: log_tau}
        lower, upper = self.prior.second.limits
        top = np.minimum(upper, np.minimum(margin_bounds(low)[0], margin_bounds(high)[1] - first))
        # The bounds of tau bend where mu1 = mu2 and mu1 + mu2 = 1, and where they cross its prior's ends.
        kinks: tuple[Array, ...] = ()
        if self.fixed is None and (log_tau is None or self.prior.conditional or len(self.counts) > 1):
            least, most = self.prior.ratio.limits
            kinks = (first, -first)
            kinks += (margin_bounds(most)[0],) if 0 < most < 100 else ()
            kinks += (margin_bounds(least)[1] - first,) if -100 < least < 0 else ()
        return Lines(lower, top, *self._pooled.given(1, known), kinks)

    def ratio_line(self) -> Lines:
        """The range of the first table's log tau over all the margins that the prior allows."""
        first, second = self.prior.first.limits, self.prior.second.limits
        least, most = ratio_bounds(Margin.at(np.array(first[0])), Margin.at(np.array(second[0])))
        lower, upper = self.prior.ratio.limits
        kinks = (0.0, *self.prior.ratio.kinks)
        return Lines(max(lower, float(least)), min(upper, float(most)), *self._own[0].given(2, {}), kinks)

    def _log_margins(self, first: Margin, second: Margin) -> Array:
        return (
            self.prior.first.log_density(first) if self.homogeneous else self.prior.log_margins(first, second)
        )

    def over_ratio(
        self,
        k: int,
        first: Margin,
        second: Margin,
        averaged: bool = False,
        nested: OuterIntegral | None = None,
        *,
        curve: bool = False,
    ) -> Integrals:
        """Integrate table k's ratio out, at each pair of margins."""
        ratio, (lower, upper) = self.prior.ratio, ratio_bounds(first, second)

        def integrand(line: Array, y: Array) -> Values:
            logs = log_likelihood(self.counts[k], first[line, None], second[line, None], y)
            if self.prior.conditional:
                prior = ratio.log_truncated(y, lower[line, None], upper[line, None])
            else:
                prior = ratio.log_density(y)
            return logs + prior, [logs, np.exp(y)] if averaged else []

        known = {0: first.logit} if self.homogeneous else {0: first.logit, 1: second.logit}
        ends = np.maximum(lower, ratio.limits[0]), np.minimum(upper, ratio.limits[1])
        return integrate(
            integrand, Lines(*ends, *self._own[k].given(2, known), ratio.kinks), curve=curve, nested=nested
        )

    def _margins(
        self, first: Margin, second: Margin, averaged: bool, nested: OuterIntegral | None = None
    ) -> Values:
        """The posterior of the two logits."""
        logs, extras = self._log_margins(first, second), [first.value, second.value]
        # With several ratios, no one of their integrals tells how much a pair of margins matters.
        nested = replace(nested, offset=logs) if nested and len(self.counts) == 1 else None
        for k, counts in enumerate(self.counts):
            if self.fixed is None:
                found = self.over_ratio(k, first, second, averaged, nested)
                own, means = found.log_total, list(found.means)
            else:
                own = log_likelihood(counts, first, second, np.array(self.fixed))
                means = [own, np.full_like(own, np.exp(self.fixed))]
            logs = logs + own
            if averaged:
                extras += [*means, means[1] * first.value * second.value]
        return logs, extras if averaged else []

    def over_second(self, first: Array, averaged: bool = False, *, curve: bool = False) -> Integrals:
        """Integrate the second margin and the ratios out, at each logit of the first."""
        best = np.full(len(first), -np.inf)

        def integrand(line: Array, x: Array) -> Values:
            pair = Margin.at(np.repeat(first[line], x.shape[1])), Margin.at(x.ravel())
            logs, extras = self._margins(
                *pair, averaged, OuterIntegral(np.repeat(line, x.shape[1]), 0.0, best)
            )
            return logs.reshape(x.shape), [extra.reshape(x.shape) for extra in extras]

        return integrate(integrand, self._second_line(first), curve=curve)

    def _first(self, x: Array, averaged: bool = False) -> Values:
        if self.homogeneous:
            return self._margins(Margin.at(x), Margin.at(x), averaged)
        found = self.over_second(x, averaged)
        return found.log_total, list(found.means)

    def _at_ratio(self, first: Margin, second: Margin, log_tau: Array) -> Array:
        """The posterior where the first table has this ratio, less any factor in that ratio alone."""
        logs = self._log_margins(first, second) + log_likelihood(self.counts[0], first, second, log_tau)
        if self.prior.conditional:
            logs += self.prior.ratio.log_truncated(log_tau, *ratio_bounds(first, second))
        if len(self.counts) > 1:
            pair = [Margin.at(x.ravel()) for x in np.broadcast_arrays(first.logit, second.logit)]
            for k in range(1, len(self.counts)):
                logs += self.over_ratio(k, pair[0], pair[1]).log_total.reshape(logs.shape)
        return logs

    def second_given(
        self, first: Array, log_tau: Array, nested: OuterIntegral | None = None, *, curve: bool = False
    ) -> Integrals:
        """Integrate the second margin out, at each first logit and ratio."""
        margin = Margin.at(first)

        def integrand(line: Array, x: Array) -> Values:
            return self._at_ratio(margin[line, None], Margin.at(x), log_tau[line, None]), []

        return integrate(integrand, self._second_line(first, log_tau), curve=curve, nested=nested)

    def first_given(self, log_tau: Array, *, curve: bool = False) -> Integrals:
        """Integrate both margins out, at each ratio of the first table."""
        best = np.full(len(log_tau), -np.inf)

        def integrand(line: Array, x: Array) -> Values:
            if self.homogeneous:
                margin = Margin.at(x)
                return self._at_ratio(margin, margin, log_tau[line, None]), []
            outer = np.repeat(line, x.shape[1])
            found = self.second_given(x.ravel(), log_tau[outer], OuterIntegral(outer, 0.0, best))
            return found.log_total.reshape(x.shape), []

        return integrate(integrand, self._first_line(log_tau), curve=curve)

    def _ratio(self, y: Array) -> Values:
        step = _CHUNK if len(self.counts) == 1 else 8
        totals = [self.first_given(y[i : i + step]).log_total for i in range(0, len(y), step)]
        return np.concatenate(totals) + (0 if self.prior.conditional else self.prior.ratio.log_density(y)), []


@dataclass(frozen=True)
class Sampler:
    """Independent draws: each parameter by inverting its distribution given those before it."""

    block: SharedMargins
    first: Marginal

    def __call__(self, size: int, rng: np.random.Generator) -> Array:
        return np.hstack([self._some(min(_CHUNK, size - i), rng) for i in range(0, size, _CHUNK)])

    def _some(self, size: int, rng: np.random.Generator) -> Array:
        block, lines = self.block, np.arange(size)
        first = second = Margin.at(self.first._invert(rng.random(size)))
        rows = [first.value]
        if not block.homogeneous:
            second = Margin.at(block.over_second(first.logit, curve=True).invert(lines, rng.random(size)))
            rows.append(second.value)
        for k in range(len(block.counts) if block.fixed is None else 0):
            rows.append(
                np.exp(block.over_ratio(k, first, second, curve=True).invert(lines, rng.random(size)))
            )
        return np.array(rows)
