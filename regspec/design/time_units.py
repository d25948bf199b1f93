"""R's durations keep their own units, so weeks could be added to days, or compared with them, in silence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from regspec.data.columns import MILLISECONDS_IN
from regspec.data.durations import duration_in_days
from regspec.data.table import Table
from regspec.errors import DataError
from regspec.language.formulas import calculated
from regspec.language.syntax import Call, Chain, Expr, Name, Prefix, Text, ungrouped

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# These functions take times in one unit, and give a result in it.
_KEEPING_UNITS = (
    *("I", "abs", "floor", "ceiling", "trunc", "round", "quantile"),
    *("min", "max", "mean", "median", "pmin", "pmax", "ifelse", "Surv"),
)


@dataclass(frozen=True)
class TimeUnitChecker:
    table: Table
    headers: Mapping[str, str]  # the table's name for each spelling in the spec

    def check(self, expr: Expr) -> None:
        """Raises DataError if the calculation combines times that have different units."""
        for node in expr.walk():
            times = self._units_among(_on_one_scale(node))
            if len(times) > 1:
                raise _mismatch(times)
            if times and isinstance(node, Chain):
                _refuse_quoted_times(node, *times.popitem())
            if isinstance(node, Call) and node.function == "as.Date":
                times = {"days": node} | self._units_among(calculated(node))
                if len(times) > 1:
                    raise _mismatch(times)

    def _units_among(self, operands: Sequence[Expr]) -> dict[str, Expr]:
        """Returns an operand for each unit of time that they have."""
        return {unit: operand for operand in operands if (unit := self._unit(operand))}

    def _unit(self, expr: Expr) -> str:
        """A date is in days. A product has no unit, since multiplying is how a user converts one."""
        expr = ungrouped(expr)
        if isinstance(expr, Name):
            return self._of_column(expr.name)
        if isinstance(expr, Call) and expr.function == "as.Date":
            return "days"
        if isinstance(expr, Chain) and expr.operators[0] not in ("+", "-"):
            return ""
        operands = expr.children if isinstance(expr, Prefix) else _on_one_scale(expr)
        return next(iter(self._units_among(operands)), "")

    def _of_column(self, name: str) -> str:
        if name not in self.headers or self.headers[name] in self.table.plain:
            return ""
        try:
            type = self.table.type_of(self.headers[name])
        except DataError:
            # The fault is reported when the column is read, unless a folder's other parts settle it.
            return ""
        return "days" if type.kind == "date" else type.time_unit


def _on_one_scale(expr: Expr) -> Sequence[Expr]:
    """Returns the operands that must share a unit for the calculation to have a meaning."""
    if isinstance(expr, Call) and expr.function in _KEEPING_UNITS:
        return calculated(expr)
    if not isinstance(expr, Chain):
        return ()
    if expr.operators[0] in ("+", "-", *_COMPARISONS) or list(expr.operators) == ["/"]:
        return expr.operands
    return ()


def _refuse_quoted_times(chain: Chain, unit: str, duration: Expr) -> None:
    """A duration is compared with a number, and the message works that number out."""
    for operand in chain.operands:
        if isinstance(operand, Text) and (days := duration_in_days(operand.value)) is not None:
            number = days * MILLISECONDS_IN["days"] / MILLISECONDS_IN[unit]
            message = f"{duration} is in {unit}, so write {operand} as the number {number:.10g}."
            raise DataError(operand.place.explain(message))


def _mismatch(times: Mapping[str, Expr]) -> DataError:
    first, second = list(times)[:2]
    # A date cannot be rescaled, so what is in days stays so.
    kept, changed = (second, first) if second == "days" else (first, second)
    ratio = MILLISECONDS_IN[changed] / MILLISECONDS_IN[kept]
    conversion = f"* {ratio:.0f}" if ratio > 1 else f"/ {1 / ratio:.0f}"
    operand = times[changed]
    written = f"({operand})" if isinstance(operand, Chain) else str(operand)
    message = f"{operand} is in {changed}, but {times[kept]} is in {kept}. Write {written} {conversion}."
    return DataError(operand.place.explain(message))
