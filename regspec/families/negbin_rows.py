"""This is the negative binomial loss of one row, at a given α = 1/θ."""

from typing import Any

from regspec.families.elementary import elementwise, exp, log1p, maximum

# Stands for 1/θ where θ is infinite, which is Poisson's model.
LEAST_ALPHA = 1e-30
# Σ log(1 + j/θ) over j < y is summed term by term up to here, and by Stirling's series beyond.
TABLED = 200


@elementwise
def row_loss(y: Any, eta: Any, alpha: float) -> Any:
    # Where the mean would overflow, its logarithm carries on in a straight line.
    beyond = maximum(eta - 600, 0.0)
    return (y + 1 / alpha) * (log1p(alpha * exp(eta - beyond)) + beyond) - y * eta


@elementwise
def row_derivatives(y: Any, eta: Any, alpha: float) -> tuple[Any, Any]:
    mean = exp(-maximum(-eta, -600.0))
    share = 1 / (1 + alpha * mean)
    return (y - mean) * share, mean * share * (1 + alpha * y) * share
