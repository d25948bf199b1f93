"""A duration is a number with a unit of time. Text such as 26:30:00 is one, and is read as days."""

import re
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.data.cells import TextColumn, missing_among_numbers
from regspec.data.columns import AS_STORED, MILLISECONDS_IN
from regspec.errors import DataError, printable

# The seconds are required, since 1:10 may be a dilution. pandas and Python put the whole days in front.
_DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,9}) days?,? )?(?P<sign>[-+]?)"
    r"(?P<hours>\d{1,9}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d{1,9})?)"
)


class Durations(NamedTuple):
    """A column of durations is read in `unit`, which need not be the one that its file stores."""

    values: Floats
    unit: str = "days"
    stored_unit: str = "days"

    def converted(self, unit: str) -> Floats:
        """Return the values in another unit. Whole numbers stay whole, so that tied times stay tied."""
        if unit == self.unit:
            return self.values
        milliseconds = self.values * MILLISECONDS_IN[self.unit]
        whole = np.round(milliseconds)
        with np.errstate(invalid="ignore"):
            is_whole = np.isclose(milliseconds, whole, rtol=1e-14, atol=0)
        return np.where(is_whole, whole, milliseconds) / MILLISECONDS_IN[unit]

    def as_trained(self, name: str, trained_unit: str) -> Floats:
        """Return new rows in the unit of training, which must have had one."""
        if not trained_unit:
            raise DataError(
                f"Column {printable(name)} holds durations here, but plain numbers in the rows that the "
                "model is fitted to, so their unit is not known. Give it in the same form in both."
            )
        return self.converted(self.stored_unit if trained_unit == AS_STORED else trained_unit)


def duration_in_days(text: str) -> float | None:
    """Return the days that a text spells, or None if it is no duration."""
    match = _DURATION.fullmatch(text)
    if not match:
        return None
    seconds = 3_600 * int(match["hours"]) + 60 * int(match["minutes"]) + float(match["seconds"])
    if match["sign"] == "-":
        seconds = -seconds
    return (86_400 * int(match["days"] or 0) + seconds) / 86_400


def read_durations(column: TextColumn) -> Floats | None:
    """Return the column as days, or None if most of its texts are no durations."""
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
