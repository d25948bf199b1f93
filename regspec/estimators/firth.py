"""Firth's correction gives logistic regression finite estimates, with less bias than maximum likelihood's."""

from dataclasses import dataclass

from regspec.arrays import Floats, Ints
from regspec.estimators.fitted import Fitted, ProfileLikelihood, ProfileLimits
from regspec.estimators.maximum_likelihood import MaximumLikelihood
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.solvers.likelihood.firth import fit_firth
from regspec.solvers.likelihood.profile import RISE_FOR_95, penalised_ratio, profile_limits
from regspec.solvers.path import Solution


@dataclass(frozen=True)
class Firth(MaximumLikelihood):
    """Its searches are those of maximum likelihood, since Firth's penalty differs from one set of columns
    to the next and so cannot rank them. The model that is chosen is then corrected."""

    @property
    def finite_under_separation(self) -> bool:
        return True

    @property
    def searches_own_fits(self) -> bool:
        return False

    def fit(self, design: Design, columns: Ints, start: Solution | None = None) -> Solution:
        # The start is not used: it may be a maximum-likelihood fit that has run off towards infinity.
        return fit_firth(design, columns)

    def fitted(self, design: Design, solution: Solution) -> Fitted:
        model = solution.coefficients
        return Fitted.of(design, model, known_dispersion=1.0, profile=_PenalisedProfile(design, model))


@dataclass(frozen=True, eq=False)
class _PenalisedProfile(ProfileLikelihood):
    design: Design
    model: Coefficients

    def limits(self, contrasts: Floats, rise: float | None = None) -> ProfileLimits:
        return ProfileLimits(*profile_limits(self.design, self.model, contrasts, rise or RISE_FOR_95))

    def statistic(self, contrasts: Floats) -> float:
        return penalised_ratio(self.design, self.model, contrasts)
