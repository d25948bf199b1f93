"""regspec against the stored results of independent tools. README.md says how they are made."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import regspec

HERE = Path(__file__).parent
FOLDERS = [HERE / "data", HERE.parents[1] / "examples" / "data"]
CASES = [
    pytest.param(case, id=f"{file.stem}: {case['spec']}")
    for file in sorted((HERE / "results").glob("*.json"))
    for case in json.loads(file.read_text("utf-8"))["cases"]
]

# By row number from 0, as in r/studies.R.
RULES = {
    "fold": lambda row: row % 5 + 1,
    "held": lambda row: (row % 4 == 0).astype(int),
    "wt": lambda row: 1 + row % 7 / 2,
    "copies": lambda row: 1 + row % 3,
    "entry": lambda row: row % 3 * 3.5,
    "cluster_id": lambda row: row // 6,
}


@cache
def read(name):
    return pd.read_csv(next(file for folder in FOLDERS if (file := folder / f"{name}.csv").exists()))


def data_for(case):
    frame, words = read(case["data"]), re.findall(r"\w+", case["spec"])
    return frame.assign(
        **{name: rule(np.arange(len(frame))) for name, rule in RULES.items() if name in words}
    )


def comparisons(fit, case):
    """Each stored field as (what, regspec's numbers, the reference's)."""

    def by_name(what, series, stored):
        return f"{what} {list(stored)}", series[list(stored)], list(stored.values())

    for field, stored in case.items():
        match field:
            case "n":
                yield field, fit.n, stored
            case "coef":  # those that are left out are 0
                yield by_name(field, fit.coef, dict.fromkeys(fit.coef.index, 0) | stored)
            case "coef_in_order":
                yield field, fit.coef, stored
            case "chosen":
                yield by_name(field, fit.chosen, stored)
            case "path":
                yield from ((f"path {name}", fit.path[name], values) for name, values in stored.items())
            case "table":
                yield from (by_name(name, fit.table()[name], values) for name, values in stored.items())
            case "validated":
                yield by_name(field, fit.validation.metrics["estimate"], stored)
            case "frequency":
                yield by_name(field, fit.validation.stability["frequency"], stored)
            case "predicted":
                yield field, fit.predict(read(case["new"])), stored
            case "every_40th_fitted":
                yield field, fit.fitted.dropna().iloc[::40], stored
            case "survival":
                rows = data_for(case).iloc[::100]
                yield field, fit.predict(rows, type="survival", times=stored["times"]), stored["shares"]
            case "probabilities":
                yield field, fit.predict(data_for(case).iloc[::100]), stored
            case "drift":
                (note,) = (note for note in fit.notes if "proportional hazards" in note)
                yield field, float(re.search(r"p = ([^)]+)", note)[1]), stored
            case _:
                assert field in {"spec", "data", "new", "terms", "tol"}


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_the_reference(case):
    fit = regspec.fit(case["spec"], data_for(case))
    if "terms" in case:
        assert sorted(fit.terms) == sorted(case["terms"])
    for what, ours, stored in comparisons(fit, case):
        ours, stored = np.asarray(ours, float), np.asarray(stored, float)
        np.testing.assert_allclose(ours, stored, case.get("tol", 1e-6), atol=1e-10, err_msg=what, strict=True)
