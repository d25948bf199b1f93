"""What a formula or a condition may hold: the functions, and where each operator has a meaning."""

from regspec import limits
from regspec.errors import did_you_mean
from regspec.language.foreign import pointer
from regspec.language.syntax import Call, Chain, Dot, Expr, Group, Name, Number, Prefix, Text, ungrouped
from regspec.language.values import (
    REQUIRED,
    Choice,
    Either,
    Flag,
    Kind,
    Label,
    Option,
    Real,
    Several,
    Word,
    fault,
    whole,
)

TERM_OPERATORS = {"+", "-", ":", "*", "/", "^", "%in%"}


class Arithmetic(Kind):
    """An expression with a value in each row."""

    description = "an expression"

    def read(self, expr: Expr) -> Expr:
        if isinstance(expr, Dot):
            raise fault(expr, "The dot stands for terms, and cannot be used in a calculation.")
        if isinstance(expr, Call):
            if expr.function in PLACED_FUNCTIONS:
                raise fault(
                    expr, f"{expr.function}() cannot be used here: {PLACED_FUNCTIONS[expr.function]}."
                )
            arguments(expr)
        elif isinstance(expr, Chain):
            self.read(expr.operands[0])
            for operator, operand in expr.steps():
                if operator == ":":
                    raise fault(operand, "In a calculation, write a product with *, not with a colon.")
                (MEMBERS if operator == "%in%" else self).read(operand)
        else:
            for child in expr.children:
                self.read(child)
        return expr


class Terms(Kind):
    """The right side of a formula."""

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
        if isinstance(expr, Call) and expr.function in ("offset", "cols"):
            _check_term_function(expr, added)
        elif isinstance(expr, Call):
            ARITHMETIC.read(expr)
        elif isinstance(expr, Chain | Prefix):
            self._check_operation(expr, added)
        elif isinstance(expr, Group):
            self._check(expr.operands[0], added)

    def _check_operation(self, expr: Chain | Prefix, added: bool) -> None:
        operators = set(expr.operators) if isinstance(expr, Chain) else {expr.operator}
        if "|" in operators:
            raise fault(expr, "regspec does not have random effects, such as (1 | g). See cluster=.")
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


def _check_term_function(call: Call, added: bool) -> None:
    given = arguments(call)
    if call.function == "offset" and not added:
        raise fault(call, "offset() cannot be part of an interaction.")
    if call.function == "cols" and not given.has("last") and not isinstance(call.operands[0], Text):
        raise fault(call, 'Write cols("pattern*") or cols(first, last).')


def check_response(expr: Expr) -> None:
    if isinstance(expr, Call) and expr.function == "cbind":
        arguments(expr)
    elif isinstance(expr, Text):
        raise fault(expr, f"A column's name takes back-ticks, not quotes: {Name(expr.value or '?')}.")
    else:
        ARITHMETIC.read(expr)
    if not any(isinstance(node, Name) for node in expr.walk()):
        raise fault(expr, "The response must name a column. One that starts with a digit takes back-ticks.")


def arguments(call: Call) -> Choice:
    """A call's arguments by name, checked."""
    if call.function in VARIADIC:
        if not call.operands or any(call.keywords):
            raise fault(call, f"{call.function}() takes one or more values, without keywords.")
        for operand in call.operands:
            ARITHMETIC.read(operand)
        return FUNCTIONS[call.function]()
    if call.function not in FUNCTIONS:
        advice = pointer(call.function) or did_you_mean(call.function, FUNCTIONS)
        raise fault(call, f"{call.function}() is not a function that formulas have.{advice}")
    given = FUNCTIONS[call.function].read(call)
    if given.has("df") and given.has("knots"):
        raise fault(call, f"{call.function}() takes df= or knots=, not both.")
    return given


def calculated(call: Call) -> tuple[Expr, ...]:
    """The arguments that are worked out row by row, as against settings such as df=3."""
    if call.function in VARIADIC:
        return call.operands
    return tuple(value for value in arguments(call).values.values() if isinstance(value, Expr))


def column_names(expr: Expr) -> list[Name]:
    """The names in a calculation that stand for columns."""
    if isinstance(expr, Name):
        return [expr]
    operands = calculated(expr) if isinstance(expr, Call) else expr.children
    if isinstance(expr, Chain):
        operands = (operands[0], *(operand for operator, operand in expr.steps() if operator != "%in%"))
    return [name for operand in operands for name in column_names(operand)]


ARITHMETIC = Arithmetic()
MEMBERS = Option("%in%", Several(Label(), distinct=False))
VARIADIC = ("pmin", "pmax")
PLACED_FUNCTIONS = {
    "offset": "it is a term of its own",
    "cols": "it stands for terms",
    "cbind": "it is for a binomial response",
}


def _function(name: str, *options: Option | str, help: str = "") -> Word:
    given = tuple(Option(o, ARITHMETIC, REQUIRED) if isinstance(o, str) else o for o in options)
    return Word(name, given, help, positional=len(given))


_DF, _KNOTS = Option("df", whole(1, limits.SPLINE_DF)), Option("knots", Several(Real(), distinct=False))
_SPLINE_ENDS = Option("intercept", Flag(), False), Option("Boundary.knots", Several(Real()))
_POSITION = Either(whole(1), Label())
_PLAIN = ("log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")

FUNCTIONS = {
    word.name: word
    for word in (
        _function("I", "x", help="arithmetic"),
        _function("log", "x", Option("base", Real(0, strict=True))),
        *(_function(name, "x") for name in _PLAIN),
        _function("pmin", help="the least of its arguments in each row"),
        _function("pmax", help="the greatest of its arguments in each row"),
        _function("ifelse", "test", "yes", "no"),
        _function("scale", "x", Option("center", Flag(), True), Option("scale", Flag(), True)),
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
            "cut",
            "x",
            Option("breaks", Several(Real(infinite=True)), REQUIRED),
            Option("labels", Several(Label())),
            Option("include.lowest", Flag(), False),
            Option("right", Flag(), True),
            help="a factor of intervals: their ends, or their number",
        ),
        _function("factor", "x", Option("levels", Several(Label())), help="labels, exactly as written"),
        _function("as.factor", "x", help="the same as factor"),
        _function("C", "x", help="the same as factor"),
        _function("relevel", "x", Option("ref", Label(), REQUIRED), help="a factor with this baseline"),
        _function("offset", "x", help="a term whose coefficient is 1"),
        _function(
            "cols",
            Option("first", _POSITION, REQUIRED),
            Option("last", _POSITION),
            help='the columns that match a pattern ("gene_*"), or from one name or position to another',
        ),
        _function("cbind", "successes", "failures", help="a binomial response"),
    )
}
