"""The rule that an interaction is in a model only with its margins."""

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.problem.layout import Layout


def needs_of(layout: Layout) -> Ints:
    """A row (interaction, margin) for each rule."""
    pairs = [(term, margin) for term, margins in layout.margins.items() for margin in margins]
    return np.array(pairs, np.int64).reshape(-1, 2)


def with_margins(layout: Layout, terms: Bools) -> Bools:
    needs, whole = needs_of(layout), terms.copy()
    whole[needs[terms[needs[:, 0]], 1]] = True
    return whole
