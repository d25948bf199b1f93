"""The score test of proportional odds sets them against slopes that differ from one threshold to the next."""

import numpy as np

from regspec.arrays import Floats
from regspec.families.parameters import information, row_scores, score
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
    wider = _expected_information(rows, eta, x)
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


def _expected_information(rows: Rows, eta: Floats, x: Floats) -> Floats:
    """Return the information averaged over the classes that each row might have had."""
    equations = rows.family.equations
    total = np.zeros(())
    for outcome, chances in enumerate(rows.family.mean(eta)):
        supposed = rows.observed._replace(
            y=np.full(len(chances), float(outcome)), weights=rows.weights * chances
        )
        loss = rows.family.loss(supposed)
        total = total + information(loss, loss.derivatives(eta), x, equations, equations)
    return total
