"""Every kind of validation runs the recipe on training sets, and counts the results."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import DataError, TimeLimitError, counted
from regspec.problem.blocks import in_rows
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Model
from regspec.problem.imputations import loss_and_link
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample
from regspec.responses.response import Response
from regspec.tuning.absent_outcomes import absent_outcomes
from regspec.tuning.deviations import Deviations

Result = TypeVar("Result")


@dataclass(frozen=True)
class Outcome:
    """An outcome is what a recipe makes of some rows."""

    coefficients: Coefficients
    terms: Bools
    separated: bool
    lacked_outcome: bool = False  # the rows lacked a class, or had no events


# A whole spec, tuning included, as a function of the rows.
Recipe = Callable[[Sample], Outcome]


class Predictions(NamedTuple):
    """This is one model's forecast (see `Response.forecast`), for rows that it was not fitted to."""

    rows: Ints
    eta: Floats

    @staticmethod
    def joined(parts: list["Predictions"]) -> "Predictions":
        rows, etas = zip(*parts, strict=True)
        return Predictions(np.concatenate(rows), np.concatenate(etas, axis=-1))


@dataclass(frozen=True, eq=False)
class ValidatedMetrics:
    """This is what a kind of validation finds, in the order of the response's metrics."""

    kind: str
    values: Floats
    deviations: Deviations
    predictions: list[Predictions]  # for plots and prediction intervals


@dataclass(frozen=True)
class Failure:
    """This stands for a resample that could not be fitted."""

    cause: str


def rerun(
    recipe: Recipe, scoring: Response, training: Sample, rows: Rows
) -> tuple[Outcome, Floats] | Failure:
    """Run the recipe afresh on a training set, and return its model with its predictions for `rows`."""

    def fit() -> tuple[Outcome, Floats]:
        preprocessing = training.design.preprocessing()
        fitted = training.with_design(preprocessing.for_fitting(training.design))
        outcome = _outcome(recipe, fitted)
        return outcome, predicted(outcome, scoring, fitted.design, preprocessing.for_prediction(rows))

    return attempted(fit)


def attempted(fit: Callable[[], Result]) -> Result | Failure:
    """Return what the fit of a resample gives, or its failure if the rows are to blame."""
    try:
        return fit()
    except TimeLimitError as error:
        # Leaving it out would keep only the easy resamples, and make the result depend on the machine.
        raise TimeLimitError(f"Cannot validate, because a resample ran out of time. {error}") from None
    except DataError as error:
        return Failure(str(error))


def _outcome(recipe: Recipe, training: Sample) -> Outcome:
    absent = absent_outcomes(training.design)
    if absent is None:
        return recipe(training)
    if absent.design is None:
        return Outcome(absent.constant_models(1), training.design.layout.kept, False, lacked_outcome=True)
    outcome = recipe(training.with_design(absent.design))
    coefficients = absent.for_all_classes(outcome.coefficients)
    return Outcome(coefficients, outcome.terms, outcome.separated, lacked_outcome=True)


def predicted(outcome: Outcome, scoring: Response, training: Rows, rows: Rows) -> Floats:
    """Return the forecast for some rows, by all that the training set has learnt."""
    eta = rows.link(outcome.coefficients)[0]
    if not scoring.forecast_needs_training:
        return eta
    learnt = scoring.learnt(*loss_and_link(training, outcome.coefficients))
    forecast = scoring.forecast(eta, rows.follow_up, learnt)
    if groups := outcome.coefficients.groups:
        return scoring.over_groups(forecast, in_rows(groups[0], rows.blocks)[1])
    return forecast


class Reruns:
    """This keeps running sums over the resamples' models, so that memory does not grow with their number."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.fitted = 0
        self._separated = 0
        self._lacked_outcome = 0
        self._failures: list[Failure] = []
        self._chosen = np.zeros(len(model.layout.terms))
        # Welford's running mean and sum of squares of the slopes, as predictors by columns.
        self._mean = np.zeros((model.family.predictors, len(model.unit)))
        self._squares = np.zeros_like(self._mean)

    def count(self, attempts: Iterable[tuple[Outcome, Result] | Failure]) -> list[Result | None]:
        """Add these resamples' models, and return what each gave besides. A failure gives None."""
        results: list[Result | None] = []
        for attempt in attempts:
            if isinstance(attempt, Failure):
                self._failures.append(attempt)
                results.append(None)
            else:
                self._add(attempt[0])
                results.append(attempt[1])
        return results

    def _add(self, outcome: Outcome) -> None:
        self.fitted += 1
        if outcome.separated:
            self._separated += 1
        if outcome.lacked_outcome:
            self._lacked_outcome += 1
        self._chosen += outcome.terms
        slopes = outcome.coefficients.dense(self._mean.shape[1])[0]
        gap = slopes - self._mean
        self._mean += gap / self.fitted
        self._squares += gap * (slopes - self._mean)

    def require_most(self) -> None:
        """Raise an error unless most of the resamples were fitted."""
        if len(self._failures) >= self.fitted:
            raise DataError(f"Cannot validate: {self._failed()}")

    def _failed(self) -> str:
        total = counted(self.fitted + len(self._failures), "resample")
        return f"{len(self._failures):,} of {total} could not be fitted. The first: {self._failures[0].cause}"

    def notes(self) -> list[str]:
        notes = []
        if self._failures:
            notes.append(f"In validation, {self._failed()}")
        if self._lacked_outcome:
            notes.append(
                f"In validation, {counted(self._lacked_outcome, 'training set')} lacked an outcome. Such a "
                "model gives that outcome no chance, and its predictions count."
            )
        if self._separated:
            notes.append(
                f"In validation the model was separated in {counted(self._separated, 'resample')}; its "
                "limiting predictions count."
            )
        return notes

    def by_column(self) -> pd.DataFrame:
        """Return the mean and standard deviation of each column's coefficient."""
        return pd.DataFrame(self._moments(), list(self._model.layout.columns))

    def by_term(self) -> pd.DataFrame:
        """Return how often each term was chosen and, if it has one column, that coefficient's moments."""
        layout = self._model.layout
        table = {"frequency": self._chosen / self.fitted}
        for name, values in self._moments().items():
            table[name] = np.where(layout.widths == 1, values[layout.starts[:-1]], np.nan)
        return pd.DataFrame(table, list(layout.terms))

    def _moments(self) -> dict[str, Floats]:
        """Where each class has its own slopes, the names are numbered: mean0, sd0, mean1 and so on."""
        moments: dict[str, Floats] = {}
        for predictor, (mean, squares) in enumerate(zip(self._mean, self._squares, strict=True)):
            number = predictor if len(self._mean) > 1 else ""
            sd = np.sqrt(squares / (self.fitted - 1)) if self.fitted > 1 else np.nan
            moments[f"mean{number}"] = mean / self._model.unit
            moments[f"sd{number}"] = sd / self._model.unit
        return moments
