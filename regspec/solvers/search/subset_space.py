"""The terms that one best-subset tree ranges over, on columns that suit its bounds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.layout import Layout
from regspec.solvers.kernels.subset_algebra import factorise
from regspec.solvers.kernels.subset_tree import FREE, IN, NODE, OUT, Tree
from regspec.solvers.linalg.r_factor import inverse
from regspec.solvers.search.hierarchy import needs_of

# A tree holds several square matrices over its columns, 32 MB each at this many.
MOST_COLUMNS = 2000
# More are searched in pieces of this many, whose matrices stay in the cache.
PIECE_COLUMNS = 600
# Columns whose correlation is within this of ±1 are the same but for rounding.
SAME = 1e-14


def pieces(layout: Layout, promising: Callable[[], Bools], most_terms: int) -> Iterator[Ints]:
    """Sets of terms, of bounded width, such that every model of up to `most_terms` free terms lies in one."""
    if len(layout.columns) <= MOST_COLUMNS:
        yield np.arange(len(layout.terms))
        return
    free = np.flatnonzero(~layout.kept)
    free = free[np.argsort(~promising()[free], kind="stable")]
    block_of = (np.cumsum(layout.widths[free]) - 1) // max(1, PIECE_COLUMNS // max(most_terms, 1))
    blocks = np.split(free, np.flatnonzero(np.diff(block_of)) + 1)
    for chosen in combinations(blocks, min(most_terms, len(blocks))):
        yield np.sort(np.concatenate([np.flatnonzero(layout.kept), *chosen]))


@dataclass(frozen=True, eq=False)
class Basis:
    """New columns with which every model spans what it did, where column 0 stays the response.

    A term's are orthonormal, and orthogonal to its margins. Those that this leaves empty are gone.
    """

    starts: Ints
    least: Floats
    sources: Ints
    scales: Floats
    mixtures: list[tuple[int, Ints, Floats]]  # first new column, old columns, their weights

    def of(self, rows: Floats) -> Floats:
        """From a row for each old column, a row for each new one."""
        new = rows[self.sources]
        new *= self.scales[:, None]
        for start, sources, weights in self.mixtures:
            new[start : start + len(weights)] = weights @ rows[sources]
        return new


def rules(layout: Layout, terms: Ints) -> tuple[Bools, Ints]:
    """Those of the terms whose margins are among them, and their hierarchy as `Tree.needs`."""
    needs, present = needs_of(layout), np.zeros(len(layout.terms), bool)
    present[terms] = True
    present[needs[~present[needs[:, 1]], 0]] = False
    return present, np.searchsorted(np.flatnonzero(present), needs[present[needs[:, 0]]])


def basis_for(cross: Floats, least: Floats, widths: Ints, needs: Ints) -> Basis:
    """`cross` and `least` are over the response and the terms' columns."""
    starts, squares = np.cumsum(np.append(1, widths)), cross.diagonal()
    kept = np.append(True, squares[1:] > least[1:])
    mixed = []
    for term in np.flatnonzero((widths > 1) | (np.bincount(needs[:, 0], minlength=len(widths)) > 0)):
        family = [*needs[needs[:, 0] == term, 1], term]
        columns = np.concatenate([np.arange(starts[member], starts[member + 1]) for member in family])
        count, factor = len(columns), np.zeros((len(columns) + 2, len(columns) + 1))
        factorise(cross, columns, least, factor)
        independent = factor[-1, :count] > 0
        own = kept[starts[term] : starts[term + 1]] = independent[-widths[term] :]
        weights = inverse(factor[:count, :count][independent][:, independent].T).T
        mixed.append((term, columns[independent], weights[len(weights) - own.sum() :]))
    sources = np.flatnonzero(kept)
    scales = np.append(1.0, squares[sources[1:]] ** -0.5)
    starts, new_least = np.searchsorted(sources, starts), least[sources] * scales**2
    mixtures = []
    for term, columns, weights in mixed:
        mixtures.append((int(starts[term]), columns, weights))
        new_least[starts[term] : starts[term + 1]] = weights**2 @ least[columns]
    return Basis(starts, new_least, sources, scales, mixtures)


def tree_for(cross: Floats, starts: Ints, needs: Ints, terms: Ints, kept: Bools, sizes: range) -> Tree:
    """The root of a search of these sizes. `cross` is on the columns of a `Basis`."""
    status = np.empty((len(terms) + 1, len(terms)), np.int8)
    status[0] = np.where(kept, IN, FREE)
    # A copy of an earlier column loses every tie, and would double the search.
    lone = np.diff(starts) == 1
    lone[needs.ravel()] = False
    columns, eligible = starts[:-1][lone], np.zeros(len(cross), bool)
    eligible[columns] = True
    lone[lone] = ((np.abs(cross) >= 1 - SAME) & eligible).argmax(axis=1)[columns] < columns
    status[0, lone & ~kept] = OUT
    nodes = np.zeros(len(terms) + 1, NODE)
    nodes["low"][0], nodes["high"][0] = sizes.start, sizes.stop - 1
    return Tree(starts, needs, terms, status, nodes, np.empty(2 * len(cross)))
