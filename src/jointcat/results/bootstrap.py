"""The cluster bootstrap, for any regression that can be fitted again to a study."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array, Seed
from jointcat.data.clusters import reweighted
from jointcat.data.study import Study
from jointcat.errors import DataError, ModelError, Notice, listing
from jointcat.replicates import replicate
from jointcat.results import text
from jointcat.results.regression import Regression

Refit = Callable[[Study], Regression]


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """The estimates of resampled clusters."""

    params: pd.Series
    """The estimates from the data themselves."""
    draws: pd.DataFrame
    """A row for each replicate that worked: NaN where it leaves a parameter open, infinite where one runs off."""
    failures: dict[int, str]
    notices: tuple[Notice, ...]

    @property
    def bse(self) -> pd.Series:
        """The standard deviations of the draws; infinite where a draw is."""
        endless = np.isinf(self.draws)
        return self.draws.mask(endless).std().mask(endless.any(), np.inf).rename("std_error")

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Percentile intervals; NaN where the draws are too few to reach that far into the tails."""
        if not 0 < alpha < 1:
            raise ModelError(f"alpha must lie between 0 and 1 (0.05 gives 95% intervals), not {alpha}.")
        rows = []
        for _, draws in self.draws.items():
            ordered = np.sort(draws.dropna())
            k = int((len(ordered) + 1) * alpha / 2 + 1e-9)
            rows.append([ordered[k - 1], ordered[-k]] if k else [np.nan] * 2)
        return pd.DataFrame(rows, self.params.index, ["lower", "upper"])

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row per parameter: its `term`, estimate, error, interval and number of `replicates`."""
        parts = [self.params, self.bse, self.conf_int(alpha), self.draws.count().rename("replicates")]
        return pd.concat(parts, axis=1).rename_axis("term").reset_index()

    def summary(self, alpha: float = 0.05) -> text.Summary:
        """The table and its notices."""
        rows = [[term, *map(text.number, cells), str(n)] for term, *cells, n in self.tidy(alpha).to_numpy()]
        sections = [
            f"Cluster bootstrap, with {100 * (1 - alpha):g}% percentile intervals\n"
            + text.grid(["", "estimate", "std error", "lower", "upper", "replicates"], rows)
        ]
        if self.notices:
            sections.append("Notices\n" + text.paragraphs(self.notices, "- "))
        return text.Summary("\n\n".join(sections))

    def to_dict(self) -> dict[str, Any]:
        """The main attributes as plain values."""
        return {
            "params": self.params.to_dict(),
            "bse": self.bse.to_dict(),
            "conf_int": {name: list(ends) for name, ends in self.conf_int().iterrows()},
            "replicates": len(self.draws),
            "n_failed": len(self.failures),
            "notices": [str(notice) for notice in self.notices],
        }

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def cluster_bootstrap(
    fit: Regression, refit: Refit, replicates: int = 999, *, rng: Seed = 0, n_jobs: int | None = None
) -> Bootstrap:
    """Draw whole clusters with replacement, and fit each draw with `refit`.

    The draws are the study with new weights, so centring, spline knots and reference levels stay as they are.
    """
    if fit.n_clusters < 2:
        raise DataError("A cluster bootstrap needs more than one cluster.")
    found = replicate(
        partial(_estimates, fit, refit), replicates, rng=rng, n_jobs=n_jobs, description="Bootstrap"
    )
    draws = pd.DataFrame(found.values, columns=fit.model.names, dtype=float)
    # Resampling cannot move what the constraints fix, nor bring back what the data leave open.
    to_user = fit.model.to_user
    none = fit.uncertainty.fixed(to_user) | fit.uncertainty.unidentified(to_user)
    draws.loc[:, none] = np.nan
    notices = []
    if found.failures:
        reason = pd.Series(found.failures).mode()[0]
        notices.append(
            Notice("failed", f"{found.n_failed} of {replicates} replicates failed. Most often: {reason}")
        )
    if (pinned := fit.uncertainty.pinned(to_user) & ~none).any():
        edge = listing(draws.columns[pinned])
        notices.append(Notice("boundary", f"On an edge, percentiles are too narrow: profile {edge} instead."))
    if len(draws) < 39:
        notices.append(Notice("too-few", "A 95% percentile interval needs 39 replicates or more."))
    return Bootstrap(fit.params, draws, found.failures, tuple(notices))


def resampled(study: Study, generator: np.random.Generator) -> Study:
    """The study with its clusters drawn with replacement. Only its blocks describe the new sample."""
    weight = np.concatenate([block.weight for block in study.blocks])
    blocks = reweighted(study.blocks, generator.multinomial(int(weight.sum()), weight / weight.sum()))
    for name in study.designs:
        columns = [block.designs[name][:, block.observed] for block in blocks]
        gram = np.sum([x @ x.T for x in columns], axis=0)
        if np.linalg.matrix_rank(gram, rtol=1e-12, hermitian=True) < len(gram):
            raise DataError(f"The resample lacks a level or a combination of the covariates of {name}.")
    clusters = replace(study.table.clusters, blocks=blocks)
    return replace(study, table=replace(study.table, clusters=clusters))


def _estimates(fit: Regression, refit: Refit, generator: np.random.Generator) -> Array:
    again = refit(resampled(fit.study, generator))
    kinds = {notice.kind for notice in again.notices}
    # Leaving out the replicates whose estimates run off would cut the tails short.
    if "not-converged" in kinds or not (again.converged or "separation" in kinds):
        raise ModelError("The fit did not converge.")
    values = again.params.to_numpy()
    low, high = np.array([p.limits for p in fit.model.parameters], float).T
    away = np.nan if "not-identified" in kinds else np.where(values < fit.params, low, high)
    return np.where(again.uncertainty.unidentified(again.model.to_user), away, values)
