"""Pruning keeps the answer of a search that fits every candidate."""

import pytest

import jointcat as jc
from benchmarks.problems import generate


@pytest.mark.parametrize(("seed", "leader", "best"), [(7, "M", "M-odds"), (202, "L-odds", "LM-odds")])
def test_a_leader_without_order_earns_the_free_chain_though_the_uniform_one_is_far_behind(seed, leader, best):
    problem = generate(seed)
    rows = jc.analyze(problem.formula, problem.data, **problem.options).table.set_index("association")
    assert rows.index[0] == best
    assert rows.loc[best, "aic"] + 2 < rows.loc[leader, "aic"] < rows.loc["M-odds-uniform", "aic"] - 10


@pytest.mark.parametrize(("seed", "best"), [(139, "NM2"), (593, "saturated")])
def test_a_structure_is_not_ruled_out_by_one_that_cannot_see_its_pattern(seed, best):
    problem = generate(seed)
    assert jc.analyze(problem.formula, problem.data, **problem.options).best.association == best
