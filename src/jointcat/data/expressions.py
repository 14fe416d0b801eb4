"""Which columns a formula's Python expression reads, and what it takes each for. Nothing is evaluated."""

import ast
import re
from enum import Flag, auto
from keyword import iskeyword
from unicodedata import is_normalized

STAND_IN = re.compile("_column_((?:[0-9a-f]{2})*)_")
TEXT = r"""'[^']*'|"[^"]*\""""
_QUOTED = re.compile(f"`([^`]*)`|{TEXT}")
_NOT_COLUMNS = ("np", "contr", "int", "float", "str", "bool")
_SUMMARIES = re.compile(
    "(nan)?(mean|average|median|mode|quantile|percentile|std|var|a?min|a?max|ptp|sum|prod|cum(sum|prod|min|max))"
    "|rank|sort|argsort|unique|nunique|len|lag|shift|diff|qcut|groupby"
)
_REMEMBERING = ("bs", "cc", "cr", "cs", "scale")
"""The transforms that keep their options, such as knots, from the fit."""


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


def stand_in(name: str) -> str:
    """An identifier for a column. Python would refuse `dose (mg)` and `class`, and respell `µg`."""
    if name.isidentifier() and not iskeyword(name) and is_normalized("NFKC", name):
        return name
    return f"_column_{name.encode(errors='surrogatepass').hex()}_"


def column_name(identifier: str) -> str:
    """The column that an identifier stands for."""
    match = STAND_IN.fullmatch(identifier)
    return bytes.fromhex(match[1]).decode(errors="surrogatepass") if match else identifier


def without_backticks(text: str) -> str:
    """`text` with a stand-in for each name in backticks."""
    return _QUOTED.sub(lambda match: match[0] if match[1] is None else stand_in(match[1]), text)


def with_backticks(text: str) -> str:
    """`text` as the user wrote it."""
    return STAND_IN.sub(lambda match: f"`{column_name(match[0])}`", text)


def syntax_tree(expression: str) -> ast.AST:
    """The tree of an expression, whose names are stand-ins."""
    return ast.parse(without_backticks(expression).strip(), mode="eval")


def uses(expression: str) -> dict[str, Use]:
    """The columns of an expression such as `center(np.log(dose))`."""
    tree = syntax_tree(expression)
    parent = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    local = {n.arg for n in ast.walk(tree) if isinstance(n, ast.arg)}
    local |= {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    whole = any(_calls(n, "C") or isinstance(n, ast.BitAnd | ast.BitOr) for n in ast.walk(tree))
    found: dict[str, Use] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id not in (*local, *_NOT_COLUMNS):
            name = column_name(node.id)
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
    calls = (node.func for node in ast.walk(syntax_tree(expression)) if isinstance(node, ast.Call))
    return {function.id for function in calls if isinstance(function, ast.Name)}


def has_caret_power(expression: str) -> bool:
    """Whether `^` stands beside a number or a column, where R means a power and Python an exclusive or."""
    carets = (
        n
        for n in ast.walk(syntax_tree(expression))
        if isinstance(n, ast.BinOp) and isinstance(n.op, ast.BitXor)
    )
    return any(not isinstance(node.right, ast.Compare) for node in carets)


def summarises(expression: str) -> bool:
    """Whether an expression takes the mean, a quantile or the like of a column, and so mixes rows."""
    return _summarises(syntax_tree(expression))


def _summarises(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return any(map(_summarises, ast.iter_child_nodes(node)))
    if any(_calls(node, name) for name in _REMEMBERING):
        return any(map(_summarises, node.args[:1]))
    name, subject = getattr(node.func, "id", ""), node.args[0] if node.args else None
    if isinstance(node.func, ast.Attribute):
        name, owner = node.func.attr, node.func.value
        if getattr(owner, "attr", "") == "str":
            name = ""  # x.str.len() is of each cell
        elif getattr(owner, "id", "") != "np":
            subject = owner
    # np.max([right, left], axis=0) is of each row.
    across = isinstance(subject, ast.List | ast.Tuple) or any(word.arg == "axis" for word in node.keywords)
    if _SUMMARIES.fullmatch(name) and subject is not None and not across and uses(ast.unparse(subject)):
        return True
    return any(map(_summarises, ast.iter_child_nodes(node)))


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
