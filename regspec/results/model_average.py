"""The average of a list of models has errors that allow for their disagreement."""

from dataclasses import dataclass

from regspec.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class ModelAverage:
    """A coefficient counts as 0, with no error, in a model that lacks it."""

    positions: Ints  # among the intercepts and then each predictor's slopes, rising
    estimate: Floats
    se: Floats

    def __post_init__(self) -> None:
        if not self.positions.shape == self.estimate.shape == self.se.shape:
            raise ValueError("the parts of its average differ in size")

    def se_at(self, positions: Ints) -> list[float]:
        known = dict(zip(self.positions.tolist(), self.se.tolist(), strict=True))
        return [known.get(position, float("nan")) for position in positions.tolist()]
