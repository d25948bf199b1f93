"""Score tests of an assumption: that the model needs none of some further coefficients."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.layout import Layout

# A direction with less than this share of the largest variance has no information.
UNINFORMATIVE_SHARE = 1e-10
# In a table of tests this names the row for all terms together, since no term can be called so.
ALL_TERMS = ""


@dataclass(frozen=True, eq=False)
class Departures:
    """These are the further coefficients, such as a drift in time for each column, at their value of 0.

    The variance and the rows' scores allow for the model's own coefficients having been estimated.
    """

    columns: Ints  # the design's column that each belongs to
    score: Floats
    variance: Floats
    row_scores: Callable[[], Floats]  # departures by rows, for a robust variance

    def by_term(self, layout: Layout) -> dict[str, Ints]:
        """Return the places of each term's departures."""
        owners = layout.term_of[self.columns]
        return {layout.terms[term]: np.flatnonzero(owners == term) for term in np.unique(owners)}

    def chi_square(self, wanted: Ints) -> tuple[float, int]:
        """Return the statistic for some of them together, and its degrees of freedom."""
        score = self.score[wanted]
        solved, _, rank, _ = np.linalg.lstsq(
            self.variance[np.ix_(wanted, wanted)], score, UNINFORMATIVE_SHARE
        )
        return float(score @ solved), int(rank)
