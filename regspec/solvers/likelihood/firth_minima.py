"""This minimises Firth's objective, deviance − log det(information), from many starts at once.

A *contrast* is a linear combination of the parameters θ. There are three kinds of problem:

- the fit: the least value, with no constraint;
- a test: the least value at which some contrasts are 0;
- a limit: the greatest value of one contrast at which the objective is at most a given *height*.

All are solved by Newton steps on a Lagrangian, as Venzon and Moolgavkar (1988) do for limits. The penalty's
second derivatives are costly, so they are learnt from the last few steps, as in L-BFGS (Nocedal, 1980):
without them, fits of a few separated rows fail to converge. Steps are worked out for all the problems
together, and `regspec.newton` accepts or refuses each.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.newton import Objective, Point, Step, minimise_together
from regspec.runtime.jobs import checkpoint
from regspec.solvers.likelihood.firth_deviance import BlockInformation, FirthDerivatives, FirthDeviance

# Below this, a decrement that is no smaller than the last is rounding error.
ROUNDING_DECREMENT = 1e-12
# No step changes η by more than this plus η's own size.
LONGEST_ETA_STEP = 3.0
# A last step takes less than this share of that, and changes the objective by less than this. Where the
# information all but vanishes, a step that is short in standard errors can be a long way.
LAST_STEP_SHARE = 1e-3
# A contrast of this many standard errors meets a test's constraint.
NEARLY_ZERO = 1e-6
# A limit's point that is this far above its height only descends: the fall it promises may be an illusion.
FAR_ABOVE = 4.0
# The penalty's curvature is learnt from this many of the last steps.
MEMORY = 4
# The objective is not convex everywhere, so what is learnt may cancel only this share of the information.
MOST_CANCELLED = 0.9


class Minima(NamedTuple):
    """Each field has an entry for each problem."""

    theta: Floats
    value: Floats  # of the objective; infinite where the problem was not solved
    leverage: Floats  # the greatest of any row there; 1 where the solution is in doubt


def minima(
    objective: FirthDeviance, starts: Floats, contrasts: Floats, heights: Floats, tolerance: float
) -> Minima:
    """Solve one problem for each row of `starts`, to a Newton decrement of `tolerance`.

    `contrasts` is problems by contrasts by parameters. A problem is a limit if its height is a number, and
    otherwise a test or, with no contrast, a fit. A solution is local: other starts may find a better one.
    """
    batch = _Batch(objective, contrasts, heights, dict.fromkeys(range(len(starts))))
    problems = [_Problem(batch, position, tolerance=tolerance) for position in range(len(starts))]
    with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is refused
        ends = minimise_together(problems, starts, batch.points)
    found = Minima(starts.copy(), np.full(len(starts), np.inf), np.ones(len(starts)))
    for position, end in enumerate(ends):
        point = end.point
        if end.converged:
            found.theta[position] = end.theta
            found.value[position] = point.value - point.information.fall
            found.leverage[position] = point.information.leverage
        elif contrasts.shape[1] and np.isnan(heights[position]):
            # A test can stall where η is out of range. If it meets its constraint, its value still counts.
            violation = np.abs(contrasts[position] @ point.theta).max()
            if violation < NEARLY_ZERO:
                found.theta[position] = point.theta
                found.value[position] = point.value
    return found


class _Proposal(NamedTuple):
    """A point carries this in place of its information: the step from it, and what led there."""

    step: Step
    decrement: float
    fall: float  # in the objective itself, by its quadratic model
    length: float  # as a multiple of the longest step allowed
    leverage: float
    # θ and the penalty's score, at this point and then at each of the MEMORY points before it.
    history: Floats


@dataclass(frozen=True, eq=False)
class _Batch:
    """A batch is some problems that are evaluated together."""

    objective: FirthDeviance
    contrasts: Floats
    heights: Floats
    # By problem: the history of the point that it is stepping from, or None if there is nothing to learn.
    histories: dict[int, Floats | None]

    def points(self, positions: list[int], theta: Floats) -> list[Point]:
        """Evaluate these problems at their rows of θ, and work out the step from each."""
        checkpoint()
        here = self.objective.at(theta)
        # A history starts as copies of its first point, and a step of length 0 teaches nothing.
        latest = np.stack([theta, here.penalty_score], axis=1)
        histories = np.repeat(latest[:, None], MEMORY + 1, axis=1)
        for history, position in zip(histories, positions, strict=True):
            if (earlier := self.histories[position]) is not None:
                history[1:] = earlier[:-1]

        contrasts = self.contrasts[positions]
        sides = np.concatenate([here.score[:, None], contrasts], axis=1)
        solved = _solve_with_secants(here.information, sides, histories)
        multipliers = _multipliers(here, theta, contrasts, self.heights[positions], solved)
        change = solved[:, 0] + (multipliers @ solved[:, 1:])[:, 0]

        # The Lagrangian is the objective less 2 multipliers · contrasts · θ.
        gain = np.vecdot((multipliers @ contrasts)[:, 0], change)
        slope = np.vecdot(here.score, change)
        length = self.objective.eta_size(change) / (LONGEST_ETA_STEP + self.objective.eta_size(theta))
        steps = map(Step, change, (-2 * gain).tolist())
        decrements = (slope + gain).tolist()
        falls = (slope - gain).tolist()
        leverages = here.leverage.tolist()
        proposals = map(_Proposal, steps, decrements, falls, length.tolist(), leverages, histories)
        return list(map(Point, theta, here.value.tolist(), here.score, proposals))


@dataclass(frozen=True, eq=False)
class _Problem(Objective):
    """It shows one problem of a batch to the Newton loop. The batch has already worked out each step."""

    batch: _Batch
    position: int

    def at(self, theta: Floats) -> Point:
        return self.batch.points([self.position], theta[None])[0]

    def step(self, here: Point, damping: float) -> Step:
        proposal: _Proposal = here.information
        has_failed = damping >= 1
        # Secants that led to a failed step would mislead again.
        self.batch.histories[self.position] = None if has_failed else proposal.history
        if not damping:
            return proposal.step
        return Step(proposal.step.change / (1 + damping), proposal.step.penalty_rise / (1 + damping))

    def share_to_take(self, here: Point, change: Floats) -> float:
        return 1 / max(here.information.length, 1.0)

    def is_converged(self, here: Point, change: Floats, decrement: float, last_decrement: float) -> bool:
        proposal: _Proposal = here.information
        size = abs(proposal.decrement)
        small = size < self.tolerance or (size < ROUNDING_DECREMENT and decrement >= last_decrement)
        return small and proposal.length < LAST_STEP_SHARE and abs(proposal.fall) < LAST_STEP_SHARE


def _multipliers(
    here: FirthDerivatives, theta: Floats, contrasts: Floats, heights: Floats, solved: Floats
) -> Floats:
    """Return each problem's Lagrange multipliers as a row: those that solve its quadratic model.

    `solved` has the inverse Hessian times the score, which is the free step, and then times each contrast.
    """
    free_step = solved[:, 0]
    values = np.vecdot(contrasts, (theta + free_step)[:, None])
    variances = contrasts @ solved[:, 1:].mT
    if contrasts.shape[1] != 1:
        return -np.linalg.solve(variances, values[..., None]).mT
    variance = np.abs(variances[:, 0]) + 1e-300
    for_test = -values / variance
    # A limit climbs from the free minimum, along its contrast, until the model reaches the height.
    below = heights - here.value
    room = np.where(below < -FAR_ABOVE, 0, np.maximum(below + np.vecdot(free_step, here.score), 0))
    for_limit = np.sqrt(room[:, None] / variance)
    return np.where(np.isnan(heights)[:, None], for_test, for_limit)[:, None]


def _solve_with_secants(information: BlockInformation, sides: Floats, histories: Floats) -> Floats:
    """Return each point's inverse Hessian times its `sides`, by the two-loop recursion of L-BFGS.

    Along a past step, the Hessian is taken to be today's information plus the change that the step made in
    the penalty's gradient.
    """
    differences = histories[:, :-1] - histories[:, 1:]
    differences = differences[:, differences.any(axis=(0, 2, 3))]
    steps = differences[:, :, 0]
    from_penalty = -differences[:, :, 1]
    from_deviance = information.times(steps)
    deviance_curvature = np.vecdot(from_deviance, steps)
    penalty_curvature = np.vecdot(from_penalty, steps)
    # Where the penalty's curvature would cancel too much of the deviance's, only a share of it is trusted.
    cancelled = np.maximum(-penalty_curvature, 1e-300 + np.abs(deviance_curvature) / 2)
    trust = np.minimum(1, MOST_CANCELLED * deviance_curvature / cancelled)
    gradient_changes = from_deviance + trust[..., None] * from_penalty
    curvature = np.where(deviance_curvature > 0, deviance_curvature + trust * penalty_curvature, np.inf)
    scaled_steps = steps / curvature[..., None]

    alphas = []
    for age in range(steps.shape[1]):
        alphas.append(sides @ scaled_steps[:, age, :, None])
        sides = sides - alphas[age] * gradient_changes[:, age, None]
    solved = information.solve(sides)
    for age in reversed(range(steps.shape[1])):
        beta = solved @ gradient_changes[:, age, :, None]
        solved += alphas[age] * steps[:, age, None] - beta * scaled_steps[:, age, None]
    return solved
