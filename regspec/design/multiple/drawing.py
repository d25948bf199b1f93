"""This makes the imputations of a sample, or of one of its training sets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.design.bases import State
from regspec.design.expressions import take
from regspec.design.inputs import Inputs
from regspec.design.multiple.chain import ImputationChain
from regspec.design.multiple.columns import DataColumn, Roles, TermColumns, by_reading, straightened
from regspec.design.multiple.groups import RandomSlope, RowGroups
from regspec.design.predictors import Predictors
from regspec.design.relearning import Rebuilder
from regspec.design.sources import Reading
from regspec.problem.imputations import Imputations
from regspec.problem.outcomes import with_present_outcomes
from regspec.problem.rows import Rows
from regspec.problem.sample import written_out
from regspec.runtime.jobs import progress

# With the seed, this keeps the draws apart from those of any split.
STREAM = 1987
# Up to this many strata each get a coefficient in the regressions. More are treated as groups.
FEW_STRATA = 20
# Columns determine a random slope's variable if they leave less than this share of its range.
ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Drawer:
    """A drawer has all that is needed to impute any rows of one sample."""

    rebuild: Rebuilder
    inputs: Inputs  # of all the rows, with their gaps
    predictors: Predictors  # the same, with the columns of using=
    incomplete: Bools  # the rows in which some term rests on a gap
    roles: Roles
    times: int
    seed: int

    def __call__(self, rows: Rows, positions: Ints, states: dict[str, State]) -> "DrawnImputations":
        """Impute the rows at these positions in the sample, from nothing but their own values."""
        origin, counts = written_out(rows.counts, rows.p, self.incomplete[positions])
        separate = replace(rows.take(origin), counts=counts, relearn=None)
        # A training set's matrix has all the sample's rows, and need not be kept.
        separate = replace(separate, source=np.empty((len(self.incomplete), 0)))
        positions = positions[origin]
        inputs = self.inputs.take(positions)
        data = {
            reading: DataColumn.of(reading, take(column, positions), column)
            for reading, column in by_reading(self.predictors).items()
        }
        data = straightened(data, separate, self.roles)
        terms = TermColumns(self.rebuild.lenient, states, inputs, data)
        random = np.random.default_rng([self.seed, STREAM])
        conditions, groupings = _conditions_and_groupings(separate)
        present = with_present_outcomes(separate) if separate.response.lacks_outcome(separate.tally) else None
        slopes = _random_slopes(rows.take(origin), counts)
        chain = ImputationChain(
            present or separate, data, terms, conditions, groupings, slopes, self.roles, random
        )
        incomplete_columns = [column for column in data.values() if column.lacking.any()]
        with progress("Imputing", self.times) as advance:
            draws = [
                {column.reading: column.values[column.lacking] for column in incomplete_columns}
                for _ in chain.states(self.times, advance)
            ]
        repeated = self.incomplete[positions]
        if rows.blocks:
            # Beside the group's one random effect, its several draws would pass for variation within it.
            repeated[chain.rows_of_groups_with_gaps] = False
        return DrawnImputations(separate, origin, repeated, self, states, inputs, data, draws)


def _conditions_and_groupings(rows: Rows) -> tuple[Floats, list[RowGroups]]:
    """Return columns for the offset, the weights and the strata, and the ways in which rows are grouped."""
    conditions = [rows.offset, np.log(rows.relative * rows.trials)]
    codes = [] if rows.sampling.clusters is None else [rows.sampling.clusters]
    codes += rows.group_codes
    if rows.follow_up is not None:
        strata = np.unique(rows.follow_up.stratum)
        if len(strata) <= FEW_STRATA:
            conditions += [rows.follow_up.stratum == stratum for stratum in strata[1:]]
        else:
            codes.append(rows.follow_up.stratum)
    groupings: list[RowGroups] = []
    for groups in (RowGroups.of(each, rows.counts) for each in codes):
        is_new = not any(np.array_equal(groups.codes, other.codes) for other in groupings)
        if is_new and 1 < len(groups) < len(rows.y):
            groupings.append(groups)
    varying = [column for column in conditions if (column != column[0]).any()]
    return np.column_stack([np.empty((len(rows.y), 0)), *varying]), groupings


def _random_slopes(rows: Rows, counts: Floats) -> list[RandomSlope]:
    """Return each random effect that is not an intercept, for the model's columns in their original units."""
    varying = [(block.codes, z) for block in rows.blocks for z in block.z if np.ptp(z)]
    if not varying:
        return []
    x = rows.dense(np.arange(rows.p))
    slopes = []
    for codes, z in varying:
        loadings = np.linalg.lstsq(x - x.mean(axis=0), z - z.mean())[0]
        if np.ptp(z - x @ loadings) > ROUNDING * np.ptp(z):
            loadings[:] = 0  # it is not among the terms, and then it has no gaps
        in_own_units = loadings / rows.model.unit
        base = z - x @ loadings - in_own_units @ rows.model.centre
        slopes.append(RandomSlope(RowGroups.of(codes, counts), base, in_own_units))
    return slopes


@dataclass(frozen=True, eq=False)
class DrawnImputations(Imputations):
    """Only the cells that were drawn are held, and each imputation's matrix is made from them on demand."""

    drawer: Drawer
    states: dict[str, State]
    inputs: Inputs
    data: Mapping[Reading, DataColumn]
    draws: Sequence[Mapping[Reading, Floats]]

    def __len__(self) -> int:
        return len(self.draws)

    def completed(self, number: int) -> Rows:
        inputs = self._inputs_of(number)
        rebuild = self.drawer.rebuild
        blocks = rebuild.blocks(self.rows.blocks, inputs)
        return replace(self.rows, source=rebuild(inputs, self.states), index=None, blocks=blocks)

    def completed_inputs(self) -> Iterator[Inputs]:
        """Yield the data's columns as each imputation completes them."""
        return map(self._inputs_of, range(len(self)))

    def _inputs_of(self, number: int) -> Inputs:
        columns = {}
        for reading, column in self.data.items():
            values = column.values.copy()
            values[column.lacking] = self.draws[number].get(reading, ())
            columns[reading] = column.as_column(values)
        names = self.drawer.predictors.names
        numbers = np.reshape([columns[name, False] for name in names], (len(names), len(self.origin))).T
        labels = {reading: columns[reading] for reading in self.drawer.predictors.labels}
        return Predictors(names, numbers, labels).put_in(self.inputs)  # type: ignore[arg-type]

    def redrawn(self, part: Rows) -> Rows:
        return replace(part, imputations=self.drawer(part, part.positions, self.states))
