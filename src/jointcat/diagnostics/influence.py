"""Each cluster's influence on the estimates, and whether one of them decides a finding."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from jointcat import tolerances as tol
from jointcat.data import keys
from jointcat.data.subsets import given_clusters, without
from jointcat.diagnostics.verdicts import LEVEL
from jointcat.errors import JointcatError, ModelError, Notice
from jointcat.inference.deletion import deletions
from jointcat.inference.record import Record
from jointcat.inference.uncertainty import quantile
from jointcat.inference.wald import wald_tests
from jointcat.p_values import p_words
from jointcat.predict.clusters import cluster_index
from jointcat.vocabulary import PLAIN, Vocabulary

_SUSPECT = 0.5
"""A cluster is worth a refit if one step moves a coefficient by this many standard errors."""
_MOST_REFITS = 3
_DECISIVE = 1.0
"""In standard errors: the usual limit for DFBETAS (Kutner and others 2005)."""
_OUTLIER = 0.01
"""The level of Bonferroni's test that the cluster is an outlier."""


def influence(fit: Record) -> pd.DataFrame:
    """By cluster: Cook's distance, and each parameter less its value without that cluster."""
    moves, size = deletions(fit), fit.model.margins.size
    if not moves.any():
        raise ModelError("This fit has no scores of its clusters, so their influence is not known.")
    changes = fit.model.natural(fit.theta)[1] @ moves
    changes[fit.bse.isna().to_numpy()] = np.nan
    # Only the coefficients that have an error can be measured against it.
    known = np.flatnonzero(fit.bse.to_numpy()[:size] > 0)
    scaled = changes[known] / fit.bse.to_numpy()[known, None]
    correlation = fit.natural[1][np.ix_(known, known)] / np.outer(*[fit.bse.to_numpy()[known]] * 2)
    variances, axes = np.linalg.eigh(correlation)
    varies = variances > tol.SINGULAR
    squares = (axes[:, varies].T @ scaled) ** 2 / variances[varies, None]
    distance = squares.mean(0) if varies.any() else np.nan
    table = pd.DataFrame(changes.T, cluster_index(fit, fit.study.table), fit.model.names)
    table.insert(0, "cooks_distance", distance, allow_duplicates=True)
    return table


def deciding_clusters(fit: Record, words: Vocabulary = PLAIN) -> Iterator[Notice]:
    """One for each term whose verdict at the 5% level turns on a cluster that also moves it by a standard error.

    A p-value near 0.05 crosses it without almost any cluster, so that alone is no notice. The few clusters that one
    step points to are left out in earnest, and the numbers are those of the refit.
    """
    study, margins = fit.study, fit.model.margins
    rows = [i for i in margins.varying if fit.bse.iloc[i] > 0]
    if not rows or not fit.status.converged:
        return
    reach = (np.abs(fit.model.to_user[rows] @ deletions(fit)) / fit.bse.to_numpy()[rows, None]).max(0)
    # Among n clusters, each moves an estimate by a t variable over the root of n. With few, that passes 1 by chance.
    n = max(study.n_clusters, 3)
    limit = max(_DECISIVE, float(quantile(_OUTLIER / n, n - 2)) / np.sqrt(n - 1))
    suspects = [code for code in np.argsort(-reach)[:_MOST_REFITS] if reach[code] > _SUSPECT]
    if not suspects:
        return
    before, cluster = _p_values(fit), given_clusters(study)
    terms = pd.Series([margins.design.terms[j] for j in margins.columns], margins.names)
    for code in suspects:
        try:
            again = fit.settled_recipe.fit(without(study, cluster, np.arange(len(reach)) == code))
        except JointcatError:
            continue
        if not again.status.converged:
            continue
        shift = ((again.params - fit.params).abs() / again.bse).groupby(terms).max()
        after = _p_values(again).reindex(before.index)
        far = np.abs(special.ndtri(before / 2) - special.ndtri(after / 2)) > _DECISIVE
        turned = ((before < LEVEL) != (after < LEVEL)) & far & (shift.reindex(before.index) > limit)
        where = keys.describe(study.frame, study.spec.cluster, study.table.first_rows()[code])
        for term in before.index[turned]:
            yield Notice(
                "influential",
                f"One {words.cluster.one} decides the finding on {words.listing([term])}: {p_words(before[term])} with "
                f"all the data, and {p_words(after[term])} without {where}. Check its rows, and report both results.",
            )
        before = before[~turned]


def _p_values(fit: Record) -> pd.Series:
    tests = wald_tests(fit)
    return tests[tests["part"] == "margins"].set_index("term")["p_value"].astype(float)
