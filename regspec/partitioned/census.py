"""The census judges what each column holds, over all the parts. Plain numbers need no pass.

Labels, and columns on which the parts disagree, are judged by the rules for data in memory, on a stand-in
that pools every part's cells.
"""

from collections import Counter
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from regspec.data.columns import Codebook, ColumnType, Labels
from regspec.data.identifiers import is_identifier_name
from regspec.data.sources import read
from regspec.data.table import Table
from regspec.design.formula import Formula, resolve
from regspec.design.preparing import readings_in
from regspec.design.sources import Reading, Source, Sources
from regspec.errors import DataError, printable
from regspec.language.spec import Spec
from regspec.partitioned.codebooks import pooled_source
from regspec.partitioned.parts import Parts

# A stand-in has at most about this many rows, with its cells in proportion.
STAND_IN_ROWS = 100_000


@dataclass(frozen=True)
class Contents:
    """This is what some parts show of one column. The contents of all the parts are their sum."""

    rows: int
    types: dict[ColumnType | None, list[str]]  # as each part would take it, with its notes; None if it cannot
    cells: Counter[str]  # where they are pooled
    declared: Labels | None  # the categories of a categorical, with no rows
    codebooks: tuple[Codebook, ...]  # the different ones that the parts have

    def __add__(self, other: "Contents") -> "Contents":
        cells = Counter(dict(islice((self.cells + other.cells).items(), STAND_IN_ROWS)))
        declared = self.declared or other.declared
        if self.declared and other.declared:
            declared = _joined(self.declared, other.declared)
        codebooks = tuple(dict.fromkeys(self.codebooks + other.codebooks))
        return Contents(self.rows + other.rows, self.types | other.types, cells, declared, codebooks)

    @property
    def disputed(self) -> bool:
        return len(self.types) > 1 or None in self.types


def _joined(first: Labels, second: Labels) -> Labels:
    """Dask lets each part have only the categories that occur in it, and those have no declared order."""
    for larger, smaller in ((first, second), (second, first)):
        if set(larger.levels) >= set(smaller.levels):
            return larger
    return replace(first, levels=read({"both": [*first.levels, *second.levels]}).labels("both").levels)


@dataclass(frozen=True)
class Census:
    formula: Formula
    sources: Sources
    presumed: frozenset[str]  # taken for plain numbers on the first part's word alone
    notes: list[str]


def take_census(spec: Spec, parts: Parts, trusting: bool) -> Census:
    """Return what each column holds.

    If `trusting`, plain numbers in the first part are presumed so in all.
    """
    first = parts.first
    plain = first.plain_type
    readings = readings_in(spec, resolve(spec, first, partial(_reason_by_name, first)), {})
    headers = {reading: first.find(reading[0]) for reading in readings}
    presumed = {name for name in headers.values() if name in first.plain and not is_identifier_name(name)}
    doubtful = [
        (name, written)
        for name, written in readings
        if written or not trusting or headers[name, written] not in presumed
    ]

    def counted(wanted: list[Reading], pooled: Container[Reading]) -> dict[Reading, Contents]:
        found = parts.total(partial(_contents, wanted, pooled, plain)) if wanted else ()
        return dict(zip(wanted, found, strict=True))

    # One pass asks each part for its own reading, and another pools the cells on which they disagree.
    contents = counted(doubtful, ())
    disputed = [reading for reading, found in contents.items() if found.disputed]
    contents |= counted(disputed, disputed)
    stand_ins = {reading: _stand_in(first, reading[0], found) for reading, found in contents.items()}
    reasons = {}
    for reading in doubtful:
        name, written = reading
        if not written:
            reasons[headers[reading]] = _reason_by_cells(parts, name, contents[reading], stand_ins[reading])
    formula = resolve(spec, first, lambda header: _reason_by_name(first, header) or reasons.get(header))
    named = dict.fromkeys(readings_in(spec, formula, {}), Source(plain))
    notes = []
    for reading in filter(contents.__contains__, named):
        named[reading], remarks = _source(reading, contents[reading], stand_ins[reading], plain)
        notes += remarks
    return Census(formula, Sources(named, plain, first.na), frozenset(presumed if trusting else ()), notes)


def _reason_by_name(first: Table, header: str) -> str | None:
    """Return any reason to leave a column out of the dot that does not depend on its cells."""
    with suppress(DataError):
        reason = first.excluded(header)
        if reason not in ("empty", "an identifier"):
            return reason
    return None


def _contents(
    readings: list[Reading], pooled: Container[Reading], plain: ColumnType, number: int, table: Table
) -> tuple[Contents, ...]:
    found = []
    for name, written in readings:
        header = table.find(name)
        earlier_notes = len(table.notes)
        types: dict[ColumnType | None, list[str]] = {}
        try:
            if table.n_rows and (written or table.excluded(header) != "empty"):
                type = plain if header in table.plain and not written else table.type_of(header, written)
                types[type] = table.notes[earlier_notes:]
        except DataError:
            types[None] = []
        cells = Counter[str]()
        declared = None
        codebook = table.codebook(header)
        if table.is_categorical(header):
            declared = replace(table.labels(header), codes=np.empty(0, np.intp))
        if (name, written) in pooled or is_identifier_name(header) or any(map(_is_labels, types)):
            if None in types:
                table.labels(header)  # raises what no other part could put right
            distinct = table.labels(header) if codebook else table.cells(header)
            cells = +Counter(dict(zip(distinct.levels, distinct.counts().tolist(), strict=True)))
        if not types and "NA" in table.written(header):
            cells["NA"] = 1  # the other parts may show it to be a code
        found.append(Contents(table.n_rows, types, cells, declared, (codebook,) if codebook else ()))
    return tuple(found)


def _is_labels(type: ColumnType | None) -> bool:
    return type is not None and type.kind in ("label", "boolean")


def _stand_in(first: Table, name: str, contents: Contents) -> Table:
    """Return a table of one column that has the pooled cells of all the parts, in proportion."""
    has_every_cell = 0 < len(contents.cells) < STAND_IN_ROWS
    missing = contents.rows - contents.cells.total() if has_every_cell else 0
    counts = np.array([*contents.cells.values(), missing])
    scaled = np.ceil(counts * min(1, STAND_IN_ROWS / max(contents.rows, 1))).astype(int)
    # A cell that is repeated stays so.
    column = np.repeat(np.array([*contents.cells, None], object), np.maximum(scaled, np.minimum(counts, 2)))
    if (declared := contents.declared) and not contents.codebooks:
        return read({name: pd.Categorical(column, declared.levels, declared.ordered)})
    return first.with_columns({name: column}, alone=True)


def _reason_by_cells(parts: Parts, name: str, contents: Contents, stand_in: Table) -> str | None:
    """Return why the dot leaves the column out, if it does. A fault is traced to its part and row."""
    if contents.cells.keys() <= {"NA"}:
        return None if contents.types else "empty"
    if any(not contents.cells.keys().isdisjoint(codebook.codes) for codebook in contents.codebooks):
        return None
    try:
        if not (reason := stand_in.excluded(name)):
            stand_in.column(name)
    except DataError as error:
        type = next((type for type in contents.types if type and not _is_labels(type)), None)
        parts.total(partial(_raise_fault, name, type))
        raise DataError(f"Among the cells of all the parts, in no order: {error}") from None
    return reason


def _raise_fault(name: str, type: ColumnType | None, number: int, table: Table) -> None:
    """Read the column of one part, so that a faulty cell is reported with its place."""
    if type:
        table.column_like(table.find(name), type)
    else:
        table.column(table.find(name))


def _source(
    reading: Reading, contents: Contents, stand_in: Table, plain: ColumnType
) -> tuple[Source, list[str]]:
    name, written = reading
    type, notes = next(iter(contents.types.items()), (plain, []))
    if type and not (contents.disputed or _is_labels(type)):
        return Source(type), notes
    if {other.kind for other in contents.types if other} == {"date", "number"}:
        raise DataError(f"Column {printable(name)} holds dates in some parts, and plain numbers in others.")
    if type and all(other and other.time_unit for other in contents.types):
        if not written:
            # Every part converts its durations to the unit of the first.
            return Source(type), notes
        if contents.disputed:
            raise DataError(
                f"The parts give {printable(name)} in different units of time, so it cannot be a factor."
            )
        return Source.of(type, stand_in.labels(name)), stand_in.notes
    if contents.codebooks:
        return pooled_source(reading, contents.codebooks, contents.cells, plain)
    as_written = written and type != ColumnType("boolean")
    column = stand_in.labels(name) if as_written else stand_in.column(name)
    return Source.of(stand_in.type_of(name, as_written), column), stand_in.notes
