"""A best-subset search is after the best model of each size, or the best few of any size.

A search knows nothing of criteria. It is given a cutoff on the deviance for each size, and it writes the
models that meet their cutoffs in `Records`. A goal owns those records, reads them, and lowers the cutoffs as
better models turn up. A model's size is the rank of its columns.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.solvers.kernels.subset_tree import CUTOFF_SLACK, Records, set_cutoffs
from regspec.solvers.path import TIE, Path
from regspec.solvers.search.ranking import Ranking

# A deviance within this many rounding errors of 0 is that of a perfect fit.
PERFECT_FIT_ERRORS = 10
# A listing has room for at least this many models between one reading and the next.
LEAST_LISTING_ROWS = 32


class Models(NamedTuple):
    """These are some models that a search has found, without their coefficients."""

    terms: Bools  # models by terms
    size: Ints
    deviance: Floats

    def take(self, rows: Ints | Bools) -> "Models":
        return Models(self.terms[rows], self.size[rows], self.deviance[rows])


class Goal(ABC):
    """A goal says which models are wanted, and keeps the best of them so far."""

    def __init__(
        self, ranking: Ranking, largest: int, terms: int, rounding: float, listing_rows: int
    ) -> None:
        """`rounding` is the search's error in a deviance. `listing_rows` is 0 to keep one model a size."""
        self.ranking = ranking
        self.smallest = 0  # the sizes from `smallest` to `largest` are to be searched
        self.largest = largest
        rows = listing_rows if listing_rows else largest + 1
        self.records = Records(
            deviance=np.full(rows, np.inf),
            terms=np.zeros((rows, terms), bool),
            size=np.arange(rows),
            cutoffs=np.full(largest + 1, np.inf),
            winning_deviance=np.full(largest + 1, np.inf),
            unread=np.zeros(1, int),
            listing_rows=listing_rows,
            perfect_deviance=max(ranking.floor, PERFECT_FIT_ERRORS * rounding, 1e-300),
            relative_tie=TIE,
            rounding=rounding,
        )

    @abstractmethod
    def read_records(self) -> None:
        """Take in the models that are new in the records, and lower the cutoffs."""

    @abstractmethod
    def models(self) -> Models:
        """Return the models that meet the goal so far."""

    def has_failed(self) -> bool:
        """Return whether searching on would be of no use."""
        return False

    def best_terms(self) -> Bools:
        """Return the terms of the best model so far."""
        models = self.models()
        return models.terms[self.ranking(models.deviance, models.size).argmin()]


class BestBySize(Goal):
    """The goal is the model with the lowest deviance, for each size.

    Unless `every_size` is set, a size is searched only for models that could win under the ranking.
    """

    def __init__(
        self, ranking: Ranking, largest: int, rounding: float, every_size: bool, forward: Path
    ) -> None:
        """The search sets out to beat the models of a forward walk."""
        assert forward.terms is not None
        super().__init__(ranking, largest, forward.terms.shape[1], rounding, listing_rows=0)
        self.every_size = every_size
        # A forward walk starts from the model with no free term, which is the only one of its size.
        self.smallest = int(forward.size[0]) + 1
        self.include(forward)

    def include(self, path: Path) -> None:
        """Record those of a path's models that beat the best of their size."""
        assert path.terms is not None
        records = self.records
        for terms, size, deviance in zip(path.terms, path.size, path.deviance, strict=True):
            if deviance < records.deviance[size]:
                records.deviance[size] = max(deviance, records.perfect_deviance)
                records.terms[size] = terms
        self.read_records()

    def read_records(self) -> None:
        records = self.records
        records.unread[0] = 0
        if not self.every_size:
            models = self.models()
            best_score = self.ranking(models.deviance, models.size).min()
            records.winning_deviance[:] = self.ranking.deviances_at(best_score, self.largest)
        # This runs the kernel's source as Python, since it is too little work to be worth compiling twice.
        set_cutoffs.py_func(records)  # type: ignore[attr-defined]

    def models(self) -> Models:
        size = np.flatnonzero(self.records.deviance < np.inf)
        return Models(self.records.terms[size], size, self.records.deviance[size])

    def proven(self) -> Bools:
        """Return whether each model is the best of its size, given that the search has finished."""
        terms, size, deviance = self.models()
        if self.every_size:
            return np.ones(len(size), bool)
        # The search has seen every model that meets its size's cutoff.
        meets_cutoff = deviance <= self.records.cutoffs[size]
        has_no_rival = (size == size[0]) | terms.all(axis=1)
        return meets_cutoff | has_no_rival | (deviance <= self.records.perfect_deviance)


class BestFew(Goal):
    """The goal is the best few models of any size under the ranking, best first."""

    def __init__(
        self,
        by_size: BestBySize,
        count: int,
        within: float,
        fails_when_full: bool,
        is_redundant: Callable[[Bools, Ints], Bools],
    ) -> None:
        """The goal is the `count` best models whose scores are `within` so much of the best of `by_size`.

        With `fails_when_full`, to find that many is to know that there are too many. `is_redundant` takes the
        terms and sizes of models, and says which of them are not to be listed.
        """
        self._models = by_size.models()
        terms, size, deviance = self._models
        listing_rows = max(LEAST_LISTING_ROWS, count // 2)
        super().__init__(
            by_size.ranking, by_size.largest, terms.shape[1], by_size.records.rounding, listing_rows
        )
        self.smallest = by_size.smallest
        self.count = count
        self.fails_when_full = fails_when_full
        self.is_redundant = is_redundant
        self.worst_score = self.ranking(deviance, size).min() + within
        self.read_records()

    def has_failed(self) -> bool:
        return self.fails_when_full and len(self._models.size) == self.count

    def models(self) -> Models:
        return self._models

    def read_records(self) -> None:
        records = self.records
        new = Models(records.terms, records.size, records.deviance).take(np.arange(records.unread[0]))
        new = new.take(~self.is_redundant(new.terms, new.size))
        records.unread[0] = 0
        known = _distinct(Models(*(np.concatenate(pair) for pair in zip(self._models, new, strict=True))))

        scores = self.ranking(known.deviance, known.size)
        listed = min(self.count, int(np.count_nonzero(scores <= self.worst_score)))
        order = np.lexsort((known.size, scores))[:listed]
        self._models = known.take(order)
        if listed == self.count:
            self.worst_score = scores[order[-1]]

        cutoffs = self.ranking.deviances_at(self.worst_score, self.largest)
        cutoffs = cutoffs * (1 + CUTOFF_SLACK) + records.rounding
        records.cutoffs[:] = np.where(cutoffs >= records.perfect_deviance, cutoffs, -np.inf)


def _distinct(models: Models) -> Models:
    """Return each model once, since a search may meet one twice. Those with earlier terms come first."""
    packed = np.packbits(~models.terms, axis=1)
    as_strings = packed.view(f"V{packed.shape[1]}")
    return models.take(np.unique(as_strings, return_index=True)[1])
