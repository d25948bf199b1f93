"""A design together with what resampling must respect: clusters, fold labels and hold-out marks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.rows import Rows

# Counted rows are written out one by one up to this many cells, or 20 rows for each.
UNROLLED_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Grouping:
    codes: Ints
    labels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Sample:
    design: Rows
    rows: Ints  # each row's position in the data
    groupings: Mapping[str, Grouping]
    cluster: str | None  # the grouping whose rows stay together
    divisible: bool = (
        True  # whether a counted row stands for separate observations, rather than copies of one
    )

    @property
    def clusters(self) -> Ints | None:
        """Each row's cluster, numbered from 0 without gaps."""
        return self.design.sampling.clusters

    def take(self, rows: Ints, counts: Floats | None = None) -> "Sample":
        """With new `counts`, each row's copies stay together in any split."""
        design = self.design.take(rows)
        groupings = {
            name: Grouping(found.codes[rows], found.labels) for name, found in self.groupings.items()
        }
        design = design if counts is None else replace(design, counts=counts)
        return Sample(design, self.rows[rows], groupings, self.cluster, self.divisible and counts is None)

    def relearnt(self) -> "Sample":
        """As a training set, whose design owes nothing to other rows."""
        return (
            self if self.design.relearn is None else replace(self, design=self.design.learnt()(self.design))
        )

    def without(self, rows: Ints) -> "Sample":
        """The training set for these rows."""
        return self.take(self.design.training_rows(rows)).relearnt()

    def unrolled(self) -> "Sample":
        """With a counted row written out, so that its observations can fall in different folds.

        A very large count becomes several rows of nearly equal counts.
        """
        counts = self.design.counts
        if self.cluster or not self.divisible or (counts == 1).all():
            return self
        room = max(UNROLLED_CELLS // (self.design.p + 1), 20 * len(counts))
        copies = (counts if counts.sum() <= room else np.minimum(counts, room // len(counts))).astype(int)
        rows = np.repeat(np.arange(len(counts)), copies)
        turn = np.arange(len(rows)) - (np.cumsum(copies) - copies)[rows]
        return self.take(rows, counts[rows] // copies[rows] + (turn < counts[rows] % copies[rows]))
