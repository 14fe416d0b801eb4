"""The table with given margins and odds ratios, and the models that the odds scale must reproduce."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jointcat as jc
from jointcat.model.kernels.odds_table import odds_table

from support import shared
from support.visits import kinds, visits

SHAPES = pytest.mark.parametrize("shape", [(2, 2), (2, 5), (4, 2), (3, 3), (6, 6)], ids=str)


def tables(shape, n, odds, least):
    """Margins that reach down to `least`, and odds ratios between 1 / `odds` and `odds`, with the ends included."""
    rng = np.random.default_rng(0)
    rows, columns = (
        least ** (rng.uniform(0, 1.2, (k, n)).clip(0, 1) * rng.integers(0, 2, (k, n))) for k in shape
    )
    psi = np.ones((*shape, n))
    psi[1:, 1:] = odds ** rng.uniform(-1.2, 1.2, psi[1:, 1:].shape).clip(-1, 1)
    return rows / rows.sum(0), columns / columns.sum(0), psi


@SHAPES
def test_extreme_tables_keep_their_margins_and_odds_ratios(shape):
    rows, columns, psi = tables(shape, 2000, odds=1e6, least=1e-10)
    cells = odds_table(rows, columns, psi)[0]
    assert_allclose(cells.sum(1), rows, rtol=1e-9)
    assert_allclose(cells.sum(0), columns, rtol=1e-9)
    assert_allclose(cells * cells[0, 0] / (cells[:, :1] * cells[:1]), psi, rtol=1e-9)


def test_symmetric_tables_keep_their_margins_and_odds_ratios():
    margin, _, psi = tables((5, 5), 2000, odds=1e3, least=1e-10)
    psi = psi * psi.swapaxes(0, 1)
    cells = odds_table(margin, margin, psi)[0]
    assert_allclose([cells.sum(0), cells.sum(1)], [margin, margin], rtol=1e-9)
    assert_allclose(cells * cells[0, 0] / (cells[:, :1] * cells[:1]), psi, rtol=1e-9)


@SHAPES
def test_the_tables_gradient_equals_finite_differences(shape):
    rng, (rows, columns, psi) = np.random.default_rng(1), tables(shape, 200, odds=1e6, least=1e-4)
    weights = rng.normal(size=psi.shape)
    moves = [x * rng.normal(size=x.shape) for x in (rows, columns)]
    moves = [move - x * move.sum(0) for move, x in zip(moves, (rows, columns), strict=True)]
    turn = rng.normal(size=psi.shape)

    def value(h):
        cells = odds_table(rows + h * moves[0], columns + h * moves[1], psi * np.exp(h * turn))[0]
        return (weights * cells).sum((0, 1))

    by_rows, by_columns, by_log_psi = odds_table(rows, columns, psi)[1](weights)
    slope = (by_rows * moves[0]).sum(0) + (by_columns * moves[1]).sum(0) + (by_log_psi * turn).sum((0, 1))
    assert_allclose(slope, (value(1e-7) - value(-1e-7)) / 2e-7, atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "last", "codes", "options"),
    [
        ("b ~ x + arm", 4, ("M-odds", "odds-ratio"), {}),
        ("b ~ 1", 4, ("L-odds", "L"), {}),
        ("y ~ 1", 4, ("M-odds", "M"), {}),
        ("y ~ C(visit)", 2, ("M-odds", "saturated"), {"margins": "nominal"}),
    ],
)
def test_the_same_model_under_another_code(formula, last, codes, options):
    fit = partial(jc.fit, formula, visits().query("visit <= @last"), cluster="id", unit="visit", **options)
    odds, other = (fit(association=code) for code in codes)
    assert (odds.llf, odds.n_params) == (pytest.approx(other.llf, abs=1e-6), other.n_params)
    assert_allclose(odds.dependence_ratios()["ratio"], other.dependence_ratios()["ratio"], rtol=1e-3)


@pytest.mark.parametrize(("flip", "end"), [(0, "infinity"), (1, "0")])
def test_an_odds_ratio_that_runs_off_is_reported(flip, end):
    pairs = visits().query("visit <= 2")
    pairs["b"] = (pairs["id"] + flip * pairs["visit"]) % 2
    fit = jc.fit("b ~ 1", pairs, cluster="id", unit="visit", association="M-odds")
    assert "unbounded" in kinds(fit)
    assert f"'odds_ratio' runs to {end}." in " ".join(fit.notices)
    assert np.isnan(fit.bse["odds_ratio"])


def test_odds_ratios_that_run_off_with_one_at_its_limit_have_no_interval():
    # Nobody goes from the lowest level to the highest, and each ratio of that column is against that cell.
    data = shared.data("arthritis.csv")
    fit = jc.fit("y ~ trt + time", data, cluster="id", unit="time", association="M-odds")
    assert fit.bse.index[fit.bse.isna()].tolist() == [f"odds_ratio[{level},5]" for level in range(2, 6)]


def test_propensities_that_run_off_together_have_no_interval():
    rows = pd.DataFrame({"id": np.arange(600) // 3}).assign(y=lambda d: 1 * (d["id"] % 3 == 0))
    errors = jc.fit("y ~ 1", rows, cluster="id", association="B").bse
    assert errors.isna().tolist() == [False, True, True]


def test_the_regression_keeps_its_errors_where_odds_ratios_of_near_times_are_at_their_limit():
    person, fits = np.arange(100) // 4, []
    for rng in map(np.random.default_rng, range(6)):
        time = np.cumsum(rng.choice([0.05, 1, 1, 8], size=(25, 4)), 1).ravel()
        y = np.digitize(np.sin(time / 6 + rng.uniform(0, 7, 25)[person]), [0, 0.7])
        rows = pd.DataFrame({"id": person, "time": time, "arm": person % 2, "y": y})
        fits.append(jc.fit("y ~ arm", rows, cluster="id", time="time", association="M-odds"))
    assert any("unbounded" in kinds(fit) for fit in fits)
    assert all(fit.bse["arm"] > 0 for fit in fits)


def test_classes_are_put_in_order_where_some_odds_are_at_their_limit():
    data = jc.stack(shared.data("essays.csv"), {"y": [f"Judge{i}" for i in range(1, 6)]})
    odds = jc.fit("y ~ 1", data, cluster="cluster", unit="unit", association="L3-odds").params.filter(
        like=",10]"
    )
    assert (odds < 1).all()


def test_distorted_margins_name_the_twin_which_agrees_with_gee():
    model, keys = ("symptom ~ month", shared.data("madras.csv")), {"cluster": "id", "unit": "month"}
    assert "try M-odds, its version on the odds scale" in " ".join(
        jc.fit(*model, association="M", **keys).notices
    )
    twin, plain = jc.fit(*model, association="M-odds", **keys), jc.gee(*model, **keys)
    assert not twin.notices
    assert abs(twin.params["month"] - plain.params["month"]) < plain.bse["month"]
