"""A record predicts new rows by itself. No solver is loaded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.data.table import Table
from regspec.design.terms import Variable
from regspec.responses.quantities import Quantity, Request
from regspec.results import intervals
from regspec.results.new_rows import NewRows, needed_part, warn
from regspec.results.questions import check_level, check_one_of
from regspec.results.record import Record
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import default_arithmetic

TYPES = ("response", "link", "class", "mean", "median", "survival")
INTERVAL_KINDS = ("confidence", "prediction")
LIMITS = ("prediction", "lower", "upper")
# Limits are worked out for a block of rows at a time, whose arrays have about this many cells.
CELLS_AT_A_TIME = 2**20


@dataclass(frozen=True, eq=False)
class Predictor:
    """This holds the checked arguments of `Fit.predict`, and is called on a table."""

    record: Record
    request: Request
    interval: str | None = None
    level: float = 0.95
    carry: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_one_of("type", self.request.type, TYPES)
        quantity = self._quantity
        check_level(self.level)
        if self.interval is not None:
            check_one_of("interval", self.interval, INTERVAL_KINDS)
            quantity.check_limits(self.interval, self.record.covariance, self.record.refitted)
            intervals.check(self.record, self.interval, self.level)

    @cached_property
    def _quantity(self) -> Quantity:
        return self.record.response.quantity(self.request, self.record.learnt)

    @property
    def _also_read(self) -> list[Variable]:
        """These variables are needed besides the model's own."""
        spec = self.record.spec
        also: list[Variable] = [*self._quantity.reads]
        if self.interval == "prediction" and spec.weight_column and not spec.has_counts:
            also.append(spec.weight_column)
        return also

    def needed_part(self, new: Any) -> Any:
        """Return wide data without the columns that play no part, and any other data as it is."""
        return needed_part(self.record, new, self._also_read, self.interval is not None, self.carry)

    @default_arithmetic()
    def __call__(self, table: Table) -> Any:
        rows = NewRows.of(self.record, table, self._also_read, limits=self.interval is not None)
        if self.request.type == "link":
            rows = replace(rows, averages=False)
        values = self._blank(table.n_rows)
        block_size = self._rows_at_a_time if self.interval else table.n_rows
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            for block in rows.blocks(block_size):
                values[..., block.inputs.rows] = self._values(block)
        if self.interval == "prediction" and not self.record.residuals:
            rows, filled = rows.without_limits_if_filled(table)
            values[1:, :, filled] = np.nan
        warn(*rows.warnings, *self._quantity.caveats)
        return self._labelled(values, table.index, [table.written(table.find(name)) for name in self.carry])

    @property
    def _rows_at_a_time(self) -> int:
        """Limits need each output's gradient in each equation, and the covariance's columns in full."""
        outputs = len(self._quantity.outputs or [None])
        covariance = self.record.covariance
        cells_in_a_row = outputs * self.record.family.equations
        if covariance:
            cells_in_a_row += len(covariance.columns)
        return 1 + CELLS_AT_A_TIME // cells_in_a_row

    def empty(self) -> Any:
        """Return a result of no rows, which has the names and types of any other."""
        return self._labelled(self._blank(0), pd.RangeIndex(0), [[]] * len(self.carry))

    def _blank(self, size: int) -> Floats:
        outputs = self._quantity.outputs
        return np.full((len(LIMITS) if self.interval else 1, len(outputs) if outputs else 1, size), np.nan)

    @property
    def _intercept(self) -> float | Floats:
        return self.record.intercept if self._quantity.has_intercepts else 0.0

    def _values(self, rows: NewRows) -> Floats:
        """Return the prediction and any limits, by outputs by rows."""
        eta = np.atleast_2d(rows.link(self._intercept, self.record.slopes))
        quantity = rows.own(self._quantity)
        predicted = quantity.value(eta)
        if self.interval == "prediction":
            limits = intervals.prediction_limits(rows, eta[0], self.level)
            return np.array([predicted, *quantity.from_response(limits[:, None])])
        if self.interval == "confidence":
            return np.array([predicted, *intervals.confidence_limits(rows, quantity, self.level)])
        return predicted[None]

    def _labelled(self, values: Floats, index: pd.Index, carried: list[list[str]]) -> Any:
        found: pd.Series | pd.DataFrame | None = None
        if not self.interval:
            found = self._quantity.series(values[0], index)
        if found is None:
            found = pd.DataFrame(np.concatenate(values).T, index, self._column_names())
        if not carried:
            return found
        frame = found.to_frame("prediction") if isinstance(found, pd.Series) else found
        for at, (name, cells) in enumerate(zip(self.carry, carried, strict=True)):
            text: Any = pd.Series(cells, dtype=str).array
            frame.insert(at, name, text, allow_duplicates=True)
        return frame

    def _column_names(self) -> Any:
        if not (outputs := self._quantity.outputs):
            return list(LIMITS)
        return pd.MultiIndex.from_product([LIMITS, list(outputs)]) if self.interval else outputs
