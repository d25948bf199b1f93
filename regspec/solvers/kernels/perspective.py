"""The perspective relaxation of best subset with a ridge penalty (Hazimeh, Mazumder and Saab, 2022).

Take a term of w columns, whose coefficients have the length b. With a price μ for each column and a ridge
penalty a, it costs μw + ab² if b > 0, and otherwise nothing. The convex envelope of that cost is the reverse
Huber function: 2b√(aμw) up to the knee at b = √(μw/a), and the cost itself beyond. So z = min(1, b / knee)
says how far the term is in the model.

These kernels minimise β′Hβ − 2c′β plus the terms' envelopes, by block coordinate descent. The result only
guides `search/subset_ridge.py`, whose bound is valid at any β, so it need not be exact.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import kernel, subroutine

# These two only limit the effort that goes into a tight bound.
MOST_SWEEPS = 200
MOST_PRICES = 30
# The relaxation may take this many columns more, or fewer, than there is room for.
ROOM_TOLERANCE = 1e-3
# Until the right price is bracketed, one try changes √μ by at most this factor.
MOST_PRICE_FACTOR = 4.0


@subroutine
def _block_curvature(hessian: Floats, first: int, end: int) -> float:
    """Return an upper bound on the eigenvalues of one term's block of H: its largest absolute row sum."""
    largest = 1e-300
    for j in range(first, end):
        row_sum = 0.0
        for i in range(first, end):
            row_sum += abs(hessian[j, i])
        largest = max(largest, row_sum)
    return largest


@subroutine
def _solve_at_price(
    hessian: Floats,
    score: Floats,
    starts: Ints,
    ridge: float,
    price: float,
    tolerance: float,
    beta: Floats,
    unpenalised: Floats,
) -> float:
    """Solve the relaxation at one price, from `beta`. Return Σ wz, the columns that it takes.

    `unpenalised` is room for the coefficients after a gradient step.
    """
    columns_taken = 0.0
    for _ in range(MOST_SWEEPS):
        largest_gain = 0.0
        columns_taken = 0.0
        for term in range(len(starts) - 1):
            first = starts[term]
            end = starts[term + 1]

            # 1. Take a gradient step in the term's coefficients.
            curvature = _block_curvature(hessian, first, end)
            square = 0.0
            for j in range(first, end):
                unpenalised[j] = beta[j] + score[j] / curvature
                square += unpenalised[j] * unpenalised[j]
            length = np.sqrt(square)

            # 2. Shrink its length: by soft thresholding below the knee, and as ridge does above it.
            knee = np.sqrt(price * (end - first) / ridge)
            thresholded = max(length - ridge * knee / curvature, 0.0)
            shrunken = min(thresholded, length * curvature / (curvature + ridge))
            columns_taken += (end - first) * (shrunken / knee if shrunken < knee else 1.0)

            # 3. Move there, and keep the score up to date.
            shrinkage = shrunken / length if shrunken else 0.0
            for j in range(first, end):
                change = shrinkage * unpenalised[j] - beta[j]
                if change:
                    beta[j] += change
                    largest_gain = max(largest_gain, curvature * change * change)
                    for i in range(len(beta)):
                        score[i] -= change * hessian[j, i]
        if largest_gain <= tolerance:
            break
    return columns_taken


@kernel
def solve_relaxation(
    hessian: Floats,
    score: Floats,
    starts: Ints,
    ridge: float,
    least_price: float,
    price: float,
    room: int,
    tolerance: float,
    beta: Floats,
    scratch: Floats,
) -> float:
    """Solve the relaxation subject to Σ wz ≤ room, from `beta` and a guess at the price. Return the price.

    That is the lowest price, of at least `least_price`, at which the solution fits in the room. Its excess
    over `least_price` is the Lagrange multiplier of the limit on size. Term t has the columns
    starts[t]:starts[t+1]. `score` is c − Hβ. It and `beta` are overwritten with their values at the solution.
    `scratch` is as long as `beta`.
    """
    too_low = 0.0
    too_high = np.inf
    for _ in range(MOST_PRICES):
        taken = _solve_at_price(hessian, score, starts, ridge, price, tolerance, beta, scratch)
        if abs(taken - room) <= ROOM_TOLERANCE or (taken < room and price <= least_price):
            break
        if taken > room:
            too_low = price
        else:
            too_high = price
        if too_low > 0 and too_high < np.inf:
            price = np.sqrt(too_low * too_high)
        else:
            # For fixed coefficients, z is in proportion to 1/√μ.
            factor = min(max(taken / room, 1 / MOST_PRICE_FACTOR), MOST_PRICE_FACTOR)
            price = max(price * factor**2, least_price)
    return price
