"""Ridge paths, their resamples, their grid, their degrees of freedom and the covariance of a fit.

One rule picks the solver. A wide design is first compressed to a tall one. Least squares is then solved
from its moments, and any other loss by L-BFGS, as is a sparse design that has no moments. All need a
Hessian, so a design whose Hessian is too large is left to coordinate descent.
"""

from dataclasses import replace

import numpy as np

from regspec.arrays import Floats
from regspec.errors import DataError
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.penalty import Penalty, null_curvature
from regspec.problem.rows import Rows
from regspec.runtime.jobs import parallel_map
from regspec.solvers.likelihood.dispersion import full_dispersion
from regspec.solvers.path import Counterparts
from regspec.solvers.ridge.anchors import anchors_of, interpolation
from regspec.solvers.ridge.compression import compressible
from regspec.solvers.ridge.contrasts import Contrasts
from regspec.solvers.ridge.hessian import Hessian
from regspec.solvers.ridge.lbfgs import LBFGS
from regspec.solvers.ridge.least_squares import least_squares_df, least_squares_path, training_solutions
from regspec.solvers.ridge.passes import Passes, lone_columns
from regspec.solvers.ridge.reduced import Reduced, in_memory, reduced, reduced_counterparts

GRID_POINTS = 100
# The grid starts at no more than this many degrees of freedom, and ends within this share of all of them.
FEWEST_DF, LOST_SHARE = 0.01, 0.005
# An eigenvalue this far below every column's variance is rounding error.
NULL_EIGENVALUE = 1e-9
# A loss that ranks rows spreads η further for each row that it ranks. Under a smaller λ, for each unit of
# variance, columns enough to rank them all would take η beyond the range of exp.
LEAST_RANKING_LAMBDA = 2e-4
PATH_TOLERANCE = 1e-4
# On a design this small the time goes on calls rather than arithmetic, and more digits are nearly free.
SMALL_CELLS, SMALL_TOLERANCE = 20_000, 1e-5
# Rotating a gradient back from a compression can make its largest entry a few times larger.
ROTATION_MARGIN = 4
# Degrees of freedom are interpolated to about this accuracy, once each Hessian takes this many products.
DF_ACCURACY, DF_WORK = 1e-4, 2_000_000
# The most columns in the dense part of a sparse design's Hessian. Past the first, coordinate descent is
# quicker. The second is for degrees of freedom, which have no other way, and takes 128 MB.
MOST_DENSE, MOST_DF_COLUMNS = 400, 4000


def has_hessian(design: Design, most_dense: int = MOST_DENSE) -> bool:
    """Whether the solvers of this folder suit the design."""
    if not isinstance(design, Rows) or not design.sparse or compressible(design):
        return True
    return (design.family.quadratic and design.tall) or design.p - len(lone_columns(design)) <= most_dense


def _direct(problem: Reduced) -> bool:
    return problem.design.family.quadratic and problem.has_moments


def _solved(problem: Reduced, lambdas: Floats, tolerance: float) -> tuple[Coefficients, Floats]:
    if _direct(problem):
        models, deviances = least_squares_path(problem.design, problem.system, lambdas)
    else:
        models, deviances = problem.lbfgs.path(
            lambdas, tolerance / (ROTATION_MARGIN if problem.compression else 1)
        )
    return problem.expanded(models), deviances


def ridge_path(
    design: Design, penalty: Penalty, lambdas: Floats, tolerance: float
) -> tuple[Coefficients, Floats]:
    """Coefficients and deviances for falling, finite, positive λ."""
    problem = reduced(design, penalty)
    models, deviances = _solved(problem, lambdas, tolerance)
    # A compression's rounding errors grow as λ falls, so the last fit vouches for the rest.
    if problem.compression and not LBFGS(in_memory(design), penalty.weights(design)).accepts(
        lambdas[-1:], models.take([-1]), tolerance
    ):
        models, deviances = _solved(reduced(design, penalty, precise=True), lambdas, tolerance)
    return models, deviances


def ridge_counterparts(design: Design, penalty: Penalty, lambdas: Floats, split_count: int) -> Counterparts:
    """Says how a training set fits ridge at each of these λ."""
    whole, small = reduced(design, penalty), design.n * design.p <= SMALL_CELLS

    def fit(problem: Reduced, split: Split) -> Coefficients:
        if _direct(problem):
            return problem.system.coefficients(training_solutions(problem.system, lambdas))
        if whole.compression or split.held_rows is None:
            solver = problem.lbfgs
        else:
            solver = whole.lbfgs.without(
                in_memory(design), split.held_rows, in_memory(problem.design), problem.weights
            )
        return solver.path(lambdas, SMALL_TOLERANCE if small else PATH_TOLERANCE)[0]

    threaded = design.p > 50 or not (small or _direct(whole))
    return reduced_counterparts(design, penalty, fit, split_count, threaded)


def ridge_grid(design: Design, penalty: Penalty) -> Floats:
    """Falling λ that span the degrees of freedom, with the loss's curvature taken at the null model."""
    problem, weights = reduced(design, penalty), penalty.weights(design)
    free = weights.usable & ~design.layout.kept_columns
    # For a large sparse design the diagonal stands in for the eigenvalues.
    variances: Floats = design.spread[:-1][free] ** 2 / weights.ridge[free]
    eigenvalues = variances
    if problem.has_moments and free.any():
        eigenvalues = problem.system.tridiagonal.eigenvalues
        eigenvalues = eigenvalues[eigenvalues > NULL_EIGENVALUE * variances.min()]
    eigenvalues = (eigenvalues if len(eigenvalues) else np.ones(1)) * null_curvature(design)
    # The best λ falls as rows are added, so the grid reaches further when there are many.
    lost = min(LOST_SHARE, 0.01 * len(eigenvalues) / design.weight)
    most = eigenvalues.sum() * max(design.family.predictors - 1, 1) / FEWEST_DF
    least = lost / np.mean(1 / eigenvalues)
    if design.family.interpolates and not design.family.over_rows and free.any():
        enough = np.sort(variances)[-int(design.sample_size / 2 + 1) :]
        least = max(least, LEAST_RANKING_LAMBDA * min(enough[0], eigenvalues.max()))
    return np.geomspace(most, least, GRID_POINTS)


def ridge_df(design: Design, penalty: Penalty, lambdas: Floats, models: Coefficients) -> Floats:
    """The trace of the hat matrix at each fit, intercepts aside, for each free predictor."""
    problem = reduced(design, penalty)
    if _direct(problem):
        return least_squares_df(problem.system, lambdas)
    if not has_hessian(design, MOST_DF_COLUMNS):
        raise DataError(
            f"The degrees of freedom of ridge on {design.p:,} sparse columns are too costly to find. "
            "Use criterion=cv."
        )
    rows, solver = in_memory(design), problem.lbfgs

    def at(index: int) -> float:
        hessian = solver.hessian(rows.link(models.take([index]))[0])
        return hessian.penalised(lambdas[index] * solver.ridge, solver.usable).hat_trace()

    anchors, between = anchors_of(
        lambdas, DF_ACCURACY if solver.passes.x.size * solver.passes.p > DF_WORK else 1e-300
    )
    df = np.empty(len(lambdas))
    df[anchors] = parallel_map(at, anchors.tolist(), threaded=bool(len(between)))
    df[between] = interpolation(lambdas[anchors], lambdas[between]) @ df[anchors]
    return np.maximum(df - solver.contrasts.ones, 0) / solver.contrasts.count


def ridge_covariance(design: Design, penalty: Penalty, lambda_: float, model: Coefficients) -> Floats:
    """φ (H + P)⁻¹ H (H + P)⁻¹, over the intercepts and then each predictor's slopes for `model.columns`."""
    family = design.family if isinstance(design, Rows) else design.families(model)[0]
    weights, columns = penalty.weights(design), model.columns

    def sums(rows: Rows) -> tuple[Floats, float]:
        rows, eta = replace(rows, model=replace(rows.model, family=family)), rows.link(model)[0]
        at = rows.loss.derivatives(eta, expected=True)
        pearson = float((at.residual**2 / np.maximum(at.curvature, 1e-300)).sum())
        return Passes(rows).information(eta, columns, expected=True) * rows.weight, pearson

    information, pearson = design.total(sums)
    # A constant column, or an aliased kept one, is fixed at 0.
    free = weights.usable[columns] & (model.used[0] | ~design.layout.kept_columns[columns])
    contrasts = Contrasts(design)
    usable, ridge = contrasts.each(1, 1.0 * free), contrasts.each(0, weights.ridge[columns])
    information = contrasts.of(contrasts.of(information).T)
    inverse = Hessian.whole(information).penalised(design.weight * lambda_ * ridge, usable)
    hat = inverse(information * usable * usable[:, None])
    phi = full_dispersion(design).phi
    if np.isnan(phi):
        spare = design.n - 2 * np.trace(hat) + np.einsum("ij,ji->", hat, hat)
        phi = 1.0 if family.dispersion == "auto" else pearson / spare if spare > 0 else np.nan
    sandwich = contrasts.undone(contrasts.undone(inverse(hat.T)).T)
    return phi * (sandwich + sandwich.T) / 2
