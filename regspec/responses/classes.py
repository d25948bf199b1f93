"""These responses have several classes, with an order or without. y is a class's number, from 0."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from regspec import limits
from regspec.arrays import Floats, Ints
from regspec.data.columns import Labels
from regspec.errors import DataError, listing
from regspec.estimators.fitted import Fitted
from regspec.families.binomial import LEAST_SCORED
from regspec.families.family import Family
from regspec.families.links import expit, logit
from regspec.families.loss import Loss, Observed
from regspec.language.syntax import Expr, Text
from regspec.language.values import Choice, listed
from regspec.language.words.families import FAMILIES
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.responses import influence, labels, parallel_slopes
from regspec.responses.binary import Binary
from regspec.responses.learnt import Auxiliary
from regspec.responses.quantities import LikeliestClass, LinearPredictor, Quantity, Request
from regspec.responses.reading import Cells, Outcome, TrainingData, Values, shown, some_outcomes
from regspec.responses.response import Counts, Response, Risk
from regspec.responses.score_tests import Departures

MOST_NAMED = 12


@dataclass(frozen=True, eq=False, kw_only=True)
class Probabilities(Quantity):
    """This is the probability of each class. Its working scale is the log odds."""

    family: Family

    def value(self, eta: Floats) -> Floats:
        return self.family.mean(eta)

    def working(self, eta: Floats) -> Floats:
        return logit(self.family.mean(eta).clip(1e-300, 1 - 1e-16))

    def from_working(self, values: Floats) -> Floats:
        return expit(values)


@dataclass(frozen=True)
class Classes(Response):
    task = "classification"
    metrics = "deviance", "accuracy", "brier"
    quoted_metric = "accuracy"
    plots = {"calibration": "calibration_of_risks", "roc": "roc", "residuals": "binned_residuals"}  # noqa: RUF012
    has_confusion_table = True
    predicts_probability = True

    outcomes: tuple[Outcome, ...]

    @classmethod
    def learn(cls, expr: Expr, word: Choice, data: TrainingData) -> tuple[Self, list[str]]:
        return cls(expr, word, tuple(_every_outcome(expr, data.used))), []

    def values(self, cells: Cells, counts: Floats, relative: Floats) -> Values:
        y = labels.class_numbers(self.expr, self.outcomes, cells)
        return Values(y, counts, relative, np.ones(cells.size))

    @property
    def classes(self) -> list[Any]:
        return labels.as_classes(self.outcomes)

    def with_only(self, present: Ints) -> Response | None:
        if len(present) == 1:
            return None
        return replace(self, outcomes=tuple(self.outcomes[k] for k in present))

    def limiting_count(self, design: Design) -> float:
        """The count is of the rows outside the commonest class, for each slope of a column."""
        return round(design.tally.sum() - design.tally.max()) / max(self.family.predictors - 1, 1)

    def fold_strata(self, y: Floats, units: Ints) -> Ints:
        """Return each unit's highest class."""
        strata = np.zeros(int(units.max()) + 1, int)
        np.maximum.at(strata, units, y.astype(int))
        return strata

    def influence(self, fitted: Fitted, rows: Rows, model: Coefficients) -> Floats:
        return influence.of_classes(fitted, self.ordered)

    def quantity(self, request: Request, learnt: Auxiliary) -> Quantity:
        name = str(self.expr)
        if request.is_plain("response"):
            return Probabilities(name=name, outputs=self.classes, family=self.family)
        if request.is_plain("class"):
            return LikeliestClass(
                name=name, outputs=self.classes, probabilities=self.family.mean, ordered=self.ordered
            )
        if request.is_plain("link"):
            return LinearPredictor(name=name, outputs=self.classes)
        return super().quantity(request, learnt)

    # Scoring.

    def losses(self, metric: str, y: Floats, eta: Floats) -> Floats:
        probabilities = self.family.mean(eta)
        own = probabilities[..., y.astype(int), np.arange(len(y))]
        if metric == "deviance":
            return -2 * np.log(np.clip(own, LEAST_SCORED, 1 - LEAST_SCORED))
        if metric == "brier":
            return 1 - 2 * own + (probabilities**2).sum(axis=-2)
        # Among classes that tie for the lead, which rounding may tip either way, the choice is by lot.
        least = probabilities.max(axis=-2) - 1e-9
        leaders = (probabilities > least[..., None, :]).sum(axis=-2).clip(1)
        right = np.where(own > least, 1 / leaders, 0.0)
        return right if metric == "accuracy" else 1 - right

    def tabulated(self, observed: Observed, forecast: Floats) -> dict[str, Floats]:
        """The column `predicted` has the likeliest class."""
        probabilities = self.family.mean(forecast)
        table = {
            "observed": observed.y,
            "predicted": probabilities.argmax(axis=0),
            "weight": observed.weights,
        }
        return table | {f"probability{k}": values for k, values in enumerate(probabilities)}

    def fitted(self, rows: pd.DataFrame) -> Any:
        return rows.filter(like="probability").set_axis(self.classes, axis=1)

    def residuals(self, loss: Loss, eta: Floats) -> dict[Any, Floats]:
        indicators = np.eye(len(self.outcomes))[:, loss.observed.y.astype(int)]
        return dict(zip(self.classes, indicators - self.family.mean(eta), strict=True))

    # Words and plots.

    def _counted(self, counts: Counts) -> str:
        pairs = zip(self.classes, counts, strict=True)
        return listing((f"{shown(name)} ({count:,.0f})" for name, count in pairs), MOST_NAMED)

    def facts(self, counts: Counts, columns: int) -> dict[str, str]:
        return {"Classes": self._counted(counts)}

    def sentences(self, counts: Counts) -> list[str]:
        return [f"The classes were {self._counted(counts)}."]

    def coefficient_note(self, has_baseline_class: bool) -> str:
        if has_baseline_class:
            return f"Each class is set against {shown(self.classes[0])}."
        return "No class is a baseline: the odds of one against another go by the quotient of their ratios."

    def effect_axis(self, shortened: Callable[[str], str]) -> tuple[str, bool]:
        return "Probability", False

    def risks(self, rows: pd.DataFrame) -> list[Risk]:
        """Each class is set against the rest."""
        y, weights = self.observed(rows)[:2]
        return [
            Risk(str(name), (y == k).astype(float), rows[f"probability{k}"].to_numpy(float), weights)
            for k, name in enumerate(self.classes)
        ]


@dataclass(frozen=True)
class OrderedClasses(Classes):
    ordered = True
    assumption = "odds"

    @classmethod
    def learn(cls, expr: Expr, word: Choice, data: TrainingData) -> tuple[Self, list[str]]:
        value = data.used.finite(expr)
        found = _every_outcome(expr, data.used)
        if word.has("levels"):
            levels = tuple(labels.level_named(value, text) for text in listed(word["levels"]))
            found = _in_order(expr, found, levels)
        elif isinstance(value, Labels) and not value.ordered and not value.has_numbers:
            raise DataError(
                f"The labels of {expr} have no order. Give it, lowest first: "
                f"family={word.updated(levels=tuple(map(shown, found[:MOST_NAMED])))}."
            )
        if len(found) < 3:
            raise DataError(f"{expr} has only two values in the rows used, so write family=binomial.")
        return cls(expr, word.updated(levels=tuple(map(shown, found))), tuple(found)), []

    def check_formula(self, terms: Sequence[tuple[str | Expr, ...]], intercept: bool) -> None:
        if not intercept:
            raise DataError(
                "An ordinal model needs its thresholds, so the formula cannot remove the intercept."
            )

    def with_only(self, present: Ints) -> Response | None:
        if len(present) != 2:
            return super().with_only(present)
        # Logistic regression is the proportional-odds model of two classes.
        return Binary(self.expr, FAMILIES["binomial"](), outcomes=tuple(self.outcomes[k] for k in present))

    def departures(self, rows: Rows, model: Coefficients) -> Departures:
        return parallel_slopes.departures(rows, model)

    @property
    def thresholds(self) -> list[str]:
        return [f"{shown(lower)}|{shown(higher)}" for lower, higher in pairwise(self.outcomes)]

    def quantity(self, request: Request, learnt: Auxiliary) -> Quantity:
        if request.is_plain("link"):
            # The equations differ in their thresholds alone, so they have one linear predictor between them.
            return LinearPredictor(name=str(self.expr), has_intercepts=False)
        return super().quantity(request, learnt)

    def coefficient_note(self, has_baseline_class: bool) -> str:
        return f"An odds ratio above 1 favours the later of {listing(map(shown, self.classes))}."


def _every_outcome(expr: Expr, cells: Cells) -> list[Outcome]:
    found = some_outcomes(expr, cells)
    if not isinstance(value := cells.finite(expr), Labels):
        found = np.unique(value).tolist()
    if len(found) <= limits.CLASSES:
        return found
    words = [label for label in found if isinstance(label, str) and not any(map(str.isdigit, label))]
    cause = "an identifier, or a measurement for family=gaussian"
    if 0 < 2 * len(words) < len(found):
        cause = f"numbers with a stray word, such as {Text(words[0])}"
    raise DataError(
        f"The response {expr} has {len(found):,} labels, above the limit of {limits.CLASSES} classes. It "
        f"looks like {cause}."
    )


def _in_order(expr: Expr, found: list[Outcome], levels: tuple[str, ...]) -> list[Outcome]:
    """Return the outcomes in the order of `levels`. A level that no row has is left out."""
    places = {outcome: labels.position(shown(outcome), list(levels)) for outcome in found}
    if strays := [Text(shown(outcome)) for outcome, place in places.items() if place is None]:
        raise DataError(f"{expr} has {listing(strays)}, which levels= does not list.")
    return sorted(found, key=lambda outcome: places[outcome] or 0)
