"""For an estimator that can only fit, a stepwise search tries every move by refitting."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.problem.design import Design
from regspec.runtime.jobs import checkpoint
from regspec.solvers.likelihood.regression import Regression
from regspec.solvers.path import Solution
from regspec.solvers.search.moves import Candidate, Move, Moves, Scorer

# It fits some columns of one design, from the solution of a nearby model if there is one.
FitColumns: TypeAlias = Callable[[Ints, Solution | None], Solution]


class RefittedMoves(Moves):
    """Each refit starts from the model as it stands. A model's size is the columns that its fit estimates."""

    def __init__(self, design: Design, terms: Bools, fit: FitColumns) -> None:
        super().__init__(design, terms)
        self.design = design
        self.fit = fit
        self.solution = fit(design.layout.columns_of(terms), None)
        self.tried: dict[int, Solution] = {}  # by term: the fit after its move from the model as it stands

    def candidate(self) -> Candidate:
        model = self.solution.coefficients
        regression = Regression.of(self.design, model.columns)
        parameters = regression.parameters
        # A member's number is its column × the equations + its equation, where the intercepts' column is −1.
        intercepts = np.arange(parameters.baseline, parameters.intercepts) - parameters.equations
        predictors = np.arange(parameters.baseline, parameters.predictors)
        slopes = model.columns * parameters.equations + predictors[:, None]
        members = np.append(intercepts, slopes)
        values = regression.theta_of(model)
        return Candidate(
            self.qr.terms.copy(),
            members,
            values,
            self._size(self.solution),
            self.solution.deviance,
            groups=model.groups,
        )

    def best(self, terms: Ints, scorer: Scorer, worst: float) -> Move | None:
        fits = [self._after(term) for term in terms.tolist()]
        size = np.array([self._size(fit) for fit in fits])
        deviance = np.array([fit.deviance for fit in fits])
        # A term that adds nothing to estimate is never entered.
        allowed = self.qr.terms[terms] | (size > self._size(self.solution))
        scores = np.where(allowed, scorer(deviance, size), np.inf)
        at = self.winner(terms, scores, size, worst)
        return None if at is None else Move(int(terms[at]), int(size[at]), float(scores[at]))

    def make(self, term: int) -> None:
        self.solution = self._after(term)
        self.tried = {}
        changes = self.design.layout.after_move(self.qr.terms, term) != self.qr.terms
        for changed in np.flatnonzero(changes).tolist():
            super().make(changed)

    def least_deviance(self) -> float:
        """It is a bound only where a further column never raises the deviance."""
        return self.fit(np.arange(self.design.p), None).deviance

    def _size(self, solution: Solution) -> int:
        return self.design.layout.size_of(solution.coefficients.columns)

    def _after(self, term: int) -> Solution:
        """Return the fit with this term added if it is out, or removed if it is in."""
        if term not in self.tried:
            checkpoint()
            terms = self.design.layout.after_move(self.qr.terms, term)
            self.tried[term] = self.fit(self.design.layout.columns_of(terms), self.solution)
        return self.tried[term]
