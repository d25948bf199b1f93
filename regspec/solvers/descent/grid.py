"""This chooses the values of λ that a penalised path visits.

The automatic grid falls geometrically from the least λ that leaves the model empty (Friedman, Hastie and
Tibshirani, 2010). Each fit starts from the one before, so wide gaps in any grid are filled with further
values, whose solutions are only stepping stones.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.solvers.descent.driver import HUGE_LAMBDA
from regspec.solvers.descent.problem import PathProblem
from regspec.solvers.kernels.path.working_set import COLUMN_NORM, LASSO, RIDGE, SIGN

# The automatic grid is glmnet's. It ends at this share of where it starts: with n ≥ p, and with n < p.
AUTOMATIC_POINTS = 100
TALL_END = 1e-4
WIDE_END = 1e-2
# A grid that proves too short grows by this many values at a time.
EXTENSION_POINTS = 25
# Below this share of the largest λ, rounding hides the optimality conditions.
SMALLEST_SHARE = 1e-10
# A solution is a good start for a λ down to this share of its own.
WARM_START_RATIO = 0.6
# No value is inserted within this factor of one that is wanted.
LEAST_GAP = 1.02
# A gradient below this share of the largest that it could be is rounding error.
NULL_GRADIENT = 1e-11


def lambda_max(problem: PathProblem, gradient: Floats) -> float:
    """Return the least λ that leaves the model empty, from that model's gradient, or 0 if every λ does."""
    table = problem.blocks.table
    # A block enters once the loss falls along it, in a direction that its sign allows, faster than λ × lasso.
    signed_falls = -table[SIGN] * gradient[problem.blocks.starts[:-1]]
    falls = np.where(table[SIGN], signed_falls, problem.block_norms(gradient))
    noise = NULL_GRADIENT * problem.loss.residual_scale * table[COLUMN_NORM]
    can_enter = (table[LASSO] > 0) & (falls > noise)
    return float((falls[can_enter] / table[LASSO, can_enter]).max(initial=0))


def ridge_start(problem: PathProblem) -> float:
    """Return a λ at which ridge halves a typical coefficient, so that the null model is a fair start."""
    table = problem.blocks.table[:, problem.blocks.table[RIDGE] > 0]
    if not table.size:
        return np.inf
    return problem.loss.curvature_scale * float(np.median(table[COLUMN_NORM] ** 2 / table[RIDGE]))


def automatic_ratio(wide: bool) -> float:
    """Return the ratio of each λ of the automatic grid to the one before."""
    end = WIDE_END if wide else TALL_END
    return end ** (1 / (AUTOMATIC_POINTS - 1))


def automatic(largest: float, wide: bool) -> Floats:
    """Return the automatic grid that starts at this λ. If that is 0 no column can enter, and ∞ is enough."""
    if not largest:
        return np.array([np.inf])
    return largest * automatic_ratio(wide) ** np.arange(AUTOMATIC_POINTS)


def continued(inner: float, edge: float) -> Floats:
    """Return more values beyond a grid's edge, spaced as the edge is from its inner neighbour."""
    return edge * (edge / inner) ** np.arange(1, EXTENSION_POINTS + 1)


def with_gaps_filled(lambdas: Floats, largest: float, start: float, ratio: float) -> tuple[Floats, Ints]:
    """Return some falling λ with others put in the wide gaps, and the positions of the given ones there.

    Each fit starts from the one before, and the first from a solution at the λ `start`. A gap is wide if it
    falls by more than `ratio`, and is filled from the sequence `largest` × ratio, × ratio², and so on.
    """
    lambdas = np.minimum(lambdas, HUGE_LAMBDA)
    gap_tops = np.minimum(np.concatenate([[start], lambdas[:-1]]), largest)
    gap_bottoms = np.maximum(lambdas, SMALLEST_SHARE * largest) * LEAST_GAP
    is_wide = gap_bottoms < ratio * gap_tops
    if not is_wide.any():
        return lambdas, np.arange(len(lambdas))
    sequence = largest * ratio ** np.arange(1, np.log(gap_bottoms[-1] / largest) / np.log(ratio))
    gap_of = np.searchsorted(-gap_bottoms, -sequence).clip(max=len(lambdas) - 1)
    inserted = sequence[is_wide[gap_of] & (sequence * LEAST_GAP < gap_tops[gap_of])]
    rising = np.union1d(lambdas, inserted)
    return rising[::-1], len(rising) - 1 - np.searchsorted(rising, lambdas)
