"""Small designs of the kinds that trip up ridge, pcr and pls."""

import numpy as np
from scipy import sparse

from tests.designs import design_of

FAMILIES = ["gaussian", "binomial", "poisson"]
KINDS = [
    "plain", "weighted", "no intercept", "kept", "degenerate", "wild scales", "large",
    "wide", "wide kept", "wide no intercept", "wide wild scales", "spectra", "sparse", "sparse wide",
]  # fmt: skip


def response(rng, eta, family, trials=1):
    if family == "gaussian":
        return eta + rng.normal(size=len(eta))
    if family == "poisson":
        return rng.poisson(np.exp(eta / 2))
    return rng.binomial(trials, 1 / (1 + np.exp(-eta))) / trials


def awkward(kind, family):
    rng = np.random.default_rng(KINDS.index(kind))
    n, p = (30, 70) if "wide" in kind or kind == "spectra" else (6000, 12) if kind == "large" else (120, 8)
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    eta, options = (x[:, 0] - x[:, 3]) / 2, {"intercept": "no intercept" not in kind}
    if kind == "weighted":
        options |= {"relative": rng.uniform(0.2, 3, n), "counts": rng.integers(1, 4, n)}
        options |= {
            "offset": rng.normal(size=n) / 2,
            "trials": rng.integers(1, 6, n) ** (family == "binomial"),
        }
    elif kind.endswith("kept"):
        options["kept"] = [1, 4]
    elif kind == "degenerate":
        x[:, 1], x[:, 2], x[:, 4], options["kept"] = 2 * x[:, 0], 7, x[:, 3], [0, 1]
    elif kind.endswith("scales"):
        x = (x + 3) * rng.permutation(np.geomspace(1e-5, 1e6, p))
    elif kind == "spectra":
        bands = np.exp(-(((np.linspace(0, 1, p) - rng.uniform(size=(6, 1))) / 0.2) ** 2))
        x = x[:, :6] @ bands + 1e-3 * rng.normal(size=(n, p))
    elif kind == "sparse":
        levels = np.eye(30)[rng.permutation(n) % 30][:, 1:]
        x, options["widths"] = sparse.csc_array(np.column_stack([x[:, :4] + 5, levels])), [1, 1, 1, 1, 29]
    elif kind == "sparse wide":
        x = sparse.csc_array(x * (rng.uniform(size=x.shape) < 0.2))
    return design_of(x, response(rng, eta, family, options.get("trials", 1)), family, **options)


def folds_of(design):
    return [np.arange(fold, len(design.y), 5) for fold in range(5)]
