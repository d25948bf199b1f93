"""Runs independent tasks: on this machine's threads or processes, or on the active Dask cluster."""

import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager
from functools import cache, partial
from math import ceil
from multiprocessing import current_process
from typing import Any, Generic, TypeVar

from regspec.errors import RegspecError
from regspec.runtime.jobs import alone, as_task, on_threads, progress, threads

Value = TypeVar("Value")
Derived = TypeVar("Derived")
Item = TypeVar("Item")
Result = TypeVar("Result")

# Each of a cluster's threads gets about this many batches: few enough to schedule, enough to balance.
BATCHES_PER_THREAD = 4
# A quicker task spends most of its time in Python, where threads only queue for the interpreter's lock.
THREADED_SECONDS = 0.025
# Such tasks go to other processes if they add up to enough to repay starting those.
PROCESS_SECONDS = 2.5
# A batch for a process takes this long: enough to repay sending it, and little to wait for after Ctrl-C.
BATCH_SECONDS = 0.1
IDLE_SECONDS = 300
CONNECT_SECONDS = 10
NEEDS_DASK = "This needs Dask: install regspec[dask]."


def active_client() -> Any:
    """The Dask client that is in use, if any. Whoever made one has imported `distributed` already."""
    if "distributed" not in sys.modules:
        return None
    from distributed import default_client, get_worker

    for probe in (get_worker, default_client):
        try:
            found = probe()
        except ValueError:
            continue
        # A task on a worker does its own work: waiting there for other tasks could starve the cluster.
        return found if probe is default_client else None
    return None


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Makes the cluster at this address, if there is one, the active one."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise RegspecError(NEEDS_DASK) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise RegspecError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            raise RegspecError(f"The Dask scheduler at {address} has no workers.")
        yield


class Shared(Generic[Value]):
    """A large value that tasks use. A cluster is sent it once, or makes it from another that it has."""

    def __init__(
        self, value: Value, origin: "tuple[Callable[[Any], Value], Shared[Any]] | None" = None
    ) -> None:
        self.value, self._origin = value, origin
        self._nodes: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self.value,)

    def derived(self, make: Callable[[Value], Derived]) -> "Shared[Derived]":
        return Shared(make(self.value), (make, self))

    def node(self, client: Any) -> Any:
        """As a task's result rather than scattered, so that the scheduler can replace a lost copy."""
        from dask import config
        from dask.delayed import delayed

        if client.id not in self._nodes:
            if self._origin:
                node = delayed(partial(run_alone, self._origin[0]))(self._origin[1].node(client))
            else:
                node = as_node(self.value)
            with config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
                self._nodes[client.id] = client.persist(node)
        return self._nodes[client.id]


def as_node(value: Any) -> Any:
    """The value as a Dask task, which Dask neither hashes nor takes apart. A task stays as it is."""
    from dask.delayed import Delayed, delayed

    return value if isinstance(value, Delayed) else delayed(partial(_itself, value))()


def _itself(value: Value) -> Value:
    return value


def run_alone(work: Callable[..., Result], *arguments: Any) -> Result | RegspecError:
    """A fault in the data is returned, so that the worker logs no traceback for it. See `unwrapped`."""
    with alone():
        try:
            return work(*map(unwrapped, arguments))
        except RegspecError as error:
            return error


def unwrapped(result: Result | RegspecError) -> Result:
    if isinstance(result, RegspecError):
        raise result
    return result


def submit(client: Any, work: Callable[[Value], Result], shared: Shared[Value]) -> Callable[[], Result]:
    """Starts `work` on the cluster, and returns a function that waits for its result."""
    from dask.delayed import delayed

    future = client.compute(delayed(partial(run_alone, work))(shared.node(client)))
    return partial(result_of, future)


def result_of(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return unwrapped(future.result())
    except (KilledWorker, CancelledError, OSError) as error:
        raise RegspecError(f"The Dask cluster could not finish the work: {error}") from None


def map_resamples(
    work: Callable[[Value, Item], Result], shared: Shared[Value], items: Sequence[Item]
) -> Iterator[Result]:
    """`work` on the shared value and each item, in order."""
    client = active_client()
    results = (
        _on_cluster(client, work, shared, items) if client else _here(partial(work, shared.value), items)
    )
    with progress("Validating", len(items)) as advance:
        for result in results:
            advance(1)
            yield result


def _here(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """The first item's time decides where the others run. Their results are the same anywhere."""
    task, started = as_task(work), time.perf_counter()
    yield task(items[0])
    each, rest = time.perf_counter() - started, items[1:]
    if len(rest) < 2 or (each < THREADED_SECONDS and each * len(rest) < PROCESS_SECONDS) or threads() == 1:
        yield from map(task, rest)
    elif each >= THREADED_SECONDS or current_process().daemon:  # a daemon may start no processes
        yield from on_threads(work, rest)
    else:
        yield from _in_processes(work, _batches(rest, ceil(BATCH_SECONDS / each)))


@cache
def _processes(size: int, parent: int) -> Any:
    """A pool of our own. joblib's is shared, and waiting for it could mean waiting for the user's loop."""
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(size, timeout=IDLE_SECONDS, env={"OPENBLAS_NUM_THREADS": "1"})


def _in_processes(work: Callable[[Item], Result], batches: list[Sequence[Item]]) -> Iterator[Result]:
    """Few batches are sent ahead, so that Ctrl-C or an error leaves no work behind."""
    pool, sent = _processes(threads(), os.getpid()), deque[Any]()
    try:
        for batch in batches:
            with _interrupts_held():
                sent.append(pool.submit(run_alone, _each, work, batch))
            if len(sent) > 2 * threads():
                yield from unwrapped(sent.popleft().result())
        for future in sent:
            yield from unwrapped(future.result())
    except BrokenExecutor:
        _processes.cache_clear()
        raise RegspecError(
            "A worker process was killed, perhaps for lack of memory. Use fewer jobs."
        ) from None


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Processes that start now never see Ctrl-C, and print no traceback for it."""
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


def _on_cluster(
    client: Any, work: Callable[[Value, Item], Result], shared: Shared[Value], items: Sequence[Item]
) -> Iterator[Result]:
    size = ceil(len(items) / (BATCHES_PER_THREAD * max(sum(client.nthreads().values()), 1)))
    for wait in [submit(client, partial(_each_with, work, batch), shared) for batch in _batches(items, size)]:
        yield from wait()


def _batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return list(map(work, items))


def _each_with(work: Callable[[Value, Item], Result], items: Sequence[Item], value: Value) -> list[Result]:
    return _each(partial(work, value), items)
