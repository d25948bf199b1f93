"""Steps by p-value use the tests that the sampling of the rows calls for.

Where errors are classical, the change in the deviance gives the test. Otherwise each term is tested in the
larger of the two models, by Wald's statistic on robust errors. Under multiple imputation it is the
pooled test of the fits to all the imputations.
"""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.estimators.covariance.pooled import pooled_f_test, pooled_squares
from regspec.estimators.covariance.rule import (
    NO_SHARE,
    ParameterCovariance,
    parameter_covariance,
    rule_for,
    wald_statistic,
)
from regspec.estimators.estimator import Estimator
from regspec.estimators.maximum_likelihood import MaximumLikelihood
from regspec.estimators.pooled import by_imputation, pooled_fit
from regspec.problem.design import Design
from regspec.problem.imputations import imputations_of
from regspec.runtime.jobs import checkpoint
from regspec.solvers.likelihood.dispersion import choosing_dispersion, is_overdispersed
from regspec.solvers.path import Solution
from regspec.solvers.search import significance
from regspec.solvers.search.moves import Move
from regspec.solvers.search.walk import Walk


def errors_of_steps(design: Design) -> str:
    """Return the kind of errors that the steps' tests use."""
    tested = design.family.dispersion == "auto" and not design.blocks
    overdispersed = tested and is_overdispersed(design, choosing_dispersion(design))
    return rule_for(design.sampling, design.family, overdispersed).kind


def entry(walk: Walk, estimator: Estimator, level: float) -> Move | None:
    """Return the addition with the lowest p-value, if that is at most `level`."""
    tests = _RobustTests.of(walk.design, estimator)
    if tests is None:
        return significance.entry(walk, level)
    if not walk.addable().any():
        return None
    here = tests.finite_fit(walk.here.terms)
    logs = {}
    for term in np.flatnonzero(walk.addable()).tolist():
        errors = tests.errors(walk.layout.after_move(walk.here.terms, term), here)
        if errors is not None:
            logs[term] = _log_pvalue(errors, term, level)
        elif move := significance.entry(walk, level, among=_alone(walk, term)):
            logs[term] = move.score
        checkpoint()
    passing = [term for term in sorted(logs, key=logs.__getitem__) if logs[term] <= np.log(level)]
    return _first_open_move(walk, passing)


def removal(walk: Walk, estimator: Estimator, level: float) -> Move | None:
    """Return the removal with the highest p-value, if that is above `level` or the model is barred."""
    tests = _RobustTests.of(walk.design, estimator)
    errors = tests.errors(walk.here.terms) if tests and walk.removable().any() else None
    if errors is None:
        return significance.removal(walk, level)
    # Of two terms that tie, the later one goes.
    logs = {term: _log_pvalue(errors, term) for term in np.flatnonzero(walk.removable())[::-1].tolist()}
    least = np.log(level) if walk.eligible(walk.here) else -np.inf
    failing = [term for term in sorted(logs, key=lambda term: -logs[term]) if logs[term] > least]
    return _first_open_move(walk, failing)


@dataclass(frozen=True)
class _RobustTests:
    design: Design
    estimator: Estimator

    @staticmethod
    def of(design: Design, estimator: Estimator) -> "_RobustTests | None":
        """Return None where the errors are classical, and there is a likelihood ratio to test by."""
        if estimator.tests_steps_itself(design):
            return _RobustTests(design, estimator)
        is_classical = errors_of_steps(design) == "classical" and design.family.has_likelihood
        if is_classical and imputations_of(design) is None:
            return None
        searching = estimator if estimator.searches_own_fits else MaximumLikelihood()
        return _RobustTests(design, searching)

    def finite_fit(self, terms: Bools, near: Solution | None = None) -> Solution | None:
        """Return the fit of these terms, or None under separation. It may start from one that is `near`."""
        solution = pooled_fit(self.estimator, self.design, self.design.layout.columns_of(terms), near)
        return None if solution.separated else solution

    def errors(self, terms: Bools, near: Solution | None = None) -> list[ParameterCovariance] | None:
        """Return the errors of the model of these terms, for each imputation or else once.

        Under separation there are none, since a coefficient is infinite, and the likelihood ratio has to
        decide.
        """
        solution = self.finite_fit(terms, near)
        if solution is None:
            return None
        fits = by_imputation(self.design, solution)
        return [parameter_covariance(self.estimator.fitted(rows, own)) for rows, own in fits]


def _log_pvalue(fits: list[ParameterCovariance], term: int, level: float = 1.0) -> float:
    """Return the log p-value of a term's columns. A term that cannot be tested has a p-value of 1.

    So has one whose p-value is proven to be above `level`, which spares finding its degrees of freedom.
    """
    errors = fits[0]
    contrasts = _testable_contrasts(errors, term)
    if not len(contrasts):
        return 0.0
    count = float(len(contrasts))
    if len(fits) > 1:
        f, df = _pooled_test(fits, contrasts)
    elif scaled := errors.test_over_time(contrasts):
        f, count, df = scaled
    else:
        statistic = wald_statistic(contrasts @ errors.fitted.theta, contrasts @ errors.matrix @ contrasts.T)
        # Student's t has heavier tails than the normal distribution, whatever its degrees of freedom.
        if count == 1 and significance.log_chi_square_tail(np.array(statistic), np.array(1)) > np.log(level):
            return 0.0
        f, df = errors.f_test(statistic, contrasts)
    if np.isnan(f):
        return 0.0
    if df == np.inf:
        return float(significance.log_chi_square_tail(np.array(f * count), np.array(count)))
    return float(significance.log_f_tail(np.array(f * count), np.array(df), np.array(count), np.array(df)))


def _pooled_test(fits: list[ParameterCovariance], contrasts: Floats) -> tuple[float, float]:
    """Return F and its denominator's degrees of freedom, for contrasts of the first fit's parameters."""
    # Each fit may have whitened its columns in its own way, so they meet in the design's own.
    parameters = fits[0].fitted.regression.parameters
    natural = contrasts @ parameters.whitened(np.eye(parameters.size)).T
    thetas = np.array([own.fitted.regression.parameters.natural(own.fitted.theta) for own in fits])
    within = np.mean([own.fitted.natural(own.matrix) for own in fits], axis=0)
    squares = pooled_squares(thetas @ natural.T, natural @ within @ natural.T)
    return pooled_f_test(squares, contrasts, len(fits), fits[0])


def _testable_contrasts(errors: ParameterCovariance, term: int) -> Floats:
    """Return contrasts that span the term's slopes, less any that rest on a single row, cluster or time. One
    such level must not cost a factor its place."""
    regression = errors.fitted.regression
    parameters = regression.parameters
    own = parameters.by_column(regression.design.layout.term_of[parameters.columns] == term, 0) > 0
    contrasts = parameters.natural(np.eye(parameters.size)).T[own]
    if errors.unsupported is None or not len(contrasts):
        return contrasts
    root = np.linalg.cholesky(contrasts @ errors.fitted.inverse @ contrasts.T)
    contrasts = np.linalg.solve(root, contrasts)
    shares, axes = np.linalg.eigh(contrasts @ errors.unsupported @ contrasts.T)
    return axes[:, shares <= NO_SHARE].T @ contrasts


def _first_open_move(walk: Walk, terms: list[int]) -> Move | None:
    """Return the move of the first of these terms that the walk allows."""
    for term in terms:
        if move := walk.best(_alone(walk, term), lambda deviance, size: np.zeros_like(deviance)):
            return move
    return None


def _alone(walk: Walk, term: int) -> Bools:
    return np.arange(len(walk.here.terms)) == term
