"""Runs the path kernel on every column of a problem."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.errors import DataError
from regspec.problem.families import GAUSSIAN
from regspec.runtime.jobs import checkpoint
from regspec.solvers.descent.problem import Problem, as_columns, quadratic
from regspec.solvers.kernels.active_set import JITTER, TALLY, ActiveSet
from regspec.solvers.kernels.descent import PAUSED, STUCK, Limits, Trail, descend
from regspec.solvers.kernels.loss import QUADRATIC, Loss
from regspec.solvers.kernels.newton_step import Memory
from regspec.solvers.kernels.optimality import Bearing, Penalty

# Stands for λ = ∞, and can still be multiplied by any weight.
ENDLESS = 1e150
# How many steps correct a factor, and how many a diagonal.
SECANTS, DIAGONAL_SECANTS = 5, 12
# The widest factor, which takes 128 MB. A larger active set uses the diagonal, unless G is already held.
WIDEST_FACTOR = 4000
# Each column of a sparse Hessian takes a whole pass. So in a design of more than SPARSE_WIDTH columns, the
# diagonal is preferred for an active set of more than SPARSE_FACTOR.
SPARSE_WIDTH, SPARSE_FACTOR = 500, 100
# A factor of whole terms ages quickly as their lengths change, so the diagonal is preferred beyond this size.
GROUPED_FACTOR = 500
# Unpenalised columns can separate a training set, which leaves the loss flat along them. Steps stay short
# by taking their curvature to be at least this share of their squares. The optimum is unchanged.
DAMPING = 1e-7
# Rows are copied for a matrix product in blocks of this many numbers, or this many rows if that is more.
BLOCK_CELLS, BLOCK_ROWS = 2**15, 256


@dataclass(frozen=True)
class Goal:
    """How closely to solve, and when to end a path early."""

    tolerance: float
    promised: float = 0.0  # a looser tolerance that will do where convergence is slow
    least_value: float = -np.inf  # of the loss
    most_size: int = 2**62


class _Costs(NamedTuple):
    one_pass: float  # see `Limits`
    cross: float
    room: int  # for a factor
    preferred: int  # the largest active set for which a factor is expected to beat the diagonal


def _costs(problem: Problem, guessed: bool) -> _Costs:
    smooth, count = problem.smooth, len(problem.columns)
    height, room = len(smooth.y), min(count, WIDEST_FACTOR)
    most = GROUPED_FACTOR if len(problem.penalty.lasso) < count else count
    if not isinstance(smooth.x, np.ndarray):
        one_pass = 6.0 * np.diff(problem.x.starts)[problem.columns].sum() + 20 * height
        cross = 2.0 if smooth.family == QUADRATIC else one_pass / max(count, 1)
        most = most if smooth.x.shape[1] <= SPARSE_WIDTH else SPARSE_FACTOR
        return _Costs(one_pass, cross, room, min(most, room))
    if smooth.family == QUADRATIC:
        return _Costs(0.5 * count * height, 2.0, count, min(most, count))
    preferred = 0 if guessed else max(3 * height, 500)
    room = min(room, 3 * preferred or height)
    # A matrix product does about three multiplications in the time that a gradient does one.
    return _Costs(height * (1.5 * count + 20), height / 3, room, min(preferred, most, room))


def _loss(problem: Problem, room: int) -> Loss:
    smooth, height = problem.smooth, len(problem.smooth.y)
    cells = max(BLOCK_CELLS, min(BLOCK_ROWS, height) * room)
    block = np.empty(cells if smooth.family != QUADRATIC and isinstance(smooth.x, np.ndarray) else 0)
    data = smooth.family, problem.x, problem.columns, smooth.y, smooth.weights, smooth.offset
    return Loss(*data, np.zeros((4, height)), block)


def _active_set(problem: Problem, costs: _Costs) -> ActiveSet:
    starts, count, blocks = problem.penalty.starts, len(problem.columns), len(problem.penalty.lasso)
    tally = np.array([(0, 1, costs.preferred, 0, 0, 0, 0.0, JITTER)], TALLY)
    owner = np.arange(count) if blocks == count else np.repeat(np.arange(blocks), np.diff(starts))
    # An odd stride keeps a column's elements from competing for the same lines of the cache.
    upper = np.empty((costs.room, costs.room | 1))
    state, members, columns = np.zeros(blocks, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    damping, penalty = np.zeros(blocks), problem.penalty
    if problem.smooth.family not in (QUADRATIC, GAUSSIAN.code):
        damping = DAMPING * penalty.gain * penalty.spread**2 * (penalty.lasso == 0)
    floats = damping, np.zeros(blocks), np.zeros(blocks), np.zeros(count + 1)
    return ActiveSet(tally, state, members, columns, owner, upper, *floats, np.empty(1, np.int32))


def run(problem: Problem, lambdas: Floats, start: Floats, goal: Goal, with_residuals: bool = False) -> Trail:
    """The solutions at falling λ. `start` is a point, or a row for each λ that holds a close guess."""
    smooth, penalty, guessed = problem.smooth, problem.penalty, start.ndim == 2
    count, height, costs = len(problem.columns), len(smooth.y), _costs(problem, guessed)
    # The lasso for least squares has an exact factor and a path made of straight lines.
    linear = (
        smooth.family in (QUADRATIC, GAUSSIAN.code)
        and len(penalty.lasso) == count
        and not penalty.ridge.any()
    )
    depth = DIAGONAL_SECANTS if costs.preferred < min(count, height) else 0 if linear else SECANTS
    steps, responses = np.empty((depth, count)), np.empty((depth, count))
    memory = Memory(steps, responses, np.zeros((2 * depth + 4, count)), np.empty((depth, 2)))
    points = start if guessed else np.empty((len(lambdas), count))
    residuals = np.empty((len(lambdas) if with_residuals else 0, height))
    pulls = np.empty((0 if guessed else 2 if linear else 3, count))
    trail = Trail(np.array(lambdas, float), points, np.empty(len(lambdas)), residuals, pulls)
    vectors = np.zeros((8, count))
    vectors[0] = start[0] if guessed else start
    tolerances = goal.tolerance, max(goal.tolerance, goal.promised)
    limits = Limits(*tolerances, goal.least_value, goal.most_size, costs.one_pass, costs.cross)
    loss, active, bearing = _loss(problem, costs.room), _active_set(problem, costs), Bearing(*vectors[4:])
    while (outcome := descend(loss, penalty, limits, trail, vectors, bearing, active, memory)) == PAUSED:
        checkpoint()
    done = active.tally["done"][0]
    if outcome == STUCK:
        raise DataError(
            f"The penalised fit did not converge at lambda = {lambdas[done]:.6g}. "
            "The columns may be too nearly dependent for so small a penalty: try a larger lambda."
        )
    return Trail(trail.lambdas[:done], points[:done], trail.values[:done], residuals[:done], pulls)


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
