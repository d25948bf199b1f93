"""Worker processes serve one batch of quick tasks. None outlives the batch, or a parent that is killed."""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from typing import TypeVar

from regspec.errors import RegspecError

Item = TypeVar("Item")
Result = TypeVar("Result")

# A worker looks this often to see whether its parent still runs.
WATCH_SECONDS = 0.2
# Few tasks are sent ahead, so that their copies of the data take little memory.
TASKS_AHEAD_PER_WORKER = 2


def in_processes(work: Callable[[Item], Result], items: Iterable[Item], count: int) -> Iterator[Result]:
    """This yields `work` of each item, in order, from `count` new processes."""
    # loky does not run the user's script again in each worker, as multiprocessing would. The pool is our
    # own, since joblib's is shared, and waiting for that could mean waiting for the user's loop.
    from joblib.externals.loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        count, initializer=_watch_parent, initargs=(os.getpid(),), env={"OPENBLAS_NUM_THREADS": "1"}
    )
    sent: deque[Future[Result]] = deque()
    try:
        for item in items:
            with _interrupts_held():
                sent.append(pool.submit(work, item))
            if len(sent) > TASKS_AHEAD_PER_WORKER * count:
                yield sent.popleft().result()
        for future in sent:
            yield future.result()
    except BrokenExecutor:
        raise RegspecError(
            "A worker process was killed, perhaps for lack of memory. Use fewer jobs."
        ) from None
    finally:
        pool.shutdown()


def _watch_parent(parent_id: int) -> None:
    threading.Thread(target=_exit_after, args=(parent_id,), daemon=True).start()


def _exit_after(parent_id: int) -> None:
    """A parent that is killed cannot tell its workers to stop, so each finds out for itself."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(WATCH_SECONDS)
    os._exit(1)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Processes that start in this block never see Ctrl-C, and so print no traceback for it."""
    if sys.platform == "win32":
        yield
        return
    # Starting a resource tracker lets the signal through again, so that is done first.
    import multiprocessing.resource_tracker

    from joblib.externals.loky.backend import resource_tracker

    resource_tracker.ensure_running()
    multiprocessing.resource_tracker.ensure_running()
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
