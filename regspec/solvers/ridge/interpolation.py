"""This interpolates along a ridge path, which is smooth in log λ.

Something costly, such as the degrees of freedom, is then needed at only a few values of λ, the *nodes*.
"""

import numpy as np

from regspec.arrays import Floats, Ints

# Nodes that are h apart in log λ leave an error of about exp(−SMOOTHNESS / h) between them.
SMOOTHNESS = 7.0


def interpolation_nodes(lambdas: Floats, accuracy: float) -> tuple[Ints, Ints]:
    """Return the positions among some falling λ of enough nodes for this accuracy, and the others."""
    logs = np.log(lambdas).tolist()
    spacing = SMOOTHNESS / -float(np.log(accuracy))
    is_node = np.zeros(len(logs), bool)
    is_node[[0, -1]] = True
    last_node = logs[0]
    for index in range(1, len(logs) - 1):
        # Nodes are closer near the ends, where interpolation is one-sided.
        from_end = min(logs[0] - logs[index], logs[index] - logs[-1])
        widest_gap = min(spacing, 0.6 * from_end + spacing / 4)
        next_is_too_far = last_node - logs[index + 1] > widest_gap
        # Two nodes that nearly coincide would magnify each other's errors.
        if next_is_too_far and last_node - logs[index] > widest_gap / 4:
            is_node[index] = True
            last_node = logs[index]
    return np.flatnonzero(is_node), np.flatnonzero(~is_node)


def interpolation_weights(nodes: Floats, wanted: Floats) -> Floats:
    """Return the matrix that turns values at the λ of `nodes` into values at the λ of `wanted`.

    It reproduces a constant, and 1/(λ + s) for s near the nodes. A gaussian path is a sum of such fractions,
    and a GLM's nearly is. This is the barycentric formula (Berrut and Trefethen, 2004), with a pole at minus
    each node. No wanted λ may be a node.
    """
    logs = np.log(nodes)
    # tanh(log(a / b) / 2) is (a − b) / (a + b). The identity keeps a node's own factor out of the product.
    ratios = np.tanh((logs[:, None] - logs) / 2) + np.eye(len(logs))
    weights = 1 / (ratios.prod(axis=1) * np.sinh(np.log(wanted)[:, None] - logs))
    return weights / weights.sum(axis=1, keepdims=True)
