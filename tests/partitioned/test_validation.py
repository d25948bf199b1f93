"""Validation in parts has the folds, models and scores that it has in memory."""

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.partitioned import validation
from regspec.partitioned.parts import Parts
from tests.partitioned.samples import assert_same_fit, awkward_frame, in_parts
from tests.partitioned.test_families import IN_PARTS, sample

FRAME = awkward_frame()


def assert_same_validation(spec, frame, cuts, rtol=1e-5):
    got = regspec.fit(spec, in_parts(frame, cuts))
    expected = regspec.fit(spec, frame)
    assert_same_fit(got, expected, rtol)
    assert got.validation.kind == expected.validation.kind
    assert got.validation.resamples == expected.validation.resamples
    for table in ("metrics", "stability", "coefficients", "held_out"):
        tables = getattr(got.validation, table), getattr(expected.validation, table)
        pd.testing.assert_frame_equal(*tables, rtol=rtol, atol=rtol / 10)
    return got, expected


@pytest.mark.parametrize("kind", IN_PARTS)
def test_every_family(kind):
    frame, spec = sample(kind)
    assert_same_validation(f"{spec} | validate=cv(3)", frame, (0, 90))


@pytest.mark.parametrize(
    "spec",
    [
        "y ~ a + ns(c, df=3) + d + g | penalty=lasso(criterion=cv(4)) | validate=cv(3, repeats=2) | seed=7",
        "y ~ a + b + c + d | reduce=pls | weights=w | validate=holdout(0.3) | rows=(a > -1)",
        "y ~ a + b + c | select=forward(criterion=cv(folds=fold)) | validate=cv(folds=fold)",
        "y ~ a + b + c | select=subset | weights=counts(copies) | validate=holdout(held)",
        "sick ~ a + b + g | weights=counts(copies) | validate=cv(folds=fold)",
        "cbind(visits, copies + 1) ~ a + b | validate=cv(3)",
    ],
)
def test_awkward_rows_in_uneven_parts(spec):
    assert_same_validation(spec, FRAME, (0, 0, 7, 8, 300, 570))


@pytest.mark.parametrize(
    "spec",
    [
        "sick ~ a + b + c | penalty=lasso(lambda=grid(0.005, 0.1, 5), criterion=cv(3)) | validate=cv(3)",
        "visits ~ a + c + offset(log(w)) | family=poisson | select=forward(criterion=cv(2)) | validate=cv(2)",
    ],
)
def test_tuning_within_each_training_set(spec):
    assert_same_validation(spec, FRAME, (0, 300), rtol=1e-4)


def test_prediction_intervals_survive_saving(tmp_path):
    got, expected = assert_same_validation("y ~ a + c | penalty=ridge | validate=cv(3)", FRAME, (0, 300))
    got.save(tmp_path / "parts.json")
    expected.save(tmp_path / "whole.json")
    loaded = [regspec.load(tmp_path / name) for name in ("parts.json", "whole.json")]
    for fits in ([got, expected], loaded):
        pd.testing.assert_frame_equal(*(fit.predict(FRAME, interval="prediction") for fit in fits), rtol=1e-5)


def test_a_training_set_that_cannot_be_fitted_is_noted():
    frame = FRAME.assign(leak=np.where(FRAME.fold == 1, FRAME.c, FRAME.sick == "yes"))
    got, _ = assert_same_validation("sick ~ leak | select=forward | validate=cv(folds=fold)", frame, (0, 300))
    assert got.validation.resamples == 4


def test_a_training_set_that_lacks_an_outcome_is_an_error():
    frame = FRAME.assign(rare=((FRAME.fold == 1) & (FRAME.sick == "yes")).astype(int))
    with pytest.raises(regspec.DataError, match="training set lacks one of the outcomes"):
        regspec.fit("rare ~ a | family=binomial | validate=cv(folds=fold)", in_parts(frame, (0, 300)))


def test_too_many_rows_to_gather_are_refused(monkeypatch):
    monkeypatch.setattr(validation, "available_bytes", lambda: 10_000)
    with pytest.raises(regspec.DataError, match="gathers each row's response"):
        regspec.fit("y ~ a | validate=cv", in_parts(FRAME))


def test_the_training_sets_share_their_passes(monkeypatch):
    passes = []
    total = Parts.total
    monkeypatch.setattr(Parts, "total", lambda *given: passes.append(1) or total(*given))
    counts = []
    for folds in (2, 10):
        passes.clear()
        regspec.fit(f"sick ~ a + b | validate=cv({folds})", in_parts(FRAME, (0, 300)))
        counts.append(len(passes))
    assert counts[1] <= counts[0] + 2
