"""GEE on awkward data, with bad input, and from the command line."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import stats

import jointcat as jc
from jointcat.cli import jointcat
from jointcat.data.prepare import prepare
from jointcat.data.specification import Needs
from jointcat.inference.gee import GeeRecord

from support import shared
from support.gee_data import WORKING, synthetic

GRADES = ["None", "Mild", "Moderate", "Proliferative"]


def gee(data, formula="y ~ g + x", **options):
    return jc.gee(formula, data, **{"cluster": "id", "unit": "t"} | options)


def kinds(fit):
    return {notice.kind for notice in fit.notices}


def assert_same(a, b, atol=1e-7):
    assert_allclose(a.params, b.params, atol=atol)
    assert_allclose(a.working_params, b.working_params, atol=10 * atol)
    assert_allclose(a.standard_errors(), b.standard_errors(), atol=atol)
    assert_allclose([a.qic, *a.df], [b.qic, *b.df], atol=100 * atol, rtol=1e-5)


def pairs(counts):
    """Long data from {(first, second): count}."""
    wide = pd.DataFrame([(*y, n) for y, n in counts.items()], columns=["a", "b", "n"])
    return jc.stack(wide, {"y": ["a", "b"]}).rename(columns={"cluster": "id", "unit": "t"})


@pytest.mark.parametrize("working", WORKING)
@pytest.mark.parametrize(("f", "margins"), [(2, "cumulative"), (3, "cumulative"), (3, "nominal")])
def test_weights_equal_expanded_data(f, margins, working):
    data = synthetic(f, 24).assign(n=lambda d: 1 + d["id"] % 3)
    expanded = data.loc[data.index.repeat(data["n"])]
    copy = expanded.groupby(level=0).cumcount()
    # The nudge keeps the copies from being collapsed back into weights.
    expanded = expanded.assign(id=expanded["id"] + 100 * copy, x=expanded["x"] + 1e-12 * copy)
    options = {"working": working, "margins": margins}
    assert_same(gee(data, weights="n", **options), gee(expanded.sample(frac=1, random_state=0), **options))


@pytest.mark.parametrize("working", WORKING)
def test_blank_responses_absent_rows_and_a_chains_gaps_agree(working):
    data = synthetic(3).assign(y=lambda d: d["y"].mask(d["x"] > 3))
    fit = gee(data, "y ~ g + t", working=working)
    assert_same(fit, fit.refit(data.dropna()))
    chained = prepare(fit._record.study.spec, data, Needs(chain=True))
    assert any((block.y < 0).any() for block in chained.blocks)
    assert_same(fit, jc.GeeFit(GeeRecord.of(chained, fit.working)))


@pytest.mark.parametrize("working", WORKING[1:])
def test_nominal_fits_ignore_the_order_of_levels(working):
    data = synthetic(4, 60)
    a, b = (gee(data, margins="nominal", working=working, levels=v) for v in ([0, 1, 2, 3], [2, 0, 3, 1]))
    assert_allclose(a.predict(), b.predict()[a.levels], atol=1e-6)
    assert a.qic == pytest.approx(b.qic, abs=1e-5)


@pytest.mark.parametrize("working", WORKING[1:])
def test_reversing_ordered_levels_flips_the_signs(working):
    a, b = (gee(synthetic(4), working=working, levels=v) for v in ([0, 1, 2, 3], [3, 2, 1, 0]))
    assert_allclose(a.params[["g", "x"]], -b.params[["g", "x"]], atol=1e-7)


def test_the_odds_ratio_of_a_table_with_and_without_named_units():
    data = pairs({(0, 0): 40, (0, 1): 5, (1, 0): 15, (1, 1): 30})
    named, pooled = (gee(data, "y ~ 1", weights="n", working="odds-ratio", unit=u) for u in ("t", None))
    assert named.working_params["odds_ratio"] == pytest.approx(40 * 30 / (5 * 15))
    assert pooled.working_params["odds_ratio"] == pytest.approx(40 * 30 / 10**2)


@pytest.mark.parametrize("working", WORKING)
def test_eyes_with_a_none_grade_a_zero_cell_and_blanks(working):
    wide = shared.data("wesdr_baseline.csv")
    assert (pd.crosstab(wide["rerl"], wide["lerl"]) == 0).any(axis=None)
    eyes = jc.stack(wide, {"grade": ["rerl", "lerl"], "iop": ["riop", "liop"]})
    eyes["grade"] = eyes["grade"].mask(np.arange(len(eyes)) % 11 == 0)
    options = {"cluster": "cluster", "unit": "unit", "levels": [*GRADES, "Blind"], "thresholds": "unit"}
    fit = jc.gee("grade ~ diab + gh + iop", eyes, working=working, **options)
    likelihood = jc.fit("grade ~ diab + gh + iop", eyes, association="I", **options)
    assert fit.converged and kinds(fit) == {"empty-level"}
    assert (abs(fit.params - likelihood.params) < (1e-4 if working == "independence" else 1) * fit.bse).all()
    assert (fit.predict()["Blind"] == 0).all()


@pytest.mark.parametrize("working", WORKING)
def test_a_level_missing_from_one_group_joins_its_thresholds(working):
    data = synthetic(4, 60).query("not (g == 1 and y == 1)")
    fit = gee(data, "y ~ x", thresholds="g", working=working)
    assert fit.converged and kinds(fit) == {"boundary"}
    predicted = fit.predict()
    assert predicted[data["g"] == 1][1].max() < 1e-6
    assert fit.standard_errors().gt(0).all(axis=None)
    if working == "independence":
        likelihood = jc.fit("y ~ x", data, cluster="id", thresholds="g", association="I")
        assert_allclose(fit.params, likelihood.params, atol=1e-5)


@pytest.mark.parametrize("working", WORKING)
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separation_is_named(link, working):
    data = synthetic(2, 60).assign(h=lambda d: 1 * (d["id"] < 6), y=lambda d: d["y"] * (1 - d["h"]))
    with pytest.warns(jc.ConvergenceWarning, match="Separation.* for 'h'\\."):
        fit = gee(data, "y ~ h + x", working=working, link=link)
    assert not fit.converged and list(fit.bse.isna()) == [False, True, False]
    if working == "independence":
        rest = gee(data.query("h == 0"), "y ~ x", link=link, dropout="mcar")
        assert_allclose(fit.tidy().iloc[::2, 2:4], rest.tidy().iloc[:, 2:4], atol=1e-6)
    complete = gee(data.assign(y=data["x"] > 2), working=working, link=link)
    assert "separation" in kinds(complete) and complete.bse.isna().all()


def test_a_far_offset_and_a_far_covariate_are_not_separation():
    data = synthetic(3).assign(far=lambda d: d["o"] + 80 + 30 * d["x"])
    near, far = (gee(data, offset=name, working="exchangeable") for name in ("o", "far"))
    assert_allclose(far.params - near.params, [80, 80, 0, -30], atol=1e-6)
    row = data.query("y == 2").index[0]
    outlier = gee(data.assign(x=data["x"].mask(data.index == row, 99999)))
    assert outlier.converged
    assert_allclose(outlier.params, gee(data.drop(row)).params, atol=1e-6)


@pytest.mark.parametrize("working", WORKING[1:])
@pytest.mark.parametrize("f", [2, 3])
def test_units_that_always_agree(f, working):
    fit = gee(
        pairs({(a, a): 30 + 10 * a for a in range(f)}),
        "y ~ 1",
        weights="n",
        working=working,
        covariance="robust",
    )
    assert fit.converged
    assert kinds(fit) == {"working-capped" if working == "odds-ratio" else "working-indefinite"}
    p = 30 / fit.n_clusters
    assert fit.bse.iloc[0] == pytest.approx((fit.n_clusters * p * (1 - p)) ** -0.5)


@pytest.mark.parametrize("working", ["exchangeable", "unstructured", "odds-ratio"])
def test_a_negative_association_too_strong_for_the_largest_cluster(working):
    rng = np.random.default_rng(1)
    first = rng.random(200) < 0.5
    y = np.r_[np.column_stack([first, first ^ (rng.random(200) < 0.9)]).ravel(), rng.random(8) < 0.5]
    data = pd.DataFrame({"y": y, "id": np.r_[np.arange(400) // 2, [200] * 8], "x": rng.normal(size=408)})
    fit = gee(data.assign(t=data.groupby("id").cumcount()), "y ~ x", working=working)
    assert fit.converged and kinds(fit) == {"working-indefinite"}
    assert (abs(fit.params - gee(data, "y ~ x", unit=None).params) < 2 * fit.bse).all()


def test_equations_without_a_root_say_so():
    data = synthetic(2, 60).assign(y=lambda d: d["g"] ^ (d["x"] > 4), o=lambda d: 2 * d["x"])
    with pytest.warns(jc.ConvergenceWarning, match="did not converge"):
        fit = gee(data, "y ~ 1", offset="o", link="probit", working="exchangeable")
    assert not fit.converged and np.isfinite(fit.params).all() and "did not converge" in fit.summary()


def test_no_sandwich_error_is_given_where_the_clusters_cannot_supply_one():
    data = synthetic(2, 60)
    mixed = data.groupby("id")["y"].nunique().idxmax()
    fit = gee(data.assign(h=1 * (data["id"] == mixed)), "y ~ h + x", working="exchangeable")
    assert "A single cluster determines 'h'," in fit.notices[0]
    errors = fit.standard_errors()
    assert errors.notna().sum(axis=1).tolist() == [5, 1, 5] and errors.loc["h", "model"] > 0
    alike = gee(pairs({(0, 1): 30, (1, 0): 30}), "y ~ 1", weights="n")
    assert alike.bse.isna().all() and kinds(alike) == {"not-identified"}


def test_the_default_covariance_is_cr2_at_any_number_of_clusters():
    data = synthetic(2, 60)
    ids = data["id"].unique()
    many = gee(data[data["id"].isin(ids[:50])])
    few = many.refit(data[data["id"].isin(ids[:49])])
    for fit in (many, few):
        assert fit.covariance == "auto" and "CR2" in fit.summary()
        assert_allclose(fit.bse, fit.with_covariance("kauermann-carroll").bse)
        assert_allclose(fit.conf_int()["upper"], fit.params + stats.t.ppf(0.975, fit.df) * fit.bse)
    # x varies within clusters, and so uses up no degrees of freedom.
    assert few.with_covariance("mancl-derouen").df.tolist() == [47] * 3
    assert kinds(few.with_covariance("robust")) == {"few-clusters"}
    with pytest.raises(jc.DataError, match="Too few clusters"):
        gee(data.assign(id=data["g"]), unit=None)
    assert gee(data.assign(id=data["id"] % 3), unit=None, covariance="model").bse.gt(0).all()


def test_clusters_of_ten_thousand():
    rng = np.random.default_rng(2)
    flips = rng.random((6, 10_000)) < 0.1
    data = pd.DataFrame({"y": flips.cumsum(1).ravel() % 2, "x": rng.normal(size=60_000)})
    data["id"], data["t"] = np.divmod(data.index, 10_000)
    assert gee(data, "y ~ x", working="ar1").working_params.iloc[0] == pytest.approx(0.8, abs=0.02)
    assert gee(data, "y ~ x", working="exchangeable").converged
    for working in ("unstructured", "odds-ratio"):
        with pytest.raises(jc.LimitError, match="'exchangeable' or 'ar1'"):
            gee(data, "y ~ x", working=working)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"working": "exch"}, "working must be one of"),
        ({"working": ["ar1"]}, "working must be one of"),
        ({"covariance": "naive"}, "covariance must be one of"),
        ({"working": "ar1", "unit": None}, "needs unit="),
        ({"working": "unstructured", "unit": None}, "needs unit="),
        ({"working": "ar1", "unit": "text"}, "needs units in order"),
        ({"working": "ar1", "unit": "x"}, "with time="),
        ({"working": "exchangeable", "cluster": "x"}, "has one response"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(jc.JointcatError, match=message):
        gee(synthetic(2).assign(text=lambda d: "v" + d["t"].astype(str)), **options)


def test_a_result_pickles_and_escapes_its_text():
    data = synthetic(3).assign(y=lambda d: d["y"].map({0: "<i>", 1: "m", 2: "n"}))
    fit = gee(data, margins="nominal", working="ar1")
    assert "<i>" not in fit._repr_html_() and "&lt;i&gt;" in fit._repr_html_()
    assert_same(fit, pickle.loads(pickle.dumps(fit)))


def test_the_command():
    line = ["gee", "wheeze", "wheeze ~ age + smoking", "--cluster", "id", "--unit", "age", "--working", "ar1"]
    result = json.loads(CliRunner().invoke(jointcat, [*line, "--json"]).stdout)
    # From geepack 1.3.9.
    assert result["params"]["smoking"] == pytest.approx(0.2344724, abs=1e-6)
    assert result["working_params"] == {"correlation": pytest.approx(0.4910089, abs=1e-6)}
    assert result["covariance"] == "auto" and 300 < result["df"]["smoking"] < 537
    assert "Fay and Graubard" in CliRunner().invoke(jointcat, [*line, "--covariance", "fay-graubard"]).stdout
