"""This is the weighted partial likelihood of Fine and Gray (1999).

A row that had a competing event at time T stays in the risk set of each later time t, with the weight
G(t−)/G(T−), where G is the chance of not yet being censored. That is a factor of the row's times a factor of
the time's, so one running sum gives every risk set, and no row is copied (Kawaguchi and others, 2021).
Where censoring depends on the predictors, the rows come in classes, each with its own G and its own sum.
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
    censoring_class: Ints  # rows of one class are taken to be censored alike


def competing_follow_up(observed: Observed) -> CompetingFollowUp:
    assert isinstance(observed.follow_up, CompetingFollowUp)
    return observed.follow_up


def competing_rows(observed: Observed) -> Bools:
    return competing_follow_up(observed).competing


def censoring_strata(observed: Observed) -> Ints:
    """Return a number for each row, which is the same in strata that share an estimate of G."""
    stratum = competing_follow_up(observed).stratum
    sizes = np.bincount(stratum, np.where(observed.weights > 0, observed.counts, 0))
    return np.where(sizes[stratum] > MOST_IN_POOLED_STRATUM, stratum + 1, 0)


@dataclass(frozen=True, eq=False)
class Censoring:
    """This is the Kaplan–Meier estimate of G in one class, in which being censored is the event."""

    line: Timeline  # it has every time at which a row ends, and its strata are those that share an estimate
    weights: Floats  # by row, and 0 outside the class
    lost: Bools  # by row: whether it was censored
    spared: Bools  # by row: whether its event came before any censoring at the same time
    at_risk: Floats  # by time
    hazard: Floats  # by time

    @staticmethod
    def by_class(observed: Observed, events_first: bool) -> list["Censoring"]:
        """Return the estimate of each class in which some row has a competing event."""
        follow_up = competing_follow_up(observed)
        grouped = observed._replace(follow_up=replace(follow_up, stratum=censoring_strata(observed)))
        line = Timeline.of(grouped, np.ones(len(observed.y)))
        lost = (observed.y == 0) & ~follow_up.competing
        spared = ~lost & events_first
        estimates = []
        for number in np.unique(follow_up.censoring_class[follow_up.competing]):
            weights = np.where(follow_up.censoring_class == number, observed.weights, 0.0)
            ending = line.at_end(weights)
            at_risk = line.sums_from(ending) - ending + line.at_end(weights * ~spared)
            at_risk[at_risk == 0] = np.inf  # only rows of weight 0 are left
            hazard = np.minimum(line.at_end(weights * lost) / at_risk, 1)
            estimates.append(Censoring(line, weights, lost, spared, at_risk, hazard))
        return estimates

    def chances(self) -> Floats:
        """Return the class's G(T−) at each row's own time T, whatever the row's class."""
        logs = np.log(np.maximum(1 - self.hazard, np.finfo(float).tiny))
        return np.exp(self.line.sums_until(logs)[self.line.last - 1])

    def influences(self, effects: Floats) -> Floats:
        """Return each row's part in a statistic that changes by `effects` for a unit of each time's hazard.

        It is the integral of the effect against the row's censoring martingale, over the number at risk.
        """
        per_row_at_risk = effects / self.at_risk
        own = per_row_at_risk[:, self.line.last] * self.lost
        last_at_risk = np.where(self.spared, self.line.last - 1, self.line.last)
        return self.weights * (own - self.line.sums_until(per_row_at_risk * self.hazard)[:, last_at_risk])


@dataclass(frozen=True, eq=False)
class SubdistributionLikelihood(PartialLikelihood):
    """Under Efron's rule an event comes before a censoring at the same time, as it does in the risk sets.
    Under Breslow's it is at risk of that censoring, as in R's crr."""

    @cached_property
    def _censoring(self) -> list[Censoring]:
        return Censoring.by_class(self.observed, events_first=self.efron)

    @cached_property
    def _event_rows(self) -> Ints:
        """Each time of the timeline has here a row whose event is then. An opening time has any row."""
        return self.timeline.leaders(self.events)

    @cached_property
    def lingering(self) -> tuple[Lingering, ...]:
        classes = []
        for censoring in self._censoring:
            rows = np.flatnonzero(competing_rows(self.observed) & (censoring.weights > 0))
            chances = censoring.chances()
            classes.append(Lingering(rows, 1 / chances[rows], chances[self._event_rows]))
        return tuple(classes)

    def borrowed_scores(self, at: Derivatives, x: Floats) -> Floats:
        """What is left of x × residual is Fine and Gray's η + ψ, where ψ allows for the estimate of G."""
        scores = super().borrowed_scores(at, x)
        means = self.risk_set_means(at, x)
        for censoring, lingering in zip(self._censoring, self.lingering, strict=True):
            effects = self._effects_of_censoring(at, x, means, lingering, censoring.line)
            scores -= censoring.influences(effects)
        return scores

    def _effects_of_censoring(
        self, at: Derivatives, x: Floats, means: Floats, lingering: Lingering, clock: Timeline
    ) -> Floats:
        """Return Fine and Gray's q(u): how the score changes with the hazard of censoring at each time u.

        That hazard lowers the weight of a competing event at T in the risk set of t wherever T ≤ u < t. So q
        is a sum over those pairs of (x − the risk set's mean) × expected events. Each pair is added at T and
        taken off at t.
        """
        rows, row_factors, time_factors = lingering
        line = self.timeline
        time = self.terms[0]
        risks, hazards = self.risks_and_hazards(at)
        risks = risks[rows] * row_factors
        steps = np.bincount(time, hazards, len(line.time)) * time_factors
        mean_steps = _sums_at(time, means * hazards, len(line.time)) * time_factors

        later_steps = line.sums_from(steps) - steps
        later_means = line.sums_from(mean_steps) - mean_steps
        ends = line.last[rows]
        added = risks * (x[:, rows] * later_steps[ends] - later_means[:, ends])

        ended = _sums_at(ends, np.vstack([risks, risks * x[:, rows]]), len(line.time))
        earlier = line.sums_until(ended) - ended
        taken_off = steps * earlier[1:] - mean_steps * earlier[0]

        changes = _sums_at(clock.last[rows], added, len(clock.time))
        changes -= _sums_at(clock.last[self._event_rows], taken_off, len(clock.time))
        return clock.sums_until(changes)


def _sums_at(places: Ints, values: Floats, size: int) -> Floats:
    """Return, for each row of `values`, its sum at each of `size` places."""
    return np.array([np.bincount(places, row, size) for row in values], float).reshape(len(values), size)
