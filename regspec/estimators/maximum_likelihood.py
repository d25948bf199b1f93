"""The default estimator is maximum likelihood, which for a gaussian response is least squares."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from regspec.arrays import Bools, Ints
from regspec.estimators.estimator import Estimator
from regspec.estimators.fitted import Fitted
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.path import Path, Solution

if TYPE_CHECKING:
    from regspec.solvers.search.moves import Moves
    from regspec.solvers.search.subset_search import Search


@dataclass(frozen=True)
class MaximumLikelihood(Estimator):
    """It minimises the family's deviance. Its searches update a fit, or bound it, in place of refitting."""

    @property
    def minimises_family_loss(self) -> bool:
        return True

    def fit(self, design: Design, columns: Ints, start: Solution | None = None) -> Solution:
        return fit_columns(design, columns, None if start is None else start.coefficients)

    def fitted(self, design: Design, solution: Solution) -> Fitted:
        return Fitted.of(design, solution.coefficients)

    def moves(self, design: Design, terms: Bools) -> "Moves":
        if design.family.quadratic:
            from regspec.solvers.search.moves import LeastSquaresMoves

            return LeastSquaresMoves(design, terms)
        if not isinstance(design, Rows):
            from regspec.solvers.search.summed_moves import SummedMoves

            return SummedMoves(design, terms)
        from regspec.solvers.search.likelihood_moves import LikelihoodMoves

        return LikelihoodMoves(design, terms)

    def subset_search(self, design: Design, walked: Path, best: int, may_separate: bool) -> "Search":
        if design.family.quadratic:
            from regspec.solvers.search.subset_least_squares import LeastSquaresSearch

            return LeastSquaresSearch(design)
        from regspec.solvers.search.subset_likelihood import LikelihoodSearch

        assert isinstance(design, Rows)
        return LikelihoodSearch(design, walked.coefficients.take([best]), may_separate)
