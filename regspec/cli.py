"""This is the command line. Heavy modules are imported only once the arguments and the spec are sound."""

import argparse
import csv
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

from regspec.errors import RegspecError, RegspecWarning, printable
from regspec.version import __version__

# The exit statuses. The last two are those that a shell gives for SIGINT and SIGPIPE.
FAULT = 2
INTERRUPTED = 130
CLOSED_PIPE = 141
# This is more than importing pandas and numba creates. A fit leaves hardly any cycles to collect.
OBJECTS_BETWEEN_COLLECTIONS = 500_000


def _arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="regspec",
        description="Variable selection and regularised regression from one line.",
        epilog='Example: regspec run "y ~ . | select=forward(criterion=BIC)" --data data.csv',
    )
    parser.add_argument("--version", action="version", version=f"regspec {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run = commands.add_parser("run", help="fit the models of a spec, and report")
    check = commands.add_parser("check", help="find errors and size the design, without fitting")
    for command, action in ((run, _run), (check, _check)):
        command.set_defaults(action=action)
        command.add_argument("spec", help='a spec file, or a spec in quotes: "y ~ . | penalty=lasso"')
        command.add_argument(
            "--data", metavar="FILE", help="the data, in place of the spec's; - is standard input"
        )
    run.add_argument("--json", action="store_true", help="print JSON in place of the summary")
    run.add_argument("--out", metavar="DIR", help="write the models, their tables and report.html here")
    run.add_argument("--jobs", type=int, metavar="N", help="threads to use (default: every core)")
    run.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")
    predict = commands.add_parser("predict", help="print a saved model's predictions as CSV")
    evaluate = commands.add_parser("evaluate", help="score a saved model on outside data")
    for command, action in ((predict, _predict), (evaluate, _evaluate)):
        command.set_defaults(action=action)
        command.add_argument("model", help="a model that --out or fit.save wrote")
        command.add_argument("data", help="the new rows; - is standard input")
    evaluate.add_argument("--out", metavar="DIR", help="write evaluation.html and evaluation.csv here")
    evaluate.add_argument("--horizon", type=float, metavar="T", help="score the risk by this time")
    predict.add_argument(
        "--type", choices=("response", "link", "class", "mean", "median", "survival"), default="response"
    )
    predict.add_argument(
        "--interval", choices=("confidence", "prediction"), help="add lower and upper limits"
    )
    predict.add_argument("--level", type=float, help="of the interval (default: 0.95)")
    predict.add_argument("--times", type=numbers, metavar="T,...", help="for --type survival")
    predict.add_argument(
        "--horizon", type=float, metavar="T", help="predict the risk of an event by this time"
    )
    predict.add_argument(
        "--carry", type=names, default=(), metavar="NAME,...", help="copy these columns first"
    )
    return parser


def names(text: str) -> list[str]:
    """The names are separated by commas. One that holds a comma goes in double quotes."""
    return next(csv.reader([text], skipinitialspace=True))


def numbers(text: str) -> list[float]:
    return [float(number) for number in names(text)]


def _run(options: argparse.Namespace) -> str:
    from regspec.language.parsing import models_of

    models = models_of(options.spec)
    from regspec.api import run_models
    from regspec.reports.folder import check_folder, write_folder
    from regspec.reports.json_report import json_report
    from regspec.reports.text import summaries
    from regspec.runtime.workers import connected

    if options.out is not None:
        check_folder(options.out, models.models, [models.path, models.data_path, options.data])
    with connected(options.scheduler):
        fits = run_models(models, options.data, options.jobs)
        if options.out is not None:
            write_folder(fits, fits._comparison, options.out)
        if options.json:
            return json_report(fits, fits._comparison)
        if len(fits) == 1:
            return fits.summary()
        return f"{summaries(fits)}\n\n{fits.summary()}"


def _check(options: argparse.Namespace) -> str:
    from regspec.language.parsing import models_of

    models = models_of(options.spec)
    if not (options.data or models.data):
        lines = [f"{name}: {spec}" for name, spec in models.models.items()]
        lines.append("The text is sound. Give --data to check it against the data too.")
    else:
        from regspec.api import check

        lines = check(models, options.data)
    return "\n".join(map(printable, lines))


def _predict(options: argparse.Namespace) -> str:
    from regspec.models import load
    from regspec.reports.spreadsheet import to_csv

    if options.level is not None and not options.interval:
        raise RegspecError("--level is the level of an interval, so give --interval too.")
    given = {name: getattr(options, name) for name in ("interval", "level", "times", "horizon", "carry")}
    asked = {name: value for name, value in given.items() if value is not None}
    predictions = load(options.model).predict(options.data, options.type, **asked)
    if hasattr(predictions, "compute"):
        predictions = predictions.compute()
    frame = predictions.to_frame("prediction") if predictions.ndim == 1 else predictions
    return to_csv(frame, index=False).removesuffix("\n")


def _evaluate(options: argparse.Namespace) -> str:
    from regspec.models import load
    from regspec.reports.folder import EVALUATION_FILES, check_files, write_evaluation

    model = load(options.model)
    if options.out is not None:
        check_files(options.out, EVALUATION_FILES, [options.model, options.data])
    found = model.evaluation(options.data, horizon=options.horizon)
    if options.out is not None:
        write_evaluation(found.fit, found, options.out)
    return found.summary()


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A terminal shows its own encoding. A pipe or a file would lose whatever its code page lacks.
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    options = _arguments().parse_args(arguments)
    try:
        with warnings.catch_warnings(action="always", category=RegspecWarning):
            warnings.showwarning = lambda message, *_, **__: _complain(f"warning: {message}")  # type: ignore[assignment]
            return _show(options.action(options))
    except RegspecError as error:
        return _complain(str(error))
    except MemoryError:
        return _complain("There is not enough memory for this job.")
    except KeyboardInterrupt:
        return INTERRUPTED


def process() -> int:
    """This is `main` for a process that is regspec's alone, where it may hold back the garbage collector."""
    # Jobs hold BLAS to one thread, so it need not start others.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    status = main()
    gc.freeze()
    return status


def _show(text: str) -> int:
    try:
        print(text, flush=True)
    except OSError as error:
        # Otherwise Python tries again to flush at exit, and prints its own complaint.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return CLOSED_PIPE
        return _complain(f"Cannot print: {error.strerror}.")
    return 0


def _complain(message: str) -> int:
    print("regspec:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return FAULT
