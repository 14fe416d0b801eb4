"""Where chi-square fails, a p-value is that of all permutations, or there is none."""

from itertools import permutations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import cochrans_q

import jointcat as jc


def near(p):
    return pytest.approx(p, abs=4 * np.sqrt(p * (1 - p) / 9999) + 1e-4)


def test_sixteen_raters():
    wide = pd.read_csv(Path(__file__).parents[1] / "cases" / "many_raters.csv")
    result = jc.matched(wide, list(wide))
    assert result.models()["p_value"].isna().all()
    assert result.tests()["p_value"]["mantel_haenszel"] == pytest.approx(0.0014, abs=5e-5)


def test_few_discordant_sets():
    wide = pd.DataFrame([[1, 0, 0], [1, 1, 0], [1, 0, 0], [1, 0, 1], [1, 1, 1]])
    every = [
        cochrans_q(np.array(rows)).statistic for rows in product(*map(permutations, wide.to_numpy()[:4]))
    ]
    result = jc.matched(wide, list(wide))
    assert result.tests()["p_value"]["cochran_q"] == near(np.mean(np.array(every) > every[0] - 1e-9))
    assert np.isnan(result.tests()["p_value"]["symmetry_given_quasi_symmetry"])
    assert "permutation" in {notice.kind for notice in result.notices}
    pd.testing.assert_frame_equal(result.tests(), jc.matched(wide[::-1], list(wide)).tests())


def test_few_discordant_pairs():
    result = jc.square([[9, 4, 0], [0, 8, 3], [0, 0, 7]], levels=[1, 2, 3])
    # Only if each of the two groups of pairs all go one way are the statistics this large.
    assert list(result.tests()["p_value"][:2]) == [near(2 / 2**4 * 2 / 2**3)] * 2
    assert np.isnan(result.tests()["p_value"]["bhapkar"])
    assert result.models().query("df > 0")["p_value"].isna().all()
    binary = jc.square([[20, 5], [0, 9]]).tests()["p_value"]
    assert binary[["mcnemar", "bhapkar"]].isna().all()
    assert list(binary[["mcnemar_exact", "bowker", "stuart_maxwell"]]) == pytest.approx([1 / 16] * 3)


def test_a_sparse_two_way_table():
    result = jc.two_way([[39, 1], [0, 1]])
    assert result.p_value == near(stats.hypergeom.sf(0, 41, 2, 1))
    vast = jc.two_way(np.eye(200))
    assert np.isnan(vast.p_value) and "no p-value" in vast.notices[0]
