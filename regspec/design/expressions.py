"""Works out a calculation from its tree. Only the operators and functions named here can ever run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import reduce
from typing import Any

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.data.columns import Column, Labels
from regspec.design.bases import TRANSFORMS, State
from regspec.design.formula import AS_WRITTEN, CONSTANTS
from regspec.errors import DataError, did_you_mean, listing
from regspec.language.formulas import MEMBERS, arguments
from regspec.language.syntax import Call, Chain, Expr, Group, Name, Number, Prefix, Text
from regspec.language.values import Choice, listed

_ELEMENTWISE: dict[str, Callable[..., Floats]] = {
    **{"log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp, "sqrt": np.sqrt},
    **{"abs": np.abs, "sin": np.sin, "cos": np.cos, "offset": np.positive},
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power},
    **{"%%": np.mod, "%/%": np.floor_divide, "pmin": np.minimum, "pmax": np.maximum},
}
_TESTS: dict[str, Callable[..., Bools]] = {
    **{"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal},
    **{">": np.greater, ">=": np.greater_equal, "&": np.logical_and, "|": np.logical_or},
}


def is_missing(column: Column) -> Bools:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def take(column: Column, rows: Any) -> Column:
    return replace(column, codes=column.codes[rows]) if isinstance(column, Labels) else column[rows]


def recoded(labels: Labels, levels: tuple[str, ...]) -> Labels:
    """The same labels over other levels; one that is not among them becomes missing."""
    position = {level: code for code, level in enumerate(levels)}
    codes = np.array([*(position.get(level, -1) for level in labels.levels), -1])
    return Labels(codes[labels.codes], levels, labels.ordered, labels.boolean and levels == labels.levels)


def _truth(holds: Bools, unknown: Bools) -> Labels:
    return Labels(np.where(unknown, -1, holds), ("False", "True"), boolean=True)


def _fault(at: Expr, message: str) -> DataError:
    return DataError(at.place.explain(message))


@dataclass
class Scope:
    """Some rows of a table. With `counts`, transforms that have no state yet learn it from these rows."""

    columns: Mapping[tuple[str, bool], Column]  # by name, and whether taken as written
    size: int
    place: Callable[[int], str]
    states: dict[str, State] = field(default_factory=dict)
    counts: Floats | None = None

    def finite(self, expr: Expr) -> Column:
        """A value in every row, or an error that names the first row without one."""
        with np.errstate(all="ignore"):
            value = self.value(expr)
        faulty = value.codes < 0 if isinstance(value, Labels) else ~np.isfinite(value)
        if faulty.any():
            row = int(np.argwhere(faulty)[0, 0])
            cause = "has no value" if isinstance(value, Labels) else "is not finite"
            raise _fault(expr, f"{expr} {cause} at {self.place(row)}{self._inputs(expr, row)}.")
        return value

    def _inputs(self, expr: Expr, row: int) -> str:
        columns = {str(n): self.columns.get((n.name, False)) for n in expr.walk() if isinstance(n, Name)}
        cells = [f"{name} is {c[row]:g}" for name, c in columns.items() if isinstance(c, np.ndarray)]
        return f", where {listing(cells)}" if cells else ""

    def value(self, expr: Expr) -> Column:
        if isinstance(expr, Name) and (expr.name, False) in self.columns:
            return self.columns[expr.name, False]
        if isinstance(expr, Name | Number):
            return np.full(self.size, CONSTANTS[expr.name] if isinstance(expr, Name) else expr.value)
        if isinstance(expr, Text):
            return Labels(np.zeros(self.size, int), (expr.value,))
        if isinstance(expr, Group):
            return self.value(expr.operands[0])
        if isinstance(expr, Prefix):
            x = self.numbers(expr.operands[0])
            return _truth(x == 0, np.isnan(x)) if expr.operator == "!" else -x if expr.operator == "-" else x
        if isinstance(expr, Chain):
            return self._chain(expr)
        assert isinstance(expr, Call)
        return self._call(expr, arguments(expr))

    def numbers(self, expr: Expr) -> Floats:
        return as_numbers(self.value(expr), expr)

    def _chain(self, expr: Chain) -> Column:
        first = expr.operands[0]
        left = self.value(first)
        for operator, operand in expr.steps():
            if operator == "%in%":
                members = [Text(member, place=operand.place) for member in listed(MEMBERS.read(operand))]
                tests = (self._compare(left, first, "==", member).codes for member in members)
                left = _truth(reduce(np.maximum, tests) > 0, is_missing(left))
            elif operator in ("&", "|"):
                x, y = as_numbers(left, first), self.numbers(operand)
                settled = (x == 0) | (y == 0) if operator == "&" else (np.abs(x) > 0) | (np.abs(y) > 0)
                left = _truth(_TESTS[operator](x, y), (np.isnan(x) | np.isnan(y)) & ~settled)
            elif operator in _TESTS:
                left = self._compare(left, first, operator, operand)
            else:
                left = _ELEMENTWISE[operator](as_numbers(left, first), self.numbers(operand))
        return left

    def _compare(self, left: Column, first: Expr, operator: str, second: Expr) -> Labels:
        right = self.value(second)
        if _is_text(left) and _is_text(right):
            assert isinstance(left, Labels) and isinstance(right, Labels)
            x, y = self._label_ranks(left, first, operator, right, second)
        else:
            x, y = _comparable(left, first), _comparable(right, second)
        return _truth(_TESTS[operator](x, y), is_missing(left) | is_missing(right))

    def _label_ranks(self, left: Labels, first: Expr, test: str, right: Labels, second: Expr) -> list[Any]:
        column, constant = (right, first) if isinstance(first, Text) else (left, second)
        if isinstance(constant, Text) and self.counts is not None and constant.value not in column.levels:
            advice = did_you_mean(constant.value, column.levels) or f" It has {listing(column.levels)}."
            raise _fault(
                constant, f"{first if constant is second else second} has no label {constant}.{advice}"
            )
        if test not in ("==", "!=") and not column.ordered:
            raise _fault(first, f"These labels have no order, so {test} cannot compare them.")
        levels = tuple(dict.fromkeys((*column.levels, *left.levels, *right.levels)))
        return [recoded(side, levels).codes for side in (left, right)]

    def _call(self, call: Call, given: Choice) -> Column:
        name = call.function
        if name in ("pmin", "pmax"):
            return reduce(_ELEMENTWISE[name], map(self.numbers, call.operands))
        if name in _ELEMENTWISE:
            return _ELEMENTWISE[name](self.numbers(given["x"]))
        if name == "log":
            return np.log(self.numbers(given["x"])) / (np.log(given["base"]) if given["base"] else 1)
        if name == "I":
            return self.value(given["x"])
        if name == "ifelse":
            return self._ifelse(given)
        if name in TRANSFORMS:
            return self._transform(call, given)
        return self._factor(call, given)

    def _ifelse(self, given: Choice) -> Column:
        test, yes, no = self.numbers(given["test"]), self.value(given["yes"]), self.value(given["no"])
        if isinstance(yes, Labels) and isinstance(no, Labels) and yes.boolean == no.boolean:
            levels = Labels.of(np.array([*yes.levels, *no.levels])).levels
            codes = np.where(test, recoded(yes, levels).codes, recoded(no, levels).codes)
            return Labels(np.where(np.isnan(test), -1, codes), levels, boolean=yes.boolean)
        chosen = np.where(test, as_numbers(yes, given["yes"]), as_numbers(no, given["no"]))
        return np.where(np.isnan(test), np.nan, chosen)

    def _transform(self, call: Call, given: Choice) -> Column:
        transform, key = TRANSFORMS[call.function], str(call)
        x = as_numbers(self.finite(given["x"]), given["x"])
        try:
            if key not in self.states and self.counts is not None:
                self.states[key] = transform.learn(x, self.counts, given)
            return transform.apply(x, self.states[key], given)
        except DataError as error:
            raise _fault(call, f"Cannot make {call}: {error}.") from None

    def _factor(self, call: Call, given: Choice) -> Labels:
        x = given["x"]
        written = (
            self.columns.get((x.name, True)) if call.function in AS_WRITTEN and isinstance(x, Name) else None
        )
        value = self.value(x) if written is None else written
        labels = value if isinstance(value, Labels) else Labels.of(as_numbers(value, x))
        if given.has("levels"):
            return recoded(labels, listed(given["levels"]))
        if not given.has("ref"):
            return labels
        ref = given["ref"].capitalize() if labels.boolean else given["ref"]
        present = [labels.levels[code] for code in np.unique(labels.codes) if code >= 0]
        if self.counts is not None and ref not in present:
            raise _fault(call, f"{x} has no label {Text(ref)} in the rows used. It has {listing(present)}.")
        return recoded(labels, tuple(dict.fromkeys((ref, *labels.levels))))


def as_numbers(value: Column, expr: Expr) -> Floats:
    if isinstance(value, Labels):
        if not value.boolean:
            raise _fault(expr, f"{expr} has labels ({listing(value.levels, 3)}) where numbers are needed.")
        return np.where(value.codes < 0, np.nan, value.codes)
    if value.ndim > 1:
        raise _fault(expr, f"{expr} has several columns, so it can only be a term or part of an interaction.")
    return value


def _is_text(value: Column) -> bool:
    return isinstance(value, Labels) and not value.boolean


def _comparable(value: Column, expr: Expr) -> Floats:
    """One side of a comparison with numbers. Labels count if they spell numbers, truth values or dates."""
    if not isinstance(value, Labels):
        return as_numbers(value, expr)
    spelt = [_spelt_number(level) for level in value.levels]
    if None in spelt:
        word = value.levels[spelt.index(None)]
        raise _fault(expr, f"Cannot compare numbers with the label {Text(word)}. Write a date as 2024-12-31.")
    return np.array([*spelt, np.nan])[value.codes]


def _spelt_number(label: str) -> float | None:
    try:
        return float({"true": "1", "false": "0"}.get(label.casefold(), label))
    except ValueError:
        try:
            return float((date.fromisoformat(label) - date(1970, 1, 1)).days)
        except ValueError:
            return None
