"""A branch is the candidates that a penalty offers for one α, and a path joins the branches."""

from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.errors import DataError, counted
from regspec.problem.penalty import Penalty
from regspec.solvers.descent.path_solver import PathSolver
from regspec.solvers.descent.segment import Segment
from regspec.solvers.likelihood.separation import separates_all_rows
from regspec.solvers.path import Path

# A fit on its way to infinity has next to no deviance left, so one with more than this is not tested.
SEPARATED_DEVIANCE = 1.0
# A fit with less than this share of the empty model's deviance left may be saturated.
SATURATION = 1e-3


@dataclass(frozen=True, eq=False)
class Branch:
    """A branch has a candidate model for each λ of a grid, at one mix α of the lasso and ridge."""

    penalty: Penalty
    lambda_max: float  # the least λ at which the model is empty
    penalised: Segment
    shown: Segment  # the candidates: the same fits, or their relaxed versions
    df: Floats | None = None  # each candidate's degrees of freedom, if they are known
    notes: tuple[str, ...] = ()
    cut: bool = False  # candidates were left out, so the grid is not to be extended

    def up_to_size(self, most: int, automatic: bool) -> "Branch":
        """Leave out the candidates of more than `most` columns. An automatic grid ends at the first."""
        small = self.penalised.sizes <= most
        if not small.any():
            raise DataError(
                f"No value of lambda gives a model of at most {counted(most, 'column')}: "
                f"the smallest has {self.penalised.sizes.min()}. Raise max= or lambda."
            )
        if automatic and small[0]:
            small = np.logical_and.accumulate(small)
        return self._only(small)

    def without_separated(self, solver: PathSolver) -> "Branch":
        """Leave out the candidates whose unpenalised columns separate all rows, unless none is left."""
        deviance_left = self.shown.deviances - solver.least_deviance
        finite = ~np.isnan(deviance_left)
        if solver.design.family.interpolates:
            empty_deviance = 2 * solver.empty.loss - solver.least_deviance
            suspects = np.flatnonzero(deviance_left <= min(SEPARATED_DEVIANCE, SATURATION * empty_deviance))
            if len(suspects):
                finite[suspects] = ~separates_all_rows(solver.design, self.shown.coefficients.take(suspects))
        if finite.all() or not finite.any():
            return self
        note = "Values of lambda whose columns separate all rows have no finite fit, and are left out."
        return replace(self._only(finite), notes=(note,))

    def without_overflowed(self, automatic: bool) -> "Branch":
        """Leave out the candidates whose linear predictor would overflow, unless that is all of them."""
        solved = ~np.isnan(self.penalised.deviances)
        if solved.all() or not solved.any():
            return self
        if automatic:
            return self._only(solved)
        first = self.penalised.lambdas[solved.argmin()]
        note = f"Values of lambda from {first:.3g} down all but separate the rows, and are left out."
        return replace(self._only(solved), notes=(note,))

    def _only(self, wanted: Bools) -> "Branch":
        if wanted.all():
            return self
        models = np.flatnonzero(wanted)
        return replace(self, penalised=self.penalised.take(models), shown=self.shown.take(models), cut=True)


@dataclass(frozen=True, eq=False)
class PenalisedPath(Path):
    """This path has the candidates of every branch, one branch after another."""

    branches: tuple[Branch, ...] = ()

    def locate(self, index: int) -> tuple[Branch, int]:
        """Return a candidate's branch, and its position there."""
        for branch in self.branches:
            if index < len(branch.penalised):
                return branch, index
            index -= len(branch.penalised)
        raise IndexError("The path has no such candidate.")


def joined(branches: list[Branch]) -> PenalisedPath:
    """Return the path of these branches. It has degrees of freedom only if all of them do."""
    shown = Segment.stacked([branch.shown for branch in branches])
    lengths = [len(branch.penalised) for branch in branches]
    alphas = np.repeat([float(branch.penalty.alpha) for branch in branches], lengths)
    dfs = [branch.df for branch in branches if branch.df is not None]
    return PenalisedPath(
        shown.coefficients,
        shown.sizes,
        shown.deviances,
        np.concatenate(dfs) if len(dfs) == len(branches) else None,
        labels={"lambda": shown.lambdas, "alpha": alphas},
        notes=tuple(dict.fromkeys(note for branch in branches for note in branch.notes)),
        branches=tuple(branches),
    )
