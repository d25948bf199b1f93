"""One model's parameters are laid out in a vector, θ.

The order is: the intercepts, then each predictor's slopes for the model's columns. Most families have one
equation, and so one intercept and one predictor. An ordinal model has an intercept for each threshold, and
one predictor that they share. A multinomial model has an intercept and a predictor for each class, but the
first class is the baseline: its own are 0, and have no place in θ.

Nuisance parameters, such as a scale or a variance, follow these by name in `Solution.nuisance`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.design import Design
from regspec.runtime.caching import cached_property


class Whitening(NamedTuple):
    """This puts R⁻ᵀ(x − mean) in place of x, so that cross-products keep digits that x's would lose."""

    mean: Floats
    r: Floats
    inverse: Floats  # of r


@dataclass(frozen=True, eq=False)
class Parameters:
    """This lays out θ for some columns. Its methods also take a stack of vectors, along leading axes."""

    columns: Ints
    intercepts: int  # with the baseline's
    equations: int
    predictors: int  # with the baseline's
    whitening: Whitening | None = None  # if there is one, θ is for the whitened columns

    @staticmethod
    def of(design: Design, columns: Ints) -> "Parameters":
        return Parameters(columns, design.intercepts, design.family.equations, design.family.predictors)

    @property
    def baseline(self) -> int:
        """Return the number of predictors that are held at 0, which is 0 or 1."""
        return 1 if self.predictors > 1 else 0

    @property
    def first_slope(self) -> int:
        """Return the place of the first slope, which is the number of intercepts in θ."""
        return max(self.intercepts - self.baseline, 0)

    @cached_property
    def size(self) -> int:
        return self.first_slope + (self.predictors - self.baseline) * len(self.columns)

    def positions(self, columns: Ints, width: int) -> Ints:
        """Return θ's places in a wider model of `width` columns, among which θ's are `columns`.

        The wider model has places for its baseline too.
        """
        slopes = np.arange(self.baseline, self.predictors)[:, None] * width + columns
        return np.append(np.arange(self.baseline, self.intercepts), self.intercepts + slopes)

    @cached_property
    def free(self) -> Ints:
        """Return θ's places in a vector that has the baseline's parameters too."""
        return self.positions(np.arange(len(self.columns)), len(self.columns))

    def by_column(self, values: Floats | Ints | Bools, intercept: float) -> Floats:
        """Return a vector like θ, with each column's value for all its slopes and one for the intercepts."""
        slopes = np.tile(values, self.predictors - self.baseline)
        return np.append(np.full(self.first_slope, intercept), slopes)

    def split(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return views of the intercepts, and of the slopes as predictors by columns."""
        shape = (*theta.shape[:-1], self.predictors - self.baseline, len(self.columns))
        return theta[..., : self.first_slope], theta[..., self.first_slope :].reshape(shape)

    def joined(self, intercepts: Floats, slopes: Floats) -> Floats:
        """Do the reverse of `split`."""
        flat = slopes.reshape(*slopes.shape[:-2], self.size - self.first_slope)
        return np.concatenate([intercepts[..., : self.first_slope], flat], axis=-1)

    def padded(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return the same as `split`, but with the baseline's zeros."""
        whole = np.zeros((*theta.shape[:-1], self.intercepts + self.predictors * len(self.columns)))
        whole[..., self.free] = theta
        shape = (*theta.shape[:-1], self.predictors, len(self.columns))
        return whole[..., : self.intercepts], whole[..., self.intercepts :].reshape(shape)

    def shifted(self, theta: Floats, by: Floats) -> Floats:
        """Return the θ of the same model, for columns that are greater by this much."""
        if not self.first_slope:
            return theta
        intercepts, slopes = self.split(theta)
        return self.joined(intercepts - slopes @ by, slopes)

    def natural(self, theta: Floats) -> Floats:
        """Return the θ of the same model, for the design's own columns in place of whitened ones."""
        if self.whitening is None:
            return theta
        intercepts, slopes = self.split(theta)
        return self.shifted(self.joined(intercepts, slopes @ self.whitening.inverse.T), self.whitening.mean)

    def whitened(self, beta: Floats) -> Floats:
        """Do the reverse of `natural`."""
        if self.whitening is None:
            return beta
        intercepts, slopes = self.split(self.shifted(beta, -self.whitening.mean))
        return self.joined(intercepts, slopes @ self.whitening.r.T)
