"""The result of generalised estimating equations."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from jointcat.diagnostics.observed_fitted import check_margins
from jointcat.inference.coefficients import parameter_table
from jointcat.inference.gee import GeeRecord
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.record import Record
from jointcat.inference.sandwich import GeeCovariance
from jointcat.render.document import Document, Element, Heading, Text
from jointcat.results.check import Check
from jointcat.results.description import describe, estimates
from jointcat.results.fitted import MarginalFit
from jointcat.results.regression import Regression
from jointcat.results.sentences import covariance_sentence, working_sentences


@dataclass(frozen=True, eq=False, repr=False)
class GeeFit(Regression, MarginalFit):
    """The result of `gee`: a marginal regression fitted by generalised estimating equations."""

    _record: GeeRecord

    @property
    def working(self) -> str:
        """The working structure."""
        return self._record.working

    @property
    def working_params(self) -> pd.Series:
        """The working correlations or odds ratios. They weight the equations, and have no standard errors."""
        return pd.Series(self._record.solution.equations.working.parameters(), name="estimate", dtype=float)

    @property
    def dropout_params(self) -> pd.Series:
        """The coefficients of the model of leaving; empty where the fit is not weighted."""
        return self._leaving(0.05)["estimate"].rename_axis(None)

    @property
    def quasi_llf(self) -> float:
        """The log-likelihood of independent responses, at these estimates."""
        return self._record.solution.quasi_likelihood

    @property
    def cic(self) -> float:
        """The correlation information criterion, QIC's penalty. It compares working structures."""
        return self._record.cic

    @property
    def qic(self) -> float:
        """Pan's criterion, -2 `quasi_llf` + 2 `cic`; lower is better. It always uses the robust covariance."""
        return self._record.qic

    @property
    def qicu(self) -> float:
        """QIC with the number of coefficients as its penalty. It compares formulas only."""
        return -2 * self.quasi_llf + 2 * self.n_params

    def with_covariance(self, covariance: GeeCovariance) -> "GeeFit":
        """Change the standard errors without solving the equations again.

        Parameters
        ----------
        covariance : {"auto", "robust", "model", "kauermann-carroll", "mancl-derouen", "fay-graubard"}
            The covariance, by its name in `gee`.

        Returns
        -------
        GeeFit
            The same estimates, with that covariance in every table, interval and test.
        """
        return GeeFit(self._record.with_covariance(covariance))

    def standard_errors(self) -> pd.DataFrame:
        """Set every kind of standard error that the design allows side by side.

        Returns
        -------
        pandas.DataFrame
            One row per coefficient, and one column per covariance.
        """
        kinds = ["robust", "model", "mancl-derouen", "kauermann-carroll", "fay-graubard"]
        if self._record.weights:
            kinds.remove("model")
        kinds = kinds[:1] if self._record.study.sampling or self._record.study.spec.crossed else kinds
        return pd.DataFrame({kind: self._record.with_covariance(kind).bse for kind in kinds})

    def check(self, *, alpha: float = 0.05) -> Check:
        """Test linearity and proportional odds, and set observed against fitted margins.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        Check
            What `Fit.check` gives, without the parts that need a model of the association.
        """
        return Check(check_margins(self._record, alpha))

    def _leaving(self, alpha: float) -> pd.DataFrame:
        """The rows of `tidy` for the dropout model."""
        fit: Record = self._record
        if weights := self._record.weights:
            fit = LikelihoodRecord.at(fit.study, weights.model, weights.estimate, (), "model")
        table = parameter_table(fit, alpha)
        return table[table["part"] == "dropout"]

    def _describe(self, alpha: float = 0.05) -> Document:
        fit = self._record
        facts = [
            f"QIC {self.qic:.2f}, QICu {self.qicu:.2f}, CIC {self.cic:.2f} with {self.n_params} coefficients.",
            covariance_sentence(fit),
        ]
        closing: list[Element] = [Text(s) for s in working_sentences(self.working, self.working_params, fit)]
        names = ("working", "working_params", "qic", "qicu", "cic", "quasi_llf", "n_params")
        values: dict[str, Any] = {name: getattr(self, name) for name in names}
        if fit.weights:
            spread, leaving = fit.weights.spread, self._leaving(alpha)
            weights = (
                "Each response is weighted by 1 / P(still in the study), from this model of leaving. "
                f"The weights run from {spread['min']:.2f} to {spread['max']:.2f} with mean {spread['mean']:.2f}, "
                f"which leaves an effective {spread['effective']:.0%} of the responses. The errors allow for "
                "their estimation."
            )
            closing += [Heading("Dropout"), estimates(leaving, alpha), Text(weights)]
            values |= {"dropout_params": leaving["estimate"], "dropout_weights": spread}
        return describe(fit, fit.method.title, facts, closing, self.notices, values, alpha)

    def __repr__(self) -> str:
        return f"<GeeFit {self.formula!r}, working {self.working}, {self.covariance} covariance>"
