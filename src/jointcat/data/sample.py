"""Who was given, left out and analysed. Frequency weights and trials count in full; survey weights do not."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data import keys
from jointcat.data.digest import Counts
from jointcat.data.frames import column, columns
from jointcat.data.rows import response_values
from jointcat.data.study import Study
from jointcat.data.trials import row_trials


@dataclass(frozen=True)
class Sample(Counts):
    """The numbers of one study. `cluster`, `count` and `y` have an entry for each row of the fit, if it has any."""

    study: Study
    cluster: Array
    count: Array
    """How many responses the row stands for."""
    y: Array

    @classmethod
    def of(cls, study: Study) -> Self:
        """Count a study's rows."""
        if study.digest:
            none = np.zeros(0, int)
            return cls(**vars(study.digest.counts), study=study, cluster=none, count=none, y=none)
        spec, frame, source = study.spec, study.frame, study.table.source
        used = np.isin(np.arange(len(frame)), source)
        named = columns(frame, spec.cluster).notna().all(axis=1).to_numpy()
        named = named & (_counts(frame, spec.trials) != 0)  # a row of no trials has lost nothing
        cluster = keys.cluster_codes(frame, spec.cluster, named, limited=False)
        copies, trials = _counts(frame, spec.weights), _trials(frame, spec.trials)
        # A row without a response may lack its cluster's frequency too.
        frequency = pd.Series(copies[named]).groupby(cluster[named]).max().fillna(1).to_numpy()
        copies = np.where(named, frequency[cluster], np.nan_to_num(copies, nan=1))
        count = copies * trials
        given = count.sum()
        if spec.trials:
            given = np.nansum(_counts(study.given, spec.trials) * _counts(study.given, spec.weights))
        absent: Array = np.zeros(len(frequency))
        if _is_scheduled(study):
            # A unit without a row is as missing as one with a blank response.
            assert study.units and spec.unit
            known = named & (study.units.codes(column(frame, spec.unit), strict=False) >= 0)
            series = keys.cluster_codes(frame, spec.series, known, limited=False)[known]
            owner = cluster[known][np.unique(series, return_index=True)[1]]
            absent = np.bincount(owner, (len(study.units) - np.bincount(series)).clip(0), len(frequency))
            given += absent @ frequency
        unused = ~used & response_values(frame, spec).notna().to_numpy()
        complete = columns(frame, study.variables()).notna().all(axis=1).to_numpy()
        left_out = {
            "a missing response": given - count[used | unused].sum(),
            "a missing covariate": count[unused & ~complete].sum(),
            "a survey weight of 0": count[unused & complete].sum(),
        }
        sizes = np.bincount(cluster[used], trials[used], len(frequency))
        reduced = (np.bincount(cluster[named & ~used], minlength=len(frequency)) + absent > 0) & (sizes > 0)
        groups = 0
        if spec.group:
            series = keys.cluster_codes(frame, spec.series, used, limited=False)[used]
            groups = round(copies[used][np.unique(series, return_index=True)[1]].sum())
        return cls(
            study=study,
            cluster=cluster[source],
            count=count[source],
            y=study.responses(study.used),
            given=round(given),
            given_clusters=round(frequency.sum()),
            left_out={reason: round(n) for reason, n in left_out.items() if round(n)},
            incomplete=round(frequency[reduced].sum()),
            groups=groups,
            sizes=(round(sizes[sizes > 0].min()), round(sizes.max())),
        )

    @property
    def scheduled(self) -> bool:
        """Whether each cluster should have every unit, so that `given` counts those without a row too."""
        return _is_scheduled(self.study)

    @property
    def lost_clusters(self) -> int:
        """Those that were left out whole."""
        return self.given_clusters - self.study.n_clusters

    @property
    def shares(self) -> Array:
        """Of each level that occurs, with any survey weights."""
        result: Array = self.study.level_counts / self.study.level_counts.sum()
        return result

    def concordance(self) -> tuple[float, float]:
        """The chance that a response has the level of another of its own cluster, and of one drawn from all."""
        study, f = self.study, len(self.study.levels)
        within = _trials(study.used, study.spec.trials)
        by_level = np.bincount(self.cluster * f + self.y, within)[self.cluster * f + self.y]
        size = np.bincount(self.cluster, within)[self.cluster]
        paired = size > 1
        weight = study.weights[paired]
        shares = np.bincount(self.y[paired], weight) / weight.sum()
        same = np.average((by_level[paired] - 1) / (size[paired] - 1), weights=weight)
        return float(same), float(shares @ shares)


def shared_units(study: Study) -> int:
    """The number of units, if clusters share them. Otherwise 0: their labels may be ids or dates of visits."""
    count = len(study.units or ())
    return count if study.digest or count <= 2 * study.table.clusters.largest else 0


def _is_scheduled(study: Study) -> bool:
    """Visits and pairs are; raters from a pool are not. Nobody misses a visit after a level that nobody leaves."""
    seen, count = study.attendance, shared_units(study)
    ordered = bool(study.units and study.units.ordered)
    return (count == 2 or (count > 2 and ordered)) and not (seen.stops or seen.stepwise)


def _trials(frame: pd.DataFrame, name: str | None) -> Array:
    """Those of each split row. The user's column still holds the total of the row that it came from."""
    return row_trials(frame, name) if name else np.ones(len(frame))


def _counts(frame: pd.DataFrame, name: str | None) -> Array:
    if name is None:
        return np.ones(len(frame))
    values: Array = pd.to_numeric(column(frame, name).astype(object), errors="coerce").to_numpy(float)
    return values
