"""Moves for any loss but least squares: exact refits, but for those that a bound shows cannot win."""

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.rows import Rows
from regspec.runtime.jobs import parallel_map
from regspec.solvers.search.moves import Candidate, Move, Moves, Scorer, tying
from regspec.solvers.search.outlook import Outlook
from regspec.solvers.search.refitting import Refit, Refitter

# Moves are bounded together: few enough for their η to stay in the cache, and enough to repay reading X.
CELLS_AT_ONCE, FEWEST_AT_ONCE = 2**17, 8
# A refit is given up only when it loses by this share of the deviance, which is well clear of a tie.
CLEAR_LOSS = 1e-7


class LikelihoodMoves(Moves):
    """The QR decides which columns are aliased, since a fit's own weights vanish under separation."""

    def __init__(self, design: Rows, terms: Bools) -> None:
        super().__init__(design, terms)
        self.refitter = Refitter(design)
        self.loss, self.data = design.loss, self.refitter.data
        # By term, the change in deviance when its move was last tried: a guess where there is no other.
        self.changes = np.zeros(len(terms))
        # By term, a deviance that no model without it goes below, for as long as no term is added.
        self.floors = np.full(len(terms), self.loss.least_deviance)
        self._stand_at(self.refitter.fitted(self._members(self.qr.active), None))

    def candidate(self) -> Candidate:
        fit, qr = self.fit, self.qr
        return Candidate(qr.terms.copy(), fit.members, fit.beta, qr.size, fit.deviance, fit.separates)

    def make(self, term: int) -> None:
        fit = self.found.get(term) or self._after(term, np.inf)
        super().make(term)
        if self.qr.terms[term]:
            self.floors[:] = self.loss.least_deviance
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
            margin = CLEAR_LOSS * (1 + abs(fit.deviance))
            if self.qr.terms[terms[at]] and fit.last_step < np.inf:
                self.floors[terms[at]] = fit.deviance - margin
            if fit.beaten:
                continue
            cutoffs[size[at]] = min(cutoffs.get(size[at], np.inf), fit.deviance + margin)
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
        # By column, a start for its addition: the first Newton step, where that has been worked out.
        self.starts = np.zeros((len(self.data.x), len(fit.members) + len(self.refitter.slots)))
        self.starts[:, : len(fit.beta)] = fit.beta

    def _outlook(self, terms: Ints, size: Ints) -> tuple[Floats, Floats]:
        """For each move, a guess at its deviance and a lower bound."""
        qr, fit, data = self.qr, self.fit, self.data
        inside, guess = qr.terms[terms], fit.deviance + self.changes[terms]
        least = np.where(inside, self.floors[terms], self.loss.least_deviance)
        if fit.last_step == np.inf:
            return guess, least
        # Other moves are bounded within their refit, after its first step.
        single, outlook = (qr.layout.widths[terms] == 1) & (size != qr.size), Outlook(self.refitter, fit)
        at_once = max(FEWEST_AT_ONCE, CELLS_AT_ONCE // (len(data.offset) * data.equations * outlook.width))
        for chosen, look in (single & inside, outlook.removals), (single & ~inside, outlook.additions):
            if len(columns := qr.layout.starts[terms[chosen]]):
                pieces = [columns[start : start + at_once] for start in range(0, len(columns), at_once)]
                found = parallel_map(look, pieces) if pieces[1:] else [look(columns)]
                change, bounds, steps = map(np.concatenate, zip(*found, strict=True))
                if look == outlook.additions:
                    self.starts[columns] = steps
                    self.starts[columns, : len(fit.beta)] += fit.beta
                # The bounds take the fit to be exact. This covers what its last step leaves open.
                slack = 1e-3 * np.abs(change) + 1e4 * fit.last_step + CLEAR_LOSS * abs(fit.deviance)
                guess[chosen] = fit.deviance + change
                least[chosen] = np.fmax(fit.deviance + bounds - slack, least[chosen])
        return guess, least

    def _after(self, term: int, cutoff: float) -> Refit:
        """The fit after a term's move."""
        qr, fit, fitted = self.qr, self.fit, self.refitter.fitted
        first, end = qr.layout.starts[term : term + 2].tolist()
        if not qr.terms[term]:
            columns = qr.entering(term)[0] - qr.ones if end - first > 1 else np.arange(first, end)
            new = self.refitter.members(columns)
            beta = self.starts[first].copy() if end - first == 1 else np.append(fit.beta, 0.0 * new)
            return fitted(np.concatenate([fit.members, new]), beta, cutoff)
        equations = self.data.equations
        staying = ((fit.members < first * equations) | (fit.members >= end * equations)).nonzero()[0]
        if qr.dormant and len(returning := qr.leaving(term)[0]):
            return fitted(np.concatenate([fit.members[staying], self._members(returning)]), None, cutoff)
        return fitted(fit.members[staying], fit.restricted(staying), cutoff)
