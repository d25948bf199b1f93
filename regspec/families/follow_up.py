"""This says when each row was followed, and which rows it is compared with."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from regspec.arrays import Floats, Ints


def time_tolerance(times: Floats) -> float:
    """Return how far a time may be from one of these and still be the same, as 5/12 is after rounding."""
    return 1e-9 * float(times.max(initial=0))


@dataclass(frozen=True, eq=False)
class FollowUp:
    """A row is at risk after its start, up to and including its stop.

    Every field has an entry for each row, so a subclass may add one, such as the cause of an event.
    """

    start: Floats  # −∞ for a row that was followed from the outset
    stop: Floats
    stratum: Ints  # numbered from 0; rows are compared only within a stratum

    @staticmethod
    def until(stop: Floats) -> "FollowUp":
        """Return the follow-up of rows that all began at the outset, in one stratum."""
        return FollowUp(np.full(len(stop), -np.inf), stop, np.zeros(len(stop), np.int64))

    def __getitem__(self, rows: Ints | slice) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def joined(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        both = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in names}
        return replace(self, **both)

    def unstratified(self) -> Self:
        return replace(self, stratum=np.zeros_like(self.stratum))
