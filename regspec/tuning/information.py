"""Criteria that score a candidate by its deviance and its number of columns, d."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.errors import DataError
from regspec.problem.design import Design
from regspec.problem.families import GAUSSIAN
from regspec.runtime.caching import cached_property
from regspec.solvers.likelihood.unpenalised import estimable
from regspec.solvers.linalg.blocks import coefficients_of
from regspec.solvers.path import Ranking

# Cross-products cannot tell a smaller share of the total sum of squares from a perfect fit.
PERFECT_FIT = 1e-13


@dataclass(frozen=True)
class Yardstick:
    """What the criteria need to know of a design, each worked out once."""

    design: Design

    @cached_property
    def total_squares(self) -> float:
        return float(self.design.spread[-1] ** 2 * self.design.weight)

    @property
    def floor(self) -> float:
        return max(PERFECT_FIT * self.total_squares, 1e-300) if self.design.family is GAUSSIAN else 0.0

    @cached_property
    def error_variance(self) -> float:
        """From the full model; NaN if that leaves no degrees of freedom."""
        design = self.design
        columns, _, beta, _ = estimable(design, np.arange(design.p))
        deviance, spare = design.deviances(coefficients_of(design, columns, beta))[0], design.n - len(beta)
        return max(deviance, self.floor) / spare if spare > 0 else np.nan

    @property
    def likelihood_constant(self) -> float:
        """What −2 log L has besides the deviance or, for a gaussian model, besides n log RSS."""
        n = self.design.n
        profiled = n * (np.log(2 * np.pi / n) + 1) if self.design.family is GAUSSIAN else 0.0
        return float(self.design.likelihood_constant + profiled)


@dataclass(frozen=True)
class Information:
    name: str
    full_sigma: bool = False  # the error variance is the full model's
    gamma: float = 1.0  # of EBIC
    price: float = 0.0  # of a column, in L0

    @property
    def maximised(self) -> bool:
        return self.name == "adjR2"

    def ranking(self, design: Design) -> Ranking:
        yardstick = Yardstick(design)
        if self.full_sigma and np.isnan(yardstick.error_variance):
            raise DataError(
                f"{self.name} needs the full model's error variance, and it fits perfectly. Use cv."
            )
        logarithmic, weight, penalty = self._form(yardstick, np.arange(design.p + 1.0))
        return Ranking(logarithmic, weight, penalty, yardstick.floor)

    def scores(self, yardstick: Yardstick, deviance: Floats, d: Floats) -> Floats:
        """The criterion on its usual scale."""
        logarithmic, weight, penalty = self._form(yardstick, d)
        deviance = np.maximum(deviance, yardstick.floor)
        value = weight * (np.log(deviance) if logarithmic else deviance) + penalty
        if self.name == "GCV":
            return np.exp(value)
        if self.name == "adjR2":
            return 1 - np.exp(value)
        return value if self.full_sigma or self.name == "L0" else value + yardstick.likelihood_constant

    def _form(self, yardstick: Yardstick, d: Floats) -> tuple[bool, float, Floats]:
        """Whether the deviance enters by its logarithm, with what weight, and what d adds."""
        design = yardstick.design
        n, intercept, gaussian = design.n, design.layout.intercept, design.family is GAUSSIAN
        per_column = np.log(n) if self.name in ("BIC", "EBIC") else 2.0
        if self.name == "L0":
            return False, 1 / n, self.price * d
        if self.full_sigma:
            return False, 1 / n, per_column * d * yardstick.error_variance / n
        k, spare = d + intercept + gaussian, np.maximum(n - d - intercept, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.name == "GCV":
                return True, 1.0, np.log(n) - 2 * np.log(spare)
            if self.name == "adjR2":
                return True, 1.0, np.log((n - intercept) / max(yardstick.total_squares, 1e-300) / spare)
            penalty = per_column * k
            if self.name == "AICc":
                penalty += 2 * k * (k + 1) / np.maximum(n - k - 1, 0)
        if self.name == "EBIC":
            penalty += np.where(d <= n / 2, 2 * self.gamma * d * np.log(max(design.p, 1)), np.inf)
        return gaussian, n if gaussian else 1.0, penalty


def customary_scores(design: Design, deviance: Floats, d: Floats | None, with_cp: bool) -> dict[str, Floats]:
    """The columns that a path's table shows whatever the criterion."""
    yardstick, gaussian = Yardstick(design), design.family is GAUSSIAN
    columns = {"R2": 1 - deviance / max(yardstick.total_squares, 1e-300)} if gaussian else {}
    if d is None:
        return columns
    for name in ("AIC", "BIC", "adjR2") if gaussian else ("AIC", "BIC"):
        columns[name] = Information(name).scores(yardstick, deviance, d)
    if gaussian and with_cp and design.tall and design.p < design.n - design.layout.intercept:
        columns["Cp"] = Information("Cp", full_sigma=True).scores(yardstick, deviance, d)
        columns["mallows_cp"] = (
            deviance / yardstick.error_variance - design.n + 2 * (d + design.layout.intercept)
        )
    return columns


def is_saturated(design: Design, most: int | None) -> bool:
    """Whether a candidate can fit perfectly just by its size."""
    return min(design.p, design.p if most is None else most) >= design.n - design.layout.intercept
