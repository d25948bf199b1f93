"""Least squares on the free columns, scaled, once the intercept and kept columns are taken out."""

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
from regspec.solvers.likelihood.unpenalised import estimable
from regspec.solvers.linalg.factorisations import Cholesky, Tridiagonal

# Cross-products cannot tell a column from a combination of others that leaves this share of its variance.
UNEXPLAINED = 1e-13
# A residual sum of squares below this share of the response's has lost too many digits to subtraction.
NEAR_PERFECT = 1e-7


@dataclass(frozen=True, eq=False)
class Partialled:
    """RSS / Σw = total − 2 u′ target + u′ cross u, where u is the free columns' coefficients × `scale`.

    Columns run from the largest variance down, the order in which reductions keep the small ones' digits.
    """

    cross: Floats
    target: Floats
    total: float
    variances: Floats  # the diagonal of `cross` before the kept columns were taken out
    free: Ints
    scale: Floats
    kept: Ints
    on_kept: Floats  # the regressions on the kept columns of each scaled free column and, last, the response
    mean: Floats  # of all columns and the response; 0 without an intercept

    @staticmethod
    def of(design: Design, weights: PenaltyWeights) -> "Partialled":
        """A free column's scale is the root of its ridge weight, so that the penalty becomes λ u′u."""
        moments, layout = design.moments, design.layout
        products = moments.products(layout.intercept)
        free = np.flatnonzero(weights.usable & ~layout.kept_columns)
        variances = products.diagonal()[free] / weights.ridge[free] / moments.weight
        if len(free) and variances.max() > 2 * variances.min():
            order = np.argsort(-variances, kind="stable")
            free, variances = free[order], variances[order]
        scale, chosen = np.sqrt(weights.ridge[free]), np.append(free, design.p)
        multiplier = 1 / np.append(scale, 1)
        whole = np.array_equal(chosen, np.arange(design.p + 1))
        cross = products.copy() if whole else products[np.ix_(chosen, chosen)]
        cross *= multiplier / moments.weight
        cross *= multiplier[:, None]
        kept = np.flatnonzero(weights.usable & layout.kept_columns)
        on_kept = np.zeros((0, len(chosen)))
        if len(kept):
            kept, r, _, _ = estimable(design, kept)
            r = r[layout.intercept :, layout.intercept :]
            explained = solve_triangular(r, products[kept][:, chosen] * multiplier, trans="T")
            cross -= explained.T @ explained / moments.weight
            on_kept = solve_triangular(r, explained)
            # What is left of a column that the kept ones span is rounding error.
            spanned = np.flatnonzero(cross.diagonal()[:-1] <= UNEXPLAINED * variances)
            cross[spanned] = cross[:, spanned] = 0
        target, total, mean = cross[-1, :-1], float(cross[-1, -1]), moments.mean * layout.intercept
        return Partialled(cross[:-1, :-1], target, total, variances, free, scale, kept, on_kept, mean)

    def scores(self, u: Floats) -> Coefficients:
        """For each row of u, the combination of the free columns less its regression on the kept ones."""
        slopes = np.hstack([-u @ self.on_kept[:, :-1].T, u / self.scale])
        columns = np.concatenate([self.kept, self.free])
        return Coefficients(-slopes @ self.mean[columns], columns, slopes)

    def coefficients(self, u: Floats) -> Coefficients:
        """The whole least-squares model for each row of u."""
        scores, kept = self.scores(u), self.on_kept[:, -1]
        scores.slopes[:, : len(kept)] += kept
        return replace(scores, intercepts=scores.intercepts + (self.mean[-1] - kept @ self.mean[self.kept]))

    def trusted(self, design: Design, coefficients: Coefficients, deviances: Floats) -> Floats:
        """Deviances that came from cross-products or, for fits too good for that, those from the rows."""
        near_perfect = deviances.min() <= NEAR_PERFECT * design.weight * design.spread[-1] ** 2
        return design.deviances(coefficients) if near_perfect else deviances

    def residual_target(self, design: Design, u: Floats) -> Floats:
        """target − cross u for one model, from the rows, which keep digits that cross-products lose."""
        model = self.coefficients(u[None])
        return self.covariances(design, lambda rows: rows.weights * (rows.y - rows.link(model)[0]))

    def covariances(self, design: Design, residuals: Callable[[Rows], Floats]) -> Floats:
        """What `target` is for the response, for one or several rows of weighted residuals."""

        def products(rows: Rows) -> tuple[Floats, Floats]:
            values = residuals(rows)
            return values @ rows.x, values.sum(axis=-1, keepdims=True)

        raw, total = design.total(products)
        centred = (raw - total * self.mean[:-1]) / design.weight
        return centred[..., self.free] / self.scale - centred[..., self.kept] @ self.on_kept[:, :-1]

    @cached_property
    def tridiagonal(self) -> Tridiagonal:
        return Tridiagonal(self.cross)

    @cached_property
    def _independent(self) -> Cholesky:
        """The factor of `cross`, scaled by `variances`, over as many columns as it has rank."""
        multiplier = self.variances**-0.5
        correlations = self.cross * multiplier
        correlations *= multiplier[:, None]
        return Cholesky.pivoted(correlations, UNEXPLAINED)

    @property
    def rank(self) -> int:
        return len(self._independent.order)

    def whitened(self, products: Floats) -> Floats:
        """Rows of covariances with the free columns, as covariances with an orthonormal basis of them."""
        order = self._independent.order
        return self._independent.forward(products[:, order] / np.sqrt(self.variances[order]))
