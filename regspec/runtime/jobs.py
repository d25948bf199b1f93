"""Threads, progress and cancellation for one job.

BLAS runs on one thread, and work is cut into pieces that do not depend on the number of threads.
That is why `jobs=` never changes a result.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

from regspec.errors import RegspecError

Item = TypeVar("Item")
Result = TypeVar("Result")

# A quicker job is over before a bar could be read.
SECONDS_BEFORE_PROGRESS = 1.0


@dataclass(frozen=True)
class Job:
    threads: int = 1
    outermost: bool = False
    cancelled: threading.Event = field(default_factory=threading.Event)


_job: ContextVar[Job | None] = ContextVar("job", default=None)


def _current() -> Job:
    return _job.get() or Job()


def threads() -> int:
    """How many threads the caller may use."""
    return _current().threads


def checkpoint() -> None:
    """Stop here if the job was interrupted. Long loops call this a few times a second."""
    if _current().cancelled.is_set():
        raise CancelledError


@cache
def _blas() -> Any:
    # scipy has a BLAS of its own, which the controller sees only once it is loaded.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(size, thread_name_prefix="regspec")


class _SingleThreadedBlas:
    """Holds the process-wide limit from the first running job to the last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._jobs:
                self._limit = _blas().limit(limits=1, user_api="blas")
            self._jobs += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._jobs -= 1
            if not self._jobs:
                self._limit.restore_original_limits()


_single_threaded_blas = _SingleThreadedBlas()


@contextmanager
def _entered(state: Job) -> Iterator[None]:
    token = _job.set(state)
    try:
        yield
    finally:
        _job.reset(token)


@contextmanager
def job(jobs: int | None = None) -> Iterator[None]:
    """Run the enclosed work on `jobs` threads: by default, one for each core."""
    if jobs is not None and (not isinstance(jobs, int) or not 1 <= jobs <= 1024):
        raise RegspecError(f"jobs must be a whole number from 1 to 1024, not {jobs!r}.")
    if _job.get():
        yield
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    state = Job(jobs or cores, outermost=True)
    with _single_threaded_blas, _entered(state):
        try:
            yield
        finally:
            state.cancelled.set()


@contextmanager
def alone() -> Iterator[None]:
    """For a task that Dask runs, in this process or another, beside others on every core."""
    with _single_threaded_blas, _entered(Job()):
        yield


def as_task(work: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """`work` as one thread's share of the current job: it starts no threads and shows no progress."""
    state = replace(_current(), threads=1, outermost=False)

    def task(item: Item) -> Result:
        with _entered(state):
            checkpoint()
            return work(item)

    return task


def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item], *, label: str = "", threaded: bool = True
) -> list[Result]:
    """`work` on each item, in order. It pays only where `work` is mostly BLAS or kernel calls.

    `label` names a progress bar. Pass `threaded=False` for pieces too small to repay a thread.
    """
    pieces = list(items)
    if threaded and threads() > 1 and len(pieces) > 1:
        outcomes = _pool(threads(), os.getpid()).map(as_task(work), pieces)
    else:
        outcomes = map(work, pieces)
    results = []
    with progress(label, len(pieces)) as advance:
        for outcome in outcomes:
            results.append(outcome)
            advance(1)
            checkpoint()
    return results


@contextmanager
def progress(label: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yields `advance(amount)`. Slow work gets a bar, on a terminal or in a notebook only."""
    state = _current()
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (label and state.outermost and watched):
        yield lambda amount: None
        return
    due, done, bar = time.monotonic() + SECONDS_BEFORE_PROGRESS, 0.0, None

    def advance(amount: float) -> None:
        nonlocal done, bar
        done += amount
        if bar is None and time.monotonic() > due:
            bar = stack.enter_context(_bar())
            bar.add_task(label, total=total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack, _entered(replace(state, outermost=False)):
        yield advance


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import Progress

    # Notebooks redraw a line of standard error as a terminal does, so no widget package is needed.
    console = Console(stderr=True, force_terminal=True, force_jupyter=False)
    return Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
