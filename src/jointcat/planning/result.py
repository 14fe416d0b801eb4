"""What `jointcat.power` returns."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from jointcat import tolerances as tol
from jointcat.arguments import require_count
from jointcat.arrays import Array, Seed, seeded
from jointcat.errors import ModelError, Notice
from jointcat.planning import protocol
from jointcat.planning.design import Design
from jointcat.planning.inputs import listed, number
from jointcat.planning.question import Question
from jointcat.planning.simulation import Rejections, sequences_of, workers
from jointcat.planning.variance import Precision, independent_variance
from jointcat.render import plot_style
from jointcat.render.document import Document, Element, Heading, Table, Text
from jointcat.render.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEW_DEGREES = 4
FEW_EVENTS = 5
_CURVE_POINTS = 24
_ICC_ODDS = (1 / 2, 2 / 3, 1, 3 / 2, 2)


@dataclass(frozen=True, eq=False, repr=False)
class Power(Result):
    """A planned trial, with its power by formula.

    Attributes
    ----------
    power : float
        The chance that the test rejects. Where the clusters were solved for, it is that of their rounded number.
    clusters : int
        The number that is randomised, in all sequences and before any dropout.
    odds_ratio : float
        The population-averaged odds of the event, or of higher levels, under treatment over those under control.
    """

    power: float
    clusters: int
    odds_ratio: float
    _question: Question
    _wanted: float | None
    _pilot_notices: tuple[Notice, ...]

    @property
    def _effect(self) -> float:
        return math.log(self.odds_ratio)

    @cached_property
    def _precision(self) -> Precision:
        return self._question.precision(self._effect, self._question.dealt(self.clusters))

    @property
    def design(self) -> Design:
        """The layout of the trial."""
        return self._question.design

    @property
    def allocation(self) -> pd.Series:
        """The number of clusters in each sequence."""
        index = pd.Index(self.design.sequences, name="sequence")
        return pd.Series(self._question.dealt(self.clusters), index, name="clusters")

    @property
    def control(self) -> float | Array:
        """The risk, or the levels' probabilities, under control in the first period."""
        return _as_given(self._question.responses.control)

    @property
    def treated(self) -> float | Array:
        """The same under treatment."""
        return _as_given(self._question.responses.treated(self._effect))

    @property
    def alpha(self) -> float:
        """The level of the test."""
        return self._question.alpha

    @property
    def sides(self) -> int:
        """1 or 2."""
        return self._question.sides

    @property
    def margin(self) -> float | None:
        """The margin as an odds ratio, if there is one."""
        return math.exp(self._question.null) if self._question.null else None

    @cached_property
    def _cells(self) -> Array:
        """(sequences, periods) the expected responses."""
        sizes, chance = self.design._size_rule
        return np.outer(self.allocation, chance @ sizes)

    @property
    def responses(self) -> float:
        """The number of responses that is expected, after any losses."""
        return float(self._cells.sum())

    @property
    def std_error(self) -> float:
        """The expected standard error of the log odds ratio."""
        return math.sqrt(self._precision.variance / self.clusters)

    @property
    def df(self) -> float:
        """The expected degrees of freedom of the test."""
        return self._precision.df(self.clusters)

    @property
    def design_effect(self) -> float:
        """The variance over that of a parallel trial of as many treated and control responses, all independent."""
        arms = np.bincount(self.design._treated.ravel(), self._cells.ravel())
        return self.std_error**2 / independent_variance(self._question.responses, self._effect, arms)

    @property
    def latent_correlation(self) -> float:
        """The correlation of normal scores, such as `rho`, that gives the first ICC."""
        members, own = self._question.responses.latent[:, 0]
        return float(own[1] if self.design.size == 1 and len(own) > 1 else members[0])

    @property
    def call(self) -> str:
        """The call of `gee` that the power is for, on `data` with the columns of `trial`."""
        return self._question.analysis.call

    @property
    def protocol(self) -> str:
        """A paragraph for the protocol, with every assumption."""
        return protocol.paragraph(self._question, self._effect, self.clusters, self.power)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What a reader should know before relying on the answer."""
        notices, question = list(self._pilot_notices), self._question
        if self.design.size == 1 and self.design.periods == 1 and self.design.icc:
            text = "Each cluster has one response, so the ICC plays no part. If they have more, give size= (--size)."
            notices.append(Notice("unused-icc", text))
        if len(question.tails) == 1 and question.side * (self._effect - question.null) < 0:
            text = (
                f"The test is to show an odds ratio {question.beyond}, and the true one is {self.odds_ratio:.3g}, so "
                "this is the chance of a false claim. For the other side, give direction= (--direction)."
            )
            notices.append(Notice("wrong-side", text))
        if self.df < FEW_DEGREES:
            text = f"The test has only {self.df:.1f} degrees of freedom, so check the power by simulation."
            notices.append(Notice("rough-formula", text))
        below = special.expit(self._question.responses.logits(self._effect))
        arms = np.array([self._cells * (self.design._treated == arm) for arm in (0, 1)])
        events = np.minimum(np.tensordot(arms, below), np.tensordot(arms, 1 - below)).max(1).min()
        if events < FEW_EVENTS:
            text = (
                f"One arm expects only {events:.1f} responses of its rarer kind. The formula is then rough, and a "
                "trial with none has no Wald test. Check it by simulation."
            )
            notices.append(Notice("few-events", text))
        return tuple(notices)

    def curve(self, clusters: Iterable[int] | None = None) -> pd.DataFrame:
        """Give the power, by formula, at other numbers of clusters.

        Parameters
        ----------
        clusters : iterable of int, optional
            By default, numbers that fill the sequences, up to about twice the plan's.

        Returns
        -------
        pandas.DataFrame
            The columns `clusters` and `power`.
        """
        question = self._question
        if clusters is None:
            block, known = int(self.design._ratio.sum()), question.precision(self._effect, self.design._ratio)
            step = block * math.ceil(2 * self.clusters / block / _CURVE_POINTS)
            rows = [
                (n, question.power(self._effect, known, n))
                for n in range(step, 2 * self.clusters + step, step)
            ]
        else:
            counts = list(clusters) if isinstance(clusters, Iterable) else [clusters]
            for count in counts:
                require_count("clusters", count)
            rows = [(n, question.power_at(self._effect, n)) for n in counts]
        return pd.DataFrame(rows, columns=["clusters", "power"]).dropna(ignore_index=True)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the power curve, and mark the plan.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from matplotlib import ticker

        ax, curve = plot_style.axes(ax), self.curve()
        style = plot_style.series_style(len(ax.get_legend_handles_labels()[0]))
        label = f"Odds ratio {self.odds_ratio:.3g}: {self.power:.0%} with {self.clusters:,} clusters"
        ax.plot(curve["clusters"], curve["power"], color=style["color"], linestyle=style["linestyle"])
        ax.plot(self.clusters, self.power, label=label, **style)
        ax.set(xlabel="Clusters in all", ylabel="Power", ylim=(0, 1.01))
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        ax.grid(alpha=0.3)
        ax.legend(loc="lower right", frameon=False)
        return ax

    def icc_table(self, iccs: Iterable[float] | None = None) -> pd.DataFrame:
        """Show, by formula, how the plan depends on the ICC.

        Parameters
        ----------
        iccs : iterable of float, optional
            Values of the first ICC; by default from half its odds to twice them. Any other ICCs move with it, so that
            the cluster's and the member's autocorrelations stay as they are.

        Returns
        -------
        pandas.DataFrame
            By `icc`: the `power` and `design_effect` of the plan's clusters, and the `clusters` that would give the
            power that was asked for, or else the plan's.
        """
        design = self.design
        if design.size == 1 and design.periods == 1:
            raise ModelError("Each cluster of this design has one response, so there is no ICC to vary.")
        own = listed(design.icc)[-1:] if design.size == 1 else listed(design.icc)
        if iccs is None:
            iccs = (
                special.expit(special.logit(own[0]) + np.log(_ICC_ODDS)) if own[0] else (0, 0.01, 0.02, 0.05)
            )
        wanted = self._wanted or self._question.power(self._effect, self._precision, self.clusters)
        rows = {}
        for value in iccs if isinstance(iccs, Iterable) else [iccs]:
            icc = number("icc", value, 0, 1, closed="[")
            question = self._question.with_design(replace(design, icc=_moved(own, icc)))
            plan = replace(self, power=question.power_at(self._effect, self.clusters), _question=question)
            # An effect that was solved for gives its power only to the precision of the search.
            needed = question.clusters_for(self._effect, wanted - tol.DIFFERENCED)
            rows[icc] = (plan.power, plan.design_effect, needed)
        return pd.DataFrame(rows.values(), pd.Index(rows, name="icc"), ["power", "design_effect", "clusters"])

    def trial(self, rng: Seed = None) -> pd.DataFrame:
        """Draw one synthetic trial, to try the analysis on.

        Parameters
        ----------
        rng : int or numpy.random.Generator, optional
            The seed.

        Returns
        -------
        pandas.DataFrame
            A row for each response, with `cluster`, `period`, `treated` (0 or 1) and the level `y`, from 0.
        """
        question, sequence = self._question, sequences_of(self._question, self.clusters)
        return question.analysis.frame(question.responses.draw(self._effect, sequence, seeded(rng)), sequence)

    def simulate(
        self, n: int = 1000, *, rng: Seed = None, under_null: int | None = None, n_jobs: int | None = None
    ) -> "SimulatedPower":
        """Find the power, and the type I error, by running the analysis on simulated trials.

        Parameters
        ----------
        n : int
            The number of trials with the effect.
        rng : int or numpy.random.Generator, optional
            The seed. The same one gives the same results.
        under_null : int, optional
            The number with no effect, or with that of the margin; by default `n` too.
        n_jobs : int, optional
            The number of workers, as in `replicate`. By default one for each 500 trials, up to the number of cores.

        Returns
        -------
        SimulatedPower
            This plan, with the share of trials that rejected as its `power`.

        Examples
        --------
        >>> import jointcat as jc
        >>> plan = jc.power(jc.Design(["0", "1"], size=50, icc=0.05), control=0.2, treated=0.12, clusters=30)
        >>> trials = plan.simulate(20, rng=1)
        >>> trials.n_failed, abs(trials.power - plan.power) < 3 * trials.power_se
        (0, True)
        """
        under_null, question, generator = n if under_null is None else under_null, self._question, seeded(rng)
        require_count("The number of trials", n)
        require_count("under_null", under_null)
        n_jobs = workers(n + under_null) if n_jobs is None else n_jobs
        effect = Rejections.of(question, self._effect, self.clusters, n, generator, n_jobs)
        null = Rejections.of(question, question.null, self.clusters, under_null, generator, n_jobs)
        return SimulatedPower(
            effect.share,
            self.clusters,
            self.odds_ratio,
            question,
            self._wanted,
            self._pilot_notices,
            effect,
            null,
        )

    def _power_rows(self) -> list[tuple[str, str]]:
        return [("Power", f"{self.power:.1%}")]

    def _values(self) -> dict[str, Any]:
        names = (
            "power", "clusters", "odds_ratio", "control", "treated", "alpha", "sides", "margin", "responses",
            "design_effect", "std_error", "df", "latent_correlation", "call", "protocol",
        )  # fmt: skip
        values = {name: getattr(self, name) for name in names}
        return values | {"sequences": list(self.design.sequences), "allocation": self.allocation.tolist()}

    def _describe(self) -> Document:
        responses = self._question.responses
        rows = [
            *self._power_rows(),
            ("Clusters in all", f"{self.clusters:,}"),
            ("Responses expected", f"{self.responses:,.0f}"),
            ("Odds ratio", f"{self.odds_ratio:.3g}"),
            ("Under control", protocol.distribution(responses.control)),
            ("Under treatment", protocol.distribution(responses.treated(self._effect))),
            ("Design effect", f"{self.design_effect:.2f}"),
            ("Standard error of the log odds ratio", f"{self.std_error:.3g}"),
            ("Degrees of freedom", f"{self.df:.1f}"),
        ]
        body: list[Element] = [
            Table("", ["", ""], rows, words=[0, 1]),
            Heading("Analysis"), Text(self.call), Heading("For the protocol"), Text(self.protocol),
        ]  # fmt: skip
        return Document(f"Power to {protocol.aim(self._question)}", body, self.notices, self._values())


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedPower(Power):
    """A planned trial, with the power that its analysis had in simulated trials.

    Attributes
    ----------
    power : float
        The share of all trials that rejected. One whose fit failed has shown nothing, and counts as not rejecting.
    clusters, odds_ratio
        As in `Power`.
    """

    _with_effect: Rejections
    _under_null: Rejections

    @property
    def power_se(self) -> float:
        """The Monte Carlo standard error of `power`."""
        return self._with_effect.error

    @property
    def formula_power(self) -> float:
        """The power by formula."""
        return self._question.power(self._effect, self._precision, self.clusters)

    @property
    def type_one_error(self) -> float:
        """The share that rejected among trials with no effect, or with that of the margin."""
        return self._under_null.share

    @property
    def type_one_error_se(self) -> float:
        """The Monte Carlo standard error of `type_one_error`."""
        return self._under_null.error

    @property
    def failures(self) -> dict[str, int]:
        """How many fits failed for each reason, with the effect or without."""
        return dict(Counter([*self._with_effect.failures.values(), *self._under_null.failures.values()]))

    @property
    def n_failed(self) -> int:
        """How many fits failed in all."""
        return sum(self.failures.values())

    @property
    def protocol(self) -> str:
        """A paragraph for the protocol, with every assumption and the results of the simulation."""
        return (
            f"{protocol.paragraph(self._question, self._effect, self.clusters, self.formula_power)} In "
            f"{self._with_effect.trials:,} simulated trials the power was {self.power:.1%}, and in "
            f"{self._under_null.trials:,} under the null hypothesis the type I error was {self.type_one_error:.1%}."
        )

    @property
    def notices(self) -> tuple[Notice, ...]:
        """Those of the plan, and the fits that failed."""
        failed = (
            Notice("failed-fits", f"{count:,} of the fits failed, and count as not rejecting. {reason}")
            for reason, count in self.failures.items()
        )
        return (*super().notices, *failed)

    def _power_rows(self) -> list[tuple[str, str]]:
        def shown(own: Rejections) -> str:
            return (
                f"{own.share:.1%} of {own.trials:,} trials (Monte Carlo error {own.error:.1%}; "
                f"{len(own.failures):,} failed)"
            )

        return [
            ("Power by simulation", shown(self._with_effect)),
            ("Type I error", shown(self._under_null)),
            ("Power by formula", f"{self.formula_power:.1%}"),
        ]

    def _values(self) -> dict[str, Any]:
        names = ("power_se", "formula_power", "type_one_error", "type_one_error_se", "n_failed", "failures")
        counts = {"trials": self._with_effect.trials, "under_null": self._under_null.trials}
        return super()._values() | {name: getattr(self, name) for name in names} | counts


def _as_given(probabilities: Array) -> float | Array:
    return float(probabilities[1]) if len(probabilities) == 2 else probabilities.copy()


def _moved(icc: Sequence[float], first: float) -> list[float]:
    """Other ICCs with the same autocorrelations of the cluster and of the member (Hooper et al. 2016)."""
    if len(icc) == 1:
        return [first]
    between = first * (icc[1] / icc[0] if icc[0] else 1)
    return [first, between, *(between + (1 - first) * (own - icc[1]) / (1 - icc[0]) for own in icc[2:])]
