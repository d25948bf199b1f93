"""Fits of one set of columns after another, as the searches need them for any loss but least squares."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.families.family import Family
from regspec.families.glm import GLM
from regspec.families.loss import Derivatives
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.runtime.jobs import checkpoint
from regspec.solvers.kernels.refits import (
    BEATEN,
    CURVATURE,
    ETA,
    FAR,
    INTERCEPT,
    RESIDUAL,
    SEPARATED,
    UNFINISHED,
    Data,
    Room,
    refit,
)
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.search.moves import gathered

# Multiplications in one call of a kernel: about a tenth of a second.
WORK_PER_CALL = 2 * 10**9
# A refit that needs more steps than this is crawling: even separation takes only about 35.
QUICK_STEPS = 80


class Refit(NamedTuple):
    members: Ints  # as the kernels number them
    beta: Floats
    deviance: float
    beaten: bool  # it was given up above the cutoff, so the rest is only near the fit
    separates: bool  # all rows
    last_step: float  # infinite if the next two are of no use
    state: Floats
    factor: Floats

    @property
    def derivatives(self) -> Derivatives:
        return Derivatives(self.deviance, self.state[RESIDUAL], self.state[CURVATURE], self.state[CURVATURE])

    def covariance(self) -> Floats:
        root = lapack.dtrtri(self.factor.T)[0] if len(self.members) else self.factor
        return root @ root.T

    def restricted(self, positions: Ints) -> Floats | None:
        """Where the quadratic model is least with only these members, if that is a fair start."""
        if self.last_step == np.inf or not len(positions):
            return None
        rows = self.factor[positions]
        beta, failed = lapack.dposv(rows @ rows.T, rows @ (self.beta @ self.factor))[1:]
        return None if failed else beta


class Refitter:
    def __init__(self, design: Rows) -> None:
        self.design, self.least, family = design, design.loss.least_deviance, design.family
        # With a predictor for each equation, the first is the baseline.
        first, equations = int(family.predictors > 1), family.equations
        self.slots, self.intercept_slots = (
            np.arange(first, family.predictors),
            np.arange(first, design.intercepts),
        )
        levels = design.null_intercepts if design.intercepts else np.zeros(equations)
        self.levels = levels - first * levels[0]
        x = design.dense(np.arange(design.p)) if design.sparse else design.x
        self.data = Data(
            design.loss.compiled,
            np.ascontiguousarray(x.T),
            np.ascontiguousarray(design.y),
            design.weights,
            np.ascontiguousarray(design.offset),
            equations,
            family.predictors < equations,
            float(family.curvature_rate),
            _bend(family),
            design.weight,
            np.array(design.loss.margins()) if family.interpolates else np.zeros((2, 0), int),
        )
        self.room = Room.of(self.data, 0)

    def members(self, columns: Ints) -> Ints:
        """The coefficients of these columns, of which only the first may be INTERCEPT."""
        ones, equations = int(len(columns) and columns[0] == INTERCEPT), self.data.equations
        if equations == 1:
            return columns[ones - ones * len(self.intercept_slots) :]
        slopes = (columns[ones:, None] * equations + self.slots).ravel()
        return np.concatenate([self.intercept_slots - equations, slopes]) if ones else slopes

    def fitted(self, members: Ints, start: Floats | None, cutoff: float = np.inf) -> Refit:
        """The fit of members that are not aliased."""
        data, k, least = self.data, len(members), self.least
        state, factor = np.empty((4, data.loss.width)), np.zeros((k, k))
        beta = np.where(members < 0, self.levels[members % data.equations], 0.0) if start is None else start
        if len(self.room.positions) < k + 2:
            self.room = Room.of(data, k + k // 4)
        steps = min(QUICK_STEPS, max(2, WORK_PER_CALL // (len(data.offset) * (k + 50) ** 2)))
        for _ in range(QUICK_STEPS // steps):
            checkpoint()
            outcome, deviance, last_step = refit(data, members, beta, cutoff, steps, state, factor, self.room)
            if outcome == SEPARATED:
                return Refit(members, beta, least, False, True, last_step, state, factor)
            if last_step < np.inf:
                beaten = outcome == BEATEN
                return Refit(members, beta, max(deviance, least), beaten, False, last_step, state, factor)
            if outcome != UNFINISHED:
                break
        if start is not None:
            return self.fitted(members, None, cutoff)
        return self._carefully(Refit(members, beta, least, False, True, np.inf, state, factor))

    def _carefully(self, stalled: Refit) -> Refit:
        """Where the kernel stalls, the slower fit with every safeguard takes over."""
        data, members = self.data, stalled.members
        columns, slots = np.divmod(members, data.equations)
        try:
            solution = fit_columns(self.design, np.unique(columns[members >= 0]))
        except ConvergenceError:
            # A fit that is out of the reach of exp() cannot be told from one that separates.
            if data.margins.size and np.ptp(stalled.state[ETA, : len(data.offset)]) > 2 * FAR:
                return stalled
            raise
        found = solution.coefficients
        slopes = np.atleast_2d(found.dense(self.design.p)[0])[slots * (not data.shared), columns]
        beta = np.where(members < 0, found.intercepts.ravel()[slots], slopes)
        outcome = refit(data, members, beta, np.inf, 1, stalled.state, stalled.factor, self.room)[0]
        return stalled._replace(beta=beta, deviance=solution.deviance, separates=outcome == SEPARATED)

    def nested(self, widths: Ints) -> tuple[Coefficients, Floats]:
        """The fits, and deviances, of the intercept and the first so many columns, for rising widths."""
        ones, fits = int(self.design.layout.intercept), list[Refit]()
        for width in widths:
            members = self.members(np.arange(-ones, width))
            if fits and fits[-1].separates:
                # The limiting fit that separates every row stands for all those after it.
                fits.append(fits[-1])
            else:
                start = (
                    np.append(fits[-1].beta, np.zeros(len(members) - len(fits[-1].beta))) if fits else None
                )
                fits.append(self.fitted(members, start))
        models = gathered(self.design, [(fit.members, fit.beta) for fit in fits])
        return models, np.array([fit.deviance for fit in fits])

    def whole(self, columns: Ints) -> Refit:
        """The fit of the intercept and these columns, from the null model."""
        ones = np.full(int(self.design.layout.intercept), INTERCEPT)
        return self.fitted(self.members(np.concatenate([ones, columns])), None)

    def separate(self, columns: Ints) -> bool:
        """Whether these columns, with the intercept, separate all rows."""
        return self.whole(columns).separates


def _bend(family: Family) -> float:
    """The b of a canonical loss whose variance is μ − bμ², with b ≥ 0. Otherwise it is negative."""
    if not (isinstance(family, GLM) and family.canonical):
        return -1.0
    means = np.array([0.25, 0.5, 1])
    bends = (means - family.variance(means)) / means**2
    return float(bends[0]) if np.ptp(bends) == 0 else -1.0
