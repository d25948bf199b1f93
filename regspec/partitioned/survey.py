"""The first pass counts each part's rows, and keeps a few that show all that a blueprint learns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from regspec import limits
from regspec.arrays import Floats
from regspec.data.columns import Codebook, Column, Labels
from regspec.data.table import Table
from regspec.design.bases import State
from regspec.design.eligibility import Exclusions, eligible, weights_of
from regspec.design.expressions import Scope, take
from regspec.design.inputs import Inputs, loose_variables
from regspec.design.preparing import read_inputs
from regspec.design.sources import Reading
from regspec.errors import DataError, RegspecError, listing
from regspec.language.spec import Spec
from regspec.language.syntax import Expr
from regspec.language.words.families import is_cbind
from regspec.partitioned.census import Census, take_census
from regspec.partitioned.condensing import learn_states
from regspec.partitioned.parts import Parts
from regspec.partitioned.weights import weight_sums
from regspec.responses.binary import successes_and_failures

# Besides the rows that show a level or an extreme, this many help to set each column's scale.
ORDINARY_ROWS = 32
_FILE = "\0"


class NotPlain(RegspecError):
    """A column that is plain numbers in the first part is something else in another."""


@dataclass(frozen=True)
class Reader:
    """A reader takes the eligible rows from a part."""

    spec: Spec
    census: Census

    def __call__(self, table: Table) -> tuple[Inputs, Exclusions]:
        spec = self.spec
        census = self.census
        for header in map(table.find, census.presumed - table.plain):
            with suppress(DataError):
                if table.excluded(header) == "empty":
                    continue
            raise NotPlain(f"Column {header} changed while it was being read.")
        inputs = read_inputs(spec, census.formula, table, census.sources)
        for reading, column in inputs.columns.items():
            if not isinstance(column, Labels) or column.codebook is None:
                continue
            if column.levels != census.sources.named[reading].levels:
                raise DataError(
                    f"Column {reading[0]} has no value labels here, though other parts have them."
                )
        return eligible(spec, census.formula, inputs)

    @property
    def calculations(self) -> list[Expr]:
        """These are the formula's calculations, with the response's first."""
        formula = self.census.formula
        response = formula.response.children if is_cbind(formula.response) else [formula.response]
        variables = [*response, *loose_variables(formula.terms, ()), *formula.offsets]
        return [variable for variable in variables if isinstance(variable, Expr)]


@dataclass(frozen=True)
class ExampleRows:
    """Between them, these rows have every label, and the extremes of each column and calculation."""

    columns: Mapping[Reading, Column]
    size: int
    calculations: list[Expr]
    states: dict[str, State]
    codebooks: Mapping[str, Codebook]

    def __add__(self, other: "ExampleRows") -> "ExampleRows":
        columns = {
            reading: _stacked(column, other.columns[reading]) for reading, column in self.columns.items()
        }
        return replace(self, columns=columns, size=self.size + other.size).thinned(str)

    def thinned(self, place: Callable[[int], str]) -> "ExampleRows":
        if not self.size:
            return self
        scope = Scope(self.columns, self.size, place, self.states, codebooks=self.codebooks)
        rows = [np.arange(min(self.size, ORDINARY_ROWS)), *map(_showing, self.columns.values())]
        response, *others = map(scope.finite, self.calculations)
        rows += [*map(_showing, [response, *others]), _kinds_of_number(response)]
        wanted = np.unique(np.concatenate(rows))
        return replace(
            self,
            columns={key: take(column, wanted) for key, column in self.columns.items()},
            size=len(wanted),
        )


def _showing(column: Column) -> Any:
    """Return a row for each label, or else the rows with the least and the greatest value and any gap."""
    if isinstance(column, Labels):
        return np.unique(column.codes, return_index=True)[1]
    values = column if column.ndim == 1 else column[:, 0]
    least_or_gap = values.argmin()
    if not np.isnan(values[least_or_gap]):
        return [least_or_gap, values.argmax()]
    return [least_or_gap, np.fmin(values, np.inf).argmin(), np.fmax(values, -np.inf).argmax()]


def _kinds_of_number(response: Column) -> Any:
    """Return a row for each value, if they are few enough to be classes, and one with any fraction."""
    if isinstance(response, Labels) or response.ndim > 1:
        return [0]
    firsts = np.unique(response[: 2 * limits.CLASSES], return_index=True)[1]
    if len(firsts) <= limits.CLASSES:
        firsts = np.asarray(pd.Series(response).drop_duplicates().index)
    return [*firsts[: limits.CLASSES + 1], np.abs(response - response.round()).argmax()]


def _stacked(first: Column, second: Column) -> Column:
    if isinstance(first, Labels) and isinstance(second, Labels):
        return replace(first, codes=np.concatenate([first.codes, second.codes]))
    return np.concatenate([first, second])


@dataclass(frozen=True)
class Survey:
    rows_read: Counter[int]  # of each part
    sizes: Counter[int]  # the eligible rows of each part that has any
    sums: Floats
    exclusions: Exclusions
    example_rows: ExampleRows
    remarks: list[tuple[str, str]]  # each file's name, with a note on reading it

    @property
    def notes(self) -> list[str]:
        """Files of which the same is said share a note."""
        files = defaultdict(list)
        for name, note in dict.fromkeys(self.remarks):
            files[note.replace(name, _FILE) if name else note].append(name)
        several = len({name for name, _ in self.remarks}) > 1
        notes = []
        for note, names in files.items():
            if several and _FILE not in note:
                note = f"In {_FILE}: {note}"
            notes.append(note.replace(_FILE, listing(names)))
        return notes


def survey(spec: Spec, parts: Parts, trusting: bool = True) -> tuple[Reader, Survey]:
    reader = Reader(spec, take_census(spec, parts, trusting))

    def each_part(states: dict[str, State], condense: Callable[[Scope, Floats], Any]) -> Any:
        return parts.total(partial(_with_scope, reader, states, condense))

    try:
        states = learn_states(reader.calculations, each_part)
        return reader, Survey(*parts.total(partial(_surveyed, reader, states)))
    except NotPlain:
        return survey(spec, parts, trusting=False)


def _with_scope(
    reader: Reader, states: dict[str, State], work: Callable[[Scope, Floats], Any], number: int, table: Table
) -> Any:
    inputs, _ = reader(table)
    return work(inputs.scope(states), weights_of(reader.spec, inputs)[0]) if len(inputs.rows) else None


def _surveyed(
    reader: Reader, states: dict[str, State], number: int, table: Table
) -> tuple[Counter[int], Counter[int], Floats, Exclusions, ExampleRows, list[tuple[str, str]]]:
    inputs, exclusions = reader(table)
    size = len(inputs.rows)
    columns = dict(inputs.columns)
    response = reader.census.formula.response
    for block in inputs.blocks:
        matrix = block.matrix.toarray(order="F") if block.sparse else block.matrix
        columns |= {(name, False): matrix[:, at] for at, name in enumerate(block.names)}
    trials = np.ones(size)
    if is_cbind(response):
        trials = np.add(*successes_and_failures(response, inputs.scope(states)))
    every_row = ExampleRows(columns, size, reader.calculations, states, inputs.codebooks)
    example_rows = every_row.thinned(inputs.place)
    return (
        Counter({number: table.n_rows}),
        Counter({number: size}),
        weight_sums(*weights_of(reader.spec, inputs), trials),
        exclusions,
        example_rows,
        [(table.source, note) for note in table.notes],
    )
