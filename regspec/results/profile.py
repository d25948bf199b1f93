"""What the data's columns held in training: their range, and the values that were typical."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Floats
from regspec.data.columns import Labels
from regspec.design.blueprint import Blueprint
from regspec.design.inputs import Inputs
from regspec.runtime.caching import cached_property

QUANTILES = {"min": 0.0, "low": 0.01, "median": 0.5, "high": 0.99, "max": 1.0}
FEW_VALUES = 5
# The inner quantiles only place curves in a plot, so they are taken from this many evenly spaced rows.
SAMPLED_ROWS = 5_000
# A value is far outside a column's range when it is beyond an end by this many times the range.
FAR = 1.0


@dataclass(frozen=True, eq=False)
class Profile:
    """Of the columns that the model reads, by their names in the spec. A date is in days since 1970."""

    names: tuple[str, ...]  # of the columns of numbers
    quantiles: Floats  # `names` by QUANTILES
    few: Mapping[str, tuple[float, ...]]  # the values of those that have only a few
    labels: Mapping[str, tuple[str, ...]]  # of the other columns, in their order
    commonest: Mapping[str, str]
    dates: tuple[str, ...]
    has_typical: bool = True

    def __post_init__(self) -> None:
        """JSON has no shape for an empty table."""
        vars(self)["quantiles"] = self.quantiles.reshape(len(self.names), len(QUANTILES))

    @staticmethod
    def of(blueprint: Blueprint, inputs: Inputs) -> "Profile":
        names, parts, few, labels, commonest = [], [np.empty((0, len(QUANTILES)))], {}, {}, {}
        for (name, _), column in inputs.columns.items():
            if isinstance(column, Labels) and column.levels:
                labels[name], commonest[name] = column.used().levels, column.levels[column.counts().argmax()]
        for block, matrix in _numbers(inputs):
            # A column under is.na() or ifelse() may have gaps in the rows that are used.
            if len(block) == 1 and isinstance(matrix, np.ndarray):
                matrix = matrix[~np.isnan(matrix[:, 0])] if np.isfinite(matrix).any() else matrix
            sample = matrix[:: 1 + matrix.shape[0] // SAMPLED_ROWS]
            ordered, (least, most) = np.sort(_dense(sample).T), _ends(matrix)
            inner = np.rint((ordered.shape[1] - 1) * np.array([*QUANTILES.values()][1:-1])).astype(int)
            parts.append(np.column_stack([least, ordered[:, inner], most]))
            names += block
            for at in np.flatnonzero((ordered[:, 1:] != ordered[:, :-1]).sum(axis=1) < FEW_VALUES):
                few[block[at]] = tuple(np.union1d(ordered[at], parts[-1][at]).tolist())
        sources = blueprint.sources.named.items()
        dates = tuple(name for (name, _), source in sources if source.type.kind == "date" and name in names)
        return Profile(tuple(names), np.concatenate(parts), few, labels, commonest, dates)

    def ranges_alone(self) -> "Profile":
        """For when the rows that it was made from hold each column's ends, and are not typical."""
        return Profile(
            self.names, self.quantiles * [1, np.nan, np.nan, np.nan, 1], {}, {}, {}, self.dates, False
        )

    @cached_property
    def numbers(self) -> pd.DataFrame:
        return pd.DataFrame(self.quantiles, list(self.names), list(QUANTILES))

    @cached_property
    def values(self) -> dict[str, tuple[Any, ...]]:
        """Every value of each column that has labels, or only a few numbers."""
        return {**self.few, **self.labels}

    def typical(self) -> dict[str, Any]:
        """Each column's median, or its commonest label."""
        return {**dict(zip(self.names, self.quantiles[:, 2].tolist(), strict=True)), **self.commonest}

    def frame(self, varied: Mapping[str, Sequence[Any] | Floats]) -> pd.DataFrame:
        """Rows to predict: these columns, which are of one length, with the others at typical values."""
        count = max(map(len, varied.values()), default=1)
        typical = np.tile(self.quantiles[:, 2], (count, 1))
        frame = pd.DataFrame(typical, columns=list(self.names)).assign(**{**self.commonest, **varied})
        return frame.assign(**{name: pd.to_datetime(frame[name], unit="D") for name in self.dates})

    def far_outside(self, inputs: Inputs) -> dict[str, Bools]:
        """For each column that has some, the rows that lie far outside its range."""
        found = {}
        for names, matrix in _numbers(inputs):
            low, high = self._limits[[self._places.get(name, -1) for name in names]].T
            least, most = _ends(matrix)
            for at in np.flatnonzero((least < low) | (most > high)):
                values = _dense(matrix[:, [at]]).ravel()
                found[names[at]] = (values < low[at]) | (values > high[at])
        return found

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def _limits(self) -> Floats:
        """With a last row for any other column."""
        ends = self.quantiles[:, [0, -1]]
        with np.errstate(over="ignore"):
            return np.vstack([ends + np.diff(ends) * [-FAR, FAR], [-np.inf, np.inf]])


def _numbers(inputs: Inputs) -> list[tuple[list[str], Any]]:
    """Names, and a matrix with a column for each."""
    blocked = inputs.blocked if inputs.columns else ()
    loose = [
        ([name], column[:, None])
        for (name, _), column in inputs.columns.items()
        if not isinstance(column, Labels) and name not in blocked
    ]
    return [(block.names, block.matrix) for block in inputs.blocks] + loose


def _ends(matrix: Any) -> tuple[Floats, Floats]:
    if isinstance(matrix, np.ndarray):
        return np.fmin.reduce(matrix), np.fmax.reduce(matrix)
    return matrix.min(axis=0).toarray().ravel(), matrix.max(axis=0).toarray().ravel()


def _dense(matrix: Any) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
