"""Close guesses at an elastic net that has more active columns than rows, from a problem of the rows' size.

With u the residuals over λ, a penalised coefficient is soft(x′u, lasso) / ridge. That leaves n equations,
residuals(b(u)) = λu, and Z′u = 0 for the unpenalised columns Z. They are solved by a semismooth Newton
method (Li, Sun and Toh, 2018), for a batch of λ at once, with one Jacobian and Anderson's acceleration.
Single precision is enough, since the path kernel checks every guess and corrects it if need be.
"""

from collections.abc import Callable
from typing import cast

import numpy as np
from scipy.linalg.lapack import spotrf, strtri

from regspec.arrays import Floats, Ints
from regspec.families.glm import RowLoss
from regspec.runtime.jobs import checkpoint
from regspec.solvers.descent.problem import Points, Problem
from regspec.solvers.descent.solver import Descent, Goal
from regspec.solvers.kernels.working_set import LASSO, RIDGE, SIGN

# Below this many active columns for each row, a factor of their own Hessian is quicker.
LEAST_EXCESS = 1.3
# Guesses in single precision cannot meet a tolerance below this.
LEAST_TOLERANCE = 1e-5
# A batch has at most this many λ, and ends above this share of the λ before it.
BATCH, BATCH_FALL = 8, 0.6
# It takes the columns whose gradients are expected to reach this share of their thresholds.
NEAR = 0.9
# It usually takes five. A problem that needs more than this is left to the kernel.
MOST_STEPS = 20
# The largest of many violations is less than this many times their root mean square.
LARGEST_DEVIATE = 5.0


def descent(problem: Problem, lambdas: Floats, goal: Goal, start: Floats) -> tuple[Points, Floats]:
    """The solutions at falling λ and their losses, with the dual's help wherever it applies."""
    path, smooth, table = Descent(problem, lambdas, goal, start), problem.smooth, problem.blocks.table
    suits = isinstance(smooth.loss, RowLoss) and smooth.dense and goal.tolerance >= LEAST_TOLERANCE
    if not suits or problem.grouped or not table[RIDGE].any() or table[SIGN].any() or problem.concavity:
        return path.advance().solutions()
    dual = None
    while not path.advance(
        int(LEAST_EXCESS * np.count_nonzero(smooth.per_root)) if not dual else 2**62
    ).ended:
        checkpoint()
        if (done := path.done) > 1:
            dual, ahead = dual or _Dual(problem, goal.tolerance), lambdas[done : done + BATCH]
            batch = ahead[: max(1, np.count_nonzero(ahead > BATCH_FALL * lambdas[done - 1]))]
            with np.errstate(all="ignore"):  # a diverging iteration is simply given up
                if guesses := dual.guesses(lambdas[done - 2 : done], path.latest(2), batch):
                    path.guess(*guesses)
    return path.solutions()


class _Dual:
    """A state is u followed by the unpenalised coefficients."""

    def __init__(self, problem: Problem, tolerance: float) -> None:
        smooth, table = problem.smooth, problem.blocks.table
        self._smooth, self._size, self._columns = smooth, len(smooth.offset), problem.blocks.columns
        self._rows, self._loss = smooth.columns.single[:, : self._size], cast(RowLoss, smooth.loss)
        self._lasso, self._ridge, self._free = table[LASSO], table[RIDGE], np.flatnonzero(table[LASSO] == 0)
        self._z = self._rows[self._columns[self._free]].astype(float)
        self._allowed = self._size * (tolerance * problem.least_gauge / LARGEST_DEVIATE) ** 2
        self._summed = np.zeros(problem.count, bool)
        self._products = np.zeros((self._size,) * 2, np.float32)  # Σ x x′ / ridge over those columns

    def guesses(self, known: Floats, points: Points, lambdas: Floats) -> tuple[Ints, Floats] | None:
        """Some entries and their values at each λ, from the points at two `known` ones. None if it fails."""
        eta = points.slopes.astype(np.float32) @ self._rows[self._columns[points.columns]]
        before, last = np.hstack(
            [self._derivatives(eta)[0] / known[:, None], points.dense(len(self._lasso))[:, self._free]]
        )
        states = last + (np.log(lambdas / known[1]) / np.log(known[1] / known[0]))[:, None] * (last - before)
        near = (
            np.abs(self._rows @ states[-1, : self._size].astype(np.float32))[self._columns]
            >= NEAR * self._lasso
        )
        near[points.columns] = True
        (entries,) = near.nonzero()
        if (found := self._solved(entries, lambdas, states)) is None:
            return None
        used = found.any(axis=0)
        return entries[used], found[:, used]

    def _derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        family, (y, weights, *_) = self._loss.family, self._loss.observed
        residual, curvature = family.formulas.derivatives(y, eta + self._smooth.offset, family.parameter)
        return weights * residual, weights * curvature

    def _solved(self, entries: Ints, lambdas: Floats, states: Floats) -> Floats | None:
        x, threshold, size = (
            self._rows[self._columns[entries]],
            self._lasso[entries].astype(np.float32),
            self._size,
        )
        free, per_weight = threshold == 0, self._smooth.per_root**2
        gain = np.where(free, 0, 1 / self._ridge[entries]).astype(np.float32)
        points, live = np.empty((len(lambdas), len(free))), np.arange(len(lambdas))
        newton = last = None
        for _ in range(MOST_STEPS):
            products = states[:, :size].astype(np.float32) @ x.T
            slopes = (products - np.minimum(np.maximum(products, -threshold), threshold)) * gain
            residuals, curvatures = self._derivatives(slopes @ x + states[:, size:] @ self._z)
            gaps = residuals / lambdas[live, None] - states[:, :size]
            going = ~(gaps**2 @ per_weight <= self._allowed)
            if newton is None:
                middle = len(lambdas) // 2
                newton = self._newton(entries[slopes[middle] != 0], curvatures[middle] / lambdas[middle])
            if not going.all():
                slopes[:, free] = states[:, size:]
                points[live] = slopes
                if not going.any():
                    return points
            step = newton(gaps, states[:, :size])
            states = target = states + step
            if last:
                last_step, last_target = last
                change = (step - last_step)[:, :size]
                share = np.vecdot(change, step[:, :size]) / np.vecdot(change, change)
                states = target - share[:, None] * (target - last_target)
            live, states, last = live[going], states[going], (step[going], target[going])
        return None

    def _newton(self, active: Ints, curvature: Floats) -> Callable[[Floats, Floats], Floats]:
        """What turns the equations' gaps, and u, into steps. `curvature` is by row, over λ."""
        columns, ridge = self._columns, self._ridge
        wanted = np.zeros(len(columns), bool)
        wanted[active] = True
        for update, changed in (np.add, wanted & ~self._summed), (np.subtract, self._summed & ~wanted):
            x = self._rows[columns[changed]] / np.sqrt(ridge[changed, None], dtype=np.float32)
            update(self._products, x.T @ x, out=self._products)
        self._summed = wanted
        root = np.sqrt(curvature, dtype=np.float32)
        matrix = self._products * root * root[:, None]
        matrix.flat[:: self._size + 1] += 1
        half = strtri(spotrf(matrix.T, lower=True, overwrite_a=True)[0], lower=True, overwrite_c=True)[0]
        per_root = np.where(root > 0, 1 / root, 0)

        def solved(gaps: Floats) -> Floats:
            return (gaps * per_root).astype(np.float32) @ half.T @ half * root

        through = solved(self._z * curvature)
        border = self._z.T @ np.linalg.pinv(np.nan_to_num(through @ self._z.T), 1e-6, hermitian=True)

        def newton(gaps: Floats, u: Floats) -> Floats:
            step = solved(gaps)
            unpenalised = (u + step) @ border
            return np.hstack([step - unpenalised @ through, unpenalised])

        return newton
