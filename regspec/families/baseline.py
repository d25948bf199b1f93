"""A baseline hazard, which turns a relative hazard into a chance of surviving."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.follow_up import time_tolerance
from regspec.runtime.caching import cached_property


@dataclass(frozen=True, eq=False)
class Baseline:
    """The hazard of a row whose η is 0. Each field has an entry for each stratum."""

    times: list[Floats]  # of the events, rising
    log_hazards: list[Floats]  # the log of the cumulative hazard at those times
    ends: Floats  # the last time at which anyone was followed

    @cached_property
    def _tolerance(self) -> float:
        return time_tolerance(self.ends)

    def events_by(self, times: Floats | float, stratum: int) -> Ints:
        """Return how many of a stratum's event times have come by each of these times."""
        return np.asarray(np.searchsorted(self.times[stratum], times + self._tolerance, "right"))

    def log_hazard(self, times: Floats, strata: Ints, beyond: bool = False) -> Floats:
        """Return rows by times. Past a stratum's follow-up it is missing or, with `beyond`, stays level."""
        # The table's last row is for strata that a resample lacks altogether.
        table = np.full((len(self.times) + 1, len(times)), -np.inf)
        for stratum, log_hazards in enumerate(self.log_hazards):
            table[stratum] = np.append(-np.inf, log_hazards)[self.events_by(times, stratum)]
        if not beyond:
            table[times > np.append(self.ends, -np.inf)[:, None] + self._tolerance] = np.nan
        return table[strata.clip(0, len(self.times))]

    def survival(self, eta: Floats, times: Floats, strata: Ints) -> Floats:
        """Return rows by times."""
        return np.exp(-np.exp(np.minimum(eta[:, None] + self.log_hazard(times, strata), 700)))
