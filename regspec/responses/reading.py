"""A response reads the data's rows through `Cells`, and makes `Values` of them."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.data.columns import Column, Labels
from regspec.errors import DataError
from regspec.families.follow_up import FollowUp
from regspec.families.loss import Observed
from regspec.language.spec import Spec
from regspec.language.syntax import Expr

# A value of a response, as the data has it.
Outcome = str | float | bool


class Cells(Protocol):
    """These are some rows of a table, on which calculations can be worked out."""

    @property
    def size(self) -> int: ...

    @property
    def place(self) -> Callable[[int], str]:
        """Return the function that names a row in an error."""

    @property
    def counts(self) -> Floats | None:
        """Return how many observations each row stands for, where the rows are learnt from."""

    def finite(self, expr: Expr, excused: Bools | None = None) -> Column: ...
    def finite_numbers(self, expr: Expr) -> Floats: ...
    def numbers(self, expr: Expr) -> Floats: ...


class TrainingData(NamedTuple):
    """A response is learnt from these."""

    spec: Spec
    strata: tuple[Expr, ...]
    used: Cells  # the rows that are fitted
    every_row: Cells  # with those that rows= or a missing value left out


class Values(NamedTuple):
    """This is the response of some rows, as numbers."""

    y: Floats
    counts: Floats  # how many observations each row stands for
    relative: Floats  # each observation's weight, in any unit
    trials: Floats  # or its exposure
    follow_up: FollowUp | None = None

    @property
    def observed(self) -> Observed:
        return Observed(self.y, self.counts * self.relative * self.trials, self.counts, self.follow_up)


def shown(outcome: Outcome) -> str:
    return f"{outcome:.15g}" if isinstance(outcome, float) else str(outcome)


def are_whole(values: Floats) -> Bools:
    return np.abs(values - np.round(values)) <= 1e-7


def check_counts(values: Floats, what: str, cells: Cells) -> Floats:
    faulty = (values < 0) | ~are_whole(values)
    if faulty.any():
        row = int(np.argmax(faulty))
        raise DataError(
            f"{what} must be a whole number of 0 or more, and is {values[row]:g} at {cells.place(row)}."
        )
    return values


def some_outcomes(expr: Expr, cells: Cells) -> list[Outcome]:
    """Return the different values of a response, or three of them if it has many numbers.

    It is an error if there is only one.
    """
    value = cells.finite(expr)
    found: list[Outcome]
    if isinstance(value, Labels):
        codes = np.flatnonzero(np.bincount(value.codes))
        found = [bool(code) if value.boolean else value.levels[code] for code in codes]
    else:
        y = cells.finite_numbers(expr)
        low = y.min()
        high = y.max()
        between = y[np.argmax((y > low) & (y < high))]
        found = [*sorted({float(low), float(between), float(high)})]
    if len(found) < 2:
        raise DataError(
            f"The response {expr} is {shown(found[0])} in every row used, so there is nothing to fit."
        )
    return found
