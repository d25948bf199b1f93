"""These are the errors and the warning that users see, with the wording that their messages share."""

import difflib
import traceback
import unicodedata
from collections.abc import Iterable

# The frames of these packages are regspec's, those of the decorators that it uses, and the notebook's.
_NOT_THE_USERS = ("regspec", "contextlib", "functools", "numpy", "IPython")


class RegspecError(Exception):
    """The spec, the data or the arguments are at fault. The message names the cause."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback: the user's own frames, and the message."""
        frames = [
            (frame, line)
            for frame, line in traceback.walk_tb(self.__traceback__)
            if frame.f_globals.get("__name__", "").partition(".")[0] not in _NOT_THE_USERS
        ]
        places = [text.rstrip() for text in traceback.StackSummary.extract(frames).format()]
        return [*places, f"{type(self).__name__}: {self}"]


class SpecError(RegspecError):
    """The text of a spec is wrong."""


class DataError(RegspecError):
    """The data cannot support the spec."""


class ConvergenceError(DataError):
    """A solver stopped short of the optimum."""


class TimeLimitError(DataError):
    """A search ran out of time before it could prove its answer."""


class RegspecWarning(UserWarning):
    """Part of an answer is missing, because the data cannot give it."""


def not_saved(what: str) -> str:
    """This says that a saved model lacks a part which `what` needs."""
    return (
        f"{what} needs what this model does not hold: it was saved by an earlier release, or was too large "
        "to save whole. Fit its spec again."
    )


def did_you_mean(word: str, valid: Iterable[str]) -> str:
    """This offers a likely meaning among the valid names, as a sentence with a leading space, or is empty."""
    typed = word[:200].casefold()
    by_folded = {name.casefold().strip(): name for name in valid}
    likely = [name for name in difflib.get_close_matches(typed, by_folded, 5, 0.6) if _is_slip(typed, name)]
    if not likely and len(typed) > 2:
        longer = [name for name in by_folded if name.startswith(typed)]
        likely = longer if len(longer) == 1 else []
    return f" Did you mean {by_folded[likely[0]]}?" if likely else ""


def _is_slip(typed: str, name: str) -> bool:
    """A slip has nearly the same letters, and the same digits: x3 is no misspelling of x1."""
    if list(filter(str.isdigit, typed)) != list(filter(str.isdigit, name)):
        return False
    one_wrong = len(typed) == len(name) and sum(map(str.__ne__, typed, name)) == 1
    return (
        one_wrong
        or sorted(typed) == sorted(name)
        or difflib.SequenceMatcher(None, typed, name).ratio() >= 0.8
    )


def listing(items: Iterable[object], most: int = 8, last: str = "and") -> str:
    """This gives 'a, b and c', cut short after `most` items."""
    words = [str(item) for item in items]
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def counted(count: float, noun: str) -> str:
    """This gives '1 row' or '1,200 rows'."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Control characters are spelt out, so that the text cannot steer a terminal."""
    if text.isprintable():
        return text
    unsafe = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in unsafe else c for c in text)
