"""What a release saved or pickled still opens, and says what it said. See `stored.py`.

If an old pickle fails while it is being unpickled, a class has kept its name and can no longer take its
old contents: a NamedTuple with other fields, say, or a bound method that has gone. Rename the class.
"""

import copy
import gzip
import json
import pickle
import pickletools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import regspec
from tests.results import stored

FOLDER = Path(__file__).parent / "saved" / "release-0.2.0"
SAID = json.loads((FOLDER / "said.txt").read_text("utf-8"))

pytestmark = pytest.mark.filterwarnings("ignore::regspec.RegspecWarning")


def unpickled(name):
    return pickle.loads(gzip.decompress((FOLDER / f"{name}.pickle.gz").read_bytes()))


def assert_says(model, expected, rtol, but=()):
    for question, columns in expected["numbers"].items():
        if question in but:
            continue
        found = pd.DataFrame(stored.questions(model)[question]())
        found.columns = [str(column) for column in found.columns]
        for column, values in columns.items():
            np.testing.assert_allclose(found[column], values, rtol=rtol, err_msg=f"{question}: {column}")
    assert model.notes == expected["notes"]


@pytest.mark.parametrize("name", SAID["models"])
def test_a_saved_model(name):
    model = regspec.load(FOLDER / f"{name}.json")
    expected = SAID["models"][name]
    assert_says(model, expected, 1e-9)
    assert model.checksum == expected["checksum"]
    for basis in re.findall(r"[Ww]ith [\w -]*standard errors", expected["summary"]):
        assert basis in model.summary()
    assert "jackknife" not in model.summary()


@pytest.mark.parametrize("name", SAID["models"])
def test_a_pickled_fit(name):
    fit = unpickled(f"{name}.fit")
    assert type(fit) is regspec.Fit
    # The fit has every risk set, where the saved model, whose answers were stored, had one in ten.
    interpolated = ["survival_limits", "confidence"] if name.startswith("cox") else []
    assert_says(fit, SAID["models"][name], 1e-5, but=interpolated)
    assert_says(fit, SAID["models"][name], 0.02)
    assert fit.summary() == regspec.load(FOLDER / f"{name}.json").summary()


def test_a_pickled_fit_still_has_its_rows():
    fit = unpickled("plain.fit")
    known = stored.ROWS.sex.notna()
    np.testing.assert_allclose(fit.fitted[known], fit.predict(stored.ROWS[known]))


def test_pickled_fits_keep_their_comparison():
    fits = unpickled("several.fits")
    assert type(fits) is regspec.Fits
    assert fits.summary() == SAID["comparison"]


@pytest.mark.parametrize("name", SAID["estimators"])
def test_a_pickled_estimator(name):
    estimator = unpickled(f"{name}.estimator")
    np.testing.assert_allclose(stored.estimator_said(estimator), SAID["estimators"][name], rtol=1e-9)
    assert "island" in estimator.fit_.summary()


def test_an_old_pickle_opens_in_a_new_process():
    program = "import gzip, pickle, sys; print(pickle.load(gzip.open(sys.argv[1])).n)"
    done = subprocess.run([sys.executable, "-c", program, FOLDER / "cox.fit.pickle.gz"], capture_output=True)
    assert int(done.stdout) == stored.ROWS.sex.count()


def test_a_new_pickle_names_only_documented_classes_and_holds_no_rows():
    rows = stored.ROWS.assign(who="Person17")
    fits = regspec.compare(["body_mass_g ~ sex", "body_mass_g ~ year"], rows)
    pickled = pickle.dumps(fits, protocol=2)
    named = {name for code, name, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}
    assert {name for name in named if "regspec" in name} == {"regspec Fit", "regspec Fits"}
    assert b"Person17" not in pickled
    assert pickle.loads(pickled).summary() == fits.summary()


def test_a_copy_keeps_the_training_rows():
    fit = regspec.fit("body_mass_g ~ year", stored.ROWS)
    assert copy.deepcopy(fit).residuals.equals(fit.residuals)


def test_an_old_fit_that_cannot_be_reproduced_still_predicts_and_saves(monkeypatch):
    fit = unpickled("robust.fit")
    other = regspec.fit("body_mass_g ~ bill_length_mm + sex", stored.ROWS[:100])
    monkeypatch.setattr("regspec.api.fit", lambda *_: other)
    expected = SAID["models"]["robust"]
    assert_says(pickle.loads(pickle.dumps(fit)), expected, 1e-9, but=["tests", "confidence", "prediction"])
    assert fit.checksum == expected["checksum"]
    with pytest.raises(regspec.RegspecError, match="now gives another model"):
        _ = fit.residuals
