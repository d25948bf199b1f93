"""The marginal likelihood of a model with curves and no random effects, for every family.

With no groups to eliminate, the system is one small dense matrix. A gaussian model is a quadratic deviance,
which `smoothness.py` solves outright. Any other is fitted by Newton's method on its penalised deviance, with
the variances chosen afresh for each step's expansion. That ends at the maximum of Laplace's approximation,
as in mgcv's `gam(method="REML")`. A model that has been chosen is fitted by REML, and candidates by maximum
likelihood. Where each class has its own slopes, it has its own variance for each curve.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.families.glm import GLM
from regspec.newton import Objective, Point, Step, minimise
from regspec.problem.coefficients import Coefficients
from regspec.problem.moments import Moments
from regspec.problem.parameters import Parameters
from regspec.runtime.caching import cached_property
from regspec.solvers.blocks.likelihood import BlockSolution, MarginalLikelihood, Uncertainty
from regspec.solvers.blocks.smoothness import NO_CURVE, QuadraticDeviance, Smoothed, smoothest
from regspec.solvers.blocks.variances import curve_scales
from regspec.solvers.likelihood.aliasing import estimable
from regspec.solvers.likelihood.dispersion import has_free_dispersion
from regspec.solvers.likelihood.newton import Newton
from regspec.solvers.likelihood.regression import Piece, Regression
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.path import Solution
from regspec.solvers.search.ranking import Scale

# A search ends once a step promises to lower −2 log L by less than this, a thousandth of a standard error.
CURVE_TOLERANCE = 1e-6
# The variances of a model that is reported are found to this.
REPORTED_TOLERANCE = 1e-10
# This share of the response's sum of squares is added to it, so that an exact fit still has a likelihood.
ROUNDING_SHARE = 1e-13
# The slopes of the log determinant are worked out after a step whose decrement lies between these: not
# while the fit is still far off, nor when it has hardly moved.
NEAR_THE_END = 10.0
HARDLY_MOVED = 1e-3
# The change in η over which third derivatives are taken as differences.
ETA_DIFFERENCE = 1e-3
# After this many steps the variances move by ever less of what is proposed, so that they cannot cycle.
UNDAMPED_STEPS = 20


class _Unknowns(NamedTuple):
    """Those of a model's parameters that are to be estimated, in the order of a `QuadraticDeviance`."""

    places: Ints  # in θ
    scales: Floats  # what each of their columns is multiplied by
    variance_of: Ints  # for each that belongs to a curve, the number of its variance
    variances: Ints  # for each variance, its place in a solution's `theta`


class _Estimate(NamedTuple):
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
        curved = design.layout.curve_of >= 0
        regression = Regression.of(design, np.union1d(model.columns, np.flatnonzero(curved)))
        unknowns = self._unknowns(regression.parameters, curves_alone=True)
        theta = regression.theta_of(model)
        theta[unknowns.places] = regression.theta_of(start.coefficients)[unknowns.places] if start else 0
        estimate = self._estimate(regression, theta, unknowns, self._near(start, unknowns), restricted=False)
        return self._solution(regression, unknowns, estimate, ())

    def residuals(self, solution: BlockSolution) -> Floats:
        eta = self.design.link(solution.coefficients)[0]
        return np.atleast_2d(self.design.loss.derivatives(eta).residual).sum(axis=0)

    def expansion(self, solution: BlockSolution, columns: Ints) -> tuple[Floats, Floats]:
        model = solution.coefficients
        regression = Regression.of(self.design, np.append(columns, np.setdiff1d(model.columns, columns)))
        parameters = regression.parameters
        theta = regression.theta_of(model)
        point = self._derivatives(regression, theta)
        unknowns = self._unknowns(parameters, curves_alone=True)
        quadratic = _quadratic(point, unknowns, restricted=False)
        root = Smoothed(quadratic, self._near(solution, unknowns)).inverse_root * unknowns.scales[:, None]
        score = point.score - self._pull(regression, point, unknowns, root, solution.dispersion)
        wanted = np.flatnonzero(parameters.by_column(np.arange(len(parameters.columns)) < len(columns), 1))
        taken_up = point.information[wanted][:, unknowns.places] @ root
        return score[wanted], point.information[wanted][:, wanted] - taken_up @ taken_up.T

    def uncertainty(self, solution: BlockSolution) -> Uncertainty:
        regression = Regression.of(self.design, solution.coefficients.columns)
        unknowns = self._unknowns(regression.parameters)
        point = self._derivatives(regression, regression.theta_of(solution.coefficients), expected=True)
        smoothed = Smoothed(_quadratic(point, unknowns, restricted=True), self._near(solution, unknowns))
        root = np.empty_like(smoothed.root)
        root[unknowns.places] = smoothed.inverse_root * unknowns.scales[:, None]
        return Uncertainty(root @ root.T)

    def _fit(self, columns: Ints, start: Solution | None, restricted: bool) -> BlockSolution:
        """The fit of the fixed columns alone is the start, and shows which are aliased or separate."""
        design = self.design
        curved = design.layout.curve_of[columns] >= 0
        plain = fit_columns(design, columns[~curved], start.coefficients if start else None)
        if plain.separated or not curved.any():
            absent = np.full(self._variance_count, np.nan)
            return BlockSolution(
                plain.coefficients, plain.deviance, plain.notes, plain.separated, theta=absent
            )
        regression = Regression.of(design, columns[curved | np.isin(columns, plain.coefficients.columns)])
        unknowns = self._unknowns(regression.parameters)
        theta = regression.theta_of(plain.coefficients)
        if start and not start.separated and np.isin(start.coefficients.columns, columns).all():
            theta = regression.theta_of(start.coefficients)
        estimate = self._estimate(regression, theta, unknowns, self._near(start, unknowns), restricted)
        return self._solution(regression, unknowns, estimate, plain.notes)

    def _estimate(
        self, regression: Regression, theta: Floats, unknowns: _Unknowns, near: Floats, restricted: bool
    ) -> _Estimate:
        """Return the best values of the unknowns, starting from θ and from the τ that is `near`."""
        search = _PenalisedDeviance(self, regression, unknowns, restricted, _Progress(near))
        minimum = minimise(search, theta)
        smoothed = search.progress.smoothed
        if not minimum.converged or smoothed is None:
            raise ConvergenceError(
                f"The {self.design.family.name} fit of the smooths did not converge. Look for a range of a "
                "column in which the outcome never varies, and lower k= or use ns()."
            )
        if restricted:
            # Criteria need maximum likelihood, which the last expansion gives all but exactly.
            quadratic = replace(smoothed.quadratic, restricted=False, determinant_slopes=None)
            likeliest = smoothest(quadratic, smoothed.tau, CURVE_TOLERANCE)
        else:
            likeliest = smoothed
        return _Estimate(minimum.theta, smoothed, self._folded(likeliest))

    def _folded(self, smoothed: Smoothed) -> float:
        """Return the deviance that would give a model with no curves the same likelihood."""
        rss = max(smoothed.rss, 0.0) if self.design.family.over_rows else smoothed.rss
        if self.known_dispersion:
            return rss + self.known_dispersion * smoothed.log_determinant
        return rss * float(np.exp(smoothed.log_determinant / self.effective_rows(rss)))

    @cached_property
    def known_dispersion(self) -> float | None:
        """This is None if the dispersion is estimated with the variances, as it is under overdispersion."""
        if has_free_dispersion(self.design):
            return None
        written = self.design.family.dispersion
        return 1.0 if isinstance(written, str) else written

    def effective_rows(self, deviance: float) -> float:
        """Return the deviance over the dispersion that is best for it. For least squares that is n."""
        design = self.design
        if design.family.dispersion != "profiled" or design.family.quadratic or deviance <= 0:
            return design.n
        low, high = design.family.profiled(deviance * np.exp([-1e-4, 1e-4]), design.n)
        return float(high - low) / 2e-4

    def _derivatives(self, regression: Regression, theta: Floats, expected: bool = False) -> Point:
        """Return the deviance, with its score and information."""

        def sums(piece: Piece) -> tuple[float, Floats, Floats]:
            with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is refused
                at = piece.at(theta, expected)
                return at.deviance, piece.score(at), piece.information(at)

        return Point(theta, *regression.total(sums))

    def _pull(
        self, regression: Regression, point: Point, unknowns: _Unknowns, root: Floats, dispersion: float
    ) -> Floats:
        """Return what the log determinant takes from the score, where the curves follow the other terms."""
        whole = np.zeros((len(point.theta), root.shape[1]))
        whole[unknowns.places] = root
        slopes = regression.total(partial(_determinant_slopes, point.theta, whole))
        return (slopes - point.information @ (whole @ (slopes @ whole))) * dispersion / 2

    @property
    def _variance_count(self) -> int:
        return len(self.design.layout.curves) * max(self.design.family.predictors - 1, 1)

    @cached_property
    def _curvature(self) -> float:
        """The information that the null model would have on a standardised column."""
        return Newton(Regression.of(self.design, np.arange(0))).null.curvature

    @cached_property
    def _scales(self) -> Floats:
        """By column, this gives a curve's information a trace near 1, and leaves the others as they are."""
        scales = np.ones(self.design.p)
        for columns in self.design.layout.curves:
            scales[columns] = curve_scales(self.design, columns) / np.sqrt(self._curvature)
        return scales

    def _unknowns(self, parameters: Parameters, curves_alone: bool = False) -> _Unknowns:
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
        return _Unknowns(places, scales, variances.searchsorted(numbers), variances)

    def _near(self, start: Solution | None, unknowns: _Unknowns) -> Floats:
        """Return the τ of a solution, with NaN for each variance that it lacks."""
        if not isinstance(start, BlockSolution):
            return np.full(len(unknowns.variances), np.nan)
        return np.maximum(np.log1p(start.theta[unknowns.variances] ** 2 * self._curvature), NO_CURVE)

    def _solution(
        self, regression: Regression, unknowns: _Unknowns, estimate: _Estimate, notes: tuple[str, ...]
    ) -> BlockSolution:
        smoothed = estimate.smoothed
        bends = smoothed.tau > 2 * NO_CURVE
        deviations = np.full(self._variance_count, np.nan)
        deviations[unknowns.variances] = np.where(bends, np.sqrt(smoothed.variances / self._curvature), 0)
        theta = estimate.theta.copy()
        theta[unknowns.places[: len(unknowns.variance_of)][~bends[unknowns.variance_of]]] = 0
        model = regression.coefficients(theta)
        return BlockSolution(
            model, estimate.deviance, notes, theta=deviations, dispersion=smoothed.dispersion
        )


class GaussianCurves(CurveLikelihood):
    """All its models are solved from one matrix of cross-products."""

    @property
    def scale(self) -> Scale:
        return Scale.logarithmic(self.design.n)

    @property
    def constant(self) -> float:
        design = self.design
        return float(design.family.profiled(np.ones(()), design.n)) + design.likelihood_constant

    def _fit(self, columns: Ints, start: Solution | None, restricted: bool) -> BlockSolution:
        design = self.design
        notes: tuple[str, ...] = ()
        if not self._is_of_full_rank:
            curved = design.layout.curve_of[columns] >= 0
            independent = estimable(design, columns[~curved])
            columns = columns[curved | np.isin(columns, independent.columns)]
            notes = independent.notes
        regression = Regression.of(design, columns)
        unknowns = self._unknowns(regression.parameters)
        estimate = self._estimate(
            regression, regression.null, unknowns, self._near(start, unknowns), restricted
        )
        return self._solution(regression, unknowns, estimate, notes)

    def _estimate(
        self, regression: Regression, theta: Floats, unknowns: _Unknowns, near: Floats, restricted: bool
    ) -> _Estimate:
        n = self.design.n
        fixed = len(unknowns.places) - len(unknowns.variance_of)
        point = self._derivatives(regression, theta)
        quadratic = _quadratic(
            point, unknowns, restricted, residual_df=max(n - fixed, 1) if restricted else n
        )
        smoothed = likeliest = smoothest(
            quadratic, near, REPORTED_TOLERANCE if restricted else CURVE_TOLERANCE
        )
        if restricted:
            unrestricted = replace(quadratic, restricted=False, residual_df=n)
            likeliest = smoothest(unrestricted, smoothed.tau, CURVE_TOLERANCE)
        return _Estimate(_moved_to(theta, unknowns, smoothed), smoothed, self._folded(likeliest))

    def _derivatives(self, regression: Regression, theta: Floats, expected: bool = False) -> Point:
        design = self.design
        columns = regression.parameters.columns
        if design.tall:
            ones = design.intercepts
            places = np.concatenate([np.arange(ones), ones + columns, [-1]])
            products = self._shared_products.take(places, 0).take(places, 1)
        else:
            block = np.column_stack([design.dense(columns), design.y - design.offset])
            products = self._products(Moments.of(block, design.weights))
        excess = np.append(theta, -1.0)
        excess[: design.intercepts] -= self._mean
        gradient = products @ excess
        return Point(theta, float(gradient @ excess), -gradient[:-1], products[:-1, :-1])

    def _pull(
        self, regression: Regression, point: Point, unknowns: _Unknowns, root: Floats, dispersion: float
    ) -> Floats:
        return np.zeros(len(point.theta))

    @cached_property
    def _curvature(self) -> float:
        return self.design.weight

    @cached_property
    def _mean(self) -> float:
        """This is taken from the response, so that its level costs the cross-products no digits."""
        return float(self.design.null_intercepts.sum())

    @cached_property
    def _shared_products(self) -> Floats:
        return self._products(self.design.moments)

    def _products(self, moments: Moments) -> Floats:
        """Return the cross-products of the intercept, the columns and the response."""
        ones = self.design.intercepts
        means = np.concatenate([np.ones(ones), moments.mean])
        means[-1] -= self._mean
        products = moments.weight * np.outer(means, means)
        products[ones:, ones:] += moments.cross
        products[-1, -1] += ROUNDING_SHARE * products[-1, -1] + 1e-250
        return products

    @cached_property
    def _is_of_full_rank(self) -> bool:
        """This says whether the fixed columns are known to be independent, in every model."""
        design = self.design
        fixed = np.flatnonzero(design.layout.curve_of < 0)
        return design.tall and len(estimable(design, fixed).columns) == len(fixed)


def _quadratic(
    point: Point,
    unknowns: _Unknowns,
    restricted: bool,
    dispersion: float = 1.0,
    residual_df: float | None = None,
    determinant_slopes: Floats | None = None,
) -> QuadraticDeviance:
    """Return the expansion about a point, measured from there but with the curves at 0."""
    places, scales, variance_of, _ = unknowns
    information = point.information.take(places, 0).take(places, 1) * scales * scales[:, None]
    score = point.score[places] * scales
    curves = point.theta[places[: len(variance_of)]] / scales[: len(variance_of)]
    shift = curves @ information[: len(curves)]
    deviance = point.value + float(curves @ (2 * score + shift)[: len(curves)])
    return QuadraticDeviance(
        information,
        score + shift,
        deviance,
        variance_of,
        restricted,
        dispersion,
        residual_df,
        determinant_slopes,
    )


def _moved_to(theta: Floats, unknowns: _Unknowns, smoothed: Smoothed) -> Floats:
    """Return the parameters that solve the `_quadratic` about θ."""
    moved = theta.copy()
    moved[unknowns.places[: len(unknowns.variance_of)]] = 0
    moved[unknowns.places] += smoothed.beta * unknowns.scales
    return moved


@dataclass
class _Progress:
    """What the steps of one fit pass on to each other."""

    tau: Floats
    smoothed: Smoothed | None = None
    determinant_slopes: Floats | None = None
    decrement: float = np.inf
    steps: int = 0


@dataclass(frozen=True, eq=False)
class _PenalisedDeviance(Objective):
    """Its value is the deviance. Each step first chooses the variances, and then goes to their fit."""

    likelihood: CurveLikelihood
    regression: Regression
    unknowns: _Unknowns
    restricted: bool
    progress: _Progress = field(repr=False)
    # The loop's own decrement is not in units of the dispersion, so `is_converged` alone decides.
    tolerance: float = field(default=np.inf, kw_only=True)

    def at(self, theta: Floats) -> Point:
        return self.likelihood._derivatives(self.regression, theta)

    def step(self, here: Point, damping: float) -> Step:
        progress = self.progress
        unknowns = self.unknowns
        last = progress.smoothed
        is_outdated = progress.determinant_slopes is None or progress.decrement > HARDLY_MOVED
        if last and is_outdated and progress.decrement < NEAR_THE_END:
            progress.determinant_slopes = self._determinant_slopes(here.theta, last)
        quadratic = _quadratic(
            here, unknowns, self.restricted, self._dispersion(here), None, progress.determinant_slopes
        )
        smoothed = smoothest(quadratic, progress.tau, CURVE_TOLERANCE / 100)
        progress.steps += 1
        if progress.steps > UNDAMPED_STEPS:
            share = 0.8 ** (progress.steps - UNDAMPED_STEPS)
            smoothed = Smoothed(quadratic, progress.tau + share * (smoothed.tau - progress.tau))
        progress.smoothed = smoothed
        progress.tau = smoothed.tau

        def step_of(change: Floats) -> Step:
            return Step(
                change, self._penalty(here.theta + change, smoothed) - self._penalty(here.theta, smoothed)
            )

        whole = step_of(_moved_to(here.theta, unknowns, smoothed) - here.theta)
        change = whole.change
        squares = float(change @ here.information @ change) + self._penalty(change, smoothed)
        progress.decrement = squares / smoothed.dispersion
        return step_of(change / (1 + damping)) if damping else whole

    def is_converged(self, here: Point, change: Floats, decrement: float, last_decrement: float) -> bool:
        progress = self.progress
        return progress.determinant_slopes is not None and progress.decrement <= CURVE_TOLERANCE

    def _penalty(self, theta: Floats, smoothed: Smoothed) -> float:
        count = len(self.unknowns.variance_of)
        deviations = (smoothed.deviations * self.unknowns.scales)[:count]
        return float(np.square(theta[self.unknowns.places[:count]] / deviations).sum())

    def _dispersion(self, here: Point) -> float:
        likelihood = self.likelihood
        if likelihood.known_dispersion:
            return likelihood.known_dispersion
        last = self.progress.smoothed
        deviance = max(here.value, ROUNDING_SHARE) + (self._penalty(here.theta, last) if last else 0)
        n = likelihood.design.n
        fixed = len(self.unknowns.places) - len(self.unknowns.variance_of) if self.restricted else 0
        return deviance / likelihood.effective_rows(deviance) * n / max(n - fixed, 1)

    def _determinant_slopes(self, theta: Floats, smoothed: Smoothed) -> Floats:
        places, scales, _, _ = self.unknowns
        root = np.zeros((len(theta), smoothed.integrated))
        root[places] = smoothed.inverse_root[:, : smoothed.integrated] * scales[:, None]
        return self.regression.total(partial(_determinant_slopes, theta, root))[places] * scales


def _determinant_slopes(theta: Floats, root: Floats, piece: Piece) -> Floats:
    """Return some rows' share of the gradient in θ of tr(root′ H root), for their information H."""
    rows = piece.rows
    eta = piece.link(theta)
    if isinstance(rows.family, GLM):
        loss = rows.family.at_best(rows.observed, eta).loss(rows.observed)
        below, above = (loss.derivatives(eta + change) for change in (-ETA_DIFFERENCE, ETA_DIFFERENCE))
        ones = piece.parameters.intercepts
        projected = root[ones:].T @ piece.x + root[:ones].sum(axis=0)[:, None]
        variances = np.einsum("ij,ij->j", projected, projected)
        slopes = variances * (above.curvature - below.curvature) / (2 * ETA_DIFFERENCE)
        return piece.score(above._replace(residual=slopes))
    # Where rows or equations are coupled, it is minus the score's second derivative along each direction.
    at = piece.loss.derivatives(eta)
    slopes = np.zeros_like(at.residual)
    for direction in root.T:
        change = piece.link(direction) - rows.offset
        if size := float(np.abs(change).max()) / (10 * ETA_DIFFERENCE):
            below, above = (piece.loss.derivatives(eta + sign * change / size) for sign in (-1, 1))
            slopes += (2 * at.residual - below.residual - above.residual) * size**2
    return piece.score(at._replace(residual=slopes))
