"""Ridge, the lasso, the elastic net, MCP and SCAD, as a method."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools
from regspec.methods.method import Method
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.penalty import Concavity, Penalty, pilot_sizes
from regspec.problem.rows import Rows
from regspec.runtime.jobs import parallel_map
from regspec.solvers.descent import grid
from regspec.solvers.descent.bound import bounded
from regspec.solvers.descent.branch import SATURATION, Branch, PenalisedPath, joined
from regspec.solvers.descent.entry import first_terms
from regspec.solvers.descent.freedom import counted_df
from regspec.solvers.descent.passes import PassSolver
from regspec.solvers.descent.path_solver import PathSolver, Stretch, unpenalised
from regspec.solvers.descent.problem import symmetric
from regspec.solvers.descent.relax import relaxed
from regspec.solvers.descent.separation import require_finite
from regspec.solvers.descent.solver import Goal
from regspec.solvers.likelihood.unpenalised import existing
from regspec.solvers.path import Counterparts, Path, Solution
from regspec.solvers.ridge.path import ridge_counterparts, ridge_grid

# The largest violation of the KKT conditions, as a share of λ. Each leaves room for the intercept's, and for
# single precision.
PATH_TOLERANCE, CHOSEN_TOLERANCE = 8.5e-5, 8.5e-9
# A path is solved more closely while that costs little: up to so many numbers read for all its gradients.
CLOSER_TOLERANCES = ((1e6, 1e-9), (1e7, 1e-5))
# Folds whose gradients read fewer numbers spend most of their time in Python, where threads only queue.
THREADED_CELLS = 3_000
# A fit is saturated if its deviance changes by less than this share from one λ to the next.
STANDSTILL = 1e-6
# An automatic grid may grow, so folds keep their solutions while they live: up to so many numbers in all.
MOST_REMEMBERED = 2**19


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
    concavity: Concavity | None = None
    pilot: Callable[[Design], Coefficients] | None = None  # for adaptive weights

    def penalties(self, design: Design) -> list[Penalty]:
        """One for each α."""
        sizes = self.pilot and pilot_sizes(design, self.pilot(design), self.standardize, self.grouped)

        def form(alpha: float) -> str:
            if self.form == "auto":
                return "glmnet" if design.family.quadratic and 0 < alpha < 1 else "mean"
            return self.form

        others = self.standardize, self.grouped, self.concavity, sizes
        return [
            Penalty(form(alpha) if self.bound is None else "sum", alpha, *others) for alpha in self.alphas
        ]

    def path(self, design: Design) -> Path:
        solvers = [_solver(design, penalty) for penalty in self.penalties(design)]
        if not design.family.quadratic and design.layout.kept.any():
            existing(design, solvers[0].at_end(np.inf))
        return joined(parallel_map(lambda solver: self._branch(solver, self._stretch(solver)), solvers))

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        assert isinstance(path, PenalisedPath)
        branch, at = path.place(index)
        solver, lambdas = _solver(design, branch.penalty, branch.top), branch.stretch.lambdas[[at]]
        if lambdas[0] in (0, np.inf):
            plain = solver.at_end(lambdas[0])
        else:
            goal = Goal(CHOSEN_TOLERANCE / 10, CHOSEN_TOLERANCE)
            stretch = solver.solve(lambdas, goal, branch.stretch.warm(at))
            model = stretch.coefficients.take([0])
            if not self.relax:
                require_finite(solver, stretch)
                return Solution(model, float(design.deviances(model)[0]))
            plain = unpenalised(design, model.columns)
        return replace(existing(design, plain), coefficients=symmetric(design.model, plain.coefficients))

    def counterparts(self, design: Design, path: Path, split_count: int) -> Counterparts:
        assert isinstance(path, PenalisedPath)
        lambdas, penalties = path.labels["lambda"], [branch.penalty for branch in path.branches]
        ordinary = self.bound is None and lambdas[0] < np.inf and lambdas[-1] > 0 and not self.relax
        if len(penalties) == 1 and ordinary and not self.pilot and _solver(design, penalties[0]).is_ridge:
            return ridge_counterparts(design, penalties[0], lambdas, split_count)
        goal = self._goal(design)
        grows = self.lambdas is None and self.bound is None

        def on_branch(split: Split, training: Design, branch: Branch, penalty: Penalty) -> Coefficients:
            top = branch.top if self.bound is None and not self.pilot else None
            solver, wanted = _solver(training, penalty, top, (design, split)), branch.stretch.lambdas
            known = split.solved
            if (stretch := known.get(branch.penalty)) is None:
                stretch = solver.solve(wanted, goal) if self.bound is None else bounded(solver, self.bound)
            elif len(more := wanted[len(stretch.lambdas) :]):
                stretch = Stretch.stacked([stretch, solver.solve(more, goal, stretch.warm(-1))])
            small = stretch.coefficients.slopes.size * split_count * len(penalties) <= MOST_REMEMBERED
            if grows and small and penalty.alpha:
                known[branch.penalty] = stretch
            return (relaxed(solver, stretch) if self.relax else stretch).coefficients

        def fit(split: Split) -> tuple[Split, Coefficients]:
            training = split.training()
            pairs = zip(path.branches, self.penalties(training) if self.pilot else penalties, strict=True)
            return split, Coefficients.stacked([on_branch(split, training, *pair) for pair in pairs])

        return Counterparts(fit, threaded=_cells(design) > THREADED_CELLS)

    def extended(self, design: Design, path: Path, best: int) -> Path | None:
        assert isinstance(path, PenalisedPath)
        branch, at = path.place(best)
        stretch, last = branch.stretch, len(branch.stretch.lambdas) - 1
        upward = at == 0 and not branch.penalty.alpha
        downward = at == last and not branch.cut
        if self.lambdas is not None or not last or not (upward or downward):
            return None
        solver, inner = _solver(design, branch.penalty, branch.top), at + 1 if upward else at - 1
        still = abs(stretch.deviances[inner] - stretch.deviances[at]) <= STANDSTILL * stretch.deviances[at]
        if still or (downward and _saturated(solver, stretch)):
            return None
        lambdas = np.sort(grid.continued(stretch.lambdas[inner], stretch.lambdas[at]))[::-1]
        more = solver.solve(lambdas, self._ending(solver, design.family.interpolates), stretch.warm(at))
        longer = self._branch(solver, Stretch.stacked([more, stretch] if upward else [stretch, more]))
        if len(longer.stretch.lambdas) <= last + 1:
            return None
        return joined([longer if other is branch else other for other in path.branches])

    def first_terms(self, design: Design, count: int) -> Bools:
        solver = _solver(design, self.penalties(design)[0])
        most = count + int(design.layout.kept_columns.sum())
        return first_terms(solver, count, self._ending(solver, True, most))

    def _stretch(self, solver: PathSolver) -> Stretch:
        design = solver.design
        if self.bound is not None:
            return bounded(solver, self.bound)
        if self.lambdas is not None:
            return solver.solve(np.unique(np.array(self.lambdas, float))[::-1], self._goal(design))
        if not solver.penalty.alpha:
            return solver.solve(ridge_grid(design, solver.penalty), self._goal(design))
        goal = self._ending(solver, design.n <= design.p + 1 or design.family.interpolates)
        return solver.solve(grid.automatic(solver.top, solver.wide), goal)

    def _goal(self, design: Design) -> Goal:
        work = _cells(design) * (len(self.lambdas) if self.lambdas else grid.AUTOMATIC_POINTS)
        closest = next((closer for most, closer in CLOSER_TOLERANCES if work <= most), PATH_TOLERANCE)
        return Goal(closest, PATH_TOLERANCE)

    def _ending(self, solver: PathSolver, may_saturate: bool, most: int | None = None) -> Goal:
        """Ends a grid past `most` columns or `max_size`, or once it has explained nearly all the deviance."""
        design, most = solver.design, self.max_size if most is None else most
        goal = self._goal(design)
        if most is not None:
            goal = replace(goal, most_size=most * design.family.predictors + design.family.equations)
        if may_saturate and solver.penalty.alpha:
            least = (solver.least_deviance - solver.problem.smooth.constant) / 2
            goal = replace(goal, least_value=least + SATURATION * (solver.empty.value - least))
        return goal

    def _branch(self, solver: PathSolver, stretch: Stretch) -> Branch:
        branch = Branch(solver.penalty, solver.top, stretch, stretch)
        if self.max_size is not None:
            branch = branch.within(self.max_size, automatic=self.lambdas is None)
        if self.relax:
            branch = replace(branch, shown=relaxed(solver, branch.stretch))
        spares = self.relax or (self.concavity and solver.penalty.alpha == 1)
        if spares and not solver.design.family.quadratic:
            branch = branch.finite(solver)
        elif np.isnan(branch.stretch.deviances).any():
            branch = branch.within_reach(automatic=self.lambdas is None)
        if self.grouped:
            return branch
        if self.relax or solver.penalty.alpha == 1:
            return replace(branch, df=counted_df(solver.design, branch.shown.coefficients))
        return branch.with_df(solver, even_if_costly=self.with_df)


def _solver(
    design: Design, penalty: Penalty, top: float | None = None, source: tuple[Design, Split] | None = None
) -> PathSolver:
    kind = PathSolver if design.family.quadratic or isinstance(design, Rows) else PassSolver
    return kind(design, penalty, top, source)


def _cells(design: Design) -> float:
    """About how many numbers a gradient reads."""
    return design.p * (
        design.p if design.family.quadratic and design.tall else design.n * design.family.predictors
    )


def _saturated(solver: PathSolver, stretch: Stretch) -> bool:
    """Whether a smaller λ than the last could not change the predictions much."""
    design, (first, last) = solver.design, stretch.deviances[[0, -1]] - solver.least_deviance
    interpolates = design.family.interpolates or stretch.sizes[-1] >= 0.8 * design.n
    exhausted = stretch.lambdas[-1] < grid.SMALLEST_SHARE * stretch.lambdas[0] or last < 1e-13 * first
    return bool(exhausted or (interpolates and last < SATURATION * first))
