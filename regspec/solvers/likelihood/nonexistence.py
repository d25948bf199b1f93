"""This words the error for a maximum-likelihood fit that does not exist, and names the terms to blame.

The fit does not exist under separation: some direction of the coefficients raises the likelihood for ever.
`separation.py` finds that direction and counts its *margins*, the comparisons of rows that it makes certain.
The terms to blame are a small set that, refitted alone, separates as many.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from regspec.arrays import Ints
from regspec.errors import DataError, counted, listing
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.parameters import Parameters
from regspec.solvers.likelihood.separation import Separation
from regspec.solvers.path import Solution

# A message lists no more terms than this, so a far longer list is not worth a refit for each.
MOST_TERMS_NAMED = 8

# It fits some columns from a nearby model, and returns the evidence too if that fit is separated.
FitAndTest: TypeAlias = Callable[[Ints, Coefficients], tuple[Solution, Separation | None]]


def separation_error(design: Design, solution: Solution, refit: FitAndTest) -> DataError:
    """Return the error to raise for a solution that is marked as separated."""
    # The solution may have aliased columns, as one from components does, and a refit leaves those out.
    limit, found = refit(solution.coefficients.columns, solution.coefficients)
    if found is None:  # only rounding tells this fit from a separated one
        return DataError(
            "The fit is on the edge of separation, so its coefficients mean little. Use penalty=."
        )
    responsible = _responsible_terms(design, limit.coefficients, found, refit)
    if not responsible:
        return DataError("The response has one value only, so the intercept is infinite (separation).")
    names = listing([design.layout.terms[term] for term in responsible], MOST_TERMS_NAMED)
    verb = "predicts" if len(responsible) == 1 else "together predict"
    rows = f"all {counted(design.n, 'row')}" if found.complete else counted(found.rows, "row")
    return DataError(
        f"The maximum-likelihood fit does not exist, because of separation: {names} {verb} "
        f"{design.family.certain_outcome} perfectly in {rows}, so a coefficient is infinite. "
        f"{_remedy(design, responsible)}"
    )


def _remedy(design: Design, responsible: list[int]) -> str:
    """Return the advice on how to get a finite fit, which depends on whether the terms are kept."""
    family = design.family
    has_firth = family.allows_firth and not (design.blocks or design.layout.curves)
    firth = f"family={family.name}(firth=true)"
    if design.layout.kept[responsible].all():
        remedy = "A kept term is never penalised or dropped, so take it out of keep= or merge rare levels."
        return f"{remedy} Without penalty=, {firth} also gives a finite fit." if has_firth else remedy
    others = "penalty=ridge or penalty=lasso, or merge rare levels or leave the term out."
    return f"Use {firth}, {others}" if has_firth else f"Use {others}"


def _responsible_terms(
    design: Design, limit: Coefficients, found: Separation, refit: FitAndTest
) -> list[int]:
    """Return a small set of terms that separates as much as all the columns of the limiting fit do."""
    columns = limit.columns
    term_of = design.layout.term_of[columns]

    def suffice(terms: list[int]) -> bool:
        fewer = refit(columns[np.isin(term_of, terms)], limit)[1]
        return fewer is not None and fewer.margins >= found.margins

    # Take the fewest terms, in order of their part in the separating direction, that suffice.
    slopes = Parameters.of(design, columns).split(found.direction)[1]
    part = np.bincount(term_of, (slopes**2).sum(axis=0))
    ranked = sorted(set(term_of.tolist()), key=lambda term: -part[term])
    fewest = bisect_left(range(len(ranked)), True, key=lambda count: suffice(ranked[:count]))
    terms = ranked[:fewest]
    # The last is needed. Try to do without each of the others.
    if len(terms) <= 2 * MOST_TERMS_NAMED:
        for term in reversed(terms[:-1]):
            others = [other for other in terms if other != term]
            if suffice(others):
                terms = others
    return sorted(terms)
