"""This factorises the penalised system of the random effects, Z′WZ + G⁻¹.

W holds the rows' weights and G the effects' covariance, which is one q × q matrix for each block. Then

V = W⁻¹ + Z G Z′        is the covariance of the rows,
    K = (Z′WZ + G⁻¹)⁻¹      is that of the effects, given the rows, and
    U = Z′V⁻¹Z              is the derivative of log |V| in G.

All of these exist where G is singular. `structure.py` says how vectors are laid out. Small matrices that
differ by level are q by q by levels, so that numpy's loops run over the levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.problem.blocks import Block
from regspec.runtime.caching import cached_property
from regspec.solvers.blocks.structure import Structure

# The inverse square root of V is an integral, which steps of this length give to six digits.
ROOT_STEP = 0.7
# This stands for a variance of 0, and can be divided by.
NO_VARIANCE = 1e-100


class Direction(NamedTuple):
    """A direction is a change to the covariance of one block."""

    block: int
    change: Floats  # q by q, and symmetric


def by_level(matrices: Floats, vectors: Floats) -> Floats:
    """Return each level's matrix times its vector. The vectors are q by levels, after any leading axes."""
    if len(matrices) == 1:
        return matrices[0] * vectors
    return np.einsum("abl,...bl->...al", matrices, vectors)


def products_by_level(left: Floats, right: Floats) -> Floats:
    """Return the product of each level's two matrices."""
    return left * right if len(left) == 1 else np.einsum("abl,bcl->acl", left, right)


def _inverses(matrices: Floats) -> tuple[Floats, float]:
    """Return the inverse of each level's positive definite matrix, and the sum of their log determinants."""
    swept = matrices.copy()
    log_determinant = 0.0
    for at in range(len(swept)):
        pivot = swept[at, at].copy()
        log_determinant += float(np.log(pivot).sum())
        scaled = swept[at] / pivot
        swept -= swept[:, at, None] * scaled
        swept[at] = scaled
        swept[:, at] = scaled
        swept[at, at] = -1 / pivot
    return -swept, log_determinant


def _congruent(matrix: Floats, matrices: Floats) -> Floats:
    """Return matrix × each level's symmetric matrix × matrix′."""
    return matrix @ (matrix @ matrices).swapaxes(0, 1)


@dataclass(frozen=True, eq=False)
class Gram:
    """This is Z′WZ for at most one block. `likelihood.gram_of` gives that of any design."""

    structure: Structure
    weights: Floats

    @cached_property
    def diagonals(self) -> list[Floats]:
        """These are each level's own q × q parts, by block."""
        return [
            self.leading_diagonal if number == self.structure.leading else self._diagonal_of(block)
            for number, block in enumerate(self.structure.blocks)
        ]

    @cached_property
    def leading_diagonal(self) -> Floats:
        """This is the leading block's, which is the only one that a factorisation reads."""
        return self._diagonal_of(self.structure.blocks[self.structure.leading])

    def _diagonal_of(self, block: Block) -> Floats:
        own = np.empty((block.q, block.q, block.levels))
        for first, z in enumerate(block.z):
            weighted = z * self.weights
            for second in range(first + 1):
                own[first, second] = own[second, first] = block.sums(weighted * block.z[second])
        return own

    def times(self, vectors: Floats) -> Floats:
        """Return the matrix times a vector of effects, or times each of several."""
        if not self.diagonals:
            return vectors
        return by_level(self.diagonals[0], self.structure.split(vectors)[0]).reshape(vectors.shape)

    def factorised(self, covariances: Sequence[Floats]) -> "Factor":
        """Return the factorisation for these covariances, one for each block."""
        return LoneFactor(self, covariances) if covariances else Factor(self, covariances)

    def decorrelated(self, covariances: Sequence[Floats], vectors: Floats) -> Floats:
        """Return (VW)^(−½) times each vector over the rows, which leaves rows that are independent.

        For any λ > 0, 1/√λ is the integral of (2/π) cosh s / (sinh² s + λ) over s > 0. Each node of that
        integral is a solution of the system with smaller covariances.
        """
        structure = self.structure
        sums = structure.transposed(vectors * self.weights)
        parts = zip(covariances, self.diagonals, strict=True)
        largest = 1 + sum(np.einsum("ab,abl->l", covariance, own).max() for covariance, own in parts)
        effects = np.zeros_like(sums)
        for divisor in np.cosh(np.arange(ROOT_STEP / 2, np.log(largest) / 2 + 6, ROOT_STEP)):
            factor = self.factorised([covariance / divisor**2 for covariance in covariances])
            effects += factor.solve(sums) / divisor
        return vectors - structure.times(effects) * (2 * ROOT_STEP / np.pi)


class Factor:
    """This is the factorised system. The base class is that of a design with no blocks."""

    log_determinant = 0.0  # of I + G Z′WZ
    is_costly = False  # whether `second_traces` takes far longer than the factorisation's other uses

    def __init__(self, gram: Gram, covariances: Sequence[Floats]) -> None:
        self.gram = gram
        self.structure = gram.structure
        self.covariances = covariances

    def shrunk(self, sums: Floats) -> Floats:
        """Return (I + Z′WZ G)⁻¹ times each vector, which takes Z′Wx to Z′V⁻¹x."""
        return sums

    def times_covariance(self, vectors: Floats) -> Floats:
        """Return G times each vector."""
        if not self.covariances:
            return vectors
        parts = zip(self.covariances, self.structure.split(vectors), strict=True)
        return self.structure.joined([times_effects(covariance, part) for covariance, part in parts])

    def solve(self, sums: Floats) -> Floats:
        """Return K times each vector."""
        return self.times_covariance(self.shrunk(sums))

    def projected(self, vectors: Floats) -> Floats:
        """Return U times each vector."""
        return self.shrunk(self.gram.times(vectors))

    def traces(self) -> list[Floats]:
        """Return by block the sum of U's q × q diagonal blocks, which is d log_determinant / dG."""
        return []

    def second_traces(self, directions: Sequence[Direction]) -> Floats:
        """Return tr(U A U B) for each pair of directions: minus the second derivative of the same."""
        return np.zeros((0, 0))

    def second_changes(self, directions: Sequence[Direction], vectors: Floats) -> Floats:
        """Return the sum of f′ A U B f over some vectors f, for each pair of directions."""
        moved = times_directions(self.structure, directions, vectors)
        projected = self.projected(moved.reshape(-1, self.structure.size))
        return moved.reshape(len(moved), -1) @ projected.reshape(len(moved), -1).T

    def conditional_covariances(self) -> list[Floats]:
        """Return by block each level's q × q part of K."""
        return []

    def leverages(self) -> Floats:
        """Return z′Kz for each row's z."""
        total = np.zeros(self.structure.rows)
        for block, own in zip(self.structure.blocks, self.conditional_covariances(), strict=True):
            for first, z in enumerate(block.z):
                total += own[first, first].take(block.codes) * z * z
                for second in range(first):
                    total += (2 * own[first, second]).take(block.codes) * z * block.z[second]
        return total


def times_effects(matrix: Floats, part: Floats) -> Floats:
    """Return one q × q matrix times the vector of every level."""
    return matrix[0, 0] * part if len(matrix) == 1 else matrix @ part


def times_directions(structure: Structure, directions: Sequence[Direction], vectors: Floats) -> Floats:
    """Return each direction's change in G times the vectors of effects, with the directions first."""
    parts = structure.split(vectors)
    products = np.zeros((len(directions), *vectors.shape))
    targets = structure.split(products)
    for at, (block, change) in enumerate(directions):
        targets[block][at] = times_effects(change, parts[block])
    return products


class LoneFactor(Factor):
    """The leading block is eliminated level by level, which is all that a design of one block needs."""

    def __init__(self, gram: Gram, covariances: Sequence[Floats]) -> None:
        super().__init__(gram, covariances)
        own = gram.leading_diagonal
        covariance = covariances[self.structure.leading]
        # These three are the level's parts of K, of (I + Z′WZ G)⁻¹ and of U, were there no other block.
        if len(own) == 1:
            inflation = 1 + covariance[0, 0] * own
            self.log_determinant = float(np.log(inflation).sum())
            self.shrinkage = 1 / inflation
            self.conditional = covariance[0, 0] * self.shrinkage
        else:
            variances, axes = np.linalg.eigh(covariance)
            deviations = np.sqrt(np.maximum(variances, NO_VARIANCE))
            root = axes * deviations
            identity = np.eye(len(own))[..., None]
            inverses, self.log_determinant = _inverses(identity + _congruent(root.T, own))
            self.conditional = _congruent(root, inverses)
            # As I − A × conditional, this would lose its digits where a variance is large.
            self.shrinkage = np.tensordot(axes / deviations, root @ inverses, 1)
        self.precision = products_by_level(self.shrinkage, own)

    def shrunk(self, sums: Floats) -> Floats:
        return by_level(self.shrinkage, self.structure.split(sums)[0]).reshape(sums.shape)

    def projected(self, vectors: Floats) -> Floats:
        return by_level(self.precision, self.structure.split(vectors)[0]).reshape(vectors.shape)

    def traces(self) -> list[Floats]:
        return [self.precision.sum(axis=-1)]

    def second_traces(self, directions: Sequence[Direction]) -> Floats:
        return paired_traces(self.precision, self.precision, np.array([each.change for each in directions]))

    def second_changes(self, directions: Sequence[Direction], vectors: Floats) -> Floats:
        part = self.structure.split(vectors)[0]
        squares = np.einsum("fal,fbl->abl", part, part)
        return paired_traces(squares, self.precision, np.array([each.change for each in directions]))

    def conditional_covariances(self) -> list[Floats]:
        return [self.conditional]


def paired_traces(left: Floats, right: Floats, changes: Floats) -> Floats:
    """Return the sum over levels of tr(left A right B), for each pair of the symmetric `changes`."""
    q = len(left)
    sums = (left.reshape(q * q, -1) @ right.reshape(q * q, -1).T).reshape(q, q, q, q)
    flat = changes.reshape(len(changes), q * q)
    return flat @ sums.transpose(1, 2, 0, 3).reshape(q * q, q * q) @ flat.T
