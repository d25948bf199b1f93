"""`table()` gives coefficients at any level, per standard deviation, and beside unadjusted ones."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.inference.wald import LEVEL, wald_columns
from regspec.results import parameters, smooths
from regspec.results.record import Errors, Record

UNADJUSTED = "unadjusted"
# These figures are in the units of the coefficient.
_SCALED = ("estimate", "se", "lower", "upper")


class Estimates(NamedTuple):
    """Each of the figures, such as `estimate` or `se`, has a value for each position."""

    positions: Ints
    figures: Mapping[str, Floats]


def own_estimates(record: Record, positions: Ints, level: float = LEVEL) -> Estimates:
    """Return the model's own coefficients. They have errors if they are an average of models."""
    figures = {"estimate": record.parameters[positions]}
    if record.average:
        figures |= record.average.errors_at(positions, level)
    return Estimates(positions, figures)


def estimates_of(record: Record, level: float = LEVEL) -> Estimates:
    """Return the rows of the table. At any but the usual level, the limits are Wald's."""
    errors = record.errors
    if errors is None:
        return own_estimates(record, parameters.positions_of(record, record.used_columns), level)
    if level == LEVEL:
        return Estimates(errors.positions, errors.table)
    return Estimates(errors.positions, {**errors.table, **_wald_limits(errors, level)})


def _wald_limits(errors: Errors, level: float) -> dict[str, Floats]:
    table = errors.table
    df = table.get("df", np.full(len(errors.positions), errors.df))
    found = wald_columns(table["estimate"], table["se"], df, level)
    return {"lower": found["lower"], "upper": found["upper"]}


def frame_of(record: Record, estimates: Estimates, standardized: bool = False) -> pd.DataFrame:
    """Return the estimates by name, with their ratios. Standardised ones have no intercept."""
    positions = estimates.positions
    figures = dict(estimates.figures)
    columns = parameters.columns_at(record, positions)
    if standardized:
        slopes = columns >= 0
        positions = positions[slopes]
        steps = parameters.standard_steps(record, columns[slopes])
        figures = {name: values[slopes] for name, values in figures.items()}
        figures |= {name: figures[name] * steps for name in _SCALED if name in figures}
        figures["per"] = steps
    smooth_table = smooths.of_table(record)
    order = parameters.in_class_order(record, positions)
    if smooth_table:
        order = order[
            smooths.has_own_row(record, smooth_table, parameters.columns_at(record, positions[order]))
        ]
    shown = {name: values[order] for name, values in parameters.table(record, positions, figures).items()}
    names = parameters.names(record)[positions[order]]
    if smooth_table:
        return smooths.after_coefficients(record, shown, names, smooth_table)
    return pd.DataFrame(np.column_stack(list(shown.values())), names, list(shown))


def beside_unadjusted(table: pd.DataFrame, unadjusted: pd.DataFrame) -> pd.DataFrame:
    """Return the table with the figures of the unadjusted fits as further columns."""
    wanted = unadjusted.drop(columns=["statistic", "df", "fmi", "per", "edf"], errors="ignore")
    # The figures of a smooth's row are those of the whole model.
    if "edf" in unadjusted:
        wanted = wanted[unadjusted["edf"].isna()]
    wanted = wanted.add_prefix(f"{UNADJUSTED}_").rename(columns={f"{UNADJUSTED}_estimate": UNADJUSTED})
    return table.join(wanted)
