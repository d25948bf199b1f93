"""What each column holds, judged over all the parts. No pass is needed if all are plain numbers."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from regspec.data.columns import ColumnType, Labels
from regspec.data.sources import read
from regspec.data.table import Table
from regspec.design.formula import Formula, resolve
from regspec.design.preparing import plain_type, readings_in
from regspec.design.sources import Reading, Source, Sources
from regspec.language.spec import Spec
from regspec.partitioned.parts import Parts

# A column of labels is judged by a stand-in of at most about this many rows, with its labels in proportion.
STAND_IN_ROWS = 100_000
# Where parts disagree the earlier kind wins, so that a stray word among numbers is an error.
_KINDS = ("number", "date", "label", "boolean")


@dataclass(frozen=True)
class Contents:
    """Of one column, in some parts."""

    rows: int
    type: ColumnType | None  # None while every cell has been empty
    labels: Counter[str]
    declared: Labels | None  # the categories of a categorical, with no rows

    def __add__(self, other: "Contents") -> "Contents":
        types = [found for found in (self.type, other.type) if found]
        labels = Counter(dict(islice((self.labels + other.labels).items(), STAND_IN_ROWS)))
        declared = self.declared or other.declared
        if self.declared and other.declared:
            declared = _joined(self.declared, other.declared)
        chosen = min(types, key=lambda found: _KINDS.index(found.kind), default=None)
        return Contents(self.rows + other.rows, chosen, labels, declared)


def _joined(first: Labels, second: Labels) -> Labels:
    """Dask lets each part have only the categories that occur in it, and those have no declared order."""
    for larger, smaller in ((first, second), (second, first)):
        if set(larger.levels) >= set(smaller.levels):
            return larger
    return replace(first, levels=read({"both": [*first.levels, *second.levels]}).labels("both").levels)


def take_census(spec: Spec, parts: Parts) -> tuple[Formula, Sources, list[str]]:
    first = parts.first
    inclusive = resolve(spec, first, lambda name: _reason_by_name(first, name))
    readings = readings_in(spec, inclusive, {})
    doubtful = [
        (name, written) for name, written in readings if written or first.find(name) not in first.plain
    ]
    contents = dict(zip(doubtful, parts.total(partial(_contents, doubtful)) if doubtful else (), strict=True))
    stand_ins = {reading: _stand_in(reading[0], found) for reading, found in contents.items()}

    def excluded(header: str) -> str | None:
        reading = next((r for r in stand_ins if not r[1] and first.find(r[0]) == header), None)
        if reading is None:
            return _reason_by_name(first, header)
        kind = contents[reading].type
        return stand_ins[reading].excluded(reading[0]) if not kind or kind.kind == "label" else None

    formula, plain = resolve(spec, first, excluded), plain_type(first)
    named = {
        reading: _source(reading, contents[reading], stand_ins[reading], plain)
        if reading in contents
        else Source(plain)
        for reading in readings_in(spec, formula, {})
    }
    return formula, Sources(named, plain), [note for table in stand_ins.values() for note in table.notes]


def _reason_by_name(first: Table, header: str) -> str | None:
    """A reason to leave a column out of the dot that does not depend on its cells."""
    return reason if (reason := first.excluded(header)) not in ("empty", "an identifier") else None


def _contents(readings: list[Reading], number: int, table: Table) -> tuple[Contents, ...]:
    found = []
    for name, written in readings:
        header = table.find(name)
        reason = None if written else table.excluded(header)
        as_labels = written or reason == "an identifier"
        type = None if reason == "empty" or not table.n_rows else table.type_of(header, as_labels)
        counts, declared = Counter[str](), None
        if (type and type.kind in ("label", "boolean")) or table.is_categorical(header):
            labels = table.labels(header) if not type or type.kind == "label" else table.column(header)
            assert isinstance(labels, Labels)
            counts = +Counter(dict(zip(labels.levels, labels.counts().tolist(), strict=True)))
            declared = (
                replace(labels, codes=labels.codes[:0].copy()) if table.is_categorical(header) else None
            )
        found.append(Contents(table.n_rows, type, counts, declared))
    return tuple(found)


def _stand_in(name: str, contents: Contents) -> Table:
    """A column that the rules for data in memory judge as they would judge the whole."""
    cells = np.array([*contents.labels, None], object)
    counts = np.array(
        [
            *contents.labels.values(),
            0 if len(cells) > STAND_IN_ROWS else contents.rows - contents.labels.total(),
        ]
    )
    column = np.repeat(cells, np.ceil(counts * min(1, STAND_IN_ROWS / max(contents.rows, 1))).astype(int))
    declared = contents.declared
    return read({name: pd.Categorical(column, declared.levels, declared.ordered) if declared else column})


def _source(reading: Reading, contents: Contents, stand_in: Table, plain: ColumnType) -> Source:
    name, written = reading
    if contents.type is None or contents.type.kind in ("number", "date"):
        return Source(contents.type or plain)
    as_written = written and contents.type.kind == "label"
    return Source.of(contents.type, stand_in.labels(name) if as_written else stand_in.column(name))
