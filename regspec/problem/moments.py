"""Weighted means and centred cross-products add and subtract over sets of rows.

The update is that of Chan, Golub and LeVeque (1983).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dger

from regspec.arrays import Bools, Floats
from regspec.problem.coefficients import Coefficients

# A spread this small beside the mean is rounding error.
CONSTANT_SPREAD = 1e-13


def is_constant(mean: Floats, variance: Floats) -> Bools:
    """Say for each column whether it varies by no more than rounding error."""
    return variance <= (CONSTANT_SPREAD * mean) ** 2


def _plus_outer(matrix: Floats, factor: float, vector: Floats) -> Floats:
    """Return matrix + factor · vector vector′, in the memory of the symmetric matrix."""
    return dger(factor, vector, vector, a=matrix.T, overwrite_a=True).T


@dataclass(frozen=True, eq=False)
class Moments:
    """These are the moments of the columns [X z], where z is the response less the offset."""

    weight: float  # of all the rows together
    mean: Floats
    cross: Floats  # weighted sums of products about the means; C-contiguous

    @staticmethod
    def of(block: Floats, weights: Floats) -> "Moments":
        """Return the moments of a block of rows, which this overwrites."""
        weight = float(weights.sum())
        if not weight:
            return Moments(0.0, np.zeros(block.shape[1]), np.zeros((block.shape[1],) * 2))
        # Measuring from the first row leaves a constant column with a spread of exactly 0.
        first = block[0].copy()
        block -= first
        shift = weights @ block / weight
        block -= shift
        if (weights != 1).any():
            block *= np.sqrt(weights)[:, None]
        return Moments(weight, first + shift, block.T @ block)

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        cross = _plus_outer(self.cross + other.cross, self.weight * other.weight / weight, gap)
        return Moments(weight, self.mean + gap * (other.weight / weight), cross)

    def __sub__(self, part: "Moments") -> "Moments":
        weight = self.weight - part.weight
        gap = part.mean - self.mean
        cross = _plus_outer(self.cross - part.cross, -self.weight * part.weight / weight, gap)
        return Moments(weight, self.mean - gap * (part.weight / weight), cross)

    def __mul__(self, factor: float) -> "Moments":
        """Return the moments with every weight multiplied by `factor`."""
        return self if factor == 1 else Moments(self.weight * factor, self.mean, self.cross * factor)

    def products(self, intercept: bool) -> Floats:
        """Return the cross-products for least squares, read only: about 0 if there is no intercept."""
        return self.cross if intercept else _plus_outer(self.cross.copy(), self.weight, self.mean)

    def products_with_ones(self, ones: int, centre: float) -> Floats:
        """Return the cross-products, about 0, of `ones` (0 or 1) columns of ones, X, and z less `centre`."""
        means = np.concatenate([np.ones(ones), self.mean])
        means[-1] -= centre
        products = self.weight * np.outer(means, means)
        products[ones:, ones:] += self.cross
        return products

    def residual_squares(self, models: Coefficients) -> Floats:
        """Return each model's residual sum of squares, with no pass over the rows."""
        excess = models.dense(len(self.mean))  # of the prediction over z
        excess[:, -1] = -1
        about_mean = np.maximum(np.vecdot(excess @ self.cross, excess), 0)
        return about_mean + self.weight * (excess @ self.mean + models.intercepts) ** 2

    def intercepts(self, slopes: Floats) -> Floats:
        """Return the least-squares intercept for each row of slopes over all of X."""
        return self.mean[-1] - slopes @ self.mean[:-1]
