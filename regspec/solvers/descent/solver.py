"""Runs the path kernel, and gives it room as its working set grows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.runtime.jobs import checkpoint
from regspec.solvers.descent.dual import dual_stepper
from regspec.solvers.descent.problem import Points, Problem, points_of
from regspec.solvers.descent.workspace import (
    carried_over,
    gram_oracle,
    release,
    row_oracle,
    screen_for,
    tactics_for,
    with_room_to_factor,
    working_set,
)
from regspec.solvers.kernels.cost_model import PATIENT_ROUNDS
from regspec.solvers.kernels.descent import FINISHED, STEP_WANTED, STUCK, Course, descend
from regspec.solvers.kernels.row_oracle import ETA, OFFSET, RESIDUAL, RowOracle
from regspec.solvers.kernels.working_set import BASE, ENTRY, LASSO, OWNER, POINT, WorkingSet, enrol

# Stands for λ = ∞, and can still be multiplied by any weight.
ENDLESS = 1e150
# With fewer blocks, or fewer numbers in the matrix, screening costs more than it saves.
LEAST_BLOCKS, LEAST_CELLS = 150, 20_000
# A working set has room for this multiple of its coefficients, and so many more.
GROWTH, SPARE_SLOTS = 1.25, 300
# The strong rule's bar is λ times this power of the grid's next fall, and no lower than this share of λ.
STRONG_POWER, LOWEST_BAR = 1.5, 0.8
# An unpenalised η that is slow to settle, with a standard deviation above this, has no finite limit.
WIDEST_SPREAD = 30.0
# After this many iterations at one λ, so wide a range will do: only some rows are separated.
CRAWLING_ROUNDS = 2000


@dataclass(frozen=True)
class Goal:
    """How closely to solve, and when to end a path early."""

    tolerance: float
    promised: float = 0.0  # a looser tolerance that will do where convergence is slow
    least_value: float = -np.inf  # of the loss
    most_size: int = 2**62  # in coefficients that are not 0, intercepts included


class Descent(NamedTuple):
    """Solutions at falling λ."""

    points: Points
    values: Floats  # the loss; NaN where the point is on its way to infinity
    residual: Floats | None  # at the last, as equations by rows, if the loss is over rows


def descent(
    problem: Problem, lambdas: Floats, goal: Goal, start: Floats, only: Ints | None = None
) -> Descent:
    """From the point `start`. Given `only`, all other blocks, which must be single, are held at 0."""
    smooth, table, lambdas = problem.smooth, problem.blocks.table, np.array(lambdas, float)
    count, bars = problem.count if only is None else len(only), lambdas
    tactics, gram, rows = tactics_for(problem, count), None, None
    screen: Any = None
    screened = only is None and smooth.loss is not None and table.shape[1] >= LEAST_BLOCKS
    screened = screened and len(smooth.columns.values) >= LEAST_CELLS
    if smooth.loss:
        rows, screen = row_oracle(problem), screen_for(problem, screened)
    else:
        gram = gram_oracle(smooth)
    if screen and screened:
        only = np.flatnonzero((table[LASSO] == 0) | (problem.lengths(start) > 0))
        screen.sway[only], count = 0, _capacity(problem, int(np.diff(problem.blocks.starts)[only].sum()))
        bars = lambdas * np.maximum(np.append(lambdas[1:] / lambdas[:-1], 1) ** STRONG_POWER, LOWEST_BAR)
    work = working_set(problem, tactics, count)
    enrol(work, problem.blocks, np.arange(table.shape[1]) if only is None else only)
    entries = _entries(work)
    work.vectors[POINT, : len(entries)] = start[entries]
    limits = goal.tolerance, max(goal.tolerance, goal.promised), problem.least_gauge, goal.least_value
    answers = np.zeros((len(lambdas), count)), np.empty(len(lambdas))
    course = Course(lambdas, bars, *answers, *limits, goal.most_size, tactics.order, tactics.depth)
    pieces, stored, step = list[Points](), 0, None
    while (outcome := descend(work, course, tactics.costs, gram, rows, screen)) != FINISHED:
        checkpoint()
        done, wanted = int(work.tally[0]["done"]), int(work.tally[0]["wanted"])
        if rows and _diverges(problem, rows, work, outcome == STUCK):
            accepted = BASE if work.tally[0]["has_base"] else POINT
            course.points[done:], course.values[done:] = work.vectors[accepted], np.nan
            work.tally["done"] = len(lambdas)
        elif outcome == STUCK:
            raise ConvergenceError(
                f"The penalised fit did not converge at lambda = {lambdas[done]:.6g}. "
                "The columns may be too nearly dependent for so small a penalty: try a larger lambda."
            )
        elif rows and outcome == STEP_WANTED:
            step = step or dual_stepper(problem, rows)
            step(work, lambdas[done])
        elif screen and wanted:
            # Blocks that are released can come straight back, so a second call at one λ must give more room.
            count = _capacity(problem, count) if pieces and done == stored else count
            pieces, stored = [*pieces, _piece(work, course.points[stored:done])], done
            kept = release(problem, work, screen, bars[done] / lambdas[done])
            count = max(
                count,
                _capacity(problem, int(kept[work.indices[OWNER, : len(_entries(work))]].sum()) + wanted),
            )
            work = carried_over(work, kept, working_set(problem, tactics, count))
            course = course._replace(points=np.zeros((len(lambdas), count)))
        work = with_room_to_factor(work, tactics)
    done = int(work.tally[0]["done"])
    if screened:
        points = Points.stacked([*pieces, _piece(work, course.points[stored:done])])
    else:
        points = points_of(entries, course.points[:done])
    residual = rows.by_row[RESIDUAL].reshape(rows.equations, -1) if rows else None
    return Descent(points, course.values[:done], residual)


def _entries(work: WorkingSet) -> Ints:
    return work.indices[ENTRY, : work.tally[0]["count"]]


def _piece(work: WorkingSet, points: Floats) -> Points:
    """From points by slot."""
    slots, entries = np.flatnonzero(points.any(axis=0)), _entries(work)
    slots = slots[entries[slots].argsort()]
    return points_of(entries[slots], points.take(slots, 1))


def _capacity(problem: Problem, count: int) -> int:
    return min(int(GROWTH * count) + SPARE_SLOTS, problem.count)


def _diverges(problem: Problem, rows: RowOracle, work: WorkingSet, stuck: bool) -> bool:
    """Whether the fit is on its way to infinity, or beyond the reach of its loss."""
    tally, loss = work.tally[0], problem.smooth.loss
    if not (loss and (stuck or tally["has_base"])):
        return False
    if (stuck or tally["rounds"] >= PATIENT_ROUNDS) and loss.near_overflow(rows.by_row[ETA]):
        return True
    if not problem.unbounded:
        return False
    eta = (rows.by_row[ETA] - rows.by_row[OFFSET]).reshape(rows.equations, -1)[:, problem.smooth.per_root > 0]
    spread = np.ptp if stuck or tally["rounds"] >= CRAWLING_ROUNDS else np.std
    return bool(spread(eta, axis=1).max() > WIDEST_SPREAD)
