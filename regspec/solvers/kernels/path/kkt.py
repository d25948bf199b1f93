"""Step 2 of the path kernel: the Karush–Kuhn–Tucker (KKT) conditions, and the objective's change in a step.

Let g be the loss's gradient for a block b, and t its threshold. The conditions are

    g + λ ridge b + t b/‖b‖ = 0   if b ≠ 0,
    ‖g‖ ≤ t                       if b = 0.

Under a concave penalty t depends on ‖b‖, so they are those of the lasso that touches the penalty at the
point (Zou and Li, 2008).

A *block* is one coefficient, or a group that is penalised together, and a *slot* is a coefficient's place in
the kernel's arrays. `working_set.py` defines those arrays, and `follow.py` has the loop that calls this file.
"""

import numpy as np

from regspec.runtime.compiling import bookkeeping, inlined, subroutine
from regspec.solvers.kernels.path.constants import (
    CANCELLATION,
    DAMPED_ITERATIONS,
    GRADIENT_EPSILON,
    MOST_DAMPING,
)
from regspec.solvers.kernels.path.working_set import (
    GRADIENT,
    NORM_OF_COLUMN,
    POINT,
    PREVIOUS,
    PREVIOUS_GRADIENT,
    SUBGRADIENT,
    UNIT,
    WorkingSet,
    block_norm,
    secant_row,
)


@bookkeeping
def check_kkt(work: WorkingSet, lambda_: float, tolerance: float) -> tuple[float, float, float]:
    """Measure how far each block of the working set is from the KKT conditions, at POINT and GRADIENT.

    This fills in SUBGRADIENT, UNIT, and each block's norm, threshold and violation. It returns the largest
    violation among non-zero blocks, the largest among those at 0, and the rounding error in the gradient of
    a column of norm 1. Violations are multiples of what the tolerance or rounding allows, so 1 passes.
    """
    state = work.state[0]
    point = work.vectors[POINT]
    gradient = work.vectors[GRADIENT]
    column_norm = work.vectors[NORM_OF_COLUMN]
    unit = work.vectors[UNIT]
    subgradient = work.vectors[SUBGRADIENT]

    eta_size = 0.0
    for slot in range(state.n_slots):
        eta_size += abs(point[slot]) * column_norm[slot]
    slowness = 1.0 + (state.iterations // DAMPED_ITERATIONS) ** 4
    rounding = GRADIENT_EPSILON * (work.residual_scale + work.curvature_scale * eta_size)
    # A column far off centre also has the intercept's rounding, which is allowed for once steps stop helping.
    rounding *= min(1 + work.off_centre, slowness)

    worst_nonzero = 0.0
    worst_zero = 0.0
    for at in range(state.n_blocks):
        block = work.blocks[at]
        start = block.start
        stop = block.stop
        norm = block_norm(point, start, stop)
        at_zero = lambda_ * block.lasso
        threshold = _threshold(at_zero, block.concavity, work.plateau, norm)
        damping = min(block.damping, MOST_DAMPING * lambda_ * block.kkt_unit) / slowness
        block.norm = norm
        block.threshold = threshold
        block.on_concave_piece = threshold > 0 and block.concavity * norm >= at_zero * work.plateau
        block.ridge_curvature = lambda_ * block.ridge + damping

        if norm > 0:
            for slot in range(start, stop):
                unit[slot] = point[slot] / norm
                ridge_slope = lambda_ * block.ridge * point[slot]
                subgradient[slot] = gradient[slot] + ridge_slope + threshold * unit[slot]
            gap = block_norm(subgradient, start, stop)
        else:
            # This is how steeply the loss falls, in the best direction that the block's sign allows.
            fall = -block.sign * gradient[start] if block.sign else block_norm(gradient, start, stop)
            gap = fall - threshold
            block.past_threshold = gap
            if gap <= 0:
                block.violation = 0.0
                subgradient[start] = 0.0
                continue
            for slot in range(start, stop):
                unit[slot] = -gradient[slot] / fall
                subgradient[slot] = -gap * unit[slot]

        # Under a huge λ any gradient would pass, so the scale is at most that of the largest gradient.
        allowed = tolerance * min(lambda_ * block.kkt_unit, work.residual_scale * column_norm[start])
        violation = gap / max(allowed, rounding * column_norm[start])
        if np.isnan(violation):
            violation = np.inf
        block.violation = violation
        if norm > 0:
            worst_nonzero = max(worst_nonzero, violation)
        else:
            worst_zero = max(worst_zero, violation)
    return worst_nonzero, worst_zero, rounding


@subroutine
def measure_step(work: WorkingSet, lambda_: float, loss: float) -> tuple[float, float]:
    """Return the objective's rise from PREVIOUS to POINT, and the step's size, as Σ |step| × column norm.

    `loss` is that at POINT, where `check_kkt` must have run. The step, and the change that it made in the
    objective's gradient, are written as the next secant.
    """
    state = work.state[0]
    vectors = work.vectors
    point = vectors[POINT]
    previous = vectors[PREVIOUS]
    gradient = vectors[GRADIENT]
    previous_gradient = vectors[PREVIOUS_GRADIENT]
    column_norm = vectors[NORM_OF_COLUMN]
    row = secant_row(vectors, state.n_secants)
    step = vectors[row]
    gradient_change = vectors[row + 1]

    # The loss's part.
    trapezoid_rise = 0.0
    distance = 0.0
    for slot in range(state.n_slots):
        step[slot] = point[slot] - previous[slot]
        gradient_change[slot] = gradient[slot] - previous_gradient[slot]
        trapezoid_rise += 0.5 * (gradient[slot] + previous_gradient[slot]) * step[slot]
        distance += abs(step[slot]) * column_norm[slot]
    rise = loss - state.loss
    # The loss is itself a difference of sums, so a small loss can still have their rounding error.
    size_of_sums = work.residual_scale**2 / work.curvature_scale
    if abs(rise) <= CANCELLATION * (abs(state.loss) + 1e-4 * size_of_sums):
        rise = trapezoid_rise

    # The penalty's part.
    for at in range(state.n_blocks):
        block = work.blocks[at]
        old_norm = block_norm(previous, block.start, block.stop)
        new_norm = block.norm
        if old_norm + new_norm == 0:
            continue
        at_zero = lambda_ * block.lasso
        old_threshold = _threshold(at_zero, block.concavity, work.plateau, old_norm)
        new_threshold = block.threshold
        # The gradient of the lasso's part is b times these. Its jump at 0 is no curvature, and is left out.
        if old_norm > 0 and new_norm > 0:
            old_multiple = old_threshold / old_norm
            new_multiple = new_threshold / new_norm
        else:
            old_multiple = (new_threshold - old_threshold) / (new_norm - old_norm)
            new_multiple = old_multiple
        rise_in_square = 0.0  # of the norm, found without cancellation
        for slot in range(block.start, block.stop):
            rise_in_square += step[slot] * (point[slot] + previous[slot])
            lasso_change = new_multiple * point[slot] - old_multiple * previous[slot]
            gradient_change[slot] += block.ridge_curvature * step[slot] + lasso_change
        rise += 0.5 * lambda_ * block.ridge * rise_in_square
        if old_threshold != new_threshold and abs(new_norm - old_norm) > CANCELLATION * new_norm:
            new_penalty = _concave_penalty(at_zero, block.concavity, work.plateau, new_norm)
            old_penalty = _concave_penalty(at_zero, block.concavity, work.plateau, old_norm)
            rise += new_penalty - old_penalty
        else:
            rise += 0.5 * (old_threshold + new_threshold) * rise_in_square / (old_norm + new_norm)
    return rise, distance


@inlined
def _threshold(at_zero: float, concavity: float, plateau: float, norm: float) -> float:
    """Return the threshold at this norm. It stays at `at_zero` for a plateau, and then falls to 0."""
    falling = at_zero * (1 + plateau) - concavity * norm
    if falling > at_zero:
        return at_zero
    return falling if falling > 0 else 0.0


@inlined
def _concave_penalty(at_zero: float, concavity: float, plateau: float, norm: float) -> float:
    """Return the integral of the threshold from 0 to this norm. The concavity must be positive."""
    threshold = _threshold(at_zero, concavity, plateau, norm)
    fallen = at_zero - threshold
    return threshold * norm + fallen * (at_zero * (plateau + 0.5) - 0.5 * threshold) / concavity
