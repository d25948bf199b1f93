"""Sources record how each column was read in training, so that other rows are read the same way."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from regspec.data.columns import Codebook, Column, ColumnType, Labels
from regspec.data.table import Table
from regspec.language.formulas import CONSTANTS
from regspec.runtime.caching import cached_property

# A column's name in the spec, and whether its cells are taken as written.
Reading = tuple[str, bool]


@dataclass(frozen=True)
class Source:
    type: ColumnType
    levels: tuple[str, ...] = ()
    ordered: bool = False

    @staticmethod
    def of(type: ColumnType, column: Column) -> "Source":
        return Source(type, column.levels, column.ordered) if isinstance(column, Labels) else Source(type)


@dataclass(frozen=True)
class Sources:
    named: Mapping[Reading, Source]
    plain: ColumnType  # of every other column, which held plain numbers
    na: tuple[str | None, ...] = ()  # training's `na=`, which holds for new files too

    @cached_property
    def codebooks(self) -> dict[str, Codebook]:
        """These are the value labels of the labelled columns, by name."""
        types = {name: source.type for (name, _), source in self.named.items()}
        return {name: type.codebook for name, type in types.items() if type.codebook}

    def is_constant(self, name: str) -> bool:
        """Say whether a name such as pi was not a column."""
        return name in CONSTANTS and (name, False) not in self.named and (name, True) not in self.named

    def is_plain(self, name: str) -> bool:
        return (source := self.named.get((name, False))) is None or source.type == self.plain

    def column(self, table: Table, name: str, written: bool) -> Column:
        source = self.named.get((name, written)) or Source(self.plain)
        column = table.column_like(table.find(name), source.type, source.levels)
        if not isinstance(column, Labels):
            return column
        # A new label has no place in the order.
        return replace(column, ordered=source.ordered and column.levels == source.levels)

    def only(self, readings: list[Reading]) -> "Sources":
        return replace(
            self, named={reading: self.named[reading] for reading in readings if reading in self.named}
        )
