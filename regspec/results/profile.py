"""A profile describes the training columns, so that a plot can vary one with the others at typical values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.data.columns import Labels
from regspec.design.blueprint import Blueprint
from regspec.design.inputs import Inputs
from regspec.results.ranges import dense, ends, numbers_in
from regspec.runtime.caching import cached_property

QUANTILES = {"min": 0.0, "low": 0.01, "median": 0.5, "high": 0.99, "max": 1.0}
MOST_LISTED_VALUES = 5
# The inner quantiles only place curves in a plot, so they are taken from this many evenly spaced rows.
QUANTILE_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class Profile:
    """A profile has the columns that the model reads, by the spec's names. A date is in days since 1970."""

    names: tuple[str, ...]  # of the columns of numbers
    quantiles: Floats  # `names` by QUANTILES
    few: Mapping[str, tuple[float, ...]]  # the values of those that have only a few
    labels: Mapping[str, tuple[str, ...]]  # of the other columns, in their order
    commonest: Mapping[str, str]
    dates: tuple[str, ...]

    def __post_init__(self) -> None:
        """JSON has no shape for an empty table."""
        object.__setattr__(self, "quantiles", self.quantiles.reshape(len(self.names), len(QUANTILES)))

    @staticmethod
    def of(blueprint: Blueprint, inputs: Inputs) -> "Profile":
        names = []
        parts = [np.empty((0, len(QUANTILES)))]
        few = {}
        labels = {}
        commonest = {}
        for (name, _), column in inputs.columns.items():
            if isinstance(column, Labels) and column.levels:
                labels[name] = column.used().levels
                commonest[name] = column.levels[column.counts().argmax()]
        for block, matrix in numbers_in(inputs):
            # A column under is.na() or ifelse() may have gaps in the rows that are used.
            if len(block) == 1 and isinstance(matrix, np.ndarray):
                matrix = matrix[~np.isnan(matrix[:, 0])] if np.isfinite(matrix).any() else matrix
            sample = matrix[:: 1 + matrix.shape[0] // QUANTILE_ROWS]
            ordered = np.sort(dense(sample).T)
            least, most = ends(matrix)
            inner = np.rint((ordered.shape[1] - 1) * np.array([*QUANTILES.values()][1:-1])).astype(int)
            parts.append(np.column_stack([least, ordered[:, inner], most]))
            names += block
            for at in np.flatnonzero((ordered[:, 1:] != ordered[:, :-1]).sum(axis=1) < MOST_LISTED_VALUES):
                few[block[at]] = tuple(np.union1d(ordered[at], parts[-1][at]).tolist())
        sources = blueprint.sources.named.items()
        dates = tuple(name for (name, _), source in sources if source.type.kind == "date" and name in names)
        return Profile(tuple(names), np.concatenate(parts), few, labels, commonest, dates)

    @cached_property
    def values(self) -> dict[str, tuple[Any, ...]]:
        """Return every value of each column that has labels, or only a few numbers."""
        return {**self.few, **self.labels}

    def typical(self) -> dict[str, Any]:
        """Return each column's median, or its commonest label."""
        return {**dict(zip(self.names, self.quantiles[:, 2].tolist(), strict=True)), **self.commonest}

    def frame(self, varied: Mapping[str, Sequence[Any] | Floats]) -> pd.DataFrame:
        """Make rows to predict from these columns of one length, with the others at typical values."""
        count = max(map(len, varied.values()), default=1)
        typical = np.tile(self.quantiles[:, 2], (count, 1))
        frame = pd.DataFrame(typical, columns=list(self.names))
        for name, values in {**self.commonest, **varied}.items():
            frame[name] = values
        for name in self.dates:
            frame[name] = pd.to_datetime(frame[name], unit="D")
        return frame
