"""A scipy sparse matrix is read as named columns.

Making a pandas column of each would take seconds for a text.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Ints, Matrix
from regspec.data.store import Store

# Up to this many cells are read sooner as arrays, since each step on a sparse matrix has a fixed cost.
FEW_CELLS = 2**14


@dataclass(frozen=True, eq=False)
class SparseColumns(Mapping[str, Any]):
    """It maps names to the columns of a matrix, and then to any further arrays."""

    matrix: Matrix  # the user's own, in CSC or CSR form, which is never changed
    places: Mapping[str, int]  # by name, in the order of the matrix's columns
    further: Mapping[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        if name in self.further:
            return self.further[name]
        return _column(_tidy_copy(self.matrix[:, [self.places[name]]]), 0)

    def __iter__(self) -> Iterator[str]:
        yield from self.places
        yield from self.further

    def __len__(self) -> int:
        return len(self.places) + len(self.further)

    def __or__(self, arrays: Mapping[str, Any]) -> "SparseColumns":
        """Return these columns with further arrays, which replace any of the same names."""
        own = self
        if any(name in self.places for name in arrays):
            own = self.only([name for name in self.places if name not in arrays])
        return replace(own, further={**self.further, **arrays})

    def only(self, names: Sequence[str]) -> "SparseColumns":
        """Return these of the matrix's columns."""
        matrix = self.matrix[:, np.array([self.places[name] for name in names], int)]
        return SparseColumns(matrix, {name: at for at, name in enumerate(names)})

    def narrowed(self, names: Sequence[str]) -> Mapping[str, Any]:
        """Return `only` these columns, as plain arrays if they are short. An unknown name is a KeyError."""
        part = self.only(names)
        if not 0 < len(names) * self.matrix.shape[0] <= FEW_CELLS:
            return part
        return dict(zip(names, part.matrix.toarray().T.astype(float), strict=True))


@dataclass(frozen=True, eq=False)
class Numbered(Mapping[str, int]):
    """It gives the places of the names x0, x1, …, without listing them."""

    count: int

    def __getitem__(self, name: str) -> int:
        digits = name[1:]
        if digits.isdecimal() and name == f"x{int(digits)}" and int(digits) < self.count:
            return int(digits)
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (f"x{at}" for at in range(self.count))

    def __len__(self) -> int:
        return self.count


class SparseStore(Store):
    """This store has the columns of a sparse matrix, and then an array for each of some others."""

    def __init__(self, matrix: Matrix, others: Sequence[Any]) -> None:
        super().__init__(others)
        self._matrix = _tidy_copy(matrix)
        self.dtypes = [pd.SparseDtype(float, 0.0)] * matrix.shape[1] + self.dtypes

    def __getitem__(self, position: int) -> Any:
        width = self._matrix.shape[1]
        if position < width:
            return _column(self._matrix, position)
        return super().__getitem__(position - width)

    def sparse_matrix(self, positions: Ints, n_rows: int) -> Matrix:
        if positions.max(initial=0) < self._matrix.shape[1]:
            return self._matrix[:, positions]
        return super().sparse_matrix(positions, n_rows)


def _tidy_copy(matrix: Matrix) -> Matrix:
    """Return a csc_array of floats that stores no cell twice, and no 0."""
    from scipy import sparse

    tidy = sparse.csc_array(matrix, dtype=float, copy=True)
    tidy.sum_duplicates()
    tidy.eliminate_zeros()
    return tidy


def _column(matrix: Matrix, position: int) -> Any:
    return pd.arrays.SparseArray.from_spmatrix(matrix[:, position : position + 1])  # type: ignore[attr-defined]
