"""This tests for separation, where a maximum-likelihood estimate is infinite (Albert and Anderson, 1984).

Each loss lists its margins: differences in the linear predictor η whose growth never raises the loss. In
logistic regression they are η for an event and −η for a non-event. In Cox's model they are an event's η less
that of a row at risk. An estimate is infinite just when some direction widens a margin and narrows none.

Newton's method runs off along such a direction, so at its end every separated margin is wide. The direction
is therefore sought among those that leave the narrow margins unchanged. There are few of these, and a linear
programme over them settles the matter (Konis, 2007).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.newton import Maximum
from regspec.solvers.likelihood.regression import Piece, Regression
from regspec.solvers.likelihood.widening import widest_direction
from regspec.solvers.linalg.r_factor import dense, gram, inverse

# Under any link, the limiting fit has made a separated margin wider than this.
WIDE = 2.5
# A change in a margin this small, beside the lengths of its gradient and of the direction, is rounding error.
UNCHANGED = 1e-10
# A margin of a fitted model is positive, beyond doubt from rounding, if it is wider than this.
POSITIVE = 1e-8


@dataclass(frozen=True, eq=False)
class Separation:
    """This is a direction along which the likelihood rises for ever."""

    direction: Floats  # laid out like θ, for the design's own columns
    margins: int  # how many it widens
    rows: float  # how many observations have one of them
    complete: bool  # whether it widens every margin


def separates_all_rows(design: Design, coefficients: Coefficients) -> Bools:
    """Say for each model whether it makes every margin positive, which proves complete separation.

    Multiplying such coefficients by ever more takes the deviance to its least. This needs no fit, but unlike
    `separation` it proves nothing when it is false.
    """

    def counts(rows: Rows) -> tuple[Ints, int]:
        first, second = rows.loss.margins()
        not_positive = []
        for batch in rows.links(coefficients):
            for eta in batch:
                padded = np.append(eta - rows.offset, 0.0)  # the place −1 stands for a fixed 0
                not_positive.append(np.count_nonzero(~(padded[first] - padded[second] > POSITIVE)))
        return np.array(not_positive), len(first)

    if not design.family.interpolates:
        return np.zeros(len(coefficients), bool)
    not_positive, margins = design.total(counts)
    return (not_positive == 0) & (margins > 0)


def separation(regression: Regression, maximum: Maximum) -> Separation | None:
    """Return the separation that Newton's method has run into, or None if the maximum exists."""
    if not maximum.flat:
        return None
    # A fit that stopped short may have left any margin narrow, so all then count as wide.
    margins = partial(_margins, maximum.theta, WIDE if maximum.converged else -np.inf)
    free = _free_directions(regression, margins)
    if not free.size:
        return None

    # The way that the fit has run off nearly always proves it, and needs no rows to be gathered.
    direction: Floats = maximum.theta @ free
    least = UNCHANGED * np.linalg.norm(direction)

    def along_the_fit(piece: Piece) -> tuple[int, int, float, int]:
        found = _movable(margins(piece), free, piece)
        return len(found.gradients), *found.tally(found.gradients @ direction > least)

    movable, widened, rows, total = regression.total(along_the_fit)
    if widened < movable:
        pieces = regression.total(lambda piece: [_movable(margins(piece), free, piece)])
        direction, is_widened = widest_direction(np.vstack([each.gradients for each in pieces]))
        by_piece = np.split(is_widened, np.cumsum([len(each.gradients) for each in pieces])[:-1])
        tallies = [each.tally(own) for each, own in zip(pieces, by_piece, strict=True)]
        widened, rows, total = np.sum(tallies, axis=0)
    if not widened:
        return None
    return Separation(regression.parameters.natural(free @ direction), int(widened), rows, widened == total)


class _Margins(NamedTuple):
    """This holds the margins of some rows, with their gradients."""

    gradients: Matrix  # margins by parameters
    wide: Bools  # at the fit
    compared: Ints  # 2 by margins: the rows that each compares, which may be the same one


def _margins(theta: Floats, wide: float, piece: Piece) -> _Margins:
    """Return a piece's margins, with their gradients over θ and whether each is above `wide` at θ."""
    from scipy import sparse

    parameters = piece.parameters
    size = len(piece.rows.y)
    # `differences` takes the flat η to the margins: +1 at a margin's first place and −1 at its second.
    places = np.array(piece.loss.margins())
    side, margin = np.nonzero(places >= 0)
    shape = places.shape[1], parameters.equations * size
    differences = sparse.csc_array((np.where(side == 0, 1.0, -1.0), (margin, places[side, margin])), shape)

    by_equation = [differences[:, start : start + size] for start in range(0, shape[1], size)]
    of_intercepts = [
        each.sum(axis=1)[:, None] for each in by_equation[parameters.baseline : parameters.intercepts]
    ]
    # Either each equation but the baseline has its own slopes, or all the equations share them.
    by_predictor = by_equation[1:] if parameters.baseline else [sum(by_equation[1:], by_equation[0])]
    blocks = [*of_intercepts, *(each @ piece.x.T for each in by_predictor)]
    if sparse.issparse(piece.x):
        gradients = sparse.hstack([sparse.csr_array(block) for block in blocks], "csr")
    else:
        gradients = np.hstack(blocks)
    compared = np.where(places >= 0, places, places[::-1]) % size
    return _Margins(gradients, differences @ piece.link(theta).ravel() > wide, compared)


def _free_directions(regression: Regression, margins: Callable[[Piece], _Margins]) -> Floats:
    """Return orthonormal columns that span the directions which leave every narrow margin unchanged."""

    def narrow(piece: Piece) -> Matrix:
        found = margins(piece)
        return found.gradients[~found.wide]

    # They are the null space of the narrow margins' gradients, which a pivoted Cholesky factor gives.
    products = regression.total(lambda piece: gram(narrow(piece).T))
    largest = products.diagonal().max(initial=0)
    if not largest:
        return np.eye(len(products))
    r, order, rank, _ = lapack.dpstrf(products.T, UNCHANGED * largest, overwrite_a=True)
    if rank == len(r):
        return np.zeros((rank, 0))
    basis = np.vstack([-inverse(np.triu(r[:rank, :rank])) @ r[:rank, rank:], np.eye(len(r) - rank)])
    free = np.linalg.qr(basis[np.argsort(order)])[0]
    # Cross-products cannot tell a small change from none, but the changes themselves can.
    squares, axes = np.linalg.eigh(regression.total(lambda piece: gram(dense(narrow(piece) @ free).T)))
    return free @ axes[:, squares <= UNCHANGED**2 * largest + 1e-15 * squares[-1]]


class _Movable(NamedTuple):
    """These are the wide margins of some rows that the free directions change at all."""

    gradients: Floats  # margins by free directions, each row of length 1
    compared: Ints
    counts: Floats  # the observations that each of the rows stands for
    total: int  # the number of all their margins

    def tally(self, widened: Bools) -> tuple[int, float, int]:
        """Return the number of these margins, of the observations that they compare, and of all margins."""
        return int(widened.sum()), self.counts[np.unique(self.compared[:, widened])].sum(), self.total


def _movable(margins: _Margins, free: Floats, piece: Piece) -> _Movable:
    """Return the wide margins that some free direction changes, with their gradients along those."""
    whole = margins.gradients[margins.wide]
    gradients = whole @ free
    lengths = np.linalg.norm(gradients, axis=1)
    moves = lengths > UNCHANGED * np.sqrt((whole * whole).sum(axis=1))
    compared = margins.compared[:, margins.wide][:, moves]
    return _Movable(gradients[moves] / lengths[moves, None], compared, piece.rows.counts, len(margins.wide))
