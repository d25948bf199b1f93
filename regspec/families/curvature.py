"""A family guarantees here how fast its loss can flatten out.

A search may rule a model out without fitting it only if it can prove a lower bound on the model's deviance.
A quadratic approximation is no such proof, since the loss may flatten and go on falling. So a family declares
the shape of its loss here, and `solvers/kernels/dual_bound.py` turns each shape into a bound, with its proof.
A family that declares nothing is still searched exactly, but every model that is compared is fitted in full.
"""

from typing import NamedTuple

UNKNOWN = 0  # nothing is guaranteed, not even convexity
CONSTANT_RATES = 1  # the curvature decays no faster than exp(−rate × the change in η)
LOGIT = 2  # the binomial loss, by its link
PROBIT = 3
CLOGLOG = 4
SOFTMAX = 5  # the multinomial loss
CUMULATIVE_LOGIT = 6  # the proportional-odds loss


class CurvatureDecay(NamedTuple):
    """The shape of a loss is one of the constants above. Only CONSTANT_RATES uses the two rates.

    A loss with |f‴| ≤ R f″, which is called generalised self-concordant (Bach, 2010), has both rates R.
    """

    shape: int
    rising: float = 0.0  # the rate as η rises
    falling: float = 0.0  # the rate as η falls
