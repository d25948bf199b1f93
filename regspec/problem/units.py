"""A split keeps some groups of rows whole: clusters, groups, and small strata such as matched pairs."""

from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.problem.blocks import coarsest
from regspec.problem.rows import Rows

# A stratum is small if it has at most this many observations, and at most a tenth of the sample,
MOST_IN_SMALL_STRATUM = 20
# or if it has at most this many in any case.
ALWAYS_SMALL = 5
# Groups count as nested though a few rows stray, as when a patient moves to another site.
NESTED_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Units:
    codes: Ints  # each row's unit, numbered from 0 without gaps
    noun: str  # what a message calls one
    in_whole_stratum: Bools | None = None  # the rows whose stratum is never split, if there are any

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def grouped(self) -> bool:
        return self.noun != "row"

    def take(self, rows: Ints) -> "Units":
        codes = np.unique(self.codes[rows], return_inverse=True)[1]
        whole = None if self.in_whole_stratum is None else self.in_whole_stratum[rows]
        return replace(self, codes=codes, in_whole_stratum=whole)


def is_nested(inner: Ints, outer: Ints) -> bool:
    """Say whether nearly every row is in an inner group that lies wholly within one outer group."""
    torn = np.bincount(inner, strays(inner, outer)) > 0
    return bool(np.mean(~torn[inner]) >= NESTED_SHARE)


def strays(inner: Ints, outer: Ints) -> Bools:
    """Mark at least one row of each inner group that has rows in several outer groups."""
    home = np.zeros(inner.max() + 1, int)
    home[inner] = outer
    return home[inner] != outer


def units_of(design: Rows) -> Units:
    """Return the units of the design's sampling, joined wherever two share a small stratum.

    With random effects and no clusters, the units are the groups of the coarsest factor.
    Rows are compared only within a stratum, so half of a matched pair can be neither fitted nor scored.
    """
    sampling = design.sampling
    codes = sampling.units(len(design.y))
    noun = "cluster" if sampling.clustered else "row"
    if design.blocks and not sampling.clustered:
        codes = np.unique(coarsest(design.blocks).codes, return_inverse=True)[1]
        noun = "group"
    small = _in_small_stratum(design)
    if small is None:
        return Units(codes, noun)

    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Units and strata are the nodes of a graph, and each row of a small stratum links the two that it is in.
    assert design.follow_up is not None
    strata = codes.max() + 1 + design.follow_up.stratum[small]
    links = coo_array((np.ones(len(strata)), (codes[small], strata)), shape=(strata.max() + 1,) * 2)
    _, component = connected_components(links, directed=False)
    return Units(np.unique(component[codes], return_inverse=True)[1], "matched set", small)


def _in_small_stratum(design: Rows) -> Bools | None:
    """Return the rows of the small strata, if those hold most of the observations."""
    if design.model.response is not None and design.response.strata_are_units:
        return np.ones(len(design.y), bool)
    if design.follow_up is None or np.ptp(design.follow_up.stratum) == 0:
        return None
    stratum = design.follow_up.stratum
    most = np.clip(design.n / 10, ALWAYS_SMALL, MOST_IN_SMALL_STRATUM)
    small = np.bincount(stratum, design.counts)[stratum] <= most
    return small if design.counts @ small > design.n / 2 else None
