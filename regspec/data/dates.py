"""Dates in any spelling that is not ambiguous, as days since 1970."""

import datetime
import re
from functools import cache

import numpy as np

from regspec.arrays import Floats
from regspec.data.cells import TextColumn, missing_among_numbers
from regspec.data.columns import ColumnType, alphabetical

_EPOCH = datetime.date(1970, 1, 1).toordinal()
# POSIX's rule for two digits: 69 is 1969, and 68 is 2068.
_FIRST_SHORT_YEAR = 1969

# English, Portuguese, Spanish, French and German. Any start of three letters or more stands for the name.
_MONTH_NAMES = (
    "january janeiro enero janvier januar",
    "february fevereiro febrero fevrier februar",
    "march marco marzo mars marz",
    "april abril avril",
    "may maio mayo mai",
    "june junho junio juin juni",
    "july julho julio juillet juli",
    "august agosto aout",
    "september setembro septiembre septembre",
    "october outubro octubre octobre oktober",
    "november novembro noviembre novembre",
    "december dezembro diciembre decembre dezember",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_NAME, _GAP = r"(?P<name>[^\W\d_]{3,10})\.?", r"(?: de |, |\. |[-/ .])?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:[T :]|, )(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:Z|UTC|GMT)?(?:(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_SPELLINGS = (
    r"(?P<year>[12]\d{3})(?P<gap>[-/.])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
    # With dots the day always comes first, and 1.2.10 is more likely a version.
    r"(?P<day>\d\d|\d(?=.*\d{4}))\. ?(?P<month>\d\d?)\. ?" + _YEAR,
    r"(?P<first>\d\d?)(?P<gap>[-/])(?P<next>\d\d?)(?P=gap)" + _YEAR,
    _DAY + _GAP + _NAME + _GAP + _YEAR,
    _NAME + _GAP + _DAY + r"(?:, ?|[-/ ])" + _YEAR,
    r"(?P<year>\d{4})[-/ ]" + _NAME + r"[-/ ]" + _DAY,
)

Parts = dict[str, str]


@cache
def _patterns() -> list[re.Pattern[str]]:
    return [re.compile(_WEEKDAY + spelling + _TIME, re.IGNORECASE) for spelling in _SPELLINGS]


def date_parts(text: str) -> Parts | None:
    """The parts of a text that is spelt like a date, whether or not there is such a day."""
    # Most labels fail this quick test.
    if not (6 <= len(text) <= 60 and (text[-1].isdigit() or ":" in text)):
        return None
    for pattern in _patterns():
        if match := pattern.fullmatch(text):
            parts = match.groupdict("")
            if "name" in parts:
                parts["month"] = str(_MONTHS.get(alphabetical(parts["name"])[0], ""))
            return None if parts.get("month") == "" else parts
    return None


def _days(parts: Parts, day_first: bool | None) -> float:
    """Days since 1970, or NaN if there is no such date. A time with a zone is taken to UTC."""
    if "first" in parts:
        day, month = (parts["first"], parts["next"]) if day_first else (parts["next"], parts["first"])
    else:
        day, month = parts["day"], parts["month"]
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year = _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100
    try:
        days = datetime.date(year, int(month), int(day)).toordinal() - _EPOCH
    except ValueError:
        return np.nan
    if not parts["hour"]:
        return days
    hour = int(parts["hour"])
    if hour > 24:
        return np.nan
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"].lower() == "pm" else 0)
    minutes = 60 * hour + int(parts["minute"]) + float(parts["second"] or 0) / 60
    if zone := parts["zone"]:
        minutes -= 60 * int(zone) + int(zone[0] + (parts["zone_minute"] or "0"))
    return days + minutes / (24 * 60)


def read_dates(column: TextColumn, like: ColumnType | None = None) -> tuple[Floats, ColumnType] | None:
    """The column as days, or None if it does not hold dates. Given training's type, it must hold dates."""
    texts = column.cells.levels
    dates = [date_parts(text) for text in texts]
    if like is None and not any(dates):
        return None
    present = np.array([not missing_among_numbers(text) for text in texts], dtype=bool)
    day_first = _day_first(dates, like)
    days = np.array([_days(parts, day_first) if parts else np.nan for parts in dates], dtype=float)
    if like is None and 2 * np.isfinite(days).sum() <= present.sum():
        return None
    stray = np.isnan(days) & present
    if stray.any():
        holds = "held dates when the model was fitted" if like else "holds dates"
        raise column.fault(f"{holds}, but has {column.cite(int(stray.argmax()))}.")
    for level, parts in enumerate(dates if day_first is None else ()):
        if parts and "first" in parts and int(parts["first"]) != int(parts["next"]):
            raise column.fault(
                f"has the date {column.cite(level)}, and nothing settles whether the day or the month comes "
                "first. Write the dates as year-month-day, such as 2024-01-31."
            )
    if like is None:
        level = int(present.argmax())
        day = np.datetime64(int(days[level] // 1), "D")
        column.remark(f"holds dates, read as days since 1970: {column.cite(level)} is {day}.")
    return column.cells.spread(days), ColumnType("date", day_first=day_first)


def _day_first(dates: list[Parts | None], like: ColumnType | None) -> bool | None:
    """Whether 01/02/2024 is in February, judged by the dates that can be read in only one way."""
    pairs = [(int(parts["first"]), int(parts["next"])) for parts in dates if parts and "first" in parts]
    day_first, month_first = sum(a > 12 for a, _ in pairs), sum(b > 12 for _, b in pairs)
    if day_first or month_first:
        return day_first >= month_first
    return like.day_first if like else None
