"""These are the weighted means, variances and cross-products of columns in memory, dense or sparse."""

import numpy as np

from regspec.arrays import Floats, Matrix
from regspec.problem.moments import Moments, is_constant


def dense_marginals(block: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean and variance, for weights that sum to 1. The block is overwritten."""
    # Measuring from the first row leaves a constant column with a variance of exactly 0.
    first = block[0].copy()
    block -= first
    shift = shares @ block
    block -= shift
    return first + shift, shares @ np.square(block, out=block)


def sparse_marginals(x: Matrix, shares: Floats) -> tuple[Floats, Floats]:
    """Return the same for a csc_array, from its stored cells and the weight of its zeros."""
    height, width = x.shape
    mean = shares @ x
    stored = np.diff(x.indptr)
    cell_column = np.repeat(np.arange(width), stored)
    cell_share = shares[x.indices]
    squares = np.bincount(cell_column, cell_share * (x.data - mean[cell_column]) ** 2, width)
    share_of_zeros = np.where(stored == height, 0.0, 1 - np.bincount(cell_column, cell_share, width))
    return mean, squares + share_of_zeros * mean**2


def sparse_moments(x: Matrix, response: Floats, weights: Floats) -> Moments:
    """Return the moments of a csc_array and a response.

    Centring would fill in the zeros, so the means are taken out of the products afterwards.
    """
    from scipy.sparse import csc_array, hstack

    weight = float(weights.sum())
    response_mean = weights @ response / weight
    columns = hstack([x, csc_array((response - response_mean)[:, None])], format="csc")
    mean, variance = sparse_marginals(columns, weights / weight)
    cross = (columns.T @ columns.multiply(weights[:, None])).toarray(order="C")
    cross -= weight * np.outer(mean, mean)
    np.fill_diagonal(cross, weight * variance)
    constant = is_constant(mean, variance)
    cross[constant] = cross[:, constant] = 0
    mean[-1] += response_mean
    return Moments(weight, mean, cross)
