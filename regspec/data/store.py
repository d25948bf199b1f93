"""Columns as they arrived, held in blocks so that thousands of them can be checked and copied at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Floats, Ints

# Rows turned into columns at a time, so that both sides of the copy stay in the cache.
ROWS_PER_TILE = 256


def holds_numbers(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "fiu"


def array_of(series: "pd.Series[Any]") -> Any:
    """A numpy array if the series holds one, and otherwise pandas' own."""
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


@dataclass(frozen=True)
class Store:
    """Column k is row `offset[k]` of `blocks[block[k]]`, or the whole block if that has one dimension."""

    blocks: Sequence[Any]
    block: Ints
    offset: Ints

    @staticmethod
    def of_columns(columns: Sequence[Any]) -> "Store":
        blocks = [column[None] if isinstance(column, np.ndarray) else column for column in columns]
        return Store(blocks, np.arange(len(blocks)), np.zeros(len(blocks), dtype=np.intp))

    @staticmethod
    def of_frame(frame: pd.DataFrame) -> "Store":
        """Views of the frame's own blocks. pandas' public routes copy twice, or take 20 µs a column."""
        manager: Any = frame._mgr
        return Store([block.values for block in manager.blocks], manager.blknos, manager.blklocs)

    def __getitem__(self, position: int) -> Any:
        values = self.blocks[self.block[position]]
        return values[self.offset[position]] if values.ndim == 2 else values

    def columns(self, positions: Sequence[int]) -> "Store":
        return Store(self.blocks, self.block[positions], self.offset[positions])

    def rows(self, kept: slice | Ints) -> "Store":
        return Store(
            [values[:, kept] if values.ndim == 2 else values[kept] for values in self.blocks],
            self.block,
            self.offset,
        )

    def plain(self) -> Bools:
        """Which columns are numpy numbers, and not all missing."""
        plain = np.array([holds_numbers(values) for values in self.blocks], dtype=bool)[self.block]
        for number, values in enumerate(self.blocks):
            if holds_numbers(values) and values.size and np.isnan(values[:, 0]).any():
                (doubtful,) = np.isnan(values[:, 0]).nonzero()
                empty = [offset for offset in doubtful if np.isnan(values[offset]).all()]
                if empty:
                    plain[(self.block == number) & np.isin(self.offset, empty)] = False
        return plain

    def copy(self, positions: Ints, out: Floats) -> None:
        """Write plain columns side by side into `out`, each run of neighbours in one step."""
        if not len(positions):
            return
        block, offset = self.block[positions], self.offset[positions]
        (breaks,) = ((block[1:] != block[:-1]) | (offset[1:] != offset[:-1] + 1)).nonzero()
        for start, stop in pairwise([0, *(breaks + 1).tolist(), len(positions)]):
            run = self.blocks[block[start]][offset[start] : offset[start] + stop - start].T
            if run.strides[0] == run.itemsize or stop - start == 1:
                out[:, start:stop] = run
            else:
                for row in range(0, len(out), ROWS_PER_TILE):
                    out[row : row + ROWS_PER_TILE, start:stop] = run[row : row + ROWS_PER_TILE]
