from functools import cache

import numpy as np
import pytest

import jointcat as jc
from tests.support.leaving_trial import FORMULA, KEYS, fitted, scores_trial

NUMBERS = ["estimate", "std_error", "lower", "upper", "df", "p_value"]


def cell(result, treated, reference):
    return result.table.set_index(["shift_treated", "shift_reference"]).loc[treated, reference]


def pooled(fit, shift, strategy="mar", **keys):
    frames = fit.impute(2, strategy, arm="arm", reference=0, shift=shift)
    return jc.pool(jc.gee(fit.formula, frame, **KEYS, **keys) for frame in frames)


def assert_same(found, table):
    assert len(table) == 1
    np.testing.assert_allclose(found[NUMBERS].astype(float), table[NUMBERS].iloc[0], rtol=1e-5)


@cache
def grid():
    return fitted().tipping_point("arm", shifts=[-4, 2, 4], m=2)


def test_a_cell_is_the_pooled_analysis_of_the_imputations_at_its_shifts():
    whole = pooled(fitted(), {1: 2, 0: -4})
    assert_same(cell(grid(), 2, -4), whole.contrasts("arm", measure="odds-ratio", at={"t": [2]}))
    by_term = fitted().tipping_point("arm", term="arm", shifts=[-4, 2], m=2)
    assert_same(cell(by_term, 2, -4), whole.tidy().query("term == 'arm'"))


def test_ordinal_effects_with_a_covariate_and_a_strategy():
    data = scores_trial(200, 3)[0].assign(x=lambda d: d["id"] % 7).dropna()
    fit = jc.fit(f"{FORMULA} + x", data, association="odds-ratio", **KEYS)
    options = {"shifts": [1], "m": 2, "strategy": "jump-to-reference", "reference": 0}
    whole, event = pooled(fit, {1: 1}, "jump-to-reference"), {"level": 1, "cumulative": True}
    common = fit.tipping_point("arm", **options)
    assert_same(cell(common, 1, 0), whole.contrasts("arm", measure="odds-ratio", at={"t": [2]}))
    difference = fit.tipping_point("arm", measure="difference", **event, **options)
    assert_same(cell(difference, 1, 0), whole.risk_differences("arm", at={"t": [2]}, **event))
    ratio = fit.tipping_point("arm", measure="ratio", at={}, **event, **options)
    assert_same(cell(ratio, 1, 0), whole.risk_ratios("arm", **event))
    with pytest.raises(jc.ModelError, match="Choose one with level="):
        fit.tipping_point("arm", measure="difference")


def test_arms_within_a_cluster_are_shifted_together():
    data = scores_trial(200, 2)[0].assign(eye=lambda d: d["id"] % 2, id=lambda d: d["id"] // 2)
    data["y"] = data["y"].mask((data["t"] == 2) & (data["id"] % 4 == 0))
    fit = jc.fit(FORMULA, data, association="gaussian", group="eye", **KEYS)
    whole = pooled(fit, {1: 1}, group="eye").contrasts("arm", measure="odds-ratio", at={"t": [2]})
    assert_same(cell(fit.tipping_point("arm", shifts=[1], m=2), 1, 0), whole)


def test_the_point_lies_between_the_cells_that_differ():
    result = grid()
    estimates = result.table["estimate"].to_numpy().reshape(4, 4)
    assert (np.diff(estimates, axis=0) > 0).all() and (np.diff(estimates, axis=1) < 0).all()
    assert result.table["tipped"].equals((result.table["p_value"] >= 0.05) | (result.table["estimate"] > 1))
    point = result.points[1]
    ends = [2 * np.floor(point / 2), 2 * np.ceil(point / 2)]
    assert [cell(result, end, 0)["tipped"] for end in ends] == [False, True]
    assert (
        f"stops being significant if, at each visit after leaving, the log odds shift by about {point:+.2f}"
        in result.sentence
    )
    assert result.to_dict()["sentence"] == result.sentence and "at t = 2" in result.sentence
    assert result.imputed.loc[1, 1].is_monotonic_increasing
    shading = result.plot().collections[0].get_array()
    np.testing.assert_array_equal(shading.ravel() > 0, result.table["tipped"])


def test_an_effect_that_the_formula_holds_constant_is_not_called_the_last_visits():
    fit = jc.fit("y ~ arm + t", scores_trial(200, 2)[0], association="odds-ratio", **KEYS)
    assert "against 0 over all values of t is" in fit.tipping_point("arm", shifts=[1], m=2).sentence


def test_a_margin_is_tested_and_a_grid_that_never_tips_says_so():
    start = cell(grid(), 0, 0)
    result = fitted().tipping_point("arm", shifts=[0.1], m=2, null=start["upper"])
    assert cell(result, 0, 0)["p_value"] == pytest.approx(0.05)
    steady = fitted().tipping_point("arm", shifts=[0.1], m=2)
    assert steady.points.isna().all() and "No pair of shifts from 0 to 0.1" in steady.sentence


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shifts": []}, "list of finite log odds"),
        ({"shifts": [np.inf]}, "list of finite log odds"),
        ({"shifts": range(1000)}, "Use fewer"),
        ({"m": 1}, "2 or more"),
        ({"treated": 0}, "compares two arms"),
        ({"strategy": "copy-reference"}, "needs reference="),
        ({"measure": "hazard"}, "measure must be"),
        ({"term": "drug"}, "no parameter 'drug'"),
        ({"term": "arm", "measure": "ratio"}, "names a coefficient"),
        ({"at": {"arm": 1}}, "not in at="),
        ({"null": 0}, "null must be"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(jc.JointcatError, match=message):
        fitted().tipping_point("arm", **options)
