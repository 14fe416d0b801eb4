"""Which columns a formula's Python expression reads, and what it takes each for. Nothing is evaluated."""

import ast
import re
from enum import Flag, auto

_QUOTED = re.compile(r"""`([^`]*)`|'[^']*'|"[^"]*\"""")
_NOT_COLUMNS = ("np", "contr", "int", "float", "str", "bool")


class Use(Flag):
    """How formulas use a column."""

    BARE = auto()
    """As a term of its own, so that its type decides between a number and a factor."""
    FACTOR = auto()
    """As C(x)."""
    LABEL = auto()
    """Through a method, or beside quoted text: x.astype(float), x == 'left'."""
    NUMBER = auto()
    """In arithmetic or a function."""
    WHOLE = auto()
    """Where whole numbers should stay integers: inside C(...), or with & and |."""


def uses(expression: str) -> dict[str, Use]:
    """The columns of an expression such as `center(np.log(dose))`."""
    tree, quoted = _tree(expression)
    parent = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    local = {n.arg for n in ast.walk(tree) if isinstance(n, ast.arg)}
    local |= {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    whole = any(_calls(n, "C") or isinstance(n, ast.BitAnd | ast.BitOr) for n in ast.walk(tree))
    found: dict[str, Use] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id not in (*local, *_NOT_COLUMNS):
            name = quoted.get(node.id, node.id)
        elif (
            isinstance(node, ast.Call)
            and _calls(node, "Q")
            and node.args
            and isinstance(node.args[0], ast.Constant)
        ):
            name = str(node.args[0].value)
        else:
            continue
        if use := _use(node, parent):
            found[name] = found.get(name, Use(0)) | use | (Use.WHOLE if whole else Use(0))
    return found


def functions(expression: str) -> set[str]:
    """The names that an expression calls."""
    calls = (node.func for node in ast.walk(_tree(expression)[0]) if isinstance(node, ast.Call))
    return {function.id for function in calls if isinstance(function, ast.Name)}


def _tree(expression: str) -> tuple[ast.AST, dict[str, str]]:
    """The syntax tree, and the names in backticks by the identifiers that stand for them."""
    quoted: dict[str, str] = {}

    def identifier(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        quoted[stand_in := f"_quoted_{len(quoted)}"] = match[1]
        return stand_in

    return ast.parse(_QUOTED.sub(identifier, expression).strip(), mode="eval"), quoted


def _use(node: ast.AST, parent: dict[ast.AST, ast.AST]) -> Use | None:
    """None for a name that is no column: a function, or the contrasts of C(x, Sum)."""
    above = parent[node]
    if isinstance(above, ast.Call) and above.func is node:
        return None
    if isinstance(above, ast.Call) and _calls(above, "C"):
        return Use.FACTOR if above.args[0] is node else None
    if isinstance(above, ast.keyword) and _calls(parent[above], "C"):
        return None
    text = (isinstance(n, ast.Constant) and isinstance(n.value, str) for n in ast.walk(above))
    if isinstance(above, ast.Attribute) or (not _calls(node, "Q") and any(text)):
        return Use.LABEL
    return Use.BARE if isinstance(above, ast.Expression) else Use.NUMBER


def _calls(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == name
