"""Each function that a formula offers does what its name says."""

import numpy as np
import pandas as pd
import patsy
import pytest
from formulaic.transforms import TRANSFORMS
from numpy.testing import assert_allclose

import jointcat as jc
from jointcat.data.design import build

X = np.random.default_rng(0).uniform(1, 4, 30)
FRAME = pd.DataFrame({"x": X, "g": list("abcd") * 7 + ["a", "b"], "p": X > 2, "q": X < 3})
POWERS = np.linalg.qr(np.vander(X, 3, increasing=True))
BY_HAND = {
    "log(x)": np.log(X),
    "log2(x)": np.log(X) / np.log(2),
    "log10(x)": np.log(X) / np.log(10),
    "exp(x)": np.e**X,
    "exp2(x)": 2**X,
    "exp10(x)": 10**X,
    "np.sqrt(x)": X**0.5,
    "I(x)": X,
    "Q('x')": X,
    "center(x)": X - X.mean(),
    "scale(x)": (X - X.mean()) / X.std(ddof=1),
    "standardize(x)": (X - X.mean()) / X.std(),
    "poly(x, 2)": (POWERS[0] * np.sign(np.diag(POWERS[1])))[:, 1:],
    "poly(x, 2, raw=True)": np.c_[X, X**2],
    "I(1 * (x > 2) + (x < 3))": np.where((X > 2) & (X < 3), 2, 1),
    "I(~p & q)": X <= 2,
    "I(((x > 2) & (x < 3)) == 0)": (X <= 2) | (X >= 3),
    "I((p == 0) | q)": X < 3,
}
IN_PATSY = {
    **{term: term for term in ("bs(x, df=5)", "bs(x, knots=[3, 2])", "cr(x, df=4)", "cc(x, df=4)")},
    **{f"C(g, {name})": f"C(g, {name})" for name in ("Treatment('c')", "Sum", "Helmert", "Diff", "Poly")},
    "cs(x, df=4)": "cr(x, df=4)",
    "C(g, contr.SAS)": "C(g, Treatment('d'))",
}
REFUSED = {
    "lag(x)": "whatever its cluster",
    "I(x > 2 & p)": "before the comparison",
    "I((x < 3) | x > 2)": "before the comparison",
    "I(np.logical_and(p, q) + (x > 2))": "is logic",
    "hashed(g, levels=3)": "merges levels",
    "standardize(x, center=False)": "root mean square",
    "exp(x, x)": "would ignore x",
    "poly(x, 0)": "degree of 1 or more",
    "I((x > 2) + (x < 3))": r"1 \* \(x > 2\) \+ \(x < 3\)",
    "I(-(x > 2))": "means 'not'",
    "I(~p | q)": "x == 0",
    "I(~p & ~q)": "x == 0",
    "x + 2": "number 2 is no term",
    "3:g": "number 3 is no term",
}


@pytest.mark.parametrize("term", [*BY_HAND, *IN_PATSY])
def test_a_transform_gives_its_values_in_the_fit_and_at_new_rows(term):
    expected = BY_HAND[term] if term in BY_HAND else np.asarray(patsy.dmatrix(IN_PATSY[term], FRAME))[:, 1:]
    design, raw = build([term], FRAME, None)
    assert_allclose(raw[:, 1:], expected.reshape(len(X), -1), atol=1e-10)
    assert_allclose(design.raw(FRAME[5:8]), raw[5:8], atol=1e-10)


@pytest.mark.parametrize("term", REFUSED)
def test_one_that_would_not_is_refused(term):
    with pytest.raises(jc.ModelError, match=REFUSED[term]):
        build([term], FRAME, None)


def test_raw_powers_are_numbered_by_their_degree():
    assert [name[-3:] for name in build(["poly(x, 2, raw=True)"], FRAME, None)[0].names[1:]] == ["[1]", "[2]"]


def test_no_transform_of_formulaic_is_unchecked():
    written = " ".join([*BY_HAND, *IN_PATSY, *REFUSED])
    assert set(TRANSFORMS) <= set("".join(c if c.isalnum() else " " for c in written).split())
