"""Computing equal steps and equal units once changes no likelihood and no score."""

import numpy as np
import pandas as pd
import pytest

import jointcat as jc
from jointcat.estimate.likelihood.objective import Likelihood
from jointcat.estimate.likelihood.space import Space
from jointcat.model.kernels.repeats import DistinctSteps

from support.kernels import assert_gradient, build


def visits(levels, missing=0.0, q=8, n=120):
    """Two arms seen at the same uneven times. Some clusters are shorter, so that the blocks have padding."""
    rng, cluster, t = np.random.default_rng(0), np.repeat(np.arange(n), q), np.tile(np.arange(q), n)
    y = np.where(rng.random(n * q) < missing, np.nan, rng.integers(levels, size=n * q))
    frame = pd.DataFrame({"id": cluster, "t": t, "day": t**2, "eye": t // 4, "x": cluster % 2, "y": y})
    return frame[(cluster % 5 > 0) | (t < q - 2)]


def near_start(model):
    values = {name: v for part in model.association.parts for name, v in part.starts(model.shape)[0].items()}
    theta = model.theta(model.margins.flat(model.shape.frequencies), values)
    return theta + 0.02 * np.random.default_rng(1).random(model.size)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    ("association", "options"),
    [
        ("M", {}),
        (jc.Markov(stationary=False), {}),
        (jc.Markov(scale="odds", pattern="symmetric", odds_ratio="x"), {}),
        ("M-odds-uniform", {"unit": None, "time": "day", "group": "eye"}),
        ("LM-odds-uniform", {}),
    ],
)
def test_a_chain_is_the_same_with_its_steps_shared(association, options, missing, monkeypatch):
    study, model = build(association, visits(3, missing), **options)
    theta, block = near_start(model), study.blocks[-1]
    state = model.at(theta, block)
    assert DistinctSteps.of(state.mu, state.values, block.evidence(3), block)
    shared = state.scores()
    assert_gradient(model, theta, study)
    for module in ("repeats", "odds_table"):
        monkeypatch.setattr(f"jointcat.model.kernels.{module}.distinct", lambda _: None)
    for quick, plain in zip(shared, state.scores(), strict=True):
        assert quick == pytest.approx(plain, abs=1e-9)


@pytest.mark.parametrize(
    ("association", "levels"),
    [("B", 2), *((code, f) for code in ("I", "gaussian", "NL", "L3", "L-odds", "L3-odds") for f in (2, 3))],
)
def test_equal_units_count_as_one_unit_so_many_times(association, levels):
    frame = visits(levels, q=30, n=12).assign(x=lambda d: d["t"] % 2)
    study, model = build(association, frame, unit=None)
    theta, likelihood = near_start(model), Likelihood(model, study.blocks, Space.of(model))
    for whole, short in zip(model.sized(study.blocks), likelihood.blocks, strict=True):
        assert len(short.y) <= 2 * levels
        assert (short.count.sum(0) == whole.present.sum(0)).all()
        states = model.at(theta, whole), model.at(theta, short)
        for plain, quick in zip(*(state.scores() for state in states), strict=True):
            assert quick == pytest.approx(plain, abs=1e-8)
        for plain, quick in zip(*(state.conditions() for state in states), strict=True):
            assert quick.value.min() == pytest.approx(plain.value.min())


def test_factors_set_on_rows_encoded_once_match_rows_encoded_afresh():
    frame = visits(3).assign(
        site=lambda d: (d["id"] % 3).map(dict(enumerate("abc"))), z=lambda d: d["id"] / 50
    )
    fit = jc.fit("y ~ x + site + z", frame.query("t < 6"), cluster="id", association="I")
    options = {"variables": ["x"], "within": "site"}
    once, afresh = (fit.marginal_effects(**options, over=over) for over in ("data", frame.query("t < 6")))
    assert once["estimate"].to_numpy() == pytest.approx(afresh["estimate"].to_numpy(), abs=1e-12)


def test_a_factor_that_shares_only_a_random_slope_is_encoded_afresh():
    frame = visits(2, n=40).query("t < 6").assign(a=lambda d: d["t"] % 2, z=lambda d: d["t"] / 5)
    rng = np.random.default_rng(2)
    frame["y"] = 1 * (
        rng.normal(0, 3, 40)[frame["id"]] * frame["a"] * frame["z"] > rng.logistic(size=len(frame)) - 1
    )
    fit = jc.mixed("y ~ a + z + (0 + a:z | id)", frame)
    once, afresh = (fit.marginal_effects("a", over=over)["estimate"] for over in ("data", frame))
    assert once.to_numpy() == pytest.approx(afresh.to_numpy(), abs=1e-12)
