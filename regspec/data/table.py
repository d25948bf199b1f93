"""Every source becomes a Table. A column is interpreted when first used, so others may hold anything."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints, Matrix
from regspec.data import labelled, spellings, typed
from regspec.data.cells import Conventions, TextColumn, distinct_texts, loosely, missing_among_numbers, spelt
from regspec.data.columns import BOOLEAN_LEVELS, Codebook, Column, ColumnType, Labels, relabel
from regspec.data.dates import first_year_of, read_dates
from regspec.data.durations import Durations, duration_in_days, read_durations
from regspec.data.identifiers import ROW_LABELS, is_identifier, is_identifier_name
from regspec.data.numbers import NEARLY_A_NUMBER, PROPORTIONS, is_value, read_numbers
from regspec.data.store import Store, holds_numbers, numeric_among
from regspec.errors import DataError, did_you_mean, listing, printable
from regspec.runtime.caching import cached_property

if TYPE_CHECKING:
    from regspec.data.body import Body

# A column counts as numbers or dates only if half of it is, which a sample of this size cannot miss.
SAMPLED_TEXTS = 1_000


class File(NamedTuple):
    name: str
    content: bytes


class TextOrigin(NamedTuple):
    """A table remembers where in a text it lies, to place a fault and to give a cell as it was written."""

    body: "Body"
    rows: Ints
    positions: Mapping[str, int]
    unnamed: dict[str, str]  # the columns with no name in the header, and why `.` leaves each out
    asides: Sequence[int]  # rows of units, totals and footnotes, which stay when each row gets a prediction


class Declarations(NamedTuple):
    """A typed file says more of some columns than their arrays can. All are keyed by the column's name."""

    codebooks: dict[str, Codebook]
    faults: dict[str, str]  # why the column cannot be read, which is an error only if it is used
    time_units: dict[str, str]  # the unit in which the file stores a column of durations


class Table:
    def __init__(
        self,
        names: Sequence[str],
        store: Store,
        index: "pd.Index[Any]",
        conventions: Conventions,
        file: File | None = None,
        origin: TextOrigin | None = None,
        notes: Sequence[str] = (),
        declarations: Declarations | None = None,
    ) -> None:
        self.names = tuple(names)
        self.index = index
        self.n_rows = len(index)
        self.source = file.name if file else ""
        self.notes = list(notes)
        self._store = store
        self._conventions = conventions
        self._file = file
        self._origin = origin
        self._declarations = declarations or Declarations({}, {}, {})
        self.plain_type = ColumnType("number", decimal=conventions.decimal or ".")
        self._positions = dict(zip(self.names, range(len(self.names)), strict=True))
        self._repeated: set[str] = set()
        if len(self._positions) < len(self.names):
            self._repeated = {name for name, count in Counter(self.names).items() if count > 1}
        self._numeric = numeric_among(store.dtypes)
        for name in (*self._declarations.codebooks, *self._declarations.time_units):
            self._numeric[self._positions[name]] = False
        # Row labels are written at one end or the other, and looking no further keeps wide frames quick.
        row_labels = filter(ROW_LABELS.fullmatch, self.names[:3] + self.names[-1:])
        self._unnamed = dict.fromkeys(row_labels, "row labels") | (origin.unnamed if origin else {})
        self._cells: dict[str, Labels] = {}
        self._readings: dict[str, tuple[Column, ColumnType] | None] = {}

    @staticmethod
    def of_numbers(name: str, values: Floats) -> "Table":
        """Return a table whose only column is these plain numbers."""
        conventions = Conventions(usual_na=False, typed=True)
        return Table([name], Store([values]), pd.RangeIndex(len(values)), conventions)

    @property
    def na(self) -> tuple[str | None, ...]:
        """These are the marks that `na=` gave. None among them has turned the usual ones off."""
        conventions = self._conventions
        return conventions.na if conventions.usual_na or conventions.typed else (*conventions.na, None)

    def with_columns(self, texts: Mapping[str, Any], alone: bool = False) -> "Table":
        """Return the table with these arrays of text as further columns or, if `alone`, as its only ones."""
        if alone:
            rows = pd.RangeIndex(len(next(iter(texts.values()), ())))
            return Table(list(texts), Store(list(texts.values())), rows, self._conventions)
        kept = [position for position, name in enumerate(self.names) if name not in texts]
        names = [*(self.names[position] for position in kept), *texts]
        origin = self._origin
        if origin:
            positions = {name: k for name, k in origin.positions.items() if name not in texts}
            origin = origin._replace(positions=positions)
        store = Store([*self._store.arrays(np.array(kept, int)), *texts.values()])
        return Table(
            names, store, self.index, self._conventions, self._file, origin, self.notes, self._declarations
        )

    def has(self, name: str) -> bool:
        return name in self._positions or loosely(name) in self._loose_names

    def find(self, name: str) -> str:
        """Return the column that a name means: the same name, or the only one that is nearly the same."""
        matches = [name] if name in self._positions else self._loose_names.get(loosely(name), [])
        if len(matches) == 1 and matches[0] not in self._repeated:
            return matches[0]
        where = self.source or "the data"
        if len(matches) == 1:
            places = listing(k for k, other in enumerate(self.names, 1) if other == matches[0])
            message = f"The name {name} is repeated in {where}, in columns {places}. Give each its own name."
        elif matches:
            message = f"{name} could mean {listing(map(repr, matches), last='or')}. Spell it exactly."
        else:
            hint = did_you_mean(name, self.names) or f" The columns are {listing(self.names) or 'none'}."
            message = f"There is no column {name} in {where}.{hint}"
        raise DataError(printable(message))

    @cached_property
    def _loose_names(self) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for name in self._positions:
            groups[loosely(name)].append(name)
        return groups

    def place(self, row: int) -> str:
        """Return where the user will find a row, given its position in the table."""
        if self._origin:
            return self._origin.body.place(int(self._origin.rows[row]))
        if self._file or self.index.equals(pd.RangeIndex(self.n_rows)):
            return f"row {row + 1}"
        return f"row {row + 1} (index {printable(str(self.index[row]))})"

    def checksum(self) -> str:
        """Return the SHA-256 of the file's bytes, or of the frame's names and values."""
        if self._file:
            return hashlib.sha256(self._file.content).hexdigest()
        digest = hashlib.sha256(ascii(self.names).encode())
        for values in self._store.arrays(np.arange(len(self.names))):
            digest.update(typed.fingerprint(values))
        return digest.hexdigest()

    @cached_property
    def plain(self) -> frozenset[str]:
        """These columns are numbers already. `.` takes them all, and `copy_numbers` copies them."""
        numeric = self._numeric.copy()
        positions = np.flatnonzero(numeric)
        if self.n_rows:
            # Only a column that starts with a gap can be empty.
            maybe_empty = positions[pd.isna(self._store.first_row(positions))]
            if len(maybe_empty):
                numeric[maybe_empty] = [
                    not np.isnan(values).all() for values in self._store.arrays(maybe_empty)
                ]
        plain = frozenset(compress(self.names, numeric.tolist()))
        left_out = {*self._repeated, *self._unnamed}
        # No identifier's name ends in a digit, as most names in wide data do.
        suspects = [name for name in self.names if name[-1:] not in "0123456789"]
        for name in filter(is_identifier_name, suspects):
            if name in plain and name not in left_out and is_identifier(name, self.column(name)):
                left_out.add(name)
        return plain - left_out if left_out else plain

    def copy_numbers(self, names: Sequence[str], out: Floats) -> None:
        """Write plain columns into `out`, which has a row for each row and a column for each name."""
        self._store.copy(self._located(names), out)

    @cached_property
    def sparse(self) -> frozenset[str]:
        """These are the pandas sparse columns of numbers whose fill value is 0."""
        others = ((self.names[k], self._store.dtypes[k]) for k in np.flatnonzero(~self._numeric).tolist())
        return frozenset(name for name, dtype in others if typed.is_sparse(dtype)) - self._repeated

    def sparse_numbers(self, names: Sequence[str]) -> Matrix:
        return self._store.sparse_matrix(self._located(names), self.n_rows)

    def column(self, name: str) -> Column:
        """Return the column as numbers or labels, whichever it holds."""
        return self._understood(name)[0]

    def type_of(self, name: str, as_labels: bool = False) -> ColumnType:
        """Return how `column` understands the column or, with `as_labels`, how `labels` does."""
        if as_labels:
            is_boolean = self._values(name).dtype.kind == "b"
            durations = self._durations(name)
            return ColumnType(
                "boolean" if is_boolean else "label",
                codebook=self.codebook(name),
                time_unit=durations.unit if durations else "",
            )
        return self.plain_type if name in self.plain else self._understood(name)[1]

    def labels(self, name: str) -> Labels:
        """Return the cells as labels, whatever they hold, with no spellings merged."""
        if codebook := self.codebook(name):
            return labelled.as_factor(self.cells(name), codebook)
        if durations := self._durations(name):
            return Labels.of(durations.values)
        declared = None if self._origin else typed.labelled(self._values(name))
        return declared or spellings.literal_labels(self._label_text(name))

    def codebook(self, name: str) -> Codebook | None:
        """Return the value labels that the file declares for the column. Its cells are then the codes."""
        codebooks = self._declarations.codebooks
        return codebooks.get(self.find(name)) if codebooks else None

    def cells(self, name: str) -> Labels:
        """Return the column's distinct texts, trimmed, in order of appearance and not yet understood."""
        name = self.find(name)
        if name not in self._cells:
            values = self._values(name)
            values = self._as_written(name) if holds_numbers(values) else values
            self._cells[name] = _distinct(name, values, self._conventions.marks)
        return self._cells[name]

    def written(self, name: str) -> list[str]:
        """Return each cell as a text file has it. Other values are spelt plainly, and are "" if missing."""
        if self.codebook(name):
            labels = self.labels(name)
            return [labels.levels[code] if code >= 0 else "" for code in labels.codes.tolist()]
        values = self._as_written(name)
        return list(map(spelt, values if holds_numbers(values) else pd.Series(values).astype(object)))

    def column_like(self, name: str, type: ColumnType, levels: tuple[str, ...] = ()) -> Column:
        """Return a column of new data, read as training's was. New labels come after the `levels`."""
        if type.kind in ("label", "boolean"):
            return self._labels_like(name, type, levels)
        if type.kind == "number" and (durations := self._durations(name)):
            return durations.as_trained(name, type.time_unit)
        found = typed.measured(self._values(name))
        if found and (found.kind == "date") == (type.kind == "date") and type.unit not in PROPORTIONS:
            return self._without_marked_codes(found.values, type)
        text = self._new_text(name, None)
        if type.codebook:
            text = replace(text, cells=labelled.as_codes(text.cells, type.codebook))
        if type.kind == "number" and (days := read_durations(text)) is not None:
            return Durations(days).as_trained(name, type.time_unit)
        reading = read_numbers(text, type) if type.kind == "number" else read_dates(text, type)
        assert reading is not None
        return self._without_marked_codes(reading[0], type)

    def _durations(self, name: str) -> Durations | None:
        """Return the column if its type is a duration. Numbers with a declared unit keep that unit."""
        values = self._values(name)
        stored_unit = self._declarations.time_units.get(self.find(name))
        if not stored_unit and values.dtype.kind != "m":
            return None
        found = typed.measured(values)
        assert found is not None
        stored_unit = stored_unit or "days"
        return Durations(found.values, "days" if found.kind == "duration" else stored_unit, stored_unit)

    def _without_marked_codes(self, numbers: Floats, type: ColumnType) -> Floats:
        """A label that `na=` names makes its code missing, even in new rows that have only the codes."""
        if type.codebook is None:
            return numbers
        marks = [mark for mark in self._conventions.na if mark in type.codebook.codes]
        missing_codes = np.array([type.codebook.number(mark) for mark in marks], float)
        return np.where(np.isin(numbers, missing_codes), np.nan, numbers)

    def _labels_like(self, name: str, type: ColumnType, levels: tuple[str, ...]) -> Labels:
        if type.time_unit and (durations := self._durations(name)):
            converted = Table.of_numbers(name, durations.converted(type.time_unit))
            return converted._labels_like(name, type, levels)
        boolean = type.kind == "boolean"
        if boolean and not levels:
            levels = BOOLEAN_LEVELS
        text = self._new_text(name, levels)
        own = self.codebook(name)
        if not (own or type.codebook):
            return spellings.matched_labels(text, levels, boolean)
        cells = labelled.as_trained_labels(text.cells, own, type.codebook, levels)
        unmarked = [None if label in self._conventions.na else label for label in cells.levels]
        text = replace(text, cells=relabel(cells.codes, unmarked))
        codebook = labelled.extended(type.codebook, own) if own and type.codebook else type.codebook
        return replace(spellings.matched_labels(text, levels, boolean), codebook=codebook)

    def is_categorical(self, name: str) -> bool:
        """Say whether the column's levels were declared, and not found in its cells."""
        return typed.is_categorical(self._values(name))

    def excluded(self, name: str) -> str | None:
        """Return why `.` must leave the column out, if it must."""
        if name in self.plain or name in self.sparse:
            return None
        if name in self._unnamed:
            return self._unnamed[name]
        column, type = self._reading(name) or (self.cells(name), ColumnType("label"))
        if (column.codes < 0 if isinstance(column, Labels) else np.isnan(column)).all():
            return "empty"
        declared = self.is_categorical(name) or (type.kind == "label" and type.codebook is not None)
        # A declared category is the user's word that the column is a factor, however many its levels.
        if type.kind != "date" and is_identifier(name, column) and not declared:
            return "an identifier"
        return None

    def _located(self, names: Sequence[str]) -> Ints:
        return np.fromiter(map(self._positions.__getitem__, names), np.intp, len(names))

    def _values(self, name: str) -> Any:
        name = self.find(name)
        if name in self._declarations.faults:
            raise DataError(printable(f"Column {name} {self._declarations.faults[name]}."))
        return self._store[self._positions[name]]

    def _as_written(self, name: str) -> Any:
        """Return the cells from before the parser made numbers and missing values of them."""
        if not self._origin or (position := self._origin.positions.get(self.find(name))) is None:
            return self._values(name)
        return self._origin.body.written([position])[position][self._origin.rows]

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _text(self, name: str, cells: Labels | None = None) -> TextColumn:
        name = self.find(name)
        return TextColumn(name, cells or self.cells(name), self._conventions, self.place, self._note)

    def _label_text(self, name: str) -> TextColumn:
        text = self._text(name)
        conventions = self._conventions
        in_doubt = conventions.usual_na and "NA" not in conventions.na and (text.cells.codes < 0).any()
        if in_doubt and spellings.are_two_letter_codes(text.cells.levels):
            whole = self._text(name, _distinct(name, self._as_written(name), frozenset()))
            if "NA" in whole.cells.levels:
                raise text.fault(
                    f"has {whole.cite(whole.cells.levels.index('NA'))} among two-letter codes. Write "
                    'data = table(..., na=none) if it is a code, or na="NA" if it is a missing value.'
                )
        return text

    def _new_text(self, name: str, levels: tuple[str, ...] | None) -> TextColumn:
        """Return the cells of new data, for a column that had these `levels`, or else numbers or dates."""
        marks = self._conventions.marks
        if levels and not marks.isdisjoint(levels):
            cells = _distinct(name, self._as_written(name), marks.difference(levels))
        else:
            cells = self.cells(name)
        if self._origin and self._origin.asides:
            # What a row of units, a total or a footnote has in place of a value is missing.
            is_usable = is_value if levels is None else levels.__contains__
            codes = cells.codes.copy()
            for row in self._origin.asides:
                if codes[row] >= 0 and not is_usable(cells.levels[codes[row]]):
                    codes[row] = -1
            cells = replace(cells, codes=codes).used()
        return self._text(name, cells)

    def _understood(self, name: str) -> tuple[Column, ColumnType]:
        if (reading := self._reading(name)) is None:
            labels = spellings.merged_labels(self._label_text(name))
            reading = self._readings[name] = labels, ColumnType("label")
        return reading

    def _reading(self, name: str) -> tuple[Column, ColumnType] | None:
        """Return the column and its type, or None for labels whose spellings have not been looked at."""
        if name not in self._readings:
            self._readings[name] = self._interpret(name)
        return self._readings[name]

    def _interpret(self, name: str) -> tuple[Column, ColumnType] | None:
        values = self._values(name)
        if codebook := self.codebook(name):
            return self._interpret_codes(name, codebook)
        if durations := self._durations(name):
            self._note(f"Column {printable(name)} holds durations, read as {durations.unit}.")
            return durations.values, replace(self.plain_type, time_unit=durations.unit)
        if found := typed.measured(values):
            if found.kind == "date":
                self._note(f"Column {printable(name)} holds dates, read as days since 1970.")
                first_year = first_year_of(found.values)
                return found.values, replace(self.plain_type, kind="date", first_year=first_year)
            return found.values, self.plain_type
        if values.dtype.kind == "c":
            raise DataError(f"Column {printable(name)} holds complex numbers, which cannot be fitted.")
        if labels := typed.labelled(values) or spellings.read_booleans(self.cells(name)):
            return labels, ColumnType("boolean" if labels.boolean else "label")
        text = self._text(name)
        if all(map(missing_among_numbers, text.cells.levels)):
            return np.full(self.n_rows, np.nan), self.plain_type
        if not _may_hold_values(text.cells):
            return None
        if (days := read_durations(text)) is not None:
            return days, replace(self.plain_type, time_unit="days")
        return read_dates(text) or read_numbers(text)

    def _interpret_codes(self, name: str, codebook: Codebook) -> tuple[Column, ColumnType]:
        found = typed.measured(self._values(name))
        if found and labelled.has_unlabelled(found.values, codebook):
            numbers = found.values
        elif labelled.is_factor(self.cells(name).levels, codebook):
            return self.labels(name), ColumnType("label", codebook=codebook)
        else:
            codes = self.cells(name)
            numbers = codes.spread(np.array(codes.levels, float))
        for note in labelled.notes_on_numbers(name, numbers, codebook):
            self._note(note)
        return numbers, replace(self.plain_type, codebook=codebook)


def _distinct(name: str, values: Any, marks: frozenset[str]) -> Labels:
    try:
        labels = typed.labelled(values)
        return labels.used() if labels else distinct_texts(values, marks)
    except (TypeError, NotImplementedError):  # Python's and Arrow's errors for lists and the like
        raise DataError(f"Column {printable(name)} must hold one number or label in each row.") from None


def _may_hold_values(cells: Labels) -> bool:
    """Say whether an even sample has a number or a date. A million names are spared the test."""
    by_row = (cells.levels[k] for k in cells.codes[:: 1 + len(cells.codes) // SAMPLED_TEXTS] if k >= 0)
    texts = {*cells.levels[:: 1 + len(cells.levels) // SAMPLED_TEXTS], *by_row}
    return any(
        is_value(text) or NEARLY_A_NUMBER.match(text) or duration_in_days(text) is not None for text in texts
    )
