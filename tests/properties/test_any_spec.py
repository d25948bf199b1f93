"""What holds for every spec, whatever its method and its data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import event, given, reject, settings

import regspec
from tests.properties.cases import seeds
from tests.properties.specs import awkward_frames, frame_of, specs


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.json"


def fitted(text, frame, **options):
    try:
        return regspec.fit(text, frame, **options)
    except regspec.ConvergenceError:
        raise
    except regspec.DataError:
        reject()


def rows_used(fit, frame):
    """Those whose fitted value is their prediction: under multiple imputation, the complete ones."""
    used = frame[pd.DataFrame(fit.residuals).notna().all(axis=1)]
    return used.dropna() if "multiple" in str(fit.spec) else used


def assert_identical(found, expected):
    assert found.spec == expected.spec
    assert found.terms == expected.terms
    pd.testing.assert_frame_equal(found.table(), expected.table(), rtol=1e-9)
    pd.testing.assert_frame_equal(found.path, expected.path, rtol=1e-9)
    if expected.validation:
        pd.testing.assert_frame_equal(found.validation.metrics, expected.validation.metrics, rtol=1e-9)


@settings(max_examples=5 * settings.default.max_examples)
@given(specs(), awkward_frames)
def test_any_spec_on_any_frame_gives_a_whole_fit_or_a_regspec_error(model_file, text, arguments):
    frame = frame_of(*arguments)
    try:
        fit = regspec.fit(text, frame)
    except regspec.RegspecError as error:
        event("refused")
        # Only the data can be at fault, since the text parses and its names exist.
        assert type(error) is regspec.DataError
        return
    assert np.isfinite(fit.coef).all(axis=None)
    assert np.isfinite(fit.table()["estimate"]).all()
    assert fit.path_coef.shape == (len(fit.path), fit.coef.size)
    assert fit.summary()
    used = rows_used(fit, frame)
    assert np.isfinite(fit.predict(used, type="link")).all(axis=None)
    assert len(fit.evaluate(used))
    fit.save(model_file)
    assert regspec.load(model_file).summary() == fit.summary()
    pd.testing.assert_frame_equal(frame, frame_of(*arguments))


@given(specs(), seeds)
def test_running_a_fits_own_spec_gives_the_same_fit(text, seed):
    frame = frame_of(seed, 80)
    fit = fitted(text, frame)
    assert_identical(regspec.fit(str(fit.spec), frame), fit)


@given(specs(), seeds)
def test_the_number_of_jobs_changes_nothing(text, seed):
    frame = frame_of(seed, 80)
    alone = fitted(text, frame, jobs=1)
    assert_identical(regspec.fit(text, frame, jobs=3), alone)


@given(specs(), seeds)
def test_a_model_among_others_is_fitted_as_if_it_stood_alone(text, seed):
    frame = frame_of(seed, 80, [("a b", "gaps", "a b")])
    alone = fitted(text, frame)
    fits = regspec.compare({"other": "y ~ x1 + `a b` | penalty=ridge(1)", "same": text}, frame)
    assert_identical(fits["same"], alone)


@given(specs(), seeds)
def test_a_saved_model_predicts_the_same(model_file, text, seed):
    frame = frame_of(seed, 80)
    fit = fitted(text, frame)
    fit.save(model_file)
    loaded, used = regspec.load(model_file), rows_used(fit, frame)
    assert_identical(loaded, fit)
    # The logarithm of a baseline hazard is stored to within 5e-5, and a risk moves by at most 1/e of that.
    rounding = 5e-5 / np.e if "horizon=" in text else 0.0
    np.testing.assert_allclose(loaded.predict(used), fit.predict(used), 0, rounding)
    # A few rows alone show that splines, levels and scales are those of training.
    np.testing.assert_allclose(
        loaded.predict(used[::-9]), fit.fitted.loc[used.index[::-9]], 1e-7, 1e-9 + rounding
    )
