"""Time regspec beside each peer that is installed, on the same data, λ and folds."""

import argparse
import os
import platform
import secrets
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path

from benchmarks import peers, results
from benchmarks.contest import OTHER_CHECKOUT, Bench
from benchmarks.jobs import TABLES, WAITING
from benchmarks.sweep.contests import contests
from benchmarks.sweep.ranking import faults_of, rankings
from benchmarks.sweep.stopwatch import Stopwatch
from benchmarks.sweep.timing import swept
from regspec.version import __version__

WORST = 10
# A sweep draws one job that a peer also fits for this many from the whole language.
JOBS_PER_CONTEST = 8


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "patterns",
        nargs="*",
        metavar="JOB",
        help="a job, a group, or a pattern such as '*wide' (default: all)",
    )
    add("--skip", nargs="+", default=[], metavar="JOB", help="leave these out")
    add("--sweep", type=int, default=0, metavar="N", help="N jobs drawn at random, after any that are named")
    add("--seed", type=int, default=secrets.randbelow(10**6), help="of the sweep (default: a fresh one)")
    add("--list", action="store_true", help="print the jobs' names and stop")
    add("--tiny", action="store_true", help="shrink the data, to see that the jobs run")
    add("--jobs", type=int, help="regspec's threads (default: one for each core)")
    add("--alone", action="store_true", help="leave out the peers, but for --beside")
    add("--beside", type=Path, metavar="FOLDER", help="another checkout of regspec, as one more peer")
    add(
        "--limit",
        type=float,
        default=4,
        help="stop a peer after these seconds, if the target is met by then (4)",
    )
    add("--cap", type=float, default=20, help="stop a peer, or a step of the sweep, after these seconds (20)")
    add("--markdown", type=Path, metavar="FILE", help="write the tables here too, as they grow")
    add("--rscript", default=shutil.which("Rscript"), help="R's Rscript (default: the one on PATH)")
    add(
        "--python",
        nargs="+",
        default=[],
        metavar="PATH",
        help="other interpreters in which to look for peers",
    )
    chosen = parser.parse_args()
    for pattern in chosen.patterns + chosen.skip:
        if not any(matches(name, [pattern]) for jobs in TABLES.values() for name in jobs):
            parser.error(f"no job matches {pattern!r}; --list names them")
    if chosen.beside and not (chosen.beside / "regspec").is_dir():
        parser.error(f"{chosen.beside} is not a checkout of regspec")
    return chosen


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch(name, pattern) or name.startswith(f"{pattern}/") for pattern in patterns)


def selected(chosen: argparse.Namespace) -> dict[str, dict]:
    """Return the jobs, under their tables' titles."""
    wanted = chosen.patterns or ([] if chosen.sweep else ["*"])
    tables = {
        title: {
            name: job
            for name, job in jobs.items()
            if matches(name, wanted) and not matches(name, chosen.skip)
        }
        for title, jobs in TABLES.items()
    }
    drawn = contests(chosen.seed, chosen.sweep // JOBS_PER_CONTEST)
    tables[f"A sweep beside the peers, from seed {chosen.seed}"] = dict(drawn)
    return {title: jobs for title, jobs in tables.items() if jobs}


def report(tables: dict[str, dict], bench: Bench, faults: list[str]) -> Iterator[str]:
    found = {}
    for title, jobs in tables.items():
        yield from (f"### {title}", "", *results.header())
        for name, job in jobs.items():
            try:
                found[name] = job(bench)
            except Exception:  # one broken job should not lose a long run
                traceback.print_exc()
                faults.append(name)
                yield results.row(name, "**failed**")
                continue
            if not found[name].accurate:
                faults.append(name)
            yield from results.rows(name, found[name])
        yield ""
    if len(found) > WORST:
        yield from ("### The worst, against their targets", "", *results.header())
        for name in sorted(found, key=lambda name: found[name].margin)[:WORST]:
            yield from results.rows(name, found[name])
        yield ""


def sweep_report(seed: int, count: int, bench: Bench, faults: list[str]) -> Iterator[str]:
    if not count:
        return
    yield from (f"### A sweep of the language, from seed {seed}", "")
    stopwatch = Stopwatch(bench.cap)
    sweep = [swept(seed, number, stopwatch, bench.threads, bench.tiny) for number in range(1, count + 1)]
    faults += [fault for job in sweep for fault in faults_of(job)]
    yield from rankings(sweep, _yardstick_seconds(bench))


def _yardstick_seconds(bench: Bench) -> float | None:
    if not bench.has("glmnet"):
        return None
    yardstick = WAITING.keywords["yardstick"]
    return yardstick.outcome("glmnet", bench, bench.draw(yardstick.recipe), bench.cap).seconds


def footer(bench: Bench, started: float) -> Iterator[str]:
    tools = {"regspec": __version__, "Python": platform.python_version(), **bench.versions}
    yield ", ".join(f"{tool} {version or 'is not installed'}" for tool, version in tools.items()) + "."
    minutes = (time.monotonic() - started) / 60
    yield f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, {minutes:.1f} minutes."


def main() -> int:
    """The status is 1 if a job failed or was inaccurate. A missed target is only reported."""
    chosen = options()
    tables = selected(chosen)
    faults = []
    if chosen.list:
        print(*(name for jobs in tables.values() for name in jobs), sep="\n")
        return 0
    rivals = {} if chosen.alone else peers.candidates(chosen.rscript, chosen.python)
    if beside := chosen.beside and chosen.beside.resolve():
        rivals[OTHER_CHECKOUT] = peers.checkout(beside)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Path(chosen.markdown or os.devnull).open("w", encoding="utf-8") as file,
    ):
        bench = Bench(rivals, chosen.jobs, chosen.limit, chosen.cap, Path(scratch), beside, chosen.tiny)
        lines = chain(
            report(tables, bench, faults),
            sweep_report(chosen.seed, chosen.sweep, bench, faults),
            footer(bench, started=time.monotonic()),
        )
        try:
            for line in lines:
                print(line, flush=True)
                print(line, file=file, flush=True)
        finally:
            for peer in rivals.values():
                peer.stop()
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
