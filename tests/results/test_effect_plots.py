"""The plots show the tables' numbers, and labels stay text."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jointcat as jc

from support.effects_data import clusters

DATA = clusters().replace({"arm": {"b": r"$\b$", "c": "<script>"}})


@pytest.fixture(scope="module")
def fit():
    return jc.fit("grade ~ arm * sex + dose", DATA, cluster="id", association="I")


def test_coefficients(fit):
    ax = fit.plot_coefficients(odds_ratios=True)
    ax.figure.draw_without_rendering()
    assert_allclose(ax.lines[0].get_xdata(), np.exp(fit.params[2:]))
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], np.exp(fit.conf_int()[2:]))


def test_curves(fit):
    ax = plt.subplots()[1]
    assert fit.plot_probabilities("dose", by="sex", at={"arm": "a"}, ax=ax) is ax
    x, y = ax.lines[5].get_data()
    assert ax.lines[5].get_label() == "Sex m, grade = 2"
    assert (x[0], x[-1]) == (DATA["dose"].min(), DATA["dose"].max())
    assert_allclose(y, fit.predict(DATA[: len(x)].assign(dose=x, sex="m", arm="a"))[2])


def test_interaction(fit):
    ax = fit.plot_interaction("sex", by="arm", level=1, cumulative=True)
    ax.figure.draw_without_rendering()
    table = fit.marginal_probabilities(["arm", "sex"], level=1, cumulative=True)
    assert_allclose(np.ravel([line.get_ydata() for line in ax.lines]), table["estimate"])
    assert "Probability of grade ≥ 1" in ax.get_ylabel()


def test_observed_shares_stand_beside_the_fit_and_unordered_levels_are_not_joined(fit):
    ax = fit.plot_interaction("sex", level=1, cumulative=True)
    observed = (DATA["grade"] >= 1).groupby(DATA["sex"]).mean()
    assert_allclose(ax.collections[-1].get_offsets()[:, 1], observed)
    assert ax.lines[0].get_linestyle() == "None"
    coded = jc.gee("y ~ C(site)", DATA.assign(site=DATA["id"] % 3), cluster="id")
    assert coded.plot_interaction("site").lines[0].get_linestyle() == "None"
    assert fit.plot_coefficients(odds_ratios=True).get_xscale() == "log"


def test_value_labels_of_a_stata_file_are_no_order(tmp_path):
    labels = {"race": {0: "White", 1: "Black", 2: "Asian"}}
    DATA[["id", "y"]].assign(race=DATA["id"] % 3).to_stata(tmp_path / "a.dta", value_labels=labels)
    fit = jc.gee("y ~ race", jc.read(tmp_path / "a.dta"), cluster="id")
    assert fit.plot_interaction("race").lines[0].get_linestyle() == "None"


def test_refusals(fit):
    with pytest.raises(jc.ModelError, match="lines"):
        fit.plot_interaction("sex", by="dose", at={"dose": range(1, 20)})
    with pytest.raises(jc.ModelError, match="no covariate"):
        jc.gee("y ~ 1", DATA, cluster="id").plot_coefficients()
    assert not plt.get_fignums()


def test_html_is_escaped(fit):
    html = fit._repr_html_()
    assert "<table" in html and "&lt;script&gt;" in html and "<script>" not in html
    assert f"{fit.params['dose']:.4f}" in html
