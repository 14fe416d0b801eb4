"""One effect, pooled over imputations at every pair of shifts of two arms."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from jointcat import tolerances as tol
from jointcat.arguments import require_alpha, require_choice, require_count
from jointcat.arrays import Array, Seed
from jointcat.data.clusters import Rows, pack
from jointcat.data.frames import column, columns
from jointcat.data.keys import varying_row
from jointcat.data.levels import Labels
from jointcat.data.missed import Missed
from jointcat.data.prepare import prepare
from jointcat.data.rows import encode
from jointcat.data.study import Study
from jointcat.errors import DataError, LimitError, ModelError, listing
from jointcat.estimate.likelihood.space import parameter_index
from jointcat.inference.gee import GeeRecord
from jointcat.inference.pooling import rubin
from jointcat.inference.record import Record
from jointcat.inference.uncertainty import p_values, quantile
from jointcat.model.scales import SCALES
from jointcat.predict.averages import Outcome
from jointcat.predict.effects import MEASURE_NOUNS, MEASURES, covariates_of
from jointcat.predict.imputation import Imputer, Strategy, arms, completed, distinct, generators, missed_rows
from jointcat.predict.scenarios import At, Raw, Scenarios
from jointcat.progress import tracked
from jointcat.replicates import in_parallel
from jointcat.threads import one_blas_thread

Measure = Literal["odds-ratio", "difference", "ratio"]
MAX_ANALYSES = 1_000_000


@dataclass(frozen=True)
class Question:
    """The effect as the user states it."""

    arm: str
    reference: Any
    treated: Any
    measure: Measure | None
    at: At
    level: Any
    cumulative: bool
    term: str | None
    null: float | None


@dataclass(frozen=True)
class Grid:
    """The pooled effect at each pair of shifts."""

    table: pd.DataFrame
    imputed: pd.DataFrame
    arm: str
    arms: tuple[Any, Any]
    """The treated arm and the reference."""
    leavers: tuple[int, int]
    effect: str
    null: float
    strategy: str
    m: int
    alpha: float


def tipping_grid(
    fit: Record,
    question: Question,
    shifts: Sequence[float],
    m: int,
    strategy: Strategy,
    alpha: float,
    rng: Seed,
    n_jobs: int | None,
) -> Grid:
    """Each completed data set is analysed by GEE under working independence."""
    require_alpha(alpha)
    require_count("m", m, 2)
    sizes = _sizes(shifts, m)
    if fit.study.sampling:
        raise ModelError("tipping_point takes no survey. Use impute(shift=) and pool at each pair of shifts.")
    missed = missed_rows(fit)
    labels, codes = arms(missed, question.arm)
    pair = _pair(fit, question, labels, strategy)
    treated, control = (missed.left & (codes == labels.values.index(value)) for value in pair)
    if not (treated | control).any():
        raise DataError("Nobody in these arms left before the last unit, so no shift would change anything.")
    imputer = Imputer.of(fit, missed, strategy, question.arm, pair[1])
    analysis = _Analysis.of(fit, missed, question, pair)
    work = partial(_one_imputation, imputer, analysis, sizes, treated, control)
    results = list(tracked(in_parallel(work, generators(rng, m), n_jobs), m, "Imputations"))

    estimates, errors, df = np.array([cells for cells, _ in results]).transpose(2, 0, 1)
    pooled, back = rubin(estimates, errors**2, df.mean(0)), np.exp if analysis.ratio else np.asarray
    null = float(analysis.ratio) if question.null is None else question.null
    statistic = (pooled.estimate - (np.log(null) if analysis.ratio else null)) / pooled.std_error
    half = quantile(alpha, pooled.df) * pooled.std_error
    table = pd.DataFrame(
        {
            "shift_treated": np.repeat(sizes, len(sizes)),
            "shift_reference": np.tile(sizes, len(sizes)),
            "estimate": back(pooled.estimate),
            "std_error": pooled.std_error * (back(pooled.estimate) if analysis.ratio else 1),
            "lower": back(pooled.estimate - half),
            "upper": back(pooled.estimate + half),
            "statistic": statistic,
            "df": pooled.df,
            "p_value": p_values(statistic, pooled.df),
            "fmi": pooled.fmi,
        }
    )
    counts = np.sum([own for _, own in results], axis=0)
    index = pd.MultiIndex.from_product([pair, sizes], names=[question.arm, "shift"])
    imputed = pd.DataFrame(counts, index, list(fit.study.levels.values))
    first, second = (len(np.unique(missed.series[rows])) for rows in (treated, control))
    shares = imputed.div(imputed.sum(axis=1), axis=0)
    return Grid(table, shares, question.arm, pair, (first, second), analysis.words, null, strategy, m, alpha)


@one_blas_thread()
def _one_imputation(
    imputer: Imputer,
    analysis: "_Analysis",
    sizes: Array,
    treated: Array,
    control: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """(cells, 3) the effect, its error and its degrees of freedom; and (2 shifts, f) the levels drawn in each arm."""
    cluster, count = analysis.cluster, len(sizes)
    if np.intersect1d(cluster[treated], cluster[control]).size:
        shifts = sizes[:, None, None] * treated + sizes[:, None] * control
        y = imputer.draw(shifts.reshape(count**2, -1), rng).reshape(count, count, -1)
    else:
        # One arm's shift leaves the other's draws alone, so the diagonal of the grid holds them all.
        y = imputer.draw(sizes[:, None] * (treated | control), rng)
        y = np.where(treated, y[:, None], y)
    zero, f = int(np.argmax(sizes == 0)), imputer.fit.model.shape.f
    drawn = [np.bincount(own, minlength=f) for own in (*y[:, zero, treated], *y[zero][:, control])]
    cells = y.reshape(count**2, -1)
    first, which = distinct(cells.T)
    return np.array(list(analysis.effects(cells[first])))[which], np.array(drawn)


def _sizes(shifts: Sequence[float], m: int) -> Array:
    """In order, with 0 among them."""
    given = list(shifts) if pd.api.types.is_list_like(shifts) and not isinstance(shifts, dict) else []
    if not all(isinstance(x, Real) and np.isfinite(x) for x in given) or not any(given):
        raise ModelError(f"shifts must be a list of finite log odds, such as [-2, -1, 1, 2], not {shifts!r}.")
    sizes: Array = np.unique(np.round(np.array([0, *given], float), 12)) + 0.0
    if len(sizes) ** 2 * m > MAX_ANALYSES:
        raise LimitError(
            f"{len(sizes)} shifts and {m} imputations need over {MAX_ANALYSES:,} analyses. Use fewer of either."
        )
    return sizes


def _pair(fit: Record, question: Question, labels: Labels, strategy: Strategy) -> tuple[Any, Any]:
    """The treated arm and the reference."""
    covariates, arm = covariates_of(fit), question.arm
    [name] = covariates.names(arm)
    if name not in covariates.levels:
        raise ModelError(
            f"'{arm}' is a number with many values. Put it in the formula as a factor, C({arm})."
        )
    if question.reference is None and strategy != "mar":
        raise ModelError(f"'{strategy}' needs reference=, one of the arms {listing(labels.values)}.")
    others = list(labels.named(covariates.levels[name], arm))
    given = covariates.reference(name) if question.reference is None else question.reference
    reference = labels.named(given, arm)
    treated = np.setdiff1d(
        others if question.treated is None else labels.named(question.treated, arm), reference
    )
    if len(treated) != 1 or len(reference) != 1:
        raise ModelError(
            f"A tipping point compares two arms. Choose them from {listing(covariates.levels[name])} with "
            "treated= and reference=."
        )
    return labels.values[treated[0]], labels.values[reference[0]]


@dataclass(frozen=True)
class _Encoded(Scenarios):
    """Scenarios that are encoded once, for the many fits of one design."""

    @cached_property
    def _pieces(self) -> list[tuple[Raw, Array]]:
        return list(super().pieces())

    def pieces(self) -> Iterator[tuple[Raw, Array]]:
        return iter(self._pieces)


@dataclass(frozen=True)
class _Analysis:
    """The analysis of a completed data set. Only the responses change, so all else is prepared once."""

    study: Study
    rows: Rows
    measured: Callable[[Record], Array]
    """The effect, its error and its degrees of freedom."""
    words: str
    ratio: bool
    """Whether the effect is the logarithm of what is reported."""

    @classmethod
    def of(cls, fit: Record, missed: Missed, question: Question, pair: tuple[Any, Any]) -> Self:
        """The fit's own formula, on every row that has or gets a response."""
        spec = fit.study.spec
        study = prepare(replace(spec, weights=None), completed(fit, missed, [missed.y.clip(0)])[0])
        raw, offset = encode(spec, study.designs, columns(study.used, study.variables()))
        unit = study.units.codes(column(study.used, spec.unit)) if study.units and spec.unit else None
        others = {} if offset is None else {"offset": offset}
        rows = Rows(study.table.cluster, unit, study.responses(study.used), None, raw, others)
        first = GeeRecord.solved(study, "independence", "auto", None)
        ratio = question.term is None and question.measure != "difference"
        null = question.null
        if null is not None and not (isinstance(null, Real) and (0 if ratio else -np.inf) < null < np.inf):
            raise ModelError(f"null must be a value that the effect can take, not {null!r}.")
        if question.term is None:
            return cls(study, rows, *_contrast(first, question, pair), ratio)
        if question.measure or question.at or question.level is not None or question.cumulative:
            raise ModelError(
                "term= names a coefficient, so it takes no measure=, at=, level= or cumulative=."
            )
        i = parameter_index(first.model.names, question.term)
        return cls(study, rows, partial(_coefficient, i), f"coefficient {first.model.names[i]}", ratio)

    @cached_property
    def cluster(self) -> Array:
        """The cluster code of each row of the frame; -1 where it is not used."""
        codes = np.full(len(self.study.frame), -1)
        codes[self.study.table.source] = self.rows.cluster
        return codes

    def effects(self, responses: Array) -> Iterator[Array]:
        """From sets (s, rows) of the codes at each row of the frame. Each fit starts from the one before."""
        study, fit = self.study, None
        assert study.evidence
        for y in responses[:, study.table.source]:
            # A row that lacks a covariate of the association has no code, but its response counts here.
            clusters = pack(replace(self.rows, y=np.where(y < 0, self.rows.y, y)), study.designs)
            evidence = replace(study.evidence, table=replace(study.table, clusters=clusters))
            fit = GeeRecord.solved(replace(study, evidence=evidence), "independence", "auto", None, fit)
            found = self.measured(fit)
            if not (fit.status.converged and found[1] > 0):
                raise ModelError(
                    f"The {self.words} cannot be estimated in a completed data set. Use a simpler model."
                )
            yield found


def _coefficient(i: int, fit: Record) -> Array:
    return np.array([fit.natural[0][i], np.sqrt(fit.natural[1][i, i]), fit.df[i]])


def _contrast(
    fit: Record, question: Question, pair: tuple[Any, Any]
) -> tuple[Callable[[Record], Array], str]:
    """How to compare the arms in a fit like this one, and that in words."""
    measure, covariates = question.measure or "odds-ratio", covariates_of(fit)
    require_choice("measure", measure, MEASURES)
    scale, noun, [arm] = MEASURES[measure], MEASURE_NOUNS[measure], covariates.names(question.arm)
    at = covariates.chosen(_last_unit(fit, arm) if question.at is None else question.at)
    if arm in at:
        raise ModelError("Choose the arms with treated= and reference=, and not in at=.")
    common = measure == "odds-ratio" and question.level is None and fit.model.margins.kind == "cumulative"
    outcome = Outcome.of(fit, question.cumulative or common, False, question.level)
    over: Literal["balanced", "data"] = "balanced" if measure == "odds-ratio" else "data"
    scenarios = _Encoded.of(covariates, [arm], at | {arm: list(pair)}, over)
    p = outcome.probabilities(scenarios).values[:, outcome.varies]
    effects = np.subtract(*SCALES[scale].to(p))
    if not len(effects) or (len(effects) > 1 and not (common and np.ptp(effects) < tol.NO_EFFECT)):
        raise ModelError(
            f"The {noun} differs between the levels {listing(fit.study.levels.values)}. Choose one with level=, "
            "and add cumulative=True for that level or above."
        )
    event = int(outcome.varies.argmax())
    what = f"a higher {fit.study.spec.response}" if len(effects) > 1 else outcome.event(event)
    units = fit.study.units
    shown = {str(fit.study.spec.unit): [units.values[-1]]} if question.at is None and at and units else at
    where = "".join(f" at {name} = {listing(values)}" for name, values in shown.items())
    if units and not at:
        where = f" over all values of {fit.study.spec.unit}"
    words = f"{noun} of {what} for {arm} = {pair[0]} against {pair[1]}{where}"
    return partial(_compared, outcome, scenarios, event, scale), words


def _last_unit(fit: Record, arm: str) -> dict[str, Any]:
    """The covariates that depend on the unit alone, at the last unit; none if the arms' effect is one for all."""
    study, frame = fit.study, covariates_of(fit).frame
    if not (study.spec.unit and study.units):
        return {}
    unit = study.units.codes(column(study.used, study.spec.unit))
    at = {
        str(name): values.iloc[unit.argmax()]
        for name, values in frame.items()
        if name != arm and values.nunique() > 1 and varying_row(pd.factorize(values)[0], unit) is None
    }
    if not any(arm in reads and reads & at.keys() for reads in study.term_variables.values()):
        return {}
    if not study.units.ordered:
        raise ModelError(
            f"The units {listing(study.units.values)} have no order, so none is the last. If they are visits, make "
            f"'{study.spec.unit}' an ordered categorical. Otherwise choose with at=, or average with at={{}}."
        )
    return at


def _compared(outcome: Outcome, scenarios: Scenarios, event: int, scale: str, fit: Record) -> Array:
    p, root = (own[:, event] for own in replace(outcome, fit=fit).probabilities(scenarios))
    root = np.subtract(*(root / SCALES[scale].slope(p)[:, None]))
    return np.array(
        [np.subtract(*SCALES[scale].to(p)), np.linalg.norm(root), fit.uncertainty.df(root[None])[0]]
    )
