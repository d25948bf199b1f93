"""A date in any spelling that is not ambiguous is read as days since 1970."""

import re
from collections import Counter
from contextlib import suppress
from datetime import date
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.data.cells import TextColumn, missing_among_numbers
from regspec.data.columns import ColumnType, alphabetical
from regspec.data.typed import days_of

# The latest of a column's two-digit years is taken to be no later than this.
_LAST_SHORT_YEAR = 2049

# English, Portuguese, Spanish, French and German. Any start of three letters or more stands for the name.
_MONTH_NAMES = (
    "january janeiro enero janvier, february fevereiro febrero fevrier, march marco marzo mars marz, "
    "april abril avril, maio mayo, june junho junio juin, july julho julio juillet, august agosto aout, "
    "september setembro septiembre septembre, october outubro octubre octobre oktober, "
    "november novembro noviembre novembre, december dezembro diciembre decembre dezember"
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES.split(","), 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_NAME = r"(?P<name>[^\W\d_]{3,10})\.?"
_GAP = r"(?: de |, |\. |[-/ .])?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = r"(?:(?:[T :]|, )(?P<time>\d\d?:\d\d[\d:.]* ?(?:[ap]m)?) ?(?:Z|UTC|GMT)?(?P<zone>[-+]\d\d[:\d]*)?)?"
_SPELLINGS = (
    r"(?P<year>[12]\d{3})(?P<gap>[-/.])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
    # With dots the day always comes first, and 1.2.10 is more likely a version.
    r"(?P<day>\d\d|\d(?=.*\d{4}))\. ?(?P<month>\d\d?)\. ?" + _YEAR,
    r"(?P<first>\d\d?)(?P<gap>[-/])(?P<next>\d\d?)(?P=gap)" + _YEAR,
    _DAY + _GAP + _NAME + _GAP + _YEAR,
    _NAME + _GAP + _DAY + r"(?:, ?|[-/ ])" + _YEAR,
    r"(?P<year>\d{4})[-/ ]" + _NAME + r"[-/ ]" + _DAY,
)
# A month stands for its first day. Its year has four digits, since Nov-22 may be a day in November.
_FULL_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_MONTH = r"(?P<month>0[1-9]|1[0-2])"
_MONTH_SPELLINGS = (
    _FULL_YEAR + r"[-/]" + _MONTH,
    _FULL_YEAR + r"m(?P<month>0?[1-9]|1[0-2])",
    _FULL_YEAR + r"[-/ ]" + _NAME,
    r"(?P<month>0?[1-9]|1[0-2])[-/]" + _FULL_YEAR,
    _NAME + _GAP + _FULL_YEAR,
)
_SEASON = re.compile(r"(?P<start>\d{4})[-/](?P<end>\d\d)")

DateParts = dict[str, str]


@cache
def _patterns() -> list[re.Pattern[str]]:
    days = [_WEEKDAY + spelling + _TIME for spelling in _SPELLINGS]
    return [re.compile(spelling, re.IGNORECASE) for spelling in (*days, *_MONTH_SPELLINGS)]


def date_parts(text: str) -> DateParts | None:
    """Return the parts of a text that is spelt like a date, whether or not there is such a day."""
    # Most labels fail this quick test.
    if not (6 <= len(text) <= 60 and (text[-1].isdigit() or text[0].isdigit() or ":" in text)):
        return None
    for pattern in _patterns():
        if match := pattern.fullmatch(text):
            parts = match.groupdict("")
            if "name" in parts:
                parts["month"] = str(_MONTHS.get(alphabetical(parts["name"])[0], ""))
            return None if parts.get("month") == "" else parts
    return None


def _iso(parts: DateParts, day_first: bool | None, first_year: int) -> str:
    if "first" not in parts:
        day = parts.get("day", "1")
        month = parts["month"]
    elif day_first:
        day = parts["first"]
        month = parts["next"]
    else:
        day = parts["next"]
        month = parts["first"]
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year = first_year + (year - first_year) % 100
    # pandas would take a month above 12 for the day.
    if int(month or 0) > 12:
        return ""
    return f"{year}-{month:0>2}-{day:0>2} {parts.get('time', '')}{parts.get('zone', '')}"


def _days(iso_dates: list[str]) -> Floats:
    return days_of(pd.to_datetime(iso_dates, errors="coerce", utc=True, format="mixed"))


@lru_cache(maxsize=256)
def day_of(text: str) -> float | None:
    """Return the days since 1970 of a date in a spec, or None if it is no date or could mean two."""
    if "-" in text:
        with suppress(ValueError):
            return float((date.fromisoformat(text) - date(1970, 1, 1)).days)
    parts = date_parts(text)
    if not parts or "first" in parts or len(parts["year"]) < 4:
        return None
    day = float(_days([_iso(parts, None, 0)])[0])
    return None if np.isnan(day) else day


def _is_season(text: str) -> bool:
    """A school year or a season, such as 2010-11, is spelt like a month."""
    match = _SEASON.fullmatch(text)
    return match is not None and (int(match["start"]) + 1) % 100 == int(match["end"])


def read_dates(column: TextColumn, like: ColumnType | None = None) -> tuple[Floats, ColumnType] | None:
    """Return the column as days, or None if it holds no dates. If `like` training's, it must hold dates."""
    texts = column.cells.levels
    dates = [date_parts(text) for text in texts]
    # The column has no dates, or nothing but seasons.
    if like is None and all(_is_season(text) for text, parts in zip(texts, dates, strict=True) if parts):
        return None
    present = np.array([not missing_among_numbers(text) for text in texts], dtype=bool)
    # Whether 01/02/2024 is in February is judged by the dates that can be read in only one way.
    pairs = {k: (int(p["first"]), int(p["next"])) for k, p in enumerate(dates) if p and "first" in p}
    votes = Counter(first > 12 for first, second in pairs.values() if max(first, second) > 12)
    day_first = max(votes, key=votes.__getitem__, default=like.day_first if like else None)
    first_year = like.first_year if like else _first_year({parts["year"] for parts in dates if parts})
    spelt = [_iso(parts, day_first, first_year) if parts else "" for parts in dates]
    days = _days(spelt)
    if like is None and 2 * np.isfinite(days).sum() <= present.sum():
        return None
    stray = np.isnan(days) & present
    if stray.any():
        holds = "held dates when the model was fitted" if like else "holds dates"
        raise column.fault(f"{holds}, but has {column.cite(int(stray.argmax()))}.")
    for level, (first, second) in pairs.items():
        if day_first is None and first != second:
            raise column.fault(
                f"has the date {column.cite(level)}, and nothing settles whether the day or the month comes "
                "first. Write the dates as year-month-day, such as 2024-01-31."
            )
    if like is None:
        level = int(present.argmax())
        day = np.datetime64(int(days[level] // 1), "D")
        column.remark(f"holds dates, read as days since 1970: {column.cite(level)} is {day}.")
    return column.cells.spread(days), ColumnType("date", day_first=day_first, first_year=first_year)


def _first_year(written: set[str]) -> int:
    """Return the start of the hundred years that centre on those which a column has written."""
    years = [int(year) for year in written if len(year) == 4]
    if years:
        earliest = min(years)
        latest = max(years)
    else:
        # Two-digit years lie on a circle, and take the shortest span if it is cut at its widest gap.
        short = sorted(map(int, written)) or [0]
        neighbours = pairwise([*short, short[0]])
        gap, before_gap = max(((later - year - 1) % 100, year) for year, later in neighbours)
        latest = _LAST_SHORT_YEAR - (_LAST_SHORT_YEAR - before_gap) % 100
        earliest = latest + gap - 99
    return earliest - (99 - (latest - earliest)) // 2


def first_year_of(days: Floats) -> int:
    """Return the start of the hundred years for true dates, which new data may give with two digits."""
    return min(_LAST_SHORT_YEAR - 99, 1970 + int(np.nanmin(days, initial=0) // 365.2425))
