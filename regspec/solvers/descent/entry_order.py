"""This finds the terms that enter a penalised path first, as stability selection asks of each half.

Only the order matters, so the path is solved loosely, on a coarse grid, and only until there are enough.
"""

from dataclasses import replace

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.solvers.descent.driver import Stopping
from regspec.solvers.descent.grid import SMALLEST_SHARE, TALL_END
from regspec.solvers.descent.path_solver import PathSolver
from regspec.solvers.descent.segment import Segment

# Each λ is at least this share of the last, so that few terms enter in one stride.
ENTRY_RATIO = 0.93
# The KKT conditions are met to this share of λ, which is far less than one stride.
ENTRY_TOLERANCE = 3e-3
# Beyond the usual end of the grid, the noise is checked for after every so many λ.
FURTHER_LAMBDAS = 10


def first_terms(solver: PathSolver, count: int, stopping: Stopping) -> Bools:
    """Return a mask of the first `count` free terms to enter, or of fewer if the path ends before that.

    `stopping` should pause the path at the fewest columns that could be enough, and end it once saturated.
    """
    first = np.zeros(len(solver.design.layout.terms), bool)
    if not solver.lambda_max:
        return first
    stopping = replace(stopping, tolerance=ENTRY_TOLERANCE)
    ratio = max(ENTRY_RATIO, solver.longest_stride)
    lambdas = solver.lambda_max * ratio ** np.arange(1, np.log(SMALLEST_SHARE) / np.log(ratio))
    usual_count = int(np.log(TALL_END) / np.log(ratio)) + 1

    entered: dict[int, None] = {}  # an ordered set
    solved = 0
    warm = None
    while solved < len(lambdas) and len(entered) < count:
        stop = usual_count if solved < usual_count else solved + FURTHER_LAMBDAS
        segment = solver.solve(lambdas[solved:stop], stopping, warm)
        entered |= dict.fromkeys(_terms_in_order(solver, segment).tolist())
        solved += len(segment)
        warm = segment.warm_start(-1)

        least_deviance = solver.problem.loss.constant + 2 * stopping.least_loss
        saturated = np.isnan(segment.deviances[-1]) or segment.deviances[-1] < least_deviance
        # The path ends here, unless one strong term has so far kept weaker real ones out.
        if saturated or solved >= usual_count:
            if not solver.ends_above_noise(segment):
                break
            stopping = replace(stopping, least_loss=-np.inf)
        # The next run may go on to half as many coefficients again, since a term can have several.
        stopping = replace(stopping, most_nonzero=stopping.most_nonzero * 3 // 2 + 1)
    first[list(entered)[:count]] = True
    return first


def _terms_in_order(solver: PathSolver, segment: Segment) -> Ints:
    """Return the free terms of each model in turn. Within one, the largest are taken to come first."""
    design = solver.design
    columns = segment.coefficients.columns
    slopes = np.abs(segment.coefficients.slopes)
    if slopes.ndim == 3:
        slopes = slopes.sum(axis=1)
    spread = design.spread if solver.problem.loss.whitening else solver.problem.loss.spread

    # A term's size is the root mean square of its standardised coefficients.
    terms, term_at = np.unique(design.layout.term_of[columns], return_inverse=True)
    sizes = np.zeros((len(terms), len(segment)))
    np.add.at(sizes, term_at, np.square(slopes * spread[columns]).T)
    sizes /= design.layout.widths[terms, None]
    sizes[design.layout.kept[terms]] = 0
    places, models = sizes.nonzero()
    return terms[places[np.lexsort((-sizes[places, models], models))]]
