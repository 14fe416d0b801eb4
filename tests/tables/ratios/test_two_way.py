"""Two-way tables and case-control studies."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep

import jointcat as jc
from jointcat.tables.ratios.case_control import case_control
from jointcat.tables.ratios.two_way import two_way

from support import shared

COUNTS = np.array([[12, 3, 0, 7], [4, 15, 6, 2], [1, 5, 22, 9]])
WACHOLDER = {"exposed_cases": 10, "cases": 20, "exposed_controls": 5, "controls": 20, "population": 100_000}


@pytest.mark.parametrize("name", ["vision_women", "vision_men"])
def test_reference_singular_values(name):
    case = next(c for c in shared.reference("tables.json")["cases"] if c["name"] == f"E_square_{name}")[
        "values"
    ]
    result = two_way(jc.datasets.load(name), ["right", "left"], weights="count")
    assert list(result.axes["singular_value"]) == pytest.approx(case["ca_singular_values"])
    assert {"G2": result.g2, "X2": result.x2, "df": result.df} == pytest.approx(case["independence"])


def test_information():
    result = two_way(COUNTS)
    rows, cols = stats.entropy(COUNTS.sum(1)), stats.entropy(COUNTS.sum(0))
    information = rows + cols - stats.entropy(COUNTS.ravel())
    assert result.mutual_information == pytest.approx(information)
    assert list(result.uncertainty) == pytest.approx(information / np.array([rows, cols, (rows + cols) / 2]))
    assert result.p_value == pytest.approx(stats.chi2_contingency(COUNTS).pvalue)


def test_coordinates_rebuild_the_ratios_and_the_distances():
    result = two_way(COUNTS)
    rows, cols = result.row_coordinates, result.column_coordinates
    np.testing.assert_allclose(1 + rows / result.axes["singular_value"] @ cols.T, result.ratios, atol=1e-12)
    shares = COUNTS / COUNTS.sum(1, keepdims=True)
    distance = ((shares[0] - shares[1]) ** 2 / COUNTS.sum(0) * COUNTS.sum()).sum()
    assert ((rows.iloc[0] - rows.iloc[1]) ** 2).sum() == pytest.approx(distance)
    np.testing.assert_allclose(result.plot_correspondence().lines[0].get_xydata(), rows)


def test_totals_empty_rows_and_independence():
    people = jc.datasets.load("wesdr")
    totalled = two_way(pd.crosstab(people["insulin"], people["right"], margins=True))
    assert totalled.x2 == two_way(people, ["insulin", "right"]).x2
    flat = two_way([[10, 20], [0, 0], [30, 60]])
    assert (flat.x2, flat.df, flat.notices[0].kind) == (0, 1, "empty-level")
    assert flat.plot_correspondence().get_xlabel().startswith("Axis 1")
    assert "Mutual information 0.0000" in flat.summary()
    with pytest.raises(jc.DataError, match="two rows"):
        two_way([[1, 2], [0, 0]])
    with pytest.raises(jc.DataError, match="two columns to cross"):
        two_way(jc.datasets.load("students"))


def test_case_control():
    result = case_control(**WACHOLDER)
    assert result.ratio == pytest.approx(1.9996, abs=5e-5)  # (1.12) in R. North's thesis
    assert (result.odds_ratio, result.exposure) == pytest.approx((3, 0.25005))
    shares = confint_proportions_2indep(10, 20, 5, 20, method="score", compare="ratio", correction=False)
    assert [result.lower, result.upper] == pytest.approx([1 / (0.0002 + 0.9998 / r) for r in shares])
    assert case_control(**WACHOLDER, population_cases=10_000).ratio == pytest.approx(0.5 / 0.275)
    assert "1.9996" in result.summary()


@pytest.mark.parametrize(("a", "b"), [(0, 5), (10, 0), (20, 20), (20, 0), (0, 20)])
def test_case_control_with_empty_cells(a, b):
    result = case_control(**WACHOLDER | {"exposed_cases": a, "exposed_controls": b})
    assert 0 <= result.lower <= result.ratio * (1 + 1e-12) and result.ratio <= result.upper * (1 + 1e-12)
    assert result.lower < result.upper <= 5000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"population": 30}, "population has fewer"),
        ({"exposed_cases": 21}, "than were sampled"),
        ({"cases": 20.5}, "cases must be a whole"),
        ({"exposed_cases": 0, "exposed_controls": 0}, "No one"),
    ],
)
def test_case_control_refusals(change, message):
    with pytest.raises(jc.DataError, match=message):
        case_control(**WACHOLDER | change)
