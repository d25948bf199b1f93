"""This gives each term orthonormal columns, which a grouped penalty needs.

The penalty should act on the standard deviation of a term's contribution to the linear predictor, so that it
does not depend on how the term is coded (Simon and Tibshirani, 2012). Once a term's columns are uncorrelated
and have variance 1, or *whitened*, that is simply the norm of its coefficients. An interaction is first
regressed on its margins, so it is penalised only for what it adds to them. Kept terms are left alone, and so
are other terms of one column, which the penalty's own weights standardise.

There is a function for each way that a design is held: cross-products, dense rows and sparse rows. In all of
them, `spread` is the standard deviation of each column, and last of the response.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.problem.coefficients import Coefficients
from regspec.problem.layout import Layout
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime.memory import require_memory

# A direction with less variance than this, among standardised columns, adds nothing to a term's rank.
NULL_VARIANCE = 1e-10


@dataclass(frozen=True, eq=False)
class TermWhitening:
    """This changes the columns to X × change + constants. A term's new columns beyond its rank are 0."""

    change: Any  # a csc_array
    term_of: Ints  # by new column
    constants: Floats | None = None  # by new column
    with_baseline: tuple[int, ...] = ()  # the factors that have gained a column for their baseline level

    def restored(self, models: Coefficients) -> Coefficients:
        """Return models of the new columns as the same models of the design's own."""
        change = self.change[:, models.columns]
        columns = np.unique(change.indices).astype(np.int64)
        intercepts = models.intercepts
        if self.constants is not None:
            intercepts = intercepts + models.slopes @ self.constants[models.columns]
        shape = models.slopes.shape[:-1]
        slopes = (change[columns] @ models.slopes.reshape(prod(shape), -1).T).T
        return Coefficients(intercepts, columns, slopes.reshape(*shape, len(columns)))


class _TermBatch(NamedTuple):
    """These terms have one shape, and are whitened together by stacked matrix operations."""

    columns: Ints  # a row for each term: its margins' columns, and then its own
    matrices: Floats  # a matrix for each term, which turns those columns into its new ones


def whitened_products(
    layout: Layout, products: Floats, mean: Floats, spread: Floats, standard: Rows | None = None
) -> tuple[TermWhitening, Floats, Floats, Floats]:
    """Return the whitening, and the new cross-products, means and spreads of the columns and the response.

    If there is a `standard`, the change is the one that whitens its columns.
    """
    # Each diagonal element is the rows' total weight times a variance, unless all of them are 0.
    total_weight = products.diagonal().sum() / (spread**2).sum() if spread.any() else 1.0

    def covariances(columns: Ints) -> Floats:
        return products[columns[:, :, None], columns[:, None, :]] / total_weight

    if standard is None:
        whitening, spread, batches = _whiten(layout, spread, 1, covariances)
    else:
        whitening, spread, batches = _whiten(layout, spread, len(standard.y), _covariances_in(standard))
    products = _changed(_changed(products, batches).T, batches)
    return whitening, products, _changed(mean[:, None], batches)[:, 0], spread


def whitened_rows(
    layout: Layout, x: Floats, shares: Floats, mean: Floats, spread: Floats, standard: Rows | None = None
) -> tuple[TermWhitening, Floats, Floats]:
    """Return the whitening, the new matrix and the new spreads. `shares` are row weights that sum to 1."""
    covariances = _covariances(layout, x, shares, mean) if standard is None else _covariances_in(standard)
    whitening, spread, batches = _whiten(layout, spread, len(shares), covariances)
    return whitening, _changed(x.T, batches).T, spread


def _covariances_in(rows: Rows) -> Callable[[Ints], Floats]:
    shares = rows.weights / rows.weight
    return _covariances(rows.layout, rows.x, shares, shares @ rows.x)


def _covariances(layout: Layout, x: Floats, shares: Floats, mean: Floats) -> Callable[[Ints], Floats]:
    roots = np.sqrt(shares)

    def covariances(columns: Ints) -> Floats:
        block = x.T[columns]
        if layout.intercept:
            block -= mean[columns][:, :, None]
        block *= roots
        return block @ block.transpose(0, 2, 1)

    return covariances


def whitened_sparse_rows(
    layout: Layout, x: Matrix, shares: Floats, spread: Floats
) -> tuple[TermWhitening, Matrix, Floats]:
    """Do as `whitened_rows` does, for a csc_array.

    A factor stays sparse by getting a scaled indicator for every level, its baseline too. Many coefficients
    then give the same fit, but the shortest are the centred ones, so the penalty is still what it should be.
    """
    from scipy import sparse

    height, p = x.shape
    roots = np.sqrt(shares)[:, None]
    mean = shares @ x

    def covariances(columns: Ints) -> Floats:
        blocks = (x[:, of_term] * roots for of_term in columns)
        products = np.array([(block.T @ block).toarray() for block in blocks])
        if layout.intercept:
            products -= mean[columns][:, :, None] * mean[columns][:, None, :]
        return products

    # Terms that are not factors are whitened as usual. They become full, at twice the room for each number.
    factors = _factor_terms(layout, x)
    left_alone = layout.kept | np.isin(np.arange(len(layout.kept)), factors)
    full_columns = int(layout.widths[~left_alone & (layout.widths > 1)].sum())
    require_memory(height, p, 2 * height * full_columns)
    whitening, spread, _ = _whiten(replace(layout, kept=left_alone), spread, height, covariances)

    # Each level's indicator is divided by the root of its share of the rows. The baselines' come last.
    scale = np.ones(p)
    constants = np.zeros(p + len(factors))
    baseline_columns = []
    baseline_changes = []
    for at, term in enumerate(factors):
        span = slice(layout.starts[term], layout.starts[term + 1])
        to_indicator, in_baseline, level_scales = _levels_of(x[:, span], mean[span], shares)
        scale[span] = level_scales[:-1] * to_indicator
        spread[span] = level_scales[:-1] > 0

        # The baseline's indicator is 1 less the sum of the others.
        constants[p + at] = level_scales[-1]
        change = np.zeros((p, 1))
        change[span, 0] = -level_scales[-1] * to_indicator
        baseline_changes.append(sparse.csc_array(change))
        baseline_columns.append(sparse.csc_array(level_scales[-1] * in_baseline[:, None]))

    scaled = (whitening.change * scale).tocsc()
    term_of = np.append(layout.term_of, factors).astype(np.int64)
    whitening = TermWhitening(
        sparse.hstack([scaled, *baseline_changes], "csc"), term_of, constants, tuple(factors)
    )
    new_x = sparse.hstack([x @ scaled, *baseline_columns], "csc")
    return whitening, new_x, np.insert(spread, p, constants[p:] > 0)


def _levels_of(block: Matrix, mean: Floats, shares: Floats) -> tuple[Floats, Bools, Floats]:
    """Return what turns each of a factor's columns into an indicator, its baseline's rows, and its scales.

    A level's scale is 1/√(its share of the rows), or 0 if it cannot be used. The baseline's comes last.
    """
    stored_value = block.max(axis=0).toarray().ravel()
    to_indicator = np.divide(1, stored_value, out=np.zeros(len(stored_value)), where=stored_value > 0)
    in_baseline = np.bincount(block.indices, minlength=len(shares)) == 0
    level_shares = np.append(mean * to_indicator, shares @ in_baseline)
    usable = (level_shares > 0) & (np.count_nonzero(level_shares) > 1)
    scales = np.divide(1, np.sqrt(level_shares), out=np.zeros(len(usable)), where=usable)
    return to_indicator, in_baseline, scales


def _factor_terms(layout: Layout, x: Matrix) -> list[int]:
    """Return the free main effects whose columns are indicators of several levels, beside an intercept."""
    if not layout.intercept:
        return []
    factors = []
    for term in np.flatnonzero(~layout.kept & (layout.widths > 1)).tolist():
        block = x[:, layout.starts[term] : layout.starts[term + 1]]
        first_of_column = np.repeat(block.indptr[:-1], np.diff(block.indptr))
        one_value_each = (block.data == block.data[first_of_column]).all() and (block.data > 0).all()
        disjoint = np.bincount(block.indices).max(initial=0) <= 1
        if one_value_each and disjoint and term not in layout.margins:
            factors.append(term)
    return factors


def _whiten(
    layout: Layout, spread: Floats, height: int, covariances: Callable[[Ints], Floats]
) -> tuple[TermWhitening, Floats, list[_TermBatch]]:
    """Return the whitening, the new spreads, and the same change as batches of small dense matrices.

    `covariances` gives a matrix for each row of column numbers, by reading `height` numbers of each column.
    """
    from scipy.sparse import csc_array

    inverse_spread = np.divide(1, spread, out=np.zeros(len(spread)), where=spread > 0)
    spread = spread.copy()
    p = len(spread) - 1
    unchanged = np.ones(p, bool)
    batches = []
    entries = []  # of the sparse change, as values, rows and columns
    for columns, width in _terms_by_shape(layout, height):
        scale = inverse_spread[columns][:, :, None]
        correlations = covariances(columns) * scale * scale.transpose(0, 2, 1)
        matrices = scale * _orthonormalisers(correlations, width)
        own = columns[:, -width:]
        spread[own] = matrices.any(axis=1)  # 1, or 0 beyond the term's rank
        unchanged[own] = False
        batches.append(_TermBatch(columns, matrices))
        entries.append(np.broadcast_arrays(matrices, columns[:, :, None], own[:, None, :]))
    same = np.flatnonzero(unchanged)
    entries.append((np.ones(len(same)), same, same))
    values, old, new = (
        np.concatenate([part.ravel() for part in parts]) for parts in zip(*entries, strict=True)
    )
    return TermWhitening(csc_array((values, (old, new)), shape=(p, p)), layout.term_of), spread, batches


def _terms_by_shape(layout: Layout, height: int) -> Iterator[tuple[Ints, int]]:
    """Yield the `columns` of each batch of terms that need whitening, and how many are a term's own."""
    by_shape: dict[tuple[int, int], Any] = defaultdict(list)
    for term, margins in layout.margins.items():
        if not layout.kept[term]:
            columns = [j for t in (*margins, term) for j in range(layout.starts[t], layout.starts[t + 1])]
            by_shape[len(columns), int(layout.widths[term])].append(columns)
    wide_main_effect = ~layout.kept & (layout.widths > 1)
    wide_main_effect[list(layout.margins)] = False
    for width in np.unique(layout.widths[wide_main_effect]).tolist():
        firsts = layout.starts[:-1][wide_main_effect & (layout.widths == width)]
        by_shape[width, width] = firsts[:, None] + np.arange(width)

    for (span, width), terms in by_shape.items():
        batch_size = max(1, BLOCK_CELLS // (span * max(span, height)))
        for at in range(0, len(terms), batch_size):
            yield np.array(terms[at : at + batch_size]), width


def _orthonormalisers(correlations: Floats, width: int) -> Floats:
    """Return, for each correlation matrix, combinations of its columns that are orthonormal.

    They span what the last `width` columns add to the earlier ones, which are the margins.
    """
    margins = correlations.shape[1] - width
    residual = correlations[:, margins:, margins:]
    on_margins = np.zeros((len(correlations), 0, width))
    if margins:
        inverse = np.linalg.pinv(correlations[:, :margins, :margins], NULL_VARIANCE, hermitian=True)
        on_margins = inverse @ correlations[:, :margins, margins:]
        residual = residual - correlations[:, margins:, :margins] @ on_margins
    variances, directions = np.linalg.eigh(residual)
    scales = np.where(variances > NULL_VARIANCE, np.maximum(variances, NULL_VARIANCE) ** -0.5, 0.0)
    directions *= scales[:, None]
    return np.concatenate([-on_margins @ directions, directions], axis=1)


def _changed(rows: Floats, batches: list[_TermBatch]) -> Floats:
    """Return change′ × rows, for a matrix with a row for each column of the design, and perhaps more."""
    result = np.array(rows, order="C")
    for columns, matrices in batches:
        own = columns[:, -matrices.shape[2] :]
        result[own] = matrices.transpose(0, 2, 1) @ rows[columns]
    return result
