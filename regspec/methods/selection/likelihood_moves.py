"""Moves for logistic and Poisson models: exact refits, but for those that a bound shows cannot win."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import DataError
from regspec.methods.kernels.refits import (
    BEATEN,
    SEPARATED,
    UNFINISHED,
    Data,
    entry_products,
    move_bounds,
    refit,
)
from regspec.methods.newton import MOST_STEPS
from regspec.methods.selection.moves import Candidate, Move, Moves, Scorer, tying
from regspec.problem.families import BINOMIAL
from regspec.problem.rows import Rows
from regspec.runtime import checkpoint, parallel_map

# Multiplications in one call of a kernel: about a tenth of a second.
WORK_PER_CALL = 2 * 10**9
# Moves that are bounded together, so that their tile of rows stays in the cache.
MOST_AT_ONCE = 256
# A refit is given up only when it loses by this share of the deviance, which is well clear of a tie.
CLEAR_LOSS = 1e-7
# A column that keeps less than this share of its information has too inexact a step for a bound.
LEAST_INFORMATION = 1e-9


@dataclass(frozen=True, eq=False)
class Fit:
    members: Ints  # as the kernels number them
    beta: Floats
    deviance: float
    separates: bool
    last_step: float  # infinite if the next two are of no use
    state: Floats
    factor: Floats


def kernel_data(design: Rows) -> Data:
    x = design.dense(np.arange(design.p)) if design.sparse else design.x
    y, weights, offset = (np.ascontiguousarray(v) for v in (design.y, design.weights, design.offset))
    loss_at_zero = np.log(2) if design.family is BINOMIAL else 1.0
    constant = (design.family.unit_deviance(y, np.zeros(1)) - 2 * loss_at_zero) @ weights
    return design.family.code, np.ascontiguousarray(x.T), y, weights, offset, float(constant)


class LikelihoodMoves(Moves):
    """The span decides which columns are aliased, since a fit's own weights vanish under separation."""

    def __init__(self, design: Rows, terms: Bools) -> None:
        super().__init__(design, terms)
        self.design, self.data = design, kernel_data(design)
        mean = (design.weights @ design.y + 0.5) / (design.weight + 1)
        self.level = float(design.family.link(mean) - design.weights @ design.offset / design.weight)
        self._stand_at(self._fitted(self.span.active - self.span.ones, None))

    def candidate(self) -> Candidate:
        fit, span = self.fit, self.span
        members = fit.members + span.ones
        return Candidate(span.terms.copy(), members, fit.beta, span.size, fit.deviance, fit.separates)

    def make(self, term: int) -> None:
        fit = self.found.get(term) or self._after(term, np.inf)
        super().make(term)
        members = self.span.active - self.span.ones
        # Rounding can leave a column on the other side of the limit for aliasing than was foreseen.
        self._stand_at(fit if fit and len(members) == len(fit.members) else self._fitted(members, None))

    def best(self, terms: Ints, scorer: Scorer, worst: float) -> Move | None:
        size = self.least_squares(terms)[1]
        guess, least = self._outlook(terms, size)
        hopes = self.scores(terms, scorer, least, size)
        queue = np.argsort(scorer(guess, size), kind="stable")
        queue = queue[hopes[queue] < np.inf]
        scores, separates = np.full(len(terms), np.inf), np.zeros(len(terms), bool)
        bar, cutoffs, self.found = worst, dict[int, float](), {}
        for at in queue[hopes[queue] <= bar].tolist():
            if hopes[at] > bar or not (fit := self._after(terms[at], cutoffs.get(size[at], np.inf))):
                continue
            cutoffs[size[at]] = min(
                cutoffs.get(size[at], np.inf), fit.deviance * (1 + CLEAR_LOSS) + CLEAR_LOSS
            )
            scores[at], separates[at] = scorer(np.array([fit.deviance]), size[at : at + 1])[0], fit.separates
            if tying(scores[at]) < bar:
                bar, self.found = tying(scores[at]), {terms[at]: fit}
        winner = self.winner(terms, scores, size, worst)
        if winner is None:
            return None
        return Move(int(terms[winner]), int(size[winner]), float(scores[winner]), bool(separates[winner]))

    def _stand_at(self, fit: Fit | None) -> None:
        assert fit is not None
        self.fit, self.found = fit, dict[int, Fit]()
        self.covariance: Floats | None = None
        if fit.last_step < np.inf:
            root = lapack.dtrtri(fit.factor.T)[0]
            self.covariance = root @ root.T

    def _outlook(self, terms: Ints, size: Ints) -> tuple[Floats, Floats]:
        """For each move, a guess at its deviance and a lower bound."""
        span, fit = self.span, self.fit
        inside = span.terms[terms]
        guess, least = np.zeros(len(terms)), np.zeros(len(terms))
        if self.covariance is None:
            return guess, least
        # Other moves are bounded within their refit, after its first step.
        single = (span.layout.widths[terms] == 1) & (size != span.size)
        at_once = min(MOST_AT_ONCE, max(16, WORK_PER_CALL // (len(self.design.y) * len(fit.members))))
        for chosen, bound in (single & inside, self._removals), (single & ~inside, self._additions):
            if len(columns := span.layout.starts[terms[chosen]]):
                pieces = [columns[start : start + at_once] for start in range(0, len(columns), at_once)]
                change, bounds = np.hstack(parallel_map(bound, pieces)) if pieces[1:] else bound(columns)
                # The bounds take the fit to be exact. This covers what its last step leaves open.
                slack = 1e-3 * np.abs(change) + 1e4 * fit.last_step + CLEAR_LOSS * fit.deviance
                guess[chosen], least[chosen] = (
                    fit.deviance + change,
                    np.fmax(fit.deviance + bounds - slack, 0),
                )
        return guess, least

    def _removals(self, columns: Ints) -> Floats:
        """Wald's statistics, and the least rises in deviance."""
        assert self.covariance is not None
        fit = self.fit
        positions = (columns[:, None] == fit.members).argmax(axis=1)
        beta = fit.beta[positions]
        pull = beta / self.covariance.diagonal()[positions]
        steps = self.covariance[positions] * -pull[:, None]
        return np.array(
            [beta * pull, move_bounds(self.data, fit.members, fit.state, steps, columns[:0], pull)]
        )

    def _additions(self, columns: Ints) -> Floats:
        """The score statistics, and the greatest falls in deviance, both as negative numbers."""
        assert self.covariance is not None
        fit = self.fit
        cross, own, score = entry_products(self.data[1], fit.members, columns, fit.state)
        explained = cross @ self.covariance
        information = own - np.einsum("ij,ij->i", cross, explained)
        sound = information > LEAST_INFORMATION * own
        slopes = score / np.where(sound, information, np.inf)
        bounds = move_bounds(self.data, fit.members, fit.state, explained * -slopes[:, None], columns, slopes)
        return np.array([-score * slopes, np.where(sound, bounds, -np.inf)])

    def _after(self, term: int, cutoff: float) -> Fit | None:
        """The fit after a term's move, unless its deviance is above the cutoff."""
        span, fit = self.span, self.fit
        members = fit.members
        beta: Floats | None = fit.beta
        new = np.arange(span.starts[term], span.starts[term + 1])
        if span.terms[term]:
            positions, new = span.leaving(term)[:2] if span.dormant else (span.positions(term), new[:0])
            staying = np.ones(len(members), bool)
            staying[positions] = False
            start = self._without(positions) if not len(new) else None
            members, beta = members[staying], None if start is None else start[staying]
        elif len(new) > 1:
            new = span.entering(term)[0]
        if len(new):
            members = np.concatenate([members, new - span.ones])
            beta = None if beta is None else np.concatenate([beta, np.zeros(len(new))])
        return self._fitted(members, beta, cutoff)

    def _without(self, positions: Ints) -> Floats | None:
        """Where the quadratic model is least with these coefficients at 0, if that is a fair start."""
        if self.covariance is None or not len(positions):
            return None
        rows = self.covariance[positions]
        pull, failed = lapack.dposv(rows[:, positions], self.fit.beta[positions])[1:]
        return None if failed else self.fit.beta - pull @ rows

    def _fitted(self, members: Ints, beta: Floats | None, cutoff: float = np.inf) -> Fit | None:
        n, k = len(self.design.y), len(members)
        state, factor = np.empty((4, n)), np.zeros((k, k))
        if not k:
            losses = self.design.family.unit_deviance(self.design.y, self.design.offset)
            return Fit(
                members, np.zeros(0), float(losses @ self.design.weights), False, np.inf, state, factor
            )
        start = np.where(members < 0, self.level, 0.0) if beta is None else beta
        steps = min(MOST_STEPS, max(1, WORK_PER_CALL // (n * k * (k + 50))))
        for _ in range(MOST_STEPS // steps):
            checkpoint()
            outcome, deviance, last_step = refit(self.data, members, start, cutoff, steps, state, factor)
            if outcome != UNFINISHED:
                break
        if beta is not None and outcome != BEATEN and outcome != SEPARATED and last_step == np.inf:
            return self._fitted(members, None, cutoff)  # a start that was too far out can stall
        if outcome == UNFINISHED:
            raise DataError(
                "A candidate's fit did not converge. Look for extreme values, or use penalty=lasso."
            )
        if outcome == BEATEN:
            return None
        return Fit(members, start, deviance, outcome == SEPARATED, last_step, state, factor)
