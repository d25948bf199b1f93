"""Small data that several tests share."""

from pathlib import Path

import numpy as np
import pandas as pd

EXAMPLES = Path(__file__).parent.parent / "examples"

# Orthogonal columns of unit variance: least squares gives 5 + 3 x1 + 2 x2, with an RSS of 4.
SQUARE = {"x1": [-1, -1, 1, 1], "x2": [-1, 1, -1, 1], "y": [1, 3, 5, 11]}


def example(name):
    return pd.read_csv(EXAMPLES / "data" / f"{name}.csv")


def mixed(n=120, seed=0):
    """Numbers a, b, c; factors g, h; a gaussian y, a yes/no sick and a count visits."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n, 3)), columns=["a", "b", "c"])
    frame["g"], frame["h"] = random.choice(["p", "q", "r"], n), random.choice(["u", "v"], n)
    eta = frame.a - 0.7 * frame.b + (frame.g == "q")
    frame["y"] = eta + random.normal(size=n)
    frame["sick"] = np.where(random.logistic(size=n) < eta, "yes", "no")
    frame["visits"] = random.poisson(np.exp(0.4 * eta))
    return frame
