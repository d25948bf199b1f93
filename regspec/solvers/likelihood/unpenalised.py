"""This fits given columns by least squares or maximum likelihood, at full accuracy.

A fit first leaves out the aliased columns, by the R factor of the design. That factor already solves least
squares. Any other loss is minimised by Newton's method, and tested for separation if it ends on a *flat*
direction: one with almost no curvature.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import partial

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import ConvergenceError, DataError
from regspec.families.glm import GLM
from regspec.newton import solve
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.aliasing import Estimable, estimable, left_out_notes
from regspec.solvers.likelihood.newton import Maximum, Newton
from regspec.solvers.likelihood.nonexistence import separation_error
from regspec.solvers.likelihood.regression import Piece, Regression
from regspec.solvers.likelihood.separation import Separation, separation
from regspec.solvers.linalg.r_factor import (
    MOST_INFLATION,
    inflation,
    least_squares_factor,
    upper,
    without_aliased,
)
from regspec.solvers.path import Solution

# Below this variance inflation, the response's included, cross-products give about 13 digits unaided.
# That spares a pass over the rows, which for data in parts means reading every file again.
ACCURATE_INFLATION = 100.0
# A loss ignores a column that keeps less than this share of its length in the null model's information.
IGNORED = 1e-6
# A fit that is flat but not separated is whitened at its own weights, and run again, up to this many times.
MOST_RESTARTS = 3
# Two fits whose deviances are closer than this have found the same maximum.
DISTINCT_MAXIMA = 1e-6


class ProfiledRows(Rows):
    """Every model of these rows has parameters besides its columns, so the rows make their own fits."""

    @abstractmethod
    def fit(self, columns: Ints, near: Coefficients | None) -> Solution:
        """Return what `fit_columns` does."""

    def separation_error(self, solution: Solution) -> DataError:
        """Return the error for a fit that is marked as separated, if their fits ever are."""
        raise NotImplementedError


def fit_columns(design: Design, columns: Ints, near: Coefficients | None = None) -> Solution:
    """Return the unpenalised fit of the intercepts and these columns.

    Aliased columns are left out with a note, and so are those that positive= or negative= holds at 0. Under
    separation the result is marked `separated`, and its fitted values are those of the limit. `near` is one
    model that is close to the fit, which saves steps. A fit that fails raises ConvergenceError.
    """
    if isinstance(design, ProfiledRows):
        return design.fit(columns, near)
    signs = design.layout.signs
    if not signs[columns].any():
        return _fit(design, columns, near)[0]
    from regspec.solvers.likelihood.bounded import held_at_zero

    free = columns[~held_at_zero(design, columns)]
    while True:
        solution = _fit(design, free, near)[0]
        found = solution.coefficients
        # Rounding can tip a coefficient that only just left its bound.
        crossed = found.slopes.ravel() * signs[found.columns] < 0
        if not crossed.any():
            break
        free = free[~np.isin(free, found.columns[crossed])]
    held = left_out_notes(design, np.setdiff1d(columns, free), "at the bound of positive= or negative=")
    return replace(solution, notes=(*solution.notes, *held))


def fit_unbounded(design: Design, columns: Ints, near: Coefficients | None = None) -> Solution:
    """Return `fit_columns` without the bounds of positive= and negative=, for a caller that imposes them."""
    return _fit(design, columns, near)[0]


def existing(design: Design, solution: Solution) -> Solution:
    """Return the solution, unless it stands for infinite coefficients: then raise an error that says why."""
    if solution.separated and isinstance(design, ProfiledRows):
        raise design.separation_error(solution)
    if solution.separated:
        raise separation_error(design, solution, partial(_fit, design))
    return solution


def _fit(design: Design, columns: Ints, near: Coefficients | None) -> tuple[Solution, Separation | None]:
    """Return the fit with no bounds on signs, and the evidence if it is separated."""
    with_response = least_squares_factor(design, columns)
    independent = estimable(design, columns, with_response)
    if design.family.quadratic:
        return _least_squares(design, independent, with_response), None
    columns, r, beta, notes = independent
    regression = Regression.of(design, columns)
    if not inflation(r) <= MOST_INFLATION:
        regression = regression.whitened_by(r)
    del with_response, independent, r  # Newton's method needs the memory for matrices of the same size

    if near is not None:
        start = regression.theta_of(near)
    elif isinstance(design.family, GLM):
        start = regression.parameters.whitened(beta)
    else:
        start = None
    maximum = _highest(regression, Newton(regression).maximum(start))

    # A flat direction has one of three causes: a column that the loss ignores, separation, or lost digits.
    if maximum.flat and (ignored := _ignored(regression)).any():
        solution, found = _fit(design, columns[~ignored], near)
        why = "aliased (constant within each risk set, given the earlier columns)"
        notes += left_out_notes(design, columns[ignored], why)
        return replace(solution, notes=notes + solution.notes), found
    found = separation(regression, maximum)
    if maximum.flat and found is None:
        regression, maximum = _restarted(regression, maximum)

    deviance = max(maximum.deviance, 0.0) if design.family.over_rows else maximum.deviance
    coefficients = regression.coefficients(maximum.theta)
    return Solution(coefficients, deviance, notes, separated=found is not None), found


def _highest(regression: Regression, maximum: Maximum) -> Maximum:
    """Return this maximum or, where the likelihood has several, a higher one from another start."""
    design = regression.design
    if not isinstance(design, Rows):
        return maximum
    # A convex version fixes the family's own parameter, such as θ. Its one maximum is a start.
    for family in design.family.convex_versions(len(design.y)):
        convex = replace(regression, design=replace(design, model=replace(design.model, family=family)))
        other = Newton(regression).maximum(Newton(convex).maximum(None).theta)
        if other.converged and other.deviance < maximum.deviance - DISTINCT_MAXIMA:
            maximum = other
    return maximum


def _least_squares(design: Design, independent: Estimable, with_response: Floats) -> Solution:
    """Return the least-squares fit. `with_response` is the R factor of all the columns and the response."""
    columns, r, beta, notes = independent
    regression = Regression.of(design, columns)
    residual_length = with_response[-1, -1]
    full_rank = len(with_response) == len(r) + 1 and not notes and residual_length != 0
    if full_rank and inflation(with_response) < ACCURATE_INFLATION:
        return Solution(regression.coefficients(beta), float(residual_length**2), notes)

    # One step on the residuals wins back the digits that cross-products lose (Björck, 1987).
    def residual_products(piece: Piece) -> tuple[Floats, float]:
        at = piece.at(beta)
        return piece.score(at), at.deviance

    score, squares = regression.total(residual_products)
    step = solve(r, score)
    return Solution(regression.coefficients(beta + step), max(squares - float(score @ step), 0.0), notes)


def _restarted(regression: Regression, maximum: Maximum) -> tuple[Regression, Maximum]:
    """Find a maximum that exists, but where extreme rows leave the others' cross-products few digits."""
    for _ in range(MOST_RESTARTS):
        if not np.isfinite(maximum.deviance):
            break
        model = regression.coefficients(maximum.theta)
        regression = regression.whitened_at(maximum.theta)
        maximum = Newton(regression).maximum(regression.theta_of(model))
        if maximum.converged:
            return regression, maximum
    raise ConvergenceError(
        f"The {regression.design.family.name} fit did not converge. Look for extreme values in the "
        "predictors, the offset or the weights, or use penalty=ridge."
    )


def _ignored(regression: Regression) -> Bools:
    """Return the columns that are aliased within the sets of rows that a loss such as Cox's compares."""
    if regression.design.family.has_intercept:
        return np.zeros(len(regression.parameters.columns), bool)
    null = regression.null

    def sums(piece: Piece) -> tuple[Floats, Floats]:
        at = piece.at(null)
        return piece.information(at), piece.x**2 @ at.curvature

    information, squares = regression.total(sums)
    scale = np.sqrt(np.where(squares > 0, squares, 1))
    # The information is singular, so its R factor comes from its eigenvectors and not from Cholesky's method.
    values, axes = np.linalg.eigh(information / np.outer(scale, scale))
    r = upper((axes * np.sqrt(np.maximum(values, 0))).T)
    return ~without_aliased(r, np.full(len(r), IGNORED))[0]
