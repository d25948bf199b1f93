"""The relaxed lasso: each active set refitted with no penalty (Meinshausen, 2007, with φ = 0)."""

from dataclasses import replace

import numpy as np

from regspec.problem.penalty import Penalty
from regspec.solvers.descent.path_solver import PathSolver, Stretch
from regspec.solvers.descent.problem import points_of, symmetric
from regspec.solvers.descent.solver import ENDLESS, Goal, descent
from regspec.solvers.kernels.working_set import LASSO, RIDGE

# Of a gradient, relative to the largest that it could be.
GOAL = Goal(1e-10, 1e-7)
# A fit with a larger slope may be close to separation, and is then a poor start for the next.
LARGEST_START = 10.0


def relaxed(solver: PathSolver, stretch: Stretch) -> Stretch:
    """Each distinct set of columns is fitted once, starting from the one before."""
    if solver.penalty.grouped:
        solver = replace(solver, penalty=Penalty("mean", 1.0, True))
    table, problem = solver.problem.blocks.table, solver.problem.unpenalised()
    chosen = np.zeros((len(stretch.lambdas), solver.design.p + 1), bool)
    chosen[:, stretch.coefficients.columns] = stretch.coefficients.used
    chosen = chosen[:, problem.blocks.columns] | (table[LASSO] + table[RIDGE] == 0)
    entries = np.flatnonzero(chosen.any(axis=0))
    points, values = np.zeros((len(chosen), len(entries))), np.empty(len(chosen))
    start, seen = problem.cold(), dict[bytes, int]()
    for index, wanted in enumerate(chosen[:, entries]):
        earlier = seen.setdefault(wanted.tobytes(), index)
        if earlier < index:
            points[index], values[index] = points[earlier], values[earlier]
            continue
        found, value, _ = descent(problem, np.array([ENDLESS]), GOAL, start, entries[wanted])
        points[index, wanted], values[index] = found.slopes[0], value[0]
        near = np.abs(found.slopes).max(initial=0) < LARGEST_START
        start = found.dense(problem.count)[0] if near else problem.cold()
    models = symmetric(problem.model, problem.coefficients(points_of(entries, points)))
    return Stretch(stretch.lambdas, models, problem.deviances(values), stretch.points)
