"""This sums over rows that are each at risk for a span of times, and never subtracts.

Taking late entrants off a running sum would cancel digits. So each span is cut at its *pivot*, the time in it
whose number has the most factors of 2, as in a centred interval tree. The rows of one pivot all reach it, so
their sum only grows on the way there from either side. Each way there is a *run* of *slots*, one for each
time. A row is added to one slot on each side, and a running sum along the run carries it to the pivot.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Ints


class Spans(NamedTuple):
    """Slot 0 is for an empty side. It stands for time 0, at which nobody is at risk."""

    first_slots: Ints  # by row: the slot of its first time, in the run that rises to just before its pivot
    last_slots: Ints  # by row: the slot of its last time, in the run that falls to its pivot
    times: Ints  # by slot
    continues: Ints  # by slot: 1, or 0 if it begins a run

    @staticmethod
    def of(first: Ints, last: Ints) -> "Spans":
        """Each row is at risk from its first time to its last, which are numbered from 1, or never."""
        is_empty = last < first
        shift = np.maximum(np.frexp((first - 1) ^ last)[1] - 1, 0)
        pivots = np.where(is_empty, 0, last >> shift << shift)
        before = np.where(is_empty, 0, pivots - first)
        onward = np.where(is_empty, 0, last - pivots + 1)

        # Each pivot has a rising run and then a falling one, as long as its rows need.
        lengths = np.zeros((pivots.max(initial=0) + 1, 2), np.int64)
        np.maximum.at(lengths[:, 0], pivots, before)
        np.maximum.at(lengths[:, 1], pivots, onward)
        lengths[0, 1] = 1
        ends = np.cumsum(lengths).reshape(lengths.shape)

        runs = np.repeat(np.arange(lengths.size), lengths.ravel())
        remaining = ends.ravel()[runs] - np.arange(len(runs))
        run_pivots, falls = np.divmod(runs, 2)
        return Spans(
            first_slots=np.where(before > 0, ends[pivots, 0] - before, 0),
            last_slots=np.where(onward > 0, ends[pivots, 1] - onward, 0),
            times=np.where(falls, run_pivots + remaining - 1, run_pivots - remaining),
            continues=(np.diff(runs, prepend=-1) == 0).astype(np.int64),
        )
