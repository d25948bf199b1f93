"""The draws of multiple imputation allow for groups of rows that are alike, such as clusters."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from regspec.arrays import Bools, Floats, Ints
from regspec.runtime.caching import cached_property

# A column is taken to be its groups' own if its values would agree so well by chance less often than this.
CHANCE_AGREEMENT = 0.01


@dataclass(frozen=True, eq=False)
class RowGroups:
    """This is one way to group the rows."""

    codes: Ints  # by row, numbered from 0 without gaps
    counts: Floats  # by row: how many observations it stands for

    @staticmethod
    def of(codes: Ints, counts: Floats) -> "RowGroups":
        return RowGroups(np.unique(codes, return_inverse=True)[1], counts)

    @cached_property
    def sizes(self) -> Floats:
        """Return the observations in each group."""
        return self.sums(self.counts)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def _members(self) -> Any:
        rows = np.arange(len(self.codes))
        return csr_array((np.ones(len(rows)), (self.codes, rows)))

    def sums(self, values: Floats) -> Floats:
        """Return each group's sum of a vector, or of each column of a matrix."""
        return self._members @ values

    def means(self, matrix: Floats) -> Floats:
        """Return each group's mean of each column."""
        return self.sums(matrix * self.counts[:, None]) / self.sizes[:, None]

    def own_values(self, values: Floats, present: Bools) -> Floats | None:
        """Return each group's one value, which is NaN if it has none. Return None if rows have their own."""
        own = np.full(len(self), np.nan)
        own[self.codes[present]] = values[present]
        if (own[self.codes[present]] != values[present]).any():
            return None
        known = own[~np.isnan(own)]
        shares = np.unique(known, return_counts=True)[1] / len(known)
        repeats = int(present.sum()) - len(known)
        return own if (shares @ shares) ** repeats < CHANCE_AGREEMENT else None

    def drawn_intercepts(self, residuals: Floats, random: np.random.Generator) -> Floats:
        """Draw a random intercept for each group and each column of residuals, and return them by row.

        The two variances are those of the analysis of variance.
        """
        means = self.means(residuals)
        within = self.counts @ (residuals - means[self.codes]) ** 2 / (self.sizes.sum() - len(self))
        noise = np.maximum(within, 1e-12) / self.sizes[:, None]
        between = np.maximum(np.mean(means**2 - noise, axis=0), 0)
        reliability = between / (between + noise)
        intercepts = reliability * means + np.sqrt(reliability * noise) * random.standard_normal(means.shape)
        return intercepts[self.codes]


class RandomSlope(NamedTuple):
    """Its effects multiply `base` plus `loadings` times the model's columns, and so follow their draws."""

    groups: RowGroups
    base: Floats  # by row
    loadings: Floats  # by column

    def standardised(self, centre: Floats, unit: Floats) -> "RandomSlope":
        """Return it for the columns standardised so. There may be further ones, which have no loading."""
        loadings = np.pad(self.loadings, (0, len(unit) - len(self.loadings)))
        return RandomSlope(
            self.groups, self.base + loadings @ centre, loadings * np.where(np.isinf(unit), 0, unit)
        )
