"""The result of a likelihood fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Seed
from jointcat.diagnostics.observed_fitted import check
from jointcat.errors import warn
from jointcat.inference.likelihood import LikelihoodRecord
from jointcat.inference.profile import profile_intervals
from jointcat.predict.imputation import Strategy, doubts, impute
from jointcat.predict.scenarios import At
from jointcat.predict.tipping import Measure, Question, tipping_grid
from jointcat.render.document import Document, Text
from jointcat.results.check import Check
from jointcat.results.description import describe
from jointcat.results.fitted import LikelihoodFit, MarginalFit
from jointcat.results.joint_predictions import JointPredictions
from jointcat.results.sensitivity import TippingPoint
from jointcat.results.sentences import association_sentences, covariance_sentence


@dataclass(frozen=True, eq=False, repr=False)
class Fit(JointPredictions, LikelihoodFit, MarginalFit):
    """The result of `fit`: margins and an association, at their maximum likelihood over the valid region.

    A fit is immutable. Beside the tables and effects of every `Regression`, it has criteria, checks of its
    association, and predictions for whole clusters.
    """

    _record: LikelihoodRecord

    @property
    def association(self) -> str:
        """The structure's code."""
        return self._record.model.association.code

    @property
    def constraints(self) -> tuple[str, ...]:
        """The constraints as given."""
        return self._record.constraints

    @property
    def composite(self) -> bool:
        """True for a pairwise likelihood, whose `llf`, `aic` and `bic` compare only with other pairwise ones."""
        return self._record.composite

    @property
    def at_boundary(self) -> bool:
        """Whether the optimum is on the edge of the valid region, or at infinity."""
        return self._record.status.at_boundary

    def profile_intervals(
        self, names: str | Sequence[str] | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Find profile-likelihood intervals, which hold near an edge where Wald's do not.

        Unless the covariance is "model", a regression term's interval is widened as its standard error is. That
        of an association parameter takes the association to be right.

        Parameters
        ----------
        names : str or list of str, optional
            The parameters; by default all. Each costs about 15 fits.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            `lower` and `upper`, by parameter. An end is that of the range if the likelihood never falls far
            enough.
        """
        return profile_intervals(self._record, names, alpha)

    def check(
        self, replicates: int | None = None, *, alpha: float = 0.05, rng: Seed = 0, n_jobs: int | None = None
    ) -> Check:
        """Test the regression and the association, and set observed against fitted margins, ratios and counts.

        Parameters
        ----------
        replicates : int, optional
            The size of a parametric bootstrap, for the statistics that chi-square does not suit. By default 99 if
            it is needed and the fit is small, and otherwise 0. The score tests need none.
        alpha : float
            One minus the level of the intervals.
        rng, n_jobs
            As in `bootstrap`.

        Returns
        -------
        Check
            The tests and tables. Its notices say what failed, and what mends it.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> fit = jc.fit("wheeze ~ age + smoking", wheeze, cluster="id", unit="age", association="odds-ratio")
        >>> [notice.kind for notice in fit.check(replicates=0).notices]
        ['association-misfit']
        """
        return Check(check(self._record, replicates, alpha, rng, n_jobs))

    def impute(
        self,
        m: int = 50,
        strategy: Strategy = "mar",
        *,
        arm: str | None = None,
        reference: Any = None,
        shift: Mapping[Any, float] | None = None,
        level: Any = None,
        rng: Seed = 0,
    ) -> list[pd.DataFrame]:
        """Draw the missing responses from the joint model, given each cluster's other responses.

        Every imputation draws its own parameters. A gap before a cluster's last response is missing at random
        under every strategy and shift. Where the units have no order, every missing response counts as after leaving.

        Parameters
        ----------
        m : int
            The number of imputations.
        strategy : {"mar", "jump-to-reference", "copy-reference"}
            Those who leave keep their own arm's margins, take the reference arm's from then on, or have had the
            reference arm's all along (Carpenter, Roger and Kenward 2013).
        arm : str, optional
            The column of the arms, for a `reference` or a `shift`.
        reference : value, optional
            The arm that the last two strategies refer to.
        shift : dict, optional
            By arm, what is added to the log odds of each draw after leaving, given the responses and draws before
            it. Ordered levels move upwards at every cut; nominal ones each move against their reference level.
        level : level, optional
            Give every missing response this level instead, as in non-responder imputation.
        rng : int or numpy.random.Generator
            The seed.

        Returns
        -------
        list of pandas.DataFrame
            The data with the responses filled in, to fit and give to `pool`. With ordered units, rows for the
            missed visits that the data lack come last, and the index is then new.

        Examples
        --------
        >>> import jointcat as jc
        >>> wheeze = jc.datasets.load("wheeze")
        >>> seen = wheeze[(wheeze["age"] < 10) | (wheeze["id"] % 3 > 0)]  # a third leave early
        >>> fit = jc.fit("wheeze ~ age + smoking", seen, cluster="id", unit="age", association="odds-ratio")
        >>> completed = fit.impute(3, "jump-to-reference", arm="smoking", reference=0)
        >>> len(seen), len(completed[0]), jc.pool(map(fit.refit, completed)).n_imputations
        (1969, 2148, 3)
        """
        frames = impute(self._record, m, strategy, arm, reference, shift, level, rng)
        if level is None:
            warn(doubts(self._record, self.notices))
        return frames

    def tipping_point(
        self,
        arm: str,
        *,
        reference: Any = None,
        treated: Any = None,
        measure: Measure | None = None,
        at: At = None,
        level: Any = None,
        cumulative: bool = False,
        term: str | None = None,
        null: float | None = None,
        shifts: Sequence[float] = (-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2),
        m: int = 50,
        strategy: Strategy = "mar",
        alpha: float = 0.05,
        rng: Seed = 0,
        n_jobs: int | None = None,
    ) -> TippingPoint:
        """Find how far those who left must differ from the model, in each of two arms, to change a conclusion.

        At each pair of shifts this pools `gee` fits of the same formula, under working independence, to the frames
        of `impute`. All pairs share their random numbers.

        Parameters
        ----------
        arm : str
            The covariate that holds the arms.
        reference : value, optional
            The arm to compare with; by default the formula's reference level.
        treated : value, optional
            The arm that is compared, if there are more than two. The rest are not shifted.
        measure : {"odds-ratio", "difference", "ratio"}, optional
            By default the odds ratio, as in `contrasts`. The others are as in `risk_differences` and `risk_ratios`.
        at : dict, optional
            Where the arms are compared, such as ``{"week": 12}``. By default at the last visit, if the formula
            lets the effect change with the visit. ``{}`` averages over the visits.
        level : level, optional
            One level of the response; by default the higher of two, or else the odds ratio common to all cuts.
        cumulative : bool
            Take the probability of `level` or above.
        term : str, optional
            A coefficient to follow instead, such as the interaction of arm and time.
        null : float, optional
            The value that is tested, such as a margin of non-inferiority; by default no effect.
        shifts : list of float
            The log odds that each arm's draws are shifted by, as in `impute`. 0 is always among them.
        m : int
            The number of imputations.
        strategy : {"mar", "jump-to-reference", "copy-reference"}
            What the shifts depart from.
        alpha : float
            The level of the two-sided test, and one minus that of the intervals.
        rng : int or numpy.random.Generator
            The seed.
        n_jobs : int, optional
            The number of workers; -1 is one for each core.

        Returns
        -------
        TippingPoint
            The grid as a `table` and a `plot`, and a `sentence` on where the conclusion tips.
        """
        question = Question(arm, reference, treated, measure, at, level, cumulative, term, null)
        grid = tipping_grid(self._record, question, shifts, m, strategy, alpha, rng, n_jobs)
        result = TippingPoint(grid, doubts(self._record, self.notices))
        warn(result.notices)
        return result

    def _describe(self, alpha: float = 0.05) -> Document:
        fit = self._record
        kind, prefix = ("Pairwise log-likelihood", "composite ") if self.composite else ("Log-likelihood", "")
        if fit.study.sampling:
            kind, prefix = f"Weighted {kind.lower()}", "design-based "
        bic = "" if np.isnan(self.bic) else f", {prefix}BIC {self.bic:.2f}"
        facts = [
            f"{kind} {self.llf:.4f} with {self.n_params} parameters; {prefix}AIC {self.aic:.2f}{bic}.",
            covariance_sentence(fit),
        ]
        sentences = [Text(sentence) for sentence in association_sentences(fit.model, self.params)]
        names = ("association", "llf", "aic", "bic", "n_params", "at_boundary", "composite")
        values = {name: getattr(self, name) for name in names}
        return describe(fit, fit.method.title, facts, sentences, self.notices, values, alpha)

    def __repr__(self) -> str:
        return f"<Fit {self.formula!r}, association {self.association}, llf {self.llf:.4f}>"
