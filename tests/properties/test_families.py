"""What holds whatever the family and the method."""

import numpy as np
import pandas as pd
import pytest

import regspec
from tests.responses import ALL_KINDS, columns_of

ROWS = 90
METHODS = [
    "seed=1",
    "select=subset",
    "select=forward(cv(folds=fold))",
    "select=backward(pvalue)",
    "select=stepwise(AIC)",
    "select=hybrid(AICc)",
    "penalty=ridge(lambda=c(1, 0.1, 0.01), criterion=cv(folds=fold))",
    "penalty=lasso(lambda=c(0.1, 0.03, 0.01), criterion=cv(folds=fold))",
    "penalty=enet(lambda=0.03, grouped=true)",
    "penalty=mcp(lambda=c(0.2, 0.1), criterion=BIC)",
    "reduce=pcr(criterion=BIC)",
    "reduce=pls(criterion=cv(folds=fold))",
]
each_kind, each_method = (
    pytest.mark.parametrize("kind", ALL_KINDS),
    pytest.mark.parametrize("method", METHODS),
)


def frame_of(kind, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(3, ROWS))
    frame = pd.DataFrame({"a": x[0], "b": x[1], "c": x[2], "g": random.choice(list("uvw"), ROWS)})
    signal = x[0] - 0.5 * x[1] + 0.6 * (frame["g"] == "v").to_numpy()
    rows = np.arange(ROWS)
    return frame.assign(
        **columns_of(kind, signal, random), fold=rows % 3, held=rows % 4 == 0, copies=1 + rows % 2
    )


def spec_of(kind, method):
    return f"{ALL_KINDS[kind][1].format('a + b + c + g')} | {method}"


def close(first, second):
    np.testing.assert_allclose(np.asarray(first, float), np.asarray(second, float), rtol=2e-6, atol=1e-8)


@each_kind
@each_method
def test_units_origins_and_the_order_of_rows_change_nothing(kind, method):
    frame = frame_of(kind)
    other = frame.assign(a=1000 * frame["a"] + 5e4, b=-frame["b"] / 300)
    fit = regspec.fit(spec_of(kind, method), frame)
    changed = regspec.fit(spec_of(kind, method), other.sample(frac=1, random_state=1))
    assert changed.terms == fit.terms
    close(changed.predict(other), fit.predict(frame))


@each_kind
@each_method
def test_a_count_is_so_many_rows(kind, method):
    frame = frame_of(kind, 1)
    counted = regspec.fit(spec_of(kind, method) + " | weights=counts(copies)", frame)
    copied = regspec.fit(spec_of(kind, method), frame.loc[frame.index.repeat(frame["copies"])])
    close(counted.predict(frame), copied.predict(frame))
    close(counted.chosen["deviance"], copied.chosen["deviance"])


@each_kind
@each_method
def test_validation_scores_a_model_that_never_saw_the_held_rows(kind, method, tmp_path):
    frame = frame_of(kind, 2)
    validated = regspec.fit(spec_of(kind, method) + " | validate=holdout(held)", frame).validation.metrics
    regspec.fit(spec_of(kind, method), frame[~frame["held"]]).save(tmp_path / "model.json")
    scores = regspec.load(tmp_path / "model.json").evaluate(frame[frame["held"]])
    close(validated["estimate"], scores[validated.index])
