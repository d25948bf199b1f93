"""The order in which terms first enter a path, found on a coarse grid that ends once there are enough."""

from dataclasses import replace

import numpy as np

from regspec.arrays import Bools
from regspec.solvers.descent.path_solver import PathSolver
from regspec.solvers.descent.solver import Goal

# Each λ is at least this share of the last, down to that share of the largest.
STEP, END = 0.93, 1e-4
TOLERANCE = 3e-3


def first_terms(solver: PathSolver, count: int, goal: Goal) -> Bools:
    """At most `count` free terms. `goal` ends the path at the fewest columns that could be enough."""
    layout, goal, warm = solver.design.layout, replace(goal, tolerance=TOLERANCE), None
    step, entered = max(STEP, solver.rung), dict[int, None]()
    lambdas = solver.top * step ** np.arange(1, np.log(END) / np.log(step) + 1 if solver.top else 0)
    while len(lambdas) and len(entered) < count:
        stretch = solver.solve(lambdas, goal, warm)
        slopes, columns = np.abs(stretch.coefficients.slopes), stretch.coefficients.columns
        sizes = (slopes if slopes.ndim == 2 else slopes.sum(axis=1)) * ~layout.kept_columns[columns]
        sizes *= 1 if solver.penalty.grouped else solver.problem.smooth.spread[columns]
        # Of the terms that enter in one step, the largest are taken to have come first.
        steps, places = sizes.nonzero()
        in_order = columns[places[np.lexsort((-sizes[steps, places], steps))]]
        entered |= dict.fromkeys(layout.term_of[in_order].tolist())
        if not stretch.deviances[-1] >= solver.problem.smooth.constant + 2 * goal.least_value:
            break
        lambdas, warm = lambdas[len(sizes) :], stretch.warm(-1)
        goal = replace(goal, most_size=goal.most_size * 3 // 2 + 1)
    first = np.zeros(len(layout.terms), bool)
    first[list(entered)[:count]] = True
    return first
