"""The first problems of `make stress`."""

import pytest

from benchmarks.stress import examine


@pytest.mark.parametrize("seed", [*range(25), 237])
def test_a_generated_problem_keeps_every_promise(seed):
    outcome = examine(seed, starts=0)
    assert outcome.faults == [], outcome.description
