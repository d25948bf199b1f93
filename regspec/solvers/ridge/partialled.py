"""Ridge, pcr and pls all start from the least-squares problem of the penalised columns alone.

The intercept and the kept columns have no penalty, so they can be *partialled out*: the response and the
other, *free*, columns are replaced by their residuals on them (the Frisch–Waugh–Lovell theorem). The free
columns are also scaled, so that a ridge penalty is simply λ u′u in their coefficients u.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.penalty import PenaltyWeights
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.solvers.likelihood.aliasing import estimable
from regspec.solvers.linalg.factorisations import Cholesky, Tridiagonal

# Cross-products cannot tell a column from a combination of others that leaves this share of its variance.
UNEXPLAINED_VARIANCE = 1e-13
# A residual sum of squares below this share of the response's has lost too many digits to subtraction.
NEAR_PERFECT = 1e-7


@dataclass(frozen=True, eq=False)
class Partialled:
    """This writes the mean squared residual as total − 2 u′target + u′ cross u."""

    cross: Floats  # the covariances of the scaled free columns, given the kept ones
    target: Floats  # their covariances with the response
    total: float  # the response's variance
    variances: Floats  # the diagonal of `cross` before the kept columns were taken out
    free: Ints  # the design's columns that u is for
    scale: Floats  # u is their coefficients times this
    kept: Ints
    on_kept: Floats  # the regressions on the kept columns of each scaled free column and, last, the response
    mean: Floats  # of all columns and the response; 0 without an intercept

    @staticmethod
    def of(design: Design, weights: PenaltyWeights) -> "Partialled":
        """Return a design's problem. Each free column's scale is the root of its ridge weight."""
        moments = design.moments
        layout = design.layout
        products = moments.products(layout.intercept)
        free = np.flatnonzero(weights.usable & ~layout.kept_columns)
        variances = products.diagonal()[free] / weights.ridge[free] / moments.weight
        if len(free) and variances.max() > 2 * variances.min():
            # From the largest variance down is the order in which reductions keep the small ones' digits.
            order = np.argsort(-variances, kind="stable")
            free = free[order]
            variances = variances[order]

        # `cross` has the response as its last row and column, until the end.
        scale = np.sqrt(weights.ridge[free])
        chosen = np.append(free, design.p)
        multiplier = 1 / np.append(scale, 1)
        all_in_order = np.array_equal(chosen, np.arange(design.p + 1))
        cross = products.copy() if all_in_order else products[np.ix_(chosen, chosen)]
        cross *= multiplier / moments.weight
        cross *= multiplier[:, None]

        kept = np.flatnonzero(weights.usable & layout.kept_columns)
        on_kept = np.zeros((0, len(chosen)))
        if len(kept):
            kept, r = estimable(design, kept)[:2]
            if layout.intercept:
                r = r[1:, 1:]
            explained = solve_triangular(r, products[kept][:, chosen] * multiplier, trans="T")
            cross -= explained.T @ explained / moments.weight
            on_kept = solve_triangular(r, explained)
            # What is left of a column that the kept ones span is rounding error.
            spanned = np.flatnonzero(cross.diagonal()[:-1] <= UNEXPLAINED_VARIANCE * variances)
            cross[spanned] = 0
            cross[:, spanned] = 0
        mean = moments.mean if layout.intercept else np.zeros(design.p + 1)
        total = float(cross[-1, -1])
        return Partialled(cross[:-1, :-1], cross[-1, :-1], total, variances, free, scale, kept, on_kept, mean)

    def scores(self, u: Floats) -> Coefficients:
        """Return, for each row of u, a model that predicts that combination of the partialled columns."""
        slopes = np.hstack([-u @ self.on_kept[:, :-1].T, u / self.scale])
        columns = np.concatenate([self.kept, self.free])
        return Coefficients(-slopes @ self.mean[columns], columns, slopes)

    def coefficients(self, u: Floats) -> Coefficients:
        """Return the whole model for each row of u, with the intercept and kept slopes that fit best."""
        models = self.scores(u)
        kept_slopes = self.on_kept[:, -1]
        models.slopes[:, : len(kept_slopes)] += kept_slopes
        intercept = self.mean[-1] - kept_slopes @ self.mean[self.kept]
        return replace(models, intercepts=models.intercepts + intercept)

    def accurate_deviances(self, design: Design, coefficients: Coefficients, deviances: Floats) -> Floats:
        """Return these deviances from cross-products or, if a fit is too good for that, from the rows."""
        near_perfect = deviances.min() <= NEAR_PERFECT * design.weight * design.spread[-1] ** 2
        return design.deviances(coefficients) if near_perfect else deviances

    def residual_target(self, design: Design, u: Floats) -> Floats:
        """Return target − cross u for one model, from the rows, which keep more digits."""
        model = self.coefficients(u[None])
        return self.covariances(design, lambda rows: rows.weights * (rows.y - rows.link(model)[0]))

    def covariances(self, design: Design, weighted: Callable[[Rows], Floats]) -> Floats:
        """Return the partialled columns' covariances with one or several variables, as `target` is with y.

        `weighted` gives the variables' values for some rows, times those rows' weights.
        """

        def products_and_sums(rows: Rows) -> tuple[Floats, Floats]:
            values = weighted(rows)
            return values @ rows.x, values.sum(axis=-1, keepdims=True)

        products, sums = design.total(products_and_sums)
        centred = (products - sums * self.mean[:-1]) / design.weight
        return centred[..., self.free] / self.scale - centred[..., self.kept] @ self.on_kept[:, :-1]

    def whitened(self, covariances: Floats) -> Floats:
        """Turn rows of covariances with the partialled columns into those with an orthonormal basis."""
        order = self._correlation_factor.order
        return self._correlation_factor.forward(covariances[:, order] / np.sqrt(self.variances[order]))

    @property
    def rank(self) -> int:
        """This is the rank of `cross`, whatever the columns' scales."""
        return len(self._correlation_factor.order)

    @cached_property
    def tridiagonal(self) -> Tridiagonal:
        """The reduction of `cross` to tridiagonal form gives its eigenvalues, and solves for any λ."""
        return Tridiagonal(self.cross)

    @cached_property
    def _correlation_factor(self) -> Cholesky:
        """This is the pivoted factor of `cross`, scaled by `variances`, over as many columns as
        it has rank."""
        multiplier = self.variances**-0.5
        correlations = self.cross * multiplier
        correlations *= multiplier[:, None]
        return Cholesky.pivoted(correlations, UNEXPLAINED_VARIANCE)
