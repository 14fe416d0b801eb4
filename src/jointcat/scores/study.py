"""Two visits and their formulas to the arrays of the bivariate model or of a reduced one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.design import formula_terms, formula_variables
from jointcat.data.frames import columns
from jointcat.data.notices import factor_notices
from jointcat.errors import DataError, Notice, listing
from jointcat.scores import problem as problems
from jointcat.scores.design import Column, ScoreDesign, lay_out, needed_terms, require_size, without_aliases
from jointcat.scores.grades import Scoring
from jointcat.scores.problem import Baseline, Problem, ScorePrior
from jointcat.scores.reductions import Reduction, SeverityScale, reduction
from jointcat.scores.waves import Wave, baseline_rows, has_column, in_baseline


@dataclass(frozen=True, eq=False)
class Inputs:
    """What the bivariate model and its reductions share. `formulas` are the common one and each side's."""

    responses: tuple[str, str]
    formulas: tuple[str, str, str]
    scoring: Scoring
    scale: SeverityScale
    wave: Wave
    baseline: Wave | None
    keys: tuple[str, ...]

    @property
    def carried(self) -> list[str]:
        """The names of the baseline scores as covariates."""
        return carried_names(self.responses) if self.keys else []

    def covariates(self, frame: pd.DataFrame, names: Iterable[str], baseline: Wave | None) -> pd.DataFrame:
        """Columns of a frame, with each person's baseline scores joined where they are among `names`."""
        wanted = sorted(set(names))
        result = columns(frame, [name for name in wanted if name not in self.carried], "covariate")
        if baseline and set(self.carried) & set(wanted):
            rows = baseline_rows(frame, baseline.frame, self.keys)
            if len(rows) and (rows < 0).all():
                raise DataError(
                    f"No id in {listing(self.keys)} occurs in the baseline too, so no baseline grade can be "
                    "carried over. Check that both visits write their ids alike."
                )
            result[self.carried] = np.vstack([baseline.scores, [np.nan, np.nan]])[rows]
        return result


def carried_names(responses: Sequence[str]) -> list[str]:
    """What the baseline scores are called in the follow-up's model."""
    return [f"baseline_{name}" for name in responses]


@dataclass(frozen=True, eq=False)
class ScoreStudy:
    """x (people, sides, p) and y (people, sides), which is NaN where a score is not used.

    `reduction` is None for the bivariate model. People are those of `inputs.wave.people`, used or not.
    """

    inputs: Inputs
    reduction: Reduction | None
    layout: ScoreDesign
    stand_ins: dict[str, set[str]]
    """For each term that lost some of its columns, the terms that determine those."""
    covariates: pd.DataFrame
    x: Array
    y: Array
    left_out: dict[str, int]
    notices: tuple[Notice, ...]

    @property
    def used(self) -> Array:
        """(people, sides): the scores in the model."""
        result: Array = ~np.isnan(self.y)
        return result

    @property
    def targets(self) -> tuple[str, ...]:
        """The name of each side's score."""
        return (self.reduction.kind,) if self.reduction else self.inputs.responses


def prepare(
    inputs: Inputs, kind: str | None, kappa: float, sigma2_prior: Any, prior_mean: Any, v: Any
) -> tuple[ScoreStudy, Problem]:
    """The bivariate model or, with `kind`, the model of that reduced score."""
    wave = inputs.wave
    variables = [formula_variables(formula) for formula in inputs.formulas]
    # Each term has a column at least, which is known before any weights are expanded.
    require_size(
        len({term for formula in inputs.formulas for term in formula_terms(formula)}), len(wave.people)
    )
    covariates = inputs.covariates(wave.frame, set().union(*variables), inputs.baseline).take(wave.people)
    scores = wave.scores[wave.people]
    answered = ~np.isnan(scores)
    complete = np.column_stack([covariates[variables[0] + own].notna().all(axis=1) for own in variables[1:]])
    if kind is not None:
        answered, complete = answered[:, :1] & answered[:, 1:], complete[:, :1] & complete[:, 1:]
    used = answered & complete
    problems.require_people(used)
    rule = None if kind is None else reduction(kind, scores[used[:, 0]], inputs.scale)
    y = np.where(used, rule(scores)[:, None] if rule else scores, np.nan)

    layout = lay_out(inputs.formulas, covariates, used, inputs.responses)
    x = layout.matrix(covariates, layout.columns, used)
    positions, stand_ins = without_aliases(layout.columns, x[used])
    if not len(positions):
        raise DataError("Every column of the model is 0. Keep the intercept, or add a covariate that varies.")
    kept, x = tuple(layout.columns[j] for j in positions), x[..., positions]
    notices = wave.reading([*inputs.keys, *(name for name in covariates if name not in inputs.carried)])
    notices += _aliased(layout, kept, covariates) + _incomplete(
        covariates, variables, answered & ~complete, rule
    )
    left_out = {"a missing score": (~answered).sum(), "a missing covariate": (answered & ~complete).sum()}

    names = [column.name for column in kept]
    given, earlier = problems.given_mean(prior_mean, names), None
    if inputs.baseline and np.isnan(given).any():
        with in_baseline():
            earlier, more = _baseline(inputs, inputs.baseline, rule, layout, kept)
        notices += more
    prior = ScorePrior(
        problems.checked_kappa(kappa),
        problems.checked_sigma2_prior(sigma2_prior),
        given,
        problems.given_covariance(v, names),
        earlier,
    )
    counts = {why: int(count) for why, count in left_out.items() if count}
    needs = needed_terms(kept, stand_ins)
    return (
        ScoreStudy(inputs, rule, layout, stand_ins, covariates, x, y, counts, tuple(notices)),
        Problem(kept, needs, tuple(range(len(kept))), problems.checked_statistics(x, y), prior),
    )


def _baseline(
    inputs: Inputs, wave: Wave, rule: Reduction | None, layout: ScoreDesign, kept: Sequence[Column]
) -> tuple[Baseline, list[Notice]]:
    """The baseline in the follow-up's coding, so that a coefficient means the same at both visits."""
    require_size(len(kept), len(wave.people))
    variables = {name for column in kept for name in column.variables} - set(inputs.carried)
    present = {name for name in variables if has_column(wave.frame, name)}
    known = np.array([column.variables <= present for column in kept])
    y = wave.scores[wave.people]
    y = rule(y)[:, None] if rule else y
    answered = ~np.isnan(y)
    covariates = columns(wave.frame, sorted(present), "covariate").take(wave.people)
    x = np.zeros((*y.shape, len(kept)))
    wanted = [column for column, there in zip(kept, known, strict=True) if there]
    x[..., known] = layout.matrix(covariates, wanted, answered, strict=False)
    used = answered & ~np.isnan(x).any(-1)
    if used.sum() <= known.sum():
        raise DataError(
            f"Only {used.sum()} scores have every covariate, at levels that the follow-up has too: too few to "
            f"set the prior means of {known.sum()} coefficients. Check that both visits code them alike."
        )
    result = problems.baseline(x[used], y[used])
    notices = [
        Notice("reading", f"In the baseline: {text}") for text in wave.reading([*inputs.keys, *present])
    ]
    unknown = [
        column.name
        for column, estimable in zip(kept, result.estimable, strict=True)
        if not estimable and not column.variables & set(inputs.carried)
    ]
    if unknown:
        text = (
            f"The baseline lacks or cannot estimate {listing(unknown)}, so it gives them a prior mean of 0."
        )
        notices.append(Notice("not-estimable", text))
    if count := (answered & ~used).sum():
        text = (
            f"{count} baseline scores were left out of the prior mean, for a missing covariate or a level "
            "that the follow-up lacks."
        )
        notices.append(Notice("left-out", text))
    return result, notices


def _aliased(layout: ScoreDesign, kept: Sequence[Column], covariates: pd.DataFrame) -> list[Notice]:
    notices = []
    if dropped := [column.name for column in layout.columns if column not in kept]:
        text = f"Aliased columns were dropped: {listing(dropped)}. Other columns determine them."
        notices.append(Notice("aliased", text))
    for block in layout.blocks:
        notices += factor_notices(covariates, block.design)
    return list(dict.fromkeys(notices))


def _incomplete(
    covariates: pd.DataFrame, variables: Sequence[list[str]], lost: Array, rule: Reduction | None
) -> list[Notice]:
    if not lost.any():
        return []
    needs = [list(covariates)] if rule else [{*variables[0], *own} for own in variables[1:]]
    gaps = pd.concat(
        [covariates.loc[lost[:, s], sorted(names)].isna().sum() for s, names in enumerate(needs)]
    )
    counts = ", ".join(f"'{name}' in {n:.0f}" for name, n in gaps.groupby(level=0).sum().items() if n)
    what = "people" if rule else "scores"
    return [Notice("left-out", f"{lost.sum()} {what} were left out for a missing covariate: {counts}.")]
