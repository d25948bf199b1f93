"""This design's columns have had absorbed factors projected out of them.

Its slopes and residuals are those of the model that has a column for each level (Frisch and Waugh, 1933).
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from typing import Any

from regspec.arrays import Floats, Ints, Matrix
from regspec.problem.design import Model
from regspec.problem.rows import Rows, Shortcut
from regspec.runtime.caching import cached_property
from regspec.solvers.absorbed.leverage import row_leverages, with_shared_levels
from regspec.solvers.absorbed.projection import Projection


@dataclass(frozen=True, eq=False, kw_only=True)
class WithinRows(Rows):
    """It has no intercept. Its offset includes what the levels make of the response."""

    whole: Rows = field(repr=False)  # the rows as they were, with or without the factors
    projection: Projection = field(repr=False)  # of all the rows of `source`
    leverages: Callable[[], Floats] = field(repr=False)  # of the same rows, worked out when first needed

    @staticmethod
    def of(whole: Rows, projection: Projection, columns: Floats, **changes: Any) -> "WithinRows":
        """Return the design of these demeaned columns, given as rows. `changes` are to its other fields."""
        own: dict[str, Any] = {
            "model": whole.model,
            "y": whole.y,
            "counts": whole.counts,
            "relative": whole.relative,
            "trials": whole.trials,
            "sampling": whole.sampling,
            "weight_unit": whole.weight_unit,
        }
        own |= changes
        own["model"] = _without_intercept(own["model"])
        leverages = cache(partial(row_leverages, projection))
        return WithinRows(source=columns.T, whole=whole, projection=projection, leverages=leverages, **own)

    @property
    def original(self) -> Rows:
        return self.whole

    @property
    def absorbed(self) -> int:
        return self.whole.absorbed or self.projection.rank

    @property
    def shares_x(self) -> bool:
        return False

    @property
    def absorbed_leverages(self) -> Floats:
        return self.leverages()[self.positions] / self.counts

    def for_leaving_out(self, units: Ints, columns: Matrix, residuals: Floats) -> tuple[Matrix, Floats]:
        return with_shared_levels(self.projection, units, columns, residuals)

    @cached_property
    def spread(self) -> Floats:
        """Penalties standardise the columns as they were. One that the levels determine is constant."""
        if self.model.unit is not self.whole.model.unit:  # a solver has given these rows other columns
            return Rows(**fields_of_rows(self)).spread
        spread = self.whole.spread.copy()
        spread[:-1][~self.x.any(axis=0)] = 0
        if not self.whole.family.quadratic:
            spread[-1] = 1
        return spread

    def take(
        self, chosen: Ints | slice, weight_unit: float | None = None, shortcut: Shortcut | None = None
    ) -> Rows:
        part = super().take(chosen, weight_unit, shortcut)
        return replace(self, **fields_of_rows(part))


def fields_of_rows(rows: Rows) -> dict[str, Any]:
    """Return what a subclass of `Rows` needs in order to have the same rows."""
    return {each.name: getattr(rows, each.name) for each in fields(Rows)}


def _without_intercept(model: Model) -> Model:
    return replace(model, layout=replace(model.layout, intercept=False))
