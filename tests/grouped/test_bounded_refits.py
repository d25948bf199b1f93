"""A search that rules moves out by bounds must walk exactly where one that refits every move does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import regspec
from regspec.solvers.search.bounded_refits import BoundedRefits
from regspec.solvers.search.refitted_moves import RefittedMoves


def study(seed, rows=300, columns=10):
    """Two columns matter only together, one is a property of the groups, and one is a copy."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns))
    group = rng.integers(25, size=rows)
    x[:, 1] = x[:, 0] + 0.2 * x[:, 1]
    x[:, 2] = rng.standard_normal(25)[group] + 0.1 * x[:, 2]
    x[:, 5] = x[:, 4]
    eta = 2 * (x[:, 0] - x[:, 1]) + 0.3 * x[:, 2] + 0.5 * np.cos(2 * x[:, 3]) + rng.normal(0, 0.5, 25)[group]
    data = pd.DataFrame(x).add_prefix("x").assign(g=group, f=rng.choice(list("abc"), rows))
    return data.assign(y=rng.poisson(np.exp(eta)))


@pytest.mark.parametrize(
    "spec",
    [
        "y ~ . + f:x6 + (1 | g) | select=forward",
        "y ~ . - x5 + (1 | g) + (1 | f) | select=backward",
        "y ~ . + (1 | g) | family=poisson | select=hybrid(max=5)",
        "y ~ . - x5 | family=poisson | absorb=g | select=stepwise(AIC, start=full)",
        "y ~ s(.) - s(g) - g | select=forward(max=8)",
    ],
)
def test_the_walk_is_that_of_refitting_every_move(spec, monkeypatch):
    data = study(len(spec))
    bounded = regspec.fit(spec, data)
    monkeypatch.setattr(BoundedRefits, "best", RefittedMoves.best)
    refitted = regspec.fit(spec, data)
    assert bounded.terms == refitted.terms
    assert list(bounded.path["size"]) == list(refitted.path["size"])
    assert_allclose(bounded.path["score"], refitted.path["score"], atol=1e-3)


def test_most_of_many_weak_terms_get_no_fit_of_their_own(monkeypatch):
    from regspec.solvers.blocks.lone_variance import LoneVarianceLikelihood

    fits = []
    maximise = LoneVarianceLikelihood.maximise
    monkeypatch.setattr(LoneVarianceLikelihood, "maximise", lambda *given: fits.append(1) or maximise(*given))
    regspec.fit("y ~ . + (1 | g) | select=forward(max=5)", study(0, columns=100))
    assert 0 < len(fits) < 5 * 100 / 2
