"""This factorises the system of several factors, crossed or nested, in the notation of `system.py`.

Z′WZ = [ A   C ]    the leading block, in which A has a q × q matrix for each level
           [ C′  B ]    the others

Eliminating the leading block leaves B − C′MC + G⁻¹, where M is the leading block's `conditional`. Its inverse
T is the others' part of K. Their effects are rotated to the principal axes of their covariance, so that G is
diagonal there. Symmetric matrices of the stack are worked out on and above the diagonal only.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from regspec.arrays import Floats
from regspec.runtime.caching import cached_property
from regspec.solvers.blocks.structure import Packing
from regspec.solvers.blocks.system import (
    Direction,
    Factor,
    Gram,
    LoneFactor,
    by_level,
    paired_traces,
    products_by_level,
    times_effects,
)
from regspec.solvers.linalg.factorisations import Cholesky

# A smaller variance is raised to this, which no result can tell from 0, so that it has an inverse.
LEAST_VARIANCE = 1e-12
# Matrices up to this wide are inverted all at once by numpy, and wider ones in turn by Cholesky's method.
NARROW = 48
# Above this many multiplications, a product of two stacks is worth avoiding.
COSTLY_PRODUCT = 2e7


@dataclass(frozen=True, eq=False)
class Coupling:
    """This holds C and B, for the other blocks' effects along some axes."""

    z: Floats  # the other effects' columns, in the order of the packing's `row_places`
    values: Floats  # of C, as the leading block's effects by entries
    cells: Any  # the places of B's cells in the flat stack, and their values
    matrix: Any  # C itself, which is sparse unless the packing is dense

    @staticmethod
    def of(gram: Gram, axes: dict[int, Floats]) -> "Coupling":
        structure = gram.structure
        packing = structure.packing
        leading = structure.blocks[structure.leading]
        z = np.concatenate(
            [times_effects(axes[number].T, structure.blocks[number].z) for number in structure.others]
        )
        weighted = z * gram.weights
        entries = packing.row_entries.ravel()
        values = np.array([np.bincount(entries, (weighted * own).ravel()) for own in leading.z], float)
        first, second, cells = packing.row_pairs
        products = weighted.take(first, axis=0) * z.take(second, axis=0)
        block = np.bincount(cells.ravel(), products.ravel(), packing.size * packing.width)
        filled = np.flatnonzero(block)
        return Coupling(z, values, (filled, block[filled]), _as_matrix(packing, values))


def _as_matrix(packing: Packing, values: Floats) -> Any:
    """Return C from its values at the entries, with a row for each leading effect."""
    levels = len(packing.starts) - 1
    if packing.is_dense:
        matrix = np.zeros((len(values), levels * packing.size))
        for row, own in zip(matrix, values, strict=True):
            row[packing.dense_entries] = own
        return matrix.reshape(-1, packing.size)
    from scipy import sparse

    starts = np.append(0, np.tile(np.diff(packing.starts), len(values)).cumsum())
    places = np.tile(packing.entry_places, len(values))
    return sparse.csr_array((values.ravel(), places, starts), (len(values) * levels, packing.size))


@dataclass(frozen=True, eq=False)
class CrossedGram(Gram):
    """This is Z′WZ for several blocks."""

    @cached_property
    def unrotated(self) -> Coupling:
        blocks = self.structure.blocks
        return Coupling.of(self, {number: np.eye(blocks[number].q) for number in self.structure.others})

    def times(self, vectors: Floats) -> Floats:
        return self.structure.transposed(self.structure.times(vectors) * self.weights)

    def factorised(self, covariances: Sequence[Floats]) -> Factor:
        return CrossedFactor(self, covariances)


class CrossedFactor(Factor):
    def __init__(self, gram: CrossedGram, covariances: Sequence[Floats]) -> None:
        super().__init__(gram, covariances)
        self._packing = packing = self.structure.packing
        self._leading = LoneFactor(gram, covariances)
        self._axes: dict[int, Floats] = {}
        self._variances = np.ones(packing.size)  # a place that holds no effect is independent of the rest
        is_rotated = False
        for number, places in packing.places.items():
            variances = covariances[number].diagonal()
            self._axes[number] = np.eye(len(variances))
            if np.count_nonzero(covariances[number]) > np.count_nonzero(variances):
                variances, self._axes[number] = np.linalg.eigh(covariances[number])
                is_rotated = True
            self._variances[places] = np.maximum(variances, LEAST_VARIANCE)[:, None]
        self._coupling = Coupling.of(gram, self._axes) if is_rotated else gram.unrotated

        schur = self._negated_products(self._leading.conditional)
        filled, cells = self._coupling.cells
        schur.ravel()[filled] += cells
        schur.ravel()[packing.diagonal] += 1 / self._variances
        self._schur = _Stack(schur.reshape(packing.count, packing.width, packing.width))
        own = float(np.log(self._variances).sum()) + self._schur.log_determinant
        self.log_determinant = self._leading.log_determinant + own
        self.is_costly = packing.size * packing.width**2 > COSTLY_PRODUCT

    def _negated_products(self, middle: Floats) -> Floats:
        """Return −C′ middle C, where `middle` has a symmetric matrix for each leading level."""
        packing = self._packing
        if packing.is_dense:
            matrix = self._coupling.matrix
            by_effect = matrix.reshape(len(middle), -1, packing.size)
            return np.einsum("abl,bls->als", -middle, by_effect).reshape(matrix.shape).T @ matrix
        from regspec.solvers.kernels.coupling import subtract_products

        values = self._coupling.values
        stack = np.zeros((packing.size, packing.width))
        for left, right in zip(by_level(middle[..., packing.entry_levels], values), values, strict=True):
            subtract_products(packing.starts, packing.entry_places, np.ascontiguousarray(left), right, stack)
        return stack

    def shrunk(self, sums: Floats) -> Floats:
        structure = self.structure
        coupling = self._coupling.matrix
        parts = structure.split(np.atleast_2d(sums))
        leading = parts[structure.leading]
        others = np.zeros((len(leading), self._packing.size))
        for number, places in self._packing.places.items():
            others[:, places] = times_effects(self._axes[number].T, parts[number])
        others -= (
            by_level(self._leading.conditional, leading).reshape(len(leading), coupling.shape[0]) @ coupling
        )
        effects = self._schur.solve(others)
        remainder = leading - (coupling @ effects.T).T.reshape(leading.shape)
        parts[structure.leading] = by_level(self._leading.shrinkage, remainder)
        effects /= self._variances
        for number, places in self._packing.places.items():
            parts[number] = times_effects(self._axes[number], effects[:, places])
        return structure.joined(parts).reshape(sums.shape)

    @cached_property
    def _projections(self) -> Floats:
        """This is C T, at C's own entries."""
        packing = self._packing
        if packing.is_dense:
            whole = self._coupling.matrix @ self._schur.inverse[0]
            return whole.reshape(len(self._coupling.values), -1).take(packing.dense_entries, axis=1)
        from regspec.solvers.kernels.coupling import add_projections

        projections = np.zeros_like(self._coupling.values)
        for values, out in zip(self._coupling.values, projections, strict=True):
            add_projections(packing.starts, packing.entry_places, values, self._schur.upper_inverse, out)
        return projections

    def _through_others(self, outer: Floats) -> Floats:
        """Return each leading level's part of outer C T C′ outer′."""
        return products_by_level(products_by_level(outer, self._spanned), outer.swapaxes(0, 1))

    @cached_property
    def _spanned(self) -> Floats:
        """This is each leading level's part of C T C′."""
        packing = self._packing
        pairs = self._projections[:, None] * self._coupling.values
        spanned = np.zeros((*pairs.shape[:2], len(packing.starts) - 1))
        levels = packing.coupled_levels
        spanned[..., levels] = np.add.reduceat(pairs, packing.starts[levels], axis=-1)
        return spanned

    def _inverse_at(self, first: Any, second: Any) -> Floats:
        """Return T's cells for pairs of places that are in the same matrix."""
        low = np.minimum(first, second)
        return self._schur.upper_inverse[low, np.maximum(first, second) % self._packing.width]

    def _by_block(self, leading: Floats, others: dict[int, Floats]) -> list[Floats]:
        """Return the blocks' matrices in order, with the others' turned back from their axes."""
        found = {self.structure.leading: leading}
        for number, axes in self._axes.items():
            found[number] = np.einsum("ab,bc...,dc->ad...", axes, others[number], axes)
        return [found[number] for number in range(len(found))]

    def traces(self) -> list[Floats]:
        others = {}
        for number, places in self._packing.places.items():
            variances = self._variances[places[:, 0]]
            explained = np.diag(variances)[..., None] - self._inverse_at(places[:, None], places)
            others[number] = explained.sum(axis=-1) / np.outer(variances, variances)
        leading = self._leading.precision - self._through_others(self._leading.shrinkage)
        return self._by_block(leading.sum(axis=-1), others)

    def conditional_covariances(self) -> list[Floats]:
        others = {number: self._inverse_at(own[:, None], own) for number, own in self._packing.places.items()}
        conditional = self._leading.conditional
        return self._by_block(conditional + self._through_others(conditional), others)

    def leverages(self) -> Floats:
        packing = self._packing
        block = self.structure.blocks[self.structure.leading]
        z = self._coupling.z
        conditional = self._leading.conditional
        own = (conditional + self._through_others(conditional)).take(block.codes, axis=-1)
        beside = by_level((-2 * conditional).take(packing.entry_levels, axis=-1), self._projections)
        between = np.einsum("aon,on->an", beside.take(packing.row_entries, axis=-1), z)
        total = np.einsum("an,an->n", by_level(own, block.z) + between, block.z)
        for first, second, cells in zip(*packing.row_pairs, strict=True):
            product = self._schur.upper_inverse.take(cells) * z[first] * z[second]
            total += product if first == second else 2 * product
        return total

    def second_traces(self, directions: Sequence[Direction]) -> Floats:
        # With E = shrinkage × C, U is precision − E T E′ in the leading block, E T G⁻¹ beside it, and
        # G⁻¹ − G⁻¹ T G⁻¹ among the others.
        packing = self._packing
        shape = (packing.count, packing.width, packing.width)
        inverse = self._schur.inverse
        flat_inverse = inverse.reshape(packing.size, packing.width)
        shrinkage = self._leading.shrinkage
        is_leading = np.array([each.block == self.structure.leading for each in directions])
        explained = -flat_inverse
        explained.flat[packing.diagonal] += self._variances

        # Single precision halves the time of a large product, and degrees of freedom need no more digits.
        precision_of_products = np.float32 if self.is_costly else float
        stacks = []
        for number, change in directions:
            if number == self.structure.leading:
                middle = np.einsum("bal,bc,cdl->adl", shrinkage, change, shrinkage)
                products = self._negated_products(-middle).reshape(shape).astype(precision_of_products)
                stacks.append(_symmetric(products) @ inverse.astype(precision_of_products))
            else:
                stacks.append(self._relative_change(number, change))
        traces = np.empty((len(directions), len(directions)))
        among_others = {at: (stacks[at] @ explained).reshape(shape) for at in np.flatnonzero(~is_leading)}
        for first, second in zip(*np.triu_indices(len(directions)), strict=True):
            if is_leading[first] and is_leading[second]:
                trace = np.einsum("sij,sji->", stacks[first], stacks[second], dtype=float)
            elif is_leading[first] or is_leading[second]:
                led, other = (first, second) if is_leading[first] else (second, first)
                trace = np.einsum("sij,sji->", (stacks[other] @ flat_inverse).reshape(shape), stacks[led])
            else:
                trace = np.einsum("sij,sji->", among_others[first], among_others[second])
            traces[first, second] = traces[second, first] = trace

        changes = np.array([each.change for each in directions if each.block == self.structure.leading])
        precision = self._leading.precision
        own = paired_traces(precision, precision - 2 * self._through_others(shrinkage), changes)
        traces[np.ix_(is_leading, is_leading)] += (own + own.T) / 2
        return traces

    def _relative_change(self, number: int, change: Floats) -> Any:
        """Return G⁻¹ change G⁻¹ for one of the other blocks, as a sparse matrix over the places."""
        from scipy import sparse

        places = self._packing.places[number]
        scaled = self._axes[number] / self._variances[places[:, 0]]
        cells, rows, columns = np.broadcast_arrays(
            (scaled.T @ change @ scaled)[..., None], places[:, None], places
        )
        return sparse.csr_array((cells.ravel(), (rows.ravel(), columns.ravel())), (self._packing.size,) * 2)


def _symmetric(stack: Floats) -> Floats:
    """Return symmetric matrices, given their cells on and above the diagonal."""
    whole = stack.copy()
    # Strips keep the transposed cells in the cache.
    for start in range(0, stack.shape[-1], NARROW):
        end = start + NARROW
        corner = stack[..., start:end, start:end]
        whole[..., start:end, start:end] = np.where(np.tri(corner.shape[-1], dtype=bool), corner.mT, corner)
        whole[..., end:, start:end] = stack[..., start:end, end:].mT
    return whole


class _Stack:
    """This factorises positive definite matrices, which are given on and above the diagonal and overwritten.

    If rounding has left one of them indefinite, the log determinant is NaN.
    """

    def __init__(self, matrices: Floats) -> None:
        self._matrices = matrices
        self._factors: list[Cholesky] = []
        if matrices.shape[-1] <= NARROW:
            self._matrices = _symmetric(matrices)
            signs, logs = np.linalg.slogdet(self._matrices)
            self.log_determinant = float(logs.sum()) if (signs > 0).all() else np.nan
        else:
            self._factors = [factor for factor in map(Cholesky.of, matrices) if factor is not None]
            logs = [factor.log_determinant() for factor in self._factors]
            self.log_determinant = float(np.sum(logs)) if len(logs) == len(matrices) else np.nan

    @cached_property
    def upper_inverse(self) -> Floats:
        """These are the inverses one above another, and are right on and above the diagonal."""
        if not self._factors:
            return np.linalg.inv(self._matrices).reshape(-1, self._matrices.shape[-1])
        inverses = [factor.upper_inverse() for factor in self._factors]
        return inverses[0] if len(inverses) == 1 else np.vstack(inverses)

    @property
    def inverse(self) -> Floats:
        """These are the inverses, whole."""
        inverses = self.upper_inverse.reshape(self._matrices.shape)
        return _symmetric(inverses) if self._factors else inverses

    def solve(self, rows: Floats) -> Floats:
        """Return the inverse of the whole block-diagonal matrix times each row."""
        pieces = rows.reshape(len(rows), *self._matrices.shape[:2]).swapaxes(0, 1)
        if self._factors:
            solved = np.array(
                [factor.solve(piece) for factor, piece in zip(self._factors, pieces, strict=True)]
            )
        else:
            solved = pieces @ self.inverse
        return solved.swapaxes(0, 1).reshape(rows.shape)
