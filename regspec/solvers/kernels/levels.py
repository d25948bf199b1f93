"""Sums over a factor's levels, and their reverse, in place. Each row of `values` is a column of the data.

At a million rows, numpy's temporary arrays would take longer than the arithmetic. Codes are read as unsigned,
which spares the test for a negative index.
"""

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.compiling import kernel


@kernel
def add_by_level(codes: Ints, weights: Floats, values: Floats, sums: Floats, first: int) -> None:
    """Add each weighted value to its level's sum. The factor's levels start at place `first`."""
    for column in range(len(values)):
        own = sums[column, first:]
        for row in range(len(codes)):
            own[np.uint64(codes[row])] += weights[row] * values[column, row]


@kernel
def subtract_by_level(codes: Ints, effects: Floats, first: int, values: Floats) -> None:
    """Subtract from each value its level's effect."""
    for column in range(len(values)):
        own = effects[column, first:]
        for row in range(len(codes)):
            values[column, row] -= own[np.uint64(codes[row])]


@kernel
def add_across(codes: Ints, effects: Floats, weights: Floats, other_codes: Ints, sums: Floats) -> None:
    """Add each row's weighted effect in one factor to the sum of its level in another."""
    for row in range(len(codes)):
        sums[np.uint64(other_codes[row])] += weights[row] * effects[np.uint64(codes[row])]
