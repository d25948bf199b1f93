"""An unpenalised model of some columns: its parameters, and passes over the rows for their derivatives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.families import parameters as derived
from regspec.families.family import Family
from regspec.families.glm import GLM
from regspec.families.loss import Derivatives, Loss
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Summand, added
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import checkpoint, parallel_map
from regspec.solvers.linalg.r_factor import Stacked, dense, gram, inverse, with_ones

# Keeps an R factor invertible where a fitted probability rounds to 0 or 1.
LEAST_CURVATURE = 1e-30


class Whitening(NamedTuple):
    """Stands R⁻ᵀ(x − mean) in for x. Cross-products of those keep the digits that x's own would lose."""

    mean: Floats
    r: Floats
    inverse: Floats


@dataclass(frozen=True, eq=False)
class Parameters:
    """A vector θ has the intercepts, and then each predictor's slopes. Of several predictors the first is
    the baseline: it and its intercept are 0, and have no place in θ."""

    columns: Ints
    intercepts: int  # with the baseline's
    equations: int
    predictors: int
    whitening: Whitening | None = None

    @property
    def baseline(self) -> int:
        return int(self.predictors > 1)

    @property
    def first_slope(self) -> int:
        return max(self.intercepts - self.baseline, 0)

    @cached_property
    def size(self) -> int:
        return self.first_slope + (self.predictors - self.baseline) * len(self.columns)

    def positions(self, columns: Ints, width: int) -> Ints:
        """θ's places among all the intercepts and slopes, if its columns are these of `width`."""
        slopes = np.arange(self.baseline, self.predictors)[:, None] * width + columns
        return np.append(np.arange(self.baseline, self.intercepts), self.intercepts + slopes)

    @cached_property
    def free(self) -> Ints:
        return self.positions(np.arange(len(self.columns)), len(self.columns))

    def by_column(self, values: Floats | Ints | Bools, intercept: float) -> Floats:
        """A vector like θ, with each column's value for all its slopes."""
        return np.append(
            np.full(self.first_slope, intercept), np.tile(values, self.predictors - self.baseline)
        )

    def split(self, theta: Floats) -> tuple[Floats, Floats]:
        """Views of the intercepts, and of the slopes by predictor. Any leading axes stay."""
        shape = (*theta.shape[:-1], self.predictors - self.baseline, len(self.columns))
        return theta[..., : self.first_slope], theta[..., self.first_slope :].reshape(shape)

    def joined(self, intercepts: Floats, slopes: Floats) -> Floats:
        flat = slopes.reshape(*slopes.shape[:-2], self.size - self.first_slope)
        return np.concatenate([intercepts[..., : self.first_slope], flat], axis=-1)

    def shifted(self, theta: Floats, by: Floats) -> Floats:
        """The same model, for columns that are greater by this much."""
        intercepts, slopes = self.split(theta)
        return self.joined(intercepts - slopes @ by, slopes) if self.first_slope else theta

    def natural(self, theta: Floats) -> Floats:
        """For the design's own columns."""
        if self.whitening is None:
            return theta
        intercepts, slopes = self.split(theta)
        return self.shifted(self.joined(intercepts, slopes @ self.whitening.inverse.T), self.whitening.mean)

    def whitened(self, beta: Floats) -> Floats:
        """The inverse of `natural`."""
        if self.whitening is None:
            return beta
        intercepts, slopes = self.split(self.shifted(beta, -self.whitening.mean))
        return self.joined(intercepts, slopes @ self.whitening.r.T)

    def padded(self, theta: Floats) -> tuple[Floats, Floats]:
        """`split`, with the baseline."""
        whole = np.zeros((*theta.shape[:-1], self.intercepts + self.predictors * len(self.columns)))
        whole[..., self.free] = theta
        shape = (*theta.shape[:-1], self.predictors, len(self.columns))
        return whole[..., : self.intercepts], whole[..., self.intercepts :].reshape(shape)


@dataclass(frozen=True, eq=False)
class Piece:
    """Rows that the loss can be had for by themselves."""

    parameters: Parameters
    rows: Rows
    x: Matrix  # columns by rows; sparse only for a GLM

    @property
    def loss(self) -> Loss:
        return self.rows.loss

    @property
    def _shape(self) -> tuple[int, int]:
        return self.parameters.intercepts, self.parameters.predictors

    def link(self, theta: Floats) -> Floats:
        """η, for one θ or for a row of it for each of several models."""
        parameters = self.parameters
        if parameters.equations == 1:
            ones = parameters.intercepts
            return theta[..., ones:] @ self.x + (
                theta[..., :1] + self.rows.offset if ones else self.rows.offset
            )
        intercepts, slopes = parameters.padded(theta)
        return slopes @ self.x + ((intercepts[..., None] if parameters.intercepts else 0) + self.rows.offset)

    def at(self, theta: Floats, expected: bool = False) -> Derivatives:
        return self.loss.derivatives(self.link(theta), expected)

    def score(self, at: Derivatives) -> Floats:
        if self.parameters.equations == 1:
            return np.concatenate([[at.residual.sum()][: self.parameters.intercepts], self.x @ at.residual])
        return derived.score(at, self.x, *self._shape)[self.parameters.free]

    def information(self, at: Derivatives) -> Floats:
        if isinstance(self.rows.family, GLM):
            return gram(self.weighted(np.sqrt(at.curvature)))
        free = self.parameters.free
        return derived.information(self.loss, at, self.x, *self._shape)[free[:, None], free]

    def weighted(self, values: Floats) -> Matrix:
        """For one equation: parameters by rows, each row's x times its value."""
        return with_ones(self.x, self.parameters.intercepts, values)

    def row_scores(self, at: Derivatives) -> Matrix:
        if isinstance(self.rows.family, GLM):
            return self.weighted(at.residual)
        return derived.row_scores(self.loss, at, self.x, *self._shape)[self.parameters.free]


def _pieces(parameters: Parameters, rows: Rows) -> list[Piece]:
    columns, whitening, size = parameters.columns, parameters.whitening, len(rows.y)
    every = len(columns) == rows.p and bool((columns == np.arange(rows.p)).all())
    x = (rows.x if every else rows.x[:, columns] if rows.sparse else rows.dense(columns)).T
    if rows.sparse and isinstance(rows.family, GLM) and whitening is None:
        return [Piece(parameters, rows, x)]

    def piece(part: Rows, values: Matrix) -> Piece:
        values = dense(values)
        if whitening is not None:
            values = whitening.inverse.T @ (values - whitening.mean[:, None])
        return Piece(parameters, part, values)

    # Several times as many rows as parameters keeps the pieces' square matrices smaller than the design.
    step = max(BLOCK_CELLS // 4 // (parameters.size + 1), 8 * parameters.size)
    if size <= step or not rows.family.over_rows:
        return [piece(rows, x)]
    spans = ((at, min(at + step, size)) for at in range(0, size, step))
    return [piece(rows.take(np.arange(start, end), rows.unit), x[:, start:end]) for start, end in spans]


def _total(summand: Callable[[Piece], Summand], pieces: list[Piece]) -> Summand:
    checkpoint()
    total: Summand = summand(pieces[0]) if len(pieces) == 1 else added(parallel_map(summand, pieces))
    return total


def _total_of_part(
    parameters: Parameters, family: Family, summand: Callable[[Piece], Summand], rows: Rows
) -> Summand:
    return _total(summand, _pieces(parameters, replace(rows, model=replace(rows.model, family=family))))


@dataclass(frozen=True, eq=False)
class Regression:
    design: Design
    parameters: Parameters

    @staticmethod
    def of(design: Design, columns: Ints) -> "Regression":
        family = design.family
        return Regression(design, Parameters(columns, design.intercepts, family.equations, family.predictors))

    def whitened_by(self, r: Floats) -> "Regression":
        """`r` is the R factor of the ones, if a constant is absorbed, and the columns, at any weights."""
        ones = int(self.design.layout.intercept)
        mean = r[0, 1:] / r[0, 0] if ones else np.zeros(len(r))
        own = r[ones:, ones:] / (abs(r[0, 0]) if ones else self.design.weight**0.5)
        return Regression(self.design, replace(self.parameters, whitening=Whitening(mean, own, inverse(own))))

    def whitened_at(self, theta: Floats) -> "Regression":
        """At the weights that the rows have in θ's information."""
        plain, beta = Regression.of(self.design, self.parameters.columns), self.parameters.natural(theta)
        ones = int(self.design.layout.intercept)

        def weighted(piece: Piece) -> Stacked:
            curvature = np.atleast_2d(piece.at(beta, expected=True).curvature).sum(axis=0)
            roots = np.sqrt(curvature + LEAST_CURVATURE * piece.rows.weights)
            return Stacked.of(with_ones(piece.x, ones, roots))

        return plain.whitened_by(plain.total(weighted, beta).r)

    @cached_property
    def _pieces(self) -> list[Piece]:
        assert isinstance(self.design, Rows)
        return _pieces(self.parameters, self.design)

    def total(self, summand: Callable[[Piece], Summand], theta: Floats | None = None) -> Summand:
        """One pass. The summand may be sent to another machine, so it must not refer to the design.

        One that uses the loss names its `theta`, since parts must agree on the loss's own parameters there.
        """
        if isinstance(self.design, Rows):
            return _total(summand, self._pieces)
        family = self.design.family if theta is None else self.design.families(self.coefficients(theta))[0]
        return self.design.total(partial(_total_of_part, self.parameters, family, summand))

    @cached_property
    def null(self) -> Floats:
        """The θ of the intercepts alone."""
        theta, intercepts = np.zeros(self.parameters.size), self.design.null_intercepts
        if len(intercepts):
            theta[: self.parameters.first_slope] = _from_baseline(intercepts, self.parameters.baseline)
        return theta

    def theta_of(self, model: Coefficients) -> Floats:
        parameters = self.parameters
        slopes = np.atleast_2d(model.dense(self.design.p)[0])[:, parameters.columns]
        parts = (_from_baseline(part, parameters.baseline) for part in (model.intercepts.ravel(), slopes))
        return parameters.whitened(parameters.joined(*parts))

    def coefficients(self, theta: Floats) -> Coefficients:
        intercepts, slopes = self.parameters.padded(self.parameters.natural(theta)[None])
        return self.design.model.coefficients(intercepts, self.parameters.columns, slopes)


def _from_baseline(values: Floats, baseline: int) -> Floats:
    return values[1:] - values[0] if baseline else values
