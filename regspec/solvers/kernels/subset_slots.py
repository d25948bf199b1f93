"""The matrices that each node of a least-squares subset tree holds, and their updates.

Project the terms that are in out of the response and of the free columns. Let G be the cross-products of the
free columns then, and c their products with the response. Let H = G⁻¹, and b = Hc be their coefficients. With
RSS for a residual sum of squares, a node holds two matrices, whose position 0 stands for the response:

    cross = | RSS of the terms that are in   c′ |        inverse = | −RSS of all the node's terms   b′ |
            | c                              G  |                  | b                              H  |

A column that goes in is eliminated from the first, as in Gaussian elimination, and simply struck from the
second. One that goes out is struck from the first and eliminated from the second (Furnival and Wilson, 1974).
So a step down the tree costs one pass over each matrix. A node also holds a diagonal D for which G − D is
positive semidefinite, which the perspective bound of `subset_gaussian.py` needs.

A slot is the memory for one node's matrices. `subset_tree.py` describes the nodes themselves.
"""

from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import bookkeeping, subroutine
from regspec.solvers.kernels.subset_algebra import back_substitute, dominating_diagonal, factorise, invert
from regspec.solvers.kernels.subset_tree import FREE, IN, OUT

# H and D are made afresh when this share of their columns is left, since fewer columns allow a larger D.
REFRESH_AT = 0.75
# With fewer columns than this, that costs more than it saves.
FEWEST_REFRESHED = 12
# They are also made afresh when updates have cancelled an entry of H to this share of itself.
CANCELLED = 1e-6
# A column is aliased with the rest when its entry of H, times its least pivot, is about 1 or more.
ALIASED_PRODUCT = 0.5

# The two matrices of a slot.
CROSS = 0
INVERSE = 1
# Its vectors, which have an entry for each position of the matrices.
LEAST_PIVOT = 0  # the pivot at or below which the column is aliased
DIAGONAL = 1  # a diagonal D for which G − D is positive semidefinite
BETA = 2  # the coefficients at which the perspective bound was last taken
SCRATCH = 3  # the vectors before this one are handed down the tree


class Slots(NamedTuple):
    """The memory of a tree's nodes. The last slot always has the root's cross-products.

    There may be fewer slots than levels, in which case deep levels take over those of shallow ones. A node
    that has lost its slot works its matrices out again from the root's.
    """

    owner: Ints  # the level that each slot serves
    matrices: Floats  # slots by 2 by positions by positions
    vectors: Floats  # slots by 4 by positions
    columns: Ints  # slots by positions: the column at each
    term_of: Ints  # by column

    @staticmethod
    def of(root: Floats, least_pivots: Floats, starts: Ints, count: int) -> "Slots":
        """Return `count` empty slots, and the root's. `starts` is that of the tree."""
        side = len(root)
        matrices = np.empty((count + 1, 2, side, side))
        matrices[-1, CROSS] = root
        vectors = np.zeros((count + 1, SCRATCH + 1, side))
        vectors[-1, LEAST_PIVOT] = least_pivots
        columns = np.tile(np.arange(side), (count + 1, 1))
        term_of = np.repeat(np.arange(-1, len(starts) - 1), np.diff(starts, prepend=0))
        return Slots(np.full(count, -1), matrices, vectors, columns, term_of)


@subroutine
def copy_slot(slots: Slots, source: int, target: int, node: Any) -> None:
    """Copy as much of a slot as the node uses. Its inverse is in use only while it is independent."""
    positions = node.columns + 1
    matrix_count = 2 if node.independent else 1
    matrices = slots.matrices
    vectors = slots.vectors
    for i in range(positions):
        slots.columns[target, i] = slots.columns[source, i]
        for vector in range(SCRATCH):
            vectors[target, vector, i] = vectors[source, vector, i]
        for matrix in range(matrix_count):
            for j in range(positions):
                matrices[target, matrix, i, j] = matrices[source, matrix, i, j]


@subroutine
def _remove_position(matrix: Floats, last: int, position: int, eliminate: bool, row: Floats) -> None:
    """Strike or eliminate a row and column, and move the last ones into their place. `row` is scratch."""
    for i in range(last + 1):
        row[i] = matrix[position, i]
        matrix[position, i] = matrix[last, i]
    for i in range(last):
        matrix[i, position] = matrix[i, last]
    if eliminate:
        reciprocal = 1 / row[position]
        row[position] = row[last]
        for i in range(last):
            multiple = row[i] * reciprocal
            for j in range(last):
                matrix[i, j] -= multiple * row[j]


@bookkeeping
def remove_settled_columns(node: Any, status: Ints, slots: Slots, slot: int) -> None:
    """Take the columns that are no longer free out of the slot, and bring the node's size up to date.

    Where the inverse is due to be made afresh, the node is marked as not known to be independent.
    """
    columns = slots.columns[slot]
    vectors = slots.vectors[slot]
    cross = slots.matrices[slot, CROSS]
    inverse = slots.matrices[slot, INVERSE]
    still_free = 0
    for j in range(1, node.columns + 1):
        if status[slots.term_of[columns[j]]] == FREE:
            still_free += 1
    if FEWEST_REFRESHED <= still_free <= REFRESH_AT * node.inverted:
        node.independent = False

    for j in range(node.columns, 0, -1):
        fate = status[slots.term_of[columns[j]]]
        if fate == FREE:
            continue
        last = node.columns
        adds_rank = fate == IN and cross[j, j] > vectors[LEAST_PIVOT, j]
        _remove_position(cross, last, j, adds_rank, vectors[SCRATCH])
        if node.independent:
            _remove_position(inverse, last, j, fate == OUT, vectors[SCRATCH])
        columns[j] = columns[last]
        for vector in range(SCRATCH):
            vectors[vector, j] = vectors[vector, last]
        if adds_rank:
            node.size += 1
        node.columns -= 1

    for j in range(1, node.columns + 1):
        if node.independent and not inverse[j, j] * vectors[DIAGONAL, j] > CANCELLED:
            node.independent = False


@bookkeeping
def refresh_inverse(node: Any, matrices: Floats, vectors: Floats, order: Ints, squares: Floats) -> None:
    """Make the inverse afresh, and D too if no column is aliased. `order` and `squares` are scratch."""
    cross = matrices[CROSS]
    inverse = matrices[INVERSE]
    factor = squares[0]
    count = node.columns
    for j in range(count):
        order[j] = j + 1
    explained = factorise(cross, order[:count], vectors[LEAST_PIVOT], factor)[1]
    inverse[0, 0] = explained - cross[0, 0]
    back_substitute(factor, count, inverse[0, 1:])
    invert(factor, count, inverse, squares[1])
    node.inverted = count
    node.independent = True
    for j in range(1, count + 1):
        inverse[j, 0] = inverse[0, j]
        if not inverse[j, j] * vectors[LEAST_PIVOT, j] < ALIASED_PRODUCT:
            node.independent = False
    if node.independent:
        dominating_diagonal(inverse, count, vectors[DIAGONAL], squares[0], squares[1])
