"""A dataset is the training data of one model, as the rest of a run sees it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import pandas as pd

from regspec.assessment.reruns import Outcome
from regspec.assessment.validation import Validation, validate
from regspec.data.table import Table
from regspec.design.blueprint import Blueprint
from regspec.design.panels import with_panel_columns
from regspec.design.preparing import Prepared, prepare
from regspec.fitting.estimation import Estimate, Selector, estimate, outcome_of
from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.problem.design import Design
from regspec.problem.sample import Sample
from regspec.runtime.caching import cached_property
from regspec.runtime.workers import Shared
from regspec.tuning.folds import TUNING, held_out


@dataclass(frozen=True, eq=False)
class Dataset(ABC):
    """These are one model's rows, in memory or in parts, with what was learnt and noted in reading them."""

    blueprint: Blueprint
    design: Design
    notes: list[str]
    source: str  # the name of the file, if there is one
    rows_read: int
    rows_used: int

    @abstractmethod
    def estimate(self, spec: Spec, selector: Selector) -> Estimate:
        """Run a spec's recipe on these rows."""

    @abstractmethod
    def validation(self, spec: Spec, final: Outcome) -> Validation:
        """Rerun a spec's recipe as its validate= asks. `final` is the recipe's model of all the rows."""

    @abstractmethod
    def check_splits(self, scheme: Choice) -> None:
        """Raise what making the scheme's splits would raise."""

    @abstractmethod
    def checksum(self) -> str:
        """Return a digest that tells this data from any other."""

    @property
    @abstractmethod
    def sample(self) -> Shared[Sample]:
        """Return the rows themselves. Data in parts raises an error here, and at `index`."""

    @property
    @abstractmethod
    def index(self) -> pd.Index:
        """Return the labels of all the rows that were read."""


@dataclass(frozen=True, eq=False)
class InMemory(Dataset):
    table: Table
    as_read: Table  # without the columns of lag() and ave()
    prepared: Shared[Prepared]

    @staticmethod
    def of(spec: Spec, shared: Shared[Table]) -> "InMemory":
        as_read = shared.value
        if spec.panel_calls:
            shared = shared.derived(partial(with_panel_columns, spec))
        table = shared.value
        prepared = shared.derived(partial(prepare, spec))
        sample = prepared.value.sample
        return InMemory(
            prepared.value.blueprint,
            sample.design,
            prepared.value.notes,
            source=table.source,
            rows_read=table.n_rows,
            rows_used=len(sample.rows),
            table=table,
            as_read=as_read,
            prepared=prepared,
        )

    def estimate(self, spec: Spec, selector: Selector) -> Estimate:
        return estimate(self.sample.value, spec, selector)

    def validation(self, spec: Spec, final: Outcome) -> Validation:
        sample = self.sample.derived(Sample.unrolled)
        recipe = partial(outcome_of, spec)
        return validate(sample, recipe, final, spec["validate"], spec["seed"], self.design.wide)

    def check_splits(self, scheme: Choice) -> None:
        held_out(self.sample.value.unrolled(), scheme, 0, TUNING)

    def checksum(self) -> str:
        return self.as_read.checksum()

    @cached_property
    def sample(self) -> Shared[Sample]:
        return self.prepared.derived(attrgetter("sample"))

    @property
    def index(self) -> pd.Index:
        return self.table.index
