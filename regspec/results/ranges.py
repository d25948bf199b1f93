"""Each column of numbers had a range in training, and a new row far outside it earns a warning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product, repeat
from typing import Any

import numpy as np

from regspec.arrays import Bools, Floats, Matrix
from regspec.data.columns import Labels
from regspec.design.inputs import Inputs
from regspec.runtime.caching import cached_property

# A value is far outside a column's range when it is beyond an end by this many times the range.
FAR_OUTSIDE = 1.0
TILE_CELLS = 2**16
LONGEST_RUN = 2**13


@dataclass(frozen=True, eq=False)
class Ranges:
    names: tuple[str, ...]  # as in the spec
    least: Floats
    most: Floats

    @staticmethod
    def of(parts: Sequence[tuple[Sequence[str], Floats]]) -> "Ranges":
        """Each part is some names and their `ends`."""
        least, most = np.hstack([np.empty((2, 0)), *(found for _, found in parts)])
        return Ranges(tuple(name for names, _ in parts for name in names), least, most)

    def far_outside(self, inputs: Inputs) -> dict[str, Bools]:
        """Return, for each column that has some, the rows that lie far outside its range."""
        found = {}
        for names, matrix in numbers_in(inputs):
            low, high = self.limits_of(names)
            least, most = ends(matrix)
            for at in np.flatnonzero((least < low) | (most > high)):
                values = dense(matrix[:, [at]]).ravel()
                found[names[at]] = (values < low[at]) | (values > high[at])
        return found

    def limits_of(self, names: Sequence[str]) -> Floats:
        """Return the least and the greatest values that are not far outside."""
        return self._limits[:, list(map(self._places.get, names, repeat(-1)))]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def _limits(self) -> Floats:
        """The last pair is for any other column. A constant may have been rounded on its way here."""
        with np.errstate(over="ignore"):
            margin = FAR_OUTSIDE * (self.most - self.least) + 1e-12 * np.abs(self.most)
            return np.array([np.append(self.least - margin, -np.inf), np.append(self.most + margin, np.inf)])


def numbers_in(inputs: Inputs) -> list[tuple[list[str], Any]]:
    """Return the numbers in blocks, each of some names and a matrix with a column for each."""
    blocked = inputs.blocked if inputs.columns else ()
    loose = [
        ([name], column[:, None])
        for (name, _), column in inputs.columns.items()
        if not isinstance(column, Labels) and name not in blocked
    ]
    return [(block.names, block.matrix) for block in inputs.blocks] + loose


def ends(matrix: Matrix) -> Floats:
    """Return each column's least value, and then its greatest, whatever gaps it has."""
    if not isinstance(matrix, np.ndarray):
        return np.array([matrix.min(axis=0).toarray().ravel(), matrix.max(axis=0).toarray().ravel()])
    least, most = found = np.full((2, matrix.shape[1]), np.nan)
    for rows, columns in tiles(matrix):
        least[columns] = np.fmin(least[columns], np.fmin.reduce(matrix[rows, columns]))
        most[columns] = np.fmax(most[columns], np.fmax.reduce(matrix[rows, columns]))
    return found


def tiles(matrix: Floats) -> Iterator[tuple[slice, slice]]:
    """Yield pieces that stay in the processor's cache, so that a second pass over each costs little."""
    rows, columns = matrix.shape
    by_rows = matrix.strides[0] > matrix.strides[1]
    height = max(TILE_CELLS // (columns or 1) if by_rows else min(rows, LONGEST_RUN), 1)
    width = max(columns if by_rows else TILE_CELLS // height, 1)
    for top, left in product(range(0, rows, height), range(0, columns, width)):
        yield slice(top, top + height), slice(left, left + width)


def dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
