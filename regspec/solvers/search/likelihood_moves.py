"""Moves for any loss but least squares: exact refits, but for those that a bound shows cannot win."""

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.rows import Rows
from regspec.runtime.jobs import parallel_map
from regspec.solvers.kernels.refits import TILE, entry_products, move_bounds
from regspec.solvers.search.moves import Candidate, Move, Moves, Scorer, tying
from regspec.solvers.search.refitting import WORK_PER_CALL, Refit, Refitter

# Moves that are bounded together, so that their tile of rows stays in the cache.
MOST_AT_ONCE = 256
# A refit is given up only when it loses by this share of the deviance, which is well clear of a tie.
CLEAR_LOSS = 1e-7
# A move that keeps less than this share of its information has too inexact a step for a bound.
LEAST_INFORMATION = 1e-9


class LikelihoodMoves(Moves):
    """The QR decides which columns are aliased, since a fit's own weights vanish under separation."""

    def __init__(self, design: Rows, terms: Bools) -> None:
        super().__init__(design, terms)
        self.refitter = Refitter(design)
        self.loss, self.data = design.loss, self.refitter.data
        # By term, the change in deviance when its move was last tried: a guess where there is no other.
        self.changes = np.zeros(len(terms))
        self._stand_at(self.refitter.fitted(self._members(self.qr.active), None))

    def candidate(self) -> Candidate:
        fit, qr = self.fit, self.qr
        return Candidate(qr.terms.copy(), fit.members, fit.beta, qr.size, fit.deviance, fit.separates)

    def make(self, term: int) -> None:
        fit = self.found.get(term) or self._after(term, np.inf)
        super().make(term)
        members = self._members(self.qr.active)
        self.changes[term] = self.fit.deviance - fit.deviance
        # Rounding can leave a column on the other side of the limit for aliasing than was foreseen.
        self._stand_at(fit if len(members) == len(fit.members) else self.refitter.fitted(members, None))

    def best(self, terms: Ints, scorer: Scorer, worst: float) -> Move | None:
        size = self.least_squares(terms)[1]
        guess, least = self._outlook(terms, size)
        hopes = self.scores(terms, scorer, least, size)
        queue = np.argsort(scorer(guess, size), kind="stable")
        queue = queue[hopes[queue] < np.inf]
        scores, separates = np.full(len(terms), np.inf), np.zeros(len(terms), bool)
        bar, cutoffs, self.found = worst, dict[int, float](), {}
        for at in queue[hopes[queue] <= bar].tolist():
            if hopes[at] > bar:
                continue
            fit = self._after(terms[at], cutoffs.get(size[at], np.inf))
            self.changes[terms[at]] = fit.deviance - self.fit.deviance
            if fit.beaten:
                continue
            cutoff = fit.deviance + CLEAR_LOSS * (1 + abs(fit.deviance))
            cutoffs[size[at]] = min(cutoffs.get(size[at], np.inf), cutoff)
            scores[at], separates[at] = scorer(np.array([fit.deviance]), size[at : at + 1])[0], fit.separates
            if tying(scores[at]) < bar:
                bar, self.found = tying(scores[at]), {terms[at]: fit}
        winner = self.winner(terms, scores, size, worst)
        if winner is None:
            return None
        return Move(int(terms[winner]), int(size[winner]), float(scores[winner]), bool(separates[winner]))

    def _members(self, active: Ints) -> Ints:
        return self.refitter.members(active - self.qr.ones)

    def _stand_at(self, fit: Refit) -> None:
        self.fit, self.found = fit, dict[int, Refit]()
        self.coupled: Floats = np.empty((0, 0))
        # By column, a start for its addition: the first Newton step, where that has been worked out.
        self.starts = np.zeros((len(self.data.x), len(fit.members) + 1))
        self.starts[:, :-1] = fit.beta

    def _outlook(self, terms: Ints, size: Ints) -> tuple[Floats, Floats]:
        """For each move, a guess at its deviance and a lower bound."""
        qr, fit, data = self.qr, self.fit, self.data
        inside, floor = qr.terms[terms], self.loss.least_deviance
        guess, least = fit.deviance + self.changes[terms], np.full(len(terms), floor)
        if fit.last_step == np.inf or data.equations > 1:
            return guess, least
        if data.loss.rank:
            rows = np.where(fit.members[:, None] < 0, 1.0, data.x[fit.members])
            self.coupled = self.loss.coupled(fit.derivatives, rows)
        # Other moves are bounded within their refit, after its first step.
        single = (qr.layout.widths[terms] == 1) & (size != qr.size)
        at_once = min(MOST_AT_ONCE, max(16, WORK_PER_CALL // (len(data.offset) * (len(fit.members) + 1))))
        for chosen, bound in (single & inside, self._removals), (single & ~inside, self._additions):
            if len(columns := qr.layout.starts[terms[chosen]]):
                pieces = [columns[start : start + at_once] for start in range(0, len(columns), at_once)]
                change, bounds = np.hstack(parallel_map(bound, pieces)) if pieces[1:] else bound(columns)
                # The bounds take the fit to be exact. This covers what its last step leaves open.
                slack = 1e-3 * np.abs(change) + 1e4 * fit.last_step + CLEAR_LOSS * abs(fit.deviance)
                guess[chosen] = fit.deviance + change
                least[chosen] = np.fmax(fit.deviance + bounds - slack, floor)
        return guess, least

    def _removals(self, columns: Ints) -> Floats:
        """Wald's statistics, and the least rises in deviance."""
        fit, covariance = self.fit, self.fit.covariance()
        positions = (columns[:, None] == fit.members).argmax(axis=1)
        beta, information = fit.beta[positions], 1 / covariance.diagonal()[positions]
        directions, wald = covariance[positions] * information[:, None], beta**2 * information
        rises = self._bounds(directions * -beta[:, None], columns[:0], beta, wald)
        return np.array([wald, np.where(self._sound(information, directions, 0), rises, 0)])

    def _additions(self, columns: Ints) -> Floats:
        """The score statistics, and the greatest falls in deviance, both as negative numbers."""
        fit = self.fit
        k, count = len(fit.members), len(columns)
        products = np.empty((count + 1, k + 2))
        entry_products(
            self.data.x, fit.members, columns, fit.state, np.empty((k + count + 2, TILE)), products
        )
        cross, score, own, member_scores = (
            products[:-1, :k],
            products[:-1, k],
            products[:-1, -1],
            products[-1, :k],
        )
        information = own
        if self.data.loss.rank:
            coupled = self.loss.coupled(fit.derivatives, self.data.x[columns])
            cross, information = cross - coupled @ self.coupled.T, own - np.vecdot(coupled, coupled)
        # A product with the covariance would miss the score equations when that is ill-conditioned.
        explained = lapack.dpotrs(fit.factor.T, cross.T)[0].T if len(fit.members) else cross
        # The members' scores are all but 0, yet they would swamp that of a nearly aliased column.
        score -= explained @ member_scores
        information = information - np.vecdot(cross, explained)
        sound = self._sound(information, explained, own)
        slopes = score / np.where(sound, information, np.inf)
        steps = explained * -slopes[:, None]
        self.starts[columns] = np.column_stack([fit.beta + steps, slopes])
        bounds = self._bounds(steps, columns, slopes, score * slopes)
        return np.array([-score * slopes, np.where(sound, bounds, -np.inf)])

    def _bounds(self, steps: Floats, entering: Ints, slopes: Floats, squares: Floats) -> Floats:
        if self.data.rate == np.inf:
            return np.full(len(steps), -np.inf)
        fit, sums = self.fit, np.zeros((len(steps), 4))
        moves, tile = np.empty((len(steps), steps.shape[1] + 2)), np.empty((sum(steps.shape) + 1, TILE))
        moves[:, :-2], moves[:, -2], moves[:, -1] = steps, slopes, squares
        move_bounds(self.data, fit.members, fit.state, moves, entering, tile, sums)
        return sums[:, 0]

    def _sound(self, information: Floats, directions: Floats, own: Floats | float) -> Bools:
        """Whether the information along each direction stands clear of the terms that cancel in it."""
        return information > LEAST_INFORMATION * (own + directions**2 @ (self.fit.factor**2).sum(axis=1))

    def _after(self, term: int, cutoff: float) -> Refit:
        """The fit after a term's move."""
        qr, fit, fitted = self.qr, self.fit, self.refitter.fitted
        first, end = qr.layout.starts[term : term + 2].tolist()
        if not qr.terms[term]:
            columns = qr.entering(term)[0] - qr.ones if end - first > 1 else np.arange(first, end)
            new = self.refitter.members(columns)
            beta = (
                self.starts[first].copy() if len(new) == 1 == end - first else np.append(fit.beta, 0.0 * new)
            )
            return fitted(np.concatenate([fit.members, new]), beta, cutoff)
        equations = self.data.equations
        staying = ((fit.members < first * equations) | (fit.members >= end * equations)).nonzero()[0]
        if qr.dormant and len(returning := qr.leaving(term)[0]):
            return fitted(np.concatenate([fit.members[staying], self._members(returning)]), None, cutoff)
        return fitted(fit.members[staying], fit.restricted(staying), cutoff)
