"""What adding or removing each of many columns would do to a fit, without refitting.

One Hessian gives every move its Newton step. For one equation with a rate R, `refits` bounds the deviance
from that. Otherwise the loss is evaluated at the step's end. Being convex, it can fall from there by no more
than its slope times the distance to the optimum. That distance is estimated, with a wide margin.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Bools, Floats, Ints
from regspec.families.compiled import half_deviances, times_hessian_each
from regspec.families.loss import EVERY_EQUATION
from regspec.runtime.caching import cached_property
from regspec.solvers.kernels.refits import CURVATURE, RESIDUAL, move_bounds
from regspec.solvers.search.refitting import Refit, Refitter

# A move that keeps less than this share of its information has too inexact a step for a bound.
LEAST_INFORMATION = 1e-9
# The optimum is within this multiple of a step's length from its end, where the quadratic model holds.
FARTHEST_OPTIMUM = 2.0
# It does not if the next step would promise this share of the first's change, as when a row nears separation.
CONTRACTION = 0.01
# Nor if some η moves this far: an outlying row may then have had all the curvature, and lost it.
LONGEST_CHANGE = 0.9
# So long a step out of the model is still trusted for this share of its rise.
LONG_SHARE = 0.5


class Prospects(NamedTuple):
    """A row for each move."""

    change: Floats  # in deviance, by the score statistic or Wald's
    least: Floats  # change in deviance that is possible
    steps: Floats  # for the members, and then for any coefficients that enter


class Outlook:
    """A column has a coefficient in each slot. The members are the intercepts, and then whole columns."""

    def __init__(self, refitter: Refitter, fit: Refit) -> None:
        self.data, self.fit, self.slots = refitter.data, fit, refitter.slots
        self.ones, self.width = int(np.count_nonzero(fit.members < 0)), len(refitter.slots)
        self.columns = fit.members[self.ones :: self.width] // self.data.equations
        self.height = len(self.data.offset)
        self.bounded = self.data.rate < np.inf and self.data.equations == 1

    @np.errstate(over="ignore", invalid="ignore")  # a step that overflows has no bound
    def additions(self, columns: Ints) -> Prospects:
        data, state, x = self.data, self.fit.state, self.data.x[columns]
        responses = np.empty((self.width, len(x), data.equations * self.height))
        for slot, out in zip(
            [EVERY_EQUATION] if data.shared else self.slots.tolist(), responses, strict=True
        ):
            times_hessian_each(data.loss, state[CURVATURE].copy(), slot, x, out, np.empty(data.loss.rank))
        cross = self._projected(responses).swapaxes(0, 1)
        own = np.vecdot(self._by_slot(responses), x[:, None]).swapaxes(0, 1)
        explained = self._solved(cross)
        information = own - explained @ cross.mT
        sound = self._sound(information, explained, own.trace(axis1=1, axis2=2))
        information[~sound] = np.eye(self.width)
        inverse = sound[:, None, None] * self._inverse(information)

        def scores(residuals: Floats) -> tuple[Floats, Floats]:
            # The members' scores are all but 0, yet they would swamp that of a nearly aliased column.
            members = self._projected(residuals)
            return members, np.vecdot(self._by_slot(residuals), x[:, None]) - _times(explained, members)

        score = scores(state[RESIDUAL, None, : responses.shape[2]])[1]
        slopes = _times(inverse, score)
        steps, squares = -_times(explained.mT, slopes), np.vecdot(slopes, score)
        eta = self._link(steps)
        self._entered(eta)[:] += slopes[:, :, None] * x[:, None]
        if self.bounded:
            least = self._bounds(eta, squares, True)
        else:
            short = _short(eta)
            changes, residuals = self._evaluated(eta)
            members, later = scores(residuals)
            left = np.vecdot(self._solved(members), members) + np.vecdot(_times(inverse, later), later)
            least = np.where(short, _least(changes, squares, left), -np.inf)
        return Prospects(-squares, np.where(sound, least, -np.inf), np.hstack([steps, slopes]))

    @np.errstate(over="ignore", invalid="ignore")
    def removals(self, columns: Ints) -> Prospects:
        first = self.ones + self.width * (columns[:, None] == self.columns).argmax(axis=1)
        positions = first[:, None] + np.arange(self.width)
        variances = self._covariance[positions[:, :, None], positions[:, None]]
        information = self._inverse(variances)
        beta, directions = self.fit.beta[positions], information @ self._covariance[positions]
        pulls = _times(directions.mT, beta)
        eta, squares = self._link(-pulls), np.vecdot(beta, _times(information, beta))
        if self.bounded:
            least = self._bounds(eta, squares, False)
        else:
            share = np.where(_short(eta), 1, LONG_SHARE)
            changes, residuals = self._evaluated(eta)
            solved = self._solved(scores := self._projected(residuals))
            own = np.take_along_axis(solved, positions, 1)
            left = np.vecdot(solved, scores) - np.vecdot(own, _times(information, own))
            least = share * _least(changes, squares, left)
        return Prospects(squares, np.where(self._sound(information, directions, 0), least, 0), -pulls)

    @cached_property
    def x(self) -> Floats:
        """The members' columns. A walk among factors alone never needs this copy."""
        return self.data.x[self.columns]

    @cached_property
    def _eta(self) -> Floats:
        """The fit's own is from before its last step."""
        return self._link(self.fit.beta[None]) + self.data.offset

    @cached_property
    def _covariance(self) -> Floats:
        return self.fit.covariance()

    def _entered(self, eta: Floats) -> Floats:
        """The equations that have coefficients."""
        return eta[..., self.slots[0] :, :]

    def _by_slot(self, values: Floats) -> Floats:
        """Of values that are shaped as the flat η, those that each slot meets."""
        values = values.reshape(*values.shape[:-1], self.data.equations, self.height)
        return values.sum(axis=-2, keepdims=True) if self.data.shared else self._entered(values)

    def _link(self, beta: Floats) -> Floats:
        """The members' part of η, as moves by equations by rows."""
        count = len(beta)
        slopes = beta[:, self.ones :].reshape(count, len(self.x), self.width).mT
        products = slopes.reshape(count * self.width, len(self.x)) @ self.x
        eta = products = products.reshape(count, self.width, self.height)
        if self.data.equations > 1:
            eta = np.zeros((count, self.data.equations, self.height))
            self._entered(eta)[:] = products
        self._entered(eta)[:, : self.ones] += beta[:, : self.ones, None]
        return eta

    def _projected(self, values: Floats) -> Floats:
        """The transpose of `_link`, for the flat η."""
        shape = values.shape[:-1]
        slopes = self._by_slot(values).reshape(-1, self.height) @ self.x.T
        slopes = slopes.reshape(*shape, self.width, len(self.x)).mT.reshape(*shape, -1)
        entered = self._entered(values.reshape(*shape, self.data.equations, self.height))
        return np.concatenate([entered[..., : self.ones, :].sum(axis=-1), slopes], axis=-1)

    def _solved(self, rows: Floats) -> Floats:
        """A product with the covariance would miss the score equations when that is ill-conditioned."""
        if not rows.size:
            return rows
        return lapack.dpotrs(self.fit.factor.T, rows.reshape(-1, rows.shape[-1]).T)[0].T.reshape(rows.shape)

    def _inverse(self, matrices: Floats) -> Floats:
        return 1 / matrices if self.width == 1 else np.linalg.inv(matrices)

    def _sound(self, information: Floats, directions: Floats, own: Floats | float) -> Bools:
        """Whether each move's information stands clear of the terms that cancel in it."""
        cancelled = own + (directions**2 @ np.vecdot(self.fit.factor, self.fit.factor)).sum(axis=1)
        least = information[:, 0, 0] if self.width == 1 else np.linalg.eigvalsh(information)[:, 0]
        return least > LEAST_INFORMATION * cancelled

    def _bounds(self, changes: Floats, squares: Floats, adding: bool) -> Floats:
        sums = np.empty((len(changes), 4))
        move_bounds(self.data, self.fit.state, changes[:, 0], squares, adding, sums)
        return sums[:, 0]

    def _evaluated(self, eta: Floats) -> tuple[Floats, Floats]:
        """Each move's change in deviance, and its residuals."""
        eta += self._eta
        loss, flat = self.data.loss, eta.reshape(len(eta), -1)
        values, residuals = np.empty(len(eta)), np.empty_like(flat)
        half_deviances(loss, flat, residuals, np.empty(loss.width), values)
        return 2 * values - self.fit.deviance, residuals


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def _short(changes: Floats) -> Bools:
    return np.abs(changes).max(axis=(1, 2)) < LONGEST_CHANGE


def _least(changes: Floats, squares: Floats, left: Floats) -> Floats:
    """`squares` are the steps' squared lengths, and `left` those of the steps that would follow."""
    least = changes - 2 * FARTHEST_OPTIMUM * np.sqrt(np.abs(left * squares))
    return np.where(np.isfinite(least) & (np.abs(left) < CONTRACTION * squares), least, -np.inf)
