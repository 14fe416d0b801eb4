"""A stratum with one PSU."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jointcat as jc
from jointcat.data.survey import Sampling
from jointcat.inference.survey_degrees import _centring, _traces

from support import shared

DATA = pd.read_csv(shared.CASES / "lonely_psu.csv")
DESIGN = jc.Survey("w", strata="stratum", psu="psu")


@pytest.mark.parametrize(("method", "options"), [(jc.gee, {}), (jc.fit, {"association": "I"})])
def test_it_is_centred_on_the_grand_mean_and_the_summary_says_so(method, options):
    fit = method("y ~ x", DATA, cluster="id", survey=DESIGN, **options)
    # svyglm in R's survey 4.5, with options(survey.lonely.psu = "adjust")
    assert_allclose(fit.params, [0.2261241795, 0.7195187644], rtol=1e-5)
    assert_allclose(fit.bse, [0.3000192284, 0.2282859517], rtol=1e-5)
    assert fit.df["x"] == 6
    assert "stratum 6 of 'stratum' has one PSU, which is centred on the grand mean" in " ".join(
        fit.summary().split()
    )
    paired = method("y ~ x", DATA.query("stratum < 6"), cluster="id", survey=DESIGN, **options)
    assert "lone-psu" not in [notice.kind for notice in paired.notices]


def test_a_total_that_is_not_zero_has_the_variance_of_svytotal():
    totals = (DATA["w"] * DATA["y"]).groupby(DATA["psu"]).sum().to_numpy(float)
    root = Sampling(np.arange(13) // 2, 6, np.ones(13)).centred(totals[None])
    assert np.linalg.norm(root) == pytest.approx(22.2186552)


@pytest.mark.parametrize("stratum", [[0, 0, 1, 1, 1], [0, 1, 1, 2, 3, 3, 3, 4]])
def test_the_degrees_of_freedom_use_the_same_centring(stratum):
    n, rng = len(stratum), np.random.default_rng(0)
    sampling, d, u = Sampling(np.array(stratum), 1, np.ones(n)), rng.random(n), rng.normal(size=(n, 3))
    root = sampling.centred(np.eye(n))
    a = root @ root.T
    assert_allclose(_centring(sampling, u), a @ u)
    assert_allclose(_traces(sampling, d), [np.trace(a * d), np.trace((a * d) @ (a * d))])
