"""Cross-validation by whole groups, where the loss sets rows against each other."""

import numpy as np
import pandas as pd
import pytest

from regspec import fit


@pytest.mark.parametrize(
    "method", ["select=forward(cv(4))", "penalty=lasso(lambda=c(1, 0.01), criterion=cv(4))"]
)
def test_a_cox_model_keeps_true_terms_however_much_its_groups_vary(method):
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(40), 10)
    data = pd.DataFrame({"x": rng.normal(size=400), "arm": g % 2, "g": g, "event": 1})
    data["time"] = rng.exponential(np.exp(-0.5 * data.x - 2 * data.arm - 1.5 * rng.normal(size=40)[g]))
    assert set(fit(f"Surv(time, event) ~ x + arm + (1 | g) | {method}", data).terms) == {"x", "arm"}
