"""A frame with every awkward kind of column, and the comparison of two fits."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask import delayed


def awkward_frame(n=600):
    random = np.random.default_rng(5)
    frame = pd.DataFrame(random.normal(size=(n, 4)), columns=["a", "b", "c", "d"])
    frame["time"] = 1e9 + 1e4 * np.arange(n)
    frame["g"] = random.choice(["north", "south", "west"], n)
    frame.loc[n - 25 :, "g"] = "east"  # the baseline, which only the last part has
    frame["id"] = [f"P{row:04}" for row in range(n)]
    frame["w"] = random.uniform(0.5, 4, n)
    frame["copies"] = random.integers(0, 4, n)
    frame["fold"] = np.arange(n) % 5 + 1
    frame["held"] = (np.arange(n) % 4 == 0).astype(int)
    eta = frame.a - 0.6 * frame.b + 0.5 * (frame.g == "south")
    frame["y"] = eta + np.sin(2 * frame.c) + random.normal(size=n)
    frame["sick"] = np.where(random.random(n) < 1 / (1 + np.exp(-eta)), "yes", "no")
    frame["visits"] = random.poisson(np.exp(0.4 * eta))
    frame.loc[::37, "b"] = np.nan
    frame.loc[:9, "d"] = np.nan  # all of the first part that has rows
    return frame


def in_parts(frame, cuts=(0, 0, 7, 8, 300, 300, 570)):
    """Uneven parts, with empty ones first and in the middle."""
    pieces = [frame.iloc[start:stop] for start, stop in zip(cuts, [*cuts[1:], len(frame)], strict=True)]
    return dd.from_delayed([delayed(piece) for piece in pieces], meta=frame.iloc[:0])


def assert_same_fit(got, expected, rtol=1e-6):
    assert str(got.spec) == str(expected.spec)
    assert (got.n, got.terms, got.notes) == (expected.n, expected.terms, expected.notes)
    pd.testing.assert_frame_equal(pd.DataFrame(got.coef), pd.DataFrame(expected.coef), rtol=rtol, atol=1e-12)
    pd.testing.assert_frame_equal(got.table(), expected.table(), rtol=rtol, atol=1e-12)
    assert got.chosen.get("theta", 0) == pytest.approx(expected.chosen.get("theta", 0), rtol)
    pd.testing.assert_frame_equal(got.path, expected.path, rtol=rtol, atol=1e-9)
