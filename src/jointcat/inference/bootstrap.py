"""The cluster bootstrap, for any regression that can be fitted again to a study."""

from functools import partial

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arrays import Array, Seed
from jointcat.data.clusters import reweighted
from jointcat.data.study import Study
from jointcat.errors import DataError, ModelError
from jointcat.inference.record import Record
from jointcat.replicates import replicate


def cluster_bootstrap(
    fit: Record, replicates: int, rng: Seed, n_jobs: int | None
) -> tuple[pd.DataFrame, dict[int, str]]:
    """The estimates of whole clusters drawn with replacement, and why any replicate failed.

    The draws are the study with new weights, so centring, spline knots and reference levels stay as they are.
    """
    fit.study.require_evidence()
    if fit.study.spec.crossed:
        raise ModelError(
            "Resampling clusters would ignore the crossed factor. Use conf_int(), which allows for it."
        )
    if fit.model.margins.penalised:
        raise ModelError(
            "Where a group's responses all agree, so do those of every resample, and the bootstrap of a penalised "
            "fit is far too narrow. Use conf_int()."
        )
    if fit.study.sampling:
        raise ModelError(
            "Resampling clusters would ignore the survey's design. Use conf_int(), which allows for it."
        )
    if fit.study.n_clusters < 2:
        raise DataError("A cluster bootstrap needs more than one cluster.")
    found = replicate(partial(_estimates, fit), replicates, rng=rng, n_jobs=n_jobs, description="Bootstrap")
    draws = pd.DataFrame(found.values, columns=fit.model.names, dtype=float)
    # Resampling cannot move what the constraints fix, nor bring back what the data leave open.
    to_user = fit.model.to_user
    held = fit.uncertainty.fixed(to_user) | np.isinf(fit.natural[0])
    draws.loc[:, held | fit.uncertainty.unidentified(to_user)] = np.nan
    return draws, found.failures


def resampled(study: Study, generator: np.random.Generator) -> Study:
    """The study with its clusters drawn with replacement. Only its blocks describe the new sample."""
    weight = np.concatenate([block.weight for block in study.blocks])
    blocks = reweighted(study.blocks, generator.multinomial(int(weight.sum()), weight / weight.sum()))
    for name in study.designs:
        columns = [block.designs[name][:, block.observed] for block in blocks]
        gram = np.sum([x @ x.T for x in columns], axis=0)
        if np.linalg.matrix_rank(gram, rtol=tol.ROUNDING, hermitian=True) < len(gram):
            raise DataError(f"The resample lacks a level or a combination of the covariates of {name}.")
    return study.with_blocks(blocks)


def _estimates(fit: Record, generator: np.random.Generator) -> Array:
    again = fit.resampled(resampled(fit.study, generator))
    # Leaving out the replicates whose estimates run off would cut the tails short.
    if not again.status.stationary:
        raise ModelError("The fit did not converge.")
    values, status = again.params, again.status
    low, high = np.array([p.limits for p in fit.model.parameters], float).T
    away = np.nan if status.unidentified else np.where(values < fit.params, low, high)
    return np.where(again.uncertainty.unidentified(again.model.to_user), away, values)
