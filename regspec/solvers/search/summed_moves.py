"""The moves of a stepwise search by maximum likelihood, for a design that can only be summed over.

A pass over the rows is costly, so a step's refits run side by side and share their passes. Most moves need no
refit, since any fit is a *floor* for the models within it. A batch of weak columns gives one for adding each
of them, and the fit without a term gives one for removing it at any later step back.

The first round has those batches and the moves that least squares expects to do well. A second round has any
other move that its floor leaves open. So the best move is the one that refitting all would find.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.errors import ConvergenceError
from regspec.problem.design import Design
from regspec.solvers.likelihood.separation import separates_all_rows
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.path import Solution
from regspec.solvers.search.batches import clear_loss, weak_batches
from regspec.solvers.search.moves import Candidate, Move, Scorer, highest_tie
from regspec.solvers.search.refitted_moves import RefittedMoves

# No deviance is negative, and some criteria take its logarithm.
NO_FLOOR = float(np.finfo(float).tiny)


class SummedMoves(RefittedMoves):
    """Its solutions are marked `separated` only if they separate all the rows."""

    def __init__(self, design: Design, terms: Bools) -> None:
        super().__init__(design, terms, partial(_fit, design))
        self._floors = np.full(len(terms), NO_FLOOR)  # by term: its move cannot lead to a lower deviance

    def candidate(self) -> Candidate:
        return replace(super().candidate(), separates=self.solution.separated)

    def best(self, terms: Ints, scorer: Scorer, worst: float) -> Move | None:
        # Newton's method may miss the lowest of several minima, and then no fit is a floor.
        if self.design.family.convex_versions(self.design.n):
            self._fit_together(terms, [])
        else:
            self._fit_those_that_may_win(terms, scorer, worst)
        fitted = terms[np.isin(terms, list(self.tried))]
        move = super().best(fitted, scorer, worst) if len(fitted) else None
        if move is None:
            return None
        return replace(move, separates=self._after(move.term).separated)

    def make(self, term: int) -> None:
        if self.qr.terms[term]:
            self._floors[~self.qr.terms] = NO_FLOOR
            self._floors[term] = NO_FLOOR
        else:
            self._floors[:] = NO_FLOOR
        super().make(term)

    def _fit_those_that_may_win(self, terms: Ints, scorer: Scorer, worst: float) -> None:
        squares, size = self.least_squares(terms)
        deviance = self.solution.deviance
        expected = np.maximum(deviance * squares / max(self.qr.deviance, NO_FLOOR), NO_FLOOR)

        def open_moves(to_beat: float) -> Bools:
            least_scores = self.scores(terms, scorer, self._floors[terms], size)
            return (least_scores < np.inf) & (least_scores <= min(worst, highest_tie(to_beat)))

        first_round = open_moves(self.scores(terms, scorer, expected, size).min())
        single = np.flatnonzero(first_round & (self.design.layout.widths[terms] == 1) & (size > self.qr.size))
        batches = list(weak_batches(single, deviance - expected))
        for batch in batches:
            first_round[batch] = False
        self._fit_together(terms[first_round], [terms[batch] for batch in batches])

        found = np.array([self.tried[term].deviance for term in terms[first_round].tolist()])
        best_score = self.scores(terms[first_round], scorer, found, size[first_round]).min(initial=np.inf)
        self._fit_together(terms[open_moves(best_score) & ~first_round], [])

    def _fit_together(self, terms: Ints, batches: list[Ints]) -> None:
        """Fit each term's move and each batch of additions, and keep their floors."""

        def fit_move(term: int) -> None:
            self._keep_floor(np.array([term]), self._after(term))

        def fit_batch(batch: Ints) -> None:
            inside = self.qr.terms.copy()
            inside[batch] = True
            with suppress(ConvergenceError):
                self._keep_floor(batch, self.fit(self.design.layout.columns_of(inside), self.solution))

        fits = [partial(fit_move, term) for term in terms.tolist()]
        fits += [partial(fit_batch, batch) for batch in batches]
        self.design.side_by_side(lambda fit: fit(), fits)

    def _keep_floor(self, terms: Ints, fit: Solution) -> None:
        self._floors[terms] = max(fit.deviance - clear_loss(fit.deviance), NO_FLOOR)

    def least_deviance(self) -> float:
        try:
            return super().least_deviance()
        except ConvergenceError:
            return 0.0

    def separate_all_rows(self, models: list[Ints]) -> list[bool]:
        return self.design.side_by_side(lambda columns: self.fit(columns, None).separated, models)


def _fit(design: Design, columns: Ints, start: Solution | None) -> Solution:
    solution = fit_columns(design, columns, None if start is None else start.coefficients)
    if solution.separated and separates_all_rows(design, solution.coefficients)[0]:
        # All such models fit perfectly in the limit, so they tie.
        return replace(solution, deviance=0.0)
    return replace(solution, separated=False)
