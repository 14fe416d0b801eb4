"""The checks of a transition model: its regression, and whether states before the previous one still matter."""

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.clusters import Block
from jointcat.data.survey import summed
from jointcat.data.transitions import Histories
from jointcat.diagnostics.observed_fitted import CheckRecord
from jointcat.diagnostics.regression_tests import regression_tests
from jointcat.diagnostics.verdicts import LEVEL, regression_notices
from jointcat.errors import Notice
from jointcat.inference.transition import TransitionRecord
from jointcat.p_values import p_words, score_test
from jointcat.threads import one_blas_thread


@one_blas_thread()
def check_steps(fit: TransitionRecord) -> CheckRecord:
    """The test of the Markov assumption stands where other fits have that of their association."""
    regression, (statistic, df, p) = regression_tests(fit), _memory_test(fit)
    notices = list(regression_notices(fit, regression))
    if p < LEVEL:
        text = (
            f"States before the previous one still foretell the next (test of the Markov assumption, {p_words(p)}). "
            "The errors allow for that, but occupancy and time in a state are approximate. Covariates of a person's "
            "lasting risk, such as the first state, may mend it."
        )
        notices.append(Notice("association-misfit", text))
    tests = pd.DataFrame(
        {"statistic": statistic, "df": df, "p_value": p, "test": "robust score"}, ["association"]
    )
    none = pd.DataFrame()
    return CheckRecord(
        fit.study.spec.formula, none, none, none, none, tests, regression, LEVEL, tuple(notices)
    )


def _memory_test(fit: TransitionRecord) -> tuple[float, float, float]:
    """A cluster-robust score test of the state seen before the previous one, and of the mean of all such states."""
    study, margins = fit.study, fit.model.margins
    histories = Histories.of(study.spec, fit.course, study.given)
    order = np.lexsort((histories.visit, histories.series))
    order = order[histories.state[order] >= 0]
    state, states = histories.state[order], fit.course.states
    if margins.kind == "nominal":
        others = states.codes(pd.Series(margins.levels).drop(margins.reference))
        score = 1.0 * (state[:, None] == others)
    else:
        score = state[:, None] * margins.slopes
    first, here = np.searchsorted(histories.series[order], histories.series[order]), np.arange(len(order))
    count, running = (here - first - 1)[:, None], np.cumsum(score, axis=0) - score
    older = np.stack([score[(here - 2).clip(0)], (running[here - 1] - running[first]) / count.clip(1)])
    by_row = np.zeros((2, len(study.given), margins.cuts))
    by_row[:, order] = (older - score[here - 1]) * (count > 0)
    added = np.zeros((2, len(study.table.cluster) + 1, margins.cuts))
    added[:, : len(study.table.source)] = by_row[:, histories.steps][:, study.table.source]

    def moves(block: Block) -> Array:
        return np.moveaxis(added[:, block.row], -1, 1)

    if not (fit.status.stationary and added.any()):
        return np.nan, np.nan, np.nan
    return score_test(*summed(None, fit.added_scores(moves, len(added))), np.inf)
