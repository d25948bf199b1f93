"""This solves weighted least squares on the indicators Z of one or more factors.

The factor with the most levels leads. It is eliminated by its diagonal, which is to subtract each level's
mean, and that leaves a Schur complement for the levels of the others. If those are few, it is factorised,
with pivoting, since their indicators always depend on the leader's. Otherwise it is solved by conjugate
gradients (Gaure, 2013). Vectors of effects are laid out as in `blocks/structure.py`.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.errors import ConvergenceError, listing
from regspec.problem.blocks import Block
from regspec.problem.span import ALIASED
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import checkpoint, parallel_map
from regspec.solvers.blocks.structure import Structure
from regspec.solvers.kernels.levels import add_across, add_by_level, subtract_by_level
from regspec.solvers.linalg.conjugate_gradients import conjugate_gradients
from regspec.solvers.linalg.r_factor import dense, inverse

# A level is redundant if the others leave less than this share of its weight.
REDUNDANT = 1e-10
# The Schur complement is factorised if that takes so many multiplications, in all or for each row.
DIRECT_WORK = 3e7
DIRECT_WORK_BY_ROW = 200
# With three factors or more, only its factorisation counts the redundant levels, so it may have this many.
MOST_COUNTED_LEVELS = 3000
# The other factors' indicators are written out if they have no more cells than this,
MOST_WRITTEN_CELLS = 3e7
# and their cross-products no more multiplications than this.
MOST_WRITTEN_WORK = 4e9
# A table of the leading levels by the others is dense up to this many cells, or two for each row.
DENSE_CELLS = 2**18
# A thread demeans about this many numbers at a time.
DEMEANED_CELLS = 2**18
# Conjugate gradients end when the levels explain no more than this share of a column's length.
UNEXPLAINED = 1e-10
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
        """These are one over each level's weight, or 0 for a level that is not fitted."""
        totals = np.concatenate([block.sums(self.weights) for block in self.structure.blocks])
        fitted = totals > 0
        if self.held is not None:
            fitted &= ~self.held
        return np.divide(1, totals, out=np.zeros_like(totals), where=fitted)

    def demean(self, values: Floats, columns: int = 0) -> Floats:
        """Overwrite each row of values with its residuals, and return its effects.

        Any of the first `columns` that the levels determine is set to 0, in place of its rounding error.
        """
        effects = np.zeros((len(values), self.structure.size))

        def work(start: int) -> None:
            batch = slice(start, start + step)
            before = self._lengths(values[batch])
            self._fit(values[batch], effects[batch], before)
            determined = self._lengths(values[batch]) <= ALIASED * before
            values[batch][determined & (np.arange(len(values))[batch] < columns)] = 0

        step = max(1, DEMEANED_CELLS // len(self.weights))
        parallel_map(work, range(0, len(values), step))
        return effects

    @cached_property
    def rank(self) -> int:
        """This is the number of levels that are not redundant."""
        fitted = [np.count_nonzero(self.reciprocals[span]) for span in self.structure.spans]
        can_count = len(self._other_places) <= MOST_COUNTED_LEVELS
        if (self.others and self._is_direct) or (len(self.others) > 1 and can_count):
            return int(fitted[self.structure.leading] + self._root.shape[1])
        # A factor has a redundant level in each set of rows that it and an earlier factor keep apart.
        order = [self.leader, *self.others]
        pairs = (
            max(_separate_sets(outer, block) for outer in order[:at]) for at, block in enumerate(order) if at
        )
        return int(sum(fitted) - sum(pairs))

    def idle_change(self) -> Floats | None:
        """Return some effects that add up to 0 in every row, and almost surely in no other combination of
        levels that the rows cannot estimate. It is None if they can estimate every combination."""
        fitted = self.reciprocals > 0
        if self.rank + len(self.others) >= np.count_nonzero(fitted):
            return None
        effects = np.random.default_rng(0).standard_normal((1, self.structure.size)) * fitted
        change: Floats = (effects - self.demean(self.structure.times(effects)))[0]
        return np.where(fitted, change, np.nan)

    @property
    def can_write_out(self) -> bool:
        """This says whether `with_other_columns` is affordable."""
        cells = len(self.weights) * len(self._other_places)
        return cells <= MOST_WRITTEN_CELLS and cells * len(self._other_places) <= MOST_WRITTEN_WORK

    def with_other_columns(self, columns: Floats) -> Floats:
        """Return some columns, as rows, and then orthonormal weighted ones for what the other factors add."""
        if not self.others:
            return columns
        whole = np.zeros((len(columns) + self._root.shape[1], len(self.weights)))
        whole[: len(columns)] = columns
        added = whole[len(columns) :]
        subtract_by_level(self.leader.codes, np.ascontiguousarray((self._means @ self._root).T), 0, added)
        for codes in self._other_codes:
            subtract_by_level(codes, np.ascontiguousarray(-self._root.T), 0, added)
        added *= np.sqrt(self.weights)
        return whole

    @property
    def _is_direct(self) -> bool:
        """This says whether factorising the Schur complement costs only a few steps of
        conjugate gradients."""
        levels = len(self._other_places)
        rows = len(self.weights)
        if self.leader.levels * levels > max(DENSE_CELLS, 2 * rows):
            return False
        return (self.leader.levels + levels) * levels**2 <= max(DIRECT_WORK, DIRECT_WORK_BY_ROW * rows)

    @property
    def _leading_span(self) -> slice:
        return self.structure.spans[self.structure.leading]

    @cached_property
    def _other_places(self) -> Ints:
        """These are the places of the other factors' levels in a vector of effects."""
        return np.delete(np.arange(self.structure.size), self._leading_span)

    @cached_property
    def _other_codes(self) -> list[Ints]:
        """These are each row's levels of the other factors, numbered among all of those."""
        firsts = np.cumsum([0, *(block.levels for block in self.others)])
        return [block.codes + first for block, first in zip(self.others, firsts, strict=False)]

    @cached_property
    def _scale(self) -> Floats:
        """This scale gives the other levels' own cross-products a diagonal of 1."""
        return np.sqrt(self.reciprocals[self._other_places])

    @cached_property
    def _means(self) -> Matrix:
        """This is the share of each leading level's weight that each other level has."""
        shares = self.weights * self.reciprocals[self._leading_span][self.leader.codes]
        shape = (self.leader.levels, len(self._other_places))
        return _table([(self.leader.codes, codes) for codes in self._other_codes], shares, shape)

    @cached_property
    def _root(self) -> Floats:
        """This is the T for which TT′ inverts the Schur complement, with rows of 0 for redundant levels."""
        schur = -dense(self._means.T @ (self._means * self.leader.sums(self.weights)[:, None]))
        if pairs := list(permutations(self._other_codes, 2)):
            schur += dense(_table(pairs, self.weights, schur.shape))
        schur *= np.outer(self._scale, self._scale)
        schur[np.diag_indices(len(schur))] += self._scale > 0
        if schur.diagonal().max() <= REDUNDANT:  # LAPACK takes the first pivot whatever its size
            return np.zeros((len(schur), 0))
        r, pivots, rank, _ = lapack.dpstrf(schur, tol=REDUNDANT)
        root = np.zeros((len(schur), rank))
        root[pivots[:rank] - 1] = inverse(np.triu(r[:rank, :rank]))
        return root * self._scale[:, None]

    def _lengths(self, values: Floats) -> Floats:
        return np.sqrt(np.einsum("ij,ij,j->i", values, values, self.weights))

    def _fit(self, values: Floats, effects: Floats, lengths: Floats) -> None:
        """Move what the levels explain from the values to the effects. `lengths` are the values' own."""
        structure = self.structure
        self._take_leading_means(values, effects)
        if not self.others:
            return
        own = np.zeros_like(effects)
        for number in structure.others:
            codes = structure.blocks[number].codes
            add_by_level(codes, self.weights, values, own, structure.spans[number].start)
        sums = own[:, self._other_places]
        if self._is_direct:
            own[:, self._other_places] = sums @ self._root @ self._root.T
        else:
            own[:, self._other_places] = [*map(self._by_gradients, sums, lengths)]
        for number in structure.others:
            subtract_by_level(structure.blocks[number].codes, own, structure.spans[number].start, values)
        effects += own
        self._take_leading_means(values, effects)

    def _take_leading_means(self, values: Floats, effects: Floats) -> None:
        span = self._leading_span
        means = np.zeros((len(values), self.leader.levels))
        add_by_level(self.leader.codes, self.weights, values, means, 0)
        means *= self.reciprocals[span]
        subtract_by_level(self.leader.codes, means, 0, values)
        effects[:, span] += means

    def _by_gradients(self, sums: Floats, length: float) -> Floats:
        """Solve the Schur complement for one column, whose weighted length is given."""
        last = conjugate_gradients(
            lambda vectors: self._schur_times(vectors[0])[None],
            (sums * self._scale)[None],
            most_steps=MOST_GRADIENT_STEPS,
            tolerance=(UNEXPLAINED * length) ** 2,
        )
        if not last.converged:
            names = listing(block.name for block in self.structure.blocks)
            raise ConvergenceError(f"Too few rows link the levels of {names} to tell their effects apart.")
        return last.solution[0] * self._scale

    def _schur_times(self, scaled: Floats) -> Floats:
        """Return the Schur complement, under `_scale` on both sides, times a vector."""
        checkpoint()
        structure = self.structure
        effects = np.zeros(structure.size)
        effects[self._other_places] = scaled * self._scale
        sums = np.zeros(structure.size)

        def add_to(target: int) -> None:
            codes = structure.blocks[target].codes
            for source, (block, span) in enumerate(zip(structure.blocks, structure.spans, strict=True)):
                if source != target:
                    add_across(block.codes, effects[span], self.weights, codes, sums[structure.spans[target]])

        add_to(structure.leading)
        effects[self._leading_span] = -sums[self._leading_span] * self.reciprocals[self._leading_span]
        for number in structure.others:
            add_to(number)
        return scaled + sums[self._other_places] * self._scale


def stacked(columns: Floats, response: Floats) -> Floats:
    """Return a copy of some columns, given as rows, and of a response, laid out for `demean`."""
    values = np.empty((len(columns) + 1, len(response)))
    values[:-1] = columns
    values[-1] = response
    return values


def _table(pairs: list[tuple[Ints, Ints]], values: Floats, shape: tuple[int, ...]) -> Matrix:
    """Return the sums of the rows' values by two codes, added over several pairs of codes."""
    cells = shape[0] * shape[1]
    if cells <= max(DENSE_CELLS, 2 * len(values)):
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
