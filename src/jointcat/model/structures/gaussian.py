"""Gaussian association: correlated normal scores, cut where the cumulative margins say."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Literal

import numpy as np

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.specification import Needs
from jointcat.errors import LimitError, ModelError, listing
from jointcat.model.kernel import Kernel, Values
from jointcat.model.kernels import gaussian as kernels
from jointcat.model.shape import Shape
from jointcat.model.structure import Candidate, Recoding, Slot, Structure

CORRELATIONS = ("exchangeable", "ar1", "unstructured", "nested", "slope")
MAX_PAIRS = 10_000_000
MAX_UNSTRUCTURED = 28
_HIGHEST = 0.99999
_FIRST_ROOT = np.array([1.35, 0, 0.6])
"""Where the search for a random line starts, with the times standardised."""


@dataclass(frozen=True)
class Gaussian(Structure):
    """Correlated normal scores, cut where the cumulative margins say.

    Parameters
    ----------
    correlation : {"exchangeable", "ar1", "unstructured", "nested", "slope"}
        One `rho` for all pairs (`gaussian`); `rho` to the power of the lag, which with ``time=`` counts
        median gaps; one for each pair of units;
        `rho` between groups and `rho_group` within them; or a random line in time, with `sd_intercept`,
        `sd_slope` and their `correlation`. The codes read `gaussian-ar1`, `gaussian-nested` and so on.
    rho : str, optional
        A formula of cluster-level covariates for `rho`, except under "nested" and "slope".
    likelihood : {"full", "pairwise"}, optional
        "ar1" and "unstructured" are pairwise, and "nested" and "slope" full. The exchangeable model is full
        unless asked (`gaussian-pairwise`).

    Examples
    --------
    >>> import jointcat as jc
    >>> jc.Gaussian("nested").code
    'gaussian-nested'
    """

    correlation: Literal["exchangeable", "ar1", "unstructured", "nested", "slope"] = "exchangeable"
    rho: str | None = None
    likelihood: Literal["full", "pairwise"] | None = None
    _clock: tuple[float, float] = field(default=(0.0, 1.0), repr=False, kw_only=True)
    """The origin and the unit of time in which the line is stated."""

    def __post_init__(self) -> None:
        if self.correlation not in CORRELATIONS:
            raise ModelError(f"The correlation is one of {listing(CORRELATIONS)}, not {self.correlation!r}.")
        if self.likelihood not in (None, "pairwise", "full"):
            raise ModelError(f"likelihood is 'full' or 'pairwise', not {self.likelihood!r}.")
        if self.likelihood not in (None, kind := "pairwise" if self.pairwise else "full"):
            raise ModelError(f"The {self.correlation} Gaussian model has a {kind} likelihood only.")
        if self.rho is not None and self.correlation in ("nested", "slope"):
            raise ModelError(
                f"gaussian-{self.correlation} takes no covariates on its correlations. LM-odds does."
            )

    @property
    def pairwise(self) -> bool:
        """Whether the likelihood is a sum over pairs."""
        if self.correlation == "exchangeable":
            return self.likelihood == "pairwise"
        return self.correlation in ("ar1", "unstructured")

    @property
    def code(self) -> str:
        code = f"gaussian-{self.correlation}"
        if self.correlation == "exchangeable":
            code = "gaussian-pairwise" if self.pairwise else "gaussian"
        return self._label(code, "correlation", "likelihood", "_clock")

    @property
    def name(self) -> str:
        names = {
            "nested": "normal scores correlated within and between groups",
            "slope": "a random line in time",
        }
        return names.get(self.correlation, "correlated normal scores")

    @property
    def formulas(self) -> dict[str, str]:
        return self._given("rho")

    @property
    def needs(self) -> Needs:
        return Needs(
            ordered=self.correlation == "ar1",
            positions=self.correlation in ("ar1", "unstructured"),
            real_time=self.correlation == "ar1",
            timed=self.correlation == "slope",
            ordinal=True,
            formulas=self.formulas,
        )

    @classmethod
    def spellings(cls) -> dict[str, Callable[..., Structure]]:
        return {
            "gaussian": cls,
            "gaussian-pairwise": lambda: cls(likelihood="pairwise"),
            f"gaussian-({'|'.join(CORRELATIONS)})": cls,
        }

    @classmethod
    def candidates(cls, shape: Shape) -> Iterator[Candidate]:
        if shape.ordinal and shape.largest > 1:
            yield Candidate("gaussian")
            if shape.groups > 1 and shape.longest > 1:
                yield Candidate("gaussian-nested")
            if shape.sequence:
                yield Candidate("gaussian-slope", ("gaussian", "odds-ratio"))

    def contains(self, other: Structure, shape: Shape) -> bool:
        if not isinstance(other, Gaussian) or other.pairwise != self.pairwise:
            return False
        # Both have a common factor, which cannot give the negative rho that pairs may have.
        by_factor = self.correlation in ("nested", "slope") and other == Gaussian() and shape.largest > 2
        return by_factor or other.correlation == self.correlation

    def degenerate(self, values: Values, shape: Shape) -> bool:
        if self.correlation in ("nested", "slope"):
            return self.slots(shape)[-1].name not in values
        # The full likelihood of three units or more has no rho below 0.
        return shape.largest > 2 and bool(np.min(values.get("rho", 0.0)) < tol.HALF_DIGITS)

    def slots(self, shape: Shape) -> list[Slot]:
        if self.correlation == "nested":
            return [
                Slot(name, [""], 0, "atanh", (0, 0.995), linked=True, null=0) for name in ("rho", "rho_group")
            ]
        if self.correlation == "slope":
            spreads = [
                Slot(name, [""], tol.NO_SPREAD, "log", (tol.ALMOST_ZERO, 1e30), linked=True)
                for name in ("sd_intercept", "sd_slope")
            ]
            return [
                *spreads,
                Slot(
                    "correlation",
                    [""],
                    0,
                    "atanh",
                    (tol.LAST_DIGITS - 1, 1 - tol.LAST_DIGITS),
                    linked=True,
                    null=0,
                ),
            ]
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
        if self._step(shape):
            lowest = tol.ROUNDING  # a negative number has no power of a fraction
        return [Slot("rho", tags, 0, "atanh", (lowest, _HIGHEST), linked=True, null=0, source=self.rho)]

    def kernel(self, shape: Shape, inner: Kernel | None) -> Kernel:
        if self.correlation == "nested":
            if not shape.groups:
                raise ModelError("gaussian-nested needs group= (--group): the column that splits a cluster.")
            return kernels.Nested()
        if self.correlation == "slope":
            if not (shape.times and shape.times[1] > 0):
                raise ModelError("gaussian-slope needs times that vary. Use gaussian.")
            return kernels.Slope(*self._clock)
        if not self.pairwise:
            return (kernels.OneFactor if shape.largest > 2 else kernels.Exchangeable)(shape.largest)
        if (pairs := shape.distinct * shape.largest * (shape.largest - 1) // 2) > MAX_PAIRS:
            raise LimitError(
                f"The pairwise likelihood would have {pairs:,} pairs, and the limit is {MAX_PAIRS:,}. "
                "Use gaussian, odds-ratio or M."
            )
        if self.correlation == "ar1" and shape.groups:
            raise ModelError("gaussian-ar1 follows one series in each cluster. With group=, use LM-odds.")
        return kernels.Pairwise(shape.largest, len(shape.positions), self.correlation, self._step(shape))

    def _step(self, shape: Shape) -> float | None:
        """The time that counts as a lag of 1, where the correlation follows the times."""
        return shape.step if self.correlation == "ar1" else None

    def starts(self, shape: Shape) -> list[Values]:
        if self.correlation == "nested":
            return [{"rho": np.array([0.3]), "rho_group": np.array([0.6])}]
        if self.correlation == "slope":
            level, slope, z = _restated(self._centre(shape), self._clock, _from_root(_FIRST_ROOT))[:, None]
            return [{"sd_intercept": np.exp(level), "sd_slope": np.exp(slope), "correlation": np.tanh(z)}]
        signed = self.correlation == "ar1" and not shape.step
        return [{"rho": np.array([rho])} for rho in ((0.4, -0.4) if signed else (0.5,))]

    @staticmethod
    def _centre(shape: Shape) -> tuple[float, float]:
        assert shape.times
        return shape.times

    def _recentred(self, shape: Shape) -> tuple[Structure, Recoding, Recoding] | None:
        # Far from the data, an intercept and a slope are correlated to within rounding.
        if self.correlation != "slope" or self._clock == (centre := self._centre(shape)):
            return None
        return (
            replace(self, _clock=centre),
            partial(_restated, self._clock, centre),
            partial(_restated, centre, self._clock),
        )

    def _unbounded(self) -> tuple[Structure, Recoding] | None:
        return (_Cholesky("slope", _clock=self._clock), _from_root) if self.correlation == "slope" else None

    def special_case(self) -> Structure | None:
        exchangeable = replace(self, correlation="exchangeable", likelihood="pairwise")
        return exchangeable if self.correlation == "unstructured" else None

    def explain(self, slot: str, tag: str, value: float, shape: Shape) -> str:
        if self.correlation == "slope":
            return {
                "sd_intercept": f"At {shape.origin}, the lines spread {value:.3g} times as much as the noise.",
                "sd_slope": f"The lines' slopes have standard deviation {value:.3g} for each unit of time.",
                "correlation": f"A line's slope has correlation {value:.3f} with its height at {shape.origin}.",
            }[slot]
        words, many = shape.words, shape.words.unit.many
        if self.correlation == "nested":
            where = f"different {words.group.many} of {words.cluster.a}"
            where = f"the same {words.group.one}" if slot == "rho_group" else where
            return f"The hidden continuous scores of two {many} in {where} have correlation {value:.3f}."
        units = (
            f"{many} {tag}" if tag else f"neighbouring {many}" if self.correlation == "ar1" else f"two {many}"
        )
        if step := self._step(shape):
            units = f"two {many} {words.apart(step)}"
        return f"The hidden continuous scores of {units} in {words.cluster.a} have correlation {value:.3f}."


@dataclass(frozen=True)
class _Cholesky(Gaussian):
    """A random line by a root of its covariance (Pinheiro and Bates 1996).

    Where the slopes hardly differ, the correlation runs off to 1, but the root's last entry simply settles at 0.
    """

    def slots(self, shape: Shape) -> list[Slot]:
        return [Slot("root", ["level", "along", "across"], 0, "identity", (-np.inf, np.inf), linked=True)]

    def starts(self, shape: Shape) -> list[Values]:
        return [{"root": _FIRST_ROOT}]


def _from_root(root: Array) -> Array:
    """The two log standard deviations and Fisher's z."""
    level, across = np.maximum(np.abs(root[::2]), tol.NO_SPREAD)
    along = root[1] * np.copysign(1, root[0])
    return np.array([np.log(level), np.log(np.hypot(along, across)), np.arcsinh(along / across)])


def _restated(old: tuple[float, float], new: tuple[float, float], coefficients: Array) -> Array:
    """The two log standard deviations and Fisher's z of a random line, under another origin and unit of time."""
    level, slope, z = coefficients
    moved = np.arcsinh(np.sinh(z) + np.exp(slope - level) * (new[0] - old[0]) / old[1] * np.cosh(z))
    return np.array([level + np.log(np.cosh(moved) / np.cosh(z)), slope + np.log(new[1] / old[1]), moved])
