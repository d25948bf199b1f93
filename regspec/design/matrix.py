"""This puts a design's pieces together into one matrix, and brings its columns to a common scale."""

from collections.abc import Iterable

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.problem.moments import is_constant
from regspec.runtime.jobs import parallel_map

Pieces = Iterable[tuple[Ints, Matrix]]  # columns, and their contents

# Columns are scaled this many cells at a time, so that several passes find them in the cache.
CACHED_CELLS = 2**17
# Fewer cells are scaled sooner than threads could share them out.
THREADED_SCALING_CELLS = 2**22
# The squares of numbers within this factor of 1 neither overflow nor vanish.
SAFE_RANGE = 1e100


def dense_matrix(pieces: Pieces, shape: tuple[int, int], reusable: Matrix | None) -> Floats:
    """Return the pieces as one matrix. `reusable` is a piece that may serve, if it is the whole of it."""
    if isinstance(reusable, np.ndarray) and reusable.shape == shape:
        return reusable
    x = np.zeros(shape, order="F")
    for columns, contents in pieces:
        if isinstance(contents, np.ndarray):
            x.T[columns] = contents.T
        else:
            cells = contents.tocoo()
            x[cells.row, columns[cells.col]] = cells.data
    return x


def sparse_matrix(pieces: Pieces, shape: tuple[int, int]) -> Matrix:
    from scipy.sparse import coo_array

    parts = []
    for columns, contents in pieces:
        cells = coo_array(contents)
        parts.append((cells.data, cells.row, columns.astype(np.int32)[cells.col]))
    data, row, column = map(np.concatenate, zip(*parts, strict=True))
    return coo_array((data.astype(float), (row, column)), shape=shape).tocsc()


def standardise(x: Matrix, intercept: bool, counts: Floats) -> tuple[Floats, Floats]:
    """Overwrite x with (x − centre) / unit, and return the centre and unit. Sparse zeros stay zeros.

    The centre is the mean over observations, since a curve's likelihood depends on where it is centred.
    """
    shares = counts / counts.sum() if intercept else None
    if not isinstance(x, np.ndarray):
        return _standardise_sparse(x, shares)
    step = max(1, CACHED_CELLS // len(x))
    blocks = (x[:, at : at + step] for at in range(0, max(x.shape[1], 1), step))
    scales = parallel_map(
        lambda block: _standardise_block(block, shares), blocks, threaded=x.size >= THREADED_SCALING_CELLS
    )
    centres, units = zip(*scales, strict=True)
    return np.concatenate(centres), np.concatenate(units)


def rescale(x: Floats, centre: Floats, unit: Floats) -> None:
    """Rewrite more rows on the scale that `standardise` found."""
    x -= centre
    x /= unit


def rescaled(x: Matrix, centre: Floats, unit: Floats) -> Matrix:
    """Return x, dense or sparse, on that scale. A sparse x is centred only in columns that have no zeros."""
    if isinstance(x, np.ndarray):
        rescale(x, centre, unit)
        return x
    from scipy.sparse import csc_array

    x = (x - csc_array(np.ones((x.shape[0], 1))) @ csc_array(centre[None])).tocsc()
    x.data /= np.repeat(unit, np.diff(x.indptr))
    return x


def _standardise_block(block: Floats, shares: Floats | None) -> tuple[Floats, Floats]:
    """Standardise dense columns. They are centred only if each row's share of the sample is given."""
    centre = np.zeros(block.shape[1]) if shares is None else shares @ block
    block -= centre
    with np.errstate(over="ignore"):
        unit = np.sqrt(np.einsum("ij,ij->j", block, block) / len(block))
    extreme = (unit < 1 / SAFE_RANGE) | (unit > SAFE_RANGE)
    unit[extreme] = np.abs(block[:, extreme]).max(axis=0)
    unit[unit == 0] = 1
    block *= 1 / unit
    if shares is not None:
        # Rounding in the mean leaves a constant column a little off 0, and scaling blows that up.
        doubtful = np.flatnonzero(unit < 1e-8 * np.abs(centre))
        constant = doubtful[is_constant(centre[doubtful] / unit[doubtful], block[:, doubtful].var(axis=0))]
        block[:, constant] = 0
        unit[constant] = 1
    return centre, unit


def _standardise_sparse(x: Matrix, shares: Floats | None) -> tuple[Floats, Floats]:
    size = x.shape[0]
    stored = np.diff(x.indptr)
    centre = np.zeros(x.shape[1])
    unit = abs(x).max(axis=0).toarray().ravel()
    unit[unit == 0] = 1
    x.data /= np.repeat(unit, stored)
    for column in np.flatnonzero(stored == size):
        (shift,), (scale,) = _standardise_block(x.data[x.indptr[column] :][:size, None], shares)
        centre[column] = shift * unit[column]
        unit[column] *= scale
    return centre, unit
