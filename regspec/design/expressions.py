"""A calculation is worked out from its tree. Only the operators and functions named here can ever run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.data.columns import Codebook, Column, Labels, relabel
from regspec.data.dates import day_of
from regspec.design.bases import TRANSFORMS, State, cannot_make, learn_state, stateful_calls
from regspec.design.elementwise import ELEMENTWISE, TESTS, as_typed, logarithm, rounded
from regspec.design.factors import MISSING_LEVEL, crossed, filled_with, has_own_order
from regspec.design.formula import AS_WRITTEN, reads
from regspec.errors import DataError, did_you_mean, listing
from regspec.language.formulas import CONSTANTS, MEMBERS, STATISTICS, arguments, calculated, is_panel_call
from regspec.language.syntax import (
    Call,
    Chain,
    Expr,
    Group,
    Name,
    Number,
    Prefix,
    Text,
    number_text,
    ungrouped,
)
from regspec.language.values import Choice, listed

# These have a value in a row whatever it lacks.
_NEVER_MISSING = ("is.na", "addNA", *STATISTICS)


def is_missing(column: Column) -> Bools:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def take(column: Column, rows: Any) -> Column:
    return replace(column, codes=column.codes[rows]) if isinstance(column, Labels) else column[rows]


def recoded(labels: Labels, levels: tuple[str, ...]) -> Labels:
    """Return the same labels over other levels. One that is not among them becomes missing."""
    position = {level: code for code, level in enumerate(levels)}
    codes = np.array([*(position.get(level, -1) for level in labels.levels), -1])
    boolean = labels.boolean and levels == labels.levels
    return replace(labels, codes=codes[labels.codes], levels=levels, boolean=boolean)


def _truth(holds: Bools, unknown: Bools) -> Labels:
    return Labels(np.where(unknown, -1, holds), ("False", "True"), boolean=True)


def _logical(operator: str, x: Floats, y: Floats) -> Labels:
    """Return x & y or x | y. One side may settle the result although the other is missing."""
    settled = (x == 0) | (y == 0) if operator == "&" else (np.abs(x) > 0) | (np.abs(y) > 0)
    return _truth(TESTS[operator](x, y), (np.isnan(x) | np.isnan(y)) & ~settled)


def _fault(at: Expr, message: str) -> DataError:
    return DataError(at.place.explain(message))


@dataclass
class Scope:
    """A scope is some rows of a table. With `counts`, transforms that have no state learn it from them."""

    columns: Mapping[tuple[str, bool], Column]  # by name, and whether taken as written
    size: int
    place: Callable[[int], str]
    states: dict[str, State] = field(default_factory=dict)
    counts: Floats | None = None
    unfilled: Mapping[tuple[str, bool], Column] | None = None  # the columns before any imputation
    codebooks: Mapping[str, Codebook] = field(default_factory=dict)  # of the labelled columns, by name
    # Finding a transform's gaps evaluates those inside it, which would double the work at each level.
    _transformed: dict[Call, Column] = field(default_factory=dict, init=False)

    def finite(self, expr: Expr, excused: Bools | None = None) -> Column:
        """Return a value for every row that is not excused, or raise an error at the first without."""
        with np.errstate(all="ignore"):
            value = self.value(expr)
        faulty = value.codes < 0 if isinstance(value, Labels) else ~np.isfinite(value)
        if excused is not None:
            faulty[excused] = False
        if faulty.any():
            row = int(np.argwhere(faulty)[0, 0])
            cause = "has no value" if isinstance(value, Labels) else "is not finite"
            raise _fault(expr, f"{expr} {cause} at {self.place(row)}{self._inputs(expr, row)}.")
        return value

    def gaps(self, expr: Expr) -> list[tuple[str, Bools]]:
        """Return the columns whose missing values leave the calculation without one, and in which rows.

        The logic has three values: true or missing is true, false and missing is false, and ifelse needs
        only the branch that it takes.
        """
        operands = calculated(expr) if isinstance(expr, Call) else expr.children
        needed: list[Any] = [True] * len(operands)
        if isinstance(expr, Call) and expr.function in _NEVER_MISSING:
            return []
        if isinstance(expr, Name) or _written(expr) or is_panel_call(expr):
            columns = ((name, self.columns.get((name, written))) for name, written in reads(expr))
            found = ((name, is_missing(column)) for name, column in columns if column is not None)
            return [(name, rows) for name, rows in found if rows.any()]
        if isinstance(expr, Chain) and "%in%" in expr.operators:
            operands = (operands[0], *(operand for sign, operand in expr.steps() if sign != "%in%"))
        each = [self.gaps(operand) for operand in operands]
        if any(each) and isinstance(expr, Call) and expr.function == "ifelse":
            test = self._truth_so_far(operands[0])
            needed = [True, test != 0, test != 1]
        elif any(each) and isinstance(expr, Chain) and expr.operators[0] in "&|":
            decisive = [self._truth_so_far(operand) == (expr.operators[0] == "|") for operand in operands]
            needed = [~np.any(decisive, axis=0)] * len(operands)
        return [(name, rows & need) for gaps, need in zip(each, needed, strict=False) for name, rows in gaps]

    def _truth_so_far(self, expr: Expr) -> Floats:
        """Return 1, 0, or NaN where it is not known, as while a statistic's rows are still being chosen."""
        if self.counts is None and any(str(call) not in self.states for call in stateful_calls(expr)):
            return np.full(self.size, np.nan)
        with np.errstate(all="ignore"):
            return np.abs(np.sign(self.numbers(expr)))

    def lacking(self, expr: Expr) -> Bools:
        return reduce(np.logical_or, (rows for _, rows in self.gaps(expr)), np.zeros(self.size, bool))

    def argument(self, call: Call) -> tuple[Floats, Bools]:
        """Return what a transform works on, in the rows that have it, and which rows those are."""
        expr = arguments(call)["x"]
        present = ~self.lacking(expr)
        x = self.finite(expr, ~present)
        if isinstance(x, Labels) or call.function != "scale":
            x = as_numbers(x, expr)
        return x if present.all() else x[present], present

    def _inputs(self, expr: Expr, row: int) -> str:
        """Return a phrase that gives the numbers which a calculation read in one row."""
        cells = {}
        for node in expr.walk():
            if isinstance(node, Name) and isinstance(
                column := self.columns.get((node.name, False)), np.ndarray
            ):
                cells[str(node)] = f"{node} is {column[row]:g}"
        return f", where {listing(cells.values())}" if cells else ""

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
            if expr.operator == "!":
                return _truth(x == 0, np.isnan(x))
            return -x if expr.operator == "-" else x
        if isinstance(expr, Chain):
            return self._chain(expr)
        if is_panel_call(expr):
            return self.columns[str(expr), False]
        assert isinstance(expr, Call)
        return self._call(expr, arguments(expr))

    def numbers(self, expr: Expr) -> Floats:
        return as_numbers(self.value(expr), expr)

    def finite_numbers(self, expr: Expr) -> Floats:
        return as_numbers(self.finite(expr), expr)

    def _chain(self, expr: Chain) -> Column:
        first = expr.operands[0]
        left = self.value(first)
        for operator, operand in expr.steps():
            if operator == "%in%":
                members = _members(operand, are_codes=self._codebook(left, first) is not None)
                tests = (self._compare(left, first, "==", member).codes for member in members)
                left = _truth(reduce(np.maximum, tests) > 0, is_missing(left))
            elif operator in ("&", "|"):
                left = _logical(operator, as_numbers(left, first), self.numbers(operand))
            elif operator in TESTS:
                left = self._compare(left, first, operator, operand)
            else:
                left = ELEMENTWISE[operator](as_numbers(left, first), self.numbers(operand))
        return left

    def _compare(self, left: Column, first: Expr, operator: str, second: Expr) -> Labels:
        right = self.value(second)
        if codebook := self._codebook(left, first):
            left, right = _in_common_terms(left, first, codebook, operator, right, second)
        elif codebook := self._codebook(right, second):
            right, left = _in_common_terms(right, second, codebook, operator, left, first)
        if _is_text(left) and _is_text(right):
            assert isinstance(left, Labels) and isinstance(right, Labels)
            x, y = self._label_ranks(left, first, operator, right, second)
        else:
            x = _comparable(left, first)
            y = _comparable(right, second)
            close = (x != y) & (x.astype(np.float32) == y.astype(np.float32))
            x = as_typed(x, close)
            y = as_typed(y, close)
        return _truth(TESTS[operator](x, y), is_missing(left) | is_missing(right))

    def _codebook(self, value: Column, expr: Expr) -> Codebook | None:
        if isinstance(value, Labels):
            return value.codebook
        expr = ungrouped(expr)
        return self.codebooks.get(expr.name) if isinstance(expr, Name) else None

    def _label_ranks(self, left: Labels, first: Expr, test: str, right: Labels, second: Expr) -> list[Any]:
        """Return both sides' codes in one list of levels, which starts with the column's own."""
        if isinstance(first, Text):
            column = right
            self._require_label(right, second, first)
        else:
            column = left
            self._require_label(left, first, second)
        if test not in ("==", "!=") and not column.ordered:
            advice = "See ordered(x, levels=)."
            raise _fault(first, f"These labels have no order, so {test} cannot compare them. {advice}")
        levels = tuple(dict.fromkeys((*column.levels, *left.levels, *right.levels)))
        return [recoded(side, levels).codes for side in (left, right)]

    def _require_label(self, column: Labels, expr: Expr, other: Expr) -> None:
        """Raise if, in training, a column is compared with a quoted label that it does not have."""
        if self.counts is None or not isinstance(other, Text):
            return
        if column.level_named(other.value) not in column.levels:
            advice = did_you_mean(other.value, column.levels) or f" It has {listing(column.levels)}."
            raise _fault(other, f"{expr} has no label {other}.{advice}")

    def _call(self, call: Call, given: Choice) -> Column:
        name = call.function
        if name in ELEMENTWISE:
            first, *others = map(self.numbers, calculated(call))
            unary = not others and name not in ("pmin", "pmax")
            return ELEMENTWISE[name](first) if unary else reduce(ELEMENTWISE[name], others, first)
        if name in TRANSFORMS:
            if call not in self._transformed:
                self._transformed[call] = self._transform(call, given)
            return self._transformed[call]
        match name:
            case "log":
                return logarithm(self.numbers(given["x"]), given["base"])
            case "round":
                return rounded(self.numbers(given["x"]), given["digits"])
            case "I":
                return self.value(given["x"])
            case "ifelse":
                return self._ifelse(given)
            case "as.numeric":
                return self._numeric(call, given["x"])
            case "as.integer":
                return np.trunc(self._numeric(call, given["x"]))
            case "as.Date":
                return _comparable(self.value(given["x"]), given["x"])
            case "is.na":
                absent = is_missing(self._before_imputation().value(given["x"]))
                return Labels.of(absent if absent.ndim == 1 else absent[:, 0])
            case "addNA":
                return filled_with(self._before_imputation()._labels(given["x"]), MISSING_LEVEL)
            case "interaction" | "strata":
                factors = list(map(self._labels, calculated(call)))
                try:
                    return crossed(factors, given["sep"] if name == "interaction" else ", ")
                except DataError as error:
                    raise cannot_make(call, error) from None
        return self._factor(call, given)

    def _before_imputation(self) -> "Scope":
        return self if self.unfilled is None else replace(self, columns=self.unfilled)

    def _labels(self, expr: Expr) -> Labels:
        value = self.value(expr)
        return value if isinstance(value, Labels) else Labels.of(as_numbers(value, expr))

    def _numeric(self, call: Call, x: Expr) -> Floats:
        value = self.value(x)
        if not isinstance(value, Labels) or value.has_numbers:
            return as_numbers(value, x)
        given = arguments(x) if isinstance(x, Call) else None
        if not (isinstance(x, Name) or _written(x) or (given and (given["levels"] or given["breaks"]))):
            advice = "Number them with factor(..., levels=c(...))."
            raise _fault(call, f"The levels of {x} depend on which rows there are. {advice}")
        # A level that training did not have gets no number.
        if self.counts is not None:
            self.states[str(call)] = {"levels": [len(value.levels)]}
        known = self.states.get(str(call), {"levels": [np.inf]})["levels"][0]
        return np.where((value.codes < 0) | (value.codes >= known), np.nan, value.codes + 1)

    def _ifelse(self, given: Choice) -> Column:
        test = self.numbers(given["test"])
        yes = self.value(given["yes"])
        no = self.value(given["no"])
        if isinstance(yes, Labels) and isinstance(no, Labels) and yes.boolean == no.boolean:
            levels = Labels.of(np.array([*yes.levels, *no.levels])).levels
            codes = np.where(test, recoded(yes, levels).codes, recoded(no, levels).codes)
            return Labels(np.where(np.isnan(test), -1, codes), levels, boolean=yes.boolean)
        chosen = np.where(test, as_numbers(yes, given["yes"]), as_numbers(no, given["no"]))
        return np.where(np.isnan(test), np.nan, chosen)

    def _transform(self, call: Call, given: Choice) -> Column:
        key = str(call)
        argument = cache(partial(self.argument, call))
        if key not in self.states and self.counts is not None:
            for statistic in calculated(call)[1:]:
                self.value(statistic)
            x, present = argument()
            self.states[key] = learn_state(call, x, self.counts[present], self.states)
        if call.function in STATISTICS:
            # A statistic has its value whatever the rows hold.
            x = np.empty(self.size)
            present = np.ones(self.size, bool)
        else:
            x, present = argument()
        try:
            value = TRANSFORMS[call.function].apply(x, self.states[key], given)
        except DataError as error:
            raise cannot_make(call, error) from None
        return value if present.all() else _spread(value, present)

    def _factor(self, call: Call, given: Choice) -> Labels:
        x = given["x"]
        written = self.columns.get((x.name, True)) if _written(call) else None
        labels = written if isinstance(written, Labels) else self._labels(x)
        level_named = labels.level_named
        # Training ranks no words by the alphabet. Later rows are read as whatever model has them was fitted.
        declared = given.has("levels") or (isinstance(x, Call) and x.function == "cut")
        is_ordered = call.function == "ordered" or given["ordered"]
        has_order = bool(is_ordered) and (declared or self.counts is None or has_own_order(labels))
        # A factor has only its labels, so that as.numeric numbers its levels as R does.
        labels = replace(labels, codebook=None)
        if given.has("levels"):
            imputed = (MISSING_LEVEL,) if MISSING_LEVEL in labels.levels and self.unfilled is not None else ()
            labels = recoded(labels, (*map(level_named, listed(given["levels"])), *imputed))
            if given.has("labels"):
                labels = relabel(labels.codes, listed(given["labels"]) + imputed)
        if is_ordered:
            return replace(labels, ordered=has_order)
        if not given.has("ref"):
            return labels
        ref = given["ref"].capitalize() if labels.boolean else level_named(given["ref"])
        present = [labels.levels[code] for code in np.unique(labels.codes) if code >= 0]
        if self.counts is not None and ref not in present:
            raise _fault(call, f"{x} has no label {Text(ref)} in the rows used. It has {listing(present)}.")
        return recoded(labels, tuple(dict.fromkeys((ref, *labels.levels))))


def _written(expr: Expr) -> bool:
    """Say whether a call takes a column's cells as they are written."""
    return isinstance(expr, Call) and expr.function in AS_WRITTEN and isinstance(arguments(expr)["x"], Name)


def _spread(value: Column, present: Bools) -> Column:
    """Return the values of some rows among all, with the others missing."""
    if isinstance(value, Labels):
        codes = np.full(len(present), -1)
        codes[present] = value.codes
        return replace(value, codes=codes)
    spread = np.full((len(present), *value.shape[1:]), np.nan)
    spread[present] = value
    return spread


def as_numbers(value: Column, expr: Expr) -> Floats:
    if isinstance(value, Labels):
        if not value.has_numbers:
            raise _fault(expr, f"{expr} has labels ({listing(value.levels, 3)}) where numbers are needed.")
        return value.numbers()
    if value.ndim > 1:
        raise _fault(expr, f"{expr} has several columns, so it can only be a term or part of an interaction.")
    return value


def _members(collection: Expr, are_codes: bool) -> list[Expr]:
    """Return the constants after %in%. They are labels, unless bare numbers stand for codes."""
    members = listed(MEMBERS.read(collection))
    if are_codes and not any(isinstance(node, Name | Text) for node in collection.walk()):
        return [Number(float(member), place=collection.place) for member in members]
    return [Text(member, place=collection.place) for member in members]


def _in_common_terms(
    column: Column, expr: Expr, codebook: Codebook, operator: str, other: Column, other_expr: Expr
) -> tuple[Column, Column]:
    """Return a labelled column and what it is compared with, either both as labels or both as codes."""
    by_label = isinstance(column, Labels) and (operator in ("==", "!=") or not column.has_numbers)
    if isinstance(other_expr, Number):
        typed = number_text(other_expr.value)
        if typed in codebook.codes and typed not in codebook.labels:
            raise _fault(
                other_expr,
                f"In {expr}, {typed} is the label of code {codebook.codes[typed]}, and a bare number means a "
                f"code. Write {Text(typed)} or {codebook.codes[typed]}.",
            )
    if isinstance(other_expr, Text):
        assert isinstance(other, Labels)
        text = other_expr.value
        number = codebook.number(text)
        if isinstance(column, Labels) and by_label:
            level = column.level_named(text)
            if level in column.levels or number is None or not column.has_numbers:
                return column, replace(other, levels=(level,))
        if number is None:
            advice = did_you_mean(text, codebook.codes) or f" It has {listing(codebook.codes)}."
            raise _fault(other_expr, f"{expr} has no label {other_expr}.{advice}")
        return as_numbers(column, expr), np.full(len(other.codes), number)
    if isinstance(other, Labels) and _is_text(other):
        if by_label or not other.has_numbers:
            return column, other
        other = other.numbers()
    return as_numbers(column, expr), other


def _is_text(value: Column) -> bool:
    return isinstance(value, Labels) and not value.boolean


def _comparable(value: Column, expr: Expr) -> Floats:
    """Return one side of a comparison as numbers. Labels must spell numbers, truth values or dates."""
    if not isinstance(value, Labels):
        return as_numbers(value, expr)
    if value.has_numbers:
        return value.numbers()
    spelt = [_spelt_number(level) for level in value.levels]
    if None in spelt:
        word = value.levels[spelt.index(None)]
        raise _fault(expr, f"Cannot compare numbers with the label {Text(word)}. Write a date as 2024-12-31.")
    return np.array([*spelt, np.nan])[value.codes]


def _spelt_number(label: str) -> float | None:
    try:
        return float({"true": "1", "false": "0"}.get(label.casefold(), label))
    except ValueError:
        return day_of(label)
