"""Least squares and maximum likelihood on given columns, at full accuracy."""

from bisect import bisect_left

import numpy as np
from scipy.linalg import blas

from regspec.arrays import Floats, Ints
from regspec.errors import DataError, counted, listing
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.families import BINOMIAL, GAUSSIAN
from regspec.solvers.likelihood.newton import maximise, solved
from regspec.solvers.likelihood.separation import Separation, separation
from regspec.solvers.linalg.blocks import Block, coefficients_of, summed
from regspec.solvers.linalg.r_factor import alias_limits, inflation, least_squares_factor, without_aliased
from regspec.solvers.path import Solution

# Below this variance inflation, the response's included, cross-products give about 13 digits unaided.
ACCURATE = 100.0
# A message lists no more terms than this, so a longer list is not worth a refit for each.
MOST_NAMED = 8


def fit_columns(design: Design, columns: Ints, near: Coefficients | None = None) -> Solution:
    """The unpenalised fit of the intercept and these columns, of which an aliased later one gives way.

    Under separation it is the limiting fit. `near` is one model that is known to be close to the fit.
    """
    whole = least_squares_factor(design, columns)
    columns, r, beta, notes = _estimable(design, columns, whole)
    if design.family is GAUSSIAN:
        accurate = len(whole) == len(r) + 1 and not notes and whole[-1, -1] and inflation(whole) < ACCURATE
        beta, deviance = (beta, float(whole[-1, -1] ** 2)) if accurate else _refined(design, columns, r, beta)
        return Solution(coefficients_of(design, columns, beta), deviance, notes)
    if near is not None:
        beta = np.append(near.intercepts[: design.layout.intercept], near.dense(design.p)[0, columns])
    maximum = maximise(design, columns, r, beta)
    separated = separation(design, columns, maximum) is not None
    # Along a direction that only certain rows determine, a step is mostly rounding error.
    beta = maximum.beta + maximum.step if np.abs(maximum.step).max(initial=0) < 0.01 else maximum.beta
    return Solution(coefficients_of(design, columns, beta), maximum.deviance, notes, separated)


def estimable(design: Design, columns: Ints) -> tuple[Ints, Floats, Floats, tuple[str, ...]]:
    """The columns that are not aliased, their R, their least-squares fit, and notes on the others."""
    return _estimable(design, columns, least_squares_factor(design, columns))


def _estimable(design: Design, columns: Ints, r: Floats) -> tuple[Ints, Floats, Floats, tuple[str, ...]]:
    ones = int(design.layout.intercept)
    limits = alias_limits(design, columns, r)
    independent, rotated = without_aliased(r, limits)
    top = rotated[: np.count_nonzero(independent)]
    square = top[:, :-1].compress(independent, axis=1)
    notes: tuple[str, ...] = ()
    if not independent.all():
        constant = np.linalg.norm(r[ones:, ones:-1], axis=0) <= limits[ones:]
        aliased = ~independent[ones:] & ~constant
        reasons = (constant, "constant"), (aliased, "aliased (a linear combination of earlier columns)")
        notes = tuple(_left_out(design, columns[which], why) for which, why in reasons if which.any())
    beta = blas.dtrsv(square.T, top[:, -1], lower=True, trans=True) if len(top) else np.zeros(0)
    return columns[independent[ones:]], square, beta, notes


def _left_out(design: Design, columns: Ints, why: str) -> str:
    names = listing(design.layout.columns[column] for column in columns)
    if len(columns) == 1:
        return f"{names} is {why}, so its coefficient is 0."
    return f"{names} are each {why}, so their coefficients are 0."


def _refined(design: Design, columns: Ints, r: Floats, beta: Floats) -> tuple[Floats, float]:
    """One step on the residuals wins back the digits that cross-products lose (Björck, 1987)."""

    def residual_products(block: Block) -> tuple[Floats, float]:
        residuals = block.y - block.link(beta)
        weighted = block.weights * residuals
        return block.x @ weighted, float(weighted @ residuals)

    gradient, squares = summed(design, columns, residual_products)
    step = solved(r, gradient)
    return beta + step, max(squares - float(gradient @ step), 0.0)


def separation_by(design: Design, columns: Ints) -> Separation | None:
    """How these columns, with the intercept, separate the rows, if they do."""
    columns, r, beta, _ = estimable(design, columns)
    return separation(design, columns, maximise(design, columns, r, beta))


def existing(design: Design, solution: Solution) -> Solution:
    """The solution, unless it stands for infinite coefficients: that is an error which names the terms."""
    if not solution.separated:
        return solution
    # Components use aliased columns too, and a separating direction has no entry for those.
    columns = estimable(design, solution.coefficients.columns)[0]
    found = separation_by(design, columns)
    if found is None:  # only rounding tells this fit from a separated one
        raise DataError(
            "The fit is on the edge of separation, so its coefficients mean little. Use penalty=."
        )
    responsible = _responsible(design, columns, found)
    terms = [design.layout.terms[term] for term in responsible]
    if not terms:
        raise DataError("The response has one value only, so the intercept is infinite (separation).")
    rows = f"all {counted(design.n, 'row')}" if found.rows >= design.n else counted(found.rows, "row")
    subject = f"{listing(terms, MOST_NAMED)} {'predicts' if len(terms) == 1 else 'together predict'}"
    binomial = design.family is BINOMIAL
    if design.layout.kept[responsible].all():
        remedy = "A kept term is never penalised or dropped, so take it out of keep= or merge rare levels."
        remedy += " Without penalty=, family=binomial(firth=true) also gives a finite fit." * binomial
    else:
        remedy = f"Use {'family=binomial(firth=true), ' * binomial}penalty=ridge or penalty=lasso, "
        remedy += "or merge rare levels or leave the term out."
    raise DataError(
        f"The maximum-likelihood fit does not exist, because of separation: {subject} "
        f"{'the outcome' if binomial else 'a count of 0'} perfectly in {rows}, so a coefficient is infinite. "
        + remedy
    )


def _responsible(design: Design, columns: Ints, found: Separation) -> list[int]:
    """A small set of terms that separates as many rows as all the columns do."""
    owners = design.layout.term_of[columns]

    def enough(terms: list[int]) -> bool:
        fewer = separation_by(design, columns[np.isin(owners, terms)])
        return fewer is not None and fewer.rows >= found.rows

    influence = np.bincount(owners, found.direction[int(design.layout.intercept) :] ** 2)
    ranked = sorted(set(owners.tolist()), key=lambda term: -influence[term])
    terms = ranked[: bisect_left(range(len(ranked)), True, key=lambda count: enough(ranked[:count]))]
    if len(terms) <= 2 * MOST_NAMED:
        for term in terms[-2::-1]:
            others = [other for other in terms if other != term]
            terms = others if enough(others) else terms
    return sorted(terms)
