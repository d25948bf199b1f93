"""The median and the restricted mean of a time to an event follow from the baseline hazard's steps."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Floats, Ints, evenly_spaced_ranks
from regspec.errors import RegspecError
from regspec.families.averaging import mean_over_groups
from regspec.families.baseline import Baseline
from regspec.families.binomial import Binomial
from regspec.families.elementary import exp
from regspec.responses.censored import Survival
from regspec.responses.covariance import Covariance
from regspec.responses.quantities import Quantity
from regspec.responses.reading import Cells
from regspec.responses.strata import StratumLabels, stratum_numbers

LOG_HAZARD_AT_MEDIAN = np.log(np.log(2))
# A restricted mean is smooth in η. A cubic spline with knots this close is within 1e-9 of the horizon of it.
KNOT_SPACING = 0.02
LIFETIME_CELLS = 2**19
# The error of a restricted mean is summed over this many strips of equal width.
STRIPS = 100
# A median's limits are sought among at most so many event times, evenly spaced in rank, and so many at once.
MOST_SEARCHED_TIMES = 1000
TIMES_AT_A_TIME = 25


@dataclass(frozen=True, eq=False, kw_only=True)
class Lifetime(Quantity):
    """This summarises each row's whole survival curve. It `reads` the strata."""

    curve: Survival  # given some times, it has the survival then and its error
    baseline: Baseline
    stratum_labels: StratumLabels
    strata: Ints | None = None  # of the rows
    variance: Floats | float = 0.0  # of the log frailty of each row's new groups

    def for_rows(self, cells: Cells) -> Quantity:
        return replace(self, strata=stratum_numbers(self.reads, self.stratum_labels, cells, strict=True))

    def over_groups(self, variance: Floats) -> Quantity:
        return replace(self, variance=variance)

    def value(self, eta: Floats) -> Floats:
        if np.any(self.variance):
            return self.over_frailties(eta - self.variance / 2)
        return self.given_frailties(eta)

    def over_frailties(self, eta: Floats) -> Floats:
        """Return the summary of the mean survival curve over groups, from the η at a log frailty of 0."""
        raise NotImplementedError

    def given_frailties(self, eta: Floats) -> Floats:
        if self.strata is None:
            return self.in_stratum(eta[0], 0)[None]
        values = np.empty(eta.shape)
        order = np.argsort(self.strata, kind="stable")
        present, firsts = np.unique(self.strata[order], return_index=True)
        for stratum, rows in zip(present, np.split(order, firsts[1:]), strict=False):
            values[0, rows] = self.in_stratum(eta[0, rows], stratum)
        return values

    def in_stratum(self, eta: Floats, stratum: int) -> Floats:
        raise NotImplementedError

    def check_limits(self, interval: str, covariance: Covariance | None, refitted: bool) -> None:
        if interval == "prediction":
            raise RegspecError("A median or mean time has no prediction interval. Use type=survival.")
        self.curve.check_limits(interval, covariance, refitted)


@dataclass(frozen=True, eq=False, kw_only=True)
class MedianTime(Lifetime):
    """The median is the first time at which survival is a half or less.

    It is missing if follow-up ends before.
    """

    def confidence_limits(self, by_delta_method: Callable[[Quantity], Floats]) -> Floats:
        """Return the first times at which the limits of survival are a half or less."""
        times = np.unique(np.concatenate(self.baseline.times))
        times = times[evenly_spaced_ranks(len(times), MOST_SEARCHED_TIMES)]
        curve = replace(self.curve, strata=self.strata, variance=self.variance)
        limits: Floats | float = np.nan
        for block in np.array_split(times, 1 + len(times) // TIMES_AT_A_TIME):
            reached = by_delta_method(replace(curve, times=block)) <= 0.5
            first = np.where(reached.any(axis=1), block[reached.argmax(axis=1)], np.nan)
            limits = np.fmin(limits, first[:, None])
            if not np.isnan(limits).any():
                break
        return np.asarray(limits)

    def over_frailties(self, eta: Floats) -> Floats:
        from scipy.optimize import newton

        variances, which = np.unique(np.nan_to_num(self.variance), return_inverse=True)

        def excess(log_hazards: Floats) -> Floats:
            return Binomial(link_name="cloglog").averaged(log_hazards, variances) - LOG_HAZARD_AT_MEDIAN

        at_median = np.atleast_1d(newton(excess, np.full(len(variances), LOG_HAZARD_AT_MEDIAN)))
        return self.given_frailties(eta + LOG_HAZARD_AT_MEDIAN - at_median[which])

    def in_stratum(self, eta: Floats, stratum: int) -> Floats:
        reached = np.searchsorted(self.baseline.log_hazards[stratum], LOG_HAZARD_AT_MEDIAN - eta)
        return np.append(self.baseline.times[stratum], np.nan)[reached]


@dataclass(frozen=True, eq=False, kw_only=True)
class RestrictedMean(Lifetime):
    """This is the area under the survival curve up to the horizon. It is missing if follow-up ends before."""

    horizon: float
    has_baseline: bool = True

    def working(self, eta: Floats) -> Floats:
        """Limits on the scale log(−log(mean / horizon)) stay between 0 and the horizon."""
        return np.log(np.maximum(-np.log(self.value(eta) / self.horizon), 0))

    def from_working(self, values: Floats) -> Floats:
        return self.horizon * np.exp(-np.exp(values))

    def gradient(self, eta: Floats) -> Floats:
        return np.nan_to_num(super().gradient(eta), posinf=0, neginf=0)

    def strata_of(self, eta: Floats) -> Ints:
        return np.zeros(eta.shape[-1], int) if self.strata is None else self.strata

    def own_error(self, output: int, eta: Floats, covariance: Covariance) -> tuple[Floats, Floats]:
        """The area's error is the sum of those of its strips.

        A strip of area a has the error −a × that of the cumulative hazard Λ. At given slopes Λ's steps are
        uncorrelated, so its covariance at two times is its variance at the earlier. But a cluster that fails
        early does so at all times, so any variance beyond that of independent events is common to them all.
        """
        width = self.horizon / STRIPS
        variance = np.zeros(eta.shape[-1])
        with_earlier = np.zeros_like(variance)  # the covariance of Λ with the area so far
        common_error = np.zeros_like(variance)
        total_slope = np.zeros_like(variance)
        origin = np.zeros((len(variance), len(covariance.columns)))
        for time in width * (np.arange(STRIPS) + 0.5):
            survival = replace(self.curve, times=np.array([time]), strata=self.strata, variance=self.variance)
            hazard = np.exp(survival.working(eta)[0])
            log_variance, means = survival.own_error(0, eta, covariance)
            area = width * np.exp(-hazard)
            independent = np.minimum(log_variance, self._variance_of_events(time)[self.strata_of(eta)])
            common_error += area * hazard * np.sqrt(log_variance - independent)
            with_own = area * independent * hazard**2
            variance += area * (with_own + 2 * with_earlier)
            with_earlier += with_own
            total_slope += area * hazard
            origin += (area * hazard)[:, None] * means
        variance += common_error**2
        mean = self.value(eta)[0]
        slope_from_working = mean * np.log(mean / self.horizon)
        has_events = total_slope > 0
        variance[has_events] /= slope_from_working[has_events] ** 2
        origin[has_events] /= total_slope[has_events, None]
        return variance, origin

    def _variance_of_events(self, time: float) -> Floats:
        """Return each stratum's variance of log Λ if each step so far were one independent event's."""
        variances = np.zeros(len(self.baseline.times))
        for stratum in [0] if self.strata is None else np.unique(self.strata):
            passed = np.searchsorted(self.baseline.times[stratum], time + self.baseline.tolerance, "right")
            if passed:
                log_hazards = self.baseline.log_hazards[stratum][:passed]
                variances[stratum] = np.square(
                    np.diff(np.exp(log_hazards - log_hazards[-1]), prepend=0)
                ).sum()
        return variances

    def over_frailties(self, eta: Floats) -> Floats:
        return mean_over_groups(self.given_frailties, eta, self.variance)

    def in_stratum(self, eta: Floats, stratum: int) -> Floats:
        baseline = self.baseline
        if self.horizon > baseline.ends[stratum] + baseline.tolerance:
            return np.full(len(eta), np.nan)
        passed = np.searchsorted(baseline.times[stratum], self.horizon + baseline.tolerance, "right")
        widths = np.diff(baseline.times[stratum][:passed], prepend=0, append=self.horizon)
        log_hazards = np.append(-np.inf, baseline.log_hazards[stratum][:passed])
        finite = eta[np.isfinite(eta)]
        knot_count = np.ptp(finite) / KNOT_SPACING + 6 if len(finite) else np.inf
        if knot_count >= len(eta):
            return _areas(eta, log_hazards, widths)
        # Summing every step for every row would take time in proportion to their product.
        from scipy.interpolate import CubicSpline

        knots = finite.min() + KNOT_SPACING * (np.arange(int(knot_count)) - 2)
        return np.asarray(CubicSpline(knots, _areas(knots, log_hazards, widths))(eta))


def _areas(eta: Floats, log_hazards: Floats, widths: Floats) -> Floats:
    blocks = np.array_split(eta, 1 + len(eta) * len(widths) // LIFETIME_CELLS)
    return np.concatenate([np.exp(-exp(block[:, None] + log_hazards)) @ widths for block in blocks])
