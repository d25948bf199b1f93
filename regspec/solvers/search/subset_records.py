"""What a best-subset search is after: the best model of each size, or the best few of any size."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.solvers.kernels.subset_tree import SLACK, Records, set_bars
from regspec.solvers.path import TIE, Path
from regspec.solvers.search.ranking import Ranking

# A deviance within this many rounding errors of 0 is that of a perfect fit.
PERFECT = 10
# A kernel hands over at least this many listed models at a time.
LEAST_BATCH = 32


class Quest(ABC):
    """Kernels write in `records`. `review` reads what is new there, and lowers the bars."""

    def __init__(self, ranking: Ranking, largest: int, terms: int, rounding: float, batch: int) -> None:
        self.ranking, self.largest = ranking, largest
        self.smallest = 0  # the least size that is still to be searched
        rows, floor = batch or largest + 1, max(ranking.floor, PERFECT * rounding, 1e-300)
        bar, cap = np.full((2, largest + 1), np.inf)
        models = np.full(rows, np.inf), np.zeros((rows, terms), bool), np.arange(rows)
        self.records = Records(*models, bar, cap, np.zeros(1, int), batch, floor, TIE, rounding)

    @abstractmethod
    def review(self) -> None: ...

    @abstractmethod
    def models(self) -> tuple[Bools, Ints, Floats]:
        """The terms, size and deviance of each that is held."""

    @property
    def hopeless(self) -> bool:
        """Whether searching on would be of no use."""
        return False

    def leader(self) -> Bools:
        """The terms of the best model so far."""
        terms, size, deviance = self.models()
        return terms[self.ranking(deviance, size).argmin()] if len(size) else self.records.terms[0]


class BestBySize(Quest):
    """Unless it is for every size, the sizes that cannot win under the ranking are skipped."""

    def __init__(self, ranking: Ranking, largest: int, terms: int, rounding: float, every_size: bool) -> None:
        super().__init__(ranking, largest, terms, rounding, 0)
        self.every_size = every_size

    def enter(self, walked: Path) -> None:
        """Record those of a walk's models that beat the best of their size."""
        assert walked.terms is not None
        records = self.records
        for terms, size, deviance in zip(walked.terms, walked.size, walked.deviance, strict=True):
            if deviance < records.deviance[size]:
                records.deviance[size], records.terms[size] = max(deviance, records.floor), terms
        # A walk starts from the model with no free term, which is the only one of its size.
        self.smallest = int(self.models()[1][0]) + 1
        self.review()

    def review(self) -> None:
        records = self.records
        records.news[0] = 0
        if not self.every_size:
            _, size, deviance = self.models()
            records.cap[:] = self.ranking.deviances_at(self.ranking(deviance, size).min(), self.largest)
        set_bars.py_func(records)  # type: ignore[attr-defined]  # too little work to be worth compiling twice

    def models(self) -> tuple[Bools, Ints, Floats]:
        size = np.flatnonzero(self.records.deviance < np.inf)
        return self.records.terms[size], size, self.records.deviance[size]

    def proven(self) -> Bools:
        """A finished search has seen every model below its size's bar."""
        terms, size, deviance = self.models()
        trivial = (size == size[0]) | terms.all(axis=1) | (deviance <= self.records.floor)
        return self.every_size | (deviance <= self.records.bar[size]) | trivial


class BestFew(Quest):
    """The `count` best models within `within` of the best of `known`, which has been searched for already.

    With `all_within`, to find `count` of them is to know that there are too many.
    """

    def __init__(
        self,
        known: BestBySize,
        count: int,
        within: float,
        all_within: bool,
        redundant: Callable[[Bools, Ints], Bools],
    ) -> None:
        self._terms, self._size, self._deviance = terms, size, deviance = known.models()
        ranking, batch = known.ranking, max(LEAST_BATCH, count // 2)
        super().__init__(ranking, known.largest, terms.shape[1], known.records.rounding, batch)
        self.count, self.all_within, self.redundant = count, all_within, redundant
        self.smallest, self.worst = int(size[0]) + 1, ranking(deviance, size).min() + within
        self.review()

    @property
    def hopeless(self) -> bool:
        return self.all_within and len(self._size) == self.count

    def models(self) -> tuple[Bools, Ints, Floats]:
        return self._terms, self._size, self._deviance

    def review(self) -> None:
        records = self.records
        new, records.news[0] = np.arange(records.news[0]), 0
        new = new[~self.redundant(records.terms[new], records.size[new])]
        terms = np.concatenate([self._terms, records.terms[new]])
        size = np.concatenate([self._size, records.size[new]])
        deviance = np.concatenate([self._deviance, records.deviance[new]])
        # A search may meet a model twice. Sorting the complements puts earlier terms first, which win a tie.
        packed = np.packbits(~terms, axis=1)
        distinct = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True)[1]
        scores = self.ranking(deviance[distinct], size[distinct])
        order = np.lexsort((size[distinct], scores))[
            : min(self.count, np.count_nonzero(scores <= self.worst))
        ]
        best = distinct[order]
        self._terms, self._size, self._deviance = terms[best], size[best], deviance[best]
        if len(best) == self.count:
            self.worst = scores[order[-1]]
        bar = self.ranking.deviances_at(self.worst, self.largest) * (1 + SLACK) + records.rounding
        records.bar[:] = np.where(bar >= records.floor, bar, -np.inf)
