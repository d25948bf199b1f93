"""The quick ways through a costly path, as for several classes, choose what the plain way does."""

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.methods import components, penalised


def classes_of(rng, x, utility):
    chosen = (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)
    return pd.DataFrame(x).add_prefix("x").assign(y=np.array(list("abcdef"))[chosen])


def with_late_component(rng, strength, n=120):
    x = rng.normal(size=(n, 30)) * 0.8 ** np.arange(30)
    late = x[:, 17] / x[:, 17].std()
    data = classes_of(rng, x, strength * np.outer(late, [-1, 0, 1]))
    return data.assign(
        event=late + rng.logistic(size=n) > 0, time=rng.exponential(np.exp(late)), w=rng.uniform(1, 2, n)
    )


@pytest.mark.parametrize(
    ("model", "strength"),
    [
        ("y ~ {} | family=multinomial", 1),
        ("y ~ {} | family=multinomial", 6),
        ("y ~ {} | family=multinomial | keep=x3 | weights=w", 1),
        ("y ~ {} | family=ordinal(levels=[a, b, c])", 1),
        ("event ~ 0 + {} + offset(w)", 1),
        ("Surv(time, event) ~ {}", 1),
    ],
)
def test_a_long_path_of_components_has_the_fits_of_newtons_method(monkeypatch, model, strength):
    data = with_late_component(np.random.default_rng(1), strength)
    spec = model.format('cols("x*")') + " | reduce=pcr(standardize=false, criterion=cv(3))"
    plain = regspec.fit(spec, data)
    monkeypatch.setattr(components, "LONG_PATH", 0)
    monkeypatch.setattr(components, "SAFE_PARAMETERS", np.inf)
    quick = regspec.fit(spec, data)
    assert quick.chosen["components"] == plain.chosen["components"]
    np.testing.assert_allclose(quick.path["deviance"], plain.path["deviance"], rtol=1e-8)
    np.testing.assert_allclose(quick.path_coef[:18], plain.path_coef[:18], rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(quick.path["score"][:18], plain.path["score"][:18], rtol=1e-6)


@pytest.mark.parametrize("strength", [0, 2])
def test_deferred_components_are_left_out_only_if_they_lose(monkeypatch, strength):
    data = with_late_component(np.random.default_rng(1), strength, n=400)
    spec = 'y ~ cols("x*") | reduce=pcr(standardize=false, criterion=cv(5))'
    whole = regspec.fit(spec, data)
    monkeypatch.setattr(components, "LONG_PATH", 0)
    monkeypatch.setattr(components, "SAFE_PARAMETERS", 0.03)  # which defers all but 6 components
    short = regspec.fit(spec, data)
    assert short.chosen["components"] == whole.chosen["components"]
    if strength:
        assert whole.chosen["components"] > 17
    else:
        assert len(short.path) < len(whole.path)
    np.testing.assert_allclose(short.path["score"], whole.path["score"][: len(short.path)], rtol=1e-5)


def with_early_minimum(rng):
    x = rng.normal(size=(150, 60))
    return classes_of(rng, x, 0.7 * x[:, :4])


def with_two_minima(rng):
    """Noise enters after one plain effect. Much later come the small differences between near copies."""
    x = rng.normal(size=(150, 52))
    x[:, 9:] = x[:, [8]] + 0.003 * rng.normal(size=(150, 43))
    differences = (x[:, 9:13] - x[:, 13:17]) / 0.003
    return classes_of(rng, x, 3 * differences + np.outer(x[:, 0], [4, 0, 0, -4]))


@pytest.mark.parametrize("criterion", ["cv(3)", "cv(3, repeats=2, rule=1se)", "holdout"])
@pytest.mark.parametrize("draw", [with_early_minimum, with_two_minima])
def test_deferred_lambdas_are_left_out_only_if_they_lose(monkeypatch, draw, criterion):
    data = draw(np.random.default_rng(2))
    spec = f"y ~ . | family=multinomial | penalty=lasso(criterion={criterion})"
    whole = regspec.fit(spec, data)
    monkeypatch.setattr(penalised, "COSTLY_CLASS_CELLS", 0)
    short = regspec.fit(spec, data)
    assert short.chosen["lambda"] == pytest.approx(whole.chosen["lambda"])
    np.testing.assert_allclose(short.predict(data), whole.predict(data), atol=1e-6)
    listed = len(short.path)
    np.testing.assert_allclose(short.path["score"], whole.path["score"][:listed], rtol=1e-3)
    scores = whole.path["score"].to_numpy()
    if draw is with_two_minima:
        assert scores[:50].argmin() < 45 < 55 < scores.argmin()
    else:
        assert listed < len(scores)


@pytest.mark.parametrize("components_written", ["", "components=[0, 5, 17, 30], ", "components=[25, 30], "])
@pytest.mark.parametrize("separated", ["every class", "one class"])
def test_a_long_path_ends_where_the_outcomes_first_separate(monkeypatch, separated, components_written):
    rng = np.random.default_rng(4)
    # The columns are orthogonal and shrink, so they are the components. The 18th decides the class.
    centred = rng.normal(size=(150, 30))
    x = np.linalg.qr(centred - centred.mean(axis=0))[0] * 0.9 ** np.arange(30)
    rank = x[:, 17].argsort().argsort()
    lower = np.where(rank < 50, "a", "b") if separated == "every class" else rng.choice(["a", "b"], 150)
    data = pd.DataFrame(x).add_prefix("x").assign(y=np.where(rank >= 100, "c", lower))
    spec = f"y ~ . | family=multinomial | reduce=pcr({components_written}standardize=false, criterion=BIC)"
    monkeypatch.setattr(components, "LONG_PATH", 0)
    if "25" in components_written:
        with pytest.raises(regspec.DataError, match="separation"):
            regspec.fit(spec, data)
        return
    quick = regspec.fit(spec, data)
    assert quick.path["components"].iloc[-1] == 17
    monkeypatch.setattr(components, "LONG_PATH", np.inf)
    np.testing.assert_allclose(quick.path["deviance"], regspec.fit(spec, data).path["deviance"], rtol=1e-8)
