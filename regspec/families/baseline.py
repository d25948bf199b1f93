"""A baseline hazard, which turns a relative hazard into a chance of surviving."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Baseline:
    """For η = 0. Each field has an entry for each stratum."""

    times: list[Floats]  # of the events, rising
    log_hazards: list[Floats]  # the log of the cumulative hazard at those times
    ends: Floats  # the last time at which anyone was followed

    def log_hazard(self, times: Floats, strata: Ints, beyond: bool = False) -> Floats:
        """Rows by times. Past a stratum's follow-up it is missing or, with `beyond`, stays level."""
        steps = [
            np.append(-np.inf, values)[np.searchsorted(known, times, "right")]
            for known, values in zip(self.times, self.log_hazards, strict=True)
        ]
        table = np.array(steps) if beyond else np.where(times > self.ends[:, None], np.nan, steps)
        # A resample may lack the last strata altogether.
        return np.vstack([table, np.full(len(times), -np.inf if beyond else np.nan)])[
            strata.clip(0, len(table))
        ]

    def survival(self, eta: Floats, times: Floats, strata: Ints) -> Floats:
        """Rows by times."""
        return np.exp(-np.exp(np.minimum(eta[:, None] + self.log_hazard(times, strata), 700)))
