"""Penalised fits of a design that can only be passed over, for a loss that is not least squares.

Proximal Newton (Lee, Sun and Saunders, 2014) for many λ at once: one pass gives every fit's loss and
gradient, and the Hessian at a few of them, which their neighbours borrow. The path kernel minimises each
quadratic model, and a point that it leaves alone meets the KKT conditions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import ConvergenceError
from regspec.families.family import Family
from regspec.families.parameters import information, score
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import added
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime.caching import cached_property
from regspec.solvers.descent.path_solver import Empty, PathSolver
from regspec.solvers.descent.problem import Points, Problem, points_of, problem_of
from regspec.solvers.descent.smooth import Smooth, residual_level
from regspec.solvers.descent.solver import ENDLESS, Goal, descent
from regspec.solvers.kernels.working_set import SPREAD

MOST_PASSES = 200
# Every fit gets its own Hessian while that takes no more multiplications than this in a pass.
CHEAP_HESSIANS = 1e9
FEWEST_HESSIANS = 3
# A long grid is first solved at every so many λ, and this loosely, which gives the others close starts.
STRIDE, ROUGH = 9, 0.01
# A loss is a sum whose rounding error is about this share of its terms' size.
ROUNDING = 1e-13
EMPTY_TOLERANCE = 1e-11


@dataclass(eq=False)
class PassSolver(PathSolver):
    @cached_property
    def problem(self) -> Problem:
        """Its smooth part has all but the loss."""
        design, none = self.design, np.empty(0)
        intercepts = tuple(design.null_intercepts.tolist())
        level = design.total(lambda rows: residual_level(rows.loss, rows.offset, intercepts)) ** 0.5
        smooth = Smooth(
            None, none, none, design.spread, level, level / design.weight**0.5, intercepts=intercepts
        )
        return problem_of(design, self.penalty, smooth)

    @property
    def is_ridge(self) -> bool:
        return False

    @cached_property
    def empty(self) -> Empty:
        points, values, gradients = self._newton(
            np.array([ENDLESS]), self.problem.cold()[None], EMPTY_TOLERANCE
        )
        return Empty(points[0], float(values[0]), gradients[0])

    def _descend(self, lambdas: Floats, goal: Goal, start: Floats) -> tuple[Points, Floats]:
        points: Floats = np.tile(start, (len(lambdas), 1))
        values: Floats = np.empty(len(lambdas))
        if len(lambdas) > 2 * STRIDE and not self.penalty.concavity:
            coarse = np.unique([*range(0, len(lambdas), STRIDE), len(lambdas) - 1])
            solved = self._newton(lambdas[coarse], points[coarse], ROUGH)[0]
            points = np.array([np.interp(-lambdas, -lambdas[coarse], path) for path in solved.T]).T
        # A concave penalty's solution is the one that is reached from the λ before.
        step = 1 if self.penalty.concavity else len(lambdas)
        for first in range(0, len(lambdas), step):
            span = slice(first, first + step)
            points[span], values[span], _ = self._newton(lambdas[span], points[span], goal.tolerance)
            points[span.stop :] = points[first]
            ended = (values[span] < goal.least_value) | (
                np.count_nonzero(points[span], axis=1) > goal.most_size
            )
            if ended.any():
                points, values = (found[: first + int(ended.argmax()) + 1] for found in (points, values))
                break
        return points_of(np.arange(len(start)), points), values

    def _newton(self, lambdas: Floats, trials: Floats, tolerance: float) -> tuple[Floats, Floats, Floats]:
        """The solutions, losses and gradients. A step whose loss its model underrated is taken again."""
        smooth, live = self.problem.smooth, np.arange(len(lambdas))
        trials, points, gradients = trials.copy(), trials.copy(), np.zeros_like(trials)
        values, ceilings, caution = np.zeros(len(live)), np.full(len(live), np.inf), np.ones(len(live))
        affordable = max(FEWEST_HESSIANS, int(CHEAP_HESSIANS / self.design.n / (trials.shape[1] + 1) ** 2))
        for _ in range(MOST_PASSES):
            count = min(len(live), affordable)
            value, gradient, hessians = self._pass(
                trials[live], ((np.arange(count) + 0.5) * len(live) / count).astype(int)
            )
            better = value <= ceilings[live] + ROUNDING * (values[live] + smooth.level**2 / smooth.gain)
            moved = live[better]
            points[moved], gradients[moved], values[moved] = trials[moved], gradient[better], value[better]
            caution[live] = np.where(better, np.maximum(caution[live] / 2, 1), caution[live] * 4)
            for position, at in enumerate(live):
                hessian = self._cautious(hessians[position * count // len(live)], caution[at])
                trials[at] = self._minimum(hessian, gradients[at], points[at], lambdas[at], tolerance)
                # The step's own optimality shows that below this loss the objective has fallen.
                step = trials[at] - points[at]
                ceilings[at] = values[at] + step @ (gradients[at] + 0.9 * hessian @ step)
            if not len(live := live[(trials != points)[live].any(axis=1)]):
                return points, values, gradients
        raise ConvergenceError(
            f"The penalised fit did not converge at lambda = {lambdas[live[0]]:.6g}. Try a larger lambda."
        )

    def _cautious(self, hessian: Floats, caution: float) -> Floats:
        """After a failed step the Hessian is that of a bad point, so caution also adds to its diagonal."""
        table, gain = self.problem.blocks.table, self.problem.smooth.gain
        usable = np.nan_to_num(hessian, nan=0, posinf=0, neginf=0) if caution < 16 else np.zeros_like(hessian)
        return caution * usable + np.diag(gain * table[SPREAD] ** 2 * (1e-12 + (caution - 1) * 1e-3))

    def _minimum(
        self, hessian: Floats, gradient: Floats, point: Floats, lambda_: float, tolerance: float
    ) -> Floats:
        """Of the penalty and the quadratic that has this gradient at the point."""
        problem, order = self.problem, np.arange(len(point))
        if not len(point):
            return point
        smooth = replace(problem.smooth, x=hessian.T, offset=gradient - hessian @ point)
        model = replace(
            problem, smooth=smooth, blocks=problem.blocks._replace(columns=order, equations=0 * order)
        )
        return descent(model, np.array([lambda_]), Goal(tolerance), point).points.slopes[0]

    def _pass(self, points: Floats, lenders: Ints) -> tuple[Floats, Floats, Floats]:
        """The loss and gradient at each point, and the Hessian at some."""
        design, predictors = self.design, self.design.family.predictors
        models, solved = (
            self.problem.coefficients(points_of(np.arange(points.shape[1]), points)),
            design.intercepts,
        )
        values, scores, hessians = design.total(
            partial(_sums, design.families(models), models, solved, lenders)
        )
        # A family's parameters run predictor by predictor, and a point's column by column.
        order = np.append(range(solved), np.arange(solved, points.shape[1]).reshape(predictors, -1).T).astype(
            int
        )
        return values, -scores[:, order], hessians[:, order[:, None], order]


def _sums(
    families: Sequence[Family], models: Coefficients, intercepts: int, lenders: Ints, rows: Rows
) -> tuple[Floats, Floats, Floats]:
    predictors, size = rows.family.predictors, len(rows.y)
    step = max(BLOCK_CELLS // 4 // (len(models.columns) + 1), 8 * len(models.columns))

    def of_block(start: int) -> tuple[Floats, Floats, Floats]:
        block = rows.take(np.arange(start, min(start + step, size)), rows.unit)
        x, losses = (
            block.dense(models.columns).T,
            {family: family.loss(block.observed) for family in set(families)},
        )
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is refused
            etas = (eta for batch in block.links(models) for eta in batch)
            values, scores, hessians = [], [], []
            for at, (family, eta) in enumerate(zip(families, etas, strict=True)):
                found = losses[family].derivatives(eta)
                values.append(found.deviance / 2)
                scores.append(score(found, x, intercepts, predictors))
                hessians += [
                    information(losses[family], found, x, intercepts, predictors)
                    for _ in lenders[lenders == at]
                ]
        return np.array(values), np.array(scores), np.array(hessians)

    return added([of_block(start) for start in range(0, size, step)])
