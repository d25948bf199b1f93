"""Text such as 26:30:00 is a duration, and is read as a number of days."""

import re

import numpy as np

from regspec.arrays import Floats
from regspec.data.cells import TextColumn, missing_among_numbers

# The seconds are required, since 1:10 may be a dilution. pandas and Python put the whole days in front.
_DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,9}) days?,? )?(?P<sign>[-+]?)"
    r"(?P<hours>\d{1,9}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d{1,9})?)"
)


def duration_in_days(text: str) -> float | None:
    """Returns the days that a text spells, or None if it is no duration."""
    match = _DURATION.fullmatch(text)
    if not match:
        return None
    seconds = 3_600 * int(match["hours"]) + 60 * int(match["minutes"]) + float(match["seconds"])
    if match["sign"] == "-":
        seconds = -seconds
    return (86_400 * int(match["days"] or 0) + seconds) / 86_400


def read_durations(column: TextColumn) -> Floats | None:
    """Returns the column as days, or None if most of its texts are no durations."""
    texts = column.cells.levels
    if not any(":" in text for text in texts):
        return None
    days = np.array([duration_in_days(text) for text in texts], float)
    present = np.array([not missing_among_numbers(text) for text in texts])
    if 2 * np.isfinite(days).sum() <= present.sum():
        return None
    stray = present & np.isnan(days)
    if stray.any():
        raise column.fault(f"holds durations, but has {column.cite(int(stray.argmax()))}.")
    column.remark("holds durations, read as days.")
    return column.cells.spread(days)
