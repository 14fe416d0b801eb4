"""Functions and operators of a formula that would not do what their names say: mended, or refused."""

import ast
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from formulaic.transforms import basis_spline, poly, stateful_transform

from jointcat.data.expressions import syntax_tree, with_backticks
from jointcat.errors import ModelError

_REFUSED = {
    "lag": "takes the row above, whatever its cluster. Make that column first, with groupby(...).shift()",
    "hashed": "merges levels at random. Write C(x)",
}
_TESTS = (
    "isin",
    "between",
    "isna",
    "notna",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "startswith",
    "endswith",
    "contains",
    "logical_and",
    "logical_or",
    "logical_not",
    "isnan",
)


def _bs(
    x: Any,
    df: int | None = None,
    knots: Iterable[float] | None = None,
    *args: Any,
    _state: Any,
    **options: Any,
) -> Any:
    """Knots out of order would give functions that are no splines."""
    return basis_spline(x, df, None if knots is None else sorted(knots), *args, _state=_state, **options)


def _poly(x: Any, degree: int = 1, raw: bool = False, *, _state: Any) -> Any:
    """Each column is numbered by its degree. formulaic numbers raw powers from 0."""
    if degree < 1 or not isinstance(raw, bool):
        raise ValueError("poly takes one column and a degree of 1 or more, as in poly(x, 2)")
    return {k: np.power(x, k) for k in range(1, degree + 1)} if raw else poly(x, degree, _state=_state)


MENDED = {
    "exp10": lambda x: np.power(10.0, x),
    "bs": stateful_transform(_bs),
    "poly": stateful_transform(_poly),
}
"""What a formula sees in place of formulaic's own."""


def require_as_named(expression: str) -> None:
    """Refuse an expression that would compute something else than it reads as."""
    for parent in ast.walk(syntax_tree(expression)):
        for node in ast.iter_child_nodes(parent):
            fault = _call_fault(node) if isinstance(node, ast.Call) else _operator_fault(node, parent)
            if fault:
                raise ModelError(with_backticks(f"In a formula, {ast.unparse(node)} {fault}."))


def _call_fault(call: ast.Call) -> str | None:
    name, given = ast.unparse(call.func), [ast.unparse(argument) for argument in call.args]
    options = {word.arg: ast.unparse(word.value) for word in call.keywords}
    function = vars(np).get(name.removeprefix("np."))
    if function is np.log and (base := options.get("base") or "".join(given[1:2])) and given:
        return f"takes no base. Write I(log({given[0]}) / log({base}))"
    if isinstance(function, np.ufunc) and len(given) > function.nin:
        # NumPy takes the next argument for the place to write its result.
        nested = f". Write {name}.reduce([{', '.join(given)}])" if function.nin == 2 else ""
        return f"would ignore {given[function.nin]}{nested}"
    if name == "standardize":
        options |= dict(zip(("center", "rescale"), given[1:], strict=False))
        if options.get("center", "True") != "True" and options.get("rescale", "True") == "True":
            return "would divide by a root mean square, and not the standard deviation. Write the divisor as a number"
    return _REFUSED.get(name)


def _operator_fault(node: ast.AST, parent: ast.AST) -> str | None:
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right) if _is_test(left) and _is_test(right):
            sign = "+" if isinstance(node.op, ast.Add) else "-"
            mend = f"1 * ({ast.unparse(left)}) {sign} ({ast.unparse(right)})"
            return f"is logic, in which True + True is True. To count, write {mend}"
        case ast.UnaryOp(ast.USub(), operand) if _is_test(operand):
            return f"means 'not'. For its negative, write -1 * ({ast.unparse(operand)})"
        case ast.Compare(left, _, rest) if any(map(_joins_columns, [left, *rest])):
            # Python writes no brackets that it does not need, so the text is as R would read it.
            mend = " ".join(
                part if part in "&|" else f"({part})" for part in re.split(r" ([&|]) ", ast.unparse(node))
            )
            return f"would take & and | before the comparison. Put each condition in brackets: {mend}"
    masked = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.BitAnd)
    if _is_complement(node) and not masked:
        return "would be -1 or -2, as ~ turns the bits of a number. For 'not x', write (x == 0)"
    return None


def _joins_columns(node: ast.AST) -> bool:
    """Whether & or | has a side that may be half of a condition. The mask of `flags & 4` is none."""
    if not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.BitAnd | ast.BitOr):
        return False
    return not isinstance(node.right, ast.Constant) and not (_is_test(node.left) and _is_test(node.right))


def _is_test(node: ast.AST) -> bool:
    """Whether an expression is surely true or false. Columns of booleans enter as numbers."""
    match node:
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr() | ast.BitXor() | ast.Mult(), right):
            return _is_test(left) and _is_test(right)
        case ast.UnaryOp(ast.Invert(), inner) | ast.Call(ast.Name("I"), [inner]):
            return _is_test(inner)
        case ast.Call(ast.Attribute(attr=method)):
            return method in _TESTS
    return isinstance(node, ast.Compare)


def _is_complement(node: ast.AST) -> bool:
    """Whether ~ of a column leaves an expression negative. In `~a & b`, b clears the sign."""
    match node:
        case ast.BinOp(left, ast.BitAnd(), right):
            return _is_complement(left) and _is_complement(right)
        case ast.UnaryOp(ast.Invert(), inner):
            return isinstance(inner, ast.Name) or (isinstance(inner, ast.BinOp) and not _is_test(inner))
    return False
