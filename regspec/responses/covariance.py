"""The limits of predictions need the errors of a model's coefficients, and of what it learnt besides."""

from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Floats, Ints, evenly_spaced_ranks

# A saved model holds a risk set's means at one in this many event times, and at no more times than this.
TIMES_TO_A_MEAN = 10
MOST_MEANS = 50


@dataclass(frozen=True, eq=False)
class LevelErrors:
    """These are the errors that a model with absorbed factors would have with a column for each level.

    Its coefficients are an intercept, the slopes of a `Covariance`'s columns, and those of `levels`. Levels
    are numbered through all the factors.
    """

    known: Bools  # by level: whether its effect was estimated
    levels: Ints  # those that have a column, which is all but each factor's baseline
    positions: Ints  # of the coefficients that are not aliased, which the other fields are for
    estimates: Floats
    df: Floats
    matrix: Floats
    unsupported: Floats | None
    fewest_rows: int  # in any level


@dataclass(frozen=True, eq=False)
class Covariance:
    """The matrix is of the rows of the table, for columns as (x − centre) / unit, which keeps its digits."""

    matrix: Floats
    columns: Ints  # rising
    centre: Floats
    unit: Floats
    # For each stratum of a baseline hazard, at each event time: the variance of its logarithm at given
    # slopes, and the mean of those columns over the risk sets so far, weighted by the hazard.
    hazard_variances: tuple[Floats, ...] = ()
    risk_means: tuple[Floats, ...] = ()  # they may be at fewer times, evenly spaced in rank from the first
    # The variance of the smearing, and its covariance with a prediction.
    smearing_errors: tuple[float, float] = (0.0, 0.0)
    # The part of `matrix` that rests on one cluster or time, if any does. What depends on it has no limits.
    unsupported: Floats | None = None
    levels: LevelErrors | None = None  # under absorb=, if there are few enough

    def thinned(self) -> "Covariance":
        """Keep few risk sets' means. Successive sets differ by one person, whose values they would reveal."""

        def some(means: Floats) -> Floats:
            count = min(len(means) // TIMES_TO_A_MEAN + 1, MOST_MEANS)
            if count == 1:
                return means[:0]
            return means[evenly_spaced_ranks(len(means), count)]

        return replace(self, risk_means=tuple(map(some, self.risk_means)))

    def risk_mean(self, stratum: int, log_hazards: Floats, time: int) -> Floats:
        """Return the mean at a stratum's event time of this rank. It is missing if none was kept."""
        means = self.risk_means[stratum]
        if not len(means):
            return np.full(len(self.columns), np.nan)
        # The means change smoothly with the log cumulative hazard, and unevenly with time.
        known = log_hazards[evenly_spaced_ranks(len(log_hazards), len(means))]
        place, share = divmod(np.interp(log_hazards[time], known, np.arange(len(known))), 1)
        before = means[int(place)]
        return before + share * (means[int(place) + 1] - before) if share else before
