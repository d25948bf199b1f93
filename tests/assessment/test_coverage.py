"""The limits of validated scores hold where a model is mostly noise, and where its skill drifts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import regspec

TRIAL = Path(__file__).parents[2] / "examples" / "data" / "recurrence.csv"


def noise(random, rows=150):
    frame = pd.DataFrame(random.normal(size=(rows, 8))).add_prefix("x")
    return frame.assign(y=random.random(rows) < 0.4)


def test_the_error_of_a_useless_model_is_its_spread_between_samples():
    random = np.random.default_rng(0)
    fits = (regspec.fit("y ~ . | validate=cv(5)", noise(random), jobs=1) for _ in range(60))
    aucs = pd.DataFrame([fit.validation.metrics.loc["auc"] for fit in fits])
    assert aucs["se"].mean() == pytest.approx(aucs["estimate"].std(), rel=0.18)


def test_the_bootstrap_is_no_surer_than_the_apparent_score():
    random = np.random.default_rng(1)
    x = random.normal(size=200)
    data = {"x": x, "y": random.logistic(size=200) < x - 1}
    for seed in range(4):
        fit = regspec.fit(f"y ~ x | validate=bootstrap(5) | seed={seed}", data, jobs=1)
        assert fit.validation.metrics["se"]["auc"] >= fit.evaluation(data).metrics["se"]["auc"]


@pytest.mark.parametrize(("scheme", "spans"), [("cv(5)", 5), ("holdout", 4)])
def test_an_error_that_is_all_drift_has_the_degrees_of_freedom_of_its_spans(scheme, spans):
    time = np.arange(3000)
    y = np.random.default_rng(2).normal(size=3000) * np.exp(time / 300)
    mae = regspec.fit(
        f"y ~ 1 | order=time | validate={scheme}", {"y": y, "time": time}
    ).validation.metrics.loc["mae"]
    reach = np.log(mae["upper"] / mae["estimate"]) * mae["estimate"] / mae["se"]
    assert reach == pytest.approx(special.stdtrit(spans - 1, 0.975), rel=0.03)


def test_a_comparison_names_its_horizon():
    formula = "Surv(days, recurred) ~ {} | family=cox(horizon=1096) | validate=cv(3)"
    models = regspec.compare({name: formula.format(name) for name in ("age", "nodes")}, TRIAL)
    assert "risk by time 1096" in models.summary()
    assert (models.table()["horizon"] == 1096).all()
