"""What a column is once it has been understood: numbers or labels, and a type that can be saved."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regspec.arrays import Floats, Ints

BOOLEAN_LEVELS = ("False", "True")


@dataclass(frozen=True)
class Labels:
    """A column of labels. `codes` index `levels`, and -1 is missing."""

    codes: Ints
    levels: tuple[str, ...]
    ordered: bool = False
    boolean: bool = False

    @staticmethod
    def of(array: NDArray[Any]) -> "Labels":
        """Numbers (NaN is missing), booleans or strings, as labels in their natural order."""
        if array.dtype.kind == "b":
            return Labels(array.astype(np.intp), BOOLEAN_LEVELS, boolean=True)
        is_number = array.dtype.kind in "fiu"
        codes, distinct = pd.factorize(array, sort=is_number)
        if is_number:
            return relabel(codes, [number_label(value) for value in distinct])
        texts = [str(value) for value in distinct]
        return relabel(codes, texts, sorted(texts, key=alphabetical))

    def counts(self) -> Ints:
        """How many rows have each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def used(self) -> "Labels":
        """Without the levels that no row has."""
        return relabel(self.codes, [self.levels[k] if n else None for k, n in enumerate(self.counts())])

    def spread(self, values: Floats) -> Floats:
        """One value for each level, as one for each row."""
        return np.append(values, np.nan)[self.codes]


# NaN is missing, and a date is a number of days since 1970.
Column: TypeAlias = Floats | Labels


def relabel(codes: Ints, texts: Sequence[str | None], first: Sequence[str] = ()) -> Labels:
    """Rows with code k get the label `texts[k]`; None is missing. The levels start with `first`."""
    levels = tuple(text for text in dict.fromkeys([*first, *texts]) if text is not None)
    code_of: dict[str | None, int] = {level: code for code, level in enumerate(levels)}
    new_codes = np.array([*(code_of.get(text, -1) for text in texts), -1], dtype=np.intp)
    return Labels(new_codes[codes], levels)


def number_label(value: Any) -> str:
    """A number as R labels it: 1, not 1.0. Whole numbers keep every digit, as they may be identifiers."""
    if isinstance(value, int | np.integer):
        return str(value)
    # By way of its shortest text, so that single precision gives 0.1 and not 0.100000001490116.
    number = float(str(value))
    if number.is_integer() and abs(number) <= 2**53:
        return str(int(number))
    return f"{number:.15g}".replace("inf", "Inf")


def alphabetical(label: str) -> tuple[str, str]:
    """A sort key without regard to case or accents. As in R, lower case wins a tie."""
    letters = label
    if not label.isascii():
        letters = "".join(c for c in unicodedata.normalize("NFKD", label) if not unicodedata.combining(c))
    return letters.casefold(), label.swapcase()


@dataclass(frozen=True)
class ColumnType:
    """How a column was understood in training, so that new data can be read the same way."""

    kind: Literal["number", "date", "label", "boolean"]
    # The currency sign, % or unit on every number.
    unit: str = ""
    # These settle what a few new rows cannot: 1.234 and 01/02/2024.
    decimal: str = "."
    thousands: str = ""
    day_first: bool | None = None
    # Two-digit years fall in the hundred years from this one.
    first_year: int = 1969

    def to_json(self) -> dict[str, Any]:
        """The kind, and whatever differs from the defaults."""
        usual = vars(ColumnType(self.kind))
        return {key: value for key, value in vars(self).items() if key == "kind" or value != usual[key]}

    @staticmethod
    def from_json(saved: object) -> "ColumnType":
        """The inverse of `to_json`. Raises ValueError for anything that it could not have written."""
        if not isinstance(saved, dict) or "kind" not in saved:
            raise ValueError("a column's type must be an object with a kind")
        for key, value in saved.items():
            valid = {
                "kind": value in ("number", "date", "label", "boolean"),
                "unit": isinstance(value, str),
                "decimal": value in (".", ","),
                "thousands": value in ("", ".", ","),
                "day_first": value is None or isinstance(value, bool),
                "first_year": type(value) is int and abs(value) < 10_000,
            }
            if not valid.get(key):
                raise ValueError(f"a column's type has an unknown or invalid {key!r:.40}")
        return ColumnType(**saved)
