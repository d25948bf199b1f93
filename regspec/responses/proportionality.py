"""Grambsch and Therneau (1994) give these checks that hazards stay in proportion. `x` is columns by rows."""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.parameters import information, row_scores
from regspec.families.risk_sets import PartialLikelihood
from regspec.responses.score_tests import UNINFORMATIVE_SHARE, Departures
from regspec.responses.survival_measures import kaplan_meier


def scaled_schoenfeld(loss: PartialLikelihood, eta: Floats, x: Floats) -> Floats:
    """Return events by columns: each event's x less the mean of its risk set, over the mean information."""
    at = loss.derivatives(eta)
    residuals = x - loss.event_means(loss.risk_set_means(at, x))
    per_event = information(loss, at, x, 0, 1) / loss.events.sum()
    return np.linalg.lstsq(per_event, residuals[:, loss.events > 0])[0].T


def drifts(loss: PartialLikelihood, eta: Floats, x: Floats, columns: Ints) -> Departures:
    """Return each column's drift with the Kaplan–Meier failure curve, for the score test of R's cox.zph."""
    at = loss.derivatives(eta)
    line = loss.timeline
    time, weights, _ = loss.terms
    event_times, surviving = kaplan_meier(loss.observed._replace(weights=loss.observed.counts))
    drift = 1 - surviving[np.searchsorted(event_times, line.time).clip(1) - 1]
    drift -= np.average(drift[time], weights=weights)
    # The information has three blocks: for x, for x with x × drift, and for x × drift.
    means = loss.risk_set_means(at, x)
    powers = drift[time] ** np.arange(3)[:, None]
    plain, mixed, square = (
        (x * by_row) @ x.T - (means * (by_term * weights)) @ means.T
        for by_row, by_term in zip(loss.expected(at, powers), powers, strict=True)
    )
    score = x @ (loss.events * drift[line.last]) - means @ (weights * powers[1])
    regression = np.linalg.lstsq(plain, mixed)[0]
    # The slopes' own score is 0, unless a bound or a smooth's penalty holds them.
    score -= regression.T @ (x @ at.residual)

    def efficient_row_scores() -> Floats:
        own = loss.events * drift[line.last] * (x - loss.event_means(means))
        expected = x * loss.expected(at, powers[1:2]) - loss.expected(at, means * powers[1])
        return own - expected - regression.T @ row_scores(loss, at, x, 0, 1)

    variance = square - mixed @ regression
    # With late entry the curve may reach 1 at the first event. There is then no drift, but rounding error.
    varies = variance.diagonal() > UNINFORMATIVE_SHARE * square.diagonal()
    return Departures(columns, score, variance * np.outer(varies, varies), efficient_row_scores)
