"""Clauses, options and functions take these kinds of value, and each kind reads its own from a tree."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from regspec import limits
from regspec.errors import SpecError, did_you_mean, listing
from regspec.language.foreign import pointer
from regspec.language.syntax import Call, Chain, Expr, Name, Number, Place, Prefix, Text, number_text, quoted
from regspec.runtime.caching import cached_property

REQUIRED: Any = object()


def fault(at: "Expr | Choice", message: str) -> SpecError:
    return SpecError(at.place.explain(message))


def value_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return number_text(value)
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, tuple):
        is_range = all(isinstance(item, int) and item == value[0] + at for at, item in enumerate(value))
        if is_range and len(value) > 2:
            return f"{value[0]}:{value[-1]}"
        return f"c({', '.join(map(value_text, value))})"
    return str(value)


class Kind(ABC):
    @property
    @abstractmethod
    def description(self) -> str:
        """This completes the sentence 'It takes ...'."""

    @abstractmethod
    def read(self, expr: Expr) -> Any:
        """Return the value, or None if the expression is not one of this kind."""

    def suggestion(self, expr: Expr) -> str:
        return ""


@dataclass(frozen=True)
class Option:
    name: str
    kind: Kind
    default: Any = None  # None where leaving the option out is a setting of its own
    help: str = ""

    def read(self, expr: Expr) -> Any:
        value = self.kind.read(expr)
        if value is None:
            message = f"{self.name}= takes {self.kind.description}, not {str(expr)[:60]}."
            raise fault(expr, message + self.kind.suggestion(expr))
        return value


@dataclass(frozen=True, eq=False)
class Word:
    """A word is a name with options: a method, a criterion, a function, or a plain word such as `min`."""

    name: str
    options: tuple[Option, ...] = ()
    help: str = ""
    aliases: tuple[str, ...] = ()
    positional: int = 1  # how many of the first options may be given without their keyword
    points: bool = True  # whether another tool's option gets a pointer to ours

    def __call__(self, **written: Any) -> "Choice":
        return Choice(self.name, (), self).updated(**written)

    def read(self, expr: Name | Call) -> "Choice":
        written: dict[str, Any] = {}
        unnamed: list[Expr] = []
        given = zip(expr.keywords, expr.operands, strict=True) if isinstance(expr, Call) else ()
        for keyword, value in given:
            if keyword is None:
                unnamed.append(value)
                continue
            if not isinstance(keyword, Name):
                raise fault(keyword, "Only an option's name can come before =. A comparison takes ==.")
            option = find_option(keyword, self.options, f"an option of {self.name}", self.points)
            if option.name in written:
                raise fault(keyword, f"{option.name}= is given twice.")
            written[option.name] = option.read(value)
        free = [option for option in self.options[: self.positional] if option.name not in written]
        if len(unnamed) > len(free):
            others = [f"{o.name}=" for o in self.options if o.name not in written and o not in free]
            advice = f"Name its option: {listing(others, 12, 'or')}." if others else "It takes no more."
            raise fault(unnamed[len(free)], f"{self.name} has no place for this value. {advice}")
        written |= {option.name: option.read(value) for option, value in zip(free, unnamed, strict=False)}
        for option in self.options:
            if option.default is REQUIRED and option.name not in written:
                raise fault(expr, f"{self.name}() needs {option.name}: {option.kind.description}.")
        return Choice(self.name, (), self, expr.place).updated(**written)


def find_option(keyword: Name, options: tuple[Option, ...], what: str, points: bool = True) -> Option:
    for option in options:
        if option.name.casefold() == keyword.name.casefold():
            return option
    names = [option.name for option in options]
    advice = pointer(keyword.name) if points else ""
    advice = advice or did_you_mean(keyword.name, names)
    choices = f" The choices are {listing(names, 20)}." if names else " It has none."
    raise fault(keyword, f"{keyword.name} is not {what}.{advice or choices}")


@dataclass(frozen=True)
class Choice:
    """A choice is a word as it was used, with the options that were written, in their declared order."""

    name: str
    written: tuple[tuple[str, Any], ...]
    word: Word = field(compare=False, repr=False)
    place: Place = field(default=Place(), compare=False, repr=False)

    def has(self, option: str) -> bool:
        return option in dict(self.written)

    def __getitem__(self, option: str) -> Any:
        """Return the written value or else the default, and None if the word has no such option."""
        return self.values.get(option)

    @cached_property
    def values(self) -> Mapping[str, Any]:
        return {option.name: option.default for option in self.word.options} | dict(self.written)

    def updated(self, **changes: Any) -> "Choice":
        """Return the choice with these options written. None removes one."""
        values = dict(self.written) | changes
        names = [option.name for option in self.word.options if values.get(option.name) is not None]
        return Choice(self.name, tuple((name, values[name]) for name in names), self.word, self.place)

    def choice(self, option: str, word: str) -> "Choice":
        """Return one of the words that an option takes."""
        return next(o for o in self.word.options if o.name == option).read(Name(word))

    def filled(self) -> "Choice":
        """Return the choice with every default written out."""
        return self.updated(**{k: v.filled() if isinstance(v, Choice) else v for k, v in self.values.items()})

    def __str__(self) -> str:
        required = {o.name for o in self.word.options[: self.word.positional] if o.default is REQUIRED}
        options = (value_text(v) if k in required else f"{k}={value_text(v)}" for k, v in self.written)
        return f"{self.name}({', '.join(options)})" if self.written else self.name


def _spelling(expr: Expr) -> str:
    """Words may be quoted, as they are in R."""
    if isinstance(expr, Call):
        return expr.function
    if isinstance(expr, Name):
        return expr.name
    return expr.value if isinstance(expr, Text) else ""


class OneOf(Kind):
    def __init__(self, *words: Word | str, bare: bool = True) -> None:
        """With `bare` false a word counts only with its brackets, which leaves its name free for a column."""
        self.words = tuple(Word(word) if isinstance(word, str) else word for word in words)
        self.bare = bare

    @property
    def description(self) -> str:
        return listing((word.name if self.bare else f"{word.name}(...)" for word in self.words), 20, "or")

    def __getitem__(self, name: str) -> Word:
        return next(word for word in self.words if word.name == name)

    def read(self, expr: Expr) -> Choice | None:
        spelling = _spelling(expr).casefold() if self.bare or isinstance(expr, Call) else ""
        for word in self.words:
            if spelling in (word.name.casefold(), *word.aliases):
                return word.read(expr if isinstance(expr, Call) else Name(word.name, place=expr.place))
        return None

    def suggestion(self, expr: Expr) -> str:
        return pointer(_spelling(expr)) or did_you_mean(_spelling(expr), (word.name for word in self.words))


class Either(Kind):
    def __init__(self, *kinds: Kind) -> None:
        self.kinds = kinds

    @property
    def description(self) -> str:
        return ", or ".join(kind.description for kind in self.kinds)

    def read(self, expr: Expr) -> Any:
        values = (kind.read(expr) for kind in self.kinds)
        return next((value for value in values if value is not None), None)

    def suggestion(self, expr: Expr) -> str:
        suggestions = (kind.suggestion(expr) for kind in self.kinds)
        return next(filter(None, suggestions), "")


class Flag(Kind):
    description = "true or false"

    def read(self, expr: Expr) -> bool | None:
        spelling = expr.name.casefold() if isinstance(expr, Name) else ""
        return {"true": True, "t": True, "false": False, "f": False}.get(spelling)


class String(Kind):
    description = "text in quotes"

    def read(self, expr: Expr) -> str | None:
        return expr.value if isinstance(expr, Text) else None


class Label(Kind):
    description = "a label"

    def read(self, expr: Expr) -> str | None:
        if isinstance(expr, Name | Text):
            return _spelling(expr)
        value = Real().read(expr)
        return None if value is None else number_text(value)


class ColumnName(Kind):
    description = "a column's name"

    def read(self, expr: Expr) -> Name | None:
        if isinstance(expr, Name | Text) and _spelling(expr):
            return Name(_spelling(expr), place=expr.place)
        return None


@dataclass(frozen=True)
class Real(Kind):
    low: float = -math.inf
    high: float = math.inf
    strict: bool = False  # the ends themselves are not allowed
    infinite: bool = False
    whole: bool = False

    @property
    def description(self) -> str:
        noun = "a whole number" if self.whole else "a number"
        if self.high < math.inf:
            low = f"{self.low:,}"
            high = f"{self.high:,}"
            return f"{noun} between {low} and {high}" if self.strict else f"{noun} from {low} to {high}"
        if self.low > -math.inf:
            return f"{noun} above {self.low}" if self.strict else f"{noun} of {self.low} or more"
        return noun

    def read(self, expr: Expr) -> float | None:
        sign = 1.0
        if isinstance(expr, Prefix) and expr.operator != "!":
            sign = -1.0 if expr.operator == "-" else 1.0
            expr = expr.operands[0]
        if self.infinite and isinstance(expr, Name) and expr.name.casefold() == "inf":
            return self.checked(sign * math.inf)
        return self.checked(sign * expr.value) if isinstance(expr, Number) else None

    def checked(self, value: float) -> float | None:
        inside = self.low < value < self.high if self.strict else self.low <= value <= self.high
        if not inside or (self.whole and not value.is_integer()):
            return None
        return int(value) if self.whole else value


def whole(low: int, high: float = math.inf) -> Real:
    return Real(low, high, whole=True)


@dataclass(frozen=True)
class Several(Kind):
    """This kind is one value, c(...), [...] or a range of whole numbers. One value is read as itself."""

    item: Kind
    distinct: bool = True

    @property
    def description(self) -> str:
        return f"{self.item.description}, or a list of them"

    def read(self, expr: Expr) -> Any:
        if isinstance(expr, Chain) and expr.operators == (":",):
            first, last = (Real(whole=True).read(end) for end in expr.operands)
            if first is None or last is None:
                return None
            count = min(int(abs(last - first)), limits.LIST_LENGTH) + 1
            step = 1.0 if last > first else -1.0
            items: tuple[Expr, ...] = tuple(Number(first + step * at) for at in range(count))
        elif isinstance(expr, Call) and expr.function.casefold() == "c" and not any(expr.keywords):
            items = expr.operands
        else:
            return self.item.read(expr)
        if len(items) > limits.LIST_LENGTH:
            raise fault(expr, f"This list is longer than the limit of {limits.LIST_LENGTH:,} values.")
        values = tuple(map(self.item.read, items))
        if not values or None in values:
            return None
        if self.distinct and len(set(values)) < len(values):
            raise fault(expr, "This list has a value twice.")
        return values if len(values) > 1 else values[0]


class Grid(OneOf):
    def __init__(self, end: Real, spacing: str) -> None:
        spacings = OneOf("log", "linear")
        ends = (Option(name, replace(end, infinite=False), REQUIRED) for name in ("lo", "hi"))
        count = Option("n", whole(2, limits.LIST_LENGTH), REQUIRED)
        options = (*ends, count, Option("spacing", spacings, spacings[spacing]()))
        super().__init__(Word("grid", options, positional=3), bare=False)

    def read(self, expr: Expr) -> Choice | None:
        grid = super().read(expr)
        if grid and grid["lo"] >= grid["hi"]:
            raise fault(expr, "grid(lo, hi, n) needs lo below hi.")
        if grid and grid["spacing"].name == "log" and grid["lo"] <= 0:
            raise fault(expr, "A log-spaced grid cannot start at 0. Start above it, or add spacing=linear.")
        return grid


def listed(value: Any) -> tuple[Any, ...]:
    """Return the values of a number, a list or a grid."""
    if not isinstance(value, Choice):
        return value if isinstance(value, tuple) else (value,)
    low = value["lo"]
    high = value["hi"]
    steps = value["n"] - 1
    if value["spacing"].name == "log":
        inner = (low ** (1 - at / steps) * high ** (at / steps) for at in range(1, steps))
    else:
        inner = (low + (high - low) * at / steps for at in range(1, steps))
    return (low, *inner, high)


def is_auto(value: Any) -> bool:
    return isinstance(value, Choice) and value.name == "auto"
