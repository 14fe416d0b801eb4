"""The search keeps the answer of one that fits every candidate."""

import pytest

import jointcat as jc
from benchmarks.studies import trial
from jointcat.data.prepare import prepare
from jointcat.data.specification import Specification
from jointcat.model.registry import candidates, contained, resolve
from jointcat.model.shape import shape_of

from support import shared

VISITS = {"cluster": "id", "unit": "visit"}
THREE = {"0|1": -0.3, "1|2": 0.8, "treated": 0.3}
BINARY = {"Intercept": -0.5, "treated": 0.3}
UNORDERED = {"odds_ratio[1,1]": 9.0, "odds_ratio[1,2]": 0.4, "odds_ratio[2,2]": 1.0}


def shape(formula, data):
    return shape_of(prepare(Specification(formula, "id", "visit"), data))


@pytest.mark.parametrize(
    ("association", "params"),
    [
        ("M-odds-symmetric", THREE | UNORDERED),
        ("M2", BINARY | {"tau12": 1.0, "tau13": 1.6, "tau123": 1.6}),
        ("N-marginal + odds-ratio", BINARY | {"nu": 0.7, "odds_ratio": 6.0}),
    ],
)
def test_the_best_is_that_of_all_candidates_and_what_it_contains_is_listed(association, params):
    levels = range(3 if "0|1" in params else 2)
    data = jc.simulate(
        "y ~ treated", trial(400, 4), association=association, params=params, levels=levels, rng=0, **VISITS
    )
    own = shape("y ~ treated", data)
    default = jc.analyze("y ~ treated", data, **VISITS)
    every = jc.analyze("y ~ treated", data, associations=list(candidates(own)), **VISITS)
    assert default.best.aic < every.best.aic + 2
    listed = " ".join([*default.table["association"], *default.table["flags"]]).replace("N-marginal", "N")
    best = resolve(default.best.association.replace("N-marginal", "N")).adapted(own)
    assert all(
        inner.code.replace("N + ", "N") in listed.replace("N + ", "N") for inner in contained(own)[best]
    )


def test_containment_is_by_structure():
    data = trial(30, 5).assign(y=lambda rows: (rows["id"] + rows["visit"] ** 2) % 2)
    within = {a.code: {b.code for b in inner} for a, inner in contained(shape("y ~ treated", data)).items()}
    assert within["NM2"] == {"I", "N", "M", "M2", "NM"}
    assert within["L3-odds"] == {"I", "L-odds"} and within["gaussian"] == {"I"}


def test_only_candidates_with_something_to_show_are_listed():
    table = jc.analyze("y ~ treatment * month", shared.data("toenail.csv"), **VISITS).table
    assert len(table) <= 10 and table["aic"].notna().all()
