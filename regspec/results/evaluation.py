"""An evaluation says how well a model predicts outside data."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.data.table import Table
from regspec.errors import DataError, RegspecError, counted, listing
from regspec.families.loss import Observed
from regspec.responses.limits import with_limits
from regspec.responses.metrics import BY_RANK
from regspec.responses.response import Response
from regspec.results.new_rows import NewRows, needed_part
from regspec.results.record import Record
from regspec.runtime.caching import cached_property


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    source: str  # the data file's name, if there was one
    rows_read: int
    response: Response
    index: pd.Index  # of the rows that were scored
    observed: Observed
    forecast: Floats
    values: Floats  # of the response's metrics
    errors: Floats
    units: float  # the clusters, or else the observations, that the errors rest on
    notes: tuple[str, ...]  # on rows that were not scored, or lie far from those of training
    reading: tuple[str, ...]  # on how the data was read
    filled: Mapping[str, int]  # by column: how many cells of the scored rows were imputed

    @property
    def n(self) -> int:
        return len(self.index)

    @property
    def scored(self) -> str:
        return f"{self.n:,} of {counted(self.rows_read, 'row')}"

    @property
    def metrics(self) -> pd.DataFrame:
        return with_limits(self.response, self.values, self.errors, self.units)

    @cached_property
    def rows(self) -> pd.DataFrame:
        return pd.DataFrame(self.response.tabulated(self.observed, self.forecast), self.index)


def at_horizon(record: Record, horizon: float | None) -> Record:
    """Return the same model of times as one whose risks are by another time. No estimate depends on that."""
    if horizon is None:
        return record
    baseline = record.learnt.baseline
    if baseline is None:
        raise RegspecError(f"horizon= is for times to an event, and this is a {record.family.title}.")
    end = baseline.ends.max()
    if not (isinstance(horizon, Real) and 0 < horizon <= end + baseline.tolerance):
        raise RegspecError(
            f"horizon= is a time above 0 and within the follow-up, to {end:g}, not {horizon!r}."
        )
    word = record.response.word.updated(horizon=float(horizon))
    blueprint = replace(record.blueprint, response=replace(record.response, word=word))
    return replace(record, blueprint=blueprint)


def scored_part(record: Record, new: object) -> object:
    """Return wide data without the columns that play no part in an `evaluation`."""
    columns = (record.spec.weight_column, record.spec["cluster"])
    others = [column.name for column in columns if column]
    return needed_part(record, new, record.response.variables, others=others)


def evaluation(record: Record, table: Table) -> Evaluation:
    """Score a model on a table. Rows are weighted and clustered as in training, if it has those columns."""
    response = record.response
    spec = record.spec
    weights = [column] if (column := spec.weight_column) and table.has(column.name) else []
    also = [*response.variables, *weights]
    rows = NewRows.of(record, table, also)
    notes = list(rows.warnings)
    if rows.missing:
        lacking = np.logical_or.reduce(list(rows.missing.values())).sum()
        causes = listing(f"{name} ({gaps.sum():,})" for name, gaps in rows.missing.items())
        notes.insert(0, f"Dropped {counted(lacking, 'row')} with a missing value in {causes}.")
    if not len(rows):
        raise DataError(" ".join(["No row of the new data can be scored.", *notes]))
    observed = response.values(rows.cells, *rows.weights()).observed
    if not len(used := np.flatnonzero(observed.weights)):
        raise DataError("Every row of the new data has a weight of 0.")
    if len(used) < len(rows):
        notes.append(f"Dropped {counted(len(rows) - len(used), 'row')} with a weight of 0.")
    observed = observed.take(used)
    positions = rows.inputs.rows[used]
    if filled := _filled_cells(rows, table, positions):
        columns = ", ".join(f"{name} ({count:,})" for name, count in filled.items())
        notes.append(f"Imputed {counted(sum(filled.values()), 'missing value')}, in {columns}.")
    if record.absorbed:
        from regspec.results.new_levels import link_with_new_levels

        eta, level_notes = link_with_new_levels(rows, used, observed)
        notes += level_notes
    else:
        eta = rows.link(record.intercept, record.slopes)[..., used]
    forecast = response.forecast(eta, observed.follow_up, record.learnt)
    if record.groups:
        forecast = response.over_groups(forecast, rows.group_parts[1][used])
    values, influences = response.measures(observed, forecast)
    influences, units = _by_independent_unit(record, table, positions, observed, influences)
    with np.errstate(over="ignore"):
        errors = np.where(np.isnan(values), np.nan, np.linalg.norm(influences, axis=1))
    return Evaluation(
        source=table.source,
        rows_read=table.n_rows,
        response=response,
        index=table.index[positions],
        observed=observed,
        forecast=forecast,
        values=values,
        errors=errors,
        units=units,
        notes=(*notes, *response.undefined_notes(values)),
        reading=tuple(table.notes),
        filled=filled,
    )


def _by_independent_unit(
    record: Record, table: Table, positions: Ints, observed: Observed, influences: Floats
) -> tuple[Floats, float]:
    """Return the influences of the clusters, matched sets or observations, and their number."""
    response = record.response
    cluster = record.spec["cluster"]
    units = None
    if response.strata_are_units and observed.follow_up is not None:
        units = observed.follow_up.stratum
        # Both rows of a pair carry its whole influence, and here they are summed together.
        influences[np.isin(response.metrics, BY_RANK)] /= 2
    if cluster and table.has(cluster.name):
        codes = table.labels(table.find(cluster.name)).codes[positions]
        own = np.arange(len(codes)) if units is None else units
        units = np.where(codes < 0, codes.max() + 1 + own, codes)
    if units is None:
        return influences / np.sqrt(observed.counts), float(observed.counts.sum())
    return np.array([np.bincount(units, influence) for influence in influences]), float(len(np.unique(units)))


def _filled_cells(rows: NewRows, table: Table, positions: Ints) -> dict[str, int]:
    """Return how many gaps of each column the model needed filled in these rows, largest first."""
    gaps = rows.filled(table)
    counts = Counter({name: int(lacking[positions].sum()) for name, lacking in gaps.items()})
    return {name: count for name, count in counts.most_common() if count}
