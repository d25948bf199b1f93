"""A prediction from wide data reads only the model's columns, and is the same as from any other form."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import regspec
from regspec.data import frames
from regspec.errors import DataError
from regspec.sklearn import SpecRegressor

RNG = np.random.default_rng(0)
X = RNG.poisson(0.3, (80, 600)).astype(float)
Y = 2 * X[:, 3] - X[:, 500] + RNG.normal(size=80)
FRAME = pd.DataFrame(X).add_prefix("x").assign(y=Y, g=list("abcd") * 20)


@pytest.mark.parametrize(
    "spec",
    [
        "y ~ . | penalty=lasso(0.2)",
        "y ~ x3 + log(x500 + 1) + g + offset(x7)",
        "y ~ x3 + (1 | g)",
        "y ~ x3 | absorb=g",
        "y ~ 1",
    ],
)
def test_a_wide_frame_predicts_as_a_dict_of_its_columns_does(spec):
    fit = regspec.fit(spec, FRAME)
    new = FRAME.iloc[5:9]
    expected = fit.predict({name: new[name] for name in new}, carry="x9")
    pd.testing.assert_frame_equal(fit.predict(new, carry="x9"), expected)
    pd.testing.assert_series_equal(fit.predict(new), expected["prediction"], check_names=False)


@pytest.mark.parametrize(
    ("spec", "asked"),
    [
        ("y ~ x3 + x500 + x7 | missing=impute, select=forward", {}),
        ("y ~ x3 + x500 | weights=w", {"interval": "prediction"}),
        ("y ~ x3 + I(2 * x3) + x8", {"interval": "confidence"}),
        ("y ~ x3 + (1 + x500 | g)", {}),
        ("Surv(w, x1 < 1) ~ x3 + strata(g)", {"type": "survival", "times": [1.5]}),
    ],
)
def test_a_wide_frame_keeps_every_column_that_helps_a_prediction(spec, asked):
    frame = FRAME.assign(w=np.linspace(1, 2, 80), x7=X[:, 3] + X[:, 7])
    frame.loc[6, "x3"] = np.nan
    fit = regspec.fit(spec, frame)
    new = frame.iloc[5:9]
    expected = fit.predict({name: new[name] for name in new}, **asked)
    np.testing.assert_array_equal(fit.predict(new, **asked), expected)


def test_a_wide_frame_keeps_near_names_and_errors():
    fit = regspec.fit("y ~ x3", FRAME)
    line = fit.coef["(Intercept)"] + fit.coef["x3"] * X[:, 3]
    np.testing.assert_allclose(fit.predict(FRAME.rename(columns={"x3": "X3"})), line)
    with pytest.raises(DataError, match="no column x3"):
        fit.predict(FRAME.drop(columns="x3"))
    with pytest.raises(DataError, match="repeated"):
        fit.predict(FRAME.rename(columns={"x4": "x3"}))


@pytest.mark.parametrize("spec", ["y ~ . | penalty=lasso(0.2)", "y ~ x3 * x500 + sqrt(x4)", "y ~ 1"])
def test_an_estimator_takes_a_sparse_matrix_as_it_does_the_dense_one(spec):
    expected = SpecRegressor(spec).fit(X, Y).predict(X[:3])
    model = SpecRegressor(spec).fit(sparse.csr_matrix(X), Y)
    np.testing.assert_allclose(model.predict(sparse.csr_array(X[:3])), expected, rtol=1e-6)


@pytest.mark.parametrize("few_cells", [0, 100])
def test_a_sparse_matrix_that_stores_cells_twice_is_summed_and_left_as_it_was(monkeypatch, few_cells):
    monkeypatch.setattr("regspec.data.sparse_columns.FEW_CELLS", few_cells)
    model = SpecRegressor("y ~ x3 + x500").fit(X, Y)
    row = sparse.csr_array(([1, 0, 2, 1], [500, 7, 3, 500], [0, 4]), shape=(1, 600))
    coef = model.fit_.coef
    assert model.predict(row) == pytest.approx([coef["(Intercept)"] + 2 * coef["x3"] + 2 * coef["x500"]])
    assert row.indices.tolist() == [500, 7, 3, 500]


@pytest.mark.parametrize(
    "spec",
    [
        "log(w) ~ x3 + x500 | weights=w | cluster=g",
        "y ~ x3 + x500 + x7 | missing=impute",
        "y ~ x3 + (1 + x500 | g)",
        "y ~ x3 | absorb=g",
        "Surv(w, x1 < 1) ~ x3 + strata(g)",
    ],
)
def test_a_wide_frame_is_scored_from_the_columns_that_matter(spec, monkeypatch):
    frame = FRAME.assign(w=np.linspace(1, 2, 80))
    frame.loc[6, "x3"] = np.nan
    fit = regspec.fit(spec, frame)
    expected = fit.evaluation({name: frame[name] for name in frame})
    widths = []
    store = frames.FrameStore
    monkeypatch.setattr(frames, "FrameStore", lambda given: widths.append(given.shape[1]) or store(given))
    found = fit.evaluation(frame)
    pd.testing.assert_frame_equal(found.metrics, expected.metrics)
    assert found.notes == expected.notes
    assert max(widths) < 10
