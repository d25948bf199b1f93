"""Random effects widen the limits of a prediction."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.results.new_rows import NewRows

# The slope of the mean over groups is found over this distance in η, on each side.
SLOPE_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class GroupParts:
    """This says how each row's groups enter the error of its mean. The defaults are for no groups."""

    variance: Floats | float = 0.0  # of its known groups' effects, given the fixed coefficients
    # Those effects were fitted to the residuals, so they take back this much of an error in a coefficient.
    of_intercept: Floats | float = 0.0
    of_columns: Floats | float = 0.0  # rows by the columns of the covariance
    slope: Floats | float = 1.0  # of the η that averages over its new groups, in η itself
    of_variances: Floats | float = 0.0  # how far that η moves with one standard error of their variances
    most_df: Floats | float = np.inf  # a gaussian mean over groups rests on one value for each

    @staticmethod
    def of(rows: NewRows, eta: Floats, has_baseline: bool) -> "GroupParts":
        errors = rows.record.group_errors
        if errors is None:
            raise rows.record.lacks("A limit")
        sensitivities = errors.sensitivities_in_rows(rows.random)
        slope = (rows.over_groups(eta + SLOPE_STEP) - rows.over_groups(eta - SLOPE_STEP)) / (2 * SLOPE_STEP)
        of_intercept = sensitivities[:, 0]
        of_level = 1 - of_intercept if has_baseline else of_intercept
        variance = errors.in_rows(rows.random) + errors.level_variance * of_level**2
        most_df = np.full(len(rows), np.inf)
        if rows.record.family.quadratic:
            for block in rows.random:
                most_df[block.codes < 0] = np.minimum(most_df[block.codes < 0], block.levels - 1)
        of_variances = _moved_by_variances(rows, eta)
        return GroupParts(variance, of_intercept, sensitivities[:, 1:], slope, of_variances, most_df)


def _moved_by_variances(rows: NewRows, eta: Floats) -> Floats | float:
    """Under a link the mean over groups depends on their variance, which so many groups give to within
    a share of √(2 / (groups − 1))."""
    record = rows.record
    assert record.groups is not None
    if not rows.averages:
        return 0.0
    pairs = zip(record.groups.effects, rows.random, strict=True)
    error = np.sqrt(sum(2 * fit.in_rows(block)[1] ** 2 / max(block.levels - 1, 1) for fit, block in pairs))
    shifted = record.family.averaged(eta, rows.group_parts[1] + SLOPE_STEP * error)
    return (shifted - rows.over_groups(eta)) / SLOPE_STEP


def with_new_groups(
    rows: NewRows, residual: Floats, of_mean: Floats, mean_df: Floats
) -> tuple[Floats, Floats]:
    """Return the variance of a gaussian row about its predicted mean, and the degrees of freedom of the
    prediction's whole variance, by Satterthwaite's rule."""
    record = rows.record
    assert record.groups is not None
    residual_df = max(record.n - max(block.levels * block.q for block in rows.random), 1)
    variance = residual
    spread = of_mean**2 / mean_df + residual**2 / residual_df
    for fit, block in zip(record.groups.effects, rows.random, strict=True):
        between = fit.in_rows(block)[1]
        variance = variance + between
        spread = spread + between**2 / (block.levels - 1)
    return variance, (variance + of_mean) ** 2 / spread


def precision_beside_held_out(rows: NewRows, precision: Floats) -> Floats:
    """Return how many times more precisely each gaussian row is predicted than validation's rows were.

    Those may all have been of new groups while this row's is known, or the reverse.
    """
    record = rows.record
    if record.group_errors is None:
        raise record.lacks("interval=prediction")
    assert record.groups is not None and record.groups.residual_variance is not None
    residual = record.groups.residual_variance
    own = residual / precision + rows.group_parts[1] + record.group_errors.in_rows(rows.random)
    return (residual + record.group_errors.held_out_variance) / own
