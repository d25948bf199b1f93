"""The rows of this design are built part by part, each time that they are passed over."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, chain
from typing import Any, TypeAlias

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.data.table import Table
from regspec.design.blueprint import Blueprint
from regspec.design.matrix import rescale
from regspec.design.preparing import design_matrix, groupings_of, rows_of
from regspec.families.family import Family
from regspec.partitioned.lockstep import Lockstep
from regspec.partitioned.parts import Parts
from regspec.partitioned.survey import Reader
from regspec.partitioned.weights import TRIALS, N, weight_sums, weight_unit
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Item, Model, Result, Split, Summand
from regspec.problem.moments import Moments
from regspec.problem.rows import Rows
from regspec.problem.sample import Grouping
from regspec.problem.sampling import Sampling
from regspec.runtime.caching import cached_property
from regspec.runtime.memory import require_memory


@dataclass(frozen=True)
class Part:
    number: int
    rows: Rows
    groupings: Mapping[str, Grouping]
    positions: Ints  # of the rows, among all that were read from this part
    dealt: "dict[Folds, Ints]" = field(default_factory=dict)  # for all the folds that share a pass

    def folds(self, folds: "Folds") -> Ints:
        """Return each row's fold. Any one `folds` is always asked of the same rows, so it is asked once."""
        if folds not in self.dealt:
            self.dealt[folds] = folds(self)
        return self.dealt[folds]

    def take(self, chosen: Ints) -> "Part":
        groupings = {name: replace(each, codes=each.codes[chosen]) for name, each in self.groupings.items()}
        return Part(self.number, self.rows.take(chosen), groupings, self.positions[chosen], self.dealt)


# Each row's fold, from 0; −1 for a row that is never held out.
Folds: TypeAlias = Callable[[Part], Ints]
PartQuery: TypeAlias = Callable[[Part], Any]
# It picks some rows of a part.
Choose: TypeAlias = Callable[[Part], Ints]


@dataclass(frozen=True)
class Builder:
    """A builder has all that a worker needs to turn its part of the data into rows of the design."""

    reader: Reader
    blueprint: Blueprint
    model: Model

    def answers(self, requests: Sequence[PartQuery], number: int, table: Table) -> tuple[Any, ...] | None:
        inputs, _ = self.reader(table)
        if not len(inputs.rows):
            return None
        spec = self.reader.spec
        blueprint = self.blueprint
        x = design_matrix(blueprint, inputs, blueprint.values(inputs, range(len(blueprint.terms))), False)
        rescale(x, self.model.centre, self.model.unit)
        rows = rows_of(spec, blueprint, self.model, inputs, x)
        part = Part(number, rows, groupings_of(spec, inputs), inputs.rows)
        return tuple(request(part) for request in requests)


def one_pass(parts: Parts, builder: Builder, requests: Sequence[PartQuery]) -> Sequence[Any]:
    """Return each request's sum over the parts."""
    return parts.total(partial(builder.answers, requests)) or ()


@dataclass(frozen=True, eq=False)
class PartedDesign(Design):
    model: Model
    passes: Lockstep
    sums: Floats
    unit: float  # of the weights
    sampling: Sampling
    wanted: tuple[Choose, ...] = ()  # each picks among the rows of a part that those before it have picked
    known_moments: Moments | None = None  # where a pass has found them already

    @property
    def n(self) -> float:
        return float(self.sums[N])

    @property
    def weight(self) -> float:
        return float(self.sums[TRIALS]) / self.unit

    @property
    def tall(self) -> bool:
        return True

    @cached_property
    def moments(self) -> Moments:
        if self.known_moments is not None:
            return self.known_moments
        require_memory(self.p, self.p, self.p**2)
        return self.total(lambda rows: rows.moments)

    @cached_property
    def likelihood_constant(self) -> float:
        return 0.0 if self.family.quadratic and not self.sampling.weighted else super().likelihood_constant

    def deviances(self, coefficients: Coefficients) -> Floats:
        if self.family.quadratic:
            return self.moments.residual_squares(coefficients)
        if self.family.over_rows:
            return super().deviances(coefficients)
        return self.total(partial(_deviances, self.families(coefficients), coefficients))

    def total(self, summand: Callable[[Rows], Summand]) -> Summand:
        result: Summand = self.ask(partial(_on_rows, self.unit, summand))
        return result

    def ask(self, request: PartQuery) -> Any:
        """Make one pass, and return the sum of the answers for this design's rows of each part."""
        return self.passes.ask(partial(_on_wanted, self.wanted, request))

    def map_splits(
        self, work: Callable[[Split], Result], splits: Sequence[Split], threaded: bool
    ) -> list[Result]:
        return self.passes.map(work, splits)

    def side_by_side(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return self.passes.map(work, items)

    def splits(self, folds: Folds, count: int) -> list[Split]:
        return self.with_splits(folds, count)[1]

    def with_splits(self, folds: Folds, count: int) -> tuple["PartedDesign", list[Split]]:
        """Return the same design, now knowing its cross-products, and a split for each fold.

        One pass gives every fold's cross-products. A training set's are the sum of the other folds'.
        """
        require_memory(count * self.p, self.p, count * self.p**2)
        by_fold, blocks = self.ask(partial(_by_fold, folds, count, self.unit))
        before = list(accumulate(blocks))
        after = list(accumulate(blocks[::-1]))[::-1]

        def subset(fold: int, held: bool) -> Design:
            at = fold + 1
            sums = by_fold[at] if held else self.sums - by_fold[at]
            unit = self.unit if held else weight_unit(sums)
            wanted: tuple[Choose, ...] = (*self.wanted, partial(_rows_of_fold, folds, fold, held))
            if held:
                moments = blocks[at]
            elif at < count:
                moments = before[at - 1] + after[at + 1]
            else:
                moments = before[at - 1]
            known = moments * (self.unit / unit)
            return replace(self, sums=sums, unit=unit, wanted=wanted, known_moments=known)

        splits = [Split(partial(subset, k, False), partial(subset, k, True), None) for k in range(count)]
        return replace(self, known_moments=before[-1]), splits


def _deviances(families: Sequence[Family], coefficients: Coefficients, rows: Rows) -> Floats:
    pairs = zip(families, chain.from_iterable(rows.links(coefficients)), strict=True)
    return np.concatenate([family.loss(rows.observed).deviances(eta[None]) for family, eta in pairs])


def _rows_of_fold(folds: Folds, fold: int, held: bool, part: Part) -> Ints:
    return np.flatnonzero((part.folds(folds) == fold) == held)


def _on_wanted(wanted: Sequence[Choose], request: PartQuery, part: Part) -> Any:
    for choose in wanted:
        chosen = choose(part)
        if not len(chosen):
            return None
        part = part.take(chosen)
    return request(part)


def _on_rows(unit: float, summand: Callable[[Rows], Summand], part: Part) -> Summand:
    return summand(replace(part.rows, weight_unit=unit))


def _by_fold(folds: Folds, count: int, unit: float, part: Part) -> tuple[Floats, tuple[Moments, ...]]:
    """The rows that are never held out come first."""
    rows = replace(part.rows, weight_unit=unit)
    groups = part.folds(folds) + 1
    members = (groups == group for group in range(count + 1))
    by_fold = [weight_sums(rows.counts[at], rows.relative[at], rows.trials[at]) for at in members]
    return np.array(by_fold), tuple(rows.group_moments(groups, count + 1))
