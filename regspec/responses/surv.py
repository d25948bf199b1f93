"""This reads the parts of Surv(time, status) and Surv(start, stop, status)."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.data.columns import Labels
from regspec.errors import DataError, listing
from regspec.language.formulas import arguments, column_names
from regspec.language.syntax import Call, Chain, Expr, Name, Text
from regspec.responses.labels import is_indicator
from regspec.responses.reading import Cells, shown

# Times that agree to this many digits of the longest are tied.
TIED_DIGITS = 11
# A status with more values than this is no list of causes.
MOST_CAUSES = 20
# The code of a censored time often starts so. It only fills in the example of an error.
CENSORED_PREFIXES = ("0", "cens", "alive", "none")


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
        scale = 10.0 ** (TIED_DIGITS - np.ceil(np.log10(stop.max(initial=0) or 1)))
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

    def refuse_several_causes(self, cells: Cells) -> None:
        """Raise if the status has three or more codes, and offer both models that the user may mean."""
        status = cells.finite(self.status)
        codes = status.codes if isinstance(status, Labels) else status
        present, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
        if not 3 <= len(present) <= MOST_CAUSES:
            return
        if isinstance(status, Labels):
            found = [str(Text(status.levels[code])) for code in present]
        else:
            found = [shown(code) for code in present.tolist()]
        rarest = int(np.argmin(counts))  # it may be a slip, and no cause at all
        censored = next(
            (code for code in found if code.strip('"').casefold().startswith(CENSORED_PREFIXES)), "..."
        )
        event = next(code for code in found if code != censored)
        raise DataError(
            f"The status {self.status} has {len(found)} values ({listing(found, 6)}), of which the rarest is "
            f"{found[rarest]} at {cells.place(int(first_rows[rarest]))}. If they are competing events, write "
            f"family=finegray(event={event}, censored={censored}) for the risk of one. For its hazard among "
            f"those still free of every event, write the status as {self.status} == {event}."
        )

    def censors_other_causes(self, cells: Cells) -> bool:
        """Say whether the status is a test of a column that has several values besides the event's."""
        column = self._tested_column()
        if column is None:
            return False
        causes = cells.finite(column, excused=np.ones(cells.size, bool))
        codes = causes.codes if isinstance(causes, Labels) else causes
        others = np.unique(codes[cells.numbers(self.status) == 0])
        return bool(2 <= np.count_nonzero(others >= 0) <= MOST_CAUSES)

    def meaning_of_risk(self) -> str:
        """Return the note for a model that `censors_other_causes`."""
        return (
            f"{self.status} treats the other causes as censored, so a predicted risk is what it would be if "
            "they could not happen, which is higher than the real risk. For the risk with competing events, "
            f"write Surv({self.stop}, {self._tested_column()}) with family=finegray(event=)."
        )

    def _tested_column(self) -> Name | None:
        for node in self.status.walk():
            if isinstance(node, Chain) and node.operators[0] in ("==", "%in%"):
                return next((part for part in node.operands[:2] if isinstance(part, Name)), None)
        return None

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
