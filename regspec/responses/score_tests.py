"""Score tests of an assumption: that the model needs none of some further coefficients."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.problem.coefficients import Coefficients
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

    def by_term(self, layout: Layout, smooths: Mapping[int, int]) -> dict[str, Ints]:
        """Return the places of each term's departures. A curve's straight line counts as a part of it."""
        curve_of = {line: curve for curve, line in smooths.items()}
        present = layout.term_of[self.columns].tolist()
        owners = np.array([curve_of[term] if curve_of.get(term) in present else term for term in present])
        return {layout.terms[term]: np.flatnonzero(owners == term) for term in np.unique(owners)}

    def along_curves(self, layout: Layout, model: Coefficients) -> "Departures":
        """Return these with one departure for each curve, in which its fitted shape grows or shrinks.

        Its separate columns each rest on a few rows, and tests of them all would reject too often.
        """
        curves = layout.curve_of[self.columns]
        if (curves < 0).all() or len(np.unique(self.columns)) < len(self.columns):
            return self
        slopes = model.dense(len(layout.columns)).reshape(-1, len(layout.columns))[0, self.columns]
        directions = list(np.eye(len(curves))[curves < 0])
        for curve in np.unique(curves[curves >= 0]):
            shape = np.where(curves == curve, slopes, 0.0)
            if shape.any():
                directions.append(shape / np.abs(shape).max())
        basis = np.array(directions)
        columns = self.columns[np.abs(basis).argmax(axis=1)]
        return Departures(
            columns, basis @ self.score, basis @ self.variance @ basis.T, lambda: basis @ self.row_scores()
        )

    def chi_square(self, wanted: Ints) -> tuple[float, int]:
        """Return the statistic for some of them together, and its degrees of freedom."""
        score = self.score[wanted]
        solved, _, rank, _ = np.linalg.lstsq(
            self.variance[np.ix_(wanted, wanted)], score, UNINFORMATIVE_SHARE
        )
        return float(score @ solved), int(rank)
