"""Columns as they arrived: a list of arrays, or a pandas frame whose columns are copied many at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Floats, Ints

# pandas gathers columns from several blocks in a new array, so they are asked for in batches.
BATCH_CELLS = 1 << 20
FEWEST_BATCH_COLUMNS = 32
SMALL_CELLS = 1 << 17
# Smaller whole numbers come back from floats unchanged.
EXACT_INTEGERS = 1 << 53
# Rows turned into columns at a time, so that both sides of the copy stay in the cache.
ROWS_PER_TILE = 256

_NUMBER_TYPES = {type(np.dtype(code)) for code in np.typecodes["AllInteger"] + np.typecodes["Float"]}


def holds_numbers(values: Any) -> bool:
    return type(values.dtype) in _NUMBER_TYPES


def numeric_among(dtypes: Iterable[Any]) -> Bools:
    return np.fromiter(map(_NUMBER_TYPES.__contains__, map(type, dtypes)), bool)


def array_of(series: "pd.Series[Any]") -> Any:
    """A numpy array if the series holds one, and otherwise pandas' own."""
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def columns_at(frame: pd.DataFrame, positions: Ints) -> pd.DataFrame:
    """A slice is a view, where a list of positions is a copy."""
    if not (positions[1:] == positions[:-1] + 1).all():
        return frame.iloc[:, positions]
    return frame if len(positions) == frame.shape[1] else frame.iloc[:, positions[0] : positions[-1] + 1]


class Store:
    def __init__(self, columns: Any, dtypes: list[Any] | None = None) -> None:
        self._columns, self.dtypes = columns, dtypes or [values.dtype for values in columns]

    def __getitem__(self, position: int) -> Any:
        return self._columns[position]

    def arrays(self, positions: Ints) -> Iterator[Any]:
        return map(self.__getitem__, positions.tolist())

    def first_row(self, positions: Ints) -> Any:
        if isinstance(self._columns, np.ndarray):
            return self._columns[positions, 0]
        return [values[0] for values in self.arrays(positions)]

    def copy(self, positions: Ints, out: Floats) -> None:
        """Write columns of numbers side by side into `out`."""
        for at, values in enumerate(self.arrays(positions)):
            out[:, at] = values


def store_of(frame: pd.DataFrame) -> Store:
    """A small frame is quicker to copy whole than to ask for its parts."""
    dtypes = frame.dtypes.tolist()
    columns = _copied(frame, dtypes) if len(frame) * len(dtypes) <= SMALL_CELLS else None
    return _FrameStore(frame, dtypes) if columns is None else Store(columns, dtypes)


def _copied(frame: pd.DataFrame, dtypes: list[Any]) -> Any:
    """pandas is slow to give a column, so floats are taken together. None if too many columns are left."""
    others = [at for at, dtype in enumerate(dtypes) if type(dtype) is not np.dtypes.Float64DType]
    if dtypes and all(type(dtypes[at]) is np.dtypes.Int64DType for at in others):
        block = frame.to_numpy(float).T.copy()
        if not others:
            return block
        if (np.abs(block[others]) < EXACT_INTEGERS).all():
            return [row.astype(dtype, copy=False) for row, dtype in zip(block, dtypes, strict=True)]
    if len(others) > FEWEST_BATCH_COLUMNS:
        return None
    if 4 * len(others) < len(dtypes):
        columns = list(columns_at(frame, np.delete(np.arange(len(dtypes)), others)).to_numpy().T.copy())
        for at in others:
            columns.insert(at, array_of(frame.iloc[:, at]).copy())
        return columns
    few = len(dtypes) <= FEWEST_BATCH_COLUMNS
    return [array_of(series).copy() for _, series in frame.items()] if few else None


class _FrameStore(Store):
    def __init__(self, frame: pd.DataFrame, dtypes: list[Any]) -> None:
        # From version 3 pandas copies on write, so the user's columns are shared only until they change.
        self._frame = frame.copy(deep=pd.__version__.startswith("2."))
        self._frame.columns = pd.RangeIndex(frame.shape[1])
        self.dtypes = dtypes

    def __getitem__(self, position: int) -> Any:
        return array_of(self._frame[position])

    def arrays(self, positions: Ints) -> Iterator[Any]:
        if any(self.dtypes[position] is not np.dtype(float) for position in positions.tolist()):
            return super().arrays(positions)
        return (values for batch in self._batches(positions) for values in batch.to_numpy().T)

    def first_row(self, positions: Ints) -> Any:
        # A row is slow to take from many sparse columns.
        if 2 * len(positions) < len(self.dtypes):
            return [self[position][0] for position in positions.tolist()]
        return self._frame.iloc[:1].to_numpy()[0, positions]

    def copy(self, positions: Ints, out: Floats) -> None:
        stop = 0
        for values in map(pd.DataFrame.to_numpy, self._batches(positions)):
            start, stop = stop, stop + values.shape[1]
            tile = max(len(out), 1) if values.strides[0] == values.itemsize else ROWS_PER_TILE
            for row in range(0, len(out), tile):
                out[row : row + tile, start:stop] = values[row : row + tile]

    def _batches(self, positions: Ints) -> Iterator[pd.DataFrame]:
        step = max(FEWEST_BATCH_COLUMNS, BATCH_CELLS // max(len(self._frame), 1))
        for start in range(0, len(positions), step):
            yield columns_at(self._frame, positions[start : start + step])
