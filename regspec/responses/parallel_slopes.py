"""The score test of proportional odds sets them against slopes that differ from one threshold to the next."""

import numpy as np

from regspec.arrays import Floats
from regspec.families.links import expit
from regspec.families.parameters import row_scores, score
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.responses.score_tests import Departures


def departures(rows: Rows, model: Coefficients) -> Departures:
    """Return, for each threshold but the first, the changes of its slopes from those that all share."""
    equations = rows.family.equations
    x = rows.dense(model.columns).T
    eta = rows.link(model)[0]
    at = rows.loss.derivatives(eta)
    # Each equation has its own slopes here, and they follow the intercepts.
    wider = _expected_information(eta, rows.weights, x)
    changes = slice(equations + len(x), None)
    own = np.zeros((equations + len(x), len(wider)))
    own[:equations, :equations] = np.eye(equations)
    own[equations:, equations:] = np.tile(np.eye(len(x)), equations)
    mixed = own @ wider[:, changes]
    regression = np.linalg.lstsq(own @ wider @ own.T, mixed)[0]
    efficient = np.eye(len(wider))[changes] - regression.T @ own
    return Departures(
        np.tile(model.columns, equations - 1),
        efficient @ score(at, x, equations, equations),
        wider[changes, changes] - mixed.T @ regression,
        lambda: efficient @ row_scores(rows.loss, at, x, equations, equations),
    )


def _expected_information(eta: Floats, weights: Floats, x: Floats) -> Floats:
    """Return the information averaged over the classes that each row might have had.

    It is the sum over classes of ∇π ∇π′ / π. A class's probability π depends only on the thresholds on
    either side of it, so only neighbouring equations have any information in common.
    """
    equations = len(eta)
    bounded = np.pad(eta, [(1, 1), (0, 0)], constant_values=[(np.inf, -np.inf), (0, 0)])
    # This product keeps its digits where a difference of two cumulative probabilities would not.
    chances = expit(bounded[:-1]) * expit(-bounded[1:]) * -np.expm1(np.diff(bounded, axis=0))
    chances = np.maximum(chances, np.finfo(float).tiny)
    densities = expit(eta) * expit(-eta)

    z = np.vstack([np.ones(len(weights)), x])
    slopes = equations + np.arange(equations * len(x)).reshape(equations, len(x))
    places = np.column_stack([np.arange(equations), slopes])
    total = np.zeros((places.size, places.size))
    for k, own in enumerate(places):
        curvature = densities[k] * (densities[k] / chances[k] + densities[k] / chances[k + 1])
        total[np.ix_(own, own)] = (z * (weights * curvature)) @ z.T
        if k:
            shared = (z * (weights * densities[k - 1] * densities[k] / chances[k])) @ z.T
            total[np.ix_(own, places[k - 1])] = total[np.ix_(places[k - 1], own)] = -shared
    return total
