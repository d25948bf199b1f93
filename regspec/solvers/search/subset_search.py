"""The exact searches for best subsets share this frame, whatever their estimator.

A search is given a `Goal`, and visits or rules out every model that keeps the hierarchy and has the kept
terms. It rules a model out only by a proven lower bound on its deviance. So when it ends, the goal has the
models that fitting every one of them would have given.

Every search starts from the cross-products of a weighted least-squares problem. For least squares that is the
problem itself. For the others it tells at least which columns are aliased.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.moments import CONSTANT_SPREAD, Moments
from regspec.problem.rows import Rows
from regspec.solvers.kernels.subset_tree import Records, Tree
from regspec.solvers.search.subset_goals import Goal, Models
from regspec.solvers.search.subset_space import Basis, covering_sets, new_tree, usable_terms

# To cross-products, a column that keeps less than this share of its sum of squares is aliased.
ALIASED_SHARE = 1e-12
# A kernel pauses after this many operations, which take a few hundredths of a second.
OPERATIONS_PER_LAP = 1e8
# A search that has to fit its models is cheap with up to this many free terms.
CHEAP_TERMS = 10


class Products(NamedTuple):
    """This is the least-squares problem of some columns. Each array has the response first."""

    moments: Moments
    cross: Floats  # about the means, if there is an intercept
    least_pivots: Floats  # the pivot at or below which each column is aliased


class Root(NamedTuple):
    """A root is a tree before its search, with the cross-products that the search starts from."""

    tree: Tree
    columns: Ints  # the design's columns of the tree's terms
    moments: Moments  # of the response and those columns
    basis: Basis  # from those to the tree's own columns
    cross: Floats  # of the response and the tree's own columns


class Search(ABC):
    """This searches one design exactly. It may be run for one goal after another."""

    def __init__(self, design: Design) -> None:
        self.design = design
        # These are the terms of some model that was left out because it separates all the rows.
        self.separating: Ints | None = None
        # The search has paused at this tree, level and records. It is None unless one tree has every model.
        self._open: tuple[Tree, int, Records] | None = None

    @property
    @abstractmethod
    def rounding(self) -> float:
        """This is the error in a deviance that the search works out."""

    @property
    def is_cheap(self) -> bool:
        """There are so few models that every size may as well be searched, even one that cannot win."""
        return int(np.count_nonzero(~self.design.layout.kept)) <= CHEAP_TERMS

    @abstractmethod
    def explore(self, root: Root, records: Records) -> Iterator[int]:
        """Search one tree, and offer the records each model that is not ruled out.

        It pauses often, and whenever the records need reading, to yield the level that it has reached. The
        nodes up to that level are those that are still open, so the last level that it yields is −1.
        """

    @abstractmethod
    def fit(self, models: Models) -> tuple[Coefficients, Floats]:
        """Return the coefficients and deviances of some models that the search has found."""

    def laps(self, goal: Goal) -> Iterator[None]:
        """Run the whole search, with a pause every few hundredths of a second for the caller's clock."""
        layout = self.design.layout
        for terms in covering_sets(layout, goal.best_terms(), goal.largest):
            root = self._root(terms, range(goal.smallest, goal.largest + 1))
            covers_every_model = len(terms) == len(layout.terms)
            for level in self.explore(root, goal.records):
                if goal.records.unread[0]:
                    goal.read_records()
                if goal.has_failed():
                    return
                if level < 0 and covers_every_model:
                    return
                self._open = (root.tree, level, goal.records) if covers_every_model else None
                yield

    def gap(self) -> float:
        """Return how far a model not yet seen may lie below its cutoff, as a share of that cutoff."""
        if self._open is None:
            return 1.0
        tree, level, records = self._open
        least_share = 1.0
        for node in tree.nodes[: level + 1]:
            if node["smallest"] <= node["largest"]:
                cutoff = records.cutoffs[node["smallest"] : node["largest"] + 1].max(initial=0)
                least_share = min(least_share, node["bound"] / max(cutoff, 1e-300))
        return float(np.clip(1 - least_share, 0, 1))

    def moments(self, columns: Ints) -> Moments:
        """Return those of the least-squares problem's response, and then of these columns."""
        design = self.design
        if isinstance(design, Rows) and design.p > len(design.y):
            return moments_of(design.y - design.offset, design.dense(columns), design.weights)
        whole = design.moments
        order = np.append(design.p, columns)
        return Moments(whole.weight, whole.mean[order], whole.cross.take(order, 0).take(order, 1))

    def products(self, columns: Ints) -> Products:
        """Return the least-squares problem of these columns."""
        model = self.design.model
        moments = self.moments(columns)
        cross = moments.products(model.layout.intercept)
        # A column was rounded in its original units, where its mean may dwarf its spread.
        means = np.abs(moments.mean[1:]) + np.abs(model.centre[columns] / model.unit[columns])
        own_rounding = moments.weight * (CONSTANT_SPREAD * means) ** 2
        least_pivots = np.maximum(ALIASED_SHARE * cross.diagonal()[1:], own_rounding) + 1e-150
        return Products(moments, cross, np.append(0.0, least_pivots))

    def _root(self, terms: Ints, sizes: range) -> Root:
        """Return a new tree over these terms, which is to search the models of these sizes."""
        layout = self.design.layout
        usable, rules = usable_terms(layout, terms)
        columns = layout.columns_of(usable)
        products = self.products(columns)
        basis = Basis.of(products.cross, products.least_pivots, layout.widths[usable], rules)
        cross = basis.transform(basis.transform(products.cross).T)
        tree = new_tree(cross, basis.starts, rules, np.flatnonzero(usable), layout.kept[usable], sizes)
        return Root(tree, columns, products.moments, basis, cross)


def moments_of(response: Floats, x: Floats, weights: Floats) -> Moments:
    """Return the weighted moments of the response, and then of the columns of x."""
    return Moments.of(np.vstack([response, x.T]).T, weights)
