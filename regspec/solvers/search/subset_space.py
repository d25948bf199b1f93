"""This sets up a best-subset tree: which terms it ranges over, and on what columns.

A tree works on cross-products, with the response at position 0 and the columns after it. It first changes to
columns that suit its bounds, in a way that leaves the span of every model as it was. Data with too many
columns for one tree is covered by several, each over some of the terms.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.layout import Layout
from regspec.solvers.kernels.subset_algebra import factorise
from regspec.solvers.kernels.subset_tree import FREE, IN, NODE, OUT, Tree
from regspec.solvers.linalg.r_factor import inverse
from regspec.solvers.search.hierarchy import hierarchy_rules

# A tree holds several square matrices over its columns, which take 32 MB each at this many.
MOST_TREE_COLUMNS = 2000
# More columns are covered by trees of about this many, whose matrices stay in the cache.
COLUMNS_PER_TREE = 600
# Columns whose correlation is within this of ±1 are the same but for rounding.
SAME_COLUMN = 1e-14


def covering_sets(layout: Layout, promising: Bools, most_terms: int) -> Iterator[Ints]:
    """Yield sets of terms, each few enough for a tree, such that any model lies within one of them.

    That holds for models of up to `most_terms` free terms. Sets with the `promising` terms come first.
    """
    if len(layout.columns) <= MOST_TREE_COLUMNS:
        yield np.arange(len(layout.terms))
        return
    # Cut the free terms into blocks. A model of k terms touches at most k of them.
    free = np.flatnonzero(~layout.kept)
    free = free[np.argsort(~promising[free], kind="stable")]
    columns_per_block = max(1, COLUMNS_PER_TREE // max(most_terms, 1))
    block_of = (np.cumsum(layout.widths[free]) - 1) // columns_per_block
    blocks = np.split(free, np.flatnonzero(np.diff(block_of)) + 1)
    for chosen in combinations(blocks, min(most_terms, len(blocks))):
        yield np.sort(np.concatenate([np.flatnonzero(layout.kept), *chosen]))


def usable_terms(layout: Layout, terms: Ints) -> tuple[Bools, Ints]:
    """Return a mask of those of the terms that have all their margins among them, and their hierarchy.

    The hierarchy has a row (interaction, margin) for each rule, and numbers the usable terms from 0.
    """
    rules = hierarchy_rules(layout)
    interactions, margins = rules.T
    usable = np.zeros(len(layout.terms), bool)
    usable[terms] = True
    usable[interactions[~usable[margins]]] = False
    return usable, np.searchsorted(np.flatnonzero(usable), rules[usable[interactions]])


class _Combination(NamedTuple):
    """These new columns are linear combinations of old ones."""

    first: int  # the position of the first new column
    sources: Ints  # the old columns
    weights: Floats  # new columns by old ones


@dataclass(frozen=True, eq=False)
class Basis:
    """This changes to new columns, with which every model that keeps the hierarchy spans what it did.

    Each term's new columns are orthonormal, and orthogonal to its margins. A column of which that leaves
    nothing is dropped. Position 0 is the response, before and after.
    """

    starts: Ints  # term t has the new columns starts[t]:starts[t + 1]
    least_pivots: Floats  # for each new column, the pivot at which it is aliased
    sources: Ints  # for each new column, the old one that it replaces
    scales: Floats  # a term of one column and no margins is just multiplied by this
    combinations: list[_Combination]  # for the other terms

    @staticmethod
    def of(cross: Floats, least_pivots: Floats, widths: Ints, rules: Ints) -> "Basis":
        """Return the basis for terms of these widths, from the old columns' products and least pivots."""
        old_starts = np.cumsum(np.append(1, widths))
        squares = cross.diagonal()
        survives = np.append(True, squares[1:] > least_pivots[1:])

        # The inverse of a Cholesky factor orthonormalises a term's columns, after those of its margins.
        has_margins = np.bincount(rules[:, 0], minlength=len(widths)) > 0
        combined = []
        for term in np.flatnonzero((widths > 1) | has_margins):
            with_margins = [*rules[rules[:, 0] == term, 1], term]
            columns = np.concatenate(
                [np.arange(old_starts[each], old_starts[each + 1]) for each in with_margins]
            )
            count = len(columns)
            factor = np.zeros((count + 2, count + 1))
            factorise(cross, columns, least_pivots, factor)
            independent = factor[count + 1, :count] > 0
            own_independent = independent[-widths[term] :]
            survives[old_starts[term] : old_starts[term + 1]] = own_independent
            weights = inverse(factor[:count, :count][independent][:, independent].T).T
            combined.append((term, columns[independent], weights[len(weights) - own_independent.sum() :]))

        sources = np.flatnonzero(survives)
        starts = np.searchsorted(sources, old_starts)
        scales = np.append(1.0, squares[sources[1:]] ** -0.5)
        new_least_pivots = least_pivots[sources] * scales**2
        combinations = []
        for term, columns, weights in combined:
            combinations.append(_Combination(int(starts[term]), columns, weights))
            new_least_pivots[starts[term] : starts[term + 1]] = weights**2 @ least_pivots[columns]
        return Basis(starts, new_least_pivots, sources, scales, combinations)

    def transform(self, by_old_column: Floats) -> Floats:
        """Return a matrix with a row for each new column, from one with a row for each old column."""
        by_new_column = by_old_column[self.sources]
        by_new_column *= self.scales[:, None]
        for first, sources, weights in self.combinations:
            by_new_column[first : first + len(weights)] = weights @ by_old_column[sources]
        return by_new_column


def new_tree(cross: Floats, starts: Ints, rules: Ints, terms: Ints, kept: Bools, sizes: range) -> Tree:
    """Return a tree at its root, to search these sizes. `cross` and `starts` are for a `Basis`'s columns."""
    levels = len(terms) + 1
    status = np.empty((levels, len(terms)), np.int8)
    status[0] = np.where(kept, IN, FREE)
    # A copy of an earlier column loses every tie, and would double the search.
    status[0, _copies(cross, starts, rules) & ~kept] = OUT
    nodes = np.zeros(levels, NODE)
    nodes["smallest"][0] = sizes.start
    nodes["largest"][0] = sizes.stop - 1
    return Tree(starts, rules, terms, status, nodes, knapsack=np.empty(2 * len(cross)))


def _copies(cross: Floats, starts: Ints, rules: Ints) -> Bools:
    """Return which terms repeat an earlier one, where both are single columns outside any hierarchy."""
    simple = np.diff(starts) == 1
    simple[rules.ravel()] = False
    columns = starts[:-1][simple]
    is_simple_column = np.zeros(len(cross), bool)
    is_simple_column[columns] = True
    # The columns have length 1, so their products are correlations.
    first_equal = ((np.abs(cross) >= 1 - SAME_COLUMN) & is_simple_column).argmax(axis=1)
    copies = np.zeros(len(simple), bool)
    copies[simple] = first_equal[columns] < columns
    return copies
