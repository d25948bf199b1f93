"""This is what a response declares. Other code talks to a response, and never asks which one it is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.errors import RegspecError
from regspec.estimators.fitted import Fitted
from regspec.families.catalogue import family_named
from regspec.families.family import Family
from regspec.families.follow_up import FollowUp
from regspec.families.loss import Loss, Observed
from regspec.language.syntax import Expr
from regspec.language.values import Choice
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.responses.covariance import Covariance
from regspec.responses.held_out import Residuals
from regspec.responses.learnt import Auxiliary
from regspec.responses.metrics import WHY_UNDEFINED, Measure, Measures, mean_of
from regspec.responses.quantities import InverseLink, LinearPredictor, Quantity, Request
from regspec.responses.reading import Cells, TrainingData, Values
from regspec.responses.score_tests import Departures
from regspec.runtime.caching import cached_property

# The observations in each class, or without and with the event. A response of numbers has none.
Counts = tuple[float, ...]


class Risk(NamedTuple):
    """This sets an outcome that happens or not beside its predicted probability."""

    name: str
    happened: Floats
    predicted: Floats
    weights: Floats


class ResidualPlot(NamedTuple):
    x: Floats
    x_name: str
    residuals: Floats
    name: str
    normal: bool = False  # whether the model takes the residuals to be normal


class Misfit(NamedTuple):
    """This is what `Response.misfit_notes` judges."""

    rows: Rows
    model: Coefficients
    deviance: float
    spreads: Floats  # each column's standard deviation, in original units
    inverse: Callable[[], Floats | None]  # gives the inverse information, or None for a shrunken fit
    place: Callable[[int], str]  # says where the user will find a row
    assumes_one_spread: bool  # whether the table has classical errors, which nobody asked for


@dataclass(frozen=True)
class Response:
    """A response is the left side of a formula, as training found it.

    A kind of response is a subclass, entered in `catalogue.py`. Its fields are what it learns about how to
    read its columns, and a saved model holds them. Its `family` is the loss by which it is fitted.
    """

    expr: Expr
    word: Choice  # of family=, with any event or levels filled in

    @cached_property
    def family(self) -> Family:
        options: dict[str, Any] = {}
        for name, value in self.word.values.items():
            field = "link_name" if name == "link" else name
            options[field] = value.name if isinstance(value, Choice) else value
        return family_named(self.word.name, classes=len(self.classes), **options)

    # Reading the data.

    @classmethod
    def learn(cls, expr: Expr, word: Choice, data: TrainingData) -> tuple[Self, list[str]]:
        """Return the response as the training rows define it, with notes on what was assumed."""
        raise NotImplementedError

    def check_formula(self, terms: Sequence[tuple[str | Expr, ...]], intercept: bool) -> None:
        """Raise if this right side has no meaning for the response. An offset comes as a term."""

    @property
    def conditions(self) -> tuple[Expr, ...]:
        """Return the variables, such as strata, that have no coefficient but may shape a prediction."""
        return ()

    @property
    def stratum_names(self) -> list[str]:
        """Return the name of each combination of the `conditions` that training had, in order."""
        return []

    @property
    def variables(self) -> list[Expr]:
        """Return all the variables that `values` reads."""
        return [self.expr, *self.conditions]

    def values(self, cells: Cells, counts: Floats, relative: Floats) -> Values:
        """Return the response of any rows, given their counts and relative weights."""
        raise NotImplementedError

    def check_sample(self, rows: Rows) -> list[str]:
        """Raise if the way that the training rows were drawn does not suit the response, or return notes."""
        return []

    def given_predictors(self, rows: Rows) -> tuple[Rows, list[str]]:
        """Return the training rows with whatever their loss learns from the predictors, and notes on that."""
        return rows, []

    @property
    def weights_are_trials(self) -> bool:
        """Say whether y is a count divided by the weights, which are then its trials or exposures."""
        return False

    ordered: ClassVar[bool] = False  # whether the classes have an order

    @property
    def classes(self) -> list[Any]:
        """Return the outcomes in order, if they are a fixed set."""
        return []

    @property
    def thresholds(self) -> list[str]:
        """Return the names of the intercepts, if they are shown with their signs changed, as thresholds."""
        return []

    # How much the rows tell.

    stratifies_folds: ClassVar[bool] = True  # whether `fold_strata` tells rows apart
    strata_are_units: ClassVar[bool] = False  # whether a stratum of any size is one draw, and is never split

    def outcome_counts(self, design: Design) -> Counts | None:
        return tuple(design.tally.round().tolist())

    def lacks_outcome(self, tally: Floats) -> bool:
        """Say whether rows with this tally of the family's cannot be fitted at all."""
        return not tally.all()

    def with_only(self, present: Ints) -> "Response | None":
        """Return the response of rows that have only these outcomes, or None if there is nothing to fit."""
        return None

    def sample_size(self, design: Design) -> float:
        """Return the n of BIC."""
        return design.n

    def limiting_count(self, design: Design) -> float:
        """With more columns than this the data is wide, however many rows it has."""
        return np.inf

    def events_per_parameter(self, counts: Counts, columns: int) -> float:
        return min(counts) / columns

    def fold_strata(self, y: Floats, units: Ints) -> Ints:
        """Return for each unit whether it has no events (0), some (1) or only events (2)."""
        has_events = np.bincount(units, y) > 0
        has_others = np.bincount(units, 1 - y) > 0
        return np.select([~has_events, has_others], [0, 1], 2)

    def working_rows(self, rows: Rows, eta: Floats, random: np.random.Generator) -> Rows:
        """Return rows that each have a likelihood of their own, by which multiple imputation weighs draws.

        Whatever ties the rows together at this η, such as a baseline hazard, is drawn and then held.
        """
        return rows

    def separate_outcomes(self, rows: Rows) -> list[Rows]:
        """Return regressions whose likelihoods multiply to that of all that was seen of the rows' fates."""
        return [rows]

    # What a model learns besides its coefficients.

    def learnt(self, loss: Loss, eta: Floats) -> Auxiliary:
        """Return what the training rows give at their fitted η, where the loss is not a sum over rows."""
        return Auxiliary(estimates=loss.estimates(eta))

    def smearing(self, design: Design, model: Coefficients) -> float | None:
        """Return the number that undoes a transform of the response in a mean, if there is one."""
        return None

    def with_own_errors(self, covariance: Covariance, design: Design, model: Coefficients) -> Covariance:
        """Return the covariance with what `Quantity.own_error` needs."""
        return covariance

    def is_whole(self, learnt: Auxiliary) -> bool:
        """Say whether a saved model has the parts that this response predicts by, in sizes that agree."""
        return learnt.baseline is None

    # Diagnostics.

    assumption: ClassVar[str] = ""  # what `departures` tests to be proportional: hazards or odds

    def departures(self, rows: Rows, model: Coefficients) -> Departures:
        """Return the coefficients that the `assumption` holds at 0."""
        raise NotImplementedError

    def assumption_notes(self, tests: Callable[[], pd.DataFrame]) -> list[str]:
        """Return notes on an `assumption` that the fit contradicts. `tests` makes the table of its tests."""
        return []

    def influence(self, fitted: Fitted, rows: Rows, model: Coefficients) -> Floats:
        """Return each row's leverage, residual and Cook's distance, as three rows."""
        raise RegspecError(f"A {self.family.title} has no leverage for a row by itself. See residuals.")

    def misfit_notes(self, fit: Misfit) -> list[str]:
        """Return notes on a row that decides the fit, or on a spread that is clearly unequal."""
        return []

    # Means and contrasts.

    predicts_probability: ClassVar[bool] = False
    # The scale of a contrast that is the exponential of a difference in η, if that needs no means.
    scale_of_link: ClassVar[str] = ""

    def require_means(self, request: Request) -> None:
        """Raise if an average of this prediction over rows would mean nothing."""

    # Prediction.

    task: ClassVar[str]  # in scikit-learn's terms: regression, classification or survival
    has_prediction_intervals: ClassVar[bool] = False

    def quantity(self, request: Request, learnt: Auxiliary) -> Quantity:
        """Return what `predict` is asked for, or raise an error that says why this response lacks it."""
        if request.times is not None or request.horizon is not None or request.type in ("survival", "median"):
            raise RegspecError(
                "type=survival, type=median, times= and horizon= are for a Surv(time, status) response."
            )
        if request.type == "response":
            return InverseLink(name=str(self.expr), function=self.family.mean)
        if request.type == "link":
            return LinearPredictor(name=str(self.expr))
        if request.type == "class":
            raise RegspecError(f"type=class needs two values or more classes, and {self.expr} has none.")
        raise RegspecError(
            f"type={request.type} is for the mean of a response of numbers, or of log, log2, log10, log1p or "
            f"sqrt of one. This is a {self.family.title} of {self.expr}."
        )

    def held_out_residuals(self, rows: pd.DataFrame, counted: bool) -> Residuals:
        """Summarise the `tabulated` rows that validation held out. `counted` says that weights are counts."""
        raise NotImplementedError

    def prediction_limits(self, eta: Floats, weights: Floats, level: float, residuals: Residuals) -> Floats:
        """Return the lower and upper limits, by rows, for the response of new rows."""
        raise NotImplementedError

    # Scoring. A forecast is all that a model says of some rows, which are its last axis.

    @property
    def forecast_needs_training(self) -> bool:
        """This says whether `forecast` uses what was learnt."""
        return False

    def forecast(self, eta: Floats, follow_up: FollowUp | None, learnt: Auxiliary) -> Floats:
        """Return what `measure` and `tabulated` take, which for most responses is η itself."""
        return eta

    def over_groups(self, forecast: Floats, variance: Floats) -> Floats:
        """Return the mean forecast over new groups, as `Quantity.over_groups` does for a prediction."""
        return forecast

    def pooled(self, observed: Observed, forecast: Floats) -> Floats:
        """Return the forecast with whatever a metric should learn from all these rows, not from each fold."""
        return forecast

    @property
    def metrics(self) -> tuple[str, ...]:
        """Return the metrics of validation, in the order shown."""
        raise NotImplementedError

    @property
    def leading_metric(self) -> str:
        """Models are compared by this metric."""
        return "deviance"

    @property
    def tuning_metric(self) -> str:
        return "deviance"

    @property
    def quoted_metric(self) -> str:
        """The methods paragraph gives this metric."""
        return self.metrics[0]

    @property
    def comparison_key(self) -> tuple[object, ...]:
        """Models can be compared if their responses agree in this."""
        return self.expr, self.word.name, *(self.word[option] for option in ("event", "power", "horizon"))

    def on_own_scale(self) -> "Response | None":
        """Return a scoring that sets this response beside those of other families and transforms.

        Scorings with the same `comparison_key` judge predictions of the same quantity.
        """
        return None

    def metric_horizons(self) -> dict[str, float]:
        """Return the time at which each metric judges the risk, for those that do."""
        return {}

    def why_undefined(self, metric: str) -> str:
        """Return what the scored rows lack when this metric has no value."""
        return WHY_UNDEFINED.get(metric, "some predictions are not finite")

    def undefined_notes(self, values: Floats) -> list[str]:
        """Return a sentence for each of the `metrics` that has no value."""
        return [
            f"There is no {metric}: {self.why_undefined(metric)}."
            for metric, value in zip(self.metrics, values, strict=True)
            if np.isnan(value)
        ]

    def shared_metrics(self, others: Sequence[Self]) -> tuple[str, tuple[str, ...]]:
        """Return the metric that ranks these responses' models, and all that mean the same for each."""
        return self.leading_metric, self.metrics

    def losses(self, metric: str, y: Floats, eta: Floats) -> Floats:
        """Return each row's loss by a metric that is a mean over rows, for one model or several."""
        raise KeyError(metric)

    def winsorised(self, metric: str, design: Design, held: Design, models: Coefficients) -> Rows | None:
        """Return held-out rows with their wild responses pulled in, if it has any and every model's loss then
        falls by the same amount. Otherwise return None."""
        return None

    def measure(self, metric: str, observed: Observed, forecast: Floats) -> Measure:
        return mean_of(self.losses(metric, observed.y, forecast), observed.weights)

    def limiting_cases(self, metric: str, observed: Observed) -> Floats:
        """Return each row's weight in the outcome on which the error of a metric of ranks mostly rests."""
        events = observed.weights * observed.y
        others = observed.weights - events
        return others if others.sum() < events.sum() else events

    def measures(self, observed: Observed, forecast: Floats) -> Measures:
        """Return all the `metrics`, in their order."""
        with np.errstate(all="ignore"):
            forecast = self.pooled(observed, forecast)
            found = [self.measure(metric, observed, forecast) for metric in self.metrics]
        return Measures(
            np.array([each.value for each in found]), np.array([each.influence for each in found])
        )

    def tabulated(self, observed: Observed, forecast: Floats) -> dict[str, Floats]:
        """Return the rows beside their predictions, as the columns of a table."""
        return {"observed": observed.y, "predicted": self.family.mean(forecast), "weight": observed.weights}

    def fitted(self, rows: pd.DataFrame) -> Any:
        """Return what `predict` would give for some `tabulated` rows."""
        return rows["predicted"].rename("fitted")

    def residuals(self, loss: Loss, eta: Floats) -> dict[Any, Floats]:
        """Return the residuals of the training rows, as one column or several."""
        return {"residual": loss.observed.y - self.family.mean(eta)}

    def schoenfeld(self, rows: Rows, model: Coefficients) -> pd.DataFrame:
        raise RegspecError("Schoenfeld residuals are for a Cox model of a Surv(time, status) response.")

    # Words.

    @property
    def subject(self) -> str:
        """Return the words for what the model's equation predicts."""
        return str(self.expr)

    def facts(self, counts: Counts, columns: int) -> dict[str, str]:
        """Return lines for the head of a summary, by label, given the number of candidate columns."""
        return {}

    def facts_of_rows(self, rows: pd.DataFrame) -> dict[str, str]:
        """Return lines for the head of an evaluation of some `tabulated` rows."""
        return {}

    def sentences(self, counts: Counts) -> list[str]:
        """Return what the methods paragraph says of the response."""
        return []

    def events_phrase(self, counts: Counts, columns: int) -> str:
        """Return a phrase such as '6.6 events per candidate parameter', if the response has events."""
        return ""

    def coefficient_note(self, has_baseline_class: bool) -> str:
        """Return how to read the table of coefficients, where that is not plain."""
        return ""

    # Plots and tables of `tabulated` rows.

    # For each plot of rows that applies, the name of its drawing in `reports/plots`.
    plots: ClassVar[Mapping[str, str]] = {}
    has_confusion_table: ClassVar[bool] = False
    observed_risk_name: ClassVar[str] = "Observed proportion"
    curve_title: ClassVar[str] = "Survival"

    def frequencies(self, rows: pd.DataFrame, learnt: Auxiliary, counted: bool) -> pd.DataFrame:
        """Return the rows `observed` and `expected` to have each value, if `plots` has such a drawing."""
        raise NotImplementedError

    def effect_axis(self, shortened: Callable[[str], str]) -> tuple[str, bool]:
        """Return the label of an axis of predictions, and whether its scale is logarithmic."""
        return f"Predicted {shortened(str(self.expr))}", False

    def plot_title(self, name: str) -> str:
        return name

    def observed(self, rows: pd.DataFrame) -> Observed:
        """Undo `tabulated`."""
        return Observed(rows["observed"].to_numpy(float), rows["weight"].to_numpy(float), np.ones(len(rows)))

    def risks(self, rows: pd.DataFrame) -> list[Risk]:
        """Return the outcomes whose probabilities a ROC, calibration or decision curve judges."""
        raise NotImplementedError

    def observed_risk(self, rows: pd.DataFrame) -> tuple[float, float]:
        """Return the effective size of a group of rows, and the share of it that had the event."""
        raise NotImplementedError

    def survival_curve(self, observed: Observed) -> tuple[Floats, Floats, str]:
        """Return the times at which a group's curve steps, its heights, and what it shows."""
        raise NotImplementedError

    def residual_plot(
        self, rows: pd.DataFrame, residuals: Floats, precision: Floats, learnt: Auxiliary
    ) -> ResidualPlot:
        """Return what a scatter plot shows, given the rows' own residuals and their relative weights."""
        raise NotImplementedError


def per_parameter(ratio: float, noun: str) -> str:
    places = 1 if ratio >= 1 else 2
    return f"{ratio:,.{places}f} {noun} per candidate parameter"
