"""A route is one way in which a user runs a spec. It yields its steps, of which the first is the fit.

A step has a name and something to time. Whatever a route does between its steps is not timed.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import regspec
from regspec import cli, sklearn
from regspec.language.syntax import Name

Steps = Iterator[tuple[str, Callable[[], object]]]


@dataclass(frozen=True)
class Work:
    spec: str
    estimator: str | None
    frame: pd.DataFrame
    folder: Path
    threads: int | None


def through_python(work: Work) -> Steps:
    fits = []
    yield "fit", lambda: fits.append(regspec.fit(work.spec, work.frame, jobs=work.threads))
    (fit,) = fits
    file = work.folder / "model.json"
    yield "summary", fit.summary
    yield "table", fit.table
    yield "predict", lambda: fit.predict(work.frame)
    yield "confidence limits", lambda: fit.predict(work.frame, interval="confidence")
    yield "prediction limits", lambda: fit.predict(work.frame, interval="prediction")
    yield "survival curves", lambda: fit.predict(work.frame, "survival", times=[0.25, 0.5, 1])
    yield "predicted means", lambda: fit.predict(work.frame, "mean", horizon=1)
    yield "evaluate", lambda: fit.evaluation(work.frame)
    yield "tests", fit.tests
    yield "test of hazards", lambda: fit.tests("hazards")
    yield "test of odds", lambda: fit.tests("odds")
    yield "contrast", lambda: fit.contrast("region")
    yield "residuals", lambda: fit.residuals
    yield "influence", fit.influence
    yield "vif", fit.vif
    yield "save", lambda: fit.save(file)
    yield "load", lambda: regspec.load(file)


def through_the_command(work: Work) -> Steps:
    data = _written(work)
    yield "regspec run", lambda: _run(work, data)


def through_a_folder(work: Work) -> Steps:
    data = _written(work)
    out = work.folder / "out"
    yield "regspec run --out", lambda: _run(work, data, "--out", str(out))
    model = str(out / "model1.json")
    yield "regspec predict", lambda: _command("predict", model, data)
    yield "regspec evaluate", lambda: _command("evaluate", model, data)


def through_an_estimator(work: Work) -> Steps:
    estimator = getattr(sklearn, work.estimator)(work.spec, jobs=work.threads)
    response = regspec.parse(work.spec).response
    names = [node.name for node in response.walk() if isinstance(node, Name)]
    x = work.frame.drop(columns=names)
    y = work.frame[names].squeeze(axis="columns")
    yield f"{work.estimator}.fit", lambda: estimator.fit(x, y)
    yield f"{work.estimator}.predict", lambda: estimator.predict(x)


def _written(work: Work) -> str:
    from pyarrow import Table, csv

    file = work.folder / "data.csv"
    csv.write_csv(Table.from_pandas(work.frame), file)
    return str(file)


def _run(work: Work, data: str, *options: str) -> None:
    if work.threads:
        options += ("--jobs", str(work.threads))
    try:
        _command("run", work.spec, "--data", data, *options)
    except regspec.RegspecError as error:
        # The command's status does not tell a refusal from a failure, but the error of a fit does.
        regspec.fit(work.spec, work.frame, jobs=work.threads)
        raise RuntimeError(f"The command fails where regspec.fit does not: {error}") from None


def _command(*arguments: str) -> None:
    """The command runs in this process, since the `process` jobs time the start of another."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as complaints:
        status = cli.main(arguments)
    if status == cli.INTERRUPTED:
        raise KeyboardInterrupt
    if status:
        raise regspec.RegspecError(complaints.getvalue())
