"""A path over many columns, solved a few λ at a time on those that are likely to enter.

One product with the whole matrix then checks the batch. Its residuals lie close to the plane of the first
and the last, so the gradients at those two bound the others, and only columns that the bound does not
clear are multiplied by every residual. A batch is kept up to its first violation.
"""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.methods.kernels.loss import QUADRATIC
from regspec.methods.penalties.problem import Problem
from regspec.methods.penalties.solver import ENDLESS, Descent, Goal, run
from regspec.runtime import checkpoint

# With fewer blocks, or fewer numbers in the matrix, screening costs more than it saves.
LEAST_BLOCKS, LEAST_CELLS = 200, 200_000
# A batch has at most this many λ, and ends above this share of the λ before it.
BATCH, BATCH_FALL = 8, 0.6
# How many blocks at 0 join the working set: this many, and as many again as are in the model.
NEWCOMERS = 100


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
        self.per_lasso = np.divide(1, penalty.lasso, out=np.zeros(len(self.always)), where=~self.always)
        self.per_weight = np.divide(1, smooth.weights, out=np.zeros(len(smooth.y)), where=smooth.weights > 0)

    def check(self, strength: float, residual: Floats) -> _Check:
        # The intercept's entry is some other column's here, but its ratio is 0 regardless.
        pull = (residual @ self.problem.smooth.x)[self.problem.columns]
        return _Check(strength, residual, pull, self.problem.lengths(pull) * self.per_lasso)

    def working_set(self, point: Floats, last: _Check, other: _Check, target: float) -> Ints:
        """The blocks in the model, and those whose gradients, carried on to `target`, are largest."""
        score = last.ratio / last.strength
        if other.strength != last.strength:
            ahead = (target - last.strength) / (other.strength - last.strength)
            pull = last.pull + max(ahead, -2.0) * (other.pull - last.pull)
            score = np.maximum(score, self.problem.lengths(pull) * self.per_lasso / target)
        present = self.always | (self.problem.lengths(point) > 0)
        score[present] = np.inf
        count = 2 * np.count_nonzero(present) + NEWCOMERS
        if 4 * count > 3 * len(score):
            return np.arange(len(score))
        return np.flatnonzero(score >= np.partition(score, -count)[-count])

    def violations(
        self, blocks: Ints, lambdas: Floats, residuals: Floats, first: _Check, last: _Check
    ) -> tuple[int, Ints]:
        """How many of a batch's solutions are optimal, and the blocks outside `blocks` that spoil others."""
        ends = np.array([first.residual, last.residual])
        scaled = ends * self.per_weight
        (a, b), (_, c) = scaled @ ends.T
        # Any combination gives a valid bound, so a little ridge may settle the case of parallel ends.
        a, c = a * (1 + 1e-9) + 1e-100, c * (1 + 1e-9) + 1e-100
        mix = residuals @ scaled.T @ (np.array([[c, -b], [-b, a]]) / (a * c - b * b))
        rest = np.sqrt((residuals - mix @ ends) ** 2 @ self.per_weight)
        growth = (np.abs(mix) @ [first.strength, last.strength] / lambdas).max()
        bound = np.maximum(first.ratio * (growth / first.strength), last.ratio * (growth / last.strength))
        bound += (rest / lambdas).max() * self.problem.penalty.spread * self.per_lasso
        bound[blocks] = 0
        suspects = np.flatnonzero(bound > 1)
        part, _ = self.problem.restricted(suspects)
        x = self.problem.smooth.x
        few = 4 * len(part.columns) < x.shape[1]
        pulls = residuals @ x[:, part.columns] if few else (residuals @ x)[:, part.columns]
        # The margin keeps a copy of an active column, which sits on the threshold, from being a violation.
        violated = part.lengths(pulls) > (1 + 1e-9) * lambdas[:, None] * part.penalty.lasso
        spoilt = violated.any(axis=1)
        return int(spoilt.argmax()) if spoilt.any() else len(lambdas), suspects[violated.any(axis=0)]


def descent(
    problem: Problem, lambdas: Floats, goal: Goal, warm: tuple[float, Floats] | None = None
) -> Descent:
    """The solutions at falling λ. `warm` is a λ that is no smaller, and the solution there."""
    strength, point = warm or (ENDLESS, problem.cold())
    smooth, blocks = problem.smooth, len(problem.penalty.lasso)
    if smooth.family == QUADRATIC or blocks < LEAST_BLOCKS or len(problem.x.values) < LEAST_CELLS:
        trail = run(problem, lambdas, point, goal)
        return Descent(np.arange(len(point)), trail.points, trail.values)
    return _screened(problem, lambdas, goal, strength, point.copy())


def _screened(problem: Problem, lambdas: Floats, goal: Goal, strength: float, point: Floats) -> Descent:
    screen = _Screen(problem)
    part, entries = problem.restricted(np.flatnonzero(screen.always | (problem.lengths(point) > 0)))
    trail = run(part, np.array([strength]), point[entries], goal, with_residuals=True)
    point[entries] = trail.points[0]
    last = screen.check(strength, trail.residuals[0])
    last = other = _Check(
        min(strength, max(last.ratio.max(), lambdas[0])), last.residual, last.pull, last.ratio
    )
    parts: list[Descent] = []
    missed = np.empty(0, np.int64)
    while len(lambdas):
        checkpoint()
        batch = lambdas[: max(1, np.count_nonzero(lambdas[:BATCH] > BATCH_FALL * last.strength))]
        blocks = screen.working_set(point, last, other, batch[-1])
        blocks = np.union1d(blocks, missed) if len(missed) else blocks
        part, entries = problem.restricted(blocks)
        complete = len(blocks) == len(screen.always)
        batch = lambdas if complete else batch
        trail = run(part, batch, point[entries], goal, with_residuals=not complete)
        good = len(trail.lambdas)
        if not complete:
            end = screen.check(trail.lambdas[-1], trail.residuals[-1])
            good, violators = screen.violations(blocks, trail.lambdas, trail.residuals, last, end)
            missed = np.union1d(missed, violators) if len(violators) and not good else violators
            last, other = end, last
        used = np.logical_or.reduce(trail.points[:good] != 0)
        used[:1] = True
        parts.append(Descent(entries[used], trail.points[:good, used], trail.values[:good]))
        point[entries] = trail.points[min(good, len(trail.points) - 1)]
        sizes = np.count_nonzero(trail.points[:good][-1:])
        if good and (trail.values[good - 1] < goal.least_value or sizes > goal.most_size):
            break
        lambdas = lambdas[good:]
    return joined(parts)


def joined(parts: list[Descent]) -> Descent:
    entries = np.unique(np.concatenate([part.entries for part in parts]))
    values = np.concatenate([part.values for part in parts])
    points, at = np.zeros((len(values), len(entries))), 0
    for part in parts:
        points[at : at + len(part.values), np.searchsorted(entries, part.entries)] = part.points
        at += len(part.values)
    return Descent(entries, points, values)
