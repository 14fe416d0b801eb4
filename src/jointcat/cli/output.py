"""Results to standard output, and notices to standard error."""

import json
import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import click


def show(result: Any, as_json: bool, notices: Iterable[str] = ()) -> None:
    """Print a result that has `summary()` and `to_dict()`."""
    if as_json:
        print_json(result.to_dict())
    else:
        click.echo(result.summary())
    # The summary holds the notices, but whoever redirects it must still see them.
    if as_json or not sys.stdout.isatty():
        for notice in notices:
            click.echo(f"Notice: {notice}", err=True)


def print_json(value: Mapping[str, Any]) -> None:
    """Print one strict JSON object: NaN and infinities become null."""
    click.echo(json.dumps(_plain(value), indent=2, allow_nan=False, default=str))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
