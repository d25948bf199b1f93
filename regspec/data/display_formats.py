"""Stata, SPSS and SAS store dates and durations as plain numbers, and a display format says which they are.

The kind of the format decides, whatever its width, separators or order of day and month.
"""

import re

import numpy as np

from regspec.arrays import Floats
from regspec.data.declared import SECONDS_IN_A_DAY, DeclaredColumn, durations, moments

# Stata and SAS count from 1 January 1960, and SPSS from 14 October 1582.
_SECONDS_FROM_1960 = 3_653 * SECONDS_IN_A_DAY
_SECONDS_FROM_1582 = 141_428 * SECONDS_IN_A_DAY
_SECONDS_IN_A_YEAR = 366 * SECONDS_IN_A_DAY

_SPSS_MOMENT = re.compile(r"[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR")
_SPSS_DURATION = re.compile(r"[DM]?TIME")

_SAS_DATE = re.compile(
    r"DATE|DAY|DOWNAME|JULDAY|JULIAN|PDJUL[GI]|MONNAME|MONTH|MONYY|QTRR?|YEAR|YYMON"
    r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYQZ|(WEEK|WORD)DAT[EX]|WEEKDAY|(YY)?WEEK[UVW]"
    r"|(B|E|IS)8601DA|NLDATE[A-Z]*|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|H(EB)?DATE|MINGUO|NENGO"
)
_SAS_MOMENT = re.compile(
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|WEEKV|YEAR|YYQC)"
    r"|(B|E|IS)8601(D[NTXZ]|LX)|NLDATM[A-Z]*|[A-Z]{3}DFDT"
)
_SAS_DURATION = re.compile(r"TIME|HHMM|HOUR|MMSS|(B|E|IS)8601(T[MXZ]|LZ)")
_SAS_CLOCK = re.compile(r"TOD|TIMEAMPM|NLTIM(E|AP)")

# %td is the newer spelling of %d. Years (%ty), business days (%tb) and %tg are numbers as they stand.
_STATA = re.compile(r"%-?(?:t(?P<unit>[cCdwmqh])|d)(?P<details>.*)")
_STATA_CLOCK = re.compile(r"(?:[Hh][Hh]|MM|mm|SS|ss|\.s+|[ap]\.?m\.?|[AP]\.?M\.?|!.|[-.,:_/\\+ ])+")
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}
# A leap second came just before each of these months. Stata's %tC counts them.
_LEAP_MONTHS = (
    "1972-07 1973-01 1974-01 1975-01 1976-01 1977-01 1978-01 1979-01 1980-01 1981-07 1982-07 1983-07 1985-07 "
    "1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01 2006-01 2009-01 2012-07 2015-07 "
    "2017-01"
)


def spss_time(name: str, values: Floats, format: str) -> DeclaredColumn | None:
    """Return the column as dates or durations, or None if its format shows a plain number."""
    family = _without_width(format)
    if _SPSS_MOMENT.fullmatch(family):
        return moments(name, values - _SECONDS_FROM_1582)
    if _SPSS_DURATION.fullmatch(family):
        return durations(name, values)
    return None


def sas_time(name: str, values: Floats, format: str) -> DeclaredColumn | None:
    """Return the column as dates or durations, or None if its format shows a plain number."""
    family = _without_width(format)
    if _SAS_DATE.fullmatch(family):
        return moments(name, values * SECONDS_IN_A_DAY - _SECONDS_FROM_1960)
    if _SAS_MOMENT.fullmatch(family):
        return moments(name, values - _SECONDS_FROM_1960)
    if _SAS_DURATION.fullmatch(family):
        return durations(name, values)
    if _SAS_CLOCK.fullmatch(family):
        return _shown_as_a_clock(name, values, "seconds")
    return None


def stata_time(name: str, values: Floats, format: str) -> DeclaredColumn | None:
    """Return the column as dates or durations, or None if its format shows a plain number."""
    match = _STATA.fullmatch(format)
    if not match:
        return None
    unit = match["unit"] or "d"
    if unit == "d":
        return moments(name, values * SECONDS_IN_A_DAY - _SECONDS_FROM_1960)
    if unit == "w":
        # Each of Stata's years has 52 weeks, and the first starts on 1 January.
        years, weeks = np.divmod(np.floor(values), 52)
        return moments(name, start_of_month(12 * (years - 10)) + weeks * 7 * SECONDS_IN_A_DAY)
    if unit in _STATA_MONTHS:
        return moments(name, start_of_month(np.floor(values) * _STATA_MONTHS[unit] - 120))
    seconds = np.asarray(values / 1000, float)
    if unit == "C":
        seconds = _without_leap_seconds(seconds)
    if _STATA_CLOCK.fullmatch(match["details"]):
        return _shown_as_a_clock(name, seconds, "milliseconds")
    return moments(name, seconds - _SECONDS_FROM_1960)


def start_of_month(months_since_1970: Floats) -> Floats:
    """Return the first moment of each month, in seconds since 1970."""
    months = months_since_1970.clip(-1e9, 1e9).astype("timedelta64[M]")
    return (np.datetime64(0, "M") + months - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _without_width(format: str) -> str:
    return format.upper().rstrip("0123456789.")


def _shown_as_a_clock(name: str, seconds: Floats, stored_unit: str) -> DeclaredColumn:
    """These formats show the time of a full date as well as a bare time, which is under a year."""
    if (np.abs(seconds) > _SECONDS_IN_A_YEAR).any():
        return moments(name, seconds - _SECONDS_FROM_1960)
    return durations(name, seconds, stored_unit)


def _without_leap_seconds(seconds: Floats) -> Floats:
    midnights = np.array(_LEAP_MONTHS.split(), "datetime64[s]").astype(float) + _SECONDS_FROM_1960
    leap_seconds = midnights + np.arange(len(midnights))
    return seconds - np.searchsorted(leap_seconds, seconds, side="right")
