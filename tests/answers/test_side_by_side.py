"""Several models in one table: as a frame, in LaTeX and in HTML."""

import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from regspec import compare
from regspec.cli import main
from tests.answers.test_tables import DATA, MODELS

NAMES = ["a_b & 5%", "<u>c</u>", "[x]", "*\\end{table}", "β Łódź 年齢 ð", '$#~^{|"--']


def test_each_column_has_its_models_figures():
    fits = compare({"crude": "e ~ g", "adjusted": "e ~ x + g", "linear": "y ~ x"}, DATA)
    table = fits.side_by_side(level=0.9)
    assert list(table.columns) == ["crude", "adjusted", "linear"]
    ratio, lower, upper = fits["adjusted"].table(0.9).filter(like="odds_ratio").loc["g[q]"]
    assert table.loc["g[q]", "adjusted"] == f"{ratio:#.3g} ({lower:#.3g}, {upper:#.3g})"
    assert table.loc["g[p]"].tolist() == ["baseline", "baseline", ""]
    assert table.loc["n"].tolist() == ["240"] * 3
    assert table.loc["Events", "crude"] == str(DATA.e.sum())
    assert table.loc["R²", "linear"] == f"{DATA.x.corr(DATA.y) ** 2:.3f}"
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fits)).side_by_side(0.9), table)


def test_every_kind_of_model_has_a_column():
    specs = [model.format("x + g") for model in MODELS] + ["y ~ s(x) + ns(z, 3)", "y ~ x + z | penalty=ridge"]
    table = compare(specs, DATA).side_by_side()
    assert (table.drop(["Response", "Model", "Estimate", "n"]) != "").sum().min() >= 3
    assert table.loc["s(x)"].iloc[-2].startswith("edf")
    assert "(" not in table.loc["x"].iloc[-1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    names = ["y", *NAMES, *(f"x{number}" for number in range(20))]
    values = np.random.default_rng(0).normal(size=(90, len(names)))
    pd.DataFrame(values, columns=names).to_csv(folder / "d.csv", index=False)
    (folder / "a.regspec").write_text('data = "d.csv"\nsmall_one: y ~ `a_b & 5%`\nlarge: y ~ .\n')
    assert main(["run", str(folder / "a.regspec"), "--out", str(folder / "out")]) == 0
    return folder / "out"


def test_names_stay_text(folder):
    assert r"a\_b \& 5\%" in (folder / "side_by_side.tex").read_text("utf-8")
    for page in ("side_by_side.html", "report.html"):
        text = (folder / page).read_text("utf-8")
        assert "&lt;u&gt;c" in text and "<u>" not in text and "small_one" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("file", ["side_by_side.tex", "paper.tex"])
def test_the_latex_compiles_alone_and_in_a_paper(folder, file):
    paper = r"\documentclass{article}\begin{document}\input{side_by_side}"
    paper += r"\typeout{The paper goes on}\end{document}"
    (folder / "paper.tex").write_text(paper)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", file]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Output written" in done.stdout
    assert ("The paper goes on" in done.stdout) == (file == "paper.tex")
