"""Preconditioned conjugate gradients solve A x = b from products with A, which need never be written out."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from regspec.arrays import Floats

# `shrunk_by_iteration` ends once it has cut the squared length of the residual by this factor,
REDUCTION = 1e-18
# or to this, which is rounding error.
NEGLIGIBLE_SQUARED_RESIDUAL = 1e-26
MOST_SHRINKING_STEPS = 200

# A linear map of each row of a matrix.
RowMap: TypeAlias = Callable[[Floats], Floats]


class Iterate(NamedTuple):
    """This is where conjugate gradients stopped. Its arrays have a row for each right-hand side."""

    solution: Floats
    preconditioned_residual: Floats
    converged: bool


def _identity(vectors: Floats) -> Floats:
    return vectors


def conjugate_gradients(
    times: RowMap,
    right_sides: Floats,
    *,
    most_steps: int,
    tolerance: float,
    reduction: float = 0.0,
    precondition: RowMap = _identity,
    metric: RowMap = _identity,
) -> Iterate:
    """Solve A x = b for each row b of `right_sides`, starting from 0. `times` multiplies by A.

    A must be symmetric and not negative under the inner product u′ metric(v). A row stops moving once its
    residual r has r′ metric(precondition(r)) within `tolerance`, plus `reduction` times its first value.
    """
    residual = right_sides.copy()
    solution = np.zeros_like(residual)
    preconditioned = precondition(residual)
    direction = preconditioned.copy()
    size = np.vecdot(residual, metric(preconditioned))
    small_enough = tolerance + reduction * size
    for _ in range(most_steps):
        moving = size > small_enough
        if not moving.any():
            break
        product = times(direction)
        curvature = np.vecdot(product, metric(direction))
        length = np.divide(size, curvature, out=np.zeros_like(size), where=moving)[:, None]
        solution += length * direction
        residual -= length * product
        preconditioned = precondition(residual)
        last_size = size
        size = np.vecdot(residual, metric(preconditioned))
        direction *= np.divide(size, last_size, out=np.zeros_like(size), where=moving)[:, None]
        direction += preconditioned
    return Iterate(solution, preconditioned, converged=bool((size <= small_enough).all()))


def shrunk_by_iteration(
    sums: Floats, times_h: RowMap, times_g: RowMap, nearly: RowMap, reduction: float = REDUCTION
) -> Floats:
    """Solve (I + H G) a = v for a vector v, or for each row of several. `nearly` solves it for a simpler H.

    H and G are symmetric and not negative. The system is (H + G⁻¹) b = v for b = G a, in a form that lets G
    be singular. Inner products are those of b.
    """
    last = conjugate_gradients(
        lambda vectors: vectors + times_h(times_g(vectors)),
        np.atleast_2d(sums),
        most_steps=MOST_SHRINKING_STEPS,
        tolerance=NEGLIGIBLE_SQUARED_RESIDUAL,
        reduction=reduction,
        precondition=nearly,
        metric=times_g,
    )
    # The inner products cannot see the part of a that G takes to 0, and this last step can.
    return (last.solution + last.preconditioned_residual).reshape(sums.shape)
