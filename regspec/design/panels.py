"""lag() and ave() read other rows, so they become columns of the table before any row is dropped."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.data.columns import Column, Labels
from regspec.data.table import Table
from regspec.design.bases import stateful_calls
from regspec.design.expressions import as_numbers, take
from regspec.design.formula import find_column
from regspec.design.inputs import Inputs, readings_of
from regspec.design.sources import Sources
from regspec.errors import DataError
from regspec.language.formulas import CONSTANTS, arguments, column_names
from regspec.language.spec import Spec
from regspec.language.syntax import Call, Expr, Name
from regspec.language.values import fault
from regspec.language.words.panels import reads_response


def panel_arguments(spec: Spec) -> list[Expr]:
    """Return the calculations that are lagged or averaged."""
    return [arguments(call)["x"] for call in spec.panel_calls]


def with_panel_columns(spec: Spec, table: Table, sources: Sources | None = None) -> Table:
    """Return the table with a column for each call. New rows are read as training's `sources` say."""
    for call in spec.panel_calls:
        if str(call) in table.names:
            continue
        # New rows need not have the makings of a term that the model dropped.
        if sources and not all(table.has(name.name) for name in _names_read(call, table)):
            continue
        table = table.with_columns({str(call): _stored(_column(call, table, sources))})
    return table


def panel_notes(spec: Spec) -> Iterator[str]:
    if not (spec["absorb"] or spec.has_random_effects):
        return
    for call in spec.panel_calls:
        if call in spec.predictors.walk() and reads_response(call, spec):
            yield (
                f"{call} is an earlier response. Beside an effect for each unit, its coefficient has a "
                "bias of the order of 1 over the number of periods. For a short panel see pgmm in R's plm."
            )


def _names_read(call: Call, table: Table) -> list[Name]:
    given = arguments(call)
    inner = [
        name for name in column_names(given["x"]) if name.name not in CONSTANTS or name.name in table.names
    ]
    return [*inner, *filter(None, (given["time"], given["unit"]))]


def _column(call: Call, table: Table, sources: Sources | None) -> Column:
    given = arguments(call)
    x = given["x"]
    if learnt := next(iter(stateful_calls(x)), None):
        raise fault(
            learnt, f"{learnt.function}() learns from the sample, so put it outside {call.function}()."
        )
    names = {name.name for name in _names_read(call, table) if find_column(table, name)}
    readings = readings_of([x], lambda name: name not in names)
    scope = Inputs.read(table, {}, readings, sources).scope({}, None if sources else np.ones(table.n_rows))
    values = scope.finite(x, excused=scope.lacking(x))
    units = np.zeros(table.n_rows, int)
    if given["unit"]:
        units = table.labels(find_column(table, given["unit"])).codes
    if call.function == "ave":
        return _unit_means(as_numbers(values, x), units)
    earlier = _earlier_rows(call, table, units)
    if not sources and (earlier < 0).all():
        raise DataError(
            call.place.explain(
                f"No row has an earlier one whose {given['time']} is just {given['k']} less. Give the "
                "step as k=, which for dates is in days, or number the periods."
            )
        )
    return take(_with_a_gap_last(values), earlier)


def _unit_means(values: Floats, units: Ints) -> Floats:
    means = pd.Series(values).groupby(units).transform("mean").to_numpy()
    return np.where(units < 0, np.nan, means)


def _earlier_rows(call: Call, table: Table, units: Ints) -> Ints:
    """Return for each row the one of its unit that is k earlier, or −1 if there is none."""
    given = arguments(call)
    times = as_numbers(table.column(find_column(table, given["time"])), given["time"])
    placed = np.flatnonzero((units >= 0) & ~np.isnan(times))
    places = pd.MultiIndex.from_arrays([units[placed], times[placed]])
    if places.has_duplicates:
        where = table.place(int(placed[np.argmax(places.duplicated())]))
        message = f"{given['time']} repeats at {where}. Name the unit too, as in lag(x, year, id)."
        if given["unit"]:
            message = f"One {given['unit']} has the same {given['time']} twice, the second time at {where}."
        raise DataError(call.place.explain(message))
    found = places.get_indexer(pd.MultiIndex.from_arrays([units, times - given["k"]]))
    return np.append(placed, -1)[found]


def _with_a_gap_last(column: Column) -> Column:
    if isinstance(column, Labels):
        return Labels(np.append(column.codes, -1), column.levels, column.ordered, column.boolean)
    return np.append(column, np.nan)


def _stored(column: Column) -> Any:
    """Return the column as an array that a table reads back the same."""
    if not isinstance(column, Labels):
        return column
    if column.boolean:
        return pd.arrays.BooleanArray(column.codes == 1, column.codes < 0)
    return pd.Categorical.from_codes(column.codes, pd.Index(column.levels), column.ordered)
