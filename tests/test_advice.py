"""The remedy that an error offers is one that the same spec can take."""

import numpy as np
import pandas as pd
import pytest

import regspec


@pytest.fixture(scope="module")
def separated():
    random = np.random.default_rng(0)
    rare = np.arange(120) < 6
    y = (random.random(120) < 0.5) | rare
    return pd.DataFrame({"y": y, "rare": rare, "x": random.normal(size=120), "g": np.arange(120) % 8})


@pytest.mark.parametrize("method", ["", "| select=forward"])
@pytest.mark.parametrize(
    ("rest", "takes_firth"),
    [("x", True), ("s(x)", False), ("(1 | g)", False), ("x | family=binomial(link=probit)", False)],
)
def test_firth_is_offered_only_where_it_is_allowed(separated, rest, takes_firth, method):
    try:
        said = " ".join(regspec.fit(f"y ~ rare + {rest} {method}", separated).notes)
    except regspec.DataError as error:
        said = str(error)
    assert "separat" in said
    assert ("firth" in said) == takes_firth


def test_imputation_is_not_offered_for_a_response():
    data = {"time": [1, 2, 3, 4, 5], "cause": ["heart", None, None, None, "other"], "x": [1, 3, 2, 5, 4]}
    with pytest.raises(regspec.DataError, match=r"never imputed.*addNA\(cause\)"):
        regspec.fit('Surv(time, cause == "heart") ~ x', data)
