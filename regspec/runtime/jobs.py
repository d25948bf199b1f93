"""A job has its own threads, progress bar and cancellation.

BLAS runs on one thread, and work is cut into pieces that do not depend on the number of threads.
That is why `jobs=` never changes a result.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np

from regspec.errors import RegspecError

Item = TypeVar("Item")
Result = TypeVar("Result")

# A quicker job is over before a bar could be read.
SECONDS_BEFORE_PROGRESS = 1.0
MOST_THREADS = 1024


def default_arithmetic() -> np.errstate:
    """This block, or decorator, gives overflow numpy's own treatment, whatever the user has set."""
    return np.errstate(all="warn", under="ignore")


@dataclass(frozen=True)
class Job:
    threads: int | None = 1  # None for as many as the process is allowed
    outermost: bool = False  # only the outermost loop shows a progress bar
    cancelled: threading.Event = field(default_factory=threading.Event)


_job: ContextVar[Job | None] = ContextVar("job", default=None)


def _current() -> Job:
    return _job.get() or Job()


def threads() -> int:
    """This is how many threads the caller may use."""
    if chosen := _current().threads:
        return chosen
    # A list is for nested levels, of which the first is the outermost.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), _cores())
    return _cores()


@cache
def _cores() -> int:
    """The count keeps within the process's affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()


def checkpoint() -> None:
    """The job stops here if it was interrupted. Long loops call this a few times a second."""
    if _current().cancelled.is_set():
        raise CancelledError


class _BlasLibraries(NamedTuple):
    """These are threadpoolctl's controllers, by how far a library's limit on its threads reaches."""

    process_wide: Any
    by_thread: Any


@cache
def _blas() -> _BlasLibraries:
    # scipy has a BLAS of its own, which the controller sees only once it is loaded.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    every = ThreadpoolController().select(user_api="blas")
    by_thread = every.select(internal_api="mkl", threading_layer="openmp")
    others = [
        library.filepath for library in every.lib_controllers if library not in by_thread.lib_controllers
    ]
    return _BlasLibraries(every.select(filepath=others), by_thread)


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """Each process has its own pool, since a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(size, thread_name_prefix="regspec")


class _ProcessWideLimit:
    """This holds BLAS to one thread from the first running job to the last, on whichever threads.

    threadpoolctl ignores other threads' limits until the thread that set one leaves a `with` block. So
    setting and restoring each end with one.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._jobs:
                self._limit = _blas().process_wide.limit(limits=1)
                with _blas().process_wide.limit():
                    pass
            self._jobs += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._jobs -= 1
            if not self._jobs:
                with self._limit:
                    pass


_process_wide_limit = _ProcessWideLimit()


@contextmanager
def _entered(state: Job) -> Iterator[None]:
    token = _job.set(state)
    try:
        yield
    finally:
        _job.reset(token)


@contextmanager
def _working(state: Job) -> Iterator[None]:
    """Every thread is in this block while it computes for regspec."""
    by_thread = _blas().by_thread
    own_limit = by_thread.limit(limits=1) if by_thread.lib_controllers else nullcontext()
    with own_limit, _process_wide_limit, default_arithmetic(), _entered(state):
        yield


@contextmanager
def job(jobs: int | None = None) -> Iterator[None]:
    """The enclosed work runs on `jobs` threads: by default, one for each core that the process may use."""
    if jobs is not None and not (isinstance(jobs, Integral) and 1 <= int(jobs) <= MOST_THREADS):
        raise RegspecError(f"jobs must be a whole number from 1 to {MOST_THREADS}, not {jobs!r}.")
    if _job.get():
        yield
        return
    state = Job(None if jobs is None else int(jobs), outermost=True)
    with _working(state):
        try:
            yield
        finally:
            state.cancelled.set()


def alone() -> AbstractContextManager[None]:
    """This block is for a task that runs beside others on every core, in this process or another."""
    return _working(Job())


def as_task(work: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """This makes `work` one thread's share of the current job: it starts no threads and shows no bar."""
    state = replace(_current(), threads=1, outermost=False)

    def task(item: Item) -> Result:
        with _working(state):
            checkpoint()
            return work(item)

    return task


def on_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """This yields `work` of each item, in order, as the results arrive."""
    return _pool(threads(), os.getpid()).map(as_task(work), items)


def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item], *, label: str = "", threaded: bool = True
) -> list[Result]:
    """This returns `work` of each item, in order. Threads pay only where it is mostly BLAS or kernels.

    `label` names a progress bar. Pass `threaded=False` for pieces too small to repay a thread.
    """
    pieces = list(items)
    use_threads = threaded and len(pieces) > 1 and threads() > 1
    outcomes = on_threads(work, pieces) if use_threads else map(work, pieces)
    results = []
    with progress(label, len(pieces)) as advance:
        for outcome in outcomes:
            results.append(outcome)
            advance(1)
            checkpoint()
    return results


@contextmanager
def progress(label: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """This yields `advance(amount)`. Slow work gets a bar, on a terminal or in a notebook only."""
    state = _current()
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (label and state.outermost and watched):
        yield lambda amount: None
        return
    due = time.monotonic() + SECONDS_BEFORE_PROGRESS
    done = 0.0
    bar = None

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
