"""Means and contrasts set one of the data's columns to the same value in every row, for several values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.data.cells import loosely
from regspec.data.columns import Column, Labels
from regspec.data.sources import read
from regspec.design.blueprint import Blueprint
from regspec.design.expressions import is_missing, take
from regspec.design.formula import AS_WRITTEN
from regspec.design.inputs import Inputs, PlainColumns, readings_of
from regspec.design.quantiles import quantiles
from regspec.design.sources import Reading
from regspec.design.terms import Variable
from regspec.errors import DataError, did_you_mean, listing
from regspec.language.formulas import calculated, column_names
from regspec.language.spec import Spec
from regspec.language.syntax import Call, Expr, Name, Text

QUARTILES = np.array([0.25, 0.5, 0.75])


def columns_read(blueprint: Blueprint, variables: Iterable[Variable]) -> list[str]:
    """Return the data's columns that these variables read."""
    return list(dict.fromkeys(name for name, _ in readings_of(variables, blueprint.sources.is_constant)))


def predictor_named(blueprint: Blueprint, name: str) -> str:
    """Return the spec's spelling of a column that the right side of the formula reads."""
    variables = [variable for term in blueprint.terms for variable in term]
    columns = columns_read(blueprint, [*variables, *blueprint.offsets, *blueprint.response.conditions])
    if name in columns:
        return name
    matches = [column for column in columns if loosely(column) == loosely(name)]
    if len(matches) == 1:
        return matches[0]
    hint = did_you_mean(name, columns) or f" Its columns are {listing(columns) or 'none'}."
    raise DataError(
        f"Means and contrasts are for a column that the model reads, and {name} is not one.{hint}"
    )


def subgroupings(blueprint: Blueprint, column: str) -> dict[str, int]:
    """Return the factors and columns that a column interacts with, each with the term that joins the two."""
    found = {}
    for at, term in enumerate(blueprint.terms):
        others = [variable for variable in term if column not in columns_read(blueprint, [variable])]
        if len(term) != 2 or len(others) != 1:
            continue
        (other,) = others
        if isinstance(other, str):
            found[other] = at
        elif isinstance(blueprint.shapes.get(other), tuple):
            found[_relabelled_column(other) or str(other)] = at
    return found


def _relabelled_column(factor: Expr) -> str:
    """Return the column whose own values are a factor's levels, as in factor(site), or else ""."""
    if not (isinstance(factor, Call) and factor.function in (*AS_WRITTEN, "relevel", "strata")):
        return ""
    first, *others = calculated(factor)
    return first.name if isinstance(first, Name) and not others else ""


def check_contrast(spec: Spec, blueprint: Blueprint) -> None:
    """Raise, before any time is spent on fitting, unless the model reads each column of contrast=."""
    if not spec["contrast"]:
        return
    for name in column_names(spec["contrast"]):
        try:
            predictor_named(blueprint, name.name)
        except DataError as error:
            raise DataError(name.place.explain(str(error))) from None


def with_own_column(inputs: Inputs, name: str) -> Inputs:
    """Return the same inputs with this column out of any block, so that it can be replaced alone."""
    if name not in inputs.blocked:
        return inputs
    blocks = []
    columns = dict(inputs.columns)
    for block in inputs.blocks:
        if name not in block.names:
            blocks.append(block)
            continue
        at = block.names.index(name)
        own = block.matrix[:, [at]]
        columns[name, False] = (own.toarray() if block.sparse else own)[:, 0]
        others = np.delete(np.arange(len(block.names)), at)
        if len(others):
            blocks.append(PlainColumns([block.names[other] for other in others], block.matrix[:, others]))
    return replace(inputs, blocks=blocks, columns=columns)


@dataclass(frozen=True, eq=False)
class Settings:
    """A formula may read one column both for what it holds and as written, so each reading has the values."""

    name: str
    cells: Mapping[Reading, Column]  # with a row for each value
    values: tuple[str | float, ...]  # as users see them

    @staticmethod
    def of(
        blueprint: Blueprint, name: str, inputs: Inputs, counts: Floats, given: Sequence[Any] | None
    ) -> "Settings":
        """Read the `given` values as a new file's cells would be read, or else choose some from `inputs`."""
        training = {reading: column for reading, column in inputs.columns.items() if reading[0] == name}
        # Where a number is also a factor, only its levels will do.
        leading = max(training, key=lambda reading: isinstance(training[reading], Labels))
        column = training[leading]
        if given is not None:
            table = read({name: list(given)})
            cells = {reading: blueprint.sources.column(table, *reading) for reading in training}
            _check_given(name, cells[leading], column)
        elif isinstance(column, Labels):
            rows = first_rows(blueprint, name, column)
            cells = {reading: take(own, rows) for reading, own in training.items()}
        else:
            cells = {leading: typical_numbers(column, counts)}
        source = blueprint.sources.named.get(leading)
        return Settings(name, cells, values_in(cells[leading], bool(source and source.type.kind == "date")))

    def put_in(self, inputs: Inputs, value: int) -> Inputs:
        """Return the inputs with the column set to one of the values in every row."""
        everywhere = np.full(len(inputs.rows), value)
        changed = {reading: take(column, everywhere) for reading, column in self.cells.items()}
        unfilled = None if inputs.unfilled is None else {**inputs.unfilled, **changed}
        return replace(inputs, columns={**inputs.columns, **changed}, unfilled=unfilled)

    def outside(self, inputs: Inputs) -> list[str | float]:
        """Return the values that lie beyond all those of the inputs."""
        own = self.cells.get((self.name, False))
        seen = inputs.columns.get((self.name, False))
        if not (isinstance(own, np.ndarray) and isinstance(seen, np.ndarray)):
            return []
        return [self.values[at] for at in np.flatnonzero((own < np.nanmin(seen)) | (own > np.nanmax(seen)))]


def first_rows(blueprint: Blueprint, name: str, column: Column) -> Ints:
    """Return the first row that has each value. They are in order, which for a factor is the model's."""
    present = np.flatnonzero(~is_missing(column))
    keys = column.codes if isinstance(column, Labels) else column
    rows = present[np.unique(keys[present], return_index=True)[1]]
    labels = [str(value).removesuffix(".0") for value in values_in(take(column, rows), is_date=False)]
    for variable, levels in blueprint.shapes.items():
        has_these_levels = isinstance(levels, tuple) and {*levels} == {*labels}
        if has_these_levels and columns_read(blueprint, [variable]) == [name]:
            return rows[pd.Index(labels).get_indexer(pd.Index(np.atleast_1d(levels)))]
    return rows


def typical_numbers(column: Floats, counts: Floats) -> Floats:
    """Return the distinct quartiles, as R's quantile gives them. Where those say nothing, as of a column
    of 0 and 1, return its least and greatest values."""
    present = ~np.isnan(column)
    distinct = np.unique(column[present])
    quartiles = np.unique(quantiles(column[present], counts[present], QUARTILES))
    if len(distinct) > 2 and len(quartiles) > 1:
        return quartiles
    return np.unique(distinct[[0, -1]])


def values_in(column: Column, is_date: bool) -> tuple[str | float, ...]:
    """Return the cells of a column that has no gap, as labels, dates or numbers."""
    if isinstance(column, Labels):
        return tuple(column.levels[code] for code in column.codes)
    if is_date:
        dates = pd.to_datetime(column, unit="D").round("s")
        return tuple(str(date).removesuffix(" 00:00:00") for date in dates)
    return tuple(column.tolist())


def _check_given(name: str, given: Column, training: Column) -> None:
    if is_missing(given).any() or not (isinstance(given, Labels) or np.isfinite(given).all()):
        raise DataError(f"values= has a missing or infinite value for {name}.")
    if not (isinstance(given, Labels) and isinstance(training, Labels)):
        return
    levels = training.used().levels
    for value in map(str, values_in(given, is_date=False)):
        if value not in levels:
            hint = did_you_mean(value, levels) or f" Its levels are {listing(levels)}."
            raise DataError(f"No training row has the level {Text(value)} of {name}.{hint}")
