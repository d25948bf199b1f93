"""One walk through the models: which moves are open, and where it has been."""

from collections.abc import Callable, Sequence

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.design import Design
from regspec.runtime.jobs import checkpoint
from regspec.solvers.path import Path
from regspec.solvers.search.hierarchy import needs_of
from regspec.solvers.search.moves import Candidate, Move, Moves, Scorer, gathered
from regspec.solvers.search.ranking import Ranking


class Walk:
    """`here` is the model as it stands, and `visited` every model so far, in order."""

    def __init__(
        self, design: Design, ranking: Ranking, largest: int, moves: Moves, advance: Callable[[float], None]
    ) -> None:
        self.design, self.layout, self.ranking, self.advance = design, design.layout, ranking, advance
        self.largest = largest
        self._interactions, self._margins = needs_of(self.layout).T
        self._moves = moves
        self._prune()
        self.here = self._moves.candidate()
        self.visited = [self.here]
        # The terms of each model that was met and found to separate all rows.
        self.separating: list[Bools] = [self.here.terms] if self.here.separates else []
        self.may_separate = False

    def addable(self) -> Bools:
        inside = self._moves.qr.terms
        open_terms = ~inside if self.here.size < self.largest else np.zeros_like(inside)
        open_terms[self._interactions[~inside[self._margins]]] = False
        return open_terms

    def removable(self) -> Bools:
        inside = self._moves.qr.terms
        open_terms = inside & ~self.layout.kept
        open_terms[self._margins[inside[self._interactions]]] = False
        return open_terms

    def score(self, candidate: Candidate) -> float:
        """Infinite for a model that may not be chosen."""
        if not self.eligible(candidate):
            return np.inf
        return float(self.ranking(candidate.deviance, candidate.size))

    def eligible(self, candidate: Candidate) -> bool:
        return candidate.size <= self.largest and (self.may_separate or not candidate.separates)

    def best(self, terms: Bools, scorer: Scorer | None = None, worst: float = np.inf) -> Move | None:
        """The best move of these terms, by default under the ranking, if it scores `worst` or better."""
        chosen = terms.nonzero()[0]
        if not len(chosen):
            return None
        scorer, most = scorer or self.ranking, max(self.largest, self.here.size)

        def within_size(deviance: Floats, size: Ints) -> Floats:
            return np.where(size <= most, scorer(deviance, size), np.inf)

        move = self._moves.best(chosen, within_size if most < self.design.p else scorer, worst)
        if move and move.separates:
            self.separating.append(self.terms_after(move))
        return move

    def best_eligible(self, terms: Bools, scorer: Scorer | None = None, worst: float = np.inf) -> Move | None:
        """The same, passing over moves to a model that separates all rows."""
        while (move := self.best(terms, scorer, worst)) and self.barred(move):
            terms[move.term] = False
        return move

    def barred(self, move: Move) -> bool:
        return move.separates and not self.may_separate

    def terms_after(self, move: Move) -> Bools:
        terms = self.here.terms.copy()
        terms[move.term] ^= True
        return terms

    def take(self, move: Move) -> None:
        self._moves.make(move.term)
        if move.size <= self.here.size:
            self._prune()
        self.here = self._moves.candidate()
        self.visited.append(self.here)
        self.advance(1)
        checkpoint()

    def _prune(self) -> None:
        """Drop the free terms that have no column of their own: an aliased later term gives way."""
        qr = self._moves.qr
        if qr.size == self.layout.widths @ qr.terms:
            return
        for term in qr.terms.nonzero()[0][::-1]:
            if not len(qr.positions(term)) and self.removable()[term]:
                self._moves.make(term)

    def path(self, candidates: Sequence[Candidate], settled: bool, notes: tuple[str, ...]) -> Path:
        size = np.array([candidate.size for candidate in candidates])
        coefficients = gathered(self.design, [(each.members, each.beta) for each in candidates])
        deviance = np.array([candidate.deviance for candidate in candidates])
        terms = np.array([candidate.terms for candidate in candidates])
        return Path(coefficients, size, deviance, size.astype(float), terms, settled=settled, notes=notes)
