"""Runs independent tasks: on this machine through joblib, or on a Dask cluster if a client is active."""

import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, TypeVar

from regspec.errors import RegspecError
from regspec.runtime.jobs import alone, as_task, progress, threads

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
    from concurrent.futures import CancelledError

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
    workers = min(threads(), len(rest))
    if workers <= 1 or (each < THREADED_SECONDS and each * len(rest) < PROCESS_SECONDS):
        yield from map(task, rest)
        return
    from joblib import Parallel, delayed

    if each >= THREADED_SECONDS:
        results = Parallel(workers, backend="threading", return_as="generator")(map(delayed(task), rest))
    else:
        with _interrupts_held():
            processes = Parallel(workers, backend="loky", return_as="generator", max_nbytes=None)
            results = processes(delayed(run_alone)(work, item) for item in rest)
    try:
        yield from map(unwrapped, results)
    finally:
        # joblib warns of the tasks that Ctrl-C or an error leaves undone.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            results.close()


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Processes that start now never see Ctrl-C, and print no traceback for it. This one stops them."""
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
    step = -(-len(items) // (BATCHES_PER_THREAD * max(sum(client.nthreads().values()), 1)))
    batches = (items[start : start + step] for start in range(0, len(items), step))
    for wait in [submit(client, partial(_each, work, batch), shared) for batch in batches]:
        yield from wait()


def _each(work: Callable[[Value, Item], Result], items: Sequence[Item], value: Value) -> list[Result]:
    return [work(value, item) for item in items]
