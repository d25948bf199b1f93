"""Rubin's rules make one inference from the fits to several imputations."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.design.blueprint import Blueprint
from regspec.estimators.covariance.pooled import barnard_rubin, finite_df, pooled_f_test, pooled_squares
from regspec.estimators.covariance.rule import ParameterCovariance
from regspec.estimators.fitted import Fitted, Smoothing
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
        complete_df = np.minimum(self._df_under(self.complete, gradients), finite_df(np.inf, self.complete))
        with np.errstate(divide="ignore"):
            return barnard_rubin(lost, (imputations - 1) / lost**2, complete_df)


def pool(fits: Iterable[Inference]) -> Pooled:
    """Pool fits of the same columns. They are taken one at a time, since each holds its own design."""
    thetas = []
    tables = []
    dispersions = []
    smoothings = []
    within = np.zeros(())
    for count, fit in enumerate(fits):
        if not count:
            first = fit
        thetas.append(fit.fitted.regression.parameters.natural(fit.fitted.theta))
        tables.append(fit.table)
        dispersions.append(fit.errors.dispersion.phi)
        if own := fit.fitted.smoothing:
            smoothings.append((own.inverse, own.bias, own.sampled_bias, own.edf, own.test_df))
        within = within + fit.scaled_covariance
    imputations = len(thetas)
    within = within / imputations
    complete = first.errors
    table = _pooled_table(tables, complete)

    theta = np.mean(thetas, axis=0)
    deviations = thetas - theta
    total = within + deviations.T @ deviations * ((1 + 1 / imputations) / (imputations - 1))
    regression = Regression.of(first.fitted.regression.design, first.fitted.regression.parameters.columns)
    smoothing = None
    if first.fitted.smoothing:
        inverse, bias, sampled_bias, edf, test_df = (
            np.mean(each, axis=0) for each in zip(*smoothings, strict=True)
        )
        smoothing = Smoothing(inverse, bias, sampled_bias, edf, test_df, first.fitted.smoothing.doubt)
    errors = ParameterCovariance(
        Fitted(regression, theta, total, smoothing=smoothing),
        complete.rule,
        total,
        # Limits for predictions take the fewest degrees of freedom of any coefficient.
        df=float(np.fmin.reduce(table["df"], initial=finite_df(complete.df, complete))),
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
    shared_df = np.full(len(unit), finite_df(complete.df, complete))
    complete_df = np.mean([table.get("df", shared_df) for table in tables], axis=0)
    with np.errstate(all="ignore"):
        lost = between / total
        df = barnard_rubin(lost, (imputations - 1) / lost**2, complete_df)
    estimate = np.mean(estimates, axis=0) * unit
    se = np.sqrt(total) * unit
    fmi = lost + (1 - lost) * 2 / (df + 3)
    return {"estimate": estimate, "se": se, **wald_columns(estimate, se, df), "df": df, "fmi": fmi}


def pooled_tests(pooled: Pooled, blueprint: Blueprint, terms: Ints, tested: Ints) -> pd.DataFrame:
    """Return the pooled test of each `tested` term, given those of `terms` that do not contain it."""
    regression = pooled.fitted.regression
    imputations = len(pooled.thetas)
    complete = pooled.complete
    contrasts = Contrasts(complete.fitted)

    def squares(hypothesis: Hypothesis) -> Floats:
        if not hypothesis.df:
            return np.zeros(2)
        return pooled_squares(hypothesis.of(pooled.thetas), hypothesis.variance(pooled.within))

    def test(base: Hypothesis, stronger: Hypothesis) -> tuple[float, float]:
        if pooled.missing[stronger.places].any() or not complete.has_room_for(stronger.df):
            return np.nan, np.nan
        added = np.maximum(squares(stronger) - squares(base), 0)
        f, df = pooled_f_test(added, contrasts.added(base, stronger), imputations, complete)
        return f, f_pvalue(f, stronger.df - base.df, df)

    rows = hypotheses(regression.design, blueprint, regression.parameters.columns, terms)
    shown = [row for row, term in zip(rows, terms, strict=True) if term in tested]
    return tabulated(shown, test, [regression.design.layout.terms[term] for term in tested])
