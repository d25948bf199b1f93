"""This fits one set of columns after another by maximum likelihood, for any loss but least squares.

A search fits thousands of models of one design, each close to one that it has fitted already. `Refitter` runs
the compiled Newton loop of `kernels/refits.py` on them, and hands the few that stall to the general solver.

A model is a list of `members`, the numbers of its coefficients. With E equations, member E·j + k is the
coefficient of column j in equation k, and the intercepts are the negative members.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.families.curvature import CurvatureDecay
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.runtime.jobs import checkpoint
from regspec.solvers.kernels.refit_data import ETA, INTERCEPT, STATE_ROWS, RefitData
from regspec.solvers.kernels.refits import (
    BEATEN,
    CONVERGED,
    INFINITE_ETA,
    SEPARATED,
    UNFINISHED,
    Workspace,
    refit,
)
from regspec.solvers.likelihood.separation import separates_all_rows
from regspec.solvers.likelihood.unpenalised import DISTINCT_MAXIMA, fit_columns
from regspec.solvers.search.moves import coefficients_of

# The kernel returns after about this many multiplications, a tenth of a second, so that Ctrl-C is seen.
REFIT_WORK_PER_CALL = 2 * 10**9
# Evaluating the loss takes about as long as this many more members would.
LOSS_OVERHEAD = 50
# A refit that needs more steps than this is crawling: even separation takes only about 35.
MOST_REFIT_STEPS = 80


class NewtonStep(NamedTuple):
    """The last step of a converged refit defines the quadratic model of the deviance about the fit."""

    state: Floats  # at the step's start, as `kernels/refit_data.py` lays it out
    factor: Floats  # the lower Cholesky factor of the information there
    decrement: float  # the fall in deviance that the step predicts
    end: Floats  # the coefficients at which the quadratic model is least

    def covariance(self) -> Floats:
        """Return the inverse of the information."""
        if not len(self.end):
            return self.factor
        root = lapack.dtrtri(self.factor.T)[0]
        return root @ root.T


class Refit(NamedTuple):
    """A refit is the fit of one model, or the proof that it was not worth finishing."""

    members: Ints
    beta: Floats
    deviance: float
    beaten: bool = False  # if so, `deviance` is only a proven lower bound, which is above the cutoff
    separates: bool = False  # it separates all the rows, and `beta` stands for infinite coefficients
    last_step: NewtonStep | None = None  # None unless the compiled loop converged

    def start_for(self, positions: Ints) -> Floats | None:
        """Return the quadratic model's best coefficients for a model of only these of the members."""
        if self.last_step is None or not len(positions):
            return None
        factor = self.last_step.factor
        rows = factor[positions]
        _, beta, failed = lapack.dposv(rows @ rows.T, rows @ (self.beta @ factor))
        return None if failed else beta


class Refitter:
    """It fits models of one design's columns. It owns scratch memory, so each thread needs its own."""

    def __init__(self, design: Rows) -> None:
        family = design.family
        self.design = design
        self.data = _refit_data(design)
        self._workspace = Workspace.of(self.data, 0)
        self._convex_versions = [
            self.data._replace(loss=version.loss(design.observed).compiled)
            for version in family.convex_versions(len(design.y))
        ]

        # Where each class has slopes of its own, the first class is the baseline and has no coefficients.
        first = 1 if family.predictors > 1 else 0
        self.slope_equations = np.arange(first, family.predictors)
        self._intercept_members = np.arange(first, design.intercepts) - family.equations
        null_intercepts = design.null_intercepts if design.intercepts else np.zeros(family.equations)
        if family.predictors > 1:
            null_intercepts = null_intercepts - null_intercepts[0]
        self._null_intercepts = null_intercepts

    @property
    def has_several_minima(self) -> bool:
        """Newton's method may then miss the lowest, so one model's deviance says nothing of another's."""
        return bool(self._convex_versions)

    def members(self, columns: Ints) -> Ints:
        """Return the members of these columns, in their order. The first column may be INTERCEPT."""
        if len(columns) and columns[0] == INTERCEPT:
            return np.concatenate([self._intercept_members, self.members(columns[1:])])
        if self.data.equations == 1:
            return columns
        return (columns[:, None] * self.data.equations + self.slope_equations).ravel()

    def fit(self, members: Ints, start: Floats | None, cutoff: float = np.inf) -> Refit:
        """Return the fit of members of which none is aliased. `start`, if there is one, is overwritten.

        The fit is given up only if its deviance is proven to be above `cutoff`. A loss that may have
        several minima is also started from the fit of each of its convex versions, and the lowest is kept.
        """
        best = self._fit_from(members, start, cutoff)
        for convex in self._convex_versions:
            beta = best.beta.copy()
            state = np.empty((STATE_ROWS, convex.loss.width))
            factor = np.zeros((len(members), len(members)))
            workspace = self._workspace
            outcome, _, _ = refit(convex, members, beta, np.inf, MOST_REFIT_STEPS, state, factor, workspace)
            if outcome == CONVERGED:
                other = self._fit_from(members, beta, cutoff)
                if other.deviance < best.deviance - DISTINCT_MAXIMA:
                    best = other
        return best

    def _fit_from(self, members: Ints, start: Floats | None, cutoff: float) -> Refit:
        """Return the fit that Newton's method reaches from this start, or else from the null model."""
        count = len(members)
        least_deviance = self.design.loss.least_deviance
        beta = self._null_model(members) if start is None else start
        state = np.empty((STATE_ROWS, self.data.loss.width))
        factor = np.zeros((count, count))
        if not self._workspace.has_room_for(count):
            self._workspace = Workspace.of(self.data, count + count // 4)

        work_per_step = len(self.data.offset) * (count + LOSS_OVERHEAD) ** 2
        steps_per_call = min(MOST_REFIT_STEPS, max(2, REFIT_WORK_PER_CALL // work_per_step))
        for _ in range(MOST_REFIT_STEPS // steps_per_call):
            checkpoint()
            outcome, deviance, decrement = refit(
                self.data, members, beta, cutoff, steps_per_call, state, factor, self._workspace
            )
            if outcome != UNFINISHED:
                break

        if outcome == CONVERGED:
            last_step = NewtonStep(state, factor, decrement, beta + self._workspace.step[:count])
            return Refit(members, beta, max(deviance, least_deviance), last_step=last_step)
        if outcome == BEATEN:
            return Refit(members, beta, deviance, beaten=True)
        if outcome == SEPARATED:
            return Refit(members, beta, least_deviance, separates=True)
        if start is not None:
            return self._fit_from(members, None, cutoff)  # the start may be what was wrong
        return self._fit_by_general_solver(members, beta, state)

    def fit_with_intercepts(self, columns: Ints) -> Refit:
        """Return the fit of the intercepts and these columns, from the null model."""
        return self.fit(self._with_intercepts(columns), None)

    def nested(self, widths: Ints) -> tuple[Coefficients, Floats]:
        """Return the fits and deviances of the first so many columns, for each of some rising widths."""
        fits = [self.fit_with_intercepts(np.arange(widths[0]))]
        for width in widths[1:]:
            smaller = fits[-1]
            if smaller.separates:
                # The limiting fit that separates every row stands for all those after it.
                fits.append(smaller)
                continue
            members = self._with_intercepts(np.arange(width))
            start = np.append(smaller.beta, np.zeros(len(members) - len(smaller.beta)))
            fits.append(self.fit(members, start))
        models = coefficients_of(self.design, [(fit.members, fit.beta) for fit in fits])
        return models, np.array([fit.deviance for fit in fits])

    def _with_intercepts(self, columns: Ints) -> Ints:
        """Return the members of the intercepts and then of these columns."""
        return np.concatenate([self._intercept_members, self.members(columns)])

    def _null_model(self, members: Ints) -> Floats:
        """Return the members' values in the model that has only intercepts."""
        return np.where(members < 0, self._null_intercepts[members % self.data.equations], 0.0)

    def _fit_by_general_solver(self, members: Ints, stalled_beta: Floats, state: Floats) -> Refit:
        """Return the fit of a model on which the compiled loop has stalled, at these coefficients."""
        data = self.data
        columns, equations = np.divmod(members, data.equations)
        try:
            solution = fit_columns(self.design, np.unique(columns[members >= 0]))
        except ConvergenceError:
            # In floating point, a fit beyond the reach of exp() is no different from an infinite one.
            spread = np.ptp(state[ETA, : len(data.offset)])
            if data.margins.size and spread > 2 * INFINITE_ETA:
                return Refit(members, stalled_beta, self.design.loss.least_deviance, separates=True)
            raise
        model = solution.coefficients
        slopes = np.atleast_2d(model.dense(self.design.p)[0])
        predictors = 0 if data.shared_slopes else equations
        beta = np.where(members < 0, model.intercepts.ravel()[equations], slopes[predictors, columns])

        separates = solution.separated and bool(separates_all_rows(self.design, model)[0])
        return Refit(members, beta, solution.deviance, separates=separates)


def _refit_data(design: Rows) -> RefitData:
    """Return a design as the compiled loop reads it. A sparse one is made dense."""
    family = design.family
    x = design.dense(np.arange(design.p)) if design.sparse else design.x
    margins = np.array(design.loss.margins()) if family.interpolates else np.zeros((2, 0), int)
    decay = family.curvature_decay
    return RefitData(
        loss=design.loss.compiled,
        x=np.ascontiguousarray(x.T),
        offset=np.ascontiguousarray(design.offset),
        equations=family.equations,
        shared_slopes=family.predictors < family.equations,
        # numba would compile the kernels again for rates that were written as integers.
        decay=CurvatureDecay(decay.shape, float(decay.rising), float(decay.falling)),
        total_weight=design.weight,
        margins=margins,
    )
