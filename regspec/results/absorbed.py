"""What a fit keeps of its absorbed factors, and what they add to the predictions for new rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.data.columns import Labels
from regspec.design.expressions import Scope, recoded
from regspec.errors import DataError, did_you_mean, listing
from regspec.language.syntax import Expr, Text


@dataclass(frozen=True, eq=False)
class AbsorbedFactor:
    """One factor's effects. A row's η is the sum of its levels' effects and of its columns' parts."""

    name: str
    variable: Expr  # the calculation that gives a row's label
    levels: tuple[str, ...]
    effects: Floats
    mean_effect: float  # over the training rows

    def __post_init__(self) -> None:
        if self.effects.shape != (len(self.levels),) or not self.levels:
            raise ValueError(f"the effects of {self.name} do not match its levels")

    def labels(self, scope: Scope) -> Labels:
        labels = scope.finite(self.variable)
        assert isinstance(labels, Labels)
        return labels

    def codes(self, scope: Scope, unseen: str) -> Ints:
        """Return each row's level. A new one is an error, the first level or −1, as unseen= says."""
        labels = self.labels(scope)
        codes = recoded(labels, self.levels).codes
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


def table_of_levels(factors: Sequence[AbsorbedFactor]) -> pd.DataFrame:
    """Return a row for each level of each factor."""
    parts = [
        pd.DataFrame({"factor": each.name, "level": each.levels, "effect": each.effects}) for each in factors
    ]
    return pd.concat(parts, ignore_index=True)
