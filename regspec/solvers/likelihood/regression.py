"""A regression is an unpenalised model of some columns. Passes over the rows add up its derivatives.

A pass cuts the rows into pieces, which threads or other machines work on, and adds up what each returns.
θ has the intercepts and then each predictor's slopes, less those of a baseline class (`problem.parameters`).
Nearly dependent columns are *whitened*: θ is then for uncorrelated combinations of them, which keeps digits.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.families import parameters as chain_rule
from regspec.families.family import Family
from regspec.families.glm import GLM
from regspec.families.loss import Derivatives, Loss
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Summand, added
from regspec.problem.parameters import Parameters, Whitening
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import checkpoint, parallel_map
from regspec.solvers.linalg.r_factor import Stacked, block_height, dense, gram, inverse, with_ones

# This much curvature keeps an R factor invertible where a fitted probability rounds to 0 or 1.
CURVATURE_FLOOR = 1e-30


@dataclass(frozen=True, eq=False)
class Piece:
    """A piece is a block of rows whose loss can be worked out by itself, with the model's columns there."""

    parameters: Parameters
    rows: Rows
    x: Matrix  # columns by rows, whitened if the parameters are; sparse only for a GLM

    @property
    def loss(self) -> Loss:
        return self.rows.loss

    def link(self, theta: Floats) -> Floats:
        """Return the linear predictor η with its offset, for one θ or for each row of several."""
        parameters = self.parameters
        constant = self.rows.offset
        if parameters.equations == 1:
            if parameters.intercepts:
                constant = theta[..., :1] + constant
            return theta[..., parameters.intercepts :] @ self.x + constant
        intercepts, slopes = parameters.padded(theta)
        if parameters.intercepts:
            constant = intercepts[..., None] + constant
        return slopes @ self.x + constant

    def at(self, theta: Floats, expected: bool = False) -> Derivatives:
        """Return the loss and its derivatives over η. `expected` asks for Fisher's curvature."""
        return self.loss.derivatives(self.link(theta), expected)

    def score(self, at: Derivatives) -> Floats:
        """Return these rows' share of the score, which is −½ the gradient of the deviance over θ."""
        parameters = self.parameters
        if parameters.equations == 1:
            slopes = self.x @ at.residual
            return np.concatenate([[at.residual.sum()], slopes]) if parameters.intercepts else slopes
        return chain_rule.score(at, self.x, parameters.intercepts, parameters.predictors)[parameters.free]

    def information(self, at: Derivatives) -> Floats:
        """Return these rows' share of the information, which is ½ the Hessian of the deviance over θ."""
        if isinstance(self.rows.family, GLM):
            return gram(self.weighted(np.sqrt(at.curvature)))
        parameters = self.parameters
        whole = chain_rule.information(self.loss, at, self.x, parameters.intercepts, parameters.predictors)
        return whole[parameters.free[:, None], parameters.free]

    def row_scores(self, at: Derivatives) -> Matrix:
        """Return each row's own score, as parameters by rows."""
        if isinstance(self.rows.family, GLM):
            return self.weighted(at.residual)
        parameters = self.parameters
        whole = chain_rule.row_scores(self.loss, at, self.x, parameters.intercepts, parameters.predictors)
        return whole[parameters.free]

    def weighted(self, values: Floats) -> Matrix:
        """Return [1, x] times each row's value, as parameters by rows. It is for models of one equation."""
        return with_ones(self.x, self.parameters.intercepts, values)


@dataclass(frozen=True, eq=False)
class Regression:
    """This is the model of a design's response on some of its columns."""

    design: Design
    parameters: Parameters

    @staticmethod
    def of(design: Design, columns: Ints) -> "Regression":
        """Return the model of the intercepts and these columns, which are not whitened."""
        return Regression(design, Parameters.of(design, columns))

    def total(self, summand: Callable[[Piece], Summand], theta: Floats | None = None) -> Summand:
        """Make one pass, and return the sum of `summand` over the pieces.

        The summand may be sent to another machine, so it must not refer to the design. One that uses the
        loss names its `theta`, since data in parts must first agree on the loss's own parameters there.
        """
        if isinstance(self.design, Rows):
            return _total(summand, self._pieces)
        family = self.design.family if theta is None else self.design.families(self.coefficients(theta))[0]
        return self.design.total(partial(_total_of_part, self.parameters, family, summand))

    def derivatives(self, theta: Floats, expected: bool = False) -> tuple[float, Floats, Floats]:
        """Return the deviance, the score and the information at θ. `expected` asks for Fisher's."""
        return self.total(partial(_derivative_sums, theta, expected), theta)

    @cached_property
    def null(self) -> Floats:
        """This is the θ of the model that has intercepts alone."""
        theta = np.zeros(self.parameters.size)
        intercepts = self.design.null_intercepts
        if len(intercepts):
            theta[: self.parameters.first_slope] = self._from_baseline(intercepts)
        return theta

    def theta_of(self, model: Coefficients) -> Floats:
        """Return the θ of one model. Its slopes for any other columns are dropped."""
        parameters = self.parameters
        slopes = np.atleast_2d(model.dense(self.design.p)[0])[:, parameters.columns]
        beta = parameters.joined(self._from_baseline(model.intercepts.ravel()), self._from_baseline(slopes))
        return parameters.whitened(beta)

    def coefficients(self, theta: Floats) -> Coefficients:
        """Return the model that θ stands for, on the design's own columns."""
        intercepts, slopes = self.parameters.padded(self.parameters.natural(theta)[None])
        return self.design.model.coefficients(intercepts, self.parameters.columns, slopes)

    def whitened_by(self, r: Floats) -> "Regression":
        """Return the same model in uncorrelated columns, given the R factor of [1, x] at any weights."""
        if self.design.layout.intercept:
            mean = r[0, 1:] / r[0, 0]
            scaled = r[1:, 1:] / abs(r[0, 0])
        else:
            mean = np.zeros(len(r))
            scaled = r / self.design.weight**0.5
        whitening = Whitening(mean, scaled, inverse(scaled))
        return Regression(self.design, replace(self.parameters, whitening=whitening))

    def whitened_at(self, theta: Floats) -> "Regression":
        """Return the same model in columns that are uncorrelated at the rows' working weights at θ."""
        plain = Regression.of(self.design, self.parameters.columns)
        beta = self.parameters.natural(theta)
        ones = int(self.design.layout.intercept)

        def r_factor(piece: Piece) -> Stacked:
            curvature = np.atleast_2d(piece.at(beta, expected=True).curvature).sum(axis=0)
            roots = np.sqrt(curvature + CURVATURE_FLOOR * piece.rows.weights)
            return Stacked.of(with_ones(piece.x, ones, roots))

        return plain.whitened_by(plain.total(r_factor, beta).r)

    def each_piece(self, work: Callable[[slice, Piece], None]) -> None:
        """Do some work on each piece of a design that is in memory, given the place of its rows."""
        ends = np.cumsum([0, *(len(piece.rows.y) for piece in self._pieces)]).tolist()
        spans = map(slice, ends[:-1], ends[1:])
        parallel_map(lambda pair: work(*pair), zip(spans, self._pieces, strict=True))

    @cached_property
    def _pieces(self) -> list[Piece]:
        assert isinstance(self.design, Rows)
        return _cut_into_pieces(self.parameters, self.design)

    def _from_baseline(self, by_predictor: Floats) -> Floats:
        """Return each class's values less the first class's, if there is such a baseline."""
        return by_predictor[1:] - by_predictor[0] if self.parameters.baseline else by_predictor


def _derivative_sums(theta: Floats, expected: bool, piece: Piece) -> tuple[float, Floats, Floats]:
    """Return some rows' share of the deviance, the score and the information."""
    with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is refused
        at = piece.at(theta, expected)
        return at.deviance, piece.score(at), piece.information(at)


def _cut_into_pieces(parameters: Parameters, rows: Rows) -> list[Piece]:
    """Return the rows in blocks that fit the cache, or whole if the loss couples them or they stay sparse."""
    whitening = parameters.whitening
    x = _columns(rows, parameters.columns).T
    if rows.sparse and isinstance(rows.family, GLM) and whitening is None:
        return [Piece(parameters, rows, x)]

    def piece(part: Rows, values: Matrix) -> Piece:
        values = dense(values)
        if whitening is not None:
            values = whitening.inverse.T @ (values - whitening.mean[:, None])
        return Piece(parameters, part, values)

    size = len(rows.y)
    height = block_height(parameters.size)
    if size <= height or not rows.family.over_rows:
        return [piece(rows, x)]
    spans = ((start, min(start + height, size)) for start in range(0, size, height))
    return [piece(rows.take(slice(start, end), rows.unit), x[:, start:end]) for start, end in spans]


def _columns(rows: Rows, columns: Ints) -> Matrix:
    """Return these columns, with no copy if they are the whole design."""
    if len(columns) == rows.p and (columns == np.arange(rows.p)).all():
        return rows.x
    return rows.x[:, columns] if rows.sparse else rows.dense(columns)


def _total(summand: Callable[[Piece], Summand], pieces: list[Piece]) -> Summand:
    """Return the sum of `summand` over the pieces, which threads share."""
    checkpoint()
    total: Summand = summand(pieces[0]) if len(pieces) == 1 else added(parallel_map(summand, pieces))
    return total


def _total_of_part(
    parameters: Parameters, family: Family, summand: Callable[[Piece], Summand], rows: Rows
) -> Summand:
    """Return one part's share of a pass, under the family that all the parts have agreed on."""
    rows = replace(rows, model=replace(rows.model, family=family))
    return _total(summand, _cut_into_pieces(parameters, rows))
