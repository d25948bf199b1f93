"""Random effects are written as in lme4: (effects | groups), or (effects || groups) for no correlations."""

from collections.abc import Iterator
from typing import TypeGuard

from regspec.language.syntax import Call, Chain, Dot, Expr, Group, Name, Prefix, ungrouped
from regspec.language.values import fault

BARS = ("|", "||")


def is_random(expr: Expr) -> TypeGuard[Chain]:
    """Say whether an expression among a formula's terms is the inside of a random term's brackets."""
    return isinstance(expr, Chain) and expr.operators[0] in BARS


def random_terms(predictors: Expr) -> Iterator[Chain]:
    """Yield the random terms of a formula's right side. A bar within a function's brackets means "or"."""
    if is_random(predictors):
        yield predictors
    elif isinstance(predictors, Chain | Group | Prefix):
        for operand in predictors.operands:
            yield from random_terms(operand)


def groupings(expr: Expr) -> list[tuple[Expr, ...]]:
    """Return the grouping factors that follow a bar, each as the variables whose combinations it has."""
    expr = ungrouped(expr)
    if isinstance(expr, Name) or (
        isinstance(expr, Call) and expr.function not in ("cols", "offset", "strata")
    ):
        return [(expr,)]
    if not (isinstance(expr, Chain) and set(expr.operators) <= {"/", ":"}):
        raise fault(
            expr, "The groups are a column, a/b for b within a, or a:b. For two, write (1 | a) + (1 | b)."
        )
    found = groupings(expr.operands[0])
    for operator, operand in expr.steps():
        inner = groupings(operand)
        if operator == "/":
            found = found + [(*found[-1], *variables) for variables in inner]
        else:
            found = [(*outer, *variables) for outer in found for variables in inner]
    return found


def check_random(term: Chain, added: bool) -> None:
    """Raise an error for a random term that is out of place, or has parts that it cannot have."""
    if not added:
        raise fault(term, "A random term cannot be part of an interaction. For a slope, write (x | g).")
    if len(term.operands) > 2 or next(random_terms(term.operands[0]), None):
        raise fault(term, "A random term has one bar, as in (x | g). For nested groups, write (1 | a/b).")
    for node in term.operands[0].walk():
        if isinstance(node, Dot):
            raise fault(node, "Name the columns that have random slopes, as in (x + z | g).")
        if isinstance(node, Call) and node.function in ("offset", "strata", "cols", "s"):
            raise fault(node, f"{node.function}() cannot be part of a random term.")
    groupings(term.operands[1])
