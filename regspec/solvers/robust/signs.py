"""This imposes positive= and negative= on a fit of any convex loss, by refitting.

It is the active-set method of Lawson and Hanson (1974). Every bounded coefficient starts at 0. One at a time,
those whose scores point the right way are set free, and any that would then cross 0 are held there again.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from regspec.arrays import Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.aliasing import left_out_notes
from regspec.solvers.robust.linear_problem import RobustFit

# A score below this, for each unit of the rows' weight, is rounding error.
NO_SCORE = 1e-10

# It fits some columns with no bounds, from a nearby model if there is one.
FreeFit: TypeAlias = Callable[[Ints, Coefficients | None], RobustFit]


def within_signs(design: Rows, fit: FreeFit, columns: Ints, near: Coefficients | None) -> RobustFit:
    """Return the fit of these columns in which each coefficient has the sign that it must, or is 0."""
    signs = design.layout.signs
    if not signs[columns].any():
        return fit(columns, near)
    held = columns[signs[columns] != 0]
    found = fit(columns[~np.isin(columns, held)], near)
    tried = set()
    # Rounding, or a scale that follows the number of columns, can send a freed column straight back.
    refused = np.zeros(design.p, bool)
    while True:
        scores = signs * ((design.weights * found.scores) @ design.x) / design.weight
        wanting = held[(scores[held] > NO_SCORE) & ~refused[held]]
        if not len(wanting):
            break
        freed = wanting[scores[wanting].argmax()]
        tried.add(frozenset(held.tolist()))
        after, still_held = _after_freeing(design, fit, columns, held[held != freed], found)
        if frozenset(still_held.tolist()) in tried:
            refused[freed] = True
        else:
            refused[:] = False
            found = after
            held = still_held
    notes = left_out_notes(design, np.sort(held), "at the bound of positive= or negative=")
    return found._replace(solution=replace(found.solution, notes=(*found.solution.notes, *notes)))


def _after_freeing(
    design: Rows, fit: FreeFit, columns: Ints, held: Ints, before: RobustFit
) -> tuple[RobustFit, Ints]:
    """Move towards the fit of the free columns, holding each that reaches 0. Return it, and those held."""
    signs = design.layout.signs
    near = before.solution.coefficients
    sizes = signs * near.dense(design.p)[0]
    while True:
        found = fit(columns[~np.isin(columns, held)], near)
        wanted = signs * found.solution.coefficients.dense(design.p)[0]
        crossing = np.flatnonzero(wanted < 0)
        if not len(crossing):
            return found, held
        shares = sizes[crossing] / (sizes[crossing] - wanted[crossing])
        sizes = np.maximum(sizes + shares.min() * (wanted - sizes), 0)
        held = np.append(held, crossing[shares.argmin()])
