"""Maximum likelihood for a gaussian model whose only random effect is one number for each group.

With g its variance over σ², a group of weight m and column sums s takes g/(1 + gm) × ss′ from the
cross-products. So −2 log L is Σ log(1 + gm) + n log rss, a function of g alone, whose slope is searched for
its root by Newton's method within a bracket. `solvers/blocks/gaussian.py` has the general case.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import kernel

TOLERANCE = 1e-11
MOST_STEPS = 100


@kernel
def maximise(
    dense: Floats, sums: Floats, sizes: Floats, places: Ints, n: float, g: float, work: Floats, out: Floats
) -> tuple[float, float, float]:
    """Return g, −2 log L less its constant, and rss, starting from `g`. All are NaN if the search fails.

    `places` picks the model's columns and last the response from the cross-products, `dense`, and from the
    rows of `sums`. `work` has a row for each place and two more, each as long as the places and the groups.
    `out` receives the coefficients and then the groups' effects.
    """
    last = len(places) - 1
    groups = len(sizes)
    shrinkage = last + 1  # these two are rows of `work`
    spare = last + 2
    low = 0.0
    high = np.inf
    has_tried_zero = False
    for _ in range(MOST_STEPS):
        value = 0.0
        for level in range(groups):
            work[shrinkage, level] = 1 / (1 + g * sizes[level])
            value -= np.log(work[shrinkage, level])

        # 1. Reduce the cross-products, and leave their lower Cholesky factor in `work`.
        for row in range(last + 1):
            for level in range(groups):
                work[spare, level] = g * work[shrinkage, level] * sums[places[row], level]
            for column in range(row + 1):
                cell = dense[places[row], places[column]]
                own = sums[places[column]]
                for level in range(groups):
                    cell -= work[spare, level] * own[level]
                for inner in range(column):
                    cell -= work[row, inner] * work[column, inner]
                if column < row:
                    work[row, column] = cell / work[column, column]
                elif cell > 0:
                    work[row, row] = np.sqrt(cell)
                else:
                    return np.nan, np.nan, np.nan
        rss = work[last, last] ** 2
        value += n * np.log(rss)

        # 2. Solve for the coefficients, and shrink each group's sum of residuals.
        for level in range(groups):
            work[spare, level] = sums[places[last], level]
        for row in range(last - 1, -1, -1):
            cell = work[last, row]
            for inner in range(row + 1, last):
                cell -= work[inner, row] * out[inner]
            out[row] = cell / work[row, row]
            for level in range(groups):
                work[spare, level] -= out[row] * sums[places[row], level]

        # 3. Differentiate in g.
        slope = 0.0
        curvature = 0.0
        squares = 0.0
        average = 0.0
        for level in range(groups):
            residual = work[spare, level] * work[shrinkage, level]
            precision = sizes[level] * work[shrinkage, level]
            out[last + level] = g * residual
            work[spare, level] = residual * work[shrinkage, level]
            slope += precision
            curvature -= precision**2
            squares += residual**2
            average += precision * residual**2
        for row in range(last):
            cell = 0.0
            for level in range(groups):
                cell += work[spare, level] * sums[places[row], level]
            for inner in range(row):
                cell -= work[row, inner] * work[shrinkage, inner]
            work[shrinkage, row] = cell / work[row, row]
            average -= work[shrinkage, row] ** 2
        slope -= n * squares / rss
        curvature += n * (2 * average / rss - (squares / rss) ** 2)

        # 4. Stop, or step within the bracket.
        if (g == 0 and slope >= 0) or (curvature > 0 and slope**2 <= TOLERANCE * curvature):
            return g, value, rss
        has_tried_zero = has_tried_zero or g == 0
        if slope > 0:
            high = g
        else:
            low = g
        proposed = g - slope / curvature if curvature > 0 else np.nan
        if low < proposed < high:
            g = proposed
        elif high == np.inf:
            g = 4 * g + groups / n
        elif low == 0 and not has_tried_zero and g * n < groups:
            g = 0.0
        else:
            g = (low + high) / 2
    return np.nan, np.nan, np.nan
