"""The loss and its gradient over η for many ridge fits at once, between two matrix products."""

import numpy as np

from regspec.arrays import Floats
from regspec.families.compiled import evaluate
from regspec.families.loss import CompiledLoss
from regspec.runtime.compiling import kernel


@kernel
def to_residuals(
    loss: CompiledLoss, weights: Floats, offset: Floats, intercepts: Floats, products: Floats, sums: Floats
) -> None:
    """Turn Xb, as fits × predictors × rows, into the negative gradient over it.

    A row of weight 0 may be predicted wildly, so it is given no Xb that could overflow.
    `sums` gets each equation's total residual, then the loss, Σ|residual| and the total curvature.
    """
    (fits, predictors, size), equations = products.shape, intercepts.shape[1]
    eta, residual, state = np.empty(equations * size), np.empty(equations * size), np.empty(loss.width)
    for fit in range(fits):
        for k in range(equations):
            row, link, intercept = products[fit, k % predictors], eta[k * size :], intercepts[fit, k]
            for i in range(size):
                link[i] = (row[i] if weights[i] else 0.0) + intercept + offset[i]
        sums[fit, equations] = evaluate(loss, eta, residual, state)
        magnitude = curvature = 0.0
        for k in range(equations):
            row, own, bend = products[fit, k % predictors], residual[k * size :], state[k * size :]
            total, shared = 0.0, k >= predictors
            for i in range(size):
                row[i] = own[i] + row[i] if shared else own[i]
                total += own[i]
                magnitude += abs(own[i])
                curvature += bend[i]
            sums[fit, k] = total
        sums[fit, equations + 1], sums[fit, equations + 2] = magnitude, curvature
