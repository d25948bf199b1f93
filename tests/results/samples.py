"""Simulated data for the tests of summaries, plots and reports."""

import numpy as np
import pandas as pd


def mixed(rows=200):
    """Responses of every family, which depend on a, b and g."""
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    data["g"] = random.choice(["p", "q", "r"], rows)
    signal = data.a - 0.6 * data.b + (data.g == "q")
    return data.assign(
        y=signal + random.normal(size=rows),
        ill=np.where(signal + random.logistic(size=rows) > 0, "yes", "no"),
        visits=random.poisson(np.exp(signal / 2)),
        w=random.integers(1, 4, rows),
        clinic=np.arange(rows) // 5,
        fold=np.arange(rows) % 4,
    )


def wide(columns):
    """The last column has the smallest coefficient in its own units, and the largest effect."""
    random = np.random.default_rng(2)
    data = pd.DataFrame(random.normal(size=(80, columns))).add_prefix("x")
    y = 6 * data.iloc[:, -1] + 3 * data.x0 + random.normal(size=80)
    data.iloc[:, -1] *= 1e6
    return data.assign(y=y)


TERMS = "a + b + c + d + g"
