"""What a failed check means for the reported effects, and what mends it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jointcat.data.frames import column
from jointcat.data.term_labels import labelled_terms
from jointcat.errors import Notice
from jointcat.inference.record import Record
from jointcat.p_values import p_words
from jointcat.vocabulary import PLAIN, Vocabulary

LEVEL = 0.05
_MOST_PAIRS = 6


def failed(tests: pd.DataFrame) -> pd.DataFrame:
    """The rows of `regression_tests` that fail, after Bonferroni's adjustment within each kind of test."""
    family = tests.groupby("test")["p_value"].transform("count")
    return tests[tests["p_value"] * family < LEVEL]


def parallel_name(fit: Record) -> str:
    """What the assumption is called that an effect is the same at each step."""
    return "proportional odds" if fit.model.margins.link == "logit" else "parallel lines"


def regression_notices(fit: Record, tests: pd.DataFrame, words: Vocabulary = PLAIN) -> Iterator[Notice]:
    """One for each test that fails."""
    spec = fit.study.spec
    terms = {label: ":".join(factors) for label, factors in labelled_terms(spec.terms).items()}
    for term, test, p in failed(tests)[["term", "test", "p_value"]].to_numpy():
        if test == "linearity":
            yield _curved(fit, term, p, words)
        else:
            wider = " + ".join(filter(None, [spec.thresholds, terms.get(term, term)]))
            yield Notice(
                "non-proportional",
                f"The effect of {words.listing([term])} differs between the steps of {words.listing([spec.response])} "
                f"(test of {parallel_name(fit)}, {p_words(p)}). "
                f"Its reported size is an average over the steps, too large at some and too small "
                f"at others. The option thresholds={wider!r} (--thresholds) gives each step its own.",
            )


def _curved(fit: Record, name: str, p: float, words: Vocabulary) -> Notice:
    spec, said = fit.study.spec, words.listing([name])
    written = name if name.isidentifier() else f"`{name}`"
    terms = [factors for factors in labelled_terms(spec.terms).values() if factors != ("1",)]
    if not any(written in factors for factors in terms):
        return Notice(
            "non-linear",
            f"The fitted curve in {said} misses part of the pattern in the data ({p_words(p)}), so it is a smoothed "
            f"summary. A spline with more degrees of freedom, such as bs({written}, df=7), follows it more closely.",
        )
    few = column(fit.study.used, name).nunique() <= 6
    curve = f"C({written})" if few else f"bs({written}, df=5)"
    mended = " + ".join(
        ":".join(curve if factor == written else factor for factor in factors) for factors in terms
    )
    return Notice(
        "non-linear",
        f"The effect of {said} is not a straight line (test of linearity, {p_words(p)}). Its reported size is an "
        "average slope over these data, and fitted probabilities at high or low values can be far off. The formula "
        f"'{spec.formula.partition('~')[0].strip()} ~ {mended}' lets it bend.",
    )


def association_notices(
    fit: Record, p: float, pairs: Sequence[Any], words: Vocabulary = PLAIN
) -> Iterator[Notice]:
    """One if the association does not fit."""
    if np.isnan(p) or p >= LEVEL:
        return
    errors = "The intervals of the effects allow for that"
    if fit.covariance == "model":
        errors = "The model's own errors rest on it, so use covariance='auto'"
    mend = "Another structure, or covariates on this one's parameters, may fit better."
    if pairs:
        named = ", ".join(f"'{a}' with '{b}'" for a, b in pairs[:_MOST_PAIRS])
        more = f", and {len(pairs) - _MOST_PAIRS} more" if len(pairs) > _MOST_PAIRS else ""
        mend = f"These pairs are more alike than it allows: {named}{more}. {mend}"
        paired = [unit for pair in pairs for unit in pair]
        if len(pairs) > 1 and len(set(paired)) == len(paired):
            mend += " If each is a natural pair, give it one value of a column, and name that with group= (--group)."
    if fit.selective:
        errors = "The effects rest on it, since the responses foretell who is seen"
    yield Notice(
        "association-misfit",
        f"The model of the association ({fit.model.association.name}) does not fully describe how the "
        f"{words.unit.many} of {words.cluster.a} go together ({p_words(p)}). {errors}; its own parameters "
        f"and joint predictions are only approximate. {mend}",
    )
