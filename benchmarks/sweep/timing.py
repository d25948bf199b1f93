"""This draws a job, and times each of its steps at a usual size and at ten times it."""

import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import regspec
from benchmarks.sweep import routes
from benchmarks.sweep.chance import Chance
from benchmarks.sweep.specs import OUTCOMES, Outcome, drawn_spec
from benchmarks.sweep.stopwatch import Reading, Stopwatch
from benchmarks.sweep.studies import ROWS_PER_GROUP, ROWS_PER_LEVEL, SET_SIZE, Study

# A plain fit or a search has at least this many rows for each column, at either size.
ROWS_PER_COLUMN = 15
# A job that had to import something is run again, unless it took longer than this.
REPEATED_SECONDS = 3


@dataclass(frozen=True)
class Job:
    spec: str
    estimator: str | None
    route: Callable[[routes.Work], routes.Steps]
    study: Study
    grows_in: str


@dataclass
class Timings:
    """These are the readings of a job's steps, by name. A step that regspec refuses has none."""

    readings: dict[str, Reading] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    refusal: str | None = None  # of the fit itself


@dataclass(frozen=True)
class Swept:
    number: int
    job: Job
    usual: Timings
    tenfold: Timings


def drawn_job(chance: Chance, outcome: Outcome) -> Job:
    spec = drawn_spec(chance, outcome)
    ways = [routes.through_python] * 4 + [routes.through_the_command, routes.through_a_folder]
    if outcome.estimator:
        ways.append(routes.through_an_estimator)
    grows_in = chance.one_of(_dimensions(spec))
    return Job(spec, outcome.estimator, chance.one_of(ways), _study(chance, spec, grows_in), grows_in)


def _dimensions(spec: str) -> list[str]:
    """These are the ways in which a job's study may grow."""
    dimensions = ["rows", "rows", "rows", "levels"]
    # An exact search of ten times the columns is another problem, and has a time limit of its own.
    if "subset" not in spec:
        dimensions.append("columns")
    if "site" in spec:
        dimensions.append("groups")
    return dimensions


def _study(chance: Chance, spec: str, grows_in: str) -> Study:
    suits_wide_data = "penalty=" in spec or "reduce=" in spec
    columns = chance.between(10, 100) if suits_wide_data else chance.between(4, 16)
    levels = chance.between(3, 8)
    groups = chance.between(8, 100)
    rows = max(chance.between(300, 5000), ROWS_PER_GROUP * groups, ROWS_PER_LEVEL * levels)
    has_gaps = "missing=" in spec and "missing=error" not in spec
    study = Study(rows, columns, groups, levels, has_gaps, chance.seed())
    if not suits_wide_data:
        rows = max(rows, ROWS_PER_COLUMN * study.grown(grows_in).columns)
    return replace(study, rows=rows - rows % SET_SIZE)


def swept(seed: int, number: int, stopwatch: Stopwatch, threads: int | None, tiny: bool = False) -> Swept:
    """A job that regspec refuses is drawn again, for the same family, so that no family is passed over."""
    chance = Chance(seed, number)
    outcome = chance.one_of(OUTCOMES)
    while True:
        job = drawn_job(chance, outcome)
        modules = len(sys.modules)
        usual = timed(job, job.study, stopwatch, threads)
        if not usual.refusal:
            break
    # regspec imports much only when it is first needed, which would hide a quick job's growth.
    if len(sys.modules) > modules and sum(own.seconds for own in usual.readings.values()) < REPEATED_SECONDS:
        usual = timed(job, job.study, stopwatch, threads)
    if tiny or usual.faults or not all(reading.finished for reading in usual.readings.values()):
        return Swept(number, job, usual, Timings())
    return Swept(number, job, usual, timed(job, job.study.grown(job.grows_in), stopwatch, threads))


def timed(job: Job, study: Study, stopwatch: Stopwatch, threads: int | None) -> Timings:
    timings = Timings()
    ignoring = warnings.catch_warnings(action="ignore", category=regspec.RegspecWarning)
    with tempfile.TemporaryDirectory() as folder, ignoring:
        for name, step in job.route(
            routes.Work(job.spec, job.estimator, study.frame(), Path(folder), threads)
        ):
            try:
                timings.readings[name] = stopwatch.time(step)
            except Exception as error:
                if not _is_refusal(error):
                    timings.faults.append(f"{name}: {_described(error)}")
                elif not timings.readings:
                    timings.refusal = str(error)
                    break
                else:
                    continue
            # Later steps need what this one makes.
            if timings.faults or not timings.readings[name].finished:
                break
    return timings


def _is_refusal(error: Exception) -> bool:
    return isinstance(error, regspec.RegspecError) and not isinstance(error, regspec.ConvergenceError)


def _described(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    first_line, *_ = str(error).splitlines() or [""]
    return f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}: {first_line}"
