"""A sample is a design with what resampling needs besides: its rows' places, and their labels of folds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.rows import Rows
from regspec.problem.units import Units, units_of
from regspec.runtime.caching import cached_property

# Counted rows are written out one by one up to this many cells, or this many copies of each if that is more.
WRITTEN_CELLS = 2**22
LEAST_COPIES = 20


@dataclass(frozen=True, eq=False)
class Grouping:
    """A grouping is a column of labels that splits must follow or respect."""

    codes: Ints
    labels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Sample:
    design: Rows
    rows: Ints  # each row's position in the data
    groupings: Mapping[str, Grouping]
    cluster: str | None  # the name of the grouping that holds the clusters
    # The units to keep whole, if they are not the design's own. In a bootstrap resample each row is in the
    # unit that it is a copy of, and in a comparison all the models have the same units.
    drawn_from: Units | None = None

    @property
    def clusters(self) -> Ints | None:
        """Return each row's cluster, numbered from 0 without gaps."""
        return self.design.sampling.clusters

    @cached_property
    def units(self) -> Units:
        """Return the groups of rows that a split keeps whole."""
        return self.drawn_from or units_of(self.design)

    def take(self, rows: Ints) -> "Sample":
        groupings = {
            name: Grouping(found.codes[rows], found.labels) for name, found in self.groupings.items()
        }
        return replace(
            self,
            design=self.design.take(rows),
            rows=self.rows[rows],
            groupings=groupings,
            drawn_from=self.drawn_from and self.drawn_from.take(rows),
        )

    def with_design(self, design: Rows) -> "Sample":
        """Return the same rows in another form."""
        return self if design is self.design else replace(self, design=design)

    def stacked(self) -> "Sample":
        """Return the stack of its design's imputations, in which splits keep a row's copies together."""
        imputations = self.design.imputations
        if imputations is None:
            return self
        origin = imputations.stacked_origin
        return replace(self.take(origin), design=imputations.stacked, drawn_from=self.units.take(origin))

    def unrolled(self) -> "Sample":
        """Return the sample with its counted rows written out, so that a fold can take part of one."""
        counts = self.design.counts
        if self.drawn_from or (counts == 1).all() or self.units.grouped:
            return self
        rows, counts = written_out(counts, self.design.p, np.ones(len(counts), bool))
        copies = self.take(rows)
        return copies.with_design(replace(copies.design, counts=counts))


def written_out(counts: Floats, width: int, wanted: Bools) -> tuple[Ints, Floats]:
    """Repeat each wanted row once for each of its observations, and return the rows and their new counts.

    Where that would take too much memory, a large count becomes several rows of nearly equal counts.
    """
    copies = np.where(wanted, counts, 1).astype(int)
    room = max(WRITTEN_CELLS // (width + 1), LEAST_COPIES * len(counts))
    if copies.sum() > room:
        copies = np.minimum(copies, room // wanted.sum())
    rows = np.repeat(np.arange(len(counts)), copies)
    copy_number = np.arange(len(rows)) - (np.cumsum(copies) - copies)[rows]
    each, remainder = np.divmod(counts[rows], copies[rows])
    return rows, np.where(copy_number < remainder, each + 1, each)
