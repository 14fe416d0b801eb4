"""A formula's learnt levels, centres and knots, apart from formulaic's own objects."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from formulaic import ModelSpec
from formulaic.parser.types import Factor

from jointcat.data.parsing import parse, written
from jointcat.errors import DataError
from jointcat.saved.formulas import require_known, require_known_transforms


@dataclass(frozen=True)
class Encoder:
    """Stands in a `Design` for one of formulaic's model specs."""

    terms: str
    column_names: tuple[str, ...]
    transform_state: Mapping[str, Any]
    levels: Mapping[str, list[Any]]
    """Of each expression that is a factor."""

    def __post_init__(self) -> None:
        require_known_transforms(self.terms)
        # Predicting evaluates a spline's argument from its key.
        for key in self.transform_state:
            require_known(ast.parse(key, mode="eval"))

    @classmethod
    def of(cls, spec: Any) -> Self:
        """From a model spec."""
        if isinstance(spec, cls):
            return spec
        terms = " + ".join(["0", *(":".join(map(written, term.factors)) for term in spec.formula)])
        levels = {key: list(own["categories"]) for key, (_, own) in spec.encoder_state.items() if own}
        return cls(terms, tuple(spec.column_names), dict(spec.transform_state), levels)

    @property
    def formula(self) -> Any:
        """The parsed terms."""
        return parse(self.terms)

    def get_model_matrix(self, rows: pd.DataFrame, context: Mapping[str, Any]) -> Any:
        """The columns at these rows."""
        encoders = {key: (Factor.Kind.CATEGORICAL, {"categories": own}) for key, own in self.levels.items()}
        spec = ModelSpec(
            self.formula,
            na_action="ignore",
            output="numpy",
            transform_state=dict(self.transform_state),
            encoder_state=encoders,
        )
        matrix = spec.get_model_matrix(rows, context=context)
        if tuple(matrix.model_spec.column_names) != self.column_names:
            raise DataError(f"The saved formula '{self.terms}' no longer gives the columns that were fitted.")
        return matrix
