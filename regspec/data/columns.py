"""Once it has been understood, a column is numbers or labels, and has a type that can be saved."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regspec.arrays import Floats, Ints
from regspec.runtime.caching import cached_property

BOOLEAN_LEVELS = ("False", "True")
# A shorter column is not worth a test of whether it holds serial numbers.
MANY_CELLS = 10_000

# These are the units that a duration may have.
MILLISECONDS_IN = {
    "milliseconds": 1,
    "seconds": 1_000,
    "minutes": 60_000,
    "hours": 3_600_000,
    "days": 86_400_000,
    "weeks": 604_800_000,
}
# A model that does not know whether its numbers were durations reads new ones in the unit that stores them.
AS_STORED = "as stored"


@dataclass(frozen=True)
class Codebook:
    """A Stata, SPSS or haven column may give its codes labels. Codes are text here, and labels distinct."""

    labels: Mapping[str, str]

    def __hash__(self) -> int:
        return hash(frozenset(self.labels.items()))

    @cached_property
    def codes(self) -> dict[str, str]:
        """Each label has one code."""
        return {label: code for code, label in self.labels.items()}

    @cached_property
    def numeric(self) -> bool:
        """SPSS and haven also allow text for codes."""
        return all(number_spelt(code) is not None for code in self.labels)

    def level(self, code: str) -> str:
        """Return the code's label. A code without one names itself, unless that is another code's label."""
        if code in self.labels:
            return self.labels[code]
        return f"code {code}" if code in self.codes else code

    def number(self, level: str) -> float | None:
        """Return the number that a level stands for, if it has one."""
        return number_spelt(self.codes.get(level, level.removeprefix("code ")))


@dataclass(frozen=True)
class Labels:
    """In a column of labels, `codes` index `levels`, and -1 is missing."""

    codes: Ints
    levels: tuple[str, ...]
    ordered: bool = False
    boolean: bool = False
    codebook: Codebook | None = None

    @property
    def has_numbers(self) -> bool:
        """Arithmetic can use booleans, and the codes of a labelled column."""
        return self.boolean or (self.codebook is not None and self.codebook.numeric)

    def numbers(self) -> Floats:
        """Return each row's code or, for booleans, 0 or 1. The column must have numbers."""
        if self.codebook is None:
            return np.where(self.codes < 0, np.nan, self.codes)
        return self.spread(np.array([self.codebook.number(level) for level in self.levels], float))

    def marks(self) -> tuple[str, ...]:
        """Return the levels as marks for splitting rows, which are the codes if those are 0 and 1."""
        if self.codebook is None or not self.codebook.labels.keys() <= {"0", "1"}:
            return self.levels
        return tuple(self.codebook.codes.get(level, level) for level in self.levels)

    def level_named(self, text: str) -> str:
        """Return the level that a spec means by a label or, in a labelled column, by its code."""
        if self.codebook is None or text in self.levels:
            return text
        return self.codebook.labels.get(text, text)

    @staticmethod
    def of(array: NDArray[Any]) -> "Labels":
        """Return numbers (NaN is missing), booleans or strings as labels in their natural order."""
        if array.dtype.kind == "b":
            return Labels(array.astype(np.intp), BOOLEAN_LEVELS, boolean=True)
        if (serial := _serial_numbers(array)) is not None:
            return serial
        is_number = array.dtype.kind in "fiu"
        codes, distinct = pd.factorize(array, sort=is_number)
        if is_number:
            return relabel(codes, [number_label(value) for value in distinct])
        texts = [str(value) for value in distinct]
        return relabel(codes, texts, sorted(texts, key=alphabetical))

    def counts(self) -> Ints:
        """Return how many rows have each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def used(self) -> "Labels":
        """Return the column without the levels that no row has."""
        return relabel(self.codes, [self.levels[k] if n else None for k, n in enumerate(self.counts())])

    def spread(self, values: Floats) -> Floats:
        """Take one value for each level, and return one for each row."""
        return np.append(values, np.nan)[self.codes]


# NaN is missing, and a date is a number of days since 1970.
Column: TypeAlias = Floats | Labels


def _serial_numbers(array: NDArray[Any]) -> Labels | None:
    """Return as labels whole numbers that span no more than their count, which need no hashing or sorting.

    For any other array it returns None.
    """
    if array.dtype.kind not in "fi" or len(array) < MANY_CELLS:
        return None
    least = array.min()
    most = array.max()
    # Single precision is spelt by its shortest text, which beyond this need not be the number itself.
    limit = 2**53 if array.itemsize == 8 else 10**6
    if not (-limit < least <= most < limit and int(most) - int(least) < len(array)):
        return None
    numbers = array.astype(np.intp)
    if array.dtype.kind == "f" and (numbers != array).any():
        return None
    numbers -= int(least)
    present = np.bincount(numbers) > 0
    codes = numbers if present.all() else (np.cumsum(present) - 1)[numbers]
    return Labels(codes, tuple(map(str, (np.flatnonzero(present) + int(least)).tolist())))


def relabel(codes: Ints, texts: Sequence[str | None], first: Sequence[str] = ()) -> Labels:
    """Rows with code k get the label `texts[k]`; None is missing. The levels start with `first`."""
    levels = tuple([text for text in dict.fromkeys([*first, *texts]) if text is not None])
    code_of: dict[str | None, int] = dict(zip(levels, range(len(levels)), strict=True))
    code_of[None] = -1
    new_codes = np.fromiter(map(code_of.__getitem__, [*texts, None]), np.intp)
    return Labels(new_codes[codes], levels)


def number_label(value: Any) -> str:
    """Spell a number as R labels it: 1, not 1.0. Whole numbers may be identifiers, and keep every digit."""
    if isinstance(value, int | np.integer):
        return str(value)
    # By way of its shortest text, so that single precision gives 0.1 and not 0.100000001490116.
    number = float(str(value))
    if number.is_integer() and abs(number) <= 2**53:
        return str(int(number))
    return f"{number:.15g}".replace("inf", "Inf")


def number_spelt(text: str) -> float | None:
    """Return the finite number that a code spells, or None."""
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def alphabetical(label: str) -> tuple[str, str]:
    """Return a sort key without regard to case or accents. As in R, lower case wins a tie."""
    letters = label
    if not label.isascii():
        letters = "".join(c for c in unicodedata.normalize("NFKD", label) if not unicodedata.combining(c))
    return letters.casefold(), label.swapcase()


@dataclass(frozen=True)
class ColumnType:
    """This records how a column was understood in training, so that new data can be read the same way."""

    kind: Literal["number", "date", "label", "boolean"]
    # The currency sign, % or unit on every number.
    unit: str = ""
    # These settle what a few new rows cannot: 1.234 and 01/02/2024.
    decimal: str = "."
    thousands: str = ""
    day_first: bool | None = None
    # Two-digit years fall in the hundred years from this one.
    first_year: int = 1969
    codebook: Codebook | None = None
    # Only durations have one. It is a key of MILLISECONDS_IN, or else AS_STORED.
    time_unit: str = ""

    def to_json(self) -> dict[str, Any]:
        """Return the kind, and whatever differs from the defaults."""
        usual = vars(ColumnType(self.kind))
        saved = {key: value for key, value in vars(self).items() if key == "kind" or value != usual[key]}
        if self.codebook:
            saved["codebook"] = dict(self.codebook.labels)
        return saved

    @staticmethod
    def from_json(saved: object) -> "ColumnType":
        """Undo `to_json`, and raise ValueError for anything that it could not have written."""
        if not isinstance(saved, dict) or "kind" not in saved:
            raise ValueError("a column's type must be an object with a kind")
        for key, value in saved.items():
            valid = {
                "kind": value in ("number", "date", "label", "boolean"),
                "unit": isinstance(value, str),
                "time_unit": value in ("", AS_STORED, *MILLISECONDS_IN),
                "decimal": value in (".", ","),
                "thousands": value in ("", ".", ","),
                "day_first": value is None or isinstance(value, bool),
                "first_year": type(value) is int and abs(value) < 10_000,
                "codebook": isinstance(value, dict) and all(isinstance(text, str) for text in value.values()),
            }
            if not valid.get(key):
                raise ValueError(f"a column's type has an unknown or invalid {key!r:.40}")
        if "codebook" in saved:
            saved = saved | {"codebook": Codebook(saved["codebook"])}
        return ColumnType(**saved)
