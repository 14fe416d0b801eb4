"""What a reader must know about a fit, in plain sentences derived from its record."""

from collections.abc import Iterator

import numpy as np

from jointcat.errors import Notice, listing
from jointcat.estimate.gee.odds_ratios import LARGEST_RATIO, LocalOddsRatios
from jointcat.inference.gee import GeeRecord
from jointcat.inference.record import Record
from jointcat.inference.sandwich import FEW_CLUSTERS
from jointcat.inference.status import named
from jointcat.model.structure import Association

_HEAVY = 20
"""A response that stands for more people than this carries too much of a weighted fit."""


def notices(fit: Record) -> tuple[Notice, ...]:
    """Those on the data, the optimum, the errors and the working structure."""
    own = _working(fit) if isinstance(fit, GeeRecord) else ()
    return (*fit.study.notices, *_optimum(fit), *distortion_notices(fit), *_errors(fit), *own)


def _optimum(fit: Record) -> Iterator[Notice]:
    status = fit.status
    if not status.stationary:
        left = f"a further step would gain about {status.remaining:.2g} in log-likelihood"
        simpler = "a simpler model"
        if isinstance(fit, GeeRecord):
            left = f"the estimates would still move by {status.remaining:.2g} standard errors"
            simpler = simpler if fit.working == "independence" else "working='independence'"
        text = f"The fit did not converge ({left}), so its results should not be used. Try {simpler}."
        yield Notice("not-converged", text)
    if status.separated:
        text = (
            "Separation: some fitted probabilities reach 0 or 1, so there is no finite estimate and no standard "
            f"error for {listing(status.separated)}. Merge rare levels or drop the term."
        )
        if (spec := fit.study.spec).unit and spec.thresholds == spec.unit and spec.margins == "adjacent":
            text += " Units with scales of their own need margins='cumulative'."
        yield Notice("separation", text)
    if status.unbounded:
        ends = ", ".join(f"'{name}' runs to {_end(fit, name)}" for name in status.unbounded[:12])
        yield Notice(
            "unbounded",
            f"Unbounded: the likelihood keeps rising as {ends}. The value shown is where the search stopped, and "
            "has no standard error.",
        )
    if status.unidentified:
        yield Notice(
            "not-identified",
            f"Not identified: other values of {listing(status.unidentified)} fit these data equally well, so they "
            "have no standard errors. Use a simpler structure, or constrain them.",
        )
    if status.active:
        more = f"; and {len(status.active) - 8} more" if len(status.active) > 8 else ""
        none = f", and there is none for {listing(status.pinned)}" if status.pinned else ""
        text = (
            f"The optimum is on the boundary of the valid region: {'; '.join(status.active[:8])}{more}. Standard "
            f"errors are taken along these constraints{none}."
        )
        if fit.model.margins.link in ("log", "identity") and any("P(level" in edge for edge in status.active):
            text += (
                " The most extreme rows then set the coefficients, and intervals may be too narrow. The logit link "
                "has no such edge, and risk_ratios() and risk_differences() give its effects on these scales."
            )
        yield Notice("boundary", text)
    if status.fixed:
        yield Notice(
            "fixed", f"Fixed by the constraints, and so without a standard error: {listing(status.fixed)}."
        )
    if lacking := fit.model.margins.lacking:
        units = "; ".join(f"{unit} lacks {listing(levels)}" for unit, levels in lacking.levels.items())
        yield Notice(
            "unit-scales",
            f"Each {fit.study.spec.unit} keeps the levels that it shows ({units}). A threshold beyond a unit's "
            "own scale is infinite.",
        )


def _end(fit: Record, name: str) -> str:
    """Where an unbounded parameter is heading."""
    parameter, value = fit.model.parameters[fit.model.names.index(name)], fit.params[name]
    if parameter.scale == "atanh":
        return "1" if value > 0 else "-1"
    if parameter.limits[0] >= 0:
        return "infinity" if value > 1 else "0"
    return "infinity" if value > 0 else "minus infinity"


def distortion_notices(fit: Record) -> Iterator[Notice]:
    """A notice if the association has pulled the regression away from the data."""
    if (test := fit.status.distortion) is None:
        return
    where = f" along '{test.name}'" if test.name else ""
    twin = Association(tuple(part.twin() for part in fit.model.association.parts))
    other = f"{twin.code}, its twin on the odds scale, which puts no limit on the margins"
    if twin == fit.model.association:
        other = "another association (L-odds and M-odds put no limit on the margins) or a richer formula"
    yield Notice(
        "distorted-margins",
        f"Distorted margins: the fitted probabilities disagree with the data{where} (chi-square "
        f"{test.statistic:.1f} on {test.df} df, p = {test.p_value:.1g}). The association has pulled the "
        f"coefficients, so do not report them. Compare with GEE, and try {other}.",
    )


def _errors(fit: Record) -> Iterator[Notice]:
    status, n = fit.status, fit.study.n_clusters
    known = {*status.separated, *status.unbounded, *status.unidentified}
    if lone := [
        name
        for name in named(fit.model, fit.uncertainty.unidentified(fit.model.to_user))
        if name not in known
    ]:
        yield Notice(
            "not-identified",
            f"A single cluster determines {listing(lone)}, so only the model could give a standard error there "
            "(covariance='model'). Merge rare groups or drop the term.",
        )
    if status.pinned and not status.active and isinstance(fit, GeeRecord):
        text = (
            f"There is no standard error for {listing(status.pinned)}: every cluster gives the same estimate."
        )
        yield Notice("not-identified", text)
    if fit.covariance == "robust" and n < FEW_CLUSTERS and not fit.study.sampling:
        text = f"With {n} clusters, plain robust standard errors tend to be too small. covariance='auto' corrects them."
        yield Notice("few-clusters", text)


def _working(fit: GeeRecord) -> Iterator[Notice]:
    working = fit.solution.equations.working
    if isinstance(working, LocalOddsRatios) and working.capped:
        yield Notice(
            "working-capped",
            "The tables of pairs of units have empty cells that make a working odds ratio run to 0 or infinity. It "
            f"was stopped at {1 / LARGEST_RATIO:g} or {LARGEST_RATIO:,.0f}. Sandwich standard errors still hold.",
        )
    if fit.solution.weakened:
        yield Notice(
            "working-indefinite",
            "The estimated working matrix is not positive definite, or only just, so it was moved toward "
            "independence and held at the values shown. The coefficients and sandwich standard errors still "
            "hold; model-based ones do not. A simpler working structure may suit these data better.",
        )
    if fit.covariance != "model" and fit.study.n_clusters <= fit.model.size:
        yield Notice(
            "few-clusters",
            f"With {fit.study.n_clusters} clusters for {fit.model.size} coefficients the covariance matrix is "
            "singular: test coefficients one at a time, not jointly.",
        )
    if fit.weights and (unsettled := fit.weights.unsettled):
        yield Notice(
            "not-identified",
            f"In the model of leaving, {listing(unsettled)} have no finite estimates, as nobody leaves at some of "
            "their values, or everybody does. Where nobody leaves the weight is 1, and the regression holds. Those "
            "who all leave have nobody to stand for them: then use fit(), which needs no weights.",
        )
    if fit.weights and (largest := fit.weights.spread["max"]) > _HEAVY:
        yield Notice(
            "heavy-weights",
            f"One response has a dropout weight of {np.round(largest):.0f}, so a few clusters carry much of the fit "
            "and its intervals may be too narrow. Compare with a likelihood fit, which needs no weights.",
        )
