"""A training set may learn something, such as how to fill gaps, before any model is fitted to it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from regspec.problem.rows import Rows


class Preprocessing:
    """This changes rows by what one training set has learnt. The base class has learnt nothing.

    A subclass may replace any field of the rows: the matrix, the response, the offset, the weights or the
    model. Inside nested resampling the rows that it is given have been changed once already, so it works
    from originals of its own, which it finds by `rows.positions`.
    """

    def for_prediction(self, rows: "Rows") -> "Rows":
        """Return any rows as the training set's model is to see them. Their response plays no part."""
        return rows

    def for_fitting(self, training: "Rows") -> "Rows":
        """Return the training rows as they are to be fitted. This may use their response."""
        return self.for_prediction(training)
