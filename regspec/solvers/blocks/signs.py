"""This imposes positive= and negative= on an unpenalised model with random effects or curves."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from regspec.arrays import Ints
from regspec.errors import ConvergenceError
from regspec.newton import information_factor
from regspec.problem.parameters import Parameters
from regspec.solvers.blocks.likelihood import BlockSolution, MarginalLikelihood
from regspec.solvers.likelihood.aliasing import left_out_notes
from regspec.solvers.likelihood.bounded import bounded_least_squares, require_one_slope
from regspec.solvers.path import Solution

MOST_ROUNDS = 30


def within_signs(
    likelihood: MarginalLikelihood,
    fit: Callable[[Ints, Solution | None], BlockSolution],
    columns: Ints,
    start: Solution | None,
) -> BlockSolution:
    """Return `fit` of these columns, less those that their bounds hold at 0.

    The quadratic expansion at one fit says which are held, and the others are fitted again, until it settles.
    """
    design = likelihood.design
    solution = fit(columns, start)
    estimated = solution.coefficients.columns
    if not design.layout.signs[estimated].any():
        return solution
    require_one_slope(design)
    fixed = estimated[design.layout.curve_of[estimated] < 0]
    signs = Parameters.of(design, fixed).by_column(design.layout.signs[fixed], 0)
    notes = solution.notes
    held = fixed[:0]
    for _ in range(MOST_ROUNDS):
        model = solution.coefficients
        beta = np.append(model.intercepts.ravel()[: design.intercepts], model.dense(design.p).ravel()[fixed])
        score, information = likelihood.expansion(solution, fixed)
        r = information_factor(information)
        best = bounded_least_squares(r, r @ beta + solve_triangular(r, score, trans="T"), signs)
        # Rounding can tip a coefficient that only just left its bound, so such a one is held too.
        at_bound = (signs != 0) & ((best == 0) | ((signs * beta < 0) & np.allclose(best, beta)))
        if np.array_equal(fixed[at_bound[design.intercepts :]], held):
            why = "at the bound of positive= or negative="
            return replace(solution, notes=notes + left_out_notes(design, held, why))
        held = fixed[at_bound[design.intercepts :]]
        solution = fit(estimated[~np.isin(estimated, held)], solution)
    raise ConvergenceError("The fit under positive= or negative= did not converge. Use penalty=.")
