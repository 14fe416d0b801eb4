"""Formulas to design matrices. The only file that touches formulaic."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from keyword import iskeyword
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError, FormulaParsingError
from formulaic.transforms import C

from jointcat.arrays import Array
from jointcat.data.covariates import MAX_COLUMNS, as_fitted, for_fitting
from jointcat.data.expressions import Use, functions, uses
from jointcat.data.whitening import whitening
from jointcat.errors import DataError, LimitError, ModelError, listing

_CHUNK_CELLS = 2**20
_MOST_EXPANDED_ROWS = 2_000_000
_ROWWISE = re.compile(r"(C|I|center|scale|bs|poly|np\.log)\([\w ,=*+/<>-]+\)")


@dataclass(frozen=True)
class Design:
    """How rows become standardised columns, `(raw - centre) @ whiten`.

    Fits work on uncorrelated columns of unit size, so a covariate's scale and origin cannot matter.
    `whiten` is upper triangular: the first k standardised columns span the first k raw ones.
    """

    specs: tuple[Any, ...]
    all_names: tuple[str, ...]
    all_terms: tuple[str, ...]
    kept: Array
    """Positions of the columns that are not aliased."""
    leading: int
    """How many kept columns come from the first of several formulas."""
    centre: Array
    whiten: Array
    aliases: Array
    """(all columns, dropped): combinations that are 0 at every fitted row, and so cannot be estimated."""
    variables: tuple[str, ...]
    kinds: Mapping[str, tuple[Use, Any]]
    """How the formulas use each variable, and the dtype in which they saw it."""
    categories: Mapping[str, list[Any]]
    """The levels of each variable that holds labels or enters as a factor."""

    @property
    def names(self) -> list[str]:
        """The names of the kept columns."""
        return [self.all_names[j] for j in self.kept]

    @property
    def terms(self) -> list[str]:
        """The formula term of each kept column."""
        return [self.all_terms[j] for j in self.kept]

    @property
    def dropped(self) -> list[str]:
        """The aliased columns, but for those that repeat an earlier formula's."""
        return [name for name in self.all_names if name not in self.names]

    @property
    def to_user(self) -> Array:
        """The matrix from coefficients of standardised columns to those of the kept raw columns."""
        matrix = self.whiten.copy()
        if len(matrix):
            matrix[0] -= self.centre @ self.whiten
        return matrix

    def raw(self, frame: pd.DataFrame) -> Array:
        """(rows, all columns) for complete rows."""
        typed = {
            name: as_fitted(frame[name], use, dtype, self.categories.get(name)).array
            for name, (use, dtype) in self.kinds.items()
        }
        return _matrix(self.specs, self.all_names, pd.DataFrame(typed, pd.RangeIndex(len(frame)), copy=False))

    def standardise(self, raw: Array) -> Array:
        """(..., all columns) to (..., kept columns)."""
        kept = raw if len(self.kept) == raw.shape[-1] else raw[..., self.kept]
        result: Array = np.matmul(kept - self.centre, self.whiten, out=np.empty_like(kept, float))
        return result

    def estimable(self, raw: Array) -> Array:
        """Whether the fitted rows determine the linear predictor of each row."""
        result: Array = (np.abs(raw @ self.aliases) <= 1e-7 * (1 + np.abs(raw) @ np.abs(self.aliases))).all(
            -1
        )
        return result


def split_formula(formula: str) -> tuple[str, str]:
    """The response and the right-hand side."""
    pattern = r"((?:`[^`]*`|[^~`])+)~((?:`[^`]*`|[^~`])+)"
    match = re.fullmatch(pattern, formula) if isinstance(formula, str) else None
    response, terms = (side.strip() for side in match.groups()) if match else ("", "")
    if not response or not terms:
        raise ModelError(f"The formula must read 'response ~ terms', such as 'y ~ 1', not {formula!r}.")
    return (response[1:-1] if re.fullmatch(r"`[^`]+`", response) else response), terms


def formula_terms(terms: str) -> list[tuple[str, ...]]:
    """Each term of a right-hand side as its factors, written so that a formula can use them again."""
    return [tuple(map(_written, term.factors)) for term in _parse(terms)]


def formula_variables(terms: str) -> list[str]:
    """The columns that a right-hand side reads."""
    return sorted(_uses([terms]))


def evaluate(expression: str, frame: pd.DataFrame) -> pd.Series:
    """A numeric expression such as `I(level > 10)`, at complete rows."""
    typed = _typed(_uses([expression]), frame, frame)
    with _explained(expression):
        matrix = _parse(f"0 + {expression}").get_model_matrix(typed, na_action="ignore", context={})
    if matrix.shape[1] != 1:
        raise ModelError(f"'{expression}' must be one column. Make it a column of the data first.")
    return matrix.iloc[:, 0].astype(float).set_axis(frame.index).rename(expression)


def build(
    formulas: Sequence[str], frame: pd.DataFrame, weight: Array | None, whole: pd.DataFrame | None = None
) -> tuple[Design, Array]:
    """The design of several right-hand sides side by side, and its raw matrix at the complete rows given.

    `whole` is the frame that those rows were picked from.
    """
    use = _uses(formulas)
    frame = _typed(use, frame, frame if whole is None else whole)
    categories = {
        name: values.cat.categories.tolist()
        if values.dtype == "category"
        else sorted(values.unique().tolist())
        for name, values in frame.items()
        if values.dtype == "category" or use[name] & ~Use.WHOLE in (Use.FACTOR, Use.FACTOR | Use.LABEL)
    }
    _require_narrow(sum(_fewest_columns(term, categories) for t in formulas for term in _parse(t)))
    specs = tuple(_learn(terms, frame, weight) for terms in formulas)
    names = tuple(str(name) for spec in specs for name in spec.column_names)
    terms = tuple(str(row.term) for spec in specs for row in spec.structure for _ in row.columns)
    _require_narrow(len(names))
    raw = _matrix(specs, names, frame)
    _require_rowwise(specs, names, frame, raw)

    kept, centre, whiten, aliases = whitening(raw, weight, intercept=terms[:1] == ("1",))
    leading = int((kept < len(specs[0].column_names)).sum()) if len(specs) > 1 else 0
    kinds = {name: (use[name], frame[name].dtype) for name in frame}
    design = Design(
        specs, names, terms, kept, leading, centre, whiten, aliases, tuple(frame), kinds, categories
    )
    return design, raw


def _uses(formulas: Sequence[str]) -> dict[str, Use]:
    found: dict[str, Use] = {}
    called: set[str] = set()
    for terms in formulas:
        for factor in (factor for term in _parse(terms) for factor in term.factors):
            with _explained(terms):
                for name, use in _factor_uses(factor).items():
                    found[name] = found.get(name, Use(0)) | use
                called |= functions(factor.expr) if factor.eval_method.value == "python" else set()
    if "offset" in called:
        raise ModelError(
            "Give an offset as a column of the data, with offset= (--offset), not in the formula."
        )
    if clash := sorted(found.keys() & (called | {"Intercept"})):
        raise ModelError(f"The formula gives {listing(clash)} another meaning too. Rename that column.")
    return found


def _factor_uses(factor: Any) -> dict[str, Use]:
    method = factor.eval_method.value
    return {factor.expr: Use.BARE} if method == "lookup" else uses(factor.expr) if method == "python" else {}


def _typed(use: Mapping[str, Use], frame: pd.DataFrame, whole: pd.DataFrame) -> pd.DataFrame:
    index = pd.RangeIndex(len(frame))
    typed = {name: for_fitting(frame[name], use[name], whole[name]).set_axis(index) for name in sorted(use)}
    return pd.DataFrame(typed, index, copy=False)


def _fewest_columns(term: Any, categories: Mapping[str, list[Any]]) -> int:
    """A term's width at the least, known before a matrix that may not fit in memory is made."""
    return prod(
        max(len(categories[name]) - 1, 1)
        for factor in term.factors
        for name, use in _factor_uses(factor).items()
        if name in categories and use & (Use.BARE | Use.FACTOR)
    )


def _require_narrow(count: int) -> None:
    if count > MAX_COLUMNS:
        raise LimitError(
            f"The formula makes {count} columns or more, and the limit is {MAX_COLUMNS}. Drop terms or "
            "group the levels of its factors."
        )


def _learn(terms: str, frame: pd.DataFrame, weight: Array | None) -> Any:
    """The levels, centres and knots of a right-hand side, as formulaic's model spec."""
    parsed = _parse(terms)

    def spec_at(rows: pd.DataFrame) -> Any:
        with _explained(terms):
            return parsed.get_model_matrix(
                rows, na_action="ignore", output="numpy", context=context
            ).model_spec

    def limited(data: Any, contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True) -> Any:
        """C() of an expression, whose levels cannot be counted beforehand."""
        _require_narrow(pd.Series(data).nunique() - 1)
        return C(data, contrasts, levels=levels, spans_intercept=spans_intercept)

    context = {"C": limited}

    if all(factor.eval_method.value != "python" for term in parsed for factor in term.factors):
        return spec_at(frame.iloc[:1].copy())  # dtypes say all
    spec = spec_at(frame)
    if weight is None or not spec.transform_state:
        return spec
    # Centres and knots must be those of the rows that the frequencies stand for.
    times = np.ceil(weight * min(1, _MOST_EXPANDED_ROWS / weight.sum())).astype(int)
    return spec_at(frame.take(np.repeat(np.arange(len(frame)), times)).reset_index(drop=True))


def _matrix(specs: Sequence[Any], names: Sequence[str], frame: pd.DataFrame) -> Array:
    """The specs' columns side by side, a chunk at a time: formulaic holds three copies of what it makes."""
    raw = np.empty((len(frame), len(names)), order="F")
    step = _CHUNK_CELLS // max(len(names), 1)
    for start in range(0, len(frame), step):
        rows, first = frame.iloc[start : start + step], 0
        for spec in specs:
            width = len(spec.column_names)
            _write(spec, rows, raw[start : start + step, first : first + width])
            first += width
        if not (finite := np.isfinite(raw[start : start + step])).all():
            row, j = np.argwhere(~finite)[0]
            raise DataError(
                f"The term '{names[j]}' is {raw[start + row, j]} where {rows.iloc[row].to_dict()}. "
                "Correct the value, or change the transformation."
            )
    return raw


def _write(spec: Any, rows: pd.DataFrame, out: Array) -> None:
    factors = [term.factors for term in spec.formula]
    plain = [
        1.0 if f.eval_method.value == "literal" else rows[f.expr].to_numpy()
        for f, *others in factors
        if not others
        and (
            f.eval_method.value == "literal"
            or (f.eval_method.value == "lookup" and rows[f.expr].dtype == float)
        )
    ]
    if len(plain) == len(factors) == out.shape[1]:
        # Numbers as they stand: formulaic's copies would take half the time of preparing large data.
        for j, values in enumerate(plain):
            out[:, j] = values
        return
    with _explained(str(spec.formula)):
        # A copy, since formulaic's cycles of references would keep the whole frame alive through a view.
        out[:] = np.asarray(spec.get_model_matrix(rows.reset_index(drop=True).copy(), context={}), float)


def _require_rowwise(specs: Sequence[Any], names: Sequence[str], frame: pd.DataFrame, raw: Array) -> None:
    """Refuse terms such as I(x - x.mean()), which would mean something else in each prediction."""
    terms = [row.term for spec in specs for row in spec.structure for _ in row.columns]
    suspects = {
        str(term): j
        for j, term in enumerate(terms)
        if any(f.eval_method.value == "python" and not _ROWWISE.fullmatch(f.expr) for f in term.factors)
    }
    for row in {int(extreme(raw[:, j])) for j in suspects.values() for extreme in (np.argmin, np.argmax)}:
        try:
            alone = _matrix(specs, names, frame.iloc[[row]])[0]
        except DataError:
            alone = np.full(len(names), np.nan)
        differs = ~np.isclose(alone, raw[row], 1e-9, 1e-12)
        if found := [term for term, j in suspects.items() if differs[j]]:
            raise ModelError(
                f"The value of {listing(found)} at one row depends on the other rows, so the fit could not "
                "predict. Use center(x) or scale(x), or make it a column of the data first."
            )


def _written(factor: Any) -> str:
    """A factor with the backticks or braces that parsing took off."""
    text, method = str(factor.expr), factor.eval_method.value
    if method == "lookup":
        return text if text.isidentifier() else f"`{text}`"
    try:
        whole = [f.expr for term in _parse(f"0 + {text}") for f in term.factors] == [text]
    except ModelError:
        whole = False
    return text if whole or method == "literal" else f"{{{text}}}"


@lru_cache(maxsize=256)
def _parse(terms: str) -> Any:
    with _explained(terms):
        parsed = Formula(terms.strip().removeprefix("~"))
    if not isinstance(parsed, SimpleFormula):
        raise ModelError(f"'{terms}' must be a plain list of terms. Name clusters with cluster=, not '|'.")
    return parsed


def _syntax_hint(terms: str) -> str:
    if "|" in terms:
        return " Name clusters with cluster=, not '|'."
    if reserved := [word for word in re.findall(r"\([ `]*(\w+)", terms) if iskeyword(word)]:
        return f" Inside a function, write that column as Q('{reserved[0]}')."
    return " Put a column name with spaces or symbols in `backticks`."


@contextmanager
def _explained(terms: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            yield
    except (FormulaicError, DataMismatchWarning, SyntaxError, TypeError, ValueError, LookupError) as error:
        if isinstance(error.__cause__, LimitError):
            raise error.__cause__ from None
        reason = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).split("\n")[0]
        hint = _syntax_hint(terms) if isinstance(error, FormulaParsingError | SyntaxError) else ""
        raise ModelError(f"Cannot use '{terms}': {reason}{hint}") from error
