"""These checks refuse a calculation on dates or durations that would give a wrong answer in silence.

A date is held as days since 1970, so it cannot be compared with any other number: without its quotes,
2021-01-01 is 2019, which is a day in 1975, and a column that holds 20210101 is no better. R's durations keep
their own units, so weeks must not be added to days, or compared with them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from regspec.data.columns import MILLISECONDS_IN, number_spelt
from regspec.data.dates import day_of
from regspec.data.durations import duration_in_days
from regspec.data.table import Table
from regspec.errors import DataError
from regspec.language.formulas import MEMBERS, calculated, column_names
from regspec.language.syntax import Call, Chain, Expr, Name, Number, Prefix, Text, ungrouped
from regspec.language.values import listed

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# Of dates, these functions give a date.
_KEEPING_DATES = (
    *("I", "floor", "ceiling", "trunc", "round", "quantile"),
    *("min", "max", "mean", "median", "pmin", "pmax", "ifelse"),
)
# These take times in one unit, and give a result in it.
_KEEPING_UNITS = (*_KEEPING_DATES, "abs", "Surv")


@dataclass(frozen=True)
class Dimension:
    """This says what a calculation's values measure."""

    kind: Literal["date", "number", "unknown"] = "unknown"  # a label's is unknown
    unit: str = ""  # of time, if it has one


_DATE_COLUMN = Dimension("date", "days")


@dataclass(frozen=True)
class TimeChecker:
    table: Table
    headers: Mapping[str, str]  # the table's name for each spelling in the spec

    def check(self, expr: Expr) -> None:
        """Raise DataError if the calculation compares a date with a plain number, or mixes units of time."""
        for node in expr.walk():
            for left, right in _compared_pairs(node):
                self._check_pair(ungrouped(left), ungrouped(right))
            self._check_units(node)

    def _check_pair(self, left: Expr, right: Expr) -> None:
        if self._is_label_of(left, right) or self._is_label_of(right, left):
            return
        sides = {self._dimension(side).kind: side for side in (left, right)}
        if "date" in sides and "number" in sides:
            raise _date_against_number(sides["date"], sides["number"])

    def _check_units(self, node: Expr) -> None:
        times: dict[str, Expr] = {}
        if isinstance(node, Call) and node.function == "as.Date":
            times["days"] = node
        for operand in _on_one_scale(node):
            if unit := self._dimension(operand).unit:
                times[unit] = operand
        if len(times) > 1:
            raise _mixed_units(times)
        if times and isinstance(node, Chain):
            _refuse_quoted_times(node, *times.popitem())

    def _is_label_of(self, text: Expr, column: Expr) -> bool:
        if not (isinstance(text, Text) and isinstance(column, Name) and column.name in self.headers):
            return False
        codebook = self.table.codebook(self.headers[column.name])
        return codebook is not None and text.value in codebook.codes

    def _dimension(self, expr: Expr) -> Dimension:
        expr = ungrouped(expr)
        if isinstance(expr, Name):
            return self._of_column(expr.name)
        if isinstance(expr, Number):
            return Dimension("number")
        if isinstance(expr, Text):
            return _of_text(expr.value)
        if isinstance(expr, Call):
            return self._of_call(expr)
        if isinstance(expr, Chain | Prefix):
            return self._of_arithmetic(expr)
        return Dimension()

    def _of_arithmetic(self, expr: Chain | Prefix) -> Dimension:
        operands = [self._dimension(operand) for operand in expr.children]
        if isinstance(expr, Chain) and expr.operators[0] in ("+", "-"):
            return _of_sum(expr.operators, operands)
        # A product has no unit, since multiplying is how a user converts one.
        unit = _first_unit(operands) if isinstance(expr, Prefix) else ""
        if all(operand.kind == "number" for operand in operands):
            return Dimension("number", unit)
        return Dimension("unknown", unit)

    def _of_call(self, call: Call) -> Dimension:
        if call.function == "as.Date":
            return _DATE_COLUMN
        if call.function not in _KEEPING_UNITS:
            return Dimension()
        operands = [self._dimension(operand) for operand in calculated(call)]
        unit = _first_unit(operands)
        if call.function == "ifelse":
            operands = operands[1:]
        elif call.function == "quantile":
            operands = operands[:1]
        kinds = {operand.kind for operand in operands}
        if call.function in _KEEPING_DATES and len(kinds) == 1:
            return Dimension(kinds.pop(), unit)
        return Dimension("unknown", unit)

    def _of_column(self, name: str) -> Dimension:
        if name not in self.headers:
            return Dimension()
        header = self.headers[name]
        if header in self.table.plain:
            return Dimension("number")
        try:
            type = self.table.type_of(header)
        except DataError:
            # The fault is reported when the column is read, unless a folder's other parts settle it.
            return Dimension()
        if type.kind == "date":
            return _DATE_COLUMN
        if type.kind == "number" and self.table.excluded(header) != "empty":
            return Dimension("number", type.time_unit)
        return Dimension("unknown", type.time_unit)


def _of_text(text: str) -> Dimension:
    if number_spelt(text) is not None:
        return Dimension("number")
    if day_of(text) is not None:
        return Dimension("date")
    return Dimension()


def _of_sum(operators: Sequence[str], operands: Sequence[Dimension]) -> Dimension:
    """A date plus days is a date, and the difference of two dates is a number."""
    unit = _first_unit(operands)
    if any(operand.kind == "unknown" for operand in operands):
        return Dimension("unknown", unit)
    signs = [
        sign for sign, operand in zip(["+", *operators], operands, strict=True) if operand.kind == "date"
    ]
    net_dates = signs.count("+") - signs.count("-")
    return Dimension("date" if net_dates == 1 else "number", unit)


def _first_unit(operands: Sequence[Dimension]) -> str:
    return next((operand.unit for operand in operands if operand.unit), "")


def _compared_pairs(expr: Expr) -> list[tuple[Expr, Expr]]:
    if not (isinstance(expr, Chain) and expr.operators[0] in (*_COMPARISONS, "%in%")):
        return []
    left, right = expr.operands[:2]
    if expr.operators[0] == "%in%":
        return [(left, Text(member, place=right.place)) for member in listed(MEMBERS.read(right))]
    return [(left, right)]


def _on_one_scale(expr: Expr) -> Sequence[Expr]:
    """Return the operands that must share a unit for the calculation to have a meaning."""
    if isinstance(expr, Call) and expr.function in (*_KEEPING_UNITS, "as.Date"):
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


def _date_against_number(date: Expr, number: Expr) -> DataError:
    if column_names(number):
        message = (
            f"{number} holds plain numbers, so it cannot be compared with the date {date}. Compare it "
            f"with a number, or write as.Date({number}) if it counts days since 1970."
        )
    else:
        parts = [int(node.value) for node in number.walk() if isinstance(node, Number)]
        starts_with_year = bool(parts) and 999 < parts[0] < 10_000
        year, month, day = [*parts, 1, 1][:3] if starts_with_year else (2024, 12, 31)
        advice = f'Write a date in quotes: "{year}-{month:02}-{day:02}".'
        message = f"{date} holds dates, and {number} is a number. {advice}"
    return DataError(number.place.explain(message))


def _mixed_units(times: Mapping[str, Expr]) -> DataError:
    kept, changed = list(times)[:2]
    if changed == "days":  # a date cannot be rescaled, so what is in days stays so
        kept, changed = changed, kept
    ratio = MILLISECONDS_IN[changed] / MILLISECONDS_IN[kept]
    conversion = f"* {ratio:.0f}" if ratio > 1 else f"/ {1 / ratio:.0f}"
    operand = times[changed]
    written = f"({operand})" if isinstance(operand, Chain) else str(operand)
    message = f"{operand} is in {changed}, but {times[kept]} is in {kept}. Write {written} {conversion}."
    return DataError(operand.place.explain(message))
