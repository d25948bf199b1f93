"""A blueprint has all that is needed to turn any rows into the columns of a design. It holds no rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.data.columns import Column, Labels
from regspec.data.table import Table
from regspec.design.bases import State
from regspec.design.coding import Coding, Shape
from regspec.design.expressions import Scope, as_numbers, recoded
from regspec.design.imputation import Imputer
from regspec.design.inputs import Inputs, as_expr, by_column, loose_variables, readings_of
from regspec.design.predictors import Predictors
from regspec.design.random import RandomFactor, group_labels
from regspec.design.sources import Sources
from regspec.design.terms import INTERCEPT_NAME, Variable, curve_of, lines_of_curves
from regspec.design.unseen import averaged_columns, check_shares
from regspec.errors import DataError, did_you_mean, listing
from regspec.language.bases import is_smooth
from regspec.language.syntax import Expr, Text, quoted
from regspec.problem.blocks import Block
from regspec.responses.response import Response
from regspec.runtime.caching import cached_property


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
    imputer: Imputer | None = None
    level_shares: Mapping[str, Floats] | None = None  # by factor, under unseen=average
    random: tuple[RandomFactor, ...] = ()

    def __post_init__(self) -> None:
        """Check the parts against each other, since a saved blueprint may have been forged."""
        if self.level_shares:
            check_shares(self.level_shares, self.shapes)
        if self.imputer:
            variables = (variable for term in self.terms for variable in term)
            if not {*readings_of(variables, self.sources.is_constant)} <= {*self.imputer.readings}:
                raise ValueError("its imputation does not match its terms")

    @cached_property
    def coding(self) -> Coding:
        return Coding(self.terms, self.shapes, self.intercept)

    @cached_property
    def term_names(self) -> tuple[str, ...]:
        names = [str(term[0]) if len(term) == 1 else _product_name(term) for term in self.terms]
        return self._told_apart(names, range(len(names)))

    @cached_property
    def smooths(self) -> dict[int, int]:
        """This gives, for each term that is the curve of a smooth, the term that is its straight line."""
        if not any(map(is_smooth, self.shapes)):
            return {}
        return lines_of_curves(self.terms)

    def smooths_among(self, terms: Iterable[int]) -> dict[int, int]:
        """Return those of `smooths` whose curves are among these terms."""
        return {term: self.smooths[term] for term in terms if term in self.smooths} if self.smooths else {}

    def names_of(self, terms: Sequence[int]) -> list[str]:
        """Return the names of a model's terms. A smooth's name stands for its straight line too."""
        lines = set(self.smooths_among(terms).values())
        return [self.term_names[term] for term in terms if term not in lines]

    @cached_property
    def starts(self) -> Ints:
        widths = np.ones(len(self.terms), int)
        widths[list(self.coding.names)] = [len(names) for names in self.coding.names.values()]
        return np.concatenate([[0], np.cumsum(widths)])

    def term_of(self, columns: Ints) -> Ints:
        """Return the term that each column belongs to. The column −1, an intercept's, has the term −1."""
        return np.searchsorted(self.starts, columns, side="right") - 1

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        if not (coded := self.coding.names):
            return self.term_names
        names = [name for at, term in enumerate(self.term_names) for name in coded.get(at, (term,))]
        return self._told_apart(names, np.repeat(range(len(self.terms)), np.diff(self.starts)).tolist())

    def _told_apart(self, names: list[str], terms: Sequence[int]) -> tuple[str, ...]:
        """A header such as log(x) gets back-ticks where it would be taken for another coefficient."""
        if len({INTERCEPT_NAME, *names}) <= len(names):
            uses = Counter([INTERCEPT_NAME, *names])
            for at, (name, term) in enumerate(zip(names, terms, strict=True)):
                if uses[name] > 1 and self.terms[term] == (name,):
                    names[at] = quoted(name, "`")
        return tuple(names)

    def names_read(self, terms: Sequence[int], also: Sequence[Variable] = ()) -> list[str]:
        """Return the names of all the data's columns that `read` and `blocks` may ask for."""
        in_terms = [variable for term in terms for variable in self.terms[term]]
        groups = [variable for factor in self.random for variable in factor.groups]
        readings = readings_of([*in_terms, *self.offsets, *also, *groups], self.sources.is_constant)
        if self.imputer:
            readings += self.imputer.readings
        return list(dict.fromkeys(name for name, _ in readings))

    def read(self, table: Table, terms: Sequence[int], also: Sequence[Variable] = ()) -> Inputs:
        """Return what these terms, the offsets and `also` need of new data, prepared as in training."""
        inputs = self._read(table, [self.terms[term] for term in terms], [*self.offsets, *also])
        if not (self.imputer and inputs.missing(np.ones(table.n_rows, bool))):
            return inputs
        # Columns that the terms do not use still help to fill those that they do, if the data has them.
        readings = [reading for reading in self.imputer.readings if table.has(reading[0])]
        helpers = self._read(table, [(name,) for name, written in readings if not written], [])
        loose = {key: self.sources.column(table, *key) for key in readings if key[1]} | dict(helpers.columns)
        predictors = Predictors.of(replace(helpers, columns=loose), list(loose))
        return self.imputer.filled(predictors).put_in(inputs)

    def _read(self, table: Table, terms: list[tuple[Variable, ...]], also: list[Variable]) -> Inputs:
        numbers = table.plain | table.sparse if table.sparse else table.plain
        lone = (term[0] for term in terms if len(term) == 1 and term[0] in numbers)
        blocked = {name: name for name in lone if isinstance(name, str) and self.sources.is_plain(name)}
        readings = readings_of([*loose_variables(terms, blocked), *also], self.sources.is_constant)
        return Inputs.read(table, blocked, readings, self.sources)

    def lacking(
        self, inputs: Inputs, terms: Sequence[int], also: Sequence[Variable] = ()
    ) -> dict[str, Bools]:
        """Return the rows of `read`'s result that cannot be predicted, by the column that they lack."""
        every_row = np.ones(len(inputs.rows), bool)
        slopes = [variable for variable in also if variable in self.random_slopes]
        as_read = [*self.offsets, *(variable for variable in also if variable not in slopes)]
        gaps = inputs.without_predictors().gaps(as_read, self.states)
        if inputs.missing(every_row):
            variables = loose_variables([self.terms[term] for term in terms], inputs.blocked)
            gaps = inputs.gaps([*variables, *slopes], self.states) + gaps
        return by_column(gaps, every_row)

    def values(
        self, inputs: Inputs, terms: Sequence[int], states: dict[str, State] | None = None
    ) -> dict[Variable, Column]:
        """Return the variables of these terms that are not in a block, each in its shape."""
        scope = inputs.scope(states or self.states)
        variables = loose_variables([self.terms[term] for term in terms], inputs.blocked)
        return {variable: self.shaped(variable, value_of(variable, scope), scope) for variable in variables}

    def shaped(self, variable: Variable, value: Column, scope: Scope) -> Column:
        levels = self.shapes.get(variable)
        if not isinstance(value, Labels) and value.shape[1:] == ((levels,) if levels else ()):
            return value
        if not isinstance(value, Labels) or not isinstance(levels, tuple):
            raise DataError(f"{variable} is not of the type that it had in training.")
        known = recoded(value, levels)
        if self.unseen_as_baseline:
            return Labels(np.maximum(known.codes, 0), levels)
        if (unseen := known.codes < 0).any() and not self.level_shares:
            row = int(np.argmax(unseen))
            level = value.levels[value.codes[row]]
            raise DataError(
                f"{variable} is {Text(level)} at {scope.place(row)}, a level that the model has not seen."
                f"{did_you_mean(level, levels)} Its levels are {listing(levels)}. "
                "Fit with unseen=average to give new levels the mean effect, or with unseen=baseline to "
                "treat them as the first of these."
            )
        return Labels(known.codes, levels)

    def offset(self, scope: Scope) -> Floats:
        total = np.zeros(scope.size)
        for offset in self.offsets:
            total += scope.finite_numbers(offset)
        return total

    def columns(
        self, inputs: Inputs, values: Mapping[Variable, Column], terms: Sequence[int]
    ) -> Iterator[tuple[Ints, Matrix]]:
        """Yield these terms' columns, some at a time, as their places in the design and their contents."""
        starts = self.starts
        coded = self.coding.terms
        plain = {self.terms[term][0]: term for term in terms if term not in coded}
        for block in inputs.blocks:
            yield starts[list(map(plain.pop, block.names))], block.matrix
        for variable, term in plain.items():
            yield starts[[term]], as_numbers(values[variable], as_expr(variable))[:, None]
        for term in terms:
            if term not in coded:
                continue
            start = starts[term]
            for contents in self._coded(term, values, len(inputs.rows)):
                yield np.arange(start, start + contents.shape[1]), contents
                start += contents.shape[1]

    @property
    def random_slopes(self) -> list[Variable]:
        """Return the variables that the random effects multiply."""
        return list(dict.fromkeys(variable for factor in self.random for variable in factor.variables))

    def blocks(self, inputs: Inputs) -> list[Block]:
        """Return the random effects of new rows, whose groups are new where they lack a label or a column."""
        table = inputs.table
        scope = inputs.scope(self.states)
        blocks = []
        for factor in self.random:
            codes = np.full(len(inputs.rows), -1)
            readings = readings_of(factor.groups, self.sources.is_constant)
            if all(table.has(name) for name, _ in readings):
                labelled = Inputs.read(table, {}, readings, self.sources).take(inputs.rows).scope(self.states)
                codes = factor.codes([group_labels(variable, labelled) for variable in factor.groups])
            blocks.append(factor.block(codes, factor.columns(scope)))
        return blocks

    def _coded(self, term: int, values: Mapping[Variable, Column], size: int) -> Iterator[Matrix]:
        if self.level_shares:
            return averaged_columns(self.coding, term, values, size, self.level_shares)
        return self.coding.columns(term, values, size)


def _product_name(term: tuple[Variable, ...]) -> str:
    """A curve's own text names the variable that multiplies it, in by=."""
    return str(curve_of(term) or ":".join(map(str, term)))


def value_of(variable: Variable, scope: Scope) -> Column:
    return scope.finite(as_expr(variable))
