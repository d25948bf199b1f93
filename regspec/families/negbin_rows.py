"""The negative binomial loss of one row, at a given α = 1/θ."""

from typing import Any

from regspec.families.elementary import elementwise, exp, log1p

# Stands for 1/θ where θ is infinite, which is Poisson's model.
LEAST_ALPHA = 1e-30
# Σ log(1 + j/θ) over j < y is summed term by term up to here, and by Stirling's series beyond.
TABLED = 200


@elementwise
def row_loss(y: Any, eta: Any, alpha: float) -> Any:
    return (y + 1 / alpha) * log1p(alpha * exp(eta)) - y * eta


@elementwise
def row_derivatives(y: Any, eta: Any, alpha: float) -> tuple[Any, Any]:
    mean = exp(eta)
    share = 1 / (1 + alpha * mean)
    return (y - mean) * share, mean * share * (1 + alpha * y) * share
