"""Rows beside a model's predictions for them: held out, from training, or from outside."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.errors import RegspecError
from regspec.families import survival
from regspec.families.family import Family
from regspec.families.follow_up import FollowUp
from regspec.families.loss import Observed
from regspec.reports import wording
from regspec.reports.plots.canvas import COLOURS
from regspec.results.result import Result


class Risk(NamedTuple):
    """An outcome that happens or not, and its predicted probability."""

    name: str
    happened: Floats
    predicted: Floats
    weights: Floats


@dataclass(frozen=True, eq=False)
class Scored:
    fit: Result
    rows: pd.DataFrame  # see `Family.tabulated`
    caption: str
    metrics: dict[str, float]  # those that validation or evaluation found
    source: str  # Apparent, Validated or External

    @staticmethod
    def of(fit: Result) -> "Scored":
        """Held out, if there are such rows."""
        if not fit.validation or (held := fit.validation.held_out) is None:
            return Scored.in_training(fit)
        # A bootstrap holds a row out several times, and it is still one row.
        held = held.assign(weight=held["weight"] / held["weight"].groupby(level=0).transform("size"))
        scheme = wording.resampling(fit.spec["validate"], fit.spec["order"])
        caption = f"Held out, by {wording.shortened(scheme, 52)}."
        return Scored(fit, held, caption, dict(fit.validation.metrics["estimate"]), "Validated")

    @staticmethod
    def in_training(fit: Result) -> "Scored":
        caption = "Apparent: scored on the training rows, which flatters."
        return Scored(fit, fit.training_rows.dropna(), caption, {}, "Apparent")

    @property
    def family(self) -> Family:
        return self.fit.record.family

    @property
    def observed(self) -> Observed:
        timed = self.family.response == "time"
        follow_up = FollowUp(self["start"], self["time"], self["stratum"].astype(int)) if timed else None
        return Observed(self["observed"], self["weight"], np.ones(len(self.rows)), follow_up)

    @property
    def independent(self) -> bool:
        """Whether each unit of weight is an independent observation, as simple limits assume."""
        spec = self.fit.spec
        return not spec["cluster"] and (spec.has_counts or not spec["weights"])

    def __getitem__(self, column: str) -> Floats:
        return self.rows[column].to_numpy(float)

    def risks(self) -> list[Risk]:
        """The event; the event by the horizon, weighted for censoring; or the commonest classes."""
        observed, weights, family = self["observed"], self["weight"], self.family
        if family.response == "time":
            if "brier" not in family.metrics:
                raise RegspecError(
                    "This plot needs a risk for each row: Surv(time, status), and the family's horizon=."
                )
            happened, followed = survival.known_at(self.observed, self.horizon)
            if not followed.any():
                raise RegspecError(f"Nobody in these rows was followed past the horizon, {self.horizon:g}.")
            known = followed > 0
            return [Risk("", happened[known], self["predicted"][known], (weights * followed)[known])]
        if family.equations == 1:
            return [Risk("", observed, self["predicted"], weights)]
        return [
            Risk(name, 1.0 * (observed == k), self[f"probability{k}"], weights)
            for k, name in shown_classes(self.fit).items()
        ]

    @property
    def horizon(self) -> float:
        return float(self.fit.spec["family"]["horizon"])

    def title(self, name: str) -> str:
        if self.family.response == "time":
            return f"{name} at time {self.horizon:g}"
        many = len(self.fit.record.outcome_counts or ()) > len(COLOURS)
        return f"{name} of the commonest classes" if many else name


def shown_classes(fit: Result) -> dict[int, str]:
    """As many of the commonest as there are colours, in their order."""
    names, counts = fit.record.classes, np.array(fit.record.outcome_counts)
    return {k: str(names[k]) for k in sorted(np.argsort(-counts, kind="stable")[: len(COLOURS)].tolist())}
