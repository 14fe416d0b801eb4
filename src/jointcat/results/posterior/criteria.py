"""DIC and leave-one-cluster-out cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jointcat.arrays import Array
from jointcat.errors import Notice
from jointcat.estimate.bayes.batches import batched
from jointcat.estimate.bayes.sample import Sample
from jointcat.inference.record import Record
from jointcat.predict import clusters as joint
from jointcat.render.document import Document, Text
from jointcat.render.phrases import joined
from jointcat.render.result import Result
from jointcat.results.posterior import arviz

_CELLS = 4_000_000


def effective_parameters(mean: Record, sample: Sample) -> tuple[float, bool]:
    """The mean deviance less that at the mean coefficients, and True; failing that, half its variance."""
    states = list(joint.states(mean, mean.study.table))
    if not any(joint.fault(state) for state in states):
        at_mean = sum(state.scores()[0] @ state.block.weight for state in states)
        if (count := 2 * (at_mean - sample.llf.mean())) > 0:
            return float(count), True
    return float(2 * sample.llf.var(ddof=1)), False


def log_likelihoods(mean: Record, sample: Sample) -> Iterator[Array]:
    """(chains, draws, clusters) for one copy of each distinct cluster, a few clusters at a time."""
    thetas = sample.theta.reshape(-1, mean.model.size)
    for whole in mean.model.sized(mean.study.blocks):
        for block in whole.split(len(whole.y) * _CELLS / len(thetas)):
            pieces = batched(mean.model, block, thetas, lambda state: state.scores()[0])
            yield np.concatenate(list(pieces)).reshape(*sample.llf.shape, -1)


def cluster_labels(mean: Record) -> list[Any]:
    """A label for every copy of every cluster: its id, which is numbered as text where any has several copies."""
    ids, counts = joint.cluster_index(mean, mean.study.table), mean.study.frequencies.astype(int)
    if (counts == 1).all():
        return [joined(key) for key in ids] if ids.nlevels > 1 else list(ids)
    return [
        f"{joined(key)} #{copy + 1}" for key, count in zip(ids, counts, strict=True) for copy in range(count)
    ]


@dataclass(frozen=True, eq=False, repr=False)
class Loo(Result):
    """The result of `Posterior.loo`: how well each cluster is predicted from all the others.

    Attributes
    ----------
    elpd : float
        The sum of the clusters' log predictive probabilities; higher is better. One of weight w counts w times.
    se : float
        Its standard error.
    p_loo : float
        The effective number of parameters.
    pointwise : DataFrame
        By cluster: the `elpd` of one copy, its `pareto_k` and its `weight`.
    notices : tuple of Notice
        For how many clusters the approximation is unreliable.
    """

    elpd: float
    se: float
    p_loo: float
    pointwise: pd.DataFrame
    notices: tuple[Notice, ...]

    def _describe(self) -> Document:
        sentence = (
            f"Leaving out one cluster at a time: elpd {self.elpd:.2f} (standard error {self.se:.2f}), with "
            f"{self.p_loo:.1f} effective parameters; largest Pareto k {self.pointwise['pareto_k'].max():.2f}."
        )
        totals = {name: getattr(self, name) for name in ("elpd", "se", "p_loo")}
        return Document("Cross-validation", [Text(sentence)], self.notices, totals)


def leave_one_out(mean: Record, sample: Sample, efficiency: float) -> Loo:
    """By Pareto-smoothed importance sampling; `efficiency` is the effective sample size per draw."""
    draws, table = sample.llf.size, mean.study.table
    parts = [
        (*arviz.left_out(values, efficiency), special.logsumexp(values, (0, 1)) - np.log(draws))
        for values in log_likelihoods(mean, sample)
    ]
    elpd, k, within = np.hstack(parts)[:, table.clusters.member]
    weight, highest, notices = mean.study.frequencies.astype(int), min(0.7, 1 - 1 / np.log10(draws)), []
    if doubtful := weight[k > highest].sum():
        advice = f"LOO is unreliable for {doubtful} clusters, whose Pareto k is over {highest:.2g}."
        notices.append(Notice("not-converged", f"{advice} Each moves the posterior much; see `pointwise`."))
    pointwise = pd.DataFrame(
        {"elpd": elpd, "pareto_k": k, "weight": weight}, joint.cluster_index(mean, table)
    )
    se = np.sqrt(weight @ (elpd - np.average(elpd, weights=weight)) ** 2)
    return Loo(float(elpd @ weight), float(se), float((within - elpd) @ weight), pointwise, tuple(notices))
