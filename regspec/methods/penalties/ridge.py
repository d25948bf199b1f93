"""Ridge paths, their resamples, their grid and their degrees of freedom.

A wide design is first compressed to a tall one. Gaussian problems are then solved directly, and the others,
with sparse designs too large for either form, by iteration.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import DataError
from regspec.methods.compression import compressible
from regspec.methods.partialled import Partialled
from regspec.methods.path import Judgement
from regspec.methods.penalties.objective import Objective, PenaltyWeights
from regspec.methods.penalties.ridge_anchors import anchors_of, interpolation
from regspec.methods.penalties.ridge_squares import solutions, squares_df, squares_path
from regspec.methods.reduced import Reduced, in_memory, reduced, reduced_split
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.families import GAUSSIAN
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime import parallel_map

if TYPE_CHECKING:
    from regspec.methods.penalties.ridge_newton import Newton

GRID_POINTS = 100
# The grid starts at no more than this many degrees of freedom, and ends within this share of all of them.
FEWEST_DF, LOST_SHARE = 0.01, 0.005
# An eigenvalue this far below every column's variance is rounding error.
NULL_EIGENVALUE = 1e-9
PATH_TOLERANCE = 1e-4
# On a design this small the time goes on calls rather than arithmetic, and more digits are nearly free.
SMALL_CELLS, SMALL_TOLERANCE = 20_000, 1e-6
# The distance between anchors, in log λ, that leaves most interpolated points within the tolerance.
SPACING, SMALL_SPACING = 0.8, 0.55
# Degrees of freedom need a Hessian's dense part whole, and this many columns take 128 MB.
MOST_DF_COLUMNS = 4000


# The iterative fits found so far, by λ: the chosen model and an extended grid start from them.
_solved: WeakKeyDictionary[Reduced, dict[float, Floats]] = WeakKeyDictionary()


def _has_moments(design: Design) -> bool:
    return design.tall or compressible(design)


def _direct(design: Design) -> bool:
    return design.family is GAUSSIAN and _has_moments(design)


def _newton(rows: Rows, samples: Sequence[tuple[PenaltyWeights, Ints | None]]) -> "Newton":
    from regspec.methods.penalties.ridge_newton import Newton, Sample
    from regspec.methods.penalties.ridge_passes import Passes

    most_dense = 1500 if rows.sparse else rows.p if rows.p <= 2 * len(rows.y) else 0
    return Newton(Passes(rows), [Sample.of(rows, *sample) for sample in samples], most_dense)


def _accuracy(design: Design, tolerance: float) -> tuple[float, float]:
    small = design.n * design.p <= SMALL_CELLS
    return (min(tolerance, SMALL_TOLERANCE), SMALL_SPACING) if small else (tolerance, SPACING)


def _coefficients(fits: Floats) -> Coefficients:
    return Coefficients(fits[:, -1], np.arange(fits.shape[1] - 1), fits[:, :-1])


def ridge_path(
    design: Design, objective: Objective, lambdas: Floats, tolerance: float
) -> tuple[Coefficients, Floats]:
    """Coefficients and deviances for falling, finite, positive λ."""
    problem = reduced(design, objective)
    if _direct(design):
        coefficients, deviances = squares_path(problem.design(design), problem.system(design), lambdas)
    else:
        rows, solved = in_memory(problem.design(design)), _solved.setdefault(problem, {})
        newton = _newton(rows, [(problem.weights, None)])
        if solved:
            newton.empty = solved[min(solved, key=lambda at: max(at / lambdas[0], lambdas[0] / at))][None]
        (fits,), (losses,) = newton.path(lambdas, *_accuracy(design, tolerance))
        solved.update(zip(lambdas.tolist(), fits, strict=True))
        # Losses are means, and leave out a term that depends on y only.
        deviances = rows.deviances(_coefficients(fits[-1:])) + 2 * rows.weight * (losses - losses[-1])
        coefficients = _coefficients(fits)
    coefficients = problem.expanded(design, coefficients)
    if problem.compression:
        _restore_digits(in_memory(design), objective, lambdas, coefficients, tolerance)
    return coefficients, deviances


def _restore_digits(
    design: Rows, objective: Objective, lambdas: Floats, coefficients: Coefficients, tolerance: float
) -> None:
    """Correct expanded fits in place. Rounding grows as λ falls, so one that passes vouches for the rest."""
    newton = _newton(design, [(objective.weights(design), None)])
    for index in reversed(range(len(lambdas))):
        start = np.append(coefficients.slopes[index], coefficients.intercepts[index])[None]
        fit, _ = newton.solve(np.zeros(1, int), lambdas[[index]], start, tolerance)
        if np.array_equal(fit, start):
            return
        coefficients.slopes[index], coefficients.intercepts[index] = fit[0, :-1], fit[0, -1]


def ridge_resampled(
    design: Design,
    objective: Objective,
    lambdas: Floats,
    splits: Sequence[Split],
    judge: Callable[[Split, Coefficients], Judgement],
) -> list[Judgement]:
    """For a wide design, `judge` is given the split's rows in their compressed form."""
    accuracy = _accuracy(design, PATH_TOLERANCE)

    def alone(original: Split) -> Judgement:
        split, training, weights = reduced_split(design, objective, original)
        if design.family is GAUSSIAN:
            system = Partialled.of(training, weights)
            return judge(split, system.coefficients(solutions(system, lambdas)))
        fits, _ = _newton(in_memory(training), [(weights, None)]).path(lambdas, *accuracy)
        return judge(split, _coefficients(fits[0]))

    def together(group: Sequence[Split]) -> list[Judgement]:
        samples = parallel_map(lambda split: (objective.weights(split.training()), split.held_rows), group)
        fits, _ = _newton(in_memory(design), samples).path(lambdas, *accuracy)
        return parallel_map(lambda k: judge(group[k], _coefficients(fits[k])), range(len(group)))

    label = "Resampling"
    if _direct(design) or compressible(design):
        return parallel_map(alone, splits, label=label, threaded=design.p > 50)
    size = 1 if in_memory(design).sparse else max(10, min(BLOCK_CELLS // len(lambdas) // (design.p + 1), 50))
    groups = [splits[start : start + size] for start in range(0, len(splits), size)]
    return [judgement for part in parallel_map(together, groups, label=label) for judgement in part]


def ridge_grid(design: Design, objective: Objective) -> Floats:
    """Falling λ that span the degrees of freedom, with a GLM's curvature taken at the empty model."""
    weights = objective.weights(design)
    free = weights.usable & ~design.layout.kept_columns
    # For a large sparse design the diagonal stands in for the eigenvalues.
    variances = eigenvalues = design.spread[:-1][free] ** 2 / weights.ridge[free]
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
    rows = in_memory(problem.design(design))
    newton = _newton(rows, [(problem.weights, None)])
    if rows.sparse and rows.p - len(newton.passes.lone) > MOST_DF_COLUMNS:
        raise DataError(
            f"The degrees of freedom of a ridge fit on {rows.p:,} sparse columns are too costly to find. "
            "Use criterion=cv."
        )
    shares = np.full(len(rows.y), 1 / rows.weight)

    def at(index: int) -> float:
        hessian = newton.passes.hessian(in_memory(design).link(coefficients.take([index]))[0], shares, rows.p)
        return hessian.penalised(lambdas[index] * newton.ridge[0], newton.usable[0]).hat_trace()

    df = np.empty(len(lambdas))
    anchors = (
        np.arange(len(lambdas)) if design.n * design.p <= SMALL_CELLS else anchors_of(lambdas, SMALL_SPACING)
    )
    df[anchors] = parallel_map(at, anchors.tolist())
    between = np.delete(np.arange(len(lambdas)), anchors)
    df[between] = interpolation(lambdas[anchors], lambdas[between]) @ df[anchors]
    return np.maximum(df - design.layout.intercept, 0)


def ridge_covariance(
    design: Design, objective: Objective, lambda_: float, coefficients: Coefficients
) -> Floats:
    """σ² (H + P)⁻¹ H (H + P)⁻¹ over the intercept, if any, and `coefficients.columns`."""
    from regspec.methods.blocks import parameters_of, summed
    from regspec.methods.newton import information_columns
    from regspec.methods.penalties.ridge_hessian import Hessian
    from regspec.methods.triangle import gram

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
