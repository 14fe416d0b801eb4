"""Imports run one way, and the public names all load."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import jointcat as jc

SOURCE = Path(jc.__file__).parent
TESTS = Path(__file__).parent
LAYERS = [
    (
        "__init__",
        "errors",
        "vocabulary",
        "arrays",
        "arguments",
        "p_values",
        "progress",
        "replicates",
        "threads",
        "tolerances",
    ),
    ("io",),
    ("data", "datasets"),
    ("model",),
    ("estimate",),
    ("inference",),
    ("predict",),
    ("diagnostics",),
    ("render",),
    ("saved",),
    ("results",),
    ("tables", "scores", "planning"),
    ("selection",),
    ("report",),
    ("api",),
    ("cli", "__main__"),
]
RANK = {name: i for i, names in enumerate(LAYERS) for name in names}


def imported_names(file):
    """Every dotted name that a file imports, inside functions and for types too."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def import_graph():
    files = {".".join(f.relative_to(SOURCE).with_suffix("").parts): f for f in SOURCE.rglob("*.py")}
    graph = {}
    for module, file in files.items():
        names = [n.removeprefix("jointcat.") for n in imported_names(file) if n.startswith("jointcat.")]
        graph[module] = {n if n in files else n.rpartition(".")[0] for n in names} & files.keys()
    assert "data.prepare" in graph["api.fit"]
    return graph


def test_a_module_imports_only_from_its_own_layer_and_those_above():
    def rank(module):
        return RANK[module.partition(".")[0]]

    assert [(a, b) for a, used in import_graph().items() for b in used if rank(b) > rank(a)] == []


def test_no_modules_import_each_other_in_a_circle():
    graph = import_graph()
    assert set(TopologicalSorter(graph).static_order()) == graph.keys()


def test_the_tests_mirror_the_source_and_import_no_other_test():
    folders = {file.parent.relative_to(TESTS) for file in TESTS.rglob("test_*.py")}
    assert [folder for folder in folders if not (SOURCE / folder).is_dir()] == []
    used = [name for file in TESTS.rglob("*.py") for name in imported_names(file)]
    assert [name for name in used if any(part.startswith("test_") for part in name.split(".")[:-1])] == []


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
