"""Proven lower bounds on the deviance of a model that has not been fitted, by Fenchel duality.

Notation. The loss f is half the deviance. At some linear predictor η, the residual r is its negative gradient
and H its Hessian over η, and c is a row's curvature. The model to be bounded has the columns X.

The bound (Boyd and Vandenberghe, 2004, chapter 5). Take any change δ to η for which the residual u = r − Hδ
solves the model's score equations, X′u = 0. A Newton step towards the model's fit is such a change. Then
u′η* has one value, u′η°, for all the linear predictors η* of the model, where η° is any one of them. So

    f(η*) = [f(η*) + u′η*] − u′η° ≥ min over all t of [f(η + t) + u′(η + t)] − u′η°.

If f were quadratic, the minimum would be at t = δ, and this would be the deviance that the Newton step
predicts. It can be lower only because f flattens out. `remainder` bounds how much lower, as a deviance.

One row. Suppose that, as its η moves a distance t in the direction of δ, the slope of its loss changes by at
least c (1 − exp(−Rt)) / R. Call R its rate, and let ρ = R|δ|. Integrating shows that for ρ ≤ 1 the minimum is
at most c ψ(ρ) / R² below the value at t = 0, where ψ(ρ) = ρ + (1 − ρ) log(1 − ρ). The power series of ψ
gives 2ψ(ρ) ≤ ρ² (1 + (ρ + 2ρ²)/3). So the row adds at most

    c δ² (ρ + 2ρ²) / 3

to the remainder. For ρ > 1 the minimum may be −∞, and there is no bound. Any larger R is valid too.

Each function below says why its rates hold. The one departure from the proof is for separated rows, whose
curvature is lost in rounding: see SEPARATED_CURVATURE.
"""

import numpy as np

from regspec.arrays import Floats
from regspec.families.curvature import (
    CLOGLOG,
    CONSTANT_RATES,
    CUMULATIVE_LOGIT,
    PROBIT,
    SOFTMAX,
    UNKNOWN,
)
from regspec.families.series import exp
from regspec.runtime.compiling import bookkeeping, inlined, kernel, subroutine
from regspec.solvers.kernels.refit_data import CHANGE, CURVATURE, ETA, FALLING_RATE, RISING_RATE, RefitData

# A separated row's exact residual is 0, which is ρ = 1, so rounding alone would decide whether there is a
# bound. A row whose curvature is below this share of the total weight may therefore have a ρ up to the second
# number. The score equations are then missed by no more than a converged fit itself misses them.
SEPARATED_CURVATURE = 1e-12
SEPARATED_RHO = 4.0
# φ(0)/Φ(0), rounded up.
MILLS_RATIO_AT_ZERO = 0.8
# A removal's step is shortened by this factor, up to so many times, in search of the best of its bounds.
SHORTENING = 0.7
MOST_SHORTENINGS = 8


@subroutine
def set_rates(data: RefitData, state: Floats) -> None:
    """Fill in each row's two rates R, for the η of `state`.

    A row with a proportion as its response is a weighted sum of an event and a non-event, so it takes the
    larger of their rates.
    """
    size = len(data.offset) * data.equations
    shape = data.decay.shape
    eta = state[ETA]
    rising = state[RISING_RATE]
    falling = state[FALLING_RATE]
    if shape == CONSTANT_RATES:
        # A curvature of at least c exp(−Rt) integrates to the change in slope that is needed.
        for i in range(size):
            rising[i] = data.decay.rising
            falling[i] = data.decay.falling
    elif shape == PROBIT:
        # An event's residual is the inverse Mills ratio m, and its curvature is m (m + η). The factor m + η
        # rises with η, so m decays at least at that rate, which is at most max(η, 0) + m(0). As η falls the
        # curvature grows, since m is convex (Sampford, 1953). A non-event is the mirror image.
        for i in range(size):
            rising[i] = max(eta[i], 0.0) + MILLS_RATIO_AT_ZERO
            falling[i] = max(-eta[i], 0.0) + MILLS_RATIO_AT_ZERO
    elif shape == CLOGLOG:
        # With h = exp(η), an event's residual is m = h/(exp(h) − 1) and its curvature is m (h + m − 1). That
        # factor rises with η, so m decays at least at that rate, which is at most h. As η falls, the
        # curvature is h times −dm/dh, which grows because m is convex in h. A non-event's curvature is h.
        for i in range(size):
            rising[i] = exp(eta[i])
            falling[i] = 1.0
    elif shape not in (UNKNOWN, SOFTMAX):
        # The logistic curvature is μ(1 − μ). As η rises, 1 − μ decays at the rate μ, which only grows.
        for i in range(size):
            rising[i] = 1 / (1 + exp(-eta[i]))
            falling[i] = 1 / (1 + exp(eta[i]))


@inlined
def _excess(rho: float) -> float:
    """Return the remainder of one term of the loss, as a share of its cδ²."""
    return rho * (1 + 2 * rho) / 3


@inlined
def _is_out_of_reach(rho: float, curvature: float, separated_curvature: float) -> bool:
    """Return whether a term has no bound. With no curvature at all, its residual does not change."""
    limit = 1.0 if curvature > separated_curvature else SEPARATED_RHO
    return (curvature > 0) & (not rho <= limit)


@subroutine
def _remainder_by_row(data: RefitData, state: Floats, change: Floats) -> float:
    """Return the remainder of a loss with one equation, as the sum of its rows' own.

    Cox's loss is not a sum over rows, but the same sum holds for it with R = 2. Each of its terms is a
    log-sum-exp over a risk set, whose remainder is that of `_softmax_remainder`, in d = δ − its mean over the
    set. Centring at most doubles max |δ|, and does not raise the mean of δ². By interpolation between those
    two norms (Riesz–Thorin), it multiplies the mean of |δ|³ by at most 2 and that of δ⁴ by at most 4.
    """
    curvature = state[CURVATURE]
    rising = state[RISING_RATE]
    falling = state[FALLING_RATE]
    separated_curvature = SEPARATED_CURVATURE * data.total_weight
    total = 0.0
    out_of_reach = 0.0
    for i in range(len(change)):
        delta = change[i]
        rho = max(rising[i] * delta, -falling[i] * delta)
        total += curvature[i] * delta * delta * _excess(rho)
        out_of_reach += 1.0 if _is_out_of_reach(rho, curvature[i], separated_curvature) else 0.0
    return np.inf if out_of_reach else total


@subroutine
def _softmax_remainder(data: RefitData, state: Floats, change: Floats) -> float:
    """Return the remainder of the multinomial loss.

    Let d be a class's δ less the row's mean δ under the fitted probabilities p. The residual u belongs to the
    probabilities p (1 + d), and the minimum lies below the value at t = 0 by their Kullback–Leibler
    divergence from p, which is Σ p ψ(−d). So each class is a term with ρ = max(−d, 0) and the curvature
    weight × p.
    """
    rows = len(data.offset)
    curvature = state[CURVATURE]
    separated_curvature = SEPARATED_CURVATURE * data.total_weight
    total = 0.0
    for row in range(rows):
        weight = 0.0
        weighted_change = 0.0
        for at in range(row, len(change), rows):
            weight += curvature[at]
            weighted_change += curvature[at] * change[at]
        mean_change = weighted_change / weight
        for at in range(row, len(change), rows):
            rho = max(mean_change - change[at], 0.0)
            if _is_out_of_reach(rho, curvature[at], separated_curvature):
                return np.inf
            total += curvature[at] * rho * rho * _excess(rho)
    return total


@subroutine
def _cumulative_logit_remainder(data: RefitData, state: Floats, change: Floats, decrement: float) -> float:
    """Return the remainder of the proportional-odds loss, from the largest ρ of any of its terms.

    A row's loss is two logistic terms, and −log(1 − exp(−g)) of the gap g between the thresholds of its
    class. The curvature of that third term grows as the gap narrows. As it widens, the curvature decays at
    the rate coth(g/2), which only falls. The cδ² of all the terms add up to δ′Hδ, which is `decrement`.
    """
    rows = len(data.offset)
    eta = state[ETA]
    curvature = state[CURVATURE]
    rising = state[RISING_RATE]
    falling = state[FALLING_RATE]
    separated_curvature = SEPARATED_CURVATURE * data.total_weight
    largest_rho = 0.0
    of_separated_rows = 0.0
    for at in range(len(change)):
        rho = max(rising[at] * change[at], -falling[at] * change[at])
        if _is_out_of_reach(rho, curvature[at], separated_curvature):
            return np.inf
        if curvature[at] > separated_curvature:
            largest_rho = max(largest_rho, rho)
        else:
            of_separated_rows += curvature[at] * change[at] * change[at] * _excess(rho)
    # The equations share their slopes, so every row has the same gaps as the first.
    for at in range(0, len(change) - rows, rows):
        gap = eta[at] - eta[at + rows]
        widening = change[at] - change[at + rows]
        largest_rho = max(largest_rho, widening / np.tanh(gap / 2))
    if not largest_rho <= 1:
        return np.inf
    return decrement * _excess(largest_rho) + of_separated_rows


@bookkeeping
def remainder(data: RefitData, state: Floats, change: Floats, decrement: float) -> float:
    """Return how far the deviance can lie below what the quadratic model predicts, or ∞ if there is no proof.

    `change` is δ, and `decrement` is δ′Hδ. The rates of `state` must have been set.
    """
    if data.decay.shape == UNKNOWN:
        return np.inf
    if data.decay.shape == SOFTMAX:
        total = _softmax_remainder(data, state, change)
    elif data.decay.shape == CUMULATIVE_LOGIT:
        total = _cumulative_logit_remainder(data, state, change, decrement)
    else:
        total = _remainder_by_row(data, state, change)
    # A step that has overflowed leaves NaN.
    return total if total >= 0 else np.inf


@kernel
def bound_moves(
    data: RefitData,
    state: Floats,
    own_decrement: float,
    changes: Floats,
    decrements: Floats,
    adding: bool,
    scratch: Floats,
    least_changes: Floats,
) -> None:
    """Write to `least_changes` a lower bound on how each of several moves changes a fit's deviance.

    `state` is that of the fit, with its last Newton step δ₀, whose δ₀′Hδ₀ is `own_decrement`. Each row of
    `changes` is the further change δ₁ to η that takes the quadratic model to its best fit after one move, and
    `decrements` has each δ₁′Hδ₁. `scratch` is as long as η.

    An addition has one step, δ₀ + δ₁, and the quadratic model predicts a fall of δ₁′Hδ₁. After a removal, δ₀
    alone still solves the score equations, and so does δ₀ + sδ₁ for every s. That predicts a rise of
    (2s − s²) δ₁′Hδ₁. A shorter step has a smaller remainder, so several are tried.
    """
    own_change = state[CHANGE]
    for move in range(len(changes)):
        change = changes[move]
        share = 1.0
        best = -np.inf
        for _ in range(1 if adding else MOST_SHORTENINGS):
            for i in range(len(scratch)):
                scratch[i] = own_change[i] + share * change[i]
            if adding:
                predicted = -decrements[move]
                decrement = own_decrement + decrements[move]
            else:
                predicted = share * (2 - share) * decrements[move]
                decrement = (np.sqrt(own_decrement) + share * np.sqrt(decrements[move])) ** 2  # at most
            bound = predicted - remainder(data, state, scratch, decrement)
            if bound < best:
                break
            best = bound
            share *= SHORTENING
        least_changes[move] = best
