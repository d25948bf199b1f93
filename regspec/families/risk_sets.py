"""This finds who is at risk at each event, and gives the partial likelihood over those risk sets."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec import limits
from regspec.arrays import Floats, Ints
from regspec.errors import DataError
from regspec.families.compiled_only import CompiledOnly
from regspec.families.loss import CompiledLoss, Derivatives, Observed
from regspec.families.spans import Spans
from regspec.runtime.caching import cached_property

# Counting through this many possible keys takes about as long as one binary search.
KEYS_PER_SEARCH = 10


class Timeline(NamedTuple):
    """This lists the event times of each stratum in turn. Each opens with a time of −∞ that has no event."""

    time: Floats
    stratum: Ints
    entry: Ints  # by row: the first of those times at which it is at risk
    last: Ints  # and the last; before `entry` if there is none

    @staticmethod
    def of(observed: Observed, marked: Floats) -> "Timeline":
        """The times are those of the rows that `marked` is not 0 for."""
        assert observed.follow_up is not None
        start = observed.follow_up.start
        stratum = observed.follow_up.stratum.astype(np.int64, copy=False)
        clock, tick = np.unique(observed.follow_up.stop, return_inverse=True)
        clock = np.append(-np.inf, clock)
        # A key numbers a stratum and a time together, in the order of the timeline.
        origin = stratum * len(clock)
        ends = origin + tick + 1
        openings = np.flatnonzero(np.bincount(stratum)) * len(clock)
        keys = np.sort(np.concatenate([openings, ends[marked != 0]]))
        keys = keys[np.diff(keys, prepend=-1) > 0]  # np.unique would hash them first, which is slower
        began = origin + (np.searchsorted(clock, start, "right") - 1 if np.isfinite(start).any() else 0)
        entry, after = _counts_up_to(keys, np.array([began, ends]))
        return Timeline(clock[keys % len(clock)], keys // len(clock), entry, after - 1)

    def at_end(self, values: Floats) -> Floats:
        """Return for each time the sum of `values` over the rows that it is the last of."""
        return np.bincount(self.last, values, len(self.time)).astype(float)

    def at_risk(self, weights: Floats) -> Floats:
        size = len(self.time) + 1
        entering = np.bincount(self.entry, weights, size)
        leaving = np.bincount(self.last + 1, weights, size)
        return np.cumsum(entering - leaving)[:-1]

    def leaders(self, events: Floats) -> Ints:
        """Return for each time one of the rows whose event is then, or 0 if there is none."""
        died = np.flatnonzero(events)
        leader = np.zeros(len(self.time), int)
        leader[self.last[died]] = died
        return leader

    def sums_until(self, values: Floats) -> Floats:
        """Return for each time the sum of `values`, whose last axis is times, over its stratum so far."""
        return np.concatenate([own.cumsum(axis=-1) for own in self._by_stratum(values)], axis=-1)

    def sums_from(self, values: Floats) -> Floats:
        """Return the same over that time and its stratum's later ones."""
        sums = [own[..., ::-1].cumsum(axis=-1)[..., ::-1] for own in self._by_stratum(values)]
        return np.concatenate(sums, axis=-1)

    def _by_stratum(self, values: Floats) -> list[Floats]:
        return np.split(values, np.flatnonzero(np.diff(self.stratum)) + 1, axis=-1)


def _counts_up_to(keys: Ints, wanted: Ints) -> Ints:
    """Return how many of some distinct, rising keys are at most each wanted one."""
    size = wanted.max(initial=0) + 1
    if size > KEYS_PER_SEARCH * wanted.size:
        return np.searchsorted(keys, wanted, "right")
    return np.cumsum(np.bincount(keys, minlength=size))[wanted]


class Lingering(NamedTuple):
    """These rows stay in their stratum's risk sets after their own times, as after a competing event.

    Each is weighted by its own factor times the time's. The rows of one class share the times' factors.
    """

    rows: Ints
    row_factors: Floats
    time_factors: Floats


@dataclass(frozen=True, eq=False)
class PartialLikelihood(CompiledOnly):
    """The deviance is −2 log partial likelihood. `risk_sums.py` says what a term is."""

    efron: bool

    @cached_property
    def events(self) -> Floats:
        return self.observed.y * self.observed.weights

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline.of(self.observed, self.events)

    @cached_property
    def lingering(self) -> tuple[Lingering, ...]:
        """These are the classes of rows that linger."""
        return ()

    @property
    def lingering_rows(self) -> Ints:
        return np.concatenate([np.zeros(0, int), *(own.rows for own in self.lingering)])

    @cached_property
    def terms(self) -> tuple[Ints, Floats, Floats]:
        """These are each term's time, its weight, and the share of that time's events in its denominator."""
        weight = self.timeline.at_end(self.events)
        counts = self.timeline.at_end(np.where(self.events > 0, self.observed.counts, 0))
        tied = (counts if self.efron else np.sign(counts)).astype(np.int64)
        if tied.sum() > limits.EFRON_EVENTS:
            raise DataError(
                f"Efron's rule takes at most {limits.EFRON_EVENTS:,} events. Write family=cox(ties=breslow)."
            )
        time = np.repeat(np.arange(len(tied)), tied)
        turn = np.arange(len(time)) - (np.cumsum(tied) - tied)[time]
        return time, weight[time] / tied[time], 1 - turn / tied[time]

    @cached_property
    def _spans(self) -> Spans | None:
        """These are the times that each row outlasts, if any row enters late."""
        line = self.timeline
        if not np.isfinite(line.time[line.entry - 1]).any():
            return None
        return Spans.of(line.entry, np.where(self.events > 0, line.last - 1, line.last))

    @property
    def _slots(self) -> int:
        return len(self._spans.times) if self._spans else 0

    @property
    def _room(self) -> int:
        """The sums over risk sets need this many numbers to work in."""
        return 4 * len(self.timeline.time) + self._slots

    @cached_property
    def compiled(self) -> CompiledLoss:
        from regspec.families.compiled import address_of
        from regspec.families.risk_sums import couple_risks, partial_likelihood

        line = self.timeline
        time, weight, kept = self.terms
        rows = len(self.events)
        lingering = self.lingering_rows
        class_starts = np.cumsum([0, *(len(own.rows) for own in self.lingering)])
        factors = [own.row_factors for own in self.lingering] + [own.time_factors for own in self.lingering]
        sizes = [rows, len(line.time), len(time), self._slots, len(lingering), len(self.lingering)]
        buckets = np.where(self.events > 0, 2 * line.last + 1, 2 * line.last)
        ints = np.concatenate([sizes, buckets, 2 * time, lingering, class_starts, *(self._spans or ())])
        by_term = [weight, kept, np.isfinite(line.time), *factors, weight**-0.5]
        floats = np.concatenate([self.observed.weights, self.events, *by_term])
        width = 3 * rows + len(time) + self._room
        address = address_of(partial_likelihood, couple_risks)
        return CompiledLoss(address, floats, ints.astype(np.int64), width, len(time))

    @cached_property
    def least_deviance(self) -> float:
        time, weight, kept = self.terms
        return 2 * float(weight @ np.log(self.timeline.at_end(self.events)[time] * kept))

    @cached_property
    def deviance_of_ties(self) -> float:
        """It is Breslow's least deviance, plus what Efron's rule changes of the deviance at a constant η."""
        time, weight, kept = self.terms
        events = self.timeline.at_end(self.events)[time]
        at_risk = self.timeline.at_risk(self.observed.weights)[time]
        return 2 * float(weight @ np.log(events * (1 - (1 - kept) * events / np.maximum(at_risk, events))))

    def near_overflow(self, eta: Floats) -> bool:
        from regspec.families.risk_sums import LOWEST

        lowest_event = eta[self.events > 0].min(initial=np.inf)
        return bool(lowest_event - eta[self.observed.weights > 0].max() < 0.8 * LOWEST)

    def margins(self) -> tuple[Ints, Ints]:
        """Pair each event with the rows at risk of it, but for pairs that follow through the next event."""
        line = self.timeline
        died = np.flatnonzero(self.events)
        leader = line.leaders(self.events)
        rows = np.flatnonzero((self.observed.weights > 0) & (line.last >= line.entry))
        real = np.isfinite(line.time)
        linked = np.flatnonzero(real[1:] & (line.entry[leader[1:]] < np.arange(1, len(leader))))
        breaks = np.setdiff1d(np.flatnonzero(real), linked)
        low, high = (np.searchsorted(breaks, ends[rows]) for ends in (line.entry, line.last))
        spanned = breaks[np.arange((high - low).sum()) + np.repeat(high - np.cumsum(high - low), high - low)]
        # A row that lingers is at risk of its stratum's last event.
        lingering = self.lingering_rows
        final = np.searchsorted(line.stratum, line.stratum[line.last[lingering]], "right") - 1
        lingering = lingering[real[final]]
        final = final[real[final]]
        first = np.concatenate(
            [leader[line.last[rows]], died, leader[linked], leader[spanned], leader[final]]
        )
        second = np.concatenate(
            [rows, leader[line.last[died]], leader[linked + 1], np.repeat(rows, high - low), lingering]
        )
        return first[first != second], second[first != second]

    def risks_and_hazards(self, at: Derivatives) -> tuple[Floats, Floats]:
        """Return each row's weight × exp(η − the largest η), and each term's weight over its denominator."""
        rows = len(self.events)
        return at.state[rows : 2 * rows], at.state[2 * rows :][: self.compiled.rank]

    def risk_set_means(self, at: Derivatives, x: Floats) -> Floats:
        """Return the mean of each column over each term's risk set, as columns by terms."""
        return self.coupled(at, x) / np.sqrt(self.terms[1])

    def event_means(self, means: Floats) -> Floats:
        """Return for each row the average of those means over the terms of its last time."""
        time = self.terms[0]
        size = len(self.timeline.time)
        sums = np.array([np.bincount(time, column, size) for column in means]).reshape(len(means), size)
        return (sums / np.bincount(time, minlength=size).clip(1))[:, self.timeline.last]

    def expected(self, at: Derivatives, values: Floats) -> Floats:
        """Return each row's sum over terms of a value times its expected events, for each set of `values`."""
        from regspec.families.risk_sums import scatter_each

        risks, hazards = self.risks_and_hazards(at)
        loss = self.compiled
        sums = np.empty((len(values), len(risks)))
        room = np.empty(self._room)
        scatter_each(loss.floats, loss.ints, np.ascontiguousarray(values * hazards), sums, room)
        return sums * risks

    def borrowed_scores(self, at: Derivatives, x: Floats) -> Floats:
        """Taking these from x × residual leaves the score residuals of Lin and Wei (1989)."""
        means = self.risk_set_means(at, x)
        return self.events * self.event_means(means) - self.expected(at, means)
