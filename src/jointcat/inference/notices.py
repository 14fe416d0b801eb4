"""What a reader must know about a fit, in plain sentences derived from its record."""

from collections.abc import Iterator

import numpy as np

from jointcat import tolerances as tol
from jointcat.errors import Notice, listing
from jointcat.inference.bias_notices import bias_notices
from jointcat.inference.class_guard import within_squares
from jointcat.inference.gee import GeeRecord
from jointcat.inference.record import Record
from jointcat.inference.sandwich import FEW_CLUSTERS
from jointcat.inference.status import named
from jointcat.inference.two_way import unsampled_units
from jointcat.vocabulary import PLAIN, Vocabulary

_FEW_DEGREES = 4
"""Below this, t is over 40% wider than the normal, and Satterthwaite's rule is rough (Tipton 2015)."""


def notices(fit: Record, words: Vocabulary = PLAIN) -> tuple[Notice, ...]:
    """Those on the data, the optimum, the errors and the working structure."""
    if saved := fit.members[0].description:
        return tuple(saved["notices"])
    return (
        *fit.study.notices,
        *_optimum(fit, words),
        *bias_notices(fit, words),
        *_unused_times(fit),
        *_errors(fit, words),
        *fit.own_notices(),
    )


def _optimum(fit: Record, words: Vocabulary) -> Iterator[Notice]:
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
            f"error for {words.listing(status.separated)}. "
        ) + (
            "Merge rare levels, or take a one-sided limit from the profile_intervals() of fit."
            if (spec := fit.study.spec).against_penalty
            else "penalty='firth' (--penalty firth) gives finite estimates with intervals."
        )
        if spec.unit and spec.thresholds == spec.unit and spec.margins == "adjacent":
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
            f"Not identified: other values of {words.listing(status.unidentified)} fit these data equally well, "
            "so they "
            "have no standard errors. Use a simpler structure, or constrain them.",
        )
    if status.active:
        more = f"; and {len(status.active) - 8} more" if len(status.active) > 8 else ""
        none = f", and there is none for {words.listing(status.pinned)}" if status.pinned else ""
        text = (
            f"The optimum is on the boundary of the valid region: {'; '.join(status.active[:8])}{more}. Standard "
            f"errors are taken along these constraints{none}."
        )
        if status.suspect and status.suspect.cause == "edge" and not status.distortion:
            text += f" The edge may have pulled {words.listing(status.suspect.names, 6)}: compare with GEE."
        if fit.model.margins.link in ("log", "identity") and any("P(level" in edge for edge in status.active):
            text += (
                " The most extreme rows then set the coefficients, and intervals may be too narrow. The logit link "
                "has no such edge, and risk_ratios() and risk_differences() give its effects on these scales."
            )
        yield Notice("boundary", text)
    if status.fixed:
        yield Notice(
            "fixed",
            f"Fixed by the constraints, and so without a standard error: {words.listing(status.fixed)}.",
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


def _unused_times(fit: Record) -> Iterator[Notice]:
    spec, needs = fit.study.spec, fit.study.needs
    if spec.time and needs.chain and fit.model.shape.gap and fit.model.shape.longest > 2:
        yield Notice(
            "time-unused",
            f"This chain steps from one {spec.unit} to the next, however far apart they are in '{spec.time}'. "
            "odds-ratio, M-odds and gaussian-ar1 follow the times.",
        )


def _errors(fit: Record, words: Vocabulary) -> Iterator[Notice]:
    status, n = fit.status, fit.study.n_clusters
    crossed = f", or a single {fit.study.spec.crossed}," if fit.study.spec.crossed else ""
    known = {*status.separated, *status.unbounded, *status.unidentified}
    if lone := [
        name
        for name in named(fit.model, fit.uncertainty.unidentified(fit.model.to_user))
        if name not in known
    ]:
        yield Notice(
            "not-identified",
            f"A single {words.cluster.one}{crossed} determines {words.listing(lone)}, "
            "so only the model could give a standard error "
            "there (covariance='model'). Merge rare groups or drop the term.",
        )
    yield from _few_degrees(fit, words)
    yield from _these_units(fit, words)
    if fit.covariance == "robust" and n < FEW_CLUSTERS and not fit.study.sampling:
        text = (
            f"With {words.cluster.counted(n)}, plain robust standard errors tend to be too small. "
            "covariance='auto' corrects them."
        )
        yield Notice("few-clusters", text)


def _these_units(fit: Record, words: Vocabulary) -> Iterator[Notice]:
    margins, unit = fit.model.margins, fit.study.spec.unit
    if not fit.estimand.marginal or not fit.status.converged:
        return
    if terms := unsampled_units(fit.study, margins, fit.theta[: margins.size]):
        yield Notice(
            "these-units",
            f"The values of '{unit}' differ by more than the formula explains, and {words.listing(terms)} compares "
            f"them. The intervals hold for these values of '{unit}' only. If they are a sample, as raters or "
            f"items usually are, give crossed='{unit}' (--crossed).",
        )


def _few_degrees(fit: Record, words: Vocabulary) -> Iterator[Notice]:
    margins, study = fit.model.margins, fit.study
    few = [i for i in margins.effects if fit.df[i] < _FEW_DEGREES]
    if not few:
        return
    least = min(few, key=lambda i: fit.df[i])
    text = (
        f"The test of {words.listing([margins.names[least]])} has only {fit.df[least]:.2g} degrees of freedom, as few "
        f"{'sampling units' if study.sampling else words.cluster.many} inform it, so its interval is very wide."
    )
    raw = np.linalg.inv(margins.design.whiten)[:, margins.columns[least]]
    if (
        not study.sampling
        and study.n_clusters < 2 * _FEW_DEGREES
        and raw @ within_squares(study) @ raw > tol.NEGLIGIBLE * raw @ raw
    ):
        centre = ":".join(f"C({name if name.isidentifier() else f'`{name}`'})" for name in study.spec.cluster)
        text += (
            f" It varies within the {study.n_clusters} clusters. If those are centres, and the question is about "
            f"their patients, add {centre} to the formula and make the patient the cluster."
        )
    yield Notice("few-degrees", text)
