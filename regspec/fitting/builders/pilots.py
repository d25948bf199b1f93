"""The adaptive lasso (Zou, 2006) weights its penalty by the coefficients of a first, pilot fit."""

from collections.abc import Callable
from functools import partial

import numpy as np

from regspec.errors import DataError, counted
from regspec.estimators.estimator import Estimator
from regspec.language.values import Choice
from regspec.language.words.criteria import CRITERIA
from regspec.methods.estimator_path import EstimatorPath
from regspec.methods.method import Method
from regspec.methods.penalised import Penalised
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample
from regspec.solvers.descent.path_solver import unpenalised
from regspec.tuning.choosing import choose
from regspec.tuning.folds import TUNING, held_out
from regspec.tuning.resampling import Resampled

FOLDS = 10


def pilot_for(
    adaptive: Choice | bool, design: Design, seed: int, estimator: Estimator
) -> Callable[[Design], Coefficients]:
    """Return the function that fits the pilot. The whole design settles its kind, for every training set."""
    has_own_fits = not (estimator.minimises_family_loss or estimator.has_smooth_version)
    if adaptive is not True:
        if design.p >= design.n - max(design.absorbed, 1):
            raise DataError(
                f"adaptive=plain needs the unpenalised fit, which {counted(design.p, 'column')} and "
                f"{counted(design.n, 'row')} do not determine. Write adaptive=true."
            )
        return partial(_own_plain, estimator) if has_own_fits else _plain
    if not isinstance(design, Rows):
        raise DataError("adaptive=true needs the rows together in memory. Write adaptive=plain.")
    options = Penalised((1.0 if design.wide else 0.0,))
    return partial(_cross_validated, EstimatorPath(options, estimator) if has_own_fits else options, seed)


def _own_plain(estimator: Estimator, design: Design) -> Coefficients:
    return estimator.fit_all(design).coefficients


def _plain(design: Design) -> Coefficients:
    return unpenalised(design, np.arange(design.p)).coefficients


def _cross_validated(method: Method, seed: int, design: Design) -> Coefficients:
    assert isinstance(design, Rows)
    sample = Sample(design, np.arange(len(design.y)), {}, None)
    scheme = CRITERIA["cv"](folds=min(FOLDS, max(sample.units.count, 2)))
    splits = design.splits(held_out(sample, scheme, seed, TUNING)[0])
    pick = choose(
        design, method, None, Resampled(design.response.tuning_metric, one_se=False), [lambda: splits]
    )
    return pick.path.coefficients.take([pick.index])
