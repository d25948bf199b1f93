"""Spreads independent resamples over workers, through joblib."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from regspec.runtime import as_task, progress, threads

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_resamples(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`work` on each item, in order. Threads share the design, and the solvers release the interpreter."""
    from joblib import Parallel, delayed

    task = delayed(as_task(work))
    workers = Parallel(min(threads(), len(items)), backend="threading", return_as="generator")
    with progress("Validating", len(items)) as advance:
        for result in workers(map(task, items)):
            advance(1)
            yield result
