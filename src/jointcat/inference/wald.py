"""Wald tests of whole terms."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import linalg, special

from jointcat.arrays import Array
from jointcat.data.design import Design
from jointcat.data.term_labels import labelled_terms
from jointcat.errors import Notice, listing, warn
from jointcat.model.terms import Regressed, Stepwise

if TYPE_CHECKING:
    from jointcat.results.regression import Regression


@dataclass(frozen=True)
class _Part:
    """One regression within a model: that of the margins, or that of a parameter with covariates."""

    name: str
    span: slice
    moves: list[tuple[frozenset[str], Array]]
    """For each raw column, aliased ones too: its term's factors, and the (k, span) moves of theta it allows."""
    labels: dict[frozenset[str], str]


def wald_tests(fit: "Regression") -> pd.DataFrame:
    """Type II tests: a term is tested given all others but the interactions that contain it.

    The statistic is that of the term with those interactions, less that of the interactions alone. It does not
    depend on reference levels or on where a covariate has its 0.
    """
    rows, residual = [], fit.uncertainty.df
    for part in _parts(fit):
        for term, name in part.labels.items():
            above = {other for other in part.labels if term < other}
            (whole, most), (rest, fewer) = (_wald(fit, part, gone) for gone in (above | {term}, above))
            df = most - fewer
            statistic = np.maximum(whole - rest, 0) if df > 0 else np.nan
            row: dict[str, Any] = {"part": part.name, "term": name, "df": df}
            if np.isinf(residual):
                row |= {
                    "statistic": statistic,
                    "p_value": special.chdtrc(df, statistic),
                    "test": "chi-square",
                }
            else:
                ratio = statistic / max(df, 1)
                p = special.fdtrc(df, residual, ratio)
                row |= {"statistic": ratio, "p_value": p, "test": f"F({df}, {residual:g})"}
            rows.append(row)
    table = pd.DataFrame(rows, columns=["part", "term", "df", "statistic", "p_value", "test"])
    if len(blank := table["term"][table["statistic"].isna()]):
        text = (
            f"There is no Wald test of {listing(blank)}: the coefficients are aliased, not identified, or held "
            "by a constraint or the edge, or the clusters are too few."
        )
        warn([Notice("not-estimable", text)])
    return table


def _wald(fit: "Regression", part: _Part, gone: set[frozenset[str]]) -> tuple[float, int]:
    """The statistic and degrees of freedom for the model without the terms `gone`."""
    left = np.vstack([moves for term, moves in part.moves if term not in gone])
    lengths = np.linalg.norm(left, axis=1)
    rows = linalg.null_space(left[lengths > 0] / lengths[lengths > 0, None], rcond=1e-11).T
    if not len(rows):
        return 0.0, 0
    hypothesis = rows @ np.eye(fit.model.size)[part.span]
    uncertainty, value = fit.uncertainty, hypothesis @ fit.theta
    df = int(np.linalg.matrix_rank(hypothesis @ linalg.orth(uncertainty.free), tol=1e-9))
    variances, axes = np.linalg.eigh(hypothesis @ uncertainty.covariance @ hypothesis.T)
    varies, along = variances > 1e-12 * np.diag(uncertainty.covariance)[part.span].max(), axes.T @ value
    # A departure from the hypothesis that has no variance cannot be weighed.
    if (
        uncertainty.unidentified(hypothesis).any()
        or varies.sum() != df
        or (np.abs(along[~varies]) > 1e-7).any()
    ):
        return np.nan, df
    return float((along[varies] ** 2 / variances[varies]).sum()), df


def _parts(fit: "Regression") -> Iterator[_Part]:
    spec, margins = fit.study.spec, fit.model.margins
    design, r, cuts = margins.design, margins.specific, margins.cuts
    intercepts = [j for j, name in enumerate(design.all_names) if name == "Intercept"]
    own = len(design.all_names) if margins.kind == "nominal" else intercepts[-1] or 1 if r else 0

    def moves(v: Array, by_cut: bool) -> Array:
        if by_cut:
            return np.pad(np.kron(v[:r], np.eye(cuts)), ((0, 0), (0, len(v) - r)))
        return np.concatenate([margins.sign * np.repeat(v[:r], cuts), v[r:]])[None]

    columns = [moves(v, j < own) for j, v in enumerate(_coordinates(design))]
    constant = moves(_constant(fit), r > 0)
    yield _part(
        "margins", slice(margins.size), design, [spec.thresholds or "1", spec.terms], columns, constant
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
            yield _part(name, fit.model.spans[name], term.design, sides, columns, np.eye(size)[:steps])
        elif name.startswith("dropout:"):
            key, size = frozenset([name]), len(term.parameters)
            both = [(frozenset[str](), np.zeros((1, size))), (key, np.eye(size))]
            yield _Part("dropout", fit.model.spans[name], both, {key: name.removeprefix("dropout:")})


def _part(
    name: str, span: slice, design: Design, sides: list[str], columns: list[Array], kept: Array
) -> _Part:
    """`kept` holds moves that every hypothesis allows."""
    terms = {label: frozenset(term) for side in sides for label, term in labelled_terms(side).items()}
    factors = [terms.get(_plain(label), frozenset([label])) - {"1"} for label in design.all_terms]
    labels = {term: label for term, label in zip(factors, design.all_terms, strict=True) if term}
    return _Part(name, span, [(frozenset(), kept), *zip(factors, columns, strict=True)], labels)


def _plain(label: str) -> str:
    return label.replace("`", "")


def _coordinates(design: Design) -> Array:
    """(all columns, kept) each raw column as a combination of the standardised ones."""
    combined = np.eye(len(design.all_names))[design.kept]
    combined[:, np.setdiff1d(np.arange(combined.shape[1]), design.kept)] = design.aliases[design.kept]
    result: Array = linalg.solve_triangular(design.to_user, combined).T
    return result


def _constant(fit: "Regression") -> Array:
    """The constant as a combination of the standardised columns, or 0 if they do not span it.

    In `y ~ 0 + group` the test of group is then that its levels are equal, and not that all are 0.
    """
    sums = [(b.designs["margins"] * b.observed * b.weight).sum((1, 2)) for b in fit.study.blocks]
    mean: Array = np.sum(sums, axis=0) / fit.nobs
    return mean if abs(mean @ mean - 1) < 1e-9 else 0 * mean
