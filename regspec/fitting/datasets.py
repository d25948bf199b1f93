"""The training data of one model, as the rest of a run sees it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import pandas as pd

from regspec.data.table import Table
from regspec.design.blueprint import Blueprint
from regspec.design.preparing import Prepared, prepare
from regspec.fitting.estimation import Estimate, Selector, estimate
from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.problem.design import Design
from regspec.problem.sample import Sample
from regspec.runtime.caching import cached_property
from regspec.runtime.workers import Shared
from regspec.tuning.folds import TUNING, held_out


@dataclass(frozen=True, eq=False)
class Dataset(ABC):
    blueprint: Blueprint
    design: Design
    notes: list[str]
    source: str  # the name of the file, if there is one
    rows_read: int
    rows_used: int

    @abstractmethod
    def estimate(self, spec: Spec, selector: Selector) -> Estimate: ...

    @abstractmethod
    def check_splits(self, scheme: Choice) -> None:
        """Raises what making the scheme's splits would raise."""

    @abstractmethod
    def checksum(self) -> str: ...

    @property
    @abstractmethod
    def sample(self) -> Shared[Sample]:
        """The rows themselves. Data in parts has an error here, and at `index`."""

    @property
    @abstractmethod
    def index(self) -> pd.Index: ...


@dataclass(frozen=True, eq=False)
class InMemory(Dataset):
    table: Table
    prepared: Shared[Prepared]

    @staticmethod
    def of(spec: Spec, shared: Shared[Table]) -> "InMemory":
        table, prepared = shared.value, shared.derived(partial(prepare, spec))
        blueprint, sample, notes = prepared.value.blueprint, prepared.value.sample, prepared.value.notes
        return InMemory(
            blueprint, sample.design, notes, table.source, table.n_rows, len(sample.rows), table, prepared
        )

    def estimate(self, spec: Spec, selector: Selector) -> Estimate:
        return estimate(self.sample.value, spec, selector)

    def check_splits(self, scheme: Choice) -> None:
        held_out(self.sample.value.unrolled(), scheme, 0, TUNING)

    def checksum(self) -> str:
        return self.table.checksum()

    @cached_property
    def sample(self) -> Shared[Sample]:
        return self.prepared.derived(attrgetter("sample"))

    @property
    def index(self) -> pd.Index:
        return self.table.index
