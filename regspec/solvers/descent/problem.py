"""A design and an objective, in the form that the path kernel takes.

Least squares is given by cross-products where those are affordable, and everything else by rows. With
dense rows a training set is the whole matrix with weights of 0, so that folds share one copy.
"""

from dataclasses import dataclass, replace
from threading import Lock
from typing import Any, TypeAlias, cast
from weakref import WeakKeyDictionary

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.families import BINOMIAL, GAUSSIAN
from regspec.problem.moments import is_constant
from regspec.problem.penalty import Objective
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.solvers.descent.groups import Basis, basis_of_products, basis_of_rows, basis_of_sparse_rows
from regspec.solvers.kernels.columns import ONES, Columns, marginals
from regspec.solvers.kernels.loss import QUADRATIC
from regspec.solvers.kernels.optimality import Penalty

# Sparse cross-products are used if forming them takes at most this many times as long as a gradient.
SPARSE_PRODUCTS = 100
# Up to this many columns they are then made dense, which lets the kernel keep an exact factor.
DENSE_PRODUCTS = 700
# The intercept's violation passes into each column's, times its tilt. It may add this share.
INTERCEPT_SHARE = 0.1

# Several points of a problem. The intercept is one of their entries, so `intercepts` is not used.
Points: TypeAlias = Coefficients

_coarse_copies: WeakKeyDictionary[Rows, Floats] = WeakKeyDictionary()
_copying = Lock()


@dataclass(frozen=True, eq=False)
class Smooth:
    """The loss, half a deviance, in the kernel's terms. Its columns are the design's, changed by `basis`."""

    family: int
    x: Matrix  # the design, or with QUADRATIC its cross-products
    y: Floats
    weights: Floats  # with QUADRATIC, the diagonal of x
    offset: Floats
    spread: Floats  # by column, and last the response
    ones: int | None = None  # the column of x that stands for the intercept, where that is solved for
    origin: float = 0.0  # added to the intercept
    centre: Floats | None = None  # by column: what it takes from the intercept for each unit of slope
    basis: Basis | None = None
    first_intercept: float = 0.0
    coarse: Floats | None = None  # a wide x in single precision, which is read in half the time
    tilt: float = 0.0  # the largest mean of a column, as a multiple of its spread

    @cached_property
    def per_weight(self) -> Floats:
        return np.divide(1, self.weights, out=np.zeros(len(self.weights)), where=self.weights > 0)


@dataclass(frozen=True, eq=False)
class Problem:
    """A point is a vector with an entry for each of `columns`."""

    smooth: Smooth
    x: Columns
    columns: Ints
    penalty: Penalty

    def cold(self) -> Floats:
        point = np.zeros(len(self.columns))
        if self.smooth.ones is not None:
            point[0] = self.smooth.first_intercept
        return point

    def restricted(self, blocks: Ints) -> tuple["Problem", Ints]:
        """The problem with all other blocks held at 0, and where its entries are in this one's points."""
        starts, lasso, ridge, gauge, spread, level, gain = self.penalty
        if len(lasso) == len(self.columns):
            entries, starts = blocks, starts[: len(blocks) + 1]
        else:
            firsts, widths = starts[blocks], starts[blocks + 1] - starts[blocks]
            starts = np.concatenate([[0], np.cumsum(widths)])
            entries = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], widths)
        penalty = Penalty(starts, lasso[blocks], ridge[blocks], gauge[blocks], spread[blocks], level, gain)
        return Problem(self.smooth, self.x, self.columns[entries], penalty), entries

    def lengths(self, vectors: Floats) -> Floats:
        """The norm of each block, along the last axis."""
        if len(self.penalty.lasso) == len(self.columns):
            return np.abs(vectors)
        return np.sqrt(np.add.reduceat(vectors**2, self.penalty.starts[:-1], axis=-1))

    def coefficients(self, points: Points) -> Coefficients:
        smooth, columns, slopes = self.smooth, self.columns[points.columns], points.slopes
        intercepts = np.full(len(points), smooth.origin)
        if len(columns) and columns[0] == smooth.ones:
            intercepts += slopes[:, 0]
            columns, slopes = columns[1:], slopes[:, 1:]
        if smooth.centre is not None:
            intercepts -= slopes @ smooth.centre[columns]
        models = Coefficients(intercepts, columns, slopes)
        return smooth.basis.restored(models) if smooth.basis else models


def points_of(entries: Ints, values: Floats) -> Points:
    """Points that are 0 outside these entries, which rise."""
    return Points(np.zeros(len(values)), entries, values)


def problem_of(
    whole: Design, design: Design, held: Ints | None, objective: Objective, grouped: bool
) -> Problem:
    """The problem of a design, which is `whole` less the rows `held`."""
    if whole.family is GAUSSIAN and whole.tall:
        smooth = _from_moments(design, grouped)
    elif cast(Rows, whole).sparse:
        smooth = _from_sparse_rows(cast(Rows, design), grouped)
    else:
        smooth = _from_dense_rows(cast(Rows, whole), cast(Rows, design), held, grouped)
    columns, penalty = _penalty(design, objective, smooth)
    return Problem(smooth, as_columns(smooth.x), columns, penalty)


def as_columns(x: Matrix) -> Columns:
    """A view of a column-major array or a csc_array."""
    if isinstance(x, np.ndarray):
        starts = np.arange(x.shape[1] + 1) * len(x)
        return Columns(_read_only(x.ravel(order="F")), cast(Ints, np.empty(0, np.uint32)), starts)
    rows = x.indices.view(np.uint32) if x.indices.itemsize == 4 else x.indices.astype(np.uint32)
    return Columns(_read_only(x.data), rows, x.indptr.astype(np.int64))


def _read_only(array: Floats) -> Floats:
    """numba would compile anew for a read-only array, so it is given no other kind."""
    view = np.ascontiguousarray(array, np.float64).view()
    view.flags.writeable = False
    return view


def _penalty(design: Design, objective: Objective, smooth: Smooth) -> tuple[Ints, Penalty]:
    """The columns that can enter, the intercept's first, and their blocks."""
    weight, response = design.weight, float(smooth.spread[-1])
    columns = np.flatnonzero(smooth.spread[:-1])
    if smooth.basis:
        columns = columns[np.argsort(smooth.basis.term_of[columns], kind="stable")]
    spread = smooth.spread[columns]
    if smooth.basis:
        term = smooth.basis.term_of[columns]
        free = ~design.layout.kept[term]
        firsts = np.flatnonzero((np.diff(term, prepend=-1) != 0) | ~free)
        starts = np.append(firsts, len(columns))
        free, spread = free[firsts], spread[firsts]
        ranks = np.diff(starts) - np.isin(term[firsts], smooth.basis.complete)
        scale, reach = spread, spread * np.sqrt(ranks)
    else:
        starts, free = np.arange(len(columns) + 1), ~design.layout.kept_columns[columns]
        scale = reach = objective.scales(design, smooth.spread[:-1])[columns]
    lasso, ridge = objective.factors(design, response)
    # Violations are promised as a share of λ, but a ridge weight is first put in the gradient's units.
    gauge = min(lasso + ridge * (response if design.family is GAUSSIAN else 1), objective.per_row(design), 1)
    ones = int(smooth.ones is not None)
    table = np.empty((4, ones + len(spread)))
    if smooth.ones is not None:
        table[:, 0] = 0, 0, gauge * weight / max(smooth.tilt / INTERCEPT_SHARE, 1), weight**0.5
        columns, starts = np.concatenate([[smooth.ones], columns]), np.concatenate([[0], starts + 1])
    table[0, ones:] = lasso * weight * free * reach
    table[1, ones:] = ridge * weight * free * scale**2
    table[2, ones:] = gauge * weight * np.minimum(scale, spread)
    table[3, ones:] = weight**0.5 * spread
    level, gain = response or 1.0, 1.0
    if design.family is not GAUSSIAN:
        level = gain = float(smooth.weights @ smooth.y**2 / weight) ** 0.5 or 1.0
    return columns, Penalty(starts, table[0], table[1], table[2], table[3], level * weight**0.5, gain)


def _from_moments(design: Design, grouped: bool) -> Smooth:
    moments, intercept, spread = design.moments, design.layout.intercept, design.spread
    products, mean, basis = moments.products(intercept), moments.mean, None
    if grouped:
        basis, products, mean, spread = basis_of_products(design.layout, products, mean, spread)
    origin, centre = (float(mean[-1]), mean[:-1]) if intercept else (0.0, None)
    return quadratic(products.T, products[-1], spread, origin=origin, centre=centre, basis=basis)


def quadratic(x: Matrix, y: Floats, spread: Floats, **others: Any) -> Smooth:
    """The loss b′xb / 2 − y′b."""
    return Smooth(QUADRATIC, x, y, x.diagonal().copy(), np.zeros(len(y)), spread, **others)


def _from_rows(whole: Rows, x: Matrix, weights: Floats, spread: Floats, basis: Basis | None) -> Smooth:
    family, total, intercept = whole.family, weights.sum(), whole.layout.intercept
    y, offset, origin, first = whole.y, whole.offset, 0.0, 0.0
    if family is GAUSSIAN:
        origin = float(weights @ (y - offset) / total) * intercept
        y, offset = y - offset - origin, np.zeros(len(y))
    else:
        # A training set may lack one outcome, and the link of its mean would then be infinite.
        mean = min(max(weights @ y / total, 1e-9), 1 - 1e-9 if family is BINOMIAL else np.inf)
        first = float(family.link(np.array(mean)) - weights @ offset / total)
    y, offset, ones = np.array(y, np.float64), np.array(offset, np.float64), ONES if intercept else None
    return Smooth(
        family.code, x, y, weights, offset, spread, ones, origin, basis=basis, first_intercept=first
    )


def _from_dense_rows(whole: Rows, training: Rows, held: Ints | None, grouped: bool) -> Smooth:
    x, weights, basis = whole.x, training.weights, None
    if held is not None:
        inside = np.ones(len(whole.y), bool)
        inside[held] = False
        weights = np.zeros(len(whole.y))
        weights[inside] = training.weights
    shares, mean, variance = weights / training.weight, np.empty(whole.p + 1), np.empty(whole.p + 1)
    marginals(_read_only(x.T), shares, mean, variance)
    marginals(_read_only((whole.y - whole.offset)[None]), shares, mean[-1:], variance[-1:])
    if whole.layout.intercept:
        spread = np.sqrt(np.where(is_constant(mean, variance), 0.0, variance))
    else:
        spread = np.sqrt(variance + mean**2)
    coarse = None
    if grouped:
        basis, x, spread = basis_of_rows(whole.layout, x, shares, mean, spread)
    elif not whole.tall:
        with _copying:
            if whole not in _coarse_copies:
                _coarse_copies[whole] = x.astype(np.float32)
        coarse = _coarse_copies[whole]
    means = basis.change.T @ mean[:-1] if basis else mean[:-1]
    return replace(_from_rows(whole, x, weights, spread, basis), coarse=coarse, tilt=_tilt(means, spread))


def _tilt(means: Floats, spread: Floats) -> float:
    return float((np.abs(means) / np.where(spread[:-1] > 0, spread[:-1], np.inf)).max(initial=0))


def _from_sparse_rows(design: Rows, grouped: bool) -> Smooth:
    x, weights, spread, basis = design.x, design.weights, design.spread, None
    shares, height = weights / design.weight, len(weights)
    if grouped:
        basis, x, spread = basis_of_sparse_rows(design.layout, x, shares, spread)
    x = x if x.has_canonical_format else x.tocoo().tocsc()
    # Full columns can be centred at no cost, and a large mean would make them nearly the intercept.
    stored = np.diff(x.indptr)
    centre = (shares @ x) * (stored == height) * design.layout.intercept
    if centre.any():
        x = type(x)((x.data - np.repeat(centre, stored), x.indices, x.indptr), shape=x.shape)
    smooth = replace(
        _from_rows(design, x, weights, spread, basis), centre=centre, tilt=_tilt(shares @ x, spread)
    )
    by_row = np.bincount(x.indices, minlength=height)
    if design.family is GAUSSIAN and by_row @ by_row <= min(SPARSE_PRODUCTS * x.nnz, height * x.shape[1]):
        return _sparse_quadratic(smooth)
    return smooth


def _sparse_quadratic(smooth: Smooth) -> Smooth:
    """Cross-products of [X 1 y], whose gradient does not touch the rows."""
    from scipy import sparse

    p, roots = smooth.x.shape[1], np.sqrt(smooth.weights)
    x = sparse.hstack([smooth.x, sparse.csc_array(np.column_stack([np.ones(len(roots)), smooth.y]))], "csc")
    x.data *= roots[x.indices]
    products = (x.T @ x).T.tocsc()
    products.sort_indices()
    ones = None if smooth.ones is None else p
    y = products[:, [-1]].toarray().ravel()
    if p <= DENSE_PRODUCTS:
        products = products.toarray(order="F")
    return quadratic(
        products,
        y,
        smooth.spread,
        ones=ones,
        origin=smooth.origin,
        centre=smooth.centre,
        basis=smooth.basis,
        tilt=smooth.tilt,
    )
