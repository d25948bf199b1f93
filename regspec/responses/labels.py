"""These functions find a response's labels among the rows, and among those that a spec names."""

from typing import Any

import numpy as np

from regspec.arrays import Floats
from regspec.data.columns import Column, Labels
from regspec.errors import DataError, listing
from regspec.language.syntax import Expr
from regspec.responses.reading import Cells, Outcome, shown


def is_ordered(value: Column) -> bool:
    return isinstance(value, Labels) and value.ordered


def is_indicator(value: Column) -> bool:
    """Say whether a column of labels stands for 0 and 1, as booleans do, or a labelled column with those
    codes."""
    return isinstance(value, Labels) and value.has_numbers and bool(np.isin(value.numbers(), (0, 1)).all())


def level_named(value: Column, text: str) -> str:
    """Return the label that a spec means, since it may name a labelled column's level by its code."""
    return value.level_named(text) if isinstance(value, Labels) else text


def position(named: str, labels: list[str]) -> int | None:
    """Return where a label is. Letter case is ignored, unless it tells two labels apart."""
    if named in labels:
        return labels.index(named)
    folded = [label.casefold() for label in labels]
    return folded.index(named.casefold()) if folded.count(named.casefold()) == 1 else None


def class_numbers(expr: Expr, outcomes: tuple[Outcome, ...], cells: Cells) -> Floats:
    """Return each row's place among the outcomes. Any other value is an error."""
    value = cells.finite(expr)
    names = [shown(outcome) for outcome in outcomes]
    if isinstance(value, Labels):
        number = {name: at for at, name in enumerate(names)}
        y = value.spread(np.array([number.get(level, np.nan) for level in value.levels], float))
    else:
        y = np.select([value == outcome for outcome in outcomes], range(len(outcomes)), np.nan)
    if (unknown := np.isnan(y)).any():
        wanted = f"neither {names[0]} nor {names[1]}" if len(names) == 2 else f"none of {listing(names)}"
        raise DataError(f"{expr} is {wanted} at {cells.place(int(np.argmax(unknown)))}.")
    return y


def as_classes(outcomes: tuple[Outcome, ...]) -> list[Any]:
    """Return the outcomes as users see them, with whole numbers as integers."""
    if all(isinstance(each, float) and each.is_integer() and abs(each) < 2**53 for each in outcomes):
        return [*map(int, outcomes)]
    return [*outcomes]
