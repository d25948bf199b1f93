"""Means, contrasts, diagnostics and components, against the numbers of tests/references/answers.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import regspec

REFERENCE = json.loads((Path(__file__).parents[1] / "references" / "answers.json").read_text())


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: f"{case['what']} of {case['spec']}")
def test_an_answer_is_that_of_r(case):
    answer = getattr(regspec.fit(case["spec"], REFERENCE["data"]), case["what"])
    if callable(answer):
        answer = answer(**dict(case["arguments"]))
    for column, expected in case["gives"].items():
        found = pd.DataFrame(answer)[column]
        np.testing.assert_allclose(found, expected, rtol=case["tol"], atol=1e-8, err_msg=column)
