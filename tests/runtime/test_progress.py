"""Progress, Ctrl-C, and where resamples are run."""

import os
import select
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.runtime import workers
from tests.frames import mixed


@pytest.mark.parametrize("limit", ["THREADED_SECONDS", "START_SECONDS"])
def test_resamples_give_the_same_numbers_on_threads_and_in_processes(limit, monkeypatch):
    spec = "y ~ a + b * g | validate=bootstrap(6)"
    expected = regspec.fit(spec, mixed(), jobs=1).validation
    monkeypatch.setattr(workers, "THREADED_SECONDS", np.inf)
    monkeypatch.setattr(workers, limit, 0)
    found = regspec.fit(spec, mixed(), jobs=2).validation
    pd.testing.assert_frame_equal(found.metrics, expected.metrics, check_exact=True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(
    "clauses",
    ["select=subset(size(60), time_limit=3600)", "penalty=ridge | validate=bootstrap(100000)"],
)
def test_long_work_shows_a_bar_on_a_terminal_and_ctrl_c_ends_it(clauses, tmp_path):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 121))).add_prefix("x")
    noise.to_csv(tmp_path / "noise.csv", index=False)
    screen, terminal = os.openpty()
    command = [
        sys.executable,
        "-m",
        "regspec",
        "run",
        f"x0 ~ . | {clauses}",
        "--data",
        tmp_path / "noise.csv",
    ]
    process = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        shown = b""
        while "━".encode() not in shown and select.select([screen], [], [], 120)[0]:
            shown += os.read(screen, 4096)
        assert "━".encode() in shown
        os.killpg(process.pid, signal.SIGINT)
        assert (process.communicate(timeout=60)[0], process.returncode) == (b"", 130)
        while select.select([screen], [], [], 0)[0]:
            shown += os.read(screen, 4096)
        assert b"Traceback" not in shown
    finally:
        process.kill()
        os.close(screen)
        os.close(terminal)
