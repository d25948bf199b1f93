"""Any family's loss for the path kernel, as a function of the coefficients: its value and gradient.

The family gives the loss as a function of the linear predictor η, along with the *residual*, which is minus
its derivative in η. The gradient in the coefficients is then −X′ residual. A response such as several
classes has several *equations*, so η has a part for each. A coefficient enters one of them or, for an ordered
response's slopes, EVERY_EQUATION.

Reading X is most of the cost. So after a small step, η and the gradient are only updated, from a copy of X
in single precision. A bound on the error is kept, and both are found afresh in double precision before it
could reach a noticeable share of the tolerance.

A *block* is one coefficient, or a group that is penalised together, and a *slot* is a coefficient's place in
the kernel's arrays. `working_set.py` defines those arrays, and `follow.py` has the loop that calls this file.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.compiled import evaluate
from regspec.families.loss import EVERY_EQUATION, CompiledLoss
from regspec.runtime.compiling import bookkeeping, inlined, subroutine
from regspec.solvers.kernels.blas import daxpy, dcopy
from regspec.solvers.kernels.columns import PADDING, Columns, combine, combine_single, project, project_single
from regspec.solvers.kernels.path.constants import SINGLE_SHARE_OF_RESIDUALS
from regspec.solvers.kernels.path.working_set import (
    COLUMN,
    DIRECTION,
    EQUATION,
    EVERY_SLOT,
    GRADIENT,
    NORM_OF_COLUMN,
    POINT,
    PREVIOUS,
    PREVIOUS_GRADIENT,
    WorkingSet,
)

# The rows of `RowLoss.by_row`. Each holds one equation's values for all rows of data, then the next's.
ETA = 0
RESIDUAL = 1
OFFSET = 2
INVERSE_ROOT_WEIGHT = 3  # 1/√weight, or 0 for a row that is held out
ETA_SCRATCH = 4
COLUMN_SCRATCH = 5  # only its first part is used, for something as long as a column of X
BY_ROW_ROWS = 6

# The rows of `RowLoss.family_states`. A family's state starts with each row's curvature.
LATEST = 0  # at the last point that was evaluated
FROZEN = 1  # at the point where the Hessian was last renewed
COUPLING_SCRATCH = 2

# The rows of `RowLoss.lists`.
WANTED = 0  # room for a list of coefficients
PICKED = 1  # these two are written by `pick_equation`
PICKED_COLUMNS = 2


class RowLoss(NamedTuple):
    """It holds a family's loss, the matrix X, and η and the residual at the last point that was evaluated."""

    family: CompiledLoss
    x: Columns
    first_equation: int  # EVERY_EQUATION, which is −1, if the equations share their slopes, and otherwise 0
    equations: int
    single_error: float  # the relative error of an update in single precision; ∞ if X has no such copy
    curvature_per_residual: float  # the family's bound on the Hessian over η, or ∞
    by_row: Floats
    family_states: Floats
    # The rest is room to work in.
    single_column: Floats
    lists: Ints
    single_batch: Floats  # the Hessian over η times a few columns: by equation, column and row
    products: Floats  # by those few columns, and by coefficient


@subroutine
def update_eta(rows: RowLoss, work: WorkingSet, allowed_error: float) -> bool:
    """Bring η to the working set's POINT, and return whether that was done in single precision.

    `allowed_error` is the most that single precision may add to the gradient of a column of norm 1.
    """
    state = work.state[0]
    point = work.vectors[POINT]
    previous = work.vectors[PREVIOUS]
    column_norm = work.vectors[NORM_OF_COLUMN]
    eta = rows.by_row[ETA]
    height = len(rows.x.ones)

    # The error that an update adds is in proportion to the size of the step.
    squares = 1e-100
    for slot in range(state.n_slots):
        squares += ((point[slot] - previous[slot]) * column_norm[slot] / work.residual_scale) ** 2
    step_size = np.sqrt(squares) * work.residual_scale
    state.gradient_error += rows.single_error * state.curvature_norm * step_size
    # Less is allowed where many columns each round η again, and there are few rows to average that out.
    share = SINGLE_SHARE_OF_RESIDUALS * height / (height + 3 * state.n_active)
    in_single = state.gradient_error < min(allowed_error, share * state.residual_norm)
    if not in_single:
        state.gradient_error = 0.0
        dcopy(len(eta), rows.by_row[OFFSET], 1, eta, 1)

    # List the multiples of columns to add to η. A step is scaled, to keep it in single precision's range.
    multiples = work.vectors[DIRECTION]
    lists = rows.lists
    n_wanted = 0
    for slot in range(state.n_slots):
        multiples[slot] = (point[slot] - previous[slot]) / step_size if in_single else point[slot]
        if multiples[slot] != 0:
            lists[WANTED, n_wanted] = slot
            n_wanted += 1

    factors = rows.products[0]
    change = rows.single_column
    for equation in range(rows.first_equation, rows.equations):
        count = pick_equation(
            lists, lists[WANTED, :n_wanted], work.indices[COLUMN], work.indices[EQUATION], equation
        )
        for at in range(count):
            factors[at] = multiples[lists[WANTED, lists[PICKED, at]]]
        if in_single:
            combine_single(rows.x.single, lists[PICKED_COLUMNS], count, factors, change)
        first, stop = equations_entered(rows, equation)
        for entered in range(first, stop):
            part = eta[entered * height : (entered + 1) * height]
            if in_single:
                for i in range(height):
                    part[i] += step_size * change[i]
            else:
                combine(rows.x, lists[PICKED_COLUMNS, :count], factors, part)
    return in_single


@subroutine
def evaluate_rows(rows: RowLoss, work: WorkingSet, in_single: bool) -> float:
    """Return the loss at η, and fill in the working set's GRADIENT. `in_single` is from `update_eta`."""
    state = work.state[0]
    eta = rows.by_row[ETA]
    residual = rows.by_row[RESIDUAL]
    change = rows.by_row[ETA_SCRATCH]
    inverse_root = rows.by_row[INVERSE_ROOT_WEIGHT]
    curvature = rows.family_states[LATEST]

    dcopy(len(eta), residual, 1, change, 1)
    loss = evaluate(rows.family, eta, residual, curvature)
    curvature_squares = 0.0
    residual_squares = 0.0
    for i in range(len(eta)):
        change[i] = residual[i] - change[i]
        curvature_squares += (curvature[i] * inverse_root[i]) ** 2
        residual_squares += (residual[i] * inverse_root[i]) ** 2
    state.residual_norm = np.sqrt(residual_squares)
    state.curvature_norm = np.sqrt(curvature_squares)
    if rows.curvature_per_residual * state.residual_norm < state.curvature_norm:
        state.curvature_norm = rows.curvature_per_residual * state.residual_norm
    if not abs(loss) < np.inf:
        state.curvature_norm = np.inf  # so that after an overflow the next evaluation starts afresh

    slots = work.indices[EVERY_SLOT, : state.n_slots]
    columns = work.indices[COLUMN]
    equations = work.indices[EQUATION]
    gradient = work.vectors[GRADIENT]
    if in_single:
        fill_gradient(rows, slots, columns, equations, change, work.residual_scale, gradient)
        daxpy(state.n_slots, 1.0, work.vectors[PREVIOUS_GRADIENT], 1, gradient, 1)
    else:
        fill_gradient(rows, slots, columns, equations, residual, 0.0, gradient)
    return loss


@subroutine
def fill_gradient(
    rows: RowLoss,
    wanted: Ints,
    columns: Ints,
    equations: Ints,
    residual: Floats,
    single_scale: float,
    out: Floats,
) -> None:
    """Set out[j] to −x′residual for the coefficient wanted[j], which indexes `columns` and `equations`.

    A `single_scale` of 0 asks for double precision. Any other asks for single precision, and is a typical
    size of the residual, by which it is divided to keep it in range.
    """
    lists = rows.lists
    products = rows.products[0]
    room = rows.by_row[COLUMN_SCRATCH, : len(rows.x.ones)]
    for equation in range(rows.first_equation, rows.equations):
        count = pick_equation(lists, wanted, columns, equations, equation)
        part = part_for_equation(residual, equation, room)
        if single_scale:
            to_single(part, single_scale, rows.single_column)
            project_single(rows.x.single, lists[PICKED_COLUMNS], count, rows.single_column, products)
            scale = single_scale
        else:
            project(rows.x, lists[PICKED_COLUMNS, :count], part, products)
            scale = 1.0
        for at in range(count):
            out[lists[PICKED, at]] = -products[at] * scale


@bookkeeping
def pick_equation(lists: Ints, wanted: Ints, columns: Ints, equations: Ints, equation: int) -> int:
    """Pick out those of the wanted coefficients that enter an equation, and return how many there are.

    PICKED gets their positions in `wanted`. PICKED_COLUMNS gets their columns, padded as `columns.py` needs.
    """
    picked = lists[PICKED]
    picked_columns = lists[PICKED_COLUMNS]
    count = 0
    for at in range(len(wanted)):
        if equations[wanted[at]] == equation:
            picked[count] = at
            picked_columns[count] = columns[wanted[at]]
            count += 1
    for at in range(count, count + PADDING):
        picked_columns[at] = picked_columns[0]
    return count


@inlined
def equations_entered(rows: RowLoss, equation: int) -> tuple[int, int]:
    """Return the range of the equations that a coefficient with this `equation` enters."""
    if equation == EVERY_EQUATION:
        return 0, rows.equations
    return equation, equation + 1


@inlined
def part_for_equation(values: Floats, equation: int, room: Floats) -> Floats:
    """Return one equation's part of a vector shaped as η or, for EVERY_EQUATION, their sum, in `room`."""
    if equation == EVERY_EQUATION:
        _sum_equations(values, room)
        return room
    return values[equation * len(room) : (equation + 1) * len(room)]


@bookkeeping
def _sum_equations(values: Floats, out: Floats) -> None:
    """Set `out` to the sum of the equations' parts of a vector that is shaped as η."""
    dcopy(len(out), values, 1, out, 1)
    for start in range(len(out), len(values), len(out)):
        daxpy(len(out), 1.0, values[start:], 1, out, 1)


@subroutine
def to_single(values: Floats, scale: float, single: Floats) -> None:
    """Write values / scale at the start of an array in single precision."""
    for i in range(len(values)):
        single[i] = values[i] / scale
