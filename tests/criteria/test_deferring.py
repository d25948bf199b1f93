"""A fold goes on to the deferred λ from its own last fit, and scores them as the whole path would."""

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.methods import penalised
from regspec.solvers.descent.path_solver import PathSolver
from regspec.solvers.descent.problem import points_of


@pytest.fixture(scope="module")
def data():
    """The best λ is late, since the classes depend on small differences between near copies."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=(120, 44))
    x[:, 9:] = x[:, [8]] + 0.003 * rng.normal(size=(120, 35))
    utility = 1000 * (x[:, 9:13] - x[:, 13:17]) + np.outer(x[:, 0], [4, 0, 0, -4])
    chosen = (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)
    frame = pd.DataFrame(5 + 20 * x).add_prefix("x")
    return frame.assign(y=np.array(list("abcd"))[chosen], w=rng.uniform(1, 3, 120))


def fitted(data, clauses):
    return regspec.fit(f'y ~ cols("x*") | family=multinomial | {clauses}', data)


def test_each_fold_resumes_from_the_solution_at_its_last_lambda(monkeypatch, data):
    solve = PathSolver.solve
    deviances_at_ends = []
    deviances_at_starts = []

    def watched(solver, lambdas, stopping, warm=None):
        segment = solve(solver, lambdas, stopping, warm)
        if solver.source and warm:
            point = np.zeros(solver.problem.size)
            point[warm.coefficients] = warm.values
            start = solver.problem.coefficients(points_of(np.arange(len(point)), point[None]))
            deviances_at_starts.append(solver.design.deviances(start)[0])
        elif solver.source:
            deviances_at_ends.append(segment.deviances[-1])
        return segment

    monkeypatch.setattr(PathSolver, "solve", watched)
    monkeypatch.setattr(penalised, "COSTLY_CLASS_CELLS", 0)
    fitted(data, "penalty=lasso(criterion=cv(3))")
    assert len(deviances_at_starts) == 3
    np.testing.assert_allclose(sorted(deviances_at_starts), sorted(deviances_at_ends), rtol=1e-6)


@pytest.mark.parametrize(
    "clauses",
    [
        "penalty=lasso(criterion=cv(3)) | keep=x0 | weights=w",
        "penalty=lasso(criterion=cv(3), grouped=true)",
    ],
)
def test_resumed_folds_score_as_the_whole_path_does(monkeypatch, data, clauses):
    whole = fitted(data, clauses)
    monkeypatch.setattr(penalised, "COSTLY_CLASS_CELLS", 0)
    resumed = fitted(data, clauses)
    listed = len(resumed.path)
    assert listed > 50
    assert resumed.chosen["lambda"] == pytest.approx(whole.chosen["lambda"])
    for column in ("score", "score_se"):
        np.testing.assert_allclose(resumed.path[column], whole.path[column][:listed], rtol=1e-3)
