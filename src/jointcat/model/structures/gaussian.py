"""Gaussian association: correlated normal scores, cut where the cumulative margins say."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import special

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.specification import Needs
from jointcat.errors import LimitError, ModelError, listing
from jointcat.model.kernels import normal
from jointcat.model.kernels.mixture import product_counts
from jointcat.model.structure import Condition, Density, Kernel, Shape, Slot, Structure, Values
from jointcat.model.structures.independent import Product

CORRELATIONS = ("exchangeable", "ar1", "unstructured")
MAX_PAIRS = 10_000_000
MAX_UNSTRUCTURED = 28
_HIGHEST = 0.99999


@dataclass(frozen=True)
class Gaussian(Structure):
    """`gaussian`, `gaussian-ar1`, `gaussian-unstructured`: latent normal scores with correlation `rho`.

    The exchangeable model has a full likelihood unless `likelihood="pairwise"`; the others are pairwise.
    `rho` takes a formula of cluster-level covariates.
    """

    correlation: str = "exchangeable"
    rho: str | None = None
    likelihood: str | None = None

    def __post_init__(self) -> None:
        if self.correlation not in CORRELATIONS:
            raise ModelError(f"The correlation is one of {listing(CORRELATIONS)}, not {self.correlation!r}.")
        if self.likelihood not in (None, "pairwise", "full"):
            raise ModelError(f"likelihood is 'full' or 'pairwise', not {self.likelihood!r}.")
        if self.likelihood == "full" and self.correlation != "exchangeable":
            raise ModelError(f"The {self.correlation} Gaussian model has a pairwise likelihood only.")

    @property
    def pairwise(self) -> bool:
        """Whether the likelihood is a sum over pairs."""
        return self.likelihood == "pairwise" or self.correlation != "exchangeable"

    @property
    def code(self) -> str:
        variant = self.correlation if self.correlation != "exchangeable" else "pairwise" * self.pairwise
        return self._label(f"gaussian-{variant}".rstrip("-"), "correlation", "likelihood")

    @property
    def formulas(self) -> dict[str, str]:
        return self._given("rho")

    @property
    def needs(self) -> Needs:
        named = self.correlation != "exchangeable"
        return Needs(ordered=self.correlation == "ar1", positions=named, ordinal=True, formulas=self.formulas)

    def slots(self, shape: Shape) -> list[Slot]:
        tags = [""]
        if self.correlation == "unstructured" and len(shape.positions) > 2:
            if shape.units is None:
                raise ModelError("Unstructured correlations belong to named units: give unit= (--unit).")
            if len(shape.units) > MAX_UNSTRUCTURED:
                raise LimitError(
                    f"Unstructured correlations take {MAX_UNSTRUCTURED} units at most, and there are "
                    f"{len(shape.units)}. Use gaussian or gaussian-ar1."
                )
            tags = [f"{a},{b}" for a, b in combinations(shape.units, 2)]
        # With covariates, the kernel's condition keeps rho from falling below 0.
        lowest = -_HIGHEST if self.pairwise or self.rho or shape.largest == 2 else 0
        return [Slot("rho", tags, 0, "atanh", (lowest, _HIGHEST), linked=True, null=0, source=self.rho)]

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        if not self.pairwise:
            return _Exchangeable(shape)
        if (pairs := shape.distinct * shape.largest * (shape.largest - 1) // 2) > MAX_PAIRS:
            raise LimitError(
                f"The pairwise likelihood would have {pairs:,} pairs, and the limit is {MAX_PAIRS:,}. "
                "Use gaussian, odds-ratio or M."
            )
        return _Pairwise(shape, self.correlation)

    def starts(self, shape: Shape) -> list[Values]:
        return [{"rho": np.array([0.4])}] + [{"rho": np.array([-0.4])}] * (self.correlation == "ar1")

    def special_case(self) -> Structure | None:
        exchangeable = replace(self, correlation="exchangeable", likelihood="pairwise")
        return exchangeable if self.correlation == "unstructured" else None

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        units = f"units {tag}" if tag else "neighbouring units" if self.correlation == "ar1" else "two units"
        return f"The hidden continuous scores of {units} in a cluster have correlation {value:.3f}."


def _cuts(mu: Array) -> Array:
    """(f + 1, q, n) the scores' cut points, from whichever tail is smaller."""
    below, above = np.cumsum(mu[:-1], axis=0), np.cumsum(mu[:0:-1], axis=0)[::-1]
    z = np.maximum(special.ndtri(np.maximum(np.minimum(below, above), 0)), -normal.FAR)
    far = np.full_like(z[:1], normal.FAR)
    return np.concatenate([-far, np.where(below < above, z, -z), far])


def _limits(mu: Array, seen: Array) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
    """The scores' limits (q, n), and the way from derivatives by them to the derivative by mu."""
    cuts, level = _cuts(mu), np.arange(len(mu))[:, None, None]
    first, after = seen.argmax(0), len(mu) - seen[::-1].argmax(0)
    low, high = (np.take_along_axis(cuts, i[None], axis=0)[0] for i in (first, after))

    def pull(by_low: Array, by_high: Array) -> Array:
        by_mu = np.zeros_like(mu)
        for z, by_z, cut in ((low, by_low, first), (high, by_high, after)):
            inside = np.abs(z) < 37
            by_mu += (level < cut) * (inside * by_z * np.exp(inside * z * z / 2) * np.sqrt(2 * np.pi))
        return by_mu

    return low, high, pull


class _Exchangeable(Kernel):
    """The full likelihood: a rectangle for pairs, and one integral for more units."""

    def __init__(self, shape: Shape) -> None:
        self.largest, self.width = shape.largest, 2

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        q, n = mu.shape[1:]
        if q == 1:
            return Product().density(mu, values, seen, block)._replace(by_values={"rho": np.zeros((1, 1, n))})
        low, high, pull = _limits(mu, seen)
        rho = np.broadcast_to(values["rho"][0, 0], n)
        box = normal.pair_box(low, high, rho) if q == 2 else normal.exchangeable_box(low, high, rho.clip(0))
        return Density(box.logp, pull(box.by_low, box.by_high), {"rho": box.by_rho[None, None]})

    def conditions(self, mu: Array, values: Values, block: Block) -> list[Condition]:
        text = (
            "rho = 0 (the full likelihood of more than two units has no negative rho; the pairwise one has)"
        )
        return [Condition(values["rho"][0], lambda _: text)] * (max(self.largest, mu.shape[1]) > 2)

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        rho, noise = values["rho"][0, 0], rng.standard_normal(mu.shape[1:])
        scores = np.sqrt(np.abs(rho)) * rng.standard_normal(mu.shape[2]) + np.sqrt(1 - np.abs(rho)) * noise
        scores[1:] *= np.where(rho < 0, -1, 1)
        result: Array = (scores > _cuts(mu)[1:-1]).sum(0)
        return result

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        rho, cut = values["rho"][0, 0], _cuts(mu)[level]
        load = np.sqrt(np.abs(rho)) * np.where((rho < 0) & (np.arange(len(cut))[:, None] > 0), -1, 1)
        s = np.sqrt(1 - np.abs(rho))
        # The step resolves the narrowest feature: a count's probability as the common factor moves.
        step = 0.7 / np.sqrt(1 + len(cut) * np.max(np.abs(rho) / s**2))
        counts = np.zeros((len(cut) + 1, cut.shape[1]))
        for u in np.arange(-8.5, 8.5, step):
            counts += np.exp(-u * u / 2) * product_counts(special.ndtr((load * u - cut) / s))
        result: Array = counts * step / np.sqrt(2 * np.pi)
        return result


class _Pairwise(Kernel):
    """The sum of the log-probabilities of all pairs; a lone response adds its own."""

    composite = True

    def __init__(self, shape: Shape, correlation: str) -> None:
        self.correlation, self.width = correlation, shape.largest
        self.index = np.zeros((1, 1), int)
        if correlation == "unstructured":
            upper = np.triu_indices(len(shape.positions), 1)
            self.index = np.zeros([len(shape.positions)] * 2, int)
            self.index[upper] = self.index.T[upper] = np.arange(len(upper[0]))

    def _rho(self, values: Values, a: Array, b: Array, cluster: Array) -> tuple[Array, Array, Array]:
        """The correlation of units a and b, which parameter it comes from, and its derivative by that."""
        rho = values["rho"][:, 0]
        which = self.index[a, b] if self.correlation == "unstructured" else np.zeros_like(a + b)
        base = rho[which, np.minimum(cluster, rho.shape[1] - 1)]
        lag = np.maximum(np.abs(a - b), 1) if self.correlation == "ar1" else np.ones_like(which)
        return base**lag, which, lag * base ** (lag - 1)

    def _matrix(self, values: Values, block: Block) -> Array:
        """(n, q, q), with padding uncorrelated."""
        unit, present = block.unit.T, block.present.T
        rho = self._rho(values, unit[:, :, None], unit[:, None], np.arange(len(unit))[:, None, None])[0]
        return np.where(
            np.eye(unit.shape[1], dtype=bool), 1.0, rho * (present[:, :, None] & present[:, None])
        )

    def density(self, mu: Array, values: Values, seen: Array, block: Block) -> Density:
        q, n = mu.shape[1:]
        low, high, pull = _limits(mu, seen)
        told = block.present & ~seen.all(0)
        first, second = np.triu_indices(q, 1)
        pair, cluster = np.nonzero(told[first] & told[second])
        k = np.stack([first[pair], second[pair]])
        rho, which, slope = self._rho(values, block.unit[k[0], cluster], block.unit[k[1], cluster], cluster)
        box = normal.pair_box(low[k, cluster], high[k, cluster], rho)

        def summed(row: Array, terms: Array, rows: int) -> Array:
            return np.bincount((row * n + cluster).ravel(), terms.ravel(), rows * n).reshape(rows, n)

        lone, alone = Product().density(mu, values, seen, block), told.sum(0) < 2
        by_mu = pull(summed(k, box.by_low, q), summed(k, box.by_high, q)) + alone * lone.by_mu
        by_rho = summed(which, box.by_rho * slope, len(values["rho"]))
        return Density(np.bincount(cluster, box.logp, n) + alone * lone.logp, by_mu, {"rho": by_rho[:, None]})

    def log_probability(self, mu: Array, values: Values, seen: Array, block: Block) -> Array:
        if (block.present & ~seen.all(0)).sum(0).max() <= 2:
            return self.density(mu, values, seen, block).logp
        low, high, _ = _limits(mu, seen)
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
        return np.linalg.cholesky(matrix + 1e-10 * np.eye(matrix.shape[1]))

    def draw(self, mu: Array, values: Values, block: Block, rng: np.random.Generator) -> Array:
        scores = np.einsum("nkj,jn->kn", self._root(values, block), rng.standard_normal(mu.shape[1:]))
        result: Array = (scores > _cuts(mu)[1:-1]).sum(0)
        return result

    def counts(self, mu: Array, values: Values, block: Block, level: int) -> Array:
        cut = _cuts(mu)[level]
        noise = special.ndtri(normal.sobol(len(cut), 16))
        numbers = [
            (root @ noise > c[:, None]).sum(0)
            for root, c in zip(self._root(values, block), cut.T, strict=True)
        ]
        result: Array = np.array([np.bincount(x, minlength=len(cut) + 1) for x in numbers]).T / noise.shape[1]
        return result
