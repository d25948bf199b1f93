"""The coefficients of several models, stored for the columns that any of them uses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Coefficients:
    intercepts: Floats  # one for each model; 0 where the formula has none
    columns: Ints  # distinct, in any order
    slopes: Floats  # models by `columns`

    def __len__(self) -> int:
        return len(self.intercepts)

    def take(self, models: Ints | Sequence[int]) -> "Coefficients":
        slopes = self.slopes[models]
        used = slopes.any(axis=0)
        return Coefficients(self.intercepts[models], self.columns[used], slopes[:, used])

    def dense(self, width: int) -> Floats:
        """The slopes as models by all `width` columns."""
        slopes = np.zeros((len(self), width))
        slopes[:, self.columns] = self.slopes
        return slopes

    @staticmethod
    def stacked(parts: Sequence["Coefficients"]) -> "Coefficients":
        if len(parts) == 1:
            return parts[0]
        columns = np.unique(np.concatenate([part.columns for part in parts]))
        slopes = np.zeros((sum(map(len, parts)), len(columns)))
        start = 0
        for part in parts:
            slopes[start : start + len(part), np.searchsorted(columns, part.columns)] = part.slopes
            start += len(part)
        return Coefficients(np.concatenate([part.intercepts for part in parts]), columns, slopes)
