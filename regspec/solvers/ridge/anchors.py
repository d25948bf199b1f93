"""A ridge path is smooth in log λ, so it is solved at a few anchors and interpolated between them."""

import numpy as np

from regspec.arrays import Floats, Ints

# Anchors h apart in log λ leave an error of about exp(−SMOOTHNESS / h) between them.
SMOOTHNESS = 7.0


def anchors_of(lambdas: Floats, accuracy: float) -> tuple[Ints, Ints]:
    """Their positions, closer at the ends, where interpolation is one-sided; and the other positions."""
    logs, anchors, spacing = np.log(lambdas).tolist(), [0], SMOOTHNESS / -float(np.log(accuracy))
    for index in range(1, len(logs) - 1):
        from_end = min(logs[0] - logs[index], logs[index] - logs[-1])
        gap = logs[anchors[-1]] - logs[index]
        allowed = min(spacing, 0.6 * from_end + spacing / 4)
        if logs[anchors[-1]] - logs[index + 1] > allowed and gap > allowed / 4:
            anchors.append(index)
    chosen = np.zeros(len(logs), bool)
    chosen[[*anchors, -1]] = True
    return np.flatnonzero(chosen), np.flatnonzero(~chosen)


def interpolation(known: Floats, wanted: Floats) -> Floats:
    """Weights, wanted by known, that reproduce a constant and 1/(λ + s) for s near the known λ.

    A gaussian path is a sum of such fractions, and a GLM's nearly is. The weights are those of the
    barycentric formula (Berrut and Trefethen, 2004) with poles at minus the known λ.
    """
    logs = np.log(known)
    ratios = np.tanh((logs[:, None] - logs) / 2) + np.eye(len(logs))
    weights = 1 / (ratios.prod(axis=1) * np.sinh(np.log(wanted)[:, None] - logs))
    return weights / weights.sum(axis=1, keepdims=True)
