"""This finds classes of rows that are censored alike, for Fine and Gray's weights.

Those weights stand in for the follow-up that a row would have had without its competing event. One estimate
for all rows gets that wrong if, say, a new treatment has been followed for less long. So a Cox model of the
censoring times finds the columns that predict them, and its linear predictor sorts the rows into classes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.families.follow_up import FollowUp
from regspec.families.loss import Derivatives, Observed
from regspec.families.risk_sets import PartialLikelihood
from regspec.families.subdistribution import SubdistributionLikelihood, censoring_strata, competing_follow_up
from regspec.responses.regression import regress
from regspec.solvers.linalg.r_factor import dense

# The chance that any column is taken to predict the censoring when none does.
CENSORING_TEST_LEVEL = 0.01
MOST_CENSORING_COLUMNS = 8
# There are about as many classes as the cube root of the censored rows in a stratum, up to this.
MOST_CENSORING_CLASSES = 10
# Classes are used if they move a score by this many standard errors. Short of that the estimate stays the
# usual one, which other programs give.
LEAST_SHIFT = 0.75


class Classified(NamedTuple):
    follow_up: FollowUp
    columns: list[int]  # those that predict the censoring


def classified(observed: Observed, x: Matrix) -> Classified | None:
    """Return the follow-up in classes, or None if one will do. `x` is rows by columns."""
    follow_up = competing_follow_up(observed)
    lost = (observed.y == 0) & ~follow_up.competing
    if not (lost.any() and follow_up.competing.any() and observed.y.any() and x.shape[1]):
        return None
    # Tests need weights that count the observations.
    observed = observed._replace(weights=np.where(observed.weights > 0, observed.counts, 0.0))
    strata = censoring_strata(observed)
    times = FollowUp(follow_up.start, follow_up.stop, strata)
    of_censoring = PartialLikelihood(observed._replace(y=lost.astype(float), follow_up=times), efron=False)
    columns, eta = _forward_selection(of_censoring, x)
    if not columns:
        return None
    censored_in_stratum = observed.counts[lost].sum() / len(np.unique(strata))
    count = int(np.clip(round(censored_in_stratum ** (1 / 3)), 2, MOST_CENSORING_CLASSES))
    in_classes = replace(follow_up, censoring_class=_classes(eta, observed.counts, count))
    if _shift(observed, observed._replace(follow_up=in_classes), eta) < LEAST_SHIFT:
        return None
    return Classified(in_classes, columns)


def _forward_selection(loss: PartialLikelihood, x: Matrix) -> tuple[list[int], Floats]:
    """Return the columns that score tests admit, one at a time, and their linear predictor."""
    from scipy.special import chdtri

    least = chdtri(1, CENSORING_TEST_LEVEL / x.shape[1])
    columns: list[int] = []
    eta = np.zeros(x.shape[0])
    at = loss.derivatives(eta)
    while len(columns) < MOST_CENSORING_COLUMNS:
        statistics = _score_statistics(at, x)
        statistics[columns] = 0
        if not statistics.max() > least:
            break
        columns.append(int(statistics.argmax()))
        chosen = dense(x[:, columns]).T
        fit = regress(loss, chosen, np.zeros(len(columns)))
        if fit is None:
            # The last column puts the censorings in perfect order, as a date of entry may.
            return columns, chosen[-1]
        eta = fit.coefficients @ chosen
        at = fit.at
    return columns, eta


def _score_statistics(at: Derivatives, x: Matrix) -> Floats:
    """Return each column's χ². Its variance is about one mean for all the risk sets, so the test is mild."""
    squares = (
        np.einsum("i,ij,ij->j", at.curvature, x, x) if isinstance(x, np.ndarray) else at.curvature @ x**2
    )
    variances = squares - (at.curvature @ x) ** 2 / at.curvature.sum()
    varies = variances > 1e-10 * squares
    return np.divide((at.residual @ x) ** 2, variances, out=np.zeros(len(squares)), where=varies)


def _classes(eta: Floats, counts: Floats, count: int) -> Ints:
    """Cut the rows, in order of η, into classes of about one size. If η has few values, each is a class."""
    distinct, which = np.unique(eta.round(10), return_inverse=True)
    if len(distinct) <= count:
        return which
    totals = np.bincount(which, counts)
    below = (totals.cumsum() - totals / 2) / totals.sum()
    return (below * count).astype(np.int64)[which]


def _shift(common: Observed, in_classes: Observed, column: Floats) -> float:
    """Return by how many standard errors the classes move a column's score, in the model with no terms."""
    column = column - column.mean()
    nothing = np.zeros(len(column))
    before = SubdistributionLikelihood(common, efron=True).derivatives(nothing)
    loss = SubdistributionLikelihood(in_classes, efron=True)
    at = loss.derivatives(nothing)
    information = at.curvature @ column**2 - np.square(loss.coupled(at, column[None])).sum()
    if not information > 0:
        return 0.0
    return float(abs(column @ (at.residual - before.residual)) / np.sqrt(information))
