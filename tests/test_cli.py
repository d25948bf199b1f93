import csv
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import regspec
from regspec.cli import main
from tests.frames import mixed

FRAME = mixed().rename(columns={"a": "x1", "b": "x2"})[["y", "x1", "x2", "c", "g"]]
HEADLINE = [
    "y ~ . | select=forward(criterion=BIC)",
    "y ~ x1+x2 | penalty=enet(alpha=0.5, lambda=grid(1e-3,10,50))",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study").mkdir()
    FRAME.to_csv("study/data.csv", index=False)
    return tmp_path


def process(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-m", "regspec", *arguments], **options)


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.mark.parametrize("spec", HEADLINE)
def test_a_spec_file_an_inline_spec_and_python_agree(spec, folder, capsys):
    (folder / "study" / "a.regspec").write_text(f'data = "data.csv"\n{spec}\n')
    fit = regspec.fit(spec, FRAME)
    for arguments in (["study/a.regspec"], [spec, "--data", "study/data.csv"]):
        assert main(["run", *arguments, "--json"]) == 0
        (model,) = strict_json(capsys.readouterr().out)["models"]
        assert model["coef"] == pytest.approx(fit.coef.to_dict())
        assert (model["spec"], model["terms"], model["n"]) == (str(fit.spec), fit.terms, 120)
        assert model.keys() >= {"name", "family", "chosen", "path", "validation", "notes"}


def test_json_is_strict_where_a_number_is_infinite_or_missing(capsys):
    main(["run", "y ~ x1 | penalty=ridge(Inf)", "--data", "study/data.csv", "--json"])
    chosen = strict_json(capsys.readouterr().out)["models"][0]["chosen"]
    assert (chosen["lambda"], chosen["score"]) == ("Inf", None)


def test_check_gives_the_size_and_fits_nothing(capsys, monkeypatch):
    monkeypatch.delattr("regspec.api.Analysis")
    assert main(["check", "big: y ~ .^2 | select=subset", "--data", "study/data.csv"]) == 0
    assert capsys.readouterr().out.startswith("big: 120 rows, 10 terms, 14 columns\n")


def test_predict_gives_one_row_for_each_row_of_input(folder, capsys):
    assert main(["run", "m: y ~ x1 + g", "--data", "study/data.csv", "--out", "out"]) == 0
    printed = process("predict", "out/m.json", "-", input=b"g;x1\nq;0,5\nq;\np;0\n").stdout.decode()
    coef, (header, *rows) = regspec.fit("y ~ x1 + g", FRAME).coef, printed.splitlines()
    expected = [coef @ [1, 0.5, 1, 0], np.nan, coef["(Intercept)"]]
    assert header == "prediction"
    np.testing.assert_allclose([float(row.strip('"') or "nan") for row in rows], expected)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "y ~ x1 +", "--data", "study/data.csv"], "ends too soon"),
        (["run", "y x1", "--data", "study/data.csv"], "Cannot read the spec file y x1"),
        (["run", "y ~ x9", "--data", "study/data.csv"], "no column x9"),
        (["run", "y ~ log(x1)", "--data", "study/data.csv"], "not finite at line"),
        (["run", "y ~ x1", "--data", "absent.csv"], "absent.csv"),
        (["run", "y ~ x1"], "--data"),
        (["run", "absent.regspec"], "absent.regspec"),
        (["run", "study"], "study"),
        (["run", "y ~ x1", "--data", "study/data.csv", "--jobs", "0"], "jobs"),
        (["run", "a: y ~ x1\nb: y ~ x1 | validate=cv(500)", "--data", "study/data.csv"], "Model b: cv needs"),
        (["check", "y ~ x1 | select=forward(cv(500))", "--data", "study/data.csv"], "500 rows"),
        (["predict", "study/data.csv", "study/data.csv"], "not a regspec model"),
    ],
)
def test_bad_input_gets_a_message_and_status_2(arguments, words, capsys):
    assert main(arguments) == 2
    printed = capsys.readouterr()
    assert words in printed.err
    assert not printed.out


@pytest.mark.parametrize("arguments", [["--help"], ["run", "y ~ x | select=foward", "--data", "x.csv"]])
def test_help_and_a_fault_in_the_text_import_nothing_heavy(arguments):
    imported = process(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr.decode()
    assert "regspec.cli" in imported
    assert not [name for name in ("numpy", "pandas", "numba", "rich") if name in imported]


def test_piped_output_is_utf8_under_any_code_page():
    FRAME.rename(columns={"x1": "β₁"}).to_csv("greek.csv", index=False)
    done = process("run", "y ~ .", "--data", "greek.csv", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, b"")
    assert "β₁".encode() in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and POSIX pipes")
def test_a_closed_pipe_and_a_full_disk_give_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    closed = process("check", "y ~ x", stdout=writing)
    os.close(writing)
    assert (closed.returncode, closed.stderr) == (141, b"")
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        done = process("check", "y ~ x", stdout=full)
    assert (done.returncode, done.stderr) == (2, b"regspec: Cannot print: No space left on device.\n")


def test_a_note_that_every_model_has_is_printed_once(capsys):
    assert main(["run", "rows=(c > 0)\ny ~ x1\ny ~ x2", "--data", "study/data.csv"]) == 0
    printed = capsys.readouterr().out
    assert (printed.count("not in rows="), printed.count("== model"), printed.count("Comparison")) == (
        1,
        2,
        1,
    )


def test_carried_columns_come_first_as_written_and_warnings_go_to_standard_error(folder, capsys):
    fit = regspec.fit("y ~ x1", FRAME)
    fit.save("model.json")
    (folder / "new.csv").write_text('x1,id,site\n0.50,007,=1+1\n,1.50,"a,b"\n900,-3,NA\n')
    options = ["--carry", "id,site,x1", "--interval", "confidence", "--level", "0.9"]
    assert main(["predict", "model.json", "new.csv", *options]) == 0
    printed = capsys.readouterr()
    header, *rows = csv.reader(printed.out.splitlines())
    assert header == ["id", "site", "x1", "prediction", "lower", "upper"]
    assert [row[:3] for row in rows] == [["007", "'=1+1", "0.50"], ["1.50", "a,b", ""], ["-3", "NA", "900"]]
    expected = fit.predict({"x1": [0.5]}, interval="confidence", level=0.9).iloc[0]
    assert list(map(float, rows[0][3:])) == pytest.approx(list(expected)) and rows[1][3:] == [""] * 3
    assert printed.err.startswith("regspec: warning: 1 row") and printed.err.count("\n") == 1


def test_evaluate_scores_a_saved_model_and_reports(folder, capsys):
    regspec.fit("I(y > 0) ~ x1 + g", FRAME).save("model.json")
    FRAME.assign(x1=FRAME.x1.where(FRAME.index >= 20)).to_csv("new.csv", index=False)
    assert main(["evaluate", "model.json", "new.csv", "--out", "outside"]) == 0
    assert "100 rows used, 20 dropped" in capsys.readouterr().out
    page = (folder / "outside" / "evaluation.html").read_text("utf-8")
    assert 'alt="Calibration' in page and 'alt="Decision' in page and "x1 (20)" in page
    brier = ((regspec.load("model.json").predict(FRAME) - (FRAME.y > 0))[20:] ** 2).mean()
    assert f"brier,{brier:.12f}"[:16] in (folder / "outside" / "evaluation.csv").read_text()
    (folder / "new.csv").rename("outside/evaluation.csv")
    assert main(["evaluate", "model.json", "outside/evaluation.csv", "--out", "outside"]) == 2
