"""This finds the degrees of freedom of the lasso and the elastic net (Zou, Hastie and Tibshirani, 2007).

For the lasso they are the number of columns in the model. For the elastic net they are the trace of the hat
matrix on those columns, tr (H + D)⁻¹H, where H is the loss's Hessian with the intercepts taken out, and the
diagonal D is that of the penalty's ridge part. Intercepts are not counted.
"""

from typing import cast

import numpy as np

from regspec.arrays import Floats
from regspec.errors import DataError
from regspec.families.parameters import information
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.penalty import Penalty
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime.jobs import parallel_map
from regspec.solvers.linalg.penalised_hessian import Hessian

# Each candidate costs the cube of its size, which at this one is most of a second.
MOST_HAT_COLUMNS = 3000
# Smaller matrices are factorised before a second thread could start.
THREADED_HAT_COLUMNS = 100
# A direction among the intercepts with less than this share of their greatest curvature has none.
NULL_INTERCEPT_CURVATURE = 1e-10


def lasso_df(design: Design, models: Coefficients) -> Floats:
    """Return each model's number of columns.

    With K classes a column has K − 1 free slopes, and counts for the share of those that it uses.
    """
    free_slopes = design.family.predictors - 1
    if free_slopes == 0:
        return models.used.sum(axis=1).astype(float)
    return np.minimum(np.count_nonzero(models.slopes, axis=1), free_slopes).sum(axis=1) / free_slopes


def elastic_net_df(design: Design, penalty: Penalty, lambdas: Floats, models: Coefficients) -> Floats:
    """Return the trace of the hat matrix of each model, which is the solution at a finite, positive λ."""
    ridge = penalty.weights(design).ridge * design.weight
    from_moments = design.family.quadratic and design.tall
    products = design.moments.products(design.layout.intercept) if from_moments else None
    # The Hessian over η is not diagonal where the loss couples rows, as risk sets do, or equations.
    coupled = not design.family.quadratic and cast(Rows, design).loss.compiled.rank > 0
    largest = int(models.used.sum(axis=1).max()) * design.family.predictors
    widest_matrix = largest if coupled else min(largest, design.n)
    if widest_matrix > MOST_HAT_COLUMNS:
        raise DataError(
            f"The degrees of freedom of an elastic net with {largest:,} columns are too costly to find. "
            "Use criterion=cv, or max=."
        )

    def df_at(index: int) -> float:
        model = models.take([index])
        columns = model.columns
        diagonal = lambdas[index] * ridge[columns]
        if products is not None:
            return _hat_trace(products[columns[:, None], columns], diagonal)
        if coupled:
            return _coupled_df(cast(Rows, design), model, diagonal)
        return _weighted_df(cast(Rows, design), model, diagonal)

    return np.array(parallel_map(df_at, range(len(lambdas)), threaded=largest > THREADED_HAT_COLUMNS))


def _hat_trace(hessian: Floats, diagonal: Floats) -> float:
    """Return tr (H + D)⁻¹H, for the Hessian H and the diagonal of D."""
    return Hessian.dense(hessian).plus(diagonal).hat_trace()


def _coupled_df(design: Rows, model: Coefficients, diagonal: Floats) -> float:
    """Return one model's degrees of freedom, for any loss. They are in columns, not in slopes."""
    intercepts = design.intercepts
    predictors = design.family.predictors
    at = design.loss.derivatives(design.link(model)[0], expected=True)
    whole = information(design.loss, at, design.dense(model.columns).T, intercepts, predictors)
    (nonzero,) = model.slopes.ravel().nonzero()
    slopes = intercepts + nonzero
    with_intercepts = whole[:intercepts, slopes]
    # The intercepts of several classes have a singular Hessian, since only their differences matter.
    inverse = np.linalg.pinv(whole[:intercepts, :intercepts], NULL_INTERCEPT_CURVATURE, hermitian=True)
    hessian = whole[slopes[:, None], slopes] - with_intercepts.T @ inverse @ with_intercepts
    return _hat_trace(hessian, np.tile(diagonal, predictors)[nonzero]) / max(predictors - 1, 1)


def _weighted_df(design: Rows, model: Coefficients, diagonal: Floats) -> float:
    """Return one model's degrees of freedom, for a loss whose Hessian is X′WX with a diagonal W."""
    columns = model.columns
    weights = design.loss.derivatives(design.link(model)[0], expected=True).curvature
    roots = np.sqrt(weights)[:, None]
    # Taking out an intercept is centring the columns on their weighted means.
    shares = weights / weights.sum() if design.layout.intercept else np.zeros(len(weights))
    tall = len(columns) <= len(weights)
    if design.sparse and tall and len(columns) * len(weights) > BLOCK_CELLS:
        x = design.x[:, columns]
        mean = shares @ x
        x = x * roots
        return _hat_trace((x.T @ x).toarray() - weights.sum() * np.outer(mean, mean), diagonal)
    x = design.dense(columns)
    x -= shares @ x
    x *= roots
    if tall:
        return _hat_trace(x.T @ x, diagonal)

    # With more columns than rows, the same trace comes from a matrix of the rows' size.
    kept = diagonal == 0
    basis = np.linalg.qr(x[:, kept])[0]
    scaled = x[:, ~kept] / np.sqrt(diagonal[~kept])
    scaled -= basis @ (basis.T @ scaled)
    return basis.shape[1] + _hat_trace(scaled @ scaled.T, np.ones(len(weights)))
