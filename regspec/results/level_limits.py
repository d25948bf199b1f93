"""Under absorb=, the error of a prediction includes that of its levels' effects."""

import numpy as np

from regspec import limits
from regspec.arrays import Floats
from regspec.errors import RegspecError
from regspec.responses.quantities import Quantity
from regspec.results.disclosure import LEAST_ROWS_FOR_MEANS
from regspec.results.new_rows import NewRows
from regspec.results.record import Record

# A prediction has no limits if more than this share of its variance rests on one cluster or time.
UNSUPPORTED_SHARE = 1e-8


def require_level_errors(record: Record) -> None:
    """Raise an error if the model has absorbed factors, and lacks the errors of their effects."""
    if record.absorbed and not (record.covariance and record.covariance.levels):
        raise RegspecError(
            "These limits need the errors of the absorbed levels' effects, which are worked out for up to "
            f"{limits.LEVELS_WITH_LIMITS:,} levels and not after imputation. A saved model lacks them "
            f"if a level has under {LEAST_ROWS_FOR_MEANS} rows, which they would reveal. For a prediction "
            "interval, add validate=cv."
        )


def with_level_errors(rows: NewRows, quantity: Quantity) -> tuple[Floats, Floats, Floats]:
    """Return the estimate on the working scale, its variance and its degrees of freedom, as 1 by rows.

    A row whose level has no estimate has none of them.
    """
    from scipy import sparse

    record = rows.record
    covariance = record.covariance
    assert covariance is not None and covariance.levels is not None and record.errors is not None
    errors = covariance.levels
    size = len(rows)
    z = (rows.columns(covariance.columns) - covariance.centre) / covariance.unit
    indicators = []
    known = np.ones(size, bool)
    first = 0
    for factor in record.absorbed:
        codes = factor.codes(rows.cells, record.spec["unseen"].name)
        known &= (codes >= 0) & errors.known[first + codes]
        cells = np.ones(size), (np.arange(size), np.maximum(codes, 0))
        indicators.append(sparse.csc_array(cells, (size, len(factor.levels))))
        first += len(factor.levels)
    levels = sparse.hstack(indicators, "csc")[:, errors.levels]
    fixed = sparse.csc_array(np.column_stack([np.ones(size), z]))
    x = sparse.hstack([fixed, levels], "csc")[:, errors.positions]

    eta = (x @ errors.estimates + record.blueprint.offset(rows.cells))[None]
    (slope,) = quantity.gradient(eta)
    own_variance, _ = quantity.own_error(0, eta, covariance)

    def form(matrix: Floats) -> Floats:
        return np.square(slope[0]) * (x * (x @ matrix)).sum(axis=1)

    variance = own_variance + form(errors.matrix)
    if errors.unsupported is not None:
        known &= form(errors.unsupported) <= UNSUPPORTED_SHARE * variance
    # As for any model, this is the harmonic mean of the coefficients' own, weighted by their variances.
    variances = errors.matrix.diagonal()
    squares = x * x
    with np.errstate(divide="ignore"):
        df = (squares @ variances) / (squares @ (variances / np.nan_to_num(errors.df, nan=record.errors.df)))
    return quantity.working(eta), np.where(known, np.maximum(variance, 0), np.nan)[None], df[None]
