"""The record of a mixed model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.clusters import Block
from jointcat.data.frames import Frame, as_frame, columns
from jointcat.data.prepare import prepare
from jointcat.data.random_terms import bars_of, level_codes, nested_order, with_levels
from jointcat.data.specification import Specification
from jointcat.data.study import Study
from jointcat.errors import DataError, ModelError, Notice, listing
from jointcat.estimate.firth import scaled_offsets
from jointcat.estimate.likelihood.kkt import FLAT
from jointcat.estimate.likelihood.maximum import Estimate, maximise
from jointcat.estimate.likelihood.space import Space
from jointcat.estimate.mixed import newton
from jointcat.estimate.mixed.effects import Linearised
from jointcat.estimate.mixed.nested import ORDERS, Nested, Point
from jointcat.estimate.mixed.problem import Problem
from jointcat.inference.crossed_effects import crossed_uncertainty
from jointcat.inference.estimand import Estimand
from jointcat.inference.likelihood import LikelihoodRecipe, LikelihoodRecord
from jointcat.inference.penalised import PenalisedProfile, single_responses
from jointcat.inference.recipe import Method
from jointcat.inference.record import Record
from jointcat.inference.sandwich import Covariance, likelihood_uncertainty, require_covariance
from jointcat.inference.status import likelihood_status
from jointcat.inference.uncertainty import Uncertainty
from jointcat.inference.variances import component_table, with_sizes
from jointcat.model.joint import Model
from jointcat.model.links import LINKS
from jointcat.model.margins import Margins
from jointcat.model.shape import shape_of
from jointcat.model.structure import Association
from jointcat.model.structures.random_effects import RandomEffects, structure_of
from jointcat.model.terms import require_few
from jointcat.threads import one_blas_thread

SUBJECT_SPECIFIC = Estimand("mixed-effects", "random effects", "at given random effects (subject-specific)")
_ROUGH = 0.01
"""A rule that could not be refined to this error, for up to 1,000 clusters, gets a notice."""


@dataclass(frozen=True)
class MixedRecipe(LikelihoodRecipe):
    """Maximum likelihood with the random effects of the formula."""

    @classmethod
    def of(cls, spec: Specification, covariance: str) -> Self:
        """Refuse what a mixed model does not take."""
        if spec.margins == "adjacent":
            raise ModelError(
                "A mixed model takes margins='cumulative' or 'nominal'. For 'adjacent', use gee or fit."
            )
        if spec.link in LINKS and np.isnan(LINKS[spec.link].variance):
            raise ModelError(
                f"Under link='{spec.link}', a normal effect would carry probabilities past 1. Use logit, probit or "
                "cloglog, and then risk_ratios() or risk_differences()."
            )
        bars = tuple((terms, factor, tied) for terms, factor, tied in bars_of(spec.formula))
        return cls(spec, covariance, Association((RandomEffects(bars),)))

    def fit(self, data: Frame) -> "MixedRecord":
        """The cluster is the outermost of nested factors, or else the factor with the most levels."""
        frame, factors = as_frame(data), structure_of(self.association).factors
        if len(factors) == 1:
            return self.fit_study(prepare(replace(self.spec, cluster=factors[0]), frame, self.needs))
        named = columns(frame, self.spec.keys, "grouping column").notna().all(axis=1).to_numpy()
        codes = [
            keys.cluster_codes(frame, own, named, limited=False)[named] for own in factors if named.any()
        ]
        study = prepare(
            replace(self.spec, cluster=factors[_cluster(codes) if codes else 0]), frame, self.needs
        )
        return self.fit_study(study)

    @one_blas_thread()
    def fit_study(self, study: Study) -> "MixedRecord":
        structure = structure_of(self.of(study.spec, self.covariance).association)
        factors = structure.factors
        if len(factors) > 1:
            # The rows that were left out may have changed which factor that is.
            cluster = factors[_cluster([level_codes(study, own) for own in factors])]
            if cluster != study.spec.cluster:
                study = prepare(replace(study.spec, cluster=cluster), study.given, study.needs)
            study = with_levels(study, factors)
        margins = Margins.of(study)
        if margins.kind == "nominal" and len(factors) > 1:
            raise ModelError(
                f"A nominal response takes one grouping factor, not {listing(structure.factor_names)}. Keep one, or "
                "model one level against the rest."
            )
        model = Model(margins, Association((structure.of(study, margins),)), shape_of(study), study.designs)
        require_few(model.size)
        return MixedRecord.fitted(study, model, self.covariance)

    def components(self, fit: Record, alpha: float) -> pd.DataFrame:
        return component_table(fit, alpha)


def _cluster(codes: list[Array]) -> int:
    order = nested_order(codes)
    return order[0] if order else int(np.argmax([own.max() for own in codes]))


@dataclass(frozen=True, eq=False)
class MixedRecord(LikelihoodRecord):
    """A regression with normal random effects. Its `estimate` is by the coefficients of its `Problem`."""

    recipe: MixedRecipe
    to_theta: Array
    """The derivative of theta by those coefficients."""
    exact: tuple[int, ...]
    """The factors that quadrature integrates, from the outermost in."""
    steps: tuple[int, ...]
    """Their rules, as places in `ORDERS`."""
    rule_error: float
    """How far a finer rule moved the log-likelihood."""
    attenuation: float
    """About the population's coefficients over these."""

    @classmethod
    @np.errstate(all="ignore")
    def fitted(cls, study: Study, model: Model, covariance: str, start: Array | None = None) -> Self:
        """Fit a study whose blocks have the levels of its factors."""
        structure = structure_of(model.association)
        problem = Problem.of(study.blocks, model.margins, structure)
        model = model.using(Association((with_sizes(structure, problem),)))
        _require_errors(study, covariance, bool(problem.outer))
        if (
            problem.outer
            and study.spec.weights
            and len(study.cluster_weights) != problem.factors[problem.exact[0]].levels
        ):
            raise ModelError(
                "Nested factors with this many effects take no weights=. Repeat the clusters' rows."
            )
        likelihood = newton.likelihood_of(problem)
        point, gain = newton.maximise(
            likelihood, problem.start(study.level_counts) if start is None else start, study.blocks
        )
        _require_finite(problem, structure, point, gain)
        point, zero = newton.settled(likelihood, point, study.blocks)

        kept = np.eye(problem.size)[:, ~zero]
        curvatures, axes = np.linalg.eigh(kept.T @ point.information @ kept)
        axes, curved = kept @ axes, curvatures > FLAT
        first, scores = likelihood.firsts[0], np.zeros((len(study.cluster_weights), problem.size))
        np.add.at(scores, problem.cluster[first], point.scores.T[: len(first)])
        ends = np.cumsum([len(block.weight) for block in model.sized(study.blocks)])[:-1]
        estimate = Estimate(
            theta=point.coefficients,
            llf=float(point.llf),
            n_free=problem.size,
            inverse_information=(axes[:, curved] / curvatures[curved]) @ axes[:, curved].T,
            scores=np.split(scores.T, ends, axis=1),
            outer=(scores.T * study.cluster_weights) @ scores,
            free=np.eye(problem.size),
            tangent=kept,
            flat=axes[:, ~curved],
            gain=gain,
            stationary=bool(gain < tol.ROUGH_LIKELIHOOD),
            conditions=(),
            limits=(),
            binding=False,
            penalty=point.penalty,
        )
        theta, to_theta = problem.reported(point.coefficients, structure.pairs)
        theta.setflags(write=False)
        trusted = _uncertainty(study, model, estimate, to_theta, likelihood, "model")
        mapped = {name: getattr(trusted, name) for name in ("free", "tangent", "flat")}
        status = likelihood_status(
            study,
            model,
            replace(estimate, theta=theta, inverse_information=trusted.covariance, **mapped),
            False,
        )
        return cls(
            MixedRecipe(study.spec, covariance, Association((RandomEffects(structure.bars),))),
            study,
            model,
            theta,
            _uncertainty(study, model, estimate, to_theta, likelihood, covariance),
            status,
            estimate,
            to_theta,
            tuple(problem.exact),
            tuple(likelihood.steps),
            likelihood.error,
            problem.attenuation(point.coefficients)[0],
        )

    @property
    def structure(self) -> RandomEffects:
        """The random effects."""
        return structure_of(self.model.association)

    @property
    def crossed(self) -> bool:
        """Whether some factors are left to Laplace's method."""
        return len(self.exact) < len(self.structure.factors)

    def likelihood(self, added: Callable[[Block], Array] | None = None, finer: int = 0) -> Nested:
        """The likelihood under the fit's own rule, or a finer one, with any `added` terms."""
        problem = Problem.of(self.study.blocks, self.model.margins, self.structure, added)
        return newton.likelihood_of(problem, [min(k + finer, len(ORDERS) - 1) for k in self.steps])

    @one_blas_thread()
    def resampled(self, study: Study) -> Self:
        if self.crossed:
            raise ModelError("Crossed factors leave no independent clusters to resample or to leave out.")
        return self.fitted(study, self.model, "model", self.estimate.theta)

    @one_blas_thread()
    @np.errstate(all="ignore")
    def with_covariance(self, covariance: str) -> Self:
        _require_errors(self.study, covariance, self.crossed)
        found = _uncertainty(
            self.study, self.model, self.estimate, self.to_theta, self.likelihood(), covariance
        )
        return replace(self, uncertainty=found, recipe=replace(self.recipe, covariance=covariance))

    @np.errstate(all="ignore")
    def added_scores(self, moves: Callable[[Block], Array], count: int) -> list[tuple[Block, Array]]:
        likelihood, size = self.likelihood(moves), self.model.margins.size
        point = likelihood.at(np.insert(self.estimate.theta, size, np.zeros(count)))
        added, weight = np.arange(size, size + count), likelihood.problem.weight[likelihood.firsts[0]]
        taken = np.delete(point.information[added], added, 1) @ self.estimate.inverse_information
        scores = point.scores[added] - taken @ np.delete(point.scores, added, 0)
        # Under Laplace's method, each outer effect has a score of its own.
        weight = np.pad(weight, (0, scores.shape[1] - len(weight)), constant_values=1)
        return [(replace(self.study.blocks[0].take(np.zeros(len(weight), int)), weight=weight), scores)]

    @property
    def estimand(self) -> Estimand:
        return SUBJECT_SPECIFIC

    @property
    def method(self) -> Method:
        names = self.structure.factor_names
        outer = [name for i, name in enumerate(names) if i not in self.exact]
        phrase = "by maximum likelihood, using adaptive quadrature"
        if outer:
            phrase += f" over {names[self.exact[0]]} and Laplace's method over {' and '.join(outer)}"
        errors = ""
        if self.covariance == "model":
            errors = "model-based, and hold only if the random effects are as stated"
        elif outer:
            errors = (
                f"the model's own, plus whatever the levels of {' and of '.join(names)} vary beyond it (with the CR2 "
                "correction), with t on Satterthwaite's degrees of freedom"
            )
        return Method("Mixed model", phrase + ",", errors=errors)

    @property
    def influence(self) -> Array:
        result: Array = self.to_theta @ super().influence
        return result

    @cached_property
    def profile(self) -> PenalisedProfile:
        """Independence describes the population, whose coefficients are smaller."""
        blocks, scale = scaled_offsets(self.study.blocks, self.attenuation), self.attenuation
        model = self.model.using(Association())
        return PenalisedProfile.of(
            model, single_responses(blocks), self.theta, self.uncertainty, own=False, scale=scale
        )

    def own_notices(self) -> Iterator[Notice]:
        if self.rule_error > _ROUGH * np.sqrt(max(max(self.structure.sizes)[0] / 1000, 1)):
            yield Notice(
                "quadrature",
                f"The finest rule that fits still leaves an error of about {self.rule_error:.2g} in the "
                "log-likelihood, so the last digits of the estimates are rough. Fewer random effects would mend it.",
            )

    @cached_property
    def no_association(self) -> tuple[float, float] | None:
        """An sd of 0 is an edge, so the likelihood ratio is 0 half the time (Self and Liang 1987)."""
        if self.model.size > self.model.margins.size + 1 or not self.status.converged:
            return None
        without = self.model.using(Association())
        smaller = maximise(without, self.study.blocks, Space.of(without), self.attenuation * self.theta[:-1])
        root = np.sqrt(max(2 * (self.estimate.llf - smaller.llf), 0)) * (self.theta[-1] > 0)
        return float(root), float(special.ndtr(-root)) if root else 1.0


def _require_errors(study: Study, covariance: str, crossed: bool) -> None:
    if crossed and covariance == "robust":
        raise ModelError(
            "Crossed factors leave no independent clusters for a plain sandwich. Use 'auto' or 'model'."
        )
    require_covariance(study, covariance, Covariance)


def _require_finite(problem: Problem, structure: RandomEffects, point: Point, gain: float) -> None:
    """Refuse a search that ran off."""
    for name, factor in zip(structure.factor_names, problem.factors, strict=True):
        if np.abs(point.coefficients[factor.places]).max() > newton.LARGEST_SD:
            raise DataError(
                f"The random effects of '{name}' have no finite estimate: they and the covariates decide the "
                f"responses, as when all those of each {name} agree. Use gee, or keep one row for each {name}."
            )
    if not np.isfinite(point.information).all():
        raise ModelError(
            "The likelihood cannot be computed at the start. Check the offset for very large values."
        )
    if gain > tol.ROUGH_LIKELIHOOD and not problem.valid(point.coefficients + newton.newton_step(point)[0]):
        raise DataError(
            "The thresholds would cross, as a level is rare at some values of thresholds=. Merge levels, or free "
            "fewer terms."
        )


def _uncertainty(
    study: Study, model: Model, estimate: Estimate, to_theta: Array, likelihood: Nested, covariance: str
) -> Uncertainty:
    """By theta."""
    crossed = bool(likelihood.problem.outer) and covariance != "model"
    # Leverage is that of the population's regression.
    scale = likelihood.problem.attenuation(estimate.theta)[0]
    study = study.with_blocks(scaled_offsets(study.blocks, scale))
    working = replace(estimate, theta=scale * estimate.theta)
    own = likelihood_uncertainty(study, model, working, "model" if crossed else covariance)
    if crossed:
        own = crossed_uncertainty(own, Linearised(likelihood, estimate.theta))
    # A correlation of 1 is held, though rounding leaves it a slope.
    lengths = np.linalg.norm(to_theta @ own.tangent, axis=1)
    to_theta = to_theta * (lengths > tol.ROUNDING)[:, None]
    return Uncertainty(
        to_theta @ own.covariance @ to_theta.T,
        np.diag(np.where(lengths > tol.ROUNDING, lengths, 1)),
        to_theta @ own.tangent,
        to_theta @ own.flat,
        partial(through, own.degrees, to_theta) if callable(own.degrees) else own.degrees,
    )


def through(degrees: Callable[[Array], Array], jacobian: Array, hypotheses: Array) -> Array:
    """The degrees of freedom of contrasts of other parameters, given their derivative."""
    return degrees(hypotheses @ jacobian)
