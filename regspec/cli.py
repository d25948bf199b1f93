"""The command line. Heavy modules are imported only once the arguments and the spec's text are sound."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence

from regspec.errors import RegspecError, printable
from regspec.version import __version__

FAULT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141
# More than importing pandas and numba creates. A fit leaves hardly any cycles to collect.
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
    predict.set_defaults(action=_predict)
    predict.add_argument("model", help="a model that --out or fit.save wrote")
    predict.add_argument("data", help="the new rows; - is standard input")
    predict.add_argument("--type", choices=("response", "link", "class"), default="response")
    return parser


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
            write_folder(fits, fits.comparison, options.out)
        if options.json:
            return json_report(fits, fits.comparison)
        return f"{summaries(fits)}\n\n{fits.summary()}" if len(fits) > 1 else fits.summary()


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
    from regspec.fits import load
    from regspec.reports.spreadsheet import to_csv

    predictions = load(options.model).predict(options.data, options.type)
    if hasattr(predictions, "compute"):
        predictions = predictions.compute()
    return to_csv(predictions.rename("prediction").to_frame(), index=False).removesuffix("\n")


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    options = _arguments().parse_args(arguments)
    try:
        return _show(options.action(options))
    except RegspecError as error:
        return _complain(str(error))
    except MemoryError:
        return _complain("There is not enough memory for this job.")
    except KeyboardInterrupt:
        return INTERRUPTED


def process() -> int:
    """`main`, where regspec is the whole process. The garbage collector would take a third of a short run."""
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
        return (
            CLOSED_PIPE
            if isinstance(error, BrokenPipeError)
            else _complain(f"Cannot print: {error.strerror}.")
        )
    return 0


def _complain(message: str) -> int:
    print("regspec:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return FAULT
