"""This searches exactly for best subsets, for an estimator that can only fit.

It is the branch and bound of Furnival and Wilson (1974), with a fit in place of each update. At a node some
terms are in, some are out, and the rest are free. If adding a term can never raise the estimator's deviance,
the fit of all the terms that are not out is a lower bound for every model of the node. That is the only
bound. Without it the search is still exact, since it then fits every model.

A model's size is the number of columns that its fit estimates.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import ConvergenceError
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.solvers.kernels.subset_tree import (
    FREE,
    IN,
    OUT,
    Records,
    Tree,
    branch,
    close_sizes,
    follow_hierarchy,
    offer_fitted,
)
from regspec.solvers.path import Path, Solution
from regspec.solvers.search.refitted_moves import FitColumns
from regspec.solvers.search.subset_goals import Models
from regspec.solvers.search.subset_search import Root, Search

# An estimator's deviance is taken to be good to this share of that of the smallest model.
ESTIMATOR_ROUNDING = 1e-10

# Fits take all the time here, so the tree's routines run as plain Python and need no compiling.
_branch: Any = branch.py_func  # type: ignore[attr-defined]
_close_sizes: Any = close_sizes.py_func  # type: ignore[attr-defined]
_follow_hierarchy: Any = follow_hierarchy.py_func  # type: ignore[attr-defined]


class RefittedSearch(Search):
    """It takes the terms in the order in which they entered `forward`, the path of a forward search."""

    def __init__(self, design: Design, fit: FitColumns, forward: Path, deviance_never_rises: bool) -> None:
        super().__init__(design)
        assert forward.terms is not None
        self._fit_columns = fit
        self._deviance_never_rises = deviance_never_rises
        self._priority = forward.terms.sum(axis=0, dtype=float)
        self._rounding = ESTIMATOR_ROUNDING * float(forward.deviance[0])
        self._latest: Solution | None = None  # the start for the next fit, which is of a model close by

    @property
    def rounding(self) -> float:
        return self._rounding

    def explore(self, root: Root, records: Records) -> Iterator[int]:
        tree = root.tree
        nodes = tree.nodes.view(np.recarray)
        priority = self._priority[tree.design_terms]
        # By level: the terms whose fit is the node's bound, and the terms that have been offered as a model.
        bounded_by = np.zeros(tree.status.shape, bool)
        offered = np.zeros(tree.status.shape, bool)
        level = 0
        while level >= 0:
            node = nodes[level]
            status = tree.status[level]
            # Each visit does the first thing that is due: leave the node, bound it, offer it, or branch.
            if not _follow_hierarchy(tree.rules, status) or _close_sizes(node, records.cutoffs) == -np.inf:
                level -= 1
            elif ((status != OUT) != bounded_by[level]).any():
                bounded_by[level] = status != OUT
                self._bound(tree, node, bounded_by[level])
            elif ((status == IN) != offered[level]).any():
                offered[level] = status == IN
                self._offer(tree, level, node, records)
            elif not (status == FREE).any():
                level -= 1
            else:
                _branch(tree, level, priority)
                bounded_by[level + 1] = bounded_by[level]
                offered[level + 1] = offered[level]
                level += 1
            yield level

    def fit(self, models: Models) -> tuple[Coefficients, Floats]:
        fits = [self._refit(self.design.layout.columns_of(terms)) for terms in models.terms]
        coefficients = Coefficients.stacked([fit.coefficients for fit in fits])
        return coefficients, np.array([fit.deviance for fit in fits])

    def _bound(self, tree: Tree, node: Any, not_out: Bools) -> None:
        """Bound a node by the fit of all its terms, if that fit can be had."""
        columns = self._columns(tree, not_out)
        size = self.design.layout.size_of(columns)
        node.largest = min(node.largest, size)
        if not self._deviance_never_rises or size + 1 >= self.design.n:
            return
        try:
            solution = self._refit(columns)
        except ConvergenceError:
            return  # the node keeps the bound of its parent
        rank = self.design.layout.size_of(solution.coefficients.columns)
        node.bound = solution.deviance
        node.largest = min(node.largest, rank)
        node.independent = rank == size

    def _offer(self, tree: Tree, level: int, node: Any, records: Records) -> None:
        """Offer the records the model of the terms that are in. The node is left with the larger models."""
        columns = self._columns(tree, tree.status[level] == IN)
        size = self.design.layout.size_of(columns)
        # With no aliased column the size is known, and the bound may rule the model out unfitted.
        is_ruled_out = node.independent and not node.smallest <= size <= node.largest
        if not is_ruled_out:
            solution = self._refit(columns)
            size = self.design.layout.size_of(solution.coefficients.columns)
            offer_fitted(tree, records, level, size, solution.deviance)
        node.smallest = max(node.smallest, size + 1)

    def _columns(self, tree: Tree, mask: Bools) -> Ints:
        """Return the design's columns for a mask over the tree's terms."""
        terms = np.zeros(len(self.design.layout.terms), bool)
        terms[tree.design_terms[mask]] = True
        return self.design.layout.columns_of(terms)

    def _refit(self, columns: Ints) -> Solution:
        """Fit these columns, starting from the last fit unless that was separated."""
        solution = self._fit_columns(columns, self._latest)
        self._latest = None if solution.separated else solution
        return solution
