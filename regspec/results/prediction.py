"""A record's predictions for new rows, and how good they are. No solver is loaded."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.assessment.measures import METRICS_OF, measure
from regspec.data.parts import comes_in_parts
from regspec.data.sources import read
from regspec.data.table import Table
from regspec.design.eligibility import weights_of
from regspec.design.inputs import Inputs
from regspec.design.terms import Variable
from regspec.errors import DataError, RegspecError, did_you_mean
from regspec.problem.families import FAMILIES
from regspec.results.record import Record

TYPES = ("response", "link", "class")


def _link(record: Record, table: Table, also: Sequence[Variable] = ()) -> tuple[Inputs, Floats]:
    """The rows that have every value needed, and their linear predictor."""
    blueprint = record.blueprint
    owners = np.searchsorted(blueprint.starts, np.flatnonzero(record.slopes), side="right") - 1
    terms = np.unique(owners).tolist()
    inputs = blueprint.read(table, terms, also)
    complete = np.ones(table.n_rows, bool)
    for lacking in inputs.missing(complete).values():
        complete &= ~lacking
    inputs = inputs.where(complete)
    if not complete.any():
        return inputs, np.empty(0)
    eta = record.intercept + blueprint.offset(inputs.scope(blueprint.states))
    for rows, columns, contents in blueprint.pieces(inputs, blueprint.values(inputs, terms), terms):
        eta[rows] += contents @ record.slopes[columns]
    return inputs, eta


def predict(record: Record, new: Any, type: str) -> Any:
    """A pandas series or, for data in parts, a Dask series."""
    response = record.blueprint.response
    if type not in TYPES:
        raise RegspecError(f"type is response, link or class, not {type!r}.{did_you_mean(str(type), TYPES)}")
    if type == "class" and not response.outcomes:
        raise RegspecError(f"type=class needs a response with two values, which {response.expr} is not.")
    if not comes_in_parts(new):
        return _predicted(record, type, read(new, keep_empty_rows=True))
    from regspec.results.prediction_in_parts import predict_in_parts

    empty = _series(record, type, np.empty(0), pd.RangeIndex(0))
    return predict_in_parts(partial(_predicted, record, type), new, empty)


def _predicted(record: Record, type: str, table: Table) -> pd.Series:
    inputs, known = _link(record, table)
    eta = np.full(table.n_rows, np.nan)
    eta[inputs.rows] = known
    return _series(record, type, eta, table.index)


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
    if comes_in_parts(new):
        raise DataError("evaluate needs the rows together in memory, and this data comes in parts.")
    table, blueprint, column = read(new), record.blueprint, record.spec.weight_column
    weighted = column is not None and table.has(column.name)
    inputs, eta = _link(record, table, [blueprint.response.expr, *([column] if column and weighted else [])])
    if not len(eta):
        raise DataError("No row of the new data has the response and every value that the model needs.")
    y, trials = blueprint.response.values(inputs.scope(blueprint.states))
    weights = trials * np.multiply(*weights_of(record.spec, inputs)) if weighted else trials
    if not weights.any():
        raise DataError("Every row of the new data has a weight of 0.")
    family = FAMILIES[blueprint.response.family.name]
    return pd.Series(measure(family, y, eta, weights).values, list(METRICS_OF[family.name]))
