"""This holds the data's columns while their gaps are drawn, and makes the model's columns from them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regspec import limits
from regspec.arrays import Bools, Floats, Ints
from regspec.data.columns import Column, Labels
from regspec.design.bases import State
from regspec.design.blueprint import Blueprint
from regspec.design.expressions import is_missing, take
from regspec.design.inputs import Inputs, readings_of
from regspec.design.multiple.straightening import LogScale, log_scale
from regspec.design.predictors import Predictors
from regspec.design.sources import Reading
from regspec.errors import DataError
from regspec.problem.rows import Rows
from regspec.solvers.linalg.r_factor import dense

# A column with no more values than this is only ever given one of them.
MOST_MATCHED_VALUES = 10


@dataclass(frozen=True)
class Roles:
    """This says what the model does with the data's columns, as far as the draws must know it."""

    bounded: Collection[Reading]  # those that must stay in a function's domain
    floored: Collection[Reading]  # those among them whose functions take any positive number
    redundant: Collection[Reading]  # those that others determine, and that play no part
    auxiliary: Sequence[Reading]  # those of using=


@dataclass(frozen=True, eq=False)
class DataColumn:
    """This is one column of the data. Its `values` are numbers or codes, and its gaps are overwritten."""

    reading: Reading
    original: Floats | Labels
    values: Floats
    lacking: Bools
    distinct: Floats  # the values that were observed, rising
    scale: LogScale | None = None  # on which regressions take it, if not its own

    @staticmethod
    def of(reading: Reading, column: Floats | Labels, everywhere: Floats | Labels) -> "DataColumn":
        """Make it of some rows. `everywhere` is the column in the whole sample, which has some value."""
        lacking = is_missing(column)
        values = _as_floats(column)
        distinct = np.unique(values[~lacking])
        if not len(distinct):
            # It is constant in these rows whatever fills it, so any valid value does.
            distinct = _as_floats(everywhere)[~is_missing(everywhere)][:1]
        if isinstance(column, Labels) and lacking.any() and len(distinct) > limits.IMPUTED_LEVELS:
            name = reading[0]
            raise DataError(
                f"{name} has gaps and {len(distinct):,} levels, and missing=multiple draws from at "
                f"most {limits.IMPUTED_LEVELS}. Write addNA({name}), or drop those rows with rows=."
            )
        values[lacking] = distinct[0]
        return DataColumn(reading, column, values, lacking, distinct)

    def must_match(self, roles: Roles) -> bool:
        """Say whether it may only be given values that it has."""
        if self.reading in roles.floored and self.scale and self.scale.sign > 0:
            return False
        return self.reading in roles.bounded or len(self.distinct) <= MOST_MATCHED_VALUES

    @property
    def has_levels(self) -> bool:
        """Say whether it is drawn as a factor, as are numbers of two values."""
        return isinstance(self.original, Labels) or len(self.distinct) <= 2

    def as_numbers(self, values: Floats) -> Floats:
        """Return its columns in a regression, along a new last axis: the numbers, or an indicator of each
        level but the first."""
        if self.has_levels:
            return (values[..., None] == self.distinct[1:]).astype(float)
        return self.straight(values)[..., None]

    def straight(self, values: Floats) -> Floats:
        """Return numbers on the scale of the regressions."""
        return values if self.scale is None else self.scale.of(values)

    def from_straight(self, values: Floats) -> Floats:
        return values if self.scale is None else self.scale.undone(values)

    def as_column(self, values: Floats) -> Floats | Labels:
        """Return values of this column in the form that formulas work on."""
        if isinstance(self.original, Labels):
            return replace(self.original, codes=values.astype(self.original.codes.dtype))
        return values


def straightened(data: Mapping[Reading, DataColumn], rows: Rows, roles: Roles) -> dict[Reading, DataColumn]:
    """Put skewed columns on logarithmic scales, unless the complete rows are likelier without that.

    They are not where skewed columns add up to another, or where a factor causes the skew.
    """
    counts = rows.counts
    scales = {
        reading: log_scale(column.values[~column.lacking], rows.y[~column.lacking], counts[~column.lacking])
        for reading, column in data.items()
        if not column.has_levels and len(column.distinct) > MOST_MATCHED_VALUES
    }
    if not any(scales.values()):
        return dict(data)
    for reading in roles.floored:
        if (scale := scales.get(reading)) and scale.sign > 0:
            scales[reading] = scale.above(data[reading].distinct[0])
    logged = {reading: replace(column, scale=scales.get(reading)) for reading, column in data.items()}
    complete = ~np.any([column.lacking for column in data.values()], axis=0)
    width = sum(len(column.distinct) - 1 if column.has_levels else 1 for column in data.values())
    if complete.sum() <= 2 * width:
        return logged
    return min(dict(data), logged, key=lambda own: _normal_loss(own.values(), complete, counts[complete]))


def _normal_loss(columns: Collection[DataColumn], rows: Bools, counts: Floats) -> float:
    """Return the mean of −log density of some rows, if the columns are jointly normal on their scales."""
    z = np.hstack([column.as_numbers(column.values[rows]) for column in columns])
    centre, unit = centres_and_units(z)
    covariance = np.atleast_2d(np.cov((z - centre) / unit, rowvar=False, aweights=counts))
    loss = np.linalg.slogdet(covariance + 1e-10 * np.eye(len(unit)))[1] / 2
    loss += np.log(unit[np.isfinite(unit)]).sum()
    # The logarithm's derivative turns a density on its scale into one of the column itself.
    logs = (column.straight(column.values[rows]) for column in columns if column.scale)
    return float(loss + sum(np.average(own, weights=counts) for own in logs))


def _as_floats(column: Floats | Labels) -> Floats:
    return np.array(column.codes if isinstance(column, Labels) else column, float)


def by_reading(predictors: Predictors) -> dict[Reading, Floats | Labels]:
    """Return the predictors' columns one by one."""
    columns: dict[Reading, Floats | Labels] = {
        (name, False): predictors.numbers[:, at] for at, name in enumerate(predictors.names)
    }
    columns |= predictors.labels
    # A column that is read both as numbers and as labels would predict itself.
    for (name, written), labels in predictors.labels.items():
        if written and (name, False) in columns and is_missing(labels).any():
            raise DataError(f"For missing=multiple, {name} must be in factor() everywhere or nowhere.")
    return columns


class TermColumns:
    """This works out the model's columns, in original units, from the data's as they now stand."""

    def __init__(
        self,
        blueprint: Blueprint,
        states: dict[str, State],
        inputs: Inputs,
        data: Mapping[Reading, DataColumn],
    ) -> None:
        self._blueprint = blueprint
        self._states = states
        self._inputs = inputs
        self._data = data
        self._readings = [readings_of(term, blueprint.sources.is_constant) for term in blueprint.terms]
        self.terms_with: dict[Reading, list[int]] = {reading: [] for reading in data}
        for term, readings in enumerate(self._readings):
            for reading in dict.fromkeys(readings):
                self.terms_with[reading].append(term)

    def places(self, terms: Sequence[int]) -> Ints:
        """Return the design's columns of these terms, which are in rising order."""
        starts = self._blueprint.starts
        return np.array([column for term in terms for column in range(starts[term], starts[term + 1])], int)

    def is_plain(self, column: DataColumn) -> bool:
        """Say whether a column of numbers is in the model once, and just as it is."""
        terms = [self._blueprint.terms[term] for term in self.terms_with[column.reading]]
        return terms == [(column.reading[0],)] and not isinstance(column.original, Labels)

    def at(self, terms: Sequence[int], rows: Ints, changed: Mapping[Reading, Floats]) -> Floats:
        """Return these terms' columns by some rows, which may repeat, with some of the data `changed`."""
        columns: dict[Reading, Column] = {}
        unfilled: dict[Reading, Column] = {}
        for reading in dict.fromkeys(reading for term in terms for reading in self._readings[term]):
            own = self._data[reading]
            columns[reading] = own.as_column(changed[reading] if reading in changed else own.values[rows])
            unfilled[reading] = take(own.original, rows)
        inputs = replace(
            self._inputs, rows=self._inputs.rows[rows], blocks=[], columns=columns, unfilled=unfilled
        )
        places = self.places(terms)
        x = np.empty((len(places), len(rows)))
        values = self._blueprint.values(inputs, terms, self._states)
        for wanted, contents in self._blueprint.columns(inputs, values, terms):
            x[places.searchsorted(wanted)] = dense(contents).T
        return x


def centres_and_units(matrix: Floats) -> tuple[Floats, Floats]:
    """Return what standardises each column. A constant column has an infinite unit, which makes it 0."""
    # The squares of a column on a wild scale would overflow.
    peak = np.abs(matrix).max(axis=0, initial=np.finfo(float).tiny)
    scaled = matrix / peak
    spread = scaled.std(axis=0)
    return scaled.mean(axis=0) * peak, np.where(spread > 1e-13, spread * peak, np.inf)
