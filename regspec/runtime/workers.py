"""Independent tasks run on this machine's threads or processes, or on the active Dask cluster."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from math import ceil
from multiprocessing import current_process
from typing import Any, Generic, TypeVar

from regspec.errors import RegspecError
from regspec.runtime.jobs import alone, as_task, on_threads, progress, threads
from regspec.runtime.processes import in_processes

Value = TypeVar("Value")
Derived = TypeVar("Derived")
Item = TypeVar("Item")
Result = TypeVar("Result")

# Each of a cluster's threads gets about this many batches: few enough to schedule, enough to balance.
BATCHES_PER_THREAD = 4
# A quicker task spends most of its time in Python, where threads only queue for the interpreter's lock.
THREADED_SECONDS = 0.025
# Such tasks may go to other processes, which take about this long to import regspec and load its kernels.
START_SECONDS = 1.5
# A batch for a process takes this long: enough to repay sending it, and little to wait for after Ctrl-C.
BATCH_SECONDS = 0.1
CONNECT_SECONDS = 10
NEEDS_DASK = "This needs Dask: install regspec[dask]."


def active_client() -> Any:
    """This returns the Dask client that is in use, if any."""
    if "distributed" not in sys.modules:  # whoever made a client has imported it
        return None
    from distributed import default_client, get_worker

    with suppress(ValueError):  # this process is no worker
        get_worker()
        # A task on a worker does its own work: waiting there for other tasks could starve the cluster.
        return None
    with suppress(ValueError):  # there is no client
        return default_client()
    return None


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Within this block, the cluster at this address is the active one. None changes nothing."""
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
    """This is a large value that tasks use. A cluster is sent it once, or makes it from one that it has."""

    def __init__(
        self, value: Value, origin: "tuple[Callable[[Any], Value], Shared[Any]] | None" = None
    ) -> None:
        self.value = value
        self._origin = origin  # the function that made the value, and what it was made from
        self._nodes: dict[str, Any] = {}  # by client

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self.value,)

    def derived(self, make: Callable[[Value], Derived]) -> "Shared[Derived]":
        return Shared(make(self.value), (make, self))

    def node(self, client: Any) -> Any:
        """The value goes as a task's result, not scattered, so that the scheduler can replace a lost copy."""
        from dask import config
        from dask.delayed import delayed

        if client.id not in self._nodes:
            if self._origin:
                make, source = self._origin
                node = delayed(partial(run_alone, make))(source.node(client))
            else:
                node = as_node(self.value)
            with config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
                self._nodes[client.id] = client.persist(node)
        return self._nodes[client.id]


def as_node(value: Any) -> Any:
    """This wraps the value in a task, so that Dask neither hashes it nor takes it apart."""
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
    """This starts `work` on the cluster, and returns a function that waits for its result."""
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
    """This yields `work` of the shared value and each item, in order."""
    client = active_client()
    work_here = partial(work, shared.value)
    results = _on_cluster(client, work, shared, items) if client else _here(work_here, items)
    with progress("Validating", len(items)) as advance:
        for result in results:
            advance(1)
            yield result


def _here(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """The first item's time decides where the others run. Their results are the same anywhere."""
    task = as_task(work)
    started = time.perf_counter()
    first = task(items[0])
    seconds_each = time.perf_counter() - started
    yield first
    rest = items[1:]
    if len(rest) < 2:
        yield from map(task, rest)
    elif seconds_each >= THREADED_SECONDS and threads() > 1:
        yield from on_threads(work, rest)
    elif _repays_processes(seconds_each * len(rest)):
        batches = _batches(rest, ceil(BATCH_SECONDS / seconds_each))
        for results in in_processes(partial(run_alone, _each, work), batches, threads()):
            yield from unwrapped(results)
    else:
        yield from map(task, rest)


def _repays_processes(seconds: float) -> bool:
    """Processes are used where, after the time that they take to start, they save a third of this work."""
    if seconds < START_SECONDS or current_process().daemon:  # a daemon may start no processes
        return False
    return START_SECONDS + seconds / threads() <= seconds * 2 / 3


def _on_cluster(
    client: Any, work: Callable[[Value, Item], Result], shared: Shared[Value], items: Sequence[Item]
) -> Iterator[Result]:
    thread_count = max(sum(client.nthreads().values()), 1)
    batches = _batches(items, ceil(len(items) / (BATCHES_PER_THREAD * thread_count)))
    waits = [submit(client, partial(_each_with, work, batch), shared) for batch in batches]
    for wait in waits:
        yield from wait()


def _batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return list(map(work, items))


def _each_with(work: Callable[[Value, Item], Result], items: Sequence[Item], value: Value) -> list[Result]:
    return _each(partial(work, value), items)
