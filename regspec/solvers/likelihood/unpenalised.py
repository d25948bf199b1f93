"""Least squares and maximum likelihood on given columns, at full accuracy."""

from bisect import bisect_left
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import ConvergenceError, DataError, counted, listing
from regspec.families.glm import GLM
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.solvers.likelihood.newton import Maximum, Newton
from regspec.solvers.likelihood.regression import Piece, Regression
from regspec.solvers.likelihood.separation import Separation, separation
from regspec.solvers.linalg.r_factor import (
    MOST_INFLATION,
    alias_limits,
    inflation,
    least_squares_factor,
    solved,
    upper,
    without_aliased,
)
from regspec.solvers.path import Solution

# Below this variance inflation, the response's included, cross-products give about 13 digits unaided.
ACCURATE = 100.0
# A loss ignores a column that keeps less than this share of its length in the null model's information.
IGNORED = 1e-6
# A message lists no more terms than this, so a longer list is not worth a refit for each.
MOST_NAMED = 8


class Estimable(NamedTuple):
    columns: Ints  # those that are not aliased
    r: Floats  # the R factor of the ones, if a constant is absorbed, and those columns
    beta: Floats  # their least-squares fit, on the scale of the link
    notes: tuple[str, ...]  # on the other columns


def fit_columns(design: Design, columns: Ints, near: Coefficients | None = None) -> Solution:
    """The unpenalised fit of the intercepts and these columns, of which an aliased later one gives way.

    Under separation it is the limiting fit. `near` is one model that is known to be close to the fit.
    """
    signs = design.layout.signs
    if not signs[columns].any():
        return _fit(design, columns, near)[0]
    from regspec.solvers.likelihood.bounded import held_at_zero

    free = columns[~held_at_zero(design, columns)]
    while True:
        solution = _fit(design, free, near)[0]
        found = solution.coefficients
        # Rounding can tip a coefficient that only just left its bound.
        if not (crossed := found.slopes.ravel() * signs[found.columns] < 0).any():
            break
        free = free[~np.isin(free, found.columns[crossed])]
    held = _left_out(design, np.setdiff1d(columns, free), "at the bound of positive= or negative=")
    return replace(solution, notes=(*solution.notes, *held))


def _fit(design: Design, columns: Ints, near: Coefficients | None) -> tuple[Solution, Separation | None]:
    whole = least_squares_factor(design, columns)
    columns, r, beta, notes = _estimable(design, columns, whole)
    regression = Regression.of(design, columns)
    if design.family.quadratic:
        accurate = len(whole) == len(r) + 1 and not notes and whole[-1, -1] and inflation(whole) < ACCURATE
        beta, deviance = (beta, float(whole[-1, -1] ** 2)) if accurate else _refined(regression, r, beta)
        return Solution(regression.coefficients(beta), deviance, notes), None
    if not inflation(r) <= MOST_INFLATION:
        regression = regression.whitened_by(r)
    del whole, r
    start = regression.parameters.whitened(beta) if isinstance(design.family, GLM) else None
    maximum = Newton(regression).maximum(start if near is None else regression.theta_of(near))
    if maximum.flat and (ignored := _ignored(regression)).any():
        solution, found = _fit(design, columns[~ignored], near)
        why = "aliased (constant within each risk set, given the earlier columns)"
        notes += _left_out(design, columns[ignored], why)
        return replace(solution, notes=notes + solution.notes), found
    found = separation(regression, maximum)
    if maximum.flat and not found:
        regression, maximum = _polished(regression, maximum)
    deviance = max(maximum.deviance, 0.0) if design.family.over_rows else maximum.deviance
    return Solution(regression.coefficients(maximum.theta), deviance, notes, found is not None), found


def _polished(regression: Regression, maximum: Maximum) -> tuple[Regression, Maximum]:
    """A maximum that exists, but where extreme rows leave the others' cross-products few digits."""
    for _ in range(3):
        if not np.isfinite(maximum.deviance):
            break
        model = regression.coefficients(maximum.theta)
        regression = regression.whitened_at(maximum.theta)
        if (maximum := Newton(regression).maximum(regression.theta_of(model))).converged:
            return regression, maximum
    raise ConvergenceError(
        f"The {regression.design.family.name} fit did not converge. Look for extreme values in the "
        "predictors, the offset or the weights, or use penalty=ridge."
    )


def _ignored(regression: Regression) -> Bools:
    """A loss with no intercept compares rows within sets, and columns can be aliased within those alone."""
    if regression.design.family.has_intercept:
        return np.zeros(len(regression.parameters.columns), bool)
    null = regression.null

    def sums(piece: Piece) -> tuple[Floats, Floats]:
        at = piece.at(null)
        return piece.information(at), piece.x**2 @ at.curvature

    information, squares = regression.total(sums)
    scale = np.sqrt(np.where(squares > 0, squares, 1))
    values, axes = np.linalg.eigh(information / np.outer(scale, scale))
    r = upper((axes * np.sqrt(np.maximum(values, 0))).T)
    return ~without_aliased(r, np.full(len(r), IGNORED))[0]


def estimable(design: Design, columns: Ints) -> Estimable:
    return _estimable(design, columns, least_squares_factor(design, columns))


def _estimable(design: Design, columns: Ints, r: Floats) -> Estimable:
    ones = int(design.layout.intercept)
    limits = alias_limits(design, columns, r)
    independent, rotated = without_aliased(r, limits)
    top = rotated[: np.count_nonzero(independent)]
    square = top[:, :-1].compress(independent, axis=1)
    notes: tuple[str, ...] = ()
    if not independent.all():
        constant = np.linalg.norm(r[ones:, ones:-1], axis=0) <= limits[ones:]
        aliased = columns[~independent[ones:] & ~constant]
        notes = _left_out(design, columns[constant], "constant")
        notes += _left_out(design, aliased, "aliased (a linear combination of earlier columns)")
    beta = blas.dtrsv(square.T, top[:, -1], lower=True, trans=True) if len(top) else np.zeros(0)
    return Estimable(columns[independent[ones:]], square, beta, notes)


def _left_out(design: Design, columns: Ints, why: str) -> tuple[str, ...]:
    names = listing(design.layout.columns[column] for column in columns)
    if len(columns) == 1:
        return (f"{names} is {why}, so its coefficient is 0.",)
    return (f"{names} are each {why}, so their coefficients are 0.",) if len(columns) else ()


def _refined(regression: Regression, r: Floats, beta: Floats) -> tuple[Floats, float]:
    """One step on the residuals wins back the digits that cross-products lose (Björck, 1987)."""

    def residual_products(piece: Piece) -> tuple[Floats, float]:
        at = piece.at(beta)
        return piece.score(at), at.deviance

    score, squares = regression.total(residual_products)
    step = solved(r, score)
    return beta + step, max(squares - float(score @ step), 0.0)


def existing(design: Design, solution: Solution) -> Solution:
    """The solution, unless it stands for infinite coefficients: that is an error which names the terms."""
    if not solution.separated:
        return solution
    # Components use aliased columns too, and a separating direction has no entry for those.
    limit, found = _fit(design, solution.coefficients.columns, solution.coefficients)
    if found is None:  # only rounding tells this fit from a separated one
        raise DataError(
            "The fit is on the edge of separation, so its coefficients mean little. Use penalty=."
        )
    responsible = _responsible(design, limit.coefficients, found)
    terms, family = [design.layout.terms[term] for term in responsible], design.family
    if not terms:
        raise DataError("The response has one value only, so the intercept is infinite (separation).")
    rows = f"all {counted(design.n, 'row')}" if found.complete else counted(found.rows, "row")
    subject = f"{listing(terms, MOST_NAMED)} {'predicts' if len(terms) == 1 else 'together predict'}"
    firth = family.response == "binary" and family.ratio and family.dispersion != "pearson"
    corrected = f"family={family.name}(firth=true)" if firth else ""
    if design.layout.kept[responsible].all():
        remedy = "A kept term is never penalised or dropped, so take it out of keep= or merge rare levels."
        remedy += corrected and f" Without penalty=, {corrected} also gives a finite fit."
    else:
        remedy = f"Use {corrected and corrected + ', '}penalty=ridge or penalty=lasso, "
        remedy += "or merge rare levels or leave the term out."
    raise DataError(
        f"The maximum-likelihood fit does not exist, because of separation: {subject} "
        f"{family.certain_outcome} perfectly in {rows}, so a coefficient is infinite. {remedy}"
    )


def _responsible(design: Design, limit: Coefficients, found: Separation) -> list[int]:
    """A small set of terms that widens as many margins as all the columns do."""
    columns = limit.columns
    owners = design.layout.term_of[columns]

    def enough(terms: list[int]) -> bool:
        fewer = _fit(design, columns[np.isin(owners, terms)], limit)[1]
        return fewer is not None and fewer.margins >= found.margins

    slopes = Regression.of(design, columns).parameters.split(found.direction)[1]
    influence = np.bincount(owners, (slopes**2).sum(axis=0))
    ranked = sorted(set(owners.tolist()), key=lambda term: -influence[term])
    terms = ranked[: bisect_left(range(len(ranked)), True, key=lambda count: enough(ranked[:count]))]
    if len(terms) <= 2 * MOST_NAMED:
        for term in terms[-2::-1]:
            others = [other for other in terms if other != term]
            terms = others if enough(others) else terms
    return sorted(terms)
