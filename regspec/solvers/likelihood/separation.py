"""Whether a maximum-likelihood estimate is infinite (Albert and Anderson, 1984).

A loss never rises while certain margins of the linear predictor grow, such as an event's η over that of a
row at risk. An estimate is infinite when some direction widens a margin and narrows none. At the limiting
fit all such margins are wide, so the direction leaves the others still. Among those directions a linear
programme settles the matter (Konis, 2007).
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.errors import ConvergenceError
from regspec.solvers.likelihood.newton import Maximum
from regspec.solvers.likelihood.regression import Piece, Regression
from regspec.solvers.linalg.r_factor import dense, gram, inverse

# Under any link, the limiting fit has made a separated margin wider than this.
WIDE = 2.5
# A movement this small, beside the length of the margin's own row and of the direction, is rounding error.
STILL = 1e-10
# The linear programme can lose its digits along an endless direction. It is then tried within these limits.
LONGEST_DIRECTIONS = (np.inf, 1e5, 1e3)


@dataclass(frozen=True, eq=False)
class Separation:
    direction: Floats  # like θ, for the design's own columns
    margins: int  # how many it widens
    rows: float  # how many observations have one of them
    complete: bool  # whether it widens every margin


class _Margins(NamedTuple):
    slopes: Matrix  # margins by parameters
    wide: Bools
    ends: Ints  # the two rows that each compares, which may be the same one


def _margins(theta: Floats, least: float, piece: Piece) -> _Margins:
    from scipy import sparse

    parameters, size = piece.parameters, len(piece.rows.y)
    places = np.array(piece.loss.margins())
    side, margin = np.nonzero(places >= 0)
    shape = places.shape[1], parameters.equations * size
    signs = sparse.csc_array((1.0 - 2 * side, (margin, places[side, margin])), shape)
    by_equation = [signs[:, at : at + size] for at in range(0, shape[1], size)]
    intercepts = [
        each.sum(axis=1)[:, None] for each in by_equation[parameters.baseline : parameters.intercepts]
    ]
    by_predictor = by_equation[1:] if parameters.baseline else [sum(by_equation[1:], by_equation[0])]
    parts = [*intercepts, *(each @ piece.x.T for each in by_predictor)]
    is_sparse = sparse.issparse(piece.x)
    slopes = sparse.hstack(list(map(sparse.csr_array, parts)), "csr") if is_sparse else np.hstack(parts)
    ends = np.where(places >= 0, places, places[::-1]) % size
    return _Margins(slopes, signs @ piece.link(theta).ravel() > least, ends)


class _Moves(NamedTuple):
    """Of the wide margins of a piece that the free directions move at all."""

    moves: Floats  # margins by directions, each of length 1
    ends: Ints
    counts: Floats  # of all the piece's rows
    total: int  # all its margins

    def tally(self, widened: Bools) -> tuple[int, float, int]:
        return int(widened.sum()), self.counts[np.unique(self.ends[:, widened])].sum(), self.total


def _moves(margins: _Margins, free: Floats, piece: Piece) -> _Moves:
    slopes = margins.slopes[margins.wide]
    moves = slopes @ free
    lengths = np.linalg.norm(moves, axis=1)
    moving = lengths > STILL * np.sqrt((slopes * slopes).sum(axis=1))
    ends = margins.ends[:, margins.wide][:, moving]
    return _Moves(moves[moving] / lengths[moving, None], ends, piece.rows.counts, len(margins.wide))


def separation(regression: Regression, maximum: Maximum) -> Separation | None:
    if not maximum.flat:
        return None
    # A fit that stopped short may have left any margin narrow.
    margins = partial(_margins, maximum.theta, WIDE if maximum.converged else -np.inf)
    if not (free := _free_directions(regression, margins)).size:
        return None
    # The way that the fit has run off nearly always proves it, and needs no rows to be gathered.
    direction: Floats = maximum.theta @ free
    least = STILL * np.linalg.norm(direction)

    def tried(piece: Piece) -> tuple[int, int, float, int]:
        found = _moves(margins(piece), free, piece)
        return len(found.moves), *found.tally(found.moves @ direction > least)

    moving, widened, rows, total = regression.total(tried)
    if widened < moving:
        pieces = regression.total(lambda piece: [_moves(margins(piece), free, piece)])
        direction, which = _widest_direction(np.vstack([each.moves for each in pieces]))
        shares = np.split(which, np.cumsum([len(each.moves) for each in pieces])[:-1])
        widened, rows, total = np.sum(
            [each.tally(part) for each, part in zip(pieces, shares, strict=True)], 0
        )
    if not widened:
        return None
    return Separation(regression.parameters.natural(free @ direction), int(widened), rows, widened == total)


def _free_directions(regression: Regression, margins: "partial[_Margins]") -> Floats:
    """Orthonormal columns that span the directions which leave every narrow margin still."""

    def narrow(piece: Piece) -> Matrix:
        found = margins(piece)
        return found.slopes[~found.wide]

    products = regression.total(lambda piece: gram(narrow(piece).T))
    if not (largest := products.diagonal().max(initial=0)):
        return np.eye(len(products))
    r, order, rank, _ = lapack.dpstrf(products.T, STILL * largest, overwrite_a=True)
    if rank == len(r):
        return np.zeros((rank, 0))
    basis = np.vstack([-inverse(np.triu(r[:rank, :rank])) @ r[:rank, rank:], np.eye(len(r) - rank)])
    free = np.linalg.qr(basis[np.argsort(order)])[0]
    # Cross-products cannot tell a small movement from none, but the movements themselves can.
    squares, axes = np.linalg.eigh(regression.total(lambda piece: gram(dense(narrow(piece) @ free).T)))
    return free @ axes[:, squares <= STILL**2 * largest + 1e-15 * squares[-1]]


def _widest_direction(moves: Floats) -> tuple[Floats, Bools]:
    """Maximise Σ t subject to 0 ≤ t ≤ min(1, moves · d): t is 1 for each margin that can be widened."""
    from scipy import sparse
    from scipy.optimize import linprog

    distinct, position = np.unique(moves, axis=0, return_inverse=True)
    count, width = distinct.shape
    for longest in LONGEST_DIRECTIONS:
        result = linprog(
            np.repeat([0.0, -1.0], [width, count]),
            A_ub=sparse.hstack([sparse.csr_array(-distinct), sparse.eye_array(count)]),
            b_ub=np.zeros(count),
            bounds=[(-longest, longest)] * width + [(0, 1)] * count,
        )
        if result.success:
            return result.x[:width], result.x[width:][position.ravel()] > 0.5
    raise ConvergenceError("The fit is too close to separation to tell whether it exists. Use penalty=ridge.")
