"""A fit's blocks on several threads."""

import threading

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import jointcat as jc
from jointcat import threads
from jointcat.model.joint import State


def uneven(cuts):
    """Clusters of 3 to 40, which take several blocks."""
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(400), rng.integers(3, 41, 400))
    data = pd.DataFrame({"id": person, "x": rng.normal(size=len(person))})
    score = data["x"] + rng.normal(size=400)[person] + rng.logistic(size=len(person))
    return data.assign(y=np.digitize(score, cuts))


# The search for L steps outside the valid region, where a block may be skipped. L-odds starts from its last pass.
@pytest.mark.parametrize(("association", "cuts"), [("gaussian", [0]), ("L", [0]), ("L-odds", [0, 1])])
def test_any_number_of_threads_gives_the_same_bits(association, cuts, monkeypatch):
    monkeypatch.setattr(threads, "_LONG", 0)
    scores, names, fits = State.scores, [], []

    def watched(state):
        names[-1].add(threading.current_thread().name.partition("_")[0])
        return scores(state)

    monkeypatch.setattr(State, "scores", watched)
    for count in (1, 3):
        names.append(set())
        with threadpool_limits(count, user_api="blas"):
            fits.append(jc.fit("y ~ x", uneven(cuts), cluster="id", association=association))
    assert "jointcat" in names[1] - names[0]
    assert fits[0].llf == fits[1].llf
    assert fits[0].params.equals(fits[1].params) and fits[0].bse.equals(fits[1].bse)
