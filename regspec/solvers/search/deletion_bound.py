"""One likelihood fit gives a proven lower bound on the deviance of every model within it.

The bound gives each column a cost, such that deleting any set of columns raises the deviance by at least the
sum of their costs. That lets a subset search rule out whole branches with no further fit.

Proof. It builds on `kernels/dual_bound.py`, and uses its notation: r is the residual, H the Hessian over η, c
a row's curvature, and ρ a row's rate times its change in η. Let δ₀ be the fit's last Newton step, V its
inverse information, and z_j the size of column j's Wald statistic.

1. The change δ_j = ∓ X V e_j / √V_jj, which moves coefficient j towards 0, disturbs only column j's score
   equation. So for any set T and lengths t_j, with d = Σ t_j δ_j over T, the residual r − H(δ₀ + d) solves
   the score equations of the model that lacks T.
2. By duality, that model's deviance exceeds the fit's by at least 2 Σ t_j z_j − d′Hd, less the remainder
   Σ c (δ₀ + d)² m, where m = (ρ + 2ρ²)/3.
3. Cap the lengths. Whatever T is, each row's ρ then has a known greatest value, and so has its m.
4. For any ε > 0, (δ₀ + d)² ≤ (1 + ε) d² + (1 + 1/ε) δ₀². Also d′Hd ≤ Σ c d². So all that is subtracted is at
   most a constant plus a quadratic form in t.
5. That form lies below a diagonal one, Σ t_j² / D_j. Column j's cost is then 2 t_j z_j − t_j² / D_j.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.curvature import UNKNOWN
from regspec.solvers.kernels.dual_bound import SEPARATED_CURVATURE, SEPARATED_RHO
from regspec.solvers.kernels.refit_data import CHANGE, CURVATURE, FALLING_RATE, RISING_RATE, RefitData
from regspec.solvers.kernels.subset_likelihood import find_dominating_diagonal
from regspec.solvers.search.refitting import NewtonStep

# The proof holds for any values of these three. They only make the bound tight.
LENGTH_PER_Z = 0.7  # a length is at most this share of its z, which is about where the bound peaks
MOST_LENGTH = 1.0
EPSILON = 0.02  # the ε of step 4, which is small since δ₀ is nearly 0


class DeletionBound(NamedTuple):
    """This is what a fit shows about deleting its last few columns."""

    wald: Floats  # each coefficient's squared Wald statistic, which is a guess at its cost
    costs: Floats | None  # each column's proven cost; None if the loss or the fit allows no proof
    allowance: float = 0.0  # the constant of step 4, which comes off the fit's deviance


def deletion_bound(data: RefitData, members: Ints, last_step: NewtonStep, count: int) -> DeletionBound:
    """Return the bound for the last `count` coefficients of a converged fit of these members."""
    covariance = last_step.covariance()[-count:]
    beta = last_step.end[-count:]
    errors = np.sqrt(covariance[:, -count:].diagonal())
    z = np.abs(beta) / errors
    if data.equations > 1 or data.decay.shape == UNKNOWN:
        return DeletionBound(z * z, None)

    # Step 1: each δ_j, as a row of `changes`.
    steps = covariance * np.copysign(1 / errors, -beta)[:, None]
    if members[0] < 0:
        changes = steps[:, 1:] @ data.x[members[1:]]
        changes += steps[:, :1]
    else:
        changes = steps @ data.x[members]

    # Step 3: how far any set can raise or lower each row's ρ. The lengths shrink until no ρ passes its limit.
    state = last_step.state[:, : len(data.offset)]
    curvature = state[CURVATURE]
    rates = np.array([state[RISING_RATE], -state[FALLING_RATE]])
    lengths = np.minimum(LENGTH_PER_Z * z, MOST_LENGTH)
    net = lengths @ changes
    gross = lengths @ np.abs(changes)
    added_rho = rates * np.array([net + gross, net - gross]) / 2
    own_rho = rates * state[CHANGE]
    limit = np.where(curvature > SEPARATED_CURVATURE * data.total_weight, 1.0, SEPARATED_RHO)
    limit[curvature == 0] = np.inf
    room = limit - own_rho
    if not (room > 0).all():
        return DeletionBound(z * z, None)
    shrinkage = 1 / max(1.0, (added_rho / room).max())
    rho = np.clip((own_rho + shrinkage * added_rho).max(axis=0), 0, SEPARATED_RHO)
    m = rho * (1 + 2 * rho) / 3

    # Step 4: the constant, and the quadratic form. Kernels keep position 0 of a matrix for a response.
    allowance = (1 + 1 / EPSILON) * float((curvature * m) @ state[CHANGE] ** 2)
    changes *= np.sqrt(curvature * (1 + (1 + EPSILON) * m))
    form = np.zeros((count + 1, count + 1))
    form[1:, 1:] = changes @ changes.T

    # Step 5: the costs, each at the best length that is allowed.
    padded_diagonal = np.empty(count + 1)
    find_dominating_diagonal(form, padded_diagonal, np.empty_like(form), np.empty_like(form))
    diagonal = padded_diagonal[1:]
    lengths = np.minimum(shrinkage * lengths, z * diagonal)
    costs = lengths * (2 * z - lengths / diagonal)
    return DeletionBound(z * z, costs if np.isfinite(costs).all() else None, allowance)
