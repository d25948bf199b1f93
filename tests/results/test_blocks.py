"""Limits are worked out a block of rows at a time."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.results import prediction
from tests.results.samples import mixed

DATA = mixed().assign(time=lambda rows: np.exp(rows.y))


@pytest.mark.parametrize(
    ("spec", "asking"),
    [
        ("y ~ ns(a, df=2) * g + offset(b) | weights=relative(w)", {"interval": "prediction"}),
        ("g ~ a + b", {"interval": "confidence"}),
        (
            "Surv(time, w > 1) ~ a + strata(g)",
            {"interval": "confidence", "type": "survival", "times": [1, 2]},
        ),
    ],
)
def test_the_size_of_a_block_changes_nothing(spec, asking, monkeypatch):
    fit = regspec.fit(spec, DATA)
    new = DATA.assign(a=DATA.a.where(DATA.index % 9 > 0))
    expected = fit.predict(new, **asking)
    monkeypatch.setattr(prediction, "CELLS_AT_A_TIME", 70)
    pd.testing.assert_frame_equal(fit.predict(new, **asking), expected, rtol=1e-9)


def test_limits_for_many_classes_take_memory_in_proportion_to_their_result():
    rows = mixed(6000).assign(grade=np.arange(6000) % 60)
    fit = regspec.fit("grade ~ a | family=ordinal", rows)
    tracemalloc.start()
    try:
        size = fit.predict(rows, interval="confidence").memory_usage().sum()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * size
