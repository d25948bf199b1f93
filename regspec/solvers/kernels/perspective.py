"""The perspective relaxation of best subset with a ridge penalty (Hazimeh, Mazumder and Saab, 2022).

A term of w columns, whose coefficients have length b, costs μw + ab² if b > 0. Its convex envelope is the
reverse Huber function: 2b√(aμw) up to b = √(μw/a), and the cost itself beyond. So z = min(1, b/√(μw/a)) is
how far the term is in. These kernels minimise β′Hβ − 2c′β plus those envelopes, by block coordinate descent.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import kernel, subroutine

# Any β gives a valid bound, so these only limit the effort that goes into a tight one.
MOST_SWEEPS, MOST_PRICES = 200, 30
# The relaxation may take this many columns more, or fewer, than there is room for.
ROOM_TOLERANCE = 1e-3


@subroutine
def _descend(
    hessian: Floats,
    residual: Floats,
    starts: Ints,
    ridge: float,
    price: float,
    tolerance: float,
    beta: Floats,
) -> float:
    """`residual` is c − Hβ, and stays so. Return Σ wz."""
    target, taken = np.empty(len(beta)), 0.0
    for _ in range(MOST_SWEEPS):
        largest = taken = 0.0
        for term in range(len(starts) - 1):
            first, end = starts[term], starts[term + 1]
            lipschitz, length = 1e-300, 0.0
            for j in range(first, end):
                total = 0.0
                for i in range(first, end):
                    total += abs(hessian[j, i])
                lipschitz = max(lipschitz, total)
            for j in range(first, end):
                target[j] = beta[j] + residual[j] / lipschitz
                length += target[j] * target[j]
            length, knee = np.sqrt(length), np.sqrt(price * (end - first) / ridge)
            shrunk = min(
                max(length - ridge * knee / lipschitz, 0.0), length * lipschitz / (lipschitz + ridge)
            )
            taken += (end - first) * (shrunk / knee if shrunk < knee else 1.0)
            for j in range(first, end):
                change = (target[j] * shrunk / length if shrunk else 0.0) - beta[j]
                if change:
                    beta[j] += change
                    largest = max(largest, lipschitz * change * change)
                    for i in range(len(beta)):
                        residual[i] -= change * hessian[j, i]
        if largest <= tolerance:
            break
    return taken


@kernel
def relax(
    hessian: Floats,
    residual: Floats,
    starts: Ints,
    ridge: float,
    least_price: float,
    price: float,
    room: int,
    tolerance: float,
    beta: Floats,
) -> float:
    """Solve from β and a guess at μ, which is the least price at which Σ wz ≤ room. Return μ.

    Its excess over `least_price` is the Lagrange multiplier of the limit on size.
    """
    low, high = 0.0, np.inf
    for _ in range(MOST_PRICES):
        taken = _descend(hessian, residual, starts, ridge, price, tolerance, beta)
        if abs(taken - room) <= ROOM_TOLERANCE or (taken < room and price <= least_price):
            break
        low, high = (price, high) if taken > room else (low, price)
        # For fixed coefficients z goes as 1/√μ.
        price = max(price * min(max(taken / room, 0.25), 4.0) ** 2, least_price)
        if low and high < np.inf:
            price = np.sqrt(low * high)
    return price
