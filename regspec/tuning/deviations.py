"""The standard error of a score on held-out rows comes from each row's influence on the score.

To first order a score's error is the sum of its rows' influences. Sums over independent units are
independent, so the root of their sum of squares estimates the standard error.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.rows import Rows
from regspec.problem.units import Units, strays

# A unit with more leverage than this is all that the score rests on, and gives no error.
MOST_LEVERAGE = 1 - 1e-9


class Influences(NamedTuple):
    """Both arrays are scores by rows."""

    values: Floats
    # Each row's share of the score. Deviations from a mean understate the error of a unit that has pulled
    # that mean towards itself, so each is divided by one less its leverage, as in HC3.
    leverages: Floats


def mean_leverages(design: Rows, units: Units, rows: Ints) -> Floats:
    """Return the leverages of these rows on a mean over them. Those of plain rows are too small to matter."""
    if design.sampling.independent and not (units.grouped or design.sampling.weighted):
        return np.zeros(len(rows))
    return design.weights[rows] / design.weights[rows].sum()


def case_shares(design: Rows, metric: str, rows: Ints) -> Floats:
    """Return the leverages of these rows on a metric of ranks: their shares of the outcome that limits it."""
    cases = design.response.limiting_cases(metric, design.observed.take(rows))
    return cases / cases.sum()


def pair_shares(design: Rows, units: Units) -> Floats:
    """Return how much of each row's influence on a metric of pairs is to count for its unit.

    Both rows of a pair carry its whole influence. Where a stratum lies within a unit, so do all its pairs,
    and summing over the unit would count them twice.
    """
    if design.follow_up is None or not units.grouped:
        return np.ones(len(design.y))
    stratum = design.follow_up.stratum
    spans_units = np.bincount(stratum, strays(stratum, units.codes)) > 0
    return np.where(spans_units[stratum], 1.0, 0.5)


@dataclass(frozen=True, eq=False)
class Deviations:
    """These matrices have a row for each score, whose norm estimates its standard error.

    Each matrix takes other units to be independent, such as rows or folds, and the largest error counts.
    Two models that were scored on the same rows can be subtracted, for the error of their difference.
    """

    estimates: tuple[Floats, ...]

    @property
    def errors(self) -> Floats:
        with np.errstate(over="ignore"):  # a log link can predict a held-out row wildly
            return np.fmax.reduce([np.linalg.norm(estimate, axis=1) for estimate in self.estimates])

    def degrees_of_freedom(self, of_last: float) -> Floats:
        """Return each error's, if all that it has beyond the first estimate rests on so many."""
        first = np.linalg.norm(self.estimates[0], axis=1)
        with np.errstate(all="ignore"):
            return np.nan_to_num(of_last / (1 - (first / self.errors) ** 2) ** 2, nan=np.inf)

    def __sub__(self, other: "Deviations") -> "Deviations":
        pairs = zip(self.estimates, other.estimates, strict=True)
        with np.errstate(invalid="ignore"):
            return Deviations(tuple(own - theirs for own, theirs in pairs))


def deviations_of(influences: Influences, design: Rows, units: Units, folds: Ints) -> Deviations:
    """Sum the influences of the design's rows over its independent units.

    `folds` numbers each row's fold from 0, and is −1 where the row was never held out.
    """
    if units.grouped:
        estimates = [_by_group(influences, units.codes)]
    else:
        # A counted row stands for so many independent observations, which share its influence.
        estimates = [
            _inflated(influences.values / np.sqrt(design.counts), influences.leverages / design.counts)
        ]
    periods = design.sampling.periods
    if periods is not None:
        # Neighbours in time err together, and whole folds drift apart.
        estimates.append(_by_group(influences, _runs(periods, folds >= 0)))
        estimates.append(_by_group(influences, folds + 1))
    return Deviations(tuple(estimates))


def _by_group(influences: Influences, groups: Ints) -> Floats:
    def sums(values: Floats) -> Floats:
        return np.array([np.bincount(groups, row) for row in values])

    return _inflated(sums(influences.values), sums(influences.leverages))


def _inflated(influences: Floats, leverages: Floats) -> Floats:
    return influences / np.where(leverages < MOST_LEVERAGE, 1 - leverages, np.nan)


def _runs(periods: Ints, held: Bools) -> Ints:
    """Cut the T held-out times into about √T runs, as for batch means, and return each row's run."""
    first = periods[held].min()
    times = periods[held].max() - first + 1
    return np.maximum(periods - first, 0) * int(np.ceil(np.sqrt(times))) // times
