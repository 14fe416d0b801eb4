"""The models of the hand tutorial recover the values that generated its synthetic data."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jointcat as jc


@pytest.fixture(scope="module")
def page():
    """The names that the tutorial's first section defines."""
    text = (Path(__file__).parents[2] / "docs" / "tutorial-hands.md").read_text(encoding="utf-8")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", text, re.S)[:2]:
        exec(block, names)
    margins = {name: value for name, value in names["truth"].items() if name != "rho"}
    return SimpleNamespace(margins=margins, **names)


def assert_recovers(fit, truth):
    """The truth lies in the 99.9% confidence ellipsoid, and in simultaneous 99.9% intervals."""
    assert fit.converged and set(fit.params.index) == set(truth)
    error = fit.params - pd.Series(truth)[fit.params.index]
    assert error @ np.linalg.solve(fit.cov_params(), error) < stats.chi2.isf(0.001, len(error))
    assert (error.abs() / fit.bse).max() < stats.norm.isf(0.0005 / len(error))


def test_the_data_resemble_the_clinics(page):
    # The thesis: 6.89% of joints are damaged, and 64.5% of patients have no damage.
    damaged = page.hands.groupby("patient")["damage"].agg(["size", "sum"])
    assert list(damaged["size"]) == [28] * 386
    assert page.hands["damage"].mean() == pytest.approx(0.0689, abs=0.02)
    assert (damaged["sum"] == 0).mean() == pytest.approx(0.645, abs=0.06)


def test_gee(page):
    assert_recovers(jc.gee(page.formula, page.hands, **page.keys), page.margins)


def test_gaussian(page):
    assert_recovers(jc.fit(page.formula, page.hands, association="gaussian", **page.keys), page.truth)


LATENT = {
    "logit_share:Intercept": -0.3,
    "logit_share:time": 0.07,
    "log_kappa:Intercept": -2.0,
    "log_kappa:joint_type[T.MCP]": -0.8,
    "log_kappa:joint_type[T.PIP]": 0.4,
}


@pytest.mark.parametrize(
    ("association", "own"), [("N", {"nu": 0.7}), (jc.Latent(share="time", kappa="joint_type"), LATENT)]
)
def test_the_other_structures_on_data_of_their_own(page, association, own):
    options, truth = {"association": association, **page.keys}, page.margins | own
    hands = jc.simulate(page.formula, page.layout, params=truth, rng=0, **options)
    assert_recovers(jc.fit(page.formula, hands, **options), truth)
