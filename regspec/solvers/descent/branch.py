"""The candidates of one α, and the path that joins those of several."""

from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.errors import DataError, counted
from regspec.problem.penalty import Penalty
from regspec.problem.rows import Rows
from regspec.solvers.descent.freedom import elastic_df
from regspec.solvers.descent.path_solver import PathSolver, Stretch
from regspec.solvers.path import Path

# One row on the wrong side adds 2 log 2 times its weight to the deviance, so a fit below this has none.
SEPARATED_DEVIANCE = 1.0
# A fit with less than this share of the empty model's deviance left may be saturated.
SATURATION = 1e-3


@dataclass(frozen=True, eq=False)
class Branch:
    penalty: Penalty
    top: float
    stretch: Stretch  # as penalised
    shown: Stretch  # the same, or relaxed
    df: Floats | None = None
    notes: tuple[str, ...] = ()
    cut: bool = False  # candidates were left out, so the grid is not to be extended

    def _only(self, wanted: Bools) -> "Branch":
        if wanted.all():
            return self
        models = np.flatnonzero(wanted)
        return replace(self, stretch=self.stretch.take(models), shown=self.shown.take(models), cut=True)

    def within(self, most: int, automatic: bool) -> "Branch":
        """Without the candidates of more columns. An automatic grid ends at the first of them."""
        small = self.stretch.sizes <= most
        if not small.any():
            raise DataError(
                f"No value of lambda gives a model of at most {counted(most, 'column')}: "
                f"the smallest has {self.stretch.sizes.min()}. Raise max= or lambda."
            )
        return self._only(np.logical_and.accumulate(small) if automatic and small[0] else small)

    def finite(self, solver: PathSolver) -> "Branch":
        """Without the candidates whose unpenalised columns separate all rows."""
        left = self.shown.deviances - solver.least_deviance
        exists = ~np.isnan(left)
        if solver.design.family.interpolates:
            exists &= left > min(
                SEPARATED_DEVIANCE, SATURATION * (2 * solver.empty.value - solver.least_deviance)
            )
        if exists.all() or not exists.any():
            return self
        note = "Values of lambda whose columns separate all rows have no finite fit, and are left out."
        return replace(self._only(exists), notes=(note,))

    def within_reach(self, automatic: bool) -> "Branch":
        """Without the candidates whose linear predictor would overflow, unless that is all of them."""
        reached = ~np.isnan(self.stretch.deviances)
        first = self.stretch.lambdas[reached.argmin()]
        note = f"Values of lambda from {first:.3g} down all but separate the rows, and are left out."
        return replace(self._only(reached), notes=() if automatic else (note,)) if reached.any() else self

    def with_df(self, solver: PathSolver, even_if_costly: bool) -> "Branch":
        """For a penalty with a ridge part."""
        from regspec.solvers.ridge.path import ridge_df

        stretch, design = self.stretch, solver.design
        free = (
            solver.is_ridge and design.family.quadratic and not (isinstance(design, Rows) and design.sparse)
        )
        if not (free or even_if_costly):
            return self
        df, between = (
            stretch.sizes.astype(float),
            np.flatnonzero((stretch.lambdas > 0) & (stretch.lambdas < np.inf)),
        )
        if len(between):
            models = stretch.coefficients if len(between) == len(df) else stretch.coefficients.take(between)
            trace = elastic_df if self.penalty.alpha or design.layout.signs.any() else ridge_df
            df[between] = trace(design, self.penalty, stretch.lambdas[between], models)
        return replace(self, df=df)


@dataclass(frozen=True, eq=False)
class PenalisedPath(Path):
    branches: tuple[Branch, ...] = ()

    def place(self, index: int) -> tuple[Branch, int]:
        """A candidate's branch, and its position there."""
        for branch in self.branches:
            if index < len(branch.stretch.lambdas):
                break
            index -= len(branch.stretch.lambdas)
        return branch, index


def joined(branches: list[Branch]) -> PenalisedPath:
    shown = Stretch.stacked([branch.shown for branch in branches])
    counts = [len(branch.stretch.lambdas) for branch in branches]
    alphas = np.repeat([float(branch.penalty.alpha) for branch in branches], counts)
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
