"""The reference values, and the data that may not be bundled, which live beside the checkout."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

import jointcat as jc

TESTS = Path(__file__).resolve().parents[1]
FOLDER = TESTS.parents[1] / "shared"
CASES = TESTS / "cases"
BUNDLED = Path(jc.__file__).parent / "datasets"


def path(name):
    found = FOLDER / name
    if not found.exists():
        reason = f"../shared/{name} is absent; it may not be bundled"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    return found


def data(name):
    file = BUNDLED / name if (BUNDLED / name).exists() else path(f"data/{name}")
    return pd.read_csv(file, keep_default_na=False, na_values=["", "NA"])


def reference(name):
    return json.loads((TESTS / "reference" / name).read_text("utf-8"))
