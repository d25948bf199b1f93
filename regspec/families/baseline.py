"""A baseline hazard turns a relative hazard into a chance of surviving."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from regspec.arrays import Floats, Ints
from regspec.families.follow_up import time_tolerance
from regspec.runtime.caching import cached_property


@dataclass(frozen=True, eq=False)
class Baseline:
    """This is the hazard of a row whose η is 0. Each field has an entry for each stratum."""

    times: list[Floats]  # of the events, rising
    log_hazards: list[Floats]  # the log of the cumulative hazard at those times
    ends: Floats  # the last time at which anyone was followed

    @cached_property
    def tolerance(self) -> float:
        """Times that differ by no more than this are the same."""
        return time_tolerance(self.ends)

    @cached_property
    def _sizes(self) -> Ints:
        return np.array([len(own) for own in self.times])

    @cached_property
    def _starts(self) -> Ints:
        """Each stratum's events begin here among those of all the strata in turn."""
        return np.cumsum(self._sizes) - self._sizes

    @cached_property
    def _events(self) -> NDArray[np.complex128]:
        return _in_strata(np.repeat(np.arange(len(self.times)), self._sizes), np.concatenate(self.times))

    @cached_property
    def _steps(self) -> Floats:
        """These are the log hazards of all the strata in turn, after a −∞ for the time before any event."""
        return np.concatenate([[-np.inf], *self.log_hazards])

    def events_by(self, times: Floats) -> Ints:
        """Return how many of each stratum's event times have come by each of these, as strata by times."""
        asked = _in_strata(np.arange(len(self.times))[:, None], times + self.tolerance)
        return np.searchsorted(self._events, asked, "right") - self._starts[:, None]

    def log_hazard(self, times: Floats, strata: Ints, beyond: bool = False) -> Floats:
        """Return rows by times. Past a stratum's follow-up it is missing or, with `beyond`, stays level."""
        passed = self.events_by(times)
        table = self._steps[np.where(passed > 0, self._starts[:, None] + passed, 0)]
        # The table's last row is for strata that a resample lacks altogether.
        table = np.vstack([table, np.full(len(times), -np.inf)])
        if not beyond:
            table[times > np.append(self.ends, -np.inf)[:, None] + self.tolerance] = np.nan
        return table[strata.clip(0, len(self.times))]

    def survival(self, eta: Floats, times: Floats, strata: Ints) -> Floats:
        """Return rows by times."""
        return np.exp(-np.exp(np.minimum(eta[:, None] + self.log_hazard(times, strata), 700)))


def _in_strata(strata: Ints, times: Floats) -> NDArray[np.complex128]:
    """Return pairs of a stratum and a time as complex numbers, so that one search serves every stratum.

    numpy orders complex numbers by the real part, and then by the imaginary one.
    """
    pairs = np.empty(np.broadcast_shapes(strata.shape, times.shape), complex)
    pairs.real = strata
    pairs.imag = times
    return pairs
