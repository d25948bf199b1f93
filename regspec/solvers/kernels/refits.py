"""The compiled Newton loop, with which searches fit one set of columns after another by maximum likelihood.

It is built for thousands of small fits from good starts. It stops early in two cases, each with a proof: when
a bound of `dual_bound.py` shows that the model cannot beat a cutoff, and when its coefficients put every row
on the side of its outcome. It has no remedy for a hard fit: it reports that, and `search/refitting.py` hands
the model to the general solver. `refit_data.py` says what `members` and `state` are.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.compiled import couple, evaluate
from regspec.families.curvature import UNKNOWN
from regspec.families.loss import EVERY_EQUATION
from regspec.runtime.compiling import bookkeeping, kernel, subroutine
from regspec.solvers.kernels.blas import PLAIN, TRANSPOSED, UPPER, dpotrf, dsyrk, dtrsv
from regspec.solvers.kernels.dual_bound import remainder, set_rates
from regspec.solvers.kernels.refit_data import (
    CHANGE,
    CURVATURE,
    ETA,
    INTERCEPT,
    RESIDUAL,
    RefitData,
    enters,
    linear_predictor,
)

# How a refit ends.
CONVERGED = 0  # at the maximum or, if some rows are separated, at its limit
BEATEN = 1  # its deviance is proven to be above the cutoff
SEPARATED = 2  # it separates all the rows
UNFINISHED = 3  # it has used up its steps
STALLED = 4  # no step helps, or the information is singular

# Rows are taken this many at a time, so that their part of the model's columns stays in the cache.
TILE_ROWS = 256
# The error allowed in a deviance, as a share of the total weight.
DEVIANCE_ACCURACY = 1e-13
# A linear predictor this large stands for an infinite one.
INFINITE_ETA = 35.0
# A step that changes no η by this much stays where the quadratic model holds.
SHORT_STEP = 0.1
# A step that changes no η by this much is lost in rounding.
NEGLIGIBLE_STEP = 1e-9
# A fall in deviance this small may be hidden by the deviance's own rounding.
UNSEEN_FALL = 1e-6
# A step is accurate enough for a bound if two ways to work out its δ′Hδ agree to this share.
STEP_ROUNDING = 1e-6
# A margin must exceed this to be more than rounding error.
LEAST_MARGIN = 1e-8


class Workspace(NamedTuple):
    """Scratch arrays for a refit, since a kernel allocates nothing."""

    information: Floats  # its lower triangle, with the score as one more row
    block: Floats  # the same for the members of one equation
    tile: Floats  # a few rows of those members' weighted columns
    coupled: Floats  # U′x for each member, where the Hessian over η is diag(curvature) − UU′
    positions: Ints  # where the members of one equation are among all the members
    columns: Ints  # their columns
    step: Floats
    lapack_status: Ints

    @staticmethod
    def of(data: RefitData, most_members: int) -> "Workspace":
        size = most_members + 2
        return Workspace(
            information=np.empty((size, size)),
            block=np.empty((size, size)),
            tile=np.empty((size, TILE_ROWS)),
            coupled=np.empty((size, data.loss.rank)),
            positions=np.empty(size, np.int64),
            columns=np.empty(size, np.int64),
            step=np.empty(size),
            lapack_status=np.empty(1, np.int32),
        )

    def has_room_for(self, members: int) -> bool:
        return members + 2 <= len(self.step)


@subroutine
def _fill_tile(x: Floats, columns: Ints, first_row: int, scale: Floats, tile: Floats) -> None:
    """Copy the columns' values in len(scale) rows to the tile, each times its row's scale."""
    for position in range(len(columns)):
        target = tile[position]
        if columns[position] == INTERCEPT:
            for i in range(len(scale)):
                target[i] = scale[i]
        else:
            source = x[columns[position], first_row:]
            for i in range(len(scale)):
                target[i] = source[i] * scale[i]


@subroutine
def _add_equation(data: RefitData, members: Ints, equation: int, state: Floats, work: Workspace) -> None:
    """Add one equation's X′ diag(curvature) X to the information, and its X′ residual to the score."""
    count = 0
    for position in range(len(members)):
        if enters(data, members[position], equation):
            work.columns[count] = members[position] // data.equations
            work.positions[count] = position
            count += 1
    if count == 0:
        return
    work.positions[count] = len(members)

    # With residual/√curvature as one more column, one product gives both.
    rows = len(data.offset)
    working_residual = work.tile[count]
    roots = work.tile[count + 1]
    stride = work.block.shape[1]
    for first_row in range(0, rows, TILE_ROWS):
        length = min(TILE_ROWS, rows - first_row)
        residual = state[RESIDUAL, equation * rows + first_row :]
        curvature = state[CURVATURE, equation * rows + first_row :]
        for i in range(length):
            roots[i] = np.sqrt(max(curvature[i], 1e-300))
            working_residual[i] = residual[i] / roots[i]
        _fill_tile(data.x, work.columns[:count], first_row, roots[:length], work.tile)
        so_far = 1.0 if first_row else 0.0
        dsyrk(UPPER, TRANSPOSED, count + 1, length, 1.0, work.tile, TILE_ROWS, so_far, work.block, stride)
    for a in range(count + 1):
        for b in range(min(a + 1, count)):
            work.information[work.positions[a], work.positions[b]] += work.block[a, b]


@subroutine
def _score_and_information(data: RefitData, members: Ints, state: Floats, work: Workspace) -> None:
    """Fill in `work.information` at the η of `state`. The CHANGE row of `state` is overwritten."""
    count = len(members)
    information = work.information
    for a in range(count + 1):
        for b in range(count + 1):
            information[a, b] = 0.0
    for equation in range(data.equations):
        _add_equation(data, members, equation, state, work)

    # Risk sets and classes couple the entries of η, which takes X′UU′X from the information.
    rank = data.loss.rank
    if rank == 0:
        return
    ones = state[CHANGE, : len(data.offset)]
    for i in range(len(ones)):
        ones[i] = 1.0
    for position in range(count):
        member = members[position]
        column = ones
        equation = member % data.equations
        if member >= 0:
            column = data.x[member // data.equations]
            if data.shared_slopes:
                equation = EVERY_EQUATION
        couple(data.loss, state[CURVATURE], equation, column, work.coupled[position])
    dsyrk(UPPER, TRANSPOSED, count, rank, -1.0, work.coupled, rank, 1.0, information, information.shape[1])


@bookkeeping
def _solve_for_step(work: Workspace, total_weight: float, factor: Floats, step: Floats) -> tuple[float, bool]:
    """Fill in the Newton step and the Cholesky factor of the information.

    Return the Newton decrement, which is the fall in deviance that the step predicts, and whether the step is
    exact. It is not if the information is singular to working precision, and had to be damped.
    """
    count = len(step)
    information = work.information
    damping = 0.0
    while True:
        for a in range(count):
            step[a] = information[count, a]
            for b in range(a):
                factor[a, b] = information[a, b]
            factor[a, a] = information[a, a] + damping * (abs(information[a, a]) + total_weight) + 1e-200
        dpotrf(UPPER, count, factor, factor.shape[1], work.lapack_status)
        if work.lapack_status[0] == 0 or damping > 1:
            break
        damping = max(100 * damping, 1e-14)
    dtrsv(UPPER, TRANSPOSED, PLAIN, count, factor, factor.shape[1], step, 1)
    decrement = 0.0
    for a in range(count):
        decrement += step[a] * step[a]
    dtrsv(UPPER, PLAIN, PLAIN, count, factor, factor.shape[1], step, 1)
    return decrement, damping == 0


@bookkeeping
def _separating_margin(margins: Ints, eta: Floats, offset: Floats) -> float:
    """Return the least of Xβ's margins if all are positive, and otherwise 0.

    A positive result proves that all the rows are separated: scaling β up takes the loss to its least.
    """
    least = np.inf
    for pair in range(margins.shape[1]):
        higher = margins[0, pair]
        lower = margins[1, pair]
        margin = 0.0
        if higher >= 0:
            margin += eta[higher] - offset[higher % len(offset)]
        if lower >= 0:
            margin -= eta[lower] - offset[lower % len(offset)]
        if not margin > LEAST_MARGIN:
            return 0.0
        least = min(least, margin)
    return least if least < np.inf else 0.0


@subroutine
def _set_eta(data: RefitData, members: Ints, beta: Floats, eta: Floats) -> None:
    """Write Xβ plus the offset to `eta`."""
    linear_predictor(data, members, beta, eta)
    rows = len(data.offset)
    for equation in range(data.equations):
        of_equation = eta[equation * rows :]
        for i in range(rows):
            of_equation[i] += data.offset[i]


@subroutine
def _deviance_along(data: RefitData, state: Floats, length: float) -> float:
    """Add `length` times the change to η, bring the derivatives up to date, and return the deviance."""
    size = len(data.offset) * data.equations
    eta = state[ETA, :size]
    change = state[CHANGE]
    if length:
        for i in range(size):
            eta[i] += length * change[i]
    return 2 * evaluate(data.loss, eta, state[RESIDUAL, :size], state[CURVATURE])


@subroutine
def _measure_change(change: Floats, curvature: Floats) -> tuple[float, float, float]:
    """Return Σ cδ², Σ c|δ|³, and an upper bound on max |δ| that is quicker to find than the maximum."""
    squares = 0.0
    cubes = 0.0
    fourth_powers = 0.0
    for i in range(len(change)):
        square = change[i] * change[i]
        squares += curvature[i] * square
        cubes += curvature[i] * square * abs(change[i])
        fourth_powers += square * square
    return squares, cubes, np.sqrt(np.sqrt(fourth_powers))


@kernel
def refit(
    data: RefitData,
    members: Ints,
    beta: Floats,
    cutoff: float,
    most_steps: int,
    state: Floats,
    factor: Floats,
    work: Workspace,
) -> tuple[int, float, float]:
    """Fit members of which none is aliased, by Newton's method from `beta`, which is overwritten.

    Return how the refit ended, its deviance, and its last Newton decrement. If it is BEATEN, the deviance is
    a proven lower bound that exceeds `cutoff`.

    If it has CONVERGED, the deviance is the one at the end of the last step. `state` is that at its start,
    with the step as its CHANGE, and the lower triangle of `factor` is the Cholesky factor of the information
    there. `work.step` has what is left to add to `beta` to reach the step's end, which is 0 unless some rows
    are separated.
    """
    count = len(members)
    step = work.step[:count]
    change = state[CHANGE, : len(data.offset) * data.equations]
    _set_eta(data, members, beta, state[ETA])
    deviance = _deviance_along(data, state, 0.0)
    if not deviance < np.inf:
        return STALLED, np.inf, np.inf
    if count == 0:
        for i in range(len(change)):
            change[i] = 0.0
        set_rates(data, state)
        return CONVERGED, deviance, 0.0

    for _ in range(most_steps):
        # 1. Stop if the coefficients separate all the rows.
        margin = _separating_margin(data.margins, state[ETA], data.offset)
        if margin:
            for a in range(count):
                beta[a] *= INFINITE_ETA / margin
            return SEPARATED, deviance, np.inf

        # 2. Find the Newton step, and its change to η.
        _score_and_information(data, members, state, work)
        decrement, exact = _solve_for_step(work, data.total_weight, factor, step)
        linear_predictor(data, members, step, change)
        squares, cubes, longest = _measure_change(change, state[CURVATURE])
        set_rates(data, state)

        # 3. Stop if the model is proven to lose. Σ cδ² is the decrement, or exceeds it if rows are coupled.
        discrepancy = decrement - squares if data.loss.rank else abs(decrement - squares)
        if exact and discrepancy <= STEP_ROUNDING * decrement and deviance - decrement > cutoff:
            bound = deviance - decrement - remainder(data, state, change, decrement)
            if bound > cutoff:
                return BEATEN, bound, decrement

        # 4. Stop at convergence. After a short step of exact Newton, the error is of the third order.
        short = longest < SHORT_STEP
        error = decrement
        if short and data.decay.shape != UNKNOWN:
            error = min(decrement, cubes)
        if error < DEVIANCE_ACCURACY * data.total_weight:
            if short:
                for a in range(count):
                    beta[a] += step[a]
                    step[a] = 0.0
            return CONVERGED if exact else STALLED, deviance - decrement, decrement

        # 5. Take the step, and halve it until the deviance falls.
        allowance = UNSEEN_FALL if short and decrement < UNSEEN_FALL else 0.0
        length = 1.0
        reached = _deviance_along(data, state, length)
        while not reached < deviance + allowance:
            length = min(length / 2, INFINITE_ETA / longest)
            if not length * longest > NEGLIGIBLE_STEP:
                return STALLED, deviance, np.inf
            _set_eta(data, members, beta, state[ETA])
            reached = _deviance_along(data, state, length)
        for a in range(count):
            beta[a] += length * step[a]
        deviance = reached
    return UNFINISHED, deviance, np.inf
