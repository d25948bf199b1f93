"""A record's predictions for new rows. No solver is loaded."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.assessment.measures import measure
from regspec.data.sources import read
from regspec.data.table import Table
from regspec.errors import DataError, RegspecError, did_you_mean
from regspec.problem.families import FAMILIES
from regspec.results.new_rows import NewRows, warn
from regspec.results.record import Record

TYPES = ("response", "link", "class")


@dataclass(frozen=True, eq=False)
class Predictor:
    record: Record
    type: str

    def __post_init__(self) -> None:
        response, type = self.record.blueprint.response, self.type
        if type not in TYPES:
            raise RegspecError(
                f"type is response, link or class, not {type!r}.{did_you_mean(str(type), TYPES)}"
            )
        if type == "class" and not response.outcomes:
            raise RegspecError(f"type=class needs a response with two values, which {response.expr} is not.")

    def __call__(self, table: Table) -> pd.Series:
        rows, eta = NewRows.of(self.record, table), np.full(table.n_rows, np.nan)
        eta[rows.inputs.rows] = rows.link(self.record.intercept, self.record.slopes)
        warn(*rows.warnings)
        return _series(self.record, self.type, eta, table.index)

    def empty(self) -> pd.Series:
        return _series(self.record, self.type, np.empty(0), pd.RangeIndex(0))


def _series(record: Record, type: str, eta: Floats, index: pd.Index) -> pd.Series:
    response = record.blueprint.response
    name = str(response.expr)
    if type == "class" and response.outcomes:
        classes = pd.Categorical.from_codes(
            np.where(np.isnan(eta), -1, eta > 0), pd.Index(list[Any](response.outcomes))
        )
        return pd.Series(classes, index, name=name)
    return pd.Series(eta if type == "link" else FAMILIES[response.family.name].mean(eta), index, name=name)


def evaluate(record: Record, new: Any) -> pd.Series:
    """Over the complete rows, weighted as in training if the data has the column of weights."""
    table, blueprint, column = read(new), record.blueprint, record.spec.weight_column
    weighted = column is not None and table.has(column.name)
    rows = NewRows.of(record, table, [blueprint.response.expr, *([column] if column and weighted else [])])
    if not len(rows):
        raise DataError("No row of the new data has the response and every value that the model needs.")
    observed = blueprint.response.values(rows.inputs.scope(blueprint.states), *rows.weights()).observed
    family, eta = blueprint.response.distribution, rows.link(record.intercept, record.slopes)
    return pd.Series(measure(family, observed, eta).values, list(family.metrics))
