"""An interaction may be in a model only with its margins, the lower-order terms within it."""

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.problem.layout import Layout


def hierarchy_rules(layout: Layout) -> Ints:
    """Return a matrix with a row (interaction, margin) for each term that another term needs."""
    pairs = [(term, margin) for term, margins in layout.margins.items() for margin in margins]
    return np.array(pairs, np.int64).reshape(-1, 2)


def with_margins(layout: Layout, terms: Bools) -> Bools:
    """Return a mask of these terms together with all their margins."""
    interactions, margins = hierarchy_rules(layout).T
    closed = terms.copy()
    closed[margins[terms[interactions]]] = True
    return closed
