"""The tables of chapter 2 of North's thesis, to their printed digits."""

from functools import partial

import numpy as np
import pytest

import jointcat as jc

fit_model = partial(jc.fit, covariance="model")


def fitted(name, formula, association="saturated", **options):
    wide = jc.datasets.load(name)
    data = jc.stack(wide, {"y": [c for c in wide if c != "count"]})
    return fit_model(
        formula, data, cluster="cluster", unit="unit", weights="count", association=association, **options
    )


def assert_table(fit, rows):
    """The thesis's errors come from a numerical Hessian, good to about 1%."""
    for name, (estimate, error) in rows.items():
        assert fit.params[name] == pytest.approx(estimate, abs=1.5e-4), name
        assert fit.bse[name] == pytest.approx(error, rel=0.01, abs=5e-5), name


@pytest.mark.parametrize(
    ("formula", "margins", "errors", "tau"),
    [
        ("y ~ 0 + unit", [0.1395, 0.2326], [0.0374, 0.0456], (2.15, 0.5757)),
        ("y ~ 1", [0.1860], [0.0329], (2.0156, 0.5590)),
    ],
)
def test_tables_2_4_and_2_5(formula, margins, errors, tau):
    fit = fitted("bilirubin", formula)
    mu = fit.predict()[1].to_numpy()[: len(margins)]
    assert mu == pytest.approx(margins, abs=5e-5)
    assert fit.bse.to_numpy()[:-1] * mu * (1 - mu) == pytest.approx(errors, abs=5e-5)
    assert_table(fit, {"tau": tau})


def test_table_2_8():
    rows = {"1|2": (-2.1278, 0.0337), "2|3": (-0.2645, 0.0227), "3|4": (1.0212, 0.0257)}
    rows |= {"unit[T.left]": (-0.0539, 0.0158), "tau[2,2]": (2.1522, 0.0305), "tau[3,3]": (2.2547, 0.0347)}
    rows |= {"tau[4,4]": (3.0164, 0.0523), "tau[2,3]": (0.4966, 0.0207), "tau[3,2]": (0.5704, 0.0208)}
    rows |= {"tau[2,4]": (0.1855, 0.0160), "tau[4,2]": (0.1886, 0.0157), "tau[3,4]": (0.4032, 0.0220)}
    assert_table(fitted("vision_women", "y ~ unit"), rows | {"tau[4,3]": (0.4569, 0.0226)})


def test_table_2_10():
    rows = {"1|2": (-2.1124, 0.0328), "2|3": (-0.2505, 0.0215), "3|4": (1.0354, 0.0248)}
    rows |= {"unit[T.left]": (-0.0271, 0.0085), "tau[3,4]": (0.4304, 0.0182), "tau[4,3]": (0.4304, 0.0182)}
    rows |= {"tau[2,4]": (0.1873, 0.0117), "tau[2,3]": (0.5148, 0.0190), "tau[3,2]": (0.5514, 0.0186)}
    rows |= {"tau[2,2]": (2.1528, 0.0305), "tau[3,3]": (2.2544, 0.0347), "tau[4,4]": (3.0166, 0.0523)}
    fit = fitted("vision_women", "y ~ unit", constraints=["tau[3,4] = tau[4,3]", "tau[2, 4]=tau[4, 2]"])
    assert_table(fit, rows)
    assert fit.n_params == 11


def test_table_2_14():
    rows = {
        "1:Intercept": (-0.7502, 0.0496),
        "2:Intercept": (-0.1498, 0.0410),
        "3:Intercept": (-0.2912, 0.0418),
    }
    rows |= {"tau[2,2]": (2.3025, 0.0574), "tau[3,3]": (2.5887, 0.0719), "tau[4,4]": (2.4032, 0.0533)}
    rows |= {"tau[2,3]": (0.6903, 0.0427), "tau[3,2]": (0.6565, 0.0421), "tau[2,4]": (0.2505, 0.0254)}
    rows |= {"tau[4,2]": (0.2826, 0.0260), "tau[3,4]": (0.4626, 0.0337), "tau[4,3]": (0.4309, 0.0328)}
    assert_table(fitted("vision_men", "y ~ 1", margins="nominal", reference=4), rows)


def test_table_2_16():
    rows = {
        "1:Intercept": (-0.7504, 0.0496),
        "2:Intercept": (-0.1499, 0.0410),
        "3:Intercept": (-0.2913, 0.0418),
    }
    rows |= {"tau[2,3]": (0.6734, 0.0359), "tau[2,4]": (0.2669, 0.0204), "tau[3,4]": (0.4465, 0.0278)}
    rows |= {"tau[4,4]": (2.4027, 0.0533), "tau[3,3]": (2.5891, 0.0719), "tau[2,2]": (2.3026, 0.0574)}
    assert_table(
        fitted("vision_men", "y ~ 1", jc.Saturated(symmetric=True), margins="nominal", reference=4), rows
    )


def test_tables_2_20_to_2_22():
    fit = fitted("pathologists", "y ~ unit", "L")
    estimates = [0.2420, 0.1547, -0.6544, -1.1896, 0.1155, -1.5267, 0.1063, 0.5649, 0.0939]
    errors = [0.1780, 0.0916, 0.1750, 0.2100, 0.0990, 0.2337, 0.1012, 0.0473, 0.0204]
    assert_table(fit, dict(zip(fit.params.index, zip(estimates, errors, strict=True), strict=True)))
    classes = fit.class_probabilities().iloc[:7]
    first = [0.9248, 0.9870, 0.6576, 0.4612, 0.9714, 0.3578, 0.9677]
    second = [0.0868, 0.0926, 0.0617, 0.0433, 0.0912, 0.0336, 0.0908]
    assert np.array([classes["class 1", 1], classes["class 2", 1]]) == pytest.approx(
        np.array([first, second]), abs=1e-4
    )
    margins = [0.5602, 0.5979, 0.3983, 0.2794, 0.5884, 0.2168, 0.5862]
    assert fit.predict()[1].to_numpy()[:7] == pytest.approx(margins, abs=1e-4)
