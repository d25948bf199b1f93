"""This restates a response so that each row has a likelihood of its own. See `Response.working_rows`."""

from dataclasses import replace

import numpy as np

from regspec.arrays import Floats
from regspec.families.catalogue import family_named
from regspec.problem.rows import Rows

# A row that is never at risk expects this many events, which keeps its logarithm finite.
LEAST_EXPECTED_EVENTS = 1e-12
STUDENT_DF = 4.0
# The median size of Student's t with those degrees of freedom.
STUDENT_QUARTILE = 0.7407


def as_counts(rows: Rows, eta: Floats, expected: Floats) -> Rows:
    """Return rows whose events are Poisson counts, with these expected values at this η."""
    offset = rows.offset + np.log(np.maximum(expected, LEAST_EXPECTED_EVENTS)) - eta
    family = family_named("poisson", dispersion=1.0)
    return replace(rows, model=replace(rows.model, family=family), offset=offset, follow_up=None)


def with_student_errors(rows: Rows, eta: Floats, random: np.random.Generator) -> Rows:
    """Return gaussian rows, each with a precision that is drawn given its residual."""
    residuals = (rows.y - eta) * np.sqrt(rows.trials)
    sizes = np.abs(residuals - np.median(residuals))
    scale = np.median(sizes[sizes > 0]) / STUDENT_QUARTILE if sizes.any() else 1.0
    squares = np.minimum(sizes / scale, 1e100) ** 2
    precisions = rows.trials * random.chisquare(STUDENT_DF + 1, len(sizes)) / (STUDENT_DF + squares)
    return replace(rows, model=replace(rows.model, family=family_named("gaussian")), trials=precisions)
