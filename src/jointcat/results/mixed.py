"""The result of a mixed model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd

from jointcat.arguments import require_flag
from jointcat.arrays import Seed
from jointcat.data.frames import Frame
from jointcat.diagnostics.observed_fitted import check_margins
from jointcat.errors import ModelError, listing
from jointcat.estimate.mixed.nested import ORDERS
from jointcat.inference.mixed import MixedRecord
from jointcat.inference.variances import partition_table
from jointcat.model.structures.random_effects import structure_of
from jointcat.predict.random_effects import KnownRecord, LevelEffects
from jointcat.predict.simulation import simulate
from jointcat.render import plot_style as plotting
from jointcat.render.document import Document, Text
from jointcat.render.phrases import confidence
from jointcat.results.check import Check
from jointcat.results.description import describe
from jointcat.results.fitted import LikelihoodFit
from jointcat.results.regression import Regression
from jointcat.results.sentences import association_sentences, covariance_sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LABELLED = 40


@dataclass(frozen=True, eq=False, repr=False)
class MixedFit(Regression, LikelihoodFit):
    """The result of `mixed`.

    Its coefficients and odds ratios are subject-specific: they compare responses with the same random effects. Its
    probabilities, risk differences, contrasts and marginal effects are for the population, or with `given` for a
    known cluster.
    """

    _record: MixedRecord

    @cached_property
    def _effects(self) -> LevelEffects:
        return LevelEffects(self._record)

    @property
    def at_boundary(self) -> bool:
        """Whether an sd is 0, or some effects are perfectly correlated."""
        return bool(self._record.uncertainty.tangent.shape[1] < self.n_params)

    @property
    def n_levels(self) -> dict[str, int]:
        """The number of levels of each grouping factor."""
        structure = structure_of(self._record.model.association)
        return {name: own[0] for name, own in zip(structure.factor_names, structure.sizes, strict=True)}

    def effect_sizes(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give the covariates' subject-specific effects, on the scale that the link implies.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            One row per coefficient, without intercepts, in an index named "subject-specific". The first column is
            `odds_ratio` (logit) or `coefficient`; then `lower`, `upper` and `p_value`.
        """
        return super().effect_sizes(alpha).rename_axis("subject-specific")

    def predict(
        self, new: Frame | None = None, *, susceptible: bool = False, known: bool = False
    ) -> pd.DataFrame:
        """Predict each row's own response.

        Parameters
        ----------
        new : DataFrame, optional
            Rows with the fit's covariates; by default the data.
        susceptible : bool
            Not for mixed models.
        known : bool
            By default the probabilities are the population's, averaged over the random effects. With True, each
            level that the fit has seen has its own estimated effects, and only new levels are averaged over.

        Returns
        -------
        pandas.DataFrame
            The probability of each level (columns), with the index of `new`.
        """
        require_flag("known", known)
        return (
            self._effects.predict(new)
            if known and not susceptible
            else super().predict(new, susceptible=susceptible)
        )

    def given(self, levels: Mapping[str, Any]) -> "KnownCluster":
        """Turn to one of the fit's own clusters, such as a patient, a hospital or a rater.

        Parameters
        ----------
        levels : dict
            A value for each column of one factor or more, such as ``{"id": 12}``.

        Returns
        -------
        KnownCluster
            Its probabilities and effects are at those levels' estimated effects, whose error is in the intervals.
            They still average over any other factor.

        Examples
        --------
        >>> import jointcat as jc
        >>> fit = jc.mixed("wheeze ~ age + (1 | id)", jc.datasets.load("wheeze"))
        >>> fit.given({"id": 350}).marginal_probabilities()["estimate"].round(1).tolist()
        [0.8]
        """
        return KnownCluster(self._effects.given(levels))

    def random_effects(self, factor: str | None = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate the effects of each level of a grouping factor.

        A positive effect makes higher levels of the response more likely. The intervals allow for the skew of each
        posterior, for the other factors, and for the error of the parameters. Each is for one level alone.

        Parameters
        ----------
        factor : str, optional
            Such as "rater" or "school:class". One factor needs no name.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            Indexed by level, with a row for each `term`: the posterior mean as `estimate`, then `std_error`,
            `lower` and `upper`.
        """
        return self._effects.table(factor, alpha)

    def plot_random_effects(
        self,
        factor: str | None = None,
        *,
        term: str | None = None,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw `random_effects` in rising order, as a caterpillar plot.

        Parameters
        ----------
        factor, alpha
            As in `random_effects`.
        term : str, optional
            Which of its effects; by default the first.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        table = self.random_effects(factor, alpha=alpha)
        terms = table["term"].unique().tolist()
        if term is not None and term not in terms:
            raise ModelError(f"term must be one of {listing(terms)}, not {term!r}.")
        rows = table[table["term"].to_numpy() == (term or terms[0])].sort_values("estimate", kind="stable")
        few, place, name = (
            len(rows) <= _MOST_LABELLED,
            np.arange(len(rows)),
            ":".join(map(str, rows.index.names)),
        )
        ax = plotting.axes(ax, height=1.4 + 0.2 * len(rows) if few else 5)
        colour = plotting.series_style(0)["color"]
        ax.hlines(place, rows["lower"], rows["upper"], color=colour if few else "silver", linewidth=1)
        ax.plot(rows["estimate"], place, "o", color=colour, markersize=4 if few else 1.5)
        ax.axvline(0, color="grey", linewidth=0.8)
        if few:
            labels = rows.index.to_frame().astype(str).agg(":".join, axis=1)
            ax.set_yticks(place, labels.map(plotting.literal))
        else:
            ax.set_yticks([])
        what = f"{term or terms[0]} on the {self._record.model.margins.link} scale, against the average"
        ax.set(
            xlabel=plotting.literal(f"{what}, with {confidence(alpha)} interval"),
            ylabel=plotting.literal(name if few else f"{len(rows):,} levels of {name}"),
        )
        return ax

    def variance_partition(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give each factor's share of the variation, on the latent scale.

        With random slopes, a factor's variance is its mean over the rows (Johnson 2014).

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            One row per factor, and if nominal per level against the reference. The columns are `variance`, its
            `share` of the total with the link's own, and under the logit the `median_odds_ratio` between two levels
            of the factor. Each has limits, such as `share_lower` and `share_upper`.

        Examples
        --------
        >>> import jointcat as jc
        >>> fit = jc.mixed("wheeze ~ age + (1 | id)", jc.datasets.load("wheeze"))
        >>> fit.variance_partition()["share"].round(2).to_dict()
        {'id': 0.59}
        """
        return partition_table(self._record, alpha)

    def simulate(self, new: Frame | None = None, *, rng: Seed = None) -> pd.DataFrame:
        """Draw new random effects, and responses given them.

        Parameters
        ----------
        new : DataFrame, optional
            Rows with the covariates and the grouping columns; by default those of the fit.
        rng : int or numpy.random.Generator, optional
            The seed.

        Returns
        -------
        pandas.DataFrame
            The rows, with the drawn response.
        """
        return simulate(self._record, new, rng)

    def check(self, *, alpha: float = 0.05) -> Check:
        """Test linearity and proportional odds, and set observed against fitted margins.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        Check
            The tests and tables. Its notices say what failed, and what mends it.
        """
        return Check(check_margins(self._record, alpha))

    def _describe(self, alpha: float = 0.05) -> Document:
        fit = self._record
        levels = "; ".join(f"{name} has {count:,} levels" for name, count in self.n_levels.items())
        facts = [
            f"Log-likelihood {self.llf:.3f} with {self.n_params} parameters; AIC {self.aic:.2f}, BIC {self.bic:.2f}.",
            _integration(fit),
            covariance_sentence(fit),
        ]
        if len(self.n_levels) > 1:
            facts.insert(0, f"The clusters are those of {':'.join(fit.study.spec.cluster)}: {levels}.")
        closing = association_sentences(fit.model, self.params)
        if self.at_boundary:
            closing.append(
                "An sd of 0 or a correlation of 1 is the best estimate here, and the other results stand."
            )
        values = {
            name: getattr(self, name) for name in ("llf", "aic", "bic", "n_params", "n_levels", "at_boundary")
        }
        values |= {
            "integration": _integration(fit),
            "variance_partition": self.variance_partition(alpha).reset_index(),
        }
        return describe(fit, fit.method.title, facts, list(map(Text, closing)), self.notices, values, alpha)

    def __repr__(self) -> str:
        return f"<MixedFit {self.formula!r}, llf {self.llf:.3f}>"


@dataclass(frozen=True, eq=False, repr=False)
class KnownCluster(Regression):
    """The result of `MixedFit.given`: probabilities and effects for one cluster. `params` ends with its effects."""

    _record: KnownRecord

    @property
    def _single(self) -> NoReturn:
        raise ModelError(
            "Residuals, influence and validation belong to the whole fit. Call them without given()."
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Refuse, since a saved fit holds no id and nothing of a single cluster.

        Parameters
        ----------
        path : str or path
            Nothing is written there.
        """
        raise ModelError("A saved fit holds no ids, and so no known cluster. Save the fit without given().")

    def _describe(self, alpha: float = 0.05) -> Document:
        fit = self._record
        facts = [f"Probabilities and their differences are for {fit.words}.", covariance_sentence(fit.whole)]
        return describe(fit, fit.method.title, facts, [], self.notices, {}, alpha)

    def __repr__(self) -> str:
        return f"<KnownCluster {self._record.words} of {self.formula!r}>"


def _integration(fit: MixedRecord) -> str:
    names = fit.structure.factor_names
    exact = " and ".join(
        f"{names[i]} ({ORDERS[k]} nodes an axis)" for i, k in zip(fit.exact, fit.steps, strict=True)
    )
    moved = f"{fit.rule_error:.1g}" if fit.rule_error >= 0.001 else "under 0.001"
    text = f"Integrated exactly, by adaptive quadrature: {exact}. A finer rule moves the log-likelihood by {moved}."
    if fit.crossed:
        each = (
            f"{name} ({fit.study.nobs / n:,.0f} responses a level)"
            for name, (n, _, _) in zip(names, fit.structure.sizes, strict=True)
        )
        outer = [words for i, words in enumerate(each) if i not in fit.exact]
        text += f" Approximated by Laplace's method: {' and '.join(outer)}."
    return text
