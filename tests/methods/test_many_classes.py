"""A costly path for several classes starts short, and still reaches the best candidate."""

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.methods import components, penalised


@pytest.mark.parametrize("telling", [0, 17])
def test_a_short_start_chooses_what_the_whole_path_does(monkeypatch, telling):
    rng = np.random.default_rng(telling)
    x = rng.normal(size=(500, 30)) * 0.8 ** np.arange(30)
    utility = np.outer(x[:, telling] / x[:, telling].std(), [-1.5, 0, 1.5]) + rng.gumbel(size=(500, 3))
    data = pd.DataFrame(x).add_prefix("x").assign(y=np.array(list("abc"))[utility.argmax(axis=1)])
    spec = "y ~ . | family=multinomial | reduce=pcr(standardize=false, criterion={})"
    whole = regspec.fit(spec.format("cv(3)"), data)
    monkeypatch.setattr(components, "LONG_PATH", 0)
    short = regspec.fit(spec.format("cv(3)"), data)
    assert telling < short.chosen["components"] == whole.chosen["components"]
    assert len(short.path) < len(whole.path)
    assert regspec.fit(spec.format("size(29)"), data).chosen["components"] == 29


@pytest.mark.parametrize("strength", [0.7, 30])
def test_a_short_grid_chooses_the_lambda_that_the_whole_one_does(monkeypatch, strength):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(150, 60))
    utility = strength * x[:, :4] + rng.gumbel(size=(150, 4))
    data = pd.DataFrame(x).add_prefix("x").assign(y=np.array(list("abcd"))[utility.argmax(axis=1)])
    spec = "y ~ . | family=multinomial | penalty=lasso(criterion=cv(3))"
    whole = regspec.fit(spec, data)
    monkeypatch.setattr(penalised, "COSTLY_CLASS_CELLS", 0)
    short = regspec.fit(spec, data)
    assert len(short.path) < len(whole.path)
    assert short.chosen["lambda"] == pytest.approx(whole.chosen["lambda"])
    np.testing.assert_allclose(short.coef, whole.coef, atol=1e-6)
