"""A design holds each factor of absorb= as a block of indicators."""

import numpy as np

from regspec.data.columns import Labels
from regspec.design.expressions import Scope
from regspec.language.spec import Spec
from regspec.language.words.absorb import absorbed_factors
from regspec.problem.blocks import Block
from regspec.problem.rows import Rows


def absorbed_labels(spec: Spec, scope: Scope) -> dict[str, Labels]:
    """Return each absorbed factor's labels in these rows, by its name."""
    found = {}
    for name, variable in absorbed_factors(spec).items():
        labels = scope.finite(variable)
        assert isinstance(labels, Labels)
        found[name] = labels
    return found


def with_absorbed(rows: Rows, labels: dict[str, Labels]) -> Rows:
    """Return the rows with these factors absorbed."""
    from regspec.solvers.absorbed.rows import absorbing

    ones = np.broadcast_to(1.0, (1, len(rows.y)))
    blocks = (Block(name, own.codes, len(own.levels), ones, (1,)) for name, own in labels.items())
    return absorbing(rows, tuple(blocks))
