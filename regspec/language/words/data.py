"""These are the words of a spec file's data = line."""

from collections.abc import Iterable
from typing import Any

from regspec.language.syntax import Call, Chain, Dot, Expr, Name
from regspec.language.values import REQUIRED, Either, Label, OneOf, Option, Several, String, Word, whole

NO_USUAL_MARKS = Name("none")


class Mark(Label):
    """Only the bare word none is special: in quotes it is a mark like any other."""

    def read(self, expr: Expr) -> Any:
        if isinstance(expr, Name) and expr.name.casefold() == "none":
            return NO_USUAL_MARKS
        return super().read(expr)


TABLE = Word(
    "table",
    (
        Option("file", String(), REQUIRED, "relative to the spec file"),
        Option("sep", String(), help='the separator; "\\t" is a tab'),
        Option("decimal", String(), help="the decimal mark"),
        Option("na", Several(Mark()), help="more marks for a missing value; `none` turns the usual ones off"),
        Option(
            "sheet",
            Either(whole(1), String()),
            help="a sheet, by name or counted from 1; or an R frame or SAS member",
        ),
        Option("skip", whole(0), help="lines above the header"),
        Option("encoding", String(), help="the text encoding"),
    ),
    "a data file, with what the reader cannot know",
)
DATA = Option("data", Either(String(), OneOf(TABLE, bare=False)), help="the data for every model of a file")


def columns_used(exprs: Iterable[Expr | None]) -> tuple[frozenset[str], bool, frozenset[str]]:
    """Return the names in the expressions, whether a dot or cols() adds more, and the names taken away."""
    nodes = [node for expr in exprs if expr for node in expr.walk()]
    steps = (step for node in nodes if isinstance(node, Chain) for step in node.steps())
    removed = frozenset(term.name for sign, term in steps if sign == "-" and isinstance(term, Name))
    dot = any(isinstance(node, Dot) or (isinstance(node, Call) and node.function == "cols") for node in nodes)
    return frozenset(node.name for node in nodes if isinstance(node, Name)), dot, removed
