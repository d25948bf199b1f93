"""This measures time and memory in the same way for every side."""

import time
import tracemalloc
from collections.abc import Callable

# Long enough to outlast a burst of noise, and short enough for a hundred jobs.
SECONDS_OF_REPEATS = 0.3
FEWEST_REPEATS = 3
MOST_REPEATS = 50
# Work that has taken this long is not repeated.
LONG_SECONDS = 1


def best_of(timed_run: Callable[[], float]) -> float:
    """Return the quickest of several runs. A very slow one is run once."""
    times = [timed_run()]
    while len(times) < FEWEST_REPEATS and sum(times) < LONG_SECONDS:
        times.append(timed_run())
    while len(times) < MOST_REPEATS and sum(times) < SECONDS_OF_REPEATS:
        times.append(timed_run())
    return min(times)


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def seconds(work: Callable[[], object]) -> float:
    return best_of(lambda: once(work))


def peak_bytes(work: Callable[[], object]) -> int:
    """Return the most that Python, numpy and numba hold at once during `work`, over what they held before."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
