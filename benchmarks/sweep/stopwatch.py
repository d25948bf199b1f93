"""The stopwatch times one step, without any compiling, and stops a step that takes too much."""

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil
from numba.core import event

SECONDS_BETWEEN_LOOKS = 0.1
MOST_BYTES = 4 * 2**30


@dataclass(frozen=True)
class Reading:
    seconds: float
    extra_bytes: int  # the most that the process grew by, at any look
    finished: bool


class _Stopped(BaseException):
    """This passes through regspec as Ctrl-C would."""


class Stopwatch(event.Listener):
    """It listens to numba's lock, which is held while a kernel is compiled or loaded."""

    def __init__(self, cap: float, clock: Callable[[], float] = time.perf_counter) -> None:
        self._cap = cap
        self._clock = clock
        self._process = psutil.Process()
        self._locks_held: list[event.Event] = []
        self._locked_at = 0.0
        self._seconds_compiling = 0.0

    def on_start(self, lock: event.Event) -> None:
        if not self._locks_held:
            self._locked_at = self._clock()
        self._locks_held.append(lock)

    def on_end(self, lock: event.Event) -> None:
        self._locks_held.pop()
        if not self._locks_held:
            self._seconds_compiling += self._clock() - self._locked_at

    def time(self, step: Callable[[], object]) -> Reading:
        started = self._now()
        sizes = [self._process.memory_info().rss]

        def look(*_: object) -> None:
            if self._locks_held:
                return
            sizes.append(self._process.memory_info().rss)
            if self._now() - started > self._cap or sizes[-1] - sizes[0] > MOST_BYTES:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise _Stopped

        earlier_handler = signal.signal(signal.SIGALRM, look)
        finished = True
        try:
            with event.install_listener("numba:compiler_lock", self):
                signal.setitimer(signal.ITIMER_REAL, SECONDS_BETWEEN_LOOKS, SECONDS_BETWEEN_LOOKS)
                step()
        except _Stopped:
            finished = False
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, earlier_handler)
        return Reading(self._now() - started, max(sizes) - sizes[0], finished)

    def _now(self) -> float:
        return self._clock() - self._seconds_compiling
