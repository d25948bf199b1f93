"""A binary response counts events among trials. y is the share of a row's trials that were events."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.data.columns import Column, Labels
from regspec.errors import DataError, listing
from regspec.families.loss import Observed
from regspec.language.formulas import arguments
from regspec.language.syntax import Call, Expr, Text
from regspec.language.values import Choice
from regspec.language.words.families import is_cbind
from regspec.problem.design import Design
from regspec.responses import labels
from regspec.responses.glm_response import GLMResponse, is_exposed
from regspec.responses.learnt import Auxiliary
from regspec.responses.metrics import (
    Measure,
    auc,
    calibration_intercept,
    calibration_slope,
    observed_to_expected,
)
from regspec.responses.quantities import LikeliestClass, Quantity, Request
from regspec.responses.reading import Cells, Outcome, TrainingData, Values, check_counts, shown, some_outcomes
from regspec.responses.response import Counts, Risk, per_parameter

# In each of these pairs of labels the first is the event.
YES_AND_NO = (
    *(("1", "0"), ("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n"), ("s", "n")),
    *(("sim", "não"), ("sim", "nao"), ("sí", "no"), ("si", "no"), ("oui", "non"), ("ja", "nein")),
)


@dataclass(frozen=True)
class Binary(GLMResponse):
    task = "classification"
    predicts_probability = True
    metrics = "auc", "brier", "deviance", "calibration_slope", "calibration_intercept", "observed_to_expected"
    plots = {  # noqa: RUF012
        "calibration": "calibration_of_risks",
        "roc": "roc",
        "decision": "decision",
        "residuals": "binned_residuals",
    }

    outcomes: tuple[Outcome, ...] | None = None  # the other outcome and the event; None for proportions

    @classmethod
    def learn(cls, expr: Expr, word: Choice, data: TrainingData) -> tuple[Self, list[str]]:
        if is_cbind(expr):
            return cls(expr, word), []
        value = data.used.finite(expr)
        found = some_outcomes(expr, data.used)
        if not word.has("event") and not isinstance(value, Labels):
            two_fractions = float(found[0]) >= 0 and float(found[-1]) <= 1 and found != [0, 1]
            if len(found) > 2 or two_fractions:
                return cls(expr, word, is_exposed(expr, word, data)), []
        if len(found) > 2:
            raise DataError(
                f"A binary response has two values, and {expr} has {listing(map(shown, found), 5)}. Use "
                f"family=multinomial or, to model one of them, write I({expr} == {Text(shown(found[0]))})."
            )
        event = event_among(expr, found, word["event"], value, "binomial")
        outcomes = found[1 - event], found[event]
        return cls(expr, word.updated(event=shown(found[event])), outcomes=outcomes), []

    def values(self, cells: Cells, counts: Floats, relative: Floats) -> Values:
        if is_cbind(self.expr):
            successes, failures = successes_and_failures(self.expr, cells)
            trials = successes + failures
            return Values(successes / np.maximum(trials, 1), counts, relative, trials)
        if self.outcomes:
            y = labels.class_numbers(self.expr, self.outcomes, cells)
            return Values(y, counts, relative, np.ones(cells.size))
        return super().values(cells, counts, relative)

    @property
    def classes(self) -> list[Any]:
        return labels.as_classes(self.outcomes or ())

    def limiting_count(self, design: Design) -> float:
        return round(design.tally.min())

    def quantity(self, request: Request, learnt: Auxiliary) -> Quantity:
        if request.is_plain("class") and self.outcomes:
            return LikeliestClass(name=str(self.expr), outputs=self.classes, probabilities=self._both_chances)
        return super().quantity(request, learnt)

    def _both_chances(self, eta: Floats) -> Floats:
        event = self.family.mean(eta)
        return np.vstack([1 - event, event])

    # Scoring, in which each of a row's trials counts.

    def losses(self, metric: str, y: Floats, eta: Floats) -> Floats:
        if metric == "error":
            # At even odds, which rounding may tip either way, the class is the toss of a coin.
            lead = eta - self.glm.link(np.array(0.5))
            return np.where(np.abs(lead) < 1e-9, 0.5, np.where(lead > 0, 1 - y, y))
        losses = super().losses(metric, y, eta)
        return losses + y * (1 - y) if metric == "brier" else losses

    def measure(self, metric: str, observed: Observed, forecast: Floats) -> Measure:
        if metric == "auc":
            return auc(observed.y, forecast, observed.weights)
        if metric == "calibration_slope":
            return calibration_slope(self.glm.loss(observed), self.glm.bounded(forecast), intercept=True)
        if metric == "calibration_intercept":
            return calibration_intercept(self.glm.loss(observed), self.glm.bounded(forecast))
        if metric == "observed_to_expected":
            return observed_to_expected(observed.y, self.family.mean(forecast), observed.weights)
        return super().measure(metric, observed, forecast)

    @property
    def comparison_key(self) -> tuple[object, ...]:
        """Probabilities of the same event compare, whatever family gave them."""
        return self.expr, self.word["event"]

    # Words.

    @property
    def subject(self) -> str:
        event = self.word["event"]
        return f"{self.expr}, with the event {event}" if event else str(self.expr)

    def facts(self, counts: Counts, columns: int) -> dict[str, str]:
        event = f"{self.word['event'] or 'a success'} ({counts[1]:,.0f} of {sum(counts):,.0f})"
        return {"Event": f"{event}; {self.events_phrase(counts, columns)}" if columns else event}

    def facts_of_rows(self, rows: pd.DataFrame) -> dict[str, str]:
        return {"Events": f"{rows['observed'] @ rows['weight']:,.0f}"}

    def sentences(self, counts: Counts) -> list[str]:
        seen = f"seen in {counts[1]:,.0f} of {sum(counts):,.0f}"
        if event := self.word["event"]:
            return [f"The event was “{event}”, {seen} observations."]
        return [f"The event was a success, {seen} trials."]

    def events_phrase(self, counts: Counts, columns: int) -> str:
        rarer = "non-events" if counts[0] < counts[1] else "events"
        return per_parameter(self.events_per_parameter(counts, columns), rarer)

    # Plots.

    def effect_axis(self, shortened: Callable[[str], str]) -> tuple[str, bool]:
        if event := self.word["event"]:
            return f"Probability of {shortened(f'{self.expr} = {event}')}", False
        return "Probability", False

    def risks(self, rows: pd.DataFrame) -> list[Risk]:
        return [Risk("", *(rows[name].to_numpy(float) for name in ("observed", "predicted", "weight")))]

    def observed_risk(self, rows: pd.DataFrame) -> tuple[float, float]:
        size = rows["weight"].sum()
        return size, rows["observed"] @ rows["weight"] / size


def successes_and_failures(expr: Expr, cells: Cells) -> list[Floats]:
    assert isinstance(expr, Call)
    parts = arguments(expr).values.values()
    return [check_counts(cells.finite_numbers(part), f"In cbind(), {part}", cells) for part in parts]


def event_among(expr: Expr, found: list[Outcome], named: str | None, value: Column, family: str) -> int:
    """Return which of two outcomes is the event."""
    names = [shown(outcome) for outcome in found]
    if named is not None:
        if (position := labels.position(labels.level_named(value, named), names)) is None:
            raise DataError(f"The event {Text(named)} is not a value of {expr}, which has {listing(names)}.")
        return position
    if labels.is_ordered(value):
        return 1
    folded = [name.casefold() for name in names]
    for yes, no in YES_AND_NO:
        if {yes, no} == set(folded):
            return folded.index(yes)
    if labels.is_indicator(value):
        return 1  # the levels are in the order of their codes
    choices = listing((f"family={family}(event={Text(name)})" for name in names), last="or")
    raise DataError(f"Which value of {expr} is the event? Write {choices}.")
