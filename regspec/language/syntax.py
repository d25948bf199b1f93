"""An expression is a tree, whose nodes compare by meaning, not by place, and print in canonical form."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from regspec.errors import printable

BARE_NAME = re.compile(r"(?:[^\W\d]|\.(?![0-9]))[\w.\u0300-\u036f]*")
# Characters of a long line that an error shows on each side of the caret.
CONTEXT = 100


@dataclass(frozen=True, slots=True)
class Place:
    source: str = ""
    offset: int = 0
    file: str = ""

    def explain(self, message: str) -> str:
        """Return the message, then the line with a caret under this place."""
        if not self.source:
            return message
        earlier, _, before = self.source[: self.offset].rpartition("\n")
        after = self.source[self.offset :].partition("\n")[0].rstrip()
        before = before if len(before) <= CONTEXT else f"...{before[-CONTEXT:]}"
        after = after if len(after) <= CONTEXT else f"{after[:CONTEXT]}..."
        before, after = (printable(part.replace("\t", " ")) for part in (before, after))
        line = self.source.count("\n", 0, self.offset) + 1
        if self.file or earlier or "\n" in self.source.strip():
            message = f"{self.file}{', line' if self.file else 'Line'} {line}: {message}"
        return f"{message}\n    {before}{after}\n    {' ' * len(before)}^"


def number_text(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0").replace("inf", "Inf")


def quoted(text: str, mark: str = '"') -> str:
    if mark == '"' and ("\n" in text or "\r" in text):  # ordinary quotes end with their line
        return "e" + json.dumps(text, ensure_ascii=False)
    return mark + text.replace(mark, mark * 2) + mark


@dataclass(frozen=True)
class Expr:
    place: Place = field(default=Place(), compare=False, repr=False, kw_only=True)

    @property
    def children(self) -> tuple["Expr", ...]:
        return ()

    def mapped(self, change: Callable[["Expr"], "Expr"]) -> "Expr":
        """Return this node with `change` applied to each child."""
        return self

    def walk(self) -> Iterator["Expr"]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Dot(Expr):
    def __str__(self) -> str:
        return "."


@dataclass(frozen=True)
class Name(Expr):
    name: str

    def __str__(self) -> str:
        return self.name if self.name != "." and BARE_NAME.fullmatch(self.name) else quoted(self.name, "`")


@dataclass(frozen=True)
class Number(Expr):
    value: float

    def __str__(self) -> str:
        return number_text(self.value)


@dataclass(frozen=True)
class Text(Expr):
    value: str

    def __str__(self) -> str:
        return quoted(self.value)


@dataclass(frozen=True)
class Compound(Expr):
    operands: tuple[Expr, ...]

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.operands

    def mapped(self, change: Callable[[Expr], Expr]) -> Expr:
        return replace(self, operands=tuple(map(change, self.operands)))


@dataclass(frozen=True)
class Group(Compound):
    """Brackets are kept, so printing needs no rules of precedence."""

    def __str__(self) -> str:
        return f"({self.operands[0]})"


@dataclass(frozen=True)
class Prefix(Compound):
    operator: str

    def __str__(self) -> str:
        return f"{self.operator}{self.operands[0]}"


@dataclass(frozen=True)
class Chain(Compound):
    """A chain has operands with operators of one precedence between them, applied from the left."""

    operators: tuple[str, ...]

    def steps(self) -> Iterator[tuple[str, Expr]]:
        return zip(self.operators, self.operands[1:], strict=True)

    def __str__(self) -> str:
        steps = (f"{sign}{part}" if sign in "^:/" else f" {sign} {part}" for sign, part in self.steps())
        return f"{self.operands[0]}{''.join(steps)}"


@dataclass(frozen=True)
class Call(Compound):
    function: str
    keywords: tuple[Expr | None, ...]  # names, but for the terms in factors=

    def __str__(self) -> str:
        pairs = zip(self.keywords, self.operands, strict=True)
        arguments = [f"{key}={value}" if key else str(value) for key, value in pairs]
        return f"{self.function}({', '.join(arguments)})"


def ungrouped(expr: Expr) -> Expr:
    while isinstance(expr, Group):
        expr = expr.operands[0]
    return expr
