"""A data frame in an .rds or .rda file becomes a table, and each column means what its class says."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.data.archives import most_unpacked
from regspec.data.columns import relabel
from regspec.data.declared import SECONDS_IN_A_DAY, DeclaredColumn, moments, table_of
from regspec.data.display_formats import start_of_month
from regspec.data.options import FileOptions
from regspec.data.r_objects import NA_INTEGER, TOO_LONG, RObject, RType, parse
from regspec.data.table import File, Table

_VECTORS = {RType.LOGICAL, RType.INTEGER, RType.DOUBLE, RType.COMPLEX, RType.CHARACTER}
_DIFFTIME_UNITS = {"secs": "seconds", "mins": "minutes", "hours": "hours", "days": "days", "weeks": "weeks"}
# lubridate takes a year to be 365.25 days, and a month to be a twelfth of that.
_PERIOD_SECONDS = {"minute": 60, "hour": 3_600, "day": 86_400, "month": 2_629_800, "year": 31_557_600}
_NOT_ONE_VALUE = "must hold one number or label in each row"
# An object that lacks the parts of its type, or has them in another form, raises one of these.
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


class _Unreadable(ValueError):
    """One column cannot be read. The message completes the sentence "Column x ..."."""


class _Frame(NamedTuple):
    """A data frame's columns have not been interpreted yet."""

    columns: list[tuple[str, RObject]]
    n_rows: int


def read(content: bytes, file: File, options: FileOptions) -> Table:
    """Return the file's one data frame, or the one that `sheet=` names."""
    most_bytes = most_unpacked(len(file.content))
    try:
        frames = _frames_in(parse(content, options.encoding, most_bytes))
    except _DAMAGE:
        raise ValueError("it is damaged, or was not written by R") from None
    frame, n_rows = options.chosen(frames, "data frame")
    if n_rows * len(frame) > max(len(content), most_bytes // 8):
        raise ValueError(f"it unpacks to more than {most_bytes:,} bytes, the limit for its size")
    columns = []
    for name, vector in frame:
        try:
            columns += _columns(name, _expanded(vector), n_rows)
        except _Unreadable as fault:
            columns.append(DeclaredColumn(name, fault=str(fault)))
        except _DAMAGE:
            columns.append(DeclaredColumn(name, fault="does not have the parts that its class in R needs"))
    return table_of(columns, n_rows, file, options)


def _frames_in(found: RObject) -> list[tuple[str, _Frame]]:
    """Return the data frames of a workspace or a list by name, or else the object itself if it is one."""
    if found.type == RType.ALTREP and found.value[0] == "wrap_list":
        found = _expanded(found)
    if found.type == RType.PAIRLIST:
        objects = found.value
    elif found.type == RType.LIST and not _is_frame(found):
        objects = _named_items(found)
    else:
        objects = [("", found)]
    frames = [(str(name), _expanded(value)) for name, value in objects if _is_frame(value)]
    return [(name, _Frame(_named_items(frame), _row_count(frame))) for name, frame in frames]


def _is_frame(found: RObject) -> bool:
    return found.type in (RType.LIST, RType.ALTREP) and "data.frame" in _attribute(found, "class")


def _attribute(found: RObject, name: str) -> list[Any]:
    """Return the attribute's elements, of which there are none if it is absent."""
    value = _expanded(found.attributes[name]).value if name in found.attributes else None
    if value is None:
        return []
    return value.tolist() if isinstance(value, np.ndarray) else list(value)


def _names(found: RObject) -> list[str]:
    names = _attribute(found, "names") or [None] * len(found.value)
    return [name.decode(errors="replace") if isinstance(name, bytes) else name or "" for name in names]


def _named_items(found: RObject) -> list[tuple[str, RObject]]:
    return list(zip(_names(found), found.value, strict=True))


def _row_count(frame: RObject) -> int:
    """R stores the row names 1 to n as NA and n, with either sign."""
    row_names = _attribute(frame, "row.names")
    if len(row_names) == 2 and row_names[0] == NA_INTEGER:
        return abs(int(row_names[1]))
    return len(row_names)


def _expanded(found: RObject) -> RObject:
    """Return the ordinary vector that one of R's compact forms stands for."""
    if found.type != RType.ALTREP:
        return found
    form, state = found.value
    if form == TOO_LONG:
        raise _Unreadable("unpacks to more than the limit for the size of its file")
    if form in ("compact_intseq", "compact_realseq"):
        length, start, step = state.value
        sequence = start + step * np.arange(int(length))
        if form == "compact_intseq":
            return RObject(RType.INTEGER, sequence.astype(np.int64), found.attributes)
        return RObject(RType.DOUBLE, sequence, found.attributes)
    if form == "deferred_string":
        (_, numbers), (_, penalty) = state.value
        codes, distinct = pd.factorize(_numbers(_expanded(numbers)))
        texts = [*(_as_character(number, penalty.value[0]) for number in distinct.tolist()), None]
        return RObject(RType.CHARACTER, [texts[code] for code in codes.tolist()], found.attributes)
    if form.startswith("wrap_"):
        wrapped = _expanded(state.value[0] if state.type == RType.LIST else state.value[0][1])
        return RObject(wrapped.type, wrapped.value, found.attributes)
    raise _Unreadable(f"is stored in a form that only an R package can read ({form})")


def _as_character(number: float, scientific_penalty: int) -> str:
    """R writes 15 significant digits, in the shorter of fixed and scientific notation."""
    rounded = float(f"{number:.15g}")
    fixed = np.format_float_positional(rounded, trim="-")
    scientific = np.format_float_scientific(rounded, trim="-")
    text = scientific if len(fixed) > len(scientific) + scientific_penalty else fixed
    return text.replace("inf", "Inf")


def _numbers(vector: RObject) -> Floats:
    if vector.type == RType.DOUBLE:
        # R's NA is a signalling NaN, of which arithmetic would warn.
        return np.where(np.isnan(vector.value), np.nan, vector.value)
    return np.where(vector.value == NA_INTEGER, np.nan, vector.value.astype(float))


def _texts(strings: list[Any]) -> list[Any]:
    if bytes in set(map(type, strings)):
        raise _Unreadable("has text in an unknown encoding. Name it with data = table(..., encoding=...)")
    return strings


def _columns(name: str, vector: RObject, n_rows: int) -> list[DeclaredColumn]:
    """A matrix of several columns gives x.1, x.2 and so on. That of `scale(x)` keeps its name."""
    classes = _attribute(vector, "class")
    if "POSIXlt" in classes:
        column = moments(name, _broken_down_seconds(vector))
    elif vector.type in _VECTORS:
        column = _time_column(name, vector, classes) or _other_column(name, vector, classes)
    else:
        raise _Unreadable(_NOT_ONE_VALUE)
    if column.fault or len(column.values) == n_rows:
        return [column]
    shape = _attribute(vector, "dim")
    if len(shape) != 2 or shape[0] != n_rows or shape[0] * shape[1] != len(column.values):
        raise _Unreadable(_NOT_ONE_VALUE)
    return [
        replace(column, name=f"{name}.{number + 1}", values=column.values[number * n_rows :][:n_rows])
        for number in range(shape[1])
    ]


def _time_column(name: str, vector: RObject, classes: list[str]) -> DeclaredColumn | None:
    """Return the dates or durations of base R, lubridate, hms, data.table, zoo and chron, and else None.

    A duration is the number that R's `as.numeric` gives, so that a slope or a horizon means the same here.
    """
    if "Date" in classes or "dates" in classes:
        return moments(name, _numbers(vector) * SECONDS_IN_A_DAY)
    if "POSIXct" in classes:
        return moments(name, _numbers(vector))
    if "yearmon" in classes or "yearqtr" in classes:
        return moments(name, start_of_month(np.round(12 * (_numbers(vector) - 1970))))
    if "difftime" in classes:
        return DeclaredColumn(
            name, _numbers(vector), time_unit=_DIFFTIME_UNITS[_attribute(vector, "units")[0]]
        )
    if "times" in classes:
        return DeclaredColumn(name, _numbers(vector), time_unit="days")
    if "Period" in classes:
        seconds = _numbers(vector)
        for slot, length in _PERIOD_SECONDS.items():
            seconds = seconds + length * _numbers(_expanded(vector.attributes[slot]))
        return DeclaredColumn(name, seconds, time_unit="seconds")
    if not {"Duration", "Interval", "ITime"}.isdisjoint(classes):
        return DeclaredColumn(name, _numbers(vector), time_unit="seconds")
    return None


def _broken_down_seconds(vector: RObject) -> Floats:
    """Return a POSIXlt in seconds since 1970. With no zone named, its clock is taken for UTC."""
    fields = dict(_named_items(vector))

    def field(name: str) -> Floats:
        return _numbers(_expanded(fields[name]))

    days = start_of_month(12 * (field("year") - 70) + field("mon")) + (field("mday") - 1) * SECONDS_IN_A_DAY
    clock = days + 3_600 * field("hour") + 60 * field("min") + field("sec")
    zone = next(iter(_attribute(vector, "tzone")), "")
    if zone in ("", "UTC", "GMT"):
        return clock
    summer = np.broadcast_to(field("isdst") > 0, clock.shape)
    local = pd.DatetimeIndex(np.floor(clock).astype("datetime64[s]"))
    utc = local.tz_localize(zone, ambiguous=summer, nonexistent="shift_forward").tz_convert(None)
    return clock + (utc - local).total_seconds().to_numpy()


def _other_column(name: str, vector: RObject, classes: list[str]) -> DeclaredColumn:
    if "factor" in classes:
        levels = ["<NA>" if level is None else str(level) for level in _texts(_attribute(vector, "levels"))]
        labels = relabel(np.where(vector.value == NA_INTEGER, -1, vector.value - 1), levels)
        factor = pd.Categorical.from_codes(labels.codes, pd.Index(labels.levels), "ordered" in classes)
        return DeclaredColumn(name, factor)
    if "integer64" in classes:
        integers = vector.value.view(np.int64)
        return DeclaredColumn(name, pd.arrays.IntegerArray(integers, integers == -(2**63)))
    if vector.type == RType.LOGICAL:
        return DeclaredColumn(name, pd.arrays.BooleanArray(vector.value != 0, vector.value == NA_INTEGER))
    if vector.type == RType.COMPLEX:
        return DeclaredColumn(name, vector.value)
    return _labelled_column(name, vector)


def _labelled_column(name: str, vector: RObject) -> DeclaredColumn:
    """Return numbers or text, with the value labels and the missing values that haven has given them."""
    values = _elements(vector)
    missing = pd.Series(values).isin(_attribute(vector, "na_values")).to_numpy()
    if bounds := _attribute(vector, "na_range"):
        missing = missing | pd.Series(values).between(*bounds).to_numpy()
    value_labels = {}
    if "labels" in vector.attributes:
        codes = _expanded(vector.attributes["labels"])
        if codes.type in _VECTORS and "names" in codes.attributes:
            value_labels = dict(zip(_elements(codes).tolist(), _names(codes), strict=True))
    return DeclaredColumn(name, np.where(missing, np.nan, values), value_labels)


def _elements(vector: RObject) -> Any:
    return np.array(_texts(vector.value), object) if vector.type == RType.CHARACTER else _numbers(vector)
