"""The grammar turns text into statements. No word has a meaning yet."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex
from lark.visitors import Transformer_NonRecursive

from regspec import limits
from regspec.errors import SpecError, printable
from regspec.language.foreign import NO_INSTRUMENTS, syntax_pointer
from regspec.language.syntax import Call, Chain, Dot, Expr, Group, Name, Number, Place, Prefix, Text

_OPENING = {"OPEN", "OPEN_LIST"}
_CLOSING = {"_CLOSE", "_CLOSE_LIST"}
_ENDS_OPERAND = {"NAME", "QUOTED_NAME", "NUMBER", "STRING", "ESCAPED", *_CLOSING}
_STANDARD_SIGNS = {"−": "-", "–": "-", "**": "^"}
_TOO_DEEP = f"This is nested more than the limit of {limits.NESTING} deep."
_ODD_NAMES = "Put a name with spaces or other signs in back-ticks: `my name`."
_AFTER_A_BAR = (
    "a clause is name=value, as in select=forward or penalty=lasso. A random effect needs its brackets, as "
    "in (1 | site), and fixed effects go in absorb=. A formula has no second part: for instruments see R's "
    "ivreg, and for a model of the zeros see glmmTMB or pscl."
)
# Stata brackets a term with its instruments, as in y ~ w + (x = z).
_ENDOGENOUS = re.compile(r"[~+]\s*\([\w.]+\s*$")


@dataclass(frozen=True)
class Setting:
    name: Name
    value: Expr


@dataclass(frozen=True)
class Statement:
    """A statement is a model, or settings on their own."""

    settings: tuple[Setting, ...]
    formula: tuple[Expr, Expr] | None = None
    label: Name | None = None


class _Misplaced(Exception):
    """This carries a message and an offset from a stage that does not have the text."""


class _Lines(PostLex):
    """Between the lexer and the parser, this joins continued lines and marks a model's label."""

    always_accept = ("FRAME",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        line: list[Token] = []
        for token in self._joined(stream):
            line.append(token)
            if token.type == "_NEWLINE":
                yield from self._labelled(line)
                line = []
        yield from self._labelled(line)

    def _joined(self, stream: Iterator[Token]) -> Iterator[Token]:
        """Keep only the line ends that end a statement."""
        brackets: list[Token] = []
        line_end = None  # held back until the next token shows whether the statement goes on
        after_operand = False
        for token in stream:
            if token.type == "_NEWLINE":
                if line_end is None and after_operand and not brackets:
                    line_end = token
                continue
            if line_end and token.type not in ("BAR", "PLUS"):
                yield line_end
            line_end = None
            after_operand = token.type in _ENDS_OPERAND
            if token.type in _OPENING:
                brackets.append(token)
                if len(brackets) > limits.NESTING:
                    raise _Misplaced(_TOO_DEEP, token.start_pos)
            elif token.type in _CLOSING:
                del brackets[-1:]
            yield token
        if brackets:
            raise _Misplaced("This bracket is never closed.", brackets[-1].start_pos)

    def _labelled(self, line: list[Token]) -> list[Token]:
        frames = [token for token in line if token.type == "FRAME"]
        for other in (frame for frame in frames if frame != frames[0]):
            message = f"This names both {frames[0][:-1]} and {other[:-1]}, and a model has one table of data."
            raise _Misplaced(f"{message} Join them, and name the columns alone.", other.start_pos)
        line = [token for token in line if token.type != "FRAME"]
        if len(line) > 1 and line[0].type in ("NAME", "QUOTED_NAME") and line[1].type == "COLON":
            return [line[0].update("LABEL"), *line[2:]]
        return line


@cache
def _parser() -> Lark:
    # An installed package has the grammar inside it; a checkout has it alongside.
    package = Path(__file__).parent.parent
    folder = package / "grammar" if (package / "grammar").is_dir() else package.parent / "grammar"
    grammar = (folder / "regspec.lark").read_text("utf-8")
    # lark rebuilds tables that are stale or damaged. Its own default place for them is open to other users.
    tables = platformdirs.user_cache_path("regspec") / "grammar-tables"
    with suppress(OSError):
        tables.parent.mkdir(parents=True, exist_ok=True)
    return Lark(grammar, parser="lalr", lexer="basic", postlex=_Lines(), cache=str(tables))


def _unquoted(token: str) -> str:
    return token[1:-1].replace(token[0] * 2, token[0])


class _Builder(Transformer_NonRecursive[Token, list[Statement]]):
    """The builder has one method for each rule of the grammar."""

    def __init__(self, source: str, file: str) -> None:
        super().__init__(visit_tokens=False)
        self._source = source
        self._file = file

    def _at(self, token: Token) -> Place:
        return Place(self._source, token.start_pos or 0, self._file)

    def start(self, statements: list[Statement]) -> list[Statement]:
        return statements

    def model(self, parts: list[Any]) -> Statement:
        label, response, predictors, *settings = parts
        name = None
        if label:
            name = Name(_unquoted(label) if label[0] == "`" else str(label), place=self._at(label))
        return Statement(self.settings(settings).settings, (response, predictors), name)

    def settings(self, parts: list[Any]) -> Statement:
        return Statement(tuple(part for part in parts if isinstance(part, Setting)))

    def setting(self, parts: list[Any]) -> Setting:
        return Setting(Name(str(parts[0]), place=self._at(parts[0])), parts[1])

    def _chain(self, parts: list[Any]) -> Expr:
        operators = tuple(_STANDARD_SIGNS.get(sign, str(sign)) for sign in parts[1::2])
        return Chain(tuple(parts[::2]), operators, place=parts[0].place)

    disjunction = conjunction = comparison = sum = product = special = sequence = power = _chain

    def prefix(self, parts: list[Any]) -> Expr:
        return Prefix((parts[1],), _STANDARD_SIGNS.get(parts[0], str(parts[0])), place=self._at(parts[0]))

    def name(self, parts: list[Token]) -> Expr:
        place = self._at(parts[0])
        return Dot(place=place) if parts[0] == "." else Name(str(parts[0]), place=place)

    def quoted_name(self, parts: list[Token]) -> Expr:
        return Name(_unquoted(parts[0]), place=self._at(parts[0]))

    def number(self, parts: list[Token]) -> Expr:
        return Number(float(parts[0].removesuffix("L")), place=self._at(parts[0]))

    def string(self, parts: list[Token]) -> Expr:
        return Text(_unquoted(parts[0]), place=self._at(parts[0]))

    def escaped_string(self, parts: list[Token]) -> Expr:
        return Text(json.loads(parts[0].removeprefix("e")), place=self._at(parts[0]))

    def call(self, parts: list[Any]) -> Expr:
        arguments = parts[2] or []
        keywords = tuple(keyword for keyword, _ in arguments)
        operands = tuple(operand for _, operand in arguments)
        return Call(operands, str(parts[0]), keywords, place=self._at(parts[0]))

    def group(self, parts: list[Any]) -> Expr:
        return Group((parts[1],), place=self._at(parts[0]))

    def bracketed_list(self, parts: list[Any]) -> Expr:
        return self.call([parts[0].update(value="c"), None, parts[1]])

    def arguments(self, parts: list[Any]) -> list[Any]:
        return parts

    def argument(self, parts: list[Any]) -> tuple[Expr | None, Expr]:
        return (parts[0], parts[1]) if parts[1] else (None, parts[0])


def _unexpected_character(character: str) -> str:
    if character in "\"'`“‘„‚":
        return "This quote is empty or is not closed on its line."
    if character == "#":
        return "For an interaction write a:b, or a * b with its main effects. A comment's # follows a space."
    if character == ";":
        return "Unexpected ;. Clauses are separated by | or a comma, and models by a new line."
    return f"Unexpected character {printable(character)}. {_ODD_NAMES}"


def _unexpected_token(error: UnexpectedToken, source: str) -> str:
    token = error.token
    before = source[: token.start_pos].rpartition("\n")[2]
    after = source[token.end_pos :].partition("\n")[0]
    if advice := syntax_pointer(before, str(token), after):
        return advice
    expected = error.expected
    ended = token.type in ("$END", "_NEWLINE")
    if expected == {"_EQUALS"}:
        return f"Expected = here: {_AFTER_A_BAR}"
    if token.type in ("NUMBER", "OPEN") and expected == {"NAME"}:
        return f"Expected a clause here: {_AFTER_A_BAR}"
    if token.type == "_TILDE" and "NAME" in expected:
        return "A formula needs a response before ~, as in y ~ x."
    if token.type == "_TILDE":
        return f"Unexpected ~. A model has one formula, and {NO_INSTRUMENTS}"
    if ended and "NAME" in expected:
        return (
            f"The spec ends too soon: expected {'a term or value' if 'NUMBER' in expected else 'a clause'}."
        )
    if token.type == "COLON" and before.endswith(":"):
        return "Formulas have no functions from this package."
    if token.type == "_EQUALS" and _ENDOGENOUS.search(before):
        return f"Unexpected =. A comparison is I(a == b), and {NO_INSTRUMENTS}"
    if token.type == "_EQUALS":
        return "Unexpected =. A formula takes ~, a comparison takes ==, and a clause follows | or a comma."
    if ended or token.type in ("BAR", "_COMMA"):
        if "_TILDE" in error.accepts:
            return "Expected a formula, such as y ~ x."
        return f"Unexpected {token.strip() or 'end'}."
    if token.type in _ENDS_OPERAND - _CLOSING and "PLUS" in expected:
        return f"Expected an operator, | or a comma before {printable(token[:40])}. {_ODD_NAMES}"
    return f"Unexpected {printable(token[:40])}."


def _check_size(statement: Statement) -> None:
    """Check the size without recursion, so that every later stage may recurse."""
    pending = [(expr, 0) for expr in (*(statement.formula or ()), *(s.value for s in statement.settings))]
    while pending:
        expr, depth = pending.pop()
        if depth > limits.NESTING:
            raise SpecError(expr.place.explain(_TOO_DEEP))
        if isinstance(expr, Number) and math.isinf(expr.value):
            raise SpecError(expr.place.explain("This number is too large."))
        keywords = filter(None, expr.keywords) if isinstance(expr, Call) else ()
        pending += [(child, depth + 1) for child in (*expr.children, *keywords)]


def read_statements(text: str, file: str = "") -> list[Statement]:
    if not isinstance(text, str):
        raise SpecError(f'A spec is text, such as "y ~ x", not {type(text).__name__}.')
    if len(text) > limits.SPEC_CHARACTERS:
        raise SpecError(f"The spec is longer than the limit of {limits.SPEC_CHARACTERS:,} characters.")
    source = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        tree = _parser().parse(source)
    except _Misplaced as error:
        message, offset = error.args
    except UnexpectedCharacters as error:
        message = _unexpected_character(error.char)
        offset = error.pos_in_stream
    except UnexpectedToken as error:
        message = _unexpected_token(error, source)
        offset = error.token.end_pos if error.token.type == "$END" else error.token.start_pos
    else:
        statements = _Builder(source, file).transform(tree)
        for statement in statements:
            _check_size(statement)
        return statements
    raise SpecError(Place(source, offset or 0, file).explain(message))
