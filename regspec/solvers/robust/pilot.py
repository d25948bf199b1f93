"""All of a sample's candidates share one estimate of the noise, so that their losses can be compared.

It is the scale of Huber's fit of every column. Where there are too many columns for that, it is the scale of
a fit of those that stand clear of the noise, which are found in a few greedy rounds.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.families.huber import Huber
from regspec.problem.rows import Rows
from regspec.solvers.robust.clipped import fit_huber
from regspec.solvers.robust.linear_problem import RobustFit, centred, typical_size

# With more columns than this, the full model would cost more than a penalised path.
MOST_PILOT_COLUMNS = 1000
# The scale is at least this share of the response's spread, so that an exact fit still has one.
LEAST_SHARE = 1e-6
# Solvers of smooth losses stall where no row lies in the loss's curved part. So that part is at least this
# share of the response's spread, and wide enough for about so many rows of the empty model.
LEAST_CURVED_SHARE = 0.01
LEAST_CURVED_ROWS = 3


class Pilot(NamedTuple):
    residuals: Floats
    scale: float  # always positive


def pilot_of(design: Rows, k: float = Huber.k) -> Pilot:
    """Return the pilot fit, which the design keeps."""
    return design.once(_pilot, k)


def working_scale(design: Rows, k: float = Huber.k) -> float:
    """Return the unit in which penalties and components measure the response."""
    return max(pilot_of(design, k).scale, least_curved_width(design))


def least_curved_width(design: Rows) -> float:
    """Return the least half-width of the curved part of a smooth loss."""
    return design.once(centred).spread * max(LEAST_CURVED_SHARE, LEAST_CURVED_ROWS / design.n)


def _pilot(design: Rows, k: float) -> Pilot:
    if design.wide or design.p > MOST_PILOT_COLUMNS:
        solution = _greedy_fit(design, k).solution
    else:
        solution = fit_huber(design, k, None, np.arange(design.p), None).solution
    residuals = design.y - design.link(solution.coefficients)[0]
    spread = design.once(centred).spread
    least = LEAST_SHARE * spread
    # Where most rows are fitted exactly, as when most responses are 0, the others have to give the scale.
    scale = solution.nuisance["scale"] or min(typical_size(residuals, design.weights, least), spread)
    return Pilot(residuals, max(scale, least))


def _greedy_fit(design: Rows, k: float) -> RobustFit:
    """Add the columns whose scores pass the largest that noise would give, until none does."""
    most = int(min(design.n / 4, MOST_PILOT_COLUMNS))
    columns = np.flatnonzero(design.layout.kept_columns)
    if len(columns) > design.n / 2:
        columns = columns[:0]
    spread = np.where(design.spread[:-1] > 0, design.spread[:-1], np.inf)
    found = fit_huber(design, k, None, columns, None)
    while len(columns) < most and found.solution.nuisance["scale"]:
        scores = design.weights * found.scores
        error = np.sqrt(np.sum(scores**2 / design.counts))
        z = np.abs(scores @ design.x) / spread / error
        z[columns] = 0
        passing = np.count_nonzero(z > np.sqrt(2 * np.log(design.p + 1)))
        if not passing:
            break
        # The model at most doubles, since many of those that pass may be near copies of the best.
        count = min(int(passing), len(columns) + 1, most - len(columns))
        columns = np.union1d(columns, np.argsort(-z)[:count])
        found = fit_huber(design, k, None, columns, found.solution.coefficients)
    return found
