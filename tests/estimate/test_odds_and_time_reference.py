"""Classes and chains on the odds scale, groups and time, against independent implementations."""

import numpy as np
import pytest

import jointcat as jc

from support import shared

OPTIONS = ("cluster", "unit", "group", "time", "margins", "link", "association")


def three_grades():
    eyes = jc.stack(jc.datasets.load("wesdr"), {"grade": ["right", "left"]})
    return eyes.assign(g=np.digitize(eyes["grade"], [11, 32]))


def oedema(first_year):
    visits = shared.data("macular_oedema.csv").assign(years=lambda d: d["day"] / 365.25)
    if not first_year:
        return visits
    return visits.dropna().query("patient <= 300 and day <= 365").assign(good=lambda d: d["vision"] == 4)


def fitted(case):
    response = case["formula"].split()[0]
    if response == "g":
        data = three_grades()
    else:
        data = oedema(response == "good") if response in ("vision", "good") else shared.data(case["data"])
    options = {"cluster": "cluster", "unit": "unit"} if response == "g" else {}
    options |= {name: case[name] for name in OPTIONS if name in case}
    return jc.fit(case["formula"], data, covariance="model", **options)


def cases(file):
    found = shared.reference(file)["cases"]
    ids = [f"{case['formula'].split()[0]}-{case['association']}" for case in found]
    return pytest.mark.parametrize("case", found, ids=ids)


def assert_reaches(fit, case, llf, relative):
    assert fit.converged
    if case.get("at_least") and fit.llf > case["llf"] + llf:
        return  # a better optimum has other parameters
    assert fit.llf == pytest.approx(case["llf"], abs=llf)
    params = case.get("params", {})
    assert fit.params[list(params)].to_dict() == pytest.approx(params, abs=2e-3, rel=relative)


@cases("odds_scale.json")
def test_the_odds_scale(case):
    assert_reaches(fitted(case), case, llf=2e-3, relative=0)


@cases("groups_and_time.json")
def test_groups_and_time(case):
    fit = fitted(case)
    assert_reaches(fit, case, llf=5e-3, relative=0.01)
    if "note" in case:
        assert fit.params["decay"] == 0
        assert np.isnan(fit.bse["decay"])
    if "median_gap" in case:
        assert f"{case['median_gap']:.3g} apart" in " ".join(fit.summary().split())
