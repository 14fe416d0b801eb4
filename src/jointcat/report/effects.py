"""A regression's effects as a paper states them, whatever the coding of its terms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations as pairs_of
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from jointcat import tolerances as tol
from jointcat.arguments import require_alpha
from jointcat.arrays import Array
from jointcat.data.design import formula_variables
from jointcat.inference.coefficients import measure
from jointcat.inference.record import Record
from jointcat.inference.wald import wald_tests
from jointcat.p_values import f_p_value
from jointcat.render.phrases import bracketed
from jointcat.render.term_names import term_factors
from jointcat.render.wording import Wording
from jointcat.report.comparisons import Comparisons, Points, comparisons, subgroups


class Size(NamedTuple):
    """An effect on the scale that is reported; NaN where the fit does not determine it."""

    estimate: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    p_value: float = np.nan
    coefficient: float = np.nan
    """The estimate on the scale of the link, as is its `std_error`."""
    std_error: float = np.nan

    @property
    def known(self) -> bool:
        """Whether there is an estimate with an interval."""
        return not np.isnan(self.lower)


class Row(NamedTuple):
    """One comparison, in words and numbers."""

    value: str
    subgroup: str
    """Such as "at age 9 years"."""
    event: str
    """What the effect is on, where a covariate has several effects."""
    size: Size

    @property
    def context(self) -> list[str]:
        """The subgroup and the event, where there are any."""
        return list(filter(None, [self.subgroup, self.event and f"for {self.event}"]))


@dataclass(frozen=True)
class Effect:
    """One covariate's rows, and the test that it has no effect at all."""

    compared: Comparisons
    rows: Sequence[Row]
    df: int
    p_value: float

    @property
    def reference(self) -> str:
        """The value that the others are compared with; empty for a line."""
        return "" if self.compared.reference is None else self.compared.values[self.compared.reference]

    def comparison(self, row: Row) -> str:
        """Such as "B against A, at time 3 months"."""
        return ", ".join(
            [f"{row.value} against {self.reference}" if self.reference else row.value, *row.context]
        )


class Interaction(NamedTuple):
    """A term that crosses covariates, with its size if one number gives it."""

    names: Sequence[str]
    p_value: float
    size: Size | None


@dataclass(frozen=True)
class Effects:
    """All that a fit says of its covariates."""

    fit: Record
    words: Wording
    covariates: Sequence[Effect]
    interactions: Sequence[Interaction]

    @classmethod
    def of(cls, fit: Record, words: Wording, alpha: float = 0.05, points: Points | None = None) -> Self:
        """By Wald's method, or from a posterior's draws, which give no p-values."""
        require_alpha(alpha)
        found = comparisons(fit, words, {} if points is None else points)
        effects = [_effect(fit, words, own, alpha) for own in found]
        return cls(fit, words, effects, list(_interactions(fit, words, found, alpha)))

    @property
    def ratio(self) -> bool:
        """Whether no effect is 1, and not 0."""
        return measure(self.fit).endswith("ratio")

    @property
    def measure(self) -> str:
        """Such as "odds ratio"."""
        link = self.fit.model.margins.link
        return measure(self.fit).replace("_", " ").replace("coefficient", f"{link} coefficient")

    def shown(self, size: Size, level: str = "") -> str:
        """Such as "1.13 (1.02 to 1.24)", with a `level` such as "95% CI " inside the brackets."""
        return bracketed(*size[:3], ratio=self.ratio, level=level) if size.known else "not estimable"


def _effect(fit: Record, words: Wording, compared: Comparisons, alpha: float) -> Effect:
    cells = subgroups(compared.within).astype(object).to_dict("records") or [{}]
    groups = [", ".join(words.subgroup(*pair) for pair in cell.items()) for cell in cells]
    shown = [k for k in range(len(compared.values)) if k != compared.reference]
    changes = compared.changes[:, shown].reshape(-1, compared.changes.shape[2])
    events = _events(fit, words) if _by_cut(fit, changes) else [""]
    names = [(compared.values[k], subgroup, event) for subgroup in groups for k in shown for event in events]
    rows = [Row(*name, size) for name, size in zip(names, _sizes(fit, changes, alpha), strict=True)]
    if len(rows) == 1 and compared.form != "curve":
        return Effect(compared, rows, 1, rows[0].size.p_value)
    return Effect(compared, rows, *(_overall(fit, compared) if fit.draws is None else (0, np.nan)))


def _overall(fit: Record, compared: Comparisons) -> tuple[int, float]:
    """A covariate that is one term has that term's test. Any other is tested on all the changes that it can make."""
    reads = fit.study.term_variables
    terms = [term for term in reads if compared.name in reads[term]]
    if len(terms) == 1 and len(reads[terms[0]]) == 1:
        tests = wald_tests(fit, terms).query("part == 'margins' and df > 0")
        if len(tests):
            return int(tests["df"].iloc[0]), float(tests["p_value"].iloc[0])
    return _test(fit, compared.span)


def _events(fit: Record, words: Wording) -> list[str]:
    """What each of the margins' predictors is about."""
    margins = fit.model.margins
    if margins.kind == "cumulative":
        return [words.event(margins.levels, level, or_above=True) for level in margins.levels[1:]]
    levels = [words.level(level) for level in margins.levels]
    bases = levels[:-1] if margins.kind == "adjacent" else [levels[margins.reference]] * margins.cuts
    del levels[margins.reference]
    return [f"{words.response} = {level} against {base}" for level, base in zip(levels, bases, strict=True)]


def _by_cut(fit: Record, changes: Array) -> bool:
    margins = fit.model.margins
    return margins.kind == "nominal" or bool(changes[:, margins.design.kept[: margins.specific]].any())


def _contrasts(fit: Record, changes: Array) -> Array:
    """Changes of the raw columns (m, columns) as linear functions of theta: one each, or one for each cut."""
    margins = fit.model.margins
    x, r = changes[:, margins.design.kept] @ margins.design.whiten, margins.specific
    if _by_cut(fit, changes):
        shared = np.kron(x[:, r:], margins.slopes[:, None])
        rows = margins.sign * np.hstack([np.kron(x[:, :r], np.eye(margins.cuts)), shared])
    else:
        rows = np.pad(x[:, r:], ((0, 0), (r * margins.cuts, 0)))
    return np.pad(rows, ((0, 0), (0, fit.model.size - margins.size)))


def _determined(fit: Record, changes: Array, rows: Array) -> Array:
    """Which of the `_contrasts` of these changes have a finite and unique estimate."""
    margins = fit.model.margins
    known: Array = np.repeat(margins.design.estimable(changes), len(rows) // len(changes))
    if margins.lacking:
        known &= np.abs(rows[:, : margins.size] @ margins.lacking.outward) < tol.NO_EFFECT
    known &= ~fit.uncertainty.unidentified(rows)
    return known


def _sizes(fit: Record, changes: Array, alpha: float) -> list[Size]:
    if not len(changes):
        return []
    rows, uncertainty = _contrasts(fit, changes), fit.uncertainty
    table = np.full((len(rows), len(Size._fields)), np.nan)
    if fit.draws is None:
        known = _determined(fit, changes, rows)
        free = known & ~uncertainty.pinned(rows)
        # What a constraint or the formula itself holds still has a value, and an interval of no width.
        held = known & uncertainty.fixed(rows)
        table[held, :3] = (rows[held] @ fit.theta).round(12)[:, None]
        value = rows[free] @ fit.theta
        se = np.sqrt(((rows[free] @ uncertainty.covariance) * rows[free]).sum(1))
        table[free] = np.column_stack([value, fit.limits(rows[free], alpha), value, se])
    else:
        known = np.repeat(fit.model.margins.design.estimable(changes), len(rows) // len(changes))
        table[known, :3] = np.quantile(fit.draws @ rows[known].T, [0.5, alpha / 2, 1 - alpha / 2], axis=0).T
    if measure(fit).endswith("ratio"):
        with np.errstate(over="ignore"):
            table[:, :3] = np.exp(table[:, :3])
    return [Size(*row) for row in table.tolist()]


def _test(fit: Record, span: Array) -> tuple[int, float]:
    """The degrees of freedom and the p-value of Wald's test that none of these changes has an effect."""
    if not len(span := span[fit.model.margins.design.estimable(span) & span.any(1)]):
        return 0, np.nan
    rows = _contrasts(fit, span)
    if not _determined(fit, span, rows).all():
        return len(rows), np.nan
    rows = linalg.orth((rows / np.linalg.norm(rows, axis=1, keepdims=True)).T, tol.HALF_DIGITS).T
    variances, axes = np.linalg.eigh(rows @ fit.uncertainty.covariance @ rows.T)
    if variances[0] <= tol.ROUNDING * variances[-1] or fit.uncertainty.pinned(rows).any():
        return len(rows), np.nan
    rows = (axes / np.sqrt(variances)).T @ rows
    statistic, residual = fit.uncertainty.wald(rows, rows @ fit.theta)
    return len(rows), f_p_value(statistic, len(rows), residual)


def _interactions(
    fit: Record, words: Wording, found: list[Comparisons], alpha: float
) -> Iterator[Interaction]:
    crossed: dict[frozenset[str], list[str]] = {}
    terms = set()
    for label, factors in term_factors(words).items():
        terms.add(names := frozenset(formula_variables(":".join(factors))))
        if len(factors) > 1:
            crossed.setdefault(names, []).append(label)
    p_of: dict[str, float] = {}
    if fit.draws is None and crossed:
        tests = wald_tests(fit).query("part == 'margins'")
        p_of = dict(zip(tests["term"].str.replace("`", ""), tests["p_value"], strict=True))
    for names, labels in crossed.items():
        own = [compared for compared in found if compared.name in names]
        if len(own) < 2:
            continue
        second = _second_differences(own)
        # The test of a lone term is that of an interaction only if the formula has the terms below it.
        lone = len(labels) == 1 and all(frozenset(rest) in terms for rest in pairs_of(names, len(names) - 1))
        p = p_of.get(labels[0], np.nan) if lone else np.nan
        if not lone and fit.draws is None and second is not None:
            p = _test(fit, second)[1]
        single = _single_change(own)
        size = _sizes(fit, single, alpha)[0] if single is not None and not _by_cut(fit, single) else None
        yield Interaction([compared.name for compared in own], p, size)


def _second_differences(own: list[Comparisons]) -> Array | None:
    """How the changes of one of a pair differ between the other's subgroups; None if a third covariate joins in."""
    if len(own) != 2 or any(len(compared.within) != 1 for compared in own):
        return None
    span = own[0].span.reshape(len(own[0].changes), -1, own[0].span.shape[1])
    differences = (span[1:] - span[:1]).reshape(-1, span.shape[2])
    return np.where(np.abs(differences) > tol.NEGLIGIBLE * np.abs(span).max((0, 1)), differences, 0)


def _single_change(own: list[Comparisons]) -> Array | None:
    """(1, columns) where one of a pair has two levels, and the other has two levels or a line."""
    if _second_differences(own) is None:
        return None
    for split, other in (own, own[::-1]):
        single = other.form == "line" or len(other.values) == 2
        if split.reference is not None and len(split.values) == len(other.changes) == 2 and single:
            change = other.changes.sum(1)
            result: Array = (change[1 - split.reference] - change[split.reference])[None]
            return result
    return None
