"""All that a fit knows without its training rows. This is what a saved model holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from regspec.arrays import Floats, Ints
from regspec.assessment.validation import Validation
from regspec.design.blueprint import Blueprint
from regspec.language.spec import Spec


@dataclass(frozen=True, eq=False)
class Errors:
    """Standard errors, tests and limits, over the intercept, if any, and `columns`."""

    kind: str  # classical, robust, cluster or profile
    columns: Ints
    table: Mapping[str, Floats]


@dataclass(frozen=True, eq=False)
class Record:
    name: str
    spec: Spec
    version: str  # of the regspec that made the fit
    source: str  # the data file's name, if there was one
    rows_read: int
    rows_used: int
    n: int
    outcome_counts: tuple[float, float] | None  # of a binomial response: non-events, then events
    blueprint: Blueprint
    intercept: float
    slopes: Floats  # for every column, in original units
    spreads: Floats  # each column's standard deviation, which puts the slopes on one scale
    terms: Ints
    path: Mapping[str, Any]  # the table's columns; `terms` holds each candidate's term numbers
    chosen: int
    errors: Errors | None
    validation: Validation | None
    notes: tuple[str, ...]
