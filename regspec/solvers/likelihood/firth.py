"""Firth's (1993) logistic fit minimises deviance − log det(information), and is always finite."""

import numpy as np

from regspec.arrays import Ints
from regspec.errors import ConvergenceError
from regspec.problem.design import Design
from regspec.solvers.likelihood.aliasing import estimable
from regspec.solvers.likelihood.firth_deviance import FirthDeviance
from regspec.solvers.likelihood.firth_minima import minima
from regspec.solvers.likelihood.regression import Regression
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.path import Solution

# The fit is done when a step, squared and in standard errors, is below this.
FIRTH_TOLERANCE = 1e-14


def fit_firth(design: Design, columns: Ints) -> Solution:
    """Return Firth's fit of the intercept and those of these columns that are not aliased.

    Its deviance is the ordinary one, with no penalty.
    """
    independent = estimable(design, columns)
    if not len(independent.beta):
        return fit_columns(design, columns)  # there is nothing to estimate
    objective = FirthDeviance.of(design, independent.columns)
    start = objective.to_theta @ independent.beta
    # `minima` solves a batch of constrained problems. This batch has one, with no contrast and no height.
    no_contrast = np.zeros((1, 0, len(start)))
    found = minima(objective, start[None], no_contrast, np.array([np.nan]), FIRTH_TOLERANCE)
    if np.isinf(found.value[0]):
        raise ConvergenceError("Firth's fit did not converge. Use fewer terms, or penalty=ridge.")
    beta = np.linalg.solve(objective.to_theta, found.theta[0])
    coefficients = Regression.of(design, independent.columns).coefficients(beta)
    return Solution(coefficients, float(design.deviances(coefficients)[0]), independent.notes)
