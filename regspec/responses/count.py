"""A count is a number whose prediction intervals end at whole numbers."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.errors import RegspecError
from regspec.families.loss import Observed
from regspec.families.negbin import NegativeBinomial
from regspec.responses.held_out import LARGEST_SCORE, Residuals, normal_scores
from regspec.responses.learnt import Auxiliary
from regspec.responses.metrics import Measure, mean_of
from regspec.responses.number import Numeric
from regspec.responses.reading import are_whole

# At this θ the negative binomial stands for Poisson's distribution, for means up to about a million.
LARGEST_THETA = 1e9
MOST_RUNS = 20  # of counts above 0, in a table of frequencies


@dataclass(frozen=True)
class Count(Numeric):
    plots = {**Numeric.plots, "counts": "frequencies"}  # noqa: RUF012

    def frequencies(self, rows: pd.DataFrame, learnt: Auxiliary, counted: bool) -> pd.DataFrame:
        """Large counts are put in runs. A model with no θ is held to Poisson's distribution."""
        from scipy.special import betainc

        observed, predicted, weights = rows[["observed", "predicted", "weight"]].to_numpy().T
        exposure = weights if self.exposed else 1.0
        if not are_whole(observed * exposure).all():
            raise RegspecError("A plot of counts needs a response of whole numbers.")
        events = np.round(observed * exposure)
        repeats = np.ones_like(weights) if self.exposed and not counted else weights
        largest = max(np.quantile(events, 0.99, method="higher"), 1)
        width = np.ceil(largest / MOST_RUNS)
        starts = np.unique([0, *np.arange(1, largest + 1, width)])
        theta = min((learnt.estimates or {}).get("theta", np.inf), LARGEST_THETA)
        share = predicted * exposure / (theta + predicted * exposure)
        at_least = [repeats.sum(), *(repeats @ betainc(start, theta, share) for start in starts[1:]), 0]
        names = [f"{start:.0f}" for start in starts]
        names[-1] += "+"
        seen = np.bincount(np.searchsorted(starts, events, side="right") - 1, repeats, len(starts))
        return pd.DataFrame({"observed": seen, "expected": -np.diff(at_least)}, names)

    def measure(self, metric: str, observed: Observed, forecast: Floats) -> Measure:
        if metric != "deviance":
            return super().measure(metric, observed, forecast)
        eta = self.glm.bounded(forecast, observed.y)
        return mean_of(self.glm.at_best(observed, eta).unit_deviance(observed.y, eta), observed.weights)

    def held_out_residuals(self, rows: pd.DataFrame, counted: bool) -> Residuals:
        """The residuals are normal scores under a negative binomial, whose θ the held-out rows estimate.

        That distribution gives an interval its shape at each mean. The scores' own quantiles then correct it.
        """
        from scipy.special import betainc

        observed, predicted, weights = rows[["observed", "predicted", "weight"]].to_numpy().T
        exposure = weights if self.exposed else 1.0
        events = observed * exposure
        if not are_whole(events).all():
            return super().held_out_residuals(rows, counted)
        events = events.round()
        expected = np.clip(predicted * exposure, 1e-10, 1e15)
        counts = weights if counted else np.ones_like(weights)
        best = NegativeBinomial().at_best(Observed(events, counts, counts), np.log(expected))
        theta = min(1 / best.parameter, LARGEST_THETA)
        share = expected / (theta + expected)
        more = betainc(events + 1, theta, share)
        at_least = np.where(events > 0, betainc(events.clip(1), theta, share), 1.0)
        scores, row, shares = normal_scores(more, at_least, counts)
        return replace(Residuals.of(scores, expected[row], shares), theta=theta)

    def prediction_limits(self, eta: Floats, weights: Floats, level: float, residuals: Residuals) -> Floats:
        if residuals.theta is None:
            return super().prediction_limits(eta, weights, level, residuals)
        from scipy.special import ndtr
        from scipy.stats import nbinom

        exposure = weights if self.exposed else 1.0
        expected = np.clip(self.family.mean(eta) * exposure, 1e-10, 1e15)
        scores = residuals.limits(expected, level).clip(-LARGEST_SCORE, LARGEST_SCORE)
        theta = residuals.theta
        return nbinom.ppf(ndtr(scores), theta, theta / (theta + expected)).clip(0) / exposure
