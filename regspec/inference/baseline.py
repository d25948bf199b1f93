"""A baseline hazard needs robust errors where the rows are not independent and of equal standing.

A row with the columns z has the log cumulative hazard log Λ(t) + z′β. Its error is a(t) + (z − m(t))′δ, where
δ is the error of the slopes, m(t) is the mean of z over the risk sets so far, and a(t) is the error at given
slopes. The model takes a and δ to be uncorrelated, but here they are not. So a is regressed on δ, as
a = b′δ + e. The variance is then var(e) + (z − m + b)′ cov(δ) (z − m + b), which has the classical form.
"""

from dataclasses import replace

import numpy as np

from regspec.arrays import Floats, Ints, Matrix, evenly_spaced_ranks
from regspec.estimators.covariance.rule import independent_parts
from regspec.families.loss import Derivatives
from regspec.families.parameters import information, row_scores
from regspec.families.risk_sets import PartialLikelihood
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.responses.covariance import Covariance
from regspec.solvers.linalg.r_factor import dense

# Each stratum's correction is worked out at so many event times, as far as this many numbers allow, and is
# interpolated between them.
FEWEST_TIMES = 10
MOST_TIMES = 200
INFLUENCE_CELLS = 2**21


def with_robust_hazard_errors(
    covariance: Covariance, design: Rows, model: Coefficients, kind: str
) -> Covariance:
    """Return the covariance with the hazard's classical errors made robust ones of this kind."""
    eta = design.link(model)[0]
    x = design.dense(covariance.columns).T
    x -= (x @ design.weights / design.weight)[:, None]
    loss = design.loss
    assert isinstance(loss, PartialLikelihood)
    at = loss.derivatives(eta)
    most = int(np.clip(INFLUENCE_CELLS // len(eta), FEWEST_TIMES, MOST_TIMES))
    ranks = [evenly_spaced_ranks(len(own), most) for own in covariance.hazard_variances]
    hazard_parts = independent_parts(design, kind, _influences(loss, at, ranks))
    slope_parts = dense(independent_parts(design, kind, _slope_influences(loss, at, x)))
    covariances = hazard_parts.T @ slope_parts
    regressions = covariances @ np.linalg.pinv(slope_parts.T @ slope_parts, hermitian=True)
    residual = np.maximum((hazard_parts * hazard_parts).sum(axis=0) - np.vecdot(regressions, covariances), 0)

    variances = []
    risk_means = []
    ends = np.cumsum([len(known) for known in ranks])
    classical = covariance.hazard_variances, covariance.risk_means
    for known, end, variance, means in zip(ranks, ends, *classical, strict=True):
        own = slice(end - len(known), end)
        variances.append(variance * _interpolated(known, residual[own] / variance[known]))
        shifts = [_interpolated(known, column) for column in regressions[own].T]
        risk_means.append(means - np.reshape(shifts, means.T.shape).T)
    return replace(covariance, hazard_variances=tuple(variances), risk_means=tuple(risk_means))


def _interpolated(ranks: Ints, values: Floats) -> Floats:
    return np.interp(np.arange(ranks[-1] + 1), ranks, values) if len(ranks) else values


def _slope_influences(loss: PartialLikelihood, at: Derivatives, x: Floats) -> Floats:
    """Return each row's first-order contribution to the slopes, as rows by columns."""
    if not len(x):
        return x.T
    return np.linalg.solve(information(loss, at, x, 0, 1), row_scores(loss, at, x, 0, 1)).T


def _influences(loss: PartialLikelihood, at: Derivatives, ranks: list[Ints]) -> Matrix:
    """Return each row's first-order contribution to log Λ at given slopes, as rows by the strata's times.

    It is the row's martingale residual so far, with each event time's part divided by the sum of the risks.
    """
    from scipy import sparse

    line = loss.timeline
    time, weights, shares_kept = loss.terms
    risks, hazards = loss.risks_and_hazards(at)
    steps, events, squares = (
        np.bincount(time, values, len(line.time)) for values in (hazards, weights, hazards**2 / weights)
    )
    per_event = steps / np.where(events > 0, events, 1)
    # Under Efron's rule, a tied event is at risk for only a part of its own time.
    spared = np.bincount(time, (1 - shares_kept) * hazards**2 / weights, len(line.time))
    row_strata = line.stratum[line.last]
    by_stratum = np.argsort(row_strata, kind="stable")
    members = np.split(by_stratum, np.cumsum(np.bincount(row_strata, minlength=len(ranks)))[:-1])
    openings = np.searchsorted(line.stratum, np.arange(len(ranks)))

    carried = [np.bincount(kept.rows, kept.row_factors, len(risks)) for kept in loss.lingering]

    cells = []
    first_column = 0
    for rows, opening, known in zip(members, openings, ranks, strict=True):
        if not len(known):
            continue
        # Within a stratum, the opening time is number 0 and the event times count from 1.
        asked = known + 1
        own = slice(opening, opening + asked[-1] + 1)
        last = line.last[rows, None] - opening
        before_entry = line.entry[rows, None] - 1 - opening
        exposure = np.cumsum(squares[own])
        expected = np.maximum(exposure[np.minimum(last, asked)] - exposure[before_entry], 0)
        expected -= np.where((last <= asked) & (loss.events[rows, None] > 0), spared[own][last], 0)
        for kept, row_factors in zip(loss.lingering, carried, strict=True):
            later = np.cumsum(squares[own] * kept.time_factors[own])
            expected += row_factors[rows, None] * (later[asked] - later[np.minimum(last, asked)])
        observed = np.where(last <= asked, loss.events[rows, None] * per_event[own][last], 0)
        values = (observed - risks[rows, None] * expected) / np.cumsum(steps[own])[asked]
        columns = first_column + np.arange(len(known))
        cells.append((values.ravel(), np.repeat(rows, len(known)), np.tile(columns, len(rows))))
        first_column += len(known)
    values, rows, columns = map(np.concatenate, zip(*cells, strict=True))
    return sparse.csr_array((values, (rows, columns)), shape=(len(risks), first_column))
