"""Rubin's rules: one inference from the fits to several imputations."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.design.blueprint import Blueprint
from regspec.estimators.covariance.rule import ParameterCovariance, wald_statistic
from regspec.estimators.fitted import Fitted
from regspec.inference.hypotheses import Hypothesis, hypotheses
from regspec.inference.terms import Contrasts, f_pvalue, tabulated
from regspec.inference.wald import Inference, wald_columns
from regspec.solvers.likelihood.regression import Regression


@dataclass(frozen=True, eq=False)
class Pooled(Inference):
    """Its `errors` have the mean of the fits' parameters, and their total covariance."""

    thetas: Floats  # imputations by parameters
    within: Floats  # the mean of the fits' covariances
    complete: ParameterCovariance  # the first fit's, whose degrees of freedom are those of complete data

    @property
    def test(self) -> str:
        return "pooled Wald"

    def df_of_each(self, gradients: Floats) -> Floats:
        imputations = len(self.thetas)
        between = (1 + 1 / imputations) * np.var(self.thetas[:, self.shown] @ gradients.T, axis=0, ddof=1)
        lost = between / np.vecdot(gradients @ self.scaled_covariance, gradients)
        complete_df = np.minimum(self._df_under(self.complete, gradients), _finite(np.inf, self.complete))
        with np.errstate(divide="ignore"):
            return _barnard_rubin(lost, (imputations - 1) / lost**2, complete_df)


def pool(fits: Iterable[Inference]) -> Pooled:
    """Pool fits of the same columns. They are taken one at a time, since each holds its own design."""
    thetas = []
    tables = []
    dispersions = []
    within = np.zeros(())
    for count, fit in enumerate(fits):
        if not count:
            first = fit
        thetas.append(fit.fitted.regression.parameters.natural(fit.fitted.theta))
        tables.append(fit.table)
        dispersions.append(fit.errors.dispersion.phi)
        within = within + fit.scaled_covariance
    imputations = len(thetas)
    within = within / imputations
    complete = first.errors
    table = _pooled_table(tables, complete)

    theta = np.mean(thetas, axis=0)
    deviations = thetas - theta
    total = within + deviations.T @ deviations * ((1 + 1 / imputations) / (imputations - 1))
    regression = Regression.of(first.fitted.regression.design, first.fitted.regression.parameters.columns)
    errors = ParameterCovariance(
        Fitted(regression, theta, total),
        complete.rule,
        total,
        # Limits for predictions take the fewest degrees of freedom of any coefficient.
        df=float(np.fmin.reduce(table["df"], initial=_finite(complete.df, complete))),
        dispersion=replace(complete.dispersion, phi=float(np.mean(dispersions))),
        unsupported=None if complete.unsupported is None else first.fitted.natural(complete.unsupported),
    )
    return Pooled(
        errors,
        first.positions,
        table,
        first.notes,
        first.shown,
        missing=np.isnan(table["se"]),
        profiled=False,
        thetas=np.array(thetas),
        within=within,
        complete=complete,
    )


def _pooled_table(tables: list[dict[str, Floats]], complete: ParameterCovariance) -> dict[str, Floats]:
    imputations = len(tables)
    # In units of the first fit's errors, the squares of a column on a wild scale are still numbers.
    unit = np.where(tables[0]["se"] > 0, tables[0]["se"], 1)
    estimates = [table["estimate"] / unit for table in tables]
    between = (1 + 1 / imputations) * np.var(estimates, axis=0, ddof=1)
    total = np.mean([(table["se"] / unit) ** 2 for table in tables], axis=0) + between
    shared_df = np.full(len(unit), _finite(complete.df, complete))
    complete_df = np.mean([table.get("df", shared_df) for table in tables], axis=0)
    with np.errstate(all="ignore"):
        lost = between / total
        df = _barnard_rubin(lost, (imputations - 1) / lost**2, complete_df)
    estimate = np.mean(estimates, axis=0) * unit
    se = np.sqrt(total) * unit
    fmi = lost + (1 - lost) * 2 / (df + 3)
    return {"estimate": estimate, "se": se, **wald_columns(estimate, se, df), "df": df, "fmi": fmi}


def _finite(df: float, errors: ParameterCovariance) -> float:
    """Where a fit uses the normal distribution, there are still only so many observations to spare."""
    if df != np.inf:
        return df
    return max(errors.fitted.regression.design.sample_size - len(errors.fitted.theta), 1)


def _barnard_rubin(lost: Floats, large_sample_df: Floats, complete_df: Floats | float) -> Floats:
    """Return the degrees of freedom of Barnard and Rubin (1999). `lost` is the share of the variance that is
    due to the gaps."""
    observed_df = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - lost)
    return 1 / (1 / large_sample_df + 1 / observed_df)


def pooled_tests(pooled: Pooled, blueprint: Blueprint, terms: Ints) -> pd.DataFrame:
    """Return D₁ of Li, Raghunathan and Rubin (1991), for each term given those that do not contain it."""
    regression = pooled.fitted.regression
    theta = pooled.fitted.theta
    imputations = len(pooled.thetas)
    complete = pooled.complete
    contrasts = Contrasts(complete.fitted)

    def squares(hypothesis: Hypothesis) -> Floats:
        """Return the size of the estimate, and of the variance between imputations, each as a χ² statistic
        against the covariance within them."""
        if not hypothesis.df:
            return np.zeros(2)
        within = hypothesis.variance(pooled.within)
        between = sum(wald_statistic(hypothesis.of(own - theta), within) for own in pooled.thetas)
        between *= (1 + 1 / imputations) / (imputations - 1)
        return np.array([wald_statistic(hypothesis.of(theta), within), between])

    def test(base: Hypothesis, stronger: Hypothesis) -> tuple[float, float]:
        if pooled.missing[stronger.places].any() or not complete.has_room_for(stronger.df):
            return np.nan, np.nan
        count = stronger.df - base.df
        chi_square, between = np.maximum(squares(stronger) - squares(base), 0)
        increase = between / count
        f, complete_df = complete.f_test(chi_square / (1 + increase), contrasts.added(base, stronger))
        with np.errstate(all="ignore"):
            large_sample_df = _large_sample_df(count, imputations, increase)
            df = _barnard_rubin(increase / (1 + increase), large_sample_df, _finite(complete_df, complete))
        return f, f_pvalue(f, count, float(df))

    rows = hypotheses(regression.design, blueprint, regression.parameters.columns, terms)
    return tabulated(rows, test, [regression.design.layout.terms[term] for term in terms])


def _large_sample_df(count: int, imputations: int, increase: Floats) -> Floats:
    """Return D₁'s denominator degrees of freedom, from the relative increase in variance due to the gaps."""
    t = count * (imputations - 1)
    # A term of one column takes the second form, and so agrees with its row of the table.
    if t > 4 and count > 1:
        return 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2
    return t * (1 + 1 / count) * (1 + 1 / increase) ** 2 / 2
