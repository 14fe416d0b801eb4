"""What a reader must know about a GEE fit, in plain sentences."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import total_weight
from jointcat.data.study import Study
from jointcat.errors import Notice, listing
from jointcat.estimate.gee.covariance import Sandwich
from jointcat.estimate.gee.odds_ratios import LARGEST_RATIO, LocalOddsRatios
from jointcat.inference.uncertainty import Uncertainty
from jointcat.model.joint import Model
from jointcat.model.margins import Margins
from jointcat.results.text import number

MANY_CLUSTERS = 50
"""From here on the sandwich needs no correction."""
_MOST_SHOWN = 28


def covariance_sentence(covariance: str, requested: str, df: float) -> str:
    """Which standard errors are shown, and why."""
    if covariance == "robust":
        return "Robust (sandwich) standard errors, with normal intervals."
    if covariance == "model":
        return "Model-based standard errors, which hold only if the working structure is true."
    why = f"With fewer than {MANY_CLUSTERS} clusters, standard" if requested == "auto" else "Standard"
    name = covariance.title().replace("Derouen", "DeRouen")
    return f"{why} errors have the {name} correction, and intervals and tests use t on {df:.0f} df."


def working_sentences(working: str, params: pd.Series, margins: Margins) -> list[str]:
    """The working parameters and their meaning."""
    if working == "independence":
        return ["The estimates weight the units of a cluster as if they were independent."]
    residuals = "Pearson residuals" if margins.cuts == 1 or margins.kind == "nominal" else "rank residuals"
    meaning = {
        "exchangeable": f"correlation of the {residuals} of any two units",
        "ar1": f"correlation of the {residuals} of two units one step apart",
        "unstructured": f"correlation of the {residuals} of each pair of units",
        "odds-ratio": "odds ratio of two units, ignoring covariates"
        if margins.cuts == 1
        else "odds ratio of neighbouring levels at two units, ignoring covariates",
    }[working]
    if len(params) == 1:
        return [f"Working {meaning}: {number(params.iloc[0])}."]
    shown = [f"  {name}: {number(value)}" for name, value in params.iloc[:_MOST_SHOWN].items()]
    more = [f"  and {len(params) - _MOST_SHOWN} more in working_params."] * (len(params) > _MOST_SHOWN)
    return [f"Working {meaning}:", *shown, *more]


def notices(
    study: Study, model: Model, sandwich: Sandwich, covariance: str, uncertainty: Uncertainty
) -> list[Notice]:
    """Notices on convergence, the edge, the working structure and the number of clusters."""
    solution, found = sandwich.solution, []

    def add(kind: str, text: str) -> None:
        found.append(Notice(kind, text))

    def names(which: Array) -> str:
        return listing(np.array(model.names)[which].tolist())

    if not solution.stationary:
        add(
            "not-converged",
            f"The estimating equations were not solved (the estimates would still move by {solution.distance:.2g} "
            "standard errors), so these results should not be used. Try a simpler working structure or formula.",
        )
    separated = replace(uncertainty, flat=solution.flat).unidentified(model.to_user)
    if solution.flat.size:
        add(
            "separation",
            f"Separation: some fitted probabilities reach 0 or 1, so {names(separated)} have no finite estimates "
            "and no standard errors. Merge rare levels or drop the term.",
        )
    if (closed := sandwich.gaps.closed(solution.theta).any(0)).any():
        levels = [model.margins.levels[a + 1] for a in np.flatnonzero(closed)]
        add(
            "boundary",
            f"The thresholds around level {listing(levels)} meet at some rows, where its probability is 0. They "
            "are kept from crossing, and standard errors are taken along that constraint.",
        )
    working = solution.equations.working
    if isinstance(working, LocalOddsRatios) and working.capped:
        add(
            "working-capped",
            "The tables of pairs of units have empty cells that make a working odds ratio run to 0 or infinity. It "
            f"was stopped at {1 / LARGEST_RATIO:g} or {LARGEST_RATIO:,.0f}. Sandwich standard errors still hold.",
        )
    if solution.weakened:
        add(
            "working-indefinite",
            "The estimated working matrix is not positive definite, or only just, so it was moved toward "
            "independence and held at the values shown. The coefficients and sandwich standard errors still "
            "hold; model-based ones do not. A simpler working structure may suit these data better.",
        )
    if (lone := uncertainty.unidentified(model.to_user) & ~separated).any():
        add(
            "not-identified",
            f"A single cluster determines {names(lone)}, so a sandwich can give no standard error there. Merge "
            "rare groups or drop the term.",
        )
    if (pinned := uncertainty.pinned(model.to_user)).any():
        add(
            "not-identified",
            f"There is no standard error for {names(pinned)}: every cluster gives the same estimate, or thresholds "
            "that meet hold it in place.",
        )
    clusters = total_weight(study.blocks)
    if covariance == "robust" and clusters < MANY_CLUSTERS:
        add(
            "few-clusters",
            f"With {clusters:.0f} clusters, uncorrected robust standard errors tend to be too small. "
            "covariance='auto' corrects them.",
        )
    if covariance != "model" and clusters <= model.size:
        add(
            "few-clusters",
            f"With {clusters:.0f} clusters for {model.size} coefficients the covariance matrix is singular: test "
            "coefficients one at a time, not jointly.",
        )
    return found
