"""A right-hand side to formulaic's terms, unless those would be another model than the one written.

formulaic sees each column under its `stand_in`, so that no name can be taken for a number, an operator or
another column. `label` and `column_label` give the names back.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from keyword import iskeyword
from threading import RLock
from typing import Any

import numpy as np
from formulaic import SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError, FormulaParsingError
from formulaic.parser import DefaultFormulaParser

from jointcat.data import r_syntax
from jointcat.data.expressions import (
    STAND_IN,
    column_name,
    has_caret_power,
    stand_in,
    with_backticks,
    without_backticks,
)
from jointcat.data.transforms import require_as_named
from jointcat.errors import LimitError, ModelError
from jointcat.io.spelling import NUMBER

_WHOLE_FACTOR = re.compile(rf"(?:^|(?<=:)){STAND_IN.pattern}(?=$|[:\[])")
_BAR_HINT = f" {r_syntax.MIXED} Elsewhere, name clusters with cluster=, not '|'."
# Warning filters are global, and contexts that overlap would restore each other's.
_ONE_AT_A_TIME = RLock()


def parse(terms: str) -> Any:
    """A right-hand side as formulaic's formula."""
    if not isinstance(terms, str):
        raise ModelError(f"Terms must be text, such as 'age + sex', not {terms!r}.")
    return _parsed(terms)


@lru_cache(maxsize=256)
def _parsed(terms: str) -> Any:
    r_syntax.require_terms(terms)
    parser, text = DefaultFormulaParser(), without_backticks(terms.strip().removeprefix("~"))
    with explained(terms):
        tokens = list(parser.get_tokens(text))
        if any(token.kind.value == "operator" and re.search("[|~]", token.token) for token in tokens):
            raise ModelError(f"'{terms}' must be a plain list of terms.{_BAR_HINT}")
        for token in tokens:
            if token.kind.value == "name":
                token.token = stand_in(token.token)
            elif token.kind.value == "python" and has_caret_power(token.token):
                power = with_backticks(token.token).replace(" ^ ", "**")
                raise ModelError(
                    f"Inside a function, a power is written with **. Write {power} in '{terms}'."
                )
            elif token.kind.value == "python":
                require_as_named(token.token)
        tree = parser.get_ast_from_tokens(tokens, context={})
        _require_no_numbers(tree)
        formula = SimpleFormula(list(parser.get_terms_from_ast(tree, context={}).root))
        _require_effect(tree, terms)
    return formula


def _require_no_numbers(node: Any) -> None:
    """Refuse `2:x` and `1/x`, which would be fitted as 2x and as x, both under the name x."""
    if not hasattr(node, "operator"):
        return
    for argument in node.args:
        _require_no_numbers(argument)
    symbol = node.operator.symbol
    if len(node.args) != 2 or symbol in ("**", "^", "-"):
        return
    numbers = [
        side.token for side in node.args if not hasattr(side, "operator") and side.kind.value == "value"
    ]
    wrong = [text for text in numbers if re.fullmatch(NUMBER, text) and (text != "1" or symbol == "/")]
    if not wrong:
        return
    mend = "Put arithmetic inside I()"
    if symbol in (":", "*", "/"):
        sums = [list(map(_arithmetic, _terms(side))) for side in node.args]
        left, right = (own[0] if len(own) == 1 else f"({' + '.join(own)})" for own in sums)
        mend = f"For arithmetic, write I({left} {symbol.replace(':', '*')} {right})"
    raise ModelError(f"In a formula, the number {wrong[-1]} is no term. {mend}.")


def _require_effect(node: Any, terms: str) -> None:
    """Refuse operators that look like arithmetic and do nothing, as in `age**2` and `after - before`."""
    if not hasattr(node, "operator"):
        return
    for argument in node.args:
        _require_effect(argument, terms)
    if len(node.args) != 2:
        return
    symbol = node.operator.symbol
    left, right = ([term for term in _terms(side) if str(term) != "1"] for side in node.args)
    if symbol in ("**", "^") and len(left) == 1:
        x = _arithmetic(left[0])
        raise ModelError(
            f"In a formula, {symbol} crosses terms, so a power of {x} is {x} itself. Write I({x}**{node.args[1]})."
        )
    if symbol in (":", "*") and 1 in (len(left), len(right)):
        ours, theirs = ({factor for term in side for factor in term.factors} for side in (left, right))
        if twice := [written(f) for f in ours & theirs if f.eval_method.value != "literal"]:
            x = min(twice)
            raise ModelError(f"In a formula, {x}{symbol}{x} is {x} itself. For its square, write I({x}**2).")
    if symbol == "-" and right and not any(term in left for term in right):
        x = _arithmetic(right[0])
        difference = f"{_arithmetic(left[-1])} - {x}" if left else f"-{x}"
        raise ModelError(
            f"In a formula, - removes a term, but '{terms}' has no {x} to remove. To subtract, write I({difference})."
        )


def _terms(node: Any) -> list[Any]:
    terms = node.to_terms(context={})
    return list(getattr(terms, "root", terms))


def _arithmetic(term: Any) -> str:
    product = " * ".join(map(written, term.factors))
    return product if len(term.factors) == 1 else f"({product})"


def written(factor: Any) -> str:
    """A factor with the backticks or braces that parsing took off."""
    text, method = str(factor.expr), factor.eval_method.value
    if method == "lookup" and column_name(text) == "1":
        return _bare(text)
    if method == "python" and not _stands_alone(text):
        text = f"{{{text}}}"
    return with_backticks(text)


def _stands_alone(expression: str) -> bool:
    try:
        return [f.expr for term in parse(f"0 + {expression}") for f in term.factors] == [expression]
    except ModelError:
        return False


def label(term: Any) -> str:
    """A term as results name it."""
    factors = [column_label(factor.expr) for factor in term.factors]
    return ":".join(f"`{factor}`" if ":" in factor else factor for factor in factors)


def column_label(name: str) -> str:
    """A column of the design as results name it. Only a name inside an expression has backticks."""
    return with_backticks(_WHOLE_FACTOR.sub(lambda match: _bare(match[0]), name))


def _bare(identifier: str) -> str:
    name = column_name(identifier)
    return "Q('1')" if name == "1" else name  # '1' is the intercept's term


@contextmanager
def explained(terms: str) -> Iterator[None]:
    """formulaic's errors as the library's own."""
    try:
        with _ONE_AT_A_TIME, warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            yield
    except (FormulaicError, DataMismatchWarning, SyntaxError, TypeError, ValueError, LookupError) as error:
        if isinstance(error.__cause__, LimitError):
            raise error.__cause__ from None
        reason = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).split("\n")[0]
        hint = _syntax_hint(terms) if isinstance(error, FormulaParsingError | SyntaxError) else ""
        raise ModelError(with_backticks(f"Cannot use '{terms}': {reason}{hint}")) from error


def _syntax_hint(terms: str) -> str:
    if "|" in terms:
        return _BAR_HINT
    if "%in%" in terms:
        return " For R's %in%, write x.isin([1, 2])."
    if reserved := [word for word in re.findall(r"\( *(\w+)", terms) if iskeyword(word)]:
        return f" Inside a function, put that column in backticks: `{reserved[0]}`."
    return " Put arithmetic inside I(), and a column name with spaces or symbols in `backticks`."
