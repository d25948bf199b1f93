"""A path over many columns, solved a few λ at a time on those that are likely to enter.

One product with the whole matrix then checks the batch. Its residuals lie close to the plane of the first
and the last, so the gradients at those two bound the others, and only columns that the bound does not
clear are multiplied by every residual. A batch is kept up to its first violation.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.runtime.jobs import checkpoint
from regspec.solvers.descent.dual import Dual
from regspec.solvers.descent.problem import Points, Problem, points_of
from regspec.solvers.descent.solver import ENDLESS, Goal, run
from regspec.solvers.kernels.descent import Trail
from regspec.solvers.kernels.loss import QUADRATIC

# With fewer blocks, or fewer numbers in the matrix, screening costs more than it saves.
LEAST_BLOCKS, LEAST_CELLS = 200, 50_000
# A batch has at most this many λ, and ends above this share of the λ before it.
BATCH, BATCH_FALL = 8, 0.6
# How many blocks at 0 join the working set: this many, and this share of those in the model.
NEWCOMERS, GROWTH = 120, 0.25
# Guesses in single precision cannot meet a tolerance below this.
LEAST_GUESSED_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class _Check:
    """The gradient over all columns at one λ."""

    strength: float
    residual: Floats
    pull: Floats
    ratio: Floats  # by block: the λ at which this gradient would just fail to move it from 0


class _Screen:
    def __init__(self, problem: Problem) -> None:
        smooth, penalty = problem.smooth, problem.penalty
        self.problem, self.always = problem, penalty.lasso == 0
        self.x = smooth.x if smooth.coarse is None else smooth.coarse
        self.per_lasso = np.divide(1, penalty.lasso, out=np.zeros(len(self.always)), where=~self.always)
        # By Cauchy and Schwarz, how far a block's ratio can move for each unit of norm in the residuals.
        self.sway = penalty.spread * self.per_lasso
        # The same for rounding, which goes by the size of a column's values: about 1 if not more.
        sizes = np.maximum(penalty.spread, smooth.weights.sum() ** 0.5)
        self.blur = np.finfo(self.x.dtype).eps * (4 + len(smooth.y) ** 0.5) * sizes * self.per_lasso

    def _norms(self, residuals: Floats) -> Floats:
        return np.sqrt(residuals**2 @ self.problem.smooth.per_weight)

    def _pulls(self, residuals: Floats, x: Matrix) -> Floats:
        # Dividing by the level keeps a response in any unit within the range of single precision.
        level = np.float64(self.problem.penalty.level)
        return (residuals / level).astype(x.dtype) @ x * level

    def check(self, strength: float, residual: Floats) -> _Check:
        # The intercept's entry is some other column's here, but its ratio is 0 regardless.
        pull = self._pulls(residual, self.x)[self.problem.columns]
        return _Check(strength, residual, pull, self.problem.lengths(pull) * self.per_lasso)

    def present(self, point: Floats) -> Ints:
        return np.flatnonzero(self.always | (self.problem.lengths(point) > 0))

    def working_set(self, needed: Ints, last: _Check, other: _Check, target: float) -> Ints:
        """The blocks that are needed, and those whose gradients, carried on to `target`, are largest."""
        count = int((1 + GROWTH) * len(needed)) + NEWCOMERS
        if 4 * count > 3 * len(self.always):
            return np.arange(len(self.always))
        score = last.ratio * (target / last.strength)
        if other.strength != last.strength:
            ahead = max((target - last.strength) / (other.strength - last.strength), -2.0)
            score = np.maximum(
                score, self.problem.lengths(last.pull + ahead * (other.pull - last.pull)) * self.per_lasso
            )
        score[needed] = np.inf
        return np.flatnonzero(score >= np.partition(score, -count)[-count])

    def violations(self, blocks: Ints, trail: Trail, first: _Check, last: _Check) -> tuple[int, Ints]:
        """How many of a batch's solutions are optimal, and the blocks outside `blocks` that spoil others."""
        lambdas, residuals, level = trail.lambdas, trail.residuals, self.problem.penalty.level
        ends = np.array([first.residual, last.residual])
        scaled = ends * (self.problem.smooth.per_weight / level**2)
        # Any combination gives a valid bound, so a little ridge may settle the case of parallel ends.
        (a, b), (_, c) = scaled @ ends.T * [[1 + 1e-6, 1], [1, 1 + 1e-6]] + 1e-100 * np.eye(2)
        mix = residuals @ scaled.T @ (np.array([[c, -b], [-b, a]]) / (a * c - b * b))
        growth = (np.abs(mix) @ [first.strength, last.strength] / lambdas).max()
        blur = max(1, growth) * (self._norms(ends) / [first.strength, last.strength]).max() * self.blur
        bound = np.maximum(first.ratio * (growth / first.strength), last.ratio * (growth / last.strength))
        bound += (self._norms(residuals - mix @ ends) / lambdas).max() * self.sway + blur
        bound[blocks] = 0
        suspects = np.flatnonzero(bound > 1)
        part, _ = self.problem.restricted(suspects)
        if 4 * len(part.columns) < self.x.shape[1]:
            pulls = self._pulls(residuals, self.x.T[part.columns].T)
        else:
            pulls = self._pulls(residuals, self.x)[:, part.columns]
        violated = part.lengths(pulls) * self.per_lasso[suspects] > lambdas[:, None] * (1 - blur[suspects])
        spoilt = violated.any(axis=1)
        return int(spoilt.argmax()) if spoilt.any() else len(lambdas), suspects[violated.any(axis=0)]


def descent(
    problem: Problem, lambdas: Floats, goal: Goal, warm: tuple[float, Floats] | None
) -> tuple[Points, Floats]:
    """The solutions at falling λ, and their losses. `warm` is a λ that is no smaller, and its solution."""
    strength, point = warm or (ENDLESS, problem.cold())
    smooth, blocks = problem.smooth, len(problem.penalty.lasso)
    if smooth.family == QUADRATIC or blocks < LEAST_BLOCKS or len(problem.x.values) < LEAST_CELLS:
        trail = run(problem, lambdas, point, goal)
        return points_of(np.arange(len(point)), trail.points), trail.values
    points, values = zip(*_batches(problem, lambdas, goal, strength, point.copy()), strict=True)
    return Points.stacked(points), np.concatenate(values)


def _batches(
    problem: Problem, lambdas: Floats, goal: Goal, strength: float, point: Floats
) -> Iterator[tuple[Points, Floats]]:
    screen, dual = _Screen(problem), _dual(problem, goal)
    part, entries = problem.restricted(screen.present(point))
    trail = run(part, np.array([strength]), point[entries], goal, with_residuals=True)
    point[entries] = trail.points[0]
    last = screen.check(strength, trail.residuals[0])
    last = other = replace(last, strength=min(strength, max(last.ratio.max(), lambdas[0])))
    missed = np.empty(0, np.int64)
    while len(lambdas):
        checkpoint()
        batch = lambdas[: max(1, np.count_nonzero(lambdas[:BATCH] > BATCH_FALL * last.strength))]
        blocks = screen.working_set(np.append(screen.present(point), missed), last, other, batch[-1])
        part, entries = problem.restricted(blocks)
        complete = len(blocks) == len(screen.always)
        batch = lambdas if complete and (not dual or dual.failed) else batch
        guesses = dual.guesses(part, entries, batch, goal.tolerance) if dual else None
        start = point[entries] if guesses is None else guesses
        trail = run(part, batch, start, goal, with_residuals=len(batch) <= BATCH)
        good = len(trail.lambdas)
        if len(trail.residuals):
            last, other = screen.check(trail.lambdas[-1], trail.residuals[-1]), last
        if not complete:
            good, violators = screen.violations(blocks, trail, other, last)
            missed = violators if good else np.append(missed, violators)
        point[entries] = trail.points[min(good, len(trail.points) - 1)]
        if good:
            points, lambdas = trail.points[:good], lambdas[good:]
            yield points_of(entries, points).take(range(good)), trail.values[:good]
            if trail.values[good - 1] < goal.least_value or np.count_nonzero(points[-1]) > goal.most_size:
                break
            if dual and len(trail.residuals):
                dual.learn(part, trail.lambdas[:good], points, trail.residuals[:good])


def _dual(problem: Problem, goal: Goal) -> Dual | None:
    coarse, penalty = problem.smooth.coarse, problem.penalty
    suits = len(penalty.lasso) == len(problem.columns) and penalty.ridge.any()
    return (
        Dual(problem, coarse)
        if coarse is not None and suits and goal.tolerance >= LEAST_GUESSED_TOLERANCE
        else None
    )
