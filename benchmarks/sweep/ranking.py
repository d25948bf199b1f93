"""This ranks the steps of a sweep's jobs, in tables of Markdown."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from benchmarks.results import figure
from benchmarks.sweep.stopwatch import Reading
from benchmarks.sweep.timing import Swept

# Each ranking shows this many jobs.
WORST = 5
# The growth of a step that stays quicker than this is mostly noise, and nobody waits for it.
NOTICED_SECONDS = 0.5
COLUMNS = ("job", "step", "usual size", "s", "yardsticks", "ten times the", "s", "growth", "memory, MiB")


@dataclass(frozen=True)
class Step:
    swept: Swept
    name: str
    usual: Reading
    tenfold: Reading | None

    @property
    def longest(self) -> float:
        return max(self.usual.seconds, self.tenfold.seconds if self.tenfold else 0)

    @property
    def growth(self) -> float:
        return self.tenfold.seconds / self.usual.seconds if self.tenfold else 0


def rankings(sweep: Sequence[Swept], yardstick: float | None) -> Iterator[str]:
    """The yardstick is in seconds, or None if its peer is not installed."""
    steps = [
        Step(swept, name, reading, swept.tenfold.readings.get(name))
        for swept in sweep
        for name, reading in swept.usual.readings.items()
    ]
    noticed = [step for step in steps if step.tenfold and step.tenfold.seconds > NOTICED_SECONDS]
    tables = {
        "The longest at the usual size": _worst(steps, lambda step: step.usual.seconds),
        "The longest at either size": _worst(steps, lambda step: step.longest),
        "The fastest to grow": _worst(noticed, lambda step: step.growth),
    }
    yield from _overview(sweep, yardstick)
    for title, worst in tables.items():
        yield from (f"#### {title}", "", _row(COLUMNS), _row(["---"] * len(COLUMNS)))
        yield from (_row(_cells(step, yardstick)) for step in worst)
        yield ""
    shown = {step.swept.number for worst in tables.values() for step in worst}
    for swept in sweep:
        if swept.number in shown or faults_of(swept):
            yield f"- Job {swept.number}: `{swept.job.spec}`"
            yield from (f"  - **Fault** in {fault}" for fault in faults_of(swept))
    yield ""


def faults_of(swept: Swept) -> list[str]:
    return swept.usual.faults + swept.tenfold.faults


def _worst(steps: Iterable[Step], measure: Callable[[Step], float]) -> list[Step]:
    """Each job is there once at most, with its worst step."""
    by_job = {}
    for step in sorted(steps, key=measure, reverse=True):
        by_job.setdefault(step.swept.number, step)
    return list(by_job.values())[:WORST]


def _overview(sweep: Sequence[Swept], yardstick: float | None) -> Iterator[str]:
    sizes = {"the usual size": [swept.usual for swept in sweep], "ten times it": [s.tenfold for s in sweep]}
    for size, timings in sizes.items():
        jobs = [timing.readings.values() for timing in timings if timing.readings]
        if not jobs:
            continue
        longest = [max(reading.seconds for reading in job) for job in jobs]
        stopped = sum(not all(reading.finished for reading in job) for job in jobs)
        line = f"- At {size}, {len(jobs)} jobs ran and {stopped} were stopped."
        line += f" The median of their longest steps is {figure(statistics.median(longest))} s"
        if yardstick:
            line += f", and {sum(seconds > yardstick for seconds in longest)} are over the yardstick"
        yield f"{line}."
    if yardstick:
        yield f"- The yardstick took {figure(yardstick)} s."
    yield ""


def _cells(step: Step, yardstick: float | None) -> list[str]:
    job = step.swept.job
    cells = [str(step.swept.number), step.name, str(job.study), _seconds(step.usual)]
    cells.append(figure(step.usual.seconds / yardstick) if yardstick else "")
    if step.tenfold:
        cells += [job.grows_in, _seconds(step.tenfold), f"{figure(step.growth)}×"]
    else:
        cells += ["", "", ""]
    return [*cells, f"{(step.tenfold or step.usual).extra_bytes / 2**20:,.0f}"]


def _seconds(reading: Reading) -> str:
    return figure(reading.seconds) if reading.finished else f"**over {figure(reading.seconds)}**"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
