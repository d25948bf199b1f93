"""Moves judged by p-values: the F test where a dispersion is estimated, else the likelihood ratio."""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.solvers.likelihood.dispersion import choosing_dispersion
from regspec.solvers.search.moves import Move
from regspec.solvers.search.walk import Walk

# Below this a p-value is close to underflow, and the leading term of its tail's series takes over.
TINY = 1e-290


def entry(walk: Walk, level: float) -> Move | None:
    """The addition with the lowest p-value, if that is at most `level`."""

    def scorer(deviance: Floats, size: Ints) -> Floats:
        return log_pvalues(walk, np.array(walk.here.deviance), deviance, size - walk.here.size, size)

    return walk.best(walk.addable(), scorer, np.log(level))


def removal(walk: Walk, level: float) -> Move | None:
    """The removal with the highest p-value, if that is above `level` or the model may not be chosen."""

    def scorer(deviance: Floats, size: Ints) -> Floats:
        here = walk.here
        return -log_pvalues(walk, deviance, np.array(here.deviance), here.size - size, np.array(here.size))

    worst = np.nextafter(-np.log(level), -np.inf) if walk.eligible(walk.here) else np.inf
    return walk.best(walk.removable(), scorer, worst)


def log_pvalues(walk: Walk, smaller: Floats, larger: Floats, df: Ints, larger_size: Ints) -> Floats:
    """From the deviances of nested models. With no degrees of freedom to test on, the p-value is 1."""
    from scipy import special

    design, floor, scale = walk.design, max(walk.ranking.floor, TINY), walk.ranking.scale.of
    smaller, larger, half_df = np.maximum(smaller, floor), np.maximum(larger, floor), np.maximum(df, 1) / 2
    # The sum of squares that an F test divides by, and its degrees of freedom.
    error: Floats | float | None = None
    if design.family.quadratic:
        error, spare = larger, design.n - larger_size - design.layout.intercept
    elif 0 < (full := choosing_dispersion(design)).df < np.inf:
        error, spare = max(full.phi * full.df, TINY), np.array(full.df)
    if error is None:
        half_fall = np.maximum(scale(smaller) - scale(larger), TINY) / 2
        half_df = half_df * max(design.family.predictors - 1, 1)
        pvalues = special.gammaincc(half_df, half_fall)
        tail = (half_df - 1) * np.log(half_fall) - half_fall - special.gammaln(half_df)
    else:
        half_spare = np.maximum(spare, 1) / 2
        share = np.clip(error / (error + np.maximum(smaller - larger, 0)), TINY, 1 - 1e-16)
        pvalues = np.where(spare > 0, special.betainc(half_spare, half_df, share), 1.0)
        tail = half_spare * np.log(share) + (half_df - 1) * np.log1p(-share)
        tail -= np.log(half_spare) + special.betaln(half_spare, half_df)
    logs = np.where(pvalues > TINY, np.log(np.maximum(pvalues, TINY)), np.minimum(tail, np.log(TINY)))
    return np.where(df > 0, logs, 0.0)
