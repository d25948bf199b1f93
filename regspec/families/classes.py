"""What the families of several classes share. y is a class's number, from 0."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.families.binomial import LEAST_SCORED
from regspec.families.family import Family
from regspec.families.loss import Observed


@dataclass(frozen=True)
class Classes(Family):
    interpolates = True
    metrics = "deviance", "accuracy", "brier"

    classes: int = 3

    @property
    def ratio(self) -> str:
        return "odds_ratio"

    def tally(self, y: Floats, weights: Floats) -> Floats:
        return np.bincount(y.astype(int), weights, self.classes).astype(float)

    def limiting_count(self, tally: Floats) -> float:
        """The rows outside the commonest class, for each slope of a column."""
        return round(tally.sum() - tally.max()) / max(self.predictors - 1, 1)

    def losses(self, metric: str, y: Floats, eta: Floats) -> Floats:
        probabilities = self.mean(eta)
        own = probabilities[..., y.astype(int), np.arange(len(y))]
        if metric == "deviance":
            return -2 * np.log(np.clip(own, LEAST_SCORED, 1 - LEAST_SCORED))
        if metric == "brier":
            return 1 - 2 * own + (probabilities**2).sum(axis=-2)
        # Among classes that tie for the lead, which rounding may tip either way, the choice is by lot.
        least = probabilities.max(axis=-2) - 1e-9
        right = (own > least) / (probabilities > least[..., None, :]).sum(axis=-2).clip(1)
        return right if metric == "accuracy" else 1 - right

    def tabulated(self, observed: Observed, eta: Floats) -> dict[str, Floats]:
        """`predicted` is the likeliest class."""
        probabilities = self.mean(eta)
        table = {
            "observed": observed.y,
            "predicted": probabilities.argmax(axis=0),
            "weight": observed.weights,
        }
        return table | {f"probability{k}": values for k, values in enumerate(probabilities)}
