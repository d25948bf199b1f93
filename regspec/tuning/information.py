"""An information criterion scores a candidate by its deviance and its degrees of freedom, df."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from regspec.arrays import Floats
from regspec.errors import DataError
from regspec.estimators.estimator import Estimator
from regspec.estimators.maximum_likelihood import MaximumLikelihood
from regspec.problem.design import Design
from regspec.solvers.likelihood.dispersion import full_dispersion
from regspec.solvers.search.ranking import Ranking, Scale
from regspec.tuning.fit_term import FitTerm, likelihood_term, sampled_term

# Cross-products cannot tell a smaller share of the total sum of squares from a perfect fit.
PERFECT_FIT = 1e-13
# Below so many rows, the price of BIC would fall under that of AIC.
LEAST_EFFECTIVE_ROWS = 8
# A full model of up to this many multiplications a step is fitted even for the sake of a table's column.
CHEAP_FULL_MODEL = 2e7


@dataclass(frozen=True)
class Information:
    """This is an information criterion, by the name that the language gives it."""

    name: str
    full_sigma: bool = False  # the error variance is the full model's
    gamma: float = 1.0  # of EBIC
    price: float = 0.0  # of a column, in L0
    estimator: Estimator = field(default_factory=MaximumLikelihood)  # whose deviances it scores
    fit_term: Callable[[Design, Estimator], FitTerm] = sampled_term

    @property
    def maximised(self) -> bool:
        return self.name == "adjR2"

    def ranking(self, design: Design) -> Ranking:
        """Return the criterion in the form that searches use, which orders candidates as `scores` does."""
        if self.full_sigma and np.isnan(error_variance(design)):
            raise DataError(
                f"{self.name} needs the full model's error variance, and it fits perfectly. Use cv."
            )
        scale, penalty = self._parts(design, np.arange(design.p + 1.0))
        return Ranking(scale, penalty, perfect_fit(design))

    def scores(self, design: Design, deviance: Floats, df: Floats) -> Floats:
        """Return each candidate's criterion, on its usual scale."""
        if self.name not in ("L0", "GCV", "adjR2") and not self.full_sigma:
            return self.of_term(design, self.fit_term(design, self.estimator), deviance, df)
        scale, penalty = self._parts(design, df)
        value = scale.of(np.maximum(deviance, perfect_fit(design))) + penalty
        if self.name == "GCV":
            return np.exp(value)
        if self.name == "adjR2":
            return 1 - np.exp(value)
        return value

    def of_term(self, design: Design, term: FitTerm, deviance: Floats, df: Floats) -> Floats:
        """Return AIC or one of its relatives, for this measure of fit."""
        fit = term.divided_scale.of(np.maximum(deviance, perfect_fit(design)))
        return fit + self._penalty(design, term, df) + term.constants(design)

    def _parts(self, design: Design, df: Floats) -> tuple[Scale, Floats]:
        """Return how the deviance enters, and what df columns add. GCV and adjR2 are on a log scale."""
        if self.name == "L0":
            return Scale.linear(1 / design.n), self.price * df
        term = self.fit_term(design, self.estimator)
        n = design.sample_size
        # A useless column gains as many times more as the design effect, so it counts as so many columns.
        effective = term.divisor * (df + absorbed_columns(design))
        if self.full_sigma:
            return Scale.linear(1 / n), self._per_parameter(n) * effective * error_variance(design) / n
        if self.name not in ("GCV", "adjR2"):
            return term.divided_scale, self._penalty(design, term, df)
        residual_df = np.maximum(n - effective - min(design.null_size, 1), 0)
        with np.errstate(divide="ignore"):
            if self.name == "GCV":
                return Scale.logarithmic(1), np.log(n) - 2 * np.log(residual_df)
            variance = max(total_squares(design), 1e-300) / (n - min(design.null_size, 1))
            return Scale.logarithmic(1), -np.log(variance * residual_df)

    def _per_parameter(self, n: float) -> float:
        return np.log(n) if self.name in ("BIC", "EBIC") else 2.0

    def _penalty(self, design: Design, term: FitTerm, df: Floats) -> Floats:
        """Return what AIC or one of its relatives adds for df columns. It is infinite for too many."""
        n = design.sample_size
        k = _coefficient_count(design, df) + term.nuisance
        penalty = self._per_parameter(max(n / term.rows_to_one, min(n, LEAST_EFFECTIVE_ROWS))) * k
        if self.name == "AICc":
            with np.errstate(divide="ignore", invalid="ignore"):
                penalty += np.where(k < n - 1, 2 * k * (k + 1) / (n - k - 1), np.inf)
        if self.name == "EBIC":
            penalty += np.where(df <= n / 2, 2 * self.gamma * df * np.log(max(design.layout.size, 1)), np.inf)
        return np.where(df <= term.most_columns, penalty, np.inf)


def _coefficient_count(design: Design, df: Floats) -> Floats:
    predictors = design.family.predictors
    if predictors == 1:
        return df + design.null_size
    # Of several predictors one is the baseline, which has no parameters.
    return df * (predictors - 1) + max(design.intercepts - 1, 0)


def absorbed_columns(design: Design) -> int:
    """Return the number of columns that the absorbed factors would have, beside an intercept."""
    return max(design.absorbed - 1, 0)


def total_squares(design: Design) -> float:
    return float(design.spread[-1] ** 2 * design.weight)


def perfect_fit(design: Design) -> float:
    """Return the deviance below which all fits count as equal, since a logarithm would magnify rounding."""
    if design.family.quadratic:
        return max(PERFECT_FIT * total_squares(design), 1e-300)
    return PERFECT_FIT * design.weight if isinstance(design.family.dispersion, str) else -np.inf


def error_variance(design: Design) -> float:
    """Return the full least-squares model's, or NaN if that leaves no degrees of freedom."""
    full = full_dispersion(design)
    return max(full.phi, perfect_fit(design) / full.df) if full.df else np.nan


def is_saturated(design: Design, most: int | None) -> bool:
    """Say whether a candidate of at most so many columns can fit perfectly just by its size."""
    largest = design.layout.size if most is None else min(design.layout.size, most)
    return largest >= design.n - (design.absorbed or design.layout.intercept)


def likelihood_scores(
    design: Design, estimator: Estimator, deviance: Floats, df: Floats
) -> dict[str, Floats]:
    """Return AIC and BIC of the likelihood itself, which can be compared between fits to the same rows."""
    term = likelihood_term(design, estimator)
    if term is None:
        return {}
    return {name: Information(name).of_term(design, term, deviance, df) for name in ("AIC", "BIC")}


def quasi_scores(design: Design, estimator: Estimator, deviance: Floats, df: Floats) -> dict[str, Floats]:
    """Return QAIC and QBIC if the criteria are scaled. Finding that out may take a fit of the full model."""
    term = sampled_term(design, estimator)
    if term.is_likelihood:
        return {}
    return {f"Q{name}": Information(name).of_term(design, term, deviance, df) for name in ("AIC", "BIC")}


def has_cheap_full_model(design: Design) -> bool:
    return design.n * design.p**2 <= CHEAP_FULL_MODEL
