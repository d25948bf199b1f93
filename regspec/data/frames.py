"""Data frames and dicts of columns become tables, which neither change them nor follow their changes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from regspec.data.cells import Conventions
from regspec.data.columns import Labels
from regspec.data.sparse_columns import SparseColumns, SparseStore
from regspec.data.store import FrameStore, Store, array_of
from regspec.data.table import Table
from regspec.errors import DataError, counted, printable

_TYPED = Conventions(usual_na=False, typed=True)
# A table takes a millisecond to look over this many columns.
WIDE_COLUMNS = 500


def column_names(labels: list[Any]) -> list[str]:
    """Return column labels as text: 0 is "0", and the levels ("mass", "mean") are "mass_mean"."""
    if set(map(type, labels)) == {str}:
        return labels
    parts = (label if isinstance(label, tuple) else (label,) for label in labels)
    return ["_".join(str(part) for part in label if str(part)) for label in parts]


def from_pandas(frame: pd.DataFrame) -> Table:
    names = column_names(np.asarray(frame.columns, object).tolist())
    return Table(names, FrameStore(frame), frame.index.copy(), _TYPED)


def is_wide(source: object) -> bool:
    """Say whether a source has so many columns that it is worth being `narrowed`."""
    return isinstance(source, SparseColumns) or (
        isinstance(source, pd.DataFrame) and source.shape[1] >= WIDE_COLUMNS
    )


def narrowed(source: Any, names: Sequence[str]) -> Any:
    """Return only these columns of a wide source, if each is there once and by its exact name.

    Otherwise it returns the whole source, in which a table will find a name that is near, or give an error.
    """
    if isinstance(source, SparseColumns):
        try:
            return source.narrowed(names)
        except KeyError:
            return source
    headers = source.columns
    if headers.inferred_type != "string" or not headers.is_unique:
        return source
    positions = headers.get_indexer(names)
    return source.iloc[:, positions] if (positions >= 0).all() else source


def from_mapping(columns: Mapping[Any, Any]) -> Table:
    """Read a dict of columns. Single values make one row, as for a prediction."""
    if isinstance(columns, SparseColumns):
        further = [_array(name, values) for name, values in columns.further.items()]
        rows = pd.RangeIndex(columns.matrix.shape[0])
        return Table(list(columns), SparseStore(columns.matrix, further), rows, _TYPED)
    names = column_names(list(columns))
    arrays = [_array(name, values) for name, values in zip(names, columns.values(), strict=True)]
    n_rows = len(arrays[0]) if arrays else 0
    for name, array in zip(names, arrays, strict=True):
        if len(array) != n_rows:
            lengths = f"{names[0]} has {counted(n_rows, 'value')} and {name} has {len(array):,}"
            raise DataError(f"The columns differ in length: {printable(lengths)}.")
    indexes = [values.index for values in columns.values() if isinstance(values, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise DataError("The Series in the dict have different indexes. Put them in one data frame first.")
    return Table(names, Store(arrays), indexes[0].copy() if indexes else pd.RangeIndex(n_rows), _TYPED)


def _array(name: str, values: Any) -> Any:
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "fiub":
        return values.copy()
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    if isinstance(values, Mapping | set | frozenset) or getattr(values, "ndim", 1) != 1:
        raise DataError(f"Column {printable(name)} must be a list or an array of one dimension.")
    if type(values).__module__.startswith(("polars", "pyarrow")):
        return _from_series(values)
    try:
        return array_of(pd.Series(values, copy=True))
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"Column {printable(name)} cannot be read: {error}") from None


def _from_series(series: Any) -> Any:
    """Return a polars or pyarrow column as an array. polars' own way to pandas would need pyarrow."""
    import narwhals as nw

    if type(series).__module__.startswith("pyarrow"):
        return array_of(series.to_pandas(integer_object_nulls=True))
    column = nw.from_native(series, series_only=True)
    if isinstance(column.dtype, nw.Enum):
        return pd.Categorical(column.to_list(), column.dtype.categories, ordered=True)
    if column.dtype == nw.Categorical:
        # polars keeps these in no order of the user's choosing.
        labels = Labels.of(np.array(column.to_list(), dtype=object))
        return pd.Categorical.from_codes(labels.codes, pd.Index(labels.levels))
    if column.dtype.is_integer() and column.null_count():
        return pd.array(column.to_list())
    return np.fromiter(column.to_list(), object) if column.dtype.is_nested() else column.to_numpy()


def from_other(source: object) -> Table:
    """Read a polars frame or a pyarrow table."""
    import narwhals as nw

    frame = nw.from_native(source, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        hint = " Collect it first." if hasattr(source, "collect") else ""
        raise DataError(
            f"The data must be a data frame, a dict of columns or a path, not {type(source).__name__}.{hint}"
        )
    if frame.implementation.is_pyarrow():
        return from_pandas(pandas_frame(frame.to_native()))
    arrays = [_from_series(column.to_native()) for column in frame.iter_columns()]
    return Table(frame.columns, Store(arrays), pd.RangeIndex(len(frame)), _TYPED)


def pandas_frame(arrow_table: Any) -> pd.DataFrame:
    """Whole numbers with gaps stay whole, or long identifiers would run together as floats."""
    frame: pd.DataFrame = arrow_table.to_pandas(
        split_blocks=True, integer_object_nulls=True, date_as_object=False
    )
    return frame
