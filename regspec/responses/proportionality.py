"""Checks that hazards stay in proportion, by Grambsch and Therneau (1994). `x` is columns by rows."""

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.families.parameters import information
from regspec.families.risk_sets import PartialLikelihood
from regspec.responses.survival_measures import kaplan_meier


def scaled_schoenfeld(loss: PartialLikelihood, eta: Floats, x: Floats) -> Floats:
    """Return events by columns: each event's x less the mean of its risk set, over the mean information."""
    at = loss.derivatives(eta)
    residuals = x - loss.event_means(loss.risk_set_means(at, x))
    per_event = information(loss, at, x, 0, 1) / loss.events.sum()
    return np.linalg.lstsq(per_event, residuals[:, loss.events > 0])[0].T


def p_values(
    loss: PartialLikelihood, eta: Floats, x: Floats, terms: list[str]
) -> tuple[float, dict[str, float]]:
    """Test all terms together, and each, for effects that drift with the Kaplan–Meier failure curve.

    This is the score test of R's cox.zph. `terms` names the term of each column.
    """
    from scipy.special import chdtrc

    at = loss.derivatives(eta)
    line = loss.timeline
    time, weights, _ = loss.terms
    clock, surviving = kaplan_meier(loss.observed._replace(weights=loss.observed.counts))
    drift = 1 - surviving[np.searchsorted(clock, line.time).clip(1) - 1]
    drift -= np.average(drift[time], weights=weights)
    # The information has three blocks: for x, for x with x × drift, and for x × drift.
    means = loss.risk_set_means(at, x)
    powers = drift[time] ** np.arange(3)[:, None]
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
