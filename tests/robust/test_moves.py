"""A search for a robust loss rules most moves out unfitted, and walks as it would by refitting all."""

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.solvers.robust import moves
from regspec.solvers.robust.linear_problem import LinearProblem
from regspec.solvers.search.refitted_moves import RefittedMoves


@pytest.mark.parametrize("family", ["huber", "quantile(0.8)"])
@pytest.mark.parametrize("search", ["forward(max=5)", "stepwise"])
def test_the_walk_is_that_of_refitting_every_move(monkeypatch, family, search):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(150, 30)) + rng.normal(size=(150, 1))
    group = rng.integers(0, 3, 150)
    y = 100 * (x[:, :3] @ [1, -0.6, 0.3] + group / 2 + rng.standard_t(2, 150))
    data = (
        pd.DataFrame(x).add_prefix("x").assign(y=y, g=np.array(list("abc"))[group], w=rng.uniform(1, 3, 150))
    )
    spec = f"y ~ . + g:x0 | family={family} | weights=w | select={search}"
    fits = []
    prepare = LinearProblem.of
    monkeypatch.setattr(LinearProblem, "of", lambda *given: fits.append(1) or prepare(*given))
    bounded = regspec.fit(spec, data)
    count = len(fits)
    monkeypatch.setattr(moves, "BoundedRefits", lambda *given: RefittedMoves(*given[:3]))
    refitted = regspec.fit(spec, data)
    np.testing.assert_allclose(bounded.path["deviance"], refitted.path["deviance"], rtol=1e-9)
    np.testing.assert_allclose(bounded.coef, refitted.coef, atol=1e-6)
    assert count < 0.75 * (len(fits) - count)
