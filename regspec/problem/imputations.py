"""Each imputation completes the sample in its own way, and methods work on a stack of them all."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.families.loss import Loss
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.runtime.memory import require_memory

AnyDesign = TypeVar("AnyDesign", bound=Design)

# Imputations of up to this many cells in all are kept once they are made, since a search goes back to them.
KEPT_CELLS = 2**22
# Shares that are multiples of this add up to exactly 1, so a stack's counts still sum to whole numbers.
SHARE_GRAIN = 2.0**-24


@dataclass(frozen=True, eq=False)
class Imputations(ABC):
    """Iterating gives the rows as each imputation completes them.

    An incomplete row that counts for several observations has become several rows, each with its own draws.
    """

    rows: Rows  # what all the imputations share. Its matrix plays no part
    origin: Ints  # for each of those rows, its place in the sample that was imputed
    repeated: Bools  # which of them the stack has once for each imputation: those that had a gap

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def completed(self, number: int) -> Rows:
        """Make one imputation's rows."""

    @abstractmethod
    def redrawn(self, part: Rows) -> Rows:
        """Return a part of the sample with imputations of its own, in the whole sample's columns."""

    def __iter__(self) -> Iterator[Rows]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> Rows:
        if len(self) * len(self.origin) * self.rows.p > KEPT_CELLS:
            return self.completed(number)
        return self._kept[number]

    @cached_property
    def _kept(self) -> list[Rows]:
        return [self.completed(number) for number in range(len(self))]

    @cached_property
    def stacked(self) -> Rows:
        """Return the complete rows once, and each incomplete row once for each imputation.

        Each copy has a share of its row's count, so the stack counts as the observations that there really
        are.
        """
        height = len(self._stacked_rows)
        require_memory(height, self.rows.p, height * self.rows.p)
        x = np.empty((height, self.rows.p), order="F")
        start = 0
        blocks = tuple(replace(block, z=block.z.copy()) for block in self._stack_without_matrix.blocks)
        for rows, wanted in zip(self, self._wanted, strict=True):
            part = rows.take(wanted)
            x[start : start + len(wanted)] = part.dense(np.arange(rows.p))
            for block, own in zip(blocks, part.blocks, strict=True):
                block.z[:, start : start + len(wanted)] = own.z
            start += len(wanted)
        return replace(self._stack_without_matrix, source=x, imputations=self, blocks=blocks)

    @property
    def stacked_origin(self) -> Ints:
        """Return for each row of the stack, its place in the sample that was imputed."""
        return self.origin[self._stacked_rows]

    def stacked_fit(self, model: Coefficients) -> tuple[Loss, Floats]:
        """Return the stack's loss and one model's η on it, without making the stack's matrix."""
        etas = [rows.link(model)[0][..., wanted] for rows, wanted in zip(self, self._wanted, strict=True)]
        return self._stack_without_matrix.loss, np.concatenate(etas, axis=-1)

    @cached_property
    def _repeated(self) -> Bools:
        """A matched set is judged as a whole, so each imputation has a copy of every set."""
        return np.ones_like(self.repeated) if self.rows.response.strata_are_units else self.repeated

    @cached_property
    def _wanted(self) -> list[Ints]:
        """Return the rows that each imputation adds to the stack."""
        later = [np.flatnonzero(self._repeated)] * (len(self) - 1)
        return [np.arange(len(self.origin)), *later]

    @cached_property
    def _stacked_rows(self) -> Ints:
        return np.concatenate(self._wanted)

    @cached_property
    def _stack_without_matrix(self) -> Rows:
        stack = self.rows.take(self._stacked_rows)
        share = round(1 / len(self) / SHARE_GRAIN) * SHARE_GRAIN
        shares = np.full(len(stack.y), share)
        shares[: len(self.origin)] = np.where(self._repeated, 1 - share * (len(self) - 1), 1.0)
        sampling = replace(stack.sampling, copy_of=self.stacked_origin)
        if stack.response.strata_are_units and stack.follow_up is not None:
            # The gap between copies' numbers leaves room for those of sets that are held out.
            gap = 2 * max(self.rows.source.shape[0], int(stack.follow_up.stratum.max()) + 1)
            sets = stack.follow_up.stratum + gap * np.repeat(np.arange(len(self)), len(self.origin))
            stack = replace(stack, follow_up=replace(stack.follow_up, stratum=sets))
            sampling = replace(sampling, copies_of_sets=len(self))
        return replace(stack, counts=stack.counts * shares, sampling=sampling, relearn=None, index=None)


def imputations_of(design: Design) -> Imputations | None:
    """Return a design's imputations, or None if it has none."""
    return design.imputations if isinstance(design, Rows) else None


def stacked(design: AnyDesign) -> AnyDesign | Rows:
    """Return the design that methods work on: the stack of its imputations, or else the design itself."""
    imputations = imputations_of(design)
    return design if imputations is None else imputations.stacked


def loss_and_link(rows: Rows, model: Coefficients) -> tuple[Loss, Floats]:
    """Return the rows' loss and one model's η, over all their imputations if they have any."""
    if rows.imputations is None:
        return rows.loss, rows.link(model)[0]
    return rows.imputations.stacked_fit(model)
