"""A design holds its random effects as blocks, and a fit gives them values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.runtime.caching import cached_property


@dataclass(frozen=True, eq=False)
class Block:
    """A block is the random effects of one grouping factor. Each of its levels has the same q effects.

    A subset of the rows keeps the numbering of the levels, so some levels may have no rows.
    """

    name: str
    codes: Ints  # each row's level, or −1 for a new group
    levels: int
    z: Floats  # effects by rows: what each effect is multiplied by, scaled to be near 1 in size
    parts: tuple[int, ...]  # the sizes of the runs of effects that are correlated with each other

    @property
    def q(self) -> int:
        return len(self.z)

    @cached_property
    def present(self) -> Bools:
        """Say whether each level has a row."""
        return np.bincount(self.codes, minlength=self.levels) > 0

    def take(self, rows: Ints) -> "Block":
        return replace(self, codes=self.codes[rows], z=self.z[:, rows])

    def sums(self, values: Floats) -> Floats:
        """Return the sum of the values of each level's rows."""
        sums = np.zeros(self.levels)
        np.add.at(sums, self.codes, values)  # This takes half the time of bincount.
        return sums


class BlockEffects(NamedTuple):
    """This is what a fit makes of one block, in the units of η and of the block's z."""

    effects: Floats  # q by levels: the conditional modes
    known: Bools  # by level: whether the fit had any row of it
    covariance: Floats  # q by q: how the effects vary from group to group
    dispersion: float = 1.0  # the variance of a row about its mean, where the family has one

    def in_rows(self, block: Block) -> tuple[Floats, Floats]:
        """Return what each row's group adds to η, and the variance of that if the group is new."""
        codes = np.where(block.codes < len(self.known), block.codes, -1)
        known = self.known[codes] & (codes >= 0)
        shift = np.einsum("an,an->n", self.effects[:, codes], block.z)
        if known.all():
            return shift, np.zeros(len(codes))
        variance = np.einsum("an,an->n", self.covariance @ block.z, block.z)
        return np.where(known, shift, 0.0), np.where(known, 0.0, variance)


# One model's effects, with an entry for each of the design's blocks.
GroupEffects = tuple[BlockEffects, ...]


def in_rows(groups: GroupEffects, blocks: Sequence[Block]) -> tuple[Floats, Floats]:
    """Return what each row's known groups add to η, and the variance of what its new groups add."""
    shift, variance = np.sum([fit.in_rows(block) for fit, block in zip(groups, blocks, strict=True)], axis=0)
    return shift, variance


def mean_effects(models: Sequence[GroupEffects], weights: Floats) -> GroupEffects:
    """Return the weighted mean of several models' effects and covariances, for weights that add up to 1."""
    return tuple(
        BlockEffects(
            _weighted_sum([fit.effects for fit in fits], weights),
            fits[0].known,
            _weighted_sum([fit.covariance for fit in fits], weights),
            float(weights @ [fit.dispersion for fit in fits]),
        )
        for fits in zip(*models, strict=True)
    )


def _weighted_sum(arrays: list[Floats], weights: Floats) -> Floats:
    return (np.array(arrays).T @ weights).T


def coarsest(blocks: Sequence[Block]) -> Block:
    """Return the first of the blocks that have the fewest levels."""
    return min(blocks, key=lambda block: np.count_nonzero(block.present))
