"""This runs the compiled path kernel to the end of a path, and does for it what compiled code cannot.

The kernel allocates nothing and cannot be interrupted, so it returns to Python from time to time. This loop
then gives it more memory, checks for Ctrl-C and time limits, and gives up a fit that is running off to
infinity. The algorithm itself is in `solvers/kernels/path/follow.py`.

A *point* is the vector of all coefficients, and a *block* is a run of them that the penalty treats as one.
The kernel iterates on a *working set* of blocks, whose coefficients each have a *slot* in its arrays.
*Screening* adds blocks to that set as they come near to entering the model.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.runtime.jobs import checkpoint
from regspec.solvers.descent import workspace
from regspec.solvers.descent.dual import dual_stepper
from regspec.solvers.descent.problem import PathProblem, Points, points_of
from regspec.solvers.kernels.path.constants import (
    GROWTH,
    LEAST_SCREENED_BLOCKS,
    LEAST_SCREENED_CELLS,
    LOWEST_CUTOFF,
    SLOW_ITERATIONS,
    SPARE_SLOTS,
    STRONG_RULE_POWER,
)
from regspec.solvers.kernels.path.follow import DUAL_STEP_WANTED, FINISHED, STUCK, PathTask, follow_path
from regspec.solvers.kernels.path.row_loss import ETA, OFFSET, RESIDUAL, RowLoss
from regspec.solvers.kernels.path.working_set import (
    COEFFICIENT,
    LASSO,
    POINT,
    PREVIOUS,
    WorkingSet,
    add_blocks,
)

# This stands for λ = ∞, and can still be multiplied by any weight.
HUGE_LAMBDA = 1e150
# A slow fit with unpenalised coefficients is given up once η has a standard deviation above this.
WIDEST_ETA = 30.0
# After this many iterations at one λ, a range that wide is enough: only some rows may be running off.
CRAWLING_ITERATIONS = 2000


@dataclass(frozen=True)
class Stopping:
    """This says how closely to solve each λ, and when to end a path early."""

    tolerance: float  # the largest violation of the KKT conditions, as a share of λ
    loose_tolerance: float = 0.0  # a larger one that will do where convergence is slow
    least_loss: float = -np.inf  # the path ends after a loss below this
    most_nonzero: int = 2**62  # or after more non-zero coefficients than this, intercepts included


class KernelResult(NamedTuple):
    """These are the kernel's solutions at falling λ."""

    points: Points
    losses: Floats  # NaN from the first λ at which the fit was given up
    residual: Floats | None  # at the last λ, as equations by rows; None for a loss given by cross-products


def run_kernel(
    problem: PathProblem, lambdas: Floats, stopping: Stopping, start: Floats, only: Ints | None = None
) -> KernelResult:
    """Solve a problem at each of some falling λ, from the point `start`.

    If `only` lists some blocks, in rising order and each of one coefficient, all others are held at 0.
    Every solution whose loss is not NaN meets the KKT conditions. If one cannot, it is a ConvergenceError.
    """
    # 1. Choose the first working set, and allocate what the kernel needs.
    lambdas = np.array(lambdas, float)
    screened = only is None and _is_worth_screening(problem)
    first_blocks, capacity = _first_working_set(problem, start, only, screened)
    strategy = workspace.strategy_for(problem, problem.size if only is None else len(only))
    gram = None
    rows = None
    screen: Any = None
    if problem.loss.over_rows:
        rows = workspace.row_loss(problem)
        screen = workspace.screen(problem, first_blocks) if screened else workspace.unused_screen(problem)
    else:
        gram = workspace.gram_loss(problem.loss)
    work = workspace.working_set(problem, strategy, capacity)
    add_blocks(work, problem.blocks, first_blocks)
    coefficients = _coefficients_of_slots(work)
    work.vectors[POINT, : len(coefficients)] = start[coefficients]
    task = path_task(problem, lambdas, stopping, strategy, capacity)
    if screened:
        task = task._replace(cutoffs=_strong_rule_cutoffs(lambdas))

    # 2. Call the kernel, and see to each reason that it has for returning early.
    take_dual_step = None
    while (outcome := follow_path(work, task, strategy.costs, gram, rows, screen)) != FINISHED:
        checkpoint()
        state = work.state[0]
        solved = int(state["n_solved"])
        if rows and is_running_off(problem, rows, work, outcome == STUCK):
            task.solutions[solved:] = work.vectors[PREVIOUS if state["accepted"] else POINT]
            task.losses[solved:] = np.nan
            state["n_solved"] = len(lambdas)
        elif outcome == STUCK:
            raise ConvergenceError(
                f"The penalised fit did not converge at lambda = {lambdas[solved]:.6g}. "
                "The columns may be too nearly dependent for so small a penalty: try a larger lambda."
            )
        elif rows and outcome == DUAL_STEP_WANTED:
            if take_dual_step is None:
                take_dual_step = dual_stepper(problem, rows)
            take_dual_step(work, lambdas[solved])
        elif state["slots_wanted"]:
            capacity = _capacity(problem, int(state["n_slots"] + state["slots_wanted"]))
            work = workspace.enlarged(work, problem, strategy, capacity)
            solutions = np.zeros((len(lambdas), capacity))
            solutions[:solved, : task.solutions.shape[1]] = task.solutions[:solved]
            task = task._replace(solutions=solutions)
        work = workspace.with_room_for_factor(work, strategy)

    # 3. Turn its solutions, which are by slot, into points.
    points = _solved_points(work, task, screened)
    residual = rows.by_row[RESIDUAL].reshape(rows.equations, -1) if rows else None
    return KernelResult(points, task.losses[: len(points)], residual)


def _first_working_set(
    problem: PathProblem, start: Floats, only: Ints | None, screened: bool
) -> tuple[Ints, int]:
    """Return the blocks that the kernel starts with, and the number of slots to give it."""
    table = problem.blocks.table
    if screened:
        blocks = np.flatnonzero((table[LASSO] == 0) | (problem.block_norms(start) > 0))
        return blocks, _capacity(problem, int(np.diff(problem.blocks.starts)[blocks].sum()))
    if only is None:
        return np.arange(table.shape[1]), problem.size
    return only, len(only)


def path_task(
    problem: PathProblem, lambdas: Floats, stopping: Stopping, strategy: workspace.Strategy, capacity: int
) -> PathTask:
    """Return what the kernel is to solve, with room for its answers."""
    return PathTask(
        lambdas=lambdas,
        cutoffs=lambdas,
        solutions=np.zeros((len(lambdas), capacity)),
        losses=np.empty(len(lambdas)),
        tolerance=stopping.tolerance,
        loose_tolerance=max(stopping.tolerance, stopping.loose_tolerance),
        least_kkt_unit=problem.least_kkt_unit,
        least_loss=stopping.least_loss,
        most_nonzero=stopping.most_nonzero,
        predictor_points=strategy.predictor_points,
        most_secants=strategy.most_secants,
    )


def _solved_points(work: WorkingSet, task: PathTask, screened: bool) -> Points:
    """Return the kernel's solutions so far, with their coefficients in order."""
    coefficients = _coefficients_of_slots(work)
    found = task.solutions[: int(work.state[0]["n_solved"])]
    if screened:
        # Slots are in the order that screening found them, and many were never used.
        slots = np.flatnonzero(found.any(axis=0))
        slots = slots[coefficients[slots].argsort()]
        coefficients = coefficients[slots]
        found = found.take(slots, axis=1)
    return points_of(coefficients, found)


def _is_worth_screening(problem: PathProblem) -> bool:
    """Say whether to start from a small working set. With cross-products, all gradients are cheap."""
    if not problem.loss.over_rows or problem.blocks.table.shape[1] < LEAST_SCREENED_BLOCKS:
        return False
    return len(problem.loss.columns.values) >= LEAST_SCREENED_CELLS


def _strong_rule_cutoffs(lambdas: Floats) -> Floats:
    """Return, for each λ, the smaller one whose entrants should already join the working set."""
    next_ratios = np.append(lambdas[1:] / lambdas[:-1], 1)
    return lambdas * np.maximum(next_ratios**STRONG_RULE_POWER, LOWEST_CUTOFF)


def _coefficients_of_slots(work: WorkingSet) -> Ints:
    """Return the position in a point of each coefficient of the working set."""
    return work.indices[COEFFICIENT, : work.state[0]["n_slots"]]


def _capacity(problem: PathProblem, needed: int) -> int:
    """Return the number of slots to give a working set that needs so many now."""
    return min(int(GROWTH * needed) + SPARE_SLOTS, problem.size)


def is_running_off(problem: PathProblem, rows: RowLoss, work: WorkingSet, stuck: bool) -> bool:
    """Say whether to give up a fit whose η is about to overflow, or seems to be on its way to infinity.

    This only saves time. Whether a chosen model is separated is decided in `separation.py`.
    """
    state = work.state[0]
    loss = problem.loss.over_rows
    if loss is None or not (stuck or state["accepted"]):
        return False
    if (stuck or state["iterations"] >= SLOW_ITERATIONS) and loss.near_overflow(rows.by_row[ETA]):
        return True
    if not (problem.may_diverge and problem.model.family.can_separate):
        return False
    eta = (rows.by_row[ETA] - rows.by_row[OFFSET]).reshape(rows.equations, -1)
    eta = eta[:, problem.loss.inverse_root_weights > 0]
    if stuck or state["iterations"] >= CRAWLING_ITERATIONS:
        return bool(np.ptp(eta, axis=1).max() > WIDEST_ETA)
    return bool(np.std(eta, axis=1).max() > WIDEST_ETA)
