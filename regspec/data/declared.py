"""The columns of a file that declares their types become a table here, and `na=` is applied to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Floats
from regspec.data import labelled, typed
from regspec.data.cells import Conventions, as_text
from regspec.data.dates import day_of
from regspec.data.durations import Durations, duration_in_days
from regspec.data.numbers import stated_missing
from regspec.data.options import FileOptions
from regspec.data.store import Store
from regspec.data.table import Declarations, File, Table

SECONDS_IN_A_DAY = 86_400
# Microseconds in 64 bits reach about 292,000 years each way.
_MOST_SECONDS = 9e12


@dataclass(frozen=True)
class DeclaredColumn:
    """This holds a column as its file gives it. One that has a `fault` is an error only if a spec uses it."""

    name: str
    values: Any = None
    value_labels: Mapping[Any, str] = field(default_factory=dict)
    fault: str = ""  # completes the sentence "Column x ..."
    # The file stores durations in this unit. They are read in it if `values` are numbers, and else as days.
    time_unit: str = ""
    notes: Sequence[str] = ()


def durations(name: str, seconds: Floats, stored_unit: str = "seconds") -> DeclaredColumn:
    """Return a column of durations, or its fault if one is infinite or out of range."""
    too_long = np.abs(seconds) > _MOST_SECONDS
    if too_long.any():
        row = int(too_long.argmax()) + 1
        return DeclaredColumn(name, fault=f"has a date or time that is infinite or out of range at row {row}")
    return DeclaredColumn(name, np.round(seconds * 1e6).astype("timedelta64[us]"), time_unit=stored_unit)


def moments(name: str, seconds_since_1970: Floats) -> DeclaredColumn:
    """Return a column of dates and times, or its fault if one is infinite or out of range."""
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
    """Return the columns as a table, in which whatever `na=` names is missing."""
    marks = tuple(mark for mark in options.na if mark is not None)
    arrays = []
    declarations = Declarations({}, {}, {})
    for column in columns:
        if column.fault:
            declarations.faults[column.name] = column.fault
            arrays.append(np.full(n_rows, None, object))
            continue
        marked_codes = [as_text(code) for code, label in column.value_labels.items() if label in marks]
        arrays.append(_without(column, [*marks, *marked_codes]) if marks else column.values)
        if column.time_unit:
            declarations.time_units[column.name] = column.time_unit
        if codebook := labelled.codebook_of(column.value_labels):
            declarations.codebooks[column.name] = codebook
    notes = [*notes, *(note for column in columns for note in column.notes)]
    names = [column.name for column in columns]
    conventions = Conventions(na=marks, usual_na=False, typed=True)
    index = pd.RangeIndex(n_rows)
    return Table(names, Store(arrays), index, conventions, file, notes=notes, declarations=declarations)


def _without(column: DeclaredColumn, marks: list[str]) -> Any:
    """Return the values with the marked ones missing. A mark is a label, a number, a date or a duration."""
    values = column.values
    numbers = stated_missing(marks, ".")
    if isinstance(values, pd.Categorical):
        marked_levels = [level for level in values.categories if as_text(level) in marks or level in numbers]
        return values.remove_categories(marked_levels)
    measurements = typed.measured(values)
    if measurements is None:
        marked = np.array([isinstance(value, str) and value.strip() in marks for value in values], bool)
    elif measurements.kind == "date":
        marked = np.isin(measurements.values, [day for day in map(day_of, marks) if day is not None])
    elif measurements.kind == "duration":
        durations = Durations(measurements.values)
        marked = _marked_durations(durations, column.time_unit or "days", marks)
    elif column.time_unit:
        marked = _marked_durations(Durations(measurements.values, column.time_unit), column.time_unit, marks)
    else:
        # A column in single precision holds -99.9 only roughly.
        with np.errstate(over="ignore"):
            fractions = np.array([number for number in numbers if number % 1], np.float32)
        marked = np.isin(measurements.values, [*numbers, *fractions.tolist()])
    if not marked.any():
        return values
    series = pd.Series(values, dtype=object if values.dtype.kind in "iu" else None).mask(marked)
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def _marked_durations(durations: Durations, stored_unit: str, marks: list[str]) -> Bools:
    """A mark is a number as the file stores it, such as -99, or a time, such as 99:00:00."""
    days = np.array([days for days in map(duration_in_days, marks) if days is not None])
    marked_times = Durations(days).converted(stored_unit)
    return np.isin(durations.converted(stored_unit), [*stated_missing(marks, "."), *marked_times])
