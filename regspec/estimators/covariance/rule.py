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
from regspec.estimators.covariance.jackknife import changes_without_each
from regspec.estimators.covariance.leverage import effective_units, jointly_effective_units
from regspec.estimators.covariance.rao_scott import FTest, design_effects, scaled_test
from regspec.estimators.covariance.sandwich import Sandwich, clustered_hc1, hc1, hc3, sums_by_unit
from regspec.estimators.fitted import Fitted
from regspec.families.family import Family
from regspec.newton import solve
from regspec.problem.rows import Rows
from regspec.problem.sampling import Sampling
from regspec.solvers.likelihood.dispersion import (
    UNIT_DISPERSION,
    Dispersion,
    is_overdispersed,
    model_dispersion,
    smoothed_dispersion,
)
from regspec.solvers.linalg.r_factor import gram

# With fewer spans of time than this, a drift that clusters share cannot be told from chance.
LEAST_SPANS_BESIDE_CLUSTERS = 3
# Such a drift shows where the spans' variance is above the clusters' at this level.
DRIFT_LEVEL = 0.1
# Hotelling's test loses its power with fewer degrees of freedom than this for each contrast.
LEAST_DF_PER_CONTRAST = 3
# A covariance is singular where a variable keeps less than this share of its variance, given the others.
SINGULAR_SHARE = 1e-12
# A smaller share of a variance than this is rounding error.
NO_SHARE = 1e-10


class Rule(NamedTuple):
    """`kind` is classical, robust (HC3), HC1, cluster (HC1 over clusters), jackknife or autocorrelation.

    `reason` is what sets the rows apart: clusters, order, clusters and order, weights, overdispersion, a
    family's `sandwich_reason`, or nothing. Under a written se= it may be something that the errors ignore.
    """

    kind: str
    reason: str

    @property
    def leaves_out_units(self) -> bool:
        """Say whether the errors are the jackknife over clusters, or over spans of time."""
        return self.kind in ("jackknife", "autocorrelation")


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
    return sampling.spans is not None and sampling.spans.max() + 1 >= LEAST_SPANS_BESIDE_CLUSTERS


@dataclass(frozen=True, eq=False)
class ParameterCovariance:
    """This is the covariance of `fitted.theta`. A contrast is a row of multipliers for those parameters."""

    fitted: Fitted
    rule: Rule
    matrix: Floats  # the model's own variance stands in for the unsupported part
    df: float  # of Student's t, and infinite for the normal distribution; no contrast has more
    dispersion: Dispersion
    unsupported: Floats | None = None  # see `Sandwich`
    over_time: Floats | None = None  # beside clusters: the part of `matrix` whose errors a drift decides

    @property
    def df_varies(self) -> bool:
        """Say whether each contrast has degrees of freedom of its own."""
        if self.rule.kind in ("robust", "HC1") and self.fitted.influence:
            return False  # the groups were the units of a jackknife
        if self.rule.kind in ("classical", "robust", "HC1"):
            return self.fitted.degrees_of_freedom is not None
        return self.rule.leaves_out_units

    def df_of_each(self, contrasts: Floats) -> Floats:
        """Return the degrees of freedom of Student's t for each contrast by itself."""
        if not (self.rule.leaves_out_units and len(contrasts)):
            return np.array([self.df_together(contrast[None]) for contrast in contrasts])
        df = np.minimum(effective_units(self.fitted, self._units, contrasts), self.df)
        return np.minimum(df, self._df_over_time(contrasts))

    def df_together(self, contrasts: Floats) -> float:
        """Return the degrees of freedom with which the covariance of these contrasts is estimated."""
        if self.rule.leaves_out_units:
            df = min(jointly_effective_units(self.fitted, self._units, contrasts), self.df)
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
        if not self.rule.leaves_out_units:
            return statistic / count, df
        # The whole covariance comes from few units, so the statistic is Hotelling's T².
        spare = df - count + 1
        return (statistic / count * spare / df, spare) if spare > 0 else (np.nan, np.nan)

    def is_short_of_units(self, contrasts: Floats) -> bool:
        """Say whether the jackknife has too few units to invert the covariance of these contrasts well."""
        if not self.rule.leaves_out_units or len(contrasts) < 2:
            return False
        return self.df_together(contrasts) < LEAST_DF_PER_CONTRAST * len(contrasts)

    def test_over_time(self, contrasts: Floats) -> FTest | None:
        """Return Rao and Scott's test if the spans of time are too few for Wald's. Even a long series has
        few spans, and a term such as the month has many contrasts."""
        if self.rule.kind != "autocorrelation" or not self.is_short_of_units(contrasts):
            return None
        modelled = contrasts @ self.fitted.inverse @ contrasts.T
        squares = wald_statistic(contrasts @ self.fitted.theta, modelled)
        if np.isnan(squares):
            return None
        effects = design_effects(modelled, contrasts @ self.matrix @ contrasts.T)
        return scaled_test(squares, effects, self.df_together(contrasts))

    def has_room_for(self, contrasts: int) -> bool:
        """Say whether there are enough clusters or periods for the covariance of so many contrasts."""
        return self.rule.kind not in ("cluster", "jackknife", "autocorrelation") or contrasts <= self.df

    @property
    def _units(self) -> Ints:
        return _dependent_units(self.fitted.regression.design.sampling, self.rule.kind)

    def _df_over_time(self, contrasts: Floats) -> Floats:
        """Return those of the spans of time for a contrast whose variance the drift decides, or else ∞."""
        spans = self.fitted.regression.design.sampling.spans
        if self.over_time is None or spans is None:
            return np.full(len(contrasts), np.inf)
        contrasts = contrasts / np.abs(contrasts).max(axis=1, keepdims=True)
        drifting = np.vecdot(contrasts @ self.over_time, contrasts)
        used = np.vecdot(contrasts @ self.matrix, contrasts)
        df = np.minimum(effective_units(self.fitted, spans, contrasts), spans.max())
        return np.where(drifting > used / 2, df, np.inf)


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
        return ParameterCovariance(fitted, rule, _with_bias(matrix, fitted), dispersion.df, dispersion)
    (matrix, unsupported), df = _robust(fitted, sampling, rule.kind)
    if unsupported is not None:
        matrix = matrix + dispersion.phi * unsupported
    if fitted.smoothing:
        matrix = matrix + dispersion.phi * fitted.smoothing.sampled_bias
    over_time = None
    if rule == ("jackknife", "clusters and order"):
        matrix, over_time = _with_shared_drift(fitted, sampling, matrix)
    if fitted.profile:
        # Firth keeps separated rows, which have almost no residuals: a sandwich would call their effect sure.
        matrix = _at_least(matrix, fitted.inverse)
    matrix = _with_bias(matrix, fitted)
    df = dispersion.df if df is None else df
    return ParameterCovariance(fitted, rule, matrix, df, dispersion, unsupported, over_time)


def _with_shared_drift(fitted: Fitted, sampling: Sampling, matrix: Floats) -> tuple[Floats, Floats | None]:
    """Return the clusters' covariance with the spans' variance for each parameter whose is clearly larger,
    and the part of it for those parameters."""
    from scipy.special import chdtri

    (by_spans, _), df = _robust(fitted, sampling, "autocorrelation")
    assert df is not None
    drifts = by_spans.diagonal() > matrix.diagonal() * chdtri(df, DRIFT_LEVEL) / df
    if not drifts.any():
        return matrix, None
    matrix = _at_least(matrix, by_spans * drifts)
    return matrix, matrix * np.outer(drifts, drifts)


def _with_bias(matrix: Floats, fitted: Fitted) -> Floats:
    return matrix if fitted.bias is None else matrix + np.outer(fitted.bias, fitted.bias)


def _dispersion(fitted: Fitted, sampling: Sampling, is_full: bool) -> Dispersion:
    if fitted.known_dispersion is not None:
        return Dispersion(fitted.known_dispersion, fitted.residual_df)
    design = fitted.regression.design
    if fitted.smoothing:
        edf = float(fitted.smoothing.edf.sum())
        return smoothed_dispersion(design, fitted.regression.coefficients(fitted.theta), edf)
    family = design.family
    if family.dispersion == "auto" and rule_for(sampling, family, overdispersed=False).kind != "classical":
        return UNIT_DISPERSION  # the errors are robust whatever the test of overdispersion would say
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
    small_sample_factor = (count - 1) / count if by_step else count / (count - 1)
    matrix = gram(changes.T) * small_sample_factor + modelled
    if not is_nested:
        # Effects that span the units have taken up a part of each unit's residuals.
        matrix = _at_least(matrix, fitted.inverse)
    return Sandwich(matrix), count - 1


def _dependent_units(sampling: Sampling, kind: str) -> Ints:
    """Return each row's span of time or cluster."""
    units = sampling.spans if kind == "autocorrelation" else sampling.clusters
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
    if failed or not (r.diagonal() ** 2 > SINGULAR_SHARE * covariance.diagonal()).all():
        return np.nan
    return float(estimates @ solve(r, estimates))


def independent_parts(design: Rows, kind: str, influences: Matrix) -> Matrix:
    """Return a matrix P for which P′P is a robust covariance of any statistics, such as a baseline hazard.

    `influences` has each row's first-order contribution to each statistic, as rows by statistics.
    """
    if kind in ("robust", "HC1"):
        return influences * np.sqrt(design.n / (design.n - 1) / design.counts)[:, None]
    sums = sums_by_unit(influences, _dependent_units(design.sampling, kind))
    count = sums.shape[0]
    return sums * np.sqrt(count / (count - 1))
