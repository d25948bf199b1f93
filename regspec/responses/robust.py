"""These responses are modelled by their centre or a quantile, which a few wild values cannot move."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.estimators.fitted import Fitted
from regspec.families.quantile import pinball
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.responses import influence
from regspec.responses.held_out import Residuals, Spread
from regspec.responses.measurement import Measurement
from regspec.responses.own_scale import OwnScale, scored_by_errors
from regspec.responses.response import Counts
from regspec.responses.transformed import undone
from regspec.responses.working import with_student_errors
from regspec.solvers.robust.linear_problem import typical_size
from regspec.solvers.robust.pilot import pilot_of

# A response is wild if it lies more than so many times the noise's size beyond every prediction.
FENCE = 3.0
# For the trend in their size, residuals are pulled in to so many times the typical one.
TREND_FENCE = 10.0
# A response within this share of its prediction is equal to it.
EQUAL = 1e-11


@dataclass(frozen=True)
class RobustMeasurement(Measurement):
    has_prediction_intervals = True
    plots = {"calibration": "calibration_of_quantiles", "residuals": "residual_scatter"}  # noqa: RUF012

    @property
    def share_below(self) -> float:
        """A calibration plot sets predictions against this quantile of the response."""
        return 0.5

    @property
    def tuning_metric(self) -> str:
        return self.metrics[0]

    def winsorised(self, metric: str, design: Design, held: Design, models: Coefficients) -> Rows | None:
        if metric not in ("mae", "pinball"):
            return None
        assert isinstance(design, Rows) and isinstance(held, Rows)
        ends = np.array([(eta.min(axis=0), eta.max(axis=0)) for eta in held.links(models)])
        margin = FENCE * pilot_of(design).scale
        y = held.y.clip(ends[:, 0].min(axis=0) - margin, ends[:, 1].max(axis=0) + margin)
        return None if (y == held.y).all() else replace(held, y=y)

    def working_rows(self, rows: Rows, eta: Floats, random: np.random.Generator) -> Rows:
        """The errors are taken to be Student's, so that a wild response does not pull its gaps far out."""
        return with_student_errors(rows, eta, random)

    def influence(self, fitted: Fitted, rows: Rows, model: Coefficients) -> Floats:
        return influence.of_m_estimate(fitted, rows, model)

    def held_out_residuals(self, rows: pd.DataFrame, counted: bool) -> Residuals:
        observed, predicted, weights = rows[["observed", "predicted", "weight"]].to_numpy().T
        counts = weights if counted else np.ones_like(weights)
        residuals = observed - predicted
        fence = TREND_FENCE * typical_size(residuals, counts)
        spread = Spread.of(residuals.clip(-fence, fence), predicted, counts)
        if spread:
            residuals = residuals / spread(predicted)
        return replace(Residuals.pooled(residuals, counts), spread=spread)

    def prediction_limits(self, eta: Floats, weights: Floats, level: float, residuals: Residuals) -> Floats:
        return eta + residuals.limits(eta, level)


@dataclass(frozen=True)
class Centre(RobustMeasurement):
    metrics = ("mae", "rmse", "r2")

    def on_own_scale(self) -> OwnScale:
        return scored_by_errors(self, is_mean=False)

    def sentences(self, counts: Counts) -> list[str]:
        return [
            f"Residuals of more than {self.word['k']:g} times the scale were given less weight, and the "
            "scale was estimated by Huber's proposal 2."
        ]


@dataclass(frozen=True)
class Quantile(RobustMeasurement):
    metrics = ("pinball", "below")

    @property
    def share_below(self) -> float:
        return float(self.word["tau"])

    @property
    def comparison_key(self) -> tuple[object, ...]:
        return *super().comparison_key, self.word["tau"]

    def on_own_scale(self) -> OwnScale:
        """A quantile of log(y) is the logarithm of that quantile of y."""
        scorer = replace(self, expr=undone(self.expr)[0])
        return OwnScale(self.expr, self.word, scorer=scorer, is_mean=False)

    @property
    def subject(self) -> str:
        return f"the {self.word['tau']:g} quantile of {self.expr}"

    def effect_axis(self, shortened: Callable[[str], str]) -> tuple[str, bool]:
        return f"Predicted {self.word['tau']:g} quantile of {shortened(str(self.expr))}", False

    def losses(self, metric: str, y: Floats, eta: Floats) -> Floats:
        if metric == "pinball":
            return pinball(y, eta, self.word["tau"])
        if metric == "below":
            return (y < eta - EQUAL * np.abs(eta).mean()).astype(float)
        return super().losses(metric, y, eta)
