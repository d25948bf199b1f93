"""Preconditioned conjugate gradients for (I + H G) a = v, where H and G are symmetric and not negative.

That is (H + G⁻¹) b = v for b = G a, in a form that lets G be singular. Inner products are those of b.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from regspec.arrays import Floats

# The steps end once they have cut the squared length of the residual by this factor, or to rounding error.
REDUCTION = 1e-18
ROUNDING_ERROR = 1e-26
MOST_STEPS = 200

# A linear map of each row of a matrix.
RowMap: TypeAlias = Callable[[Floats], Floats]


def shrunk_by_iteration(
    sums: Floats, times_h: RowMap, times_g: RowMap, nearly: RowMap, reduction: float = REDUCTION
) -> Floats:
    """Return a for a vector v, or for each row of several. `nearly` solves the system for a simpler H."""
    residual = np.atleast_2d(sums).copy()
    solution = np.zeros_like(residual)
    direction = preconditioned = nearly(residual)
    size = np.vecdot(residual, times_g(preconditioned))
    enough = reduction * size + ROUNDING_ERROR
    for _ in range(MOST_STEPS):
        active = size > enough
        if not active.any():
            break
        scaled = times_g(direction)
        product = direction + times_h(scaled)
        length = np.divide(size, np.vecdot(product, scaled), out=np.zeros_like(size), where=active)[:, None]
        solution += length * direction
        residual -= length * product
        preconditioned = nearly(residual)
        last_size = size
        size = np.vecdot(residual, times_g(preconditioned))
        memory = np.divide(size, last_size, out=np.zeros_like(size), where=active)[:, None]
        direction = preconditioned + memory * direction
    # The inner products cannot see the part of a that G takes to 0, and this last step can.
    return (solution + preconditioned).reshape(sums.shape)
