"""Each whole term is tested given the terms that do not contain it (type II; Nelder, 1977).

A test compares two hypotheses: the base, that the terms which contain this one are absent, and a stronger one
that also removes the term. Its statistic is the difference of their χ² statistics against the full model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.design.blueprint import Blueprint
from regspec.estimators.covariance.rule import wald_statistic
from regspec.estimators.fitted import Fitted
from regspec.inference.hypotheses import Hypothesis, TermHypotheses, hypotheses
from regspec.inference.restricted import deviance_rises
from regspec.inference.wald import Inference
from regspec.runtime.caching import cached_property

# It takes the base hypothesis and a stronger one, and returns the statistic and the p-value.
Test: TypeAlias = Callable[[Hypothesis, Hypothesis], tuple[float, float]]


def term_tests(inference: Inference, blueprint: Blueprint, terms: Ints, tested: Ints) -> pd.DataFrame:
    """Return a row for each term in `tested`. `terms` are all that were fitted."""
    regression = inference.fitted.regression
    design = regression.design
    every = hypotheses(design, blueprint, regression.parameters.columns, terms)
    rows = [every[at] for at in np.searchsorted(terms, tested)]
    asked = [hypothesis for row in rows for hypothesis in row if hypothesis and hypothesis.df]
    tests = _Tests(inference, asked)
    return tabulated(rows, tests.compare, [design.layout.terms[term] for term in tested])


def tabulated(rows: list[TermHypotheses], test: Test, names: list[str]) -> pd.DataFrame:
    """Return the table of each term's test and, if any term is a curve, of its test against a line."""

    def tested(base: Hypothesis, stronger: Hypothesis | None) -> tuple[float, float]:
        if stronger is None or stronger.df == base.df:
            return np.nan, np.nan
        return test(base, stronger)

    statistic, p = np.reshape([tested(row.base, row.absent) for row in rows], (-1, 2)).T
    df = np.array([row.absent.df - row.base.df for row in rows], int)
    table = {"statistic": statistic, "df": df, "p": p}
    if any(row.linear for row in rows):
        table["p_nonlinear"] = np.array([tested(row.base, row.linear)[1] for row in rows])
    return pd.DataFrame(table, names)


def f_pvalue(statistic: float, count: float, df: float) -> float:
    """Return the upper tail of F on `count` and `df` degrees of freedom. `df` may be infinite."""
    from scipy.special import chdtrc, fdtrc

    return float(chdtrc(count, statistic * count) if df == np.inf else fdtrc(count, df, statistic))


@dataclass(frozen=True, eq=False)
class Contrasts:
    """It turns hypotheses about the coefficients into contrasts of a fit's own parameters, θ."""

    fitted: Fitted

    @cached_property
    def _identity(self) -> Floats:
        return np.eye(len(self.fitted.theta))

    @cached_property
    def _coefficients(self) -> Floats:
        return self.fitted.regression.parameters.natural(self._identity)

    def about_theta(self, hypothesis: Hypothesis) -> Hypothesis:
        """Return the same hypothesis, of θ."""
        if self.fitted.regression.parameters.whitening is None:
            return hypothesis
        basis = np.linalg.qr(hypothesis.of(self._coefficients))[0]
        return Hypothesis(np.arange(len(basis)), basis.T)

    def added(self, base: Hypothesis, stronger: Hypothesis) -> Floats:
        """Return the contrasts that the stronger hypothesis adds, whose estimates are uncorrelated with the
        base's under the model."""
        every = self.about_theta(stronger).of(self._identity).T
        if not base.df:
            return every
        own = self.about_theta(base).of(self._identity).T
        covariances = own @ self.fitted.inverse @ every.T
        return np.linalg.svd(covariances)[2][base.df :] @ every


@dataclass(frozen=True, eq=False)
class _Tests:
    inference: Inference
    asked: list[Hypothesis]

    @cached_property
    def _contrasts(self) -> Contrasts:
        return Contrasts(self.inference.fitted)

    @cached_property
    def _chi_squares(self) -> dict[Hypothesis, float]:
        """Return each hypothesis's statistic against the full model, on the scale of χ²."""
        inference = self.inference
        fitted = inference.fitted
        if inference.profiled:
            return {hypothesis: self._profile_statistic(hypothesis) for hypothesis in self.asked}
        # For least squares, Wald's statistic is the rise in the deviance over the dispersion.
        if inference.test.startswith("Wald") or fitted.regression.design.family.quadratic:
            return {hypothesis: self._wald_statistic(hypothesis) for hypothesis in self.asked}
        if fitted.deviance_rise is None:
            rises = deviance_rises(fitted, [*map(self._contrasts.about_theta, self.asked)])
        else:
            identity = np.eye(len(fitted.theta))
            rises = np.array([fitted.deviance_rise(hypothesis.of(identity).T) for hypothesis in self.asked])
        return dict(zip(self.asked, rises / inference.errors.dispersion.phi, strict=True))

    def compare(self, base: Hypothesis, stronger: Hypothesis) -> tuple[float, float]:
        """Return the statistic and the p-value of what the stronger hypothesis adds to the base."""
        inference = self.inference
        errors = inference.errors
        if inference.missing[stronger.places].any():
            return np.nan, np.nan
        contrasts = self._contrasts.added(base, stronger)
        if not inference.profiled and (scaled := errors.test_over_time(contrasts)):
            return scaled.statistic * len(contrasts), f_pvalue(*scaled)
        if not errors.has_room_for(stronger.df):
            return np.nan, np.nan
        chi_square = float(np.maximum(self._chi_squares[stronger] - self._chi_squares.get(base, 0.0), 0))
        if inference.test == "scaled likelihood-ratio":
            # This is the mean design effect of the contrasts (Rao and Scott, 1984).
            classical = contrasts @ inference.fitted.inverse @ contrasts.T
            robust = contrasts @ errors.matrix @ contrasts.T
            chi_square /= np.linalg.solve(classical, robust).trace() / len(contrasts)
        f, df = errors.f_test(chi_square, contrasts)
        if np.isnan(f):
            return np.nan, np.nan
        return (f if inference.test.endswith("F") else chi_square), f_pvalue(f, len(contrasts), df)

    def _wald_statistic(self, hypothesis: Hypothesis) -> float:
        errors = self.inference.errors
        own = self._contrasts.about_theta(hypothesis)
        return wald_statistic(own.of(errors.fitted.theta), own.variance(errors.matrix))

    def _profile_statistic(self, hypothesis: Hypothesis) -> float:
        inference = self.inference
        profile = inference.fitted.profile
        assert profile is not None
        contrasts = hypothesis.of(np.eye(len(inference.shown))).T
        if len(hypothesis.places) > 1:
            return profile.statistic(contrasts)
        place = hypothesis.places[0]
        if inference.kind == "profile" and inference.shown[place]:
            return float(inference.table["statistic"][np.count_nonzero(inference.shown[:place])])
        return float(profile.limits(contrasts).statistic[0])
