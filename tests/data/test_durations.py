"""A duration has a unit of time, and two units are never mixed in silence."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import regspec
from regspec import DataError, fit
from regspec.data.options import FileOptions
from regspec.data.sources import read

R = Path(__file__).parent / "r"
IN_WEEKS = R / "in_weeks.rds"
WEEKS = np.array([10, 52, 3, 80, 26, 52, 61, 17, 40, 95])
Y = 1 + 2 * WEEKS


def folder_of(path, *names):
    for number, name in enumerate(names):
        shutil.copy(R / f"{name}.rds", path / f"{number}.rds")
    return path


@pytest.mark.parametrize(("unit", "in_a_week"), [("weeks", 1), ("days", 7), ("hours", 168)])
def test_a_slope_is_per_unit_of_the_difftime(unit, in_a_week):
    model = fit("y ~ t", R / f"in_{unit}.rds")
    assert_allclose(model.coef, [1, 2 / in_a_week])
    assert f"Column t holds durations, read as {unit}." in model.notes


def test_a_horizon_is_in_the_unit_of_the_difftime():
    spec = "Surv(t, dead) ~ x | family=cox(horizon=52)"
    new = {"x": [0.0, 1]}
    model = fit(spec, IN_WEEKS)
    assert_allclose(model.predict(new), fit(spec, R / "plain.rds").predict(new))
    assert_allclose(
        model.predict(new, type="survival", times=[52]),
        fit(spec, R / "plain.rds").predict(new, type="survival", times=[52]),
    )
    assert model.evaluate(R / "in_hours.rds").equals(model.evaluate(IN_WEEKS))


@pytest.mark.parametrize("terms", ["t", "factor(t)", "I(t / 2)", "t | missing=impute"])
@pytest.mark.parametrize(
    "new",
    [R / "in_days.rds", R / "in_hours.rds", {"t": pd.to_timedelta(7 * WEEKS, "D")}, {"t": WEEKS}],
    ids=["days", "hours", "frame", "numbers"],
)
def test_new_rows_are_converted_to_the_unit_of_training(terms, new, tmp_path):
    model = fit(f"y ~ {terms}", IN_WEEKS)
    model.save(tmp_path / "m.json")
    for kept in (model, regspec.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        assert_allclose(kept.predict(new), Y)


def test_new_text_is_converted_too():
    assert_allclose(fit("y ~ t", IN_WEEKS).predict({"t": ["1680:00:00", "21 days 00:00:00"]}), [21, 7])


@pytest.mark.parametrize("new", [IN_WEEKS, {"t": pd.to_timedelta([7], "D")}, {"t": ["168:00:00"]}])
def test_a_model_of_plain_numbers_refuses_durations(new):
    with pytest.raises(DataError, match="t holds durations here, but plain numbers"):
        fit("y ~ t", R / "plain.rds").predict(new)


def test_a_model_of_format_2_predicts_from_its_file_as_it_did(tmp_path):
    model = regspec.load(R / "in_weeks-format-2.json")
    model.save(tmp_path / "m.json")
    pyreadstat.write_sav(pd.DataFrame({"t": WEEKS}), tmp_path / "a.sav", variable_format={"t": "MTIME8"})
    for new in (IN_WEEKS, tmp_path / "a.sav", {"t": WEEKS}, {"t": pd.to_timedelta(WEEKS, "D")}):
        assert_allclose(model.predict(new), Y)
        assert_allclose(regspec.load(tmp_path / "m.json").predict(new), Y)


def test_parts_are_converted_to_the_unit_of_the_first(tmp_path):
    folder = folder_of(tmp_path, "in_weeks", "in_hours", "in_days")
    assert_allclose(fit("y ~ t", folder).coef, [1, 2])
    assert fit("y ~ x | rows=(t <= 52)", folder).n == 21
    with pytest.raises(DataError, match="different units of time"):
        fit("y ~ factor(t)", folder)


@pytest.mark.parametrize("names", [("in_weeks", "plain"), ("plain", "in_weeks")])
def test_parts_may_not_mix_durations_with_plain_numbers(names, tmp_path):
    with pytest.raises(DataError, match="t holds durations here, but plain numbers"):
        fit("y ~ t", folder_of(tmp_path, *names))


@pytest.mark.parametrize(
    "spec",
    [
        'y ~ x | rows=(start + t < "2021-01-01")',
        "y ~ x | rows=(t >= end - start)",
        "y ~ pmin(t, end - start)",
        "y ~ as.Date(t)",
        "y ~ I(t / (end - start))",
        "Surv(pmin(end - start, t), dead) ~ x",
    ],
)
def test_weeks_are_not_combined_with_days(spec):
    with pytest.raises(DataError, match=r"t is in weeks, but .* is in days. Write t \* 7"):
        fit(spec, IN_WEEKS)


def test_times_in_one_unit_may_be_combined():
    assert fit("y ~ x | rows=(start + t * 7 == end)", IN_WEEKS).n == 10
    assert fit("y ~ x | rows=(start + t == end)", R / "in_days.rds").n == 10
    assert fit("y ~ t + start", IN_WEEKS).n == 10


@pytest.mark.parametrize(
    ("suffix", "format", "in_a_second"), [("sav", "TIME8", 1), ("dta", "%tcHH:MM", 1000)]
)
def test_na_names_a_duration_as_it_is_stored_or_shown(suffix, format, in_a_second, tmp_path, listed):
    frame = pd.DataFrame({"t": [-99.0, 99 * 3_600 * in_a_second, 43_200 * in_a_second]})
    getattr(pyreadstat, f"write_{suffix}")(frame, tmp_path / "a", variable_format={"t": format})
    table = read(tmp_path / "a", FileOptions(na=("-99", "99:00:00")))
    assert listed(table.column("t")) == [None, None, 0.5]


def test_na_names_a_difftime_in_its_own_unit(listed):
    table = read(IN_WEEKS, FileOptions(na=("52", "1680:00:00")))
    assert listed(table.column("t"))[:3] == [None, None, 3]


def test_a_quoted_time_is_worked_out_for_the_user():
    with pytest.raises(DataError, match='t is in weeks, so write "336:00:00" as the number 2'):
        fit('y ~ x | rows=(t > "336:00:00")', IN_WEEKS)


def test_a_status_of_yes_and_no_is_offered_yes_as_its_event():
    dead = pd.Categorical(["Yes", "No"] * 5, ["Yes", "No"])
    with pytest.raises(DataError, match='dead == "Yes"'):
        fit("Surv(t, dead) ~ x", {"t": WEEKS, "dead": dead, "x": np.arange(10)})
