"""This finds the degrees of freedom and the covariance of ridge fits.

Both come from the loss's Hessian H at the fit and the penalty's diagonal D. The degrees of freedom are the
trace of the hat matrix, tr (H + D)⁻¹H, and the covariance is the sandwich φ (H + D)⁻¹ H (H + D)⁻¹.
"""

from dataclasses import replace

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import DataError
from regspec.families.parameters import information
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.penalty import Penalty
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime.jobs import checkpoint, parallel_map
from regspec.solvers.descent.problem import aliased_kept_columns
from regspec.solvers.likelihood.dispersion import full_dispersion
from regspec.solvers.linalg.penalised_hessian import Hessian
from regspec.solvers.ridge.contrasts import ClassContrasts
from regspec.solvers.ridge.interpolation import interpolation_nodes, interpolation_weights
from regspec.solvers.ridge.least_squares import least_squares_df
from regspec.solvers.ridge.reduced import in_memory, reduced

# Degrees of freedom are interpolated to about this accuracy, once a Hessian takes this many multiplications.
DF_ACCURACY = 1e-4
COSTLY_HESSIAN = 2_000_000
# The most columns in the dense part of a sparse design's Hessian, which then takes 128 MB.
MOST_DENSE_COLUMNS = 4000
# A Hessian is summed over at least this many rows at a time, which is enough for a quick product.
FEWEST_ROWS = 512


def ridge_df(design: Design, penalty: Penalty, lambdas: Floats, models: Coefficients) -> Floats:
    """Return the degrees of freedom of the fits at some falling λ, without the intercepts'.

    With K classes they are divided by K − 1, so that they are in columns.
    """
    problem = reduced(design, penalty)
    if problem.is_least_squares:
        return least_squares_df(problem.system, lambdas)
    rows = in_memory(problem.design)
    columns = np.flatnonzero(problem.weights.usable & ~aliased_kept_columns(rows))
    levels = np.intersect1d(_disjoint_columns(rows), columns)
    others = np.setdiff1d(columns, levels)
    if rows.sparse and len(others) > MOST_DENSE_COLUMNS:
        raise DataError(
            f"The degrees of freedom of ridge on {design.p:,} sparse columns are too costly to find. "
            "Use criterion=cv."
        )
    contrasts = ClassContrasts(rows)
    ridge = problem.weights.ridge * rows.weight
    diagonal = np.append(ridge[levels], contrasts.repeated(0.0, ridge[others]))

    def trace_at(index: int) -> float:
        eta = in_memory(design).link(models.take([index]))[0]
        if len(levels):
            hessian = _hessian_with_levels(rows, eta, levels, others)
        else:
            hessian = Hessian.dense(contrasts.of_matrix(_information(rows, eta, others, expected=False)))
        return hessian.plus(lambdas[index] * diagonal).hat_trace()

    if rows.x.size * rows.p <= COSTLY_HESSIAN:
        traces = np.array([trace_at(index) for index in range(len(lambdas))])
    else:
        nodes, between = interpolation_nodes(lambdas, DF_ACCURACY)
        traces = np.empty(len(lambdas))
        traces[nodes] = parallel_map(trace_at, nodes.tolist())
        traces[between] = interpolation_weights(lambdas[nodes], lambdas[between]) @ traces[nodes]
    return np.maximum(traces - contrasts.intercepts, 0) / contrasts.count


def ridge_covariance(design: Design, penalty: Penalty, lambda_: float, model: Coefficients) -> Floats:
    """Return one fit's covariance, over the intercepts and then each predictor's slopes of its columns."""
    family = design.family if isinstance(design, Rows) else design.families(model)[0]
    weights = penalty.weights(design)
    columns = model.columns

    def information_and_pearson(rows: Rows) -> tuple[Floats, float]:
        eta = rows.link(model)[0]
        rows = replace(rows, model=replace(rows.model, family=family))
        at = rows.loss.derivatives(eta, expected=True)
        pearson = float((at.residual**2 / np.maximum(at.curvature, 1e-300)).sum())
        return _information(rows, eta, columns, expected=True), pearson

    whole, pearson = design.total(information_and_pearson)
    contrasts = ClassContrasts(design)
    # A constant column, or an aliased kept one, is fixed at 0, and so has no variance.
    estimated = weights.usable[columns] & (model.used[0] | ~design.layout.kept_columns[columns])
    is_free = contrasts.repeated(1.0, estimated.astype(float)) > 0
    free = np.ix_(is_free, is_free)
    hessian = contrasts.of_matrix(whole)[free]
    diagonal = design.weight * lambda_ * contrasts.repeated(0.0, weights.ridge[columns])
    penalised = Hessian.dense(hessian).plus(diagonal[is_free])
    hat = penalised.solve(hessian)

    dispersion = full_dispersion(design).phi
    if np.isnan(dispersion):
        # The full model has no residual degrees of freedom, so the fit's own are used: tr (I − hat)².
        residual_df = design.n - design.absorbed - 2 * np.trace(hat) + np.einsum("ij,ji->", hat, hat)
        if family.dispersion == "auto":
            dispersion = 1.0
        elif residual_df > 0:
            dispersion = pearson / residual_df
    sandwich: Floats = np.zeros((len(is_free), len(is_free)))
    sandwich[free] = penalised.solve(hat.T)
    sandwich = contrasts.matrix_for_classes(sandwich)
    return dispersion * (sandwich + sandwich.T) / 2


def _information(rows: Rows, eta: Floats, columns: Ints, expected: bool) -> Floats:
    """Return the loss's Hessian at η, over the intercepts and the slopes of these columns."""
    height = len(rows.y)
    predictors = rows.family.predictors
    # Summing over blocks of rows spares a copy of all the columns, but needs a loss that is a sum over rows.
    block_height = max(BLOCK_CELLS // (len(columns) + 1), FEWEST_ROWS) if rows.family.over_rows else height
    size = rows.intercepts + predictors * len(columns)
    total = np.zeros((size, size))
    for start in range(0, height, block_height):
        checkpoint()
        stop = min(start + block_height, height)
        block = rows if block_height >= height else rows.take(np.arange(start, stop), rows.unit)
        x = block.x[:, columns].toarray() if rows.sparse else rows.x[start:stop, columns]
        at = block.loss.derivatives(eta[..., start:stop], expected)
        total += information(block.loss, at, x.T, rows.intercepts, predictors)
    return total


def _disjoint_columns(rows: Rows) -> Ints:
    """Return the columns of a sparse design's widest term, if its part of the Hessian is diagonal."""
    none = np.zeros(0, int)
    if not rows.sparse or rows.loss.compiled.rank:
        return none
    columns = np.flatnonzero(rows.layout.term_of == rows.layout.widths.argmax())
    overlap = np.bincount(rows.x[:, columns].indices).max(initial=0) > 1
    return none if overlap else columns


def _hessian_with_levels(rows: Rows, eta: Floats, levels: Ints, others: Ints) -> Hessian:
    """Return a sparse design's Hessian over its disjoint columns, its intercept and its other columns."""
    from scipy import sparse

    curvature = rows.loss.derivatives(eta).curvature
    of_levels = rows.x[:, levels]
    of_others = sparse.hstack(
        [sparse.csc_array(np.ones((len(eta), rows.intercepts))), rows.x[:, others]], "csc"
    )
    weighted = of_others * curvature[:, None]
    return Hessian(
        diagonal=curvature @ of_levels**2,
        coupling=(of_levels.T @ weighted).toarray(),
        block=(of_others.T @ weighted).toarray(),
    )
