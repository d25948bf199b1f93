"""What the training rows say of a response: its family, its classes and how its numbers are to be read."""

from dataclasses import replace

import numpy as np

from regspec import limits
from regspec.data.columns import Column, Labels
from regspec.design.expressions import Scope, as_numbers
from regspec.design.response import Outcome, Response, is_indicator, shown, strata_of, survival_times
from regspec.errors import DataError, counted, listing
from regspec.families.catalogue import family_named
from regspec.families.glm import GLM
from regspec.language.spec import Spec
from regspec.language.syntax import Expr, Number, Text
from regspec.language.values import listed
from regspec.language.words.families import FAMILIES, is_cbind, is_surv

# Pairs of labels in which the first is the event.
YES_AND_NO = (
    *(("1", "0"), ("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n"), ("s", "n")),
    *(("sim", "não"), ("sim", "nao"), ("sí", "no"), ("si", "no"), ("oui", "non"), ("ja", "nein")),
)
# Whole numbers with no more values than this may be codes of classes.
FEW_VALUES = 10


def learn_response(
    spec: Spec, expr: Expr, strata: tuple[Expr, ...], scope: Scope
) -> tuple[Response, list[str]]:
    """With notes on what was assumed."""
    family = spec["family"]
    if is_cbind(expr):
        return Response(expr, family or FAMILIES["binomial"]()), []
    if is_surv(expr):
        return _times(Response(expr, family or FAMILIES["cox"](), strata=strata), scope)
    value = scope.finite(expr)
    found = _distinct(value, expr)
    if len(found) < 2 and not family and not isinstance(value, Labels) and spec.predictors == Number(1):
        # The mean of a constant exists, though nothing can explain it.
        return Response(expr, FAMILIES["gaussian"]()), [f"{expr} is {shown(found[0])} in every row used."]
    if len(found) < 2:
        raise DataError(
            f"The response {expr} is {shown(found[0])} in every row used, so there is nothing to fit."
        )
    if family:
        return _as_family(Response(expr, family), value, found, spec), []
    if len(found) > 2 and not isinstance(value, Labels):
        return Response(expr, FAMILIES["gaussian"]()), _few_values_note(expr, as_numbers(value, expr))
    if not isinstance(value, Labels) and found != [0, 1]:
        raise DataError(
            f"{expr} is only ever {listing(map(shown, found), last='or')}, so its family is unclear. "
            f"Write family=gaussian, or family=binomial(event={shown(found[1])})."
        )
    name = "binomial" if len(found) == 2 else "ordinal" if _is_ordered(value) else "multinomial"
    response = _as_family(Response(expr, FAMILIES[name]()), value, found, spec)
    if len(found) == 2:
        return response, [
            f"{expr} has two values, so the family is binomial, with event {response.family['event']}."
        ]
    kind = "ordered label" if _is_ordered(value) else "label"
    return response, [f"{expr} has {counted(len(found), kind)}, so the family is {name}."]


def _as_family(response: Response, value: Column, found: list[Outcome], spec: Spec) -> Response:
    expr, family = response.expr, response.family
    kind = family_named(family.name)
    if not isinstance(kind, GLM):
        return _with_classes(response, value, ordered=kind.response == "ordered class")
    numeric = not isinstance(value, Labels)
    if kind.response == "binary" and len(found) == 2:
        fractions = numeric and float(found[0]) >= 0 and float(found[1]) <= 1 and found != [0, 1]
        if family.has("event") or not fractions:
            event = _event(expr, found, family["event"], value)
            return Response(expr, family.updated(event=shown(found[event])), (found[1 - event], found[event]))
    elif kind.response == "binary" and (family.has("event") or not numeric):
        raise DataError(
            f"A binary response has two values, and {expr} has {listing(map(shown, found), 5)}. Use "
            f"family=multinomial or, to model one of them, write I({expr} == {Text(shown(found[0]))})."
        )
    y = as_numbers(value, expr)
    weighted = kind.takes_exposure and spec.weight_column is not None and not spec.has_counts
    return replace(response, exposed=weighted and bool((np.abs(y - np.round(y)) > 1e-7).any()))


def _with_classes(response: Response, value: Column, ordered: bool) -> Response:
    expr, family = response.expr, response.family
    found = _distinct(value, expr) if isinstance(value, Labels) else np.unique(value).tolist()
    if len(found) > limits.CLASSES:
        words = [label for label in found if isinstance(label, str) and not any(map(str.isdigit, label))]
        cause = (
            f"numbers with a stray word, such as {Text(words[0])}" if 0 < 2 * len(words) < len(found) else ""
        )
        raise DataError(
            f"The response {expr} has {len(found):,} labels, above the limit of {limits.CLASSES} classes. It "
            f"looks like {cause or 'an identifier, or a measurement for family=gaussian'}."
        )
    if not ordered:
        return replace(response, outcomes=tuple(found))
    if family.has("levels"):
        levels = tuple(_level_named(value, text) for text in listed(family["levels"]))
        found = _in_order(expr, found, levels)
    elif isinstance(value, Labels) and not value.ordered and not value.has_numbers:
        raise DataError(
            f"The labels of {expr} have no order. Give it, lowest first: "
            f"family={family.updated(levels=tuple(map(shown, found[:12])))}."
        )
    if len(found) < 3:
        raise DataError(f"{expr} has only two values in the rows used, so write family=binomial.")
    return Response(expr, family.updated(levels=tuple(map(shown, found))), tuple(found))


def _in_order(expr: Expr, found: list[Outcome], levels: tuple[str, ...]) -> list[Outcome]:
    """A level that no row has is left out."""
    places = {outcome: _position(shown(outcome), list(levels)) for outcome in found}
    if strays := [Text(shown(outcome)) for outcome, place in places.items() if place is None]:
        raise DataError(f"{expr} has {listing(strays)}, which levels= does not list.")
    return sorted(found, key=lambda outcome: places[outcome] or 0)


def _times(response: Response, scope: Scope) -> tuple[Response, list[str]]:
    expr, horizon = response.expr, response.family["horizon"]
    _, stop, status = survival_times(expr, scope)
    if not status.any():
        raise DataError(f"{expr} has no events in the rows used, so there is nothing to fit.")
    if horizon is not None and horizon > stop.max():
        raise DataError(f"horizon={horizon:g} is beyond the follow-up, which ends at {stop.max():g}.")
    coded_as_r = status.min() >= 1 and status.max() > 1
    labels = tuple(strata_of(response.strata, scope)[1]) if response.strata else ()
    notes = [f"The status in {expr} is 1 or 2, so 2 is the event and 1 is censored, as in R."] * bool(
        coded_as_r
    )
    return replace(response, censored=float(coded_as_r), stratum_labels=labels), notes


def _level_named(value: Column, text: str) -> str:
    return value.level_named(text) if isinstance(value, Labels) else text


def _is_ordered(value: Column) -> bool:
    return isinstance(value, Labels) and value.ordered


def _distinct(value: Column, expr: Expr) -> list[Outcome]:
    """The different values; of many numbers, only three."""
    if isinstance(value, Labels):
        codes = np.flatnonzero(np.bincount(value.codes))
        return [bool(code) if value.boolean else value.levels[code] for code in codes]
    y = as_numbers(value, expr)
    low, high = y.min(), y.max()
    return sorted({float(low), float(high), float(y[np.argmax((y > low) & (y < high))])})


def _few_values_note(expr: Expr, y: np.ndarray) -> list[str]:
    if len(set(y[:100].tolist())) > FEW_VALUES or (y != np.round(y)).any():
        return []
    if (count := len(np.unique(y))) > FEW_VALUES:
        return []
    return [
        f"{expr} has only {count} whole values, and is fitted as a number (family=gaussian). If they are "
        "codes, write family=ordinal or family=multinomial."
    ]


def _position(named: str, labels: list[str]) -> int | None:
    """Letter case is ignored, unless it tells two labels apart."""
    folded = [label.casefold() for label in labels]
    if named in labels:
        return labels.index(named)
    return folded.index(named.casefold()) if folded.count(named.casefold()) == 1 else None


def _event(expr: Expr, found: list[Outcome], named: str | None, value: Column) -> int:
    labels = [shown(outcome) for outcome in found]
    if named is not None:
        if (position := _position(_level_named(value, named), labels)) is None:
            raise DataError(f"The event {Text(named)} is not a value of {expr}, which has {listing(labels)}.")
        return position
    if _is_ordered(value):
        return 1
    folded = [label.casefold() for label in labels]
    for yes, no in YES_AND_NO:
        if {yes, no} == set(folded):
            return folded.index(yes)
    if isinstance(value, Labels) and is_indicator(value):
        return 1  # the levels are in the order of their codes
    choices = listing((f"family=binomial(event={Text(label)})" for label in labels), last="or")
    raise DataError(f"Which value of {expr} is the event? Write {choices}.")
