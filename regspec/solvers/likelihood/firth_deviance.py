"""The objective of Firth's (1993) logistic fit is deviance − log det(information).

Its profile takes hundreds of fits, so it is worked out at many parameter vectors at once: every array here
has a first axis with an entry for each. The intercept and the widest factor become one effect for each group
of rows. Those effects are eliminated from the information, which makes the cost linear in their number.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.linalg.elimination import solve_by_blocks, times_by_blocks

# |η| counts as no more than this in exp(−|η|). Near any minimum that is too small to matter, and no power
# of its inverse overflows.
LARGEST_LOG_ODDS = 140.0
# This share of its trace is added to the information's diagonal. Far from any minimum, rounding could
# otherwise leave it indefinite.
DIAGONAL_SHIFT = 1e-14
# Where curvature vanishes, this share of the score stands in, or a constrained step would cancel to noise.
CURVATURE_PER_SCORE = 1e-7


class BlockInformation(NamedTuple):
    """This is each point's information, in the blocks of `linalg.elimination`. Vectors are points by rows."""

    totals: Floats  # of the working weights in each group: the diagonal block
    means: Floats  # groups by columns, at those weights
    within: Floats  # the columns' cross-products about those means
    penalised_totals: Floats  # `totals` with the penalty's own curvature, which is known for the groups
    within_inverse: Floats

    def times(self, vectors: Floats) -> Floats:
        """Multiply each point's vectors by its information."""
        return times_by_blocks(self.totals, self.means, self.within, vectors)

    def solve(self, vectors: Floats) -> Floats:
        """Multiply them by its inverse, with as much of the penalty's curvature as is known."""
        return solve_by_blocks(
            self.penalised_totals, self.means, lambda rows: rows @ self.within_inverse, vectors
        )


class FirthDerivatives(NamedTuple):
    """This holds the objective and its derivatives at each point."""

    value: Floats
    score: Floats  # −½ its gradient
    penalty_score: Floats  # the penalty's part of the score
    leverage: Floats  # the greatest of any row
    information: BlockInformation


@dataclass(frozen=True, eq=False)
class FirthDeviance:
    """This is the objective for some columns. Its θ has the groups' effects, and then the slopes of `z`.

    The rows are sorted by group.
    """

    z: Floats  # columns by rows: those that the groups do not absorb, centred in groups and made orthonormal
    group_sizes: Ints
    y: Floats
    weights: Floats
    offset: Floats
    to_theta: Floats  # θ is this matrix times the coefficients of [intercept, *columns]

    @staticmethod
    def of(design: Design, columns: Ints) -> "FirthDeviance":
        """Set up the objective for columns that are not aliased."""
        assert isinstance(design, Rows)
        ones = int(design.layout.intercept)
        x = np.hstack([np.ones((len(design.y), ones)), design.dense(columns)])
        terms = np.append(np.full(ones, -1), design.layout.term_of[columns])
        absorbed, groups = _widest_factor(x, terms)
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups)[: absorbed.sum()]
        first_rows = np.cumsum(sizes) - sizes

        others = x[:, ~absorbed][order]
        means = np.add.reduceat(others, first_rows) / sizes[:, None]
        z, r = np.linalg.qr(others - _by_row(means.T, sizes).T)

        to_theta = np.zeros((x.shape[1], x.shape[1]))
        to_theta[: len(sizes), absorbed] = x[order[first_rows]][:, absorbed]
        to_theta[:, ~absorbed] = np.vstack([means, r])
        y, weights, offset = (values[order] for values in (design.y, design.weights, design.offset))
        return FirthDeviance(np.ascontiguousarray(z.T), sizes, y, weights, offset, to_theta)

    def at(self, theta: Floats) -> FirthDerivatives:
        """Return the objective and its derivatives at each row of θ."""
        sizes = self.group_sizes
        first_rows = np.cumsum(sizes) - sizes

        def by_group(values: Floats) -> Floats:
            return np.add.reduceat(values, first_rows, axis=-1)

        def by_parameter(values: Floats) -> Floats:
            return np.concatenate([by_group(values), values @ self.z.T], axis=1)

        # 1. The deviance. Odds are the rarer outcome's, since the penalty needs tiny variances exactly.
        eta = theta[:, len(sizes) :] @ self.z + _by_row(theta[:, : len(sizes)], sizes) + self.offset
        distance = np.abs(eta)
        odds = np.exp(-np.minimum(distance, LARGEST_LOG_ODDS))
        likelier = 1 / (1 + odds)
        variance = odds * likelier * likelier
        above_half = np.copysign(likelier - 0.5, eta)  # the fitted probability less ½
        deviance = (distance - eta * (2 * self.y - 1) - 2 * np.log(likelier)) @ self.weights

        # 2. The information, with the groups eliminated by centring within them.
        working_weights = variance * self.weights
        totals = by_group(working_weights)
        means = by_group(working_weights[:, None] * self.z) / totals[:, None]
        centred = self.z - _by_row(means, sizes)
        within = (centred * working_weights[:, None]) @ centred.mT
        _diagonals(within)[:] += DIAGONAL_SHIFT * _diagonals(within).sum(axis=1, keepdims=True)
        factor = np.linalg.cholesky(within)
        log_determinant = np.log(totals).sum(axis=1) + 2 * np.log(_diagonals(factor)).sum(axis=1)

        # 3. The score. The penalty adds half a row's leverage to its events, and half to its non-events.
        whitened = np.linalg.inv(factor) @ centred
        squares = np.einsum("bij,bij->bj", whitened, whitened)
        leverage = working_weights * (squares + _by_row(1 / totals, sizes))
        penalty_score = -by_parameter(leverage * above_half)
        score = by_parameter(self.weights * (self.y - 0.5 - above_half)) + penalty_score

        # 4. What steps are solved with.
        theta_length = np.sqrt(np.vecdot(theta, theta))
        floor = (CURVATURE_PER_SCORE * np.abs(score).max(axis=1) / (1 + theta_length))[:, None]
        penalised_totals = totals + by_group(leverage * variance) + floor
        within_inverse = np.linalg.inv(within + floor[..., None] * np.eye(len(self.z)))
        information = BlockInformation(totals, means.mT, within, penalised_totals, within_inverse)
        return FirthDerivatives(
            deviance - log_determinant, score, penalty_score, leverage.max(axis=1), information
        )

    def eta_size(self, theta: Floats) -> Floats:
        """Return, for each row of θ, about how large it makes the linear predictor."""
        effects, slopes = np.split(theta, [len(self.group_sizes)], axis=1)
        return np.abs(effects).max(axis=1, initial=0) + np.sqrt(np.vecdot(slopes, slopes) / len(self.y))


def _diagonals(matrices: Floats) -> Floats:
    """Return a view, which can be written to, of each matrix's diagonal."""
    return np.einsum("bii->bi", matrices)


def _by_row(values: Floats, sizes: Ints) -> Floats:
    """Give each row its group's value. With one group or none, the result is left to broadcast."""
    return np.repeat(values, sizes, axis=-1) if len(sizes) > 1 else values.sum(axis=-1, keepdims=True)


def _widest_factor(x: Floats, terms: Ints) -> tuple[Bools, Ints]:
    """Return which columns of x to absorb, and each row's group. `terms` is −1 for the intercept.

    Independent columns code a set of groups if they have just as many distinct rows as there are columns.
    """
    widths = np.bincount(terms + 1)[1:]
    for term in np.argsort(-widths, kind="stable")[: np.count_nonzero(widths > 1)]:
        absorbed = (terms == term) | (terms < 0)
        rows = np.ascontiguousarray(x[:, absorbed])
        distinct, groups = np.unique(rows.view(f"V{rows.strides[0]}").ravel(), return_inverse=True)
        if len(distinct) == absorbed.sum():
            return absorbed, groups
    return terms < 0, np.zeros(len(x), int)
