"""Simulated rows with a response of every kind."""

import numpy as np
import pandas as pd
from scipy.special import expit


def trial(n=300, seed=0):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(n, 3)), columns=["x", "z", "u"])
    rows["arm"] = random.choice(["a", "b"], n)
    rows["sex"] = random.choice(["f", "m"], n)
    rows["site"] = np.arange(n) % 25
    rows["w"] = random.uniform(0.3, 3, n)
    rows["copies"] = random.integers(1, 4, n)
    eta = 0.6 * rows.x + 0.6 * (rows.arm == "b") + random.normal(0, 0.5, 25)[rows.site]
    rows["y"] = 5 + eta + random.normal(size=n)
    rows["sick"] = random.binomial(1, expit(eta))
    rows["visits"] = random.poisson(np.exp(eta))
    rows["cost"] = random.gamma(4, np.exp(eta))
    rows["grade"] = np.digitize(eta + random.logistic(size=n), [-0.5, 1])
    rows["t"] = random.exponential(np.exp(-eta))
    rows["e"] = random.binomial(1, 0.8, n)
    rows["cause"] = rows.e * random.choice([1, 2], n, p=[0.7, 0.3])
    return rows
