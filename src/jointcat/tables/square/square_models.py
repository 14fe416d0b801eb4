"""The models of a square table, as functions of its (k, k) counts.

The log-linear ones are in Agresti (2013, chapter 11), and those with dependence ratios in North's thesis, chapter 2.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, get_args

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.sparse import csgraph

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.prepare import prepare
from jointcat.data.specification import Specification
from jointcat.errors import Notice
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.model.registry import resolve
from jointcat.model.structures.saturated import Saturated
from jointcat.predict.clusters import profile_probabilities
from jointcat.tables.monte_carlo import large_enough
from jointcat.tables.square.goodness import TableFit
from jointcat.tables.square.loglinear import fit_loglinear

ModelName = Literal[
    "independence",
    "marginal_homogeneity",
    "symmetry",
    "quasi_symmetry",
    "quasi_independence",
    "ordinal_quasi_symmetry",
    "conditional_symmetry",
    "diagonals_parameter_symmetry",
    "quasi_uniform_association",
    "proportional_odds",
    "proportional_odds_symmetric",
]
NAMES: tuple[str, ...] = get_args(ModelName)
MAX_MARGINAL_LEVELS = 15
_NO_COUNT = 1e-4
"""An empty cell fitted below the last printed decimal is on its boundary, at 0."""
_COMPLEX_STEP = 1e-30
"""It involves no subtraction, so it can be small enough to leave no error."""


def loglinear_fits(counts: Array, scores: Array, ordered: bool) -> dict[str, TableFit]:
    """The log-linear models. `scores` are the levels' positions on their scale."""
    k = len(counts)
    i, j = np.indices((k, k)).reshape(2, -1)
    step = scores[j] - scores[i]
    pair, off_diagonal = np.minimum(i, j) * k + np.maximum(i, j), np.where(i == j, k + i, i)
    none, by_column = np.zeros((k * k, 0)), np.eye(k)[j, 1:]
    # Each model: the groups that keep their totals, the columns not reported, and the parameters that are.
    models: dict[str, tuple[Array, Array, dict[str, Array]]] = {
        "independence": (i, by_column, {}),
        "symmetry": (pair, none, {}),
        "quasi_symmetry": (pair, by_column, {}),
        "quasi_independence": (off_diagonal, by_column, {}),
    }
    if ordered:
        diagonals = {f"delta[{d}]": step == d for d in np.unique(step[step > 0])}
        models |= {
            "ordinal_quasi_symmetry": (pair, none, {"beta": scores[j]}),
            "conditional_symmetry": (pair, none, {"delta": step > 0}),
            "diagonals_parameter_symmetry": (pair, none, diagonals),
            # With row and column terms, -(j - i)^2 / 2 is the same model as i j, and better conditioned.
            "quasi_uniform_association": (off_diagonal, by_column, {"beta": -(step**2) / 2}),
        }
    fits = {}
    for name, (group, others, terms) in models.items():
        design = np.column_stack([*terms.values(), others])
        scale = np.abs(design).max(0)
        fit = fit_loglinear(counts.ravel(), group, design / scale, list(terms))
        values = {term: tuple(fit.terms[term] / scale[t]) for t, term in enumerate(terms)}
        fits[name] = replace(fit, terms=values).at(np.arange(k * k).reshape(k, k))
    return fits


def marginal_fits(counts: Array, ordered: bool, informed: bool) -> tuple[dict[str, TableFit], list[Notice]]:
    """The models that join a regression of the margins to free or symmetric dependence ratios.

    `informed` says that the discordant pairs are enough for large-sample tests of the margins.
    """
    models: dict[str, tuple[str, str, bool, Callable[[Array], Array]]] = {
        "marginal_homogeneity": ("y ~ 1", "nominal", False, lambda p: p.sum(0) - p.sum(1))
    }
    if ordered:
        for name, symmetric in zip(NAMES[-2:], (False, True), strict=True):
            models[name] = ("y ~ second", "cumulative", symmetric, partial(_proportional_odds, symmetric))
    if len(counts) > MAX_MARGINAL_LEVELS:
        text = (
            f"These are too slow for more than {MAX_MARGINAL_LEVELS} levels and are left out: "
            f"{', '.join(models)}. matched gives the G2 of marginal homogeneity for any number."
        )
        return {}, [Notice("not-fitted", text)]
    cells = np.argwhere(counts > 0)
    pair, second = np.divmod(np.arange(cells.size), 2)
    long = pd.DataFrame({"pair": pair, "second": second, "y": cells.ravel(), "n": counts[counts > 0][pair]})
    fits, notices = {}, []
    for name, (formula, margins, symmetric, constraints) in models.items():
        if margins == "cumulative" and (cells.max(0) <= cells.min(0)[::-1]).any():
            text = f"{name} is left out: one side is never above the other's lowest level, so its shift is infinite."
            notices.append(Notice("not-fitted", text))
            continue
        association = resolve(Saturated(symmetric=symmetric), None)
        spec = Specification(formula, "pair", "second", "n", margins=margins)
        fit = LikelihoodRecord.of(prepare(spec, long, association.needs), association, covariance="model")
        if fit.status.converged:
            fits[name] = _marginal_fit(name, counts, fit, constraints, informed)
        else:
            notices.append(Notice("not-fitted", f"{name} is left out: its fit did not converge."))
    if homogeneous := fits.get("marginal_homogeneity"):
        # Its fit can join levels through empty cells at no cost, so take the rank from the pairs observed.
        df = len(counts) - csgraph.connected_components(counts > 0, directed=False)[0]
        fits["marginal_homogeneity"] = replace(homogeneous, df=int(df))
    return fits, notices


def _proportional_odds(symmetric: bool, p: Array) -> Array:
    """What the model holds at 0: changes in the shift between cut points, and asymmetries of the ratios."""
    below = np.cumsum([p.sum(1), p.sum(0)], axis=1)
    logits = np.log(below[:, :-1] / (below[:, -1:] - below[:, :-1]))
    changes: Array = np.diff(logits[0] - logits[1])
    if not symmetric:
        return changes
    tau = (p / np.outer(p.sum(1), p.sum(0)))[1:, 1:]
    return np.append(changes, (tau - tau.T)[np.triu_indices(len(tau), 1)])


def _marginal_fit(
    name: str, counts: Array, fit: LikelihoodRecord, constraints: Callable[[Array], Array], informed: bool
) -> TableFit:
    p = np.zeros(counts.shape)
    for cell, probability in profile_probabilities(fit, None).iloc[0].items():
        p[cell] = probability
    p[(counts == 0) & (p < min(_NO_COUNT / counts.sum(), tol.IMPRECISE) + tol.ROUNDING)] = 0
    p /= p.sum()
    # The constraints' slopes at the cells above 0, by complex steps, span the residuals (Aitchison and Silvey).
    slopes = np.array(
        [
            constraints(p + 1j * _COMPLEX_STEP * move.reshape(p.shape)).imag
            for move in np.eye(p.size)[p.ravel() > 0]
        ]
    )
    slopes *= np.sqrt(p[p > 0])[:, None] / _COMPLEX_STEP
    sizes = np.linalg.norm(slopes, axis=0)
    basis = linalg.orth(
        slopes[:, sizes > tol.NEGLIGIBLE] / sizes[sizes > tol.NEGLIGIBLE], rcond=tol.NO_EFFECT
    )
    fitted, variance = p * counts.sum(), np.zeros(p.shape)
    variance[p > 0] = fitted[p > 0] * (basis**2).sum(1)
    terms = {"shift": (fit.params["second"], fit.bse["second"])} if "second" in fit.params else {}
    notices = []
    if fit.status.unidentified:
        text = f"The fitted counts of {name} in empty cells are one choice of several that fit equally well."
        notices.append(Notice("not-unique", text))
    holds = informed
    if name == "proportional_odds_symmetric":
        holds = informed and large_enough(fitted[(p > 0) & ~np.eye(len(p), dtype=bool)])
    return TableFit(fitted, basis.shape[1], fit.n_params, holds, variance, terms, tuple(notices), informed)
