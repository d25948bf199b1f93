"""A matched set's conditional likelihood is the chance that just these rows are its cases, given how many.

The sets are the strata of the follow-up. Choosing a set's cases by η is the same as choosing its controls by
−η, so the fewer are *chosen*. A set is *simple* if one observation is chosen, and *mixed* if several are.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.families.compiled_only import CompiledOnly
from regspec.families.loss import CompiledLoss, Derivatives, Observed
from regspec.runtime.caching import cached_property


class SetSizes(NamedTuple):
    """Each field counts observations, and has an entry for each set."""

    cases: Ints
    controls: Ints

    @staticmethod
    def of(observed: Observed) -> "SetSizes":
        counts = np.where(observed.weights > 0, observed.counts, 0)
        sets = sets_of(observed)
        cases = np.bincount(sets, counts * observed.y)
        controls = np.bincount(sets, counts) - cases
        return SetSizes(cases.round().astype(np.int64), controls.round().astype(np.int64))

    @property
    def chosen(self) -> Ints:
        return np.minimum(self.cases, self.controls)

    @property
    def total(self) -> Ints:
        return self.cases + self.controls


def sets_of(observed: Observed) -> Ints:
    assert observed.follow_up is not None
    return observed.follow_up.stratum


@dataclass(frozen=True, eq=False)
class ConditionalLikelihood(CompiledOnly):
    """The deviance is −2 log conditional likelihood. A set's weight is the mean of its observations'."""

    @cached_property
    def _sets(self) -> Ints:
        return sets_of(self.observed)

    @cached_property
    def _sizes(self) -> SetSizes:
        return SetSizes.of(self.observed)

    @cached_property
    def _compared(self) -> Bools:
        """These are the rows that take part: those with a weight, in a set that has both outcomes."""
        return (self.observed.weights > 0) & (self._sizes.chosen > 0)[self._sets]

    @cached_property
    def _set_weights(self) -> Floats:
        return np.bincount(self._sets, self.observed.weights) / np.maximum(self._sizes.total, 1)

    @cached_property
    def compiled(self) -> CompiledLoss:
        from regspec.families.compiled import address_of
        from regspec.families.set_sums import BATCH_CELLS, conditional_likelihood, couple_sets

        sets = self._sets
        sizes = self._sizes
        counts = np.where(self._compared, self.observed.counts, 0)
        signs = np.where(sizes.cases <= sizes.controls, 1.0, -1.0)[sets]
        is_chosen = (self.observed.y > 0) == (signs > 0)
        chosen_weights = np.where(is_chosen, counts * self._set_weights[sets], 0.0)

        simple = sizes.chosen == 1
        in_simple = simple[sets] & self._compared
        # The rows of no simple set go to one more, which is never read.
        simple_set = np.where(in_simple, (np.cumsum(simple) - 1)[sets], simple.sum())

        mixed = np.flatnonzero(sizes.chosen > 1)
        mixed = mixed[np.lexsort((sizes.chosen[mixed], sizes.total[mixed]))]
        rows = np.flatnonzero(sizes.chosen[sets] > 1)
        # Sets of one shape come together, since they are worked out side by side.
        rows = rows[np.lexsort((sets[rows], sizes.chosen[sets[rows]], sizes.total[sets[rows]]))]
        members = np.repeat(rows, counts[rows].round().astype(np.int64))
        totals = sizes.total[mixed]
        chosen = sizes.chosen[mixed]

        header = [len(sets), simple.sum(), len(totals)]
        ints = np.concatenate([header, simple_set, totals, chosen, members]).astype(np.int64)
        by_row = [signs, np.where(in_simple, counts, 0.0), chosen_weights]
        floats = np.concatenate([*by_row, self._set_weights[simple], [0.0], self._set_weights[mixed]])
        tables = (totals + 2) * (chosen + 2)
        room = 4 * min(max(tables.max(initial=0), BATCH_CELLS), tables.sum())
        width = 2 * len(sets) + 2 * (simple.sum() + 1) + 1 + len(members) + totals @ totals + room
        address = address_of(conditional_likelihood, couple_sets)
        return CompiledLoss(address, floats, ints, int(width), int(simple.sum() + 1 + len(members)))

    def margins(self) -> tuple[Ints, Ints]:
        """Pair each case with each control of its set."""
        cases = np.flatnonzero(self._compared & (self.observed.y > 0))
        controls = np.flatnonzero(self._compared & (self.observed.y == 0))
        controls = controls[np.argsort(self._sets[controls], kind="stable")]
        first = np.searchsorted(self._sets[controls], self._sets[cases], "left")
        number = np.searchsorted(self._sets[controls], self._sets[cases], "right") - first
        turn = np.arange(number.sum()) - np.repeat(np.cumsum(number) - number, number)
        return np.repeat(cases, number), controls[np.repeat(first, number) + turn]

    def borrowed_scores(self, at: Derivatives, x: Floats) -> Floats:
        """A set's residuals sum to 0, so its rows' scores are taken about the set's own mean."""
        return self._set_means(x) * at.residual

    def independent_scores(self, scores: Floats) -> Floats:
        """The rows of a set are judged against each other, so only whole sets are independent."""
        return self._set_sums(scores)

    def _set_sums(self, x: Floats) -> Floats:
        sums = [np.bincount(self._sets, column) for column in x]
        return np.reshape(sums, (len(x), len(self._set_weights)))

    def _set_means(self, x: Floats) -> Floats:
        """Return each row's set's mean of each column."""
        weights = self.observed.weights
        totals = np.bincount(self._sets, weights)
        return (self._set_sums(x * weights) / np.where(totals > 0, totals, 1))[:, self._sets]
