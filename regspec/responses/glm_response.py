"""Numbers and proportions both have one value in each row, which a generalised linear model fits."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.errors import DataError, listing
from regspec.estimators.fitted import Fitted
from regspec.families.catalogue import family_named
from regspec.families.glm import GLM
from regspec.language.syntax import Expr
from regspec.language.values import Choice
from regspec.language.words.families import FAMILIES
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.responses import influence, misfit
from regspec.responses.reading import Cells, TrainingData, Values, are_whole
from regspec.responses.response import Misfit, Response


@dataclass(frozen=True)
class GLMResponse(Response):
    exposed: bool = False  # y is a count divided by the weights

    @property
    def glm(self) -> GLM:
        assert isinstance(self.family, GLM)
        return self.family

    @property
    def weights_are_trials(self) -> bool:
        return self.exposed

    def values(self, cells: Cells, counts: Floats, relative: Floats) -> Values:
        y = cells.finite_numbers(self.expr)
        self._require_in_range(y, cells)
        ones = np.ones(cells.size)
        if self.exposed:
            return Values(y, counts, relative=ones, trials=relative)
        return Values(y, counts, relative, trials=ones)

    def _require_in_range(self, y: Floats, cells: Cells) -> None:
        accepted = self.glm.accepts(y, self.exposed)
        if accepted.all():
            return
        row = int(np.argmin(accepted))
        others = (family_named(word.name) for word in reversed(FAMILIES.words))
        of_means = (other for other in others if isinstance(other, GLM) and other.has_likelihood)
        willing = [other.name for other in of_means if other.accepts(y, False).all()]
        raise DataError(
            f"The {self.glm.name} response {self.expr} must be {self.glm.takes}, and is {y[row]:g} at "
            f"{cells.place(row)}. family={listing(willing, last='or')} would take it."
        )

    def influence(self, fitted: Fitted, rows: Rows, model: Coefficients) -> Floats:
        return influence.of_glm(fitted, rows, model)

    def misfit_notes(self, fit: Misfit) -> list[str]:
        return misfit.notes(fit)

    def losses(self, metric: str, y: Floats, eta: Floats) -> Floats:
        eta = self.glm.bounded(eta, y)
        if metric == "deviance":
            return self.glm.unit_deviance(y, eta)
        gap = y - self.glm.mean(eta)
        return np.abs(gap) if metric == "mae" else gap**2


def is_exposed(expr: Expr, word: Choice, data: TrainingData) -> bool:
    """Say whether the response is a rate or a proportion, whose weights are its exposures or trials."""
    y = data.used.finite_numbers(expr)
    family = family_named(word.name)
    if not (isinstance(family, GLM) and family.takes_exposure):
        return False
    weighted = data.spec.weight_column is not None and not data.spec.has_counts
    return weighted and not are_whole(y).all()
