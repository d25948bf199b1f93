"""The memory that the path kernel works in, and the prices by which it chooses a Hessian."""

from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.families.loss import EVERY_EQUATION
from regspec.solvers.descent.dual import dual_price
from regspec.solvers.descent.problem import Problem
from regspec.solvers.descent.smooth import Smooth
from regspec.solvers.kernels.active_set import JITTER
from regspec.solvers.kernels.cost_model import COSTS
from regspec.solvers.kernels.gram_oracle import GramOracle
from regspec.solvers.kernels.row_oracle import OFFSET, ROOT, RowOracle
from regspec.solvers.kernels.screening import Screen
from regspec.solvers.kernels.working_set import (
    BLOCK,
    LASSO,
    MEMBERS,
    OWNER,
    RIDGE,
    SECANTS,
    SLOTS,
    SPREAD,
    TALLY,
    WorkingSet,
)

# How many steps correct a factor, and how many a diagonal.
FACTOR_SECANTS, DIAGONAL_SECANTS = 5, 16
# With one equation, a new factor saves only about this share of the further steps: entrants cause the rest.
AGEING = 0.4
# The widest factor, which takes 128 MB. A larger active set uses the diagonal, unless G is already held.
WIDEST_FACTOR = 4000
# Each column of a sparse Hessian takes a whole pass. So in a design of more than SPARSE_WIDTH columns, the
# diagonal is preferred for an active set of more than SPARSE_FACTOR.
SPARSE_WIDTH, SPARSE_FACTOR = 500, 100
# A factor of whole terms ages quickly as their lengths change, so the diagonal is preferred beyond this size.
GROUPED_FACTOR = 300
# Any factor is given up beyond this many coefficients for each row. The lasso never has so many.
RANK_FACTOR = 1.6
# The relative error of a product in single precision, before it is summed over many rows.
SINGLE_ROUNDING = 6e-8
# A smaller design gains nothing from a Hessian in single precision.
LEAST_ROUGH_CELLS = 30_000
# Screening remembers up to this many residuals, while they take less than a share of a pass over X.
MOST_RESIDUALS, RESIDUALS_SHARE = 24, 0.02

# Multiplications between returns to Python: a few tenths of a second.
WORK_PER_CALL = 2e9


class Tactics(NamedTuple):
    costs: Any  # one COSTS record
    room: int  # for a factor
    order: int  # see `Course`
    depth: int


def tactics_for(problem: Problem, count: int) -> Tactics:
    """For a working set that may come to have `count` coefficients."""
    smooth, family, height = problem.smooth, problem.model.family, len(problem.smooth.offset)
    rank, room = height * family.predictors, min(count, WIDEST_FACTOR)
    lasso = not (problem.grouped or problem.blocks.table[RIDGE].any())
    most = GROUPED_FACTOR if problem.grouped else count
    if not smooth.dense:
        each = 6.0 * smooth.x.nnz / smooth.x.shape[1]
        cross = each if smooth.loss else 2.0
        most = most if smooth.x.shape[1] <= SPARSE_WIDTH else SPARSE_FACTOR
    elif smooth.loss:
        each, cross, most = 0.75 * height, height / 6, min(most, int(RANK_FACTOR * rank) + 50)
    else:
        each, cross, room = 0.5 * height, 2.0, count
    column = height * family.equations * (20.0 if smooth.loss and smooth.loss.compiled.rank else 2.0)
    # The lasso for least squares has an exact factor, and a path made of straight lines.
    exact = family.quadratic and lasso
    linear, diagonal = (
        exact and not problem.concavity,
        min(most, room) < (min(count, rank) if lasso else count),
    )
    ageing = 0.0 if exact else 1.0 if family.equations > 1 else AGEING
    prices = 25.0 * height * family.equations, each + 60, cross, column, ageing, each * problem.count / 2
    costs = np.array([(*prices, most, 0.0, dual_price(problem), 0.0, 0.0, WORK_PER_CALL)], COSTS)
    depth = DIAGONAL_SECANTS if diagonal else 0 if linear else FACTOR_SECANTS
    # A concave penalty's path jumps, so it is not extrapolated.
    return Tactics(costs, room, 1 if problem.concavity else 2 if linear else 3, depth)


def working_set(problem: Problem, tactics: Tactics, capacity: int) -> WorkingSet:
    tally, room = np.zeros(1, TALLY), min(tactics.room, capacity, int(tactics.costs[0]["most_factored"]))
    tally["factored"], tally["jitter"], tally["blur"], tally["scale"] = 1, JITTER, np.inf, 1
    tally["rough"] = problem.smooth.single is not None and problem.smooth.x.size >= LEAST_ROUGH_CELLS
    loss = problem.smooth.loss
    tally["coupled"] = not (loss and loss.compiled.rank and problem.model.family.equations == 1)
    return WorkingSet(
        tally,
        np.zeros(capacity, BLOCK),
        np.zeros((SLOTS + 1, capacity), np.int64),
        np.zeros((SECANTS + 2 * tactics.depth + 2, capacity)),
        _factor(room),
        np.empty(1, np.int32),
        np.empty((tactics.depth, 2)),
        problem.smooth.level,
        problem.smooth.gain,
        float(problem.smooth.tilt),
        problem.concavity is not None,
        problem.concavity.plateau if problem.concavity else 0.0,
    )


def _factor(room: int) -> Floats:
    """An odd stride keeps a column's elements from competing for the same lines of the cache."""
    return np.empty((room, room | 1))


def with_room_to_factor(work: WorkingSet, tactics: Tactics) -> WorkingSet:
    """Where steps on the diagonal are slow, room for the factor that the kernel would rather have."""
    room, wanted = min(tactics.room, len(work.blocks)), tactics.costs[0]["room_wanted"]
    if work.tally[0]["factored"] or not len(work.upper) < wanted <= room:
        return work
    return work._replace(upper=_factor(min(room, int(2 * wanted))))


def release(problem: Problem, work: WorkingSet, screen: Screen, bar: float) -> Bools:
    """Give back to the screen the blocks at 0 whose ratio is below this share of λ. Returns which stay."""
    blocks, members = work.blocks[: work.tally[0]["blocks"]], work.indices[MEMBERS, : work.tally[0]["size"]]
    kept = (
        (blocks["lasso"] == 0)
        | (blocks["length"] > 0)
        | (blocks["violation"] > (bar - 1) * blocks["threshold"])
    )
    kept[work.indices[OWNER, members]] = True
    released = blocks["number"][~kept]
    screen.sway[released], screen.read_at[released] = _sways(problem, released), -len(screen.residuals)
    return kept


def carried_over(old: WorkingSet, kept: Bools, new: WorkingSet) -> WorkingSet:
    """Fill an empty working set with some of another's blocks, which include the active ones."""
    tally, blocks = old.tally[0], old.blocks[: len(kept)][kept]
    staying, size = kept[old.indices[OWNER, : tally["count"]]], tally["size"]
    (slots,) = staying.nonzero()
    places, count, widths = staying.cumsum() - 1, len(slots), blocks["stop"] - blocks["start"]
    blocks["stop"] = widths.cumsum()
    blocks["start"] = blocks["stop"] - widths
    new.tally[0], new.blocks[: len(blocks)] = tally, blocks
    new.tally["blocks"], new.tally["count"], new.tally["wanted"] = len(blocks), count, 0
    new.vectors[:, :count], new.indices[:, :count] = old.vectors.take(slots, 1), old.indices.take(slots, 1)
    new.indices[OWNER, :count], new.indices[SLOTS, :count] = (
        np.arange(len(blocks)).repeat(widths),
        places[slots],
    )
    new.indices[MEMBERS, :size] = places[old.indices[MEMBERS, :size]]
    if tally["factored"]:
        new.upper[:size, :size] = old.upper[:size, :size]
    return new


def gram_oracle(smooth: Smooth) -> GramOracle:
    by_column = np.zeros((4, len(smooth.offset)))
    by_column[:2] = smooth.offset, smooth.x.diagonal()
    return GramOracle(smooth.columns, by_column)


def row_oracle(problem: Problem) -> RowOracle:
    smooth, family, height = problem.smooth, problem.model.family, len(problem.smooth.offset)
    x, lists = smooth.columns, np.empty((3, problem.count + 4), np.int64)
    assert smooth.loss
    loss, equations, shared = smooth.loss.compiled, family.equations, family.predictors < family.equations
    by_row = np.zeros((6, equations, height))
    by_row[OFFSET], by_row[ROOT] = smooth.offset, smooth.per_root
    rounding = SINGLE_ROUNDING * (1 + smooth.tilt + height**0.5 / 100) if smooth.dense else np.inf
    batch = 4 * min(max(smooth.x.shape[1] // (16 * equations), 1), 4) if smooth.dense else 1
    return RowOracle(
        loss,
        x,
        EVERY_EQUATION if shared else 0,
        equations,
        rounding / float(smooth.loss.observed.weights.sum()) ** 0.5,
        by_row.reshape(6, -1),
        np.empty((3, max(loss.width, loss.rank))),
        np.zeros(x.single.shape[1], np.float32),
        lists,
        np.zeros((equations + shared, batch, x.single.shape[1]), np.float32),
        np.empty((batch, problem.count + 4)),
    )


def screen_for(problem: Problem, used: bool) -> Screen:
    """With no block read yet."""
    if not used:
        floats, ints, ring = np.empty(0), np.empty(0, np.int64), np.empty((0, 0))
        return Screen(problem.blocks, floats, floats, ints, ring, ring, ints, floats)
    table, family, height = problem.blocks.table, problem.model.family, len(problem.smooth.offset)
    count, cells = table.shape[1], len(problem.smooth.columns.values)
    depth = min(max(int(RESIDUALS_SHARE * cells / height), 1), MOST_RESIDUALS)
    sway = _sways(problem, slice(None))
    residuals, bounds = np.zeros((depth, height * family.equations)), np.empty((depth + 1, 2))
    room = np.empty(count + 1, np.int64), np.empty(problem.count)
    return Screen(problem.blocks, np.zeros(count), sway, np.full(count, -depth), residuals, bounds, *room)


def _sways(problem: Problem, blocks: Ints | slice) -> Floats:
    """A shared slope meets the sum of the equations' residuals, which is longer than any one of them."""
    family, table = problem.model.family, problem.blocks.table[:, blocks]
    spread = table[SPREAD] * (family.equations / family.predictors) ** 0.5
    return spread / np.where(table[LASSO] > 0, table[LASSO], np.inf)
