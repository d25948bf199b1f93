"""Quantile regression (Koenker and Bassett, 1978) is solved exactly here, as a linear programme."""

from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import counted
from regspec.estimators.estimator import CriterionScale, Estimator, OwnLikelihood
from regspec.estimators.fitted import Fitted
from regspec.estimators.m_estimate import m_estimate, relative_spreads
from regspec.estimators.rounding import error_of_rounding
from regspec.estimators.standardised import Standardising
from regspec.families.quantile import QuantileFamily, SmoothedQuantile, pinball
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.linalg.r_factor import dense
from regspec.solvers.path import Solution
from regspec.solvers.robust.linear_problem import centred, weighted_quantile, weighted_quantiles
from regspec.solvers.robust.pilot import least_curved_width, pilot_of, working_scale
from regspec.solvers.robust.signs import within_signs
from regspec.solvers.robust.simplex import fit_quantile
from regspec.solvers.search.ranking import Scale

if TYPE_CHECKING:
    from regspec.solvers.search.moves import Moves

# A residual below this share of the response's spread is 0: the fit passes through the row.
ON_THE_FIT = 1e-9
# A density is measured on at most this share of the rows on one side of the fit, which leaves out wild ones.
MOST_OF_SIDE = 0.7
# A residual of more than so many times the pilot's scale is wild.
WILD = 10.0
# Criteria are rescaled if the wild part of the residuals makes more than this share of the loss.
MOST_WILD_SHARE = 0.25
# They are also rescaled if a useless column gains this many times more than the likelihood expects.
NOTABLE_GAIN = 1.8
# Errors rest on the rows beyond the quantile, each of which is worth so many degrees of freedom.
DF_PER_OUTER_ROW = 2.0

_NORMAL = NormalDist()


@dataclass(frozen=True)
class QuantileEstimator(Estimator):
    """Its deviance is twice the pinball loss."""

    tau: float
    scale: str = "auto"  # of criteria, as the family's option has it

    def fit(self, design: Design, columns: Ints, start: Solution | None = None) -> Solution:
        assert isinstance(design, Rows)
        near = None if start is None else start.coefficients
        return within_signs(design, partial(fit_quantile, design, self.tau), columns, near).solution

    def moves(self, design: Design, terms: Bools) -> "Moves":
        from regspec.solvers.robust.moves import pinball_slopes, robust_moves

        assert isinstance(design, Rows)
        return robust_moves(design, terms, partial(self.fit, design), partial(pinball_slopes, self.tau))

    def fitted(self, design: Design, solution: Solution) -> Fitted:
        """The errors are Powell's (1991), in which each row has its own density at the quantile."""
        assert isinstance(design, Rows)
        model = solution.coefficients
        residuals = design.y - design.link(model)[0]
        rounding = ON_THE_FIT * design.once(centred).spread + 1e-14 * np.abs(design.y)
        on_fit = np.abs(residuals) <= rounding
        scores = np.where(residuals < 0, self.tau - 1, self.tau)
        scores[on_fit] = 0
        scores[on_fit] = _balancing(design, model.columns, scores, on_fit).clip(self.tau - 1, self.tau)
        spreads = relative_spreads(design, model, residuals, np.where(on_fit, 0, design.counts))
        densities = self._densities(design, residuals / spreads, on_fit) / spreads
        fitted = m_estimate(design, model, scores, densities, 1 / spreads)
        outer_rows = design.n * min(self.tau, 1 - self.tau)
        return replace(
            fitted,
            residual_df=min(fitted.residual_df, max(DF_PER_OUTER_ROW * outer_rows, 1)),
            bias=error_of_rounding(design, fitted, model, self.tau, scores, densities),
        )

    def _densities(self, design: Rows, residuals: Floats, on_fit: Bools) -> Floats:
        """Return a kernel at each residual. The fit made some of them 0, so those get the others' average."""
        if on_fit.all():
            return np.ones_like(residuals)
        sizes = np.abs(residuals)
        bandwidth = _hall_sheather(self.tau, design.n)
        # Rows thin out faster on one side of a quantile than the other, so each side has its own width.
        widths = []
        kernel = np.zeros_like(sizes)
        below = (residuals < 0) & ~on_fit
        above = (residuals > 0) & ~on_fit
        for side, share in (below, self.tau), (above, 1 - self.tau):
            if side.any():
                covered = min(bandwidth / share, MOST_OF_SIDE)
                window = weighted_quantile(sizes[side], design.weights[side], covered)
                # Epanechnikov's kernel of this width has the variance of that window.
                widths.append(np.sqrt(5 / 3) * window)
                kernel[side] = 1 - np.minimum(sizes[side] / widths[-1], 1) ** 2
        kernel[on_fit] = np.average(kernel[~on_fit], weights=design.weights[~on_fit])
        return 0.75 * kernel / np.mean(widths)

    def likelihood(self, design: Design) -> OwnLikelihood:
        """The likelihood is the asymmetric Laplace distribution's, at its best scale, the mean loss."""
        assert isinstance(design, Rows)
        n = design.n
        logarithmic = Scale.logarithmic(2 * n)
        perfect = ON_THE_FIT * design.once(centred).spread * n
        scale = Scale(lambda deviance: logarithmic.of(np.maximum(deviance, perfect)), logarithmic.inverse)
        constant = 2 * n * (1 - np.log(2 * n * self.tau * (1 - self.tau)))
        return OwnLikelihood(scale, nuisance=1, constant=constant)

    def criterion_scale(self, design: Design) -> CriterionScale | None:
        """Return the larger of two reasons to hold the scale, if either is strong."""
        assert isinstance(design, Rows)
        if self.scale == "own":
            return None
        scales = [self._scale_without_wild(design)]
        if self.scale == "density":
            scales.append(self._scale_of_density(design, scales[0]))
        return max(filter(None, scales), key=lambda scale: scale.divisor, default=None)

    def _scale_of_density(self, design: Rows, without_wild: CriterionScale | None) -> CriterionScale | None:
        """A useless column lowers the deviance by τ(1 − τ)/f times a χ² variable, where f is the density at
        the quantile (Koenker and Machado, 1999). The likelihood takes that factor to be the mean loss."""
        residuals = pilot_of(design).residuals
        reach = min(_hall_sheather(self.tau, design.n), MOST_OF_SIDE * min(self.tau, 1 - self.tau))
        low, middle, high = (
            weighted_quantile(residuals, design.weights, self.tau + step) for step in (-reach, 0, reach)
        )
        divisor = self.tau * (1 - self.tau) * (high - low) / (2 * reach)
        loss = np.average(pinball(residuals, middle, self.tau), weights=design.weights)
        if not (without_wild or divisor > NOTABLE_GAIN * loss > 0):
            return None
        return CriterionScale(float(divisor), without_wild.notes if without_wild else ())

    def _scale_without_wild(self, design: Rows) -> CriterionScale | None:
        """Wild responses swell every candidate's mean loss, until no term seems to lower it. The scale is
        then held at the pilot's mean loss, with the wild residuals pulled in."""
        residuals, scale = pilot_of(design)
        winsorised = residuals.clip(-WILD * scale, WILD * scale)
        quantile = weighted_quantile(residuals, design.weights, self.tau)
        loss = np.average(pinball(residuals, quantile, self.tau), weights=design.weights)
        winsorised_loss = np.average(pinball(winsorised, quantile, self.tau), weights=design.weights)
        if winsorised_loss >= (1 - MOST_WILD_SHARE) * loss:
            return None
        wild = counted(round(design.counts[winsorised != residuals].sum()), "wild response")
        wild_share = 1 - winsorised_loss / loss
        note = (
            f"{wild_share:.0%} of the loss comes from {wild}, which would hide every term, so the "
            "criterion holds the scale at that of the other rows. quantile(scale=own) turns this off."
        )
        return CriterionScale(float(winsorised_loss), (note,))

    def standardising(self, design: Design) -> Standardising:
        assert isinstance(design, Rows)
        scale = working_scale(design)
        # Tan, Wang and Zhou (2022) give the kernel this width, for noise of size 1.
        usual = np.sqrt(self.tau * (1 - self.tau)) * (np.log(max(design.p, 2)) / design.n) ** 0.25
        least = least_curved_width(design) / scale
        smoothed = SmoothedQuantile(tau=self.tau, sharpness=max(round(1 / max(usual, least)), 1))
        residuals = pilot_of(design).residuals / scale
        quantile = weighted_quantile(residuals, design.weights, self.tau)
        curvatures = smoothed.formulas.derivatives(residuals, quantile, smoothed.parameter)[1]
        smoothed = replace(smoothed, density=float(np.average(curvatures, weights=design.weights)))
        centre = 0.0
        if design.intercepts:
            centre = weighted_quantile(design.y - design.offset, design.weights, self.tau)
        reported = {"scale": scale, "bandwidth": scale / smoothed.sharpness}
        exact = QuantileFamily(tau=self.tau)
        return _WithExactIntercepts(centre, scale, scale, smoothed, exact, reported, self.tau)

    @property
    def has_smooth_version(self) -> bool:
        return True


@dataclass(frozen=True)
class _WithExactIntercepts(Standardising):
    """Smoothing pushes a quantile outwards, so each intercept is set afresh by the exact loss."""

    tau: float

    def restored(self, rows: Design, models: Coefficients) -> Coefficients:
        assert isinstance(rows, Rows)
        if rows.intercepts:
            shifts = [weighted_quantiles(rows.y - eta, rows.weights, self.tau) for eta in rows.links(models)]
            models = replace(models, intercepts=models.intercepts + np.concatenate(shifts))
        return super().restored(rows, models)


def _hall_sheather(tau: float, n: float) -> float:
    """Return how far to each side of τ a density is best measured, for limits (Hall and Sheather, 1988)."""
    z = _NORMAL.inv_cdf(tau)
    return float((1.5 * _NORMAL.inv_cdf(0.975) ** 2 * _NORMAL.pdf(z) ** 2 / (2 * z * z + 1) / n) ** (1 / 3))


def _balancing(design: Rows, columns: Ints, scores: Floats, on_fit: Bools) -> Floats:
    """Return the least scores for the rows on the fit that bring each column's sum of scores to 0."""
    rows = np.flatnonzero(on_fit)
    weighted = design.weights * scores
    sums = np.append(np.full(design.intercepts, weighted.sum()), (weighted @ design.x)[columns])
    x = np.column_stack([np.ones((len(rows), design.intercepts)), dense(design.x[rows][:, columns])])
    roots = np.sqrt(design.weights[rows])
    return np.linalg.lstsq(x.T * roots, -sums)[0] / roots
