"""Three sums over a set of rows give its sample size and the unit of its weights."""

import numpy as np

from regspec.arrays import Floats

N, RELATIVE, TRIALS = range(3)


def weight_sums(counts: Floats, relative: Floats, trials: Floats) -> Floats:
    return np.array([counts.sum(), counts @ relative, counts @ (relative * trials)])


def weight_unit(sums: Floats) -> float:
    """Return the unit that makes the relative weights average 1."""
    return float(sums[RELATIVE] / sums[N])
