"""The mixed likelihood against reference values, sums on grids, differences, and the Gaussian kernels."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import jointcat as jc
from jointcat.estimate.mixed.crossed import Crossed
from tests.support import shared

CASES = shared.reference("mixed.json")["cases"]


@pytest.mark.parametrize("case", CASES, ids=[case["data"] for case in CASES])
def test_reference(case):
    data = shared.data(case["data"])
    data = data.assign(
        **{name: eval(code, {}, dict(data.items())) for name, code in case.get("columns", {}).items()}
    )
    if "stack" in case:
        data = jc.stack(data, case["stack"])
    if case["data"] == "housing.csv":
        # The reference counted the 159 missing responses as level 0.
        data = data.fillna({"y": 0})
    fit = jc.mixed(case["formula"], data, margins=case.get("margins", "cumulative"))
    errors, crossed = fit.with_covariance("model").bse, case.get("crossed")
    assert fit.converged
    assert fit.llf == pytest.approx(case.get("llf", fit.llf), abs=0.5 if crossed else 0.01)
    for name, value in case["params"].items():
        near = max(0.005, 0.005 * abs(value))
        if crossed:
            near = 0.05 * value if name.startswith("sd[") else 0.1 * errors[name]
        assert fit.params[name] == pytest.approx(value, abs=near), name
    for name, value in case.get("model_se", {}).items():
        assert errors[name] == pytest.approx(value, rel=0.02 if crossed else 0.002), name


def rows(levels=3, seed=0, n=240):
    rng = np.random.default_rng(seed)
    a, b, x = np.arange(n) // 6, rng.integers(0, 8, n), rng.normal(size=n)
    eta = x * (0.5 + rng.normal(0, 0.8, n)[a]) + rng.normal(0, 1.5, n)[a] + rng.normal(size=8)[b]
    y = np.digitize(eta + rng.logistic(size=n), [-0.5, 1.5][: levels - 1])
    return pd.DataFrame(
        {"a": a, "b": b, "c": np.arange(n) % 5, "top": a // 4, "half": np.arange(n) // 3, "x": x, "y": y}
    )


@pytest.mark.parametrize(
    ("link", "cdf"),
    [("logit", special.expit), ("probit", special.ndtr), ("cloglog", lambda x: -np.expm1(-np.exp(x)))],
)
def test_a_slope_an_offset_and_thresholds_match_a_sum_on_a_grid(link, cdf):
    data = rows().assign(o=lambda d: d["c"] / 5, g=lambda d: d["a"] % 2)
    fit = jc.mixed("y ~ x + (x | a)", data, link=link, offset="o", thresholds="g")
    p, (u, v) = fit.params, np.reshape(np.meshgrid(*[np.linspace(-6, 6, 49)] * 2), (2, -1))
    r, x = p["correlation[a, x]"], data[["x"]].to_numpy()
    eta = (
        p["x"] * x
        + data[["o"]].to_numpy()
        + p["sd[a]"] * u
        + p["sd[a, x]"] * (r * u + np.sqrt(1 - r * r) * v) * x
    )
    below = [cdf(p[cut] + p[f"{cut}:g"] * data[["g"]].to_numpy() - eta) for cut in ("0|1", "1|2")]
    mu, weight = np.diff([0 * eta, *below, 1 + 0 * eta], axis=0), special.softmax(-(u * u + v * v) / 2)
    joint = mu[data["y"], np.arange(len(data))].reshape(40, 6, -1).prod(1) * weight
    assert fit.llf == pytest.approx(np.log(joint.sum(1)).sum(), abs=0.003)
    assert fit.predict().to_numpy() == pytest.approx((mu @ weight).T, abs=1e-5)
    means = joint @ (p["sd[a]"] * u) / joint.sum(1)
    assert fit.random_effects()["estimate"].to_numpy()[::2] == pytest.approx(means, abs=0.002)


@pytest.mark.parametrize(
    ("terms", "levels", "options"),
    [
        ("(1 | top/a/half)", 2, {}),
        ("(1 | top) + (x || a)", 3, {"link": "cloglog"}),
        ("(1 | a)", 3, {"margins": "nominal", "reference": 1}),
        ("(x | a) + (x | b)", 3, {}),
        ("(1 | a) + (1 | b) + (0 + x | c)", 3, {"link": "probit"}),
        ("(1 | a) + (1 | b)", 2, {"link": "cloglog"}),
    ],
)
def test_derivatives_match_differences(terms, levels, options):
    record = jc.mixed(f"y ~ x + {terms}", rows(levels, n=120), covariance="model", **options)._record
    likelihood, rng = record.likelihood(finer=1), np.random.default_rng(1)
    at, move = (
        record.estimate.theta + rng.uniform(0.1, 0.2, record.n_params),
        rng.normal(size=record.n_params),
    )
    up, down, point = (likelihood.at(at + h * move) for h in (0.003, -0.003, 0))
    assert point.gradient @ move == pytest.approx((up.llf - down.llf) / 0.006, rel=0.002, abs=0.01)
    assert likelihood.information(point) @ move == pytest.approx(
        (down.gradient - up.gradient) / 0.006, rel=0.01, abs=0.05
    )
    assert isinstance(likelihood, Crossed) == ("b)" in terms)


def test_probit_intercepts_are_the_gaussian_associations():
    data = rows()
    mixed = jc.mixed("y ~ x + (1 | top/a)", data, link="probit")
    gaussian = jc.fit("y ~ x", data, cluster="top", group="a", association="gaussian-nested", link="probit")
    assert mixed.llf == pytest.approx(gaussian.llf, abs=0.002)
    assert mixed.predict().to_numpy() == pytest.approx(gaussian.predict().to_numpy(), abs=1e-3)
    assert mixed.variance_partition()["share"].sum() == pytest.approx(gaussian.params["rho_group"], abs=1e-3)
