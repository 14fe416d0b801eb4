"""`jointcat.pool`."""

from collections.abc import Iterable

from jointcat.errors import ModelError, warn
from jointcat.inference.pooling import PooledRecord
from jointcat.results.pooled import PooledFit
from jointcat.results.regression import Regression


def pool(fits: Iterable[Regression]) -> PooledFit:
    """Pool fits of one model to multiply imputed data, by Rubin's rules.

    Parameters
    ----------
    fits : iterable of Regression
        Two or more, one for each imputed data set. Fits of different models are refused.

    Returns
    -------
    PooledFit
        Coefficients with Barnard and Rubin's degrees of freedom and the fraction of missing information, the D1
        test of each term, and effects that are computed in each fit and then pooled.

    Examples
    --------
    >>> import jointcat as jc
    >>> wheeze = jc.datasets.load("wheeze")
    >>> first = jc.gee("wheeze ~ smoking", wheeze, cluster="id")
    >>> other = wheeze.assign(smoking=wheeze["smoking"].mask(wheeze["id"] <= 20, 1))  # as if imputed
    >>> pooled = jc.pool([first, first.refit(other)])
    >>> pooled.n_imputations, pooled.fmi.index.tolist()
    (2, ['Intercept', 'smoking'])
    """
    given = list(fits) if isinstance(fits, Iterable) else []
    if len(given) < 2 or not all(
        isinstance(fit, Regression) and not fit._record.method.imputations for fit in given
    ):
        raise ModelError(
            "pool takes a list of two or more results of fit or of gee, one for each imputed data set."
        )
    result = PooledFit(PooledRecord.of([fit._record for fit in given]))
    warn(result.notices)
    return result
