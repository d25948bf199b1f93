"""The candidates of one α, and the path that joins those of several."""

from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.errors import DataError, counted
from regspec.problem.design import Design
from regspec.problem.families import BINOMIAL, GAUSSIAN
from regspec.problem.penalty import Penalty
from regspec.problem.rows import Rows
from regspec.solvers.descent.fits import Fits, Fitter
from regspec.solvers.descent.freedom import elastic_df
from regspec.solvers.descent.relax import relaxed
from regspec.solvers.path import Path
from regspec.solvers.ridge.path import ridge_df

# One row on the wrong side adds 2 log 2 times its weight to the deviance, so a fit below this has none.
SEPARATED_DEVIANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Branch:
    objective: Penalty
    top: float
    fits: Fits  # as penalised
    shown: Fits  # the same, or relaxed
    df: Floats | None = None
    notes: tuple[str, ...] = ()
    cut: bool = False  # candidates were left out, so the grid is not to be extended

    def _only(self, wanted: Bools) -> "Branch":
        if wanted.all():
            return self
        models = np.flatnonzero(wanted)
        return replace(self, fits=self.fits.take(models), shown=self.shown.take(models), cut=True)

    def within(self, most: int, automatic: bool) -> "Branch":
        """Without the candidates of more columns. An automatic grid ends at the first of them."""
        small = self.fits.sizes <= most
        if not small.any():
            raise DataError(
                f"No value of lambda gives a model of at most {counted(most, 'column')}: "
                f"the smallest has {self.fits.sizes.min()}. Raise max= or lambda."
            )
        return self._only(np.logical_and.accumulate(small) if automatic and small[0] else small)

    def relaxed(self, fitter: Fitter) -> "Branch":
        branch = replace(self, shown=relaxed(fitter, self.fits))
        exists = branch.shown.deviances > SEPARATED_DEVIANCE
        if fitter.design.family is not BINOMIAL or exists.all() or not exists.any():
            return branch
        note = "Values of lambda whose columns separate all rows have no relaxed fit, and are left out."
        return replace(branch._only(exists), notes=(note,))

    def with_df(self, design: Design, even_if_costly: bool) -> "Branch":
        """For an objective with a ridge part."""
        fits, alpha = self.fits, self.objective.alpha
        free = not alpha and design.family is GAUSSIAN and not (isinstance(design, Rows) and design.sparse)
        if not (free or even_if_costly):
            return self
        df, between = fits.sizes.astype(float), np.flatnonzero((fits.lambdas > 0) & (fits.lambdas < np.inf))
        if len(between):
            models = fits.coefficients if len(between) == len(df) else fits.coefficients.take(between)
            trace = elastic_df if alpha else ridge_df
            df[between] = trace(design, self.objective, fits.lambdas[between], models)
        return replace(self, df=df)


@dataclass(frozen=True, eq=False)
class PenalisedPath(Path):
    branches: tuple[Branch, ...] = ()

    def place(self, index: int) -> tuple[Branch, int]:
        """A candidate's branch, and its position there."""
        for branch in self.branches:
            if index < len(branch.fits.lambdas):
                break
            index -= len(branch.fits.lambdas)
        return branch, index


def joined(branches: list[Branch]) -> PenalisedPath:
    shown = Fits.stacked([branch.shown for branch in branches])
    counts = [len(branch.fits.lambdas) for branch in branches]
    alphas = np.repeat([float(branch.objective.alpha) for branch in branches], counts)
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
