"""Formulas and conditions may hold these functions, and each operator only where it has a meaning."""

import math
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

from regspec import limits
from regspec.language.bases import applied_to, columns_argument, is_smooth
from regspec.language.foreign import function_pointer
from regspec.language.random_terms import check_random, groupings, is_random
from regspec.language.syntax import Call, Chain, Dot, Expr, Group, Name, Number, Prefix, Text, ungrouped
from regspec.language.values import (
    REQUIRED,
    Choice,
    ColumnName,
    Either,
    Flag,
    Kind,
    Label,
    OneOf,
    Option,
    Real,
    Several,
    String,
    Word,
    fault,
    listed,
    whole,
)

TERM_OPERATORS = {"+", "-", ":", "*", "/", "^", "%in%"}
# What these names mean in a calculation when no column has them.
CONSTANTS = {"TRUE": 1.0, "FALSE": 0.0, "T": 1.0, "F": 0.0, "pi": math.pi, "Inf": math.inf}
STATISTICS = ("mean", "median", "sd", "min", "max", "quantile")
# These read other rows than their own. Each call becomes a column of the data, named by its text.
PANEL_FUNCTIONS = ("lag", "ave")


class Arithmetic(Kind):
    """This kind is an expression with a value in each row."""

    description = "an expression"

    def read(self, expr: Expr) -> Expr:
        if isinstance(expr, Dot):
            raise fault(expr, "The dot stands for terms, and cannot be used in a calculation.")
        if isinstance(expr, Call):
            if expr.function in PLACED_FUNCTIONS:
                raise fault(
                    expr, f"{expr.function}() cannot be used here: {PLACED_FUNCTIONS[expr.function]}."
                )
            if isinstance(arguments(expr)["probs"], tuple):
                raise fault(
                    expr, "In a calculation quantile() takes one probability, as in quantile(x, 0.9)."
                )
        elif isinstance(expr, Chain):
            self.read(expr.operands[0])
            for operator, operand in expr.steps():
                if operator == ":":
                    raise fault(operand, "In a calculation, write a product with *, not with a colon.")
                if operator == "||":
                    raise fault(operand, "In a calculation, write | for or. || is for a random term.")
                if operator == "%in%":
                    MEMBERS.read(operand)
                else:
                    self.read(operand)
        else:
            for child in expr.children:
                self.read(child)
        return expr


class Terms(Kind):
    """This kind is the right side of a formula."""

    description = "terms, such as age + sex"

    def read(self, expr: Expr) -> Expr:
        self._check(expr, added=True)
        return expr

    def _check(self, expr: Expr, added: bool) -> None:
        """`added` is false for a direct operand of a product, where 0, 1 and offset() mean nothing."""
        if isinstance(expr, Text):
            raise fault(expr, f"A column's name takes back-ticks, not quotes: {Name(expr.value or '?')}.")
        if isinstance(expr, Number) and not (added and expr.value in (0, 1)):
            advice = "Put arithmetic in I(), and a name that starts with a digit in back-ticks."
            raise fault(expr, f"{expr} is not a term. {advice}")
        if isinstance(expr, Call) and (columns := columns_argument(expr)):
            self._check(columns, added=True)
            self._check(applied_to(expr, "x"), added)
        elif is_smooth(expr):
            arguments(expr)
        elif isinstance(expr, Call) and expr.function in ("offset", "strata", "cols"):
            _check_term_function(expr, added)
        elif isinstance(expr, Call):
            ARITHMETIC.read(expr)
        elif isinstance(expr, Chain | Prefix):
            self._check_operation(expr, added)
        elif isinstance(expr, Group):
            self._check(expr.operands[0], added)

    def _check_operation(self, expr: Chain | Prefix, added: bool) -> None:
        operators = set(expr.operators) if isinstance(expr, Chain) else {expr.operator}
        if is_random(expr):
            check_random(expr, added)
            self._check(expr.operands[0], added=True)
            for variable in {variable for grouping in groupings(expr.operands[1]) for variable in grouping}:
                ARITHMETIC.read(variable)
            return
        if not operators <= TERM_OPERATORS:
            raise fault(expr, f"Put a comparison or calculation in I(): I({str(expr)[:60]}).")
        operands = expr.operands
        if operators == {"^"}:
            if whole(1).read(ungrouped(operands[1])) is None:
                advice = "For arithmetic, write I(x^0.5)."
                raise fault(operands[1], f"The power of a set of terms is a whole number. {advice}")
            operands = operands[:1]
        for operand in operands:
            self._check(operand, added=operators <= {"+", "-"})


class Factors(Kind):
    """This kind gives a number to each of some terms."""

    description = 'terms and numbers, such as c(age=0.2, cols("gene*")=3)'

    def read(self, expr: Expr) -> Call | None:
        if not (isinstance(expr, Call) and expr.function == "c" and expr.keywords):
            return None
        for terms, number in zip(expr.keywords, expr.operands, strict=True):
            if not terms:
                return None
            if not isinstance(terms, Text):
                Terms().read(terms)
            Option(str(terms), Real(0)).read(number)
        return expr


@dataclass(frozen=True)
class CutPoints(Kind):
    """Breaks, knots and probabilities take numbers, seq() and, if they may be `learnt`, statistics."""

    number: Real
    learnt: bool = True

    @property
    def description(self) -> str:
        return Several(self.number).description

    def read(self, expr: Expr) -> Any:
        if (plain := Several(self.number, distinct=False).read(expr)) is not None:
            return plain
        items = expr.operands if isinstance(expr, Call) and expr.function == "c" else (expr,)
        points = tuple(point for item in items for point in self._points(item))
        if len(points) > limits.LIST_LENGTH:
            raise fault(expr, f"This list is longer than the limit of {limits.LIST_LENGTH:,} values.")
        return points if points and None not in points else None

    def _points(self, item: Expr) -> tuple[Any, ...]:
        if isinstance(item, Call) and item.function in STATISTICS and self.learnt:
            arguments(item)
            return (item,)
        return tuple(map(self.number.checked, _numbers(item))) or (None,)


def _numbers(expr: Expr) -> tuple[float, ...]:
    """Return the numbers of a list, a range, seq() or a multiple such as 1:3/4, and else none."""
    expr = ungrouped(expr)
    if isinstance(expr, Call) and expr.function == "seq":
        first, last, step = _SEQUENCE.read(expr).values.values()
        steps = max(min((last - first) / step, limits.LIST_LENGTH), -1)
        # As in R, rounding does not cost the last value.
        count = math.floor(steps + 1e-10) + 1
        return tuple(float(f"{first + at * step:.15g}") for at in range(count))
    if isinstance(expr, Chain) and expr.operators in (("*",), ("/",)):
        left, right = map(_numbers, expr.operands)
        if len(right) != 1 or not 0 < abs(right[0]) < math.inf:
            return ()
        return tuple(x * right[0] if expr.operators == ("*",) else x / right[0] for x in left)
    found = Several(Real(infinite=True), distinct=False).read(expr)
    return () if found is None else listed(found)


def _check_term_function(call: Call, added: bool) -> None:
    given = arguments(call)
    if call.function == "offset" and not added:
        raise fault(call, f"{call.function}() cannot be part of an interaction.")
    if call.function == "cols" and not given.has("last") and not isinstance(call.operands[0], Text):
        raise fault(call, 'Write cols("pattern*") or cols(first, last).')


def check_response(expr: Expr) -> None:
    if isinstance(expr, Call) and expr.function in ("cbind", "Surv"):
        if len(arguments(expr).written) < 2:
            raise fault(expr, "Write Surv(time, status), or Surv(start, stop, status).")
    elif isinstance(expr, Text):
        raise fault(expr, f"A column's name takes back-ticks, not quotes: {Name(expr.value or '?')}.")
    else:
        ARITHMETIC.read(expr)
    if not any(isinstance(node, Name) for node in expr.walk()):
        raise fault(expr, "The response must name a column. One that starts with a digit takes back-ticks.")


def arguments(call: Call) -> Choice:
    """Return a call's arguments by name, once they have been checked."""
    if call.function not in FUNCTIONS:
        advice = function_pointer(call.function, FUNCTIONS)
        raise fault(call, f"{call.function}() is not a function that formulas have.{advice}")
    if call.function in VARIADIC:
        if not [ARITHMETIC.read(operand) for operand in calculated(call)]:
            raise fault(call, f"{call.function}() takes one or more values, without keywords.")
        options = {key: value for key, value in zip(call.keywords, call.operands, strict=True) if key}
        call = replace(call, keywords=tuple(options), operands=tuple(options.values()))
    if call.function in ("min", "max") and call.keywords.count(None) > 1:
        raise fault(
            call, f"{call.function}() is over a whole column. Within a row, write p{call.function}()."
        )
    if call.function == "factor" and Name("exclude") in call.keywords:
        raise fault(call, "For a level of the missing values, write addNA(). To leave levels out, use rows=.")
    if call.function == "Surv" and Name("type") in call.keywords:
        raise fault(call, "Surv() is right-censored, with no type=. For other censoring see R's survreg.")
    if call.function == "lag" and not _names_a_time(call):
        advice = "as in lag(x, year, id), or lag(x, year, id, k=2) to go back two years"
        raise fault(call, f"Rows may come in any order, so lag() takes the time and any unit, {advice}.")
    given = FUNCTIONS[call.function].read(call)
    labels = given["labels"] if call.function != "cut" else None
    if labels and len(listed(labels)) != len(listed(given["levels"] or ())):
        raise fault(call, "labels= needs levels=, with one label for each level.")
    return given


def _names_a_time(call: Call) -> bool:
    """R's lag(x) and lag(x, 1) do not."""
    unnamed = [value for key, value in zip(call.keywords, call.operands, strict=True) if not key]
    return Name("time") in call.keywords or (len(unnamed) > 1 and not isinstance(unnamed[1], Number))


def calculated(call: Call) -> tuple[Expr, ...]:
    """Return the arguments that are worked out from the rows, as against settings such as df=3."""
    if call.function in VARIADIC:
        return tuple(value for key, value in zip(call.keywords, call.operands, strict=True) if not key)
    values = (value if isinstance(value, tuple) else (value,) for value in arguments(call).values.values())
    return tuple(item for value in values for item in value if isinstance(item, Expr))


def is_panel_call(expr: Expr) -> TypeGuard[Call]:
    return isinstance(expr, Call) and expr.function in PANEL_FUNCTIONS


def column_names(expr: Expr) -> list[Name]:
    """Return the names in a calculation that stand for columns."""
    if isinstance(expr, Name):
        return [expr]
    if is_panel_call(expr):
        return [Name(str(expr), place=expr.place)]
    operands = calculated(expr) if isinstance(expr, Call) else expr.children
    if isinstance(expr, Chain):
        operands = (operands[0], *(operand for operator, operand in expr.steps() if operator != "%in%"))
    return [name for operand in operands for name in column_names(operand)]


ARITHMETIC = Arithmetic()
MEMBERS = Option("%in%", Several(Label(), distinct=False))
VARIADIC = ("pmin", "pmax", "interaction", "strata")
PLACED_FUNCTIONS = {
    "offset": "it is a term of its own",
    "cols": "it stands for terms",
    "s": "it is a term of its own",
    "strata": "it is a term of its own",
    "Surv": "it is a response",
    "cbind": "it is for a binomial response",
}


def _function(name: str, *options: Option | str, help: str = "") -> Word:
    given = tuple(Option(o, ARITHMETIC, REQUIRED) if isinstance(o, str) else o for o in options)
    return Word(name, given, help, positional=len(given), points=False)


_DF = Option("df", whole(1, limits.SPLINE_DF))
_KNOTS = Option("knots", CutPoints(Real()))
_SPLINE_ENDS = Option("intercept", Flag(), False), Option("Boundary.knots", CutPoints(Real()))
_POSITION = Either(whole(1), Label())
_PLAIN = ("log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sign", "floor", "ceiling", "trunc")
_TRIGONOMETRIC = (
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
)
_SEQUENCE = _function(
    "seq",
    Option("from", Real(), REQUIRED),
    Option("to", Real(), REQUIRED),
    Option("by", Real(0, strict=True), 1),
)
_NA_RM = Option("na.rm", Flag(), True)
_LEARNT = "of the training rows that have a value"
_LEVELS = Option("levels", Several(Label())), Option("labels", Several(Label(), distinct=False))
_CONTRASTS = OneOf(Word("contr.treatment", aliases=("treatment",)), Word("contr.sum", aliases=("sum",)))

FUNCTIONS = {
    word.name: word
    for word in (
        _function("I", "x", help="arithmetic"),
        _function("log", "x", Option("base", Real(0, strict=True))),
        *(_function(name, "x") for name in _PLAIN),
        _function("round", "x", Option("digits", whole(-22, 22), 0)),
        *(_function(name, "x", help="in radians") for name in _TRIGONOMETRIC),
        _function("atan2", "y", "x", help="in radians"),
        *(_function(name, "x", _NA_RM, help=_LEARNT) for name in STATISTICS if name != "quantile"),
        _function(
            "quantile",
            "x",
            Option("probs", CutPoints(Real(0, 1), learnt=False), (0.0, 0.25, 0.5, 0.75, 1.0)),
            _NA_RM,
            help=_LEARNT,
        ),
        _function("is.na", "x"),
        _function(
            "as.numeric",
            "x",
            help="0 and 1 for a condition, a labelled column's codes, or 1, 2, ... for a factor's levels",
        ),
        _function("as.integer", "x", help="the same, without any fraction"),
        _function("as.Date", "x", help='a date such as "2024-12-31", as days since 1970'),
        _function("pmin", help="the least of its arguments in each row"),
        _function("pmax", help="the greatest of its arguments in each row"),
        _function("ifelse", "test", "yes", "no"),
        _function(
            "scale",
            "x",
            Option("center", Either(Flag(), Real()), True),
            Option("scale", Either(Flag(), Real(0, strict=True)), True),
        ),
        _function(
            "poly",
            "x",
            Option("degree", whole(1, limits.POLYNOMIAL_DEGREE), 1),
            Option("raw", Flag(), False),
            help="orthogonal polynomials, or plain powers",
        ),
        _function("ns", "x", _DF, _KNOTS, *_SPLINE_ENDS, help="a natural cubic spline"),
        _function(
            "bs",
            "x",
            _DF,
            _KNOTS,
            Option("degree", whole(1, limits.SPLINE_DEGREE), 3),
            *_SPLINE_ENDS,
            help="a B-spline",
        ),
        _function(
            "rcs",
            "x",
            Option("parms", CutPoints(Real()), 5),
            help="a restricted cubic spline, as in rms: the number of knots, or the knots",
        ),
        Word(
            "s",
            (
                Option("x", ARITHMETIC, REQUIRED),
                Option("k", whole(3, limits.SPLINE_DF), 10),
                Option("by", ARITHMETIC),
                Option("bs", OneOf("cr")),
            ),
            "a penalised cubic spline of k knots, whose smoothness is estimated",
            points=False,
        ),
        _function(
            "cut",
            "x",
            Option("breaks", CutPoints(Real(infinite=True)), REQUIRED),
            Option("labels", Several(Label())),
            Option("include.lowest", Flag(), False),
            Option("right", Flag(), True),
            help="a factor of intervals: their ends, or their number",
        ),
        _function(
            "factor", "x", *_LEVELS, Option("ordered", Flag(), False), help="labels, exactly as written"
        ),
        _function("as.factor", "x", help="the same as factor"),
        _function("ordered", "x", *_LEVELS, help="a factor whose levels have an order"),
        _function(
            "C",
            "x",
            Option("contr", _CONTRASTS, _CONTRASTS["contr.treatment"]()),
            help="a factor; with contr.sum, its effects are about their mean",
        ),
        _function("addNA", "x", help="a factor with the level (missing)"),
        _function(
            "interaction",
            Option("drop", Flag(), True),
            Option("sep", String(), "."),
            help="one factor of the combinations that occur",
        ),
        _function("relevel", "x", Option("ref", Label(), REQUIRED), help="a factor with this baseline"),
        _function(
            "lag",
            "x",
            Option("time", ColumnName(), REQUIRED),
            Option("unit", ColumnName()),
            Option("k", whole(1), 1),
            help="x in the same unit's row whose time is k less",
        ),
        _function(
            "ave", "x", Option("unit", ColumnName(), REQUIRED), help="the mean of x over the unit's rows"
        ),
        _function("offset", "x", help="a term whose coefficient is 1"),
        _function(
            "cols",
            Option("first", _POSITION, REQUIRED),
            Option("last", _POSITION),
            help='the columns that match a pattern ("gene_*"), or from one name or position to another',
        ),
        _function(
            "Surv",
            "time",
            Option("time2", ARITHMETIC),
            Option("event", ARITHMETIC),
            help="a time and its status, or a start, a stop and a status",
        ),
        _function("strata", help="a baseline hazard, or a matched set, for each combination of these"),
        _function("cbind", "successes", "failures", help="a binomial response"),
    )
}
