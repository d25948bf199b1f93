"""Ridge, the lasso, the elastic net, MCP and SCAD are one method.

The candidates are the fits at a grid of λ, for each α that is asked for. This file chooses that grid and how
closely to solve it. The fitting is done by a `PathSolver` (`solvers/descent/path_solver.py`).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.methods.method import Deferred, Method
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.penalty import Concavity, Penalty, pilot_sizes
from regspec.problem.rows import Rows
from regspec.runtime.jobs import parallel_map
from regspec.solvers.descent import grid
from regspec.solvers.descent.bound import bounded
from regspec.solvers.descent.branch import SATURATION, Branch, PenalisedPath, joined
from regspec.solvers.descent.degrees_of_freedom import elastic_net_df, lasso_df
from regspec.solvers.descent.driver import Stopping
from regspec.solvers.descent.entry_order import first_terms
from regspec.solvers.descent.passes import PassSolver
from regspec.solvers.descent.path_solver import PathSolver, unpenalised
from regspec.solvers.descent.problem import mixed_by_whitening, summing_to_zero
from regspec.solvers.descent.relax import relaxed
from regspec.solvers.descent.segment import Segment
from regspec.solvers.descent.separation import require_finite
from regspec.solvers.likelihood.unpenalised import existing
from regspec.solvers.path import Counterparts, Path, Solution
from regspec.solvers.ridge.grid import ridge_grid
from regspec.solvers.ridge.hat_matrix import ridge_df
from regspec.solvers.ridge.row_space import RowSpaceSolver, suits_row_space
from regspec.solvers.ridge.solver import RidgeSolver, has_shortcut, ridge_counterparts

# The largest violation of the KKT conditions, as a share of λ, along a path and in the chosen model. The
# promises are 1e-4 and 1e-8, and the rest is room for the intercept's error and for single precision.
PATH_TOLERANCE = 8.5e-5
CHOSEN_TOLERANCE = 8.5e-9
# A small path is solved more closely, as that costs little. Each pair is the most numbers that one gradient
# at every λ may read, and the tolerance.
CLOSER_TOLERANCES = ((1e6, 1e-9), (1e7, 1e-5))
# Folds whose gradients read fewer numbers spend most of their time in Python, where threads only queue.
THREADED_GRADIENT_CELLS = 3_000
# A grid is not extended once the deviance changes by less than this share from one λ to the next.
STANDSTILL = 1e-6
# Where classes have more coefficients than there are rows, the small λ take nearly all the time. From this
# many numbers in a gradient on, that is seconds, and those below this share of the largest are deferred.
COSTLY_CLASS_CELLS = 1e6
DEFERRED_BELOW = 0.03


@dataclass(frozen=True)
class Penalised(Method):
    alphas: tuple[float, ...]  # the lasso's share of the penalty: 0 is ridge, and 1 the lasso
    lambdas: tuple[float, ...] | None = None  # None for the automatic grid
    bound: float | None = None  # on the penalty, in place of `lambdas`
    form: str = "mean"  # how the objective is scaled: mean, sum, glmnet or auto
    standardize: bool = True
    grouped: bool = False
    relax: bool = False
    max_size: int | None = None  # in columns
    with_df: bool = False  # find the degrees of freedom even where that is costly
    concavity: Concavity | None = None  # for MCP and SCAD
    pilot: Callable[[Design], Coefficients] | None = None  # the first fit, which sets adaptive weights
    may_defer: bool = False  # a held-out loss will choose, so the end of a costly path may be `deferred`

    def penalties(self, design: Design) -> list[Penalty]:
        """Return the penalty for each α. Adaptive weights are learnt from this design."""
        sizes = None
        if self.pilot:
            sizes = pilot_sizes(design, self.pilot(design), self.standardize, self.grouped)
        return [
            Penalty(self._form(design, alpha), alpha, self.standardize, self.grouped, self.concavity, sizes)
            for alpha in self.alphas
        ]

    def path(self, design: Design) -> Path:
        solvers = [self._solver(design, penalty) for penalty in self.penalties(design)]
        if not design.family.quadratic and design.layout.kept.any():
            existing(design, solvers[0].at_limit(np.inf))  # no λ helps if the kept terms separate the rows
        return joined(parallel_map(lambda solver: self._branch(solver, self._segment(solver)), solvers))

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        assert isinstance(path, PenalisedPath)
        branch, at = path.locate(index)
        solver = self._solver(design, branch.penalty, branch.lambda_max)
        lambda_ = branch.penalised.lambdas[at]
        if lambda_ in (0, np.inf):
            plain = solver.at_limit(lambda_)
        else:
            closely = Stopping(CHOSEN_TOLERANCE / 10, CHOSEN_TOLERANCE)
            segment = solver.solve(np.array([lambda_]), closely, branch.penalised.warm_start(at))
            model = segment.coefficients.take([0])
            if not self.relax:
                require_finite(solver, segment)
                return Solution(model, float(design.deviances(model)[0]))
            plain = unpenalised(design, model.columns)
        plain = existing(design, plain)
        return replace(plain, coefficients=summing_to_zero(design.model, plain.coefficients))

    def counterparts(self, design: Design, path: Path, split_count: int) -> Counterparts:
        assert isinstance(path, PenalisedPath)
        grids = [branch.penalised.lambdas for branch in path.branches]
        return self._counterparts(design, path.branches, grids, split_count)

    def _counterparts(
        self, design: Design, branches: Sequence[Branch], grids: Sequence[Floats], split_count: int
    ) -> Counterparts:
        """Say how a training set fits each branch's penalty, at the λ of that branch's grid."""
        stopping = self._stopping(design)
        penalties = [branch.penalty for branch in branches]
        lambdas = grids[0]
        one_fixed_penalty = len(penalties) == 1 and self.bound is None and not (self.pilot or self.relax)
        no_limits = lambdas[0] < np.inf and lambdas[-1] > 0
        if one_fixed_penalty and no_limits and isinstance(self._solver(design, penalties[0]), RidgeSolver):
            return ridge_counterparts(design, penalties[0], lambdas, stopping, split_count)

        def fit_branch(
            split: Split, training: Design, branch: Branch, lambdas: Floats, penalty: Penalty
        ) -> Coefficients:
            # The whole sample's largest λ is near enough to a training set's, under the same penalty.
            lambda_max = branch.lambda_max if self.bound is None and not self.pilot else None
            solver = self._solver(training, penalty, lambda_max, (design, split))
            if self.bound is not None:
                segment = _bounded(solver, self.bound)
            elif split.start is not None:
                warm = solver.warm_start(branch.penalised.lambdas[-1], split.start)
                segment = solver.solve(lambdas, stopping, warm)
            else:
                segment = solver.solve(lambdas, stopping)
            return (relaxed(solver, segment) if self.relax else segment).coefficients

        def fit(split: Split) -> tuple[Split, Coefficients]:
            training = split.training()
            own_penalties = self.penalties(training) if self.pilot else penalties
            jobs = zip(branches, grids, own_penalties, strict=True)
            return split, Coefficients.stacked([fit_branch(split, training, *job) for job in jobs])

        return Counterparts(fit, threaded=_gradient_cells(design) > THREADED_GRADIENT_CELLS)

    def deferred(self, design: Design, path: Path) -> Deferred | None:
        assert isinstance(path, PenalisedPath)
        if not self._defers(design):
            return None
        (branch,) = path.branches
        head = branch.penalised
        solver = self._solver(design, branch.penalty, branch.lambda_max)
        lambdas = grid.automatic(branch.lambda_max, solver.has_short_grid)[len(head) :]
        if branch.cut or not len(lambdas) or _is_saturated(solver, head):
            return None

        def counterparts(count: int) -> Counterparts:
            return self._counterparts(design, [branch], [lambdas[:count]], 1)

        def appended(count: int) -> Path:
            longer = branch
            if count:
                stopping = self._stopping_early(solver, True, None)
                tail = solver.solve(lambdas[:count], stopping, head.warm_start(-1))
                longer = self._branch(solver, Segment.stacked([head, tail]))
            return joined([replace(longer, cut=longer.cut or count < len(lambdas))])

        return Deferred(len(lambdas), counterparts, appended)

    def extended(self, design: Design, path: Path, best: int) -> Path | None:
        assert isinstance(path, PenalisedPath)
        branch, at = path.locate(best)
        segment = branch.penalised
        # Only ridge has anything above its grid: other penalties start at the empty model.
        upward = at == 0 and branch.penalty.alpha == 0
        downward = at == len(segment) - 1 and not branch.cut
        if self.lambdas is not None or len(segment) == 1 or not (upward or downward):
            return None
        inner = at + 1 if upward else at - 1
        if abs(segment.deviances[inner] - segment.deviances[at]) <= STANDSTILL * segment.deviances[at]:
            return None
        solver = self._solver(design, branch.penalty, branch.lambda_max)
        if downward and _is_saturated(solver, segment):
            return None

        lambdas = np.sort(grid.continued(segment.lambdas[inner], segment.lambdas[at]))[::-1]
        stopping = self._stopping_early(solver, design.family.interpolates, self.max_size)
        more = solver.solve(lambdas, stopping, segment.warm_start(at))
        longer = self._branch(solver, Segment.stacked([more, segment] if upward else [segment, more]))
        if len(longer.penalised) <= len(segment):
            return None
        return joined([longer if other is branch else other for other in path.branches])

    def first_terms(self, design: Design, count: int) -> Bools:
        # Column by column, a factor would have as many chances to enter as it has levels. As a group it has
        # one, like any other term.
        method = replace(self, grouped=True) if self._should_rank_by_group(design) else self
        solver = method._solver(design, method.penalties(design)[0])
        enough_columns = count + int(design.layout.kept_columns.sum())
        return first_terms(solver, count, self._stopping_early(solver, True, enough_columns))

    def _should_rank_by_group(self, design: Design) -> bool:
        """Say whether some free term has several columns, and the other options allow a grouped penalty."""
        layout = design.layout
        several = ~layout.kept & (layout.widths > 1)
        if not several.any() or not self.standardize:
            return False
        if layout.term_signs is not None and layout.term_signs[several | mixed_by_whitening(layout)].any():
            return False
        return design.family.quadratic or isinstance(design, Rows)

    def _form(self, design: Design, alpha: float) -> str:
        if self.bound is not None:
            return "sum"
        if self.form != "auto":
            return self.form
        return "glmnet" if design.family.quadratic and 0 < alpha < 1 else "mean"

    def _solver(
        self,
        design: Design,
        penalty: Penalty,
        lambda_max: float | None = None,
        source: tuple[Design, Split] | None = None,
    ) -> PathSolver:
        """Return the solver that suits a design and a penalty. This is the one place that chooses."""
        if suits_row_space(design, penalty):
            return RowSpaceSolver(design, penalty, lambda_max, source)
        if has_shortcut(design, penalty):
            return RidgeSolver(design, penalty, lambda_max, source)
        if design.family.quadratic or isinstance(design, Rows):
            return PathSolver(design, penalty, lambda_max, source)
        return PassSolver(design, penalty, lambda_max, source)

    def _segment(self, solver: PathSolver) -> Segment:
        """Return the whole sample's fits for one α."""
        design = solver.design
        if self.bound is not None:
            return _bounded(solver, self.bound)
        if self.lambdas is not None:
            return solver.solve(np.unique(np.array(self.lambdas, float))[::-1], self._stopping(design))
        if solver.penalty.alpha == 0:
            return solver.solve(ridge_grid(design, solver.penalty), self._stopping(design))

        may_saturate = design.n - design.absorbed <= design.p + 1 or design.family.interpolates
        stopping = self._stopping_early(solver, may_saturate, self.max_size)
        lambdas = grid.automatic(solver.lambda_max, solver.has_short_grid)
        if self._defers(design):
            lambdas = lambdas[lambdas >= DEFERRED_BELOW * lambdas[0]]
        segment = solver.solve(lambdas, stopping)
        # After very strong terms, the grid goes on until the weaker ones have had their chance.
        stopping = replace(stopping, least_loss=-np.inf)
        while not self._is_too_large(segment) and solver.ends_above_noise(segment):
            last = segment.lambdas[-1]
            lambdas = grid.continued(last / grid.automatic_ratio(solver.has_short_grid), last)
            segment = Segment.stacked([segment, solver.solve(lambdas, stopping, segment.warm_start(-1))])
        return segment

    def _defers(self, design: Design) -> bool:
        """Say whether `path` ends before the costly λ, and leaves those `deferred`."""
        is_automatic = self.lambdas is None and self.bound is None and self.max_size is None
        is_one_convex_path = (
            len(self.alphas) == 1 and self.alphas[0] > 0 and not (self.relax or self.concavity)
        )
        if not (self.may_defer and is_automatic and is_one_convex_path and isinstance(design, Rows)):
            return False
        is_wide_in_coefficients = design.p <= design.n < design.p * (design.family.predictors - 1)
        return is_wide_in_coefficients and _gradient_cells(design) >= COSTLY_CLASS_CELLS

    def _is_too_large(self, segment: Segment) -> bool:
        return self.max_size is not None and segment.sizes[-1] > self.max_size

    def _stopping(self, design: Design) -> Stopping:
        """Return the tolerances of a path that is solved to its last λ."""
        work = _gradient_cells(design) * (len(self.lambdas) if self.lambdas else grid.AUTOMATIC_POINTS)
        for most_work, tolerance in CLOSER_TOLERANCES:
            if work <= most_work:
                return Stopping(tolerance, PATH_TOLERANCE)
        return Stopping(PATH_TOLERANCE, PATH_TOLERANCE)

    def _stopping_early(self, solver: PathSolver, may_saturate: bool, most_columns: int | None) -> Stopping:
        """Return those of a path that ends past `most_columns` or, if it may saturate, once it has."""
        family = solver.design.family
        stopping = self._stopping(solver.design)
        if most_columns is not None:
            stopping = replace(stopping, most_nonzero=most_columns * family.predictors + family.equations)
        if may_saturate and solver.penalty.alpha:
            perfect_loss = (solver.least_deviance - solver.problem.loss.constant) / 2
            least_loss = perfect_loss + SATURATION * (solver.empty.loss - perfect_loss)
            stopping = replace(stopping, least_loss=least_loss)
        return stopping

    def _branch(self, solver: PathSolver, segment: Segment) -> Branch:
        """Return the candidates that some fits give: only usable ones, and relaxed if that is asked."""
        automatic = self.lambdas is None
        branch = Branch(solver.penalty, solver.lambda_max, segment, segment)
        if self.max_size is not None:
            branch = branch.up_to_size(self.max_size, automatic)
        if self.relax:
            branch = replace(branch, shown=relaxed(solver, branch.penalised))
        leaves_some_unpenalised = self.relax or (self.concavity is not None and solver.penalty.alpha == 1)
        family = solver.design.family
        if leaves_some_unpenalised and family.can_separate and not family.quadratic:
            branch = branch.without_separated(solver)
        else:
            branch = branch.without_overflowed(automatic)
        return replace(branch, df=self._degrees_of_freedom(solver, branch.shown))

    def _degrees_of_freedom(self, solver: PathSolver, segment: Segment) -> Floats | None:
        """Return each fit's degrees of freedom, or None if undefined, or costly and not asked for."""
        design = solver.design
        penalty = solver.penalty
        if self.grouped:
            return None
        if self.relax or penalty.alpha == 1:
            return lasso_df(design, segment.coefficients)
        sparse = isinstance(design, Rows) and design.sparse
        cheap = isinstance(solver, RidgeSolver) and design.family.quadratic and not sparse
        if not (cheap or self.with_df):
            return None

        # At a λ of 0 or ∞ nothing is shrunk, so the columns are simply counted.
        df = segment.sizes.astype(float)
        shrunk = np.flatnonzero((segment.lambdas > 0) & (segment.lambdas < np.inf))
        if len(shrunk):
            models = segment.coefficients if len(shrunk) == len(df) else segment.coefficients.take(shrunk)
            hat_traces = elastic_net_df if penalty.alpha or design.layout.signs.any() else ridge_df
            df[shrunk] = hat_traces(design, penalty, segment.lambdas[shrunk], models)
        return df


def _bounded(solver: PathSolver, bound: float) -> Segment:
    """Return the one fit whose penalty is at most `bound`."""
    if solver.penalty.alpha:
        return bounded(solver, bound, (solver.lambda_max, solver.lambda_max))
    usual = ridge_grid(solver.design, solver.penalty)
    return bounded(solver, bound, (usual[0], usual[-1]))


def _gradient_cells(design: Design) -> float:
    """Return about how many numbers a gradient reads."""
    if design.family.quadratic and design.tall:
        return design.p**2
    return design.p * design.n * design.family.predictors


def _is_saturated(solver: PathSolver, segment: Segment) -> bool:
    """Say whether a smaller λ than the segment's last could not change the predictions much."""
    design = solver.design
    first, last = segment.deviances[[0, -1]] - solver.least_deviance
    down_to_rounding = segment.lambdas[-1] < grid.SMALLEST_SHARE * segment.lambdas[0] or last < 1e-13 * first
    can_fit_noise = design.family.interpolates or segment.sizes[-1] >= 0.8 * (design.n - design.absorbed)
    return bool(down_to_rounding or (can_fit_noise and last < SATURATION * first))
