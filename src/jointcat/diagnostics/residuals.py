"""Randomised quantile residuals (Dunn and Smyth 1996), each given the responses before it (Rosenblatt 1952)."""

from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy import special

from jointcat import tolerances as tol
from jointcat.arguments import require_choice
from jointcat.arrays import Array
from jointcat.data.rows import response_values
from jointcat.data.subsets import origins
from jointcat.data.trials import split_trials, whole_numbers
from jointcat.inference.record import Record
from jointcat.predict.forecast import clock, forecastable, histories, in_one_pass, links_responses
from jointcat.predict.rows import predict

ResidualKind = Literal["quantile", "marginal"]


class Brackets(NamedTuple):
    """Where each response lies in its own distribution."""

    row: Array
    """Its position in the data as given. The trials of a row share one."""
    mass: Array
    """(3, responses) the probabilities below, at and above it."""

    def draw(self, rows: int, rng: np.random.Generator) -> Array:
        """(rows,) a normal score from within each bracket; NaN at a row that has none."""
        (below, at, above), u = self.mass, rng.random(len(self.row))
        below, above = below + u * at, above + (1 - u) * at
        # The smaller tail keeps its digits.
        z = np.copysign(special.ndtri(np.maximum(np.minimum(below, above), tol.UNDERFLOW)), below - above)
        with np.errstate(invalid="ignore"):
            result: Array = np.bincount(self.row, z, rows) / np.sqrt(np.bincount(self.row, minlength=rows))
        return result


def residuals(fit: Record, kind: str, rng: np.random.Generator) -> pd.Series:
    """One for each row of the data as given."""
    given = fit.study.given
    return pd.Series(brackets(fit, kind, rng).draw(len(given), rng), given.index, name="residual")


def brackets(fit: Record, kind: str, rng: np.random.Generator) -> Brackets:
    """Those of the responses in the fit."""
    require_choice("kind", kind, get_args(ResidualKind))
    study = fit.study
    rows = np.unique(origins(study)[study.table.source])
    if kind == "quantile" and links_responses(fit):
        return _sequential(fit, rows, rng)
    p = predict(fit, None, False, quiet=True)[list(study.levels.values)].to_numpy()[rows].T
    if not study.spec.trials:
        y = study.levels.codes(response_values(study.given, study.spec), strict=False)
        return Brackets(rows, _around(p, y[rows]))
    from scipy import stats  # slow to import

    events, trials = (
        whole_numbers(study.given, name, "column")[rows].astype(int)
        for name in (study.spec.response, study.spec.trials)
    )
    count = stats.binom(trials, p[1])
    return Brackets(rows, np.stack([count.cdf(events - 1), count.pmf(events), count.sf(events)]))


def _sequential(fit: Record, fitted: Array, rng: np.random.Generator) -> Brackets:
    """Of the rows `fitted`, each given those before it. Events out of trials are taken one trial at a time."""
    study, spec = fit.study, fit.study.spec
    whole, origin = study.given, np.arange(len(study.given))
    if spec.trials:
        whole, origin = split_trials(whole, spec.response, spec.trials, singly=True)
    y, used = study.levels.codes(response_values(whole, spec), strict=False), np.isin(origin, fitted)
    rows = np.flatnonzero(used)
    if study.needs.chain and not used.all():
        # Rows without a response hold the covariates of a chain's gaps.
        rows = np.union1d(rows, forecastable(study, whole, y))
    frame, y, used = whole.take(rows), np.where(used, y, -1)[rows], used[rows]
    # Ties are broken at random: the order of the rows may follow the responses, as in sorted data.
    order = np.lexsort((rng.random(len(rows)), clock(study, frame)))
    when = np.empty(len(rows))
    when[order] = np.arange(len(rows))
    p = in_one_pass(fit, frame, y, when)
    mass = _by_history(fit, frame, y, when) if p is None else _around(p, y)
    return Brackets(origin[rows[used]], mass[:, used].clip(0, 1))


def _around(p: Array, y: Array) -> Array:
    """(3, rows) the probabilities below, at and above each response."""
    side = np.sign(np.arange(len(p))[:, None] - y)
    return np.stack([(p * (side == own)).sum(0) for own in (-1, 0, 1)])


def _by_history(fit: Record, frame: pd.DataFrame, y: Array, when: Array) -> Array:
    """The same from joint probabilities, given the responses with a smaller `when`."""
    table = fit.study.arrange(frame, y=y, collapse=False)
    # A pairwise likelihood describes pairs, and its larger sets would need simulation.
    pairwise, level = fit.model.kernel.composite, np.arange(fit.model.shape.f)[:, None]
    mass, so_far = np.zeros((3, len(y))), np.zeros(len(table.clusters.member))
    for history in histories(fit, table, when, y >= 0, last_only=pairwise):
        own, cluster = y[history.row], table.cluster[history.row]
        if pairwise:
            so_far[cluster] = history.log_probabilities(fit, (level >= 0)[None])[0]
        # The probability of the responses so far is known from the last step, so two levels take one pass.
        events = [level == own] if len(level) == 2 else [level == own, level < own]
        logs = history.log_probabilities(fit, np.array(events))
        p, so_far[cluster] = np.exp(logs - so_far[cluster]), logs[0]
        below = (own > 0) * (p[1] if len(level) > 2 else 1 - p[0])
        mass[:, history.row] = below, p[0], (own < len(level) - 1) * (1 - p[0] - below)
    return mass
