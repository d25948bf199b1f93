"""A model of a response such as log(y) predicts the mean of y by smearing."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.families.family import Family
from regspec.language.syntax import Call, Expr, ungrouped
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.responses.covariance import Covariance
from regspec.responses.quantities import STEP, Quantity


@dataclass(frozen=True)
class Inverse:
    """The mean of y is that of value(prediction + residual) over the training residuals (Duan, 1983).

    For these functions it takes one number, the smearing, which is the average of `smear` of the residuals.
    """

    value: Callable[[Floats], Floats]
    smear: Callable[[Floats], Floats]
    log_mean: Callable[[Floats, float], Floats]  # of y + shift, from the prediction and the smearing
    shift: float = 0.0


def _power(base: float) -> Inverse:
    return Inverse(
        value=lambda values: base**values,
        smear=lambda residuals: base**residuals,
        log_mean=lambda values, smearing: values * np.log(base) + np.log(smearing),
    )


def _square(values: Floats) -> Floats:
    return np.maximum(values, 0) ** 2


INVERSES = {
    "log": _power(math.e),
    "log2": _power(2.0),
    "log10": _power(10.0),
    "log1p": Inverse(np.expm1, np.exp, _power(math.e).log_mean, shift=1.0),
    "sqrt": Inverse(_square, np.square, lambda values, smearing: np.log(_square(values) + smearing)),
}


def undone(response: Expr) -> tuple[Expr, Inverse | None]:
    """Return what is inside such a function, and its inverse. Any other response comes back with None."""
    response = ungrouped(response)
    if isinstance(response, Call) and response.function in INVERSES and len(response.operands) == 1:
        return ungrouped(response.operands[0]), INVERSES[response.function]
    return response, None


def _residuals(rows: Rows, model: Coefficients) -> Floats:
    return rows.y - rows.family.mean(rows.link(model)[0])


def smearing(design: Design, model: Coefficients, inverse: Inverse) -> float:
    with np.errstate(over="ignore"):
        total = design.total(lambda rows: float(rows.weights @ inverse.smear(_residuals(rows, model))))
    return total / design.weight


def smearing_errors(design: Design, model: Coefficients, inverse: Inverse) -> tuple[float, float]:
    """Return the variance of the smearing, and its covariance with any row's prediction.

    A row that raises the intercept lowers every other residual, so its influence on the smearing is its own
    smear less that. The residuals' shape is taken to be the same in all rows, as the smearing itself takes
    it, so the covariance is that with the mean residual.
    """

    def means(rows: Rows) -> Floats:
        residuals = _residuals(rows, model)
        slopes = (inverse.smear(residuals + STEP) - inverse.smear(residuals - STEP)) / (2 * STEP)
        return np.array([inverse.smear(residuals), slopes]) @ rows.weights / design.weight

    def products(rows: Rows) -> Floats:
        residuals = _residuals(rows, model)
        on_smearing = inverse.smear(residuals) - mean_smear - mean_slope * residuals
        influences = np.array([on_smearing, residuals]) * rows.weights / design.weight
        if (clusters := rows.sampling.clusters) is None:
            influences /= np.sqrt(rows.counts)
        else:
            influences = np.array([np.bincount(clusters, influence) for influence in influences])
        return influences @ influences[0]

    with np.errstate(over="ignore", invalid="ignore"):
        mean_smear, mean_slope = design.total(means)
        variance, covariance = design.total(products)
    return float(variance), float(covariance)


@dataclass(frozen=True, eq=False, kw_only=True)
class SmearedMean(Quantity):
    """This is the mean of y where the response is a function of y. Its working scale is the logarithm."""

    family: Family
    inverse: Inverse
    smearing: float

    def working(self, eta: Floats) -> Floats:
        return self.inverse.log_mean(self.family.mean(eta), self.smearing)

    def from_working(self, values: Floats) -> Floats:
        return np.exp(values) - self.inverse.shift

    def from_response(self, values: Floats) -> Floats:
        return self.inverse.value(values)

    def own_error(self, output: int, eta: Floats, covariance: Covariance) -> tuple[Floats, Floats]:
        variance, with_prediction = covariance.smearing_errors
        if not variance:
            return super().own_error(output, eta, covariance)
        log_mean = self.inverse.log_mean
        predicted = self.family.mean(eta[0])
        by_prediction = log_mean(predicted + STEP, self.smearing) - log_mean(predicted - STEP, self.smearing)
        by_prediction /= 2 * STEP
        step = STEP * self.smearing
        by_smearing = log_mean(predicted, self.smearing + step) - log_mean(predicted, self.smearing - step)
        by_smearing /= 2 * step
        return by_smearing**2 * variance + 2 * by_smearing * by_prediction * with_prediction, np.zeros(1)
