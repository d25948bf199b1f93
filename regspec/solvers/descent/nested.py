"""The path kernel can also fit the first so many columns with no penalty, for one width after another.

Each fit is close to the last, and has most of its Hessian. Newton's method would work that Hessian out afresh
at every step, where the kernel only extends its factor by the new columns and corrects it by secants.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.penalty import Penalty
from regspec.problem.rows import Rows
from regspec.runtime.jobs import checkpoint
from regspec.solvers.descent import workspace
from regspec.solvers.descent.driver import HUGE_LAMBDA, Stopping, is_running_off, path_task
from regspec.solvers.descent.path_solver import PathSolver
from regspec.solvers.descent.problem import points_of
from regspec.solvers.kernels.path.constants import SLOW_ITERATIONS
from regspec.solvers.kernels.path.follow import FINISHED, PAUSED, follow_path
from regspec.solvers.kernels.path.working_set import POINT, PREVIOUS, add_blocks

# A fit is done when its gradient is this share of the largest that it could be.
NESTED_TOLERANCE = 1e-9
# A fit that needs more iterations than this, or leaves less than this share of the first one's loss, is close
# to separation.
MOST_NESTED_ITERATIONS = 200
LEAST_LOSS_SHARE = 1e-3


def nested_fits(design: Rows, widths: Ints) -> tuple[Coefficients, Floats]:
    """Return the fits and deviances for some rising widths, up to the first that is close to separation.

    If that one is running off to infinity, it stands for all the rest, whose deviances are NaN.
    No column may be aliased. Where each class has slopes of its own, those of the first class are 0.
    """
    solver = PathSolver(design, Penalty("mean", 1.0, True))
    problem = solver.problem.without_penalty()
    blocks = problem.blocks
    strategy = workspace.strategy_for(problem, problem.size)
    rows = workspace.row_loss(problem)
    screen = workspace.unused_screen(problem)
    work = workspace.working_set(problem, strategy, problem.size)
    state = work.state[0]
    task = path_task(problem, np.array([HUGE_LAMBDA]), Stopping(NESTED_TOLERANCE), strategy, problem.size)
    task = task._replace(predictor_points=1)  # every fit is at the same λ, so there is nothing to extrapolate

    # Coefficients are in their columns' order, after the intercepts, so each model has the first few.
    start = problem.null_point()
    estimated = np.arange(problem.size)
    if design.family.predictors > 1:
        start[: design.intercepts] -= start[0]
        estimated = np.flatnonzero(blocks.equations > 0)
    points = np.zeros((len(widths), len(estimated)))
    deviances: list[float] = []
    for count in np.searchsorted(blocks.columns[estimated], widths):
        entrants = estimated[state["n_slots"] : count]
        work.vectors[POINT, state["n_slots"] : count] = start[entrants]
        add_blocks(work, blocks, entrants)
        # The new coefficients have no gradient yet, so the last one cannot be updated.
        state["gradient_error"] = np.inf
        state["accepted"] = 0
        state["n_solved"] = 0
        outcome = PAUSED
        runs_off = False
        while outcome == PAUSED and state["iterations"] <= MOST_NESTED_ITERATIONS and not runs_off:
            checkpoint()
            outcome = follow_path(work, task, strategy.costs, None, rows, screen)
            is_slow = state["iterations"] >= SLOW_ITERATIONS
            runs_off = is_slow and is_running_off(problem, rows, work, stuck=False)
        if runs_off:
            points[len(deviances) :, :count] = work.vectors[PREVIOUS, :count]
            deviances += [np.nan] * (len(widths) - len(deviances))
            break
        deviance = float(problem.deviances(task.losses)[0])
        first = deviances[0] if deviances else deviance
        left = deviance - solver.least_deviance
        if outcome != FINISHED or left <= LEAST_LOSS_SHARE * (first - solver.least_deviance):
            break
        points[len(deviances), :count] = task.solutions[0, :count]
        deviances.append(deviance)
    models = problem.coefficients(points_of(estimated, points)).take(np.arange(len(deviances)))
    return _from_first_class(models), np.array(deviances)


def _from_first_class(models: Coefficients) -> Coefficients:
    """Return the same fits, with each class's coefficients measured from those of the first."""
    if models.slopes.ndim == 2 or models.slopes.shape[1] == 1:
        return models
    intercepts = models.intercepts - models.intercepts[:, :1]
    return Coefficients(intercepts, models.columns, models.slopes - models.slopes[:, :1])
