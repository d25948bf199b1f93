"""This lets a training set be fitted though it lacks a class, or has one outcome only.

The rows that it is to predict are then the hardest of all, so leaving the fold out would flatter the model.
The likelihood of such a set is greatest in the limit where the absent outcomes have no chance.
"""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Ints
from regspec.errors import DataError
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.outcomes import with_present_outcomes
from regspec.problem.rows import Rows
from regspec.responses.reading import shown

# Log odds that stand for infinity. They outweigh any finite fit, and exp() of them is still a number.
FAR_ETA = 300.0


@dataclass(frozen=True, eq=False)
class AbsentOutcomes:
    original: Rows
    present: Ints  # the classes that the rows have
    design: Rows | None  # the rows with a response of those classes alone; None if there is nothing to fit

    def constant_models(self, count: int) -> Coefficients:
        """Return copies of the model with no terms, which predicts the one outcome that the rows have."""
        intercepts = np.tile(self.original.null_intercepts, (count, 1))
        return self.original.model.coefficients(intercepts, np.arange(0), np.zeros((count, 0)))

    def for_all_classes(self, models: Coefficients) -> Coefficients:
        """Turn models of `design` into models of the original response."""
        family = self.original.family
        count = len(models)
        if family.predictors > 1:
            # An absent class lies far below the first that is present, in every row.
            like = np.zeros(family.equations, int)
            like[self.present] = np.arange(len(self.present))
            intercepts = models.intercepts[:, like] - FAR_ETA
            intercepts[:, self.present] = models.intercepts
            return Coefficients(intercepts, models.columns, models.slopes[:, like])
        # Equation k is the log odds of a class above k. Those on the two sides of an absent class coincide.
        ends = np.full((count, 1), FAR_ETA)
        padded = np.hstack([ends, models.intercepts.reshape(count, -1), -ends])
        present_so_far = np.searchsorted(self.present, np.arange(family.equations), side="right")
        slopes = models.slopes.reshape(count, 1, len(models.columns))
        return Coefficients(padded[:, present_so_far], models.columns, slopes)


def absent_outcomes(training: Design) -> AbsentOutcomes | None:
    """Return None for rows that can be fitted as they are."""
    if training.family.quadratic or not training.response.lacks_outcome(training.tally):
        return None
    if not isinstance(training, Rows):
        # Other fits reach the limit by themselves, but thresholds that meet cannot be fitted.
        if training.response.ordered:
            absent = training.response.classes[int(np.argmin(training.tally))]
            raise DataError(
                f"The response is never {shown(absent)}, and an ordinal fit without one of its classes needs "
                "the rows together in memory. Merge that class with another, or use criterion=BIC."
            )
        return None
    return AbsentOutcomes(training, np.flatnonzero(training.tally), with_present_outcomes(training))
