"""Rows may have been drawn independently, with unequal weights, in clusters, or in order of time."""

from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.caching import cached_property


@dataclass(frozen=True, eq=False)
class Sampling:
    """Errors, criteria and splits must allow for this. Every design has one, and so has each subset of it.

    The default describes independent rows of equal standing. The weights themselves are the design's.
    """

    cluster_codes: Ints | None = None  # by row; rows with the same code belong together
    time: Floats | None = None  # by row; only rows before those held out may train
    weighted: bool = False  # whether the rows have unequal relative weights
    se: str = "auto"  # the errors that were asked for: auto, classical, robust or HC1
    nested_factors: tuple[str, ...] = ()  # those of the model that have their own levels in each cluster
    # In a stack of imputations: the row that each is a copy of, and how often each matched set is there.
    copy_of: Ints | None = None
    copies_of_sets: int = 1

    @property
    def clustered(self) -> bool:
        return self.cluster_codes is not None

    @property
    def ordered(self) -> bool:
        return self.time is not None

    @property
    def independent(self) -> bool:
        return not (self.clustered or self.ordered)

    @cached_property
    def clusters(self) -> Ints | None:
        """Return each row's cluster, numbered from 0 without gaps."""
        if self.cluster_codes is None:
            return None
        present = np.bincount(self.cluster_codes) > 0
        return self.cluster_codes if present.all() else (np.cumsum(present) - 1)[self.cluster_codes]

    @cached_property
    def periods(self) -> Ints | None:
        """Return the rank of each row's time among the distinct times, from 0."""
        return None if self.time is None else _numbered(self.time)

    @cached_property
    def spans(self) -> Ints | None:
        """Each row's span of successive times, numbered from 0. Errors take the spans as independent.

        There are about √T/2 + 2 for T times, so that both their number and their length grow with T.
        """
        if self.periods is None:
            return None
        times = int(self.periods.max()) + 1
        count = min(int(np.sqrt(times) / 2 + 2.5), times)
        return self.periods * count // times

    @property
    def cluster_count(self) -> int | None:
        return None if self.clusters is None else int(self.clusters.max()) + 1

    def units(self, rows: int) -> Ints:
        """Return each row's unit, which a random split keeps whole: its cluster, or else the row itself."""
        if self.clusters is not None:
            return self.clusters
        return np.arange(rows) if self.copy_of is None else _numbered(self.copy_of)

    def take(self, rows: Ints) -> "Sampling":
        """Return the sampling of some of the rows."""
        if self.independent and self.copy_of is None:
            return self
        codes = None if self.cluster_codes is None else self.cluster_codes[rows]
        time = None if self.time is None else self.time[rows]
        copy_of = None if self.copy_of is None else self.copy_of[rows]
        return replace(self, cluster_codes=codes, time=time, copy_of=copy_of)


def _numbered(values: Floats | Ints) -> Ints:
    return np.unique(values, return_inverse=True)[1]
