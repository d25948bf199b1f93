"""All that is needed to turn any rows into the columns of a design. It holds no rows itself."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.data.columns import Column, Labels
from regspec.data.table import Table
from regspec.design.bases import State
from regspec.design.coding import Coding, Shape
from regspec.design.expressions import Scope, as_numbers, recoded
from regspec.design.inputs import Inputs, as_expr, by_column, loose_variables, readings_of
from regspec.design.response import Response
from regspec.design.sources import Sources
from regspec.design.terms import Variable
from regspec.errors import DataError, did_you_mean, listing
from regspec.language.syntax import Expr, Text, quoted
from regspec.runtime.caching import cached_property

INTERCEPT = "(Intercept)"


@dataclass(frozen=True, eq=False)
class Blueprint:
    response: Response
    terms: Sequence[tuple[Variable, ...]]
    intercept: bool
    offsets: Sequence[Expr]
    sources: Sources
    shapes: Mapping[Variable, Shape]
    states: dict[str, State]
    unseen_as_baseline: bool

    @cached_property
    def coding(self) -> Coding:
        return Coding(self.terms, self.shapes, self.intercept)

    @cached_property
    def term_names(self) -> tuple[str, ...]:
        names = [str(term[0]) if len(term) == 1 else ":".join(map(str, term)) for term in self.terms]
        return self._told_apart(names, range(len(names)))

    @cached_property
    def starts(self) -> Ints:
        widths = np.ones(len(self.terms), int)
        widths[list(self.coding.names)] = [len(names) for names in self.coding.names.values()]
        return np.concatenate([[0], np.cumsum(widths)])

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        if not (coded := self.coding.names):
            return self.term_names
        names = [name for at, term in enumerate(self.term_names) for name in coded.get(at, (term,))]
        return self._told_apart(names, np.repeat(range(len(self.terms)), np.diff(self.starts)).tolist())

    def _told_apart(self, names: list[str], terms: Sequence[int]) -> tuple[str, ...]:
        """A header such as log(x) gets back-ticks where it would be taken for another coefficient."""
        if len({INTERCEPT, *names}) <= len(names):
            uses = Counter([INTERCEPT, *names])
            for at, (name, term) in enumerate(zip(names, terms, strict=True)):
                if uses[name] > 1 and self.terms[term] == (name,):
                    names[at] = quoted(name, "`")
        return tuple(names)

    def read(self, table: Table, terms: Sequence[int], also: Sequence[Variable] = ()) -> Inputs:
        """What these terms, the offsets and `also` need of new data, read as it was in training."""
        chosen = [self.terms[term] for term in terms]
        numbers = table.plain | table.sparse if table.sparse else table.plain
        lone = (term[0] for term in chosen if len(term) == 1 and term[0] in numbers)
        blocked = {name: name for name in lone if isinstance(name, str) and self.sources.is_plain(name)}
        variables = [*loose_variables(chosen, blocked), *self.offsets, *also]
        readings = readings_of(variables, self.sources.is_constant)
        return Inputs.read(table, blocked, readings, partial(self.sources.column, table))

    def lacking(
        self, inputs: Inputs, terms: Sequence[int], also: Sequence[Variable] = ()
    ) -> dict[str, Bools]:
        """The rows of what `read` gave that cannot be predicted, by the column that they need and lack."""
        if not inputs.missing(every_row := np.ones(len(inputs.rows), bool)):
            return {}
        variables = loose_variables([self.terms[term] for term in terms], inputs.blocked)
        return by_column(inputs.gaps([*variables, *self.offsets, *also], self.states), every_row)

    def values(self, inputs: Inputs, terms: Sequence[int]) -> dict[Variable, Column]:
        """The variables of these terms that are not in a block, each in its shape."""
        scope = inputs.scope(self.states)
        variables = loose_variables([self.terms[term] for term in terms], inputs.blocked)
        return {variable: self.shaped(variable, value_of(variable, scope), scope) for variable in variables}

    def shaped(self, variable: Variable, value: Column, scope: Scope) -> Column:
        levels = self.shapes.get(variable)
        if not isinstance(value, Labels) and value.shape[1:] == ((levels,) if levels else ()):
            return value
        if not isinstance(value, Labels) or not isinstance(levels, tuple):
            raise DataError(f"{variable} is not of the type that it had in training.")
        known = recoded(value, levels)
        if (unseen := known.codes < 0).any() and not self.unseen_as_baseline:
            row = int(np.argmax(unseen))
            level = value.levels[value.codes[row]]
            raise DataError(
                f"{variable} is {Text(level)} at {scope.place(row)}, a level that the model has not seen."
                f"{did_you_mean(level, levels)} Its levels are {listing(levels)}. "
                "To treat new levels as the first of these, fit with unseen=baseline."
            )
        return Labels(np.maximum(known.codes, 0), levels)

    def offset(self, scope: Scope) -> Floats:
        return sum(
            (as_numbers(scope.finite(offset), offset) for offset in self.offsets), np.zeros(scope.size)
        )

    def pieces(
        self, inputs: Inputs, values: Mapping[Variable, Column], terms: Sequence[int]
    ) -> Iterator[tuple[slice, Ints, Matrix]]:
        """Rows, columns and contents of the parts that make up these terms' columns."""
        every_row, starts, coding = slice(None), self.starts, self.coding
        mains = {self.terms[term][0]: term for term in terms if term not in coding.interactions}
        for block in inputs.blocks:
            yield every_row, starts[[mains.pop(name) for name in block.names]], block.matrix
        for variable, term in mains.items():
            yield (
                every_row,
                np.arange(starts[term], starts[term + 1]),
                coding.main_effect(variable, values[variable]),
            )
        if crossed := [term for term in terms if term in coding.interactions]:
            columns = np.concatenate([np.arange(starts[term], starts[term + 1]) for term in crossed])
            for rows, contents in coding.interaction_blocks(crossed, values, len(inputs.rows)):
                if not np.isfinite(contents.sum()):
                    raise DataError(
                        "An interaction is too large to be held as a number. Rescale its columns."
                    )
                yield rows, columns, contents


def value_of(variable: Variable, scope: Scope) -> Column:
    return scope.finite(as_expr(variable))
