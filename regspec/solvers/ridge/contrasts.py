"""The parameters that ridge solves for.

Several predictors sum to 0 at a ridge optimum. So K of them are K − 1 orthonormal contrasts, which have the
same penalty and leave the Hessian no null direction. One predictor is its own contrast.
"""

import numpy as np
from scipy.linalg import helmert

from regspec.arrays import Floats, Ints
from regspec.problem.design import Design


class Contrasts:
    """Each row holds the intercepts and then the slopes, either of every predictor or of every contrast."""

    def __init__(self, design: Design) -> None:
        self._predictors, self._intercepts = design.family.predictors, design.intercepts
        self.count = max(self._predictors - 1, 1)
        self.ones = self._intercepts * self.count // self._predictors
        self._matrix = helmert(self._predictors) if self._predictors > 1 else None

    def each(self, intercepts: Floats | float, slopes: Floats) -> Floats:
        """A value for each parameter, the same in every contrast."""
        return np.concatenate([np.full(self.ones, intercepts, float), *[slopes] * self.count])

    def places(self, columns: int) -> Ints:
        """The parameters of each contrast."""
        slopes = self.ones + np.arange(self.count * columns).reshape(self.count, columns)
        return np.hstack([np.arange(self.ones).reshape(self.count, -1), slopes])

    def of(self, rows: Floats) -> Floats:
        return rows if self._matrix is None else _turned(rows, self._matrix, self._intercepts)

    def undone(self, rows: Floats) -> Floats:
        return rows if self._matrix is None else _turned(rows, self._matrix.T, self.ones)


def _turned(rows: Floats, turn: Floats, ones: int) -> Floats:
    parts = (turn @ part.reshape(len(rows), turn.shape[1], -1) for part in np.split(rows, [ones], axis=1))
    return np.hstack([part.reshape(len(rows), -1) for part in parts])
