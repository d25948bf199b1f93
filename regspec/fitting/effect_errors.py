"""The groups' fitted effects vary from sample to sample, and so does all that is worked out from them.

These variances are those of the linear mixed model that approximates the fit, in the notation of
`solvers/blocks/system.py`. The fitted effects are uncorrelated with the fixed coefficients.
"""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.estimators.mixed import marginal_likelihood
from regspec.problem.rows import Rows
from regspec.solvers.blocks.likelihood import gram_of
from regspec.solvers.blocks.system import Factor, times_effects
from regspec.solvers.blocks.variances import Variances
from regspec.solvers.path import Solution

# A combination of parameters that has less than this share of their own information is not determined.
NO_INFORMATION = 1e-12


@dataclass(frozen=True, eq=False)
class EffectErrors:
    factor: Factor
    dispersion: float
    # Z′V⁻¹ times combinations of the fixed columns whose coefficients are independent, with variance φ.
    shrunk_columns: Floats
    level_variance: float  # with no intercept: of the effects' mean, which a baseline hazard takes up

    @staticmethod
    def of(design: Rows, solution: Solution) -> "EffectErrors":
        model = solution.coefficients
        assert model.groups is not None
        (effects,) = model.groups
        likelihood = marginal_likelihood(design)
        weights = likelihood.working_weights(solution)
        dispersion = effects[0].dispersion
        factor = gram_of(likelihood.structure, weights).factorised(
            [fit.covariance / dispersion for fit in effects]
        )

        # Only a penalty could fit so many columns, and it holds them nearly still.
        columns = model.columns[model.used[0] & (design.layout.curve_of[model.columns] < 0)]
        if len(columns) > design.n / 2:
            columns = columns[:0]
        x = design.dense(columns).T
        if design.intercepts or not design.family.has_intercept:
            x = np.vstack([np.ones(len(weights)), x])
        sums = likelihood.structure.transposed(x * weights)
        information = (x * weights) @ x.T - factor.solve(sums) @ sums.T
        root = _inverse_root(information)
        level = 0.0 if design.family.has_intercept else 1 / information[0, 0] - 1 / weights.sum()
        return EffectErrors(factor, dispersion, root.T @ factor.shrunk(sums), float(level))

    def given_coefficients(self) -> list[Floats]:
        """Return by block each group's covariance about its true effects, were the coefficients known."""
        return [self.dispersion * own for own in self.factor.conditional_covariances()]

    def sensitivities(self, columns: Floats) -> Floats:
        """Return how far the effects fall as the coefficient of each of these columns, as rows, rises."""
        return self.factor.solve(self.factor.structure.transposed(columns * self.factor.gram.weights))

    def from_coefficients(self) -> list[Floats]:
        """Return by block what the error of the fixed coefficients adds to `given_coefficients`."""
        parts = self.factor.structure.split(self.factor.times_covariance(self.shrunk_columns))
        return [self.dispersion * _products_by_level(own) for own in parts]

    def from_variances(self, variances: Variances, residuals: Floats) -> list[Floats]:
        """Return by block what the error of the variances adds, which is twice the variance that it gives the
        effects (Prasad and Rao, 1990). So a variance that is estimated at 0 leaves the effects uncertain."""
        factor = self.factor
        structure = factor.structure
        sums = structure.split(structure.transposed(residuals))
        pulls = np.zeros((variances.size, structure.size))
        for at, (block, change) in enumerate(variances.directions):
            structure.split(pulls)[block][at] = times_effects(change, sums[block])
        slopes = pulls - factor.times_covariance(factor.projected(pulls))
        root = _inverse_root(factor.second_traces(variances.directions) / 2)
        return [2 * _products_by_level(own) for own in structure.split(root.T @ slopes)]

    def variances_of(self, gradients: Floats) -> Floats:
        """Return the variance over samples of some combinations of the fitted effects, with new groups in
        each sample. A row of `gradients` has a multiplier for each effect, and last the sum of the rows'."""
        moved = self.factor.times_covariance(gradients[:, :-1])
        whole = np.vecdot(self.factor.projected(moved), moved)
        fitted = np.square(moved @ self.shrunk_columns.T).sum(axis=1)
        return self.dispersion * np.maximum(whole - fitted, 0) + self.level_variance * gradients[:, -1] ** 2


def residuals_at_effects(design: Rows, solution: Solution) -> Floats:
    """Return −½ the deviance's derivative in each row's η, at the groups' fitted effects."""
    eta = design.link(solution.coefficients)[0]
    return np.atleast_2d(design.loss.derivatives(eta).residual).sum(axis=0)


def _inverse_root(information: Floats) -> Floats:
    """Return a matrix that times its transpose is the inverse, as far as that exists."""
    own = information.diagonal()
    scales = np.divide(1, np.sqrt(np.abs(own)), out=np.zeros(len(own)), where=own > 0)
    values, axes = np.linalg.eigh(information * scales * scales[:, None])
    is_known = values > NO_INFORMATION
    return scales[:, None] * axes[:, is_known] / np.sqrt(values[is_known])


def _products_by_level(deviations: Floats) -> Floats:
    """Return each level's covariance, from independent deviations that are each q by levels."""
    return np.einsum("jal,jbl->abl", deviations, deviations)
