"""Minimise loss + penalty at each of a falling sequence of λ, by predicting and correcting.

The predictor extrapolates the last few solutions and their gradients. The corrector takes quasi-Newton
steps on the active set until the KKT conditions hold at an evaluated gradient, first on the working set and
then on every block. The scheme is that of Park and Hastie (2007), on a fixed grid.
"""

from typing import Any, NamedTuple

from regspec.arrays import Floats
from regspec.solvers.kernels.active_set import JITTER, admit, dismiss, enlist, prune, retreat
from regspec.solvers.kernels.blas import daxpy, dcopy
from regspec.solvers.kernels.concavity import shift_factor
from regspec.solvers.kernels.cost_model import PATIENT_ROUNDS, charge_hessian, renews_hessian
from regspec.solvers.kernels.gram_oracle import GramOracle, evaluate_gram, gram_hessian
from regspec.solvers.kernels.kkt import check_kkt, measure_step
from regspec.solvers.kernels.lean import bookkeeping, kernel, subroutine
from regspec.solvers.kernels.newton_step import advance, find_direction
from regspec.solvers.kernels.row_oracle import (
    FROZEN,
    LATEST,
    RowOracle,
    evaluate_rows,
    move_predictor,
    row_diagonal,
    row_hessian,
)
from regspec.solvers.kernels.screening import Screen, screen_blocks
from regspec.solvers.kernels.working_set import (
    BASE,
    BASE_GRADIENT,
    GRADIENT,
    POINT,
    REMEMBERED,
    SOLUTIONS,
    WorkingSet,
    inner,
)

FINISHED, PAUSED, STUCK, STEP_WANTED = range(4)
# While there are few backtracks, a step is tried again with what its failure has taught. Then the Hessian is
# renewed, and each further one halves the step.
FREE_BACKTRACKS, MOST_BACKTRACKS = 3, 60
# A diagonal keeps its secants up to this many. Without them it would crawl, and so fail again.
TRUSTING_BACKTRACKS = 20
# Iterations at one λ. Only a diagonal Hessian on a badly conditioned problem needs more than a few dozen.
MOST_ROUNDS = 50_000
# A prediction whose excess seems to be below this is checked without a step.
SURE = 0.01
# Single precision may take this share of the tolerance.
LEEWAY = 0.02
# This share of the objective's fall is carried on to each next step, as room for it to rise.
CREDIT = 0.5


class Course(NamedTuple):
    """What is asked of the kernel, with room for the answer."""

    lambdas: Floats
    bars: Floats  # by λ: the ratio above which the strong rule enrols a block
    points: Floats  # by λ and slot
    values: Floats  # the loss
    tolerance: float
    promised: float  # no smaller; it will do where convergence is slow
    least_gauge: float  # for each unit of spread
    least_value: float  # the path ends after a loss below this
    most_size: int  # or after more non-zero coefficients than this
    order: int  # how many solutions the predictor uses
    depth: int  # how many secants correct the Hessian


@bookkeeping
def _predict(work: WorkingSet, course: Course) -> bool:
    """Extrapolate the point, by Lagrange's formula. True if the extrapolated gradient belongs to it."""
    tally, vectors, lambdas = work.tally[0], work.vectors, course.lambdas
    point, gradient, done, count = vectors[POINT], vectors[GRADIENT], tally.done, tally.count
    if done < 2 or lambdas[done - 1] - lambdas[done] > 2 * (lambdas[done - 2] - lambdas[done - 1]):
        return tally.has_base != 0
    first = max(done - course.order, 0)
    for j in range(count):
        point[j] = gradient[j] = 0.0
    for known in range(first, done):
        weight, place = 1.0, SOLUTIONS + 2 * (known % REMEMBERED)
        for other in range(first, done):
            if other != known:
                weight *= (lambdas[done] - lambdas[other]) / (lambdas[known] - lambdas[other])
        daxpy(count, weight, vectors[place], 1, point, 1)
        daxpy(count, weight, vectors[place + 1], 1, gradient, 1)
    whole = True
    for at in range(tally.blocks):
        block = work.blocks[at]
        if block.kinked and inner(point, vectors[BASE], block.start, block.stop) <= 0:
            for j in range(block.start, block.stop):
                whole &= point[j] == 0
                point[j] = 0.0
    return whole


@bookkeeping
def _accept(work: WorkingSet, value: float, rise: float, moved: bool) -> None:
    """Make the point the base. If the objective rose by more than it lately fell, go back to the old base.

    Some rises are allowed, as by Grippo, Lampariello and Lucidi (1986): the next secant repairs them.
    """
    tally, point, base = work.tally[0], work.vectors[POINT], work.vectors[BASE]
    tally.secants += moved and abs(value) < 1e308
    tally.has_base, tally.value = rise <= tally.credit, value
    dcopy(tally.count, work.vectors[GRADIENT], 1, work.vectors[BASE_GRADIENT], 1)
    if tally.has_base:
        tally.backtracks -= moved and tally.backtracks > 0
        tally.credit = CREDIT * (tally.credit - rise) if tally.rounds > 1 else 0.0
        dcopy(tally.count, point, 1, base, 1)
    else:
        tally.backtracks += 2
        # The next gradient is an update of this one, so the two change places.
        for j in range(tally.count):
            point[j], base[j] = base[j], point[j]


@subroutine
def _record(work: WorkingSet, course: Course) -> bool:
    """Keep the point as the solution at this λ. True if the path ends with it."""
    tally, vectors, size = work.tally[0], work.vectors, 0
    point, place = vectors[POINT], SOLUTIONS + 2 * (tally.done % REMEMBERED)
    dcopy(tally.count, point, 1, course.points[tally.done], 1)
    dcopy(tally.count, point, 1, vectors[place], 1)
    dcopy(tally.count, vectors[GRADIENT], 1, vectors[place + 1], 1)
    for j in range(tally.count):
        size += point[j] != 0
    course.values[tally.done] = tally.value
    tally.done, tally.credit = tally.done + 1, 0.0
    tally.rounds = tally.admitted = tally.backtracks = 0
    return tally.value < course.least_value or size > course.most_size


@kernel
def descend(
    work: WorkingSet,
    course: Course,
    costs: Any,
    gram: GramOracle | None,
    rows: RowOracle | None,
    screen: Screen,
) -> int:
    """Carry the path on. After PAUSED, make room for any coefficients that are wanted, and call again.

    After STEP_WANTED, take a `dual_step` first. It is compiled apart, as few paths need it.
    Either `gram` is None or both `rows` and `screen` are, and what they need is then not compiled.
    """
    tally = work.tally[0]
    costs[0].spent = 0.0
    while tally.done < len(course.lambdas):
        if tally.wanted or costs[0].spent > costs[0].allowance:
            return PAUSED
        if tally.rounds > MOST_ROUNDS or tally.backtracks > MOST_BACKTRACKS:
            return STUCK
        lambda_ = course.lambdas[tally.done]
        tolerance = course.tolerance if tally.rounds < PATIENT_ROUNDS else course.promised

        # 1. A gradient: predicted at a new λ, and otherwise evaluated.
        predicted = tally.rounds == 0 and _predict(work, course)
        value = tally.value
        tally.rounds += 1
        if gram is not None and not predicted:
            value = evaluate_gram(gram, work)
        if rows is not None and not predicted:
            allowed = LEEWAY * tolerance * min(lambda_ * course.least_gauge, work.level)
            value = evaluate_rows(rows, work, move_predictor(rows, work, allowed))

        # 2. The KKT conditions on the working set. A step that raised the objective is taken back.
        within, without, noise = check_kkt(work, lambda_, tolerance)
        optimal = max(within, without) <= (SURE if predicted else 1.0)
        if not predicted:
            rise, distance = measure_step(work, lambda_, value) if tally.has_base else (0.0, 0.0)
            _accept(work, value, min(rise, 0.0) if optimal else rise - noise * distance, distance > 0)
        if not tally.has_base or (optimal and predicted):
            continue

        # 3. If they hold, the other blocks are screened. The λ is solved unless one of them violates.
        if optimal:
            if rows is not None and screen_blocks(screen, rows, work, course.bars[tally.done]):
                within, without, noise = check_kkt(work, lambda_, tolerance)
            costs[0].spent += costs[0].screening
            if tally.wanted:
                continue
            if max(within, without) <= 1:
                if _record(work, course):
                    break
                continue

        # 4. Blocks leave and enter the active set, whose Hessian is brought up to date.
        if tally.dual:
            return STEP_WANTED
        anew = renews_hessian(costs, work, within) or tally.backtracks > FREE_BACKTRACKS or not tally.size
        if rows is not None and anew:
            dcopy(rows.loss.width, rows.states[LATEST], 1, rows.states[FROZEN], 1)
        if anew and (tally.factored or tally.backtracks > TRUSTING_BACKTRACKS):
            tally.secants, tally.jitter = 0, max(JITTER, tally.jitter / 3)
        dismiss(work, anew)
        prune(work)
        size = enlist(work, within, without)
        old = charge_hessian(costs, work, size, anew)
        while size > old:
            if gram is not None:
                gram_hessian(gram, work, old, size)
            if rows is not None and tally.factored:
                row_hessian(rows, work, old, size)
            if rows is not None and not tally.factored:
                row_diagonal(rows, work, old, size)
            if admit(work, old, size):
                break
            old = retreat(work, old)
            if tally.jitter > 1:
                return STUCK

        # 5. A quasi-Newton step, in pieces that each end where a block reaches 0 or leaves the curve.
        reach = 1.0 / (1 << max(tally.backtracks - FREE_BACKTRACKS, 0))
        bold = reach == 1  # only a full step makes the factor less definite, and only once
        while reach > 0:
            prune(work)
            if work.concave and tally.factored:
                shift_factor(work, bold)
            find_direction(work, course.depth)
            reach, bold = advance(work, lambda_, reach), False
    return FINISHED
