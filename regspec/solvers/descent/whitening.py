"""New columns for each term, such that the norm of their coefficients is the spread of its contribution."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.problem.coefficients import Coefficients
from regspec.problem.layout import Layout
from regspec.problem.rows import BLOCK_CELLS
from regspec.runtime.memory import require_memory

# A direction with less variance than this, among standardised columns, adds nothing to a term's rank.
LEAST_VARIANCE = 1e-10


@dataclass(frozen=True, eq=False)
class Whitening:
    """The new columns are X × change. A term's columns beyond its rank are 0."""

    change: Any  # a csc_array
    term_of: Ints
    lift: Floats | None = None  # a constant that is added to each new column
    complete: tuple[int, ...] = ()  # the factors that have one more column than their rank

    def restored(self, models: Coefficients) -> Coefficients:
        """The same models, on the design's columns."""
        change = self.change[:, models.columns]
        columns = np.unique(change.indices).astype(np.int64)
        lifted = 0 if self.lift is None else models.slopes @ self.lift[models.columns]
        shape = models.slopes.shape[:-1]
        slopes = (change[columns] @ models.slopes.reshape(prod(shape), -1).T).T
        return Coefficients(models.intercepts + lifted, columns, slopes.reshape(*shape, len(columns)))


def _batches(layout: Layout, height: int) -> Iterator[tuple[Ints, int]]:
    """Terms of one shape, as rows that list their margins' columns and then their own; and their width."""
    changed = ~layout.kept & (layout.widths > 1)
    changed[list(layout.margins)] = False
    shapes: dict[tuple[int, int], Any] = defaultdict(list)
    for term, margins in layout.margins.items():
        if not layout.kept[term]:
            columns = [j for t in (*margins, term) for j in range(layout.starts[t], layout.starts[t + 1])]
            shapes[len(columns), int(layout.widths[term])].append(columns)
    for width in np.unique(layout.widths[changed]).tolist():
        shapes[width, width] = layout.starts[:-1][changed & (layout.widths == width), None] + np.arange(width)
    for (span, width), lists in shapes.items():
        step = max(1, BLOCK_CELLS // (span * max(span, height)))
        for at in range(0, len(lists), step):
            yield np.array(lists[at : at + step]), width


def _orthonormal(covariance: Floats, width: int) -> Floats:
    """For each matrix, combinations of its columns that are orthonormal, and orthogonal to the margins."""
    own = covariance[:, -width:, -width:]
    margins = covariance.shape[1] - width
    fitted = np.zeros((len(own), 0, width))
    if margins:
        inverse = np.linalg.pinv(covariance[:, :margins, :margins], LEAST_VARIANCE, hermitian=True)
        fitted = inverse @ covariance[:, :margins, margins:]
        own = own - covariance[:, margins:, :margins] @ fitted
    variances, directions = np.linalg.eigh(own)
    directions *= ((variances > LEAST_VARIANCE) / np.sqrt(np.maximum(variances, LEAST_VARIANCE)))[:, None]
    return np.concatenate([-fitted @ directions, directions], axis=1)


def _whitening(
    layout: Layout, spread: Floats, height: int, covariances: Callable[[Ints], Floats]
) -> tuple[Whitening, Floats, list[tuple[Ints, Floats]]]:
    """The whitening, the new spreads, and each batch's columns with their part of the change."""
    from scipy.sparse import csc_array

    inverse = np.divide(1, spread, out=np.zeros(len(spread)), where=spread > 0)
    spread, unchanged = spread.copy(), np.ones(len(spread) - 1, bool)
    batches, entries = [], []
    for columns, width in _batches(layout, height):
        scale, own = inverse[columns][:, :, None], columns[:, -width:]
        matrices = scale * _orthonormal(covariances(columns) * scale * scale.transpose(0, 2, 1), width)
        spread[own], unchanged[own] = matrices.any(axis=1), False
        batches.append((columns, matrices))
        entries.append(np.broadcast_arrays(matrices, columns[:, :, None], own[:, None, :]))
    same = np.flatnonzero(unchanged)
    entries.append((np.ones(len(same)), same, same))
    values, rows, places = (
        np.concatenate([part.ravel() for part in parts]) for parts in zip(*entries, strict=True)
    )
    change = csc_array((values, (rows, places)), shape=(len(unchanged),) * 2)
    return Whitening(change, layout.term_of), spread, batches


def whitened_products(
    layout: Layout, products: Floats, mean: Floats, spread: Floats
) -> tuple[Whitening, Floats, Floats, Floats]:
    """The whitening, and the cross-products, means and spreads of [X z] in it."""
    weight = products.diagonal().sum() / ((spread**2).sum() or 1) or 1

    def covariances(columns: Ints) -> Floats:
        return products[columns[:, :, None], columns[:, None, :]] / weight

    whitening, spread, batches = _whitening(layout, spread, 1, covariances)
    half = _changed(products, batches)
    return whitening, _changed(half.T, batches), _changed(mean[:, None], batches)[:, 0], spread


def whitened_rows(
    layout: Layout, x: Floats, shares: Floats, mean: Floats, spread: Floats
) -> tuple[Whitening, Floats, Floats]:
    """The whitening, and the matrix and spreads in it."""
    roots = np.sqrt(shares)

    def covariances(columns: Ints) -> Floats:
        block = x.T[columns]
        block -= mean[columns][:, :, None] * layout.intercept
        block *= roots
        return block @ block.transpose(0, 2, 1)

    whitening, spread, batches = _whitening(layout, spread, len(shares), covariances)
    return whitening, _changed(x.T, batches).T, spread


def whitened_sparse_rows(
    layout: Layout, x: Matrix, shares: Floats, spread: Floats
) -> tuple[Whitening, Matrix, Floats]:
    """The same, for a csc_array.

    A factor stays sparse by getting a column for every level, its baseline's too. Of the coefficients
    that then give one fit, the shortest are the centred ones, so the penalty is what it should be.
    """
    from scipy import sparse

    roots, mean, p = np.sqrt(shares)[:, None], shares @ x, x.shape[1]

    def covariances(columns: Ints) -> Floats:
        blocks, centre = (x[:, own] * roots for own in columns), mean[columns][:, :, None] * layout.intercept
        return np.array([(block.T @ block).toarray() for block in blocks]) - centre * centre.transpose(
            0, 2, 1
        )

    wide = np.flatnonzero(~layout.kept & (layout.widths > 1) & layout.intercept).tolist()
    spans = {term: slice(*layout.starts[term : term + 2]) for term in wide if term not in layout.margins}
    factors = [term for term, span in spans.items() if _is_factor(x[:, span])]
    left_alone = replace(layout, kept=layout.kept | np.isin(np.arange(len(layout.kept)), factors))
    # The new columns of every other term are full, and in this format a number takes twice the room.
    filled = int(layout.widths[~left_alone.kept & (layout.widths > 1)].sum())
    require_memory(len(shares), p, 2 * len(shares) * filled)
    whitening, spread, _ = _whitening(left_alone, spread, len(shares), covariances)
    scale, lift = np.ones(p), np.zeros(p + len(factors))
    baselines, changes = [], []
    for at, term in enumerate(factors):
        span = spans[term]
        value = x[:, span].max(axis=0).toarray().ravel()
        per_value = np.divide(1, value, out=np.zeros(len(value)), where=value > 0)
        baseline = np.bincount(x[:, span].indices, minlength=len(shares)) == 0
        levels = np.append(mean[span] * per_value, shares @ baseline)
        usable = (levels > 0) & (np.count_nonzero(levels) > 1)
        gains = usable / np.sqrt(np.where(usable, levels, 1))
        scale[span], spread[span], lift[p + at] = gains[:-1] * per_value, usable[:-1], gains[-1]
        baselines.append(sparse.csc_array(gains[-1] * baseline[:, None]))
        change = np.zeros((p, 1))
        change[span, 0] = -gains[-1] * per_value
        changes.append(sparse.csc_array(change))
    scaled = (whitening.change * scale).tocsc()
    term_of = np.append(layout.term_of, factors).astype(np.int64)
    whitening = Whitening(sparse.hstack([scaled, *changes], "csc"), term_of, lift, tuple(factors))
    return whitening, sparse.hstack([x @ scaled, *baselines], "csc"), np.insert(spread, p, lift[p:] > 0)


def _is_factor(block: Matrix) -> bool:
    """Whether each row is in one column at most, and each column has one positive value."""
    firsts = np.repeat(block.indptr[:-1], np.diff(block.indptr))
    level = (block.data == block.data[firsts]).all() and (block.data > 0).all()
    return bool(level and np.bincount(block.indices).max(initial=0) <= 1)


def _changed(rows: Floats, batches: list[tuple[Ints, Floats]]) -> Floats:
    """change′ × rows."""
    result = np.array(rows, order="C")
    for columns, matrices in batches:
        result[columns[:, -matrices.shape[2] :]] = matrices.transpose(0, 2, 1) @ rows[columns]
    return result
