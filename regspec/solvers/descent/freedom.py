"""The elastic net's effective degrees of freedom: the trace of the hat matrix on the active columns.

See Zou, Hastie and Tibshirani (2007).
"""

from typing import cast

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import DataError
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.families import GAUSSIAN
from regspec.problem.penalty import Penalty
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime.jobs import parallel_map

# Each candidate costs the cube of its size, which at this one is most of a second.
MOST_COLUMNS = 3000


def elastic_df(design: Design, objective: Penalty, lambdas: Floats, models: Coefficients) -> Floats:
    """At finite and positive λ, intercept aside."""
    ridge = objective.weights(design).ridge * design.weight
    from_moments = design.family is GAUSSIAN and design.tall
    products = design.moments.products(design.layout.intercept) if from_moments else None
    largest = int(np.count_nonzero(models.slopes, axis=1).max())
    if min(largest, design.n) > MOST_COLUMNS:
        raise DataError(
            f"The degrees of freedom of an elastic net with {largest:,} columns are too costly to find. "
            "Use criterion=cv, or max=."
        )

    def of(index: int) -> float:
        columns = models.columns[models.slopes[index] != 0]
        shrinkage = lambdas[index] * ridge[columns]
        if products is not None:
            return _trace(products[columns[:, None], columns], shrinkage)
        return _from_rows(cast(Rows, design), models.take([index]), columns, shrinkage)

    return np.array(parallel_map(of, range(len(lambdas)), threaded=largest > 100))


def _trace(curvature: Floats, shrinkage: Floats) -> float:
    """trace (H + D)⁻¹ H, which is the size less trace (H + D)⁻¹ D."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    if not len(curvature):
        return 0.0
    # The trifle keeps the factor real where λ is too small to separate dependent columns.
    shrinkage = shrinkage + 1e-13 * curvature.diagonal()
    inverse = dtrtri(dpotrf(curvature + np.diag(shrinkage))[0])[0]
    return len(curvature) - float((shrinkage @ inverse**2).sum())


def _from_rows(design: Rows, model: Coefficients, columns: Ints, shrinkage: Floats) -> float:
    weights = design.weights * design.family.variance(design.family.mean(design.link(model)[0]))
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
