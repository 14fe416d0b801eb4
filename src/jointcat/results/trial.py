"""What a trial's report asks of a regression beyond its effects."""

from collections.abc import Sequence
from typing import Any, Literal

import pandas as pd

from jointcat.errors import ModelError
from jointcat.inference.record import Record
from jointcat.predict.averages import Outcome
from jointcat.predict.effects import Comparison, compared_events, warn_not_estimable
from jointcat.predict.intraclass import icc
from jointcat.predict.scenarios import At
from jointcat.predict.subgroups import Split
from jointcat.results.coefficients import Coefficients
from jointcat.results.subgroups import Subgroups

_DEFAULT_MEASURES = {
    ("binary", "logit"): "odds-ratio",
    ("cumulative", "logit"): "odds-ratio",
    ("binary", "log"): "ratio",
}


class TrialMethods(Coefficients):
    """The part of a `Regression` that gives effects by subgroup or visit, and the intracluster correlation."""

    def subgroups(
        self,
        factor: str,
        by: str | Sequence[str],
        *,
        measure: Literal["odds-ratio", "ratio", "difference"] | None = None,
        reference: Any = None,
        null: float | None = None,
        alternative: Literal["two-sided", "less", "greater"] = "two-sided",
        adjust: Literal["none", "max-t", "holm", "bonferroni"] = "none",
        at: At = None,
        level: Any = None,
        cumulative: bool | None = None,
        alpha: float = 0.05,
    ) -> Subgroups:
        """Estimate a factor's effect in each subgroup or at each visit, with the counts and a test of interaction.

        Where the formula does not cross `factor` with a column of `by`, the model is refitted with that interaction.

        Parameters
        ----------
        factor : str
            The covariate whose values are compared, such as the arm.
        by : str or list of str
            The columns that make the subgroups, each taken alone. They need not be in the formula.
        measure : {"odds-ratio", "ratio", "difference"}, optional
            Odds ratios are the regression's own. Risk ratios and differences are standardised over each subgroup's
            own rows. By default: odds ratios under a binary or cumulative logit, ratios under the log link, and
            otherwise differences.
        reference : value, optional
            The value of `factor` to compare with; by default the formula's reference level.
        null, alternative, cumulative
            As in `contrasts`.
        level, alpha
            As in `marginal_probabilities`.
        adjust : {"none", "max-t", "holm", "bonferroni"}
            Adjust the p-values and intervals for all the rows of each column of `by`.
        at : dict, optional
            The values of covariates, such as ``{"visit": 4}``: those to show or compare, or else to average over.

        Returns
        -------
        Subgroups
            With a `table` and a forest `plot`. `jointcat.table` lays it out for a paper.

        Examples
        --------
        >>> import jointcat as jc
        >>> fit = jc.gee("wheeze ~ smoking", jc.datasets.load("wheeze"), cluster="id", unit="age")
        >>> fit.subgroups("smoking", by="age").table[["value", "events", "total", "estimate"]].round(2)
          value  events  total  estimate
        0     7    31.0  187.0      1.04
        1     8    39.0  187.0      1.51
        2     9    35.0  187.0      1.38
        3    10    26.0  187.0      1.37
        """
        fit, names = self._record, list(by) if isinstance(by, list | tuple) else [by]
        if not names or not all(isinstance(name, str) for name in [factor, *names]):
            raise ModelError(
                "subgroups takes the names of columns, as in subgroups('arm', by=['sex', 'site'])."
            )
        margins = fit.model.margins
        chosen = (
            _DEFAULT_MEASURES.get((margins.kind, margins.link), "difference") if measure is None else measure
        )
        outcome, common = compared_events(fit, chosen, level, cumulative, False)
        how = Comparison(chosen, reference, False, adjust or "none", "table", common, null, alternative)

        def events(own: Record) -> Outcome:
            return Outcome.of(own, outcome.cumulative, False, level)

        splits = [Split.of(fit, events, factor, str(name), how, at, alpha) for name in dict.fromkeys(names)]
        result = Subgroups(fit, splits, how, outcome.cumulative, alpha)
        warn_not_estimable(result.table["estimable"].to_numpy())
        return result

    def icc(self, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate the intracluster correlation of the responses, given the formula's covariates.

        This is the ICC that a trial is planned with: the correlation of two responses themselves, or of their
        midranks if they are ordinal. It is smaller than a latent correlation such as `rho`. It comes from an analysis
        of variance of the residuals of the responses seen, and does not rest on the model of the association.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            `estimate`, `std_error`, `lower` and `upper`. With `group`, the first row is for two responses of the
            same group, and the second for those of different groups in one cluster.

        Examples
        --------
        >>> import jointcat as jc
        >>> fit = jc.gee("wheeze ~ age + smoking", jc.datasets.load("wheeze"), cluster="id")
        >>> fit.icc().round(2)  # doctest: +NORMALIZE_WHITESPACE
                 estimate  std_error  lower  upper
        pair
        same id      0.35       0.04   0.28   0.42
        """
        return icc(self._record, alpha)
