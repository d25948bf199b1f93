"""This is Newton's method with step control: the one loop that every fit in Python uses.

An objective is on the scale of a deviance, −2 log L. Its score is −½ its gradient and its information is
½ its Hessian, so a Newton step solves information · step = score. The Newton decrement, score · step, is
the fall that the step promises (Boyd and Vandenberghe, 2004, §9.5).

For a plain smooth function, call `minimise(Smooth(function), start)`. To bring constraints, a penalty or a
quicker way to solve for the step, subclass `Objective` and override `step`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Floats

# Cross-products are uncertain by this share of their diagonal, so that much is added before factorising.
DIAGONAL_NOISE = 1e-14
# Two values of an objective that are closer than this share of their size may differ by rounding alone.
VALUE_NOISE = 1e-7
# A damped step that promises less than this cannot show a fall, so the iteration gives up.
STALLED_DECREMENT = 1e-9
# Damping is multiplied by the first of these after a step that fails, and by the second after a success.
MORE_DAMPING = 4.0
LESS_DAMPING = 0.1


class Point(NamedTuple):
    """A point is an objective's value and derivatives at some parameters."""

    theta: Floats
    value: float  # NaN or infinite where it overflows, and a step to such a point is refused
    score: Floats
    information: Any  # a matrix, or whatever else the objective's own `step` works from


class Step(NamedTuple):
    """A step is a proposed change to the parameters."""

    change: Floats
    # What the change adds to a part of the objective that `Point.value` leaves out: a convex penalty with no
    # derivative, or the multipliers' term in the Lagrangian of some constraints.
    penalty_rise: float = 0.0


class Minimum(NamedTuple):
    """This says where the iteration ended."""

    point: Point  # the last that was accepted
    last_change: Floats  # the step from there, which was not taken. If it converged, that doubles the digits
    converged: bool

    @property
    def theta(self) -> Floats:
        """Return the parameters after the last step."""
        return self.point.theta + self.last_change


@dataclass(frozen=True, eq=False, kw_only=True)
class Objective(ABC):
    """An objective is a function to minimise, with its rules for stepping and stopping.

    Only `at` is required.
    """

    tolerance: float = 1e-12  # the iteration may end once the decrement is no greater than this
    change_tolerance: float = np.inf  # and no parameter would change by more than this
    negligible: float = 1e-7  # a difference in value this small may be rounding error, even near a value of 0
    most_steps: int = 200

    @abstractmethod
    def at(self, theta: Floats) -> Point:
        """Return the objective and its derivatives at these parameters."""

    def step(self, here: Point, damping: float) -> Step:
        """Return the step from a point. It is Newton's for a damping of 0, and shorter for more."""
        return Step(solve(information_factor(here.information), here.score) / (1 + damping))

    def share_to_take(self, here: Point, change: Floats) -> float:
        """Return at most 1: less where the objective is known not to be near quadratic over such a change."""
        return 1.0

    def least_damping(self, failed: Floats, decrement: float) -> float:
        """Return the damping that at least halves a step which has failed."""
        return 1.0

    def is_converged(self, here: Point, change: Floats, decrement: float, last_decrement: float) -> bool:
        """Say whether the step from a point is small enough to stop at."""
        return decrement <= self.tolerance and np.abs(change).max(initial=0) <= self.change_tolerance


@dataclass(frozen=True, eq=False)
class SmoothFunction(Objective):
    """This objective has no constraints. A function of θ gives its value, score and information."""

    function: Callable[[Floats], tuple[float, Floats, Floats]]
    # If given, a function from a change in θ to its length, as a multiple of the longest that is allowed.
    relative_length: Callable[[Floats], float] | None = None

    def at(self, theta: Floats) -> Point:
        return Point(theta, *self.function(theta))

    def share_to_take(self, here: Point, change: Floats) -> float:
        if self.relative_length is None:
            return 1.0
        return 1 / max(self.relative_length(change), 1.0)


def minimise(objective: Objective, start: Floats | Point) -> Minimum:
    """Minimise an objective from some parameters, or from a point at which it has been worked out.

    No accepted step raises the objective by more than rounding error. Failure is not an exception: the
    result says whether it converged.
    """
    iteration = _iteration(objective, start if isinstance(start, Point) else objective.at(start))
    try:
        theta = next(iteration)
        while True:
            theta = iteration.send(objective.at(theta))
    except StopIteration as end:
        minimum: Minimum = end.value
        return minimum


def minimise_together(
    objectives: Sequence[Objective], starts: Floats, at_each: Callable[[list[int], Floats], Sequence[Point]]
) -> list[Minimum]:
    """Minimise several objectives, each from its row of `starts`, where evaluating them together is cheaper.

    `at_each` takes the place of their `at`. It is given the positions of the objectives that have not
    finished and a row of parameters for each, and returns their points.
    """
    if not objectives:
        return []
    firsts = at_each(list(range(len(objectives))), starts)
    iterations = [_iteration(*pair) for pair in zip(objectives, firsts, strict=True)]
    replies: dict[int, Any] = dict.fromkeys(range(len(objectives)))  # a generator is started by sending None
    minima: dict[int, Minimum] = {}
    while True:
        wanted = {}
        for position, reply in replies.items():
            try:
                wanted[position] = iterations[position].send(reply)
            except StopIteration as end:
                minima[position] = end.value
        if not wanted:
            return [minima[position] for position in range(len(objectives))]
        points = at_each(list(wanted), np.array(list(wanted.values())))
        replies = dict(zip(wanted, points, strict=True))


def _iteration(objective: Objective, here: Point) -> Generator[Floats, Point, Minimum]:
    """Run the loop. It yields the parameters at which it wants the objective, and is sent the point there."""
    damping = 0.0
    last_decrement = np.inf
    for _ in range(objective.most_steps if math.isfinite(here.value) else 0):
        # 1. Propose a step.
        step = objective.step(here, damping)
        decrement = _decrement(here, step)
        if not math.isfinite(decrement):
            break

        # 2. Stop if it is small, unless only the damping has made it so.
        if objective.is_converged(here, step.change, decrement, last_decrement):
            if not damping:
                return Minimum(here, step.change, True)
            whole_step = objective.step(here, 0.0)
            if _decrement(here, whole_step) <= max(objective.negligible, 2 * objective.tolerance):
                return Minimum(here, whole_step.change, True)
            if decrement < STALLED_DECREMENT:
                break
        last_decrement = decrement

        # 3. Take the step if it lowers the objective. Otherwise damp the next one more.
        if (share := objective.share_to_take(here, step.change)) < 1:
            step = Step(share * step.change, share * step.penalty_rise)
            decrement *= share
        there = yield here.theta + step.change
        if _has_fallen(objective, here, there, step):
            here = there
            damping *= LESS_DAMPING
        else:
            damping = max(MORE_DAMPING * damping, objective.least_damping(step.change, decrement))
    return Minimum(here, np.zeros_like(here.theta), False)


def _decrement(point: Point, step: Step) -> float:
    """Return −½ the slope of the whole objective at a point, along a step."""
    return float(point.score @ step.change) - step.penalty_rise / 2


def _has_fallen(objective: Objective, here: Point, there: Point, step: Step) -> bool:
    """Say whether the step from one point to another has lowered the objective."""
    rise = there.value + step.penalty_rise - here.value
    if rise < 0:
        return True
    # Rounding can hide a small fall. The slope still shows it, if the step ends short of the lowest point.
    within_rounding = rise < objective.negligible + VALUE_NOISE * abs(here.value)
    return within_rounding and _decrement(there, step) > -_decrement(here, step) / 100


def information_factor(information: Floats, usual: Floats | float = 1.0) -> Floats:
    """Return an upper triangular R with R′R = the information, plus the least diagonal that allows one.

    `usual` is the ordinary size of each diagonal entry, which sets the shift where an entry has vanished.
    """
    size = len(information)
    if not size:
        return information
    shift = DIAGONAL_NOISE * (np.abs(information.diagonal()) + DIAGONAL_NOISE * usual) + 1e-300
    # Each failure multiplies the shift by 100, so 20 tries reach far beyond the diagonal itself.
    for _ in range(20):
        shifted = information.copy()
        shifted.flat[:: size + 1] += shift
        r, failed = lapack.dpotrf(shifted.T, overwrite_a=True)
        if not failed:
            return r
        shift = 100 * shift + DIAGONAL_NOISE * usual / 10
    return np.diag(np.sqrt(shift))


def solve(r: Floats, vector: Floats) -> Floats:
    """Return (R′R)⁻¹ vector, for an upper triangular R."""
    return lapack.dpotrs(r, vector)[0] if len(r) else vector
