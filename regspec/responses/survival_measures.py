"""These curves and measures for times to an event do not depend on how the model was fitted."""

import numpy as np

from regspec.arrays import Floats
from regspec.families.follow_up import FollowUp, time_tolerance
from regspec.families.loss import Observed
from regspec.families.risk_sets import PartialLikelihood, Timeline
from regspec.responses.metrics import Measure, ranks, undefined
from regspec.responses.trend import NormalScores, fit_trend

# Allowing for the predicted risk may raise a row's weight by at most this factor, so that no few rows decide.
MOST_REWEIGHTING = 20.0


def kaplan_meier(observed: Observed) -> tuple[Floats, Floats]:
    """Return the event times, from −∞, and the share that survives each. Strata are pooled."""
    assert observed.follow_up is not None
    events = observed.y * observed.weights
    line = Timeline.of(observed._replace(follow_up=observed.follow_up.unstratified()), events)
    hazards = line.at_end(events)[1:] / line.at_risk(observed.weights)[1:]
    return line.time, np.cumprod(np.append(1.0, 1 - hazards).clip(0))


def aalen_johansen(observed: Observed, of_interest: Floats) -> tuple[Floats, Floats]:
    """Return the times of all events, from −∞, and the share that has had an event `of_interest` by each."""
    assert observed.follow_up is not None
    times, surviving = kaplan_meier(observed)
    events = observed.y * observed.weights
    place = np.searchsorted(times, observed.follow_up.stop, "right") - 1
    shares = np.bincount(place, events * of_interest)[1:] / np.bincount(place, events)[1:]
    return times, np.cumsum(np.append(0.0, -np.diff(surviving) * shares))


def risk_by(observed: Observed, horizon: float) -> tuple[float, float]:
    """Return the effective size of Peto et al. (1977), and Kaplan and Meier's risk by the horizon.

    Both are missing if no row was followed so long.
    """
    assert observed.follow_up is not None
    stop = observed.follow_up.stop
    tolerance = time_tolerance(stop)
    times, surviving = kaplan_meier(observed)
    left = surviving[np.searchsorted(times, horizon + tolerance, "right") - 1]
    survived = (stop >= horizon - tolerance) & (happened_by(observed, horizon) == 0)
    size = observed.weights[survived].sum() / left if left else observed.weights @ observed.y
    return (float(size), float(1 - left)) if size else (np.nan, np.nan)


def happened_by(observed: Observed, horizon: float) -> Floats:
    """Return 1 for a row whose event was seen at the horizon or before it, and otherwise 0."""
    assert observed.follow_up is not None
    stop = observed.follow_up.stop
    return np.where(stop <= horizon + time_tolerance(stop), observed.y, 0.0)


def censoring_weights(observed: Observed, horizon: float, risk: Floats) -> Floats:
    """Return the inverse of each row's chance that its outcome by the horizon is known (Graf et al., 1999).

    It is 0 for a row that was censored before the horizon, and for all if nobody was followed so long. The
    chance is Kaplan and Meier's or, if censoring follows the predicted `risk`, that of a Cox model on it.
    """
    assert observed.follow_up is not None
    stop = observed.follow_up.stop
    weights = observed.weights
    reached = stop >= horizon - time_tolerance(stop)
    if not reached.any():
        return np.zeros_like(stop)
    lost = (observed.y == 0) & ~reached
    if not lost.any():
        return np.ones_like(stop)

    # Being lost is now the event. A real event comes before a censoring at the same time.
    rank_in_time = 2.0 * np.unique(stop, return_inverse=True)[1] + np.where(observed.y == 0, 1, 0)
    # The weights are scaled to count the observations, as the test for a trend needs.
    weights = weights * observed.counts.sum() / weights.sum()
    censoring = Observed(lost.astype(float), weights, observed.counts, FollowUp.until(rank_in_time))
    censoring_ranks, followed = kaplan_meier(censoring)
    chance = followed[np.searchsorted(censoring_ranks, rank_in_time) - 1]

    loss = PartialLikelihood(censoring, efron=False)
    scores = NormalScores.of(risk, weights)(risk)
    trend = fit_trend(loss, scores, observed.counts[lost].sum(), has_scale=False)
    if trend is not None:
        # The martingale residual of a row that was not lost is minus its cumulative hazard.
        cumulative_hazard = -loss.derivatives(trend(scores)).residual / weights
        chance = np.maximum(np.exp(-cumulative_hazard), chance / MOST_REWEIGHTING)
    inverse = np.where(lost, 0.0, 1 / chance)
    return inverse / np.average(inverse, weights=weights)


def concordance(observed: Observed, eta: Floats) -> Measure:
    """Return Harrell's C: among pairs in one stratum whose order is known, the share that η ranks rightly."""
    from regspec.responses.pairs import count_pairs

    events = observed.y * observed.weights
    line = Timeline.of(observed, events)
    rank = ranks(eta)
    # A censored row is still at risk at its last event time.
    leaves = np.maximum(np.where(events == 0, line.last + 1, line.last), line.entry)
    # At each time: rows leave, rows enter, and then its events are set against those at risk.
    moments = np.concatenate([3 * leaves, 3 * line.last + 2, 3 * line.entry + 1])
    steps = np.flatnonzero(np.concatenate([leaves > line.entry, events > 0, leaves > line.entry]))
    counts = np.zeros((2, len(eta)))
    trees = np.zeros((2, rank.max() + 2))
    count_pairs(steps[np.argsort(moments[steps])], rank, np.array(observed.weights), trees, counts)
    agreeing, comparable = counts * observed.weights
    if not (pairs := comparable.sum()) > 1e-9:
        return undefined(len(eta))
    share = float(agreeing.sum() / pairs)
    return Measure(share, (agreeing - share * comparable) / (pairs / 2))
