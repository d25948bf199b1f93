import errno
import os

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.cli import main
from regspec.reports.folder import TABLES, check_folder, write_folder
from tests.results import hostile
from tests.results.samples import mixed

DATA = mixed()


def write(fits, folder):
    write_folder(fits, fits._comparison, folder)


@pytest.fixture
def no_report(monkeypatch):
    """Drawing the plots is most of the time, and has tests of its own."""
    monkeypatch.setattr("regspec.reports.html.report_html", lambda fits, _: f"{list(fits)}")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_models_tables_and_the_report_are_written(tmp_path):
    fits = regspec.compare(
        {"plain": "y ~ a", "best.1": "y ~ a + c | select=forward | validate=cv(3) | contrast=a"}, DATA
    )
    write(fits, out := tmp_path / "new" / "out")
    assert set(contents(out)) == {
        *("side_by_side.tex", "side_by_side.html"),
        *("report.html", "comparison.csv", "plain.json", "plain-coefficients.csv", "plain-path.csv"),
        *("best.1.json", *(f"best.1-{table}.csv" for table in TABLES)),
    }
    np.testing.assert_array_equal(
        regspec.load(out / "best.1.json").predict(DATA), fits["best.1"].predict(DATA)
    )
    table = pd.read_csv(out / "plain-coefficients.csv", index_col="coefficient")
    np.testing.assert_allclose(table.estimate, np.polyfit(DATA.a, DATA.y, 1)[::-1])
    assert pd.read_csv(out / "best.1-path.csv").query("chosen").terms.tolist() == ["a"]
    assert pd.read_csv(out / "comparison.csv").model.tolist() == ["plain", "best.1"]


def test_no_cell_is_a_formula_and_excel_is_told_the_encoding(tmp_path, no_report):
    write(regspec.run(f"{hostile.SPEC} | select=forward | validate=cv(2)", hostile.frame()), tmp_path)
    for table, column in (("coefficients", "coefficient"), ("stability", "term"), ("path", "terms")):
        cells = pd.read_csv(file := tmp_path / f"model1-{table}.csv")[column].dropna()
        assert cells.str.contains("=1+1", regex=False).any() and not cells.str.match("[-=+@]").any()
        assert file.read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_rerun_leaves_no_stale_table_and_other_files_alone(tmp_path, no_report):
    (tmp_path / "notes.txt").write_text("mine")
    write(regspec.run("m: y ~ a | validate=cv(2)", DATA), tmp_path)
    write(regspec.run("m: y ~ b", DATA), tmp_path)
    assert set(contents(tmp_path)) == {
        "notes.txt",
        "report.html",
        "side_by_side.tex",
        "side_by_side.html",
        "m.json",
        "m-coefficients.csv",
        "m-path.csv",
    }


@pytest.mark.parametrize("name", ["m.json", "m-stability.csv", "comparison.csv", "report.html"])
@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_an_input_is_never_overwritten(tmp_path, name, link):
    (out := tmp_path / "out").mkdir()
    (source := out / name).write_text("y,x")
    if link:
        link(source, source := tmp_path / "data.csv")
    (tmp_path / "alias").symlink_to(out)
    with pytest.raises(regspec.RegspecError, match="would overwrite the input"):
        check_folder(tmp_path / "alias", ["m", "n"], [None, source])


@pytest.mark.parametrize(
    ("data", "refused", "allowed"),
    [
        ("parts", "parts/out", "parts2"),
        ("parts/*.csv", "parts", "parts/out"),
        ("p*/**/*.csv", "parts", "out"),
    ],
)
def test_results_never_join_data_that_comes_in_parts(tmp_path, monkeypatch, data, refused, allowed):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "one.csv").write_text("y,x")
    check_folder(allowed, ["m"], [data])
    with pytest.raises(regspec.RegspecError, match="among the data"):
        check_folder(refused, ["m"], [data])


def test_the_command_writes_a_folder_unless_that_would_lose_its_data(tmp_path, capsys, no_report):
    DATA.to_csv(data := tmp_path / "m-path.csv", index=False)
    before = contents(tmp_path)
    assert main(["run", "m: y ~ a", "--data", str(data), "--out", str(tmp_path)]) == 2
    assert "would overwrite" in capsys.readouterr().err and contents(tmp_path) == before
    assert main(["run", "m: y ~ a", "--data", str(data), "--out", str(tmp_path / "out")]) == 0
    assert regspec.load(tmp_path / "out" / "m.json").terms == ["a"]


def test_a_check_that_passes_leaves_nothing_behind(tmp_path):
    (tmp_path / "data.csv").write_text("y,x")
    for folder in (tmp_path, tmp_path / "new" / "out"):
        check_folder(folder, ["data"], [tmp_path / "data.csv", tmp_path / "absent.csv", "-"])
    assert list(contents(tmp_path)) == ["data.csv"]


@pytest.mark.parametrize(
    ("folder", "model", "cause"),
    [
        ("file", "m", "Not a directory"),
        ("file/out", "m", "Not a directory"),
        (".", "taken", "it is a folder"),
        ("out", "../m", "cannot name a file"),
        ("out", "年" * 100, "too long"),
        ("", "m", "needs the name of a folder"),
    ],
)
def test_what_cannot_be_written_is_refused_beforehand(tmp_path, monkeypatch, folder, model, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    (tmp_path / "taken.json").mkdir()
    with pytest.raises(regspec.RegspecError, match=cause):
        check_folder(folder, [model], [])


def test_a_link_in_the_folder_is_replaced_and_not_followed(tmp_path, no_report):
    (out := tmp_path / "out").mkdir()
    (outside := tmp_path / "outside").write_text("mine")
    (out / "report.html").symlink_to(outside)
    write(regspec.run("y ~ a", DATA), out)
    assert outside.read_text() == "mine" and not (out / "report.html").is_symlink()


def test_a_full_disk_changes_nothing(tmp_path, monkeypatch, no_report):
    write(regspec.run("m: y ~ a | validate=cv(2)", DATA), tmp_path)
    before, room = contents(tmp_path), iter(range(2))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    for folder in (tmp_path, tmp_path / "new" / "out"):
        with pytest.raises(regspec.RegspecError, match="No space left"):
            write(regspec.run("m: y ~ b", DATA), folder)
        assert contents(tmp_path) == before
