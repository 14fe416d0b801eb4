"""The candidate structures, fitted and ranked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.data.frames import Frame
from jointcat.data.prepare import prepare
from jointcat.data.specification import Specification
from jointcat.errors import JointcatError, ModelError
from jointcat.estimate.gee.dropout_weights import DropoutWeights
from jointcat.inference.gee import GeeRecord
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.sandwich import Covariance, require_covariance
from jointcat.model.registry import AssociationLike, resolve
from jointcat.model.structure import Association, Structure
from jointcat.progress import tracked
from jointcat.selection.search import Entry, Search
from jointcat.threads import one_blas_thread


@dataclass(frozen=True, eq=False)
class Ranking:
    """Candidate structures on the same margins and data."""

    requested: tuple[AssociationLike, ...] | None
    """The candidates, if the user chose them."""
    entries: Mapping[str, Entry]
    """By code: those that may be the best, in order of AIC, and then the others."""
    same: Mapping[str, tuple[str, LikelihoodRecord]]
    """The fits that turned out to be a listed model under another code, each with that code."""
    ended: tuple[Association, ...]
    """The candidates whose fits ended early. Only those that the best contains are among the entries."""
    best: LikelihoodRecord
    """The first entry's fit, with the covariance that was asked for."""
    gee: GeeRecord | None
    """The same margins by GEE under independence, weighted for any dropout, as a check; None if that fails."""
    gee_failure: str

    @property
    def table(self) -> pd.DataFrame:
        """One row per candidate, as `Analysis.table` documents it."""
        rows = []
        for place, (code, entry) in enumerate(self.entries.items(), 1):
            row: dict[str, Any] = {"association": code, "converged": False, "at_boundary": False, "flags": ""}
            if fit := entry.fit:
                same = [f"same as {other}" for other, (kept, _) in self.same.items() if kept == code]
                row |= {"n_params": fit.n_params, "flags": ", ".join([*_flags(fit), *same])}
                row |= {"converged": fit.status.converged, "at_boundary": fit.status.at_boundary}
                # Beside the others, such numbers would invite the very comparison that does not hold.
                if fit.status.stationary and not _incomparable(fit, self.best):
                    row |= {
                        "llf": fit.llf,
                        "aic": fit.aic,
                        "delta_aic": fit.aic - self.best.aic,
                        "bic": fit.bic,
                    }
            rows.append(row | {"rank": None if entry.reason else place, "reason": entry.reason})
        names = [
            "association",
            "rank",
            "n_params",
            "llf",
            "aic",
            "delta_aic",
            "bic",
            "converged",
            "at_boundary",
        ]
        table = pd.DataFrame(rows, columns=[*names, "flags", "reason"])
        return table.astype({"rank": "Int64", "n_params": "Int64"})

    @property
    def reasons(self) -> dict[str, list[str]]:
        """Each reason for having no rank, with the codes that it applies to."""
        codes: dict[str, list[str]] = {}
        for code, entry in self.entries.items():
            if entry.reason:
                codes.setdefault(entry.reason, []).append(code)
        return codes


@one_blas_thread()
def rank(
    spec: Specification, data: Frame, associations: Sequence[AssociationLike] | None, covariance: str
) -> Ranking:
    """Fit `associations`, or else the structures that suit the data. A failure becomes a reason."""
    study = prepare(spec, data)
    require_covariance(study, covariance, Covariance)
    # A fault here is the user's to mend, and not one candidate's.
    independent = LikelihoodRecord.of(study, Association(), covariance=covariance)
    if independent.status.separated and not spec.against_penalty:
        spec = replace(spec, penalty="firth")
        study = replace(study, spec=spec)
        independent = LikelihoodRecord.of(study, Association(), covariance=covariance)
    search, shape = Search(independent), independent.model.shape
    if isinstance(associations, str | Structure | Association):
        associations = [associations]
    if not isinstance(associations, Iterable | None):
        raise ModelError(f"associations must be a list of codes or structures, not {associations!r}.")
    requested = None if associations is None else tuple(associations)
    if requested is None:
        found = search.run()
    else:
        for association in tracked(
            [resolve(a).adapted(shape) for a in requested], len(requested), "Fitting structures"
        ):
            search.fit(association)
        if not any(entry.fit for entry in search.entries.values()):
            reasons = (f"{entry.association.code}: {entry.reason}" for entry in search.entries.values())
            raise ModelError(f"No structure could be fitted. {' '.join(reasons)}")
        search.fit_marginal_versions()
        found = list(search.entries.values())
    entries = _comparable(found)
    ended = tuple(entry.association for entry in search.entries.values() if entry.ended_early)
    if blend := next((entry.reason for entry in entries if entry.blended), ""):
        # A weaker association would pass only by being nearer to independence.
        entries = [replace(e, reason=e.reason or blend) if e.association.linked else e for e in entries]
    if all(entry.reason for entry in entries):
        entries.append(Entry(Association(), independent))
    listed, same = _distinct(sorted(entries, key=_order))
    first = next(iter(listed.values())).fit
    assert first is not None
    best = first if first.covariance == covariance else first.with_covariance(covariance)
    weights = search.weights if best.study.nobs == study.nobs else DropoutWeights.needed(best.study)
    try:
        rows = weights.study if weights else study if best.study.nobs == study.nobs else best.study
        return Ranking(
            requested,
            listed,
            same,
            ended,
            best,
            GeeRecord.solved(rows, "independence", "auto", weights).assessed(),
            "",
        )
    except JointcatError as error:
        return Ranking(requested, listed, same, ended, best, None, str(error))


def _order(entry: Entry) -> tuple[bool, float]:
    return bool(entry.reason), round(entry.fit.aic, 5) if entry.fit else np.inf


def _comparable(entries: list[Entry]) -> list[Entry]:
    """The entries, with a reason for each whose AIC cannot stand beside the others'."""
    fits = [entry.fit for entry in entries if entry.fit]
    standard = min(fits, key=lambda fit: (fit.composite, fit.study.needs.dropout, -fit.study.nobs))
    return [
        replace(entry, reason=_incomparable(entry.fit, standard) or entry.reason) if entry.fit else entry
        for entry in entries
    ]


def _incomparable(fit: LikelihoodRecord, standard: LikelihoodRecord) -> str:
    if fit.composite != standard.composite:
        return "A pairwise likelihood cannot be ranked among full ones."
    if fit.study.needs.dropout != standard.study.needs.dropout:
        return "A dropout model cannot be ranked among models without one."
    if fit.study.nobs < standard.study.nobs:
        return "Missing covariates of its association leave it fewer rows than the others."
    return ""


def _distinct(entries: list[Entry]) -> tuple[dict[str, Entry], dict[str, tuple[str, LikelihoodRecord]]]:
    """The entries by code, less those that are an earlier one's model by another name, as for two binary units."""
    listed: dict[str, Entry] = {}
    same: dict[str, tuple[str, LikelihoodRecord]] = {}
    for entry in entries:
        code, fit = entry.association.code, entry.fit
        while code in listed or code in same:
            code += "'"
        if fit and (
            first := next((c for c, other in listed.items() if other.fit and _equal(fit, other.fit)), None)
        ):
            same[code] = first, fit
        else:
            listed[code] = entry
    return listed, same


def _equal(a: LikelihoodRecord, b: LikelihoodRecord) -> bool:
    """Different models that share an edge meet there, but inside they never tie so closely."""
    inside = not (a.status.at_boundary or b.status.at_boundary) and a.composite == b.composite
    return (
        inside and a.n_params == b.n_params and abs(a.llf - b.llf) < tol.IMPRECISE + tol.ROUNDING * abs(a.llf)
    )


def _flags(fit: LikelihoodRecord) -> list[str]:
    status = fit.status
    flags = {
        "not-converged": not status.stationary,
        "separation": status.separated,
        "distorted-margins": status.distortion,
        "unsettled": status.unsettled,
        "not-identified": status.unidentified,
        "unbounded": status.unbounded,
        "boundary": status.active,
    }
    return [name for name, raised in flags.items() if raised]
