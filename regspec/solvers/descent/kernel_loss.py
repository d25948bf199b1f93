"""This puts a design's loss, half its deviance, in one of the two forms that the path kernel takes.

- By cross-products: least squares is (constant + b′Gb)/2 + b′c, where G = X′X and c = −X′y. This form is
  used wherever G is affordable, since a gradient then never touches the rows.
- Over rows: every other loss is the family's own, at η = offset + Xb. With dense rows, a training set is the
  whole matrix with weights of 0 for the rows that it lacks, so that all folds share one copy.
"""

from dataclasses import dataclass, replace
from threading import Lock
from typing import cast

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.families.loss import Loss
from regspec.problem.design import Design
from regspec.problem.moments import is_constant
from regspec.problem.penalty import Penalty
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.solvers.descent.whitening import (
    TermWhitening,
    whitened_products,
    whitened_rows,
    whitened_sparse_rows,
)
from regspec.solvers.kernels.columns import ONES, Columns, marginals

# Sparse cross-products are used if forming them takes at most this many times as long as a gradient.
SPARSE_PRODUCTS = 100
# Under ridge every iteration reads them all, so they must be nearly as sparse as the rows.
SPARSE_RIDGE_PRODUCTS = 5
# Up to this many columns they are then made dense, which lets the kernel keep an exact factor.
DENSE_PRODUCTS = 700
# Columns in single precision are padded and aligned to this many numbers, the widest vector register.
VECTOR_WIDTH = 16

_NO_SINGLE = np.empty((0, 0), np.float32)
_NO_ROW_INDICES = cast(Ints, np.empty(0, np.uint32))

# Folds share one copy in single precision, which only the first thread to need it should make.
_copying = Lock()


@dataclass(frozen=True, eq=False)
class KernelLoss:
    """This is a loss for the kernel, with what turns its solutions back into the design's terms."""

    over_rows: Loss | None  # None for the form by cross-products
    x: Matrix  # X, or G
    offset: Floats  # that of η, or c
    spread: Floats  # the standard deviation of each column of X, and last of the response
    residual_scale: float  # a gradient is at most about this times its column's norm
    curvature_scale: float = 1.0  # how far a typical residual moves for a unit change in η
    constant: float = 0.0  # the deviance is this plus twice the kernel's loss
    ones_column: int = ONES  # the column of `x` that an intercept multiplies
    intercepts: tuple[float, ...] = ()  # the starting values of those that the kernel solves for
    response_mean: float = 0.0  # what was taken from the response, and must be added to the intercept
    column_means: Floats | None = None  # what was taken from each column
    whitening: TermWhitening | None = None  # for a grouped penalty: how X differs from the design's columns
    single: Floats | None = None  # a dense X in single precision: see `Columns`
    off_centre: float = 0.0  # the largest mean that is left in a column, in its standard deviations

    @property
    def dense(self) -> bool:
        return isinstance(self.x, np.ndarray)

    @property
    def height(self) -> int:
        """This is the number of rows of `x`."""
        return len(self.offset)

    @cached_property
    def columns(self) -> Columns:
        """This is `x` as compiled code reads it."""
        x = self.x
        ones = np.ones(self.height)
        if self.dense:
            starts = np.arange(0, x.size + 1, len(x))
            single = _NO_SINGLE if self.single is None else self.single
            return Columns(_read_only(x.ravel(order="F")), _NO_ROW_INDICES, starts, ones, single)
        rows = x.indices.view(np.uint32) if x.indices.itemsize == 4 else x.indices.astype(np.uint32)
        return Columns(_read_only(x.data), rows, x.indptr.astype(np.int64), ones, _NO_SINGLE)

    @cached_property
    def inverse_root_weights(self) -> Floats:
        """This is each row's 1/√weight, or 0 if it is held out."""
        weights = cast(Loss, self.over_rows).observed.weights
        return np.where(weights > 0, weights, np.inf) ** -0.5


def kernel_loss(whole: Design, design: Design, held: Ints | None, penalty: Penalty) -> KernelLoss:
    """Return the loss of `design`. If `held` is given, that design is `whole` without those rows."""
    if whole.family.quadratic and whole.tall:
        return _from_moments(design, penalty.grouped)
    rows = cast(Rows, design)
    if rows.sparse:
        return _from_sparse_rows(rows, penalty)
    return _from_dense_rows(rows if held is None else cast(Rows, whole), rows, held, penalty.grouped)


def squared_residual_scale(loss: Loss, offset: Floats, intercepts: tuple[float, ...]) -> float:
    """Return Σ (residual² + curvature²) / weight at the null model. It is not 0, even for a perfect fit."""
    weights = loss.observed.weights
    null = np.array(intercepts)[:, None] if len(intercepts) > 1 else sum(intercepts)
    at = loss.derivatives(offset + null)
    return float(((at.residual**2 + at.curvature**2) / np.where(weights > 0, weights, np.inf)).sum())


def _standard(design: Design) -> Rows | None:
    """Return the rows whose columns a penalty standardises, if those are not the design's own."""
    return None if design.original is design else cast(Rows, design.original)


def _from_moments(design: Design, grouped: bool) -> KernelLoss:
    """Return least squares by centred cross-products, which leave no intercept to solve for."""
    has_intercept = design.layout.intercept
    products = design.moments.products(has_intercept)
    mean = design.moments.mean
    spread = design.spread
    whitening = None
    if grouped:
        whitening, products, mean, spread = whitened_products(
            design.layout, products, mean, spread, _standard(design)
        )
    # The last row and column of `products` are the response's.
    return KernelLoss(
        over_rows=None,
        x=products.T,
        offset=-products[-1],
        spread=spread,
        residual_scale=_response_norm(design, spread),
        constant=float(products[-1, -1]),
        response_mean=float(mean[-1]) if has_intercept else 0.0,
        column_means=mean[:-1] if has_intercept else None,
        whitening=whitening,
    )


def _from_dense_rows(whole: Rows, training: Rows, held: Ints | None, grouped: bool) -> KernelLoss:
    """Return the training set's loss, over all the rows of `whole`."""
    loss = whole.loss if held is None else whole.loss_without(held)
    shares = loss.observed.weights / training.weight
    mean, variance = np.empty((2, whole.p + 1))
    anchor = int(shares.argmax())
    marginals(_read_only(whole.x.T), shares, anchor, mean, variance)
    marginals(_read_only((whole.y - whole.offset)[None]), shares, anchor, mean[-1:], variance[-1:])
    if (standard := _standard(training)) is not None:
        spread = training.spread
    elif whole.layout.intercept:
        spread = np.sqrt(np.where(is_constant(mean, variance), 0.0, variance))
    else:
        spread = np.sqrt(variance + mean**2)

    if grouped:
        whitening, x, spread = whitened_rows(whole.layout, whole.x, shares, mean, spread, standard)
        single = _in_single_precision(x)
        column_means = whitening.change.T @ mean[:-1]
    else:
        whitening = None
        x = whole.x
        single = _shared_single_copy(whole)
        column_means = mean[:-1]
    plain = _over_rows(training, loss, whole.offset, x, spread)
    return replace(plain, whitening=whitening, single=single, off_centre=_off_centre(column_means, spread))


def _from_sparse_rows(design: Rows, penalty: Penalty) -> KernelLoss:
    """Return the loss of a sparse design, by cross-products if it is least squares and they are sparse."""
    x = design.x
    spread = design.spread
    shares = design.weights / design.weight
    height = len(shares)
    whitening = None
    if penalty.grouped:
        whitening, x, spread = whitened_sparse_rows(design.layout, x, shares, spread)
    if not x.has_canonical_format:
        x = x.tocoo().tocsc()

    # Full columns can be centred at no cost, and a large mean would make them nearly the intercept.
    stored = np.diff(x.indptr)
    means = shares @ x
    removed = np.where(stored == height, means, 0.0) if design.layout.intercept else np.zeros(len(means))
    if removed.any():
        x = type(x)((x.data - np.repeat(removed, stored), x.indices, x.indptr), shape=x.shape)
    loss = replace(
        _over_rows(design, design.loss, design.offset, x, spread),
        column_means=removed,
        whitening=whitening,
        off_centre=_off_centre(means - removed, spread),
    )

    # A row with k values adds k² products.
    values_by_row = np.bincount(x.indices, minlength=height)
    is_large_ridge = not penalty.alpha and x.shape[1] > DENSE_PRODUCTS
    most_times = SPARSE_RIDGE_PRODUCTS if is_large_ridge else SPARSE_PRODUCTS
    affordable = values_by_row @ values_by_row <= min(most_times * x.nnz, height * x.shape[1])
    if design.family.quadratic and affordable:
        return _by_sparse_products(loss, design.y - design.offset - loss.response_mean, design.weights)
    return loss


def _over_rows(design: Rows, loss: Loss, offset: Floats, x: Matrix, spread: Floats) -> KernelLoss:
    """Return a design's loss over the rows of `x`, to which `loss` and `offset` also belong."""
    intercepts = tuple(design.null_intercepts.tolist())
    if design.family.quadratic:
        # A centred response keeps the digits that a large mean would take from the residuals.
        mean = sum(intercepts)
        centred = design.family.loss(loss.observed._replace(y=loss.observed.y - offset - mean))
        scale = _response_norm(design, spread)
        zeros = (0.0,) * len(intercepts)
        return KernelLoss(
            centred, x, np.zeros(len(offset)), spread, scale, intercepts=zeros, response_mean=mean
        )
    scale = squared_residual_scale(loss, offset, intercepts) ** 0.5 or 1.0
    return KernelLoss(loss, x, offset, spread, scale, scale / design.weight**0.5, intercepts=intercepts)


def _by_sparse_products(loss: KernelLoss, y: Floats, weights: Floats) -> KernelLoss:
    """Return the same least squares by the cross-products of [X 1]. Centring them would fill in the zeros."""
    from scipy import sparse

    p = loss.x.shape[1]
    roots = np.sqrt(weights)
    x = sparse.hstack([loss.x, sparse.csc_array(np.ones((len(y), 1)))], "csc")
    x.data *= roots[x.indices]
    products = (x.T @ x).T.tocsc()
    products.sort_indices()
    if p <= DENSE_PRODUCTS:
        products = products.toarray(order="F")
    total = float(weights @ y**2)
    return replace(loss, over_rows=None, x=products, offset=-(y * roots) @ x, constant=total, ones_column=p)


def _response_norm(design: Design, spread: Floats) -> float:
    """Return the weighted norm of the centred response, taking a constant one to have a spread of 1."""
    return (float(spread[-1]) or 1.0) * design.weight**0.5


def _off_centre(means: Floats, spread: Floats) -> float:
    """Return the largest mean of a column that varies, in its standard deviations."""
    return float((np.abs(means) / np.where(spread[:-1] > 0, spread[:-1], np.inf)).max(initial=0))


def _read_only(array: Floats) -> Floats:
    """Return a read-only view. numba would compile twice if it met both kinds of array."""
    view = np.ascontiguousarray(array, np.float64).view()
    view.flags.writeable = False
    return view


def _shared_single_copy(design: Rows) -> Floats:
    with _copying:
        return design.once(_single_copy)


def _single_copy(design: Rows) -> Floats:
    return _in_single_precision(design.x)


def _in_single_precision(x: Floats) -> Floats:
    """Return the columns of [X 1] as rows in single precision, each aligned and padded with zeros."""
    height, width = x.shape
    padded = height + -height % VECTOR_WIDTH
    size = (width + 1) * padded
    memory = np.empty(size + VECTOR_WIDTH, np.float32)
    first_aligned = -memory.ctypes.data // memory.itemsize % VECTOR_WIDTH
    single = memory[first_aligned : first_aligned + size].reshape(width + 1, padded)
    single[:-1, :height] = x.T
    single[-1, :height] = 1
    single[:, height:] = 0
    return single
