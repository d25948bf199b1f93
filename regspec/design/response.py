"""The response as numbers, with the family and the event that it implies."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.data.columns import Column, Labels
from regspec.design.expressions import Scope, as_numbers
from regspec.errors import DataError, listing
from regspec.language.formulas import arguments
from regspec.language.syntax import Call, Expr, Text
from regspec.language.values import Choice
from regspec.language.words.families import FAMILIES

# Pairs of labels in which the first is the event.
YES_AND_NO = (
    *(("1", "0"), ("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n"), ("s", "n")),
    *(("sim", "não"), ("sim", "nao"), ("sí", "no"), ("si", "no"), ("oui", "non"), ("ja", "nein")),
)

Outcome = str | float | bool


@dataclass(frozen=True)
class Response:
    expr: Expr
    family: Choice  # with its event, where it has one
    outcomes: tuple[Outcome, Outcome] | None = None  # of a binary response: the other one, then the event

    def values(self, scope: Scope) -> tuple[Floats, Floats]:
        """The response and the number of trials in each row."""
        if is_cbind(self.expr):
            successes, failures = successes_and_failures(self.expr, scope)
            trials = successes + failures
            return successes / np.maximum(trials, 1), trials
        value = scope.finite(self.expr)
        if self.outcomes:
            return self._events(value, self.outcomes, scope), np.ones(scope.size)
        y = as_numbers(value, self.expr)
        if self.family.name == "poisson":
            check_counts(y, f"The poisson response {self.expr}", scope)
        return y, np.ones(scope.size)

    def _events(self, value: Column, outcomes: tuple[Outcome, Outcome], scope: Scope) -> Floats:
        if isinstance(value, Labels):
            other, event = (
                np.array([level == str(o) for level in value.levels])[value.codes] for o in outcomes
            )
        else:
            other, event = (value == outcome for outcome in outcomes)
        if not (other | event).all():
            place = scope.place(int(np.argmin(other | event)))
            raise DataError(f"{self.expr} is neither {outcomes[0]} nor {outcomes[1]} at {place}.")
        return event.astype(float)


def is_cbind(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.function == "cbind"


def successes_and_failures(expr: Expr, scope: Scope) -> list[Floats]:
    assert isinstance(expr, Call)
    parts = arguments(expr).values.values()
    return [
        check_counts(as_numbers(scope.finite(part), part), f"In cbind(), {part}", scope) for part in parts
    ]


def check_counts(values: Floats, what: str, scope: Scope) -> Floats:
    faulty = (values < 0) | (np.abs(values - np.round(values)) > 1e-7)
    if faulty.any():
        row = int(np.argmax(faulty))
        raise DataError(
            f"{what} must be a whole number of 0 or more, and is {values[row]:g} at {scope.place(row)}."
        )
    return values


def learn_response(expr: Expr, family: Choice | None, scope: Scope) -> Response:
    if is_cbind(expr):
        return Response(expr, family or FAMILIES["binomial"]())
    value = scope.finite(expr)
    found = _distinct(value, expr)
    if len(found) < 2:
        raise DataError(
            f"The response {expr} is {_shown(found[0])} in every row used, so there is nothing to fit."
        )
    if family and family.name != "binomial":
        return Response(expr, family)
    numeric = not isinstance(value, Labels)
    if len(found) > 2 and numeric and not family:
        return Response(expr, FAMILIES["gaussian"]())
    if len(found) > 2:
        advice = "For proportions, write cbind(successes, failures)."
        advice = advice if numeric else f"To model one of them, write I({expr} == {Text(str(found[0]))})."
        raise DataError(
            f"A binary response has two values, and {expr} has {listing(map(_shown, found), 5)}. "
            f"regspec has no multinomial model. {advice}"
        )
    if numeric and not family and found != [0, 1]:
        raise DataError(
            f"{expr} is only ever {listing(map(_shown, found), last='or')}, so its family is unclear. "
            f"Write family=gaussian, or family=binomial(event={_shown(found[1])})."
        )
    family = family or FAMILIES["binomial"]()
    event = _event(expr, found, family["event"], isinstance(value, Labels) and value.ordered)
    return Response(expr, family.updated(event=_shown(found[event])), (found[1 - event], found[event]))


def _distinct(value: Column, expr: Expr) -> list[Outcome]:
    """The different values; of many numbers, only three."""
    if isinstance(value, Labels):
        codes = np.flatnonzero(np.bincount(value.codes))
        return [bool(code) if value.boolean else value.levels[code] for code in codes]
    y = as_numbers(value, expr)
    low, high = y.min(), y.max()
    return sorted({float(low), float(high), float(y[np.argmax((y > low) & (y < high))])})


def _shown(outcome: Outcome) -> str:
    return f"{outcome:.15g}" if isinstance(outcome, float) else str(outcome)


def _event(expr: Expr, found: list[Outcome], named: str | None, ordered: bool) -> int:
    labels = [_shown(outcome) for outcome in found]
    folded = [label.casefold() for label in labels]
    if named is not None:
        if named in labels:
            return labels.index(named)
        if folded.count(named.casefold()) == 1:
            return folded.index(named.casefold())
        raise DataError(f"The event {Text(named)} is not a value of {expr}, which has {listing(labels)}.")
    if ordered:
        return 1
    for yes, no in YES_AND_NO:
        if {yes, no} == set(folded):
            return folded.index(yes)
    choices = listing((f"family=binomial(event={Text(label)})" for label in labels), last="or")
    raise DataError(f"Which value of {expr} is the event? Write {choices}.")
