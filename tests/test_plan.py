"""What the data decides about a spec."""

import numpy as np
import pandas as pd
import pytest

import regspec
from tests.frames import mixed


def sparse_signal(n, p):
    random = np.random.default_rng(3)
    frame = pd.DataFrame(random.normal(size=(n, p))).add_prefix("x")
    return frame.assign(y=3 * frame.x0 - 3 * frame.x1 + random.normal(size=n))


@pytest.mark.parametrize(
    ("p", "written", "resolved", "note"),
    [
        (10, "auto", "BIC", None),
        (25, "auto", "EBIC", "wide"),
        (25, "AIC", "AIC", "noise"),
        (200, "BIC", "EBIC", "no minimum"),
        (200, "BIC, max=5", "BIC", "noise"),
    ],
)
def test_the_criterion_on_wide_data(p, written, resolved, note):
    fit = regspec.fit(f"y ~ . | select=forward({written})", sparse_signal(40, p))
    assert fit.spec.criterion.name == resolved
    assert note in fit.notes[0] if note else not fit.notes
    assert fit.path["size"].max() == (5 if "max" in written else 20 if resolved == "EBIC" else p)


@pytest.mark.parametrize("written", ["AIC", "AICc", "adjR2", "Cp, max=3", "BIC(sigma=full), max=3"])
def test_criteria_with_no_minimum_point_to_those_with_one(written):
    with pytest.raises(regspec.DataError, match="EBIC or cv"):
        regspec.fit(f"y ~ . | select=forward({written})", sparse_signal(40, 39))


@pytest.mark.parametrize("criterion", ["BIC", "cv(5)"])
def test_the_smallest_perfect_model_wins(criterion):
    frame = sparse_signal(30, 5).assign(y=lambda frame: 1 + frame.x0 - frame.x3)
    assert regspec.fit(f"y ~ . | select=subset({criterion})", frame).terms == ["x0", "x3"]


def test_the_resolved_spec_has_every_default():
    fit = regspec.fit("sick ~ a + b | penalty=lasso", mixed())
    text = str(fit.spec)
    assert text.startswith('sick ~ a + b | family=binomial(event="yes", firth=false, link=logit')
    assert (
        "lambda=auto, criterion=cv(folds=10, repeats=1, rule=min, metric=deviance), standardize=true" in text
    )
    assert text.endswith("| missing=drop | unseen=error | seed=1")


def test_one_candidate_needs_no_resampling():
    assert np.isnan(regspec.fit("y ~ a + b | penalty=lasso(0.1)", mixed(5)).chosen["score"])


def test_the_family_that_the_data_implies_is_checked_against_the_criterion():
    with pytest.raises(regspec.SpecError, match="Cp is for gaussian models"):
        regspec.fit("sick ~ a | select=forward(Cp)", mixed())


def test_separation_inside_the_folds_is_counted():
    """The level has one event, so it has none in the one training set that lacks that row."""
    frame = pd.DataFrame(
        {"g": ["a"] * 40 + ["b"] * 40, "y": [1] * 30 + [0] * 49 + [1], "fold": np.arange(80) % 4}
    )
    fit = regspec.fit("y ~ g | select=forward(cv(fold))", frame)
    assert fit.terms == ["g"]
    assert "separated in 1 of 4 training sets" in fit.notes[-1]
