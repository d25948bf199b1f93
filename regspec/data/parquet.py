"""Parquet files are read by pyarrow, whole or some row groups at a time."""

from typing import Any

from pyarrow import ArrowException
from pyarrow.parquet import ParquetFile

from regspec import limits
from regspec.data.declared import DeclaredColumn, table_of
from regspec.data.frames import column_names, pandas_frame
from regspec.data.options import FileOptions
from regspec.data.store import array_of
from regspec.data.table import File, Table

_CONVERSION_ERRORS = (ArrowException, LookupError, TypeError, ValueError, OverflowError)


def read(source: Any, file: File | None, options: FileOptions, row_groups: list[int] | None = None) -> Table:
    """Return the file, or these of its row groups, as a table. A stored pandas index is no column."""
    # Spark's and Hive's INT96 times would be read as nanoseconds, which overflow after the year 2262.
    with ParquetFile(source, coerce_int96_timestamp_unit="us") as parquet:
        if row_groups is not None:
            arrow = parquet.read_row_groups(row_groups)
        elif 8 * parquet.metadata.num_rows * parquet.metadata.num_columns > limits.FILE_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {limits.FILE_BYTES:,} bytes")
        else:
            arrow = parquet.read()
    try:
        columns = _columns(arrow)
    except _CONVERSION_ERRORS:
        columns = _one_by_one(arrow)
    return table_of(columns, arrow.num_rows, file, options)


def _columns(arrow: Any) -> list[DeclaredColumn]:
    frame = pandas_frame(arrow)
    arrays = (array_of(series) for _, series in frame.items())
    return list(map(DeclaredColumn, column_names(list(frame.columns)), arrays))


def _one_by_one(arrow: Any) -> list[DeclaredColumn]:
    """A column that pandas cannot hold must not keep the others from being read."""
    index = (arrow.schema.pandas_metadata or {}).get("index_columns", [])
    columns = []
    for position, name in enumerate(arrow.column_names):
        if name in index:
            continue
        try:
            columns += _columns(arrow.select([position]).replace_schema_metadata())
        except _CONVERSION_ERRORS as error:
            columns.append(DeclaredColumn(name, fault=f"cannot be read: {error}"))
    return columns
