"""This is the marginal likelihood of a model with curves and no random effects, for every family.

With no groups to eliminate, the system is one small dense matrix, and the curves are integrated out by
Laplace's approximation. A model that has been chosen is fitted by REML, as in mgcv's `gam(method="REML")`,
and candidates by maximum likelihood. Where each class has its own slopes, it has its own variance for each
curve.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.newton import Point, minimise
from regspec.problem.coefficients import Coefficients
from regspec.problem.parameters import Parameters
from regspec.runtime.caching import cached_property
from regspec.solvers.blocks.curve_steps import (
    CURVE_TOLERANCE,
    NEAR_THE_END,
    PenalisedDeviance,
    Progress,
    Unknowns,
    determinant_slopes,
    effective_rows,
)
from regspec.solvers.blocks.likelihood import BlockSolution, MarginalLikelihood, Uncertainty
from regspec.solvers.blocks.smoothness import NO_CURVE, Smoothed, smoothest
from regspec.solvers.blocks.variances import curve_scales
from regspec.solvers.likelihood.dispersion import has_free_dispersion
from regspec.solvers.likelihood.newton import Newton
from regspec.solvers.likelihood.regression import Regression
from regspec.solvers.likelihood.unpenalised import fit_unbounded
from regspec.solvers.path import Solution
from regspec.solvers.search.ranking import Scale

SEPARATION_NOTE = (
    "The curves separate the outcomes perfectly. Only their penalty keeps them finite, so their size, limits "
    "and tests mean little."
)


class CurveEstimate(NamedTuple):
    theta: Floats  # the intercepts and slopes
    smoothed: Smoothed
    deviance: float  # with the log determinant folded in, so that criteria can treat it as the family's


class CurveLikelihood(MarginalLikelihood):
    """Its deviances are on the family's own scale, and are the family's where no curve has a variance."""

    @property
    def scale(self) -> Scale:
        return Scale.increasing(partial(self.design.family.profiled, n=self.design.n))

    @property
    def constant(self) -> float:
        return self.design.likelihood_constant

    def maximise(self, columns: Ints, start: Solution | None = None) -> BlockSolution:
        return self._fit(columns, start, restricted=False)

    def reported(self, columns: Ints, start: Solution | None = None) -> BlockSolution:
        # It starts afresh, so that where there are two maxima the answer does not depend on a search's path.
        return self._fit(columns, None, restricted=True)

    def at_coefficients(self, model: Coefficients, start: Solution | None = None) -> BlockSolution:
        design = self.design
        curved = np.flatnonzero(design.layout.curve_of >= 0)
        whole = Regression.of(design, np.union1d(model.columns, curved))
        theta = whole.theta_of(model)
        unknowns = self._unknowns(whole.parameters, curves_alone=True)
        theta[unknowns.places] = whole.theta_of(start.coefficients)[unknowns.places] if start else 0
        estimate = self._held(whole, theta, unknowns, self._near(start, unknowns))
        return self._solution(whole, unknowns, estimate, ())

    def at_variances(self, solution: BlockSolution, deviations: Floats) -> BlockSolution:
        """Return the fit of a solution's columns with this `theta`. Its deviance stays the solution's."""
        regression = Regression.of(self.design, solution.coefficients.columns)
        unknowns = self._unknowns(regression.parameters)
        tau = self._near(replace(solution, theta=deviations), unknowns)
        unmoving = Progress(tau, radius=np.zeros(len(tau)))
        theta, smoothed = self._search(
            regression, regression.theta_of(solution.coefficients), unknowns, unmoving, True
        )
        estimate = CurveEstimate(theta, smoothed, solution.deviance)
        return self._solution(regression, unknowns, estimate, solution.notes)

    def _held(self, whole: Regression, theta: Floats, unknowns: Unknowns, near: Floats) -> CurveEstimate:
        """Return the best curves for the rest of θ. Its slopes join the offset, where they cost nothing."""
        design = self.design
        model = whole.coefficients(theta)
        curved = design.layout.curve_of >= 0
        offset = design.offset + design.x @ np.where(curved, 0.0, model.dense(design.p).ravel())
        curves = Regression.of(replace(design, offset=offset), np.flatnonzero(curved))
        own = self._unknowns(curves.parameters, curves_alone=True)
        # Along a path, the curves start all but where they will end.
        progress = Progress(near) if np.isnan(near).any() else Progress(near, decrement=NEAR_THE_END / 2)
        found, smoothed = self._search(curves, curves.theta_of(model), own, progress, restricted=False)
        theta = theta.copy()
        theta[unknowns.places] = found[own.places]
        return CurveEstimate(theta, smoothed, self._folded(smoothed))

    def residuals(self, solution: BlockSolution) -> Floats:
        eta = self.design.link(solution.coefficients)[0]
        return np.atleast_2d(self.design.loss.derivatives(eta).residual).sum(axis=0)

    def expansion(self, solution: BlockSolution, columns: Ints) -> tuple[Floats, Floats]:
        model = solution.coefficients
        regression = Regression.of(self.design, np.append(columns, np.setdiff1d(model.columns, columns)))
        parameters = regression.parameters
        theta = regression.theta_of(model)
        point = self._derivatives(regression, theta, expected=False)
        unknowns = self._unknowns(parameters, curves_alone=True)
        quadratic = unknowns.expansion(point, restricted=False)
        root = Smoothed(quadratic, self._near(solution, unknowns)).inverse_root * unknowns.scales[:, None]
        score = point.score - self._determinant_part(regression, point, unknowns, root, solution.dispersion)
        wanted = np.flatnonzero(parameters.by_column(np.arange(len(parameters.columns)) < len(columns), 1))
        taken_up = point.information[wanted][:, unknowns.places] @ root
        return score[wanted], point.information[wanted][:, wanted] - taken_up @ taken_up.T

    def uncertainty(self, solution: BlockSolution) -> Uncertainty:
        regression = Regression.of(self.design, solution.coefficients.columns)
        unknowns = self._unknowns(regression.parameters)
        point = self._derivatives(regression, regression.theta_of(solution.coefficients))
        smoothed = Smoothed(unknowns.expansion(point, restricted=True), self._near(solution, unknowns))
        root = np.empty_like(smoothed.root)
        root[unknowns.places] = smoothed.inverse_root * unknowns.scales[:, None]
        return Uncertainty(root @ root.T)

    def _fit(self, columns: Ints, start: Solution | None, restricted: bool) -> BlockSolution:
        """The fit of the fixed columns alone is the start, and shows which are aliased or separate."""
        design = self.design
        curved = design.layout.curve_of[columns] >= 0
        plain = fit_unbounded(design, columns[~curved], start.coefficients if start else None)
        if plain.separated or not curved.any():
            absent = np.full(self._variance_count, np.nan)
            return BlockSolution(
                plain.coefficients, plain.deviance, plain.notes, plain.separated, theta=absent
            )
        regression = Regression.of(design, columns[curved | np.isin(columns, plain.coefficients.columns)])
        unknowns = self._unknowns(regression.parameters)
        theta = regression.theta_of(plain.coefficients)
        if start and not start.separated:
            from_start = regression.theta_of(start.coefficients)
            if design.deviances(regression.coefficients(from_start))[0] < plain.deviance:
                theta = from_start
        estimate = self._estimate(regression, theta, unknowns, self._near(start, unknowns), restricted)
        solution = self._solution(regression, unknowns, estimate, plain.notes)
        if restricted and self._separates(solution.coefficients):
            return replace(solution, notes=(*solution.notes, SEPARATION_NOTE))
        return solution

    def _separates(self, model: Coefficients) -> bool:
        """Say whether all the outcomes together have a probability above ½, so that each has too."""
        design = self.design
        if design.outcome_counts is None:
            return False
        return bool(design.deviances(model)[0] + design.likelihood_constant < 2 * np.log(2))

    def _estimate(
        self, regression: Regression, theta: Floats, unknowns: Unknowns, near: Floats, restricted: bool
    ) -> CurveEstimate:
        """Return the best values of the unknowns, starting from θ and from the τ that is `near`."""
        theta, smoothed = self._search(regression, theta, unknowns, Progress(near), restricted)
        if restricted:
            # Criteria need maximum likelihood, which the last expansion gives all but exactly.
            quadratic = replace(smoothed.quadratic, restricted=False, determinant_slopes=None)
            likeliest = smoothest(quadratic, smoothed.tau, CURVE_TOLERANCE)
        else:
            likeliest = smoothed
        return CurveEstimate(theta, smoothed, self._folded(likeliest))

    def _search(
        self, regression: Regression, theta: Floats, unknowns: Unknowns, progress: Progress, restricted: bool
    ) -> tuple[Floats, Smoothed]:
        search = PenalisedDeviance(regression, unknowns, restricted, self.known_dispersion, progress)
        minimum = minimise(search, theta)
        if not minimum.converged or progress.smoothed is None:
            raise ConvergenceError(
                f"The {self.design.family.name} fit of the smooths did not converge. Look for a range of a "
                "column in which the outcome never varies, and lower k= or use ns()."
            )
        return minimum.theta, progress.smoothed

    def _folded(self, smoothed: Smoothed) -> float:
        """Return the deviance that would give a model with no curves the same likelihood."""
        rss = max(smoothed.rss, 0.0) if self.design.family.over_rows else smoothed.rss
        if self.known_dispersion:
            return rss + self.known_dispersion * smoothed.log_determinant
        return rss * float(np.exp(smoothed.log_determinant / effective_rows(self.design, rss)))

    @cached_property
    def known_dispersion(self) -> float | None:
        """This is None if the dispersion is estimated with the variances, as it is under overdispersion."""
        if has_free_dispersion(self.design):
            return None
        written = self.design.family.dispersion
        return 1.0 if isinstance(written, str) else written

    def _derivatives(self, regression: Regression, theta: Floats, expected: bool = True) -> Point:
        return Point(theta, *regression.derivatives(theta, expected))

    def _determinant_part(
        self, regression: Regression, point: Point, unknowns: Unknowns, root: Floats, dispersion: float
    ) -> Floats:
        """Return what the log determinant takes from the score, where the curves follow the other terms."""
        whole = np.zeros((len(point.theta), root.shape[1]))
        whole[unknowns.places] = root
        slopes = regression.total(partial(determinant_slopes, point.theta, whole))
        return (slopes - point.information @ (whole @ (slopes @ whole))) * dispersion / 2

    @property
    def _variance_count(self) -> int:
        return len(self.design.layout.curves) * max(self.design.family.predictors - 1, 1)

    @cached_property
    def _curvature(self) -> float:
        """This is the information that the null model would have on a standardised column."""
        return Newton(Regression.of(self.design, np.arange(0))).null.curvature

    @cached_property
    def _scales(self) -> Floats:
        """By column, this gives a curve's information a trace near 1, and leaves the others as they are."""
        scales = np.ones(self.design.p)
        for columns in self.design.layout.curves:
            scales[columns] = curve_scales(self.design, columns) / np.sqrt(self._curvature)
        return scales

    def _unknowns(self, parameters: Parameters, curves_alone: bool = False) -> Unknowns:
        layout = self.design.layout
        curve_of = layout.curve_of[parameters.columns]
        curved = np.flatnonzero(curve_of >= 0)
        predictors = np.arange(parameters.predictors - parameters.baseline)[:, None]
        places = (parameters.first_slope + predictors * len(curve_of) + curved).ravel()
        numbers = (predictors * len(layout.curves) + curve_of[curved]).ravel()
        variances = np.flatnonzero(np.bincount(numbers))
        scales = np.tile(self._scales[parameters.columns[curved]], len(predictors))
        if not curves_alone:
            is_fixed = np.ones(parameters.size, bool)
            is_fixed[places] = False
            scales = np.concatenate([scales, np.ones(parameters.size - len(places))])
            places = np.concatenate([places, is_fixed.nonzero()[0]])
        return Unknowns(places, scales, variances.searchsorted(numbers), variances)

    def _near(self, start: Solution | None, unknowns: Unknowns) -> Floats:
        """Return the τ of a solution, with NaN for each variance that it lacks."""
        if not isinstance(start, BlockSolution):
            return np.full(len(unknowns.variances), np.nan)
        layout = self.design.layout
        has_curve = np.zeros(len(layout.curves) + 1, bool)  # The last place is for the fixed columns.
        has_curve[layout.curve_of[start.coefficients.columns]] = True
        deviations = start.theta[unknowns.variances]
        deviations = np.where(has_curve[unknowns.variances % len(layout.curves)], deviations, np.nan)
        return np.maximum(np.log1p(deviations**2 * self._curvature), NO_CURVE)

    def _solution(
        self, regression: Regression, unknowns: Unknowns, estimate: CurveEstimate, notes: tuple[str, ...]
    ) -> BlockSolution:
        smoothed = estimate.smoothed
        is_curved = smoothed.tau > 2 * NO_CURVE
        deviations = np.full(self._variance_count, np.nan)
        deviations[unknowns.variances] = np.where(is_curved, np.sqrt(smoothed.variances / self._curvature), 0)
        theta = estimate.theta.copy()
        theta[unknowns.curved[~is_curved[unknowns.variance_of]]] = 0
        model = regression.coefficients(theta)
        return BlockSolution(
            model, estimate.deviance, notes, theta=deviations, dispersion=smoothed.dispersion
        )
