"""Outside data may have levels of an absorbed factor that training lacked. Those are fitted to it."""

from dataclasses import replace

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import counted
from regspec.families.loss import Observed
from regspec.problem.blocks import Block
from regspec.results.new_rows import NewRows
from regspec.solvers.absorbed.rows import with_fitted_levels


def link_with_new_levels(rows: NewRows, used: Ints, observed: Observed) -> tuple[Floats, list[str]]:
    """Return η for the `used` rows, whose responses are given, and a note on each factor's new levels."""
    record = rows.record
    if record.spec["unseen"].name != "error":
        return rows.link(record.intercept, record.slopes)[used], []
    eta = replace(rows, record=replace(record, absorbed=())).link(record.intercept, record.slopes)[used]
    blocks = []
    are_known = []
    notes = []
    for factor in record.absorbed:
        labels = factor.labels(rows.cells)
        block = Block(factor.name, labels.codes[used], len(labels.levels), np.ones((1, len(used))), (1,))
        places = factor.places(labels)
        known = places >= 0
        eta += np.where(known, factor.effects[places], 0)[block.codes]
        blocks.append(block)
        are_known.append(known)
        if new := int(np.count_nonzero(block.present & ~known)):
            notes.append(f"Fitted the effects of {counted(new, 'new level')} of {factor.name} to these rows.")
    if notes:
        eta = with_fitted_levels(record.family, observed, eta, tuple(blocks), np.concatenate(are_known))
    return eta, notes
