"""Formulas to design matrices."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import C

from jointcat import tolerances as tol
from jointcat.arrays import Array
from jointcat.data import r_syntax
from jointcat.data.covariates import MAX_COLUMNS, as_fitted, for_fitting
from jointcat.data.expressions import Use, column_name, functions, stand_in, summarises, uses
from jointcat.data.parsing import column_label, explained, label, parse, written
from jointcat.data.transforms import MENDED
from jointcat.data.whitening import whitening
from jointcat.errors import DataError, LimitError, ModelError, listing
from jointcat.io.names import Name
from jointcat.io.spelling import MISSING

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
        """(rows, all columns) to (rows, kept columns)."""
        kept = raw if len(self.kept) == raw.shape[-1] else raw[..., self.kept]
        result: Array = (self.whiten.T @ (kept - self.centre).T).T
        return result

    def estimable(self, raw: Array) -> Array:
        """Whether the fitted rows determine the linear predictor of each row."""
        rounding = tol.IMPRECISE * (1 + np.abs(raw) @ np.abs(self.aliases))
        result: Array = (np.abs(raw @ self.aliases) <= rounding).all(-1)
        return result


def split_formula(formula: str) -> tuple[str, str]:
    """The response and the right-hand side."""
    pattern = r"((?:`[^`]*`|[^~`])+)~((?:`[^`]*`|[^~`])+)"
    match = re.fullmatch(pattern, formula) if isinstance(formula, str) else None
    response, terms = (side.strip() for side in match.groups()) if match else ("", "")
    if not response or not terms:
        raise ModelError(f"The formula must read 'response ~ terms', such as 'y ~ 1', not {formula!r}.")
    r_syntax.require_response(response, terms)
    return (response[1:-1] if re.fullmatch(r"`[^`]+`", response) else response), terms


def formula_terms(terms: str) -> list[tuple[str, ...]]:
    """Each term of a right-hand side as its factors, written so that a formula can use them again."""
    return [tuple(map(written, term.factors)) for term in parse(terms)]


def formula_variables(terms: str) -> list[str]:
    """The columns that a right-hand side reads.

    Where an expression has several names, one may be meant as a constant, so each must be spelt exactly.
    """
    names = sorted(_uses([terms]))
    by_factor = [_factor_uses(factor) for term in parse(terms) for factor in term.factors]
    exact = {name for own in by_factor if len(own) > 1 for name in own}
    return [Name(name, exact=True) if name in exact else name for name in names]


def evaluate(expression: str, frame: pd.DataFrame) -> pd.Series:
    """A numeric expression such as `I(level > 10)`, at complete rows."""
    typed = _typed(_uses([expression]), frame, frame)
    with explained(expression):
        matrix = parse(f"0 + {expression}").get_model_matrix(
            _with_stand_ins(typed), na_action="ignore", context=MENDED
        )
    if matrix.shape[1] != 1:
        raise ModelError(f"'{expression}' must be one column. Make it a column of the data first.")
    return matrix.iloc[:, 0].astype(float).set_axis(frame.index).rename(expression)


def _precedence(specs: Sequence[Any]) -> Array:
    """The columns, with wider terms before narrower ones of their degree.

    A term that a factor's dummies determine is then dropped, wherever it stands. To drop a dummy instead would
    report the difference of two of the factor's levels under the other term's name.
    """
    ranks = [
        (i, row.term.degree, -len(row.columns))
        for i, spec in enumerate(specs)
        for row in spec.structure
        for _ in row.columns
    ]
    return np.array(sorted(range(len(ranks)), key=ranks.__getitem__), int)


def build(
    formulas: Sequence[str], frame: pd.DataFrame, weight: Array | None, whole: pd.DataFrame | None = None
) -> tuple[Design, Array]:
    """The design of several right-hand sides side by side, and its raw matrix at the complete rows given.

    `whole` is the frame that those rows were picked from.
    """
    use = _uses(formulas)
    frame = _typed(use, frame, frame if whole is None else whole)
    categories = {}
    for name, values in frame.items():
        if values.dtype == "category":
            categories[name] = values.cat.categories.tolist()
        elif Use.FACTOR in use[name] and not use[name] & (Use.BARE | Use.NUMBER):
            categories[name] = sorted(values.unique().tolist())
    _require_narrow(sum(_fewest_columns(term, categories) for t in formulas for term in parse(t)))
    specs = tuple(_learn(terms, frame, weight) for terms in formulas)
    names = tuple(column_label(name) for spec in specs for name in spec.column_names)
    terms = tuple(label(row.term) for spec in specs for row in spec.structure for _ in row.columns)
    _require_narrow(len(names))
    raw = _matrix(specs, names, frame)
    _require_rowwise(specs, names, frame, raw)

    kept, centre, whiten, aliases = whitening(
        raw, weight, intercept=terms[:1] == ("1",), order=_precedence(specs)
    )
    leading = int((kept < len(specs[0].column_names)).sum()) if len(specs) > 1 else 0
    kinds = {name: (use[name], frame[name].dtype) for name in frame}
    # New rows may hold a level such as 'NA' as text.
    named = {
        name: Name(name, labels=own) for name, own in categories.items() if any(v in MISSING for v in own)
    }
    variables = tuple(named.get(name, name) for name in frame)
    categories = {named.get(name, name): own for name, own in categories.items()}
    design = Design(specs, names, terms, kept, leading, centre, whiten, aliases, variables, kinds, categories)
    return design, raw


def _uses(formulas: Sequence[str]) -> dict[str, Use]:
    found: dict[str, Use] = {}
    called: set[str] = set()
    for terms in formulas:
        for factor in (factor for term in parse(terms) for factor in term.factors):
            with explained(terms):
                for name, use in _factor_uses(factor).items():
                    found[name] = found.get(name, Use(0)) | use
                called |= functions(factor.expr) if factor.eval_method.value == "python" else set()
    if clash := sorted(found.keys() & (called | {"Intercept"})):
        raise ModelError(f"The formula gives {listing(clash)} another meaning too. Rename that column.")
    return found


def _factor_uses(factor: Any) -> dict[str, Use]:
    method = factor.eval_method.value
    if method == "lookup":
        return {column_name(factor.expr): Use.BARE}
    return uses(factor.expr) if method == "python" else {}


def _expressions(term: Any) -> list[str]:
    """The factors of a term that are code, and not a column's name."""
    return [factor.expr for factor in term.factors if factor.eval_method.value == "python"]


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
    """The levels, centres and knots of a right-hand side as formulaic's model spec."""
    parsed = parse(terms)

    def matrix_at(rows: pd.DataFrame) -> Any:
        with explained(terms):
            return parsed.get_model_matrix(
                _with_stand_ins(rows), na_action="ignore", output="numpy", context=context
            )

    def limited(data: Any, contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True) -> Any:
        """C() of an expression, whose levels cannot be counted beforehand."""
        _require_narrow(pd.Series(data).nunique() - 1)
        return C(data, contrasts, levels=levels, spans_intercept=spans_intercept)

    context = MENDED | {"C": limited}

    # Levels come from the dtypes, and from the values that functions read.
    read = {name for term in parsed for expression in _expressions(term) for name in uses(expression)}
    telling = frame[~frame.duplicated(list(read))] if read else frame.iloc[:1]
    matrix = matrix_at(telling)
    if not matrix.model_spec.transform_state:
        return matrix.model_spec
    del matrix
    # A mean's last digit depends on the order of its rows, and seeded draws depend on that digit.
    rows = np.lexsort([pd.factorize(values, sort=True)[0] for _, values in frame.items()])
    if weight is not None:
        # Centres and knots must be those of the rows that the frequencies stand for.
        times = np.ceil(weight * min(1, _MOST_EXPANDED_ROWS / weight.sum())).astype(int)
        rows = np.repeat(rows, times[rows])
    return matrix_at(frame.take(rows)).model_spec


def _matrix(specs: Sequence[Any], names: Sequence[str], frame: pd.DataFrame) -> Array:
    """The specs' columns side by side, a chunk at a time: formulaic holds three copies of what it makes."""
    raw = np.empty((len(frame), len(names)), order="F")
    step = _CHUNK_CELLS // max(len(names), 1)
    for start in range(0, len(frame), step):
        rows, first = frame.iloc[start : start + step], 0
        for spec in specs:
            out = raw[start : start + step, first : first + len(spec.column_names)]
            _write(spec, rows, out)
            first += out.shape[1]
        if not (finite := np.isfinite(raw[start : start + step])).all():
            row, j = np.argwhere(~finite)[0]
            raise DataError(
                f"The term '{names[j]}' is {raw[start + row, j]} where {rows.iloc[row].to_dict()}. "
                "Correct the value, or change the transformation."
            )
    return raw


def _write(spec: Any, rows: pd.DataFrame, out: Array) -> None:
    plain = [_as_it_stands(term, rows) for term in spec.formula]
    if len(plain) == out.shape[1] and all(values is not None for values in plain):
        # formulaic's copies would take half the time of preparing large data.
        for j, values in enumerate(plain):
            out[:, j] = values
        return
    with explained(str(spec.formula)):
        out[:] = np.asarray(spec.get_model_matrix(_with_stand_ins(rows), context=MENDED), float)


def _as_it_stands(term: Any, rows: pd.DataFrame) -> Any:
    """The values of the intercept or of a plain numeric term, and None for any other."""
    factor, *others = term.factors
    if others or factor.eval_method.value == "python":
        return None
    if factor.eval_method.value == "literal":
        return 1.0
    values = rows[column_name(factor.expr)]
    return values.to_numpy() if values.dtype == float else None


def _require_rowwise(specs: Sequence[Any], names: Sequence[str], frame: pd.DataFrame, raw: Array) -> None:
    """Refuse terms such as I(x - x.mean()), which would mean something else in each prediction.

    The usual summaries are known by name. For any other, rows must give alone what they gave together.
    """
    terms = [row.term for spec in specs for row in spec.structure for _ in row.columns]
    code = [_expressions(term) for term in terms]
    suspects = [j for j, own in enumerate(code) if not all(map(_ROWWISE.fullmatch, own))]
    mixing = [j for j in suspects if any(map(summarises, code[j]))]
    suspects = [j for j in suspects if j not in mixing]
    for row in _extreme_rows(frame, raw, code, suspects):
        try:
            alone = _matrix(specs, names, frame.iloc[[row]])[0]
        except DataError:
            alone = np.full(len(names), np.nan)
        mixing += [j for j in suspects if not np.isclose(alone[j], raw[row, j], tol.NEGLIGIBLE, tol.ROUNDING)]
    if mixing:
        raise ModelError(
            f"The value of {listing(dict.fromkeys(label(terms[j]) for j in mixing))} at one row depends on the other "
            "rows, so the fit could not predict. Use center(x) or scale(x), write the summary as a number, or "
            "make the term a column of the data first."
        )


def _extreme_rows(frame: pd.DataFrame, raw: Array, code: list[list[str]], suspects: list[int]) -> set[int]:
    """Where each suspect term, and each number that it reads, is least and greatest."""
    read = {name for j in suspects for expression in code[j] for name in uses(expression)}
    series = [raw[:, j] for j in {tuple(code[j]): j for j in suspects}.values()]
    series += [frame[name].to_numpy() for name in read if frame[name].dtype.kind in "biufmM"]
    return {int(extreme(values)) for values in series for extreme in (np.argmin, np.argmax)}


def _with_stand_ins(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows as formulaic reads them. A copy, since its cycles of references would keep a whole frame alive."""
    rows = rows.copy()
    rows.index = pd.RangeIndex(len(rows))
    for name in [name for name in rows if stand_in(name) != name]:
        rows[stand_in(name)] = rows[name]
    return rows
