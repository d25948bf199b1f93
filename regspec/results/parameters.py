"""This names a model's coefficients. A position counts the intercepts, then each predictor's slopes."""

import re

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Floats, Ints
from regspec.design.blueprint import Blueprint
from regspec.design.settings import columns_read
from regspec.design.terms import INTERCEPT_NAME, Variable
from regspec.language.syntax import Call
from regspec.results import smooths
from regspec.results.record import Record

_POWER = re.compile(r"I\((.+)\^\d+\)")
SPLINES = ("ns", "bs", "rcs")


def names(record: Record) -> pd.Index:
    """Return the names by position. Where each class has its own slopes, a name starts with the class."""
    blueprint = record.blueprint
    family = record.family
    ones = record.intercepts
    if family.predictors == 1:
        intercepts = record.response.thresholds or [INTERCEPT_NAME] * ones
        return pd.Index([*intercepts, *blueprint.column_names])
    classes = np.arange(family.predictors)
    width = len(blueprint.column_names)
    return pd.MultiIndex(
        [record.response.classes, [INTERCEPT_NAME, *blueprint.column_names]],
        [[*classes[:ones], *classes.repeat(width)], [0] * ones + [*range(1, width + 1)] * len(classes)],
        names=["class", "coefficient"],
        verify_integrity=False,
    )


def signs(record: Record, positions: Ints) -> Floats:
    """A threshold is shown as minus its intercept."""
    return np.where(positions < len(record.response.thresholds), -1.0, 1.0)


def columns_at(record: Record, positions: Ints) -> Ints:
    """Return the design's column for each position, or −1 for an intercept."""
    slopes = positions - record.intercepts
    return np.where(slopes < 0, -1, slopes % max(len(record.spreads), 1))


def covariance_layout(record: Record) -> tuple[Ints, Ints, Ints]:
    """Return what the rows of the record's covariance are for: each intercept's equation, and then each
    slope's predictor and its place among the covariance's columns."""
    assert record.errors is not None and record.covariance is not None
    positions = record.errors.positions
    equations = positions[positions < record.intercepts]
    predictors, columns = np.divmod(positions[len(equations) :] - record.intercepts, len(record.spreads))
    return equations, predictors, np.searchsorted(record.covariance.columns, columns)


def has_baseline_class(record: Record) -> bool:
    return record.family.predictors > 1 and not (record.slopes[0].any() or np.ravel(record.intercept)[0])


def positions_of(record: Record, columns: Ints) -> Ints:
    """Return the positions of the intercepts and these columns' slopes, leaving out a baseline class."""
    ones = record.intercepts
    count = record.family.predictors
    slopes = ones + np.arange(count)[:, None] * len(record.spreads) + columns
    baseline = int(has_baseline_class(record))
    return np.concatenate([np.arange(baseline, ones), slopes[baseline:].ravel()])


def table_positions(record: Record) -> Ints:
    """Return the positions of the rows of `table()`, in their order. The rows of any smooths follow them."""
    positions = record.errors.positions if record.errors else positions_of(record, record.used_columns)
    listed = smooths.has_own_row(record, smooths.of_table(record), columns_at(record, positions))
    positions = positions[listed]
    return positions[in_class_order(record, positions)]


def in_class_order(record: Record, positions: Ints) -> Ints:
    """Return the order that puts each class's intercept with its slopes."""
    if record.family.predictors == 1:
        return np.arange(len(positions))
    slopes = positions - record.intercepts
    return np.argsort(np.where(slopes < 0, positions, slopes // max(len(record.spreads), 1)), kind="stable")


def table(record: Record, positions: Ints, figures: dict[str, Floats]) -> dict[str, Floats]:
    """Return the figures as users see them: thresholds with their signs, and ratios where those
    have a meaning."""
    sign = signs(record, positions)
    figures = dict(figures)
    figures |= {name: sign * figures[name] for name in ("estimate", "statistic") if name in figures}
    if "lower" in figures:
        ends = sign * figures["lower"], sign * figures["upper"]
        figures["lower"], figures["upper"] = np.where(sign > 0, ends, ends[::-1])
    if ratio := record.family.ratio:
        blank = np.append(curve_columns(record.blueprint), False)[columns_at(record, positions)] | (sign < 0)
        sources = {ratio: "estimate", f"{ratio}_lower": "lower", f"{ratio}_upper": "upper"}
        with np.errstate(over="ignore"):
            for name, source in sources.items():
                if source in figures:
                    figures[name] = np.where(blank, np.nan, np.exp(figures[source]))
    return figures


def tabled_terms(record: Record) -> list[int]:
    """Return the terms that have a row in the model's table or in that of infer=."""
    columns = np.union1d(columns_at(record, table_positions(record)), record.used_columns)
    return np.unique(record.blueprint.term_of(columns[columns >= 0])).tolist()


def factors_among(blueprint: Blueprint, terms: list[int]) -> dict[Variable, tuple[str, ...]]:
    """Return the levels of each factor in these terms."""
    shapes = {
        variable: blueprint.shapes.get(variable) for term in terms for variable in blueprint.terms[term]
    }
    return {variable: shape for variable, shape in shapes.items() if isinstance(shape, tuple)}


def baselines(blueprint: Blueprint, terms: list[int]) -> dict[Variable, str]:
    """Return the level that the others are set against, for each factor in these terms that has one."""
    factors = factors_among(blueprint, terms)
    products = (sides for term in terms for sides in blueprint.coding.products.get(term, []))
    contrasted = (side.variable for sides in products for side in sides if side.indices.start == 1)
    return {factor: factors[factor][0] for factor in contrasted}


def binary_columns(record: Record) -> set[str]:
    """Return the data's columns of two numbers that differ by 1. It needs the profile or the ranges."""
    if profile := record.profile:
        binary = {name for name, few in profile.few.items() if len(few) == 2 and few[1] - few[0] == 1}
        # Imputed values lie between the two, which still fill both tails.
        for name, (least, low, _, high, most) in zip(profile.names, profile.quantiles, strict=True):
            if name in (record.missing or {}) and least == low == high - 1 == most - 1:
                binary.add(name)
        return binary
    if ranges := record.ranges:
        ends = zip(ranges.names, ranges.least, ranges.most, strict=True)
        return {name for name, least, most in ends if (least, most) == (0, 1)}
    return set()


def are_indicators(record: Record, columns: Ints) -> Bools:
    """Mark the columns whose natural step is 1: those of levels, of conditions, and `binary_columns`."""
    blueprint = record.blueprint
    binary = binary_columns(record)

    def is_indicator(variable: Variable) -> bool:
        return variable in binary or isinstance(blueprint.shapes.get(variable), tuple)

    terms = blueprint.term_of(columns)
    return np.array([all(map(is_indicator, blueprint.terms[term])) for term in terms], bool)


def standard_steps(record: Record, columns: Ints) -> Floats:
    """Return each column's standard deviation, with the divisor of scale(), or 1 for an indicator."""
    divisor = max(record.n - 1, 1) if record.blueprint.intercept else record.n
    spreads = record.spreads[columns] * (record.n / divisor) ** 0.5
    return np.where(are_indicators(record, columns), 1.0, spreads)


def spline_terms(blueprint: Blueprint, terms: list[int]) -> dict[str, list[int]]:
    """Return, by the data's column, those of these terms that have a spline of that column alone."""
    found: dict[str, list[int]] = {}
    if not blueprint.shapes:  # which spares a wide model the search
        return found
    for term in terms:
        for variable in blueprint.terms[term]:
            if isinstance(variable, Call) and variable.function in SPLINES:
                columns = columns_read(blueprint, [variable])
                if len(columns) == 1:
                    found.setdefault(columns[0], []).append(term)
    return found


def curve_columns(blueprint: Blueprint) -> Bools:
    """Mark the columns of splines and polynomials. None can change alone, so none has a ratio."""
    curves = {
        variable for variable, shape in blueprint.shapes.items() if isinstance(shape, int) and shape > 1
    }
    for term in blueprint.terms:
        for variable in term:
            if not isinstance(variable, str) and (power := _POWER.fullmatch(str(variable))):
                base = power[1]
                curves |= {variable, base, base.strip("`")}
    by_term = [not curves.isdisjoint(term) for term in blueprint.terms]
    return np.array(by_term, bool).repeat(np.diff(blueprint.starts))
