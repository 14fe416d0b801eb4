"""`jointcat.compare`."""

import pandas as pd

from jointcat.arguments import require_count
from jointcat.arrays import Seed
from jointcat.errors import ModelError
from jointcat.results.fit import Fit
from jointcat.results.mixed import MixedFit
from jointcat.selection.likelihood_ratio import comparison


def compare(
    *fits: Fit | MixedFit, replicates: int = 99, rng: Seed = 0, n_jobs: int | None = None
) -> pd.DataFrame:
    """Compare likelihood fits of the same data by their criteria, and test each against the largest nested in it.

    A test of regression terms is rescaled so that it holds when the association is wrong, unless the fits have
    ``covariance="model"``. Where the smaller association lies on an edge of the larger (I in N, L in L3),
    chi-square does not apply, and the p-value comes from a parametric bootstrap. One more random effect
    is tested by a mixture of two chi-squares.

    Parameters
    ----------
    *fits : Fit or MixedFit
        Fits of the same responses.
    replicates : int
        Of that bootstrap; 0 leaves it out.
    rng : int or numpy.random.Generator
        Its seed.
    n_jobs : int, optional
        Its number of workers; -1 is one for each core.

    Returns
    -------
    pandas.DataFrame
        One row per fit, with `aic`, `bic`, the row that it is tested `against`, `statistic`, `df` and `p_value`.
        `test` says how the p-value was found, or why there is none.

    Examples
    --------
    >>> import jointcat as jc
    >>> wheeze = jc.datasets.load("wheeze")
    >>> fits = [jc.fit(f, wheeze, cluster="id", association="gaussian") for f in ("wheeze ~ 1", "wheeze ~ age")]
    >>> jc.compare(*fits)["test"][1]
    'rescaled F'
    """
    if not fits or not all(isinstance(fit, Fit | MixedFit) for fit in fits):
        raise ModelError("compare takes likelihood fits: compare(fit1, fit2). Compare GEE fits by their qic.")
    require_count("replicates", replicates, 0)
    return comparison([fit._record for fit in fits], replicates, rng, n_jobs)
