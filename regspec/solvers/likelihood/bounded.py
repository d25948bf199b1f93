"""This finds which coefficients positive= and negative= hold at 0.

Least squares under such bounds is a non-negative least-squares problem (Lawson and Hanson, 1974). For any
other loss, each Newton step is one.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import ConvergenceError, SpecError
from regspec.problem.design import Design
from regspec.solvers.likelihood.newton import Newton
from regspec.solvers.likelihood.regression import Regression
from regspec.solvers.linalg.r_factor import least_squares_factor

# A coefficient this small, for a column of unit size, is what rounding leaves of a step to 0.
AT_BOUND = 1e-12


def require_one_slope(design: Design) -> None:
    """Refuse bounds on a model in which each column has a slope for every class."""
    if design.family.predictors > 1:
        raise SpecError(
            "Without a penalty, each class's coefficient is measured from the first class, so its sign "
            "cannot be bounded. Leave out positive= and negative=, or use penalty= with no relax= or infer=."
        )


def held_at_zero(design: Design, columns: Ints) -> Bools:
    """Say for each column whether the bounded fit holds its coefficient at 0.

    The columns may be aliased, since bounds can tell such columns apart.
    """
    require_one_slope(design)
    regression = Regression.of(design, columns)
    signs = regression.parameters.by_column(design.layout.signs[columns], 0)
    if design.family.quadratic:
        r = least_squares_factor(design, columns)
        theta = bounded_least_squares(r[:, :-1], r[:, -1], signs)
        least = AT_BOUND * design.spread[-1]
    else:

        def stepper(r: Floats, score: Floats, theta: Floats) -> Floats:
            # The quadratic model of the deviance is ‖Rθ − target‖², plus a constant.
            target = r @ theta + solve_triangular(r, score, trans="T")
            return bounded_least_squares(r, target, signs) - theta

        theta = Newton(regression).maximum(None, stepper).theta
        least = AT_BOUND
    return ((signs != 0) & (signs * theta <= least))[regression.parameters.first_slope :]


def bounded_least_squares(matrix: Floats, target: Floats, signs: Floats) -> Floats:
    """Return the θ that minimises ‖matrix θ − target‖ with these signs, of which 0 leaves an entry free."""
    # A free coefficient is the difference of two that are not negative.
    free = signs == 0
    sides = np.where(free, 1, signs)
    try:
        sizes = nnls(np.hstack([matrix * sides, -matrix[:, free]]), target, maxiter=30 * len(signs))[0]
    except RuntimeError:
        raise ConvergenceError(
            "The fit under positive= or negative= did not converge. Use penalty=."
        ) from None
    solution = sizes[: len(signs)] * sides
    solution[free] -= sizes[len(signs) :]
    return solution
