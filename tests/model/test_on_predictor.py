"""A kernel of the linear predictor, against the mixed model that it writes out."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.testing import assert_allclose
from scipy import special

import jointcat as jc

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)


class InterceptKernel(jc.Kernel):
    on_predictor = True

    def density(self, mu, values, seen, block):
        sign = (1 * seen[1] - seen[0]) * block.present
        eta = sign * (values["predictor"][0] + values["sd"][0] * NODES[:, None, None])
        logs = (special.log_expit(eta) * (sign != 0)).sum(1) + np.log(WEIGHTS / WEIGHTS.sum())[:, None]
        by_eta = special.softmax(logs, axis=0)[:, None] * sign * special.expit(-eta)
        by_sd = np.tensordot(NODES, by_eta.sum(1), 1)
        by_values = {"predictor": by_eta.sum(0)[None], "sd": by_sd[None, None]}
        return jc.Density(special.logsumexp(logs, axis=0), np.zeros_like(mu), by_values)


@dataclass(frozen=True)
class Intercept(jc.Structure):
    code = "random-intercept"

    def slots(self, shape):
        return [jc.Slot("sd", [""], neutral=1, link="log", limits=(0, 20))]

    def kernel(self, shape, inner):
        return InterceptKernel()

    def explain(self, slot, tag, value, shape):
        return f"The {shape.words.cluster.many} spread by {value:.2f}."


def test_it_gives_the_mixed_models_fit():
    wheeze = jc.datasets.load("wheeze")
    mixed = jc.mixed("wheeze ~ age + (1 | id)", wheeze)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jc.DistortedMarginsWarning)  # its coefficients are not marginal
        own = jc.fit("wheeze ~ age", wheeze, cluster="id", association=Intercept(), covariance="model")
    assert_allclose([own.llf, *own.params], [mixed.llf, *mixed.params], atol=2e-3)
