"""The parts of a loaded model must fit together, so that a forged file fails on opening and not in use.

These are the parts that prediction joins. `regspec.load` tries the others by making the summary.
"""

import math

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.design.bases import TRANSFORMS, stateful_calls
from regspec.design.blueprint import Blueprint
from regspec.language.formulas import arguments
from regspec.language.syntax import Expr
from regspec.responses.held_out import SHARES
from regspec.results.groups import fit_together
from regspec.results.parameters import columns_at
from regspec.results.record import Record


def check_parts(record: Record) -> None:
    """This raises a ValueError, or whatever error the faulty part gives."""
    _check_coefficients(record)
    _check_summaries(record)
    _check_span(record)
    _require(record.response.is_whole(record.learnt))
    _check_covariance(record)
    _require(fit_together(record.blueprint.random, record.groups, record.group_errors))
    _try_transforms(record.blueprint)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("its parts do not fit together")


def _require_shape(array: float | Floats, *shape: int) -> None:
    both_empty = np.size(array) == math.prod(shape) == 0  # JSON has no shape for an empty table
    _require(np.shape(array) == shape or both_empty)


def _require_positions(positions: Ints, length: int) -> None:
    _require(positions.ndim == 1 and bool(((positions >= 0) & (positions < length)).all()))


def _check_coefficients(record: Record) -> None:
    width = len(record.blueprint.column_names)
    family = record.family
    if family.equations > 1:
        _require_shape(record.intercept, family.equations)
        _require_shape(record.slopes, family.predictors, width)
    else:
        _require_shape(record.intercept)
        _require_shape(record.slopes, width)
    _require_shape(record.spreads, width)
    if record.errors:
        _require_positions(record.errors.positions, len(record.parameters))


def _check_summaries(record: Record) -> None:
    if record.residuals:
        _require_shape(record.residuals.quantiles, len(SHARES))
    if ranges := record.ranges:
        _require_shape(ranges.least, len(ranges.names))
        _require_shape(ranges.most, len(ranges.names))


def _check_span(record: Record) -> None:
    if span := record.span:
        _require_positions(span.columns, len(record.blueprint.column_names))
        _require_shape(span.centre, len(span.columns))
        _require(span.relations.shape == (len(span.levels), len(span.columns)))
        _require(span.tolerances.shape == (len(span.levels),))


def _check_covariance(record: Record) -> None:
    covariance = record.covariance
    if not covariance:
        return
    if not record.errors:
        raise ValueError("it has a covariance and no standard errors")
    positions = record.errors.positions
    columns = np.unique(columns_at(record, positions))
    columns = columns[columns >= 0]  # an intercept has no column
    _require(np.array_equal(covariance.columns, columns))
    _require_shape(covariance.centre, len(columns))
    _require_shape(covariance.unit, len(columns))
    _require_shape(covariance.matrix, len(positions), len(positions))


def _try_transforms(blueprint: Blueprint) -> None:
    """Each transform is applied to one number, which fails if its state is missing or unusable."""
    variables = [variable for term in blueprint.terms for variable in term]
    used = {blueprint.response.expr, *blueprint.offsets, *variables}
    calls = [call for expr in used if isinstance(expr, Expr) for call in stateful_calls(expr)]
    for call in calls:
        with np.errstate(all="ignore"):
            TRANSFORMS[call.function].apply(np.zeros(1), blueprint.states[str(call)], arguments(call))
