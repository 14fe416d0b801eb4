"""Cross-validation with whole clusters in each fold."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jointcat.arguments import require_choice, require_count
from jointcat.arrays import Array
from jointcat.data.keys import varying_row
from jointcat.data.random_terms import MixedSpecification, bars_of, level_codes
from jointcat.data.study import Study
from jointcat.data.subsets import given_clusters, origins, without
from jointcat.data.survey import spread
from jointcat.diagnostics import skill
from jointcat.errors import DataError, JointcatError, LimitError, Notice
from jointcat.inference.record import Record
from jointcat.inference.uncertainty import interval
from jointcat.predict.forecast import forecast_probabilities, require_forecasts
from jointcat.predict.rows import predict
from jointcat.progress import tracked

_SCALES = {"auc": "logit", "brier": "log", "log_loss": "log", "calibration_slope": "identity"}


@dataclass(frozen=True)
class HeldOut:
    """Each fit's predictions of the responses in the fold that it did not see, where it could make them."""

    fit: Record
    folds: int
    given: str | None
    row: Array
    """The place among the study's `used` rows. With frequency weights, a row is in several folds."""
    fold: Array
    copies: Array
    """How many copies of the row's cluster the fold holds."""
    p: Array
    """(f, rows)"""
    y: Array
    unconverged: int

    @property
    def ordered(self) -> bool:
        """Whether the levels have an order."""
        return len(self.p) == 2 or self.fit.study.spec.margins != "nominal"

    @cached_property
    def each(self) -> Array:
        """How much a row counts in one copy of its cluster."""
        study = self.fit.study
        result: Array = study.weights[self.row] / study.frequencies[study.table.cluster[self.row]]
        return result

    @property
    def weight(self) -> Array:
        """How much a row counts in all."""
        result: Array = self.each * self.copies
        return result

    @property
    def left_out(self) -> int:
        """The number of responses that have no prediction."""
        study = self.fit.study
        if study.sampling:
            return len(study.weights) - len(self.row)
        return round(float(study.weights.sum() - self.weight.sum()))

    @property
    def df(self) -> int:
        """The degrees of freedom of the intervals."""
        study = self.fit.study
        if study.sampling:
            return study.sampling.df
        return min([study.n_clusters - 1, *(int(level.max()) for level in self.crossed.values())])

    @cached_property
    def crossed(self) -> dict[str, Array]:
        """The other sampled factors whose levels the clusters share, with each row's level."""
        study, spec = self.fit.study, self.fit.study.spec
        factors: list[tuple[str, ...]] = [(spec.crossed,)] if spec.crossed else []
        if isinstance(spec, MixedSpecification):
            factors += [bar.factor for bar in bars_of(spec.formula)]
        levels = {":".join(factor): level_codes(study, factor)[self.row] for factor in factors}
        # Copies of a cluster share their levels too, but only with a factor that was declared as crossed.
        return {
            name: level
            for name, level in levels.items()
            if name == spec.crossed or varying_row(study.table.cluster[self.row], level) is not None
        }

    @cached_property
    def _clusters(self) -> tuple[Array, Array]:
        """A code for each row's cluster within its fold, and the first row of each."""
        cluster = self.fit.study.table.cluster[self.row].astype(np.int64)
        _, first, code = np.unique(cluster * self.folds + self.fold, True, True)
        return code, first

    def std_error(self, influence: Array) -> float:
        """The infinitesimal jackknife's: what resampling the clusters, with their predictions, would give."""
        study, (code, first) = self.fit.study, self._clusters
        psu, member = study.psu, study.table.clusters.member[study.table.cluster[self.row[first]]]
        totals = np.bincount(code, influence * self.each)[None]
        root = spread(study.sampling, totals, self.copies[first], None if psu is None else psu[member])
        variance = float((root**2).sum()) * (1 if study.sampling else 1 + 1 / (study.n_clusters - 1))
        # Cameron, Gelbach and Miller (2011): a crossed factor adds its own variance, less that of the cells.
        for level in self.crossed.values():
            totals = np.bincount(level, influence * self.weight)
            cell = pd.factorize(code * len(totals) + level)[0]
            cells = np.bincount(cell, influence * self.each * np.sqrt(self.copies))
            own = float(totals @ totals) * (1 + 1 / max(len(totals) - 1, 1))
            variance = max(variance, own, variance + own - float(cells @ cells))
        return float(np.sqrt(variance))

    @cached_property
    def _measures(self) -> dict[str, tuple[float, float]]:
        found = skill.measures(self.p, self.y, self.weight, self.ordered)
        return {name: (own.estimate, self.std_error(own.influence)) for name, own in found.items()}

    def table(self, alpha: float) -> pd.DataFrame:
        """By measure: `estimate`, `std_error`, `lower` and `upper`."""
        rows = {
            name: [value, se, *interval(np.array(value), np.array(se), _SCALES[name], alpha, self.df)]
            for name, (value, se) in self._measures.items()
        }
        return pd.DataFrame.from_dict(rows, "index", columns=["estimate", "std_error", "lower", "upper"])

    def predictions(self) -> pd.DataFrame:
        """By row of the data as given, and level. A row in several folds has their mean."""
        study = self.fit.study
        row, size = origins(study)[study.table.source[self.row]], len(study.given)
        with np.errstate(invalid="ignore"):
            p = [
                np.bincount(row, own * self.weight, size) / np.bincount(row, self.weight, size)
                for own in self.p
            ]
        return pd.DataFrame(np.transpose(p), study.given.index, list(study.levels.values))

    def notices(self) -> Iterator[Notice]:
        """What limits the figures."""
        if self.left_out:
            # Where the fit is given the previous state, a response after a gap has none.
            after = "after a missed visit, " if len(self.fit.study.frame) < len(self.fit.study.given) else ""
            yield Notice(
                "not-estimable",
                f"The figures leave out {self.left_out:,} of the responses, which the other folds could not predict, "
                f"as {after}beyond a spline's range or at a level that those lack. They are NaN in `predictions`.",
            )
        if self.unconverged:
            yield Notice(
                "not-converged",
                f"In {self.unconverged} of {self.folds} folds the fit showed separation or did not converge. Its "
                "predictions are counted as they stand.",
            )
        if self.fit.selective and self.given is None:
            yield Notice(
                "selective",
                "The responses foretell who is seen. The predictions are for everyone who started, but are scored "
                "on the responses seen, so even a right model may look miscalibrated.",
            )


def cross_validate(fit: Record, folds: int, given: str | None, rng: np.random.Generator) -> HeldOut:
    """Fit the recipe without each fold, so that knots and scalings are learnt there too, and predict that fold."""
    require_count("folds", folds, 2)
    if given is not None:
        require_choice("given", given, ["past"])
        require_forecasts(fit)
    study, table = fit.study, fit.study.table
    y, cluster = study.responses(study.used), table.cluster[: len(table.source)]
    code, fold, copies = _dealt(study, y, folds, rng)
    folds, of_given = int(fold.max()) + 1, given_clusters(study)
    origin = origins(study)[table.source]
    parts, unconverged = [], 0
    for k in tracked(range(folds), folds, "Folds"):
        held = np.bincount(code[fold == k], copies[fold == k], len(table.clusters.member))
        shown, rows = np.r_[held, 0][of_given] > 0, np.flatnonzero(held[cluster])
        try:
            trained = fit.recipe.estimated(without(study, of_given, held))
            new = study.given[shown]
            p = (
                forecast_probabilities(trained, new, quiet=True)
                if given
                else predict(trained, new, False, quiet=True)
            )
        except LimitError:
            raise
        except JointcatError as error:
            raise DataError(
                f"Fold {k + 1} of {folds} failed; more folds leave each fit more data. {error}"
            ) from error
        unconverged += not trained.status.converged
        # Under trials, several of the study's rows come from one of the data's.
        p = p.reindex(columns=list(study.levels.values), fill_value=0.0).to_numpy()
        p = p[np.cumsum(shown)[origin[rows]] - 1]
        learnt = np.array([level in trained.study.levels.values for level in study.levels.values])
        known = ~np.isnan(p).any(1) & learnt[y[rows]]
        parts.append((rows[known], np.full(known.sum(), k), held[cluster[rows[known]]], p[known]))
    row, in_fold, times, p = map(np.concatenate, zip(*parts, strict=True))
    if not len(row):
        raise DataError(
            "No response could be predicted from the other folds. A factor whose levels each belong to one cluster "
            "says nothing of a new cluster: leave it out of the formula."
        )
    return HeldOut(fit, folds, given, row, in_fold, times, np.ascontiguousarray(p.T), y[row], unconverged)


def _dealt(study: Study, y: Array, folds: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Cluster codes, their folds from 0 with none skipped, and the copies in each. A survey's PSUs stay whole."""
    count, psu = len(study.table.clusters.member), study.psu
    if study.frequencies.max() > 1:
        copies = rng.multinomial(study.frequencies.astype(int), np.full(folds, 1 / folds))
        code, fold = np.nonzero(copies)
        return code, np.unique(fold, return_inverse=True)[1], copies[code, fold]
    unit = (
        np.arange(count)
        if psu is None
        else np.unique(psu[study.table.clusters.member], return_inverse=True)[1]
    )
    of_row, size = unit[study.table.cluster[: len(y)]], int(unit.max()) + 1
    if size < 2:
        raise DataError("Cross-validation needs more than one cluster.")
    # Folds that differ in their mean response would each be predicted the wrong way by the others.
    means = np.bincount(of_row, y * study.weights) / np.bincount(of_row, study.weights)
    folds, fold = min(folds, size), np.empty(size, int)
    rounds = rng.permuted(np.tile(np.arange(folds), (-(-size // folds), 1)), axis=1)
    fold[np.lexsort((rng.random(size), means))] = rounds.ravel()[:size]
    return np.arange(count), fold[unit], np.ones(count)
