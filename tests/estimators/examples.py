"""Two estimators that the product does not have, each written as a contributor would write one."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from regspec.estimators.estimator import Estimator, OwnLikelihood
from regspec.estimators.fitted import Fitted
from regspec.estimators.penalised import PenalisedFits
from regspec.problem.coefficients import Coefficients
from regspec.solvers.likelihood.aliasing import estimable
from regspec.solvers.path import Solution
from regspec.solvers.search.ranking import Scale

# Rows come in groups of this many, one group after another.
GROUP_SIZE = 4


def groups_of(rows):
    return np.unique(rows.positions // GROUP_SIZE, return_inverse=True)[1]


def with_intercept(rows, columns):
    return np.column_stack([np.ones(len(rows.y)), rows.dense(columns)])


def model_of(columns, beta):
    return Coefficients(beta[:1], columns, beta[None, 1:])


@dataclass(frozen=True)
class RandomIntercept(Estimator):
    """A gaussian model with a random intercept, by maximum likelihood.

    Its deviance is the generalised sum of squares times |V|^(1/n), so that −2 log L is n log(deviance) and a
    constant.
    """

    def fit(self, design, columns, start=None):
        columns = estimable(design, columns).columns

        def solve(correlation):
            x, y, log_determinant = self.decorrelated(design, columns, correlation)
            beta, squares = np.linalg.lstsq(x, y)[:2]
            return beta, squares[0], squares[0] * np.exp(log_determinant / design.n)

        best = optimize.minimize_scalar(lambda at: solve(at)[2], bounds=(0, 0.999), options={"xatol": 1e-8})
        beta, squares, deviance = solve(best.x)
        nuisance = {"correlation": best.x, "variance": squares / design.n}
        return Solution(model_of(columns, beta), deviance, nuisance=nuisance)

    def decorrelated(self, rows, columns, correlation):
        groups = groups_of(rows)
        sizes = np.bincount(groups)
        inflation = 1 + sizes * correlation / (1 - correlation)
        values = np.column_stack([with_intercept(rows, columns), rows.y])
        means = np.array([np.bincount(groups, column) / sizes for column in values.T]).T
        values = values - ((1 - inflation**-0.5)[:, None] * means)[groups]
        return values[:, :-1], values[:, -1], np.log(inflation).sum()

    def fitted(self, design, solution):
        x = self.decorrelated(design, solution.coefficients.columns, solution.nuisance["correlation"])[0]
        return replace(
            Fitted.of(design, solution.coefficients),
            inverse=np.linalg.inv(x.T @ x),
            known_dispersion=solution.nuisance["variance"],
            degrees_of_freedom=lambda contrasts: groups_of(design).max() - len(contrasts),
        )

    def likelihood(self, design):
        n = design.n
        return OwnLikelihood(Scale.logarithmic(n), nuisance=2, constant=n * (1 + np.log(2 * np.pi / n)))


def least_absolute(rows, columns, penalties):
    """Minimise Σ |residual| + Σ penalty × |slope| by a linear programme."""
    x = with_intercept(rows, columns)
    identity = np.eye(len(x))
    costs = np.append(np.tile(np.append(0, penalties), 2), np.ones(2 * len(x)))
    parts = optimize.linprog(costs, A_eq=np.hstack([x, -x, identity, -identity]), b_eq=rows.y).x
    beta = parts[: x.shape[1]] - parts[x.shape[1] : 2 * x.shape[1]]
    return Solution(model_of(columns, beta), np.abs(rows.y - x @ beta).sum())


@dataclass(frozen=True)
class Median(Estimator):
    """Median regression, which is not smooth, with its own solver and its own lasso."""

    def fit(self, design, columns, start=None):
        columns = estimable(design, columns).columns
        return least_absolute(design, columns, np.zeros(len(columns)))

    def fitted(self, design, solution):
        # For Laplace errors of scale b, the covariance is b² (X′X)⁻¹.
        return Fitted.of(design, solution.coefficients, known_dispersion=(solution.deviance / design.n) ** 2)

    def likelihood(self, design):
        n = design.n
        return OwnLikelihood(Scale.logarithmic(2 * n), nuisance=1, constant=2 * n * (1 + np.log(2 / n)))

    def penalised(self, design, penalty):
        return MedianLasso(design, penalty.weights(design).lasso)


@dataclass(frozen=True)
class MedianLasso(PenalisedFits):
    rows: object
    weights: np.ndarray

    def largest_lambda(self):
        signs = np.sign(self.rows.y - np.median(self.rows.y))
        # At the bound itself the programme has several solutions.
        return 1.001 * (np.abs(signs @ self.rows.x) / self.weights).max() / self.rows.n

    def fit(self, lambda_, start):
        return least_absolute(self.rows, np.arange(self.rows.p), self.rows.n * lambda_ * self.weights)
