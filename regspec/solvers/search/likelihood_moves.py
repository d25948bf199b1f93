"""Moves for logistic and Poisson models: exact refits, but for those that a bound shows cannot win."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.families import BINOMIAL
from regspec.problem.rows import Rows
from regspec.runtime.jobs import checkpoint, parallel_map
from regspec.solvers.kernels.refits import (
    BEATEN,
    INTERCEPT,
    SEPARATED,
    UNFINISHED,
    Data,
    entry_products,
    move_bounds,
    refit,
)
from regspec.solvers.likelihood.newton import null_intercept, solved
from regspec.solvers.likelihood.unpenalised import fit_columns, separation_by
from regspec.solvers.search.moves import Candidate, Move, Moves, Scorer, tying

# Multiplications in one call of a kernel: about a tenth of a second.
WORK_PER_CALL = 2 * 10**9
# A refit that needs more steps than this is crawling: even separation takes only about 35.
QUICK_STEPS = 80
# Moves that are bounded together, so that their tile of rows stays in the cache.
MOST_AT_ONCE = 256
# A refit is given up only when it loses by this share of the deviance, which is well clear of a tie.
CLEAR_LOSS = 1e-7
# A move that keeps less than this share of its information has too inexact a step for a bound.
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


class Refitter:
    def __init__(self, design: Rows) -> None:
        self.design, self.data, self.level = design, kernel_data(design), null_intercept(design)

    def fitted(self, members: Ints, start: Floats | None, cutoff: float = np.inf) -> Fit | None:
        """The fit of members that are not aliased, or None if its deviance is above the cutoff."""
        n, k = len(self.design.y), len(members)
        state, factor = np.empty((4, n)), np.zeros((k, k))
        beta = np.where(members == INTERCEPT, self.level, 0.0) if start is None else start
        steps = min(QUICK_STEPS, max(1, WORK_PER_CALL // (n * (k + 50) ** 2)))
        for _ in range(QUICK_STEPS // steps if k else 0):
            checkpoint()
            outcome, deviance, last_step = refit(self.data, members, beta, cutoff, steps, state, factor)
            if outcome == BEATEN:
                return None
            if outcome == SEPARATED or last_step < np.inf:
                return Fit(members, beta, deviance, outcome == SEPARATED, last_step, state, factor)
            if outcome != UNFINISHED:
                break
        if start is not None:
            return self.fitted(members, None, cutoff)
        # Where the kernel stalls, the slower fit with every safeguard takes over.
        solution = fit_columns(self.design, members[members != INTERCEPT])
        coefficients = solution.coefficients
        beta = np.append(coefficients.dense(self.design.p), coefficients.intercepts)[members]
        found = separation_by(self.design, coefficients.columns) if solution.separated else None
        separates = found is not None and found.rows >= self.design.n
        return Fit(members, beta, solution.deviance, separates, np.inf, state, factor)


class LikelihoodMoves(Moves):
    """The span decides which columns are aliased, since a fit's own weights vanish under separation."""

    def __init__(self, design: Rows, terms: Bools) -> None:
        super().__init__(design, terms)
        refitter = Refitter(design)
        self.rows, self.data, self._fitted = len(design.y), refitter.data, refitter.fitted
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
            cutoff = fit.deviance + CLEAR_LOSS * (1 + fit.deviance)
            cutoffs[size[at]] = min(cutoffs.get(size[at], np.inf), cutoff)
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
        at_once = min(MOST_AT_ONCE, max(16, WORK_PER_CALL // (self.rows * len(fit.members))))
        for chosen, bound in (single & inside, self._removals), (single & ~inside, self._additions):
            if len(columns := span.layout.starts[terms[chosen]]):
                pieces = [columns[start : start + at_once] for start in range(0, len(columns), at_once)]
                change, bounds = np.hstack(parallel_map(bound, pieces)) if pieces[1:] else bound(columns)
                # The bounds take the fit to be exact. This covers what its last step leaves open.
                slack = 1e-3 * np.abs(change) + 1e4 * fit.last_step + CLEAR_LOSS * fit.deviance
                guess[chosen] = fit.deviance + change
                least[chosen] = np.fmax(fit.deviance + bounds - slack, 0)
        return guess, least

    def _removals(self, columns: Ints) -> Floats:
        """Wald's statistics, and the least rises in deviance."""
        assert self.covariance is not None
        fit = self.fit
        positions = (columns[:, None] == fit.members).argmax(axis=1)
        beta, information = fit.beta[positions], 1 / self.covariance.diagonal()[positions]
        directions = self.covariance[positions] * information[:, None]
        rises = move_bounds(self.data, fit.members, fit.state, directions * -beta[:, None], columns[:0], beta)
        return np.array([beta**2 * information, np.where(self._sound(information, directions, 0), rises, 0)])

    def _additions(self, columns: Ints) -> Floats:
        """The score statistics, and the greatest falls in deviance, both as negative numbers."""
        fit = self.fit
        cross, own, score, member_scores = entry_products(self.data[1], fit.members, columns, fit.state)
        # A product with the covariance would miss the score equations when that is ill-conditioned.
        explained = solved(fit.factor.T, cross.T).T
        # The members' scores are all but 0, yet they would swamp that of a nearly aliased column.
        score -= explained @ member_scores
        information = own - np.einsum("ij,ij->i", cross, explained)
        sound = self._sound(information, explained, own)
        slopes = score / np.where(sound, information, np.inf)
        bounds = move_bounds(self.data, fit.members, fit.state, explained * -slopes[:, None], columns, slopes)
        return np.array([-score * slopes, np.where(sound, bounds, -np.inf)])

    def _sound(self, information: Floats, directions: Floats, own: Floats | float) -> Bools:
        """Whether the information along each direction stands clear of the terms that cancel in it."""
        return information > LEAST_INFORMATION * (own + directions**2 @ (self.fit.factor**2).sum(axis=1))

    def _after(self, term: int, cutoff: float) -> Fit | None:
        """The fit after a term's move, unless its deviance is above the cutoff."""
        span, fit = self.span, self.fit
        first, end = span.layout.starts[term : term + 2]
        if not span.terms[term]:
            new = span.entering(term)[0] - span.ones if end - first > 1 else [first]
            beta = np.concatenate([fit.beta, np.zeros(len(new))])
            return self._fitted(np.concatenate([fit.members, new]), beta, cutoff)
        staying = (fit.members < first) | (fit.members >= end)
        if span.dormant and len(returning := span.leaving(term)[0]):
            return self._fitted(np.concatenate([fit.members[staying], returning - span.ones]), None, cutoff)
        start = self._without((~staying).nonzero()[0])
        return self._fitted(fit.members[staying], None if start is None else start[staying], cutoff)

    def _without(self, positions: Ints) -> Floats | None:
        """Where the quadratic model is least with these coefficients at 0, if that is a fair start."""
        if self.covariance is None or not len(positions):
            return None
        rows = self.covariance[positions]
        pull, failed = lapack.dposv(rows[:, positions], self.fit.beta[positions])[1:]
        return None if failed else self.fit.beta - pull @ rows
