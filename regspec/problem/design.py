"""A design is what a method may ask of the data, wherever the rows are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.family import Family
from regspec.problem.blocks import Block
from regspec.problem.coefficients import Coefficients
from regspec.problem.layout import Layout
from regspec.problem.moments import Moments, is_constant
from regspec.problem.sampling import Sampling
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import parallel_map

if TYPE_CHECKING:
    from regspec.problem.rows import Rows
    from regspec.responses.response import Response

Summand = TypeVar("Summand")
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Model:
    """Every subset of an analysis sample shares this.

    Methods see each column as (original − centre) / unit, which keeps its values near 1 in size, and
    all their coefficients are for those columns. No method may assume an exact mean or variance.
    """

    family: Family
    layout: Layout
    centre: Floats
    unit: Floats
    response: "Response | None" = None  # a problem that a solver makes for itself has none

    def coefficients(self, intercepts: Floats, columns: Ints, slopes: Floats) -> Coefficients:
        """Return models in the shape that the family needs, from a row of intercepts and slopes for each."""
        family = self.family
        count = len(slopes)
        if not intercepts.size:
            intercepts = np.zeros((count, family.equations))
        if family.equations == 1:
            return Coefficients(intercepts.reshape(count), columns, slopes.reshape(count, len(columns)))
        return Coefficients(intercepts, columns, slopes.reshape(count, family.predictors, len(columns)))

    def in_original_units(self, coefficients: Coefficients) -> Coefficients:
        """Return the same models for the columns as the user gave them."""
        columns = coefficients.columns
        slopes = coefficients.slopes / self.unit[columns]
        return Coefficients(coefficients.intercepts - slopes @ self.centre[columns], columns, slopes)


class Design(ABC):
    """A design is a weighted set of rows. The deviance of a model is Σ weight × unit deviance."""

    model: Model
    sampling: Sampling
    blocks: tuple[Block, ...] = ()  # the random effects, which only rows in memory can have

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    def response(self) -> "Response":
        assert self.model.response is not None
        return self.model.response

    @property
    def layout(self) -> Layout:
        return self.model.layout

    @property
    def p(self) -> int:
        """Return the number of columns, without the intercept."""
        return len(self.model.unit)

    @property
    def intercepts(self) -> int:
        """Return the number of intercepts that a fit solves for."""
        return self.family.equations if self.layout.intercept and self.family.has_intercept else 0

    @property
    def absorbed(self) -> int:
        """Return the number of parameters that absorbed factors give every model."""
        return 0

    @property
    def null_size(self) -> int:
        """Return the number of coefficients of the model that has no column."""
        return self.intercepts + self.absorbed

    @property
    def uninformative(self) -> float:
        """Return the residual degrees of freedom that are spent on rows whose absorbed level
        makes them certain."""
        return 0.0

    @property
    def original(self) -> "Design":
        """Return the design as it was before any absorbed factors were projected out of its columns."""
        return self

    @property
    def shares_x(self) -> bool:
        """Say whether a training set is this design's own matrix, less the rows that are held out."""
        return True

    @property
    @abstractmethod
    def n(self) -> float:
        """Return the sample size in criteria and standard errors: rows, or the sum of their counts."""

    @property
    @abstractmethod
    def weight(self) -> float:
        """Return the sum of the weights: n, or the number of trials for a cbind() response."""

    @property
    @abstractmethod
    def tall(self) -> bool:
        """Say whether a p × p matrix is affordable, so that `moments` may be used."""

    @property
    @abstractmethod
    def moments(self) -> Moments:
        """Return the weighted means and cross-products of the columns and the response."""

    @abstractmethod
    def total(self, summand: Callable[["Rows"], Summand]) -> Summand:
        """Make one pass, and return the sum of `summand` over blocks of rows that make up the design.

        A summand is anything that adds with +, or a tuple of such.
        """

    def map_splits(
        self, work: Callable[["Split"], Result], splits: Sequence["Split"], threaded: bool
    ) -> list[Result]:
        """Do `work` on each split of this design, in the way that suits where the rows are kept."""
        return parallel_map(work, splits, label="Resampling", threaded=threaded)

    def side_by_side(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Do `work` on each item. Where passes over the rows are costly, the items share them."""
        return [work(item) for item in items]

    def once(self, compute: Callable[..., Result], *arguments: Hashable) -> Result:
        """Return compute(self, *arguments), which is kept. It must depend on nothing but those."""
        key = (compute, arguments)
        if key not in self._results:
            self._results[key] = compute(self, *arguments)
        result: Result = self._results[key]
        return result

    @cached_property
    def _results(self) -> dict[Hashable, Any]:
        return {}

    def marginals(self) -> tuple[Floats, Floats]:
        """Return the weighted mean and variance of each column and, last, of the response less offset."""
        return self.moments.mean, self.moments.cross.diagonal() / self.moments.weight

    @cached_property
    def spread(self) -> Floats:
        """Return what standardising divides by, for each column and last the response.

        It is the standard deviation with divisor n or, with no intercept, the root mean square. It is exactly
        0 for a constant column.
        """
        mean, variance = self.marginals()
        if not self.layout.intercept:
            return np.sqrt(variance + mean**2)
        return np.sqrt(np.where(is_constant(mean, variance), 0.0, variance))

    @cached_property
    def likelihood_constant(self) -> float:
        """Return the part of −2 log L that depends on the responses and weights alone."""

        def share(rows: "Rows") -> float:
            each = rows.family.likelihood_constant(rows.y, rows.relative / rows.unit, rows.trials)
            return float(rows.counts @ each)

        return self.total(share)

    @cached_property
    def _sums(self) -> tuple[Floats, Floats, float]:
        def sums(rows: "Rows") -> tuple[Floats, Floats, float]:
            unweighted = rows.family.tally(rows.y, rows.counts * rows.trials)
            weighted = rows.family.tally(rows.y, rows.weights)
            return unweighted, weighted, float(rows.weights @ rows.offset)

        return self.total(sums)

    @property
    def tally(self) -> Floats:
        """Return the family's tally of the observations, whatever their relative weights."""
        return self._sums[0]

    @property
    def outcome_counts(self) -> tuple[float, ...] | None:
        """Return the observations in each class, or without and with the event, or None for numbers."""
        return self.response.outcome_counts(self)

    @property
    def null_intercepts(self) -> Floats:
        """Return the intercepts of the model with no column: finite, and exact unless there is an offset."""
        _, tally, offset = self._sums
        return (self.family.null_intercepts(tally) - offset / self.weight)[: self.intercepts]

    @property
    def sample_size(self) -> float:
        """Return the n of BIC: for times to an event, the events."""
        return self.response.sample_size(self)

    @property
    def wide(self) -> bool:
        """Say whether so many columns are on offer that some will fit by chance."""
        size = self.layout.size
        return size > (self.sample_size - self.absorbed) / 2 or size > self.response.limiting_count(self)

    def anchored(self, coefficients: Coefficients) -> Coefficients:
        """Return the models with the intercept that makes the mean of Xβ 0, if the loss ignores it."""
        if self.family.has_intercept:
            return coefficients
        bare = replace(coefficients, intercepts=np.zeros(len(coefficients)), groups=None)
        sums = self.total(lambda rows: (rows.link(bare) - rows.offset) @ rows.weights)
        return replace(coefficients, intercepts=-sums / self.weight)

    def families(self, coefficients: Coefficients) -> Sequence[Family]:
        """Return a family for each model, with any parameter that its loss profiles out held at its best."""
        if not self.family.profiles:
            return [self.family] * len(coefficients)

        def digest(rows: "Rows") -> Any:
            return rows.family.digest(rows.observed, chain.from_iterable(rows.links(coefficients)))

        return self.family.settled(self.total(digest))

    def deviances(self, coefficients: Coefficients) -> Floats:
        """Return each model's deviance, from the rows themselves."""
        return self.total(lambda rows: rows.deviances(coefficients))


@dataclass(frozen=True, eq=False)
class Split:
    """A split is one resample. Its designs are made on demand, so that only those in use take memory."""

    training: Callable[[], Design]
    held: Callable[[], Design]
    held_rows: Ints | None  # positions in the parent, if that is in memory and `shares_x`
    start: Coefficients | None = None  # the training set's fit of the candidate before those that are wanted


def added(summands: Sequence[Any]) -> Any:
    """Return the sum of what `Design.total` collects. None counts as nothing."""
    summands = [summand for summand in summands if summand is not None]
    if not summands:
        return None
    if isinstance(summands[0], tuple):
        return tuple(added(parts) for parts in zip(*summands, strict=True))
    return sum(summands[1:], start=summands[0])
