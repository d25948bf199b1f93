"""This takes one of several proposals, for each of many draws at once."""

import numpy as np

from regspec.arrays import Floats, Ints


def drawn_in_proportion(logs: Floats, random: np.random.Generator) -> Ints:
    """Return a row for each column, with a chance in proportion to exp(log). NaN has no chance."""
    logs = np.fmax(logs, -1e300)
    ends = np.exp(logs - logs.max(axis=0)).cumsum(axis=0)
    return (ends < ends[-1] * random.random(logs.shape[1])).sum(axis=0)
