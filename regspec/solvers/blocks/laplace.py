"""This is Laplace's approximation to a marginal likelihood, with its exact gradient.

In the notation of `integrated_effects.py`, with the effects at their mode, −2 log L is

deviance + a′G a + log |I + G A′WA|.

The first two terms are stationary in the effects. The last is not, since W follows η, so the gradient takes
one more solution of the system. Steps use a cheap approximation to the information, which each step's change
in the gradient corrects (Dennis, Gay and Welsch, 1981). Errors come from differences of the gradient.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.families.conditional_rows import SumOfTerms
from regspec.newton import Minimum, Point, minimise
from regspec.solvers.blocks.approximation import Approximation
from regspec.solvers.blocks.integrand import ROUGH_REDUCTION, SHAPE_STEP, Integrand, Mode
from regspec.solvers.blocks.variances import VarianceObjective

# The search ends once a step promises to lower −2 log L by less than this. That step is taken.
LAPLACE_TOLERANCE = 1e-5
# It may run out of steps in a curved valley, where a variance near 0 leaves a correlation undetermined.
# The likelihood there is level to within this.
VALLEY = 1e-3
# After so many steps on the approximate information, it goes on with the observed information.
MOST_CHEAP_STEPS = 40
# The mode is found to within this share of the fall that the last step promised, or else to the second.
MODE_SHARE = 1e-5
LOOSEST_MODE = 1e-2
# A step corrects the information only if it moves no variance parameter by more than this share.
LOCAL = 0.25
# The gradient is differenced over this many standard errors, about a mode that is found to this tolerance.
DIFFERENCE = 1e-4
EXACT_MODE = 1e-18


class _Gradient(NamedTuple):
    """This is the approximation at some parameters, with what its information and residuals are made of."""

    point: Point  # without information
    mode: Mode
    adjoint: Floats  # G times this is twice the distance from the effects' mean to their mode
    residual: Floats  # by term: −½ the derivative in its η
    in_cells: Floats  # the derivatives in the cells of the covariances, and the curves' variances
    changes: Floats  # what each of those does to the effects, at a fixed dual
    shape_shifts: Floats  # the change in η that does to the residuals what each part of the shape does
    shape_curvatures: Floats
    added_curvature: Floats  # by term: about what the log determinant adds to the loss's curvature


class Laplace(Approximation):
    def __init__(self, integrand: Integrand, effects: Floats) -> None:
        super().__init__(integrand, effects)
        self.mode: Mode | None = None  # the last that was found
        self._adjoint = np.zeros_like(effects)  # at that mode
        self._last: Point | None = None  # with the information before its correction
        self._correction: Floats | float = 0.0
        self._mode_tolerance = LOOSEST_MODE

    def maximum(self, start: Floats) -> Minimum:
        minimum = minimise(
            VarianceObjective(self._corrected, tolerance=LAPLACE_TOLERANCE, most_steps=MOST_CHEAP_STEPS),
            start,
        )
        if minimum.converged or not np.isfinite(minimum.point.value):
            return minimum
        objective = VarianceObjective(self.observed, tolerance=LAPLACE_TOLERANCE, most_steps=MOST_CHEAP_STEPS)
        minimum = minimise(objective, minimum.theta)
        end = minimum.point
        return minimum._replace(converged=bool(end.score @ objective.step(end, 0.0).change < VALLEY))

    def at(self, parameters: Floats) -> Point:
        return self._with_information(parameters, LAPLACE_TOLERANCE * MODE_SHARE)

    def residuals(self, parameters: Floats) -> Floats:
        gradient = self._gradient(parameters, LAPLACE_TOLERANCE * MODE_SHARE)
        assert gradient is not None
        return gradient.residual

    def observed(self, parameters: Floats) -> Point:
        point = self._with_information(parameters, EXACT_MODE)
        if not np.isfinite(point.value):
            return point
        # Along the axes of the approximate information, correlated parameters lose no digits.
        values, axes = np.linalg.eigh(point.information)
        lengths = DIFFERENCE / np.sqrt(np.maximum(np.abs(values), 1.0))
        changes = []
        for step in (axes * lengths).T:
            moved = self._gradient(parameters + step, EXACT_MODE * 1e4)
            if moved is None:
                return point
            changes.append(point.score - moved.point.score)
        information = axes / lengths @ np.array(changes)
        return point._replace(information=(information + information.T) / 2)

    def effects_at(self, parameters: Floats) -> Floats:
        """Return the modes or, in Cox's model, the log of each expected frailty, to the second order.

        Cox's baseline hazard is estimated from the effects, and at their modes it would be too high for a new
        group.
        """
        modes = self.guess(parameters)
        if isinstance(self.integrand.loss, SumOfTerms) or self.mode is None:
            return modes
        structure = self.integrand.effects.structure
        of_groups = self.integrand.effects.parts(-self.mode.prior.times(self._adjoint) / 2)[0]
        covariances = self.mode.factor.groups.conditional_covariances()
        for block, shifts, own in zip(structure.blocks, structure.split(of_groups), covariances, strict=True):
            if (block.z[0] == 1).all():
                shifts[0] += own[0, 0] / 2
        return modes + np.pad(of_groups, (0, len(modes) - structure.size))

    def _corrected(self, parameters: Floats) -> Point:
        """Return a point whose information has a symmetric rank-one correction from each step so far."""
        point = self._with_information(parameters, self._mode_tolerance)
        if not np.isfinite(point.value):
            return point
        if (last := self._last) is not None:
            step = parameters - last.theta
            fall = last.score - point.score
            self._mode_tolerance = float(np.clip(MODE_SHARE * abs(fall @ step), 1e-14, LOOSEST_MODE))
            error = fall - ((last.information + point.information) / 2 + self._correction) @ step
            if (np.abs(step) > LOCAL * (LOCAL + np.abs(parameters)))[len(self.integrand.x) :].any():
                self._correction = 0.0  # the information changes too much over such a step
            elif abs(error @ step) > 0.05 * np.linalg.norm(error) * np.linalg.norm(step):
                self._correction = self._correction + np.outer(error, error) / (error @ step)
        self._last = point
        return point._replace(information=point.information + self._correction)

    def _gradient(self, parameters: Floats, tolerance: float) -> _Gradient | None:
        """Return the value and gradient. Both allow, to first order, for the last step to the mode."""
        integrand = self.integrand
        effects = integrand.effects
        _, shape, theta = integrand.split(parameters)
        mode = integrand.mode(parameters, self.guess(parameters), tolerance)
        if mode is None:
            return None
        curvature = mode.at.curvature
        leverages = mode.factor.leverages()
        first_rate, second_rate = mode.loss.curvature_rates(mode.eta, mode.at)

        # The log determinant's derivative in η is W × skew. Part of any change in η is undone by the effects.
        skew = leverages * first_rate
        in_eta = mode.weighted(skew)
        adjoint = mode.shrunk(effects.transposed(in_eta))
        undone = mode.in_eta(adjoint)
        value = mode.least + mode.factor.log_determinant + float(in_eta @ mode.eta_step)
        residual = mode.at.residual - mode.weighted(mode.eta_step + (skew - undone) / 2)

        changes = effects.changes(mode.dual)
        in_cells = mode.factor.traces() + changes @ (adjoint - mode.dual)

        in_shape = np.zeros(len(shape))
        shifts = np.zeros((len(shape), len(residual)))
        shape_curvatures = np.zeros(len(shape))
        for number, losses in enumerate(integrand.either_side(shape)):
            eta = mode.eta + mode.eta_step
            above, below = (loss.derivatives(eta) for loss in losses)
            in_residual = (above.residual - below.residual) / (2 * SHAPE_STEP)
            rise = above.deviance - below.deviance + leverages @ (above.curvature - below.curvature)
            in_shape[number] = rise / (2 * SHAPE_STEP) + undone @ in_residual
            shifts[number] = -in_residual / np.maximum(curvature, 1e-290)
            second_difference = above.deviance + below.deviance - 2 * mode.loss.derivatives(eta).deviance
            shape_curvatures[number] = second_difference / (2 * SHAPE_STEP**2) + shifts[number] @ in_residual

        in_theta = in_cells @ effects.variances.jacobian(theta)
        score = np.concatenate([integrand.x @ residual, -in_shape / 2, -in_theta / 2])
        added = curvature * (leverages * second_rate - first_rate * undone - curvature * skew**2) / 2
        point = integrand.with_intercepts_part(Point(parameters, value, score, None))
        return _Gradient(point, mode, adjoint, residual, in_cells, changes, shifts, shape_curvatures, added)

    def _with_information(self, parameters: Floats, tolerance: float) -> Point:
        """Return a point with the approximate information, and keep how the mode follows the parameters."""
        integrand = self.integrand
        effects = integrand.effects
        gradient = self._gradient(parameters, tolerance)
        if gradient is None:
            return self.failure(parameters)
        mode = gradient.mode
        first_variance = len(parameters) - effects.variances.size

        # Each parameter moves η directly, and then the effects take back a part of that.
        direct = np.vstack([integrand.x, gradient.shape_shifts, effects.times(gradient.changes)])
        weighted = mode.weighted(direct)
        tangents = -mode.prior.times(mode.shrunk(effects.transposed(weighted), ROUGH_REDUCTION))
        total = np.add(direct, effects.times(tangents), out=direct)
        tangents[first_variance:] += gradient.changes
        weighted += total * gradient.added_curvature
        information = weighted @ total.T
        information = (information + information.T) / 2
        shape = np.arange(len(integrand.x), first_variance)
        information[shape, shape] += gradient.shape_curvatures

        # For the variances this is the average information (Gilmour, Thompson and Cullis, 1995).
        theta = parameters[first_variance:]
        variances = slice(first_variance, None)
        information[variances, variances] /= 2
        jacobian = np.eye(len(parameters))
        jacobian[variances, variances] = effects.variances.jacobian(theta)
        information = jacobian.T @ information @ jacobian
        no_hessian = np.zeros((len(theta), len(theta)))
        _, from_chain_rule = effects.variances.in_theta(theta, gradient.in_cells / 2, no_hessian)
        information[variances, variances] += from_chain_rule

        self.mode = mode
        self._adjoint = gradient.adjoint
        self.remember(parameters, mode.effects, jacobian.T @ tangents)
        own = Point(parameters, 0.0, np.zeros(len(parameters)), information)
        return gradient.point._replace(information=integrand.with_intercepts_part(own).information)
