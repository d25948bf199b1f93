"""This finds the direction that widens the most margins while it narrows none.

A linear programme does so, but it takes minutes for the thousands of margins that several classes have.
Gordan's theorem gives a quicker way. Either the point of the gradients' convex hull that is nearest to 0 is a
direction that widens them all, or that point is 0. Then the margins that make it up cancel, so none can widen
unless another narrows, and the search goes on among the directions that leave those unchanged.
"""

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.errors import ConvergenceError
from regspec.runtime.jobs import checkpoint

# The linear programme can lose its digits along an endless direction. It is then tried within these limits.
LONGEST_DIRECTIONS = (np.inf, 1e5, 1e3)
# The linear programme is quick for gradients of up to this many numbers in all.
SMALL_PROGRAMME = 10_000
# A smaller change in a margin than this, along a direction of length 1, is rounding error.
NO_CHANGE = 1e-9


def widest_direction(gradients: Floats) -> tuple[Floats, Bools]:
    """Return the direction, and which margins it widens. Each row of `gradients` has length 1."""
    if gradients.size > SMALL_PROGRAMME and (found := _by_nearest_points(gradients)):
        return found
    return _by_linear_programme(gradients)


def _by_nearest_points(gradients: Floats) -> tuple[Floats, Bools] | None:
    """Return None if rounding error leaves it open which side of the theorem holds."""
    from scipy.linalg import null_space

    free = np.eye(gradients.shape[1])
    while True:
        checkpoint()
        changes = gradients @ free
        movable = np.linalg.norm(changes, axis=1) > NO_CHANGE
        if not movable.any():
            return np.zeros(len(free)), movable
        changes = changes[movable]
        shares = _shares_of_nearest_point(changes)
        nearest = shares @ changes
        distance = np.linalg.norm(nearest)
        if (changes @ nearest > NO_CHANGE * distance).all():
            return free @ nearest / distance, movable
        # A direction of length 1 that narrows no margin widens each by at most distance / share.
        pinned = shares * NO_CHANGE > max(distance, np.finfo(float).eps)
        if not pinned.any():
            return None
        free = free @ null_space(changes[pinned], rcond=NO_CHANGE)


def _shares_of_nearest_point(points: Floats) -> Floats:
    """Return each row's weight in the point of their convex hull that is nearest to 0, up to a factor.

    Non-negative least squares finds them (Lawson and Hanson, 1974). If it fails they are all 0.
    """
    from scipy.optimize import nnls

    target = np.append(np.zeros(points.shape[1]), 1.0)
    try:
        return nnls(np.vstack([points.T, np.ones(len(points))]), target)[0]
    except RuntimeError:
        return np.zeros(len(points))


def _by_linear_programme(gradients: Floats) -> tuple[Floats, Bools]:
    """Maximise Σ t subject to 0 ≤ t ≤ min(1, gradients · d), so that t is 1 wherever it can be."""
    from scipy import sparse
    from scipy.optimize import linprog

    distinct, position = np.unique(gradients, axis=0, return_inverse=True)
    count, width = distinct.shape
    for longest in LONGEST_DIRECTIONS:
        result = linprog(
            np.repeat([0.0, -1.0], [width, count]),
            A_ub=sparse.hstack([sparse.csr_array(-distinct), sparse.eye_array(count)]),
            b_ub=np.zeros(count),
            bounds=[(-longest, longest)] * width + [(0, 1)] * count,
        )
        if result.success:
            return result.x[:width], result.x[width:][position.ravel()] > 0.5
    raise ConvergenceError("The fit is too close to separation to tell whether it exists. Use penalty=ridge.")
