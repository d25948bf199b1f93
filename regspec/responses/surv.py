"""Reads the parts of Surv(time, status) and Surv(start, stop, status)."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.data.columns import Labels
from regspec.errors import DataError, listing
from regspec.language.formulas import arguments, column_names
from regspec.language.syntax import Call, Expr, Text
from regspec.responses.labels import is_indicator
from regspec.responses.reading import Cells

# Times that agree to this many digits of the longest are tied.
DIGITS = 11


class Surv(NamedTuple):
    start: Expr | None
    stop: Expr
    status: Expr

    @staticmethod
    def of(expr: Expr) -> "Surv":
        assert isinstance(expr, Call)
        *start, stop, status = (part for part in arguments(expr).values.values() if part is not None)
        return Surv(start[0] if start else None, stop, status)

    def times(self, cells: Cells) -> tuple[Floats, Floats]:
        """Return each row's start, which is −∞ if none is written, and its stop."""
        stop = _times(self.stop, cells)
        # Times that were calculated can differ by rounding alone, and must still tie.
        scale = 10.0 ** (DIGITS - np.ceil(np.log10(stop.max(initial=0) or 1)))
        stop = np.round(stop * scale) / scale
        if self.start is None:
            return np.full(cells.size, -np.inf), stop
        start = np.round(_times(self.start, cells) * scale) / scale
        if (empty := start >= stop).any():
            row = int(np.argmax(empty))
            raise DataError(
                f"The start {self.start} must be before the stop {self.stop}, and they are {start[row]:g} "
                f"and {stop[row]:g} at {cells.place(row)}."
            )
        return start, stop

    def status_codes(self, cells: Cells) -> Floats:
        code = cells.finite(self.status)
        if isinstance(code, Labels) and not is_indicator(code):
            example = next((level for level in code.levels if level.casefold() == "yes"), code.levels[-1])
            raise DataError(
                f"The status {self.status} has labels ({listing(code.levels, 4)}). Say which is the event, "
                f"as in {self.status} == {Text(example)}."
            )
        return cells.finite_numbers(self.status)

    def refuse_as_predictors(self, variables: Iterable[str | Expr]) -> None:
        """Raise if the stop or the status can be worked out from the predictors' columns.

        What is known when a row starts may predict, such as `entry` in Surv(exit - entry, status).
        """
        used: set[str] = set()
        for variable in variables:
            used.update([variable] if isinstance(variable, str) else _columns(variable))
        known_at_start = _columns(self.start) if self.start else set()
        for role, part in (("time", self.stop), ("status", self.status)):
            needed = _columns(part) - known_at_start
            if needed and needed <= used:
                raise DataError(
                    f"{part} is the response's {role}, which is not known in advance, so "
                    f"{listing(sorted(needed))} cannot also predict it. For an effect that changes with "
                    "time, split the rows into Surv(start, stop, status) and use the start."
                )


def _columns(expr: Expr) -> set[str]:
    return {name.name for name in column_names(expr)}


def _times(expr: Expr, cells: Cells) -> Floats:
    values = cells.finite_numbers(expr)
    if (negative := values < 0).any():
        row = int(np.argmax(negative))
        raise DataError(f"The time {expr} is negative ({values[row]:g}) at {cells.place(row)}.")
    return values
