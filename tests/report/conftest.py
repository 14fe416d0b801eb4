"""An analysis whose every label is awkward, and its page."""

import numpy as np
import pandas as pd
import pytest

import jointcat as jc

from support.report_page import GROUPS, LEVELS, TITLE, UNITS


@pytest.fixture(scope="package")
def analysis():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, (150, 2)) + rng.integers(0, 3, (150, 1))
    data = pd.DataFrame({"id": np.arange(300) // 2, "y": np.array(LEVELS)[y.ravel()], "side": UNITS * 150})
    data = data.assign(**{"@g": rng.choice(GROUPS, 300), "-$a$": rng.normal(size=300)})
    keys = {"cluster": "id", "unit": "side", "levels": LEVELS}
    return jc.analyze("y ~ `@g` + `-$a$`", data, associations="odds-ratio", title=TITLE, **keys)


@pytest.fixture(scope="package")
def written(analysis, tmp_path_factory):
    file = tmp_path_factory.mktemp("page") / "report.html"
    analysis.to_html(file)
    return file
