"""A walk is one stepwise search. It knows which moves are open to it, and where it has been.

A walk knows the rules that all stepwise methods share: kept terms stay, an interaction needs its margins, a
model has a largest size, and one that separates all the rows may not be chosen. Which move to take next is up
to the method, in `methods/stepwise.py`. What a move would give is up to the estimator's `Moves`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.design import Design
from regspec.runtime.jobs import checkpoint
from regspec.solvers.path import Path
from regspec.solvers.search.hierarchy import hierarchy_rules
from regspec.solvers.search.moves import Candidate, Move, Moves, Scorer, coefficients_of
from regspec.solvers.search.ranking import Ranking


class Walk:
    """`here` is the model as it stands, and `visited` is every model so far, in order."""

    def __init__(
        self,
        design: Design,
        ranking: Ranking,
        largest: int,
        moves: Moves,
        advance: Callable[[float], None],
        may_separate: bool = False,
    ) -> None:
        """The walk starts where `moves` stands, and calls `advance(1)` after each step to show progress.

        `largest` is the most columns that a chosen model may have. With `may_separate`, a model that
        separates all the rows competes like any other.
        """
        self.design = design
        self.layout = design.layout
        self.ranking = ranking
        self.largest = largest
        self.moves = moves
        self.may_separate = may_separate
        self._advance = advance
        self._interactions, self._margins = hierarchy_rules(self.layout).T
        self._drop_aliased_terms()
        self.here = moves.candidate()
        self.visited = [self.here]
        # These are the terms of each model that was met and found to separate all the rows.
        self.separating: list[Bools] = [self.here.terms] if self.here.separates else []

    def addable(self) -> Bools:
        """Return a mask of the terms that are out and have their margins in, if there is room for any."""
        inside = self.moves.qr.terms
        if self.here.size >= self.largest:
            return np.zeros_like(inside)
        addable = ~inside
        addable[self._interactions[~inside[self._margins]]] = False
        if self.layout.curves:
            # A curve brings its straight line with it, since a U shape may have no slope to enter by.
            addable |= self.layout.curved & ~inside
        return addable

    def removable(self) -> Bools:
        """Return a mask of the terms that are in, and are neither kept nor a margin of another that is in."""
        inside = self.moves.qr.terms
        removable = inside & ~self.layout.kept
        removable[self._margins[inside[self._interactions]]] = False
        return removable

    def eligible(self, candidate: Candidate) -> bool:
        """Return whether a model may be chosen."""
        return candidate.size <= self.largest and (self.may_separate or not candidate.separates)

    def score(self, candidate: Candidate) -> float:
        """Return a model's score under the ranking, which is infinite if it may not be chosen."""
        if not self.eligible(candidate):
            return np.inf
        return float(self.ranking(candidate.deviance, candidate.size))

    def best(self, terms: Bools, scorer: Scorer | None = None, worst: float = np.inf) -> Move | None:
        """Return the best move of the terms in a mask, if it scores at most `worst`.

        Moves are scored by the ranking, unless there is a `scorer`. None of them may grow past the largest
        size.
        """
        listed = terms.nonzero()[0]
        if not len(listed):
            return None
        unlimited: Scorer = self.ranking if scorer is None else scorer
        most = max(self.largest, self.here.size)

        def limited(deviance: Floats, size: Ints) -> Floats:
            return np.where(size <= most, unlimited(deviance, size), np.inf)

        move = self.moves.best(listed, limited if most < self.design.p else unlimited, worst)
        if move and move.separates:
            self.separating.append(self.terms_after(move))
        return move

    def best_allowed(self, terms: Bools, worst: float) -> Move | None:
        """Return the `best` move under the ranking, passing over those that are barred."""
        terms = terms.copy()
        while (move := self.best(terms, worst=worst)) and self.barred(move):
            terms[move.term] = False
        return move

    def barred(self, move: Move) -> bool:
        """Return whether a move leads to a model that separates all the rows, where that is not allowed."""
        return move.separates and not self.may_separate

    def terms_after(self, move: Move) -> Bools:
        """Return a mask of the terms that the model would have after a move."""
        return self.layout.after_move(self.here.terms, move.term)

    def take(self, move: Move) -> None:
        """Make the move, and add the model that it leads to to those visited."""
        self.moves.make(move.term)
        if move.size <= self.here.size:
            self._drop_aliased_terms()
        self.here = self.moves.candidate()
        self.visited.append(self.here)
        self._advance(1)
        checkpoint()

    def path(self, candidates: Sequence[Candidate], settled: bool, notes: tuple[str, ...]) -> Path:
        """Return some of the models visited as a path. If it is `settled`, the last is the chosen one."""
        size = np.array([candidate.size for candidate in candidates])
        deviance = np.array([candidate.deviance for candidate in candidates])
        terms = np.array([candidate.terms for candidate in candidates])
        coefficients = coefficients_of(self.design, [(each.members, each.beta) for each in candidates])
        if groups := tuple(effects for each in candidates for effects in each.groups or ()):
            coefficients = replace(coefficients, groups=groups)
        return Path(coefficients, size, deviance, size.astype(float), terms, settled=settled, notes=notes)

    def _drop_aliased_terms(self) -> None:
        """Remove the free terms all of whose columns are aliased with others, the latest first."""
        qr = self.moves.qr
        if qr.size == self.layout.widths @ qr.terms:
            return
        for term in qr.terms.nonzero()[0][::-1]:
            if not len(qr.positions(term)) and self.removable()[term]:
                self.moves.make(term)
