"""The residuals and loss of several models over one block of rows, each model on its own subset."""

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.methods.kernels.compiling import kernel
from regspec.methods.kernels.likelihood import evaluate


@kernel
def to_residuals(
    family: int,
    y: Floats,
    w: Floats,
    offset: Floats,
    included: Bools,
    start: int,
    subsets: Ints,
    intercepts: Floats,
    products: Floats,
    sums: Floats,
) -> None:
    """Turn Xb, models by the rows from `start` on, into w (y − μ). Add their sum and the loss to `sums`."""
    size = products.shape[1]
    eta, weights, curvature = np.empty(size), np.empty(size), np.empty(size)
    y, w, offset = y[start : start + size], w[start : start + size], offset[start : start + size]
    for model in range(len(products)):
        row, inside, intercept = products[model], included[subsets[model]][start:], intercepts[model]
        for i in range(size):
            eta[i] = row[i] + intercept + offset[i] if inside[i] else 0.0
            weights[i] = w[i] if inside[i] else 0.0
        sums[model, 1] += evaluate(family, y, weights, eta, row, curvature)
        total = 0.0
        for i in range(size):
            total += row[i]
        sums[model, 0] += total
