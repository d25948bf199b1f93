"""Every pair of a column's values is compared, with p-values that allow for the number of pairs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from regspec.errors import RegspecError
from regspec.results.answers import SCALES, Answer, Question

MOST_VALUES = 30


def all_pairs(
    answer_to: Callable[[Question], Answer], asked: Question, classes: Sequence[Any]
) -> pd.DataFrame:
    """Return the contrasts with each value in turn of those that follow it. The index ends in `against`."""
    first = answer_to(asked)
    values = first.values
    if len(values) > MOST_VALUES:
        raise RegspecError(f"pairs=True takes up to {MOST_VALUES} values, and there are {len(values):,}.")
    later = [answer_to(asked._replace(values=values[start:])) for start in range(1, len(values) - 1)]
    frames = [answer.frame(classes) for answer in (first, *later)]
    table = pd.concat(frames, keys=values[:-1], names=["against"])
    table = table.reorder_levels([*range(1, table.index.nlevels), 0])
    table.columns.name = SCALES[asked.scale][0]
    if "p" in table:
        table["p_holm"] = _holm(table["p"])
    return table


def _holm(p: pd.Series) -> pd.Series:
    """The smallest of m p-values is multiplied by m, the next by m − 1, and so on, keeping their order."""
    rising = p.dropna().sort_values()
    return (rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1)
