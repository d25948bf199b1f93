"""Inputs are the columns that some terms read, taken from a table."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse

import numpy as np

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.data.columns import Codebook, Column
from regspec.data.table import Table
from regspec.design.bases import State
from regspec.design.expressions import Scope, is_missing, take
from regspec.design.formula import reads
from regspec.design.sources import Reading, Sources
from regspec.design.terms import Variable
from regspec.errors import DataError
from regspec.language.syntax import Expr, Name
from regspec.runtime.caching import cached_property
from regspec.runtime.memory import require_memory


@dataclass(frozen=True)
class PlainColumns:
    """Columns of plain numbers that are terms by themselves are handled together, never one by one."""

    names: list[str]
    matrix: Matrix

    @property
    def sparse(self) -> bool:
        return not isinstance(self.matrix, np.ndarray)

    def not_finite(self) -> dict[str, Floats]:
        with np.errstate(all="ignore"):
            sums = np.ones(self.matrix.shape[0]) @ self.matrix
        return {
            self.names[at]: self.matrix[:, [at]].toarray()[:, 0] if self.sparse else self.matrix[:, at]
            for at in np.flatnonzero(~np.isfinite(sums))
        }

    def take(self, rows: Ints) -> "PlainColumns":
        if self.sparse:
            return PlainColumns(self.names, self.matrix[rows].tocsc())
        return PlainColumns(self.names, self.matrix.T.take(rows, 1).T)


@dataclass(frozen=True)
class Inputs:
    table: Table
    rows: Ints  # in the table
    blocks: list[PlainColumns]
    columns: Mapping[Reading, Column]
    unfilled: Mapping[Reading, Column] | None = None  # `columns` before any imputation
    codebooks: Mapping[str, Codebook] = field(default_factory=dict)  # of the labelled columns, by name

    @staticmethod
    def read(
        table: Table,
        blocked: Mapping[str, str],
        readings: Iterable[Reading],
        sources: Sources | None,
    ) -> "Inputs":
        """Read the columns as training's `sources` say or, with none, for what they hold.

        `blocked` maps names to the headers of the plain or sparse columns that are read together.
        """
        sparse = [name for name, header in blocked.items() if header in table.sparse] if table.sparse else []
        dense = list(filterfalse(set(sparse).__contains__, blocked))
        blocks = []
        if dense:
            require_memory(table.n_rows, len(dense), table.n_rows * len(dense))
            blocks.append(PlainColumns(dense, np.empty((table.n_rows, len(dense)), order="F")))
            table.copy_numbers(list(map(blocked.__getitem__, dense)), blocks[0].matrix)
        if sparse:
            blocks.append(PlainColumns(sparse, table.sparse_numbers([blocked[name] for name in sparse])))
        columns = {reading: _column(table, reading, sources) for reading in dict.fromkeys(readings)}
        if sources:
            codebooks = sources.codebooks
        else:
            codebooks = {name: codebook for name, _ in columns if (codebook := table.codebook(name))}
        return Inputs(table, np.arange(table.n_rows), blocks, columns, codebooks=codebooks)

    @cached_property
    def blocked(self) -> set[str]:
        return set().union(*(block.names for block in self.blocks))

    def place(self, row: int) -> str:
        return self.table.place(int(self.rows[row]))

    def scope(self, states: dict[str, State], counts: Floats | None = None) -> Scope:
        return Scope(self.columns, len(self.rows), self.place, states, counts, self.unfilled, self.codebooks)

    def missing(self, among: Bools) -> dict[str, Bools]:
        """Return which of these rows each incomplete column lacks. An infinity among them is an error."""
        columns: dict[str, Column] = {name: column for (name, _), column in self.columns.items()}
        for block in self.blocks:
            columns |= block.not_finite()
        found = {}
        for name, column in columns.items():
            if isinstance(column, np.ndarray) and (infinite := np.isinf(column) & among).any():
                raise DataError(f"{name} is infinite at {self.place(int(np.argmax(infinite)))}.")
            if (lacking := is_missing(column) & among).any():
                found[name] = lacking
        return found

    def gaps(self, variables: Iterable[Variable], states: dict[str, State]) -> list[tuple[str, Bools]]:
        """Return the columns that these variables and the blocks need and lack, and in which rows."""
        scope = self.scope(states)
        found = [(name, np.isnan(x)) for block in self.blocks for name, x in block.not_finite().items()]
        return found + [gap for variable in variables for gap in scope.gaps(as_expr(variable))]

    def where(self, wanted: Bools) -> "Inputs":
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

    def take(self, rows: Ints) -> "Inputs":
        columns = {reading: take(column, rows) for reading, column in self.columns.items()}
        unfilled = None
        if self.unfilled is not None:
            unfilled = {reading: take(column, rows) for reading, column in self.unfilled.items()}
        blocks = [block.take(rows) for block in self.blocks]
        return replace(self, rows=self.rows[rows], blocks=blocks, columns=columns, unfilled=unfilled)

    def without_predictors(self) -> "Inputs":
        """Return the inputs of the response, offsets and weights, which are never imputed."""
        return replace(self, blocks=[], columns=self.unfilled or self.columns, unfilled=None)


def _column(table: Table, reading: Reading, sources: Sources | None) -> Column:
    name, written = reading
    if sources:
        return sources.column(table, name, written)
    return table.labels(table.find(name)) if written else table.column(table.find(name))


def by_column(gaps: Iterable[tuple[str, Bools]], among: Bools) -> dict[str, Bools]:
    merged: dict[str, Bools] = {}
    for name, rows in gaps:
        if (rows := rows & among).any():
            merged[name] = merged.get(name, False) | rows
    return merged


def as_expr(variable: Variable) -> Expr:
    return Name(variable) if isinstance(variable, str) else variable


def loose_variables(terms: Sequence[tuple[Variable, ...]], blocked: Collection[Variable]) -> list[Variable]:
    """Return the variables to be worked out one by one. Each of `blocked` is one of the terms."""
    if len(blocked) == len(terms):
        return []
    loose = (term for term in terms if len(term) > 1 or term[0] not in blocked)
    return list(dict.fromkeys(variable for term in loose for variable in term))


def readings_of(variables: Iterable[Variable], constant: Callable[[str], bool]) -> list[Reading]:
    """Return the columns that these variables read. `constant` tells names such as pi from columns."""
    found: list[Reading] = []
    for variable in variables:
        if isinstance(variable, str):
            found.append((variable, False))
        else:
            found += [reading for reading in reads(variable) if not constant(reading[0])]
    return found
