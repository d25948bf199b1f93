"""Lets the folds of a cross-validation share their passes over the data.

Each fold runs the ordinary solver on a thread of its own. When all are waiting for a pass, one pass
answers them all, so no solver needs to know of the others.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, TypeVar

from regspec.methods.path import Judgement, Method, Path, Solution
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.runtime import as_task

Item = TypeVar("Item")
Result = TypeVar("Result")

# No more folds than this share a pass, since each needs a thread and memory for its answer.
MOST_AT_ONCE = 20
# Where a fold's thread leaves a request and the place for its answer, or None when it is done.
_requests: ContextVar[SimpleQueue[tuple[Any, Future[Any]] | None] | None] = ContextVar(
    "requests", default=None
)


@dataclass(frozen=True)
class Lockstep:
    answer: Callable[[Sequence[Any]], Sequence[Any]]  # one pass, for several requests

    def ask(self, request: Any) -> Any:
        if (queue := _requests.get()) is None:
            return self.answer([request])[0]
        answer = Future[Any]()
        queue.put((request, answer))
        return answer.result()

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        queue: SimpleQueue[tuple[Any, Future[Any]] | None] = SimpleQueue()

        def run(item: Item) -> Result:
            _requests.set(queue)
            try:
                return work(item)
            finally:
                queue.put(None)

        failure: BaseException | None = None
        with ThreadPoolExecutor(len(items)) as pool:
            results, running = [pool.submit(as_task(run), item) for item in items], len(items)
            while running:
                waiting = [entry for _ in range(running) if (entry := queue.get())]
                running = len(waiting)
                try:
                    answers = (
                        self.answer([request for request, _ in waiting]) if waiting and not failure else ()
                    )
                except BaseException as error:  # Ctrl-C too: the threads must be let go
                    failure, answers = error, ()
                for at, (_, future) in enumerate(waiting):
                    future.set_exception(CancelledError()) if failure else future.set_result(answers[at])
        if failure:
            raise failure
        return [result.result() for result in results]


@dataclass(frozen=True)
class InLockstep(Method):
    """The method, with its resamples in lockstep."""

    method: Method
    passes: Lockstep

    def path(self, design: Design) -> Path:
        return self.method.path(design)

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        return self.method.solution(design, path, index)

    def extended(self, design: Design, path: Path, best: int) -> Path | None:
        return self.method.extended(design, path, best)

    def resampled(
        self,
        design: Design,
        path: Path,
        splits: Sequence[Split],
        judge: Callable[[Split, Coefficients], Judgement],
    ) -> list[Judgement]:
        def judged(split: Split) -> Judgement:
            return self.method.resampled(design, path, [split], judge)[0]

        groups = (splits[at : at + MOST_AT_ONCE] for at in range(0, len(splits), MOST_AT_ONCE))
        return [judgement for group in groups for judgement in self.passes.map(judged, group)]
