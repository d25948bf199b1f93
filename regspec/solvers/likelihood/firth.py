"""Firth's (1993) logistic fit, which minimises deviance − log det(information) and is always finite.

Its profile takes hundreds of such fits, so many points descend together. The intercept and the widest
factor are absorbed as an effect for each group of rows, which makes the cost linear in its levels.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import ConvergenceError
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.runtime.jobs import checkpoint
from regspec.solvers.likelihood.regression import Regression
from regspec.solvers.likelihood.unpenalised import estimable, fit_columns
from regspec.solvers.path import Solution

# The fit is done when a step, squared and in standard errors, is below this.
CONVERGED = 1e-14
# Below this, a step that is no shorter than the last is rounding error.
STALLED = 1e-12
# Rounding errors in the objective are below this share of the total weight.
ROUNDING = 1e-12
# exp(−|η|) stops here: too small to matter near any minimum, and no power of its inverse overflows.
FARTHEST = 140.0
# No step changes η by more than about this, and its own size again.
LONGEST_STEP = 3.0
# Nor does a last step take more than this share of that, or change the objective by more.
SHORT_STEP = 1e-3
# Where curvature vanishes, this share of the score stands in, or a constrained step would cancel to noise.
DAMPING = 1e-7
MOST_STEPS = 200
# A contrast of this many standard errors meets a test's constraint.
NEARLY_ZERO = 1e-6
# A point this far above its height only descends, since the fall that it promises may be an illusion.
FAR_ABOVE = 4.0
# The penalty's curvature is learnt from this many of the last steps, as in L-BFGS (Nocedal, 1980).
MEMORY = 4


class Points(NamedTuple):
    """Each field has a row for each point. Parameters are the groups' effects, and then the slopes."""

    theta: Floats
    objective: Floats
    score: Floats  # −½ the objective's gradient
    penalty_score: Floats  # the penalty's part of that
    leverage: Floats  # the greatest of any row
    # The information, by its blocks.
    totals: Floats  # of each group's weights
    curvatures: Floats  # the same, with the penalty's
    means: Floats  # of the columns in each group
    within: Floats  # cross-products about those means
    inverse: Floats  # of `within`, damped

    def take(self, which: Ints | Bools) -> "Points":
        return Points(*(field[which] for field in self))

    def times(self, vectors: Floats) -> Floats:
        """Each point's information times each of its vectors."""
        count = self.totals.shape[1]
        slopes = vectors[..., count:]
        effects = (vectors[..., :count] + slopes @ self.means) * self.totals[:, None]
        return np.concatenate([effects, effects @ self.means.mT + slopes @ self.within], axis=2)

    def solve(self, vectors: Floats) -> Floats:
        """The inverse of `times`, but for damping and the penalty's curvature in the groups' effects."""
        count = self.totals.shape[1]
        effects = vectors[..., :count]
        slopes = (vectors[..., count:] - effects @ self.means.mT) @ self.inverse
        return np.concatenate([effects / self.curvatures[:, None] - slopes @ self.means, slopes], axis=2)


class Ends(NamedTuple):
    theta: Floats
    objective: Floats  # infinite for a descent that did not converge
    leverage: Floats


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The rows are in the order of their groups."""

    z: Floats  # columns by rows: those that the groups do not absorb, made orthonormal
    sizes: Ints  # of the groups
    y: Floats
    weights: Floats
    offset: Floats
    change: Floats  # θ = change · [intercept, *columns]

    @staticmethod
    def of(design: Design, columns: Ints) -> "Likelihood":
        assert isinstance(design, Rows)
        x = np.hstack([np.ones((len(design.y), int(design.layout.intercept))), design.dense(columns)])
        owners = np.append(np.full(x.shape[1] - len(columns), -1), design.layout.term_of[columns])
        absorbed, groups = _groups(x, owners)
        order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)[: absorbed.sum()]
        firsts, z = np.cumsum(sizes) - sizes, x[:, ~absorbed][order]
        means = np.add.reduceat(z, firsts) / sizes[:, None]
        z, r = np.linalg.qr(z - _spread(means.T, sizes).T)
        change = np.zeros((x.shape[1], x.shape[1]))
        change[: len(sizes), absorbed] = x[order[firsts]][:, absorbed]
        change[:, ~absorbed] = np.vstack([means, r])
        vectors = design.y[order], design.weights[order], design.offset[order]
        return Likelihood(np.ascontiguousarray(z.T), sizes, *vectors, change)

    def at(self, theta: Floats) -> Points:
        count, sizes = len(self.sizes), self.sizes
        firsts = np.cumsum(sizes) - sizes

        def by_group(values: Floats) -> Floats:
            return np.add.reduceat(values, firsts, axis=-1)

        def by_parameter(values: Floats) -> Floats:
            return np.concatenate([by_group(values), values @ self.z.T], axis=1)

        eta = theta[:, count:] @ self.z + _spread(theta[:, :count], sizes) + self.offset
        # From the rarer outcome's side, since the penalty needs tiny variances to be accurate.
        size = np.abs(eta)
        odds = np.exp(-np.minimum(size, FARTHEST))
        common = 1 / (1 + odds)
        variance, excess = odds * common * common, np.copysign(common - 0.5, eta)
        deviance = (size - eta * (2 * self.y - 1) - 2 * np.log(common)) @ self.weights
        weighted = variance * self.weights
        totals = by_group(weighted)
        means = by_group(weighted[:, None] * self.z) / totals[:, None]
        centred = self.z - _spread(means, sizes)
        within = (centred * weighted[:, None]) @ centred.mT
        # Far from any minimum, rounding could otherwise leave it indefinite.
        np.einsum("bii->bi", within)[:] += 1e-14 * np.einsum("bii->b", within)[:, None]
        factor = np.linalg.cholesky(within)
        whitened = np.linalg.inv(factor) @ centred
        leverage = weighted * (np.einsum("bij,bij->bj", whitened, whitened) + _spread(1 / totals, sizes))
        log_det = np.log(totals).sum(axis=1) + 2 * np.log(np.einsum("bii->bi", factor)).sum(axis=1)
        penalty_score = -by_parameter(leverage * excess)
        score = by_parameter(self.weights * (self.y - 0.5 - excess)) + penalty_score
        damping = (
            DAMPING * np.abs(score).max(axis=1, keepdims=True) / (1 + np.vecdot(theta, theta)[:, None] ** 0.5)
        )
        inverse = np.linalg.inv(within + damping[..., None] * np.eye(len(self.z)))
        blocks = totals, totals + by_group(leverage * variance) + damping, means, within, inverse
        return Points(theta, deviance - log_det, score, penalty_score, leverage.max(axis=1), *blocks)

    @np.errstate(over="ignore", invalid="ignore")  # a step that overflows is refused
    def descend(self, starts: Floats, contrasts: Floats, heights: Floats, tolerance: float) -> Ends:
        """From each start, to the least objective at which its contrasts are 0 or, if it has a height that
        is not NaN, to the greatest value of its one contrast within that. Each step lowers a Lagrangian."""
        count, width = starts.shape
        ends = Ends(starts.copy(), np.full(count, np.inf), np.zeros(count))
        here, live, share, before = self.at(starts), np.arange(count), np.ones(count), np.full(count, np.inf)
        moves, bends = np.zeros((2, count, MEMORY, width))
        for turn in range(MOST_STEPS):
            checkpoint()
            step, tilt = _step(here, contrasts[live], heights[live], moves[:, :turn], bends[:, :turn])
            promised = np.vecdot(step, here.score + tilt)
            done = (np.abs(promised) < tolerance) | ((before <= promised) & (np.abs(promised) < STALLED))
            # Where the information all but vanishes, a short step in standard errors is a long way.
            length = self._size(step) / (LONGEST_STEP + self._size(here.theta))
            fall = 2 * np.vecdot(here.score, step) - promised
            done &= (length < SHORT_STEP) & (np.abs(fall) < SHORT_STEP)
            if not (going := ~done & (share > ROUNDING) & (turn < MOST_STEPS - 1)).all():
                if contrasts.shape[1]:
                    # A test can stall where η is out of range. It has still reached its objective, and the
                    # leverage of 1 has it sought again.
                    met = np.abs(np.vecdot(contrasts[live], here.theta[:, None])).max(axis=1) < NEARLY_ZERO
                    stalled = ~going & met & np.isnan(heights[live])
                    for whole, part in zip(
                        ends, (here.theta, here.objective, np.ones(len(live))), strict=True
                    ):
                        whole[live[stalled]] = part[stalled]
                for whole, part in zip(
                    ends, (here.theta + step, here.objective - fall, here.leverage), strict=True
                ):
                    whole[live[done]] = part[done]
                if not going.any():
                    break
                here = here.take(going)
                live, share, moves, bends, step, promised, tilt, length = (
                    each[going] for each in (live, share, moves, bends, step, promised, tilt, length)
                )
            step *= (share / np.maximum(length, 1))[:, None]
            there = self.at(here.theta + np.where(np.isfinite(step), step, 0))
            rise = there.objective - here.objective - 2 * np.vecdot(tilt, step)
            failed = ~((rise < ROUNDING * self.weights.sum()) & (promised > 0))
            moves[:, 1:], bends[:, 1:] = moves[:, :-1], bends[:, :-1]
            moves[:, 0], bends[:, 0] = step, here.penalty_score - there.penalty_score
            if failed.any():
                moves[failed] = bends[failed] = 0
                for new, old in zip(there, here, strict=True):
                    new[failed] = old[failed]
            here, share = there, np.where(failed, share / 3, np.minimum(1, 2 * share))
            before = np.where(failed, np.inf, promised)
        return ends

    def _size(self, theta: Floats) -> Floats:
        effects, slopes = theta[:, : len(self.sizes)], theta[:, len(self.sizes) :]
        return np.abs(effects).max(axis=1, initial=0) + np.sqrt(np.vecdot(slopes, slopes) / len(self.y))


def _step(
    here: Points, contrasts: Floats, heights: Floats, moves: Floats, bends: Floats
) -> tuple[Floats, Floats]:
    """H⁻¹(score + tilt), and the tilt, which is a combination of the contrasts."""
    solved = _quasi_newton(here, np.concatenate([here.score[:, None], contrasts], axis=1), moves, bends)
    free, gain = solved[:, 0], np.vecdot(solved[:, 0], here.score)
    if not contrasts.shape[1]:
        return free, np.zeros_like(free)
    values, variances = np.vecdot(contrasts, (here.theta + free)[:, None]), contrasts @ solved[:, 1:].mT
    if contrasts.shape[1] == 1:
        room, variance = (heights - here.objective)[:, None], np.abs(variances[:, 0]) + 1e-300
        room = np.where(room < -FAR_ABOVE, 0, np.maximum(room + gain[:, None], 0))
        multipliers = np.where(np.isnan(room), -values / variance, np.sqrt(room / variance))[:, None]
    else:
        multipliers = -np.linalg.solve(variances, values[..., None]).mT
    tilt, aside = (multipliers @ contrasts)[:, 0], (multipliers @ solved[:, 1:])[:, 0]
    return free + aside, tilt


def _quasi_newton(here: Points, sides: Floats, moves: Floats, bends: Floats) -> Floats:
    """H⁻¹ sides by the two-loop recursion. Along each move, H is today's information and the change that
    the move made in the penalty's gradient."""
    informed = here.times(moves)
    plain, extra = np.vecdot(informed, moves), np.vecdot(bends, moves)
    # The objective is not convex everywhere, so some of the information's curvature is always left.
    damping = np.minimum(1, 0.9 * plain / np.maximum(-extra, 1e-300 + np.abs(plain) / 2))
    changes, curvature = informed + damping[..., None] * bends, plain + damping * extra
    scaled = moves / np.where(plain > 0, curvature, np.inf)[..., None]
    shares = []
    for age in range(moves.shape[1]):
        shares.append(sides @ scaled[:, age, :, None])
        sides = sides - shares[age] * changes[:, age, None]
    solved = here.solve(sides)
    for age in reversed(range(moves.shape[1])):
        solved += (
            shares[age] * moves[:, age, None] - (solved @ changes[:, age, :, None]) * scaled[:, age, None]
        )
    return solved


def _spread(values: Floats, sizes: Ints) -> Floats:
    """From groups to their rows, in a shape that broadcasts."""
    return np.repeat(values, sizes, axis=-1) if len(sizes) > 1 else values.sum(axis=-1, keepdims=True)


def _groups(x: Floats, owners: Ints) -> tuple[Bools, Ints]:
    """The columns to absorb, and each row's group. Independent columns can be absorbed if they have no
    more distinct rows than there are columns."""
    widths = np.bincount(owners + 1)[1:]
    for term in np.argsort(-widths, kind="stable")[: np.count_nonzero(widths > 1)]:
        absorbed = (owners == term) | (owners < 0)
        rows = np.ascontiguousarray(x[:, absorbed])
        distinct, groups = np.unique(rows.view(f"V{rows.strides[0]}").ravel(), return_inverse=True)
        if len(distinct) == absorbed.sum():
            return absorbed, groups
    return owners < 0, np.zeros(len(x), int)


def fit_firth(design: Design, columns: Ints) -> Solution:
    """Firth's fit of the intercept and these columns. Its deviance is the ordinary one, with no penalty."""
    columns, _, beta, notes = estimable(design, columns)
    if not len(beta):
        return fit_columns(design, columns)
    likelihood = Likelihood.of(design, columns)
    start = (likelihood.change @ beta)[None]
    end = likelihood.descend(start, np.zeros((1, 0, len(beta))), np.array([np.nan]), CONVERGED)
    if np.isinf(end.objective[0]):
        raise ConvergenceError("Firth's fit did not converge. Use fewer terms, or penalty=ridge.")
    coefficients = Regression.of(design, columns).coefficients(
        np.linalg.solve(likelihood.change, end.theta[0])
    )
    return Solution(coefficients, float(design.deviances(coefficients)[0]), notes)
