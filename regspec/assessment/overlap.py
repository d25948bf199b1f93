"""This finds how much larger a validated score's error is because each row both trains and is scored.

A chance pattern that two folds share is learnt from either and rewarded in the other, so their scores err
together. The rows' influences miss that. It adds as much variance again as the share of the predictions that
is noise, and the optimism of the apparent score shows that share.
"""

from collections.abc import Sequence

import numpy as np

from regspec.arrays import Floats
from regspec.responses.metrics import BY_RANK

# Where chance has left even less of a pattern than it usually does, the share comes out above 1.
MOST_NOISE = 1.5


def error_factors(metrics: Sequence[str], apparent: Floats, validated: Floats) -> Floats:
    """Return what each metric's error is to be multiplied by.

    A mean loss varies far more with the rows than with the model, so only measures of the predictions' order
    and slope are affected.
    """
    ranked = [at for at, name in enumerate(metrics) if name in BY_RANK]
    if not ranked:
        return np.ones(len(metrics))
    at = ranked[0]
    factor = _factor(apparent[at] - validated[at], apparent[at] - 0.5)
    return np.array([factor if name in (*BY_RANK, "calibration_slope") else 1.0 for name in metrics])


def difference_factor(apparent: float, validated: float) -> float:
    """Return the same for a difference between two models' scores, given both kinds of it.

    Useless columns gain as much on their own rows as they lose on others, so the optimism is twice the gain.
    """
    return _factor(min(abs(apparent - validated) / 2, abs(apparent)), abs(apparent))


def _factor(optimism: float, lead: float) -> float:
    if not optimism > 0:
        return 1.0
    noise = optimism / max(lead, optimism / MOST_NOISE)
    return float(np.sqrt(1 + noise))
