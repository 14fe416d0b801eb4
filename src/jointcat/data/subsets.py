"""The way from a study's clusters back to the data as given, and those data without some of the clusters."""

import numpy as np
import pandas as pd

from jointcat.arrays import Array
from jointcat.data.frames import column, columns, numbers
from jointcat.data.keys import cluster_codes
from jointcat.data.study import Study
from jointcat.data.trials import split_trials
from jointcat.io.names import position


def origins(study: Study) -> Array:
    """For each row of the study's frame, its position in the data as given."""
    spec = study.spec
    if spec.trials:
        return split_trials(study.given, spec.response, spec.trials, singly=not study.needs.counted)[1]
    if len(study.frame) == len(study.given):
        return np.arange(len(study.given))
    # A study of steps lacks the rows that begin a series, and its keys name each of the others.
    ids, own = (pd.MultiIndex.from_frame(columns(rows, spec.keys)) for rows in (study.given, study.frame))
    first = np.flatnonzero(~ids.duplicated())
    result: Array = first[ids[first].get_indexer(own)]
    return result


def given_clusters(study: Study) -> Array:
    """The cluster code of each row of the data as given; -1 in a cluster that the fit does not use."""
    used = np.zeros(len(study.given), bool)
    used[origins(study)[study.table.source]] = True
    return cluster_codes(study.given, study.spec.cluster, used, limited=False)


def without(study: Study, cluster: Array, copies: Array) -> pd.DataFrame:
    """The data as given, less so many `copies` of each cluster code. `cluster` is from `given_clusters`."""
    spec, frame, gone = study.spec, study.given, np.r_[copies, 0][cluster]
    name = spec.survey.weights if spec.survey else spec.weights
    if name is None:
        return frame[gone == 0]
    # A survey keeps its rows, since its strata and sampling units are those of everybody.
    weight, frame = numbers(column(frame, name), "weights column"), frame.copy(deep=False)
    left = weight * (gone == 0) if spec.survey else np.maximum(weight - gone, 0)
    frame.isetitem(position(frame, name), left)
    return frame
