"""This picks out the new rows that a model can predict, and makes their columns and linear predictor."""

import inspect
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from traceback import walk_stack

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.data import frames
from regspec.data.columns import Column
from regspec.data.options import FileOptions, Usage
from regspec.data.sources import read
from regspec.data.table import Table
from regspec.design.blueprint import Blueprint
from regspec.design.eligibility import weights_of
from regspec.design.expressions import Scope, take
from regspec.design.inputs import Inputs
from regspec.design.panels import with_panel_columns
from regspec.design.settings import columns_read
from regspec.design.terms import Variable
from regspec.errors import RegspecWarning, counted, listing, printable
from regspec.problem.blocks import Block, in_rows
from regspec.problem.span import Span
from regspec.responses.quantities import Quantity
from regspec.results.absorbed import unlinked_rows
from regspec.results.record import Record
from regspec.runtime.caching import cached_property


def terms_of(blueprint: Blueprint, columns: Ints) -> list[int]:
    return np.unique(blueprint.term_of(columns)).tolist()


def variables_of(blueprint: Blueprint, terms: Sequence[int]) -> list[str]:
    """Return the data's columns that these terms read."""
    return columns_read(blueprint, (variable for term in terms for variable in blueprint.terms[term]))


def file_options(record: Record) -> FileOptions:
    """The model's columns pick out a file's header, and they alone settle its decimal mark.

    What `na=` made missing in training is missing in new files too.
    """
    blueprint = record.blueprint
    lone = (variable for term in blueprint.terms for variable in term if isinstance(variable, str))
    named = frozenset([*lone, *(name for name, _ in blueprint.sources.named)])
    return FileOptions(na=blueprint.sources.na, usage=Usage(named, dot=False))


@dataclass(frozen=True)
class Needs:
    """This is what a prediction reads. Both `NewRows` and the narrowing of wide data follow it."""

    terms: list[int]
    also: list[Variable]  # variables that are no part of those terms

    @staticmethod
    def of(record: Record, also: Sequence[Variable], limits: bool, span: Span | None) -> "Needs":
        """Return the needs. `limits` adds the columns of the model's table, and `span` its
        aliased columns."""
        columns = [record.used_columns]
        if span:
            columns.append(span.columns)
        if limits and record.covariance:
            columns.append(record.covariance.columns)
        absorbed = [factor.variable for factor in record.absorbed]
        terms = terms_of(record.blueprint, np.concatenate(columns))
        return Needs(terms, [*also, *record.blueprint.random_slopes, *absorbed])


def needed_part(
    record: Record, new: object, also: Sequence[Variable], limits: bool = False, others: Sequence[str] = ()
) -> object:
    """Return wide data with only `others` and the columns that `NewRows.of` reads. Other data stays."""
    if not frames.is_wide(new):
        return new
    needs = Needs.of(record, also, limits, record.span)
    names = record.blueprint.names_read(needs.terms, needs.also)
    return frames.narrowed(new, list(dict.fromkeys([*names, *others])))


def new_table(record: Record, new: object, every_row: bool = False) -> Table:
    table = read(new, file_options(record), every_row) if isinstance(new, str | os.PathLike) else read(new)
    return with_panel_columns(record.spec, table, record.blueprint.sources)


@dataclass(frozen=True, eq=False)
class NewRows:
    record: Record
    inputs: Inputs
    terms: list[int]
    values: Mapping[Variable, Column]
    missing: Mapping[str, Bools]  # by column, the table's rows that lack it
    warnings: tuple[str, ...] = ()
    averages: bool = True  # whether a new group gets the mean of the response, and not that of η

    @staticmethod
    def complete(record: Record, table: Table, terms: list[int], also: Sequence[Variable]) -> "NewRows":
        """Return the rows that have all that these terms and further variables need."""
        inputs = record.blueprint.read(table, terms, also)
        missing = record.blueprint.lacking(inputs, terms, also)
        lacking = np.logical_or.reduce([np.zeros(table.n_rows, bool), *missing.values()])
        return NewRows(record, inputs, terms, {}, missing)._where(~lacking)

    @staticmethod
    def of(record: Record, table: Table, also: Sequence[Variable] = (), limits: bool = False) -> "NewRows":
        """Return the rows that the model can predict. `limits` asks for the columns of its table too."""
        blueprint = record.blueprint
        span = record.span
        # Data that leaves out an aliased column says nothing against the relation that it had.
        if span and not all(map(table.has, variables_of(blueprint, terms_of(blueprint, span.columns)))):
            span = None
        needs = Needs.of(record, also, limits, span)
        rows = NewRows.complete(record, table, needs.terms, needs.also)
        if span and len(rows) and (outside := span.outside(rows.columns(span.columns))).any():
            rows = rows._warning(outside, _outside_span(record))._where(~outside)
        if record.absorbed and len(rows) and (unlinked := unlinked_rows(record.absorbed, rows.cells)).any():
            names = listing(factor.name for factor in record.absorbed)
            cause = f"left without a prediction, since no training rows link those levels of {names}"
            rows = rows._warning(unlinked, cause)._where(~unlinked)
        if record.ranges and len(rows) and (far := record.ranges.far_outside(rows.inputs)):
            cause = f"far outside the training range of {listing(far, 5, 'or')}, where the model is a guess"
            rows = rows._warning(np.logical_or.reduce(list(far.values())), cause)
        return rows

    def __len__(self) -> int:
        return len(self.inputs.rows)

    def blocks(self, size: int) -> Iterator["NewRows"]:
        """This yields the rows in order, in blocks of at most `size`."""
        if len(self) > size:
            for start in range(0, len(self), size):
                block = np.arange(start, min(start + size, len(self)))
                values = {variable: take(value, block) for variable, value in self.values.items()}
                yield replace(self, inputs=self.inputs.take(block), values=values)
        elif len(self):
            yield self

    def filled(self, table: Table) -> dict[str, Bools]:
        """Return the table's rows in which the model needed a gap filled, by column."""
        if self.record.blueprint.imputer is None:
            return {}
        bare = replace(self.record.blueprint, imputer=None)
        return bare.lacking(bare.read(table, self.terms), self.terms)

    def without_limits_if_filled(self, table: Table) -> tuple["NewRows", Ints]:
        """Return these rows with a warning of any that had a gap filled, and their places in the table."""
        filled = np.logical_or.reduce([np.zeros(table.n_rows, bool), *self.filled(table).values()])
        own = filled[self.inputs.rows]
        if not own.any():
            return self, np.arange(0)
        cause = (
            "left without a prediction interval, since only validate= measures the error of a filled value"
        )
        return self._warning(own, cause), self.inputs.rows[own]

    def _where(self, wanted: Bools) -> "NewRows":
        inputs = self.inputs.where(wanted)
        values = self.record.blueprint.values(inputs, self.terms) if wanted.any() else {}
        return replace(self, inputs=inputs, values=values)

    def _warning(self, rows: Bools, cause: str) -> "NewRows":
        count = int(rows.sum())
        first = self.inputs.place(int(np.argmax(rows)))
        subject = f"1 row ({first}) is"
        if count > 1:
            subject = f"{counted(count, 'row')} (the first at {first}) are"
        return replace(self, warnings=(*self.warnings, f"{subject} {cause}."))

    @cached_property
    def random(self) -> list[Block]:
        """Return the blocks of these rows' random effects."""
        return self.record.blueprint.blocks(self.inputs)

    @cached_property
    def group_parts(self) -> tuple[Floats, Floats]:
        """Return what each row's known groups add to η, and the variance of what its new groups add."""
        assert self.record.groups is not None
        return in_rows(self.record.groups.effects, self.random)

    def link(self, intercept: float | Floats, slopes: Floats) -> Floats:
        """Return the η that gives each row's prediction, which for a new group is the mean over groups."""
        return self.over_groups(self.linear_predictor(intercept, slopes))

    def own(self, quantity: Quantity) -> Quantity:
        """Return a quantity as it is for these rows and their groups."""
        quantity = quantity.for_rows(self.cells)
        return quantity.over_groups(self.group_parts[1]) if self.record.groups else quantity

    def over_groups(self, eta: Floats) -> Floats:
        """Return the η whose inverse link is the mean, over the effects of new groups, of that of `eta`."""
        if self.record.groups is None or not self.averages or not self.group_parts[1].any():
            return eta
        return self.record.family.averaged(eta, self.group_parts[1])

    def linear_predictor(self, intercept: float | Floats, slopes: Floats) -> Floats:
        """Return η with the offset and known groups' effects: equations by rows, if there are several."""
        product = np.zeros((*slopes.shape[:-1], len(self)))
        blueprint = self.record.blueprint
        for columns, contents in self.record.blueprint.columns(self.inputs, self.values, self.terms):
            product += (contents @ slopes[..., columns].T).T
        if blueprint.offsets:
            product += blueprint.offset(self.cells)
        for factor in self.record.absorbed:
            product += factor.in_rows(self.cells, self.record.spec["unseen"].name)
        if self.record.groups:
            product += self.group_parts[0]
        return np.asarray(intercept)[..., None] + product

    def columns(self, wanted: Ints) -> Floats:
        """Return some columns of the design, in original units."""
        x = np.zeros((len(self), len(wanted)))
        place = np.full(len(self.record.spreads), -1)
        place[wanted] = np.arange(len(wanted))
        for columns, contents in self.record.blueprint.columns(self.inputs, self.values, self.terms):
            if len(inside := np.flatnonzero(place[columns] >= 0)):
                if isinstance(contents, np.ndarray):
                    x[:, place[columns[inside]]] = contents[:, inside]
                else:
                    x[:, place[columns[inside]]] = contents.tocsc()[:, inside].toarray()
        return x

    @property
    def cells(self) -> Scope:
        return self.inputs.scope(self.record.blueprint.states)

    def weights(self) -> tuple[Floats, Floats]:
        """Return each row's count and relative weight, which are 1 unless their column was read."""
        column = self.record.spec.weight_column
        if column and (column.name, False) in self.inputs.columns:
            return weights_of(self.record.spec, self.inputs)
        return np.ones(len(self)), np.ones(len(self))


def _outside_span(record: Record) -> str:
    assert record.span is not None
    names = [record.blueprint.term_names[term] for term in terms_of(record.blueprint, record.span.columns)]
    return f"left without a prediction, since no training row had such a combination of {listing(names, 5)}"


def warn(*messages: str) -> None:
    """Issue warnings from the user's line that asked for the prediction."""
    for message in messages:
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(inspect.currentframe()))
        ours = max(level for level, name in enumerate(modules, 1) if name.startswith("regspec."))
        warnings.warn(printable(message), RegspecWarning, stacklevel=ours + 1)
