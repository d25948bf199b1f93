"""A saved model gives away as little as it can about its training rows.

Some fields of a record hold one person's value, or change by one person's at each step. With all their
digits they can be solved for that person's row, above all where the data are whole numbers. So each is
stored only as finely as its use needs. docs/saved-models.md says what is left.
"""

from dataclasses import replace

import numpy as np

from regspec.arrays import Floats
from regspec.design.sources import Sources
from regspec.errors import listing
from regspec.families.baseline import Baseline
from regspec.responses.covariance import Covariance
from regspec.responses.held_out import Residuals
from regspec.results.groups import GroupErrors
from regspec.results.needed_labels import with_needed_labels
from regspec.results.profile import MOST_LISTED_VALUES, Profile
from regspec.results.ranges import Ranges
from regspec.results.record import Record

# This moves no probability by more than 2e-5.
LOG_HAZARD_DECIMALS = 4
# These move a confidence limit by under 0.3% of the interval's width. The means are in standard deviations.
HAZARD_VARIANCE_DIGITS = 3
RISK_MEAN_DECIMALS = 3
# A residual is rounded to this many digits of the residuals' interquartile range.
RESIDUAL_DIGITS = 3
# A column's extremes only place a warning and the ends of a plot.
RANGE_DIGITS = 2
# The errors of a group or absorbed level hold its means of the columns, which for fewer rows reveal one.
LEAST_ROWS_FOR_MEANS = 5
# These move a limit by under 0.5% of the interval's width for each coefficient, and usually by far less.
SENSITIVITY_DIGITS = 3


def coarsened(record: Record) -> Record:
    """This rounds what describes the risk sets, and leaves out labels. Doing it again changes nothing."""
    sources = with_needed_labels(record.blueprint, [factor.levels for factor in record.absorbed])
    profile = record.profile
    if profile and _lists_unneeded_labels(profile, sources):
        profile = None
    notes = record.notes
    if record.groups:
        names = listing(factor.name for factor in record.blueprint.random)
        note = f"The saved model holds the groups' labels and effects, for {names}."
        notes = tuple(dict.fromkeys([*notes, note]))
    return replace(
        record,
        notes=notes,
        blueprint=replace(record.blueprint, sources=sources),
        baseline=record.baseline and _baseline(record.baseline),
        covariance=record.covariance and _covariance(record.covariance),
        profile=profile,
    )


def with_rounded_summaries(record: Record) -> Record:
    """This rounds extremes, quantiles and means. It may move their scale, so it is for a first saving."""
    group_errors = record.group_errors
    if group_errors and record.covariance:
        group_errors = _group_errors(group_errors, record.covariance)
    return replace(
        record,
        group_errors=group_errors,
        residuals=record.residuals and _residuals(record.residuals),
        ranges=record.ranges and _ranges(record.ranges),
        profile=record.profile and _profile(record.profile),
    )


def _lists_unneeded_labels(profile: Profile, sources: Sources) -> bool:
    """A few labels are categories, which a plot should show. Many may be names or free text."""
    for (name, _), source in sources.named.items():
        labels = profile.labels.get(name, ())
        if len(labels) > MOST_LISTED_VALUES and not set(labels) <= set(source.levels):
            return True
    return False


def _baseline(baseline: Baseline) -> Baseline:
    """Successive steps of the hazard differ by the relative hazard of whoever left the risk set."""
    return replace(baseline, log_hazards=[logs.round(LOG_HAZARD_DECIMALS) for logs in baseline.log_hazards])


def _covariance(covariance: Covariance) -> Covariance:
    """This drops the errors of small levels, and rounds the hazard's, which sum over the same risk sets."""
    if covariance.levels and covariance.levels.fewest_rows < LEAST_ROWS_FOR_MEANS:
        covariance = replace(covariance, levels=None)
    if not covariance.risk_means:
        return covariance
    has_every_mean = all(
        len(means) == len(variances)
        for means, variances in zip(covariance.risk_means, covariance.hazard_variances, strict=True)
    )
    thinned = covariance.thinned() if has_every_mean else covariance
    return replace(
        thinned,
        hazard_variances=tuple(
            _rounded(variances, variances, HAZARD_VARIANCE_DIGITS) for variances in thinned.hazard_variances
        ),
        risk_means=tuple(means.round(RISK_MEAN_DECIMALS) for means in thinned.risk_means),
    )


def _group_errors(errors: GroupErrors, covariance: Covariance) -> GroupErrors:
    """The large groups' means, taken from the mean of all rows, would leave the rows of a small group."""
    largest_variance = covariance.matrix.diagonal().max(initial=0)
    factors = []
    for factor in errors.factors:
        # At this sensitivity, the least certain coefficient doubles the variance of an effect.
        with np.errstate(all="ignore"):
            scale = np.sqrt(factor.covariances.diagonal().T / largest_variance)
        rounded = _rounded(factor.sensitivities, scale, SENSITIVITY_DIGITS)
        factors.append(replace(factor, sensitivities=rounded))
    return replace(errors, factors=tuple(factors))


def _residuals(residuals: Residuals) -> Residuals:
    """With few rows, each quantile is one row's residual, and the coefficients that made it are stored."""
    lower, upper = np.quantile(residuals.quantiles, [0.25, 0.75])
    return replace(residuals, quantiles=_rounded(residuals.quantiles, upper - lower, RESIDUAL_DIGITS))


def _ranges(ranges: Ranges) -> Ranges:
    """The ends move outwards, so that no training row is outside them."""
    with np.errstate(over="ignore"):
        widths = ranges.most - ranges.least
    least = _rounded(ranges.least, widths, RANGE_DIGITS, np.floor)
    most = _rounded(ranges.most, widths, RANGE_DIGITS, np.ceil)
    return replace(ranges, least=least, most=most)


def _profile(profile: Profile) -> Profile:
    """The outer quantiles move inwards, so that a plot stays where the formula is defined."""
    least, low, median, high, most = profile.quantiles.T
    with np.errstate(over="ignore"):
        below = median - low
        above = high - median
        quantiles = np.column_stack(
            [
                _rounded(least, median - least, RANGE_DIGITS, np.ceil),
                _rounded(low, below, RANGE_DIGITS, np.ceil),
                _rounded(median, np.minimum(below, above), RANGE_DIGITS + 1),
                _rounded(high, above, RANGE_DIGITS, np.floor),
                _rounded(most, most - median, RANGE_DIGITS, np.floor),
            ]
        )
    has_few_values = np.array([name in profile.few for name in profile.names], bool)
    quantiles[has_few_values] = profile.quantiles[has_few_values]
    return replace(profile, quantiles=np.sort(quantiles))


def _rounded(values: Floats, scale: Floats | float, digits: int, rounding: np.ufunc = np.rint) -> Floats:
    """This rounds to the last of `digits` digits of the scale. Where the scale is 0, a value stays."""
    with np.errstate(all="ignore"):
        exponent = np.floor(np.log10(scale)) - digits + 1
        power = 10.0 ** np.abs(exponent)
        # Dividing by a whole power of ten, unlike multiplying by its inverse, gives the shortest decimal.
        found = np.where(exponent < 0, rounding(values * power) / power, rounding(values / power) * power)
    return np.where(np.isfinite(found), found, values)
