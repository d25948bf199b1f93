"""A question asks for a model's means or contrasts, and an answer is the table that comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from regspec.arrays import Floats
from regspec.data.cells import loosely
from regspec.responses.quantities import Request

# This stands in the place of a scale, for the means themselves.
MEAN = "mean"
# For each scale of a contrast: the name of its figure, and the word that leads to the first value.
SCALES = {
    "difference": ("difference", "from"),
    "ratio": ("ratio", "to"),
    "odds": ("odds ratio", "to"),
    "hazard": ("hazard ratio", "to"),
}
LEVEL = 0.95

# A value of a data column is a label, a date as text, or a number.
Value: TypeAlias = str | float


class Question(NamedTuple):
    """These are the arguments of `Fit.means` and `Fit.contrast`."""

    column: str
    scale: str = MEAN
    values: Sequence[Any] | None = None
    by: tuple[str, ...] = ()
    request: Request = Request()
    level: float = LEVEL


@dataclass(frozen=True, eq=False)
class Answer:
    """The table's rows run over the groups, then the values, and then any classes."""

    column: str
    scale: str
    values: tuple[Value, ...]  # a contrast has no row for the first
    by: tuple[str, ...]
    groups: tuple[tuple[Value, ...], ...]  # each has a value for each of `by`
    by_class: bool
    table: Mapping[str, Floats]
    stands_for: tuple[int, ...] = ()  # the terms of a spline, which a summary shows in this way

    def answers(self, question: Question) -> bool:
        """Say whether a stored answer, which is for the default values, is the one that is asked for."""
        if question.values is not None or question.request != Request() or question.level != LEVEL:
            return False
        asked = [loosely(name) for name in (question.column, *question.by)]
        return question.scale == self.scale and asked == [loosely(name) for name in (self.column, *self.by)]

    def frame(self, classes: Sequence[Any]) -> pd.DataFrame:
        """Return the table. The heading of a contrast's columns says what each row is compared with."""
        values = self.values if self.scale == MEAN else self.values[1:]
        names = [*self.by, self.column]
        keys = [(*group, value) for group, value in product(self.groups, values)]
        if self.by_class:
            names.append("class")
            keys = [(*key, outcome) for key, outcome in product(keys, classes)]
        index = pd.MultiIndex.from_tuples(keys, names=names)
        index = index.set_levels([_without_fractions(level) for level in index.levels])
        frame = pd.DataFrame(dict(self.table), index if len(names) > 1 else index.get_level_values(0))
        if self.scale != MEAN:
            frame.columns.name = " ".join([*SCALES[self.scale], value_label(self.values[0])])
        return frame


def _without_fractions(level: pd.Index) -> Any:
    """Whole numbers, such as those of centres, are shown as 174 and not as 174.0."""
    if level.dtype.kind == "f" and all(value.is_integer() and abs(value) < 2**53 for value in level):
        return level.astype(int)
    return level


def value_label(value: Value) -> str:
    return value if isinstance(value, str) else f"{value:.7g}"
