"""Confidence limits for a prediction, and limits for the response of a new row."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.errors import RegspecError, counted
from regspec.families.family import Family
from regspec.families.glm import GLM
from regspec.results.new_rows import NewRows
from regspec.results.record import Record, Residuals

# The shares at which the quantiles of held-out residuals are kept.
_TAIL = np.array([0.0005, 0.001, 0.0025])
SHARES = np.concatenate([_TAIL, np.arange(1, 200) / 200, 1 - _TAIL[::-1]])
CELLS_AT_A_TIME = 2**21
STEP = 1e-5  # in η, for derivatives by central differences


def check(record: Record, interval: str, level: float, needs_baseline: bool) -> None:
    """Raises if the model cannot give this interval."""
    spec, family = record.spec, record.family
    if interval == "confidence":
        require_inference(record, "Confidence limits")
        if spec["infer"] and spec["infer"].name == "double":
            raise RegspecError("infer=double is for the kept terms' effects. For limits, use infer=split.")
        if needs_baseline and record.refitted:
            raise RegspecError("Under infer= only the relative hazard has limits. Use type=link.")
        if not record.covariance or (needs_baseline and not record.covariance.risk_means):
            raise record.lacks("interval=confidence")
    elif family.response != "number":
        raise RegspecError("A prediction interval is for a response of numbers. Use interval=confidence.")
    elif spec["validate"]:
        if not record.residuals:
            raise record.lacks("interval=prediction")
        if level > (most := 1 - 2 * max(1 / (record.residuals.count + 1), SHARES[0])) + 1e-12:
            rows = counted(record.residuals.count, "held-out residual")
            raise RegspecError(f"With {rows}, the level of a prediction interval is at most {most:.3g}.")
    elif spec.method or not family.quadratic:
        raise RegspecError("This model's prediction intervals come from held-out rows, so add validate=cv.")
    elif not record.covariance:
        raise record.lacks("interval=prediction")


def require_inference(record: Record, what: str) -> None:
    if record.errors:
        return
    if not record.spec.method:
        raise RegspecError(f"{what} would ignore that values were imputed. Use missing=multiple.")
    if record.selects_terms:
        advice = " For valid ones, add infer=split." * record.allows_inference
        raise RegspecError(f"{what} would ignore the selection.{advice}")
    raise RegspecError(f"{what} are for unpenalised fits. See validate=, and interval=prediction.")


def confidence_limits(
    rows: NewRows,
    working: Callable[[Floats], Floats],
    level: float,
    times: Floats | None = None,
    strata: Ints | None = None,
    shared: bool = False,
) -> Floats:
    """Lower and upper, by outputs by rows, for `working` of η, by the delta method.

    `times` and `strata` add the error of the baseline hazard. `shared` leaves out the intercepts.
    """
    centre, variance = _estimate_and_variance(rows, working, times, strata, shared)
    return centre + _reach(rows.record, level)[:, None] * np.sqrt(variance)


def prediction_limits(rows: NewRows, eta: Floats, level: float) -> Floats:
    """Lower and upper, by rows."""
    record, family = rows.record, rows.record.family
    assert isinstance(family, GLM)
    precision = rows.weights()[1] / record.weight_unit
    if record.residuals:
        quantiles = np.interp([(1 - level) / 2, (1 + level) / 2], SHARES, record.residuals.quantiles)
        limits = family.mean(eta) + quantiles[:, None] * np.sqrt(_variance(family, eta) / precision)
        return limits.clip(*family.limits)
    assert record.errors is not None
    variance = _estimate_and_variance(rows, np.asarray)[1][0] + record.errors.dispersion / precision
    return eta + _reach(record, level) * np.sqrt(variance)


def held_out_residuals(family: Family, held_out: pd.DataFrame, counted_rows: bool) -> Residuals:
    """Pearson's, so that an interval widens with the variance that the family expects."""
    assert isinstance(family, GLM)
    observed, predicted, weights = held_out[["observed", "predicted", "weight"]].to_numpy().T
    counts, precision = (weights, 1.0) if counted_rows else (np.ones_like(weights), weights)
    with np.errstate(all="ignore"):
        residuals = (observed - predicted) * np.sqrt(precision / _variance(family, family.link(predicted)))
    order = np.argsort(residuals := np.nan_to_num(residuals))
    # Of n residuals, a new one falls below the kth with chance k/(n + 1).
    count, ends = round(counts.sum()), np.cumsum(counts[order])
    ranks = np.column_stack([ends - counts[order] + 1, ends]).ravel()
    return Residuals(np.interp(SHARES * (count + 1), ranks, residuals[order].repeat(2)), count)


def _variance(family: GLM, eta: Floats) -> Floats:
    return np.maximum(family.variance(family.mean(family.bounded(eta))), np.finfo(float).tiny)


def _reach(record: Record, level: float) -> Floats:
    from scipy.special import stdtrit

    assert record.errors is not None
    return np.array([[-1.0], [1.0]]) * stdtrit(record.errors.df, (1 + level) / 2)


def _estimate_and_variance(
    rows: NewRows,
    working: Callable[[Floats], Floats],
    times: Floats | None = None,
    strata: Ints | None = None,
    shared: bool = False,
) -> tuple[Floats, Floats]:
    """By the fit that the table comes from, as outputs by rows."""
    record, family = rows.record, rows.record.family
    covariance, errors, ones = record.covariance, record.errors, record.intercepts
    assert covariance is not None and errors is not None
    flat = np.zeros(len(record.parameters))
    flat[errors.positions] = errors.table["estimate"]
    slopes = flat[ones:].reshape(family.predictors, -1)
    anchor = 0.0 if family.has_intercept else -slopes[:, covariance.columns] @ covariance.centre
    eta = rows.link(flat[:ones] if ones and not shared else anchor, slopes)
    estimate = working(eta)
    if len(eta) == 1:
        slopes_in_eta = np.ones((len(estimate), 1, 1)) + np.zeros(len(rows))
    else:
        steps = STEP * np.eye(len(eta))[..., None]
        slopes_in_eta = np.stack([working(eta + h) - working(eta - h) for h in steps], axis=1) / (2 * STEP)
    z = (rows.columns(covariance.columns) - covariance.centre) / covariance.unit
    variance = np.zeros_like(estimate)
    for at, by_equation in enumerate(slopes_in_eta):
        centred = z
        if times is not None and strata is not None:
            variance[at], means = _baseline_error(record, times[at], strata)
            centred = z - means
        variance[at] += _quadratic_form(record, centred, by_equation, shared)
    return estimate, np.maximum(variance, 0)


def _quadratic_form(record: Record, z: Floats, by_equation: Floats, shared: bool) -> Floats:
    """g′Vg for each row, where g is an output's gradient in the table's coefficients."""
    covariance, errors, ones = record.covariance, record.errors, record.intercepts
    assert covariance is not None and errors is not None
    equations = errors.positions[errors.positions < ones]
    predictors, columns = np.divmod(errors.positions[len(equations) :] - ones, len(record.spreads))
    columns = np.searchsorted(covariance.columns, columns)
    by_predictor = by_equation if record.family.predictors > 1 else by_equation.sum(axis=0, keepdims=True)
    by_intercept = np.zeros((len(equations), len(z))) if shared else by_equation[equations]
    variance, step = np.empty(len(z)), 1 + CELLS_AT_A_TIME // (len(errors.positions) + 1)
    for part in (slice(start, start + step) for start in range(0, len(z), step)):
        g = np.vstack([by_intercept[:, part], by_predictor[predictors, part] * z[part].T[columns]])
        variance[part] = np.einsum("ij,ij->j", covariance.matrix.reshape(len(g), len(g)) @ g, g)
    return variance


def _baseline_error(record: Record, time: float, strata: Ints) -> tuple[Floats, Floats]:
    """For each row, the variance of the log cumulative hazard at given slopes, and its slope in them."""
    covariance, baseline = record.covariance, record.baseline
    assert covariance is not None and baseline is not None
    variances, means = np.zeros(len(baseline.times)), np.zeros((len(baseline.times), len(covariance.columns)))
    for stratum, times in enumerate(baseline.times):
        if passed := np.searchsorted(times, time, "right"):
            variances[stratum] = covariance.hazard_variances[stratum][passed - 1]
            means[stratum] = covariance.risk_mean(stratum, baseline.log_hazards[stratum], int(passed) - 1)
    strata = strata.clip(0, len(variances) - 1)
    return variances[strata], means[strata]
