"""The jobs around a fit: starting up, parsing, reading, predicting, and growing."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import regspec
from benchmarks import peers
from benchmarks.contest import Bench, Contest, size
from benchmarks.measuring import once, peak_bytes, seconds
from benchmarks.results import Result, Rival
from benchmarks.samples import Recipe
from benchmarks.tasks import Penalised
from regspec.data.sources import read
from regspec.runtime.jobs import job

SMALL_FILE = Recipe(263, 19)
LARGE_FILE = Recipe(100_000, 100)  # about 100 MB
LASSO = "y ~ . | penalty=lasso"
# Leaves the solver nothing to do.
EMPTY_MODEL = "y ~ . | penalty=lasso(lambda=Inf)"


@cache
def _csv(recipe: Recipe, folder: Path) -> str:
    frame, file = recipe.draw().frame, folder / f"{recipe.n}x{recipe.p}.csv"
    np.savetxt(file, frame, fmt="%.7f", delimiter=",", header=",".join(frame), comments="")
    return str(file)


def _process(*command: str, status: int = 0, limit: float | None = None, **environment: str) -> str:
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=limit, env=os.environ | environment
    )
    if done.returncode != status:
        raise RuntimeError(done.stderr)
    return done.stdout


def _regspec(*arguments: str, status: int = 0, **environment: str) -> str:
    return _process(sys.executable, "-m", "regspec", *arguments, status=status, **environment)


def whole_process(bench: Bench, recipe: Recipe, target: float) -> Result:
    sample, file = recipe.draw(), _csv(recipe, bench.scratch)
    result, run = Result(size(sample)), ("run", LASSO, "--data", file)
    if bench.with_regspec:
        model = json.loads(_regspec(*run, "--json"))["models"][0]
        coef = [model["coef"].get(name, 0) for name in ["(Intercept)", *sample.names]]
        answer = {"coef": np.array([coef]), "lambdas": np.array([model["chosen"]["lambda"]])}
        result.violation = Penalised().violation(answer, sample)
        threads = ("--jobs", str(bench.threads)) if bench.threads else ()
        result.seconds = seconds(lambda: _regspec(*run, *threads))
        result.one_thread = seconds(lambda: _regspec(*run, "--jobs", "1"))
    if bench.has("glmnet"):
        script = (bench.peers["glmnet"].command[0], str(peers.HERE / "whole_process.R"), file)
        limit = bench.time_limit(result.seconds, target)
        try:
            result.rivals.append(Rival("Rscript", seconds(lambda: _process(*script, limit=limit)), target))
        except subprocess.TimeoutExpired:
            result.rivals.append(Rival("Rscript", limit, target, finished=False))
    return result


def reading(bench: Bench) -> Result:
    file = _csv(LARGE_FILE, bench.scratch)
    result = Result("100 MB", rivals=[Rival("pandas.read_csv", seconds(lambda: pd.read_csv(file)), 1 / 1.5)])
    if bench.with_regspec:
        with job(bench.threads):
            read(_csv(SMALL_FILE, bench.scratch))
            result.seconds = seconds(lambda: read(file))
    return result


def start_up(bench: Bench, arguments: tuple[str, ...], status: int) -> Result:
    return Result(seconds=seconds(lambda: _regspec(*arguments, status=status)), most_seconds=0.3)


def compiling(bench: Bench, spec: str, family: str) -> Result:
    """How much longer the first run takes than the second."""
    run = ("run", spec, "--data", _csv(Recipe(300, 12, family=family), bench.scratch))
    empty = str(bench.scratch / f"kernels{hash((spec, family))}")
    first, second = (once(lambda: _regspec(*run, NUMBA_CACHE_DIR=empty)) for _ in range(2))
    return Result(seconds=first - second, most_seconds=15)


def parsing(bench: Bench, terms: int) -> Result:
    spec = (
        f"y ~ {' + '.join(f'x{j}' for j in range(terms))} | penalty=enet(alpha=0.5, criterion=cv(rule=1se))"
    )
    return Result(f"{terms:,} terms", seconds(lambda: regspec.parse(spec)))


def many_columns(bench: Bench) -> Result:
    sample = Recipe(200, 20_000).draw()
    regspec.fit(EMPTY_MODEL, sample.frame)
    return Result(size(sample), seconds(lambda: regspec.fit(EMPTY_MODEL, sample.frame, jobs=bench.threads)))


def predicting(bench: Bench, rows: int) -> Result:
    frame = Recipe(max(rows, 1000), 20, factors=(5,)).draw().frame
    fit, new = regspec.fit("y ~ .", frame.head(1000)), frame.head(rows)
    return Result(f"{rows:,} × 24", seconds(lambda: fit.predict(new)))


def growth(bench: Bench, contest: Contest) -> Result:
    """A job at ten times its rows. The target is ten times its time, and a fifth more for noise."""

    def measure(recipe: Recipe) -> Result:
        sample = recipe.draw()
        spec, frame = contest.inputs(sample)

        def fit() -> None:
            regspec.fit(spec, frame, jobs=bench.threads)

        peak = peak_bytes(fit)
        return Result(size(sample), seconds(fit), peak_bytes=peak, design_bytes=sample.design_bytes)

    smaller, larger = measure(contest.recipe), measure(replace(contest.recipe, n=10 * contest.recipe.n))
    return replace(larger, most_seconds=12 * smaller.seconds)
