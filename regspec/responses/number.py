"""A numeric response has a mean, which a generalised linear model fits."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.errors import RegspecError, not_saved
from regspec.language.syntax import Expr
from regspec.language.values import Choice
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.responses import transformed
from regspec.responses.covariance import Covariance
from regspec.responses.glm_response import GLMResponse, is_exposed
from regspec.responses.held_out import Residuals
from regspec.responses.influence import with_estimates
from regspec.responses.learnt import Auxiliary
from regspec.responses.measurement import Measurement
from regspec.responses.own_scale import OwnScale, scored_by_errors
from regspec.responses.quantities import InverseLink, Quantity, Request
from regspec.responses.reading import TrainingData, some_outcomes
from regspec.responses.response import ResidualPlot


@dataclass(frozen=True)
class Numeric(GLMResponse, Measurement):
    has_prediction_intervals = True

    @classmethod
    def learn(cls, expr: Expr, word: Choice, data: TrainingData) -> tuple[Self, list[str]]:
        some_outcomes(expr, data.used)
        return cls(expr, word, is_exposed(expr, word, data)), []

    def lacks_outcome(self, tally: Floats) -> bool:
        """Under a log link, a response that is 0 throughout has no finite fit."""
        return self.glm.limits[0] == 0 and not tally.all()

    def working_rows(self, rows: Rows, eta: Floats, random: np.random.Generator) -> Rows:
        return replace(rows, model=replace(rows.model, family=self.glm.at_best(rows.observed, eta)))

    # Prediction.

    def smearing(self, design: Design, model: Coefficients) -> float | None:
        inverse = transformed.undone(self.expr)[1]
        return transformed.smearing(design, model, inverse) if inverse else None

    def with_own_errors(self, covariance: Covariance, design: Design, model: Coefficients) -> Covariance:
        inverse = transformed.undone(self.expr)[1]
        if not inverse:
            return covariance
        return replace(covariance, smearing_errors=transformed.smearing_errors(design, model, inverse))

    def quantity(self, request: Request, learnt: Auxiliary) -> Quantity:
        if not request.is_plain("mean"):
            return super().quantity(request, learnt)
        inner, inverse = transformed.undone(self.expr)
        if not inverse:
            if inner.children:
                return super().quantity(request, learnt)
            return InverseLink(name=str(inner), function=self.family.mean)
        if learnt.smearing is None:
            raise RegspecError(not_saved("type=mean"))
        return transformed.SmearedMean(
            name=str(inner), family=self.family, inverse=inverse, smearing=learnt.smearing
        )

    def held_out_residuals(self, rows: pd.DataFrame, counted: bool) -> Residuals:
        residuals, counts = self.pearson_residuals(rows, counted)
        return Residuals.of(residuals, rows["predicted"].to_numpy(), counts)

    def pearson_residuals(self, rows: pd.DataFrame, counted: bool) -> tuple[Floats, Floats]:
        """Return each row's residual over the family's standard deviation, and its count."""
        observed, predicted, weights = rows[["observed", "predicted", "weight"]].to_numpy().T
        ones = np.ones_like(weights)
        counts = weights if counted else ones
        precision = ones if counted else weights
        with np.errstate(all="ignore"):
            residuals = (observed - predicted) / self._deviation(self.glm.link(predicted), precision)
        return np.nan_to_num(residuals), counts

    def prediction_limits(self, eta: Floats, weights: Floats, level: float, residuals: Residuals) -> Floats:
        mean = self.family.mean(eta)
        limits = mean + residuals.limits(mean, level) * self._deviation(eta, weights)
        return limits.clip(*self.glm.limits)

    def _deviation(self, eta: Floats, precision: Floats) -> Floats:
        """Return the standard deviation of each row's response, at a dispersion of 1."""
        variance = self.glm.variance(self.glm.mean(self.glm.bounded(eta)))
        return np.sqrt(np.maximum(variance, np.finfo(float).tiny) / precision)

    # Scoring.

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("rmse", "mae", "r2") if self.family.quadratic else ("deviance", "rmse", "mae")

    def on_own_scale(self) -> OwnScale:
        return scored_by_errors(self, is_mean=True)

    @property
    def tuning_metric(self) -> str:
        return "mse" if self.family.quadratic else "deviance"

    @property
    def quoted_metric(self) -> str:
        return "r2" if self.family.quadratic else "deviance"

    def residual_plot(
        self, rows: pd.DataFrame, residuals: Floats, precision: Floats, learnt: Auxiliary
    ) -> ResidualPlot:
        family = with_estimates(self.glm, learnt.estimates or {})
        predicted = rows["predicted"].to_numpy(float)
        variance = np.maximum(family.variance(predicted), np.finfo(float).tiny)
        if not family.quadratic:
            name = "Pearson residual"
        elif np.ptp(precision) == 0:
            name = "Residual"
        else:
            name = "Residual × √weight"
        scaled = residuals * np.sqrt(precision / variance)
        return ResidualPlot(predicted, "Fitted value", scaled, name, normal=family.quadratic)
