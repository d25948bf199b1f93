"""This removes the redundant parameters of a ridge fit with several classes.

Each of K classes has a linear predictor, and at a ridge optimum each column's K slopes sum to 0. So they can
be written as K − 1 orthonormal (Helmert) contrasts, which have the same penalty and leave the Hessian no null
direction. A model with one predictor is its own contrast, and nothing here changes it.

Parameters are in the same order either way: the intercepts, then all the slopes of each class or contrast.
"""

import numpy as np
from scipy.linalg import helmert

from regspec.arrays import Floats
from regspec.problem.design import Design


class ClassContrasts:
    """It converts between a design's parameters by class and by contrast. There are `count` contrasts."""

    def __init__(self, design: Design) -> None:
        classes = design.family.predictors
        self.count = max(classes - 1, 1)
        self.intercepts = design.intercepts * self.count // classes  # how many the contrasts have
        self._class_intercepts = design.intercepts
        self._helmert = helmert(classes) if classes > 1 else None

    def repeated(self, for_intercepts: float, by_column: Floats) -> Floats:
        """Return a value for each of the contrasts' parameters, the same in every contrast."""
        return np.concatenate([np.full(self.intercepts, for_intercepts), np.tile(by_column, self.count)])

    def of_matrix(self, matrix: Floats) -> Floats:
        """Turn a symmetric matrix over the classes' parameters into one over the contrasts'."""
        if self._helmert is None:
            return matrix
        return _on_both_sides(matrix, self._helmert, self._class_intercepts)

    def matrix_for_classes(self, matrix: Floats) -> Floats:
        """Turn a symmetric matrix over the contrasts' parameters into one over the classes'."""
        if self._helmert is None:
            return matrix
        return _on_both_sides(matrix, self._helmert.T, self.intercepts)


def _on_both_sides(matrix: Floats, change: Floats, intercepts: int) -> Floats:
    """Apply `change` across the classes to both the rows and the columns of a symmetric matrix."""
    return _on_each_row(_on_each_row(matrix, change, intercepts).T, change, intercepts)


def _on_each_row(matrix: Floats, change: Floats, intercepts: int) -> Floats:
    """Apply `change` across the classes, to each row's intercepts and to each column's slopes in it."""
    height = len(matrix)
    parts = []
    for part in np.split(matrix, [intercepts], axis=1):
        by_class = part.reshape(height, change.shape[1], -1)
        parts.append((change @ by_class).reshape(height, -1))
    return np.hstack(parts)
