"""`read` takes any source of data, and hands it to the reader for its format."""

import io
import os
import sys
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from regspec import limits
from regspec.data import frames
from regspec.data.formats import Format, format_of
from regspec.data.options import FileOptions
from regspec.data.table import File, Table
from regspec.errors import DataError, RegspecError, did_you_mean, printable
from regspec.runtime.files import read_bytes

_NO_OPTIONS = FileOptions()
_MEANINGFUL_OPTIONS = {
    "parquet": {"na"},
    "por": {"na"},
    "dta": {"na", "encoding"},
    "sav": {"na", "encoding"},
    "sas7bdat": {"na", "encoding"},
    "xport": {"na", "encoding", "sheet"},
    "r": {"na", "encoding", "sheet"},
}


def read(source: object, options: FileOptions = _NO_OPTIONS, keep_empty_rows: bool = False) -> Table:
    """Return a local file, "-" for standard input, a data frame or a dict of columns as a table.

    With `keep_empty_rows`, as for prediction, each row from the header to the last that is not empty stays.
    """
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        name, content = _standard_input() if source == "-" else _file(Path(os.fsdecode(source)))
        try:
            return _from_file(File(name, content), options, keep_empty_rows)
        except MemoryError:
            raise DataError(f"There is not enough memory to read {name}.") from None
    if options is not _NO_OPTIONS:
        options.only(set(), "a data frame")
    if isinstance(source, pd.DataFrame):
        return frames.from_pandas(source)
    return frames.from_mapping(source) if isinstance(source, Mapping) else frames.from_other(source)


def _standard_input() -> tuple[str, bytes]:
    if sys.stdin is None or sys.stdin.isatty():
        raise DataError("The data is to come from standard input, but nothing is piped to it.")
    return "standard input", sys.stdin.buffer.read()


def _file(path: Path) -> tuple[str, bytes]:
    try:
        path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser refuses a file named ~$book.xlsx)
        return printable(path.name), read_bytes(path, "data file", limits.FILE_BYTES)
    except RegspecError as error:
        raise DataError(printable(f"{error}{_hint(path)}")) from None


def _hint(path: Path) -> str:
    if path.parts and path.parts[0].endswith(":") and len(path.parts[0]) > 2:
        return " Data is read only from local files, so download it first."
    try:
        return "" if path.exists() else did_you_mean(path.name, (file.name for file in path.parent.iterdir()))
    except (OSError, ValueError):
        return ""


def _from_file(file: File, options: FileOptions, keep_empty_rows: bool) -> Table:
    # Imported here, so that a fit on a data frame does not wait for the readers of files.
    from regspec.data import archives, delimited, workbook

    content = archives.unpacked(file.content, file.name)
    format = format_of(content, file.name)
    if format in ("text", "workbook"):
        opened = workbook.opened if format == "workbook" else delimited.opened
        text, dialect = opened(content, options, file.name)
        return delimited.read_delimited(text, dialect, file, keep_empty_rows)
    options.only(_MEANINGFUL_OPTIONS[format], file.name)
    try:
        return _from_typed_file(content, format, file, options)
    except ImportError:
        extra = "parquet" if format == "parquet" else "stats"
        raise DataError(f"To read {file.name}, install regspec[{extra}].") from None
    except EOFError:
        raise DataError(f"Cannot read {file.name}: it was cut short. Copy or save it again.") from None
    except Exception as error:  # None of these readers has one class of error for a damaged file.
        raise DataError(f"Cannot read {file.name}: {printable(str(error) or repr(error))}.") from None


def _from_typed_file(content: bytes, format: Format, file: File, options: FileOptions) -> Table:
    if format == "parquet":
        from regspec.data import parquet

        return parquet.read(io.BytesIO(content), file, options)
    if format == "r":
        from regspec.data import r_frames

        return r_frames.read(content, file, options)
    from regspec.data import statistical

    return statistical.read(content, format, file, options)
