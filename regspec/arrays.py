"""These are the array types of signatures, and a way to pick evenly among an array's entries."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Bools: TypeAlias = NDArray[np.bool_]
# A column-major float64 array or a scipy.sparse.csc_array.
Matrix: TypeAlias = Any


def evenly_spaced_ranks(count: int, most: int) -> Ints:
    """Return at most so many of the ranks below `count`, evenly spaced from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
