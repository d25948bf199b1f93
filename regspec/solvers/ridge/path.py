"""Ridge paths, their resamples, their grid and their degrees of freedom.

A wide design is first compressed to a tall one. Gaussian problems are then solved directly, and the others,
with sparse designs too large for either form, by iteration.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from regspec.arrays import Floats
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.families import GAUSSIAN
from regspec.problem.penalty import Objective
from regspec.runtime.jobs import parallel_map
from regspec.solvers.likelihood.newton import information_columns
from regspec.solvers.linalg.blocks import parameters_of, summed
from regspec.solvers.linalg.r_factor import gram
from regspec.solvers.path import Judge, Judgement
from regspec.solvers.ridge.compression import compressible
from regspec.solvers.ridge.hessian import Hessian
from regspec.solvers.ridge.partialled import Partialled
from regspec.solvers.ridge.reduced import Reduced, in_memory, reduced, reduced_split
from regspec.solvers.ridge.squares import squares_df, squares_path, training_solutions

if TYPE_CHECKING:
    from regspec.solvers.ridge.iterative import Iterative

GRID_POINTS = 100
# The grid starts at no more than this many degrees of freedom, and ends within this share of all of them.
FEWEST_DF, LOST_SHARE = 0.01, 0.005
# An eigenvalue this far below every column's variance is rounding error.
NULL_EIGENVALUE = 1e-9
PATH_TOLERANCE = 1e-4
# On a design this small the time goes on calls rather than arithmetic, and more digits are nearly free.
SMALL_CELLS, SMALL_TOLERANCE = 20_000, 1e-5
# Rotating a gradient back from a compression can make its largest entry a few times larger.
ROTATION_MARGIN = 4

# Each problem's solver remembers its fits, as starts for the training sets and the chosen model.
_solvers: WeakKeyDictionary[Reduced, "Iterative"] = WeakKeyDictionary()


def _has_moments(design: Design) -> bool:
    return design.tall or compressible(design)


def _direct(design: Design) -> bool:
    return design.family is GAUSSIAN and _has_moments(design)


def ridge_path(
    design: Design, objective: Objective, lambdas: Floats, tolerance: float
) -> tuple[Coefficients, Floats]:
    """Coefficients and deviances for falling, finite, positive λ."""
    if not compressible(design):
        return _solved(design, reduced(design, objective), lambdas, tolerance)
    from regspec.solvers.ridge.iterative import is_optimal

    coefficients, deviances = _solved(
        design, reduced(design, objective), lambdas, tolerance / ROTATION_MARGIN
    )
    # A compression's rounding errors grow as λ falls, so the last fit vouches for the rest.
    if is_optimal(
        in_memory(design), objective.weights(design), lambdas[-1], coefficients.take([-1]), tolerance
    ):
        return coefficients, deviances
    return _solved(design, reduced(design, objective, precise=True), lambdas, tolerance / ROTATION_MARGIN)


def _solved(
    design: Design, problem: Reduced, lambdas: Floats, tolerance: float
) -> tuple[Coefficients, Floats]:
    rows = problem.design(design)
    if _direct(design):
        coefficients, deviances = squares_path(rows, problem.system(design), lambdas)
    else:
        coefficients, deviances = _iterative(design, problem).path(in_memory(rows), lambdas, tolerance)
    return problem.expanded(design, coefficients), np.maximum(deviances, 0)


def _iterative(design: Design, problem: Reduced) -> "Iterative":
    from regspec.solvers.ridge.iterative import Iterative

    if problem not in _solvers:
        _solvers[problem] = Iterative(in_memory(problem.design(design)), problem.weights)
    return _solvers[problem]


def ridge_resampled(
    design: Design, objective: Objective, lambdas: Floats, splits: Sequence[Split], judge: Judge[Judgement]
) -> list[Judgement]:
    """For a wide design, `judge` is given each split in its compressed form."""
    tolerance = SMALL_TOLERANCE if design.n * design.p <= SMALL_CELLS else PATH_TOLERANCE
    direct, compressed = _direct(design), compressible(design)
    shared = None if direct or compressed else _iterative(design, reduced(design, objective))

    def judged(original: Split) -> Judgement:
        split, training, weights = reduced_split(design, objective, original)
        if direct:
            system = Partialled.of(training, weights)
            return judge(split, system.coefficients(training_solutions(system, lambdas)))
        if shared:
            return judge(
                split, shared.without(in_memory(design), split.held_rows, weights, lambdas, tolerance)
            )
        from regspec.solvers.ridge.iterative import Iterative

        rows = in_memory(training)
        return judge(split, Iterative(rows, weights).path(rows, lambdas, tolerance)[0])

    threaded = design.p > 50 or (not direct and design.n * design.p > SMALL_CELLS)
    return parallel_map(judged, splits, label="Resampling", threaded=threaded)


def ridge_grid(design: Design, objective: Objective) -> Floats:
    """Falling λ that span the degrees of freedom, with a GLM's curvature taken at the empty model."""
    weights = objective.weights(design)
    free = weights.usable & ~design.layout.kept_columns
    # For a large sparse design the diagonal stands in for the eigenvalues.
    variances: Floats = design.spread[:-1][free] ** 2 / weights.ridge[free]
    eigenvalues = variances
    if _has_moments(design) and free.any():
        eigenvalues = reduced(design, objective).system(design).tridiagonal.eigenvalues
        eigenvalues = eigenvalues[eigenvalues > NULL_EIGENVALUE * variances.min()]
    if not len(eigenvalues):
        eigenvalues = np.ones(1)
    if design.family is not GAUSSIAN:
        mean = design.total(lambda rows: rows.weights @ rows.y) / design.weight
        eigenvalues = eigenvalues * (design.family.variance(mean) or 1)
    # The best λ falls as rows are added, so the grid reaches further when there are many.
    lost = min(LOST_SHARE, 0.01 * len(eigenvalues) / design.weight)
    return np.geomspace(eigenvalues.sum() / FEWEST_DF, lost / np.mean(1 / eigenvalues), GRID_POINTS)


def ridge_df(design: Design, objective: Objective, lambdas: Floats, coefficients: Coefficients) -> Floats:
    """The trace of the hat matrix at each fit, intercept aside."""
    problem = reduced(design, objective)
    if _direct(design):
        return squares_df(problem.system(design), lambdas)
    return _iterative(design, problem).df(in_memory(design), lambdas, coefficients)


def ridge_covariance(
    design: Design, objective: Objective, lambda_: float, coefficients: Coefficients
) -> Floats:
    """σ² (H + P)⁻¹ H (H + P)⁻¹ over the intercept, if any, and `coefficients.columns`."""
    columns, ones, weights = coefficients.columns, int(design.layout.intercept), objective.weights(design)
    weighted = information_columns(design.family, parameters_of(design, coefficients))
    information = summed(design, columns, lambda block: gram(weighted(block)))
    penalty = np.append(np.zeros(ones), design.weight * lambda_ * weights.ridge[columns])
    # A constant column, or an aliased kept one, is fixed at 0.
    fixed = ~weights.usable[columns] | design.layout.kept_columns[columns] & (coefficients.slopes[0] == 0)
    usable = np.append(np.ones(ones), ~fixed)
    inverse = Hessian.whole(information).penalised(penalty, usable)
    hat = inverse(information * usable * usable[:, None])
    sandwich = inverse(hat.T)
    sandwich = (sandwich + sandwich.T) / 2
    if design.family is not GAUSSIAN:
        return sandwich
    if _has_moments(design):
        system = reduced(design, objective).system(design)
        spare = design.n - ones - len(system.kept) - system.rank
        if spare > 0:
            explained = np.square(system.whitened(system.target[None])).sum()
            return sandwich * design.weight * max(system.total - explained, 0) / spare
    spare = design.n - 2 * np.trace(hat) + np.einsum("ij,ji->", hat, hat)
    return sandwich * (design.deviances(coefficients)[0] / spare if spare > 0 else np.nan)
