"""The record of a conditional logistic regression."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np

from jointcat import tolerances as tol
from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.data.frames import columns
from jointcat.data.specification import Needs
from jointcat.data.study import Study
from jointcat.data.whitening import whitening
from jointcat.errors import DataError, ModelError, Notice, listing
from jointcat.estimate.conditional import Terms, maximise_conditional
from jointcat.inference.estimand import Estimand
from jointcat.inference.leverage import inflation, lone_directions
from jointcat.inference.recipe import Method, Recipe
from jointcat.inference.record import Record
from jointcat.inference.sandwich import Covariance, as_flat, larger
from jointcat.inference.status import Status, named
from jointcat.inference.uncertainty import Uncertainty
from jointcat.model.joint import Model
from jointcat.model.margins import Margins
from jointcat.model.shape import shape_of
from jointcat.model.structure import Association
from jointcat.threads import one_blas_thread

WITHIN = Estimand("conditional", "cluster", "within {clusters}")


@dataclass(frozen=True)
class WithinRecipe(Recipe["WithinRecord"]):
    """Maximum conditional likelihood."""

    @property
    def needs(self) -> Needs:
        return Needs()

    @one_blas_thread()
    def fit_study(self, study: Study) -> "WithinRecord":
        require_choice("covariance", self.covariance, get_args(Covariance))
        if self.covariance == "model" and len(study.levels) > 2:
            raise ModelError(
                "With more than two levels a cluster counts once at each cut, so there is no model-based "
                "covariance. Use covariance='auto'."
            )
        study, informative = _differenced(study)
        design, weight = study.designs["margins"], study.cluster_weights
        # Conditioning removes the intercept and the thresholds, so every column is shared by the cuts.
        levels, zero = study.levels.values, np.zeros(len(design.kept))
        kind, steps = "binary" if len(levels) == 2 else "cumulative", np.ones(len(levels) - 1)
        margins = Margins(kind, "logit", levels, design, 0, 0, zero, False, (0, 0), steps)
        model = Model(margins, Association(), shape_of(study), study.designs)
        theta, terms, gain = maximise_conditional(study.blocks, len(study.levels))
        uncertainty, flat = _uncertainty(terms, weight, self.covariance)
        separated = named(model, replace(uncertainty, flat=flat).unidentified(model.to_user))
        status = Status(stationary=gain < tol.SAME_LIKELIHOOD, remaining=gain, separated=separated)
        return WithinRecord(
            self, study, model, theta, uncertainty, status, float(weight @ terms.logp), informative
        )


@dataclass(frozen=True, eq=False)
class WithinRecord(Record):
    """Slopes alone. The columns of its study are differences within clusters."""

    recipe: WithinRecipe
    llf: float
    n_informative: int
    """The clusters whose responses differ, and whose covariates do too."""

    @property
    def estimand(self) -> Estimand:
        return WITHIN

    @property
    def method(self) -> Method:
        phrase = "by conditional maximum likelihood"
        if len(self.levels) > 2:
            phrase += ", summed over the cuts (Baetschmann, Staub and Winkelmann 2015)"
        return Method("Conditional logistic regression", phrase, models_association=False)

    def own_notices(self) -> Iterator[Notice]:
        design = self.study.designs["margins"]
        if lost := [name for name in design.dropped if name != "Intercept"]:
            yield Notice(
                "aliased",
                f"There is no estimate for {listing(lost)}: in the clusters whose responses differ, such a column "
                "is constant, or follows from the others. The comparison within clusters already allows for it.",
            )


def _differenced(study: Study) -> tuple[Study, int]:
    """The study with only the columns that vary within informative clusters, and the number of those clusters."""
    design, cluster = study.designs["margins"], study.table.cluster
    y, first = study.responses(study.used), np.unique(cluster, return_index=True)[1][cluster]
    raw = design.raw(columns(study.used, design.variables))
    # Differences from one unit are exactly 0 for a constant, where those from a mean would be rounding.
    raw -= raw[first]
    discordant = np.bincount(cluster, y != y[first]) > 0
    informative = discordant & (np.bincount(cluster, raw.any(1)) > 0)
    if not informative.any():
        which = "a covariate that varies and " if discordant.any() else ""
        raise DataError(
            f"No cluster of {listing(study.spec.cluster)} has {which}responses that differ, so nothing can be "
            "compared within one. For covariates of whole clusters, use gee()."
        )
    rows = informative[cluster]
    kept, centre, whiten, aliases = whitening(raw[rows], study.weights[rows], intercept=False)
    design = replace(design, kept=kept, centre=centre, whiten=whiten, aliases=aliases)
    x = design.standardise(raw).T
    blocks = tuple(replace(b, designs={"margins": x[:, b.row] * b.present}) for b in study.blocks)
    notices = tuple(notice for notice in study.notices if notice.kind != "aliased")
    study = replace(study.with_blocks(blocks), designs={"margins": design}, notices=notices)
    return study, round(float(study.frequencies @ informative))


def _uncertainty(terms: Terms, weight: Array, covariance: str) -> tuple[Uncertainty, Array]:
    """The errors, and the directions of separation. "auto" is CR2, and at least the inverse information."""
    sizes, axes = np.linalg.eigh(np.tensordot(weight, terms.information, 1))
    finite, free = sizes > tol.UNINFORMED, np.eye(len(sizes))
    root, flat = axes[:, finite] / np.sqrt(sizes[finite]), axes[:, ~finite]
    own = Uncertainty(root @ root.T, free, free, flat)
    if covariance == "model" or not finite.any():
        return own, flat
    used = terms.information.any((1, 2))
    scores, weight = (terms.scores[used] @ root).T, weight[used]
    if covariance == "robust":
        return replace(own, covariance=root @ (scores * weight) @ scores.T @ root.T), flat
    shares = root.T @ terms.information[used] @ root
    design = np.linalg.cholesky(shares + tol.RIDGE * np.eye(len(scores))).transpose(1, 2, 0)
    scores = root @ inflation(design)(scores, 0.5)
    return Uncertainty(
        larger((scores * weight) @ scores.T, own.covariance),
        free,
        free,
        np.hstack([flat, as_flat(root @ lone_directions(design))]),
        partial(_degrees, root, shares, weight),
    ), flat


def _degrees(root: Array, shares: Array, weight: Array, hypotheses: Array) -> Array:
    """Satterthwaite's for m sets of contrasts (m, q, size): the effective number of clusters behind each, less 1."""
    contrasts = np.linalg.qr((hypotheses @ root).mT)[0]
    each = np.einsum("mab,nab->mn", contrasts @ contrasts.mT, shares)
    result: Array = np.maximum((each @ weight) ** 2 / (each**2 @ weight) - 1, 1)
    return result
