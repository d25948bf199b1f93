"""No worker process outlives its work or its parent."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil

from regspec.runtime.processes import in_processes


def is_alive(process_id):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    return False


def own_id():
    """The function is local, so that it is sent by value and the workers need not import the tests."""
    return lambda _: psutil.Process().pid


def test_the_workers_have_gone_when_the_work_is_done():
    workers = set(in_processes(own_id(), range(8), 2))
    assert psutil.Process().pid not in workers
    assert not any(map(is_alive, workers))


def test_the_workers_have_gone_when_the_work_is_abandoned():
    results = in_processes(own_id(), range(10**6), 2)
    worker = next(results)
    results.close()
    assert not is_alive(worker)


ENDLESS = """
import os, time
from regspec.runtime.processes import in_processes
for worker in in_processes(lambda seconds: time.sleep(seconds) or os.getpid(), [0] + [60] * 9, 2):
    print(worker, flush=True)
"""


def test_the_workers_end_when_their_parent_is_killed():
    command = [sys.executable, "-c", ENDLESS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        worker = int(parent.stdout.readline())
        children = [child.pid for child in psutil.Process(parent.pid).children()]
        parent.kill()
        assert worker in children
        deadline = time.monotonic() + 30
        while any(map(is_alive, children)) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not any(map(is_alive, children))
