"""The columns of a file that declares their types become a table here, and `na=` is applied to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.data import labelled, typed
from regspec.data.cells import Conventions, as_text
from regspec.data.dates import day_of
from regspec.data.numbers import stated_missing
from regspec.data.options import FileOptions
from regspec.data.store import Store
from regspec.data.table import Declarations, File, Table

SECONDS_IN_A_DAY = 86_400
# Microseconds in 64 bits reach about 292,000 years each way.
_MOST_SECONDS = 9e12


@dataclass(frozen=True)
class DeclaredColumn:
    """A column as its file gives it. One that has a `fault` is an error only if a spec uses it."""

    name: str
    values: Any = None
    value_labels: Mapping[Any, str] = field(default_factory=dict)
    fault: str = ""  # completes the sentence "Column x ..."


def durations(name: str, seconds: Floats) -> DeclaredColumn:
    """Returns a column of durations, or its fault if one is infinite or out of range."""
    too_long = np.abs(seconds) > _MOST_SECONDS
    if too_long.any():
        row = int(too_long.argmax()) + 1
        return DeclaredColumn(name, fault=f"has a date or time that is infinite or out of range at row {row}")
    return DeclaredColumn(name, np.round(seconds * 1e6).astype("timedelta64[us]"))


def moments(name: str, seconds_since_1970: Floats) -> DeclaredColumn:
    """Returns a column of dates and times, or its fault if one is infinite or out of range."""
    elapsed = durations(name, seconds_since_1970)
    if elapsed.fault:
        return elapsed
    return DeclaredColumn(name, np.datetime64(0, "us") + elapsed.values)


def table_of(
    columns: Sequence[DeclaredColumn],
    n_rows: int,
    file: File | None,
    options: FileOptions,
    notes: Sequence[str] = (),
) -> Table:
    """Returns the columns as a table, in which whatever `na=` names is missing."""
    marks = tuple(mark for mark in options.na if mark is not None)
    arrays = []
    declarations = Declarations({}, {})
    for column in columns:
        if column.fault:
            declarations.faults[column.name] = column.fault
            arrays.append(np.full(n_rows, None, object))
            continue
        marked_codes = [as_text(code) for code, label in column.value_labels.items() if label in marks]
        arrays.append(_without(column.values, [*marks, *marked_codes]) if marks else column.values)
        if codebook := labelled.codebook_of(column.value_labels):
            declarations.codebooks[column.name] = codebook
    names = [column.name for column in columns]
    conventions = Conventions(na=marks, usual_na=False, typed=True)
    index = pd.RangeIndex(n_rows)
    return Table(names, Store(arrays), index, conventions, file, notes=notes, declarations=declarations)


def _without(values: Any, marks: list[str]) -> Any:
    """Returns the array with the marked values missing. A mark is a label, a number or a date."""
    numbers = stated_missing(marks, ".")
    if isinstance(values, pd.Categorical):
        marked_levels = [level for level in values.categories if as_text(level) in marks or level in numbers]
        return values.remove_categories(marked_levels)
    measurements = typed.measured(values)
    if measurements is None:
        marked = np.array([isinstance(value, str) and value.strip() in marks for value in values], bool)
    elif measurements.kind == "date":
        marked = np.isin(measurements.values, [day for day in map(day_of, marks) if day is not None])
    elif measurements.kind == "number":
        # A column in single precision holds -99.9 only roughly.
        with np.errstate(over="ignore"):
            fractions = np.array([number for number in numbers if number % 1], np.float32)
        marked = np.isin(measurements.values, [*numbers, *fractions.tolist()])
    else:
        return values
    if not marked.any():
        return values
    series = pd.Series(values, dtype=object if values.dtype.kind in "iu" else None).mask(marked)
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
