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
    from regspec.data import archives, delimited, statistical, workbook

    content = archives.unpacked(file.content, file.name)
    if _UNSUPPORTED.match(content):
        raise DataError(f"{file.name} is of a kind that regspec cannot read. Save it as CSV or Parquet.")
    kind, is_parquet = statistical.KINDS.match(content), content.startswith(b"PAR1") and b"\0" in content
    if not (kind or is_parquet):
        opened = workbook.opened if content.startswith(_WORKBOOK_STARTS) else delimited.opened
        return delimited.read_delimited(*opened(content, options, file.name), file, keep_empty_rows)
    options.only({"encoding", "" if kind.lastgroup else "sheet"} if kind else set(), file.name)
    try:
        return statistical.read(content, kind.lastgroup, file, options) if kind else _parquet(content, file)
    except ImportError:
        raise DataError(f"To read {file.name}, install regspec[{'stats' if kind else 'parquet'}].") from None
    except Exception as error:  # None of these libraries has one class of error for a damaged file.
        raise DataError(f"Cannot read {file.name}: {printable(str(error) or repr(error))}.") from None


def _parquet(content: bytes, file: File) -> Table:
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(io.BytesIO(content))
    if 8 * parquet.metadata.num_rows * parquet.metadata.num_columns > limits.FILE_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {limits.FILE_BYTES:,} bytes")
    return frames.from_arrow(parquet.read(), file)
