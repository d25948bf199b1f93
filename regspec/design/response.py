"""The response of any rows as numbers, read as it was in training."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.data.columns import Column, Labels
from regspec.design.expressions import Scope, as_numbers
from regspec.errors import DataError, listing
from regspec.families.catalogue import family_named
from regspec.families.family import Family
from regspec.families.follow_up import FollowUp
from regspec.families.glm import GLM
from regspec.families.loss import Observed
from regspec.language.formulas import arguments
from regspec.language.syntax import Call, Expr, Text
from regspec.language.values import Choice
from regspec.language.words.families import FAMILIES, is_cbind, is_surv

Outcome = str | float | bool


class Values(NamedTuple):
    y: Floats
    counts: Floats  # how many observations each row stands for
    relative: Floats  # each observation's weight, in any unit
    trials: Floats  # or its exposure
    follow_up: FollowUp | None = None

    @property
    def observed(self) -> Observed:
        return Observed(self.y, self.counts * self.relative * self.trials, self.counts, self.follow_up)


@dataclass(frozen=True)
class Response:
    expr: Expr
    family: Choice  # with its event or its levels, where it has them
    outcomes: tuple[Outcome, ...] | None = None  # the classes in order; of two, the second is the event
    exposed: bool = False  # y is a count divided by the weights
    censored: float = 0.0  # the status of a censored time; an event's is one more
    strata: tuple[Expr, ...] = ()
    stratum_labels: tuple[tuple[str, ...], ...] = ()  # for each stratum, its label in each of `strata`

    @property
    def distribution(self) -> Family:
        options = {
            "link_name" if name == "link" else name: value.name if isinstance(value, Choice) else value
            for name, value in self.family.values.items()
        }
        intervals = is_surv(self.expr) and len(self.expr.children) == 3
        return family_named(
            self.family.name, classes=len(self.outcomes or ()), intervals=intervals, **options
        )

    @property
    def variables(self) -> list[Expr]:
        """All that `values` reads."""
        return [self.expr, *self.strata]

    @property
    def intercept_names(self) -> list[str]:
        """Of a family with several equations: its classes, or the thresholds between them."""
        labels = [shown(outcome) for outcome in self.outcomes or ()]
        shared = self.distribution.predictors == 1
        return [f"{a}|{b}" for a, b in zip(labels, labels[1:], strict=False)] if shared else labels  # noqa: RUF007

    def values(self, scope: Scope, counts: Floats, relative: Floats) -> Values:
        ones = np.ones(scope.size)
        if is_cbind(self.expr):
            successes, failures = successes_and_failures(self.expr, scope)
            trials = successes + failures
            return Values(successes / np.maximum(trials, 1), counts, relative, trials)
        if is_surv(self.expr):
            start, stop, status = survival_times(self.expr, scope)
            y = status - self.censored
            if (odd := (y != 0) & (y != 1)).any():
                raise DataError(
                    f"The status in {self.expr} is {status[odd][0]:g} at {scope.place(int(np.argmax(odd)))}. "
                    "It must be 0 or 1, 1 or 2 throughout as in R, or a test such as status == 2."
                )
            stratum = self.stratum(scope, known_only=self.family["horizon"] is not None)
            return Values(y, counts, relative, ones, FollowUp(start, stop, stratum))
        value = scope.finite(self.expr)
        if self.outcomes:
            return Values(self._classes(value, self.outcomes, scope), counts, relative, ones)
        y = self._in_range(as_numbers(value, self.expr), scope)
        return Values(y, counts, ones, relative) if self.exposed else Values(y, counts, relative, ones)

    def stratum(self, scope: Scope, known_only: bool = True) -> Ints:
        """Each row's number. Strata that training lacked are an error, or else get further numbers."""
        codes, labels = strata_of(self.strata, scope)
        numbers = {label: at for at, label in enumerate(dict.fromkeys([*self.stratum_labels, *labels]))}
        stratum = np.array([numbers[label] for label in labels], int)[codes]
        if known_only and self.strata and (unseen := stratum >= len(self.stratum_labels)).any():
            row = int(np.argmax(unseen))
            raise DataError(
                f"The stratum {listing(map(Text, labels[codes[row]]))} at {scope.place(row)} was not in "
                "the training rows, so it has no baseline hazard."
            )
        return stratum

    def _classes(self, value: Column, outcomes: tuple[Outcome, ...], scope: Scope) -> Floats:
        if isinstance(value, Labels):
            number = {shown(outcome): at for at, outcome in enumerate(outcomes)}
            y = value.spread(np.array([number.get(level, np.nan) for level in value.levels], float))
        else:
            y = np.select([value == outcome for outcome in outcomes], range(len(outcomes)), np.nan)
        if (unknown := np.isnan(y)).any():
            place, names = scope.place(int(np.argmax(unknown))), [shown(outcome) for outcome in outcomes]
            wanted = f"neither {names[0]} nor {names[1]}" if len(names) == 2 else f"none of {listing(names)}"
            raise DataError(f"{self.expr} is {wanted} at {place}.")
        return y

    def _in_range(self, y: Floats, scope: Scope) -> Floats:
        family = self.distribution
        assert isinstance(family, GLM)
        if (accepted := family.accepts(y, self.exposed)).all():
            return y
        row = int(np.argmin(accepted))
        others = (family_named(word.name) for word in reversed(FAMILIES.words))
        willing = [other.name for other in others if isinstance(other, GLM) and other.accepts(y, False).all()]
        raise DataError(
            f"The {family.name} response {self.expr} must be {family.takes}, and is {y[row]:g} at "
            f"{scope.place(row)}. family={listing(willing, last='or')} would take it."
        )


def shown(outcome: Outcome) -> str:
    return f"{outcome:.15g}" if isinstance(outcome, float) else str(outcome)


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


def is_indicator(labels: Labels) -> bool:
    """Booleans are, and so is a labelled column whose codes are 0 and 1."""
    return labels.has_numbers and bool(np.isin(labels.numbers(), (0, 1)).all())


def survival_times(expr: Expr, scope: Scope) -> tuple[Floats, Floats, Floats]:
    """Each row's start, which is −∞ if none is written, its stop and its status."""
    assert isinstance(expr, Call)
    *times, status = (part for part in arguments(expr).values.values() if part is not None)
    code = scope.finite(status)
    if isinstance(code, Labels) and not is_indicator(code):
        raise DataError(
            f"The status {status} has labels ({listing(code.levels, 4)}). Say which is the event, as in "
            f"{status} == {Text(code.levels[-1])}."
        )
    values = [as_numbers(scope.finite(time), time) for time in times]
    for time, value in zip(times, values, strict=True):
        if (negative := value < 0).any():
            place = scope.place(int(np.argmax(negative)))
            raise DataError(f"The time {time} is negative ({value[negative][0]:g}) at {place}.")
    # Times that were calculated can differ by rounding alone, and must still tie.
    scale = 10.0 ** (11 - np.ceil(np.log10(values[-1].max(initial=0) or 1)))
    *start, stop = (np.round(value * scale) / scale for value in values)
    if start and (empty := start[0] >= stop).any():
        row = int(np.argmax(empty))
        raise DataError(
            f"The start {times[0]} must be before the stop {times[1]}, and they are {start[0][row]:g} and "
            f"{stop[row]:g} at {scope.place(row)}."
        )
    return start[0] if start else np.full(scope.size, -np.inf), stop, as_numbers(code, status)


def strata_of(variables: tuple[Expr, ...], scope: Scope) -> tuple[Ints, list[tuple[str, ...]]]:
    """Each row's combination of these variables, and each combination's labels."""
    codes, labels = np.zeros(scope.size, int), [tuple[str, ...]()]
    for variable in variables:
        value = scope.finite(variable)
        found = value if isinstance(value, Labels) else Labels.of(as_numbers(value, variable))
        present, codes = np.unique(codes * len(found.levels) + found.codes, return_inverse=True)
        pairs = (divmod(code, len(found.levels)) for code in present.tolist())
        labels = [(*labels[earlier], found.levels[level]) for earlier, level in pairs]
    return codes, labels
