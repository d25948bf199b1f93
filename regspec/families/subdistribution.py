"""The weighted partial likelihood of Fine and Gray (1999).

A row that had a competing event at time T stays in the risk set of each later time t, with the weight
G(t−)/G(T−), where G is the chance of not yet being censored. That is a factor of the row's times a factor of
the time's, so one running sum gives every risk set, and no row is copied (Kawaguchi and others, 2021).
"""

from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.families.follow_up import FollowUp
from regspec.families.loss import Derivatives, Observed
from regspec.families.risk_sets import Lingering, PartialLikelihood, Timeline
from regspec.runtime.caching import cached_property

# A stratum of more observations than this estimates its own censoring. Smaller ones share an estimate, since
# a row is seldom seen to be censored between two events of a matched set (Zhou and others, 2011).
MOST_IN_POOLED_STRATUM = 20


@dataclass(frozen=True, eq=False)
class CompetingFollowUp(FollowUp):
    competing: Bools  # whether it ended in an event other than the one of interest


def competing_rows(observed: Observed) -> Bools:
    assert isinstance(observed.follow_up, CompetingFollowUp)
    return observed.follow_up.competing


@dataclass(frozen=True, eq=False)
class Censoring:
    """The Kaplan–Meier estimate of G, in which being censored is the event."""

    line: Timeline  # it has every time at which a row ends, and its strata are those that share an estimate
    lost: Floats  # by row: its weight if it was censored, and otherwise 0
    at_risk: Floats  # by time
    hazard: Floats  # by time

    @staticmethod
    def of(observed: Observed) -> "Censoring":
        follow_up = observed.follow_up
        assert follow_up is not None
        sizes = np.bincount(follow_up.stratum, np.where(observed.weights > 0, observed.counts, 0))
        group = np.where(sizes[follow_up.stratum] > MOST_IN_POOLED_STRATUM, follow_up.stratum + 1, 0)
        grouped = observed._replace(follow_up=replace(follow_up, stratum=group))
        line = Timeline.of(grouped, np.ones(len(group)))
        lost = np.where((observed.y == 0) & ~competing_rows(observed), observed.weights, 0.0)
        at_risk = line.sums_from(line.at_end(observed.weights))
        at_risk[at_risk == 0] = np.inf  # only rows of weight 0 are left
        return Censoring(line, lost, at_risk, line.at_end(lost) / at_risk)

    def chances(self) -> Floats:
        """Return G(T−) at each row's own time T."""
        # Where everyone left is censored, no later row has any weight, and its chance is never used.
        logs = np.log1p(-np.where(self.hazard < 1, self.hazard, 0.0))
        return np.exp(self.line.sums_until(logs)[self.line.last - 1])

    def influences(self, effects: Floats) -> Floats:
        """Return each row's part in a statistic that changes by `effects` for a unit of each time's hazard.

        It is the integral of the effect against the row's censoring martingale, over the number at risk.
        """
        per_row_at_risk = effects / self.at_risk
        own = per_row_at_risk[:, self.line.last] * (self.lost > 0)
        return own - self.line.sums_until(per_row_at_risk * self.hazard)[:, self.line.last]


@dataclass(frozen=True, eq=False)
class SubdistributionLikelihood(PartialLikelihood):
    """Tied events go by Breslow's rule, and an event is at risk of a censoring at its own time."""

    @cached_property
    def _censoring(self) -> Censoring:
        return Censoring.of(self.observed)

    @cached_property
    def _event_rows(self) -> Ints:
        """For each time of the timeline, a row that has its event then. Opening times have any row."""
        return self.timeline.leaders(self.events)

    @cached_property
    def lingering(self) -> Lingering:
        rows = np.flatnonzero(competing_rows(self.observed) & (self.observed.weights > 0))
        chances = self._censoring.chances()
        return Lingering(rows, 1 / chances[rows], chances[self._event_rows])

    def borrowed_scores(self, at: Derivatives, x: Floats) -> Floats:
        """What is left of x × residual is Fine and Gray's η + ψ, where ψ allows for the estimate of G."""
        effects = self._effects_of_censoring(at, x)
        return super().borrowed_scores(at, x) - self.observed.weights * self._censoring.influences(effects)

    def _effects_of_censoring(self, at: Derivatives, x: Floats) -> Floats:
        """Return Fine and Gray's q(u): how the score changes with the hazard of censoring at each time u.

        That hazard lowers the weight of a competing event at T in the risk set of t wherever T ≤ u < t. So q
        is a sum over those pairs of (x − the risk set's mean) × expected events. Each pair is added at T and
        taken off at t.
        """
        rows, row_factors, time_factors = self.lingering
        line = self.timeline
        time = self.terms[0]
        risks, hazards = self.risks_and_hazards(at)
        risks = risks[rows] * row_factors
        means = np.zeros((len(x), len(line.time)))
        means[:, time] = self.risk_set_means(at, x)
        steps = np.bincount(time, hazards, len(line.time)) * time_factors

        later_steps = line.sums_from(steps) - steps
        later_means = line.sums_from(means * steps) - means * steps
        ends = line.last[rows]
        added = risks * (x[:, rows] * later_steps[ends] - later_means[:, ends])

        ended = _sums_at(ends, np.vstack([risks, risks * x[:, rows]]), len(line.time))
        earlier = line.sums_until(ended) - ended
        taken_off = (steps * (earlier[1:] - means * earlier[0]))[:, time]

        clock = self._censoring.line
        changes = _sums_at(clock.last[rows], added, len(clock.time))
        changes -= _sums_at(clock.last[self._event_rows[time]], taken_off, len(clock.time))
        return clock.sums_until(changes)


def _sums_at(places: Ints, values: Floats, size: int) -> Floats:
    """Return, for each row of `values`, its sum at each of `size` places."""
    return np.array([np.bincount(places, row, size) for row in values], float).reshape(len(values), size)
