"""A calibration slope or a trend needs a small regression on a few columns that are no part of a design."""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.families.loss import Derivatives, Loss
from regspec.newton import SmoothFunction, minimise

# No step changes η by more than this in root mean square, since a loss is far from quadratic over more.
LONGEST_RMS_STEP = 4.0
# Newton's method takes about 5 steps. It needs more than this only where a coefficient is infinite.
MOST_FINITE_STEPS = 30


class SmallFit(NamedTuple):
    coefficients: Floats
    information: Floats
    at: Derivatives


def regress(loss: Loss, x: Floats, start: Floats, offset: Floats | float = 0.0) -> SmallFit | None:
    """Minimise the loss over η = offset + βx, where x is columns by rows. Return None if no finite β does."""
    squares = np.vecdot(x, x) / x.shape[1]
    latest: list[Derivatives] = []

    def deviance_and_derivatives(beta: Floats) -> tuple[float, Floats, Floats]:
        at = loss.derivatives(beta @ x + offset)
        latest[:] = [at]
        coupled = loss.coupled(at, x)
        return at.deviance, x @ at.residual, (x * at.curvature) @ x.T - coupled @ coupled.T

    def relative_length(change: Floats) -> float:
        return float(squares @ change**2) ** 0.5 / LONGEST_RMS_STEP

    objective = SmoothFunction(
        deviance_and_derivatives,
        relative_length,
        tolerance=np.inf,
        change_tolerance=1e-6,
        most_steps=MOST_FINITE_STEPS,
    )
    minimum = minimise(objective, start)
    information = minimum.point.information
    # Where the loss is flat, as with no comparable rows, no step is taken and there is still no estimate.
    if not minimum.converged or np.linalg.eigvalsh(information)[0] <= 1e-12 * loss.observed.weights.mean():
        return None
    return SmallFit(minimum.theta, information, latest[0])
