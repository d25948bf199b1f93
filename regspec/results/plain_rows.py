"""The linear predictor straight from a frame's own memory, for a model of plain columns and factors.

It is a short cut for the usual case. Any gap, warning or doubt is left to `NewRows`.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.data.columns import Labels
from regspec.data.store import columns_at
from regspec.results.new_rows import terms_of
from regspec.results.ranges import tiles
from regspec.results.record import Record


@dataclass(eq=False)
class PlainModel:
    names: pd.Index
    slopes: Floats  # `names` by predictors
    low: Floats  # a value outside these limits is far from those of training
    high: Floats
    effects: dict[str, tuple[dict[str, int], Floats]]  # by factor: its levels' places, and their effects
    seen: tuple[pd.Index, Ints] | None = None  # the last frame's columns, and where `names` were

    @staticmethod
    def of(record: Record) -> "PlainModel | None":
        blueprint, columns = record.blueprint, record.used_columns
        if record.span or blueprint.offsets or not record.ranges or not len(columns):
            return None
        slopes, numbers, effects = np.atleast_2d(record.slopes).T, {}, {}
        for term in terms_of(blueprint, columns):
            name, *crossed = blueprint.terms[term]
            if crossed or not isinstance(name, str):
                return None
            if isinstance(levels := blueprint.shapes.get(name), tuple):
                every_level = Labels(np.arange(len(levels)), levels)
                (coded,) = blueprint.coding.columns(term, {name: every_level}, len(levels))
                own = slopes[slice(*blueprint.starts[term : term + 2])]
                effects[name] = {level: at for at, level in enumerate(levels)}, coded @ own
            elif blueprint.sources.is_plain(name) and term not in blueprint.coding.terms:
                numbers[name] = blueprint.starts[term]
            else:
                return None
        if not numbers:
            return None
        limits = np.nan_to_num(record.ranges.limits_of(list(numbers)))
        return PlainModel(
            pd.Index(list(numbers)), slopes[list(numbers.values())], limits[0], limits[1], effects
        )

    def product(self, frame: pd.DataFrame) -> Floats | None:
        """Predictors by rows, with no intercept."""
        if not len(frame) or (places := self._places(frame.columns)) is None:
            return None
        part = columns_at(frame, places)
        # Turning sparse columns or text into one array could take any amount of memory.
        if not all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in set(part.dtypes.tolist())):
            return None
        x, product = part.to_numpy(), np.zeros((len(frame), self.slopes.shape[1]))
        for rows, columns in tiles(x):
            tile = x[rows, columns]
            if not _within(tile, self.low[columns], self.high[columns]):
                return None
            product[rows] += tile @ self.slopes[columns]
        for name, (levels, effects) in self.effects.items():
            if (codes := _codes(frame[name], levels)) is None:
                return None
            product += effects.take(codes, axis=0)
        return product.T

    def _places(self, columns: pd.Index) -> Ints | None:
        if (seen := self.seen) and (columns.is_(seen[0]) or columns.equals(seen[0])):
            return seen[1]
        if not columns.is_unique or (places := columns.get_indexer(self.names)).min() < 0:
            return None
        if not all(name in columns for name in self.effects):
            return None
        self.seen = columns, places
        return places


def _codes(column: "pd.Series[str]", levels: dict[str, int]) -> Ints | None:
    """None unless every cell is a level, spelt exactly as in training."""
    if isinstance(cells := column.array, pd.Categorical):
        codes, labels = cells.codes, cells.categories.tolist()
    elif pd.api.types.is_string_dtype(column):
        codes, distinct = cells.factorize()
        labels = distinct.tolist()
    else:
        return None
    # A missing cell has the code −1, which finds the last place.
    codes = np.array([*(levels.get(label, -1) for label in labels), -1])[codes]
    return None if codes.min() < 0 else codes


def _within(tile: Floats, low: Floats, high: Floats) -> bool:
    """False for a gap too. Across a row-major tile, comparing is quicker than finding the ends."""
    if tile.flags.c_contiguous:
        return bool((tile >= low).all() and (tile <= high).all())
    return bool((tile.min(axis=0) >= low).all() and (tile.max(axis=0) <= high).all())
