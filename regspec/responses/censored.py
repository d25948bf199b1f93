"""A censored response holds times to an event, which not every row was seen to have. y is whether it was.

This is what every model of such times shares. A subclass says how η, of which a higher value means an
earlier event, gives a cumulative hazard.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.errors import DataError, RegspecError, counted, listing
from regspec.families.binomial import Binomial
from regspec.families.elementary import exp
from regspec.families.follow_up import FollowUp, time_tolerance
from regspec.families.loss import Loss, Observed
from regspec.families.risk_sets import PartialLikelihood
from regspec.language.syntax import Expr
from regspec.language.values import Choice
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.responses import survival_measures
from regspec.responses.covariance import Covariance
from regspec.responses.learnt import Auxiliary
from regspec.responses.metrics import (
    Measure,
    auc,
    calibration_slope,
    mean_of,
    observed_to_expected,
    undefined,
)
from regspec.responses.quantities import Quantity, Request
from regspec.responses.reading import Cells, TrainingData, Values
from regspec.responses.response import Counts, ResidualPlot, Response, Risk, per_parameter
from regspec.responses.strata import StratumLabels, strata_in, stratum_numbers
from regspec.responses.surv import Surv
from regspec.responses.working import as_counts

# Under a horizon a forecast has these rows: η, the log cumulative hazard by then and, once it has been
# pooled, the weight that allows for censoring.
RELATIVE, AT_HORIZON, CENSORING_WEIGHT = range(3)
# Where there has been no event yet the log cumulative hazard is η plus this, so that rows keep their ranks.
NO_HAZARD = -30.0
METRICS_AT_HORIZON = ("auc", "brier", "observed_to_expected")


@dataclass(frozen=True)
class Censored(Response):
    task = "survival"
    predicts_probability = True
    leading_metric = "concordance"
    observed_risk_name = "Observed risk (Kaplan–Meier)"
    plots = {  # noqa: RUF012
        "survival": "survival",
        "calibration": "calibration_of_risks",
        "roc": "roc",
        "decision": "decision",
        "residuals": "residual_scatter",
    }

    censored: float = 0.0  # the status of a censored time; an event's is one more
    strata: tuple[Expr, ...] = ()
    stratum_labels: StratumLabels = ()
    censors_other_causes: bool = False  # whether the status picks one cause among several

    def log_cumulative_hazard(
        self, eta: Floats, times: Floats, strata: Ints, learnt: Auxiliary, beyond: bool = False
    ) -> Floats:
        """Return times by rows. Past the follow-up it may be missing, unless `beyond` is set."""
        raise NotImplementedError

    def lifetime(self, horizon: float | None, learnt: Auxiliary, **shared: Any) -> Quantity:
        """Return the mean time up to the horizon or, without one, the median, with `shared` fields."""
        raise NotImplementedError

    def hazard_error(
        self, time: float, strata: Ints, learnt: Auxiliary, covariance: Covariance
    ) -> tuple[Floats, Floats]:
        """Return `Quantity.own_error` for the log cumulative hazard at one time."""
        raise NotImplementedError

    def check_hazard_limits(self, covariance: Covariance | None, refitted: bool) -> None:
        """Raise unless `hazard_error` has what it needs."""
        raise RegspecError("This model has no limits for survival or risk. Use type=link.")

    @property
    def horizon(self) -> float | None:
        return self.word["horizon"]

    # Reading the data.

    @classmethod
    def learn(cls, expr: Expr, word: Choice, data: TrainingData) -> tuple[Self, list[str]]:
        surv = Surv.of(expr)
        surv.refuse_several_causes(data.used)
        status = surv.status_codes(data.used)
        # A subgroup may have only one of the codes, so all the data's rows say which they are.
        with np.errstate(all="ignore"):
            every_status = data.every_row.numbers(surv.status)
        coded_as_r = (every_status == 2).any() and not (every_status == 0).any()
        censored = 1.0 if coded_as_r else 0.0
        notes = []
        if coded_as_r:
            notes.append(f"The status in {expr} is 1 or 2, so 2 is the event and 1 is censored, as in R.")
        if (status == censored).all():
            problem = f"{expr} has no events in the rows used, so there is nothing to fit."
            raise DataError(" ".join([problem, *notes]))
        response = cls.over_follow_up(expr, word, data)
        censors_other_causes = surv.censors_other_causes(data.used)
        if censors_other_causes and response.horizon is not None:
            notes.append(surv.meaning_of_risk())
        return replace(response, censored=censored, censors_other_causes=censors_other_causes), notes

    @classmethod
    def over_follow_up(cls, expr: Expr, word: Choice, data: TrainingData) -> Self:
        """Return the response with its strata, once the horizon is known to lie within the follow-up."""
        stop = Surv.of(expr).times(data.used)[1]
        horizon = word["horizon"]
        if horizon is not None and horizon > stop.max() + time_tolerance(stop):
            raise DataError(f"horizon={horizon:g} is beyond the follow-up, which ends at {stop.max():g}.")
        labels = strata_in(data.strata, data.used)[1] if data.strata else ()
        return cls(expr, word, strata=data.strata, stratum_labels=labels)

    def check_formula(self, terms: Sequence[tuple[str | Expr, ...]], intercept: bool) -> None:
        variables = {variable for term in terms for variable in term}
        Surv.of(self.expr).refuse_as_predictors([*variables, *self.strata])

    @property
    def conditions(self) -> tuple[Expr, ...]:
        return self.strata

    @property
    def stratum_names(self) -> list[str]:
        return [listing(labels) for labels in self.stratum_labels]

    def values(self, cells: Cells, counts: Floats, relative: Floats) -> Values:
        status = Surv.of(self.expr).status_codes(cells)
        y = status - self.censored
        if (odd := (y != 0) & (y != 1)).any():
            raise DataError(
                f"The status in {self.expr} is {status[odd][0]:g} at {cells.place(int(np.argmax(odd)))}. "
                "It must be 0 or 1, 1 or 2 throughout as in R, or a test such as status == 2."
            )
        return Values(y, counts, relative, np.ones(cells.size), self.follow_up(cells))

    def follow_up(self, cells: Cells) -> FollowUp:
        start, stop = Surv.of(self.expr).times(cells)
        stratum = stratum_numbers(self.strata, self.stratum_labels, cells, strict=self.horizon is not None)
        return FollowUp(start, stop, stratum)

    # How much the rows tell, which goes by their events.

    def lacks_outcome(self, tally: Floats) -> bool:
        return not tally[1]

    def sample_size(self, design: Design) -> float:
        return float(design.tally[1])

    def events_per_parameter(self, counts: Counts, columns: int) -> float:
        return counts[1] / columns

    def working_rows(self, rows: Rows, eta: Floats, random: np.random.Generator) -> Rows:
        """Each step of the baseline hazard has a gamma posterior, whose mean is Breslow's estimate."""
        loss = rows.loss
        assert isinstance(loss, PartialLikelihood)
        events = loss.terms[1]
        (expected,) = loss.expected(loss.derivatives(eta), (random.gamma(events) / events)[None])
        return as_counts(rows, eta, expected / rows.weights)

    # Prediction.

    def quantity(self, request: Request, learnt: Auxiliary) -> Quantity:
        if (request.type == "survival") != (request.times is not None):
            raise RegspecError("type=survival and times= each need the other, as in times=[30, 90].")
        if request.horizon is not None and (
            request.type not in ("response", "mean") or np.ndim(request.horizon)
        ):
            raise RegspecError(
                "horizon= is one time, for type=response or mean. For several, see type=survival."
            )
        shared: dict[str, Any] = {"name": str(self.expr), "reads": self.strata}
        if self.censors_other_causes and self.horizon is None:  # with a horizon, the fit has this note
            shared["caveats"] = (Surv.of(self.expr).meaning_of_risk(),)
        if request.type == "survival":
            times = _checked_times(request.times)
            return Survival(times=times, outputs=times.tolist(), response=self, learnt=learnt, **shared)
        horizon = self.horizon if request.horizon is None else request.horizon
        if request.type == "response" and horizon is not None:
            return RiskByTime(times=_checked_times(horizon), response=self, learnt=learnt, **shared)
        if request.type == "median":
            return self.lifetime(None, learnt, **shared)
        if request.type == "mean" and horizon is None:
            raise RegspecError(
                "Some rows outlast the follow-up, so type=mean is the mean up to a horizon. Give horizon=."
            )
        if request.type == "mean":
            return self.lifetime(float(_checked_times(horizon)[0]), learnt, **shared)
        return super().quantity(request, learnt)

    def require_means(self, request: Request) -> None:
        if self.horizon is None and request.horizon is None:
            ratios = f' For a ratio that needs none, use scale="{self.scale_of_link}".'
            raise RegspecError(
                "Means and contrasts of times to an event are of the risk by a horizon, so give horizon=, "
                f"here or in family=.{ratios if self.scale_of_link else ''}"
            )

    # Scoring.

    @property
    def forecast_needs_training(self) -> bool:
        return self.horizon is not None

    def forecast(self, eta: Floats, follow_up: FollowUp | None, learnt: Auxiliary) -> Floats:
        if self.horizon is None:
            return eta
        assert follow_up is not None
        times = np.array([self.horizon])
        at_horizon = self.log_cumulative_hazard(eta, times, follow_up.stratum, learnt, beyond=True)[0]
        return np.array([eta, np.where(np.isfinite(at_horizon), at_horizon, eta + NO_HAZARD)])

    def over_groups(self, forecast: Floats, variance: Floats) -> Floats:
        if self.horizon is None:
            return forecast
        return np.array([forecast[RELATIVE], _over_frailties(forecast[AT_HORIZON], variance)])

    def pooled(self, observed: Observed, forecast: Floats) -> Floats:
        """A fold has too few rows to show how censoring follows the risk."""
        if not self._has_outcome_at_horizon or len(forecast) > CENSORING_WEIGHT:
            return forecast
        return np.vstack([forecast, self.censoring_weights(observed, forecast[AT_HORIZON])])

    @property
    def _has_outcome_at_horizon(self) -> bool:
        """Say whether rows have an outcome by the horizon.

        One of Surv(start, stop, status) is only a span of someone's follow-up, so it has none.
        """
        return self.horizon is not None and Surv.of(self.expr).start is None

    @property
    def metrics(self) -> tuple[str, ...]:
        if self._has_outcome_at_horizon:
            return "concordance", "calibration_slope", *METRICS_AT_HORIZON
        return "concordance", "calibration_slope"

    @property
    def comparison_key(self) -> tuple[object, ...]:
        """Concordance counts the pairs within a stratum, so without a horizon the strata must agree."""
        if self._has_outcome_at_horizon:
            return super().comparison_key
        return *super().comparison_key, self._strata_names

    def shared_metrics(self, others: Sequence[Self]) -> tuple[str, tuple[str, ...]]:
        if all(other._strata_names == self._strata_names for other in others):
            return super().shared_metrics(others)
        return "brier", METRICS_AT_HORIZON

    def metric_horizons(self) -> dict[str, float]:
        if self.horizon is None or not self._has_outcome_at_horizon:
            return {}
        return dict.fromkeys(METRICS_AT_HORIZON, self.horizon)

    def why_undefined(self, metric: str) -> str:
        unreached = f"no scored row was followed to the horizon, {self.horizon or 0:g}"
        if metric == "auc":
            return f"{unreached}, or none that was scored with it had the event by then"
        if metric in METRICS_AT_HORIZON:
            return unreached
        return super().why_undefined(metric)

    @property
    def _strata_names(self) -> list[str]:
        return sorted(str(variable).casefold() for variable in self.strata)

    def happened(self, observed: Observed) -> Floats:
        """Return 1 for a row that had its event by the horizon, and otherwise 0."""
        assert self.horizon is not None
        return survival_measures.happened_by(observed, self.horizon)

    def censoring_weights(self, observed: Observed, risk: Floats) -> Floats:
        """Return how many rows each stands for, which is 0 if its outcome by the horizon is unknown."""
        assert self.horizon is not None
        return survival_measures.censoring_weights(observed, self.horizon, risk)

    def partial_likelihood(self, observed: Observed) -> PartialLikelihood:
        """Return the loss by which the calibration slope is fitted."""
        return PartialLikelihood(observed, efron=str(self.word["ties"]) != "breslow")

    def measure(self, metric: str, observed: Observed, forecast: Floats) -> Measure:
        """Concordance and the calibration slope judge η alone, so the horizon does not change them."""
        forecast = np.atleast_2d(forecast)
        if metric == "concordance":
            return survival_measures.concordance(observed, forecast[RELATIVE])
        if metric == "calibration_slope":
            return calibration_slope(self.partial_likelihood(observed), forecast[RELATIVE], intercept=False)
        _, log_hazard, weights = self.pooled(observed, forecast)
        happened = self.happened(observed)
        if not weights.any():
            return undefined(len(weights))
        if metric == "auc":
            return auc(happened, log_hazard, observed.weights * weights)
        if metric == "observed_to_expected":
            return observed_to_expected(happened, _risk(log_hazard), observed.weights, weights)
        return mean_of(weights * (happened - _risk(log_hazard)) ** 2, observed.weights)

    def limiting_cases(self, metric: str, observed: Observed) -> Floats:
        if metric == "concordance" or self.horizon is None:
            return observed.weights * observed.y
        return observed.weights * self.happened(observed)

    def tabulated(self, observed: Observed, forecast: Floats) -> dict[str, Floats]:
        assert observed.follow_up is not None
        predicted = self.family.mean(forecast) if self.horizon is None else _risk(forecast[AT_HORIZON])
        return {
            "observed": observed.y,
            "predicted": predicted,
            "weight": observed.weights,
            "start": observed.follow_up.start,
            "time": observed.follow_up.stop,
            "stratum": observed.follow_up.stratum.astype(float),
        }

    def residuals(self, loss: Loss, eta: Floats) -> dict[Any, Floats]:
        """A martingale residual is the row's events less those expected."""
        return {"residual": loss.derivatives(eta).residual / loss.observed.weights}

    # Words.

    def facts(self, counts: Counts, columns: int) -> dict[str, str]:
        events = f"{counts[1]:,.0f} of {sum(counts):,.0f}"
        facts = {"Events": f"{events}; {self.events_phrase(counts, columns)}" if columns else events}
        if self.strata:
            facts["Strata"] = f"{len(self.stratum_labels):,}, by {listing(self.strata)}"
        return facts

    def facts_of_rows(self, rows: pd.DataFrame) -> dict[str, str]:
        return {"Events": f"{rows['observed'] @ rows['weight']:,.0f}"}

    def sentences(self, counts: Counts) -> list[str]:
        return [f"There were {counted(counts[1], 'event')}."]

    def events_phrase(self, counts: Counts, columns: int) -> str:
        return per_parameter(self.events_per_parameter(counts, columns), "events")

    # Plots.

    def effect_axis(self, shortened: Callable[[str], str]) -> tuple[str, bool]:
        if self.horizon is None:
            return "Relative hazard (log scale)", True
        return f"Risk by time {self.horizon:g}", False

    def plot_title(self, name: str) -> str:
        return f"{name} at time {self.horizon:g}"

    def observed(self, rows: pd.DataFrame) -> Observed:
        follow_up = FollowUp(
            rows["start"].to_numpy(float), rows["time"].to_numpy(float), rows["stratum"].to_numpy(int)
        )
        return super().observed(rows)._replace(follow_up=follow_up)

    def risks(self, rows: pd.DataFrame) -> list[Risk]:
        """The outcome is the event by the horizon, among the rows where that is known."""
        if not self._has_outcome_at_horizon:
            raise RegspecError(
                "This plot needs a risk for each row: Surv(time, status), and the family's horizon=."
            )
        observed = self.observed(rows)
        predicted = rows["predicted"].to_numpy(float)
        happened = self.happened(observed)
        weights = self.censoring_weights(observed, predicted)
        if not weights.any():
            raise RegspecError(f"Nobody in these rows was followed until the horizon, {self.horizon:g}.")
        known = weights > 0
        return [Risk("", happened[known], predicted[known], (observed.weights * weights)[known])]

    def observed_risk(self, rows: pd.DataFrame) -> tuple[float, float]:
        assert self.horizon is not None
        return survival_measures.risk_by(self.observed(rows), self.horizon)

    def survival_curve(self, observed: Observed) -> tuple[Floats, Floats, str]:
        return *survival_measures.kaplan_meier(observed), "Share with no event (Kaplan–Meier)"

    def residual_plot(
        self, rows: pd.DataFrame, residuals: Floats, precision: Floats, learnt: Auxiliary
    ) -> ResidualPlot:
        predicted = rows["predicted"].to_numpy(float)
        if self.horizon is None:
            return ResidualPlot(np.log(predicted), "Log relative hazard", residuals, "Martingale residual")
        return ResidualPlot(predicted, "Fitted risk", residuals, "Martingale residual")


@dataclass(frozen=True, eq=False, kw_only=True)
class Survival(Quantity):
    """This is the chance of surviving each of some times. Its working scale is the log cumulative hazard."""

    response: Censored
    learnt: Auxiliary
    times: Floats
    strata: Ints | None = None  # of the rows
    variance: Floats | float = 0.0  # of the log frailty of each row's new groups
    has_baseline: bool = True

    def for_rows(self, cells: Cells) -> Quantity:
        response = self.response
        return replace(self, strata=stratum_numbers(response.strata, response.stratum_labels, cells, True))

    def over_groups(self, variance: Floats) -> Quantity:
        return replace(self, variance=variance)

    def strata_of(self, eta: Floats) -> Ints:
        return np.zeros(eta.shape[-1], int) if self.strata is None else self.strata

    def working(self, eta: Floats) -> Floats:
        at_mean = self.response.log_cumulative_hazard(eta[0], self.times, self.strata_of(eta), self.learnt)
        return _over_frailties(at_mean, self.variance)

    def from_working(self, values: Floats) -> Floats:
        return np.exp(-np.exp(values))

    def gradient(self, eta: Floats) -> Floats:
        # Before the first event the working value is −∞, and no error moves it.
        return np.nan_to_num(super().gradient(eta))

    def check_limits(self, interval: str, covariance: Covariance | None, refitted: bool) -> None:
        if interval == "confidence":
            self.response.check_hazard_limits(covariance, refitted)

    def own_error(self, output: int, eta: Floats, covariance: Covariance) -> tuple[Floats, Floats]:
        time = self.times[output]
        variance, means = self.response.hazard_error(time, self.strata_of(eta), self.learnt, covariance)
        if np.any(self.variance):
            variance = variance * replace(self, times=np.array([time])).gradient(eta)[0, 0] ** 2
        return variance, means


@dataclass(frozen=True, eq=False, kw_only=True)
class RiskByTime(Survival):
    def from_working(self, values: Floats) -> Floats:
        return -np.expm1(-np.exp(values))


def _over_frailties(at_mean: Floats, variance: Floats | float) -> Floats:
    """Return the log cumulative hazard of the mean survival over groups, from that at their mean frailty."""
    if not np.any(variance):
        return at_mean
    # The risk by a time is the inverse of the complementary log-log link.
    averaged = Binomial(link_name="cloglog").averaged(at_mean - variance / 2, variance)
    return np.where(np.isfinite(at_mean), averaged, at_mean)


def _risk(log_cumulative_hazard: Floats) -> Floats:
    return -np.expm1(-exp(log_cumulative_hazard))


def _checked_times(given: Any) -> Floats:
    times = np.atleast_1d(given)
    if not (times.dtype.kind in "fiu" and times.ndim == 1 and len(times) and (times >= 0).all()):
        raise RegspecError("times= and horizon= take numbers of 0 or more.")
    return times
