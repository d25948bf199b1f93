"""Weighted least squares on the indicators Z of one or more factors.

The factor with the most levels leads. It is eliminated by its diagonal, which is to subtract each level's
mean, and that leaves a Schur complement for the levels of the others. If those are few, it is factorised,
with pivoting, since their indicators always depend on the leader's. Otherwise it is solved by conjugate
gradients (Gaure, 2013). Vectors of effects are laid out as in `blocks/structure.py`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.errors import ConvergenceError, listing
from regspec.problem.blocks import Block
from regspec.problem.span import ALIASED
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import checkpoint, parallel_map
from regspec.solvers.blocks.structure import Structure
from regspec.solvers.linalg.r_factor import dense, inverse

# A level is redundant if the others leave less than this share of its weight.
REDUNDANT = 1e-10
# The Schur complement of up to this many levels is factorised, however many rows there are.
FEW_LEVELS = 200
# With three factors or more, only its factorisation counts the redundant levels, so it may have this many.
MOST_COUNTED_LEVELS = 3000
# The other factors' indicators are written out if they have no more cells than this,
MOST_WRITTEN_CELLS = 3e7
# and their cross-products no more multiplications than this.
MOST_WRITTEN_WORK = 4e9
# A table of the leading levels by the others is dense up to this many cells.
DENSE_CELLS = 2**18
# Conjugate gradients end when the levels explain no more than this share of a column's length.
UNEXPLAINED = 1e-11
MOST_GRADIENT_STEPS = 20_000
# So many rows for each level nearly always suffice to show that two crossed factors are connected.
CONNECTING_ROWS = 20


@dataclass(frozen=True, eq=False)
class Projection:
    """It fits the levels to any columns, for given weights. A level with no weight has an effect of 0."""

    structure: Structure
    weights: Floats
    held: Bools | None = None  # the levels whose effects are held at 0

    @property
    def leader(self) -> Block:
        return self.structure.blocks[self.structure.leading]

    @property
    def others(self) -> list[Block]:
        return [self.structure.blocks[number] for number in self.structure.others]

    @cached_property
    def reciprocals(self) -> Floats:
        """One over each level's weight, or 0 for a level that is not fitted."""
        totals = self.structure.transposed(self.weights)
        fitted = totals > 0
        if self.held is not None:
            fitted &= ~self.held
        return np.divide(1, totals, out=np.zeros_like(totals), where=fitted)

    def demeaned(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the residuals of some columns, and their effects. Each column is a row of all three."""
        residuals = np.empty(values.shape)
        effects = np.empty((len(values), self.structure.size))
        if not self._is_direct:
            self._means_transposed  # noqa: B018  (made once, before the threads need it)

        def demean(batch: slice) -> None:
            effects[batch] = self.effects(values[batch])
            np.subtract(values[batch], self.structure.times(effects[batch]), out=residuals[batch])

        step = max(1, DENSE_CELLS // len(self.weights))
        parallel_map(demean, [slice(start, start + step) for start in range(0, len(values), step)])
        return residuals, effects

    def effects(self, values: Floats) -> Floats:
        """Return the levels' least-squares coefficients for each row of values."""
        weighted = values * self.weights
        sums = self.structure.transposed(weighted)
        effects = sums * self.reciprocals
        if not self.others:
            return effects
        span = self._leading_span
        remainders = sums[:, self._other_places] - (self._means_transposed @ sums[:, span].T).T
        if self._is_direct:
            others = remainders @ self._root @ self._root.T
        else:
            others = np.array([*map(self._by_gradients, remainders, np.sqrt(np.vecdot(weighted, values)))])
        effects[:, self._other_places] = others
        effects[:, span] -= (self._means @ others.T).T
        return effects

    @cached_property
    def rank(self) -> int:
        """The number of levels that are not redundant."""
        fitted = [np.count_nonzero(self.reciprocals[span]) for span in self.structure.spans]
        if self.others and self._is_direct:
            return int(fitted[self.structure.leading] + self._root.shape[1])
        # A factor has a redundant level in each set of rows that it and an earlier factor keep apart.
        order = [self.leader, *self.others]
        pairs = (
            max(_separate_sets(outer, block) for outer in order[:at]) for at, block in enumerate(order) if at
        )
        return int(sum(fitted) - sum(pairs))

    @property
    def can_write_out(self) -> bool:
        """Whether `other_columns` is affordable."""
        cells = len(self.weights) * len(self._other_places)
        return cells <= MOST_WRITTEN_CELLS and cells * len(self._other_places) <= MOST_WRITTEN_WORK

    def other_columns(self) -> Floats:
        """Return orthonormal weighted columns, as rows, that span what the others add to the leader."""
        if not self.others:
            return np.zeros((0, len(self.weights)))
        columns = -(self._means @ self._root)[self.leader.codes]
        for codes in self._other_codes:
            columns += self._root[codes]
        columns *= np.sqrt(self.weights)[:, None]
        return columns.T

    @property
    def _is_direct(self) -> bool:
        levels = len(self._other_places)
        needs_counting = len(self.others) > 1 and levels <= MOST_COUNTED_LEVELS
        return levels <= FEW_LEVELS or needs_counting or self.can_write_out

    @property
    def _leading_span(self) -> slice:
        return self.structure.spans[self.structure.leading]

    @cached_property
    def _other_places(self) -> Ints:
        """Where the other factors' levels are in a vector of effects."""
        return np.delete(np.arange(self.structure.size), self._leading_span)

    @cached_property
    def _other_codes(self) -> list[Ints]:
        """Each row's level of each other factor, numbered among all of those."""
        firsts = np.cumsum([0, *(block.levels for block in self.others)])
        return [block.codes + first for block, first in zip(self.others, firsts, strict=False)]

    @cached_property
    def _scale(self) -> Floats:
        """What gives the other levels' own cross-products a diagonal of 1."""
        return np.sqrt(self.reciprocals[self._other_places])

    @cached_property
    def _means(self) -> Matrix:
        """The share of each leading level's weight that each other level has."""
        shares = self.weights * self.reciprocals[self._leading_span][self.leader.codes]
        shape = (self.leader.levels, len(self._other_places))
        return _table([(self.leader.codes, codes) for codes in self._other_codes], shares, shape)

    @cached_property
    def _means_transposed(self) -> Matrix:
        return self._means.T

    @cached_property
    def _leading_totals(self) -> Floats:
        reciprocals = self.reciprocals[self._leading_span]
        return np.divide(1, reciprocals, out=np.zeros_like(reciprocals), where=reciprocals > 0)

    @cached_property
    def _between_others(self) -> Matrix:
        """The cross-products of the other factors' indicators, for levels of different factors."""
        codes = self._other_codes
        pairs = [(first, second) for first in codes for second in codes if first is not second]
        return _table(pairs, self.weights, (len(self._other_places),) * 2)

    @cached_property
    def _root(self) -> Floats:
        """The matrix T for which TT′ inverts the Schur complement, with rows of 0 for redundant levels."""
        schur = -dense(self._means_transposed @ (self._means * self._leading_totals[:, None]))
        if len(self.others) > 1:
            schur += dense(self._between_others)
        schur *= np.outer(self._scale, self._scale)
        schur[np.diag_indices(len(schur))] += self._scale > 0
        if schur.diagonal().max() <= REDUNDANT:  # LAPACK takes the first pivot whatever its size
            return np.zeros((len(schur), 0))
        r, pivots, rank, _ = lapack.dpstrf(schur, tol=REDUNDANT)
        root = np.zeros((len(schur), rank))
        root[pivots[:rank] - 1] = inverse(np.triu(r[:rank, :rank]))
        return root * self._scale[:, None]

    def _by_gradients(self, remainder: Floats, length: float) -> Floats:
        """Solve the Schur complement for one column, whose weighted length is given."""
        from scipy.sparse.linalg import LinearOperator, cg

        def times(scaled: Floats) -> Floats:
            checkpoint()
            effects = scaled * self._scale
            products = -(self._means_transposed @ (self._leading_totals * (self._means @ effects)))
            if len(self.others) > 1:
                products += self._between_others @ effects
            return scaled + products * self._scale

        schur: Any = LinearOperator((len(remainder),) * 2, times, dtype=float)
        scaled, failed = cg(
            schur, remainder * self._scale, rtol=0, atol=UNEXPLAINED * length, maxiter=MOST_GRADIENT_STEPS
        )
        if failed:
            names = listing(block.name for block in self.structure.blocks)
            raise ConvergenceError(f"Too few rows link the levels of {names} to tell their effects apart.")
        return scaled * self._scale


def without_determined(residuals: Floats, values: Floats, weights: Floats) -> None:
    """Set to exactly 0 the residuals of each column that the levels determine, which are rounding error."""
    for residual, value in zip(residuals, values, strict=True):
        if (residual * weights) @ residual <= ALIASED**2 * ((value * weights) @ value):
            residual[:] = 0


def _table(pairs: list[tuple[Ints, Ints]], values: Floats, shape: tuple[int, int]) -> Matrix:
    """Return the sums of the rows' values by two codes, added over several pairs of codes."""
    cells = shape[0] * shape[1]
    if cells <= DENSE_CELLS:
        sums = sum(np.bincount(first * shape[1] + second, values, cells) for first, second in pairs)
        return np.reshape(sums, shape)
    from scipy.sparse import coo_array

    if len(pairs) == 1:
        return coo_array((values, pairs[0]), shape)
    return coo_array((np.tile(values, len(pairs)), tuple(np.hstack(pairs))), shape)


def _separate_sets(first: Block, second: Block) -> int:
    """Return how many sets the rows make, if those that share a level of either factor are joined."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # The second factor's levels are nodes. Each row links its own to one that its first level has too.
    partner = np.zeros(first.levels, int)
    partner[first.codes] = second.codes
    absent = np.count_nonzero(~second.present)

    def count(step: int) -> int:
        ends = second.codes[::step], partner[first.codes[::step]]
        links = coo_array((np.ones(len(ends[0]), bool), ends), (second.levels,) * 2)
        return int(connected_components(links, directed=False, return_labels=False) - absent)

    step = len(first.codes) // (CONNECTING_ROWS * second.levels)
    return 1 if step > 1 and count(step) == 1 else count(1)
