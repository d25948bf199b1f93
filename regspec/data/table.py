"""One table, whatever its source. A column is interpreted when first used, so others may hold anything."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Matrix
from regspec.data import typed
from regspec.data.cells import MISSING, Conventions, TextColumn, distinct_texts, missing_among_numbers, tidy
from regspec.data.columns import BOOLEAN_LEVELS, Column, ColumnType, Labels
from regspec.data.dates import date_parts, read_dates
from regspec.data.numbers import MOST_GROUPS, NEARLY_A_NUMBER, read_numbers, written
from regspec.data.spellings import literal_labels, matched_labels, merged_labels, read_booleans
from regspec.data.store import Store, holds_numbers
from regspec.errors import DataError, did_you_mean, listing, printable

# What pandas, readr and Parquet writers call row labels that come back as a column.
_ROW_LABELS = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__")
# A column counts as numbers or dates only if half of it is, which a sample of this size cannot miss.
SAMPLED_TEXTS = 1_000


class File(NamedTuple):
    name: str
    content: bytes
    continues: bool = False  # these are some of the file's lines, and not its last


@dataclass(frozen=True)
class Origin:
    """What a table keeps of the file that it came from."""

    file: File
    place: Callable[[int], str]
    # The cells of a column as they were written, where the reader has already made numbers of them.
    texts: Callable[[int], Any] | None = None
    # The columns with no name in the header, and why `.` leaves each out.
    unnamed: Mapping[str, str] = field(default_factory=dict)


class Table:
    def __init__(
        self,
        names: Sequence[str],
        store: Store,
        index: "pd.Index[Any]",
        conventions: Conventions,
        origin: Origin | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        self.names = tuple(names)
        self.index = index
        self.n_rows = len(index)
        self.source = origin.file.name if origin else ""
        self.notes = list(notes)
        self._store, self._conventions, self._origin = store, conventions, origin
        self._number = ColumnType("number", decimal=conventions.decimal or ".")
        self._positions = dict(zip(self.names, range(len(self.names)), strict=True))
        self._repeated: set[str] = set()
        if len(self._positions) < len(self.names):
            self._repeated = {name for name, count in Counter(self.names).items() if count > 1}
        self._texts: dict[str, TextColumn] = {}
        self._readings: dict[str, tuple[Column, ColumnType] | None] = {}

    def has(self, name: str) -> bool:
        return name in self._positions or _loosely(name) in self._loose_names

    def find(self, name: str) -> str:
        """The column that a name in a spec means: the same name, or the only one that is nearly the same."""
        matches = [name] if name in self._positions else self._loose_names.get(_loosely(name), [])
        if len(matches) == 1 and matches[0] not in self._repeated:
            return matches[0]
        where = self.source or "the data"
        if len(matches) == 1:
            places = listing(k for k, other in enumerate(self.names, 1) if other == matches[0])
            message = f"The name {name} is repeated in {where}, in columns {places}. Give each its own name."
        elif matches:
            message = (
                f"{name} could mean {listing(map(repr, matches), last='or')} in {where}. Spell it exactly."
            )
        else:
            hint = did_you_mean(name, self.names) or f" The columns are {listing(self.names) or 'none'}."
            message = f"There is no column {name} in {where}.{hint}"
        raise DataError(printable(message))

    @cached_property
    def _loose_names(self) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for name in self._positions:
            groups[_loosely(name)].append(name)
        return groups

    def place(self, row: int) -> str:
        """Where the user will find a row, given its position in the table."""
        if self._origin:
            return self._origin.place(row)
        if self.index.equals(pd.RangeIndex(self.n_rows)):
            return f"row {row + 1}"
        return f"row {row + 1} (index {printable(str(self.index[row]))})"

    def checksum(self) -> str:
        """SHA-256 of the file's bytes, or of the frame's names and values."""
        if self._origin:
            return hashlib.sha256(self._origin.file.content).hexdigest()
        digest = hashlib.sha256(ascii(self.names).encode())
        for position in range(len(self.names)):
            digest.update(typed.fingerprint(self._store[position]))
        return digest.hexdigest()

    @cached_property
    def plain(self) -> frozenset[str]:
        """The columns that are numbers already. `.` takes them all, and `copy_numbers` copies them."""
        plain = frozenset(compress(self.names, self._store.plain().tolist()))
        aside = {*self._repeated, *(self._origin.unnamed if self._origin else ()), *self._row_labels}
        return plain - aside if aside else plain

    @cached_property
    def _row_labels(self) -> list[str]:
        # They are written at one end or the other, and looking no further keeps wide frames quick.
        return [name for name in self.names[:3] + self.names[-1:] if _ROW_LABELS.fullmatch(name)]

    def copy_numbers(self, names: Sequence[str], out: Floats) -> None:
        """Write plain columns into `out`, which has a row for each row and a column for each name."""
        positions = np.fromiter(map(self._positions.__getitem__, names), np.intp, len(names))
        self._store.copy(positions, out)

    @cached_property
    def sparse(self) -> frozenset[str]:
        """The pandas sparse columns of numbers whose fill value is 0."""
        sparse = [typed.is_sparse(values) for values in self._store.blocks]
        if not any(sparse):
            return frozenset()
        return frozenset(compress(self.names, np.array(sparse)[self._store.block])) - self._repeated

    def sparse_numbers(self, names: Sequence[str]) -> Matrix:
        return typed.sparse_matrix([self._values(name) for name in names], self.n_rows)

    def column(self, name: str) -> Column:
        """The column as numbers or labels, whichever it holds."""
        return self._understood(name)[0]

    def type_of(self, name: str, as_labels: bool = False) -> ColumnType:
        """How `column` understands the column or, with `as_labels`, how `labels` does."""
        if as_labels:
            return ColumnType("boolean" if self._values(name).dtype.kind == "b" else "label")
        return self._number if name in self.plain else self._understood(name)[1]

    def labels(self, name: str) -> Labels:
        """The cells as labels, whatever they hold, with no spellings merged."""
        return self._declared_labels(name) or literal_labels(self._text(name))

    def column_like(self, name: str, type: ColumnType, levels: tuple[str, ...] = ()) -> Column:
        """The column of new data, read as training's was. Labels that are not in `levels` come after them."""
        if type.kind in ("label", "boolean"):
            boolean = type.kind == "boolean"
            return matched_labels(self._text(name), levels or (BOOLEAN_LEVELS if boolean else ()), boolean)
        found = typed.measured(self._values(name))
        if found and found[1] == type.kind:
            if type.unit:
                self._note(f"Column {printable(name)} was taken to be in {type.unit}, as in training.")
            return found[0]
        reading = (read_numbers if type.kind == "number" else read_dates)(self._text(name), type)
        assert reading is not None
        return reading[0]

    def is_categorical(self, name: str) -> bool:
        """Whether the column's levels were declared, and not found in its cells."""
        return typed.is_categorical(self._values(name))

    def excluded(self, name: str) -> str | None:
        """Why `.` must leave the column out, if it must."""
        if name in self.plain or name in self.sparse:
            return None
        if name in self._row_labels:
            return "row labels"
        if self._origin and name in self._origin.unnamed:
            return self._origin.unnamed[name]
        column, type = self._reading(name) or (self._text(name).cells, ColumnType("label"))
        if not isinstance(column, Labels):
            return "empty" if np.isnan(column).all() else None
        rows = column.counts()
        if not rows.any():
            return "empty"
        # A declared category is the user's word that the column is a factor, however many its levels.
        if type.kind == "label" and not self.is_categorical(name):
            distinct = len({label.casefold() for label in column.levels})
            if distinct > MOST_GROUPS and 2 * distinct > self.n_rows:
                return "an identifier"
        return None

    def _values(self, name: str) -> Any:
        return self._store[self._positions[self.find(name)]]

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _declared_labels(self, name: str) -> Labels | None:
        """The labels of a column whose type says what they are."""
        return None if self._origin and self._origin.texts else typed.labelled(self._values(name))

    def _text(self, name: str) -> TextColumn:
        name = self.find(name)
        if name not in self._texts:
            values = self._values(name)
            if self._origin and self._origin.texts and holds_numbers(values):
                values = self._origin.texts(self._positions[name])
            try:
                labels = typed.labelled(values)
                cells = labels.used() if labels else distinct_texts(values, MISSING | {*self._conventions.na})
            except TypeError:
                raise DataError(
                    f"Column {printable(name)} must hold one number or label in each row."
                ) from None
            self._texts[name] = TextColumn(name, cells, self._conventions, self.place, self._note)
        return self._texts[name]

    def _understood(self, name: str) -> tuple[Column, ColumnType]:
        reading = self._reading(name)
        if reading is None:
            reading = self._readings[name] = merged_labels(self._text(name)), ColumnType("label")
        return reading

    def _reading(self, name: str) -> tuple[Column, ColumnType] | None:
        """The column and its type, or None for text labels whose spellings have not been looked at."""
        if name not in self._readings:
            self._readings[name] = self._interpret(name)
        return self._readings[name]

    def _interpret(self, name: str) -> tuple[Column, ColumnType] | None:
        values = self._values(name)
        if found := typed.measured(values):
            if found[1] == "date":
                self._note(f"Column {printable(name)} holds dates, read as days since 1970.")
            return found[0], replace(self._number, kind=found[1])
        if values.dtype.kind == "c":
            raise DataError(f"Column {printable(name)} holds complex numbers, which cannot be fitted.")
        if labels := typed.labelled(values) or read_booleans(self._text(name).cells):
            return labels, ColumnType("boolean" if labels.boolean else "label")
        text = self._text(name)
        if all(map(missing_among_numbers, text.cells.levels)):
            return np.full(self.n_rows, np.nan), self._number
        return (read_dates(text) or read_numbers(text)) if _may_hold_values(text.cells) else None


def _may_hold_values(cells: Labels) -> bool:
    """Whether an even sample has a number or a date. A million names are spared the test."""
    by_row = cells.codes[:: 1 + len(cells.codes) // SAMPLED_TEXTS]
    texts = [
        *cells.levels[:: 1 + len(cells.levels) // SAMPLED_TEXTS],
        *(cells.levels[k] for k in by_row if k >= 0),
    ]
    return any(written(text) or date_parts(text) or NEARLY_A_NUMBER.match(text) for text in set(texts))


def _loosely(name: str) -> str:
    return " ".join(tidy(name).casefold().split())
