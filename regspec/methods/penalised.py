"""Ridge, the lasso and the elastic net, as a method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.families import BINOMIAL, GAUSSIAN
from regspec.problem.penalty import Penalty
from regspec.problem.rows import Rows
from regspec.runtime.jobs import parallel_map
from regspec.solvers.descent import grid
from regspec.solvers.descent.bound import bounded
from regspec.solvers.descent.branch import Branch, PenalisedPath, joined
from regspec.solvers.descent.fits import Fits, Fitter
from regspec.solvers.descent.passes import PassFitter
from regspec.solvers.descent.relax import relaxed
from regspec.solvers.descent.solver import Goal
from regspec.solvers.likelihood.unpenalised import existing, fit_columns
from regspec.solvers.path import Judge, Judgement, Method, Path, Solution
from regspec.solvers.ridge.path import ridge_grid, ridge_resampled

# The largest violation of the optimality conditions, as a share of λ. Each leaves a tenth for the intercept.
PATH_TOLERANCE, CHOSEN_TOLERANCE = 9e-5, 9e-9
# A path is solved more closely while that costs little: up to so many numbers read for all its gradients.
CLOSER_TOLERANCES = ((1e6, 1e-9), (1e7, 1e-5))
# Folds whose gradients read fewer numbers spend most of their time in Python, where threads only queue.
THREADED_CELLS = 3_000
# A fit with less than this share of the empty model's deviance left may be saturated.
SATURATION = 1e-3
# So is one whose deviance changes by less than this share from one λ to the next.
STANDSTILL = 1e-6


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

    def objective(self, design: Design, alpha: float) -> Penalty:
        form = "sum" if self.bound is not None else self.form
        if form == "auto":
            form = "glmnet" if design.family is GAUSSIAN and 0 < alpha < 1 else "mean"
        return Penalty(form, alpha, self.standardize)

    def _fitter(
        self, design: Design, objective: Penalty, split: Split | None = None, top: float | None = None
    ) -> Fitter:
        kind = PassFitter if _needs_passes(design) else Fitter
        return kind(design, objective, self.grouped, split, top)

    def path(self, design: Design) -> Path:
        if design.family is not GAUSSIAN and design.layout.kept.any():
            existing(design, fit_columns(design, np.flatnonzero(design.layout.kept_columns)))
        fitters = [self._fitter(design, self.objective(design, alpha)) for alpha in self.alphas]
        return joined(parallel_map(lambda fitter: self._branch(fitter, self._fits(fitter)), fitters))

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        assert isinstance(path, PenalisedPath)
        branch, at = path.place(index)
        fitter, lambdas = self._fitter(design, branch.objective, top=branch.top), branch.fits.lambdas[[at]]
        if lambdas[0] in (0, np.inf):
            return existing(design, fitter.unpenalised(lambdas[0]))
        model = fitter.fits(
            lambdas, Goal(CHOSEN_TOLERANCE / 10, CHOSEN_TOLERANCE), branch.fits.warm(at)
        ).coefficients.take([0])
        if self.relax:
            columns = np.union1d(model.columns, np.flatnonzero(design.layout.kept_columns))
            return existing(design, fit_columns(design, columns))
        return Solution(model, float(design.deviances(model)[0]))

    def resampled(
        self, design: Design, path: Path, splits: Sequence[Split], judge: Judge[Judgement]
    ) -> list[Judgement]:
        assert isinstance(path, PenalisedPath)
        lambdas = path.labels["lambda"]
        ordinary = self.bound is None and lambdas[0] < np.inf and lambdas[-1] > 0
        if self.alphas == (0,) and ordinary and not (self.relax or _needs_passes(design)):
            return ridge_resampled(design, path.branches[0].objective, lambdas, splits, judge)

        def counterparts(split: Split, branch: Branch) -> Coefficients:
            if self.bound is None:
                fitter = self._fitter(design, branch.objective, split, branch.top)
                fits = fitter.fits(branch.fits.lambdas, self._goal(design))
            else:
                fitter = self._fitter(design, branch.objective, split)
                fits = bounded(fitter, self.bound)
            return (relaxed(fitter, fits) if self.relax else fits).coefficients

        def judged(split: Split) -> Judgement:
            models = [counterparts(split, branch) for branch in path.branches]
            return judge(split, Coefficients.stacked(models))

        return parallel_map(judged, splits, label="Resampling", threaded=_cells(design) > THREADED_CELLS)

    def extended(self, design: Design, path: Path, best: int) -> Path | None:
        assert isinstance(path, PenalisedPath)
        branch, at = path.place(best)
        fits, last = branch.fits, len(branch.fits.lambdas) - 1
        upward = at == 0 and not branch.objective.alpha
        downward = at == last and not branch.cut
        if self.lambdas is not None or not last or not (upward or downward):
            return None
        inner = at + 1 if upward else at - 1
        still = abs(fits.deviances[inner] - fits.deviances[at]) <= STANDSTILL * fits.deviances[at]
        if still or (downward and _saturated(design, fits)):
            return None
        fitter = self._fitter(design, branch.objective, top=branch.top)
        lambdas = np.sort(grid.continued(fits.lambdas[inner], fits.lambdas[at]))[::-1]
        more = fitter.fits(lambdas, self._ending(fitter, design.family is BINOMIAL), fits.warm(at))
        longer = self._branch(fitter, Fits.stacked([more, fits] if upward else [fits, more]))
        if len(longer.fits.lambdas) <= last + 1:
            return None
        return joined([longer if other is branch else other for other in path.branches])

    def _fits(self, fitter: Fitter) -> Fits:
        design = fitter.design
        if self.bound is not None:
            return bounded(fitter, self.bound)
        if self.lambdas is not None:
            return fitter.fits(np.unique(np.array(self.lambdas, float))[::-1], self._goal(design))
        if not fitter.objective.alpha:
            return fitter.fits(ridge_grid(design, fitter.objective), self._goal(design))
        goal = self._ending(fitter, design.n <= design.p + 1 or design.family is BINOMIAL)
        return fitter.fits(grid.automatic(fitter.top, design.n < design.p), goal)

    def _goal(self, design: Design) -> Goal:
        work = _cells(design) * (len(self.lambdas) if self.lambdas else grid.AUTOMATIC_POINTS)
        return Goal(
            next((closer for most, closer in CLOSER_TOLERANCES if work <= most), PATH_TOLERANCE),
            PATH_TOLERANCE,
        )

    def _ending(self, fitter: Fitter, may_saturate: bool) -> Goal:
        """Ends an automatic grid past `max_size`, or once it has explained nearly all of the deviance."""
        goal = self._goal(fitter.design)
        if self.max_size is not None:
            goal = replace(goal, most_size=self.max_size + 1)
        if may_saturate and fitter.objective.alpha:
            goal = replace(goal, least_value=(SATURATION * fitter.empty_deviance - fitter.least_deviance) / 2)
        return goal

    def _branch(self, fitter: Fitter, fits: Fits) -> Branch:
        branch = Branch(fitter.objective, fitter.top, fits, fits)
        if self.max_size is not None:
            branch = branch.within(self.max_size, automatic=self.lambdas is None)
        if self.relax:
            branch = branch.relaxed(fitter)
        if self.grouped:
            return branch
        if self.relax or fitter.objective.alpha == 1:
            return replace(branch, df=branch.shown.sizes.astype(float))
        return branch.with_df(fitter.design, even_if_costly=self.with_df)


def _needs_passes(design: Design) -> bool:
    return design.family is not GAUSSIAN and not isinstance(design, Rows)


def _cells(design: Design) -> float:
    """About how many numbers a gradient reads."""
    return design.p * (design.p if design.family is GAUSSIAN and design.tall else design.n)


def _saturated(design: Design, fits: Fits) -> bool:
    """Whether a smaller λ than the last could not change the predictions much."""
    left = fits.deviances[-1] / fits.deviances[0]
    interpolates = design.family is BINOMIAL or fits.sizes[-1] >= 0.8 * design.n
    exhausted = fits.lambdas[-1] < grid.SMALLEST_SHARE * fits.lambdas[0] or left < 1e-13
    return bool(exhausted or (interpolates and left < SATURATION))
