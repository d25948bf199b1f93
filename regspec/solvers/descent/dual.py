"""Close guesses at an elastic net that has more active columns than rows, from a problem of the rows' size.

With u the residuals over λ, a penalised coefficient is soft(x′u, lasso) / ridge. That leaves n equations,
residuals(b(u)) = λu, and Z′u = 0 for the unpenalised columns Z. They are solved by a semismooth Newton
method (Li, Sun and Toh, 2018), for a batch of λ at once, with one Jacobian and Anderson's acceleration.
Single precision is enough, since the path kernel checks every guess and corrects it if need be.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import spotrf, strtri

from regspec.arrays import Floats, Ints
from regspec.problem.families import FAMILIES
from regspec.solvers.descent.problem import Problem
from regspec.solvers.kernels.columns import ONES

# Below this many active columns for each row, a factor of their own Hessian is quicker.
LEAST_EXCESS = 1.3
# It usually takes five. A problem that needs more than this is left to the kernel.
MOST_STEPS = 20
# The largest of many violations is less than this many times their root mean square.
LARGEST_DEVIATE = 5.0


class Dual:
    """A state is u followed by the unpenalised coefficients."""

    def __init__(self, problem: Problem, coarse: Floats) -> None:
        """`coarse` is the problem's matrix in single precision. Each block must be one column."""
        self._problem, self._rows, self._size = problem, coarse.T, len(coarse)
        self._family = next(family for family in FAMILIES.values() if family.code == problem.smooth.family)
        unpenalised = problem.columns[problem.penalty.lasso == 0]
        self._z = np.where(unpenalised[:, None] == ONES, 1.0, problem.smooth.x.T[unpenalised])
        self._summed = np.zeros(len(problem.columns), bool)
        self._products = np.zeros((self._size,) * 2, np.float32)  # Σ x x′ / ridge over those columns
        self._known: tuple[Floats, Floats] | None = None
        self.failed = False

    def learn(self, part: Problem, lambdas: Floats, points: Floats, residuals: Floats) -> None:
        """Keep the last two solutions of a batch to extrapolate from, if they have enough columns."""
        rows, self._known = np.count_nonzero(part.smooth.weights), None
        if len(lambdas) > 1 and np.count_nonzero(points[-1]) > LEAST_EXCESS * rows and not self.failed:
            states = np.hstack([residuals[-2:] / lambdas[-2:, None], points[-2:, part.penalty.lasso == 0]])
            self._known = np.log(lambdas[-2:]), states

    def guesses(self, part: Problem, entries: Ints, lambdas: Floats, tolerance: float) -> Floats | None:
        """A point of `part`, which has these entries of the whole, for each λ. None if there are none."""
        if self._known is None:
            return None
        (earlier, later), (before, last) = self._known
        states = last + ((np.log(lambdas) - later) / (later - earlier))[:, None] * (last - before)
        with np.errstate(all="ignore"):  # a diverging iteration is simply given up
            points = self._solved(part, entries, lambdas, states, tolerance)
        self.failed = points is None
        return points

    def _solved(
        self, part: Problem, entries: Ints, lambdas: Floats, states: Floats, tolerance: float
    ) -> Floats | None:
        smooth, penalty, size = part.smooth, part.penalty, self._size
        x, free, threshold = self._rows[part.columns], penalty.lasso == 0, penalty.lasso.astype(np.float32)
        gain = np.where(free, 0, 1 / penalty.ridge).astype(np.float32)
        allowed = size * (tolerance * (penalty.gauge / penalty.spread).min() / LARGEST_DEVIATE) ** 2
        points, live = np.empty((len(lambdas), len(free))), np.arange(len(lambdas))
        newton = last = None
        for _ in range(MOST_STEPS):
            pulls = states[:, :size].astype(np.float32) @ x.T
            slopes = (pulls - np.minimum(np.maximum(pulls, -threshold), threshold)) * gain
            means = self._family.mean(slopes @ x + states[:, size:] @ self._z + smooth.offset)
            gaps = smooth.weights * (smooth.y - means) / lambdas[live, None] - states[:, :size]
            going = ~(gaps**2 @ smooth.per_weight <= allowed)
            if newton is None:
                middle = len(lambdas) // 2
                curvature = smooth.weights * self._family.variance(means[middle]) / lambdas[middle]
                newton = self._newton(entries[slopes[middle] != 0], curvature)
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
        columns, ridge = self._problem.columns, self._problem.penalty.ridge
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
