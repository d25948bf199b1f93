"""The files of Stata, SPSS, SAS and R."""

import datetime
import sys
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest

from regspec.errors import DataError

R = Path(__file__).parent / "r"
FRAME = pd.DataFrame(
    {
        "y": [1.5, None, 4.0],
        "region": ["NA", "", "EU"],
        "day": [datetime.date(1970, 1, 3), None, datetime.date(1969, 12, 31)],
    }
)
EXPECTED = {"y": [1.5, None, 4], "region": ["NA", None, "EU"], "day": [2, None, -1]}
WRITERS = {
    "Stata 15": pyreadstat.write_dta,
    "Stata 10": lambda frame, path, **more: pyreadstat.write_dta(frame, path, version=10, **more),
    "SPSS": pyreadstat.write_sav,
    "compressed SPSS": lambda frame, path, **more: pyreadstat.write_sav(frame, path, compress=True, **more),
    "portable SPSS": pyreadstat.write_por,
    "SAS transport": pyreadstat.write_xport,
}


@pytest.fixture
def written(tmp_path):
    def write(kind, frame, **more):
        WRITERS[kind](frame, tmp_path / "written", **more)
        return (tmp_path / "written").read_bytes()

    return write


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_is_known_by_its_content(kind, written, saved, listed):
    table = saved(written(kind, FRAME))
    assert {name: listed(table.column(table.find(name))) for name in FRAME} == EXPECTED


@pytest.mark.parametrize("kind", ["Stata 15", "SPSS"])
def test_value_labels_become_categories_in_their_order(kind, written, saved, listed):
    frame = pd.DataFrame({"dose": [10, 2, None, 1], "twins": [1, 2, 3, 1], "age": [30, 99, 41, 52]})
    labels = {
        "dose": {10: "high", 1: "none", 2: "low"},
        "twins": {1: "a", 2: "other", 3: "other"},
        "age": {99: "refused"},
    }
    table = saved(written(kind, frame, variable_value_labels=labels))
    assert table.column("dose").levels == ("none", "low", "high")
    assert listed(table.column("dose")) == ["high", "low", None, "none"]
    assert table.column("twins").levels == ("a", "other (2)", "other (3)")
    assert listed(table.column("age")) == [30, 99, 41, 52]
    assert table.notes == ['Column age has labels only for 99 ("refused"), so its values were used.']


@pytest.mark.parametrize(
    ("kind", "code", "declared"),
    [
        ("SPSS", 98.0, {"missing_ranges": {"x": [{"lo": 97, "hi": 99}]}}),
        ("Stata 15", "a", {"missing_user_values": {"x": ["a"]}}),
    ],
)
def test_declared_missing_values_are_missing(kind, code, declared, written, saved, listed):
    labels = {"x": {1: "yes", 2: "no", code: "refused"}}
    content = written(kind, pd.DataFrame({"x": [1.0, code, 2.0]}), variable_value_labels=labels, **declared)
    assert listed(saved(content).column("x")) == ["yes", None, "no"]


@pytest.mark.parametrize(("file", "options"), [("trial.rds", {}), ("two.rda", {"sheet": "trial"})])
def test_an_r_data_frame(file, options, saved, contents):
    table = saved((R / file).read_bytes(), **options)
    assert contents(table) == {
        "y": [1.5, None, 4],
        "n": [1, None, 3],
        "ok": ["True", None, "False"],
        "region": ["NA", None, "São Paulo"],
        "dose": ["low", None, "high"],
        "grade": ["b", "a", "b"],
        "day": [2, None, -1],
        "moment": [0.5, None, 1],
        "spectrum.1": [1, 2, 3],
        "spectrum.2": [4, 5, 6],
        "smoker": ["daily", None, "never"],
    }
    dose, grade = table.column("dose"), table.column("grade")
    assert (dose.levels, dose.ordered) == (("low ", "low", "high"), False)
    assert (grade.levels, grade.ordered) == (("b", "a"), True)


def test_an_r_file_must_leave_no_choice_of_frame(saved, contents):
    assert contents(saved((R / "one.rda").read_bytes())) == {"z": [1, 2, 3]}
    with pytest.raises(DataError, match=r"trial and other.*sheet="):
        saved((R / "two.rda").read_bytes())
    with pytest.raises(DataError, match="no data frame"):
        saved((R / "vector.rds").read_bytes())


def test_a_damaged_file_is_an_error(written, saved):
    for content in (written("Stata 15", FRAME)[:200], written("SPSS", FRAME)[:200], b"RDX3\nX\n\0\0\0\3"):
        with pytest.raises(DataError, match=r"Cannot read data\.csv: "):
            saved(content)


def test_the_error_names_the_extra(written, saved, monkeypatch):
    content = written("SPSS", FRAME)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    monkeypatch.delitem(sys.modules, "regspec.data.statistical", raising=False)
    monkeypatch.delattr("regspec.data.statistical", raising=False)
    with pytest.raises(DataError, match=r"regspec\[stats\]"):
        saved(content)
