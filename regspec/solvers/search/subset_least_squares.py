"""This searches exactly for best subsets by least squares, from the cross-products alone.

The tree and its bounds are compiled, in `kernels/subset_gaussian.py`.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas

from regspec.arrays import Floats
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.solvers.kernels.subset_algebra import factorise
from regspec.solvers.kernels.subset_gaussian import Scratch, search
from regspec.solvers.kernels.subset_slots import Slots
from regspec.solvers.kernels.subset_tree import Records
from regspec.solvers.search.subset_goals import Models
from regspec.solvers.search.subset_search import OPERATIONS_PER_LAP, Root, Search

# Cross-products leave this error in a residual sum of squares, as a share of the total sum of squares.
SQUARES_ROUNDING = 1e-14
# A sum of squares below this share of the squares that cancel in it is worked out again from the rows.
CANCELLED_SHARE = 1e-5
# One kind of matrix may take up this many numbers over all the levels of a tree. More room gains no speed.
SLOT_CELLS = 2**18
# With up to this many columns, every size is searched in milliseconds.
CHEAP_COLUMNS = 30


class LeastSquaresSearch(Search):
    """Its deviance is the residual sum of squares."""

    @property
    def rounding(self) -> float:
        total_squares = float(self.products(np.arange(0)).cross[0, 0])
        return SQUARES_ROUNDING * total_squares

    @property
    def is_cheap(self) -> bool:
        return self.design.p <= CHEAP_COLUMNS

    def explore(self, root: Root, records: Records) -> Iterator[int]:
        design = self.design
        tree = root.tree
        rows = len(design.y) if isinstance(design, Rows) else int(design.n)
        most_rank = rows - design.null_size
        slot_count = max(2, min(len(tree.nodes), SLOT_CELLS // root.cross.size))
        slots = Slots.of(root.cross, root.basis.least_pivots, tree.starts, slot_count)
        scratch = Scratch.of(len(root.cross), len(tree.design_terms))
        level = 0
        while level >= 0:
            level = search(tree, records, slots, scratch, most_rank, level, OPERATIONS_PER_LAP)
            yield level

    def fit(self, models: Models) -> tuple[Coefficients, Floats]:
        layout = self.design.layout
        columns = layout.columns_of(np.logical_or.reduce(models.terms))
        moments, cross, least_pivots = self.products(columns)

        # Like the cross-products, the slopes have a place for the response. It stays 0.
        slopes = np.zeros((len(models.size), len(cross)))
        factor = np.empty((len(cross) + 1, len(cross)))
        for own_slopes, has_column in zip(slopes, models.terms[:, layout.term_of[columns]], strict=True):
            chosen = has_column.nonzero()[0] + 1
            count = len(chosen)
            if count:
                factorise(cross, chosen, least_pivots, factor)
                own_slopes[chosen] = blas.dtrsv(factor[:count, :count].T, factor[count, :count])
        intercepts = moments.mean[0] - slopes @ moments.mean if layout.intercept else np.zeros(len(slopes))
        coefficients = Coefficients(intercepts, columns, slopes[:, 1:])

        cancelled_squares = cross[0, 0] + slopes**2 @ cross.diagonal()
        if (models.deviance < CANCELLED_SHARE * cancelled_squares).any():
            return coefficients, self.design.deviances(coefficients)
        return coefficients, models.deviance
