"""The moves of a stepwise search by maximum likelihood, for a design that can only be summed over.

Every move is refitted. A pass over the rows costs far more than its arithmetic, so a step's refits run side
by side and share their passes.
"""

from dataclasses import replace
from functools import partial

from regspec.arrays import Bools, Ints
from regspec.errors import ConvergenceError
from regspec.problem.design import Design
from regspec.solvers.likelihood.separation import separates_all_rows
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.path import Solution
from regspec.solvers.search.moves import Candidate, Move, Scorer
from regspec.solvers.search.refitted_moves import RefittedMoves


class SummedMoves(RefittedMoves):
    """Its solutions are marked `separated` only if they separate all the rows."""

    def __init__(self, design: Design, terms: Bools) -> None:
        super().__init__(design, terms, partial(_fit, design))

    def candidate(self) -> Candidate:
        return replace(super().candidate(), separates=self.solution.separated)

    def best(self, terms: Ints, scorer: Scorer, worst: float) -> Move | None:
        self.design.side_by_side(self._after, terms.tolist())
        move = super().best(terms, scorer, worst)
        if move is None:
            return None
        return replace(move, separates=self._after(move.term).separated)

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
