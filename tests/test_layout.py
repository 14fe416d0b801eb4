"""Imports run one way, and the public names all load."""

import ast
import subprocess
import sys
from pathlib import Path

import jointcat as jc

SOURCE = Path(jc.__file__).parent
LAYERS = [
    ("arrays", "errors"),
    ("progress", "plotting"),
    ("replicates", "datasets"),
    ("data",),
    ("margins",),
    ("association",),
    ("estimate",),
    ("results",),
    ("fitting", "estimating", "sampling", "simulating"),
    ("tables", "scores"),
    ("analysis",),
    ("report",),
    ("analyzing",),
    ("cli", "__main__"),
]
RANK = {name: i for i, names in enumerate(LAYERS) for name in names}


def test_a_module_imports_only_from_its_left():
    wrong = []
    for file in SOURCE.rglob("*.py"):
        own = file.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jointcat."):
                wrong += [(file.name, node.module)] * (RANK[node.module.split(".")[1]] > RANK[own])
    assert wrong == []


def test_every_public_name_loads_and_is_documented():
    manual = "".join(page.read_text("utf-8") for page in (SOURCE.parents[1] / "docs").glob("*.md"))
    assert [name for name in jc.__all__ if not getattr(jc, name).__doc__ or name not in manual] == []


def test_help_needs_neither_pandas_nor_scipy():
    program = (
        "import sys; from jointcat.cli import jointcat\n"
        "for words in [[], *([name] for name in jointcat.commands)]:\n"
        "    jointcat([*words, '--help'], standalone_mode=False)\n"
        "assert not {'pandas', 'scipy', 'numpy', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "analyze" in done.stdout
