"""A fit keeps its absorbed factors' effects, and adds them to the predictions for new rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Floats, Ints
from regspec.data.columns import Labels
from regspec.design.expressions import Scope, recoded
from regspec.errors import DataError, did_you_mean, listing
from regspec.language.syntax import Expr, Text

# An idle change is about 1 in size, so less than this is rounding error.
NO_CHANGE = 1e-6


@dataclass(frozen=True, eq=False)
class AbsorbedFactor:
    """These are one factor's effects. A row's η is the sum of its levels' effects and its columns' parts."""

    name: str
    variable: Expr  # the calculation that gives a row's label
    levels: tuple[str, ...]
    effects: Floats
    mean_effect: float  # over the training rows
    # If the factors have more redundant levels than their baselines: a change to the effects of all of them
    # that leaves every training row as it is. A row that it would change has no prediction.
    idle_change: Floats | None = None

    def __post_init__(self) -> None:
        parts = (part for part in (self.effects, self.idle_change) if part is not None)
        if not self.levels or any(part.shape != (len(self.levels),) for part in parts):
            raise ValueError(f"the effects of {self.name} do not match its levels")

    def labels(self, scope: Scope) -> Labels:
        labels = scope.finite(self.variable)
        assert isinstance(labels, Labels)
        return labels

    def places(self, labels: Labels) -> Ints:
        """Return where each of the labels' own levels is among these, or −1 if it is new."""
        return recoded(Labels(np.arange(len(labels.levels)), labels.levels), self.levels).codes

    def codes(self, scope: Scope, unseen: str) -> Ints:
        """Return each row's level. A new one is an error, the first level or −1, as unseen= says."""
        labels = self.labels(scope)
        codes = self.places(labels)[labels.codes]
        if unseen == "baseline":
            return np.maximum(codes, 0)
        if unseen == "error" and (codes < 0).any():
            row = int(np.argmax(codes < 0))
            level = labels.levels[labels.codes[row]]
            raise DataError(
                f"{self.name} is {Text(level)} at {scope.place(row)}, a level that the model has not seen."
                f"{did_you_mean(level, self.levels)} Its levels are {listing(self.levels)}. "
                "Fit with unseen=average to give new levels the mean effect."
            )
        return codes

    def in_rows(self, scope: Scope, unseen: str) -> Floats:
        """Return what each row's level adds to η."""
        return np.append(self.effects, self.mean_effect)[self.codes(scope, unseen)]


def unlinked_rows(factors: Sequence[AbsorbedFactor], scope: Scope) -> Bools:
    """Mark the rows whose levels are all known, but whose sum of effects the training rows leave open."""
    change = np.zeros(scope.size)
    for factor in factors:
        if factor.idle_change is not None:
            change += np.append(factor.idle_change, np.nan)[factor.codes(scope, "average")]
    return np.abs(change) > NO_CHANGE


def table_of_levels(factors: Sequence[AbsorbedFactor]) -> pd.DataFrame:
    """Return a row for each level of each factor."""
    parts = [
        pd.DataFrame({"factor": each.name, "level": each.levels, "effect": each.effects}) for each in factors
    ]
    return pd.concat(parts, ignore_index=True)
