import numpy as np
import pandas as pd
import pytest
from scipy import special

import jointcat as jc


def design(n, q, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.repeat(np.arange(n), q),
            "t": np.tile(np.arange(q), n),
            "x": np.repeat(rng.integers(0, 2, n), q),
        }
    )


def draw(frame, association, params, formula="y ~ x", rng=1, **options):
    return jc.simulate(
        formula, frame, cluster="id", unit="t", association=association, params=params, rng=rng, **options
    )


BINARY = {"Intercept": -0.8, "x": 0.5}
ORDINAL = {"lo|mid": 0.2, "mid|hi": 1.3, "x": 0.5}
LEVELS = ["lo", "mid", "hi"]


@pytest.mark.parametrize(
    ("association", "params", "options"),
    [
        ("N", BINARY | {"nu": 0.7}, {}),
        ("L", BINARY | {"share": 0.4, "kappa": 0.25}, {}),
        ("B", BINARY | {"xi[0]": 2.0, "xi[1]": 2.5}, {}),
        ("M", BINARY | {"tau": 1.6}, {}),
        ("gaussian", ORDINAL | {"rho": 0.5}, {"levels": LEVELS, "link": "probit"}),
        ("gaussian-ar1", BINARY | {"rho": -0.5}, {}),
        ("odds-ratio", ORDINAL | {"odds_ratio": 6}, {"levels": LEVELS}),
        (jc.Necessary(nu="x"), BINARY | {"logit_nu:Intercept": 0.3, "logit_nu:x": 1.0}, {}),
        ("M", BINARY | {"tau": 1.6, "dropout:Intercept": -2, "dropout:previous": 1}, {"dropout": "mar"}),
    ],
)
def test_a_fit_recovers_the_stated_parameters(association, params, options):
    data = draw(design(8000, 4), association, params, **options)
    fit = jc.fit("y ~ x", data, cluster="id", unit="t", association=association, **options)
    assert set(fit.params.index) == set(params)
    assert (((fit.params - pd.Series(params)) / fit.bse).abs() < 3.5).all()


def test_margins_and_ratio_are_those_stated_on_the_users_scale():
    frame = design(40_000, 2).assign(x=lambda d: 1000 + 10 * d.x)
    data = draw(frame, "M", {"Intercept": -101.0, "x": 0.1, "tau": 1.5})
    for x, rows in data.groupby("x"):
        y, mu = rows.y.to_numpy().reshape(-1, 2), special.expit(-101 + 0.1 * x)
        assert y.mean() == pytest.approx(mu, abs=0.01)
        assert y.prod(1).mean() == pytest.approx(1.5 * mu**2, abs=0.01)


def test_rows_keep_their_order_and_the_input_is_untouched():
    frame = design(50, 3).sample(frac=1, random_state=0)
    data = draw(frame, "gaussian", ORDINAL | {"rho": 0.3}, levels=LEVELS)
    pd.testing.assert_frame_equal(data.drop(columns="y"), frame)
    assert data.y.cat.ordered and list(data.y.cat.categories) == LEVELS
    pd.testing.assert_frame_equal(data, draw(frame, "gaussian", ORDINAL | {"rho": 0.3}, levels=LEVELS))


def test_the_parameters_of_a_fit_give_the_fits_own_simulation():
    wheeze = jc.datasets.load("wheeze")
    keys = {"cluster": "id", "unit": "age", "association": "L"}
    fit = jc.fit("wheeze ~ age + smoking", wheeze, **keys)
    stated = jc.simulate("wheeze ~ age + smoking", wheeze, params=fit.params, rng=3, **keys)
    pd.testing.assert_frame_equal(stated, fit.simulate(rng=3))


@pytest.mark.parametrize(
    ("association", "params", "options", "cause"),
    [
        ("N", BINARY, {}, "no value for 'nu'"),
        ("N", BINARY | {"nu": 0.5, "kappa": 1}, {}, "no parameter 'kappa'"),
        ("N", BINARY | {"nu": 1.2}, {}, "outside its range"),
        ("N", BINARY | {"nu": np.nan}, {}, "finite number"),
        ("N", BINARY | {"nu": "0.5"}, {}, "finite number"),
        ("N", [0, 1, 0.5], {}, "must be a dict"),
        ("N-marginal", BINARY | {"nu": 0.2}, {}, "susceptible"),
        ("N-marginal", BINARY | {"nu": 0}, {}, "susceptible"),
        ("M", BINARY | {"tau": 3}, {}, r"negative probability at row \d+ \(id = .*P\(. then .\) = 0"),
        ("L", BINARY | {"share": 0.1, "kappa": 0.1}, {}, "class 1"),
        ("gaussian", BINARY | {"rho": -0.3}, {}, "outside its range, from 0"),
        ("I", ORDINAL | {"mid|hi": 0}, {"levels": LEVELS}, r"P\(level mid\) = 0"),
        ("I", BINARY, {"levels": [1]}, "two or more"),
        ("I", BINARY, {"levels": ["no", "", "yes"]}, "missing value"),
        ("I", BINARY, {"formula": "t ~ x"}, "overwrite"),
        ("I", BINARY | {"I(2 * x)": 1}, {"formula": "y ~ x + I(2 * x)"}, "Aliased"),
    ],
)
def test_invalid_parameters_are_refused_with_the_cause(association, params, options, cause):
    with pytest.raises(jc.ModelError, match=cause):
        draw(design(20, 3), association, params, **options)


def test_a_missing_covariate_is_refused():
    with pytest.raises(jc.DataError, match="'x' is missing at the rows 7"):
        draw(design(20, 3).assign(x=lambda d: d.x.mask(d.index == 7)), "I", BINARY)


def test_weights_expand_without_touching_a_covariate_that_names_clusters():
    frame = pd.DataFrame({"id": 1, "x": [0, 0, 1, 1], "t": [0, 1, 0, 1], "n": [3, 3, 5, 5]})
    keys = {"cluster": ["id", "x"], "unit": "t", "weights": "n", "association": "I", "params": BINARY}
    data = jc.simulate("y ~ x", frame, **keys)
    assert data.groupby("x").id.nunique().to_dict() == {0: 3, 1: 5}
    assert (data.n == 1).all() and len(data) == 16
    with pytest.raises(jc.DataError, match="varies within"):
        jc.simulate("y ~ x", frame.assign(n=[3, 2, 5, 5]), **keys)


def test_a_fit_simulates_its_own_profiles():
    raters = jc.stack(jc.datasets.load("pathologists"), {"y": list("ABC")})
    fit = jc.fit("y ~ unit", raters, cluster="cluster", unit="unit", weights="count", association="L")
    assert fit.simulate(rng=0).cluster.nunique() == 118
    y = fit.simulate(raters[:3].assign(count=50_000), rng=0).y.to_numpy().reshape(-1, 3)
    shares = np.bincount(y @ [4, 2, 1], minlength=8) / len(y)
    np.testing.assert_allclose(shares, fit.profile_probabilities().iloc[0], atol=0.007)
