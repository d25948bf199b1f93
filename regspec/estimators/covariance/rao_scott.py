"""Design effects compare a robust covariance with the model's own, and rescale the model's statistics.

A χ² statistic that ignores the sampling is a sum of χ² variables, each times an eigenvalue of the ratio of
the two covariances. Matching two moments makes that a multiple of one χ² (Rao and Scott, 1984). This needs no
inverse of the robust covariance, so it serves where few clusters or spans of time make that singular.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats


class FTest(NamedTuple):
    statistic: float
    numerator_df: float
    denominator_df: float


def design_effects(modelled: Floats, robust: Floats) -> Floats:
    """Return a symmetric matrix whose eigenvalues are the ratios of robust to modelled variance."""
    root = np.linalg.cholesky(modelled)
    return np.linalg.solve(root, np.linalg.solve(root, robust).T)


def effective_count(effects: Floats, df: float) -> float:
    """Return how many equal design effects would give a sum that varies as much, which is (Σλ)² / Σλ².

    An estimate on `df` degrees of freedom spreads its eigenvalues, and Wishart's moments take that back.
    """
    observed = float(np.vdot(effects, effects) / effects.trace() ** 2)
    if not 1 < df < np.inf:
        return 1 / observed
    corrected = (df * observed - 1) / (df + 1 - 2 * observed)
    return 1 / max(corrected, 1 / len(effects))


def scaled_test(squares: float, effects: Floats, df: float) -> FTest:
    """Return the test of the model's χ² statistic, for design effects that have `df` degrees of freedom."""
    total = float(effects.trace())
    if not total > 0:
        return FTest(np.nan, np.nan, np.nan)
    count = effective_count(effects, df)
    return FTest(squares / total, count, count * df)
