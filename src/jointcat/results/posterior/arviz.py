"""What ArviZ computes for a posterior. The only file that touches it. nutpie holds it to version 0."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jointcat.arrays import Array
from jointcat.estimate.bayes.nuts import library

_NAMES = {"depth": "tree_depth", "mean_tree_accept": "acceptance_rate", "logp": "lp"}


def _arviz() -> Any:
    library()
    import arviz

    return arviz


def mixing(draws: Array) -> dict[str, float]:
    """R-hat, effective sample sizes and the mean's Monte Carlo error of one parameter's (chains, draws)."""
    az = _arviz()
    # ArviZ takes a range under 1e-15 for a constant, whatever the parameter's units.
    sd = draws.std() or 1.0
    draws = (draws - draws.mean()) / sd
    with np.errstate(all="ignore"):
        return {
            "r_hat": float(az.rhat(draws)),
            "ess_bulk": float(az.ess(draws)),
            "ess_tail": float(az.ess(draws, method="tail", prob=(0.05, 0.95))),
            "mcse": float(np.squeeze(az.mcse(draws)) * sd),
        }


def container(
    posterior: Mapping[str, Array],
    statistics: Mapping[str, Array],
    log_likelihood: Mapping[str, Array],
    clusters: Sequence[Any] | None = None,
) -> Any:
    """An `InferenceData`. `clusters` labels the log-likelihood's last axis."""
    az = _arviz()
    groups = {
        "posterior": {_variable(name): values for name, values in posterior.items()},
        "sample_stats": {_NAMES.get(name, name): values for name, values in statistics.items()},
        "log_likelihood": dict(log_likelihood),
    }
    groups = {name: group for name, group in groups.items() if group}
    axes: dict[str, Any] = {"dims": {name: ["cluster"] for name in log_likelihood}}
    if clusters is not None:
        axes["coords"] = {"cluster": clusters}
    return az.from_dict(**groups, **axes)


def _variable(name: str) -> str:
    """ArviZ keeps two names for its axes, and reads a slash as a path."""
    return f"{name}_" if name in ("chain", "draw") else name.replace("/", "\N{DIVISION SLASH}")


def left_out(log_likelihood: Array, efficiency: float) -> tuple[Array, Array]:
    """Each cluster's Pareto-smoothed leave-one-out log-probability and Pareto k, from (chains, draws, n)."""
    data = container({"any": log_likelihood[..., 0]}, {}, {"logp": log_likelihood})
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # The caller counts the high values of k over all clusters.
        warnings.simplefilter("ignore")
        found = _arviz().loo(data, pointwise=True, reff=efficiency)
    return np.asarray(found.loo_i), np.asarray(found.pareto_k)
