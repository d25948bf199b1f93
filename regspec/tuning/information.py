"""Criteria that score a candidate by its deviance and its number of columns, d."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.errors import DataError
from regspec.problem.design import Design
from regspec.runtime.caching import cached_property
from regspec.solvers.likelihood.dispersion import at_edges, choosing_dispersion, full_dispersion
from regspec.solvers.search.ranking import Ranking, Scale

# Cross-products cannot tell a smaller share of the total sum of squares from a perfect fit.
PERFECT_FIT = 1e-13
# A smaller dispersion is that of a perfect fit.
LEAST_PHI = 1e-100
# A full model of up to this many multiplications a step is fitted even for the sake of a table's column.
CHEAP_FULL_MODEL = 2e7


class Misfit(NamedTuple):
    """−2 log L, or what stands for it, is scale(deviance) + constant."""

    scale: Scale
    nuisance: int  # the parameters besides the coefficients
    normalised: bool  # the constant has the family's own in it
    constant: float = 0.0
    most_columns: float = np.inf


@dataclass(frozen=True)
class Yardstick:
    """What the criteria need to know of a design, each worked out once."""

    design: Design
    full_squares: float | None = None  # the RSS of a full model with no aliased column, if that is at hand

    @cached_property
    def total_squares(self) -> float:
        return float(self.design.spread[-1] ** 2 * self.design.weight)

    @property
    def floor(self) -> float:
        design = self.design
        if design.family.quadratic:
            return max(PERFECT_FIT * self.total_squares, 1e-300)
        return PERFECT_FIT * design.weight if isinstance(design.family.dispersion, str) else -np.inf

    @cached_property
    def error_variance(self) -> float:
        """From the full model; NaN if that leaves no degrees of freedom."""
        design = self.design
        if self.full_squares is not None:
            return max(self.full_squares, self.floor) / (design.n - design.p - design.intercepts)
        phi, df = (full := full_dispersion(design)).phi, full.df
        return max(phi, self.floor / df) if df else np.nan

    @cached_property
    def misfit(self) -> Misfit:
        family, n = self.design.family, self.design.n
        if family.quadratic:
            return Misfit(Scale.logarithmic(n), family.nuisance, True, float(family.profiled(np.ones(()), n)))
        if family.dispersion == "profiled":
            return Misfit(Scale.increasing(partial(family.profiled, n=n)), family.nuisance, True)
        full = choosing_dispersion(self.design)
        if full.df:
            scale, plain = (
                Scale.linear(1 / max(full.phi, LEAST_PHI)),
                full.phi == 1 and not full.estimated,
            )
            return Misfit(scale, max(family.nuisance, full.estimated), plain)
        # With no full model φ is profiled out of deviance/φ + n log φ, which makes it deviance/n.
        if family.dispersion == "auto":
            return Misfit(Scale.increasing(partial(_at_least_one, n)), family.nuisance, True)
        # Zeros cost no columns to fit exactly, so only the other rows count.
        n = n - self.design.total(lambda rows: float(at_edges(rows).sum())) or n
        return Misfit(Scale.logarithmic(n), family.nuisance, False, n * (1 - np.log(n)), n / 2)


def _at_least_one(n: float, deviance: Floats) -> Floats:
    phi = np.maximum(deviance / n, 1)
    return deviance / phi + n * np.log(phi)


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
        return Ranking(*self._form(yardstick, np.arange(design.p + 1.0)), yardstick.floor)

    def scores(self, yardstick: Yardstick, deviance: Floats, d: Floats) -> Floats:
        """The criterion on its usual scale."""
        scale, penalty = self._form(yardstick, d)
        value = scale.of(np.maximum(deviance, yardstick.floor)) + penalty
        if self.name == "GCV":
            return np.exp(value)
        if self.name == "adjR2":
            return 1 - np.exp(value)
        if self.full_sigma or self.name == "L0":
            return value
        misfit = yardstick.misfit
        return value + misfit.constant + (misfit.normalised and yardstick.design.likelihood_constant)

    def _form(self, yardstick: Yardstick, d: Floats) -> tuple[Scale, Floats]:
        """How the deviance enters, and what d adds."""
        design = yardstick.design
        n, intercepts = design.sample_size, design.intercepts
        per_parameter = np.log(n) if self.name in ("BIC", "EBIC") else 2.0
        if self.name == "L0":
            return Scale.linear(1 / design.n), self.price * d
        if self.full_sigma:
            return Scale.linear(1 / n), per_parameter * d * yardstick.error_variance / n
        spare = np.maximum(n - d - intercepts, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.name == "GCV":
                return Scale.logarithmic(1), np.log(n) - 2 * np.log(spare)
            if self.name == "adjR2":
                variance = max(yardstick.total_squares, 1e-300) / (n - intercepts)
                return Scale.logarithmic(1), -np.log(variance * spare)
            # Of several predictors one is the baseline, which has no parameters.
            baseline = design.family.predictors > 1
            k = d * (design.family.predictors - baseline) + max(intercepts - baseline, 0)
            k += yardstick.misfit.nuisance
            penalty = per_parameter * k
            if self.name == "AICc":
                penalty += np.where(k < n - 1, 2 * k * (k + 1) / (n - k - 1), np.inf)
        if self.name == "EBIC":
            penalty += np.where(d <= n / 2, 2 * self.gamma * d * np.log(max(design.p, 1)), np.inf)
        return yardstick.misfit.scale, np.where(d <= yardstick.misfit.most_columns, penalty, np.inf)


def customary_scores(
    design: Design, deviance: Floats, d: Floats | None, with_full: bool, unshrunken: bool = False
) -> dict[str, Floats]:
    """The columns that a path's table shows whatever the criterion.

    Without `with_full`, those are left out that need a costly fit of the full model. Where the candidates are
    `unshrunken`, the last may be that fit.
    """
    full = float(deviance[-1]) if unshrunken and d is not None and d[-1] == design.p else None
    yardstick, quadratic = Yardstick(design, full), design.family.quadratic
    columns = {"R2": 1 - deviance / max(yardstick.total_squares, 1e-300)} if quadratic else {}
    if d is None or not (with_full or _has_cheap_likelihood(design)):
        return columns
    for name in ("AIC", "BIC", "adjR2") if quadratic else ("AIC", "BIC"):
        columns[name] = Information(name).scores(yardstick, deviance, d)
    if quadratic and with_full and design.tall and not is_saturated(design, None):
        columns["Cp"] = Information("Cp", full_sigma=True).scores(yardstick, deviance, d)
        columns["mallows_cp"] = deviance / yardstick.error_variance - design.n + 2 * (d + design.intercepts)
    return columns


def _has_cheap_likelihood(design: Design) -> bool:
    family = design.family
    # One trial a row shows nothing of a dispersion.
    untested = family.dispersion == "auto" and family.response == "binary" and design.tally.sum() == design.n
    return (
        untested or family.dispersion not in ("auto", "pearson") or design.n * design.p**2 <= CHEAP_FULL_MODEL
    )


def is_saturated(design: Design, most: int | None) -> bool:
    """Whether a candidate can fit perfectly just by its size."""
    return min(design.p, design.p if most is None else most) >= design.n - design.layout.intercept
