"""The arguments of `Fit.predict`, `Fit.means` and `Fit.contrast` are checked here."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

from regspec.errors import RegspecError, did_you_mean, listing
from regspec.responses.quantities import Request
from regspec.results.answers import MEAN, SCALES, Question

AVERAGED_TYPES = ("response", "mean")


def question(column: Any, scale: Any, values: Any, by: Any, request: Request, level: Any) -> Question:
    """Return the question, or raise an error that names the argument at fault. Means have the scale None."""
    if not isinstance(column, str):
        raise RegspecError(f"Means and contrasts take the name of one column, not {column!r:.60}.")
    if scale is not None:
        check_one_of("scale", scale, SCALES)
    check_one_of("type", request.type, AVERAGED_TYPES)
    check_level(level)
    groups = () if by is None else tuple(_listed(by))
    if not all(isinstance(name, str) for name in groups) or len(set(groups)) < len(groups):
        raise RegspecError(f"by is the name of a column, or a list of different names, not {by!r:.60}.")
    if values is not None and not (values := _listed(values)):
        raise RegspecError("values is empty. Leave it out for a factor's levels, or a number's quartiles.")
    return Question(column, scale or MEAN, values, groups, request, float(level))


def check_level(level: Any) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise RegspecError(f"level is a share between 0 and 1, such as 0.95, not {level!r}.")


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def check_one_of(argument: str, value: object, valid: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in valid:
        hint = did_you_mean(str(value), valid)
        raise RegspecError(f"{argument} is {listing(valid, last='or')}, not {value!r}.{hint}")
