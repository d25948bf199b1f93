"""These jobs time Huber's and quantile regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.samples import Sample
from benchmarks.tasks import Answer, Task, shortfall


@dataclass(frozen=True)
class HuberFit(Task):
    """The answer is the scale."""

    largest_gap = 1e-3  # rlm iterates to 1e-4

    def clauses(self, sample: Sample) -> str:
        return "family=huber"

    def finish(self, fit: Any) -> None:
        fit.table()

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.chosen["scale"]}


@dataclass(frozen=True)
class QuantileFit(Task):
    """The answer is the summed pinball loss. Only regspec's time includes the errors."""

    tau: float

    def clauses(self, sample: Sample) -> str:
        return f"family=quantile({self.tau})"

    def finish(self, fit: Any) -> None:
        fit.table()

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.chosen["deviance"] / 2}


@dataclass(frozen=True)
class QuantileLasso(Task):
    """Each side has its own smoothing and grid. The answer is the least loss in 10-fold cross-validation."""

    tau: float

    largest_gap = 0.03  # the two sides draw different folds

    def clauses(self, sample: Sample) -> str:
        return f"family=quantile({self.tau}) | penalty=lasso"

    def answer(self, fit: Any, sample: Sample) -> Answer:
        return {"values": fit.chosen["score"]}

    def gap(self, ours: Answer, theirs: Answer) -> float:
        return shortfall(ours["values"], np.min(theirs["values"]))
