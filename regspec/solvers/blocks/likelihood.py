"""A marginal likelihood is that of the fixed coefficients, with the random effects and curves
integrated out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.blocks import BlockEffects, GroupEffects
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.solvers.blocks.structure import Structure
from regspec.solvers.blocks.system import Gram
from regspec.solvers.likelihood.aliasing import estimable
from regspec.solvers.path import Solution
from regspec.solvers.search.ranking import Scale

if TYPE_CHECKING:
    from regspec.solvers.blocks.influence import InfluenceOf


@dataclass(frozen=True, eq=False)
class BlockSolution(Solution):
    """Its coefficients carry the groups' effects, and its deviance is that of maximum likelihood."""

    theta: Floats = field(kw_only=True)  # as `Variances.padded` lays it out, relative to the dispersion
    dispersion: float = field(default=1.0, kw_only=True)
    # Under ridge with more columns than rows, this is the same model in the columns that stand for those.
    compressed: Coefficients | None = field(default=None, kw_only=True)
    # For each of `theta`: how many times the dispersion its curve's noise was taken to be.
    design_effects: Floats | None = field(default=None, kw_only=True)

    def design_effect(self, place_in_theta: int) -> float:
        return 1.0 if self.design_effects is None else float(self.design_effects[place_in_theta])


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """These are the errors of a solution's intercepts and then its columns, in the design's units."""

    inverse: Floats  # their covariance, divided by the solution's dispersion
    # From some contrasts, as rows, to the degrees of freedom of their joint test. None gives Wald's z.
    degrees_of_freedom: Callable[[Floats], float] | None = None


def gram_of(structure: Structure, weights: Floats) -> Gram:
    """Return Z′WZ for a weight on each row."""
    if len(structure.blocks) <= 1:
        return Gram(structure, weights)
    from regspec.solvers.blocks.crossed import CrossedGram

    return CrossedGram(structure, weights)


class MarginalLikelihood(ABC):
    """This is the marginal likelihood of one design.

    A `start` may save time, and must not change an answer.
    """

    def __init__(self, design: Rows) -> None:
        self.design = design
        self.structure = design.once(Structure.of)

    @property
    @abstractmethod
    def scale(self) -> Scale:
        """−2 log L is scale(deviance) + `constant`, for a deviance that is never negative."""

    @property
    @abstractmethod
    def constant(self) -> float: ...

    @abstractmethod
    def maximise(self, columns: Ints, start: Solution | None = None) -> BlockSolution:
        """Return the maximum-likelihood fit of these columns, less any that are aliased."""

    def reported(self, columns: Ints, start: Solution | None = None) -> BlockSolution:
        """Return the fit of a model that has been chosen."""
        return self.maximise(columns, start)

    @abstractmethod
    def at_coefficients(self, model: Coefficients, start: Solution | None = None) -> BlockSolution:
        """Return the fit that holds these fixed coefficients, and maximises over everything else."""

    @abstractmethod
    def residuals(self, solution: BlockSolution) -> Floats:
        """Return −½ the derivative of the loss in each row's η, at fixed variances.

        The loss is −2 log L times the dispersion, so with no variances it is the family's deviance.
        """

    @abstractmethod
    def expansion(self, solution: BlockSolution, columns: Ints) -> tuple[Floats, Floats]:
        """Return that loss's score and information, for the intercepts and then these columns.

        The information may be approximate.
        """

    @abstractmethod
    def uncertainty(self, solution: BlockSolution) -> Uncertainty:
        """Return the model's own errors, for a solution of `reported`."""

    def working_weights(self, solution: Solution) -> Floats:
        """Return W: the loss's curvature in each row's η, at the groups' fitted effects."""
        eta = self.design.link(solution.coefficients)[0]
        return np.atleast_2d(self.design.loss.derivatives(eta, expected=True).curvature).sum(axis=0)

    def independent_rows(self, solution: BlockSolution) -> Rows | None:
        """Return rows whose plain regression has this solution's estimates and information, if any has.

        Robust errors are worked out from those.
        """
        return None

    def influence(self, solution: BlockSolution, covariance: Floats) -> "InfluenceOf | None":
        """Return what robust errors are worked out from, where there are no `independent_rows`."""
        return None

    def _estimable(self, columns: Ints) -> tuple[Ints, tuple[str, ...]]:
        """Return the columns that are not aliased, with notes on the others. A curve's never are."""
        if self._is_of_full_rank:
            return columns, ()
        curved = self.design.layout.curve_of[columns] >= 0
        found = estimable(self.design, columns[~curved])
        return columns[curved | np.isin(columns, found.columns)], found.notes

    @cached_property
    def _is_of_full_rank(self) -> bool:
        """This says whether the fixed columns are known to be independent, in every model."""
        design = self.design
        fixed = np.flatnonzero(design.layout.curve_of < 0)
        return design.tall and len(estimable(design, fixed).columns) == len(fixed)

    def with_effects(
        self, model: Coefficients, effects: Floats, covariances: list[Floats], dispersion: float = 1.0
    ) -> Coefficients:
        """Return one model with a flat vector of effects, and each block's covariance in the units of η."""
        if not covariances:
            return model
        parts = zip(self.structure.split(effects), self.design.blocks, covariances, strict=True)
        groups: GroupEffects = tuple(
            BlockEffects(own, block.present, each, dispersion) for own, block, each in parts
        )
        return replace(model, groups=(groups,))
