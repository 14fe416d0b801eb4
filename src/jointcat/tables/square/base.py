"""What the results for square tables and for matched sets share."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from jointcat.arguments import require_alpha, require_choice
from jointcat.arrays import Array
from jointcat.errors import Notice
from jointcat.render.document import Document, Element, Table, Text
from jointcat.render.phrases import confidence, joined
from jointcat.render.result import IntervalResult
from jointcat.tables.agreement.coefficients import agreement_table
from jointcat.tables.inputs.profiles import Profiles
from jointcat.tables.square import clustered, goodness
from jointcat.tables.square.goodness import ResidualKind, TableFit
from jointcat.tables.square.homogeneity import EqualMargins


@dataclass(frozen=True, eq=False, repr=False)
class MatchedResult(IntervalResult):
    """Models and tests of the complete clusters, and agreement among all. Models are fitted on first use."""

    _TWO_RATERS: ClassVar[bool] = False

    _rated: Profiles

    @property
    def n_clusters(self) -> int:
        """The number of complete pairs or sets, which the models and the tests use."""
        return int(self._complete.weight.sum())

    @property
    def n_rated(self) -> int:
        """The number of pairs or sets with any response, which `agreement` uses."""
        return int(self._rated.weight.sum())

    @property
    def units(self) -> list[Any]:
        """The units; in a square table, the rows' and then the columns'."""
        return list(self._rated.units.values)

    @property
    def levels(self) -> list[Any]:
        """Every level of the scale."""
        return list(self._rated.declared.values)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What was left out, and what empty or small cells do to the results."""
        fits = goodness.fit_notices(self._fits, self.models())
        if self._rated.within:
            fits = [notice for notice in fits if notice.kind != "sparse"]
        return (*self._rated.notices, *self._cluster_notices(), *self._own_notices(), *fits)

    def models(self) -> pd.DataFrame:
        """Fit the models of symmetry, each by maximum likelihood.

        Returns
        -------
        DataFrame
            By model: `g2`, `x2`, `df`, `p_value`, `aic`, `llf`, `n_params` and `df_unadjusted`. The p-value is
            that of G2, and is NaN where the counts are too small for chi-square. It and `aic` are NaN where
            sets share clusters.
        """
        n_cells = len(self._complete.levels) ** len(self.units)
        table = goodness.goodness(self._counts, self._fits, n_cells)
        return self._withheld(table, "p_value", "aic")

    def fitted(self, model: str) -> pd.DataFrame | pd.Series:
        """Give a model's fitted counts.

        Parameters
        ----------
        model : str
            A row of `models`.

        Returns
        -------
        DataFrame or Series
            In the shape of `table`.
        """
        return self._labelled(self._fit(model).fitted, "fitted")

    def residuals(self, model: str, kind: ResidualKind = "pearson") -> pd.DataFrame | pd.Series:
        """Give a model's residuals.

        Parameters
        ----------
        model : str
            A row of `models`.
        kind : {"pearson", "deviance", "standardised"}
            The last have variance 1 among independent sets. Of the models of `matched`, only quasi-symmetry has them.

        Returns
        -------
        DataFrame or Series
            In the shape of `table`.
        """
        return self._labelled(goodness.residuals(self._counts, self._fit(model), kind), "residual")

    def parameters(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give the models' parameters of asymmetry or association, as log odds ratios.

        Parameters
        ----------
        alpha : float
            One minus the level of the Wald intervals.

        Returns
        -------
        DataFrame
            By model and term: `estimate`, `std_error`, `lower`, `upper` and `p_value`. Where sets share clusters,
            only the first has values.
        """
        return self._withheld(
            goodness.parameters(self._fits, alpha), "std_error", "lower", "upper", "p_value"
        )

    def agreement(self, alpha: float = 0.05) -> pd.DataFrame:
        """Measure the agreement beyond chance, using every rating.

        The rows are `fleiss_kappa`, `gwet_ac1`, `krippendorff_alpha` and `brennan_prediger`. A square table
        starts with Cohen's `kappa`, of its complete pairs. With three or more ordered levels each row is also
        weighted, under the suffixes `_linear` and `_quadratic`; Gwet calls his weighted coefficient AC2.
        `krippendorff_alpha_ordinal` then measures the distance between two levels by their midranks.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        DataFrame
            By coefficient: `estimate`, `std_error`, `lower`, `upper`, the `p_value` against 0, and the
            `observed` and `expected` agreement.

        Examples
        --------
        >>> import jointcat as jc
        >>> slides = jc.matched(jc.datasets.load("pathologists"), list("ABCDEFG"), weights="count")
        >>> slides.agreement().loc["fleiss_kappa", ["estimate", "lower", "upper"]].round(2).tolist()
        [0.51, 0.43, 0.59]
        """
        require_alpha(alpha)
        return agreement_table(self._rated, alpha, cohen=self._TWO_RATERS)

    @cached_property
    def _complete(self) -> Profiles:
        return self._rated.complete()

    @cached_property
    def _equal_margins(self) -> EqualMargins:
        return EqualMargins(self._complete)

    @cached_property
    def _margins_test(self) -> EqualMargins | clustered.ScoreTest:
        within = self._complete.within
        return clustered.equal_margins(self._complete, within) if within else self._equal_margins

    @property
    @abstractmethod
    def _counts(self) -> Array:
        """The observed counts, in the shape of the fitted ones."""

    @abstractmethod
    def _labelled(self, cells: Array, name: str) -> pd.DataFrame | pd.Series:
        """Values in that shape, with their levels."""

    @property
    @abstractmethod
    def _fits(self) -> Mapping[str, TableFit]: ...

    @abstractmethod
    def _own_notices(self) -> Iterator[Notice]: ...

    def _fit(self, model: str) -> TableFit:
        require_choice("The model", model, self._fits)
        return self._fits[model]

    def _withheld(self, table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        """Blank what holds only for independent sets."""
        return table.assign(**dict.fromkeys(columns, np.nan)) if self._rated.within else table

    def _unordered(self) -> Self:
        """The same data, with no order among their levels."""
        levels, declared = (replace(x, ordered=False) for x in (self._rated.levels, self._rated.declared))
        return replace(self, _rated=replace(self._rated, levels=levels, declared=declared))

    @property
    def _noun(self) -> str:
        return "set" if self._rated.within else "cluster"

    def _cluster_notices(self) -> Iterator[Notice]:
        if within := self._rated.within:
            yield Notice(
                "clustered",
                f"The {self.n_rated} sets lie in {within.weight.sum():.0f} clusters, and every test and interval "
                "shown allows for that. Those that need independent sets are withheld: the tests left blank, the "
                "models' p-values and AIC, and their parameters' errors. Standardised residuals do not allow for "
                "it. For a model with errors, use gee with group= (--group).",
            )
        if lost := self.n_rated - self.n_clusters:
            but = ", except for Cohen's kappa" if self._TWO_RATERS else ""
            yield Notice(
                "left-out",
                f"{lost} of {self.n_rated} {self._noun}s lack a response, and were left out of the models and the "
                f"tests. Agreement uses every rating{but}.",
            )
        y = self._complete.y
        if self._fits and (y == y[:, :1]).all():
            text = (
                f"No {self._noun} is discordant, so nothing speaks against symmetry or equal margins: p is 1."
            )
            yield Notice("no-discordant", text)

    def _document(
        self, data: list[Element], tests: pd.DataFrame, values: Mapping[str, Any], alpha: float
    ) -> Document:
        """The `data` as a subclass shows them, then the tables that both have."""
        scale = (" < " if self._rated.declared.ordered else ", ").join(map(joined, self.levels))
        level = f", with {confidence(alpha)} intervals"
        models, parameters, agreement = self.models(), self.parameters(alpha), self.agreement(alpha)
        tables = {
            "Models": models[["g2", "x2", "df", "p_value", "aic"]],
            "Parameters" if self._rated.within else f"Parameters{level}": parameters,
            f"Tests{level}" if "lower" in tests else "Tests": tests,
            f"Agreement{level}": agreement,
        }
        if self._rated.within:
            tables = {title: rows.dropna(axis=1, how="all") for title, rows in tables.items()}
        body = [Text(f"Levels: {scale}."), *data]
        body += [Table.of(rows, title) for title, rows in tables.items() if len(rows)]
        common = {name: getattr(self, name) for name in ("n_clusters", "n_rated", "units", "levels")}
        common |= {
            "models": models,
            "parameters": parameters.reset_index(),
            "tests": tests,
            "agreement": agreement,
        }
        title = f"{self.n_rated} {self._noun}s of {joined(tuple(self.units))}"
        return Document(title, body, self.notices, {**common, **values})
