"""These functions may be applied to many columns at once, as in ns(., df=4). So may the smooth, s()."""

from typing import TypeGuard

from regspec.language.syntax import Call, Chain, Dot, Expr, Name, ungrouped

BASES = ("s", "ns", "bs", "rcs", "poly", "scale", "cut")


def is_smooth(variable: object) -> TypeGuard[Call]:
    return isinstance(variable, Call) and variable.function == "s"


def is_many_columns(expr: Expr) -> bool:
    """Say whether an expression is . or cols(), perhaps with other columns added or taken away."""
    expr = ungrouped(expr)
    if isinstance(expr, Chain) and set(expr.operators) <= {"+", "-"}:
        others = [operand for operand in expr.operands if not isinstance(operand, Name)]
        return bool(others) and all(map(is_many_columns, others))
    return isinstance(expr, Dot) or (isinstance(expr, Call) and expr.function == "cols")


def columns_argument(expr: Expr) -> Expr | None:
    """Return the . or cols() that a basis is applied to, or None for any other expression."""
    if isinstance(expr, Call) and expr.function in BASES and expr.operands:
        first = expr.operands[0]
        if expr.keywords[0] in (None, Name("x")) and is_many_columns(first):
            return first
    return None


def applied_to(basis: Call, column: str) -> Call:
    """Return the same basis, with the same options, of one column."""
    operands = (Name(column, place=basis.operands[0].place), *basis.operands[1:])
    return Call(operands, basis.function, basis.keywords, place=basis.place)
