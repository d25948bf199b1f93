"""Each thing that can be predicted for a row is a function of its linear predictor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.errors import RegspecError
from regspec.language.syntax import Expr
from regspec.responses.covariance import Covariance
from regspec.responses.reading import Cells

# Derivatives are taken by central differences, with this step in η.
STEP = 1e-5


class Request(NamedTuple):
    """These are the arguments of `Fit.predict` that say what to predict."""

    type: str = "response"
    times: Sequence[float] | float | None = None
    horizon: float | None = None

    def is_plain(self, type: str) -> bool:
        """Say whether it asks for this type, at no particular time."""
        return self.type == type and self.times is None and self.horizon is None


@dataclass(frozen=True, eq=False, kw_only=True)
class Quantity:
    """A quantity is something to predict, such as a mean, a class or a chance of surviving.

    Methods take η as equations by rows, and return outputs by rows. A quantity is `from_working` of
    `working` of η, where the working scale is one on which its error is nearly normal.
    """

    name: str
    outputs: Sequence[Any] | None = None  # the names of a row's predictions, if it has several
    reads: tuple[Expr, ...] = ()  # what a row must have besides its predictors
    has_intercepts: bool = True  # whether η includes them
    has_baseline: bool = False  # whether it has a baseline hazard, which does the work of an intercept
    caveats: tuple[str, ...] = ()  # what a user who asks for it is warned of

    def for_rows(self, cells: Cells) -> "Quantity":
        """Return this quantity for particular rows, from which it takes what it `reads`."""
        return self

    def over_groups(self, variance: Floats) -> "Quantity":
        """Return its mean over the effects of new groups, which add this variance to each row's η.

        The η that it is given already has the family's mean over them, which serves most quantities.
        """
        return self

    def value(self, eta: Floats) -> Floats:
        return self.from_working(self.working(eta))

    def working(self, eta: Floats) -> Floats:
        return eta

    def from_working(self, values: Floats) -> Floats:
        return values

    def gradient(self, eta: Floats) -> Floats:
        """Return the derivatives of `working` in η, as outputs by equations by rows."""
        steps = STEP * np.eye(len(eta))[..., None]
        changes = [self.working(eta + step) - self.working(eta - step) for step in steps]
        return np.stack(changes, axis=1) / (2 * STEP)

    def confidence_limits(self, by_delta_method: Callable[["Quantity"], Floats]) -> Floats:
        """Return the lower and upper limits, given a way to find those of any quantity for the same rows."""
        return by_delta_method(self)

    def check_limits(self, interval: str, covariance: Covariance | None, refitted: bool) -> None:
        """Raise if the quantity has no such interval. `refitted` says that the table is of another fit."""

    def own_error(self, output: int, eta: Floats, covariance: Covariance) -> tuple[Floats, Floats]:
        """Return the error that comes from what was learnt besides the coefficients, such as a baseline.

        For each row it is a variance on the working scale, and the values of the covariance's columns at
        which the error of the slopes adds nothing more. Where all rows share one, it may be given once.
        """
        return np.zeros(1), np.zeros(1)

    def strata_of(self, eta: Floats) -> Ints:
        """Return each row's stratum. The rows of one share their `own_error`, and others are independent."""
        return np.zeros(eta.shape[-1], int)

    def from_response(self, values: Floats) -> Floats:
        """Return values of the response, such as the limits of a new row's, on this quantity's scale."""
        return values

    def series(self, values: Floats, index: pd.Index) -> pd.Series | None:
        """Return the predictions as one column, or None if they need a column for each output."""
        if self.outputs:
            return None
        return pd.Series(values[0], index, name=self.name, copy=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearPredictor(Quantity):
    def gradient(self, eta: Floats) -> Floats:
        return np.broadcast_to(np.eye(len(eta))[..., None], (len(eta), *eta.shape))

    def check_limits(self, interval: str, covariance: Covariance | None, refitted: bool) -> None:
        if interval == "prediction":
            raise RegspecError("type=link has no prediction interval. Use type=response.")


@dataclass(frozen=True, eq=False, kw_only=True)
class InverseLink(Quantity):
    """This is a rising function of one η, such as a mean. Its limits are those of η, transformed."""

    function: Callable[[Floats], Floats]

    def from_working(self, values: Floats) -> Floats:
        return self.function(values)

    def gradient(self, eta: Floats) -> Floats:
        return np.ones((1, *eta.shape))


@dataclass(frozen=True, eq=False, kw_only=True)
class LikeliestClass(Quantity):
    probabilities: Callable[[Floats], Floats]  # from η to classes by rows
    ordered: bool = False

    def value(self, eta: Floats) -> Floats:
        return self.probabilities(eta)

    def check_limits(self, interval: str, covariance: Covariance | None, refitted: bool) -> None:
        raise RegspecError(f"type=class has no {interval} interval. Use type=response.")

    def series(self, values: Floats, index: pd.Index) -> pd.Series:
        codes = np.where(np.isnan(values[0]), -1, values.argmax(axis=0))
        classes = pd.Categorical.from_codes(codes, pd.Index(list(self.outputs or ())), self.ordered)
        return pd.Series(classes, index, name=self.name)
