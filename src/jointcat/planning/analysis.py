"""The GEE that a trial's power is for, and its fit to simulated counts."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, get_args

import numpy as np
import pandas as pd

from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.prepare import prepare
from jointcat.data.specification import Specification
from jointcat.data.study import Study
from jointcat.errors import ModelError
from jointcat.inference.gee import GeeRecipe, GeeRecord
from jointcat.planning.design import Design

PlannedWorking = Literal["independence", "exchangeable", "nested"]


def suited_working(design: Design) -> PlannedWorking:
    """The simplest structure that weights a cluster's periods and responses as their ICCs call for."""
    if design.periods > 1:
        return "nested" if design.size > 1 else "exchangeable"
    sizes = design._size_rule[0]
    return "exchangeable" if np.ptp(sizes[sizes > 0]) else "independence"


def checked_working(design: Design, working: PlannedWorking | None) -> PlannedWorking:
    """The one that was asked for, if `gee` can estimate it in this design; by default the one that suits it."""
    if working is None:
        return suited_working(design)
    require_choice("working", working, get_args(PlannedWorking))
    if working == "nested" and (design.size == 1 or design.periods == 1):
        raise ModelError(
            "working='nested' needs several periods, and several responses in each. Leave it out."
        )
    if working == "exchangeable" and design.size == 1 and design.periods == 1:
        raise ModelError(
            "Every cluster has one response, so there is no working correlation. Leave out working=."
        )
    return working


@dataclass(frozen=True)
class PlannedAnalysis:
    """A cumulative logit on the treatment and the periods, with the default errors of `gee`."""

    design: Design
    levels: int
    working: PlannedWorking

    @property
    def recipe(self) -> GeeRecipe:
        """What `call` fits."""
        formula = "y ~ treated + C(period)" if self.design.periods > 1 else "y ~ treated"
        group = "period" if self.working == "nested" else None
        return GeeRecipe(Specification(formula, "cluster", group=group), "auto", self.working)

    @property
    def call(self) -> str:
        """As Python."""
        spec = self.recipe.spec
        group = f', group="{spec.group}"' if spec.group else ""
        return f'jc.gee("{spec.formula}", data, cluster="cluster"{group}, working="{self.working}")'

    def frame(self, counts: Array, sequence: Array) -> pd.DataFrame:
        """A row for each response in the counts (clusters, periods, levels)."""
        cluster, period, y = np.unravel_index(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape)
        treated = self.design._treated[sequence[cluster], period]
        return pd.DataFrame({"cluster": cluster + 1, "period": period + 1, "treated": treated, "y": y})

    def estimate(self, counts: Array, sequence: Array) -> tuple[float, float, float]:
        """The log odds ratio of one trial, its standard error and its degrees of freedom."""
        seen = np.zeros((len(self.design.sequences), *counts.shape[1:]), int)
        np.add.at(seen, sequence, counts)
        if seen.any(2).all() and seen.any((0, 1)).all():
            fit = GeeRecord.solved(self._study(counts, sequence), self.working, "auto", None)
        else:
            # A level or a period is absent, so the model has other columns.
            fit = self.recipe.fit(self.frame(counts, sequence))
        if not fit.status.stationary:
            raise ModelError("The estimating equations did not converge.")
        if "treated" in fit.model.names:
            j = fit.model.names.index("treated")
            values, covariance = fit.natural
            if covariance[j, j] > 0 and np.isfinite(df := fit.uncertainty.df_of(fit.model.to_user[[j]])[0]):
                return values[j], np.sqrt(covariance[j, j]), df
        raise ModelError("The effect has no standard error, as when an arm has no event or only one cluster.")

    def _study(self, counts: Array, sequence: Array) -> Study:
        """The trial with a unit for each period and level that counts its responses, and like clusters as one."""
        template, columns = _template(self)
        rows = np.column_stack([sequence, counts.reshape(len(counts), -1)])[counts.any((1, 2))]
        whole_rows = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}")
        _, first, weight = np.unique(whole_rows, return_index=True, return_counts=True)
        count = rows[first, 1:].T
        cell = np.indices(count.shape)[0]
        period, y = np.divmod(cell, self.levels)
        designs = {"margins": columns[:, rows[first, 0], period]}
        others = {"count": count.astype(float)} | ({"group": period} if template.spec.group else {})
        block = Block(y.astype(np.int8), cell, cell, weight.astype(float), designs, others).keeping(count > 0)
        return replace(
            template.with_blocks((block,)),
            level_counts=counts.sum((0, 1)).astype(float),
            nobs=int(counts.sum()),
            n_clusters=len(rows),
        )


@lru_cache(maxsize=1)
def _template(analysis: PlannedAnalysis) -> tuple[Study, Array]:
    """A study with every level in every period and sequence, and its columns (p, sequences, periods).

    It is kept by the analysis's value, since a worker gets a new copy of that with each batch of trials.
    """
    recipe, shape = analysis.recipe, (*analysis.design._treated.shape, analysis.levels)
    frame = analysis.frame(np.ones(shape, int), np.arange(shape[0]))
    study = prepare(recipe.spec, frame, recipe.needs)
    columns = study.rows(frame.iloc[:: analysis.levels], ["margins"])[0].designs["margins"]
    return study, columns.reshape(-1, *shape[:2])
