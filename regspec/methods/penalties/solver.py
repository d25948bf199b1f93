"""Runs the path kernel on every column of a problem."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.errors import DataError
from regspec.methods.kernels.active_set import JITTER, TALLY, ActiveSet
from regspec.methods.kernels.descent import PAUSED, STUCK, Limits, Trail, descend
from regspec.methods.kernels.loss import QUADRATIC, Loss
from regspec.methods.kernels.newton_step import Memory
from regspec.methods.kernels.optimality import Bearing, Penalty
from regspec.methods.penalties.problem import Problem, as_columns, quadratic
from regspec.problem.families import GAUSSIAN
from regspec.runtime import checkpoint

# Stands for λ = ∞, and can still be multiplied by any weight.
ENDLESS = 1e150
# How many steps correct the Hessian.
SECANTS, DIAGONAL_SECANTS = 5, 12
# The widest factor, which takes 128 MB. A larger active set uses the diagonal, unless G is already held.
WIDEST_FACTOR = 4000
# Each column of a sparse Hessian takes a whole pass, so the diagonal is preferred beyond this size.
SPARSE_FACTOR = 100
# Rows are copied for a matrix product in blocks of this many numbers, or this many rows if that is more.
BLOCK_CELLS, BLOCK_ROWS = 2**15, 256


@dataclass(frozen=True)
class Goal:
    """How closely to solve, and when to end a path early."""

    tolerance: float
    promised: float = 0.0  # a looser tolerance that will do where convergence is slow
    least_value: float = -np.inf  # of the loss
    most_size: int = 2**62


def _limits(problem: Problem, goal: Goal) -> tuple[Limits, int, int]:
    """What the kernel needs to know of costs; the room for a factor; and the largest that is preferred."""
    smooth, count = problem.smooth, len(problem.columns)
    height, room = len(smooth.y), min(count, WIDEST_FACTOR)
    if not isinstance(smooth.x, np.ndarray):
        stored = float(np.diff(problem.x.starts)[problem.columns].sum())
        whole_pass = 6 * stored + 20 * height
        cross, preferred = (2.0 if smooth.family == QUADRATIC else whole_pass / max(count, 1)), SPARSE_FACTOR
    elif smooth.family == QUADRATIC:
        whole_pass, cross, room, preferred = 0.5 * count * height, 2.0, count, count
    else:
        # A matrix product does about three multiplications in the time that a gradient does one.
        whole_pass, cross, preferred = height * (1.5 * count + 20), height / 3, max(3 * height, 500)
        room = min(room, 3 * preferred)
    limits = Limits(
        goal.tolerance,
        max(goal.tolerance, goal.promised),
        goal.least_value,
        goal.most_size,
        float(whole_pass),
        cross,
    )
    return limits, room, min(preferred, room)


def run(problem: Problem, lambdas: Floats, start: Floats, goal: Goal, with_residuals: bool = False) -> Trail:
    """The solutions at falling λ. `start` is a point, or a row for each λ that holds a close guess."""
    smooth, penalty = problem.smooth, problem.penalty
    count, blocks, height = len(problem.columns), len(penalty.lasso), len(smooth.y)
    limits, room, preferred = _limits(problem, goal)
    guessed = start.ndim == 2
    if guessed:
        room, preferred = min(room, height), 0
    # The lasso for least squares has an exact factor and a path made of straight lines.
    linear = smooth.family in (QUADRATIC, GAUSSIAN.code) and blocks == count and not penalty.ridge.any()
    depth = DIAGONAL_SECANTS if preferred < min(count, height) or guessed else 0 if linear else SECANTS
    cells = 0 if smooth.family == QUADRATIC else max(BLOCK_CELLS, min(BLOCK_ROWS, height) * room)
    scratch, block = np.zeros((4, height)), np.empty(cells)
    loss = Loss(
        smooth.family, problem.x, problem.columns, smooth.y, smooth.weights, smooth.offset, scratch, block
    )
    floats, ints = np.zeros((17 + 4 * depth, count)), np.zeros((3, count), np.int64)
    floats[0] = start[0] if guessed else start
    bearing = Bearing(floats[4], floats[5], floats[6], floats[7])
    memory = Memory(
        floats[13 : 13 + depth],
        floats[13 + depth : 13 + 2 * depth],
        floats[13 + 2 * depth :],
        np.empty((depth, 2)),
    )
    tally = np.array([(0, 1, preferred, 0, 0, 0, 0.0, JITTER)], TALLY)
    owner = np.arange(count) if blocks == count else np.repeat(np.arange(blocks), np.diff(penalty.starts))
    # An odd stride keeps a column's elements from competing for the same lines of the cache.
    upper, info = np.empty((room, room | 1)), np.empty(1, np.int32)
    bent = np.zeros(blocks)
    active = ActiveSet(
        tally, ints[0, :blocks], ints[1], ints[2], owner, upper, floats[8], bent, floats[9], info
    )
    points, residuals = (
        start if guessed else np.empty((len(lambdas), count)),
        np.empty((len(lambdas) * with_residuals, height)),
    )
    trail = Trail(
        np.array(lambdas, float),
        points,
        np.empty(len(lambdas)),
        residuals,
        floats[10 : 10 if guessed else 13 - linear],
    )
    while (outcome := descend(loss, penalty, limits, trail, floats, bearing, active, memory)) == PAUSED:
        checkpoint()
    done = tally.item()[4]
    if outcome == STUCK:
        raise DataError(
            f"The penalised fit did not converge at lambda = {lambdas[done]:.6g}. "
            "The columns may be too nearly dependent for so small a penalty: try a larger lambda."
        )
    return Trail(trail.lambdas[:done], points[:done], trail.values[:done], residuals[:done], trail.pulls)


def minimise_quadratic(
    gram: Floats, linear: Floats, lasso: Floats, ridge: Floats, start: Floats, tolerance: float
) -> Floats:
    """Minimise b′ gram b / 2 − linear′b + Σ (lasso |b| + ridge b² / 2), from `start`.

    For a proximal Newton step from b₀, `linear` is gram b₀ less the gradient. The diagonal must be positive.
    `tolerance` bounds each violation as a share of the penalty's weights.
    """
    spread = np.sqrt(gram.diagonal())
    smooth = quadratic(gram.T, np.array(linear, float), spread)
    weights = (lasso + ridge / spread) / spread
    gauge = spread * weights[weights > 0].min(initial=np.inf)
    level = float(np.abs(linear / spread).max(initial=0)) or 1.0
    penalty = Penalty(np.arange(len(start) + 1), lasso * 1.0, ridge * 1.0, gauge, spread, level, 1.0)
    problem = Problem(smooth, as_columns(smooth.x), np.arange(len(start)), penalty)
    return run(problem, np.ones(1), start, Goal(tolerance)).points[0]
