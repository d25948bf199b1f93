"""Time regspec beside each peer that is installed, on the same data, λ and folds."""

import argparse
import os
import platform
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from benchmarks import peers, results
from benchmarks.contest import Bench
from benchmarks.jobs import JOBS, SOLO_JOBS
from regspec.version import __version__


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "patterns",
        nargs="*",
        default=["*"],
        metavar="JOB",
        help="a job, a group, or a pattern such as '*wide'",
    )
    add("--list", action="store_true", help="print the jobs' names and stop")
    add("--jobs", type=int, help="regspec's threads (default: one for each core)")
    add("--only", choices=["regspec", "peers"], help="time one side alone")
    add(
        "--limit",
        type=float,
        default=20,
        help="stop a peer after this many seconds, once the target is met (default: 20)",
    )
    add("--markdown", type=Path, metavar="FILE", help="write the table here too")
    add("--rscript", default=shutil.which("Rscript"), help="R's Rscript (default: the one on PATH)")
    add("--adelie-python", default=sys.executable, help="an interpreter that has adelie (default: this one)")
    chosen = parser.parse_args()
    known = JOBS if chosen.only == "peers" else JOBS | SOLO_JOBS
    for pattern in chosen.patterns:
        if not any(matches(name, pattern) for name in known):
            parser.error(f"no job matches {pattern!r}; --list names them")
    chosen.selected = {
        name: job for name, job in known.items() if any(matches(name, each) for each in chosen.patterns)
    }
    return chosen


def matches(name: str, pattern: str) -> bool:
    return fnmatch(name, pattern) or name.startswith(f"{pattern}/")


def table(jobs: dict, bench: Bench, faults: list[str]) -> Iterator[str]:
    yield from results.header()
    for name, job in jobs.items():
        try:
            result = job(bench)
        except Exception:  # one broken job should not lose a long run
            traceback.print_exc()
            faults.append(name)
            yield results.row(name, "**failed**")
            continue
        if not result.accurate:
            faults.append(name)
        yield from results.rows(name, result)
    tools = {"regspec": __version__, "Python": platform.python_version(), **bench.versions}
    yield ""
    yield ", ".join(f"{tool} {version or 'is not installed'}" for tool, version in tools.items()) + "."
    yield f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores."


def main() -> int:
    """The status is 1 if a job failed or was inaccurate. A missed target is only reported."""
    chosen = options()
    if chosen.list:
        print(*chosen.selected, sep="\n")
        return 0
    rivals = {} if chosen.only == "regspec" else peers.candidates(chosen.rscript, chosen.adelie_python)
    lines, faults = [], []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(rivals, chosen.jobs, chosen.limit, Path(scratch), with_regspec=chosen.only != "peers")
        try:
            for line in table(chosen.selected, bench, faults):
                print(line, flush=True)
                lines.append(line)
        finally:
            for peer in rivals.values():
                peer.stop()
    if chosen.markdown:
        chosen.markdown.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
