"""Documents as plain Python values, and as strict JSON."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jointcat.render.document import Document
from jointcat.render.phrases import joined


def plain(value: Any) -> Any:
    """Dicts, lists, text and numbers. A frame is a list of rows, or a dict of them if they have labels."""
    if isinstance(value, Document):
        return plain({**value.values, "notices": value.notices})
    if isinstance(value, pd.DataFrame):
        rows = value.to_dict("records")
        return plain(
            rows if isinstance(value.index, pd.RangeIndex) else dict(zip(value.index, rows, strict=True))
        )
    if isinstance(value, Mapping | pd.Series):
        return {joined(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    return str(value) if isinstance(value, str) else value


def write(values: Mapping[str, Any]) -> str:
    """One JSON object, in which NaN and the infinities are null."""
    return json.dumps(_finite(plain(values)), indent=2, allow_nan=False, default=str)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
