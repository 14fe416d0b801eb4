"""The reference values and the data that may not be bundled, which live beside the checkout."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(__file__).resolve().parents[3] / "shared"


def path(name):
    found = FOLDER / name
    if not found.exists():
        reason = f"../shared/{name} is absent; it may not be bundled"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason, allow_module_level=True)
    return found


def data(name):
    return pd.read_csv(path(f"data/{name}"), keep_default_na=False, na_values=["", "NA"])


def reference(name):
    return json.loads(path(f"reference/{name}").read_text())
