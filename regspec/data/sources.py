"""Any source of data to a table. A file's kind is known by its content, whatever its name."""

import io
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from regspec import limits
from regspec.data import frames
from regspec.data.options import FileOptions
from regspec.data.table import File, Table
from regspec.errors import DataError, RegspecError, did_you_mean, printable
from regspec.runtime.files import read_bytes

__all__ = ["FileOptions", "from_file", "read"]

_NO_OPTIONS = FileOptions()
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Zstandard, 7-Zip, PDF, Feather and tar, which could pass for text.
_UNSUPPORTED = re.compile(rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|%PDF-|ARROW1|.{257}ustar[\0 ]", re.DOTALL)


def read(source: object, options: FileOptions = _NO_OPTIONS, keep_empty_rows: bool = False) -> Table:
    """A local file, "-" for standard input, a data frame or a dict of columns, as a table.

    With `keep_empty_rows`, as for prediction, each row from the header to the last that is not empty stays.
    """
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        name, content = _standard_input() if source == "-" else _file(Path(os.fsdecode(source)))
        try:
            return from_file(File(name, content), options, keep_empty_rows)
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
        return (
            "" if path.exists() else did_you_mean(path.name, (other.name for other in path.parent.iterdir()))
        )
    except (OSError, ValueError):
        return ""


def from_file(file: File, options: FileOptions, keep_empty_rows: bool) -> Table:
    # Imported here, so that a fit on a data frame does not wait for the readers of files.
    from regspec.data import archives, delimited, statistical, workbook

    content = archives.unpacked(file.content, file.name)
    if _UNSUPPORTED.match(content):
        raise DataError(
            f"{file.name} is of a kind that regspec cannot read. Save the data as CSV or Parquet."
        )
    if content.startswith(b"PAR1") and b"\0" in content:
        return _parquet(content, file, options)
    if kind := statistical.KINDS.match(content):
        frame, notes = statistical.read_statistical(content, kind.lastgroup, file.name, options)
        return frames.from_pandas(frame, file, notes)
    opened = workbook.opened if content.startswith(_WORKBOOK_STARTS) else delimited.opened
    return delimited.read_delimited(*opened(content, options, file.name), file, keep_empty_rows)


def _parquet(content: bytes, file: File, options: FileOptions) -> Table:
    options.only(set(), "a Parquet file")
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise DataError(
            f"{file.name} is a Parquet file, which needs pyarrow: install regspec[parquet]."
        ) from None
    try:
        parquet = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        if 8 * parquet.metadata.num_rows * parquet.metadata.num_columns > limits.FILE_BYTES:
            raise DataError(f"{file.name} unpacks to more than the limit of {limits.FILE_BYTES:,} bytes.")
        return frames.from_arrow(parquet.read(), file)
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"Cannot read {file.name} as Parquet: {printable(str(error))}") from None
