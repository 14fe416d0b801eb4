"""Keeping the rows that meet a condition."""

import ast
from collections.abc import Callable, Iterator

import pandas as pd

from jointcat.arrays import Array
from jointcat.data.expressions import (
    column_name,
    stand_in,
    syntax_tree,
    uses,
    with_backticks,
    without_backticks,
)
from jointcat.data.frames import columns
from jointcat.errors import DataError, listing

_SYNTAX = (
    "Write a condition such as \"visit > 0 and arm == 'active'\": == for equal, text in quotes, and a column "
    "name with spaces or symbols in `backticks`."
)
_WORDS: dict[object, str] = {
    **dict.fromkeys([ast.And, ast.BitAnd], " and "), **dict.fromkeys([ast.Or, ast.BitOr], " or "),
    **dict.fromkeys([ast.In, "isin"], " is one of "), ast.NotIn: " is none of ", ast.NotEq: " is not ",
    ast.Gt: " is above ", ast.GtE: " is at least ", ast.Lt: " is below ", ast.LtE: " is at most ",
    "isna": " is missing", "notna": " is known",
}  # fmt: skip


def meeting(frame: pd.DataFrame, condition: str) -> Array:
    """Which rows meet a condition, written as for `DataFrame.query`."""
    try:
        values = columns(frame, uses(condition))
    except SyntaxError as error:
        raise DataError(f'Cannot use --where "{condition}". {_SYNTAX}') from error
    except DataError as error:
        raise DataError(f'Cannot use --where "{condition}". {error} Text needs quotes.') from error
    for name, constant in _comparisons(syntax_tree(condition)):
        if name in values:
            _require_possible(values[name], constant)
    try:
        met = values.rename(columns=stand_in).eval(
            without_backticks(condition).strip(), engine="python", local_dict={}, global_dict={}
        )
    except (
        AttributeError,
        LookupError,
        NameError,
        NotImplementedError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise DataError(
            f'Cannot use --where "{condition}": {with_backticks(str(error))}. {_SYNTAX}'
        ) from error
    if not isinstance(met, pd.Series) or pd.api.types.infer_dtype(met) != "boolean":
        raise DataError(f'--where "{condition}" is not true or false at each row. {_SYNTAX}')
    result: Array = met.astype("boolean").to_numpy(bool, na_value=False)
    return result


def in_words(condition: str, name: Callable[[str], str]) -> str:
    """Such as "age is above 50 and arm is A", with each column under its `name`."""

    def said(node: ast.AST) -> str:
        match node:
            case ast.Expression(body) | ast.Expr(body) | ast.Module([body]):
                return said(body)
            case ast.BoolOp(op, parts):
                return _WORDS[type(op)].join(map(bracketed, parts))
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as op, right):
                return _WORDS[type(op)].join(map(bracketed, [left, right]))
            case ast.Compare(left, ops, others):
                pairs = zip([left, *others], ops, others, strict=False)
                return " and ".join(said(a) + _WORDS.get(type(op), " is ") + said(b) for a, op, b in pairs)
            case ast.UnaryOp(ast.Not() | ast.Invert(), inner):
                return f"it is not so that {bracketed(inner)}"
            case ast.Call(ast.Attribute(value, method), arguments) if method in _WORDS:
                return said(value) + _WORDS[method] + ", ".join(map(said, arguments))
            case ast.List(items) | ast.Tuple(items):
                return ", ".join(map(said, items))
            case ast.Name(text):
                return name(column_name(text))
            case ast.Constant(value):
                return str(value)
        return with_backticks(ast.unparse(node)).replace("`", "")

    def bracketed(node: ast.AST) -> str:
        return f"({said(node)})" if isinstance(node, ast.BoolOp | ast.BinOp) else said(node)

    return said(syntax_tree(condition))


def _comparisons(tree: ast.AST) -> Iterator[tuple[str, object]]:
    """Each column, with each constant that it is tested to be or not to be."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            sides = [node.left, node.comparators[0]]
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "isin":
            sides = [node.func.value, *node.args]
        else:
            continue
        constants = [
            n.value for side in sides for n in getattr(side, "elts", [side]) if isinstance(n, ast.Constant)
        ]
        for name in (column_name(side.id) for side in sides if isinstance(side, ast.Name)):
            yield from ((name, constant) for constant in constants)


def _require_possible(values: pd.Series, constant: object) -> None:
    """A slip in `arm != 'Placebo'` would keep every row."""
    if constant is None or constant == "":
        raise DataError(
            f"In --where, test for missing values with {values.name}.isna() or {values.name}.notna()."
        )
    if values.dtype.kind in "biuf":
        if isinstance(constant, str):
            raise DataError(
                f"The column '{values.name}' holds no text, so --where needs {constant} without quotes."
            )
    elif values.dtype.kind not in "mM":
        labels = list(values.cat.categories if values.dtype == "category" else values.dropna().unique())
        if constant not in labels:
            raise DataError(
                f"--where compares '{values.name}' with {constant!r}, which it never is. It has {listing(labels)}."
            )
