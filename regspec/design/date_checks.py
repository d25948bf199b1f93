"""A date is held as days since 1970, so comparing it with any other number would give a silent wrong answer.

Without its quotes, 2021-01-01 is 2019, which is a day in 1975. A column that holds 20210101 is no better.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from regspec.data.columns import number_spelt
from regspec.data.dates import day_of
from regspec.data.table import Table
from regspec.errors import DataError
from regspec.language.formulas import MEMBERS, calculated, column_names
from regspec.language.syntax import Call, Chain, Expr, Name, Number, Prefix, Text, ungrouped
from regspec.language.values import listed

# None is for labels, and for calculations that could be either.
Quantity = Literal["date", "number"] | None

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# Of dates, these give a date.
_KEEPING_DATES = ("I", "floor", "ceiling", "trunc", "round", "min", "max", "mean", "median", "pmin", "pmax")


@dataclass(frozen=True)
class DateChecker:
    table: Table
    headers: Mapping[str, str]  # the table's name for each spelling in the spec

    def check(self, expr: Expr) -> None:
        """Raises DataError if the calculation compares a date with a plain number."""
        for node in expr.walk():
            if not isinstance(node, Chain):
                continue
            if node.operators[0] in _COMPARISONS:
                self._check_pair(*node.operands)
            elif node.operators[0] == "%in%":
                for member in listed(MEMBERS.read(node.operands[1])):
                    self._check_pair(node.operands[0], Text(member, place=node.operands[1].place))

    def _check_pair(self, left: Expr, right: Expr) -> None:
        left = ungrouped(left)
        right = ungrouped(right)
        if self._is_label_of(left, right) or self._is_label_of(right, left):
            return
        sides = {self._quantity(left): left, self._quantity(right): right}
        if "date" in sides and "number" in sides:
            raise self._mismatch(sides["date"], sides["number"])

    def _mismatch(self, date: Expr, number: Expr) -> DataError:
        if column_names(number):
            message = (
                f"{number} holds plain numbers, so it cannot be compared with the date {date}. Compare it "
                f"with a number, or write as.Date({number}) if it counts days since 1970."
            )
        else:
            parts = [int(node.value) for node in number.walk() if isinstance(node, Number)]
            year, month, day = [*parts, 1, 1][:3] if parts and 999 < parts[0] < 10_000 else (2024, 12, 31)
            advice = f'Write a date in quotes: "{year}-{month:02}-{day:02}".'
            message = f"{date} holds dates, and {number} is a number. {advice}"
        return DataError(number.place.explain(message))

    def _is_label_of(self, text: Expr, column: Expr) -> bool:
        if not (isinstance(text, Text) and isinstance(column, Name) and column.name in self.headers):
            return False
        codebook = self.table.codebook(self.headers[column.name])
        return codebook is not None and text.value in codebook.codes

    def _quantity(self, expr: Expr) -> Quantity:
        expr = ungrouped(expr)
        if isinstance(expr, Name):
            return self._of_column(expr.name)
        if isinstance(expr, Number):
            return "number"
        if isinstance(expr, Text):
            if number_spelt(expr.value) is not None:
                return "number"
            return None if day_of(expr.value) is None else "date"
        if isinstance(expr, Call):
            return self._of_call(expr)
        operands = [self._quantity(operand) for operand in expr.children]
        if isinstance(expr, Chain) and expr.operators[0] in ("+", "-") and None not in operands:
            # A date plus days is a date, and the difference of two dates is a number.
            signs = [1, *(1 if operator == "+" else -1 for operator in expr.operators)]
            dates = sum(sign for sign, operand in zip(signs, operands, strict=True) if operand == "date")
            return "date" if dates == 1 else "number"
        if isinstance(expr, Chain | Prefix) and set(operands) == {"number"}:
            return "number"
        return None

    def _of_call(self, call: Call) -> Quantity:
        if call.function == "as.Date":
            return "date"
        operands = calculated(call)
        if call.function == "ifelse":
            operands = operands[1:]
        elif call.function == "quantile":
            operands = operands[:1]
        elif call.function not in _KEEPING_DATES:
            return None
        quantities = set(map(self._quantity, operands))
        return quantities.pop() if len(quantities) == 1 else None

    def _of_column(self, name: str) -> Quantity:
        if name not in self.headers:
            return None
        header = self.headers[name]
        if header in self.table.plain:
            return "number"
        kind = self.table.type_of(header).kind
        if kind == "date":
            return "date"
        return "number" if kind == "number" and self.table.excluded(header) != "empty" else None
