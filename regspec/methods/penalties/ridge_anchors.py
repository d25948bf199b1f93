"""A ridge path is smooth in log λ, so a few of its points determine the rest."""

import numpy as np

from regspec.arrays import Floats, Ints


def anchors_of(lambdas: Floats, spacing: float) -> Ints:
    """Positions about `spacing` apart in log λ, and closer at the ends, where interpolation is one-sided."""
    logs, anchors = np.log(lambdas).tolist(), [0]
    for index in range(1, len(logs) - 1):
        from_end = min(logs[0] - logs[index], logs[index] - logs[-1])
        gap = logs[anchors[-1]] - logs[index]
        allowed = min(spacing, 0.6 * from_end + spacing / 4)
        if logs[anchors[-1]] - logs[index + 1] > allowed and gap > allowed / 4:
            anchors.append(index)
    return np.unique([*anchors, len(logs) - 1])


def interpolation(known: Floats, wanted: Floats) -> Floats:
    """Weights, wanted by known, that reproduce a constant and 1/(λ + s) for s near the known λ.

    A gaussian path is a sum of such fractions, and a GLM's nearly is. The weights are those of the
    barycentric formula (Berrut and Trefethen, 2004) with poles at minus the known λ.
    """
    logs = np.log(known)
    ratios = np.tanh((logs[:, None] - logs) / 2) + np.eye(len(logs))
    weights = 1 / (ratios.prod(axis=1) * np.sinh(np.log(wanted)[:, None] - logs))
    return weights / weights.sum(axis=1, keepdims=True)
