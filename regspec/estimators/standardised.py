"""The solvers of smooth losses expect noise of unit size, so a robust design is restated for them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from regspec.families.family import Family
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows


@dataclass(frozen=True)
class Standardising:
    """The solvers' response is (response − offset − centre) / unit, and their loss is that of `smooth`."""

    centre: float
    unit: float
    deviance_unit: float  # a deviance of the standardised response, times this, is in the response's units
    smooth: Family
    original: Family  # its deviance is the estimator's own, in the response's units
    reported: Mapping[str, float]  # what a fit that rests on these choices shows of them

    def applied(self, rows: Design) -> Rows:
        """Return any rows of the sample as the solvers are to see them."""
        assert isinstance(rows, Rows)
        y = (rows.y - rows.offset - self.centre) / self.unit
        model = replace(rows.model, family=self.smooth)
        return replace(rows, model=model, y=y, offset=np.zeros_like(y), shortcut=None, folds=None)

    def undone(self, rows: Design) -> Rows:
        """Return such rows in the response's units again, less their offset."""
        assert isinstance(rows, Rows)
        model = replace(rows.model, family=self.original)
        return replace(rows, model=model, y=self.centre + self.unit * rows.y, shortcut=None)

    def restored(self, rows: Design, models: Coefficients) -> Coefficients:
        """Return the models that the solvers fitted to some standardised rows, as models of the response."""
        intercepts = self.centre + self.unit * models.intercepts
        return Coefficients(intercepts, models.columns, self.unit * models.slopes)
