"""A structure written outside the package, from its public names alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import jointcat as jc
from jointcat.model import registry

from support.report_page import Page


class SarmanovKernel(jc.Kernel):
    """P(a, b) = mu_1(a) mu_2(b) (1 + gamma (a - p_1) (b - p_2)), for a pair of two levels."""

    def density(self, mu, values, seen, block):
        gamma, sign = values["gamma"][0, 0], seen[1] * 1.0 - seen[0]
        own, lean = (mu * seen).sum(0), sign * mu[0] * mu[1]
        p = own.prod(0) + gamma * lean.prod(0)
        by_mu = seen * own[::-1] + gamma * sign * mu[::-1] * lean[::-1]
        return jc.Density(np.log(p), by_mu / p, {"gamma": (lean.prod(0) / p)[None, None]})


@dataclass(frozen=True)
class Sarmanov(jc.Structure):
    code, name = "sarmanov", "a leaning pair"

    def slots(self, shape):
        return [jc.Slot("gamma", [""], 0, "identity", (-1, 1), null=0)]

    def kernel(self, shape, inner):
        return SarmanovKernel()

    def explain(self, slot, tag, value, shape):
        return f"The pair leans by {value:.2f}."


PAIRS = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "count": [210, 150, 110, 130]})
DATA, KEYS = jc.stack(PAIRS, {"y": ["a", "b"]}), {"cluster": "cluster", "unit": "unit", "weights": "count"}
LLF = PAIRS["count"] @ np.log(PAIRS["count"] / 600)
GAMMA = (130 / 600 - 0.4 * 7 / 15) / (0.4 * 0.6 * 7 / 15 * 8 / 15)


def test_it_is_fitted_compared_predicted_and_simulated():
    fit, plain = (jc.fit("y ~ unit", DATA, association=own, **KEYS) for own in (Sarmanov(), "I"))
    assert (fit.llf, fit.params["gamma"]) == pytest.approx((LLF, GAMMA), abs=1e-5)
    assert f"The pair leans by {GAMMA:.2f}." in fit.summary()
    row = jc.compare(plain, fit).iloc[1]
    assert (row["test"], row["df"], row["statistic"]) == (
        "chi-square",
        1,
        pytest.approx(2 * (LLF - plain.llf)),
    )
    assert fit.count_probabilities().iloc[0].tolist() == pytest.approx(
        [210 / 600, 260 / 600, 130 / 600], abs=1e-6
    )
    assert abs(fit.refit(fit.simulate(rng=0)).params["gamma"] - GAMMA) < 3 * fit.bse["gamma"]


def test_once_registered_it_has_a_code_and_is_ranked_and_reported(monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "_KINDS", list(registry._KINDS))
    jc.register(Sarmanov)
    assert jc.analyze("y ~ unit", DATA, **KEYS).fits["sarmanov"].llf == pytest.approx(LLF)
    analysis = jc.analyze("y ~ unit", DATA, associations=["I", "sarmanov"], **KEYS)
    assert analysis.best.association == "sarmanov"
    analysis.to_html(tmp_path / "report.html")
    text = " ".join(Page.of(tmp_path / "report.html").text.values())
    assert "a leaning pair" in text
    assert f"leans by {GAMMA:.2f}" in text
