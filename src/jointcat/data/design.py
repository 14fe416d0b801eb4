"""Formulas to design matrices. The only file that touches formulaic."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.transforms import TRANSFORMS
from scipy.linalg import qr, solve_triangular

from jointcat.arrays import Array
from jointcat.data.frames import is_text
from jointcat.errors import DataError, LimitError, ModelError, listing

MAX_COLUMNS = 1000
_CHUNK = 8192
_MOST_NUMBERED_GROUPS = 12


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

    @property
    def categories(self) -> dict[str, list[Any]]:
        """The levels of each column that enters as a factor."""
        found = {}
        for spec in self.specs:
            for factor, (_, state) in spec.encoder_state.items():
                for name in self.variables:
                    if "categories" in state and (factor == name or _wraps(factor, name)):
                        found[name] = list(state["categories"])
        return found

    def raw(self, frame: pd.DataFrame) -> Array:
        """(rows, all columns) for complete rows."""
        for name, known in self.categories.items():
            values = frame[name].astype(object)
            if len(unseen := values[~values.isin(known)].unique()):
                raise DataError(
                    f"The column '{name}' has the level {listing(unseen)}, which the fit never saw with a "
                    f"response. Its levels are {listing(known)}."
                )
            frame = frame.assign(**{name: pd.Categorical(values, known) if is_text(frame[name]) else values})
        with _explained(" + ".join(self.variables)):
            parts = [spec.get_model_matrix(frame) for spec in self.specs]
        return _finite(parts, self.all_names, frame)

    def standardise(self, raw: Array) -> Array:
        """(..., all columns) to (..., kept columns)."""
        kept = raw if len(self.kept) == raw.shape[-1] else raw[..., self.kept]
        result: Array = (kept - self.centre) @ self.whiten
        return result

    def estimable(self, raw: Array) -> Array:
        """Whether the fitted rows determine the linear predictor of each row."""
        result: Array = (np.abs(raw @ self.aliases) <= 1e-7 * (1 + np.abs(raw) @ np.abs(self.aliases))).all(
            -1
        )
        return result


def split_formula(formula: str) -> tuple[str, str]:
    """The response and the right-hand side."""
    if not isinstance(formula, str) or not re.fullmatch(r"[^~]*[^~\s][^~]*~[^~]*[^~\s][^~]*", formula):
        raise ModelError(f"The formula must read 'response ~ terms', such as 'y ~ 1', not {formula!r}.")
    response, terms = (side.strip() for side in formula.split("~"))
    return (response[1:-1] if re.fullmatch(r"`[^`]+`", response) else response), terms


def formula_terms(terms: str) -> list[tuple[str, ...]]:
    """Each term of a right-hand side as its factors, written so that a formula can use them again."""
    return [
        tuple(f"`{f.expr}`" if _needs_quotes(f) else f.expr for f in term.factors) for term in _parse(terms)
    ]


def formula_variables(terms: str) -> list[str]:
    """The columns that a right-hand side reads."""
    parsed = _parse(terms)
    with _explained(terms):
        looked_up = [f.expr for term in parsed for f in term.factors if f.eval_method.value == "lookup"]
        computed = [str(v) for v in parsed.required_variables if v.split(".")[0] not in TRANSFORMS]
    # Arguments of transforms that keep state, such as center(x), are not among formulaic's required names.
    inside = [
        quoted or plain
        for term in parsed
        for factor in term.factors
        if factor.eval_method.value == "python"
        for quoted, plain in re.findall(r"\(\s*(?:`([^`]+)`|([^\W\d]\w*))\s*[,)]", factor.expr)
        if plain not in TRANSFORMS and plain not in ("int", "float", "str", "bool")
    ]
    return sorted({*looked_up, *computed, *inside})


def evaluate(expression: str, frame: pd.DataFrame) -> pd.Series:
    """A numeric expression such as `I(level > 10)`, at complete rows."""
    with _explained(expression):
        matrix = _parse(f"0 + {expression}").get_model_matrix(frame, na_action="ignore", context={})
    if matrix.shape[1] != 1:
        raise ModelError(f"'{expression}' must be one column. Make it a column of the data first.")
    return matrix.iloc[:, 0].astype(float).rename(expression)


def build(formulas: Sequence[str], frame: pd.DataFrame, weight: Array | None) -> tuple[Design, Array]:
    """The design of several right-hand sides side by side, and its raw matrix at the complete rows given."""
    variables = tuple(sorted({name for terms in formulas for name in formula_variables(terms)}))
    frame = frame[list(variables)]
    for name in variables:
        frame[name] = _covariate(frame[name], formulas)
    with _explained(" + ".join(formulas)):
        parts = [
            _parse(terms).get_model_matrix(frame, na_action="ignore", output="numpy", context={})
            for terms in formulas
        ]
    specs = tuple(part.model_spec for part in parts)
    names = tuple(str(name) for spec in specs for name in spec.column_names)
    terms = tuple(str(row.term) for spec in specs for row in spec.structure for _ in row.columns)
    if len(names) > MAX_COLUMNS:
        raise LimitError(
            f"The formula makes {len(names)} columns, and the limit is {MAX_COLUMNS}. Drop terms or "
            "group the levels of its factors."
        )
    raw = _finite(parts, names, frame)
    del parts

    centre = np.zeros(len(names))
    if names[:1] == ("Intercept",):
        centre[1:] = np.average(raw, axis=0, weights=weight)[1:]
    root = _root(raw, centre, weight)
    kept = _independent(root, centre)
    upper = np.linalg.qr(root[:, kept], mode="r")
    upper *= np.sign(np.diag(upper))[:, None]
    whiten = solve_triangular(upper, np.eye(len(kept)))

    dropped = np.setdiff1d(np.arange(len(names)), kept)
    aliases = -np.eye(len(names))[:, dropped]
    aliases[kept] = whiten @ (root[:, kept] @ whiten).T @ root[:, dropped]
    aliases[:1] -= centre @ aliases
    leading = int((kept < len(specs[0].column_names)).sum()) if len(specs) > 1 else 0
    return Design(specs, names, terms, kept, leading, centre[kept], whiten, aliases, variables), raw


def _root(raw: Array, centre: Array, weight: Array | None) -> Array:
    """R of the centred, weighted columns' QR, by chunks; a cross product would square the condition."""
    root = np.zeros((raw.shape[1], raw.shape[1]))
    for start in range(0, len(raw), _CHUNK):
        chunk = raw[start : start + _CHUNK] - centre
        if weight is not None:
            chunk *= np.sqrt(weight[start : start + _CHUNK, None])
        root = qr(np.vstack([root, chunk]), mode="raw", check_finite=False)[1]
    result: Array = root / np.sqrt(len(raw) if weight is None else weight.sum())
    return result


def _independent(root: Array, centre: Array) -> Array:
    """The columns that are not combinations of earlier ones."""
    basis, kept = np.zeros((len(root), 0)), []
    for j, values in enumerate(root.T):
        rest = values - basis @ (basis.T @ values)
        rest -= basis @ (basis.T @ rest)
        if (size := np.linalg.norm(rest)) > max(1e-9 * np.linalg.norm(values), 1e-14 * abs(centre[j])):
            basis = np.column_stack([basis, rest / size])
            kept.append(j)
    return np.array(kept, int)


def _covariate(values: pd.Series, formulas: Sequence[str]) -> pd.Series:
    """A column as formulaic should see it: factors hold only the levels that occur."""
    name = str(values.name)
    meant_as_factor = any(_wraps(f, name) for t in formulas for term in formula_terms(t) for f in term)
    if values.dtype.kind in "mM" and not meant_as_factor:
        raise DataError(f"The covariate '{name}' holds dates or times. Give days as numbers, or C({name}).")
    if values.dtype.kind == "f" and meant_as_factor and (values % 1 == 0).all():
        return values.astype(np.int64)
    if is_text(values):
        values = values.infer_objects()
    if is_text(values):
        labels = pd.Series(values.unique(), dtype=object)
        numeric = pd.to_numeric(labels, errors="coerce").notna()
        words = labels[~numeric]
        if not meant_as_factor and numeric.any():
            if len(words) and (numeric.sum() > len(words) or values.isin(words).mean() < 0.25):
                raise DataError(
                    f"The covariate '{name}' holds numbers but also {listing(words)}. Correct those "
                    f"values or empty the cells; if it is a factor, write C({name})."
                )
            if numeric.sum() > _MOST_NUMBERED_GROUPS:
                raise DataError(
                    f"The covariate '{name}' holds numbers stored as text, such as '{labels.iloc[0]}'. "
                    f"Convert it to numbers; if it is a factor, write C({name})."
                )
        values = values.astype(pd.CategoricalDtype(sorted(labels, key=str)))
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.remove_unused_categories()
    factor = meant_as_factor or isinstance(values.dtype, pd.CategoricalDtype)
    if factor and (count := values.nunique()) > MAX_COLUMNS:
        raise LimitError(
            f"The factor '{name}' has {count} levels, and the limit is {MAX_COLUMNS}. Group them, or "
            "leave it out of the formula."
        )
    return values


def _finite(parts: list[Any], names: Sequence[str], frame: pd.DataFrame) -> Array:
    matrices = [np.asarray(part, float) if part.size else np.empty((len(frame), 0)) for part in parts]
    raw = matrices[0] if len(parts) == 1 else np.hstack(matrices)
    if not (finite := np.isfinite(raw)).all():
        row, j = np.argwhere(~finite)[0]
        raise DataError(
            f"The term '{names[j]}' is {raw[row, j]} where {frame.iloc[row].to_dict()}. "
            "Correct the value, or change the transformation."
        )
    return raw


def _wraps(factor: str, name: str) -> bool:
    return bool(re.match(rf"C\(\s*`?{re.escape(name)}`?\s*[,)]", factor))


def _needs_quotes(factor: Any) -> bool:
    return factor.eval_method.value == "lookup" and not factor.expr.isidentifier()


def _parse(terms: str) -> Any:
    with _explained(terms):
        parsed = Formula(terms.strip().removeprefix("~"))
    if not isinstance(parsed, SimpleFormula):
        raise ModelError(f"'{terms}' must be a plain list of terms. Name clusters with cluster=, not '|'.")
    return parsed


@contextmanager
def _explained(terms: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            yield
    except (FormulaicError, DataMismatchWarning, SyntaxError, TypeError, ValueError) as error:
        reason = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).split("\n")[0]
        raise ModelError(
            f"Cannot use '{terms}': {reason} Put a column name with spaces or symbols in `backticks`."
        ) from error
