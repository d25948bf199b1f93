"""What every family's best-subset search shares, and the search for least squares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import blas

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.moments import CONSTANT_SPREAD, Moments
from regspec.problem.rows import Rows
from regspec.solvers.kernels.subset_algebra import factorise
from regspec.solvers.kernels.subset_gaussian import Scratch, search
from regspec.solvers.kernels.subset_slots import slots_for
from regspec.solvers.kernels.subset_tree import Records, Tree
from regspec.solvers.search.subset_records import Quest
from regspec.solvers.search.subset_space import Basis, basis_for, pieces, rules, tree_for

# To cross-products, a column that keeps less than this share of its sum of squares is aliased.
LEAST_PIVOT = 1e-12
# Their rounding error in a residual sum of squares, as a share of the total.
SQUARES_ROUNDING = 1e-14
# A sum of squares below this share of the squares that cancel in it is worked out again from the rows.
FEW_DIGITS = 1e-5
# Operations in one call of a kernel: a few hundredths of a second.
BUDGET = 1e8
# The numbers that one kind of matrix may take up over all levels of a tree. More room gains no speed.
SLOT_CELLS = 2**18

# Takes a tree's level, searches on for a while, and gives the level reached: negative at the end.
Resume = Callable[[int], int]


class Search(ABC):
    """Every family's search starts from a weighted least-squares problem."""

    design: Design
    rounding: float  # in a deviance
    separating: Ints | None = None  # the terms of a model that was left out because it separates all rows
    _paused: tuple[Tree, int, Records] | None = None  # None unless one tree covers all the models

    def laps(self, quest: Quest) -> Iterator[None]:
        """The whole search, which pauses every few hundredths of a second."""
        layout, sizes = self.design.layout, range(quest.smallest, quest.largest + 1)
        for terms in pieces(layout, quest.leader, quest.largest):
            (tree, resume), level = self.start(terms, sizes, quest.records), 0
            while level >= 0 and not quest.hopeless:
                level = resume(level)
                if quest.records.news[0]:
                    quest.review()
                self._paused = (tree, level, quest.records) if len(terms) == len(layout.terms) else None
                if level >= 0 or not self._paused:
                    yield

    def gap(self) -> float:
        """How far the bounds of the open nodes lie below their bars, at most, as a share of those."""
        if not self._paused:
            return 1.0
        tree, level, records = self._paused
        shares = (
            node["bound"] / max(records.bar[node["low"] : node["high"] + 1].max(initial=0), 1e-300)
            for node in tree.nodes[: level + 1]
            if node["low"] <= node["high"]
        )
        return float(np.clip(1 - min(shares, default=1.0), 0, 1))

    @abstractmethod
    def start(self, terms: Ints, sizes: range, records: Records) -> tuple[Tree, Resume]:
        """A search of the models of these sizes within these terms."""

    @abstractmethod
    def fits(self, terms: Bools, size: Ints, deviance: Floats) -> tuple[Coefficients, Floats]:
        """The coefficients of models that the search found, and their deviances."""

    @abstractmethod
    def moments(self, columns: Ints) -> Moments:
        """Of the least-squares problem's response and then these columns."""

    def _products(self, columns: Ints) -> tuple[Moments, Floats, Floats]:
        """Those moments, their cross-products, and the pivot at which each column is aliased."""
        model, moments = self.design.model, self.moments(columns)
        cross = moments.products(model.layout.intercept)
        # A column was rounded in its original units, where its mean may dwarf its spread.
        means = np.abs(moments.mean[1:]) + np.abs(model.centre[columns] / model.unit[columns])
        least = np.maximum(
            LEAST_PIVOT * cross.diagonal()[1:], moments.weight * (CONSTANT_SPREAD * means) ** 2
        )
        return moments, cross, np.append(0.0, least + 1e-150)

    def root(self, terms: Ints, sizes: range) -> tuple[Tree, Floats, Basis, Ints, Moments]:
        layout = self.design.layout
        present, needs = rules(layout, terms)
        terms, columns = np.flatnonzero(present), layout.columns_of(present)
        moments, cross, least = self._products(columns)
        basis = basis_for(cross, least, layout.widths[terms], needs)
        root = basis.of(basis.of(cross).T)
        tree = tree_for(root, basis.starts, needs, terms, layout.kept[terms], sizes)
        return tree, root, basis, columns, moments


class LeastSquaresSearch(Search):
    def __init__(self, design: Design) -> None:
        self.design = design
        self.rounding = SQUARES_ROUNDING * float(self._products(np.arange(0))[1][0, 0])

    def moments(self, columns: Ints) -> Moments:
        design = self.design
        if isinstance(design, Rows) and design.p > len(design.y):
            return moments_of(design.y - design.offset, design.dense(columns), design.weights)
        whole, order = design.moments, np.append(design.p, columns)
        return Moments(whole.weight, whole.mean[order], whole.cross.take(order, 0).take(order, 1))

    def start(self, terms: Ints, sizes: range, records: Records) -> tuple[Tree, Resume]:
        design = self.design
        tree, root, basis, _, _ = self.root(terms, sizes)
        most_rank = (len(design.y) if isinstance(design, Rows) else int(design.n)) - design.layout.intercept
        side, count = len(root), max(2, min(len(tree.nodes), SLOT_CELLS // root.size))
        slots = slots_for(root, basis.least, tree.starts, count)
        scratch = Scratch(
            np.empty((2, side + 1, side)), np.empty(side, np.int64), np.empty((2, len(tree.names)))
        )
        return tree, lambda level: search(tree, records, slots, scratch, most_rank, level, BUDGET)

    def fits(self, terms: Bools, size: Ints, deviance: Floats) -> tuple[Coefficients, Floats]:
        layout = self.design.layout
        columns = layout.columns_of(np.logical_or.reduce(terms))
        moments, cross, least = self._products(columns)
        slopes, factor = np.zeros((len(terms), len(cross))), np.empty((len(cross) + 1, len(cross)))
        for model, used in zip(slopes, terms[:, layout.term_of[columns]], strict=True):
            chosen = used.nonzero()[0] + 1
            if count := len(chosen):
                factorise(cross, chosen, least, factor)
                model[chosen] = blas.dtrsv(factor[:count, :count].T, factor[count, :count])
        intercepts = (moments.mean[0] - slopes @ moments.mean) * layout.intercept
        coefficients = Coefficients(intercepts, columns, slopes[:, 1:])
        inexact = (deviance < FEW_DIGITS * (cross[0, 0] + slopes**2 @ cross.diagonal())).any()
        return coefficients, self.design.deviances(coefficients) if inexact else deviance


def moments_of(response: Floats, x: Floats, weights: Floats) -> Moments:
    return Moments.of(np.vstack([response, x.T]).T, weights)
