"""Curves, residuals and measures for times to an event."""

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.families.baseline import Baseline
from regspec.families.loss import Observed
from regspec.families.metrics import Measure, ranks, undefined
from regspec.families.risk_sets import PartialLikelihood, Timeline


def _unstratified(observed: Observed) -> Observed:
    assert observed.follow_up is not None
    return observed._replace(follow_up=observed.follow_up.unstratified())


def kaplan_meier(observed: Observed) -> tuple[Floats, Floats]:
    """The event times, from −∞, and the share that survives each. Strata are pooled."""
    events = observed.y * observed.weights
    line = Timeline.of(_unstratified(observed), events)
    hazards = line.at_end(events)[1:] / line.at_risk(observed.weights)[1:]
    return line.time, np.cumprod(np.append(1.0, 1 - hazards).clip(0))


def known_at(observed: Observed, horizon: float) -> tuple[Floats, Floats]:
    """Whether each row had its event by then, and the inverse of its chance of being followed so long.

    That is 0 for a row censored before it (Graf et al., 1999), and for all if nobody was followed past it.
    """
    assert observed.follow_up is not None
    stop, censored = observed.follow_up.stop, (1 - observed.y) * observed.weights
    happened = observed.y * (stop <= horizon)
    if not (stop > horizon).any():
        return happened, np.zeros_like(stop)
    line = Timeline.of(_unstratified(observed), censored)
    # An event comes before a censoring at the same time.
    tied = line.at_end(observed.y * observed.weights * (stop == line.time[line.last]))
    hazards = line.at_end(censored)[1:] / (line.at_risk(observed.weights) - tied)[1:]
    followed = np.cumprod(np.append(1.0, 1 - hazards))
    until = np.where(happened, np.searchsorted(line.time, stop), np.searchsorted(line.time, horizon, "right"))
    return happened, (happened + (stop > horizon)) / followed[until - 1]


def baseline(loss: PartialLikelihood, eta: Floats) -> Baseline:
    """By the same rule for ties as the fit, as R's survfit has it."""
    line, (_, weights, _, follow_up) = loss.timeline, loss.observed
    assert follow_up is not None
    steps = np.bincount(loss.terms[0], loss.risks_and_hazards(loss.derivatives(eta))[1], len(line.time))
    ends = np.full(line.stratum.max() + 1, -np.inf)
    np.maximum.at(ends, follow_up.stratum, follow_up.stop)
    cuts, top = np.searchsorted(line.stratum, np.arange(1, len(ends))), eta[weights > 0].max()
    hazards = [np.log(np.cumsum(own[1:])) - top for own in np.split(steps, cuts)]
    return Baseline([own[1:] for own in np.split(line.time, cuts)], hazards, ends)


def concordance(observed: Observed, eta: Floats) -> Measure:
    """Harrell's: among pairs in one stratum of which one has its event first, the share ranked that way."""
    from regspec.families.pairs import count_pairs

    events = observed.y * observed.weights
    line, rank = Timeline.of(observed, events), ranks(eta)
    leaves = np.maximum(line.last + (events == 0), line.entry)
    # At each time: rows leave, rows enter, and then its events are set against those at risk.
    moments = np.concatenate([3 * leaves, 3 * line.last + 2, 3 * line.entry + 1])
    steps = np.flatnonzero(np.concatenate([leaves > line.entry, events > 0, leaves > line.entry]))
    counts, trees = np.zeros((2, len(eta))), np.zeros((2, rank.max() + 2))
    count_pairs(steps[np.argsort(moments[steps])], rank, np.array(observed.weights), trees, counts)
    agreeing, comparable = counts * observed.weights
    if not (pairs := comparable.sum()) > 1e-9:
        return undefined(len(eta))
    share = float(agreeing.sum() / pairs)
    return Measure(share, (agreeing - share * comparable) / (pairs / 2))


def schoenfeld(loss: PartialLikelihood, eta: Floats, x: Floats) -> Floats:
    """Columns by rows: at an event, its x less the mean of its risk set. It is 0 for the other rows."""
    return (x - loss.event_means(loss.risk_set_means(loss.derivatives(eta), x))) * (loss.events > 0)


def proportionality(
    loss: PartialLikelihood, eta: Floats, x: Floats, terms: list[str]
) -> tuple[float, dict[str, float]]:
    """P-values, of all terms and of each, for effects that drift with the Kaplan–Meier failure curve.

    This is the score test of Grambsch and Therneau (1994), as in R's cox.zph.
    """
    from scipy.special import chdtrc

    at, (time, weights, _), line = loss.derivatives(eta), loss.terms, loss.timeline
    clock, surviving = kaplan_meier(loss.observed._replace(weights=loss.observed.counts))
    drift = 1 - surviving[np.searchsorted(clock, line.time).clip(1) - 1]
    drift -= np.average(drift[time], weights=weights)
    means, powers = loss.risk_set_means(at, x), drift[time] ** np.arange(3)[:, None]
    plain, mixed, square = (
        (x * by_row) @ x.T - (means * (by_term * weights)) @ means.T
        for by_row, by_term in zip(loss.expected(at, powers), powers, strict=True)
    )
    score = x @ (loss.events * drift[line.last]) - means @ (weights * powers[1])
    variance = square - mixed @ np.linalg.lstsq(plain, mixed)[0]

    def p_value(columns: Bools) -> float:
        solved, _, rank, _ = np.linalg.lstsq(variance[np.ix_(columns, columns)], score[columns], 1e-10)
        return float(chdtrc(rank, score[columns] @ solved)) if rank else 1.0

    owners = np.array(terms)
    return p_value(np.ones(len(x), bool)), {term: p_value(owners == term) for term in dict.fromkeys(terms)}
