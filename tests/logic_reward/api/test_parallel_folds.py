"""The folds of a table's fit give the same model in any joblib backend."""

import os

import joblib
import pytest

from logic_reward import fit
from logic_reward.deadline import get_remaining_time, limit_time
from logic_reward.parallel import map_in_parallel
from tests.logic_reward.log_examples import KEYS, make_ward_log

LOG = make_ward_log(stays=40)


def fit_and_describe(**options):
    model = fit(LOG, **KEYS, boosting=False, **options)
    return model.rules, model.assessment, str(model.sizes())


def test_worker_processes_give_identical_model():
    assert fit_and_describe(n_jobs=2) == fit_and_describe()


@pytest.mark.slow
def test_dask_cluster_gives_identical_model():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(**options) as client, joblib.parallel_config(backend="dask"):
        with distributed.get_task_stream(client) as stream:
            actual = fit_and_describe(n_jobs=-1)
        assert stream.data
    assert actual == fit_and_describe()


def test_workers_get_their_share_of_the_time_limit():
    with limit_time(900):
        results = map_in_parallel(lambda _: (os.getpid(), get_remaining_time()), range(4), 2)
    assert all(pid != os.getpid() and 290 < seconds <= 300 for pid, seconds in results)


@pytest.mark.parametrize("n_jobs", [0, 1.5, True])
def test_invalid_n_jobs_raises(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be"):
        fit(LOG, **KEYS, n_jobs=n_jobs)
