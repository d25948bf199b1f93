"""A design's loss, in the form that the path kernel takes.

Least squares is given by cross-products where those are affordable, and everything else by rows. With
dense rows a training set is the whole matrix with weights of 0, so that folds share one copy.
"""

from dataclasses import dataclass, replace
from threading import Lock
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.families.loss import Loss
from regspec.problem.design import Design
from regspec.problem.moments import is_constant
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.solvers.descent.whitening import (
    Whitening,
    whitened_products,
    whitened_rows,
    whitened_sparse_rows,
)
from regspec.solvers.kernels.columns import ONES, Columns, marginals

# Sparse cross-products are used if forming them takes at most this many times as long as a gradient.
SPARSE_PRODUCTS = 100
# Up to this many columns they are then made dense, which lets the kernel keep an exact factor.
DENSE_PRODUCTS = 700
# Rows in single precision are padded to a multiple of this, so that loops over them have no remainder.
LANES = 16

_singles: WeakKeyDictionary[Rows, Floats] = WeakKeyDictionary()
_copying = Lock()
_NO_SINGLE, _NO_ROWS = np.empty((0, 0), np.float32), cast(Ints, np.empty(0, np.uint32))


@dataclass(frozen=True, eq=False)
class Smooth:
    """Half a deviance. Its columns are the design's, changed by `whitening`."""

    loss: Loss | None  # None where it is (constant + b′xb)/2 + b′offset
    x: Matrix
    offset: Floats
    spread: Floats  # by column, and last the response
    level: float  # see `WorkingSet`
    gain: float = 1.0
    constant: float = 0.0
    ones: int = ONES  # the column of x that stands for an intercept
    intercepts: tuple[float, ...] = ()  # those that the kernel solves for, at their starting values
    origin: float = 0.0  # added to the intercepts
    centre: Floats | None = None  # by column: what it takes from an intercept for each unit of slope
    whitening: Whitening | None = None
    single: Floats | None = None  # see `Columns`
    tilt: float = 0.0  # the largest mean of a column, as a multiple of its spread

    @property
    def dense(self) -> bool:
        return isinstance(self.x, np.ndarray)

    @cached_property
    def columns(self) -> Columns:
        x, ones = self.x, np.ones(len(self.offset))
        if self.dense:
            starts = np.arange(0, x.size + 1, len(x))
            single = _NO_SINGLE if self.single is None else self.single
            return Columns(_read_only(x.ravel(order="F")), _NO_ROWS, starts, ones, single)
        rows = x.indices.view(np.uint32) if x.indices.itemsize == 4 else x.indices.astype(np.uint32)
        return Columns(_read_only(x.data), rows, x.indptr.astype(np.int64), ones, _NO_SINGLE)

    @cached_property
    def per_root(self) -> Floats:
        """1/√weight, or 0 for a row that is held out."""
        weights = cast(Loss, self.loss).observed.weights
        return np.where(weights > 0, weights, np.inf) ** -0.5


def smooth_of(whole: Design, design: Design, held: Ints | None, grouped: bool) -> Smooth:
    """Of a design, which is `whole` less the rows `held` where those are given."""
    if whole.family.quadratic and whole.tall:
        return _from_moments(design, grouped)
    rows = cast(Rows, design)
    if rows.sparse:
        return _from_sparse_rows(rows, grouped)
    return _from_dense_rows(rows if held is None else cast(Rows, whole), rows, held, grouped)


def _read_only(array: Floats) -> Floats:
    """numba would compile anew for a read-only array, so it is given no other kind."""
    view = np.ascontiguousarray(array, np.float64).view()
    view.flags.writeable = False
    return view


def _from_moments(design: Design, grouped: bool) -> Smooth:
    moments, intercept, spread = design.moments, design.layout.intercept, design.spread
    products, mean, whitening = moments.products(intercept), moments.mean, None
    if grouped:
        whitening, products, mean, spread = whitened_products(design.layout, products, mean, spread)
    origin, centre = (float(mean[-1]), mean[:-1]) if intercept else (0.0, None)
    level, total = (float(spread[-1]) or 1.0) * design.weight**0.5, float(products[-1, -1])
    others: dict[str, Any] = {"origin": origin, "centre": centre, "whitening": whitening}
    return Smooth(None, products.T, -products[-1], spread, level, constant=total, **others)


def _from_rows(design: Rows, loss: Loss, offset: Floats, x: Matrix, spread: Floats, **others: Any) -> Smooth:
    """`loss` and `offset` are over the rows of x."""
    intercepts, root = tuple(design.null_intercepts.tolist()), design.weight**0.5
    if design.family.quadratic:
        origin = sum(intercepts)
        loss = design.family.loss(loss.observed._replace(y=loss.observed.y - offset - origin))
        level, others = (float(spread[-1]) or 1.0) * root, others | {"intercepts": (0.0,) * len(intercepts)}
        return Smooth(loss, x, np.zeros(len(offset)), spread, level, origin=origin, **others)
    level = residual_level(loss, offset, intercepts) ** 0.5 or 1.0
    return Smooth(loss, x, offset, spread, level, level / root, intercepts=intercepts, **others)


def residual_level(loss: Loss, offset: Floats, intercepts: tuple[float, ...]) -> float:
    """The sum of the squares of the terms that make up the null model's residuals, each over its weight."""
    weights = loss.observed.weights
    at = loss.derivatives(
        offset + (np.array(intercepts)[:, None] if len(intercepts) > 1 else sum(intercepts))
    )
    return float(((at.residual**2 + at.curvature**2) / np.where(weights > 0, weights, np.inf)).sum())


def _from_dense_rows(whole: Rows, training: Rows, held: Ints | None, grouped: bool) -> Smooth:
    loss = whole.loss if held is None else whole.loss_without(held)
    x, shares, whitening = whole.x, loss.observed.weights / training.weight, None
    (mean, variance), anchor = np.empty((2, whole.p + 1)), int(shares.argmax())
    marginals(_read_only(x.T), shares, anchor, mean, variance)
    marginals(_read_only((whole.y - whole.offset)[None]), shares, anchor, mean[-1:], variance[-1:])
    if whole.layout.intercept:
        spread = np.sqrt(np.where(is_constant(mean, variance), 0.0, variance))
    else:
        spread = np.sqrt(variance + mean**2)
    vars(training).setdefault("spread", spread)  # which spares the design a pass of its own
    if grouped:
        whitening, x, spread = whitened_rows(whole.layout, x, shares, mean, spread)
        single, means = _in_single_precision(x), whitening.change.T @ mean[:-1]
    else:
        with _copying:
            if whole not in _singles:
                _singles[whole] = _in_single_precision(x)
        single, means = _singles[whole], mean[:-1]
    others: dict[str, Any] = {"whitening": whitening, "single": single, "tilt": _tilt(means, spread)}
    return _from_rows(training, loss, whole.offset, x, spread, **others)


def _in_single_precision(x: Floats) -> Floats:
    height, width = x.shape
    padded = -(-height // LANES) * LANES
    room = np.empty((width + 1) * padded + LANES, np.float32)
    single = room[-room.ctypes.data // 4 % LANES :][: (width + 1) * padded].reshape(width + 1, padded)
    single[:-1, :height], single[-1], single[:, height:] = x.T, 1, 0
    return single


def _tilt(means: Floats, spread: Floats) -> float:
    return float((np.abs(means) / np.where(spread[:-1] > 0, spread[:-1], np.inf)).max(initial=0))


def _from_sparse_rows(design: Rows, grouped: bool) -> Smooth:
    x, weights, spread, whitening = design.x, design.weights, design.spread, None
    shares, height = weights / design.weight, len(weights)
    if grouped:
        whitening, x, spread = whitened_sparse_rows(design.layout, x, shares, spread)
    x = x if x.has_canonical_format else x.tocoo().tocsc()
    # Full columns can be centred at no cost, and a large mean would make them nearly the intercept.
    stored, means = np.diff(x.indptr), shares @ x
    centre = means * (stored == height) * design.layout.intercept
    if centre.any():
        x = type(x)((x.data - np.repeat(centre, stored), x.indices, x.indptr), shape=x.shape)
    others: dict[str, Any] = {"centre": centre, "whitening": whitening, "tilt": _tilt(means - centre, spread)}
    smooth = _from_rows(design, design.loss, design.offset, x, spread, **others)
    by_row = np.bincount(x.indices, minlength=height)
    if design.family.quadratic and by_row @ by_row <= min(SPARSE_PRODUCTS * x.nnz, height * x.shape[1]):
        return _sparse_products(smooth, design.y - design.offset - smooth.origin, weights)
    return smooth


def _sparse_products(smooth: Smooth, y: Floats, weights: Floats) -> Smooth:
    """Cross-products of [X 1], whose gradient does not touch the rows."""
    from scipy import sparse

    p, roots = smooth.x.shape[1], np.sqrt(weights)
    x = sparse.hstack([smooth.x, sparse.csc_array(np.ones((len(y), 1)))], "csc")
    x.data *= roots[x.indices]
    products = (x.T @ x).T.tocsc()
    products.sort_indices()
    products = products.toarray(order="F") if p <= DENSE_PRODUCTS else products
    return replace(
        smooth, loss=None, x=products, offset=-(y * roots) @ x, constant=float(weights @ y**2), ones=p
    )
