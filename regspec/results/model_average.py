"""The average of a list of models has errors that allow for their disagreement."""

from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.inference.wald import LEVEL, wald_columns


@dataclass(frozen=True, eq=False)
class FullModel:
    """These are the figures of the model with every term, for each coefficient of an average."""

    estimate: Floats
    se: Floats
    df: Floats


@dataclass(frozen=True, eq=False)
class ModelAverage:
    """A coefficient counts as 0, with no error, in a model that lacks it."""

    positions: Ints  # among the intercepts and then each predictor's slopes, rising
    estimate: Floats
    se: Floats
    full: FullModel | None = None  # if it can be fitted

    def __post_init__(self) -> None:
        parts = [self.estimate, self.se, *(astuple(self.full) if self.full else ())]
        if any(part.shape != self.positions.shape for part in parts):
            raise ValueError("the parts of its average differ in size")

    def errors_at(self, positions: Ints, level: float = LEVEL) -> dict[str, Floats]:
        """Return the errors and any limits of these coefficients, with NaN for one that is not averaged.

        An average is shrunk towards 0 by as much as the data happens to favour smaller models, so limits
        about it miss too often. These are the full model's, stretched if need be to hold the average.
        """
        figures = {"se": self.se}
        if self.full:
            limits = wald_columns(self.full.estimate, self.full.se, self.full.df, level)
            figures["lower"] = np.minimum(limits["lower"], self.estimate)
            figures["upper"] = np.maximum(limits["upper"], self.estimate)
        table = pd.DataFrame(figures, self.positions).reindex(positions)
        return {name: table[name].to_numpy() for name in figures}
