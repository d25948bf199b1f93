"""This gives the command a folder of Parquet files that is larger than the memory allowed."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.contest import Bench
from benchmarks.front_end import MOST_GROWTH
from benchmarks.results import Result
from benchmarks.samples import Recipe

FILE = Recipe(200_000, 50)
MEMORY_CAP = 2 * 2**30


def _folder(bench: Bench, recipe: Recipe, files: int) -> Path:
    """Make a folder of links to one file, which spare the disk. Each is still read and decoded."""
    original = bench.scratch / f"{recipe.family}.parquet"
    folder = bench.scratch / f"{recipe.family}{files}"
    if not original.exists():
        bench.draw(recipe).frame.to_parquet(original, row_group_size=50_000, use_dictionary=False)
    folder.mkdir(exist_ok=True)
    for number in range(files):
        (folder / f"{number:04}.parquet").unlink(missing_ok=True)
        (folder / f"{number:04}.parquet").hardlink_to(original)
    return folder


def _capped_run(folder: Path, rows: int, clauses: str) -> Result:
    """The process is killed if its resident memory passes the cap."""
    command = [sys.executable, "-m", "regspec", "run", f"y ~ . | {clauses}", "--data", folder, "--json"]
    started = time.perf_counter()
    peak = 0
    with (folder.parent / "fit.json").open("w+") as printed:
        process = psutil.Popen(command, stdout=printed)
        while process.poll() is None:
            if (peak := max(peak, process.memory_info().rss)) > MEMORY_CAP:
                process.kill()
            time.sleep(0.02)
        elapsed = time.perf_counter() - started
        printed.seek(0)
        if process.returncode or json.load(printed)["models"][0]["n"] != rows:
            raise subprocess.CalledProcessError(process.returncode, command)
    return Result(f"{rows:,} × {FILE.p}", elapsed, peak_bytes=peak, design_bytes=8 * rows * FILE.p)


def in_parts(bench: Bench, files: int, clauses: str = "penalty=lasso", recipe: Recipe = FILE) -> Result:
    rows = (recipe.shrunk() if bench.tiny else recipe).n
    tenth, whole = (
        _capped_run(_folder(bench, recipe, count), count * rows, clauses) for count in (files // 10, files)
    )
    return replace(whole, most_seconds=MOST_GROWTH * tenth.seconds)
