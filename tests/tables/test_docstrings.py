"""The examples in the docstrings of the tables and the scores give what they show."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import jointcat as jc

SOURCE = Path(jc.__file__).parent
FILES = [f for folder in ("tables", "scores") for f in (SOURCE / folder).rglob("*.py")]
NAMES = [
    ".".join(f.relative_to(SOURCE).with_suffix("").parts) for f in FILES if ">>>" in f.read_text("utf-8")
]


@pytest.mark.parametrize("name", sorted(NAMES))
def test_examples(name):
    failed, attempted = doctest.testmod(import_module(f"jointcat.{name}"))
    assert attempted and not failed
