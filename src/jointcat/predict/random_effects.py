"""The effects of a mixed model's own levels, and probabilities for levels that it has seen."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import special

from jointcat import tolerances as tol
from jointcat.arguments import require_alpha
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.frames import Frame, columns
from jointcat.data.levels import Labels
from jointcat.data.random_terms import level_codes
from jointcat.errors import DataError, ModelError, listing
from jointcat.estimate.mixed.effects import Linearised, cumulants
from jointcat.inference.estimand import Estimand
from jointcat.inference.mixed import MixedRecord, through
from jointcat.inference.recipe import Method
from jointcat.inference.record import Record
from jointcat.inference.uncertainty import Uncertainty
from jointcat.io.spelling import fold
from jointcat.model.structure import Association
from jointcat.model.structures.random_effects import root_of
from jointcat.predict.rows import per_row
from jointcat.threads import one_blas_thread

_STEP = 0.25
"""In standard errors: wide enough that the rule's own error does not show."""


@dataclass(frozen=True, eq=False)
class LevelEffects:
    """The posterior of every level's effects. Each part is computed once, when it is first needed."""

    fit: MixedRecord

    @cached_property
    def labels(self) -> list[tuple[pd.DataFrame, Array]]:
        """For each factor, its columns at each level, and the level's code in the likelihood."""
        study, factors, found = self.fit.study, self.fit.structure.factors, []
        for factor in factors:
            codes, first = np.unique(level_codes(study, factor), return_index=True)
            if len(factors) == 1:
                codes = study.table.clusters.member[study.table.cluster[first]]
            found.append((columns(study.used.take(first), factor).reset_index(drop=True), codes))
        return found

    @cached_property
    @one_blas_thread()
    @np.errstate(all="ignore")
    def posterior(self) -> tuple[list[Array], list[Array]]:
        """For each factor, its `cumulants`, and the derivative (levels, d, size) of the means by theta."""
        fit, likelihood = self.fit, self.fit.likelihood(finer=int(sum(self.fit.steps) < 6))
        coefficients = fit.estimate.theta
        found = cumulants(likelihood, coefficients)
        variances, axes = np.linalg.eigh(fit.estimate.inverse_information)
        steps = (_STEP * axes * np.sqrt(variances.clip(0)))[:, variances > tol.ROUNDING * variances[-1]].T
        steps = np.array([step if likelihood.problem.valid(coefficients + step) else -step for step in steps])
        rises = [cumulants(likelihood, coefficients + step) for step in steps]
        scale = np.diag(fit.uncertainty.free)
        back = np.linalg.pinv(fit.to_theta @ steps.T / scale[:, None], tol.COLLINEAR) / scale
        return found, [
            np.stack([own[i][0] - at[0] for own in rises], -1) @ back for i, at in enumerate(found)
        ]

    def index(self, factor: str | None) -> int:
        """The place of a factor, which needs no name if it is the only one."""
        names = self.fit.structure.factor_names
        if factor is None and len(names) == 1:
            return 0
        for spellings in (names, [own[-1] for own in self.fit.structure.factors]):
            if isinstance(factor, str) and fold(factor) in map(fold, spellings):
                return [*map(fold, spellings)].index(fold(factor))
        raise ModelError(f"factor must be one of {listing(names)}, not {factor!r}.")

    def table(self, factor: str | None, alpha: float) -> pd.DataFrame:
        """Posterior means, with quantiles from four cumulants (Cornish and Fisher 1938).

        The error of the parameters adds to the variance (Booth and Hobert 1998).
        """
        require_alpha(alpha)
        i, structure = self.index(factor), self.fit.structure
        (labels, codes), effects = self.labels[i], [e for e in structure.effects if e.factor == i]
        (mean, variance, third, fourth), slopes = self.posterior[0][i][:, codes], self.posterior[1][i][codes]
        se = np.sqrt(variance + np.vecdot(slopes @ self.fit.uncertainty.covariance, slopes))
        skew, kurtosis = (own / np.maximum(se, tol.NO_SPREAD) ** k for k, own in ((3, third), (4, fourth)))
        z = special.ndtri([alpha / 2, 1 - alpha / 2])[:, None, None]
        ends = z + skew * (z**2 - 1) / 6 + kurtosis * (z**3 - 3 * z) / 24 - skew**2 * (2 * z**3 - 5 * z) / 36
        lower, upper = mean + se * ends
        values = {"estimate": mean, "std_error": se, "lower": lower, "upper": upper}
        order = labels.sort_values(list(labels), key=_sortable).index
        table = pd.DataFrame({name: own[order].ravel() for name, own in values.items()})
        table.insert(
            0, "term", [f"{e.level}:{e.column}" if e.level else e.column for e in effects] * len(order)
        )
        index = labels.take(order.repeat(len(effects)))
        return table.set_axis(index.set_index(list(index)).index)

    def lookup(self, i: int, frame: pd.DataFrame) -> Array:
        """The code of each row's level of a factor; -1 for one that the fit has not seen."""
        labels, codes = self.labels[i]
        given, own = columns(frame, list(labels), "grouping column"), [[], []]  # type: ignore[var-annotated]
        for name in labels:
            known = Labels(tuple(labels[name].unique().tolist()), ordered=False)
            for side, values in zip(own, (labels, given), strict=True):
                side.append(known.codes(values[name], strict=False))
        seen, asked = map(pd.MultiIndex.from_arrays, own)
        result: Array = np.append(codes, -1)[seen.get_indexer(asked)]
        return result

    def predict(self, new: Frame | None) -> pd.DataFrame:
        """Each row's probabilities at the mean effects of its levels, and over the effects of new levels."""
        fit, model, structure = self.fit, self.fit.model, self.fit.structure
        frame, designs = fit.study.given if new is None else fit.study.read(new), model.population_designs
        complete = columns(frame, fit.study.variables(designs), "covariate").notna().all(axis=1).to_numpy()
        rows = frame[complete & fit.study.familiar(frame) if new is None else complete]
        rows = rows if len(rows) else fit.study.used[:1]
        codes = [self.lookup(i, rows) for i in range(len(structure.factors))]
        means = np.hstack([own[0][at] for own, at in zip(self.posterior[0], codes, strict=True)]).T
        seen = np.array([codes[effect.factor] >= 0 for effect in structure.effects])[:, None]

        def margins(block: Block) -> Array:
            moves, size = structure.shifting(block), model.margins.size
            eta = model.margins.predictors(fit.theta[:size, None], block)
            root = root_of(moves * ~seen, structure.covariance(fit.theta[size:]))
            return model.margins.averaged(eta, (moves * seen * means[:, None]).sum(1), root)[None]

        return per_row(fit, new, designs, margins).set_axis(fit.levels, axis=1)

    @one_blas_thread()
    @np.errstate(all="ignore")
    def given(self, levels: Mapping[str, Any]) -> "KnownRecord":
        """The fit with some levels' effects as further parameters, so that their error enters every interval."""
        fit, structure = self.fit, self.fit.structure
        named = set(map(fold, levels)) if isinstance(levels, Mapping) else set()
        chosen = [i for i, factor in enumerate(structure.factors) if set(map(fold, factor)) <= named]
        if not chosen or named != {fold(name) for i in chosen for name in structure.factors[i]}:
            raise ModelError(
                f"Give one value for each column of some of the factors {listing(structure.factor_names)}, as in "
                f"{{'{structure.factors[0][0]}': {self.labels[0][0].iloc[:1, 0].tolist()[0]!r}}}, not {levels!r}."
            )
        words = ", ".join(f"{name} = {value}" for name, value in levels.items())
        codes = {i: int(self.lookup(i, pd.DataFrame([levels]))[0]) for i in chosen}
        if min(codes.values()) < 0:
            raise DataError(f"The fit has no responses with {words}.")
        mean, variance = np.hstack([self.posterior[0][i][:2, code] for i, code in codes.items()])
        jacobian = np.vstack(
            [np.eye(fit.model.size), *(self.posterior[1][i][code] for i, code in codes.items())]
        )
        spread = np.pad(self._correlation(codes) * np.sqrt(np.outer(variance, variance)), (fit.model.size, 0))
        own, added = fit.uncertainty, np.eye(len(jacobian))[:, fit.model.size :]
        uncertainty = Uncertainty(
            jacobian @ own.covariance @ jacobian.T + spread,
            np.hstack([jacobian @ own.free, added]),
            np.hstack([jacobian @ own.tangent, added[:, variance > 0]]),
            jacobian @ own.flat,
            partial(through, own.degrees, jacobian) if callable(own.degrees) else own.degrees,
        )
        known = tuple(e for e, effect in enumerate(structure.effects) if effect.factor in chosen)
        model = fit.model.using(Association((replace(structure, known=known),)))
        theta = np.r_[fit.theta, mean]
        return KnownRecord(fit.recipe, fit.study, model, theta, uncertainty, fit.status, fit, jacobian, words)

    def _correlation(self, codes: Mapping[int, int]) -> Array:
        """Of some levels' effects, in the working linear model."""
        working = Linearised(self.fit.likelihood(), self.fit.estimate.theta)
        starts, rows = np.cumsum([0, *(design.shape[1] for design in working.designs)]), []
        for i, code in codes.items():
            factor = working.problem.factors[i]
            root = factor.to_user @ factor.root(self.fit.estimate.theta)
            first = starts[i] + code * len(root)
            rows.append(np.pad(root, ((0, 0), (first, starts[-1] - first - len(root)))))
        picked = np.vstack(rows)
        covariance = picked @ np.vstack([own.reshape(-1, len(picked)) for own in working.solve(picked.T)])
        sd = np.sqrt(np.diag(covariance)).clip(tol.NO_SPREAD)
        result: Array = covariance / np.outer(sd, sd)
        return result


def _sortable(values: pd.Series) -> pd.Series:
    """Labels of mixed kinds have no order but that of their text."""
    return values.astype(str) if values.dtype == object else values


@dataclass(frozen=True, eq=False)
class KnownRecord(Record):
    """A mixed model for some of its own levels. Its theta ends with their effects."""

    whole: MixedRecord
    jacobian: Array
    """Of theta, by that of the `whole`."""
    words: str

    @property
    def settled_recipe(self) -> NoReturn:
        raise ModelError(f"This belongs to the whole fit, and not to {self.words}. Call it without given().")

    @property
    def estimand(self) -> Estimand:
        return self.whole.estimand

    @property
    def method(self) -> Method:
        return self.whole.method

    @property
    def influence(self) -> Array:
        result: Array = self.jacobian @ self.whole.influence
        return result

    @property
    def profiled(self) -> bool:
        """The profile would hold the levels' effects, which are most of the error of their probabilities."""
        return False

    def limits(self, rows: Array, alpha: float) -> Array:
        return self.whole.limits(rows[:, : self.whole.model.size], alpha)

    def components(self, alpha: float) -> pd.DataFrame | None:
        return self.whole.components(alpha)
