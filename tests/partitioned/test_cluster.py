"""On a real cluster of worker processes, on the loopback address."""

import json
import os
import subprocess
import sys

import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import regspec
from regspec.runtime import workers
from tests.partitioned.samples import assert_same_fit, awkward_frame, in_parts

FRAME = awkward_frame()
MODELS = """
validate = bootstrap(12)
steps: y ~ a + b + c + g | select=forward
ridge: y ~ a + b + d | penalty=ridge(criterion=cv(3))
"""


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as started:
        yield started


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_models_and_resamples_give_the_local_numbers_and_the_data_is_sent_once(cluster, monkeypatch):
    expected, sent, as_node = regspec.run(MODELS, FRAME), [], workers.as_node
    table = expected.table()
    monkeypatch.setattr(workers, "as_node", lambda value: (sent.append(value), as_node(value))[1])
    with Client(cluster) as client:
        before = tasks_run(client)
        fits = regspec.run(MODELS, FRAME)
        pd.testing.assert_frame_equal(fits.table(), table)
        assert tasks_run(client) - before > 12
    assert len(sent) == 1
    for name, fit in fits.items():
        assert_same_fit(fit, expected[name], 1e-12)
        pd.testing.assert_frame_equal(fit.validation.metrics, expected[name].validation.metrics)


@pytest.mark.parametrize("spec", ["y ~ . - sick - visits | penalty=lasso", "sick ~ a + b + g"])
def test_data_in_parts_gives_the_fit_in_memory(spec, cluster):
    expected = regspec.fit(spec, FRAME)
    with Client(cluster):
        assert_same_fit(regspec.fit(spec, in_parts(FRAME)), expected)


def test_validation_in_parts_gives_the_scores_in_memory(cluster):
    spec = "y ~ a + b + c | select=forward(criterion=cv(3)) | validate=cv(3)"
    expected = regspec.fit(spec, FRAME).validation
    with Client(cluster):
        got = regspec.fit(spec, in_parts(FRAME, (0, 300))).validation
    pd.testing.assert_frame_equal(got.metrics, expected.metrics)


def test_a_fault_on_a_worker_is_the_usual_error(cluster):
    with Client(cluster), pytest.raises(regspec.DataError, match=r"partition \d.*log\(a\) is not finite"):
        regspec.fit("y ~ log(a)", in_parts(FRAME))


def test_the_result_survives_the_loss_of_a_worker(cluster, tmp_path):
    def dies_in_the_second_pass(part):
        if 300 in part.index:
            marks = len(list(tmp_path.iterdir()))
            (tmp_path / str(marks)).touch()
            if marks == 1:
                os._exit(1)
        return part

    spec = "y ~ a + b + c | select=forward(criterion=cv)"
    expected = regspec.fit(spec, FRAME)
    frame = dd.from_pandas(FRAME, npartitions=6).map_partitions(dies_in_the_second_pass, meta=FRAME[:0])
    with Client(cluster):
        assert_same_fit(regspec.fit(spec, frame), expected)
    assert (tmp_path / "2").exists()


def test_the_command_line_takes_a_scheduler(cluster, tmp_path):
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    spec = "y ~ a + b | validate=bootstrap(8)"
    command = [sys.executable, "-m", "regspec", "run", spec, "--data", tmp_path / "data.csv", "--json"]
    with Client(cluster, set_as_default=False) as client:
        before = tasks_run(client)
        printed = subprocess.run(
            [*command, "--scheduler", cluster.scheduler_address], capture_output=True, check=True
        )
        assert tasks_run(client) > before
    rmse = json.loads(printed.stdout)["models"][0]["validation"]["metrics"]["rmse"]["estimate"]
    assert rmse == pytest.approx(regspec.fit(spec, FRAME).validation.metrics.loc["rmse", "estimate"])
