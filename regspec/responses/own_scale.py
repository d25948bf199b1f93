"""Scoring on the scale of y itself lets a model of log(y) be set beside a model of y."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from regspec.arrays import Floats
from regspec.families.follow_up import FollowUp
from regspec.families.loss import Loss, Observed
from regspec.language.words.families import FAMILIES
from regspec.responses import transformed
from regspec.responses.learnt import Auxiliary
from regspec.responses.measurement import Measurement
from regspec.responses.metrics import Measure


@dataclass(frozen=True, kw_only=True)
class OwnScale(Measurement):
    """This scores a model of `expr` by its predictions of the quantity inside `expr`.

    It is never fitted. Its forecast is that prediction.
    """

    scorer: Measurement  # a response of the quantity, whose η is its prediction
    is_mean: bool  # a mean is taken back by smearing, and a quantile or a robust centre as it is

    @property
    def _inverse(self) -> transformed.Inverse | None:
        return transformed.undone(self.expr)[1]

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.scorer.metrics

    @property
    def comparison_key(self) -> tuple[object, ...]:
        return self.scorer.comparison_key

    @property
    def subject(self) -> str:
        return str(self.scorer.expr)

    def shared_metrics(self, others: Sequence[Self]) -> tuple[str, tuple[str, ...]]:
        """Whoever fits a robust centre expects wild responses, which would decide a squared error."""
        if "mae" in self.metrics and not all(other.is_mean for other in others):
            return "mae", self.metrics
        return super().shared_metrics(others)

    @property
    def forecast_needs_training(self) -> bool:
        return True

    def learnt(self, loss: Loss, eta: Floats) -> Auxiliary:
        if not (self._inverse and self.is_mean):
            return Auxiliary()
        observed = loss.observed
        with np.errstate(over="ignore"):
            smears = self._inverse.smear(observed.y - self.family.mean(eta))
        return Auxiliary(smearing=float(np.average(smears, weights=observed.weights)))

    def forecast(self, eta: Floats, follow_up: FollowUp | None, learnt: Auxiliary) -> Floats:
        inverse = self._inverse
        with np.errstate(over="ignore", divide="ignore"):
            predicted = self.family.mean(eta)
            if inverse is None:
                return predicted
            if learnt.smearing is None:
                return inverse.value(predicted)
            return np.exp(inverse.log_mean(predicted, learnt.smearing)) - inverse.shift

    def measure(self, metric: str, observed: Observed, forecast: Floats) -> Measure:
        return self.scorer.measure(metric, self._undone(observed), forecast)

    def tabulated(self, observed: Observed, forecast: Floats) -> dict[str, Floats]:
        return self.scorer.tabulated(self._undone(observed), forecast)

    def _undone(self, observed: Observed) -> Observed:
        if self._inverse is None:
            return observed
        return observed._replace(y=self._inverse.value(observed.y))


def scored_by_errors(response: Measurement, is_mean: bool) -> OwnScale:
    """Return the scoring of a response's quantity by squared and absolute errors."""
    quantity = transformed.undone(response.expr)[0]
    scorer = _Untransformed(quantity, FAMILIES["gaussian"]())
    return OwnScale(response.expr, response.word, scorer=scorer, is_mean=is_mean)


@dataclass(frozen=True)
class _Untransformed(Measurement):
    metrics = ("rmse", "mae", "r2")
