"""Wald tests of whole terms."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.design import Design
from jointcat.data.term_labels import labelled_terms
from jointcat.errors import Notice, listing
from jointcat.inference.record import Record
from jointcat.model.terms import Regressed, Stepwise
from jointcat.p_values import f_p_value


@dataclass(frozen=True)
class _Part:
    """One regression within a model: that of the margins, or that of a parameter with covariates."""

    name: str
    span: slice
    moves: list[tuple[frozenset[str], Array]]
    """For each raw column, aliased ones too: its term's factors, and the (k, span) moves of theta it allows."""
    labels: dict[frozenset[str], str]


def wald_tests(fit: Record, terms: Collection[str] | None = None) -> pd.DataFrame:
    """Type II tests: a term is tested given all others but the interactions that contain it.

    The test does not depend on reference levels or on where a covariate has its 0. Each term that the thresholds
    vary by is also tested for proportional odds. By default all `terms` are tested.
    """
    rows = []
    for part in _parts(fit):
        for term, name in part.labels.items():
            if terms is not None and name not in terms:
                continue
            above = {other for other in part.labels if term < other}
            df, statistic, residual = _wald(
                fit, _hypothesis(fit, part, above | {term}), _hypothesis(fit, part, above)
            )
            row: dict[str, Any] = {"part": part.name, "term": name, "df": df}
            if np.isinf(residual):
                row |= {"statistic": df * statistic, "test": "chi-square"}
            else:
                row |= {
                    "statistic": statistic,
                    "test": "" if np.isnan(residual) else f"F({df}, {residual:.4g})",
                }
            rows.append(row | {"p_value": f_p_value(statistic, df, residual)})
    return pd.DataFrame(rows, columns=["part", "term", "df", "statistic", "p_value", "test"])


def untested(table: pd.DataFrame) -> list[Notice]:
    """A notice on the rows of `wald_tests` that have no test."""
    blank = table["term"][table["statistic"].isna()]
    text = (
        f"There is no Wald test of {listing(blank)}: the coefficients are aliased, not identified, or held "
        "by a constraint or the edge, or the clusters are too few."
    )
    return [Notice("not-estimable", text)] if len(blank) else []


def _hypothesis(fit: Record, part: _Part, gone: set[frozenset[str]]) -> Array:
    """(m, size) the contrasts that are 0 in the model without the terms `gone`."""
    left = np.vstack([moves for term, moves in part.moves if term not in gone])
    lengths = np.linalg.norm(left, axis=1)
    rows = linalg.null_space(left[lengths > 0] / lengths[lengths > 0, None], rcond=tol.EXHAUSTED).T
    result: Array = rows @ np.eye(fit.model.size)[part.span]
    return result


def _wald(fit: Record, whole: Array, given: Array) -> tuple[int, float, float]:
    """The test of the contrasts `whole`, given those among them: its two degrees of freedom, with F between."""
    uncertainty, free = fit.uncertainty, linalg.orth(fit.uncertainty.free)
    covariance, roots, ranks, weighable = uncertainty.covariance, [], [], True
    for hypothesis in (whole, given):
        ranks.append(
            int(np.linalg.matrix_rank(hypothesis @ free, tol=tol.NEGLIGIBLE)) if len(hypothesis) else 0
        )
        variances, axes = np.linalg.eigh(hypothesis @ covariance @ hypothesis.T)
        varies = variances > tol.ROUNDING * np.diag(covariance)[whole.any(0)].max(initial=0)
        roots.append((axes[:, varies] / np.sqrt(variances[varies])).T @ hypothesis)
        # A departure from the hypothesis that has no variance cannot be weighed.
        held = np.abs(axes[:, ~varies].T @ hypothesis @ fit.theta) > tol.IMPRECISE
        weighable &= (
            varies.sum() == ranks[-1] and not held.any() and not uncertainty.unidentified(hypothesis).any()
        )
    df = ranks[0] - ranks[1]
    if (lacking := fit.model.margins.lacking) and np.abs(
        whole[:, : lacking.rows.shape[1]] @ lacking.rows.T
    ).max(initial=0) > tol.NEGLIGIBLE:
        weighable = False  # thresholds on different scales cannot be equal
    if fit.study.spec.crossed and fit.covariance == "robust" and df >= fit.study.n_clusters:
        weighable = False  # the clusters' part is singular, and the plain sum can be nearly so
    if df < 1 or not weighable:
        return df, np.nan, np.nan
    tested = roots[0] if not ranks[1] else linalg.null_space(roots[1] @ covariance @ roots[0].T).T @ roots[0]
    return df, *uncertainty.wald(tested, tested @ fit.theta)


def _parts(fit: Record) -> Iterator[_Part]:
    spec, margins = fit.study.spec, fit.model.margins
    design, r, cuts = margins.design, margins.specific, margins.cuts
    intercepts = [j for j, name in enumerate(design.all_names) if name == "Intercept"]
    own = len(design.all_names) if margins.kind == "nominal" else intercepts[-1] or 1 if r else 0

    def moves(v: Array, by_cut: bool) -> Array:
        if by_cut:
            return np.pad(np.kron(v[:r], np.eye(cuts)), ((0, 0), (0, len(v) - r)))
        return np.concatenate([np.kron(v[:r], margins.slopes), v[r:]])[None]

    columns = [moves(v, j < own) for j, v in enumerate(_coordinates(design))]
    constant = moves(_constant(fit), r > 0)
    yield _part(
        "margins", slice(margins.size), design, [spec.thresholds or "1", spec.terms], columns, constant
    )

    if margins.sign < 0 and r > 1:
        # Here a term keeps its one coefficient for all cuts, and loses only the differences between them.
        coordinates = _coordinates(design)[:own]
        kept = np.vstack([constant, *columns[own:], *(moves(v, False) for v in coordinates)])
        yield _part(
            "proportional odds", slice(margins.size), design, [str(spec.thresholds)], columns[:own], kept
        )
    for name, term in fit.model.terms.items():
        if isinstance(term, Regressed | Stepwise) and term.design is not None:
            copies, size = np.eye(len(term.slot.tags)), len(term.parameters)
            steps = len(copies) * term.count if isinstance(term, Stepwise) else 0
            columns = [
                np.pad(np.kron(copies, v[bool(steps) :]), ((0, 0), (steps, 0)))
                for v in _coordinates(term.design)
            ]
            sides = [fit.study.needs.formulas[name]]
            part = _part(name, fit.model.spans[name], term.design, sides, columns, np.eye(size)[:steps])
            yield _crossed_with_previous(part) if name == "dropout:previous" else part
        elif name.startswith("dropout:"):
            key, size = frozenset([name]), len(term.parameters)
            both = [(frozenset[str](), np.zeros((1, size))), (key, np.eye(size))]
            yield _Part("dropout", fit.model.spans[name], both, {key: name.removeprefix("dropout:")})


def _crossed_with_previous(part: _Part) -> _Part:
    """Each term of the previous response's own regression, its intercept too, as a term of the model of leaving."""
    own = frozenset(["previous"])
    labels = {own: "previous"} | {term | own: f"previous:{label}" for term, label in part.labels.items()}
    moves = [(frozenset[str](), np.zeros((1, part.span.stop - part.span.start)))]
    return _Part("dropout", part.span, moves + [(term | own, m) for term, m in part.moves], labels)


def _part(
    name: str, span: slice, design: Design, sides: list[str], columns: list[Array], kept: Array
) -> _Part:
    """`kept` holds moves that every hypothesis allows."""
    terms = {label: frozenset(term) for side in sides for label, term in labelled_terms(side).items()}
    factors = [
        terms.get(_plain(label), frozenset([label])) - {"1"} for label in design.all_terms[: len(columns)]
    ]
    labels = {term: label for term, label in zip(factors, design.all_terms, strict=False) if term}
    return _Part(name, span, [(frozenset(), kept), *zip(factors, columns, strict=True)], labels)


def _plain(label: str) -> str:
    return label.replace("`", "")


def _coordinates(design: Design) -> Array:
    """(all columns, kept) each raw column as a combination of the standardised ones."""
    combined = np.eye(len(design.all_names))[design.kept]
    combined[:, np.setdiff1d(np.arange(combined.shape[1]), design.kept)] = design.aliases[design.kept]
    result: Array = linalg.solve_triangular(design.to_user, combined).T
    return result


def _constant(fit: Record) -> Array:
    """The constant as a combination of the standardised columns, or 0 if they do not span it.

    In `y ~ 0 + group` the test of group is then that its levels are equal, and not that all are 0.
    """
    margins = fit.model.margins
    return margins.constant * margins.spans_constant
