"""This writes the folder of `--out`: each model, its tables and the report, or an evaluation."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import pandas as pd

from regspec.assessment.comparison import Comparison
from regspec.errors import DataError, RegspecError
from regspec.language.parsing import MODEL_NAME, MODEL_NAME_RULE
from regspec.partitioned.sources import comes_in_parts, data_files
from regspec.reports.contrasts import contrast_frame
from regspec.reports.latex import latex
from regspec.reports.side_by_side import side_by_side
from regspec.reports.spreadsheet import to_csv
from regspec.results.evaluation import Evaluation
from regspec.results.result import Result
from regspec.runtime.files import write_files

Location = str | os.PathLike[str]

REPORT = "report.html"
COMPARISON = "comparison.csv"
SIDE_BY_SIDE = "side_by_side.tex", "side_by_side.html"
EVALUATION_FILES = "evaluation.html", "evaluation.csv"
TABLES = ("coefficients", "path", "validation", "stability", "contrasts")


def check_folder(folder: Location, model_names: Iterable[str], inputs: Iterable[Location | None]) -> None:
    model_names = list(model_names)
    names = [REPORT, *SIDE_BY_SIDE]
    if len(model_names) > 1:
        names.append(COMPARISON)
    check_files(folder, names + [name for model in model_names for name in _files_of(model)], inputs)


def check_files(folder: Location, names: Sequence[str], inputs: Iterable[Location | None]) -> None:
    """Refuse, before time goes on fitting, a folder that cannot be written or would harm an input."""
    if not os.fspath(folder):
        raise RegspecError("--out needs the name of a folder. The current one is `.`.")
    folder = Path(folder)
    outputs = [folder / name for name in names]
    try:
        for source in filter(None, inputs):
            _protect(source, outputs)
        _rehearse(folder, names)
        for output in filter(Path.is_dir, outputs):
            raise RegspecError(f"Cannot write {output}: it is a folder.")
    except OSError as error:
        raise RegspecError(f"Cannot write in {folder}: {error.strerror}.") from None


def _protect(source: Location, outputs: list[Path]) -> None:
    """Raise if an output would harm `source`: a file, a folder, a pattern, or "-" for standard input."""
    path = os.path.expanduser(source)  # noqa: PTH111 (as the reader does)
    advice = "Give --out another folder."
    files: list[Location | int] = [0 if source == "-" else path]
    if comes_in_parts(source):
        with suppress(DataError):
            files += data_files(source)[0]
        for output in outputs:
            if _is_among(Path(os.path.realpath(output.parent), output.name), os.path.realpath(path)):
                raise RegspecError(f"{output} would be among the data in {source}. {advice}")
    identities = set(map(_identity, files)) - {None}
    for output in outputs:
        if _identity(output) in identities:
            raise RegspecError(f"Writing {output} would overwrite the input {source}. {advice}")


def _is_among(file: Path, folder_or_pattern: str) -> bool:
    if "**" in folder_or_pattern:
        return fnmatch(str(file), folder_or_pattern.replace(f"**{os.sep}", "*"))
    return file.is_relative_to(folder_or_pattern) or file.match(folder_or_pattern)


def _identity(file: Location | int) -> tuple[int, int] | None:
    """Return what is the same for every path to a file, through links of either kind."""
    with suppress(OSError, ValueError):
        status = os.stat(file)  # noqa: PTH116 (it takes a descriptor too)
        return status.st_dev, status.st_ino
    return None


def _absent(folder: Path) -> list[Path]:
    """Return the folders that would have to be made, innermost first."""
    return [path for path in (folder, *folder.parents) if not os.path.lexists(path)]


def _rehearse(folder: Path, names: Sequence[str]) -> None:
    """Only the file system knows what it allows: permissions, a full disk, the length of a name."""
    absent = _absent(folder)
    nearest = absent[-1].parent if absent else folder
    with tempfile.TemporaryDirectory(dir=nearest, prefix=".regspec-") as stage:
        for name in names:
            Path(stage, name).touch()


def _files_of(model: str) -> list[str]:
    if not MODEL_NAME.fullmatch(model):
        raise RegspecError(f"{model!r} cannot name a file. {MODEL_NAME_RULE}")
    return [f"{model}.json", *(f"{model}-{table}.csv" for table in TABLES)]


def write_folder(fits: Mapping[str, Result], comparison: Comparison, folder: Location) -> None:
    """Nothing changes unless every file can be written."""
    from regspec.reports.html import report_html, side_by_side_html

    contents: dict[str, str | None] = {}
    for name, fit in fits.items():
        texts = [fit.to_json(), *map(_csv, _tables(fit))]
        contents |= zip(_files_of(name), texts, strict=True)
    if len(fits) > 1:
        contents[COMPARISON] = _csv(comparison.table.rename_axis("model") if len(comparison.table) else None)
    table = side_by_side(fits)
    contents |= zip(SIDE_BY_SIDE, (latex(table), side_by_side_html(table)), strict=True)
    contents[REPORT] = report_html(fits, comparison)
    _write(Path(folder), contents)


def write_evaluation(fit: Result, found: Evaluation, folder: Location) -> None:
    from regspec.reports.html import evaluation_html

    texts = evaluation_html(fit, found), _csv(found.metrics.rename_axis("metric"))
    _write(Path(folder), dict(zip(EVALUATION_FILES, texts, strict=True)))


def _write(folder: Path, contents: Mapping[str, str | None]) -> None:
    absent = _absent(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_files({folder / name: text for name, text in contents.items() if text})
        # An earlier run's table would pass for this one's.
        for name in (name for name, text in contents.items() if not text):
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise RegspecError(f"Cannot write in {folder}: {error.strerror}.") from None
    finally:
        # After a failure these are still empty, and go again.
        with suppress(OSError):
            for made in absent:
                made.rmdir()


def _tables(fit: Result) -> list[pd.DataFrame | None]:
    """Return a fit's tables in the order of TABLES, with None for any that it lacks."""
    path = fit.path
    validation = fit.validation
    table = fit.table()
    return [
        table if table.index.nlevels > 1 else table.rename_axis("coefficient"),
        path.assign(chosen=path.index == fit._record.chosen).rename_axis("candidate"),
        validation.metrics.rename_axis("metric") if validation else None,
        validation.stability.rename_axis("term") if validation else None,
        contrast_frame(fit),
    ]


def _csv(table: pd.DataFrame | None) -> str | None:
    if table is None:
        return None
    text = to_csv(table)
    # Excel reads UTF-8 only after a byte-order mark.
    return text if text.isascii() else f"\ufeff{text}"
