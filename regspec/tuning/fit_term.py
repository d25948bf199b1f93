"""An information criterion measures fit by −2 log L, or by what has to stand for it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regspec.arrays import Floats
from regspec.estimators.covariance.design_effect import dependence_effect, design_effect
from regspec.estimators.estimator import Estimator
from regspec.problem.design import Design
from regspec.solvers.likelihood.dispersion import at_edges, choosing_dispersion, is_overdispersed
from regspec.solvers.search.ranking import Scale

# A smaller dispersion is that of a perfect fit.
LEAST_PHI = 1e-100


@dataclass(frozen=True)
class FitTerm:
    """For a candidate's deviance, the term is (scale(deviance) + the constants) / divisor."""

    scale: Scale
    nuisance: int  # the parameters that a criterion counts besides the coefficients
    constant: float = 0.0
    has_family_constant: bool = True  # whether the design's `likelihood_constant` is added too
    is_likelihood: bool = True  # if not, its criteria are called QAIC and QBIC
    most_columns: float = np.inf  # it says nothing of a larger candidate
    divisor: float = 1.0
    rows_to_one: float = 1.0  # how many dependent rows count as one in the price of BIC

    @property
    def divided_scale(self) -> Scale:
        if self.divisor == 1:
            return self.scale
        return Scale(
            lambda deviance: self.scale.of(deviance) / self.divisor,
            lambda value: self.scale.inverse(value * self.divisor),
        )

    def constants(self, design: Design) -> float:
        """Return all of the term that does not depend on the candidate."""
        family_constant = design.likelihood_constant if self.has_family_constant else 0.0
        return (self.constant + family_constant) / self.divisor


def likelihood_term(design: Design, estimator: Estimator) -> FitTerm | None:
    """Return −2 log L itself, or None for a family that has no likelihood."""
    family = design.family
    if own := estimator.likelihood(design):
        return FitTerm(own.scale, own.nuisance, own.constant, has_family_constant=False)
    if not family.has_likelihood:
        return None
    if family.quadratic:
        constant = float(family.profiled(np.ones(()), design.n))
        return FitTerm(Scale.logarithmic(design.n), family.nuisance, constant)
    if family.dispersion == "profiled":
        return FitTerm(Scale.increasing(partial(family.profiled, n=design.n)), family.nuisance)
    if family.dispersion in ("auto", 1):
        return FitTerm(Scale.linear(1.0), family.nuisance)
    return None


def dispersed_term(design: Design, estimator: Estimator) -> FitTerm:
    """Return the term that allows for the dispersion. Where that is 1, or profiled, it is −2 log L."""
    family = design.family
    if own := estimator.criterion_scale(design):
        scale = Scale.linear(1 / own.divisor)
        return FitTerm(scale, family.nuisance, has_family_constant=False, is_likelihood=False)
    likelihood = likelihood_term(design, estimator)
    if likelihood and (family.dispersion != "auto" or estimator.likelihood(design)):
        return likelihood
    full = choosing_dispersion(design)
    if likelihood and not full.estimated:
        return likelihood
    if full.df:
        nuisance = max(family.nuisance, 1) if full.estimated else family.nuisance
        scale = Scale.linear(1 / max(full.phi, LEAST_PHI))
        return FitTerm(scale, nuisance, has_family_constant=False, is_likelihood=False)
    # With no full model, φ is profiled out of deviance/φ + n log φ, which makes it deviance/n.
    if family.dispersion == "auto":
        scale = Scale.increasing(partial(_profiled_above_one, design.n))
        return FitTerm(scale, family.nuisance, is_likelihood=False)
    # Zeros cost no columns to fit exactly, so only the other rows count.
    inner = design.n - design.total(lambda rows: float(at_edges(rows).sum()))
    n = inner if inner > 0 else design.n
    return FitTerm(
        Scale.logarithmic(n),
        family.nuisance,
        constant=n * (1 - np.log(n)),
        has_family_constant=False,
        is_likelihood=False,
        most_columns=n / 2,
    )


def sampled_term(design: Design, estimator: Estimator) -> FitTerm:
    """Return `dispersed_term`, divided by the design effect of the sampling or of overdispersion."""
    term = dispersed_term(design, estimator)
    if design.sampling.se == "classical":
        return term
    if not design.sampling.independent:
        effect = design.once(dependence_effect, estimator)
        return replace(term, divisor=effect, rows_to_one=effect, is_likelihood=False)
    tested = design.family.dispersion == "auto" and not term.is_likelihood
    if design.sampling.weighted or (tested and is_overdispersed(design, choosing_dispersion(design))):
        return replace(term, divisor=design.once(design_effect, estimator), is_likelihood=False)
    if dispersion := estimator.overdispersion(design):
        divisor = max(dispersion, design.once(dependence_effect, estimator))
        return replace(term, divisor=divisor, is_likelihood=False)
    return term


def _profiled_above_one(n: float, deviance: Floats) -> Floats:
    phi = np.maximum(deviance / n, 1)
    return deviance / phi + n * np.log(phi)
