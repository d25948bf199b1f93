"""The benchmarks' sweep reaches the whole language, and tells a wait, a refusal and a fault apart."""

import re
import signal
from dataclasses import replace

import pytest

import regspec
from benchmarks.sweep import routes, specs
from benchmarks.sweep.chance import Chance
from benchmarks.sweep.ranking import rankings
from benchmarks.sweep.stopwatch import Reading, Stopwatch
from benchmarks.sweep.studies import Study
from benchmarks.sweep.timing import Job, Swept, Timings, timed
from regspec.language.values import OneOf
from regspec.language.vocabulary import CLAUSES
from regspec.language.words.criteria import CRITERIA

STUDY = Study(rows=120, columns=3, groups=6, levels=3, has_gaps=False, seed=1)
PLAIN = Job('y ~ cols("x*") + region', "SpecRegressor", routes.through_python, STUDY, "rows")
needs_alarms = pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="the stopwatch needs POSIX")


def test_every_clause_and_word_can_be_drawn():
    drawn = [*specs.METHODS, *specs.CLAUSES, *(f"family={outcome.family}" for outcome in specs.OUTCOMES)]
    written = {pair for text in drawn for pair in re.findall(r"(\w+)=(\w*)", text)}
    for clause in CLAUSES.options:
        words = {word for name, word in written if name == clause.name}
        assert words, clause.name
        if isinstance(clause.kind, OneOf):
            assert words == {word.name for word in clause.kind.words}
    criteria = {text.partition("(")[0] for text in specs.CRITERIA}
    assert criteria | {"auto"} == {word.name for word in CRITERIA.words}


@pytest.mark.parametrize("outcome", specs.OUTCOMES, ids=lambda outcome: outcome.family)
def test_every_outcome_can_be_fitted(outcome):
    """The sweep would draw again for ever if it could not."""
    strata = f" + strata({outcome.strata})" if outcome.strata else ""
    assert regspec.fit(f"{outcome.response} ~ x0{strata} | family={outcome.family}", STUDY.frame()).n == 120
    assert regspec.parse(specs.drawn_spec(Chance(1), outcome))["family"].name in outcome.family


@needs_alarms
@pytest.mark.parametrize(
    ("route", "last_step"),
    [
        (routes.through_python, "load"),
        (routes.through_the_command, "regspec run"),
        (routes.through_a_folder, "regspec evaluate"),
        (routes.through_an_estimator, "SpecRegressor.predict"),
    ],
)
def test_each_route_runs_to_its_end(route, last_step):
    timings = timed(replace(PLAIN, route=route), STUDY, Stopwatch(cap=60), threads=1)
    assert not timings.faults
    assert timings.readings[last_step].finished


@needs_alarms
@pytest.mark.parametrize(
    ("error", "is_fault"),
    [(regspec.SpecError("no"), False), (regspec.ConvergenceError("no"), True), (KeyError("no"), True)],
)
def test_only_a_refusal_is_no_fault(error, is_fault):
    def fail():
        raise error

    timings = timed(replace(PLAIN, route=lambda work: iter([("fit", fail)])), STUDY, Stopwatch(60), threads=1)
    assert bool(timings.faults) == is_fault
    assert bool(timings.refusal) != is_fault


@needs_alarms
def test_an_endless_step_is_stopped():
    def endless():
        while True:
            pass

    assert not Stopwatch(cap=0.01).time(endless).finished


def test_each_ranking_has_its_own_worst_job():
    def job(number, usual, tenfold):
        return Swept(number, PLAIN, *(Timings({"fit": Reading(s, 0, True)}) for s in (usual, tenfold)))

    lines = list(rankings([job(1, 3, 4), job(2, 1, 9), job(3, 0.01, 1)], yardstick=2))
    first_rows = [lines[at + 4] for at, line in enumerate(lines) if line.startswith("####")]
    assert [row.split("|")[1].strip() for row in first_rows] == ["1", "2", "3"]
