"""The elastic net's effective degrees of freedom: the trace of the hat matrix on the active columns.

See Zou, Hastie and Tibshirani (2007).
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

# Each candidate costs the cube of its size, which at this one is most of a second.
MOST_COLUMNS = 3000


def elastic_df(design: Design, penalty: Penalty, lambdas: Floats, models: Coefficients) -> Floats:
    """At finite and positive λ, intercept aside."""
    ridge = penalty.weights(design).ridge * design.weight
    from_moments = design.family.quadratic and design.tall
    products = design.moments.products(design.layout.intercept) if from_moments else None
    largest = int(models.used.sum(axis=1).max()) * design.family.predictors
    coupled = not design.family.quadratic and cast(Rows, design).loss.compiled.rank > 0
    if min(largest, np.inf if coupled else design.n) > MOST_COLUMNS:
        raise DataError(
            f"The degrees of freedom of an elastic net with {largest:,} columns are too costly to find. "
            "Use criterion=cv, or max=."
        )

    def of(index: int) -> float:
        model = models.take([index])
        columns, shrinkage = model.columns, lambdas[index] * ridge[model.columns]
        if products is not None:
            return _trace(products[columns[:, None], columns], shrinkage)
        return (_from_information if coupled else _from_rows)(cast(Rows, design), model, shrinkage)

    return np.array(parallel_map(of, range(len(lambdas)), threaded=largest > 100))


def counted_df(design: Design, models: Coefficients) -> Floats:
    """The lasso's, in columns. Of several predictors' slopes for one column, all but one can be free."""
    if (free := design.family.predictors - 1) == 0:
        return 1.0 * models.used.sum(axis=1)
    return np.minimum(np.count_nonzero(models.slopes, axis=1), free).sum(axis=1) / free


def _trace(curvature: Floats, shrinkage: Floats) -> float:
    """trace (H + D)⁻¹ H, which is the size less trace (H + D)⁻¹ D."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    if not len(curvature):
        return 0.0
    # The trifle keeps the factor real where λ is too small to separate dependent columns.
    shrinkage = shrinkage + 1e-13 * curvature.diagonal()
    inverse = dtrtri(dpotrf(curvature + np.diag(shrinkage))[0])[0]
    return len(curvature) - float((shrinkage @ inverse**2).sum())


def _from_information(design: Rows, model: Coefficients, shrinkage: Floats) -> float:
    """For a loss that couples rows or equations. It is in columns, each of which has its free slopes."""
    ones, predictors = design.intercepts, design.family.predictors
    at = design.loss.derivatives(design.link(model)[0], expected=True)
    whole = information(design.loss, at, design.dense(model.columns).T, ones, predictors)
    (active,) = model.slopes.ravel().nonzero()
    own, mixed = whole[ones + active[:, None], ones + active], whole[:ones, ones + active]
    own -= mixed.T @ np.linalg.pinv(whole[:ones, :ones], 1e-10, hermitian=True) @ mixed
    return _trace(own, np.tile(shrinkage, predictors)[active]) / max(predictors - 1, 1)


def _from_rows(design: Rows, model: Coefficients, shrinkage: Floats) -> float:
    columns, weights = model.columns, design.loss.derivatives(design.link(model)[0], expected=True).curvature
    share, roots = weights * (design.layout.intercept / weights.sum()), np.sqrt(weights)[:, None]
    if design.sparse and len(columns) * len(weights) > BLOCK_CELLS and len(columns) <= len(weights):
        x = design.x[:, columns]
        mean, x = share @ x, x * roots
        return _trace((x.T @ x).toarray() - weights.sum() * np.outer(mean, mean), shrinkage)
    x = design.dense(columns)
    x -= share @ x
    x *= roots
    if len(columns) <= len(weights):
        return _trace(x.T @ x, shrinkage)
    # With more columns than rows, the same trace comes from a matrix of the rows' size.
    kept = shrinkage == 0
    basis = np.linalg.qr(x[:, kept])[0]
    free = x[:, ~kept] / np.sqrt(shrinkage[~kept])
    free -= basis @ (basis.T @ free)
    return basis.shape[1] + _trace(free @ free.T, np.ones(len(weights)))
