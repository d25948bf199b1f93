"""Whether a maximum-likelihood estimate is infinite (Albert and Anderson, 1984).

It is when some direction of the coefficients moves rows towards their outcomes and moves no row any
other way. At the limiting fit all such rows are predicted with certainty, so the direction leaves the
other rows still. Among those directions a linear programme settles the matter (Konis, 2007).
"""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import DataError
from regspec.problem.design import Design
from regspec.solvers.likelihood.newton import Maximum, certain_rows
from regspec.solvers.linalg.blocks import Block, summed
from regspec.solvers.linalg.r_factor import ALIASED, factor, inverse, without_aliased

# A movement this small, beside the length of the row and of the direction, is rounding error.
STILL = 1e-10


@dataclass(frozen=True, eq=False)
class Separation:
    direction: Floats  # over the intercept and the columns
    rows: float  # how many observations it separates


def separation(design: Design, columns: Ints, maximum: Maximum) -> Separation | None:
    if not (maximum.any_certain and len(maximum.beta)):
        return None

    def certain(block: Block) -> Bools:
        mean = design.family.mean(block.link(maximum.beta))
        return certain_rows(design.family, block, mean, maximum.negligible)

    free = _null_space(factor(design, columns, lambda block: block.x * ~certain(block)))
    if not free.size:
        return None

    def movable(block: Block) -> tuple[Floats, Floats]:
        """How each free direction moves each row towards its outcome, and those rows' counts."""
        chosen = certain(block)
        x = block.x[:, chosen]
        moves = x.T @ free * np.where(block.y[chosen] > 0, 1.0, -1.0)[:, None]
        lengths = np.linalg.norm(moves, axis=1)
        moving = lengths > STILL * np.linalg.norm(x, axis=0)
        return moves[moving] / lengths[moving, None], block.counts[chosen][moving]

    # The way that the fit has run off nearly always proves it, and needs no rows to be gathered.
    guess = maximum.beta @ free

    def tally(block: Block) -> tuple[float, float]:
        moves, counts = movable(block)
        return counts.sum(), counts[moves @ guess > STILL * np.linalg.norm(guess)].sum()

    moving, helped = summed(design, columns, tally)
    if helped == moving:
        return Separation(free @ guess, helped) if helped else None
    moves, counts = zip(*summed(design, columns, lambda block: [movable(block)]), strict=True)
    direction, separated = _widest_direction(np.vstack(moves))
    return Separation(free @ direction, np.concatenate(counts)[separated].sum()) if separated.any() else None


def _null_space(r: Floats) -> Floats:
    """Orthonormal columns that span the directions which R sends to nothing."""
    independent, r = without_aliased(r, ALIASED * np.linalg.norm(r, axis=0))
    top = r[: independent.sum()]
    basis = np.eye(len(independent))[:, ~independent]
    basis[independent] = -inverse(top[:, independent]) @ top[:, ~independent]
    return np.linalg.qr(basis)[0]


def _widest_direction(moves: Floats) -> tuple[Floats, Bools]:
    """Maximise Σ t subject to 0 ≤ t ≤ min(1, moves · d): t is 1 for each row that can be separated."""
    from scipy import sparse
    from scipy.optimize import linprog

    distinct, position = np.unique(moves, axis=0, return_inverse=True)
    count, width = distinct.shape
    result = linprog(
        np.repeat([0.0, -1.0], [width, count]),
        A_ub=sparse.hstack([sparse.csr_array(-distinct), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        bounds=[(None, None)] * width + [(0, 1)] * count,
    )
    if not result.success:
        raise DataError("The fit is too close to separation to tell whether it exists. Use penalty=ridge.")
    return result.x[:width], result.x[width:][position.ravel()] > 0.5
