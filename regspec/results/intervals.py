"""A prediction has confidence limits for its mean, and wider limits for the response of a new row."""

from collections.abc import Callable
from functools import partial

import numpy as np

from regspec.arrays import Floats
from regspec.errors import RegspecError, counted
from regspec.responses.quantities import LinearPredictor, Quantity
from regspec.results import group_limits
from regspec.results.level_limits import UNSUPPORTED_SHARE, require_level_errors, with_level_errors
from regspec.results.new_rows import NewRows
from regspec.results.parameters import covariance_layout
from regspec.results.record import Errors, Record

INTERVAL_CELLS_AT_A_TIME = 2**21
# These kinds of errors leave out clusters, or spans of time.
JACKKNIVES = ("jackknife", "autocorrelation")


def check(record: Record, interval: str, level: float) -> None:
    """Raise if the model cannot give this interval."""
    spec = record.spec
    if interval == "confidence":
        require_inference(record, "Confidence limits")
        if spec["infer"] and spec["infer"].name == "double":
            raise RegspecError("infer=double is for the kept terms' effects. For limits, use infer=split.")
        if not record.covariance:
            raise record.lacks("interval=confidence")
        require_level_errors(record)
    elif not record.response.has_prediction_intervals:
        raise RegspecError("A prediction interval is for a response of numbers. Use interval=confidence.")
    elif spec["validate"]:
        if not record.residuals:
            raise record.lacks("interval=prediction")
        if level > (most := record.residuals.highest_level) + 1e-12:
            rows = counted(record.residuals.count, "held-out residual")
            raise RegspecError(f"With {rows}, the level of a prediction interval is at most {most:.3g}.")
    elif spec.method or not record.family.quadratic:
        raise RegspecError("This model's prediction intervals come from held-out rows, so add validate=cv.")
    elif not record.covariance:
        raise record.lacks("interval=prediction")
    else:
        require_level_errors(record)


def require_inference(record: Record, what: str) -> None:
    if record.errors:
        return
    if not record.spec.method:
        raise RegspecError(f"{what} would ignore that values were imputed. Use missing=multiple.")
    if record.selects_terms:
        advice = " For those of a separate fit, add infer=split." if record.allows_inference else ""
        raise RegspecError(f"{what} would ignore the selection.{advice}")
    raise RegspecError(f"{what} are for unpenalised fits. See validate=, and interval=prediction.")


def confidence_limits(rows: NewRows, quantity: Quantity, level: float) -> Floats:
    """Return the lower and upper limits, by outputs by rows."""
    return quantity.confidence_limits(partial(_by_delta_method, rows, level))


def _by_delta_method(rows: NewRows, level: float, quantity: Quantity) -> Floats:
    centre, variance, df = _estimate_and_variance(rows, quantity)
    ends = centre + _t_quantiles(df, level) * np.sqrt(variance)
    return np.sort(quantity.from_working(ends), axis=0)


def prediction_limits(rows: NewRows, eta: Floats, level: float) -> Floats:
    """Return the lower and upper limits, by rows: from held-out residuals, or else as R's predict.lm."""
    record = rows.record
    precision = rows.weights()[1] / record.weight_unit
    if record.residuals and record.groups and record.groups.residual_variance:
        precision = group_limits.precision_beside_held_out(rows, precision)
    if record.residuals:
        return record.response.prediction_limits(eta, precision, level, record.residuals)
    errors = record.errors
    assert errors is not None
    _, (of_mean,), (df,) = _estimate_and_variance(rows, LinearPredictor(name="η"))
    of_row = errors.dispersion / precision
    if record.groups:
        of_row, df = group_limits.with_new_groups(rows, of_row, of_mean, df)
    elif errors.kind in JACKKNIVES:
        # The mean's variance has few degrees of freedom and the row's has more, so Satterthwaite joins them.
        levels = record.covariance and record.covariance.levels
        size = len((levels or errors).positions)
        row_df = errors.df if errors.kind == "jackknife" else (errors.n or record.n) - size
        df = (of_mean + of_row) ** 2 / (of_mean**2 / df + of_row**2 / row_df)
    return eta + _t_quantiles(df, level) * np.sqrt(of_mean + of_row)


def _t_quantiles(df: Floats, level: float) -> Floats:
    """Return the lower and the upper quantile along a new first axis."""
    from scipy.special import stdtrit

    distinct, which = np.unique(df, return_inverse=True)
    upper = stdtrit(distinct, (1 + level) / 2)[which].reshape(df.shape)
    return np.array([-upper, upper])


def _estimate_and_variance(rows: NewRows, quantity: Quantity) -> tuple[Floats, Floats, Floats]:
    """Return both on the working scale, with the variance's degrees of freedom. Each is outputs by rows, and
    is from the fit that the table comes from."""
    record = rows.record
    covariance = record.covariance
    assert covariance is not None and record.errors is not None
    if covariance.levels:
        return with_level_errors(rows, quantity)
    parameters = np.zeros(len(record.parameters))
    parameters[record.errors.positions] = record.errors.table["estimate"]
    slopes = parameters[record.intercepts :].reshape(record.family.predictors, -1)
    intercepts: float | Floats = 0.0
    if not record.family.has_intercept:
        intercepts = -slopes[:, covariance.columns] @ covariance.centre  # η is 0 at the training average
    elif record.intercepts and quantity.has_intercepts:
        intercepts = parameters[: record.intercepts]
    eta = rows.link(intercepts, slopes)

    z = (rows.columns(covariance.columns) - covariance.centre) / covariance.unit
    groups = group_limits.GroupParts()
    if record.groups:
        groups = group_limits.GroupParts.of(
            rows, rows.linear_predictor(intercepts, slopes), quantity.has_baseline
        )
    estimate = quantity.working(eta)
    variance = np.zeros_like(estimate)
    df = np.full_like(estimate, record.errors.df)
    for output, by_equation in enumerate(quantity.gradient(eta)):
        own_variance, origin = quantity.own_error(output, eta, covariance)
        own_variance = own_variance + (by_equation * groups.of_variances).sum(axis=0) ** 2
        by_equation = by_equation * groups.slope
        own_variance = own_variance + groups.variance * by_equation.sum(axis=0) ** 2
        moved = z - origin - groups.of_columns
        form = partial(_quadratic_form, record, moved, 1 - groups.of_intercept, by_equation, quantity)
        variance[output] = own_variance + form(covariance.matrix)
        if covariance.unsupported is not None:
            variance[output, form(covariance.unsupported) > UNSUPPORTED_SHARE * variance[output]] = np.nan
        if "df" in record.errors.table and (record.groups or record.errors.kind in JACKKNIVES):
            df[output] = _effective_df(record.errors, covariance.matrix, form, own_variance)
    return estimate, np.maximum(variance, 0), np.minimum(df, groups.most_df)


def _effective_df(
    errors: Errors, matrix: Floats, form: Callable[[Floats], Floats], own_variance: Floats | float
) -> Floats:
    """Return the harmonic mean of the coefficients' degrees of freedom, weighted by their variances in each
    row's prediction."""
    variances = np.diag(matrix.reshape(len(errors.positions), len(errors.positions)).diagonal())
    each_df = np.nan_to_num(errors.table["df"], nan=errors.df)
    weight = own_variance + form(variances)
    over_df = own_variance / errors.df + form(variances / each_df)
    return np.divide(weight, over_df, out=np.full_like(weight, errors.df), where=over_df > 0)


def _quadratic_form(
    record: Record, z: Floats, ones: Floats | float, by_equation: Floats, quantity: Quantity, matrix: Floats
) -> Floats:
    """Return g′ matrix g for each row, where g is an output's gradient in the table's coefficients."""
    equations, predictors, columns = covariance_layout(record)
    by_predictor = by_equation if record.family.predictors > 1 else by_equation.sum(axis=0, keepdims=True)
    by_intercept: Floats = np.zeros((len(equations), len(z)))
    if quantity.has_intercepts:
        by_intercept = by_equation[equations] * ones
    variance = np.empty(len(z))
    step = 1 + INTERVAL_CELLS_AT_A_TIME // (len(equations) + len(columns) + 1)
    for start in range(0, len(z), step):
        part = slice(start, start + step)
        g = np.vstack([by_intercept[:, part], by_predictor[predictors, part] * z[part].T[columns]])
        variance[part] = np.einsum("ij,ij->j", matrix.reshape(len(g), len(g)) @ g, g)
    return variance
