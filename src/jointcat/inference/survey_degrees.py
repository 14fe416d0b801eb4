"""A survey's degrees of freedom, for comparisons that few primary sampling units inform.

The linearised variance of such a comparison is both unsteady and too small. Its mean and variance under the
working model give Satterthwaite's degrees of freedom, as in Bell and McCaffrey (2002). The standard error stays the
one that survey software gives, so its bias is taken up by lowering the degrees of freedom further.
"""

import numpy as np
from scipy import sparse, special

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data.survey import Sampling
from jointcat.inference.leverage import Leverage

_ALPHA = 0.05
_GRID = np.geomspace(0.2, 1e6, 400)
_USUAL = 0.5
"""The design's own degrees of freedom, which agencies prescribe, stand unless they are over twice too many."""


def survey_degrees(sampling: Sampling, leverage: Leverage, hypotheses: Array) -> Array:
    """(m,) for m sets of q contrasts (m, q, size). A set has the harmonic mean of those of its principal axes."""
    m, q, _ = hypotheses.shape
    loads = hypotheses[..., : len(leverage.root)] @ leverage.root
    result = np.full(m, float(sampling.df))
    for i in np.flatnonzero(np.linalg.matrix_rank(loads, tol.NEGLIGIBLE * np.abs(hypotheses).max()) == q):
        contrasts = np.linalg.qr(loads[i].T)[0].T
        shares, variances, total = _by_psu(sampling, leverage, contrasts)
        own = variances @ contrasts.T
        axes = np.linalg.eigh(np.einsum("sjt,uju->st", own, own))[1].T
        df = [
            _degrees(sampling, c, h, v, total)
            for c, h, v in zip(
                axes @ contrasts, *(np.tensordot(axes, x, 1) for x in (shares, variances)), strict=True
            )
        ]
        if (found := 1 / np.mean(1 / np.array(df))) < _USUAL * sampling.df:
            result[i] = found
    return result


def _by_psu(sampling: Sampling, leverage: Leverage, contrasts: Array) -> tuple[Array, Array, Array]:
    """(q, PSUs, k) each PSU's information and variance of the score, times the contrasts; and the total variance."""
    (q, k), count = contrasts.shape, len(sampling.stratum)
    sums, total = np.zeros((count, q * k)), np.zeros((k, k))
    for block, design, _ in leverage.pieces():
        moved = np.einsum("kdn,qdn->nqk", design, np.tensordot(contrasts, design, 1)).reshape(-1, q * k)
        psu = block.columns["psu"][0]
        sums += sparse.csr_array((block.weight, (psu, np.arange(len(psu)))), (count, len(psu))) @ moved
        rows = (design * np.sqrt(block.weight * sampling.weight[psu])).reshape(k, -1)
        total += rows @ rows.T
    shares = sums.reshape(count, q, k).swapaxes(0, 1)
    return shares, shares * sampling.weight[:, None], total


def _degrees(sampling: Sampling, contrast: Array, shares: Array, variances: Array, total: Array) -> float:
    """The PSUs' residual totals have covariance D + U S U', and the variance is their form in a centring A."""
    k = len(contrast)
    d, u = variances @ contrast, np.hstack([shares, variances])
    s = np.block([[total, -np.eye(k)], [-np.eye(k), np.zeros((k, k))]])
    au = _centring(sampling, u)
    low_rank = s @ u.T @ au
    mean, spread = _traces(sampling, d)
    mean += np.trace(low_rank)
    spread += 2 * np.trace(s @ (au.T * d) @ au) + np.trace(low_rank @ low_rank)
    if not min(mean, spread) > tol.ROUNDING:
        return float(_GRID[0])
    needed = -special.stdtrit(mean**2 / spread, _ALPHA / 2) * np.sqrt(d.sum() / mean)
    return float(np.interp(-needed, special.stdtrit(_GRID, _ALPHA / 2), _GRID))


def _centring(sampling: Sampling, values: Array) -> Array:
    """A times `values` (PSUs, k), where x'Ax is the sum of squares of `Sampling.centred`."""
    centred = sampling.centred(values.T)
    result: Array = (centred * sampling.inflation - (centred * sampling.lone).mean(1, keepdims=True)).T
    return result


def _traces(sampling: Sampling, d: Array) -> tuple[float, float]:
    """The traces of AD and ADAD. A is a block for each stratum, plus V M V' from the grand mean of lone PSUs."""
    size, squares = np.bincount(sampling.stratum), np.bincount(sampling.stratum, d**2)
    blocks = (
        squares + (np.bincount(sampling.stratum, d) ** 2 - squares) / np.maximum(size - 1, 1) ** 2
    ).sum()
    v = np.column_stack([sampling.lone, np.ones(len(d))])
    m = np.array([[0, -1], [-1, sampling.lone.mean()]]) / len(d)
    dv = v * d[:, None]
    grand = m @ v.T @ dv
    return d.sum() + np.trace(grand), blocks + np.trace(
        2 * m @ dv.T @ _centring(sampling, dv) - grand @ grand
    )
