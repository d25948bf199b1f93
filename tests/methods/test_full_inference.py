"""The fit of every term gives infer=full its table, and an average of models its limits."""

import numpy as np
import pandas as pd
import pytest

import regspec

RANDOM = np.random.default_rng(4)
DATA = pd.DataFrame(RANDOM.normal(size=(120, 3)), columns=["a", "b", "c"]).assign(site=np.arange(120) // 8)
DATA["y"] = (
    0.5 * DATA["a"] + 0.15 * DATA["b"] + RANDOM.normal(size=15)[DATA["site"]] + RANDOM.normal(size=120)
)
MODELS = ["y ~ a + b + c", "y > 0 ~ a + b + c | cluster=site", "y ~ a + b + c + (1 | site)"]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("method", ["select=subset(AICc, within=4, average=true)", "penalty=lasso(0.2)"])
def test_the_table_and_the_contrasts_are_those_of_the_plain_fit(model, method):
    plain = regspec.fit(model, DATA)
    fit = regspec.fit(f"{model} | {method} | infer=full", DATA)
    np.testing.assert_allclose(fit.table(), plain.table(), rtol=1e-5)
    np.testing.assert_allclose(fit.contrast("c"), plain.contrast("c"), rtol=0.01)
    assert "fit of every term" in " ".join(fit.summary().split())


@pytest.mark.parametrize("model", MODELS)
def test_an_average_has_the_limits_of_the_plain_fit(model, tmp_path):
    fit = regspec.fit(f"{model} | select=subset(AICc, top=8, average=true)", DATA)
    fit.save(tmp_path / "average.json")
    expected = regspec.fit(model, DATA).table(0.9)[["lower", "upper"]]
    np.testing.assert_allclose(
        regspec.load(tmp_path / "average.json").table(0.9)[["lower", "upper"]], expected
    )


def test_too_few_rows_for_every_term_leave_no_limits():
    spec = "y ~ (a + b + c)^3 | select=subset(EBIC, top=3, average=true)"
    assert "lower" not in regspec.fit(spec, DATA[:8]).table()
    with pytest.raises(regspec.DataError, match="too few rows"):
        regspec.fit(f"{spec} | infer=full", DATA[:8])
