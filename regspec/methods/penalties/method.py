"""Ridge, the lasso and the elastic net, as a method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import DataError, counted
from regspec.methods.path import Judgement, Method, Path, Solution
from regspec.methods.penalties import grid
from regspec.methods.penalties.bound import bounded
from regspec.methods.penalties.fits import Fits, Fitter
from regspec.methods.penalties.freedom import elastic_df
from regspec.methods.penalties.objective import Objective
from regspec.methods.penalties.passes import PassFitter
from regspec.methods.penalties.relax import relaxed
from regspec.methods.penalties.solver import Goal
from regspec.methods.unpenalised import existing, fit_columns
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.families import BINOMIAL, GAUSSIAN
from regspec.problem.rows import Rows
from regspec.runtime import parallel_map

# The largest violation of the optimality conditions, as a share of λ. Each is a little inside the promise.
PATH_TOLERANCE, CHOSEN_TOLERANCE = 9e-5, 1e-9
# A design with at most this many numbers has its whole path solved as closely as the chosen model.
SMALL_CELLS = 10_000
# Folds of a design with fewer numbers spend most of their time in Python, where threads only queue.
THREADED_CELLS = 5_000
# A fit with less than this share of the empty model's deviance left may be saturated.
SATURATION = 1e-3
# So is one whose deviance changes by less than this share from one λ to the next.
STANDSTILL = 1e-6


@dataclass(frozen=True, eq=False)
class Branch:
    """The candidates of one α."""

    objective: Objective
    top: float
    fits: Fits  # as penalised
    shown: Fits  # the same, or relaxed
    df: Floats | None
    notes: tuple[str, ...]
    cut: bool  # candidates at the end were left out, so the grid is not to be extended


@dataclass(frozen=True, eq=False)
class PenalisedPath(Path):
    branches: tuple[Branch, ...] = ()

    def place(self, index: int) -> tuple[Branch, int]:
        for branch in self.branches:
            if index < len(branch.fits.lambdas):
                break
            index -= len(branch.fits.lambdas)
        return branch, index


@dataclass(frozen=True)
class Penalised(Method):
    alphas: tuple[float, ...]
    lambdas: tuple[float, ...] | None = None  # None for the automatic grid
    bound: float | None = None  # in place of `lambdas`
    form: str = "mean"  # mean, sum, glmnet or auto
    standardize: bool = True
    grouped: bool = False
    relax: bool = False
    max_size: int | None = None
    with_df: bool = False  # find the degrees of freedom even where that is costly

    def objective(self, design: Design, alpha: float) -> Objective:
        form = "sum" if self.bound is not None else self.form
        if form == "auto":
            form = "glmnet" if design.family is GAUSSIAN and 0 < alpha < 1 else "mean"
        return Objective(form, alpha, self.standardize)

    def _fitter(
        self, design: Design, objective: Objective, split: Split | None = None, top: float | None = None
    ) -> Fitter:
        kind = Fitter if design.family is GAUSSIAN or isinstance(design, Rows) else PassFitter
        return kind(design, objective, self.grouped, split, top)

    def path(self, design: Design) -> Path:
        if design.family is not GAUSSIAN and design.layout.kept.any():
            existing(design, fit_columns(design, np.flatnonzero(design.layout.kept_columns)))
        fitters = [self._fitter(design, self.objective(design, alpha)) for alpha in self.alphas]
        return _joined(parallel_map(lambda fitter: self._branch(fitter, self._fits(fitter)), fitters))

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        assert isinstance(path, PenalisedPath)
        branch, at = path.place(index)
        fitter = self._fitter(design, branch.objective, top=branch.top)
        strength = float(branch.fits.lambdas[at])
        if strength in (0, np.inf):
            return existing(design, fitter.unpenalised(strength))
        model = fitter.fits(
            np.array([strength]), Goal(CHOSEN_TOLERANCE), branch.fits.warm(at)
        ).coefficients.take([0])
        if self.relax:
            columns = np.union1d(model.columns, np.flatnonzero(design.layout.kept_columns))
            return existing(design, fit_columns(design, columns))
        return Solution(model, float(design.deviances(model)[0]))

    def resampled(
        self,
        design: Design,
        path: Path,
        splits: Sequence[Split],
        judge: Callable[[Split, Coefficients], Judgement],
    ) -> list[Judgement]:
        assert isinstance(path, PenalisedPath)
        lambdas, goal = path.labels["lambda"], _goal(design)
        if (
            self.alphas == (0,)
            and self.bound is None
            and not self.relax
            and 0 < lambdas[-1] <= lambdas[0] < np.inf
        ):
            from regspec.methods.penalties.ridge import ridge_resampled

            return ridge_resampled(design, path.branches[0].objective, lambdas, splits, judge)

        def counterparts(split: Split, branch: Branch) -> Coefficients:
            if self.bound is None:
                fitter = self._fitter(design, branch.objective, split, branch.top)
                fits = fitter.fits(branch.fits.lambdas, goal)
            else:
                fitter = self._fitter(design, branch.objective, split)
                fits = bounded(fitter, self.bound)
            return (relaxed(fitter, fits) if self.relax else fits).coefficients

        def judged(split: Split) -> Judgement:
            return judge(
                split, Coefficients.stacked([counterparts(split, branch) for branch in path.branches])
            )

        work = design.p**2 if design.family is GAUSSIAN and design.tall else design.n * design.p
        return parallel_map(judged, splits, label="Resampling", threaded=work > THREADED_CELLS)

    def extended(self, design: Design, path: Path, best: int) -> Path | None:
        assert isinstance(path, PenalisedPath)
        branch, at = path.place(best)
        fits, last = branch.fits, len(branch.fits.lambdas) - 1
        upward = at == 0 and not branch.objective.alpha
        if self.lambdas is not None or not last or not (upward or (at == last and not branch.cut)):
            return None
        inner = at + 1 if upward else at - 1
        if abs(fits.deviances[inner] - fits.deviances[at]) <= STANDSTILL * fits.deviances[at]:
            return None
        if not upward and _saturated(design, fits):
            return None
        fitter = self._fitter(design, branch.objective, top=branch.top)
        lambdas = np.sort(grid.continued(fits.lambdas[inner], fits.lambdas[at]))[::-1]
        goal = self._ending(fitter, fits.deviances[0] * (design.family is BINOMIAL))
        more = fitter.fits(lambdas, goal, fits.warm(at))
        longer = self._branch(fitter, Fits.stacked([more, fits] if upward else [fits, more]))
        if len(longer.fits.lambdas) <= last + 1:
            return None
        return _joined([longer if other is branch else other for other in path.branches])

    def _fits(self, fitter: Fitter) -> Fits:
        design = fitter.design
        if self.bound is not None:
            return bounded(fitter, self.bound)
        if self.lambdas is not None:
            return fitter.fits(np.unique(np.array(self.lambdas, float))[::-1], _goal(design))
        if not fitter.objective.alpha:
            from regspec.methods.penalties.ridge import ridge_grid

            return fitter.fits(ridge_grid(design, fitter.objective), _goal(design))
        lambdas, wide = grid.automatic(fitter.top, design.n < design.p), design.n <= design.p + 1
        may_saturate = fitter.top and (wide or design.family is BINOMIAL)
        return fitter.fits(lambdas, self._ending(fitter, fitter.empty_deviance if may_saturate else 0.0))

    def _ending(self, fitter: Fitter, empty_deviance: float) -> Goal:
        """Ends an automatic grid past `max_size`, or once it has explained nearly all of this deviance."""
        goal = _goal(fitter.design)
        if self.max_size is not None:
            goal = replace(goal, most_size=self.max_size + 1)
        if empty_deviance and fitter.objective.alpha:
            goal = replace(goal, least_value=(SATURATION * empty_deviance - fitter.least_deviance) / 2)
        return goal

    def _branch(self, fitter: Fitter, fits: Fits) -> Branch:
        count = len(fits.lambdas)
        notes: tuple[str, ...] = ()
        if self.max_size is not None:
            small = _sizes(fits) <= self.max_size
            if not small.any():
                raise DataError(
                    f"No value of lambda gives a model of at most {counted(self.max_size, 'column')}: "
                    f"the smallest has {_sizes(fits).min()}. Raise max= or lambda."
                )
            fits = fits.take(
                np.flatnonzero(
                    np.logical_and.accumulate(small) if self.lambdas is None and small[0] else small
                )
            )
        shown = relaxed(fitter, fits) if self.relax else fits
        if self.relax and fitter.design.family is BINOMIAL:
            # Any fit that leaves a row on the wrong side has a deviance of 2 log 2 times its weight.
            exists = shown.deviances > 1e-6 * fitter.empty_deviance
            if exists.any() and not exists.all():
                fits, shown = fits.take(np.flatnonzero(exists)), shown.take(np.flatnonzero(exists))
                notes = (
                    "Values of lambda whose columns separate all rows have no relaxed fit, and are left out.",
                )
        df = self._df(fitter, shown)
        return Branch(fitter.objective, fitter.top, fits, shown, df, notes, len(fits.lambdas) < count)

    def _df(self, fitter: Fitter, fits: Fits) -> Floats | None:
        design, alpha, df = fitter.design, fitter.objective.alpha, _sizes(fits).astype(float)
        if self.grouped:
            return None
        between = np.flatnonzero((fits.lambdas > 0) & (fits.lambdas < np.inf))
        if alpha == 1 or self.relax or not len(between):
            return df
        cheap = not alpha and design.family is GAUSSIAN and not getattr(design, "sparse", False)
        if not (cheap or self.with_df):
            return None
        from regspec.methods.penalties.ridge import ridge_df

        models = fits.coefficients if len(between) == len(df) else fits.coefficients.take(between)
        df[between] = (elastic_df if alpha else ridge_df)(
            design, fitter.objective, fits.lambdas[between], models
        )
        return df


def _goal(design: Design) -> Goal:
    cheap = design.n * design.p <= SMALL_CELLS or (
        design.family is GAUSSIAN and design.tall and design.p <= 100
    )
    return Goal(CHOSEN_TOLERANCE if cheap else PATH_TOLERANCE)


def _sizes(fits: Fits) -> Ints:
    return np.count_nonzero(fits.coefficients.slopes, axis=1)


def _saturated(design: Design, fits: Fits) -> bool:
    """Whether a smaller λ than the last could not change the predictions much."""
    left = fits.deviances[-1] / fits.deviances[0]
    interpolates = design.family is BINOMIAL or _sizes(fits)[-1] >= 0.8 * design.n
    exhausted = fits.lambdas[-1] < grid.SMALLEST_SHARE * fits.lambdas[0] or left < 1e-13
    return bool(exhausted or (interpolates and left < SATURATION))


def _joined(branches: list[Branch]) -> PenalisedPath:
    shown = Fits.stacked([branch.shown for branch in branches])
    alphas = np.concatenate(
        [np.full(len(branch.fits.lambdas), float(branch.objective.alpha)) for branch in branches]
    )
    dfs = [branch.df for branch in branches if branch.df is not None]
    return PenalisedPath(
        shown.coefficients,
        _sizes(shown),
        shown.deviances,
        np.concatenate(dfs) if len(dfs) == len(branches) else None,
        labels={"lambda": shown.lambdas, "alpha": alphas},
        notes=tuple(dict.fromkeys(note for branch in branches for note in branch.notes)),
        branches=tuple(branches),
    )
