import threading
import warnings

import joblib
import numpy as np
import pytest

import jointcat as jc


def unlucky():
    """A task that workers receive by value, as they do a user's."""

    def task(rng):
        if (u := rng.random()) < 0.3:
            raise jc.ModelError("unlucky")
        return u

    return task


def test_results_do_not_depend_on_the_workers():
    alone = jc.replicate(unlucky(), 30, rng=5)
    assert jc.replicate(unlucky(), 30, rng=5, n_jobs=2) == alone
    with joblib.parallel_config(backend="threading"):
        assert jc.replicate(unlucky(), 30, rng=5, n_jobs=3) == alone
    with joblib.parallel_config(backend="multiprocessing"):
        assert jc.replicate(unlucky(), 30, rng=5, n_jobs=2) == alone
    assert len(set(alone.values)) == len(alone.values) > 10
    assert jc.replicate(unlucky(), 30, rng=6) != alone


def test_more_replicates_extend_the_same_sequence():
    seed = np.random.SeedSequence(1)
    few, many = (jc.replicate(lambda rng: rng.random(), n, rng=seed).values for n in (5, 9))
    assert many[:5] == few


def test_failures_are_counted_and_reported():
    draws = jc.replicate(lambda rng: rng.random(), 40, rng=1).values
    failed = [i for i, u in enumerate(draws) if u < 0.3]
    with pytest.warns(jc.ReplicateWarning, match=f"{len(failed)} of 40 replicates failed.*unlucky"):
        result = jc.replicate(unlucky(), 40, rng=1)
    assert result.failures == dict.fromkeys(failed, "ModelError: unlucky")
    assert result.n_failed == len(failed)
    assert result.values == [u for u in draws if u >= 0.3]


def test_a_bug_in_the_task_is_raised():
    with pytest.raises(KeyError):
        jc.replicate(lambda rng: {}["typo"], 3)


def test_threads_leave_the_warning_filters_as_they_were():
    before = list(warnings.filters)
    with joblib.parallel_config(backend="threading"):
        jc.replicate(lambda rng: np.sort(rng.random(20_000))[0], 40, n_jobs=4)
    assert warnings.filters == before


@pytest.mark.parametrize(
    "wrong",
    [
        {"n": 0},
        {"n": 2.5},
        {"n": True},
        {"task": 3},
        {"n_jobs": 0},
        {"n_jobs": "2"},
        {"rng": "a"},
        {"description": 1},
    ],
    ids=str,
)
def test_bad_arguments_are_refused(wrong):
    with pytest.raises(jc.ModelError):
        jc.replicate(**{"task": id, "n": 2} | wrong)


@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_a_task_that_cannot_reach_the_workers_is_refused(backend):
    lock = threading.Lock()
    with joblib.parallel_config(backend=backend), pytest.raises(jc.ModelError, match="n_jobs=1"):
        jc.replicate(lambda rng: lock.locked(), 2, n_jobs=2)


def test_a_local_dask_cluster_gives_the_same_results():
    distributed = pytest.importorskip("distributed")
    fit = jc.fit("wheeze ~ age", jc.datasets.load("wheeze"), cluster="id", unit="age", association="N")

    def task(rng):
        if rng.random() < 0.3:
            raise jc.ModelError("unlucky")
        return fit.refit(fit.simulate(rng=rng)).params["nu"]

    # The in-process protocol would look up the machine's outside address.
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            protocol="tcp",
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its status port, with no dashboard
            **loopback,
        ) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        remote = jc.replicate(task, 8, rng=2)
    assert remote == jc.replicate(task, 8, rng=2)
    assert 0 < remote.n_failed < 8
