"""Products with the sparse block that couples one grouping factor's levels to the effects of the others.

Level l of that factor has the entries starts[l]:starts[l + 1]. Entry e is for the other effect at places[e],
and they rise within a level. `stack` holds square diagonal blocks one above another, so that the cell of two
places in one block is stack[first, second % width].
"""

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import kernel


@kernel
def subtract_products(starts: Ints, places: Ints, left: Floats, right: Floats, stack: Floats) -> None:
    """Subtract left[e] × right[f] from the cell of each pair of a level's entries, where e ≤ f."""
    width = stack.shape[1]
    for level in range(len(starts) - 1):
        end = starts[level + 1]
        for first in range(starts[level], end):
            row = places[first]
            corner = row - row % width
            for second in range(first, end):
                stack[row, places[second] - corner] -= left[first] * right[second]


@kernel
def add_projections(starts: Ints, places: Ints, values: Floats, stack: Floats, out: Floats) -> None:
    """Add to `out` each level's values times a symmetric stack, at the level's own entries.

    Only the cells on and above the diagonal are read.
    """
    width = stack.shape[1]
    for level in range(len(starts) - 1):
        end = starts[level + 1]
        for first in range(starts[level], end):
            row = places[first]
            corner = row - row % width
            total = stack[row, row - corner] * values[first]
            for second in range(first + 1, end):
                cell = stack[row, places[second] - corner]
                total += cell * values[second]
                out[second] += cell * values[first]
            out[first] += total
