"""A store holds columns as they arrived: as a list of arrays, or as a pandas frame."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.data import typed

# pandas gathers columns from several blocks in a new array, so they are asked for in batches.
GATHERED_CELLS = 1 << 20
FEWEST_BATCH_COLUMNS = 32

_NUMBER_TYPES = {type(np.dtype(code)) for code in np.typecodes["AllInteger"] + np.typecodes["Float"]}


def holds_numbers(values: Any) -> bool:
    return type(values.dtype) in _NUMBER_TYPES


def numeric_among(dtypes: Iterable[Any]) -> Bools:
    return np.fromiter(map(_NUMBER_TYPES.__contains__, map(type, dtypes)), bool)


def array_of(series: "pd.Series[Any]") -> Any:
    """Return a numpy array if the series holds one, and otherwise pandas' own."""
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def columns_at(frame: pd.DataFrame, positions: Ints) -> pd.DataFrame:
    """A slice is a view, where a list of positions is a copy."""
    if not (positions[1:] == positions[:-1] + 1).all():
        return frame.iloc[:, positions]
    return frame if len(positions) == frame.shape[1] else frame.iloc[:, positions[0] : positions[-1] + 1]


class Store:
    """This store has an array for each column."""

    def __init__(self, columns: Sequence[Any]) -> None:
        self._columns = columns
        self.dtypes = [values.dtype for values in columns]

    def __getitem__(self, position: int) -> Any:
        return self._columns[position]

    def arrays(self, positions: Ints) -> Iterator[Any]:
        return map(self.__getitem__, positions.tolist())

    def first_row(self, positions: Ints) -> Any:
        return [values[0] for values in self.arrays(positions)]

    def copy(self, positions: Ints, out: Floats) -> None:
        """Write columns of numbers side by side into `out`."""
        for at, values in enumerate(self.arrays(positions)):
            out[:, at] = values

    def sparse_matrix(self, positions: Ints, n_rows: int) -> Matrix:
        """Return sparse columns side by side."""
        return typed.sparse_matrix(list(self.arrays(positions)), n_rows)


class FrameStore(Store):
    """pandas is slow to give one column at a time, so this store asks a frame for many at once."""

    def __init__(self, frame: pd.DataFrame) -> None:
        # From version 3 pandas copies on write, so the user's columns are shared only until they change.
        self._frame = frame.copy(deep=pd.__version__.startswith("2."))
        self._frame.columns = pd.RangeIndex(frame.shape[1])
        self.dtypes = frame.dtypes.tolist()

    def __getitem__(self, position: int) -> Any:
        return array_of(self._frame[position])

    def arrays(self, positions: Ints) -> Iterator[Any]:
        if any(self.dtypes[position] is not np.dtype(float) for position in positions.tolist()):
            return super().arrays(positions)
        return (values for batch in self._batches(positions) for values in batch.to_numpy().T)

    def sparse_matrix(self, positions: Ints, n_rows: int) -> Matrix:
        if 2 * len(positions) < len(self.dtypes):
            return super().sparse_matrix(positions, n_rows)
        # Going through all the columns takes less than half as long as asking for each.
        arrays = [series.array for _, series in self._frame.items()]
        return typed.sparse_matrix([arrays[position] for position in positions.tolist()], n_rows)

    def first_row(self, positions: Ints) -> Any:
        # A row is slow to take from many sparse columns.
        if 2 * len(positions) < len(self.dtypes):
            return [self[position][0] for position in positions.tolist()]
        return self._frame.iloc[:1].to_numpy()[0, positions]

    def copy(self, positions: Ints, out: Floats) -> None:
        start = 0
        for batch in self._batches(positions):
            out[:, start : start + batch.shape[1]] = batch.to_numpy()
            start += batch.shape[1]

    def _batches(self, positions: Ints) -> Iterator[pd.DataFrame]:
        step = max(FEWEST_BATCH_COLUMNS, GATHERED_CELLS // max(len(self._frame), 1))
        for start in range(0, len(positions), step):
            yield columns_at(self._frame, positions[start : start + step])
