"""The kernels of normal scores that are cut where the cumulative margins say."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.model.kernel import Condition, Density, Kernel, Values
from jointcat.model.kernels import normal
from jointcat.model.kernels.filtering import SharedEffects, Shifted
from jointcat.model.kernels.mixture import product_counts, product_density
from jointcat.model.kernels.nested import nested_box, nested_counts
from jointcat.model.kernels.two_factor import two_factor_box, two_factor_counts
from jointcat.model.margins import Margins

LARGEST_LOAD = 20.0


class Exchangeable(Kernel):
    """The full likelihood: a rectangle for pairs, and one integral for more units."""

    _takes_counts = True

    def __init__(self, largest: int) -> None:
        self.largest, self.width, self.nodes = largest, 2, 25 if largest > 2 else 4

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        (q, n), count = mu.shape[1:], block.columns.get("count")
        if q == 1 and count is None:
            return Density(*product_density(mu, seen), {"rho": np.zeros((1, 1, n))})
        low, high, vjp = normal.score_limits(mu, seen)
        rho = np.broadcast_to(values["rho"][0, 0], n)
        if q == 2 and count is None:
            box = normal.pair_box(low, high, rho)
        else:
            box = normal.exchangeable_box(low, high, rho.clip(0), count)
        return Density(box.logp, vjp(box.by_low, box.by_high), {"rho": box.by_rho[None, None]})

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        text = (
            "rho = 0 (the full likelihood of more than two units has no negative rho; the pairwise one has)"
        )
        return [Condition(values["rho"][0], lambda _: text)] if max(self.largest, mu.shape[1]) > 2 else []

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        rho, noise = values["rho"][0, 0], rng.standard_normal(mu.shape[1:])
        scores = np.sqrt(np.abs(rho)) * rng.standard_normal(mu.shape[2]) + np.sqrt(1 - np.abs(rho)) * noise
        scores[1:] *= np.where(rho < 0, -1, 1)
        return normal.levels_of(scores, mu)

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        rho, cut = values["rho"][0, 0], normal.cut_points(mu)[level]
        load = np.sqrt(np.abs(rho)) * np.where((rho < 0) & (np.arange(len(cut))[:, None] > 0), -1, 1)
        s = np.sqrt(1 - np.abs(rho))
        # The step resolves the narrowest feature: a count's probability as the common factor moves.
        step = 0.7 / np.sqrt(1 + len(cut) * np.max(np.abs(rho) / s**2))
        counts = np.zeros((len(cut) + 1, cut.shape[1]))
        for u in np.arange(-8.5, 8.5, step):
            counts += np.exp(-u * u / 2) * product_counts(special.ndtr((load * u - cut) / s))
        result: Array = counts * step / np.sqrt(2 * np.pi)
        return result


class OneFactor(Exchangeable, SharedEffects):
    """Among more than two units the correlation is never negative, so a common factor explains it."""

    def shifted(
        self, margins: Margins, eta: Array, values: Values, block: Block, cluster: Array, frame: pd.DataFrame
    ) -> Shifted:
        rho = np.broadcast_to(values["rho"][0], block.y.shape).clip(0)
        cuts = normal.cut_points(margins.probabilities(eta)[0])[1:-1] / np.sqrt(1 - rho)
        scores = replace(margins, kind="cumulative", link="probit")
        return Shifted(scores, cuts, [(cluster, np.sqrt(rho / (1 - rho))[None])])


class Pairwise(Kernel):
    """The sum of the log-probabilities of all pairs; a lone response adds its own."""

    composite = True

    def __init__(self, largest: int, units: int, correlation: str, step: float | None = None) -> None:
        self.correlation, self.step, self.width, self.nodes = correlation, step, largest, 4
        self.index = np.zeros((1, 1), int)
        if correlation == "unstructured":
            upper = np.triu_indices(units, 1)
            self.index = np.zeros([units] * 2, int)
            self.index[upper] = self.index.T[upper] = np.arange(len(upper[0]))

    def _rho(self, values: Values, a: Array, b: Array, cluster: Array) -> tuple[Array, Array, Array]:
        """The correlation at `_places` a and b, which parameter it comes from, and its derivative by that."""
        rho = values["rho"][:, 0]
        which = self.index[a, b] if self.correlation == "unstructured" else np.zeros(np.shape(a + b), int)
        base = rho[which, np.minimum(cluster, rho.shape[1] - 1)]
        lag = np.where(a == b, 1, np.abs(a - b)) if self.correlation == "ar1" else np.ones_like(which)
        return base**lag, which, lag * base ** (lag - 1)

    def _places(self, block: Block) -> Array:
        """(q, n) the units' codes, or their times in steps."""
        return block.columns["time"] / self.step if self.step else block.unit

    def _matrix(self, values: Values, block: Block) -> Array:
        """(n, q, q), with padding uncorrelated."""
        unit, present = self._places(block).T, block.present.T
        rho = self._rho(values, unit[:, :, None], unit[:, None], np.arange(len(unit))[:, None, None])[0]
        return np.where(
            np.eye(unit.shape[1], dtype=bool), 1.0, rho * (present[:, :, None] & present[:, None])
        )

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        q, n = mu.shape[1:]
        low, high, vjp = normal.score_limits(mu, seen)
        answered = block.present & ~seen.all(0)
        first, second = np.triu_indices(q, 1)
        pair, cluster = np.nonzero(answered[first] & answered[second])
        k = np.stack([first[pair], second[pair]])
        a, b = self._places(block)[k, cluster]
        rho, which, slope = self._rho(values, a, b, cluster)
        box = normal.pair_box(low[k, cluster], high[k, cluster], rho)

        def summed(row: Array, terms: Array, rows: int) -> Array:
            return np.bincount((row * n + cluster).ravel(), terms.ravel(), rows * n).reshape(rows, n)

        (logp, by_lone), alone = product_density(mu, seen), answered.sum(0) < 2
        by_mu = vjp(summed(k, box.by_low, q), summed(k, box.by_high, q)) + alone * by_lone
        by_rho = summed(which, box.by_rho * slope, len(values["rho"]))
        return Density(np.bincount(cluster, box.logp, n) + alone * logp, by_mu, {"rho": by_rho[:, None]})

    def log_probability(self, mu: Array, values: Values, seen: Array, block: Block) -> Array:
        if (block.present & ~seen.all(0)).sum(0).max() <= 2:
            return self.density(mu, values, seen, block).logp
        low, high, _ = normal.score_limits(mu, seen)
        return normal.general_box(low, high, self._matrix(values, block))

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        rho = values["rho"][:, 0]
        if self.correlation == "ar1":
            return []
        if self.correlation == "exchangeable":
            smallest = 1 + (block.present.sum(0) - 1) * rho[0]
        else:
            matrix = np.where(np.eye(len(self.index), dtype=bool), 1.0, rho.T[:, self.index])
            smallest = np.linalg.eigvalsh(np.nan_to_num(matrix))[:, 0]
        return [Condition(smallest[None], lambda _: "the correlation matrix is singular")]

    def _root(self, values: Values, block: Block) -> Array:
        matrix = self._matrix(values, block)
        return np.linalg.cholesky(matrix + tol.RIDGE * np.eye(matrix.shape[1]))

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        scores = np.einsum("nkj,jn->kn", self._root(values, block), rng.standard_normal(mu.shape[1:]))
        return normal.levels_of(scores, mu)

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        cut = normal.cut_points(mu)[level]
        noise = special.ndtri(normal.sobol(len(cut), 16))
        numbers = [
            (root @ noise > c[:, None]).sum(0)
            for root, c in zip(self._root(values, block), cut.T, strict=True)
        ]
        result: Array = np.array([np.bincount(x, minlength=len(cut) + 1) for x in numbers]).T / noise.shape[1]
        return result


class Nested(Kernel):
    """A factor for the cluster and one for each of its groups."""

    width, nodes, error = 8, 40, 1e-7

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        low, high, vjp = normal.score_limits(mu, seen)
        n = low.shape[1]
        logp, by_low, by_high, by_rho = found = (
            np.empty(n),
            np.empty_like(low),
            np.empty_like(low),
            np.empty((2, n)),
        )
        for own, rho, rho_group in self._settings(values, n):
            box = nested_box(
                low[:, own], high[:, own], block.present[:, own], block.linked[:, own], rho, rho_group
            )
            for whole, part in zip(found, box, strict=True):
                whole[..., own] = part
        return Density(logp, vjp(by_low, by_high), {"rho": by_rho[:1, None], "rho_group": by_rho[1:, None]})

    @staticmethod
    def _settings(values: Values, n: int) -> list[tuple[Array, float, float]]:
        """The clusters that share each pair of correlations, as they share their grids too."""
        pairs = np.stack([values["rho"][0, 0], values["rho_group"][0, 0]]).clip(0)
        distinct, code = np.unique(pairs, axis=1, return_inverse=True)
        return [(np.broadcast_to(code.ravel() == i, n), a, b) for i, (a, b) in enumerate(distinct.T)]

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        return [Condition(values["rho_group"][0] - values["rho"][0], lambda _: "rho_group = rho")]

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        rho, rho_group = values["rho"][0, 0], values["rho_group"][0, 0]
        group = np.cumsum(np.vstack([np.zeros_like(block.present[:1]), ~block.linked]), axis=0)
        by_group, noise = rng.standard_normal((2, *group.shape))
        scores = np.sqrt(rho) * rng.standard_normal(group.shape[1]) + np.sqrt(1 - rho_group) * noise
        scores += np.sqrt(np.maximum(rho_group - rho, 0)) * np.take_along_axis(by_group, group, 0)
        return normal.levels_of(scores, mu)

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        cut = normal.cut_points(mu)[level]
        counts = np.empty((len(cut) + 1, cut.shape[1]))
        for own, rho, rho_group in self._settings(values, cut.shape[1]):
            counts[:, own] = nested_counts(cut[:, own], block.linked[:, own], rho, rho_group)
        return counts


class Slope(Kernel):
    """A random line in time, plus noise. Time is counted from `origin`, in steps of `unit`."""

    width, nodes, error = 16, 200, 1e-6

    def __init__(self, origin: float, unit: float) -> None:
        self.origin, self.unit = origin, unit

    def _root(self, values: Values) -> tuple[Array, Callable[[Array], Values]]:
        """(3, 1, 1 or n) the lower triangle of a root of the line's covariance, and its vector-Jacobian product."""
        if "root" in values:
            return values["root"], lambda by: {"root": by}
        level, slope, r = (values[name] for name in ("sd_intercept", "sd_slope", "correlation"))
        rest = np.sqrt((1 - r) * (1 + r))

        def vjp(by: Array) -> Values:
            by_r = (by[1] - by[2] * r / rest) * slope
            return {"sd_intercept": by[:1], "sd_slope": by[1] * r + by[2] * rest, "correlation": by_r}

        return np.concatenate([level, r * slope, rest * slope]), vjp

    def _loads(self, values: Values, block: Block) -> tuple[Array, Array]:
        """(2, q, n) the loadings on two independent factors, and the times (q, n)."""
        t = (block.columns["time"] - self.origin) / self.unit * block.present
        level, along, across = self._root(values)[0]
        return np.stack([level * block.present + along * t, across * t]), t

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        low, high, vjp = normal.score_limits(mu, seen)
        loads, t = self._loads(values, block)
        spread, answered = np.sqrt(1 + (loads**2).sum(0)), ~seen.all(0)
        box = two_factor_box(low * spread, high * spread, loads * answered, block.memory)
        by_first, by_second = (
            box.by_loads * answered + (box.by_low * low + box.by_high * high) * loads / spread
        )
        by_values = self._root(values)[1](np.stack([by_first * block.present, by_first * t, by_second * t]))
        return Density(box.logp, vjp(box.by_low * spread, box.by_high * spread), by_values)

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        room = 1 - np.linalg.norm(self._loads(values, block)[0], axis=0) / LARGEST_LOAD
        return [Condition(room, lambda _: f"the lines vary {LARGEST_LOAD:g} times as much as the noise")]

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        loads = self._loads(values, block)[0]
        scores = (loads * rng.standard_normal((2, 1, mu.shape[2]))).sum(0) + rng.standard_normal(mu.shape[1:])
        return normal.levels_of(scores / np.sqrt(1 + (loads**2).sum(0)), mu)

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        loads = self._loads(values, block)[0]
        return two_factor_counts(normal.cut_points(mu)[level] * np.sqrt(1 + (loads**2).sum(0)), loads)
