"""The result of a posterior predictive check."""

from dataclasses import dataclass

import pandas as pd

from jointcat.errors import Notice
from jointcat.render.document import Document, Element, Table, Text
from jointcat.render.phrases import confidence
from jointcat.render.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Result):
    """The result of `Posterior.check`: the data's counts beside those of replicates drawn from the posterior.

    Each table has `observed`, the replicates' mean `expected`, their interval from `lower` to `upper`, and
    `p_higher`: the share of them above the observed count, with ties halved. Near 0 or 1 it shows misfit.

    Attributes
    ----------
    margins : DataFrame
        The responses at each `unit` and `level`.
    counts : DataFrame
        The clusters with each number of units `affected`: above the lowest level.
    alpha : float
        One minus the level of the intervals.
    notices : tuple of Notice
        Why the draws behind the check may not be trusted.
    """

    margins: pd.DataFrame
    counts: pd.DataFrame
    alpha: float
    notices: tuple[Notice, ...]

    def _describe(self) -> Document:
        reading = (
            f"lower and upper hold {confidence(self.alpha)} of the replicates. p_higher is the share of them above "
            "the observed count: near 0 or 1 it shows misfit."
        )
        formats = dict.fromkeys(("expected", "lower", "upper"), "{:.1f}".format) | {
            "p_higher": "{:.3f}".format
        }
        tables = {"Margins": self.margins, "Clusters by their number of affected units": self.counts}
        body: list[Element] = [Text(reading)]
        body += [Table.of(table, title, index=False, formats=formats) for title, table in tables.items()]
        return Document("Posterior predictive check", body, self.notices, vars(self))
