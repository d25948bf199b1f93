"""What a method may ask of the data, wherever the rows are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.families import Family
from regspec.problem.layout import Layout
from regspec.problem.moments import Moments, is_constant
from regspec.runtime.caching import cached_property

if TYPE_CHECKING:
    from regspec.problem.rows import Rows

Summand = TypeVar("Summand")


@dataclass(frozen=True, eq=False)
class Model:
    """What every subset of an analysis sample shares.

    Methods see each column as (original − centre) / unit, which keeps its values near 1 in size, and
    all their coefficients are for those columns. No method may assume an exact mean or variance.
    """

    family: Family
    layout: Layout
    centre: Floats
    unit: Floats

    def in_original_units(self, coefficients: Coefficients) -> Coefficients:
        columns = coefficients.columns
        slopes = coefficients.slopes / self.unit[columns]
        return Coefficients(coefficients.intercepts - slopes @ self.centre[columns], columns, slopes)


class Design(ABC):
    """A weighted set of rows. The deviance of a model is Σ weight × unit deviance."""

    model: Model

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    def layout(self) -> Layout:
        return self.model.layout

    @property
    def p(self) -> int:
        return len(self.model.unit)

    @property
    @abstractmethod
    def n(self) -> float:
        """The sample size in criteria and standard errors: rows, or the sum of their counts."""

    @property
    @abstractmethod
    def weight(self) -> float:
        """The sum of the weights: n, or the number of trials for a cbind() response."""

    @property
    @abstractmethod
    def tall(self) -> bool:
        """Whether a p × p matrix is affordable, so that `moments` may be used."""

    @property
    @abstractmethod
    def moments(self) -> Moments: ...

    @abstractmethod
    def total(self, summand: Callable[["Rows"], Summand]) -> Summand:
        """One pass: the sum of `summand` over blocks of rows that together make up the design.

        A summand is anything that adds with +, or a tuple of such.
        """

    def marginals(self) -> tuple[Floats, Floats]:
        """The weighted mean and variance of each column of X and, last, of the response less offset."""
        return self.moments.mean, self.moments.cross.diagonal() / self.moments.weight

    @cached_property
    def spread(self) -> Floats:
        """What standardising divides by, for X and last the response; exactly 0 for a constant column.

        It is the standard deviation with divisor n or, with no intercept, the root mean square.
        """
        mean, variance = self.marginals()
        if not self.layout.intercept:
            return np.sqrt(variance + mean**2)
        return np.sqrt(np.where(is_constant(mean, variance), 0.0, variance))

    @cached_property
    def likelihood_constant(self) -> float:
        """The part of −2 log L that depends on the responses and weights alone."""

        def share(rows: "Rows") -> float:
            each = rows.family.likelihood_constant(rows.y, rows.relative / rows.unit, rows.trials)
            return float(rows.counts @ each)

        return self.total(share)

    @cached_property
    def outcome_counts(self) -> tuple[float, float]:
        """For a binomial response, the numbers of non-events and of events."""

        def tally(rows: "Rows") -> Floats:
            return (rows.counts * rows.trials) @ np.column_stack([1 - rows.y, rows.y])

        others, events = self.total(tally).round().tolist()
        return others, events

    def deviances(self, coefficients: Coefficients) -> Floats:
        """Each model's deviance, from the rows themselves."""
        return self.total(lambda rows: rows.deviances(coefficients))


@dataclass(frozen=True, eq=False)
class Split:
    """One resample. Its designs are made on demand, so that only those in use take memory."""

    training: Callable[[], Design]
    held: Callable[[], Design]
    held_rows: Ints | None  # positions in the parent, when that is in memory


def added(summands: Sequence[Any]) -> Any:
    """The sum of what `Design.total` collects. None counts as nothing."""
    if not (summands := [summand for summand in summands if summand is not None]):
        return None
    if isinstance(summands[0], tuple):
        return tuple(added(parts) for parts in zip(*summands, strict=True))
    return sum(summands[1:], start=summands[0])
