"""The variances of random effects and curves are estimated by marginal likelihood."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.errors import ConvergenceError, DataError
from regspec.estimators.covariance.rule import rule_for
from regspec.estimators.dependent_smoothness import needs_design_effects, with_design_effects
from regspec.estimators.estimator import Estimator, OwnLikelihood
from regspec.estimators.fitted import Fitted
from regspec.estimators.penalised import PenalisedFits
from regspec.estimators.smoothing import smoothing_of, undersmoothed
from regspec.problem.design import Design
from regspec.problem.penalty import Penalty
from regspec.problem.rows import Rows
from regspec.solvers.blocks.cautions import may_be_overdispersed, overdispersion
from regspec.solvers.blocks.curves import CurveLikelihood
from regspec.solvers.blocks.curves_gaussian import GaussianCurves
from regspec.solvers.blocks.gaussian import GaussianLikelihood
from regspec.solvers.blocks.likelihood import BlockSolution, MarginalLikelihood
from regspec.solvers.blocks.lone_variance import LoneVarianceLikelihood, has_lone_variance
from regspec.solvers.blocks.variances import Variances
from regspec.solvers.likelihood.regression import Regression
from regspec.solvers.path import Path, Solution

if TYPE_CHECKING:
    from regspec.solvers.search.moves import Moves
    from regspec.solvers.search.subset_search import Search


def marginal_likelihood(design: Design) -> MarginalLikelihood:
    """Return a design's marginal likelihood, which keeps what the fits of all its models share."""
    return design.once(_marginal_likelihood)


def _marginal_likelihood(design: Rows) -> MarginalLikelihood:
    if not design.blocks:
        return GaussianCurves(design) if design.family.quadratic else CurveLikelihood(design)
    if design.family.quadratic:
        return LoneVarianceLikelihood(design) if has_lone_variance(design) else GaussianLikelihood(design)
    if (loss := design.family.given_effects(design.observed)) is None:
        raise DataError(
            f"A {design.family.name} model cannot have random effects. Those that can are gaussian, "
            "binomial, poisson, negbin, ordinal and cox. For errors that allow for groups, use cluster=."
        )
    if design.family.dispersion not in (1, "auto"):
        raise DataError(
            "With random effects the dispersion is 1, so leave out dispersion=. For more variation, add a "
            "random intercept for each row, or write se=robust."
        )
    from regspec.solvers.blocks.integrated import IntegratedLikelihood

    return IntegratedLikelihood(design, loss)


def _full_overdispersion(design: Rows) -> float | None:
    try:
        full = marginal_likelihood(design).maximise(np.arange(design.p))
    except ConvergenceError:
        return None  # A search need not reach the full model.
    return None if full.separated else overdispersion(design, full.coefficients)


@dataclass(frozen=True)
class Mixed(Estimator):
    """Its searches compare fits by maximum likelihood. A gaussian model that is chosen is fitted by REML."""

    undersmoothed: bool = False  # whether curves that are not kept are fitted for little bias

    def for_adjusting(self) -> "Mixed":
        return replace(self, undersmoothed=True)

    @property
    def fits_components(self) -> bool:
        return True

    @property
    def searches_own_fits(self) -> bool:
        return False

    def fit(self, design: Design, columns: Ints, start: Solution | None = None) -> Solution:
        likelihood = marginal_likelihood(design)
        if design.layout.term_signs is None:
            return self._reported(likelihood, columns, start)
        from regspec.solvers.blocks.signs import within_signs

        return within_signs(likelihood, partial(self._reported, likelihood), columns, start)

    def _reported(
        self, likelihood: MarginalLikelihood, columns: Ints, start: Solution | None = None
    ) -> BlockSolution:
        """Random effects model the dependence of the rows. Without them, curves have to allow for it."""
        design = likelihood.design
        solution = likelihood.reported(columns, start)
        if solution.separated or not isinstance(likelihood, CurveLikelihood):
            return solution
        if needs_design_effects(design.sampling):
            solution = with_design_effects(likelihood, solution, partial(self.fitted, design))
        return undersmoothed(likelihood, solution) if self.undersmoothed else solution

    def penalised(self, design: Design, penalty: Penalty) -> PenalisedFits:
        from regspec.estimators.mixed_penalty import PenalisedBlocks
        from regspec.estimators.mixed_ridge import PLAIN_RIDGE, CompressedRidge, compressed, is_wide_ridge

        assert isinstance(design, Rows)
        if not is_wide_ridge(design, penalty):
            return PenalisedBlocks(marginal_likelihood(design), penalty)
        compression = design.once(compressed, penalty)
        fits = PenalisedBlocks(marginal_likelihood(compression.rows), PLAIN_RIDGE)
        return CompressedRidge(design, penalty, compression, fits)

    def tests_steps_itself(self, design: Design) -> bool:
        return bool(design.blocks)

    def fitted(self, design: Design, solution: Solution) -> Fitted:
        assert isinstance(solution, BlockSolution)
        likelihood = marginal_likelihood(design)
        uncertainty = likelihood.uncertainty(solution)
        regression = Regression.of(design, solution.coefficients.columns)
        theta = regression.theta_of(solution.coefficients)
        assert isinstance(design, Rows)
        smoothing = smoothing_of(likelihood, solution, uncertainty.inverse) if design.layout.curves else None
        inverse = smoothing.inverse if smoothing else uncertainty.inverse
        if not design.blocks:
            return Fitted(regression, theta, inverse, smoothing=smoothing)
        if rule_for(design.sampling, overdispersed=False, family=design.family).kind != "classical":
            regression = replace(regression, design=likelihood.independent_rows(solution) or design)
        return Fitted(
            regression,
            theta,
            inverse,
            solution.dispersion,
            uncertainty.degrees_of_freedom,
            smoothing=smoothing,
            influence=likelihood.influence(solution, inverse),
            overdispersed=overdispersion(design, solution.coefficients) is not None,
        )

    def likelihood(self, design: Design) -> OwnLikelihood | None:
        assert isinstance(design, Rows)
        if not design.blocks:
            return None  # A curve's variance is counted in the size of each model that has it.
        likelihood = marginal_likelihood(design)
        variances = Variances(tuple(block.parts for block in design.blocks)).size
        return OwnLikelihood(likelihood.scale, design.family.nuisance + variances, likelihood.constant)

    def overdispersion(self, design: Design) -> float | None:
        assert isinstance(design, Rows)
        if not (design.blocks and may_be_overdispersed(design)) or design.wide:
            return None
        return design.once(_full_overdispersion)

    def moves(self, design: Design, terms: Bools) -> "Moves":
        from regspec.solvers.search.bounded_refits import BoundedRefits

        assert isinstance(design, Rows)
        return BoundedRefits(design, terms, marginal_likelihood(design).maximise)

    def subset_search(self, design: Design, walked: Path, best: int, may_separate: bool) -> "Search":
        from regspec.solvers.search.refitted_subsets import RefittedSearch

        return RefittedSearch(design, marginal_likelihood(design).maximise, walked, self.deviance_never_rises)
