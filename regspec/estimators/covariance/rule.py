"""One rule says which covariance an estimate gets, and the distribution of the tests made from it.

Independent rows of equal standing get the classical covariance. Any others get one that is robust to what
sets them apart. Tables, tests of terms, steps by p-value and limits for predictions all come through here.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Floats, Ints, Matrix
from regspec.errors import DataError
from regspec.estimators.covariance.autocorrelation import slow_waves, wave_count
from regspec.estimators.covariance.jackknife import changes_without_each
from regspec.estimators.covariance.leverage import effective_units, jointly_effective_units
from regspec.estimators.covariance.sandwich import Sandwich, clustered_hc1, hc1, hc3, sums_by_unit
from regspec.estimators.fitted import Fitted
from regspec.families.family import Family
from regspec.newton import solve
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.problem.sampling import Sampling
from regspec.solvers.likelihood.dispersion import (
    UNIT,
    Dispersion,
    is_overdispersed,
    model_dispersion,
    smoothed_dispersion,
)
from regspec.solvers.linalg.r_factor import dense, gram

# With fewer waves than this, which is 32 times, a drift that clusters share cannot be told from chance.
LEAST_WAVES_BESIDE_CLUSTERS = 4
# A covariance is singular where a variable keeps less than this share of its variance, given the others.
SINGULAR = 1e-12
# A smaller share of a variance than this is rounding error.
NO_SHARE = 1e-10


class Rule(NamedTuple):
    """`kind` is classical, robust (HC3), HC1, cluster (HC1 over clusters), jackknife or autocorrelation.

    `reason` is what sets the rows apart: clusters, order, clusters and order, weights, overdispersion, a
    family's `sandwich_reason`, or nothing. Under a written se= it may be something that the errors ignore.
    """

    kind: str
    reason: str


def rule_for(sampling: Sampling, family: Family, overdispersed: bool) -> Rule:
    """Return the errors that rows of this sampling get."""
    if sampling.clustered:
        robust = Rule("jackknife", "clusters and order" if _shows_drift(sampling) else "clusters")
    elif sampling.ordered:
        robust = Rule("autocorrelation", "order")
    elif sampling.weighted:
        robust = Rule("robust", "weights")
    else:
        robust = Rule("robust", "overdispersion" if overdispersed else family.sandwich_reason)
    if sampling.se == "HC1":
        return Rule("cluster" if sampling.clustered else "HC1", robust.reason)
    if sampling.se == "classical" or (sampling.se == "auto" and not robust.reason):
        return Rule("classical", robust.reason)
    return robust


def _shows_drift(sampling: Sampling) -> bool:
    periods = sampling.periods
    return periods is not None and wave_count(int(periods.max()) + 1) >= LEAST_WAVES_BESIDE_CLUSTERS


@dataclass(frozen=True, eq=False)
class ParameterCovariance:
    """This is the covariance of `fitted.theta`. A contrast is a row of multipliers for those parameters."""

    fitted: Fitted
    rule: Rule
    matrix: Floats  # the model's own variance stands in for the unsupported part
    df: float  # of Student's t, and infinite for the normal distribution; no contrast has more
    dispersion: Dispersion
    unsupported: Floats | None = None  # see `Sandwich`
    over_time: Floats | None = None  # beside clusters: the covariance that is robust to autocorrelation

    @property
    def df_varies(self) -> bool:
        """Say whether each contrast has degrees of freedom of its own."""
        if self.rule.kind in ("classical", "robust", "HC1"):
            return self.fitted.degrees_of_freedom is not None
        return self.rule.kind == "jackknife"

    def df_of_each(self, contrasts: Floats) -> Floats:
        """Return the degrees of freedom of Student's t for each contrast by itself."""
        if self.rule.kind != "jackknife" or not len(contrasts):
            return np.array([self.df_together(contrast[None]) for contrast in contrasts])
        df = np.minimum(effective_units(self.fitted, self._clusters, contrasts), self.df)
        return np.minimum(df, self._df_over_time(contrasts))

    def df_together(self, contrasts: Floats) -> float:
        """Return the degrees of freedom with which the covariance of these contrasts is estimated."""
        if self.rule.kind == "jackknife":
            df = min(jointly_effective_units(self.fitted, self._clusters, contrasts), self.df)
            return float(min(df, self._df_over_time(contrasts).min()))
        if self.df_varies and self.fitted.degrees_of_freedom:
            parameters = self.fitted.regression.parameters
            return self.fitted.degrees_of_freedom(contrasts @ parameters.whitened(np.eye(parameters.size)).T)
        return self.df

    def f_test(self, statistic: float, contrasts: Floats) -> tuple[float, float]:
        """Turn Wald's χ² for these contrasts into an F statistic, and return that with its denominator's
        degrees of freedom. Both are NaN if there are too few clusters or periods for so many contrasts."""
        count = len(contrasts)
        if not self.has_room_for(count) or np.isnan(statistic):
            return np.nan, np.nan
        df = self.df_together(contrasts)
        if self.rule.kind not in ("jackknife", "autocorrelation"):
            return statistic / count, df
        # The whole covariance comes from few units, so the statistic is Hotelling's T².
        spare = df - count + 1
        return (statistic / count * spare / df, spare) if spare > 0 else (np.nan, np.nan)

    def has_room_for(self, contrasts: int) -> bool:
        """Say whether there are enough clusters or periods for the covariance of so many contrasts."""
        return self.rule.kind not in ("cluster", "jackknife", "autocorrelation") or contrasts <= self.df

    @property
    def _clusters(self) -> Ints:
        clusters = self.fitted.regression.design.sampling.clusters
        assert clusters is not None
        return clusters

    def _df_over_time(self, contrasts: Floats) -> Floats:
        """Return the number of waves for a contrast whose variance the drift decides, and otherwise ∞."""
        periods = self.fitted.regression.design.sampling.periods
        if self.over_time is None or periods is None:
            return np.full(len(contrasts), np.inf)
        contrasts = contrasts / np.abs(contrasts).max(axis=1, keepdims=True)
        drifting = np.vecdot(contrasts @ self.over_time, contrasts)
        used = np.vecdot(contrasts @ self.matrix, contrasts)
        return np.where(drifting > 0.99 * used, wave_count(int(periods.max()) + 1), np.inf)


def parameter_covariance(fitted: Fitted, is_full: bool = False, se: str | None = None) -> ParameterCovariance:
    """Return the covariance that the rule gives.

    `is_full` says that the model was offered every column. `se` takes the place of the sampling's own.
    """
    design = fitted.regression.design
    sampling = design.sampling if se is None else replace(design.sampling, se=se)
    dispersion = _dispersion(fitted, sampling, is_full)
    rule = rule_for(sampling, design.family, fitted.overdispersed or is_overdispersed(design, dispersion))
    if rule.kind == "classical":
        matrix = fitted.inverse if dispersion.phi == 1 else fitted.inverse * dispersion.phi
        return ParameterCovariance(fitted, rule, matrix, dispersion.df, dispersion)
    (matrix, unsupported), df = _robust(fitted, sampling, rule.kind)
    if unsupported is not None:
        matrix = matrix + dispersion.phi * unsupported
    if fitted.smoothing:
        matrix = matrix + dispersion.phi * fitted.smoothing.bias
    over_time = None
    if rule == ("jackknife", "clusters and order"):
        over_time = _robust(fitted, sampling, "autocorrelation")[0].matrix
        matrix = _at_least(matrix, over_time)
    if fitted.profile:
        # Firth keeps separated rows, which have almost no residuals: a sandwich would call their effect sure.
        matrix = _at_least(matrix, fitted.inverse)
    df = dispersion.df if df is None else df
    return ParameterCovariance(fitted, rule, matrix, df, dispersion, unsupported, over_time)


def _dispersion(fitted: Fitted, sampling: Sampling, is_full: bool) -> Dispersion:
    if fitted.known_dispersion is not None:
        return Dispersion(fitted.known_dispersion, fitted.residual_df)
    design = fitted.regression.design
    if fitted.smoothing:
        edf = float(fitted.smoothing.edf.sum())
        return smoothed_dispersion(design, fitted.regression.coefficients(fitted.theta), edf)
    family = design.family
    if family.dispersion == "auto" and rule_for(sampling, family, overdispersed=False).kind != "classical":
        return UNIT  # the errors are robust whatever the test of overdispersion would say
    return model_dispersion(design, fitted.regression.coefficients(fitted.theta), is_full)


def _robust(fitted: Fitted, sampling: Sampling, kind: str) -> tuple[Sandwich, float | None]:
    """Return a robust covariance and, if it comes from clusters or periods, its degrees of freedom."""
    if fitted.influence:
        return _robust_beside_groups(fitted, sampling, kind)
    if kind in ("robust", "HC1"):
        return (hc3(fitted) if kind == "robust" else hc1(fitted)), None
    units = _dependent_units(sampling, kind)
    count = int(units.max()) + 1
    changes, unsupported = changes_without_each(fitted, units)
    if kind == "autocorrelation":
        return Sandwich(gram(slow_waves(changes).T), unsupported), wave_count(count)
    if kind == "cluster":
        return Sandwich(clustered_hc1(fitted, units), unsupported), count - 1
    return Sandwich(gram(changes.T) * ((count - 1) / count), unsupported), count - 1


def _robust_beside_groups(fitted: Fitted, sampling: Sampling, kind: str) -> tuple[Sandwich, float]:
    """Return the same from an estimator's own `influence`. Its finest groups stand in for single rows."""
    design = fitted.regression.design
    assert fitted.influence is not None and isinstance(design, Rows)
    if kind in ("robust", "HC1"):
        finest = max(design.blocks, key=lambda block: np.count_nonzero(block.present))
        units = np.unique(finest.codes, return_inverse=True)[1]
    else:
        units = _dependent_units(sampling, kind)
    count = int(units.max()) + 1
    by_step = kind not in ("cluster", "HC1")
    changes, modelled, is_nested = fitted.influence(units, by_step)
    matrix: Floats
    if kind == "autocorrelation":
        matrix = gram(slow_waves(changes).T) + modelled
    else:
        small_sample_factor = (count - 1) / count if by_step else count / (count - 1)
        matrix = gram(changes.T) * small_sample_factor + modelled
    if not is_nested:
        # Effects that span the units have taken up a part of each unit's residuals.
        matrix = _at_least(matrix, fitted.inverse)
    return Sandwich(matrix), wave_count(count) if kind == "autocorrelation" else count - 1


def _dependent_units(sampling: Sampling, kind: str) -> Ints:
    """Return each row's period or cluster."""
    units = sampling.periods if kind == "autocorrelation" else sampling.clusters
    assert units is not None
    if units.any():
        return units
    if kind == "autocorrelation":
        raise DataError("Standard errors under order= need at least two different times, and there is one.")
    raise DataError("Standard errors by cluster need at least two clusters, and cluster= gives one.")


def _at_least(matrix: Floats, other: Floats) -> Floats:
    """Return a covariance with the correlations of `matrix`, and each variance the larger of the two."""
    own = matrix.diagonal()
    wanted = np.maximum(own, other.diagonal())
    vanished = own <= NO_SHARE * wanted
    factors = np.where(vanished, 0.0, np.sqrt(wanted / np.where(vanished, 1.0, own)))
    return matrix * np.outer(factors, factors) + np.diag(np.where(vanished, wanted, 0.0))


def wald_statistic(estimates: Floats, covariance: Floats) -> float:
    """Return χ² for all the estimates being 0, or NaN where their covariance is singular."""
    r, failed = lapack.dpotrf(covariance)
    if failed or not (r.diagonal() ** 2 > SINGULAR * covariance.diagonal()).all():
        return np.nan
    return float(estimates @ solve(r, estimates))


def independent_parts(design: Rows, kind: str, influences: Matrix) -> Matrix:
    """Return a matrix P for which P′P is a robust covariance of any statistics, such as a baseline hazard.

    `influences` has each row's first-order contribution to each statistic, as rows by statistics.
    """
    if kind in ("robust", "HC1"):
        return influences * np.sqrt(design.n / (design.n - 1) / design.counts)[:, None]
    sums = sums_by_unit(influences, _dependent_units(design.sampling, kind))
    count, width = sums.shape
    if kind != "autocorrelation":
        return sums * np.sqrt(count / (count - 1))
    step = max(1, BLOCK_CELLS // count)
    firsts = range(0, max(width, 1), step)
    return np.hstack([slow_waves(dense(sums[:, first : first + step])) for first in firsts])
