"""This puts rows beside a model's predictions for them: held out, from training, or from outside."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.assessment.bootstrap import FIRST_DRAWS
from regspec.errors import counted
from regspec.reports import tables, wording
from regspec.reports.plots.canvas import COLOURS
from regspec.responses.response import Response, Risk
from regspec.results.result import Result


@dataclass(frozen=True, eq=False)
class Scored:
    fit: Result
    rows: pd.DataFrame  # see `Response.tabulated`
    caption: str
    metrics: dict[str, float]  # those that validation or evaluation found
    source: str  # Apparent, Validated or External

    @staticmethod
    def of(fit: Result) -> "Scored":
        """The rows are those that validation held out, if there are any."""
        held = tables.held_out_rows(fit)
        if not fit.validation or held is None:
            return Scored.in_training(fit)
        caption = f"Held out, by {wording.shortened(_source_of_held_rows(fit), 52)}."
        return Scored(fit, held, caption, dict(fit.validation.metrics["estimate"]), "Validated")

    @staticmethod
    def in_training(fit: Result) -> "Scored":
        caption = "Apparent: scored on the training rows, which flatters."
        return Scored(fit, fit.training_rows.dropna(), caption, {}, "Apparent")

    @property
    def response(self) -> Response:
        return self.fit._record.response

    @property
    def independent(self) -> bool:
        """This says whether each unit of weight is an independent observation, as simple limits assume."""
        spec = self.fit.spec
        return not spec["cluster"] and (spec.has_counts or not spec["weights"])

    def __getitem__(self, column: str) -> Floats:
        return self.rows[column].to_numpy(float)

    def risks(self) -> list[Risk]:
        """Return the response's outcomes or, if there are more than colours, the commonest."""
        risks = self.response.risks(self.rows)
        return [risks[k] for k in shown_classes(self.fit)] if len(risks) > len(COLOURS) else risks

    def title(self, name: str) -> str:
        if len(self.response.classes) > len(COLOURS):
            return f"{name} of the commonest classes"
        return self.response.plot_title(name)


def _source_of_held_rows(fit: Result) -> str:
    """Validation keeps the rows of only its first resamples, so the plots rest on fewer than the metrics."""
    scheme = fit.spec["validate"]
    assert fit.validation is not None
    if scheme.name == "bootstrap" and scheme["times"] > FIRST_DRAWS:
        return f"the first {FIRST_DRAWS} of {scheme['times']:,} bootstrap resamples"
    if scheme.name == "bootstrap":
        return counted(fit.validation.resamples, "bootstrap resample")
    if scheme.name == "cv" and scheme["repeats"] > 1:
        return f"one round of {wording.resampling(scheme.updated(repeats=1))}"
    return wording.resampling(scheme, fit.spec["order"])


def shown_classes(fit: Result) -> dict[int, str]:
    """Return as many of the commonest classes as there are colours, by their numbers, in order."""
    names = fit._record.response.classes
    commonest = np.argsort(-np.array(fit._record.outcome_counts), kind="stable")[: len(COLOURS)]
    return {k: str(names[k]) for k in sorted(commonest.tolist())}
