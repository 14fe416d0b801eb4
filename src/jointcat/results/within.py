"""The result of a conditional logistic regression."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike

from jointcat.data.frames import Frame
from jointcat.errors import ModelError, Notice, listing
from jointcat.inference.coefficients import effect_sizes, parameter_table
from jointcat.inference.notices import notices
from jointcat.inference.within import WithinRecord
from jointcat.render.document import Document, Element, Text
from jointcat.results.coefficients import Coefficients
from jointcat.results.description import estimates
from jointcat.results.sentences import covariance_sentence, data_sentences


@dataclass(frozen=True, eq=False, repr=False)
class WithinFit(Coefficients):
    """The result of `within`: odds ratios that compare the units of one cluster. It gives no risks."""

    _record: WithinRecord

    @property
    def llf(self) -> float:
        """The conditional log-likelihood; for ordered levels, its sum over the cuts."""
        return self._record.llf

    @property
    def n_informative(self) -> int:
        """The number of clusters in which both the response and some covariate vary. The others add nothing."""
        return self._record.informative

    @cached_property
    def notices(self) -> tuple[Notice, ...]:
        """What a reader must know, as sentences that each have a `kind`."""
        separation = Notice(
            "separation",
            f"Separation: there is no finite estimate for {listing(self._record.status.separated)}, as the higher "
            "response is on the same side in every cluster that informs it. For one exposure in pairs, square() has "
            "an exact test.",
        )
        return tuple(separation if own.kind == "separation" else own for own in notices(self._record))

    def refit(self, data: Frame) -> "WithinFit":
        """Fit the same model to other data.

        Parameters
        ----------
        data : DataFrame
            A frame with the columns that the model reads.

        Returns
        -------
        WithinFit
            A new fit, with the same kind of covariance.
        """
        return WithinFit(self._record.recipe.fit(data))

    def save(self, path: str | PathLike[str]) -> None:
        """Refuse, since such a fit predicts nothing.

        Parameters
        ----------
        path : str or path
            Not written.
        """
        raise ModelError(
            "A fit within clusters predicts nothing, so it is not saved. Keep its tidy() or summary()."
        )

    def _describe(self, alpha: float = 0.05) -> Document:
        fit, table = self._record, parameter_table(self._record, alpha)
        response, levels = fit.study.spec.response, fit.study.levels.values
        event = f"{response} = {levels[1]}" if len(levels) == 2 else f"a higher {response}, at any cut"
        errors = "Model-based standard errors, which take a cluster's responses to be otherwise independent."
        sentences = [
            *data_sentences(fit),
            f"Only the {fit.informative} clusters in which both the response and a covariate vary give information.",
            f"Conditional log-likelihood {fit.llf:.3f}"
            + (", summed over the cuts." if len(levels) > 2 else "."),
            errors if fit.covariance == "model" else covariance_sentence(fit),
            f"The odds ratios are of {event}, between units of one cluster. They are not effects in the population.",
        ]
        body: list[Element] = [*map(Text, sentences), estimates(table, alpha, effect_sizes(fit, alpha))]
        values = {
            "formula": self.formula,
            "levels": self.levels,
            "nobs": self.nobs,
            "n_clusters": self.n_clusters,
            "n_informative": fit.informative,
            "converged": self.converged,
            "covariance": fit.covariance,
            "llf": fit.llf,
            "params": table["estimate"],
            "bse": table["std_error"],
            "df": table["df"],
            "pvalues": table["p_value"],
            "conf_int": dict(zip(table.index, table[["lower", "upper"]].to_numpy(), strict=True)),
            "left_out": fit.study.left_out,
        }
        return Document(f"{fit.method.title}: {self.formula}", body, self.notices, values)

    def __repr__(self) -> str:
        return f"<WithinFit {self.formula!r}, {self.n_informative} of {self.n_clusters} clusters informative>"
