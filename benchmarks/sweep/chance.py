"""These are the kinds of draw that the sweep makes."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


class Chance:
    def __init__(self, *seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def one_of(self, choices: Sequence[Item]) -> Item:
        return choices[self._rng.integers(len(choices))]

    def some_of(self, choices: Sequence[Item], count: int) -> list[Item]:
        """No choice is taken twice."""
        return [choices[at] for at in self._rng.permutation(len(choices))[:count]]

    def between(self, low: float, high: float) -> int:
        """The number is uniform in its logarithm."""
        return round(np.exp(self._rng.uniform(np.log(low), np.log(high))))

    def happens(self, probability: float) -> bool:
        return self._rng.random() < probability

    def seed(self) -> int:
        return int(self._rng.integers(2**31))
