"""Rubin's rules: one inference from the fits to several imputations."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import fdtrc, stdtr, stdtrit

from regspec.arrays import Floats, Ints
from regspec.design.blueprint import Blueprint
from regspec.estimators.fitted import Fitted
from regspec.inference.hypotheses import Hypothesis, hypotheses
from regspec.inference.terms import wald_statistic
from regspec.inference.wald import UPPER_QUANTILE, Inference
from regspec.solvers.likelihood.regression import Regression


@dataclass(frozen=True, eq=False)
class Pooled(Inference):
    """`fitted` has the mean of the fits' parameters, and `spread` their total covariance."""

    thetas: Floats  # imputations by parameters
    within: Floats  # the mean of the fits' covariances
    complete_df: float  # what one fit would have, were nothing missing

    @property
    def test(self) -> str:
        return "pooled Wald"


def pool(fits: Iterable[Inference]) -> Pooled:
    """Of the same columns. They are taken one at a time, since each holds its own design."""
    thetas, estimates, variances, dispersions, within = [], [], [], [], np.zeros(())
    for count, fit in enumerate(fits):
        if not count:
            first, unit = fit, np.where(fit.table["se"] > 0, fit.table["se"], 1)
        thetas.append(fit.fitted.regression.parameters.natural(fit.fitted.theta))
        # In units of the first fit's errors, so that the squares of a column on a wild scale are numbers.
        estimates.append(fit.table["estimate"] / unit)
        variances.append((fit.table["se"] / unit) ** 2)
        dispersions.append(fit.dispersion)
        within = within + fit.scaled_covariance
    times, design = len(thetas), first.fitted.regression.design
    theta, within = np.mean(thetas, axis=0), within / times
    # Where the fits use the normal distribution, there are still only so many observations to spare.
    spare = design.sample_size - len(theta)
    complete_df = first.df if first.df < np.inf else max(spare, 1)
    between = (1 + 1 / times) * np.var(estimates, axis=0, ddof=1)
    total = np.mean(variances, axis=0) + between
    with np.errstate(all="ignore"):
        lost = between / total
        df = _barnard_rubin(lost, (times - 1) / lost**2, complete_df)
        estimate, se = np.mean(estimates, axis=0) * unit, np.sqrt(total) * unit
        statistic, reach = estimate / se, stdtrit(df, UPPER_QUANTILE) * se
    table = {"estimate": estimate, "se": se, "statistic": statistic, "p": 2 * stdtr(df, -np.abs(statistic))}
    table |= {"lower": estimate - reach, "upper": estimate + reach, "df": df}
    table["fmi"] = lost + (1 - lost) * 2 / (df + 3)
    deviations = thetas - theta
    spread = within + deviations.T @ deviations * ((1 + 1 / times) / (times - 1))
    mean = Fitted(Regression.of(design, first.fitted.regression.parameters.columns), theta, spread)
    # Limits for predictions take the fewest degrees of freedom of any coefficient.
    shared = float(np.fmin.reduce(df, initial=complete_df)), float(np.mean(dispersions)), first.notes
    return Pooled(
        first.kind,
        first.positions,
        table,
        *shared,
        mean,
        spread,
        first.shown,
        np.array(thetas),
        within,
        complete_df,
    )


def _barnard_rubin(lost: Floats, large_sample_df: Floats, complete_df: float) -> Floats:
    """Barnard and Rubin (1999). `lost` is the share of the variance that is due to the gaps."""
    observed_df = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - lost)
    return 1 / (1 / large_sample_df + 1 / observed_df)


def pooled_tests(pooled: Pooled, blueprint: Blueprint, terms: Ints) -> pd.DataFrame:
    """D₁ of Li, Raghunathan and Rubin (1991), for each term given those that do not contain it."""
    regression, theta, times = pooled.fitted.regression, pooled.fitted.theta, len(pooled.thetas)
    rows = hypotheses(regression.design, blueprint, regression.parameters.columns, terms)
    lacking = np.isnan(pooled.table["se"])

    def squares(hypothesis: Hypothesis) -> Floats:
        """Beside the covariance within imputations: of the estimate, and of the variance between them."""
        if not hypothesis.df or lacking[hypothesis.places].any():
            return np.full(2, np.nan if hypothesis.df else 0.0)
        own, *each = (wald_statistic(hypothesis, v, pooled.within) for v in (theta, *(pooled.thetas - theta)))
        return np.array([own, sum(each) * (1 + 1 / times) / (times - 1)])

    def compared(pairs: list[tuple[Hypothesis, Hypothesis]]) -> tuple[Floats, Ints, Floats]:
        df = np.array([more.df - base.df for base, more in pairs], int)
        rises = np.array([squares(more) - squares(base) for base, more in pairs]).reshape(-1, 2)
        with np.errstate(all="ignore"):
            mean, increase = np.maximum(rises.T, 0) / np.where(df > 0, df, np.nan)
            t, inverse = df * (times - 1), 1 / increase
            few = t * (1 + 1 / df) * (1 + inverse) ** 2 / 2
            # A term of one column then agrees with its row of the table.
            large = np.where((t > 4) & (df > 1), 4 + (t - 4) * (1 + (1 - 2 / t) * inverse) ** 2, few)
            statistic = mean / (1 + increase)
            spare = _barnard_rubin(increase / (1 + increase), large, pooled.complete_df)
        return statistic, df, fdtrc(df, spare, statistic)

    table = dict(
        zip(("statistic", "df", "p"), compared([(row.base, row.absent) for row in rows]), strict=True)
    )
    if any(row.linear for row in rows):
        table["p_nonlinear"] = compared([(row.base, row.linear or row.base) for row in rows])[2]
    return pd.DataFrame(table, [regression.design.layout.terms[term] for term in terms])
