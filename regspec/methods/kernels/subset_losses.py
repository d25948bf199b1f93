"""What a logistic or Poisson model must lose with any set of its columns, as a sum over the set.

At the fit, let H be the inverse information and δ_j = X H e_j / √H_jj, which moves only column j's score
equation. For any set T and lengths t, the means μ′ = μ + Var(μ) Σ_T t_j δ_j satisfy the score equations of
the model without T. So, as in `refits`, its deviance exceeds the fit's by at least

    2 Σ_T t_j z_j − 2 Σ w KL(μ′ ‖ μ),    where z is Wald's statistic.

Over the range that any T can take a row through, KL lies below a parabola. That makes the second part a
quadratic form in t, which in turn lies below a diagonal one.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.methods.kernels.blas import PLAIN, TRANSPOSED, UPPER, dgemm, dsyrk
from regspec.methods.kernels.compiling import subroutine
from regspec.methods.kernels.likelihood import BINOMIAL_CODE
from regspec.methods.kernels.refits import CURVATURE, RESIDUAL, TILE, WEIGHTLESS, Data
from regspec.methods.kernels.subset_algebra import invert, split_diagonal

# No length exceeds this share of its z, which is about where the bound peaks, nor this many standard errors.
SHARE, LONGEST = 0.7, 1.0
# Room for the last Newton step, which the fit's means lack.
MARGIN = 1.02
# The rows of `vectors`.
WALD, LENGTH, LOSS = range(3)


@subroutine
def _parabolas(data: Data, state: Floats, weight: float, start: int, rows: int, ends: Floats) -> float:
    """From how far some rows' linear predictors can rise and fall, the roots of their parabolas' heights.

    Return the largest share of its range that a mean could cross.
    """
    binomial, reach = 1.0 if data[0] == BINOMIAL_CODE else 0.0, 0.0
    y, w, residual, curvature = (
        data[2][start:],
        data[3][start:],
        state[RESIDUAL, start:],
        state[CURVATURE, start:],
    )
    for i in range(rows):
        mean = binomial * (y[i] - residual[i] / w[i])
        rise, fall = ends[0, i], ends[1, i]
        if curvature[i] > WEIGHTLESS * weight:
            reach = max(reach, max(mean * rise, (1 - mean) * fall))
            # The lengths will be cut until the means stay in range.
            rise, fall = rise / max(1.0, mean * rise), fall / max(1.0, (1 - mean) * fall)
        skew, bend = (1 - 2 * mean) / 3, 2 / 3 - 2 * mean * (1 - mean)
        height = 1 + max(rise * (bend * rise - skew), max(fall * (bend * fall + skew), 0.0))
        ends[0, i] = np.sqrt(curvature[i] * height * MARGIN)
    return reach


@subroutine
def losses(
    data: Data,
    weight: float,
    members: Ints,
    free: int,
    beta: Floats,
    state: Floats,
    squares: Floats,
    vectors: Floats,
) -> None:
    """Each of the last `free` members' |z| and loss, from position 1 of `vectors`.

    `beta`, `state` and the first of the three `squares` are as a refit left them.
    """
    x, count, side = data[1], len(members), squares.shape[2]
    steps, form = squares[0], squares[1]
    invert(squares[0], count, form, squares[2])
    for j in range(free):
        at = count - free + j + 1
        scale = (1.0 if beta[at - 1] < 0 else -1.0) / np.sqrt(form[at, at])
        vectors[WALD, j + 1] = -beta[at - 1] * scale
        vectors[LENGTH, j + 1] = min(SHARE * vectors[WALD, j + 1], LONGEST)
        for column in range(len(x)):
            steps[j, column] = 0.0
        for k in range(count):
            steps[j, members[k]] = form[at, k + 1] * scale
    changes, ends, reach = np.empty((free, TILE)), np.empty((2, TILE)), 0.0
    for start in range(0, x.shape[1], TILE):
        rows = min(TILE, x.shape[1] - start)
        dgemm(
            PLAIN, PLAIN, rows, free, len(x), 1.0, x[0, start:], x.shape[1], steps, side, 0.0, changes, TILE
        )
        for i in range(rows):
            ends[0, i] = ends[1, i] = 0.0
        for j in range(free):
            length = vectors[LENGTH, j + 1]
            for i in range(rows):
                change = changes[j, i] * length
                ends[0, i] += 0.5 * (abs(change) + change)
                ends[1, i] += 0.5 * (abs(change) - change)
        reach = max(reach, _parabolas(data, state, weight, start, rows, ends))
        for j in range(free):
            for i in range(rows):
                changes[j, i] *= ends[0, i]
        dsyrk(UPPER, TRANSPOSED, free, rows, 1.0, changes, TILE, 1.0 if start else 0.0, form[1, 1:], side)
    for j in range(1, free + 1):
        for k in range(1, j):
            form[k, j] = form[j, k]
    split_diagonal(form, free, vectors[LOSS], squares[0], squares[2])
    for j in range(1, free + 1):
        z, d = vectors[WALD, j], vectors[LOSS, j]
        length = min(vectors[LENGTH, j] / max(1.0, MARGIN * reach), z * d)
        vectors[LOSS, j] = length * (2 * z - length / d)
