"""The priors that users state, and the ten numbered ones of North's thesis, chapter 4."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np
from scipy import special

from jointcat import tolerances as tol
from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.errors import ModelError
from jointcat.tables.bayes.cells import LOGIT_LIMIT, Margin
from jointcat.tables.bayes.ratio_priors import Flat, Frozen, Gamma, LogNormal, RatioPrior, VagueLogNormal

Truncation = Literal["conditional", "joint"]


@dataclass(frozen=True)
class LogisticNormal:
    """A prior under which the logits of a 2x2 table's margins are normal.

    Parameters
    ----------
    mean, sd : float or tuple of float
        Of the logit. A pair gives mu1 and mu2 their own.
    rho : float
        The correlation of the two logits.
    """

    mean: float | tuple[float, float] = 0.0
    sd: float | tuple[float, float] = 2.5**0.5
    rho: float = 0.0


@dataclass(frozen=True, kw_only=True)
class TablePrior:
    """An informative prior for a 2x2 table. Whatever is not given is uniform.

    Parameters
    ----------
    mu : tuple of float, str, frozen SciPy distribution or LogisticNormal, optional
        The prior of both margins: a range such as ``(0.2, 0.4)``, or a distribution within 0 to 1, such as
        ``"beta(3, 7)"``.
    mu1, mu2 : tuple of float, str, frozen SciPy distribution or LogisticNormal, optional
        The prior of one margin, in place of `mu`.
    tau : tuple of float, str or frozen SciPy distribution, optional
        The prior of the ratio, which is truncated to the values that the margins allow.

    Examples
    --------
    >>> import jointcat as jc
    >>> belief = jc.TablePrior(mu=(0.2, 0.4))
    >>> posterior = jc.bayes_table(n11=75, n10=38, n01=24, n00=249, prior=belief, homogeneous=True)
    >>> posterior.params.round(2).to_dict()
    {'mu': 0.27, 'tau': 2.58}
    """

    mu: Any = None
    mu1: Any = None
    mu2: Any = None
    tau: Any = None


@dataclass(frozen=True)
class MarginPrior:
    """The density of one margin's logit: a beta on `limits`, a normal, or a SciPy distribution's."""

    text: str
    limits: tuple[float, float] = (-LOGIT_LIMIT, LOGIT_LIMIT)
    beta: tuple[float, float] = (1.0, 1.0)
    log_scale: float = 0.0
    normal: tuple[float, float] | None = None
    frozen: Any = None

    def score(self, margin: Margin) -> Array:
        """The standard score of a normal logit."""
        mean, sd = self.normal or (0.0, 1.0)
        return (margin.logit - mean) / sd

    def log_density(self, margin: Margin) -> Array:
        """The log-density of the logit."""
        if self.normal:
            density: Array = self.score(margin) ** 2 / -2 - np.log(self.normal[1] * np.sqrt(2 * np.pi))
            return density
        density = sum(self.beta) * margin.log - self.beta[1] * margin.logit - self.log_scale
        if self.frozen is not None:
            with np.errstate(all="ignore"):
                own = self.frozen.logpdf(margin.value)
            density += np.where(np.isfinite(own), own, -np.inf)
        return density


@dataclass(frozen=True)
class ResolvedPrior:
    """A prior ready for the quadrature. `conditional` renormalises tau's density at each pair of margins."""

    name: str
    first: MarginPrior
    second: MarginPrior
    rho: float
    ratio: RatioPrior
    conditional: bool
    truncation: Truncation

    def log_margins(self, first: Margin, second: Margin) -> Array:
        """The joint log-density of the two logits."""
        density: Array = self.first.log_density(first) + self.second.log_density(second)
        if self.rho:
            a, b, r = self.first.score(first), self.second.score(second), self.rho
            density -= r * (r * (a * a + b * b) - 2 * a * b) / (2 * (1 - r * r)) + np.log1p(-r * r) / 2
        return density

    def swapped(self) -> "ResolvedPrior":
        """The prior of the transposed table."""
        return replace(self, first=self.second, second=self.first)

    @property
    def normalised(self) -> bool:
        """Whether the density sums to 1 as it stands: every pair of margins leaves tau some mass."""
        return self.conditional and self.ratio.limits[0] <= 0 <= self.ratio.limits[1]

    @property
    def exchangeable(self) -> bool:
        """Whether the margins are independent and alike, so that the prior can serve a single margin."""
        return not self.rho and self.first == self.second

    def describe(self, with_ratio: bool) -> str:
        """The prior in a sentence."""
        same = self.first.text == self.second.text
        text = f"margins {self.first.text}" if same else f"mu1 {self.first.text}, mu2 {self.second.text}"
        text += f", with correlation {self.rho:g} between the logits" if self.rho else ""
        if with_ratio:
            text += f"; tau {self.ratio.text} between its bounds"
            if not isinstance(self.ratio, Flat):
                text += f" ({self.truncation} truncation)"
        return f"{self.name}: {text}."


_NUMBERED = (
    Flat(),
    Gamma(0.01, 0.01, "gamma(0.01, 0.01)"),
    Gamma(1.0, 1.0, "gamma(1, 1)"),
    VagueLogNormal(),
    LogNormal(1.0, 1.0, "log-normal(1, 1)"),
)


def resolve(prior: int | TablePrior, truncation: Truncation, homogeneous: bool) -> ResolvedPrior:
    """Check a prior, and put it in the form that the quadrature uses."""
    require_choice("truncation", truncation, get_args(Truncation))
    if isinstance(prior, TablePrior):
        name, stated, ratio = "Prior", prior, _ratio(prior.tau)
    elif isinstance(prior, Integral) and not isinstance(prior, bool) and 1 <= prior <= 10:
        name, ratio = f"Prior {prior}", _NUMBERED[(prior - 1) // 2]
        stated = TablePrior(mu=None if prior % 2 else LogisticNormal())
    else:
        raise ModelError(f"prior must be a number from 1 to 10 or a jointcat.TablePrior, not {prior!r}.")
    if stated.mu is None:
        first, second = _margin(stated.mu1, "mu1"), _margin(stated.mu2, "mu2")
    elif stated.mu1 is None and stated.mu2 is None:
        first = _margin(stated.mu, "mu", 0)
        second = _margin(stated.mu, "mu", 1) if isinstance(stated.mu, LogisticNormal) else first
    else:
        raise ModelError("Give the prior of the margins as mu, or as mu1 and mu2, but not both ways.")
    rho = stated.mu.rho if isinstance(stated.mu, LogisticNormal) else 0.0
    # A flat density has no scale of its own, so it is always renormalised.
    conditional = truncation == "conditional" or isinstance(ratio, Flat)
    resolved = ResolvedPrior(name, first, second, rho, ratio, conditional, truncation)
    if homogeneous and not resolved.exchangeable:
        raise ModelError(
            "With homogeneous=True there is one margin, so its prior cannot differ between mu1 and mu2 "
            "or have a correlation. Give one distribution as mu."
        )
    return resolved


def _margin(stated: Any, name: str, side: int | None = None) -> MarginPrior:
    if stated is None:
        return MarginPrior("uniform")
    if isinstance(stated, LogisticNormal):
        mean, sd = _logistic_normal(stated, name, side)
        return MarginPrior(f"logistic-normal(mean {mean:.4g}, sd {sd:.4g})", normal=(mean, sd))
    if isinstance(stated, tuple | list):
        low, high = _range(stated, name, 1.0)
        text = f"uniform on ({low:g}, {high:g})"
        return MarginPrior(text, _logits(low, high), log_scale=float(np.log(high - low)))
    stated, text = _distribution(stated, name)
    low, high = map(float, stated.support())
    if low < 0 or high > 1 + tol.ROUNDING:
        raise ModelError(
            f"The prior of {name}, {text}, runs from {low:g} to {high:g}, but a margin lies between 0 and 1. "
            "Use a beta, a range or a truncated distribution."
        )
    if stated.dist.name == "beta" and (low, high) == (0, 1):
        a, b = _shapes(stated)
        return MarginPrior(text, beta=(a, b), log_scale=special.betaln(a, b))
    return MarginPrior(text, _logits(low, min(high, 1)), frozen=stated)


def _logistic_normal(stated: LogisticNormal, name: str, side: int | None) -> tuple[float, float]:
    try:
        mean, sd = (np.broadcast_to(np.asarray(v, float), 2) for v in (stated.mean, stated.sd))
        valid = np.isfinite([mean, sd]).all() and (sd > 0).all() and -1 < stated.rho < 1
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise ModelError(
            f"{stated} needs a finite mean and a positive sd (numbers or pairs), and rho between -1 and 1."
        )
    if side is None and (stated.rho or mean[0] != mean[1] or sd[0] != sd[1]):
        raise ModelError(f"A bivariate LogisticNormal is a prior of both margins: give it as mu, not {name}.")
    return float(mean[side or 0]), float(sd[side or 0])


def _ratio(stated: Any) -> RatioPrior:
    if stated is None:
        return Flat()
    if isinstance(stated, tuple | list):
        from scipy import stats

        low, high = _range(stated, "tau", np.finfo(float).max)
        return Frozen(stats.uniform(low, high - low), f"uniform on ({low:g}, {high:g})")
    stated, text = _distribution(stated, "tau")
    low, high = stated.support()
    if high <= 0:
        raise ModelError(f"The prior of tau, {text}, has no mass above 0.")
    # These two are kept in logarithms, which reach further into the tails than SciPy does.
    if stated.dist.name == "gamma" and low == 0:
        return Gamma(_shapes(stated)[0], stated.mean() / stated.var(), text)
    if stated.dist.name == "lognorm" and low == 0:
        return LogNormal(np.log(stated.median()), _shapes(stated)[0], text)
    return Frozen(stated, text)


def _range(stated: Any, name: str, most: float) -> tuple[float, float]:
    numeric = len(stated) == 2 and all(isinstance(v, Real) for v in stated)
    if not (numeric and 0 <= stated[0] < stated[1] <= most):
        rule = "0 <= low < high <= 1" if most == 1 else "0 <= low < high, both finite"
        raise ModelError(f"A range for {name} is (low, high) with {rule}, not {stated!r}.")
    return float(stated[0]), float(stated[1])


def _distribution(stated: Any, name: str) -> tuple[Any, str]:
    # scipy.stats is slow to import, and the numbered priors do without it.
    from jointcat.estimate.bayes.distributions import scalar

    return scalar(name, stated, "It may also be a range (low, high).")


def _shapes(stated: Any) -> list[float]:
    names = stated.dist.shapes.split(", ")
    given = dict(zip(names, stated.args, strict=False)) | stated.kwds
    return [float(given[name]) for name in names]


def _logits(low: float, high: float) -> tuple[float, float]:
    return max(special.logit(low), -LOGIT_LIMIT), min(special.logit(high), LOGIT_LIMIT)
