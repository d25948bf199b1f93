"""Rows that lack one of the response's classes are restated so that they can be fitted."""

from dataclasses import replace

import numpy as np

from regspec.problem.rows import Rows


def with_present_outcomes(rows: Rows) -> Rows | None:
    """Return the rows with a response of the classes that they have, or None if there is nothing to fit."""
    present = np.flatnonzero(rows.tally)
    fewer = rows.response.with_only(present)
    if fewer is None:
        return None
    imputations = rows.imputations
    if imputations is not None:
        shared = with_present_outcomes(imputations.rows)
        assert shared is not None
        imputations = replace(imputations, rows=shared)
    model = replace(rows.model, family=fewer.family, response=fewer)
    y = np.searchsorted(present, rows.y).astype(float)
    return replace(rows, model=model, y=y, shortcut=None, imputations=imputations)
