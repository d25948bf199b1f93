"""Any source of data to a table. A file's kind is known by its content, whatever its name."""

import io
import os
import sys
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from regspec import limits
from regspec.data import frames
from regspec.data.options import FileOptions
from regspec.data.table import File, Origin, Table
from regspec.errors import DataError, RegspecError, did_you_mean, printable
from regspec.runtime.files import read_bytes

__all__ = ["FileOptions", "from_file", "read"]

_NO_OPTIONS = FileOptions()
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNSUPPORTED = {
    b"\x28\xb5\x2f\xfd": "a Zstandard file",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"%PDF-": "a PDF document",
    b"$FL2@": "an SPSS file",
    b"<stata_dta>": "a Stata file",
    b"ARROW1": "a Feather file",
    b"RDX3\n": "an R workspace",
    b"X\n\0\0\0": "an R object",
}


def read(source: object, options: FileOptions = _NO_OPTIONS, keep_empty_rows: bool = False) -> Table:
    """A local file, "-" for standard input, a data frame or a dict of columns, as a table.

    With `keep_empty_rows`, a file's empty rows above its last row of data stay, as rows of missing values.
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
    from regspec.data import archives, delimited, workbook

    name, content = file.name, file.content
    try:
        inner = archives.unpacked(content, name)
        if inner.startswith(b"PK\x03\x04"):
            inner = archives.unpacked(inner, name)
            workbook.refuse_huge_sheets(inner, name)
    except archives.DAMAGE as error:
        raise DataError(f"Cannot unpack {name}: {printable(str(error))}.") from None
    kinds = [kind for start, kind in _UNSUPPORTED.items() if inner.startswith(start)]
    if kinds or inner[257:263] in (b"ustar\0", b"ustar "):
        kind = kinds[0] if kinds else "a tar archive"
        raise DataError(f"{name} is {kind}. Save the data as CSV, as a workbook or as Parquet.")
    if inner.startswith(b"PAR1") and b"\0" in inner:
        return _parquet(inner, file, options)
    reader = workbook.read_workbook if inner.startswith(_WORKBOOK_STARTS) else delimited.read_delimited
    return reader(inner, file, options, keep_empty_rows)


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
        frame = frames.arrow_to_pandas(parquet.read())
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"Cannot read {file.name} as Parquet: {printable(str(error))}") from None
    return frames.from_pandas(frame.reset_index(drop=True), Origin(file, lambda row: f"row {row + 1}"))
