"""The families of several classes share this. Their y is a class's number, from 0."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.families.family import Family


@dataclass(frozen=True)
class ClassFamily(Family):
    interpolates = True

    classes: int = 3

    @property
    def ratio(self) -> str:
        return "odds_ratio"

    def tally(self, y: Floats, weights: Floats) -> Floats:
        return np.bincount(y.astype(int), weights, self.classes).astype(float)
