"""What a model must take from its training rows in order to give limits and means for new ones."""

from dataclasses import replace

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.families.risk_sets import PartialLikelihood
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.results.record import Covariance
from regspec.results.responses import Inverse


def covariance_of(design: Design, matrix: Floats, columns: Ints, model: Coefficients | None) -> Covariance:
    """`matrix` is in the solver's units. Given its `model`, a baseline hazard's error is added."""
    centre, unit = design.model.centre[columns], design.model.unit[columns]
    if design.family.has_intercept:
        return Covariance(matrix, columns, centre, unit)
    assert isinstance(design, Rows)
    # The hazard is relative to that of the training average, which therefore has no error.
    x = design.dense(columns).T
    mean = x @ design.weights / design.weight
    found = Covariance(matrix, columns, centre + mean * unit, unit)
    return _with_baseline_error(found, design, x - mean[:, None], model) if model else found


def _with_baseline_error(found: Covariance, design: Rows, x: Floats, model: Coefficients) -> Covariance:
    """The two parts of the variance of a cumulative hazard (Tsiatis, 1981), as R's survfit has them."""
    loss = design.loss
    assert isinstance(loss, PartialLikelihood)
    at, line, (time, weights, _) = loss.derivatives(design.link(model)[0]), loss.timeline, loss.terms
    hazards = loss.risks_and_hazards(at)[1]
    by_term = np.vstack([hazards, hazards**2 / weights, loss.risk_set_means(at, x) * hazards])
    by_time = np.array([np.bincount(time, values, len(line.time)) for values in by_term]).T
    cuts = np.searchsorted(line.stratum, np.arange(1, line.stratum.max() + 1))
    sums = [np.cumsum(own[1:], axis=0) for own in np.split(by_time, cuts)]
    return replace(
        found,
        hazard_variances=tuple(own[:, 1] / own[:, 0] ** 2 for own in sums),
        risk_means=tuple(own[:, 2:] / own[:, :1] for own in sums),
    )


def smearing_of(design: Design, model: Coefficients, inverse: Inverse) -> float:
    def total(rows: Rows) -> float:
        return float(rows.weights @ inverse.smear(rows.y - rows.family.mean(rows.link(model)[0])))

    with np.errstate(over="ignore"):
        return design.total(total) / design.weight
