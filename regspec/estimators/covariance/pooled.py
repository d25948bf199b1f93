"""These tests pool the fits to several imputations."""

import numpy as np

from regspec.arrays import Floats
from regspec.estimators.covariance.rule import ParameterCovariance, wald_statistic


def finite_df(df: float, errors: ParameterCovariance) -> float:
    """Where a fit uses the normal distribution, there are still only so many observations to spare."""
    if df != np.inf:
        return df
    return max(errors.fitted.regression.design.sample_size - len(errors.fitted.theta), 1)


def barnard_rubin(lost: Floats, large_sample_df: Floats, complete_df: Floats | float) -> Floats:
    """Return the degrees of freedom of Barnard and Rubin (1999). `lost` is the share of the variance that is
    due to the gaps."""
    observed_df = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - lost)
    return 1 / (1 / large_sample_df + 1 / observed_df)


def pooled_squares(estimates: Floats, within: Floats) -> Floats:
    """Return the size of the mean estimate, and of the variance between imputations, each as a χ² statistic
    against the covariance within them. `estimates` is imputations by contrasts."""
    imputations = len(estimates)
    mean = estimates.mean(axis=0)
    between = sum(wald_statistic(own - mean, within) for own in estimates)
    return np.array([wald_statistic(mean, within), between * (1 + 1 / imputations) / (imputations - 1)])


def pooled_f_test(
    squares: Floats, contrasts: Floats, imputations: int, complete: ParameterCovariance
) -> tuple[float, float]:
    """Return D₁ of Li, Raghunathan and Rubin (1991), and its denominator's degrees of freedom.

    `squares` are the `pooled_squares` of the contrasts, which are for the parameters of `complete`: the fit
    to any one imputation.
    """
    chi_square, between = squares
    count = len(contrasts)
    increase = between / count
    f, complete_df = complete.f_test(chi_square / (1 + increase), contrasts)
    with np.errstate(all="ignore"):
        large_sample_df = _large_sample_df(count, imputations, increase)
        df = barnard_rubin(increase / (1 + increase), large_sample_df, finite_df(complete_df, complete))
    return f, float(df)


def _large_sample_df(count: int, imputations: int, increase: Floats) -> Floats:
    """Return D₁'s denominator degrees of freedom, from the relative increase in variance due to the gaps."""
    t = count * (imputations - 1)
    # A term of one column takes the second form, and so agrees with its row of the table.
    if t > 4 and count > 1:
        return 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2
    return t * (1 + 1 / count) * (1 + 1 / increase) ** 2 / 2
