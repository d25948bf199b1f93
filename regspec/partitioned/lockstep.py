"""The folds of a cross-validation, or the candidates of a step, share their passes over the data.

Each runs the ordinary solver on a thread of its own. When all are waiting for a pass, one pass answers them
all, so no solver needs to know of the others. A group within a group hands its requests on as one.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

from regspec.runtime.jobs import as_task

Item = TypeVar("Item")
Result = TypeVar("Result")

# No more than this are in one group, since each needs a thread and memory for its answer.
MOST_AT_ONCE = 20
# Groups within groups have at most this many members in all.
MOST_NESTED = 200
# Where a fold's thread leaves a request and the place for its answer, or None when it is done.
Requests: TypeAlias = SimpleQueue[tuple[Any, Future[Any]] | None]
_requests: ContextVar[Requests | None] = ContextVar("requests", default=None)
# How many requests this thread, with any that it starts, may add to a pass.
_room: ContextVar[int] = ContextVar("room", default=MOST_NESTED)


@dataclass(frozen=True)
class Lockstep:
    answer: Callable[[Sequence[Any]], Sequence[Any]]  # one pass, for several requests

    def ask(self, request: Any) -> Any:
        if (queue := _requests.get()) is None:
            return self.answer([request])[0]
        answer = Future[Any]()
        queue.put((request, answer))
        return answer.result()

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], most: int = MOST_AT_ONCE
    ) -> list[Result]:
        """Do `work` on each item, in groups of at most `most` whose requests share their passes."""
        size = min(most, _room.get())
        groups = (items[at : at + size] for at in range(0, len(items), size))
        return [result for group in groups for result in self._map_together(work, group)]

    def _map_together(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        queue: Requests = SimpleQueue()
        room = _room.get() // len(items)

        def run(item: Item) -> Result:
            _requests.set(queue)
            _room.set(room)
            try:
                return work(item)
            finally:
                queue.put(None)

        with ThreadPoolExecutor(len(items)) as pool:
            results = [pool.submit(as_task(run), item) for item in items]
            self._serve(queue, len(items))
        return [result.result() for result in results]

    def _serve(self, queue: Requests, running: int) -> None:
        """Answer the threads' requests. It ends only when all are done, so that none is left waiting."""
        waiting: list[tuple[Any, Future[Any]]] = []
        failure: BaseException | None = None
        while running:
            try:
                if len(waiting) == running:
                    answers = self.ask(partial(_each, [request for request, _ in waiting]))
                    while waiting:
                        _, future = waiting.pop()
                        future.set_result(answers[len(waiting)])
                elif entry := queue.get():
                    waiting.append(entry)
                else:
                    running -= 1
            except BaseException as error:  # Ctrl-C too
                failure = error
            while failure and waiting:
                waiting.pop()[1].set_exception(CancelledError())
        if failure:
            raise failure


def _each(requests: Sequence[Callable[[Any], Any]], part: Any) -> tuple[Any, ...]:
    return tuple(request(part) for request in requests)
