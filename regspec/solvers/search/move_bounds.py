"""This bounds what adding or removing each of many columns would do to a likelihood fit, with no refit.

The fit's own information matrix gives every move its Newton step, by block elimination. The fall that an
addition's step predicts is Rao's score statistic, and the rise that a removal's predicts is Wald's. Those are
only approximations, so they order the moves and start their refits. What rules a move out is the proven bound
that `kernels/dual_bound.py` makes of the same step.

A column has `width` coefficients: one, or one for each class but the baseline. The fit's coefficients, its
"members", are the intercepts and then each column's in turn. Every array of results has a row for each move.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Bools, Floats, Ints
from regspec.families.compiled import times_hessian_each
from regspec.families.loss import EVERY_EQUATION
from regspec.runtime.caching import cached_property
from regspec.solvers.kernels.dual_bound import bound_moves
from regspec.solvers.kernels.refit_data import CURVATURE, RESIDUAL
from regspec.solvers.search.refitting import NewtonStep, Refitter

# A move whose information is below this share of the terms that cancel in it gets no bound.
LEAST_INFORMATION = 1e-9
# The others' steps are then good to about 1e-7. Their bounds are lowered by this share, to cover that.
BOUND_MARGIN = 1e-5


class Forecast(NamedTuple):
    """This says how each of some moves would change the fit."""

    predicted: Floats  # the change in deviance by the quadratic model
    proven: Floats  # the change in deviance is at least this, which is −∞ where there is no proof
    steps: Floats  # the Newton step of the members, and then of any coefficients that enter


class MoveBounds:
    """It forecasts moves from one converged fit. Its methods may be called from several threads at once."""

    def __init__(self, refitter: Refitter, members: Ints, last_step: NewtonStep) -> None:
        self.data = refitter.data
        self.last_step = last_step
        self.slope_equations = refitter.slope_equations
        self.width = len(self.slope_equations)
        self.rows = len(self.data.offset)
        self.intercepts = int(np.count_nonzero(members < 0))
        self.columns = members[self.intercepts :: self.width] // self.data.equations

    @np.errstate(over="ignore", invalid="ignore")  # a step that overflows gets no bound
    def additions(self, columns: Ints) -> Forecast:
        """Return the forecast for adding each of these columns alone."""
        x = self.data.x[columns]

        # 1. The information of each new column, once the members have been allowed for.
        with_members, with_itself = self._information_of(x)
        regression = self._solve(with_members)
        information = with_itself - regression @ with_members.mT
        accurate = self._is_accurate(information, regression, with_itself.trace(axis1=1, axis2=2))
        information[~accurate] = np.eye(self.width)

        # 2. Its score, likewise. The members' scores are all but 0, yet can swamp a nearly aliased column's.
        residual = self.last_step.state[RESIDUAL, None, : self.data.equations * self.rows]
        scores = np.vecdot(self._by_slope(residual), x[:, None])
        scores -= _times(regression, self._products_with_members(residual))
        scores[~accurate] = 0

        # 3. The Newton step, and its change to η.
        slopes = _times(self._inverse(information), scores)
        member_steps = -_times(regression.mT, slopes)
        changes = self._linear_predictor(member_steps, slopes[:, :, None] * x[:, None])

        score_statistics = np.vecdot(slopes, scores)
        proven = self._proven(changes, score_statistics, accurate, adding=True)
        return Forecast(-score_statistics, proven, np.hstack([member_steps, slopes]))

    @np.errstate(over="ignore", invalid="ignore")
    def removals(self, columns: Ints) -> Forecast:
        """Return the forecast for removing each of these columns alone."""
        positions, beta, information = self._of_members(columns)

        # The step takes the column's coefficients to 0, and moves the others by their regression on those.
        regression = information @ self._covariance[positions]
        steps = -_times(regression.mT, beta)

        wald_statistics = self.wald_statistics(columns)
        accurate = self._is_accurate(information, regression, 0.0)
        proven = self._proven(self._linear_predictor(steps), wald_statistics, accurate, adding=False)
        return Forecast(wald_statistics, proven, steps)

    def wald_statistics(self, columns: Ints) -> Floats:
        """Return the predicted rise in deviance from removing each column, which needs no pass over rows."""
        _, beta, information = self._of_members(columns)
        return np.vecdot(beta, _times(information, beta))

    def _of_members(self, columns: Ints) -> tuple[Ints, Floats, Floats]:
        """Return each column's places among the members, its coefficients, and the information on those."""
        first = self.intercepts + self.width * (columns[:, None] == self.columns).argmax(axis=1)
        positions = first[:, None] + np.arange(self.width)
        information = self._inverse(self._covariance[positions[:, :, None], positions[:, None]])
        return positions, self.last_step.end[positions], information

    def _proven(self, changes: Floats, statistics: Floats, accurate: Bools, adding: bool) -> Floats:
        """Return the least change in deviance of each move, from its step's change to η and its statistic."""
        flat = changes.reshape(len(changes), -1)
        least = np.empty(len(flat))
        scratch = np.empty(flat.shape[1])
        step = self.last_step
        bound_moves(self.data, step.state, step.decrement, flat, statistics, adding, scratch, least)
        return np.where(accurate, least - BOUND_MARGIN * np.abs(statistics), -np.inf)

    def _is_accurate(self, information: Floats, regression: Floats, own_scale: Floats | float) -> Bools:
        """Return whether each move's information stands clear of the terms that cancel in it."""
        member_information = np.vecdot(self.last_step.factor, self.last_step.factor)
        cancelled = own_scale + (regression**2 @ member_information).sum(axis=1)
        least_eigenvalue = information[:, 0, 0] if self.width == 1 else np.linalg.eigvalsh(information)[:, 0]
        return least_eigenvalue > LEAST_INFORMATION * cancelled

    @cached_property
    def _member_x(self) -> Floats:
        return self.data.x[self.columns]

    @cached_property
    def _covariance(self) -> Floats:
        return self.last_step.covariance()

    def _information_of(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the information between each column's slopes and the members, and among those slopes."""
        if not self.data.shared_slopes:
            hessian_x = self._times_hessian(x)
            with_members = self._products_with_members(hessian_x).swapaxes(0, 1)
            return with_members, np.vecdot(self._by_slope(hessian_x), x[:, None]).swapaxes(0, 1)
        # Such a loss couples no rows, so the Hessian times a column is the column times the Hessian times 1.
        curvature = self._times_hessian(np.ones((1, self.rows))).reshape(self.data.equations, self.rows)
        weighted = x * curvature.sum(axis=0)
        with_members = np.hstack([x @ curvature[: self.intercepts].T, weighted @ self._member_x.T])
        return with_members[:, None], np.vecdot(weighted, x)[:, None, None]

    def _times_hessian(self, x: Floats) -> Floats:
        """Return the Hessian over η times each column, as slopes by columns by the flat η."""
        loss = self.data.loss
        equations = [EVERY_EQUATION] if self.data.shared_slopes else self.slope_equations.tolist()
        products = np.empty((self.width, len(x), self.data.equations * self.rows))
        loss_state = self.last_step.state[CURVATURE].copy()  # the loss uses the end of it as scratch
        for equation, out in zip(equations, products, strict=True):
            times_hessian_each(loss, loss_state, equation, x, out, np.empty(loss.rank))
        return products

    def _estimated(self, by_equation: Floats) -> Floats:
        """Return a view of an array of equations by rows, without the baseline class."""
        return by_equation[..., self.slope_equations[0] :, :]

    def _by_slope(self, flat: Floats) -> Floats:
        """Return values that are shaped as the flat η, as the values that each slope meets, by rows."""
        by_equation = flat.reshape(*flat.shape[:-1], self.data.equations, self.rows)
        if self.data.shared_slopes:
            return by_equation.sum(axis=-2, keepdims=True)
        return self._estimated(by_equation)

    def _linear_predictor(self, beta: Floats, entering: Floats | None = None) -> Floats:
        """Return Xβ for each row of members' coefficients, as moves by equations by rows.

        `entering` is what each move's new column adds, as moves by slopes by rows.
        """
        moves = len(beta)
        slopes = beta[:, self.intercepts :].reshape(moves, len(self.columns), self.width).mT
        products = slopes.reshape(moves * self.width, len(self.columns)) @ self._member_x
        products = products.reshape(moves, self.width, self.rows)
        if entering is not None:
            products += entering
        if self.data.shared_slopes and self.intercepts:
            return products + beta[:, : self.intercepts, None]
        if self.data.equations == 1:
            eta = products
        else:
            eta = np.zeros((moves, self.data.equations, self.rows))
            self._estimated(eta)[:] = products
        self._estimated(eta)[:, : self.intercepts] += beta[:, : self.intercepts, None]
        return eta

    def _products_with_members(self, flat: Floats) -> Floats:
        """Return X′v for each v that is shaped as the flat η. It is the transpose of `_linear_predictor`."""
        leading = flat.shape[:-1]
        with_slopes = self._by_slope(flat).reshape(-1, self.rows) @ self._member_x.T
        with_slopes = with_slopes.reshape(*leading, self.width, len(self.columns)).mT.reshape(*leading, -1)
        by_equation = self._estimated(flat.reshape(*leading, self.data.equations, self.rows))
        with_intercepts = by_equation[..., : self.intercepts, :].sum(axis=-1)
        return np.concatenate([with_intercepts, with_slopes], axis=-1)

    def _solve(self, vectors: Floats) -> Floats:
        """Return the inverse information times each vector, which is more accurate than by the covariance."""
        if not vectors.size:
            return vectors
        as_columns = vectors.reshape(-1, vectors.shape[-1]).T
        return lapack.dpotrs(self.last_step.factor.T, as_columns)[0].T.reshape(vectors.shape)

    def _inverse(self, matrices: Floats) -> Floats:
        return 1 / matrices if self.width == 1 else np.linalg.inv(matrices)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    """Return each matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]
