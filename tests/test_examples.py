import runpy
from pathlib import Path

import pytest

from regspec.cli import main

EXAMPLES = Path(__file__).parents[1] / "examples"
SHOWN = {
    "clinical": "200 bootstrap resamples, corrected for optimism",
    "diabetes": "Comparison for progression on 442 observations",
    "methods": "Comparison for progression on 442 observations",
    "penguins": "333 of 344 rows",
    "visits": "rate ratio",
}


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*.regspec")), ids=lambda file: file.stem)
def test_spec_files_run(file, capsys):
    assert main(["run", str(file)]) == 0
    assert SHOWN[file.stem] in capsys.readouterr().out


def test_the_script_draws_its_picture(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["lasso_path.py", str(picture := tmp_path / "path.png")])
    runpy.run_path(str(EXAMPLES / "lasso_path.py"), run_name="__main__")
    assert picture.read_bytes().startswith(b"\x89PNG") and "On 42 patients" in capsys.readouterr().out
