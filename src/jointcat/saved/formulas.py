"""The formulas that a saved fit may hold: arithmetic on columns, and the known transforms."""

import ast

import numpy as np

from jointcat.data.expressions import syntax_tree, with_backticks
from jointcat.data.parsing import parse
from jointcat.errors import ModelError

_TRANSFORMS = frozenset(
    [
        "C",
        "I",
        "Q",
        "bs",
        "cc",
        "cr",
        "cs",
        "center",
        "scale",
        "standardize",
        "poly",
        "log",
        "log2",
        "log10",
        "exp",
        "exp2",
        "exp10",
        "abs",
        "Treatment",
        "Poly",
        "Sum",
        "Helmert",
        "Diff",
    ]
)
_MEMBERS = {
    "np": {name for name, value in vars(np).items() if isinstance(value, np.ufunc)}
    | {"clip", "digitize", "e", "inf", "isin", "pi", "round", "select", "where"},
    "contr": {"SAS", "diff", "helmert", "poly", "sum", "treatment"},
}
_METHODS = ("abs", "astype", "between", "clip", "isin", "round")
_SYNTAX = (
    ast.Expression, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant, ast.List, ast.Tuple, ast.keyword, ast.Load,
    ast.operator, ast.unaryop, ast.cmpop,
)  # fmt: skip


def require_known_transforms(terms: str) -> None:
    """Refuse a right-hand side that could do more than compute columns. Nothing is evaluated."""
    for factor in (factor for term in parse(terms) for factor in term.factors):
        if factor.eval_method.value == "python":
            require_known(syntax_tree(factor.expr))


def require_known(expression: ast.AST) -> None:
    """The same for one expression."""
    if not _is_known(expression):
        raise ModelError(
            f"A saved fit may use only the known transforms, since loading it must run no code, and "
            f"'{with_backticks(ast.unparse(expression))}' is not among them. Make that term a column of the data."
        )


def _is_known(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id not in _MEMBERS and not node.id.startswith("__")
    if isinstance(node, ast.Attribute):
        return isinstance(node.value, ast.Name) and node.attr in _MEMBERS.get(node.value.id, ())
    if isinstance(node, ast.Call):
        function = node.func
        if isinstance(function, ast.Attribute) and function.attr == "reduce":
            callable_ = isinstance(function.value, ast.Attribute) and _is_known(function.value)
        elif isinstance(function, ast.Attribute):
            callable_ = _is_known(function) or (function.attr in _METHODS and _is_known(function.value))
        else:
            callable_ = isinstance(function, ast.Name) and function.id in _TRANSFORMS
        return callable_ and all(map(_is_known, [*node.args, *node.keywords]))
    return isinstance(node, _SYNTAX) and all(map(_is_known, ast.iter_child_nodes(node)))
