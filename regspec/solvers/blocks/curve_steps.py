"""This fits a model with curves by Newton's method, and chooses their variances afresh at each step.

Each step expands the deviance about the present fit, and goes to the penalised fit of that expansion at its
best variances (Gu, 1992). Left at that, it would ignore that the information changes with the fit. So near
the end the expansion also gets the slopes of the log determinant, and the iteration then stops at the
maximum of Laplace's approximation itself.

With few rows, an expansion far from its fit can mislead, and the variances can then cycle. A cautious
iteration lets the fit settle before each change to them, and halves the limit on any that turns back.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.glm import GLM
from regspec.newton import Objective, Point, Step
from regspec.problem.design import Design
from regspec.solvers.blocks.smoothness import NO_CURVE, QuadraticDeviance, Smoothed, smoothest
from regspec.solvers.likelihood.regression import Piece, Regression

# A search ends once a step promises to lower −2 log L by less than this, a thousandth of a standard error.
CURVE_TOLERANCE = 1e-6
# The slopes of the log determinant are worked out only after a step whose decrement is below this.
NEAR_THE_END = 10.0
# Third derivatives are taken as differences over this change in η.
ETA_DIFFERENCE = 1e-3
# A direction that moves no η further than this adds only its square to them.
NEGLIGIBLE_CHANGE = 1e-5
# After a step that fails, or after this many steps, the iteration turns cautious.
UNRESTRICTED_STEPS = 8
# It then changes τ only from a fit whose decrement is below this, and at first by no more than the second.
SETTLED = 0.1
FIRST_RADIUS = 2.0
# Variances that still move after this many steps lie on a ridge of the likelihood, and are brought to rest.
MOST_FREE_STEPS = 120
# An exact fit is given this deviance, so that it has a dispersion.
LEAST_DEVIANCE = 1e-13


class Unknowns(NamedTuple):
    """These are the parameters of a model that are to be estimated, in the order of a `QuadraticDeviance`."""

    places: Ints  # in θ
    scales: Floats  # what each of their columns is multiplied by
    variance_of: Ints  # for each that belongs to a curve, the number of its variance
    variances: Ints  # for each variance, its place in a solution's `theta`

    @property
    def curved(self) -> Ints:
        """These are the places in θ of the curves' coefficients."""
        return self.places[: len(self.variance_of)]

    @property
    def fixed_count(self) -> int:
        return len(self.places) - len(self.variance_of)

    def expansion(
        self, point: Point, restricted: bool, residual_df: float | None = None
    ) -> QuadraticDeviance:
        """Return the expansion of a deviance about a point, measured from there but with the curves at 0."""
        places = self.places
        count = len(self.variance_of)
        information = point.information.take(places, 0).take(places, 1) * self.scales * self.scales[:, None]
        score = point.score[places] * self.scales
        curves = point.theta[self.curved] / self.scales[:count]
        shift = curves @ information[:count]
        deviance = point.value + float(curves @ (2 * score + shift)[:count])
        return QuadraticDeviance(
            information, score + shift, deviance, self.variance_of, restricted, residual_df
        )

    def solved(self, theta: Floats, smoothed: Smoothed) -> Floats:
        """Return the parameters that a solution of the `expansion` about θ stands for."""
        moved = theta.copy()
        moved[self.curved] = 0
        moved[self.places] += smoothed.beta * self.scales
        return moved

    def penalty(self, theta: Floats, smoothed: Smoothed) -> float:
        """Return what the curves add to the deviance, at the variances of `smoothed`."""
        deviations = (smoothed.deviations * self.scales)[: len(self.variance_of)]
        return float(np.square(theta[self.curved] / deviations).sum())


@dataclass
class Progress:
    """The steps of one fit pass this on to each other."""

    tau: Floats
    smoothed: Smoothed | None = None
    decrement: float = np.inf  # of the last step, undamped, over the dispersion
    steps: int = 0
    radius: Floats | None = None  # once it is cautious, the most by which each τ may change
    last_change: Floats | float = 0.0  # of τ


@dataclass(frozen=True, eq=False)
class PenalisedDeviance(Objective):
    """Its value is the deviance, and each step says what it adds to the penalty."""

    regression: Regression
    unknowns: Unknowns
    restricted: bool
    known_dispersion: float | None
    progress: Progress
    # The loop's own decrement is not in units of the dispersion, so `is_converged` alone decides.
    tolerance: float = field(default=np.inf, kw_only=True)

    def at(self, theta: Floats) -> Point:
        return Point(theta, *self.regression.derivatives(theta))

    def step(self, here: Point, damping: float) -> Step:
        progress = self.progress
        unknowns = self.unknowns
        progress.steps += 1
        if progress.radius is None and (damping or progress.steps > UNRESTRICTED_STEPS):
            progress.radius = np.full(len(progress.tau), FIRST_RADIUS)
        smoothed = self._smoothed(here)
        progress.smoothed = smoothed
        progress.tau = smoothed.tau
        progress.decrement = self._decrement(here, smoothed)
        change = (unknowns.solved(here.theta, smoothed) - here.theta) / (1 + damping)
        rise = unknowns.penalty(here.theta + change, smoothed) - unknowns.penalty(here.theta, smoothed)
        return Step(change, rise)

    def is_converged(self, here: Point, change: Floats, decrement: float, last_decrement: float) -> bool:
        smoothed = self.progress.smoothed
        assert smoothed is not None
        return (
            smoothed.quadratic.determinant_slopes is not None and self.progress.decrement <= CURVE_TOLERANCE
        )

    def _decrement(self, here: Point, smoothed: Smoothed) -> float:
        change = self.unknowns.solved(here.theta, smoothed) - here.theta
        squares = float(change @ here.information @ change) + self.unknowns.penalty(change, smoothed)
        return squares / smoothed.dispersion

    def _smoothed(self, here: Point) -> Smoothed:
        """Return the fit of the expansion about a point, at the variances that the next step is to have."""
        progress = self.progress
        quadratic = self.unknowns.expansion(here, self.restricted)
        slopes = None
        is_cautious = progress.radius is not None
        dispersion = self.known_dispersion or self._estimated_dispersion(here)
        last = progress.smoothed
        if (last and is_cautious) or progress.decrement < NEAR_THE_END:
            held = Smoothed(
                replace(quadratic, dispersion=last.dispersion if last else dispersion), progress.tau
            )
            if is_cautious and self._decrement(here, held) > SETTLED:
                return held
            slopes = self._determinant_slopes(here.theta, held)
        quadratic = replace(quadratic, dispersion=dispersion, determinant_slopes=slopes)
        best = smoothest(quadratic, progress.tau, CURVE_TOLERANCE / 100)
        if progress.radius is None:
            return best
        change = best.tau - progress.tau
        turns_back = (change * progress.last_change < 0) | (progress.steps > MOST_FREE_STEPS)
        progress.radius = np.where(turns_back, progress.radius / 2, 1.2 * progress.radius)
        progress.radius = np.minimum(progress.radius, FIRST_RADIUS)
        progress.last_change = change.clip(-progress.radius, progress.radius)
        return Smoothed(quadratic, np.maximum(progress.tau + progress.last_change, NO_CURVE))

    def _estimated_dispersion(self, here: Point) -> float:
        design = self.regression.design
        deviance = max(here.value, LEAST_DEVIANCE)
        if self.progress.smoothed:
            deviance += self.unknowns.penalty(here.theta, self.progress.smoothed)
        spare_rows = max(design.n - self.unknowns.fixed_count, 1) if self.restricted else design.n
        return deviance / effective_rows(design, deviance) * design.n / spare_rows

    def _determinant_slopes(self, theta: Floats, smoothed: Smoothed) -> Floats:
        places, scales, variance_of, _ = self.unknowns
        root = np.zeros((len(theta), smoothed.integrated))
        root[places] = smoothed.inverse_root[:, : smoothed.integrated] * scales[:, None]
        # A curve that has no variance adds nothing to the determinant.
        is_straight = smoothed.tau[variance_of] <= NO_CURVE
        root = np.delete(root, np.flatnonzero(is_straight), axis=1)
        return self.regression.total(partial(determinant_slopes, theta, root))[places] * scales


def effective_rows(design: Design, deviance: float) -> float:
    """Return a deviance over the dispersion that is likeliest for it. For least squares that is n."""
    if design.family.dispersion != "profiled" or design.family.quadratic or deviance <= 0:
        return design.n
    low, high = design.family.profiled(deviance * np.exp([-1e-4, 1e-4]), design.n)
    return float(high - low) / 2e-4


def determinant_slopes(theta: Floats, root: Floats, piece: Piece) -> Floats:
    """Return some rows' share of the gradient in θ of tr(root′ H root), for their information H."""
    rows = piece.rows
    eta = piece.link(theta)
    if isinstance(rows.family, GLM):
        family = rows.family.at_best(rows.observed, eta)
        below, above = (
            family.formulas.derivatives(rows.y, eta + change, family.parameter)[1]
            for change in (-ETA_DIFFERENCE, ETA_DIFFERENCE)
        )
        ones = piece.parameters.intercepts
        projected = root[ones:].T @ piece.x
        projected += root[:ones].sum(axis=0)[:, None]
        variances = np.einsum("ij,ij->j", projected, projected)
        slopes = variances * rows.weights * (above - below) / (2 * ETA_DIFFERENCE)
        return np.append(np.full(ones, slopes.sum()), piece.x @ slopes)
    # Where rows or equations are coupled, it is minus the score's second derivative along each direction.
    at = piece.loss.derivatives(eta)
    slopes = np.zeros_like(at.residual)
    changes = piece.link(root.T) - rows.offset
    for change in _fewer_directions(changes) if rows.family.over_rows else changes:
        if (longest := float(np.abs(change).max())) > NEGLIGIBLE_CHANGE:
            size = longest / (10 * ETA_DIFFERENCE)
            below, above = (piece.loss.derivatives(eta + sign * change / size) for sign in (-1, 1))
            slopes += (2 * at.residual - below.residual - above.residual) * size**2
    return piece.score(at._replace(residual=slopes))


def _fewer_directions(changes: Floats) -> Floats:
    """Return a change in η for each equation, with the same sums of products in each row as those given.

    Both are directions by equations by rows. This is Cholesky's factorisation, of all the rows at once.
    """
    products = np.einsum("dan,dbn->abn", changes, changes)
    directions = np.zeros_like(products)
    for equation, direction in enumerate(directions):
        pivot = products[equation, equation]
        np.divide(
            products[equation], np.sqrt(np.abs(pivot)), out=direction, where=pivot > NEGLIGIBLE_CHANGE**2
        )
        products -= direction[:, None] * direction
    return directions
