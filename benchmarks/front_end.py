"""These jobs time what surrounds a fit: starting up, parsing, reading, predicting, and growing."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

import regspec
from benchmarks import peers
from benchmarks.contest import NO_SLOWER, OTHER_CHECKOUT, Bench, measured, size
from benchmarks.measuring import once, seconds
from benchmarks.results import Result, Rival
from benchmarks.samples import Recipe, Sample
from benchmarks.tasks import Penalised, Task
from regspec.data.sources import read
from regspec.runtime.jobs import job

SMALL_FILE = Recipe(263, 19)
LARGE_FILE = Recipe(100_000, 100)  # about 100 MB
LASSO = "y ~ . | penalty=lasso"
# Leaves the solver nothing to do.
EMPTY_MODEL = "y ~ . | penalty=lasso(lambda=Inf)"
# Of a tenth of the rows' time: ten times, and a fifth more for noise.
MOST_GROWTH = 12


def _csv(bench: Bench, recipe: Recipe) -> tuple[Sample, str]:
    sample = bench.draw(recipe)
    file = bench.scratch / f"{hash(recipe):x}.csv".lstrip("-")
    if not file.exists():
        np.savetxt(file, sample.frame, fmt="%.7f", delimiter=",", header=",".join(sample.frame), comments="")
    return sample, str(file)


def _process(
    *command: str, status: int = 0, limit: float | None = None, folder: Path | None = None, **environment: str
) -> str:
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=limit, cwd=folder, env=os.environ | environment
    )
    if done.returncode != status:
        raise RuntimeError(done.stderr)
    return done.stdout


# An installed package has its bytecode.
_regspec = partial(_process, sys.executable, "-m", "regspec", PYTHONDONTWRITEBYTECODE="")


def whole_process(bench: Bench, recipe: Recipe, target: float) -> Result:
    sample, file = _csv(bench, recipe)
    run = ("run", LASSO, "--data", file, *(("--jobs", str(bench.threads)) if bench.threads else ()))
    model = json.loads(_regspec(*run, "--json"))["models"][0]
    coef = [model["coef"].get(name, 0) for name in ["(Intercept)", *sample.names]]
    answer = {"coef": np.array([[coef]]), "lambdas": np.array([model["chosen"]["lambda"]])}
    result = Result(
        size(sample), seconds(lambda: _regspec(*run)), violation=Penalised().violation(answer, sample)
    )
    if bench.has("glmnet"):
        script = (bench.peers["glmnet"].commands[0][0], str(peers.HERE / "whole_process.R"), file)
        limit = bench.time_limit(result.seconds, target)
        try:
            result.rivals.append(Rival("Rscript", seconds(lambda: _process(*script, limit=limit)), target))
        except subprocess.TimeoutExpired:
            result.rivals.append(Rival("Rscript", limit, target, finished=False))
    if bench.beside:
        other = partial(_regspec, *run, folder=bench.beside)
        other()  # the first run may compile
        result.rivals.append(Rival(OTHER_CHECKOUT, seconds(other), NO_SLOWER))
    return result


def reading(bench: Bench) -> Result:
    sample, file = _csv(bench, LARGE_FILE)
    theirs = Rival("pandas.read_csv", seconds(lambda: pd.read_csv(file)), 1 / 1.5)
    with job(bench.threads):
        return Result(size(sample), seconds(lambda: read(file)), rivals=[theirs])


def start_up(bench: Bench, arguments: tuple[str, ...], status: int) -> Result:
    return Result("", seconds(lambda: _regspec(*arguments, status=status)), most_seconds=0.3)


def parsing(bench: Bench, terms: int) -> Result:
    """Each spec has a seed of its own, since a repeated text is not parsed again."""
    formula = f"y ~ {' + '.join(f'x{j}' for j in range(terms))}"
    seeds = count()
    spec = f"{formula} | penalty=enet(alpha=0.5, criterion=cv(rule=1se)) | seed="
    return Result(f"{terms:,} terms", seconds(lambda: regspec.parse(f"{spec}{next(seeds)}")))


def many_columns(bench: Bench) -> Result:
    sample = bench.draw(Recipe(200, 20_000))
    regspec.fit(EMPTY_MODEL, sample.frame)
    return Result(size(sample), seconds(lambda: regspec.fit(EMPTY_MODEL, sample.frame, jobs=bench.threads)))


def predicting(bench: Bench, rows: int) -> Result:
    frame = bench.draw(Recipe(max(rows, 1000), 20, factors=(5,))).frame
    fit = regspec.fit("y ~ .", frame.head(1000))
    new = frame.head(rows)
    return Result(f"{len(new):,} × 24", seconds(lambda: fit.predict(new)))


def _tenfold(measure, recipe: Recipe) -> Result:
    usual = measure(recipe)
    larger = measure(replace(recipe, n=10 * recipe.n))
    return replace(larger, most_seconds=MOST_GROWTH * usual.seconds)


def growth(bench: Bench, task: Task, recipe: Recipe) -> Result:
    return _tenfold(lambda recipe: measured(task, bench.draw(recipe), bench.threads)[0], recipe)


def command_growth(bench: Bench, command: str, clauses: str, recipe: Recipe) -> Result:
    """Time `run`, or else `predict` or `evaluate` with the model that it would save."""

    def measure(recipe: Recipe) -> Result:
        sample, file = _csv(bench, recipe)
        spec = f"{sample.formula} | {clauses}"
        model = bench.scratch / "model.json"
        regspec.fit(spec, sample.frame.head(2000)).save(model)
        arguments = (spec, "--data", file) if command == "run" else (str(model), file)
        return Result(size(sample), once(lambda: _regspec(command, *arguments)))

    return _tenfold(measure, recipe)


def estimator_growth(bench: Bench, spec: str, recipe: Recipe) -> Result:
    """Time a classifier's `fit` and `predict_proba`."""
    from regspec.sklearn import SpecClassifier

    def measure(recipe: Recipe) -> Result:
        sample = bench.draw(recipe)

        def work() -> None:
            SpecClassifier(spec).fit(sample.x, sample.y).predict_proba(sample.x)

        work()  # the first run may compile
        return Result(size(sample), seconds(work))

    return _tenfold(measure, recipe)
