"""This finds degrees of freedom for a non-gaussian mixed model's tests, which allow for few groups.

Wald's z errs twice. The variances are uncertain, and maximum likelihood makes them too small, since it
ignores that the fixed terms were fitted to the same groups. Both are measured in the linear mixed model that
approximates the fit: the first by Satterthwaite's rule, and the second by one scoring step towards REML.

The errors stay those of maximum likelihood. A test gets the degrees of freedom on which its critical value
at 5% is that of the corrected test.
"""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.solvers.blocks.satterthwaite import Satterthwaite
from regspec.solvers.blocks.system import Factor, times_directions
from regspec.solvers.blocks.variances import Variances

# The critical values agree at this probability.
MATCHED_PROBABILITY = 0.95
# The groups show nothing of a combination of variances that keeps less than this share of its information.
NO_SHARE_LEFT = 1e-6
# On more degrees of freedom than this, t is the normal distribution to four digits.
NORMAL_DF = 1e5


@dataclass(frozen=True, eq=False)
class FewGroups:
    """It is called with contrasts as rows, and returns the degrees of freedom of their t or F test."""

    satterthwaite: Satterthwaite
    shortfall: Floats  # what REML's variances would add to the covariance of the coefficients

    @staticmethod
    def of(factor: Factor, variances: Variances, x: Floats, covariance: Floats, held: int) -> "FewGroups":
        """Work out both corrections. The rows of `x` are the columns whose coefficients have this
        `covariance`. The last `held` are no part of the model's table."""
        structure = factor.structure
        directions = variances.directions
        shrunk = factor.shrunk(structure.transposed(x * factor.gram.weights))  # Z′V⁻¹X
        root = _root(covariance)
        whitened = root.T @ shrunk
        moved = times_directions(structure, directions, whitened)
        changes = moved @ whitened.T  # what each variance takes from the information on the coefficients

        # This is the expected Hessian of REML's −2 log L, which is that of maximum likelihood less two parts.
        unrestricted = factor.second_traces(directions)
        flat = changes.reshape(len(changes), -1)
        hessian = unrestricted - 2 * factor.second_changes(directions, whitened) + flat @ flat.T
        scales = 1 / np.sqrt(np.maximum(unrestricted.diagonal(), np.finfo(float).tiny))
        hessian = hessian * scales * scales[:, None]
        changes = changes * scales[:, None, None]

        # A variance that is estimated at 0 would mostly stay there.
        is_positive = [factor.covariances[block].any() for block, _ in directions]
        values, axes = np.linalg.eigh(hessian)
        axes = axes[:, values > NO_SHARE_LEFT]
        values = values[values > NO_SHARE_LEFT]
        score = np.where(is_positive, np.trace(changes, axis1=1, axis2=2), 0.0)
        step = axes @ (score @ axes / values)
        shown = len(x) - held
        slopes = root[:shown] @ changes @ root[:shown].T
        shortfall = np.tensordot(step, slopes, 1)
        satterthwaite = Satterthwaite(covariance[:shown, :shown], slopes, axes * values @ axes.T)
        return FewGroups(satterthwaite, shortfall)

    def __call__(self, contrasts: Floats) -> float:
        from scipy.special import fdtri, fdtridfd

        df = self.satterthwaite(contrasts)
        if df > NORMAL_DF:
            return np.inf
        reported = contrasts @ self.satterthwaite.covariance @ contrasts.T
        added = contrasts @ self.shortfall @ contrasts.T
        count = len(contrasts)
        inflation = 1 + max(float(np.linalg.solve(reported, added).trace()) / count, 0.0)
        critical = inflation * fdtri(count, max(df, 1.0), MATCHED_PROBABILITY)
        return float(fdtridfd(count, MATCHED_PROBABILITY, critical))


def known_variances(contrasts: Floats) -> float:
    """Return the degrees of freedom of Wald's z and χ², which take the variances as known."""
    return np.inf


def _root(covariance: Floats) -> Floats:
    """Return a matrix that times its transpose is the covariance, which a straight curve makes singular."""
    scales = np.sqrt(np.maximum(covariance.diagonal(), np.finfo(float).tiny))
    values, axes = np.linalg.eigh(covariance / scales / scales[:, None])
    return scales[:, None] * axes * np.sqrt(np.maximum(values, 0))
