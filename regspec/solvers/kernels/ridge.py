"""The inner loops of iterative ridge, for many fits at once: a row of each array is a fit."""

import numpy as np

from regspec.arrays import Floats
from regspec.runtime.compiling import kernel
from regspec.solvers.kernels.likelihood import evaluate


@kernel
def to_residuals(
    family: int, y: Floats, w: Floats, offset: Floats, fits: Floats, products: Floats, sums: Floats
) -> None:
    """Turn Xb into w (y − μ). `sums` gets their total, the loss and the total curvature."""
    size = len(y)
    eta, curvature = np.empty(size), np.empty(size)
    for fit in range(len(products)):
        row, intercept = products[fit], fits[fit, -1]
        for i in range(size):
            eta[i] = row[i] + intercept + offset[i]
        sums[fit, 1] = evaluate(family, y, w, eta, row, curvature)
        residuals = curvatures = 0.0
        for i in range(size):
            residuals += row[i]
            curvatures += curvature[i]
        sums[fit, 0], sums[fit, 2] = residuals, curvatures
