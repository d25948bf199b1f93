"""A family's loss over rows, as a function of the coefficients: its value, gradient and Hessian.

Reading X is most of the cost. So a small step updates η and the gradient from a copy in single precision,
and they are worked out afresh before the errors can add up to a noticeable part of the tolerance. The
Hessian too is rough, from that copy, until the problem proves too badly conditioned for it.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.compiled import evaluate, times_hessian
from regspec.families.loss import EVERY_EQUATION, CompiledLoss
from regspec.solvers.kernels.blas import daxpy, dcopy
from regspec.solvers.kernels.columns import (
    Columns,
    combine,
    combine_single,
    cross_single,
    project,
    project_single,
    unpack,
    weighted_square,
)
from regspec.solvers.kernels.lean import bookkeeping, inlined, spliced, subroutine
from regspec.solvers.kernels.working_set import (
    BASE,
    BASE_GRADIENT,
    COLUMN,
    EQUATION,
    GRADIENT,
    MEMBERS,
    MOVE,
    POINT,
    SIZE,
    SLOTS,
    SPARE,
    WorkingSet,
)

# The error in the residuals stays below this share of their norm, which keeps seven digits of the loss.
# It is less where many columns each round η again, and few rows average that out.
MOST_BLUR = 2e-7
# The rows of `RowOracle.by_row`, each equation by equation. CHANGE is that of the residual, and ROOT is the
# reciprocal of the root of the weight.
ETA, RESIDUAL, CHANGE, OFFSET, ROOT, VECTOR = range(6)
# The rows of `RowOracle.states`: the loss's own, at the last point and where the Hessian was last renewed.
LATEST, FROZEN, COUPLING = range(3)
# The rows of `RowOracle.lists`.
GIVEN, PICKED, PICKED_COLUMNS = range(3)


class RowOracle(NamedTuple):
    loss: CompiledLoss
    x: Columns
    first_equation: int  # EVERY_EQUATION where the equations share their slopes, and otherwise 0
    equations: int
    rounding: float  # the relative error of an update in single precision; ∞ where there is no such copy
    by_row: Floats
    states: Floats
    # The rest is room to work in.
    single: Floats
    lists: Ints
    applied: Floats  # in single precision: equations, and then their sum, by a batch of columns, by rows
    products: Floats  # by that batch, by coefficients


@bookkeeping
def pick(lists: Ints, given: Ints, columns: Ints, equations: Ints, equation: int) -> int:
    """List those of the given coefficients that enter an equation, and their columns. Returns how many."""
    picked, picked_columns, count = lists[PICKED], lists[PICKED_COLUMNS], 0
    for at in range(len(given)):
        picked[count], picked_columns[count] = at, columns[given[at]]
        count += equations[given[at]] == equation
    picked_columns[count] = picked_columns[count + 1] = picked_columns[count + 2] = picked_columns[0]
    return count


@bookkeeping
def _sum_equations(values: Floats, out: Floats) -> None:
    dcopy(len(out), values, 1, out, 1)
    for top in range(len(out), len(values), len(out)):
        daxpy(len(out), 1.0, values[top:], 1, out, 1)


@spliced
def _of_equation(values: Floats, equation: int, room: Floats) -> Floats:
    """One equation's part of something that is shaped as η. A shared slope meets the sum of them all."""
    if equation == EVERY_EQUATION:
        _sum_equations(values, room)
    return room if equation == EVERY_EQUATION else values[equation * len(room) : (equation + 1) * len(room)]


@subroutine
def _narrow(values: Floats, unit: float, single: Floats) -> None:
    for i in range(len(values)):
        single[i] = values[i] / unit


@subroutine
def _weigh(column: Floats, weights: Floats, unit: float, single: Floats) -> None:
    for i in range(len(weights)):
        single[i] = column[i] * np.float32(weights[i] / unit)


@inlined
def entered(oracle: RowOracle, equation: int) -> tuple[int, int]:
    return (0, oracle.equations) if equation == EVERY_EQUATION else (equation, equation + 1)


@subroutine
def fill_gradient(
    oracle: RowOracle, given: Ints, columns: Ints, equations: Ints, residual: Floats, unit: float, out: Floats
) -> None:
    """Set out[j] to −X′residual for the coefficient given[j]: in single precision if its `unit` is not 0."""
    x, lists, single, products = oracle.x, oracle.lists, oracle.single, oracle.products[0]
    room = oracle.by_row[VECTOR, : len(x.ones)]
    for equation in range(oracle.first_equation, oracle.equations):
        count = pick(lists, given, columns, equations, equation)
        vector = _of_equation(residual, equation, room)
        if unit:
            _narrow(vector, unit, single)
            project_single(x.single, lists[PICKED_COLUMNS, :count], single, products)
        else:
            project(x, lists[PICKED_COLUMNS, :count], vector, products)
        for at in range(count):
            out[lists[PICKED, at]] = -products[at] * (unit if unit else 1.0)


@subroutine
def move_predictor(oracle: RowOracle, work: WorkingSet, allowed: float) -> float:
    """Bring η to the point, with at most this error in a gradient for each unit of its spread.

    Returns the unit in which the residual's change suits single precision, or 0 if all is to be exact.
    """
    tally, vectors, lists, single = work.tally[0], work.vectors, oracle.lists, oracle.single
    point, base, change, spread = vectors[POINT], vectors[BASE], vectors[MOVE], vectors[SIZE]
    eta, factors, height = oracle.by_row[ETA], oracle.products[0], len(oracle.x.ones)
    size = 1e-100
    for j in range(tally.count):
        size += ((point[j] - base[j]) * spread[j] / work.level) ** 2
    size = np.sqrt(size) * work.level
    tally.blur += oracle.rounding * tally.curvature * size
    exact = not tally.blur < min(allowed, MOST_BLUR * tally.misfit * height / (height + 3 * tally.size))
    if exact:
        tally.blur = 0.0
        dcopy(len(eta), oracle.by_row[OFFSET], 1, eta, 1)
    moved = 0
    for j in range(tally.count):
        change[j], lists[GIVEN, moved] = point[j] if exact else (point[j] - base[j]) / size, j
        moved += change[j] != 0
    for equation in range(oracle.first_equation, oracle.equations):
        count = pick(lists, lists[GIVEN, :moved], work.indices[COLUMN], work.indices[EQUATION], equation)
        for at in range(count):
            factors[at] = change[lists[GIVEN, lists[PICKED, at]]]
        factors[count] = factors[count + 1] = factors[count + 2] = 0.0
        if not exact:
            for i in range(len(single)):
                single[i] = 0.0
            combine_single(oracle.x.single, lists[PICKED_COLUMNS, :count], factors, single)
        first, stop = entered(oracle, equation)
        for part in range(first, stop):
            total = eta[part * height : (part + 1) * height]
            if exact:
                combine(oracle.x, lists[PICKED_COLUMNS, :count], factors, total)
            for i in range(0 if exact else height):
                total[i] += size * single[i]
    return 0.0 if exact else work.level


@subroutine
def evaluate_rows(oracle: RowOracle, work: WorkingSet, unit: float) -> float:
    """The loss at the point, after `move_predictor` has given `unit`."""
    tally, by_row, state = work.tally[0], oracle.by_row, oracle.states[LATEST]
    gradient, columns = work.vectors[GRADIENT], work.indices[COLUMN]
    eta, residual, change, root = by_row[ETA], by_row[RESIDUAL], by_row[CHANGE], by_row[ROOT]
    dcopy(len(eta), residual, 1, change, 1)
    value, squares, misfit = evaluate(oracle.loss, eta, residual, state), 0.0, 0.0
    for i in range(len(eta)):
        change[i] = residual[i] - change[i] if unit else residual[i]
        squares += (state[i] * root[i]) ** 2
        misfit += (residual[i] * root[i]) ** 2
    tally.misfit = np.sqrt(misfit)
    tally.curvature = np.sqrt(squares) if abs(value) < np.inf else np.inf
    slots = work.indices[SLOTS, : tally.count]
    fill_gradient(oracle, slots, columns, work.indices[EQUATION], change, unit, gradient)
    if unit:
        daxpy(tally.count, 1.0, work.vectors[BASE_GRADIENT], 1, gradient, 1)
    return value


@subroutine
def times_frozen(oracle: RowOracle, column: Floats, equation: int, out: Floats) -> None:
    """The frozen Hessian over η, times a column that enters an equation."""
    times_hessian(
        oracle.loss, oracle.states[FROZEN], equation, column, out, oracle.states[COUPLING, : oracle.loss.rank]
    )


@bookkeeping
def row_hessian(oracle: RowOracle, work: WorkingSet, old: int, size: int) -> None:
    """Write the members' frozen Hessian in the upper triangle, from column `old` on."""
    x, lists, applied, products, upper = oracle.x, oracle.lists, oracle.applied, oracle.products, work.upper
    members, columns, equations = work.indices[MEMBERS], work.indices[COLUMN], work.indices[EQUATION]
    vector, whole, rough = oracle.by_row[VECTOR, : len(x.ones)], oracle.by_row[CHANGE], work.tally[0].rough
    step, unit = (len(products), work.gain) if rough else (1, 1.0)
    curvature = oracle.states[FROZEN, : len(vector)]
    for first in range(old, size, step):
        batch = min(step, size - first)
        for k in range(batch):
            if rough and oracle.equations == 1 and not (oracle.loss.rank and work.tally[0].coupled):
                _weigh(x.single[columns[members[first + k]]], curvature, unit, applied[0, k])
                continue
            unpack(x, columns[members[first + k]], vector)
            times_frozen(oracle, vector, equations[members[first + k]], whole)
            for equation in range(
                oracle.first_equation, oracle.equations if rough else oracle.first_equation
            ):
                _narrow(_of_equation(whole, equation, vector), unit, applied[equation, k])
        for equation in range(oracle.first_equation, oracle.equations):
            picked = lists[
                PICKED_COLUMNS, : pick(lists, members[: first + batch], columns, equations, equation)
            ]
            if not rough:
                project(x, picked, _of_equation(whole, equation, vector), products[0])
            elif batch == 1:
                project_single(x.single, picked, applied[equation, 0], products[0])
            else:
                cross_single(x.single, picked, applied[equation, : -(-batch // 4) * 4], products)
            for at in range(len(picked)):
                for k in range(batch):
                    upper[lists[PICKED, at], first + k] = products[k, at] * unit


@bookkeeping
def row_diagonal(oracle: RowOracle, work: WorkingSet, old: int, size: int) -> None:
    """The same for the diagonal alone, which is left in SPARE. It leaves out any coupling of rows."""
    x, lists, listed = oracle.x, oracle.lists, work.indices[MEMBERS, old:size]
    columns, curvature, out = work.indices[COLUMN], oracle.states[FROZEN], work.vectors[SPARE, old:]
    for equation in range(oracle.first_equation, oracle.equations):
        count = pick(lists, listed, columns, work.indices[EQUATION], equation)
        if oracle.equations > 1:
            times_frozen(oracle, x.ones, equation, oracle.by_row[CHANGE])
            curvature = _of_equation(oracle.by_row[CHANGE], equation, oracle.by_row[VECTOR, : len(x.ones)])
        for at in range(count):
            out[lists[PICKED, at]] = weighted_square(x, lists[PICKED_COLUMNS, at], curvature)
