"""The linear predictor straight from a frame's own memory, for a model whose terms are all plain columns.

It is a short cut for the usual case. Any gap, warning or doubt is left to `NewRows`.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.results.new_rows import terms_of
from regspec.results.ranges import tiles
from regspec.results.record import Record


@dataclass(eq=False)
class PlainModel:
    names: pd.Index
    slopes: Floats  # `names` by predictors
    low: Floats  # a value outside these limits is far from those of training
    high: Floats
    seen: tuple[pd.Index, Ints | slice] | None = None  # the last frame's columns, and where `names` were

    @staticmethod
    def of(record: Record) -> "PlainModel | None":
        blueprint, columns = record.blueprint, record.used_columns
        if record.span or blueprint.offsets or not record.ranges or not len(columns):
            return None
        terms = terms_of(blueprint, columns)
        names = [name for term in terms if isinstance(name := blueprint.terms[term][0], str)]
        if len(names) < len(terms) or not blueprint.coding.terms.keys().isdisjoint(terms):
            return None
        if not all(map(blueprint.sources.is_plain, names)):
            return None
        slopes = np.atleast_2d(record.slopes)[:, columns].T.copy()
        return PlainModel(pd.Index(names), slopes, *np.nan_to_num(record.ranges.limits_of(names)))

    def product(self, frame: pd.DataFrame) -> Floats | None:
        """Predictors by rows, with no intercept."""
        if not len(frame) or (places := self._places(frame.columns)) is None:
            return None
        whole = isinstance(places, slice) and len(self.names) == frame.shape[1]
        part = frame if whole else frame.iloc[:, places]
        # Turning sparse columns or text into one array could take any amount of memory.
        if not all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in set(part.dtypes.tolist())):
            return None
        x, product = part.to_numpy(), np.zeros((len(frame), self.slopes.shape[1]))
        for rows, columns in tiles(x):
            tile = x[rows, columns]
            if not _within(tile, self.low[columns], self.high[columns]):
                return None
            product[rows] += tile @ self.slopes[columns]
        return product.T

    def _places(self, columns: pd.Index) -> Ints | slice | None:
        if (seen := self.seen) and (columns.is_(seen[0]) or columns.equals(seen[0])):
            return seen[1]
        if not columns.is_unique or (places := columns.get_indexer(self.names)).min() < 0:
            return None
        # A slice is a view, where a list of positions is a copy.
        self.seen = seen = (
            columns,
            slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places,
        )
        return seen[1]


def _within(tile: Floats, low: Floats, high: Floats) -> bool:
    """False for a gap too. Across a row-major tile, comparing is quicker than finding the ends."""
    if tile.flags.c_contiguous:
        return bool((tile >= low).all() and (tile <= high).all())
    return bool((tile.min(axis=0) >= low).all() and (tile.max(axis=0) <= high).all())
