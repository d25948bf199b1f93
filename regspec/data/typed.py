"""The type of some arrays says what they hold: numbers, dates, booleans, categories and sparse columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints, Matrix
from regspec.data.cells import as_text
from regspec.data.columns import BOOLEAN_LEVELS, Labels, number_label, relabel

_DAY = np.timedelta64(1, "D")
# What pandas.api.types.infer_dtype calls a column of objects that are all numbers.
_NUMBER_OBJECTS = ("floating", "integer", "mixed-integer-float", "decimal")


def is_categorical(values: Any) -> bool:
    return isinstance(values, pd.Categorical) or hasattr(_arrow_type(values), "index_type")


def is_sparse(dtype: Any) -> bool:
    return isinstance(dtype, pd.SparseDtype) and dtype.kind in "fiu" and dtype.fill_value == 0


def _arrow_type(values: Any) -> Any:
    return getattr(values.dtype, "pyarrow_dtype", None)


class Measurements(NamedTuple):
    """Time is in days, and a date is the days since 1970."""

    values: Floats
    kind: Literal["number", "duration", "date"]


def measured(values: Any) -> Measurements | None:
    """Return numbers, durations or dates as a new array of floats, and None for another type."""
    kind = values.dtype.kind
    if isinstance(values, np.ndarray) and kind in "fiu":
        return Measurements(values.astype(float), "number")
    if kind in "fiu":
        return Measurements(pd.Series(values).to_numpy(float, copy=True, na_value=np.nan), "number")
    if values.dtype == object and pd.api.types.infer_dtype(values) in _NUMBER_OBJECTS:
        # By way of text, a whole number that is too large becomes infinity, which is reported with its row.
        numbers = [np.nan if pd.isna(value) else float(str(value)) for value in values]
        return Measurements(np.array(numbers), "number")
    if isinstance(values.dtype, pd.PeriodDtype):
        return measured(values.to_timestamp())
    if kind == "m":
        return Measurements(pd.TimedeltaIndex(values).to_numpy() / _DAY, "duration")
    if kind == "M":
        return Measurements(days_of(pd.DatetimeIndex(values)), "date")
    return None


def days_of(moments: pd.DatetimeIndex) -> Floats:
    """Return days since 1970, in UTC if there is a zone."""
    return ((moments.tz_convert(None) if moments.tz else moments).to_numpy() - np.datetime64(0, "D")) / _DAY


def labelled(values: Any) -> Labels | None:
    """Return categories, booleans or numbers as labels, and None for text, which needs more care."""
    if is_categorical(values):
        if not isinstance(values, pd.Categorical):
            values = values.__arrow_array__().to_pandas().array
        declared = values.categories
        if declared.dtype.kind != "b":
            label = number_label if declared.dtype.kind in "fiu" else as_text
            # Text that Arrow holds is slow to take one value at a time.
            levels = declared.tolist() if declared.dtype.kind == "O" else declared
            texts = [level if isinstance(level, str) else label(level) for level in levels]
            return replace(relabel(values.codes.astype(np.intp), texts), ordered=bool(values.ordered))
    elif values.dtype.kind not in "bfiu":
        return None
    elif isinstance(values, np.ndarray):
        return Labels.of(values)
    # Masked, Arrow and sparse arrays: their missing values have no place in numpy's types.
    codes, distinct = pd.factorize(values)
    labels = Labels.of(np.array(distinct.tolist()))
    return Labels(np.append(labels.codes, -1)[codes], labels.levels, boolean=labels.levels == BOOLEAN_LEVELS)


def _stored(column: Any) -> tuple[Floats, Ints]:
    """Return the values that a sparse column stores, and their rows."""
    (rows,) = column.nonzero()
    values = column.sp_values
    # `nonzero` may or may not list a zero that is stored.
    return values if len(values) == len(rows) else values[values != 0], rows


def sparse_matrix(columns: Sequence[Any], n_rows: int) -> Matrix:
    """Return pandas' sparse columns side by side. Its own `to_coo` is forty times slower."""
    from scipy.sparse import csc_array

    stored = list(map(_stored, columns))
    values = np.concatenate([np.empty(0), *(values for values, _ in stored)])
    rows = np.concatenate([np.empty(0, np.int32), *(rows for _, rows in stored)])
    starts = np.cumsum([0, *(len(rows) for _, rows in stored)])
    return csc_array((values, rows, starts), shape=(n_rows, len(columns)))


def fingerprint(values: Any) -> bytes:
    """Return bytes that change whenever the array's contents do."""
    if is_sparse(values.dtype):
        return b"".join(part.tobytes() for part in _stored(values))
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.tobytes()
    return ascii(values.tolist()).encode()
