"""The Hessian X′BX of the active coefficients, where B is the Hessian of a family's loss over η.

B is *frozen* when the path kernel renews its Cholesky factor, so that columns which enter later come from
the same matrix as those before. The Hessian only steers steps, so it is summed in single precision until the
problem proves too ill-conditioned for that. `row_loss.py` explains equations and the arrays used here.
"""

import numpy as np

from regspec.arrays import Floats
from regspec.families.compiled import times_hessian
from regspec.runtime.compiling import bookkeeping, subroutine
from regspec.solvers.kernels.blas import dcopy
from regspec.solvers.kernels.columns import cross_single, project, project_single, unpack, weighted_square
from regspec.solvers.kernels.path.row_loss import (
    COLUMN_SCRATCH,
    COUPLING_SCRATCH,
    ETA_SCRATCH,
    FROZEN,
    LATEST,
    PICKED,
    PICKED_COLUMNS,
    RowLoss,
    part_for_equation,
    pick_equation,
    to_single,
)
from regspec.solvers.kernels.path.working_set import ACTIVE_LIST, COLUMN, EQUATION, SCRATCH, WorkingSet


@subroutine
def freeze_hessian(rows: RowLoss) -> None:
    """Take B from the last point that was evaluated."""
    dcopy(rows.family.width, rows.family_states[LATEST], 1, rows.family_states[FROZEN], 1)


@subroutine
def times_frozen(rows: RowLoss, column: Floats, equation: int, out: Floats) -> None:
    """Set `out`, which is shaped as η, to B times a column that enters an equation."""
    room = rows.family_states[COUPLING_SCRATCH, : rows.family.rank]
    times_hessian(rows.family, rows.family_states[FROZEN], equation, column, out, room)


@bookkeeping
def row_hessian(rows: RowLoss, work: WorkingSet, known: int, size: int) -> None:
    """Write the Hessian's columns known:size, in the order of the active list, in the factor's array."""
    active = work.indices[ACTIVE_LIST]
    columns = work.indices[COLUMN]
    equations = work.indices[EQUATION]
    lists = rows.lists
    products = rows.products
    column = rows.by_row[COLUMN_SCRATCH, : len(rows.x.ones)]
    b_column = rows.by_row[ETA_SCRATCH]
    in_single = work.state[0].single_hessian
    b_is_diagonal = rows.equations == 1 and rows.family.rank == 0
    batch_size = len(products) if in_single else 1
    scale = work.curvature_scale if in_single else 1.0

    for first in range(known, size, batch_size):
        # Multiply a batch of the new columns by B.
        batch = min(batch_size, size - first)
        for k in range(batch):
            slot = active[first + k]
            if in_single and b_is_diagonal:
                curvature = rows.family_states[FROZEN, : len(column)]
                _weigh_single(rows.x.single[columns[slot]], curvature, scale, rows.single_batch[0, k])
                continue
            unpack(rows.x, columns[slot], column)
            times_frozen(rows, column, equations[slot], b_column)
            if in_single:
                for equation in range(rows.first_equation, rows.equations):
                    part = part_for_equation(b_column, equation, column)
                    to_single(part, scale, rows.single_batch[equation, k])

        # Multiply the results by the active columns, down to the diagonal.
        for equation in range(rows.first_equation, rows.equations):
            count = pick_equation(lists, active[: first + batch], columns, equations, equation)
            picked = lists[PICKED_COLUMNS]
            if not in_single:
                project(rows.x, picked[:count], part_for_equation(b_column, equation, column), products[0])
            elif batch == 1:
                project_single(rows.x.single, picked, count, rows.single_batch[equation, 0], products[0])
            else:
                cross_single(rows.x.single, picked, count, rows.single_batch[equation], batch, products)
            for at in range(count):
                for k in range(batch):
                    work.factor[lists[PICKED, at], first + k] = products[k, at] * scale


@subroutine
def _weigh_single(column: Floats, weights: Floats, scale: float, out: Floats) -> None:
    """Set `out` to column × weights / scale, in single precision."""
    for i in range(len(weights)):
        out[i] = column[i] * np.float32(weights[i] / scale)


@bookkeeping
def row_hessian_diagonal(rows: RowLoss, work: WorkingSet, known: int, size: int) -> None:
    """Write the diagonal of those columns in SCRATCH, leaving out any coupling of rows, as by risk sets."""
    lists = rows.lists
    entrants = work.indices[ACTIVE_LIST, known:size]
    out = work.vectors[SCRATCH, known:]
    curvature = rows.family_states[FROZEN]
    for equation in range(rows.first_equation, rows.equations):
        count = pick_equation(lists, entrants, work.indices[COLUMN], work.indices[EQUATION], equation)
        if rows.equations > 1:
            b_ones = rows.by_row[ETA_SCRATCH]
            times_frozen(rows, rows.x.ones, equation, b_ones)
            curvature = part_for_equation(b_ones, equation, rows.by_row[COLUMN_SCRATCH, : len(rows.x.ones)])
        for at in range(count):
            out[lists[PICKED, at]] = weighted_square(rows.x, lists[PICKED_COLUMNS, at], curvature)
