"""Any cell can be spelt as text, which is then trimmed and checked against the marks for a missing value."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regspec.data.columns import Labels, relabel
from regspec.errors import DataError, printable

MISSING_MARKS = frozenset({"", "NA", "N/A", "NaN", "NULL", "#N/A", ".", "?"})
# A label may well be "Na" or "-", so these count only among numbers and dates.
_MISSING_AMONG_NUMBERS = frozenset({mark.casefold() for mark in MISSING_MARKS} | {"-", "–", "—", "−", "<na>"})

# Full-width ASCII and no-break spaces look like the plain forms; zero-width marks look like nothing.
_LOOKALIKES = (
    {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
    | dict.fromkeys((0xA0, 0x2007, 0x2009, 0x202F, 0x3000), 0x20)
    | dict.fromkeys((0x200B, 0x200E, 0x200F, 0xFEFF))
)
_COULD_BE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def tidy(text: str) -> str:
    """Return the text trimmed, and in one Unicode form."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(_LOOKALIKES)).strip()


def loosely(name: str) -> str:
    """Return the name without regard to case or spaces."""
    return " ".join(tidy(name).casefold().split())


def missing_among_numbers(text: str) -> bool:
    return text.casefold() in _MISSING_AMONG_NUMBERS


def quoted(cell: str) -> str:
    """Return the cell, made short and safe enough for a message."""
    return f'"{printable(cell if len(cell) <= 60 else cell[:57] + "...")}"'


def spelt(value: Any) -> str:
    """Return a value from a sheet or a frame, as a text file would hold it."""
    if isinstance(value, str):
        return value
    if pd.isna(value) is True:
        return ""
    if isinstance(value, datetime.timedelta):
        value /= datetime.timedelta(days=1)
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text.removesuffix(".0" if isinstance(value, float | np.floating) else " 00:00:00")


def as_text(value: Any) -> str:
    text = tidy(spelt(value))
    # A further zero keeps a true number from being read as 1234.
    return text + "0" if isinstance(value, float) and _COULD_BE_THOUSANDS.fullmatch(text) else text


def texts_of(values: Iterable[Any]) -> list[str]:
    return list(map(as_text, values))


def distinct_texts(values: Any, marks: frozenset[str]) -> Labels:
    """Return an array as trimmed labels in order of appearance, with `marks` missing."""
    if str(values.dtype) == "null[pyarrow]":  # which pandas 2.2 cannot factorise
        return Labels(np.full(len(values), -1), ())
    # numpy would list times as nanoseconds.
    codes, distinct = pd.factorize(pd.Index(values) if values.dtype.kind in "mM" else values)
    found = distinct.tolist()
    if values.dtype == object and set(map(type, found)) != {str}:
        # Python holds True equal to 1, so values of mixed types are told apart by their texts.
        codes, distinct = pd.factorize(np.array(texts_of(values), object))
        found = distinct.tolist()
    texts = texts_of(found)
    if texts == found and marks.isdisjoint(texts):
        return Labels(codes, tuple(texts))
    return relabel(codes, [None if text in marks else text for text in texts])


@dataclass(frozen=True)
class Conventions:
    """These hold for all the cells of one source."""

    # The decimal mark, if the file settles it. A column's own spelling wins, unless the mark is `stated`.
    decimal: str = ""
    stated: bool = False
    # The user's own marks for a missing value.
    na: tuple[str, ...] = ()
    usual_na: bool = True
    # In a frame, unlike a file, someone chose to hold a column as text.
    typed: bool = False

    @property
    def marks(self) -> frozenset[str]:
        """These texts are missing even among labels."""
        return frozenset({"", *self.na, *(MISSING_MARKS if self.usual_na else ())})


@dataclass(frozen=True)
class TextColumn:
    """This is a column of text that has yet to be understood. Each distinct text is looked at once."""

    name: str
    cells: Labels
    conventions: Conventions
    place: Callable[[int], str]
    note: Callable[[str], None]

    def cite(self, level: int) -> str:
        """Return a text with the first place that has it, as in '"7 kg" at line 8'."""
        row = int(np.argmax(self.cells.codes == level))
        return f"{quoted(self.cells.levels[level])} at {self.place(row)}"

    def fault(self, complaint: str) -> DataError:
        return DataError(f"Column {printable(self.name)} {complaint}")

    def remark(self, remark: str) -> None:
        self.note(f"Column {printable(self.name)} {remark}")
