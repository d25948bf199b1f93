"""Ridge paths by iteration.

A path is smooth in log λ, so it is solved at a few anchors and interpolated between them. Every point is then
checked against the optimality conditions, and solved further if it fails.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import DataError
from regspec.problem.coefficients import Coefficients
from regspec.problem.penalty import PenaltyWeights
from regspec.problem.rows import Rows
from regspec.runtime.jobs import parallel_map
from regspec.solvers.ridge.newton import Newton
from regspec.solvers.ridge.passes import Passes

# Anchors h apart in log λ leave an error of about exp(−SMOOTHNESS / h) between them.
SMOOTHNESS = 7.0
# Anchors are this much more accurate than the path, since interpolation magnifies their errors.
ANCHOR_MARGIN = 0.1
# Degrees of freedom are interpolated to about this accuracy, once each Hessian takes this many products.
DF_ACCURACY, DF_WORK = 1e-4, 2_000_000
# They need a Hessian's dense part whole, and this many columns take 128 MB.
MOST_DF_COLUMNS = 4000


class Iterative:
    """It is handed its design, so as not to keep that alive."""

    def __init__(self, design: Rows, weights: PenaltyWeights) -> None:
        self._newton = Newton(design, Passes(design), weights)
        self._lambdas, self._fits = np.ones(1), self._newton.empty()[None]

    def _solved(self, newton: Newton, lambdas: Floats, tolerance: float) -> tuple[Floats, Floats]:
        anchors, between = _anchors(lambdas, tolerance)
        nearest = np.abs(np.log(lambdas[anchors, None]) - np.log(self._lambdas)).argmin(axis=1)
        fits, losses = np.empty((len(lambdas), len(newton.ridge))), np.empty(len(lambdas))
        fits[anchors], losses[anchors] = newton.solve(
            lambdas[anchors], self._fits[nearest], ANCHOR_MARGIN * tolerance
        )
        if len(between):
            starts = _interpolation(lambdas[anchors], lambdas[between]) @ fits[anchors]
            fits[between], losses[between] = newton.solve(lambdas[between], starts, tolerance)
        return fits, losses

    def path(self, design: Rows, lambdas: Floats, tolerance: float) -> tuple[Coefficients, Floats]:
        fits, losses = self._solved(self._newton, lambdas, tolerance)
        self._lambdas, self._fits = np.append(lambdas, self._lambdas), np.vstack([fits, self._fits])
        # Losses are means, and leave out a term that depends on y only.
        last = design.deviances(_coefficients(fits[-1:]))
        return _coefficients(fits), last + 2 * design.weight * (losses - losses[-1])

    def without(
        self, design: Rows, held: Ints | None, weights: PenaltyWeights, lambdas: Floats, tolerance: float
    ) -> Coefficients:
        """The path of a training set, whose weights these are, starting from that of all rows."""
        newton = Newton(design, self._newton.passes, weights, held)
        newton.pencil = self._newton.pencil
        return _coefficients(self._solved(newton, lambdas, tolerance)[0])

    def df(self, original: Rows, lambdas: Floats, coefficients: Coefficients) -> Floats:
        """The coefficients are for the original design, of which this solver's may be the compression."""
        newton, passes = self._newton, self._newton.passes
        if passes.diagonal_only:
            passes = Passes(original, MOST_DF_COLUMNS)
        if passes.diagonal_only:
            raise DataError(
                f"The degrees of freedom of ridge on {passes.p:,} sparse columns are too costly to find. "
                "Use criterion=cv."
            )

        def at(index: int) -> float:
            hessian = passes.hessian(original.link(coefficients.take([index]))[0], newton.shares)
            return hessian.penalised(lambdas[index] * newton.ridge, newton.usable).hat_trace()

        anchors, between = _anchors(lambdas, DF_ACCURACY if passes.x.size * passes.p > DF_WORK else 1e-300)
        df = np.empty(len(lambdas))
        df[anchors] = parallel_map(at, anchors.tolist(), threaded=bool(len(between)))
        df[between] = _interpolation(lambdas[anchors], lambdas[between]) @ df[anchors]
        return np.maximum(df - original.layout.intercept, 0)


def is_optimal(
    design: Rows, weights: PenaltyWeights, lambda_: float, model: Coefficients, tolerance: float
) -> bool:
    fit = np.append(model.dense(design.p), model.intercepts)
    return Newton(design, Passes(design), weights).accepts(lambda_, fit, tolerance)


def _coefficients(fits: Floats) -> Coefficients:
    return Coefficients(fits[:, -1], np.arange(fits.shape[1] - 1), fits[:, :-1])


def _anchors(lambdas: Floats, accuracy: float) -> tuple[Ints, Ints]:
    """Their positions, closer at the ends, where interpolation is one-sided; and the other positions."""
    logs, anchors, spacing = np.log(lambdas).tolist(), [0], SMOOTHNESS / -float(np.log(accuracy))
    for index in range(1, len(logs) - 1):
        from_end = min(logs[0] - logs[index], logs[index] - logs[-1])
        gap = logs[anchors[-1]] - logs[index]
        allowed = min(spacing, 0.6 * from_end + spacing / 4)
        if logs[anchors[-1]] - logs[index + 1] > allowed and gap > allowed / 4:
            anchors.append(index)
    chosen = np.zeros(len(logs), bool)
    chosen[[*anchors, -1]] = True
    return np.flatnonzero(chosen), np.flatnonzero(~chosen)


def _interpolation(known: Floats, wanted: Floats) -> Floats:
    """Weights, wanted by known, that reproduce a constant and 1/(λ + s) for s near the known λ.

    A gaussian path is a sum of such fractions, and a GLM's nearly is. The weights are those of the
    barycentric formula (Berrut and Trefethen, 2004) with poles at minus the known λ.
    """
    logs = np.log(known)
    ratios = np.tanh((logs[:, None] - logs) / 2) + np.eye(len(logs))
    weights = 1 / (ratios.prod(axis=1) * np.sinh(np.log(wanted)[:, None] - logs))
    return weights / weights.sum(axis=1, keepdims=True)
