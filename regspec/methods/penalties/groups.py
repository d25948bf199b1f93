"""New columns for each term, such that the norm of their coefficients is the spread of its contribution."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.problem.coefficients import Coefficients
from regspec.problem.layout import Layout
from regspec.problem.rows import BLOCK_CELLS

# A direction with less variance than this, among standardised columns, adds nothing to a term's rank.
LEAST_VARIANCE = 1e-10


@dataclass(frozen=True, eq=False)
class Basis:
    """The new columns are X × change. A term's columns beyond its rank are 0."""

    change: Any  # a csc_array
    term_of: Ints

    def restored(self, models: Coefficients) -> Coefficients:
        """The same models, on the design's columns."""
        change = self.change[:, models.columns]
        columns = np.unique(change.indices).astype(np.int64)
        return Coefficients(models.intercepts, columns, (change[columns] @ models.slopes.T).T)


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


def _whitening(covariance: Floats, width: int) -> Floats:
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


def _basis(
    layout: Layout, spread: Floats, height: int, covariances: Callable[[Ints], Floats]
) -> tuple[Basis, Floats, list[tuple[Ints, Floats]]]:
    """The basis, the new spreads, and each batch's columns with their whitening."""
    from scipy.sparse import csc_array

    inverse = np.divide(1, spread, out=np.zeros(len(spread)), where=spread > 0)
    spread, unchanged = spread.copy(), np.ones(len(spread) - 1, bool)
    batches, entries = [], []
    for columns, width in _batches(layout, height):
        scale, own = inverse[columns][:, :, None], columns[:, -width:]
        whitening = scale * _whitening(covariances(columns) * scale * scale.transpose(0, 2, 1), width)
        spread[own], unchanged[own] = whitening.any(axis=1), False
        batches.append((columns, whitening))
        entries.append(np.broadcast_arrays(whitening, columns[:, :, None], own[:, None, :]))
    same = np.flatnonzero(unchanged)
    entries.append((np.ones(len(same)), same, same))
    values, rows, places = (
        np.concatenate([part.ravel() for part in parts]) for parts in zip(*entries, strict=True)
    )
    change = csc_array((values, (rows, places)), shape=(len(unchanged),) * 2)
    return Basis(change, layout.term_of), spread, batches


def basis_of_products(
    layout: Layout, products: Floats, mean: Floats, spread: Floats
) -> tuple[Basis, Floats, Floats, Floats]:
    """The basis, and the cross-products, means and spreads of [X z] in it."""
    weight = products.diagonal().sum() / ((spread**2).sum() or 1) or 1

    def covariances(columns: Ints) -> Floats:
        return products[columns[:, :, None], columns[:, None, :]] / weight

    basis, spread, batches = _basis(layout, spread, 1, covariances)
    half = _changed(products, batches)
    return basis, _changed(half.T, batches), _changed(mean[:, None], batches)[:, 0], spread


def basis_of_rows(
    layout: Layout, x: Matrix, shares: Floats, mean: Floats, spread: Floats
) -> tuple[Basis, Matrix, Floats]:
    """The basis, and the matrix and spreads in it."""
    roots = np.sqrt(shares)

    def dense_covariances(columns: Ints) -> Floats:
        block = x.T[columns]
        block -= mean[columns][:, :, None] * layout.intercept
        block *= roots
        return block @ block.transpose(0, 2, 1)

    def sparse_covariances(columns: Ints) -> Floats:
        blocks = (x[:, own] * roots[:, None] for own in columns)
        centre = mean[columns][:, :, None] * layout.intercept
        return np.array([(block.T @ block).toarray() for block in blocks]) - centre * centre.transpose(
            0, 2, 1
        )

    dense = isinstance(x, np.ndarray)
    basis, spread, batches = _basis(
        layout, spread, len(shares), dense_covariances if dense else sparse_covariances
    )
    return basis, _changed(x.T, batches).T if dense else (x @ basis.change).tocsc(), spread


def _changed(rows: Floats, batches: list[tuple[Ints, Floats]]) -> Floats:
    """change′ × rows."""
    result = np.array(rows, order="C")
    for columns, whitening in batches:
        result[columns[:, -whitening.shape[2] :]] = whitening.transpose(0, 2, 1) @ rows[columns]
    return result
