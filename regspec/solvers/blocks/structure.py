"""This says where the random effects' columns, Z, are not 0, and in what order the effects are eliminated.

A vector over all the effects is flat: block after block, each as q by levels. Several vectors are rows.

The block with the most effects leads. No row has two of its levels, so it is eliminated level by level. The
other effects fall into sets that no row or leading level joins: one set if the factors are crossed, and one
for each outer group if they are nested. The sets are packed into a stack of equal square matrices.
"""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.errors import DataError, listing
from regspec.problem.blocks import Block
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.runtime.memory import TRIFLING_BYTES, available_bytes

# Up to this many other effects go into one matrix, without a search for separate sets.
FEW_EFFECTS = 64
# A fit holds about this many stacks at once, and one more for each variance parameter.
WORKING_STACKS = 4
# Dense products are quicker than loops over the entries if they have at most this many multiplications, or
# if their matrix has no more than this many cells for each entry.
SMALL_PRODUCT = 2e6
MOST_CELLS_PER_ENTRY = 4
# Z multiplies vectors of about this many numbers in all at a time, which are transposed in the cache.
MULTIPLIED_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class Packing:
    """This gives the other blocks' effects places in the stack, and says which each leading level meets."""

    count: int  # of the matrices
    width: int
    places: dict[int, Ints]  # by block, as q by levels: the matrix's number × width + the row in it
    row_places: Ints  # the other effects of a row, by rows
    starts: Ints  # leading level l has the entries starts[l]:starts[l + 1]
    entry_places: Ints
    row_entries: Ints  # the entry for each of `row_places`

    @property
    def size(self) -> int:
        return self.count * self.width

    @cached_property
    def entry_levels(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @cached_property
    def coupled_levels(self) -> Ints:
        """These are the leading levels that have entries."""
        return np.flatnonzero(np.diff(self.starts))

    @cached_property
    def diagonal(self) -> Ints:
        """These are the places of the matrices' diagonals in the flat stack."""
        places = np.arange(self.size)
        return places * self.width + places % self.width

    @cached_property
    def is_dense(self) -> bool:
        """This says whether the entries are best kept in a dense matrix, of leading levels by places."""
        cells = (len(self.starts) - 1) * self.size
        is_small = cells * self.size <= SMALL_PRODUCT
        return self.count == 1 and (is_small or cells <= MOST_CELLS_PER_ENTRY * len(self.entry_places))

    @cached_property
    def dense_entries(self) -> Ints:
        """These are the entries' places in that matrix, when it is flat."""
        return self.entry_levels * self.size + self.entry_places

    @cached_property
    def row_pairs(self) -> tuple[Ints, Ints, Ints]:
        """These are the first and second of each pair of a row's other effects, and by row the
        pair's cell."""
        first, second = np.triu_indices(len(self.row_places))
        low = np.minimum(self.row_places[first], self.row_places[second])
        high = np.maximum(self.row_places[first], self.row_places[second])
        return first, second, low * self.width + high % self.width


@dataclass(frozen=True, eq=False)
class Structure:
    """This is the pattern of a design's random effects, which no weight or variance changes."""

    blocks: tuple[Block, ...]
    rows: int

    @staticmethod
    def of(design: Rows) -> "Structure":
        return Structure(design.blocks, len(design.y))

    @cached_property
    def spans(self) -> list[slice]:
        """These are the blocks' parts of a flat vector."""
        ends = np.cumsum([0, *(block.q * block.levels for block in self.blocks)]).tolist()
        return list(map(slice, ends[:-1], ends[1:]))

    @cached_property
    def size(self) -> int:
        """This is the number of effects."""
        return self.spans[-1].stop if self.blocks else 0

    @cached_property
    def leading(self) -> int:
        """This is the number of the block that is eliminated level by level."""
        return int(np.argmax([block.q * block.levels for block in self.blocks]))

    @cached_property
    def others(self) -> list[int]:
        return [number for number in range(len(self.blocks)) if number != self.leading]

    def split(self, vectors: Floats) -> list[Floats]:
        """Return a view of each block's part, whose last two axes are q by levels."""
        count = vectors.shape[:-1]
        return [vectors[..., span].reshape(count + shape) for span, shape in self._shaped_spans]

    @cached_property
    def _shaped_spans(self) -> list[tuple[slice, tuple[int, int]]]:
        return [(span, (block.q, block.levels)) for span, block in zip(self.spans, self.blocks, strict=True)]

    def joined(self, parts: list[Floats]) -> Floats:
        """Do the reverse of `split`."""
        flat = [part.reshape(*part.shape[:-2], part.shape[-2] * part.shape[-1]) for part in parts]
        return flat[0] if len(flat) == 1 else np.concatenate(flat, axis=-1)

    def transposed(self, values: Floats) -> Floats:
        """Return Z′ times a value for each row, or times each of several such vectors."""
        return _times_each(self._matrices[1], values)

    def times(self, effects: Floats) -> Floats:
        """Return Z times a vector of effects, or times each of several."""
        return _times_each(self._matrices[0], effects)

    @cached_property
    def _matrices(self) -> tuple[Matrix, Matrix]:
        """Return Z and Z′ as sparse matrices, which share their cells."""
        from scipy.sparse import csr_array

        width = sum(block.q for block in self.blocks)
        index_type = np.int32 if max(self.rows * width, self.size) < 2**31 else np.int64
        cells = np.empty((self.rows, width))
        places = np.empty((self.rows, width), index_type)
        at = 0
        for block, span in zip(self.blocks, self.spans, strict=True):
            for first, z in zip(range(span.start, span.stop, block.levels), block.z, strict=True):
                cells[:, at] = z
                np.add(block.codes, first, out=places[:, at], casting="unsafe")
                at += 1
        starts = np.arange(self.rows + 1, dtype=index_type) * width
        matrix = csr_array((cells.ravel(), places.ravel(), starts), (self.rows, self.size))
        matrix.check_format()  # Products do not check that each code is a level.
        return matrix, matrix.T

    @cached_property
    def packing(self) -> Packing:
        """This is the stack's layout, for a design of several blocks.

        It is an error if that would not fit.
        """
        others = [self.blocks[number] for number in self.others]
        leading = self.blocks[self.leading]
        count, width, first_places = _packed(self._sets(), np.repeat(*_effects_and_levels(others)))
        self._require_room(count, width)

        ends = np.cumsum([block.levels for block in others])
        by_block = zip(self.others, others, np.split(first_places, ends[:-1]), strict=True)
        places = {number: first + np.arange(block.q)[:, None] for number, block, first in by_block}
        row_places = np.vstack([places[number][:, self.blocks[number].codes] for number in self.others])
        keys, row_entries = np.unique(leading.codes * (count * width) + row_places, return_inverse=True)
        entry_levels, entry_places = np.divmod(keys, count * width)
        starts = np.searchsorted(entry_levels, np.arange(leading.levels + 1))
        return Packing(count, width, places, row_places, starts, entry_places, row_entries)

    def _sets(self) -> Ints:
        """Return a number for each level of the other blocks, which is the same for those that are joined."""
        others = [self.blocks[number] for number in self.others]
        ends = np.cumsum([block.levels for block in others])
        if sum(block.q * block.levels for block in others) <= FEW_EFFECTS:
            return np.zeros(ends[-1], int)
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        # Levels are the nodes of a graph, in which each row links its leading level to its other levels.
        leading = self.blocks[self.leading]
        own = np.concatenate(
            [block.codes + end - block.levels for block, end in zip(others, ends, strict=True)]
        )
        led = np.tile(ends[-1] + leading.codes, len(others))
        links = coo_array((np.ones(len(own), bool), (led, own)), shape=(ends[-1] + leading.levels,) * 2)
        return np.unique(connected_components(links, directed=False)[1][: ends[-1]], return_inverse=True)[1]

    def _require_room(self, count: int, width: int) -> None:
        variances = sum(size * (size + 1) // 2 for block in self.blocks for size in block.parts)
        needed = 8 * count * width**2 * (WORKING_STACKS + variances)
        if needed > TRIFLING_BYTES and needed > (available := available_bytes()):
            leading = self.blocks[self.leading].name
            names = listing(self.blocks[number].name for number in self.others)
            raise DataError(
                f"The {width:,} effects of {names} are crossed with those of {leading}, "
                f"which needs about {needed / 2**30:,.1f} GiB of memory, and {available / 2**30:,.1f} GiB is "
                "available. Merge levels, fit a sample of the groups, or see absorb=."
            )


def _times_each(matrix: Matrix, vectors: Floats) -> Floats:
    """Return a sparse matrix times one vector, or times each row of several."""
    if vectors.ndim == 1:
        return matrix @ vectors
    products = np.empty((len(vectors), matrix.shape[0]))
    step = max(MULTIPLIED_CELLS // max(*matrix.shape, 1), 1)
    for start in range(0, len(vectors), step):
        products[start : start + step] = (matrix @ vectors[start : start + step].T).T
    return products


def _effects_and_levels(blocks: list[Block]) -> tuple[list[int], list[int]]:
    return [block.q for block in blocks], [block.levels for block in blocks]


def _packed(sets: Ints, effects: Ints) -> tuple[int, int, Ints]:
    """Pack sets of levels into matrices as wide as the largest set, given each level's number of effects.

    Return the number of matrices, their width, and the place of each level's first effect.
    """
    sizes = np.bincount(sets, effects).astype(int)
    width = int(sizes.max())
    corners = np.empty(len(sizes), int)
    end = 0
    for number in np.argsort(-sizes, kind="stable").tolist():
        room = -end % width
        corners[number] = end if sizes[number] <= room else end + room
        end = int(corners[number] + sizes[number])
    order = np.argsort(sets, kind="stable")
    before = np.empty(len(sets), int)
    before[order] = np.cumsum(effects[order]) - effects[order]
    return -(-end // width), width, corners[sets] + before - (np.cumsum(sizes) - sizes)[sets]
