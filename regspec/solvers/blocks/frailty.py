"""This integrates over a lone random intercept in Cox's model, with the baseline hazard profiled out.

The partial likelihood does not factor over groups, but the full likelihood does, with a step of the baseline
at each event (Klein, 1992). A group with D events, and A expected at an effect of 0, contributes the integral

exp ψ = E exp(D b − A exp b), over its effect b = θu.

The best baseline is Breslow's for η + o, where exp o = M is the group's posterior mean of exp b. So o is what
this reports as a group's effect. The profile deviance is then the least, over every group's A, of

the partial likelihood's deviance at η + o, + 2 Σ (D o − A M − ψ).

That is a penalised partial likelihood. Near its minimum each o has a normal prior of its own variance, so the
steps and the information are those of a linear mixed model. At θ = 0 it is Cox's deviance.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import wrightomega

from regspec.arrays import Floats
from regspec.newton import Objective, Point, Step, minimise
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import checkpoint
from regspec.solvers.blocks.gauss_hermite import GaussHermite, integrals_and_posterior
from regspec.solvers.blocks.integrand import Integrand
from regspec.solvers.linalg.conjugate_gradients import shrunk_by_iteration

# The integrals take no pass over the rows, so the search starts with many nodes.
LEAST_REFINEMENT = 5
# These stand for 0, as θ and as the expected events of a group that was never at risk.
LEAST_THETA = 1e-6
LEAST_EXPECTED = 1e-100
# No step multiplies a group's A by less than this.
LEAST_FACTOR = 0.1


class Frailties(GaussHermite):
    def __init__(self, integrand: Integrand, effects: Floats, refinement: int) -> None:
        super().__init__(integrand, effects)
        self.refinement = max(refinement, LEAST_REFINEMENT)
        self.structure = integrand.effects.structure
        observed = integrand.loss.observed
        self.events = self.structure.transposed(observed.y * observed.weights)
        self._residual: Floats = np.zeros(0)

    def at(self, parameters: Floats) -> Point:
        checkpoint()
        integrand = self.integrand
        structure = self.structure
        theta = float(np.copysign(max(abs(parameters[-1]), LEAST_THETA), parameters[-1]))
        search = _BaselineSearch(
            self,
            integrand.offset + parameters[:-1] @ integrand.x,
            theta,
            tolerance=1e-9,
            change_tolerance=1e-5,
            negligible=1e-2,
        )
        guess = self.guess(parameters)
        expected = structure.transposed(
            integrand.loss.derivatives(search.fixed + structure.times(guess)).curvature
        )
        minimum = minimise(search, np.log(np.maximum(expected, LEAST_EXPECTED)) - guess)
        if not minimum.converged:
            return self.failure(parameters)
        found = _Profile(search, minimum.theta)

        # θ moves each o at a fixed number of expected events, much as a slope moves η.
        in_theta = found.u * (self.events - found.exposure * found.frailty)
        mean_score = found.mean(in_theta)
        deviations = in_theta - mean_score
        second = found.mean(deviations**2 - found.u**2 * found.exposure * found.frailty)
        at_fixed_exposure = found.mean((found.u + deviations) * found.frailty) / found.mean_frailty
        shift = at_fixed_exposure / found.slack
        direct = np.vstack([integrand.x, structure.times(shift)])
        weighted = integrand.loss.times_hessian(found.at, direct)
        tangents = -found.variances * found.shrunk(structure.transposed(weighted), 1e-12)
        information = weighted @ (direct + structure.times(tangents)).T
        information[-1, -1] -= (second + found.expected * at_fixed_exposure * shift).sum()
        tangents[-1] += shift

        self.remember(parameters, found.effects, tangents)
        self._residual = found.at.residual
        score = np.append(integrand.x @ found.at.residual, mean_score.sum())
        return Point(parameters, found.value, score, (information + information.T) / 2)

    def residuals(self, parameters: Floats) -> Floats:
        self.at(parameters)
        return self._residual


class _Profile:
    """This is the penalised partial likelihood at given values of log A. Its arrays are nodes by groups."""

    def __init__(self, search: "_BaselineSearch", log_exposure: Floats) -> None:
        self.owner = owner = search.owner
        theta = search.theta
        events = owner.events
        self.exposure = np.exp(log_exposure)  # A
        # The mode is θ²D − ω, where ω exp ω = θ²A exp(θ²D).
        omega = wrightomega(log_exposure + np.log(theta**2) + theta**2 * events)
        self.u, log_weights = owner.nodes(theta * events - omega / theta, 1 / np.sqrt(1 + omega))
        self.frailty = np.exp(np.minimum(theta * self.u, 300))
        log_terms = log_weights + theta * events * self.u - self.exposure * self.frailty
        log_integrals, self.posterior = integrals_and_posterior(log_terms)

        self.mean_frailty = self.mean(self.frailty)  # M
        self.effects = np.log(self.mean_frailty)  # o
        self.expected = self.exposure * self.mean_frailty
        # As log A rises, o falls at this rate.
        self.rate = self.exposure * self.mean((self.frailty - self.mean_frailty) ** 2) / self.mean_frailty
        self.slack = np.maximum(1 - self.rate, 1e-12)
        self.variances = self.rate / (self.slack * self.expected)

        self.at = owner.integrand.loss.derivatives(search.fixed + owner.structure.times(self.effects))
        self.fitted = owner.structure.transposed(self.at.curvature)
        self.value = self.at.deviance + 2 * float(
            (events * self.effects - self.expected - log_integrals).sum()
        )

    def mean(self, values: Floats) -> Floats:
        return np.einsum("kg,kg->g", self.posterior, values)

    def shrunk(self, sums: Floats, reduction: float) -> Floats:
        """Return (I + Z′WZ G)⁻¹ times each vector, where G has the `variances`."""
        structure = self.owner.structure
        loss = self.owner.integrand.loss
        return shrunk_by_iteration(
            sums,
            lambda effects: structure.transposed(loss.times_hessian(self.at, structure.times(effects))),
            lambda duals: self.variances * duals,
            lambda duals: duals / (1 + self.variances * self.fitted),
            reduction,
        )

    @cached_property
    def step(self) -> Floats:
        """This is Newton's step in A, as a change to its log."""
        relative = self.shrunk(self.fitted - self.expected, 1e-8) / (self.slack * self.expected)
        return np.where(self.fitted > 0, np.log(np.maximum(1 + relative, LEAST_FACTOR)), 0.0)


@dataclass(frozen=True, eq=False)
class _BaselineSearch(Objective):
    """The objective is a function of each group's log A. A point's information is its `_Profile`."""

    owner: Frailties
    fixed: Floats  # the part of η that the effects leave
    theta: float

    def at(self, theta: Floats) -> Point:
        found = _Profile(self, theta)
        return Point(theta, found.value, found.rate * (found.fitted - found.expected), found)

    def step(self, here: Point, damping: float) -> Step:
        return Step(here.information.step / (1 + damping))
