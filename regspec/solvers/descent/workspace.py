"""This allocates the path kernel's memory, and sets the prices by which it chooses a Hessian.

The fields of each structure are explained where it is defined, in `solvers/kernels/path/`.

The kernel steps with a Cholesky factor of the active coefficients' Hessian or, where that would be too large,
with its diagonal. It corrects either by the *secants* of L-BFGS, which are its last few steps with their
changes in the gradient. It starts each λ from a *predictor*: a polynomial through the last solutions. A
*slot* is the room for one coefficient.
"""

from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.loss import EVERY_EQUATION
from regspec.solvers.descent.dual import dual_price
from regspec.solvers.descent.kernel_loss import KernelLoss
from regspec.solvers.descent.problem import PathProblem
from regspec.solvers.kernels.columns import PADDING
from regspec.solvers.kernels.path.constants import (
    COEFFICIENTS_PER_ROW,
    DIAGONAL_SECANTS,
    FACTOR_SECANTS,
    GROUPED_FACTOR,
    JITTER,
    LEAST_SINGLE_CELLS,
    MOST_RESIDUALS,
    REMEMBERED_SOLUTIONS,
    RESIDUALS_SHARE,
    SAVED_BY_RENEWAL,
    SINGLE_EPSILON,
    SPARSE_FACTOR,
    SPARSE_WIDTH,
    WIDEST_FACTOR,
    WORK_PER_CALL,
)
from regspec.solvers.kernels.path.cost_model import COSTS
from regspec.solvers.kernels.path.gram_loss import BY_COLUMN_ROWS, DIAGONAL, LINEAR_TERM, GramLoss
from regspec.solvers.kernels.path.row_loss import BY_ROW_ROWS, INVERSE_ROOT_WEIGHT, OFFSET, RowLoss
from regspec.solvers.kernels.path.screening import Screen
from regspec.solvers.kernels.path.working_set import (
    BLOCK,
    COLUMN_NORM,
    FIRST_SECANT,
    INDEX_ROWS,
    LASSO,
    RIDGE,
    STATE,
    WorkingSet,
)


class Strategy(NamedTuple):
    """These choices suit the kernel to a problem. They change its speed, and never its answer."""

    costs: Any  # an array of one COSTS record
    factor_limit: int  # the widest Cholesky factor that memory allows
    predictor_points: int  # how many solutions the predictor extrapolates
    most_secants: int  # how many steps L-BFGS remembers


def strategy_for(problem: PathProblem, most_slots: int) -> Strategy:
    """Return the strategy for a problem whose working set may come to have so many coefficients."""
    loss = problem.loss
    family = problem.model.family
    observations = loss.height * family.predictors
    plain_lasso = not (problem.grouped or problem.blocks.table[RIDGE].any())
    # The Hessian is then constant, so the factor is exact and never ages.
    exact_factor = family.quadratic and plain_lasso
    piecewise_linear = exact_factor and not problem.concavity

    # How wide a factor memory allows, and how wide a one is quicker than the diagonal.
    factor_limit = most_slots if loss.dense and not loss.over_rows else min(most_slots, WIDEST_FACTOR)
    widest_factor = GROUPED_FACTOR if problem.grouped else most_slots
    if not loss.dense and loss.x.shape[1] > SPARSE_WIDTH:
        widest_factor = SPARSE_FACTOR
    elif loss.dense and loss.over_rows:
        widest_factor = min(widest_factor, int(COEFFICIENTS_PER_ROW * observations) + 50)

    # The lasso never has more non-zero coefficients than observations.
    largest_active_set = min(most_slots, observations) if plain_lasso else most_slots
    if min(widest_factor, factor_limit) < largest_active_set:
        most_secants = DIAGONAL_SECANTS
    elif piecewise_linear:
        most_secants = 0
    else:
        most_secants = FACTOR_SECANTS

    if problem.concavity:
        predictor_points = 1  # such a path jumps, so it is not extrapolated
    elif piecewise_linear:
        predictor_points = 2
    else:
        predictor_points = REMEMBERED_SOLUTIONS
    return Strategy(
        _costs(problem, exact_factor, widest_factor), factor_limit, predictor_points, most_secants
    )


def _costs(problem: PathProblem, exact_factor: bool, widest_factor: int) -> Any:
    """Return the kernel's prices. The numbers are rough measurements, in units of one multiplication."""
    loss = problem.loss
    equations = problem.model.family.equations
    if not loss.dense:
        per_column = 6.0 * loss.x.nnz / loss.x.shape[1]
        per_element = per_column if loss.over_rows else 2.0
    elif loss.over_rows:
        per_column = 0.75 * loss.height
        per_element = loss.height / 6
    else:
        per_column = 0.5 * loss.height
        per_element = 2.0
    coupled_rows = loss.over_rows is not None and loss.over_rows.compiled.rank > 0

    costs = np.zeros(1, COSTS)
    cost = costs[0]
    cost["per_gradient"] = 25.0 * loss.height * equations
    cost["per_slot"] = per_column + 60
    cost["per_hessian_column"] = loss.height * equations * (20.0 if coupled_rows else 2.0)
    cost["per_hessian_element"] = per_element
    cost["screening"] = per_column * problem.size / 2
    cost["dual_step"] = dual_price(problem)
    cost["allowance"] = WORK_PER_CALL
    cost["widest_factor"] = widest_factor
    if not exact_factor:
        cost["saved_by_renewal"] = SAVED_BY_RENEWAL if equations == 1 else 1.0
    return costs


def working_set(problem: PathProblem, strategy: Strategy, capacity: int) -> WorkingSet:
    """Return an empty working set with so many slots."""
    loss = problem.loss
    states = np.zeros(1, STATE)
    state = states[0]
    state["has_factor"] = 1
    state["single_hessian"] = loss.single is not None and loss.x.size >= LEAST_SINGLE_CELLS
    state["jitter"] = JITTER
    state["diagonal_scale"] = 1
    state["gradient_error"] = np.inf  # so that the first gradient is found in double precision
    # The ring of secants has one more place than L-BFGS reads, for the step that is being judged.
    vector_rows = FIRST_SECANT + 2 * (strategy.most_secants + 1)
    return WorkingSet(
        state=states,
        blocks=np.zeros(capacity, BLOCK),
        indices=np.zeros((INDEX_ROWS, capacity), np.int64),
        vectors=np.zeros((vector_rows, capacity)),
        factor=_empty_factor(min(strategy.factor_limit, capacity, int(strategy.costs[0]["widest_factor"]))),
        lapack_info=np.empty(1, np.int32),
        secant_terms=np.empty((strategy.most_secants, 2)),
        residual_scale=loss.residual_scale,
        curvature_scale=loss.curvature_scale,
        off_centre=float(loss.off_centre),
        concave=problem.concavity is not None,
        plateau=problem.concavity.plateau if problem.concavity else 0.0,
    )


def enlarged(old: WorkingSet, problem: PathProblem, strategy: Strategy, capacity: int) -> WorkingSet:
    """Return a copy of a working set with more slots."""
    new = working_set(problem, strategy, capacity)
    old_capacity = len(old.blocks)
    new.state[0] = old.state[0]
    new.state["slots_wanted"] = 0
    new.blocks[:old_capacity] = old.blocks
    new.indices[:, :old_capacity] = old.indices
    new.vectors[:, :old_capacity] = old.vectors
    if old.state[0]["has_factor"]:
        size = old.state[0]["n_active"]
        new.factor[:size, :size] = old.factor[:size, :size]
    return new


def with_room_for_factor(work: WorkingSet, strategy: Strategy) -> WorkingSet:
    """Return the working set with a larger factor, if the kernel finds the diagonal slow and asks for one."""
    limit = min(strategy.factor_limit, len(work.blocks))
    wanted = strategy.costs[0]["factor_wanted"]
    if work.state[0]["has_factor"] or not len(work.factor) < wanted <= limit:
        return work
    return work._replace(factor=_empty_factor(min(limit, int(2 * wanted))))


def _empty_factor(width: int) -> Floats:
    # An odd stride keeps a column's elements from competing for the same lines of the cache.
    return np.empty((width, width if width % 2 else width + 1))


def gram_loss(loss: KernelLoss) -> GramLoss:
    """Return the kernel's structure for a loss that is given by cross-products."""
    by_column = np.zeros((BY_COLUMN_ROWS, loss.height))
    by_column[LINEAR_TERM] = loss.offset
    by_column[DIAGONAL] = loss.x.diagonal()
    return GramLoss(loss.columns, by_column)


def row_loss(problem: PathProblem) -> RowLoss:
    """Return the kernel's structure for a loss over rows."""
    loss = problem.loss
    assert loss.over_rows
    compiled = loss.over_rows.compiled
    equations = problem.model.family.equations
    shared_slopes = problem.model.family.predictors < equations
    by_row = np.zeros((BY_ROW_ROWS, equations, loss.height))
    by_row[OFFSET] = loss.offset
    by_row[INVERSE_ROOT_WEIGHT] = loss.inverse_root_weights

    single_error = np.inf
    batch = 1
    if loss.dense:
        # Rounding grows with a column's mean, and slowly with the length of the sum.
        single_error = SINGLE_EPSILON * (1 + loss.off_centre + loss.height**0.5 / 100)
        # The Hessian's columns are found 4 to 16 at a time, while they take little memory beside X.
        batch = 4 * min(max(loss.x.shape[1] // (16 * equations), 1), 4)
    padded_height = loss.columns.single.shape[1]
    list_length = problem.size + PADDING + 1
    # Shared slopes need a place for the sum over equations, which comes last, at the index EVERY_EQUATION.
    batch_parts = equations + 1 if shared_slopes else equations
    return RowLoss(
        family=compiled,
        x=loss.columns,
        first_equation=EVERY_EQUATION if shared_slopes else 0,
        equations=equations,
        single_error=single_error / float(loss.over_rows.observed.weights.sum()) ** 0.5,
        curvature_per_residual=problem.model.family.curvature_per_residual,
        by_row=by_row.reshape(BY_ROW_ROWS, -1),
        family_states=np.empty((3, max(compiled.width, compiled.rank))),
        single_column=np.zeros(padded_height, np.float32),
        lists=np.empty((3, list_length), np.int64),
        single_batch=np.zeros((batch_parts, batch, padded_height), np.float32),
        products=np.empty((batch, list_length)),
    )


def screen(problem: PathProblem, in_working_set: Ints) -> Screen:
    """Return a screen that has read no block yet, for a working set that starts with these blocks."""
    table = problem.blocks.table
    family = problem.model.family
    height = problem.loss.height
    n_blocks = table.shape[1]
    remembered = int(RESIDUALS_SHARE * len(problem.loss.columns.values) / height)
    remembered = min(max(remembered, 1), MOST_RESIDUALS)
    # A shared slope meets the sum of the equations' residuals, which is longer than any one of them.
    norms = table[COLUMN_NORM] * (family.equations / family.predictors) ** 0.5
    sensitivity = norms / np.where(table[LASSO] > 0, table[LASSO], np.inf)
    sensitivity[in_working_set] = 0
    return Screen(
        blocks=problem.blocks,
        entry_lambda=np.zeros(n_blocks),
        sensitivity=sensitivity,
        last_read=np.full(n_blocks, -remembered),  # too long ago for the bound to clear any block
        residuals=np.zeros((remembered, height * family.equations)),
        movement=np.empty((remembered + 1, 2)),
        suspects=np.empty(n_blocks + 1, np.int64),
        gradient=np.empty(problem.size),
    )


def unused_screen(problem: PathProblem) -> Screen:
    """Return a screen of no blocks. It has the usual types, so that the kernel is not compiled again."""
    vector = np.empty(0)
    indices = np.empty(0, np.int64)
    matrix = np.empty((0, 0))
    return Screen(problem.blocks, vector, vector, indices, matrix, matrix, indices, vector)
