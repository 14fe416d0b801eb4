from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jointcat as jc
from jointcat.selection import nesting as nested

fit_model = partial(jc.fit, covariance="model")
POWC = ["tau[3,4] = tau[4,3]", "tau[2,4] = tau[4,2]"]
KEYS = {"cluster": "id", "unit": "t"}


def table_fit(name, units, formula, association, margins="cumulative", constraints=()):
    data = jc.stack(jc.datasets.load(name), {"y": units})
    keys = {"cluster": "cluster", "unit": "unit", "weights": "count"}
    return fit_model(formula, data, association=association, margins=margins, constraints=constraints, **keys)


def nesting(small, big):
    found = nested.nesting(small._record, big._record)
    return found and ("regular" if found.regular else "boundary")


@cache
def vision(formula, association="saturated", margins="cumulative", constraints=()):
    return table_fit("vision_women", ["right", "left"], formula, association, margins, constraints)


@cache
def panel():
    rng, n = np.random.default_rng(0), 500
    frame = pd.DataFrame({"id": np.repeat(range(n), 4), "t": np.tile(range(4), n)})
    frame = frame.assign(x=np.repeat(rng.integers(0, 2, n), 4), z=np.repeat(rng.integers(0, 3, n), 4))
    params = {"Intercept": -0.9, "x": 0.3, "share": 0.45, "kappa": 0.25}
    return jc.simulate("y ~ x", frame, association="L", params=params, rng=1, **KEYS)


@cache
def fit(association, formula="y ~ x", *constraints):
    return fit_model(formula, panel(), association=association, constraints=constraints, **KEYS)


def assert_test(small, big, statistic, df, p=None):
    row = jc.compare(small, big).iloc[1]
    assert (row["against"], row["df"], row["test"]) == (0, df, "chi-square")
    assert row["statistic"] == pytest.approx(statistic, abs=1e-3)
    assert p is None or row["p_value"] == pytest.approx(p, abs=2e-4)


def test_the_likelihood_ratios_of_the_thesis():
    """North's thesis, section 2.6."""
    bilirubin = [table_fit("bilirubin", ["pre", "post"], f, "saturated") for f in ("y ~ 1", "y ~ unit")]
    assert_test(*bilirubin, 3.291, 1, 0.0697)
    assert_test(
        *(table_fit("pathologists", list("ABCDEFG"), f, "L") for f in ("y ~ 1", "y ~ unit")), 170.426, 6
    )
    saturated = vision("y ~ unit", margins="nominal")
    assert_test(vision("y ~ unit"), saturated, 0.394, 2, 0.8212)
    assert_test(vision("y ~ unit", constraints=tuple(POWC)), saturated, 5.599, 4, 0.2311)


def test_each_fit_is_tested_against_the_largest_within_it():
    fits = [fit("M", "y ~ x + z"), fit("I", "y ~ 1"), fit("M"), fit("odds-ratio", "y ~ z")]
    table = jc.compare(*fits)
    assert table["against"].tolist() == [2, pd.NA, 1, 1]
    statistic = 2 * (fits[0].llf - fits[2].llf)
    assert table.loc[0, "p_value"] == pytest.approx(stats.chi2.sf(statistic, 1))
    assert table["delta_aic"].min() == 0


def decay(t, a0=0.5, a1=0):
    return 1 + a0 * np.exp(a1 * t)


def line(t, a=1, b=0):
    return a + b * t


def above_one(t, a=0, b=0):
    return 1.1 + np.exp(a + b * t)


@pytest.mark.parametrize(
    ("small", "big", "kind"),
    [
        (("I",), ("M",), "regular"),
        (("I",), ("odds-ratio",), "regular"),
        (("L",), ("LM",), "regular"),
        (("L",), (jc.Latent(kappa="x"),), "regular"),
        (("L",), ("saturated-symmetric",), "regular"),
        (("N",), (jc.Necessary(nu="x"),), "regular"),
        ((jc.Markov(tau="z"),), (jc.Markov(tau="C(z)"),), "regular"),
        (("M",), (jc.Markov(stationary=False),), "regular"),
        (("M",), (jc.Markov(tau=decay),), "regular"),
        (("I",), (jc.Markov(tau=line),), "regular"),
        (("M", "y ~ 1"), (jc.Markov(tau="z"), "y ~ x", "log_tau:z = 0"), "regular"),
        (("I",), ("N",), "boundary"),
        (("I",), ("L",), "boundary"),
        (("I",), ("B",), "boundary"),
        (("I",), ("gaussian",), "boundary"),
        (("L",), ("L3",), "boundary"),
        (("M",), ("LM",), "boundary"),
        (("N-marginal",), ("L",), "boundary"),
        (("N", "y ~ x", "nu = 1"), ("N",), "boundary"),
        (("L", "y ~ x", "kappa = 0"), ("L",), "boundary"),
        (("L", "y ~ x", "kappa = 0"), (jc.Latent(kappa="x"),), "boundary"),
        (("L", "y ~ x", "kappa = 1", "share = 0.5"), ("L",), "boundary"),
        (("gaussian", "y ~ x", "rho = 0"), ("gaussian",), "boundary"),
        (("I",), (jc.Markov(tau=decay),), "boundary"),
        (("I",), (jc.Markov(tau=above_one),), None),
        (("M",), ("M2",), None),
        (("N",), ("L",), None),
        (("M",), ("saturated",), None),
        (("gaussian", "y ~ 1"), ("odds-ratio",), None),
        (("M", "y ~ z"), ("M", "y ~ x + t"), None),
        ((jc.Markov(tau="z"),), (jc.Markov(tau="x"), "y ~ x + z"), None),
        (("M", "y ~ 1"), ("M", "y ~ x + z", "tau = 1.2"), None),
        (("M", "y ~ 1"), ("M", "y ~ x + z", "x = 0.2"), None),
        (("M", "y ~ 1"), (jc.Markov(tau=decay), "y ~ x + z", "tau.a0 = 0"), None),
        (("M", "y ~ 1"), (jc.Markov(tau="z"), "y ~ x", "x = log_tau:Intercept"), None),
        (("N-marginal", "y ~ 1"), ("L", "y ~ x", "share = 0.5"), None),
        (("L", "y ~ 1"), ("saturated-symmetric", "y ~ x + z", "tau[1,1] = 1"), None),
    ],
)
def test_nesting(small, big, kind):
    small, big = fit(*small), fit(*big)
    assert small.n_params < big.n_params
    assert nesting(small, big) == kind
    assert kind is None or big.llf > small.llf - 1e-5


def test_symmetry_is_within_constrained_ratios_and_a_chain_is_not_within_symmetry():
    constrained = vision("y ~ unit", constraints=tuple(POWC))
    assert nesting(vision("y ~ 1", "saturated-symmetric"), constrained) == "regular"
    assert nesting(vision("y ~ 1", "M"), vision("y ~ unit")) == "regular"
    chain = vision("y ~ 1", "M", constraints=("tau[2,2] = tau[3,3]",))
    assert nesting(chain, vision("y ~ unit", "saturated-symmetric", "nominal")) is None


def test_names_that_agree_do_not_make_models_nested():
    shuffled = panel().assign(t=panel().t.map({0: 2, 1: 0, 2: 3, 3: 1}))
    by_other_order = fit_model(
        "y ~ x + z", panel().assign(u=shuffled.t), cluster="id", unit="u", association="M"
    )
    assert nesting(fit("M"), by_other_order) is None
    other_z = panel().assign(z=panel().id % 3)
    big = fit_model("y ~ x + t", other_z, association=jc.Markov(tau="z"), **KEYS)
    assert nesting(fit(jc.Markov(tau="z")), big) is None
    probit = fit_model("y ~ z + x", panel(), association="M", link="probit", **KEYS)
    assert nesting(fit("M", "y ~ z"), probit) is None
    assert nesting(fit("M"), probit) == "regular"


def test_a_boundary_gets_the_bootstrap_and_never_chi_square():
    table = jc.compare(fit("I"), fit("N"), replicates=9)
    assert table.loc[1, ["p_value", "test"]].tolist() == [0.1, "bootstrap (9 of 9)"]
    skipped = jc.compare(fit("I"), fit("N"), replicates=0).iloc[1]
    assert np.isnan(skipped["p_value"]) and skipped["statistic"] > 10


def test_the_bootstrap_follows_the_known_mixture_of_chi_squares():
    """With one parameter on its edge, half of the statistics are 0 and half are chi-square(1)."""
    frame = pd.DataFrame({"id": 1, "t": range(4), "n": 300})
    keys = {"weights": "n", **KEYS}
    data = jc.simulate("y ~ 1", frame, association="N", params={"Intercept": 0, "nu": 0.995}, rng=2, **keys)
    wide = data.pivot(index="id", columns="t", values="y").value_counts().rename("n").reset_index()
    counted = jc.stack(wide.rename(columns=str), {"y": list("0123")})
    fits = [
        fit_model("y ~ 1", counted, cluster="cluster", unit="unit", weights="n", association=a) for a in "IN"
    ]
    row = jc.compare(*fits, replicates=40).iloc[1]
    assert 0.01 < row["statistic"] < 2
    assert row["p_value"] == pytest.approx(stats.chi2.sf(row["statistic"], 1) / 2, abs=0.1)


def test_the_bootstrap_keeps_the_covariates_of_a_chains_gaps():
    data = panel()[:400].assign(w=np.random.default_rng(0).normal(size=400))
    data.loc[data.index % 12 == 1, "y"] = np.nan
    fits = [fit_model("y ~ w", data, association=a, **KEYS) for a in ("I", "NM")]
    assert jc.compare(*fits, replicates=2).loc[1, "test"] == "bootstrap (2 of 2)"


def test_no_p_value_where_it_would_be_wrong():
    small, big = fit("M"), fit("M", "y ~ x + z")
    stuck = jc.Fit(replace(big._record, estimate=replace(big._record.estimate, llf=small.llf - 1)))
    rescaled = fit_model("y ~ x", panel().assign(x=2 * panel().x), association="N", **KEYS)
    for fits, why in [
        ((small, stuck), "lower"),
        ((fit("I"), rescaled), "differs"),
    ]:
        row = jc.compare(*fits).iloc[1]
        assert np.isnan(row["p_value"]) and why in row["test"]
    assert jc.compare(fit("gaussian-ar1", "y ~ 1"), fit("gaussian-ar1"))["p_value"].isna().all()


def test_fits_that_cannot_be_compared_are_refused():
    with pytest.raises(jc.DataError, match="not of the same data"):
        jc.compare(fit("I"), fit_model("y ~ x", panel()[4:], association="M", **KEYS))
    with pytest.raises(jc.ModelError, match="pairwise"):
        jc.compare(fit("I"), fit("gaussian-ar1"))
    with pytest.raises(jc.ModelError, match="likelihood fits"):
        jc.compare([fit("I"), fit("M")])
