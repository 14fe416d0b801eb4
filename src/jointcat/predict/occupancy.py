"""Where a transition model takes each person from their first state: the forward recursion, and draws from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from jointcat import tolerances as tol
from jointcat.arrays import Array, Seed, seeded
from jointcat.data import keys
from jointcat.data.clusters import Block, singletons
from jointcat.data.frames import column, columns
from jointcat.data.rows import encode
from jointcat.data.transitions import PREVIOUS, Histories, sources
from jointcat.errors import DataError
from jointcat.inference.transition import TransitionRecord
from jointcat.model.kernel import pick
from jointcat.predict.averages import Estimates
from jointcat.predict.clusters import spelling
from jointcat.predict.population import SampledRows
from jointcat.predict.simulation import expanded
from jointcat.threads import one_blas_thread

_CHUNK_CELLS = 2**22


@dataclass(frozen=True)
class Cohort:
    """The series that were seen at the first visit, with their covariates at each later one."""

    fit: TransitionRecord
    histories: Histories
    rows: Array
    """Each series' row at the first visit."""
    later: pd.DataFrame
    """Series by series, a row for each visit after the first."""

    @classmethod
    def of(cls, fit: TransitionRecord, frame: pd.DataFrame, fixed: Sequence[str] = ()) -> Self:
        """Without the covariates that are `fixed`. A series that the fit can say nothing of is left out."""
        study, visits = fit.study, len(fit.course.visits) - 1
        histories = Histories.of(study.spec, fit.course, frame)
        rows = np.flatnonzero((histories.visit == 0) & (histories.state >= 0))
        names = [name for name in study.variables() if name != PREVIOUS]
        series, visit = np.repeat(histories.series[rows], visits), np.tile(np.arange(visits) + 1, len(rows))
        later = histories.covariates(names, series, visit)
        # These are the complete cases, as in the fit: a covariate or a factor's level may be known for no visit.
        lacking = later.isna().to_numpy(bool).reshape(len(rows), visits, len(names))
        kept = ~lacking.all(1).any(1)
        for name, labels in fit.model.margins.design.categories.items():
            if name != PREVIOUS:
                kept &= later[name].isin(labels).to_numpy().reshape(len(rows), visits).any(1)
        kept &= np.isin(histories.state[rows], [*_sources(fit), *np.flatnonzero(fit.course.ends)])
        if not kept.any():
            raise DataError(
                f"Nobody has a state at the first {study.spec.unit} and the covariates to follow it."
            )
        if (unknown := lacking & kept[:, None, None] & ~np.isin(names, fixed)).any():
            i, t, j = np.argwhere(unknown)[0]
            raise DataError(
                f"Following everybody to the last visit needs the covariate '{names[j]}' at "
                f"{histories.place(rows[i], t + 1)}. It depends on both the cluster and the visit, so it cannot be "
                f"filled in. Give that visit a row with its covariates, or hold the covariate at one value with at=."
            )
        later = later.loc[np.repeat(kept, visits), [name for name in names if name not in fixed]]
        return cls(fit, histories, rows[kept], later.reset_index(drop=True))

    @property
    def weight(self) -> Array:
        """How often each series occurs."""
        name, frame = self.fit.study.spec.weights, self.histories.frame
        return column(frame, name).take(self.rows).to_numpy(float) if name else np.ones(len(self.rows))

    @property
    def words(self) -> str:
        """Whom an average describes."""
        spec = self.fit.study.spec
        return f"the {self.weight.sum():,.0f} {'series' if spec.group else 'clusters'} seen at the first {spec.unit}"

    @one_blas_thread()
    def occupancy(self, cells: Sequence[Mapping[str, Any]]) -> Estimates:
        """The mean chance (cells, visits, states) of each state with the covariates of each cell, and its root."""
        fit, visits, states = self.fit, len(self.fit.course.visits) - 1, len(self.fit.course.states)
        first = self.histories.state[self.rows]
        # Series with the same first state and covariates share one recursion.
        paths = np.zeros(len(first), int)
        if len(self.later.columns):
            codes = self.later.groupby(list(self.later), sort=False, observed=True).ngroup().to_numpy()
            paths = codes.reshape(-1, visits)
        kind = np.unique(np.column_stack([first, paths]), axis=0, return_inverse=True)[1].ravel()
        example, share = (
            np.unique(kind, return_index=True)[1],
            np.bincount(kind, self.weight / self.weight.sum()),
        )

        each = np.empty((len(cells), visits, states, len(example)))
        slopes = np.zeros((len(cells), visits, states, fit.model.size))
        count = max(1, _CHUNK_CELLS // (visits * states * fit.model.size))
        for c, cell in enumerate(cells):
            for start in range(0, len(example), count):
                own = slice(start, start + count)
                for t, (chance, slope) in enumerate(self._forward(example[own], cell)):
                    each[c, t, :, own] = chance
                    slopes[c, t] += slope @ share[own]
        by_kind, jacobian = each.reshape(-1, len(example)), slopes.reshape(-1, fit.model.size)
        root = fit.uncertainty.delta(lambda theta: jacobian @ (theta - fit.theta), fit.theta)[1]
        root, mean = self._sample(kind).widened(root, by_kind), by_kind @ share
        root[np.isnan(mean)] = np.nan
        return Estimates(mean.reshape(slopes.shape[:3]), root.reshape(*slopes.shape[:3], -1))

    def _forward(self, series: Array, cell: Mapping[str, Any]) -> Iterator[tuple[Array, Array]]:
        """Visit by visit, some series' chances (states, n) and their derivatives (states, size, n)."""
        fit, margins, ends = self.fit, self.fit.model.margins, self.fit.course.ends
        source, level = _sources(fit), fit.course.states.codes(pd.Series(margins.levels))
        chance = np.eye(len(ends))[:, self.histories.state[self.rows[series]]]
        slope, unknown = np.zeros((len(ends), margins.size, len(series))), np.zeros(len(series), bool)
        for block, estimable in self._steps(series, cell):
            mu, vjp = margins.probabilities(margins.predictors(fit.theta[:, None], block))
            before, moved = chance[source], slope[source]
            invalid = ~estimable | (mu < -tol.NEGLIGIBLE).any(0)
            unknown |= (before * invalid).sum(0) > tol.NO_EFFECT
            chance, slope = chance * ends[:, None], slope * ends[:, None, None]
            chance[level] += np.einsum("an,ban->bn", before, mu)
            slope[level] += np.einsum("apn,ban->bpn", moved, mu)
            for b, unit in zip(level, np.eye(len(level)), strict=True):
                slope[b] += margins.scores(vjp(unit[:, None, None] * before), block)
            yield np.where(unknown, np.nan, chance.clip(0, 1)), slope

    def _steps(self, series: Array, cell: Mapping[str, Any]) -> Iterator[tuple[Block, Array]]:
        """Visit by visit, a block (sources, n) of the steps from each state, and whether the fit determines them."""
        study, course, design = self.fit.study, self.fit.course, self.fit.model.margins.design
        visits, source = len(course.visits) - 1, _sources(self.fit)
        visit, state, own = np.indices((visits, len(source), len(series))).reshape(3, -1)
        previous = pd.Categorical.from_codes(source[state], pd.Index(course.states.values))
        rows = self.later.take(series[own] * visits + visit).assign(**{**cell, PREVIOUS: previous})
        raw, offset = encode(study.spec, study.designs, rows)
        whole = singletons({"margins": design.standardise(raw["margins"])}, offset)
        shape = (visits, len(source), len(series))
        for t, estimable in enumerate(design.estimable(raw["margins"]).reshape(shape)):

            def at_visit(values: Array, t: int = t) -> Array:
                return values.reshape(*values.shape[:-2], *shape)[..., t, :, :]

            yield whole.mapped(at_visit, np.ones(len(series))), estimable

    def _sample(self, kind: Array) -> SampledRows:
        """The series as a sample of clusters. One that was never seen again has no influence on the fit."""
        study, weight = self.fit.study, self.weight
        fitted = study.frame.take(study.table.first_rows())
        both = pd.concat(
            [columns(own, study.spec.cluster) for own in (fitted, self.histories.frame.take(self.rows))]
        )
        cluster = keys.cluster_codes(both, study.spec.cluster, np.ones(len(both), bool))[len(fitted) :]
        known, everyone = cluster < len(fitted), np.arange(len(fitted))
        nobody = np.full(len(fitted), kind.max())  # entries of weight 0, which give the matrix its shape
        own = SampledRows.of(
            self.fit,
            np.r_[cluster[known], everyone],
            np.r_[kind[known], nobody],
            np.r_[weight[known], 0 * nobody],
        )
        if known.all():
            return own
        part, lone = weight[known].sum() / weight.sum(), cluster[~known] - len(fitted)
        added = sparse.csr_array(
            (np.sqrt(weight[~known]) / weight.sum(), (kind[~known], lone)), (kind.max() + 1, lone.max() + 1)
        )
        members = sparse.csr_array(sparse.hstack([own.members * part, added]))
        influence = np.pad(own.influence, ((0, added.shape[1]), (0, 0)))
        return SampledRows(members, np.bincount(kind, weight / weight.sum()), None, influence, own.shrink)

    def draws(self, rng: Seed) -> Array:
        """(series, visits) the code of a state at each visit after the first; -1 after an absorbing one."""
        fit, margins, generator = self.fit, self.fit.model.margins, seeded(rng)
        source, level = _sources(fit), fit.course.states.codes(pd.Series(margins.levels))
        state, everyone, drawn = self.histories.state[self.rows], np.arange(len(self.rows)), list[Array]()
        for block, estimable in self._steps(everyone, {}):
            living, own = np.isin(state, source), np.searchsorted(source, state).clip(max=len(source) - 1)
            mu = margins.probabilities(margins.predictors(fit.theta[:, None], block))[0][:, own, everyone]
            if (lost := living & (~estimable[own, everyone] | (mu < -tol.NEGLIGIBLE).any(0))).any():
                where = self.histories.place(self.rows[lost.argmax()], len(drawn) + 1)
                raise DataError(
                    f"The fit has no probabilities for a step that was drawn at {where}. Drop terms."
                )
            state = np.where(living, level[pick(mu, generator)], -1)
            drawn.append(state)
        return np.column_stack(drawn)


def _sources(fit: TransitionRecord) -> Array:
    """The states that a step can start from. With a single step, none that it reaches need be one."""
    study = fit.study
    reached = study.levels.subset(np.full(len(study.levels), len(fit.course.visits) > 2))
    return sources(study.spec, fit.course, fit.model.margins.design, reached)


def simulate_states(fit: TransitionRecord, rng: Seed) -> pd.DataFrame:
    """Each series' first row, and a drawn one at each later visit until it is absorbed."""
    study, spec, course = fit.study, fit.study.spec, fit.course
    cohort = Cohort.of(fit, expanded(spec, study.given, study.needs)[0])
    frame, drawn = cohort.histories.frame, cohort.draws(rng)
    states = np.column_stack([cohort.histories.state[cohort.rows], drawn])
    series, visit = np.nonzero(states >= 0)
    names = dict.fromkeys([*spec.keys, *cohort.later, *filter(None, [spec.weights])])
    rows, later = columns(frame.take(cohort.rows[series]), names), visit > 0
    for name, values in cohort.later.items():
        own = values.take((series * drawn.shape[1] + visit - 1).clip(0)).reset_index(drop=True)
        rows[name] = own.where(later, rows[name]).infer_objects()
    for name, labels, codes in (
        (spec.unit, course.visits, visit),
        (spec.response, course.states, states[series, visit]),
    ):
        values = pd.Index(labels.values)
        plain = values.dtype.kind in "biufM" and values.is_monotonic_increasing
        rows[name] = (
            values[codes] if plain else pd.Categorical.from_codes(codes, values, ordered=labels.ordered)
        )
    return rows.rename(columns=lambda name: spelling(frame, name))
