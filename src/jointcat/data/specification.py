"""What the user, and what an association, ask of the data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, get_args

from jointcat.arguments import require_choice
from jointcat.data import design as formulas
from jointcat.data import keys
from jointcat.data.cluster_means import ROW, as_columns
from jointcat.data.survey import Survey
from jointcat.errors import ModelError
from jointcat.io.spelling import fold

MarginsName = Literal["cumulative", "adjacent", "nominal"]
LinkName = Literal["logit", "probit", "cloglog", "log", "identity"]
PenaltyName = Literal["firth"]


@dataclass(frozen=True)
class Specification:
    """The arguments that every model takes."""

    formula: str
    cluster: str | Sequence[str]
    unit: str | None = None
    weights: str | None = None
    levels: Sequence[Any] | None = None
    offset: str | None = None
    margins: str = "cumulative"
    link: str = "logit"
    reference: Any = None
    thresholds: str | None = None
    group: str | None = None
    time: str | None = None
    trials: str | None = None
    survey: Survey | None = None
    crossed: str | None = None
    penalty: str | None = None

    def __post_init__(self) -> None:
        given: object = self.cluster
        if given is None and not self.survey:
            formulas.formula_terms(self.terms)  # a formula with a bar has its own advice
            raise ModelError("Name the column that identifies the clusters, as in cluster='id'.")
        object.__setattr__(self, "cluster", (ROW,) if given is None else keys.cluster_names(self.cluster))
        if isinstance(self.levels, set | frozenset) or not isinstance(self.levels, Iterable | None):
            raise ModelError(f"levels must be a list, from lowest to highest, not {self.levels!r}.")
        if self.levels is not None and not isinstance(self.levels, str):
            object.__setattr__(self, "levels", tuple(self.levels))
        if isinstance(self.unit, list | tuple) and len(self.unit) == 2:
            raise ModelError(
                f"unit takes one column. For units within parts of a cluster, such as visits of each eye, give "
                f"group={self.unit[0]!r} and unit={self.unit[1]!r} (--group and --unit)."
            )
        for name in ("unit", "weights", "offset", "thresholds", "group", "time", "trials", "crossed"):
            if not isinstance(getattr(self, name), str | None):
                raise ModelError(f"{name} must be text that names a column of the data.")
        require_choice("margins", self.margins, get_args(MarginsName))
        if not isinstance(self.survey, Survey | None):
            raise ModelError(f"survey must be such as jointcat.Survey(weights='w'), not {self.survey!r}.")
        if self.survey and self.weights:
            raise ModelError(
                "weights= counts identical clusters, which a survey does not have. Give survey= alone, with a "
                "row for each response."
            )
        if self.group and fold(self.group) in map(fold, self.cluster):
            raise ModelError(f"The group '{self.group}' splits a cluster, so leave it out of cluster=.")
        if self.crossed and self.survey:
            raise ModelError("The errors of a survey come from its design, so it does not take crossed=.")
        if self.crossed and [fold(self.crossed)] == list(map(fold, self.cluster)):
            raise ModelError(
                f"crossed= names a second factor beside the cluster, and '{self.crossed}' is both."
            )
        if self.penalty is not None:
            require_choice("penalty", self.penalty, get_args(PenaltyName))
            if self.against_penalty:
                raise ModelError(f"penalty='firth' does not suit {self.against_penalty}")
        if self.trials and (self.levels is not None or self.thresholds):
            raise ModelError("Events out of trials have two levels: leave out levels= and thresholds=.")
        if self.trials:
            # The trials of a row are exchangeable, so a unit would name several responses.
            object.__setattr__(self, "unit", None)

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Specification":
        """From the arguments of a public function, as its `locals()` gives them."""
        return cls(**{own.name: arguments[own.name] for own in fields(cls) if own.name in arguments})

    @property
    def against_penalty(self) -> str:
        """What rules out Firth's penalty, and what to do; empty if nothing does."""
        if self.survey:
            return "a survey, whose weighted likelihood has no scale of its own. Merge rare groups."
        if self.link in ("log", "identity"):
            return f"link='{self.link}', with infinite information at a risk of 1. Use the logit and risk_ratios()."
        if self.thresholds and self.margins == "cumulative":
            return "cumulative thresholds that vary, as it would make them meet. Use margins='adjacent'."
        return ""

    @property
    def response(self) -> str:
        """The formula's left-hand side."""
        return formulas.split_formula(self.formula)[0]

    @property
    def terms(self) -> str:
        """The formula's right-hand side."""
        return as_columns(formulas.split_formula(self.formula)[1])

    @property
    def series(self) -> list[str]:
        """The columns that identify a group of a cluster; without groups, the cluster."""
        return [*self.cluster, *filter(None, [self.group])]

    @property
    def keys(self) -> list[str]:
        """The columns that identify a row."""
        return list(dict.fromkeys([*self.cluster, *filter(None, [self.group, self.unit, self.time])]))


@dataclass(frozen=True)
class Needs:
    """What an association asks of the data.

    Attributes
    ----------
    chain : bool
        Units follow each other, so a gap between two responses gets a row.
    ordered : bool
        Units have an order, though gaps need no row.
    ordinal : bool
        Levels have an order.
    positions : bool
        Parameters belong to named units, so new data can have no others.
    dropout : bool
        Clusters start at the first unit and never return after leaving.
    first_missed : bool
        The first unit after a cluster leaves gets a row.
    real_time : bool
        Given times, the chain links each response to the last one seen, and a gap needs no row.
    timed : bool
        Each response needs a time, or else an ordered unit.
    counted : bool
        A row may stand for several responses, or have a sampling weight of its own.
    formulas : dict
        The covariates of each association parameter.
    by_unit : frozenset
        The parameters whose covariates may vary within a cluster.
    """

    chain: bool = False
    ordered: bool = False
    ordinal: bool = False
    positions: bool = False
    dropout: bool = False
    first_missed: bool = False
    real_time: bool = False
    timed: bool = False
    counted: bool = False
    formulas: dict[str, str] = field(default_factory=dict)
    by_unit: frozenset[str] = frozenset()

    def __or__(self, other: "Needs") -> "Needs":
        joined: dict[str, Any] = {
            f.name: getattr(self, f.name) | getattr(other, f.name) for f in fields(self)
        }
        return Needs(**joined)

    def given(self, spec: Specification) -> "Needs":
        """Settle the needs that depend on whether there are times and counts.

        Parameters
        ----------
        spec : Specification
            The user's arguments.

        Returns
        -------
        Needs
        """
        real_time = self.real_time and bool(spec.time)
        counted = self.counted and bool(spec.trials or spec.survey)
        by_unit = self.by_unit & frozenset(self.formulas)
        needs = replace(self, real_time=real_time, counted=counted, by_unit=by_unit)
        if real_time and not self.dropout:
            needs = replace(needs, chain=False, ordered=False, positions=False)
        # Needs that the data meet anyway are dropped, so that more structures can share one study.
        return replace(needs, ordinal=needs.ordinal and (needs.chain or spec.margins == "nominal"))
