"""regspec leaves the user's threads and libraries as it found them, and keeps within their limits."""

import multiprocessing
import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import joblib
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

import regspec
from regspec.runtime import jobs, memory, workers
from tests.frames import mixed


def blas_threads():
    return {library["num_threads"] for library in ThreadpoolController().select(user_api="blas").info()}


def on_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def limited_to_three():
    with threadpool_limits(3, user_api="blas"):
        return blas_threads()


def test_another_thread_can_limit_blas_after_a_fit():
    regspec.fit("y ~ a + b", mixed())
    assert on_another_thread(limited_to_three) == {3}


def test_blas_has_one_thread_until_the_last_of_two_overlapping_jobs_ends():
    with jobs.job():
        pass
    before, entered, first_over = blas_threads(), threading.Event(), threading.Event()

    def second():
        with jobs.job():
            entered.set()
            first_over.wait()
            return blas_threads()

    with ThreadPoolExecutor(1) as pool:
        with jobs.job():
            during = pool.submit(second)
            entered.wait()
        first_over.set()
        assert during.result() == {1}
        assert (blas_threads(), limited_to_three()) == (before, {3})


def test_a_fit_within_the_users_own_limit_restores_that():
    with threadpool_limits(3, user_api="blas"):
        with jobs.job():
            assert blas_threads() == {1}
        assert blas_threads() == {3}


IN_THE_USERS_LOOP = """
import time, joblib, numpy as np, regspec
from regspec.runtime import workers
workers.THREADED_SECONDS, workers.START_SECONDS = np.inf, 0
x = np.arange(40.0)
naps = joblib.Parallel(2, return_as="generator")(joblib.delayed(time.sleep)(0.02) for _ in range(60))
for turn, _ in enumerate(naps):
    if turn == 0:
        regspec.fit("y ~ x | validate=bootstrap(6)", {"x": x, "y": x % 7}, jobs=2)
print(turn)
"""


def test_a_bootstrap_runs_inside_a_loop_over_the_users_own_joblib_results():
    done = subprocess.run([sys.executable, "-c", IN_THE_USERS_LOOP], capture_output=True, timeout=120)
    assert (done.stdout.split(), done.stderr) == ([b"59"], b"")


def test_a_daemon_process_which_may_start_no_others_resamples_by_itself(monkeypatch):
    monkeypatch.setattr(workers, "THREADED_SECONDS", np.inf)
    monkeypatch.setattr(workers, "START_SECONDS", 0)
    monkeypatch.setattr(workers, "in_processes", None)
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    with jobs.job(2):
        assert list(workers.map_resamples(pow, workers.Shared(2), range(4))) == [1, 2, 4, 8]


@pytest.mark.parametrize(
    ("setting", "given", "expected"),
    [("", None, 6), ("2", None, 2), ("3,1", None, 3), ("64", None, 6), ("0", None, 6), ("2", 5, 5)],
)
def test_the_thread_count_obeys_omp_num_threads_and_the_cpu_quota(setting, given, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)
    monkeypatch.setattr(jobs, "_cores", jobs._cores.__wrapped__)
    with jobs.job(given):
        assert jobs.threads() == expected


def test_jobs_may_be_any_whole_number():
    expected = regspec.fit("y ~ a + b", mixed(), jobs=2).coef
    pd.testing.assert_series_equal(regspec.fit("y ~ a + b", mixed(), jobs=np.int64(2)).coef, expected)
    for wrong in (0, 1.5, "2", np.int64(-1)):
        with pytest.raises(regspec.RegspecError, match="jobs must be a whole number"):
            regspec.fit("y ~ a + b", mixed(), jobs=wrong)


V2 = {"job/step/memory.max": "max", "job/memory.max": "9000", "job/memory.stat": "anon 1000\nfile 7000"}
V1 = {"memory/job/memory.limit_in_bytes": "9000", "memory/job/memory.stat": "cache 7000\ntotal_rss 1000"}


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", V2),
        ("0::/", {name.removeprefix("job/"): text for name, text in V2.items()}),
        ("5:cpu:/other\n4:memory:/job/step\n0::/", V1),
        # A container sees its own group at the root, under the name that the host gives it.
        ("4:memory:/docker/abc", {name.replace("job/", ""): text for name, text in V1.items()}),
    ],
)
def test_the_memory_check_sees_every_control_group_above_the_process(
    membership, files, tmp_path, monkeypatch
):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    assert memory.available_bytes() == 8000


@pytest.mark.parametrize("spec", ["y ~ x + z | validate=cv(3)", "y ~ x + z | penalty=ridge(0.001)"])
def test_the_users_errstate_reaches_neither_a_fit_nor_anything_that_is_asked_of_it(spec, tmp_path):
    """The last row's chance underflows, and so does anything that is multiplied by the first's x."""
    x = np.r_[1e-320, np.linspace(-2, 2, 39), 900]
    data = {"x": x, "z": np.cos(x * 9), "y": np.r_[np.arange(40) % 5 < 3 + np.sign(x[:40]), True]}
    calls = {"predict": [data], "evaluate": [data], "save": [tmp_path / "m.json"], "table": [], "tests": []}
    reached = []
    with np.errstate(all="call", call=lambda *_: reached.append(name)):
        name = "fit"
        fit = regspec.fit(spec, data)
        for name in [name for name in dir(fit) if not name.startswith("_")]:
            with suppress(regspec.RegspecError):  # not every fit has each of them
                found = getattr(fit, name)
                if name in calls:
                    found(*calls[name])
        name = "load"
        regspec.load(tmp_path / "m.json").predict(data, "link")
        name = "summary"
        fit.summary()
        assert np.geterr()["under"] == "call"
    assert not set(reached)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o400])
def test_writing_again_keeps_a_files_permissions(mode, tmp_path):
    fit = regspec.fit("y ~ a", mixed())
    path = tmp_path / "model.json"
    path.write_text("earlier")
    path.chmod(mode)
    os.utime(path, (0, 0))
    fit.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert path.stat().st_mtime > 0
    assert regspec.load(path).n == fit.n


def test_a_notebook_shows_the_users_frames_and_none_of_ours():
    with pytest.raises(regspec.DataError) as caught:
        regspec.fit("y ~ a", mixed()).predict({"b": [1.0]})
    place, message = caught.value._render_traceback_()
    assert "test_guest.py" in place
    assert message == f"DataError: {caught.value}"
