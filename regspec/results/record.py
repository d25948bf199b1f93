"""All that a fit knows without its training rows. This is what a saved model holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.assessment.validation import Validation
from regspec.design.blueprint import Blueprint
from regspec.language.spec import Spec
from regspec.problem.span import Span
from regspec.results.profile import Profile


@dataclass(frozen=True, eq=False)
class Errors:
    """Standard errors, tests and limits. Under infer= they are those of a fit of its own."""

    kind: str  # classical, robust, cluster or profile
    table: Mapping[str, Floats]
    positions: Ints  # of the table's rows, among the intercepts and then each predictor's slopes
    df: float = math.inf  # of Student's t
    dispersion: float = 1.0
    n: int | None = None  # the observations that it rests on
    terms: tuple[int, ...] = ()  # all that were fitted
    controls: tuple[int, ...] = ()  # those of them that are there only because they predict a kept term


@dataclass(frozen=True, eq=False)
class Covariance:
    """Of the rows of `Errors.table`, for columns as (x − centre) / unit, which keeps its digits."""

    matrix: Floats
    columns: Ints
    centre: Floats
    unit: Floats


@dataclass(frozen=True, eq=False)
class Record:
    name: str
    spec: Spec
    version: str  # of the regspec that made the fit
    source: str  # the data file's name, if there was one
    rows_read: int
    rows_used: int
    n: int
    outcome_counts: tuple[float, ...] | None  # of a binary response: non-events, then events
    blueprint: Blueprint
    intercept: float | Floats  # one for each equation, if there are several
    slopes: Floats  # for every column, in original units; predictors by columns, if there are several
    spreads: Floats  # each column's standard deviation, which puts the slopes on one scale
    terms: Ints
    path: Mapping[str, Any]  # the table's columns; `terms` holds each candidate's term numbers
    chosen: int
    errors: Errors | None
    validation: Validation | None
    notes: tuple[str, ...]
    kept: tuple[int, ...] = ()  # the terms of keep=
    span: Span | None = None
    # A fit that has its training rows works these out only when they are needed.
    data_sha256: str = ""
    profile: Profile | None = None
    covariance: Covariance | None = None
    tests: pd.DataFrame | None = None
    smearing: float | None = None
    residual_quantiles: Floats | None = None

    @property
    def used_columns(self) -> Ints:
        return np.flatnonzero(np.atleast_2d(self.slopes).any(axis=0))

    def check_shapes(self) -> None:
        """Raises a ValueError unless the parts that prediction joins have sizes that agree."""
        width, span, covariance = len(self.blueprint.column_names), self.span, self.covariance
        shapes = [(self.spreads, (width,))]
        shapes += [(part.columns, part.centre.shape) for part in (span, covariance) if part]
        if span:
            shapes += [(span.relations, span.levels.shape + span.columns.shape)]
            shapes += [(span.tolerances, span.levels.shape)]
        if covariance:
            shapes += [(covariance.matrix, 2 * self.errors.positions.shape if self.errors else ())]
            shapes += [(covariance.unit, covariance.columns.shape)]
        columns = (part.columns for part in (span, covariance) if part)
        if any(array.shape != shape and (array.size or math.prod(shape)) for array, shape in shapes) or any(
            numbers.ndim != 1 or ((numbers < 0) | (numbers >= width)).any() for numbers in columns
        ):
            raise ValueError("its parts do not fit together")
