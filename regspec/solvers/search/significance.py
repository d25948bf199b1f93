"""This chooses the moves of a stepwise search by classical p-values.

A move adds or removes one term, so it compares two nested models. The test is F where a dispersion is
estimated, and otherwise the likelihood ratio. P-values are on a log scale, so that even very strong terms are
told apart.
"""

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.solvers.likelihood.dispersion import choosing_dispersion
from regspec.solvers.search.moves import Move
from regspec.solvers.search.walk import Walk

# Below this a p-value is close to underflow, and the leading term of its tail's series takes over.
TINY = 1e-290


def entry(walk: Walk, level: float, among: Bools | None = None) -> Move | None:
    """Return the addition with the lowest p-value, if that is at most `level`.

    Its score is the log of the p-value. `among` is a mask of the terms to try, by default all that can enter.
    """

    def scorer(deviance: Floats, size: Ints) -> Floats:
        return log_pvalues(walk, np.array(walk.here.deviance), deviance, size - walk.here.size, size)

    return walk.best(walk.addable() if among is None else among, scorer, np.log(level))


def removal(walk: Walk, level: float) -> Move | None:
    """Return the removal with the highest p-value, if that is above `level`.

    If the present model may not be chosen, as when it is too large, the removal is returned whatever its
    p-value. Its score is minus the log of that.
    """

    def scorer(deviance: Floats, size: Ints) -> Floats:
        here = walk.here
        return -log_pvalues(walk, deviance, np.array(here.deviance), here.size - size, np.array(here.size))

    worst = np.nextafter(-np.log(level), -np.inf) if walk.eligible(walk.here) else np.inf
    return walk.best(walk.removable(), scorer, worst)


def log_pvalues(walk: Walk, smaller: Floats, larger: Floats, df: Ints, larger_size: Ints) -> Floats:
    """Return the log p-values of pairs of nested models, given the deviances of the `smaller` and `larger`.

    Each pair differs by `df` columns. With no degrees of freedom to test on, the p-value is 1.
    """
    design = walk.design
    floor = max(walk.ranking.floor, TINY)
    smaller = np.maximum(smaller, floor)
    larger = np.maximum(larger, floor)
    count = np.maximum(df, 1)
    if design.family.quadratic:
        logs = log_f_tail(smaller - larger, larger, count, design.n - larger_size - design.null_size)
    elif 0 < (full := choosing_dispersion(design)).df < np.inf:
        logs = log_f_tail(smaller - larger, np.maximum(full.phi * full.df, TINY), count, np.array(full.df))
    else:
        fall = walk.ranking.scale.of(smaller) - walk.ranking.scale.of(larger)
        logs = log_chi_square_tail(fall, count * max(design.family.predictors - 1, 1))
    return np.where(df > 0, logs, 0.0)


def log_chi_square_tail(statistic: Floats, df: Ints) -> Floats:
    """Return the log of the chance that χ² exceeds the statistic."""
    from scipy import special

    half = np.maximum(statistic, TINY) / 2
    leading_term = (df / 2 - 1) * np.log(half) - half - special.gammaln(df / 2)
    return _logarithm(special.gammaincc(df / 2, half), leading_term)


def log_f_tail(explained: Floats, error: Floats, df: Ints, error_df: Floats) -> Floats:
    """Return the log of the chance that F exceeds (explained / df) / (error / error_df)."""
    from scipy import special

    # The tail of F is the incomplete beta function I(a, b), at the error's share of the two sums.
    a = np.where(error_df > 0, error_df, 1) / 2
    b = df / 2
    share = np.clip(error / (error + np.maximum(explained, 0)), TINY, 1 - 1e-16)
    leading_term = a * np.log(share) + (b - 1) * np.log1p(-share) - np.log(a) - special.betaln(a, b)
    return _logarithm(np.where(error_df > 0, special.betainc(a, b, share), 1.0), leading_term)


def _logarithm(pvalues: Floats, leading_term: Floats) -> Floats:
    """Return the log of each p-value or, where that has underflowed, the log of its series' leading term."""
    return np.where(pvalues > TINY, np.log(np.maximum(pvalues, TINY)), np.minimum(leading_term, np.log(TINY)))
