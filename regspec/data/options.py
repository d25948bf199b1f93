"""A spec says two things about its data file: the options of `table(...)`, and the columns that it uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from regspec.data.cells import loosely
from regspec.errors import DataError, listing

Sheet = TypeVar("Sheet")


class NoRows(DataError):
    """The file is empty, or has only a header."""


@dataclass(frozen=True)
class Usage:
    """The names pick out the header, and only a column that is used has a say in the decimal mark."""

    named: frozenset[str] = frozenset()
    # With a dot every column is used, but for those that the formula takes away.
    dot: bool = True
    removed: frozenset[str] = frozenset()

    @cached_property
    def loose_names(self) -> frozenset[str]:
        return frozenset(map(loosely, self.named))

    def uses(self, name: str) -> bool:
        if self.dot:
            return not self.removed or loosely(name) not in map(loosely, self.removed)
        return loosely(name) in self.loose_names


@dataclass(frozen=True)
class FileOptions:
    """The reader works out whatever is left out."""

    sep: str | None = None
    decimal: str | None = None
    # Marks for a missing value, besides the usual ones. None among them turns the usual ones off.
    na: tuple[str | None, ...] = ()
    # A name, or a number counted from 1.
    sheet: str | int | None = None
    # Lines or rows above the header.
    skip: int | None = None
    encoding: str | None = None
    usage: Usage = Usage()

    def only(self, meaningful: set[str], source: str) -> None:
        """Refuse options that have no meaning for this source, as nothing typed may be ignored."""
        given = [name for name, value in vars(self).items() if value not in (None, ()) and name != "usage"]
        if idle := [f"{name}=" for name in given if name not in meaningful]:
            raise DataError(f"{listing(idle)} cannot be used with {source}.")

    def chosen(self, sheets: Sequence[tuple[str, Sheet]], noun: str) -> Sheet:
        """Return the one of a file's named tables that `sheet=` picks, or else its only one."""
        names = [name for name, _ in sheets]
        if not sheets:
            raise ValueError(f"it holds no {noun}")
        if self.sheet is None:
            matches = list(range(len(sheets)))
        elif isinstance(self.sheet, int):
            matches = [position for position in range(len(sheets)) if position + 1 == self.sheet]
        else:
            matches = [position for position, name in enumerate(names) if name == self.sheet]
            matches = matches or [k for k, name in enumerate(names) if loosely(name) == loosely(self.sheet)]
        if len(matches) == 1:
            return sheets[matches[0]][1]
        if len(sheets) == 1:
            raise ValueError(f"it holds only the {noun} {names[0] or 'without a name'}, not {self.sheet}")
        raise ValueError(f"it holds the {noun}s {listing(names)}. Name one with data = table(..., sheet=...)")
