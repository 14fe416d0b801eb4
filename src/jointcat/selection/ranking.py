"""The candidate structures, fitted and ranked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointcat.data.prepare import prepare
from jointcat.data.specification import Needs, Specification
from jointcat.data.study import Study
from jointcat.errors import JointcatError, ModelError
from jointcat.model.margins import Margins
from jointcat.model.registry import AssociationLike, resolve
from jointcat.model.structure import Association, Structure
from jointcat.progress import tracked
from jointcat.results import text
from jointcat.results.fit import Fit
from jointcat.results.gee import GeeFit
from jointcat.selection.candidates import candidates
from jointcat.selection.gee_check import as_text, beside_gee

_FLAGS = ("not-converged", "separation", "distorted-margins", "not-identified", "unbounded", "boundary")


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Candidate structures on the same margins and data, ranked by AIC."""

    study: Study
    requested: tuple[AssociationLike, ...] | None
    """The candidates, if the user chose them."""
    fits: Mapping[str, Fit]
    """The fits by code: the ranked ones, best first, and then the others."""
    reasons: Mapping[str, str]
    """Why a candidate has no rank."""
    gee: GeeFit | None
    """The same margins by GEE with independent working correlations, as a check; None if that fails."""
    gee_failure: str

    @property
    def best(self) -> Fit:
        """The ranked fit with the lowest AIC."""
        return next(iter(self.fits.values()))

    @property
    def table(self) -> pd.DataFrame:
        """One row per candidate, best first. One that failed or cannot be ranked has a `reason`."""
        names = ["n_params", "llf", "aic", "bic", "converged", "at_boundary"]
        rows = []
        for place, code in enumerate({**self.fits, **self.reasons}, 1):
            row: dict[str, Any] = {"association": code, "converged": False, "at_boundary": False, "flags": ""}
            if fit := self.fits.get(code):
                row |= {name: getattr(fit, name) for name in names}
                row["flags"] = ", ".join(flag for flag in _FLAGS if any(n.kind == flag for n in fit.notices))
            if code in self.reasons:
                # Beside the others, these would invite the very comparison that does not hold.
                row |= dict.fromkeys(["llf", "aic", "bic"], np.nan)
            rows.append(
                row | {"rank": None if code in self.reasons else place, "reason": self.reasons.get(code, "")}
            )
        table = pd.DataFrame(rows, columns=["association", "rank", *names, "flags", "reason"])
        table.insert(5, "delta_aic", table["aic"] - self.best.aic)
        return table.astype({"rank": "Int64", "n_params": "Int64"})

    def gee_check(self) -> pd.DataFrame:
        """The best fit's coefficients beside GEE's; under conditional N, their probabilities."""
        if self.gee is None:
            raise ModelError(f"There is no check by GEE. {self.gee_failure}")
        return beside_gee(self.best, self.gee)

    def summary(self) -> text.Summary:
        """The ranking, and the best fit's own summary."""
        rows = [
            [
                row.association,
                "" if pd.isna(row.n_params) else str(row.n_params),
                *(
                    "" if row.reason else f"{value:.2f}"
                    for value in (row.llf, row.aic, row.delta_aic, row.bic)
                ),
                "not ranked" if row.reason else row.flags.replace("-", " "),
            ]
            for row in self.table.itertuples()
        ]
        header = ["association", "parameters", "log-likelihood", "AIC", "above best", "BIC", "notices"]
        sections = [
            f"Structures for {self.study.spec.formula}, best first\n{text.grid(header, rows, left=(0, 6))}",
            text.paragraphs((f"{code}: {reason}" for code, reason in self.reasons.items()), "- "),
            self.best.summary(),
            "Check by GEE, which assumes nothing about the association\n"
            + (as_text(self.best, self.gee_check()) if self.gee else text.paragraphs([self.gee_failure])),
        ]
        return text.Summary("\n\n".join(filter(None, sections)))

    def to_dict(self) -> dict[str, Any]:
        """The table and the best fit as plain values."""
        gee = self.gee and self.gee.to_dict()
        return {"table": self.table.to_dict("records"), "best": self.best.to_dict(), "gee": gee}

    def __repr__(self) -> str:
        return self.summary()


def rank(spec: Specification, data: Any, associations: Sequence[AssociationLike] | None) -> Ranking:
    """Fit `associations`, or else every structure that suits the data. A failure becomes a reason."""
    study = prepare(spec, data)
    Margins.of(study)  # a fault here is the user's to mend, and not one candidate's
    if isinstance(associations, str | Structure | Association):
        associations = [associations]
    requested = None if associations is None else tuple(associations)
    wanted = [resolve(a) for a in (candidates(study) if requested is None else requested)]
    studies, fits, reasons = [study], {}, {}
    for association in tracked(dict.fromkeys(wanted), len(set(wanted)), "Fitting structures"):
        code = association.code
        while code in fits or code in reasons:
            code += "'"
        try:
            fits[code] = Fit.of(_study_for(association.needs, studies), association)
        except JointcatError as error:
            reasons[code] = str(error)
    reasons = _unranked(fits) | reasons
    if not fits.keys() - reasons.keys():
        raise ModelError(
            "No structure could be ranked. " + " ".join(f"{c}: {why}" for c, why in reasons.items())
        )
    ranked = {
        code: fits[code]
        for code in sorted(fits, key=lambda code: (code in reasons, round(fits[code].aic, 6)))
    }
    return Ranking(study, requested, ranked, reasons, *_gee(ranked[next(iter(ranked))]))


def _gee(best: Fit) -> tuple[GeeFit | None, str]:
    """GEE on the best fit's rows, or why there is none."""
    try:
        gee = GeeFit.of(best.study)
    except JointcatError as error:
        return None, str(error)
    return gee, ""


def _study_for(needs: Needs, studies: list[Study]) -> Study:
    if not any(study.needs == needs for study in studies):
        studies.append(prepare(studies[0].spec, studies[0].frame, needs))
    return next(study for study in studies if study.needs == needs)


def _unranked(fits: Mapping[str, Fit]) -> dict[str, str]:
    """The fits whose AIC cannot stand beside the others', and why."""
    most = max((fit.nobs for fit in fits.values()), default=0)
    reasons = {}
    for code, fit in fits.items():
        if not fit.estimate.stationary:
            reasons[code] = "The fit did not converge."
        elif fit.composite and not all(other.composite for other in fits.values()):
            reasons[code] = "A pairwise likelihood cannot be ranked among full ones."
        elif fit.study.needs.dropout and not all(other.study.needs.dropout for other in fits.values()):
            reasons[code] = "A dropout model cannot be ranked among models without one."
        elif fit.nobs < most:
            reasons[code] = "Missing covariates of its association leave it fewer rows than the others."
    return reasons
