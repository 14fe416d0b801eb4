"""Predicted scores with their intervals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jointcat.data.frames import Frame, as_frame
from jointcat.errors import ModelError, Notice, warn
from jointcat.scores.design import Column, estimable
from jointcat.scores.mixture import RhoMixture
from jointcat.scores.study import ScoreStudy
from jointcat.scores.waves import in_baseline, read_wave


def predict(
    study: ScoreStudy,
    posterior: RhoMixture,
    fitted: Sequence[Column],
    aliased: Sequence[Column],
    new: Frame | None,
    baseline: Frame | None,
    tails: tuple[float, float],
    interval: str,
) -> pd.DataFrame:
    """The mean and the interval of each side's score, for each row of `new` or of the data."""
    inputs, wanted = study.inputs, [*fitted, *aliased]
    frame, earlier = inputs.wave.frame if new is None else as_frame(new), inputs.baseline
    if baseline is not None:
        if not inputs.keys:
            raise ModelError("predict uses baseline= only for a model that was fitted with carry_over=.")
        with in_baseline():
            earlier = read_wave(as_frame(baseline), inputs.responses, inputs.scoring, None)
    covariates = inputs.covariates(frame, (name for column in wanted for name in column.variables), earlier)
    everyone = np.ones((len(frame), len(study.targets)), bool)
    x = study.layout.matrix(covariates, wanted, everyone, strict=new is not None)
    known = ~np.isnan(x).any(-1)
    if aliased:
        seen = study.layout.matrix(study.covariates, wanted, study.used)[study.used]
        beyond = known & ~estimable(seen, x)
        if beyond.any():
            text = f"{beyond.sum()} predictions need an aliased column, cannot be estimated, and are missing."
            warn([Notice("not-estimable", text)])
        known &= ~beyond

    rows = x[known][:, : len(fitted)]
    ends = [posterior.linear_quantiles(rows, level, noise=interval == "prediction") for level in tails]
    result = np.full((*known.shape, 3), np.nan)
    result[known] = np.column_stack([rows @ posterior.coefficients, *ends])
    names = [name + suffix for name in study.targets for suffix in ("", "_lower", "_upper")]
    return pd.DataFrame(result.reshape(len(frame), len(names)), frame.index, names)
