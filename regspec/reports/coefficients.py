"""A reader sees the coefficients as whole terms, the strongest first, with ratios that can be read."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import counted
from regspec.inference.smooths import SmoothTable
from regspec.reports import wording
from regspec.reports.tables import Exhibit
from regspec.reports.wording import figure, p_value
from regspec.results import parameters, smooths
from regspec.results.coefficient_table import own_estimates
from regspec.results.json_values import label
from regspec.results.new_rows import terms_of, variables_of
from regspec.results.record import Record
from regspec.results.result import Result

# A log ratio below the first prints as 1.00-something, and one above the second as over 20.
NEAR_ZERO_LOG_RATIO = 0.01
LARGE_LOG_RATIO = 3.0
FEWEST_LEFT_OUT = 10  # rows. Leaving out fewer is not worth the loss of the formula's order
AVERAGE_ERRORS = "Each se includes the spread between the listed models."
AVERAGE_LIMITS = "The limits are those of the model with every term, which selection has not narrowed."


def coefficient_tables(fit: Result, most: float, with_splines: bool) -> list[Exhibit]:
    """Return the model's table and that of any separate fit for inference, each of about `most` rows.

    Unless `with_splines`, they leave out the columns of any spline that a contrast shows.
    """
    answers = () if with_splines else fit._stored_answers
    exhibits = partial(_exhibits, fit, [term for answer in answers for term in answer.stands_for])
    record = fit._record_with("average")
    errors = record.errors
    caveat = wording.inference_caveat(fit)
    if errors and not record.refitted:
        return exhibits("Coefficients", errors.positions, errors.table, errors.smooths, most, caveat)
    # A factor is shown with the levels that a penalty left at 0.
    terms = {*terms_of(record.blueprint, record.used_columns), *record.kept}
    term_of = record.blueprint.term_of(np.arange(len(record.spreads)))
    columns = np.flatnonzero(np.isin(term_of, list(terms)))
    positions = parameters.positions_of(record, columns)
    estimates = own_estimates(record, positions).figures
    reading = AVERAGE_ERRORS if record.average else ""
    if record.average and record.average.full:
        reading += f" {AVERAGE_LIMITS}"
    model = exhibits("Coefficients", positions, estimates, record.smooths, most, reading)
    if not errors:
        return model
    title = "Inference, from a separate fit"
    if errors.n is not None:
        title += f" to {counted(errors.n, 'observation')}"
    return [*model, *exhibits(title, errors.positions, errors.table, errors.smooths, most, caveat)]


def _exhibits(
    fit: Result,
    left_out: list[int],
    title: str,
    positions: Ints,
    table: Mapping[str, Floats],
    smooth_table: SmoothTable | None,
    most: float,
    footnote: str,
) -> list[Exhibit]:
    """Return the table of one fit's coefficients and, in place of their columns, that of its smooths."""
    if smooth_table is None and not left_out:
        return [_exhibit(fit, title, positions, table, most, footnote)]
    record = fit._record
    columns = parameters.columns_at(record, positions)
    terms = record.blueprint.term_of(columns)
    listed = smooths.has_own_row(record, smooth_table, columns) & ~np.isin(terms, left_out)
    table = {name: values[listed] for name, values in table.items()}
    others = [_exhibit(fit, title, positions[listed], table, most, footnote)] if listed.any() else []
    if smooth_table is None:
        return others
    frame = smooths.frame(record, smooth_table)
    figures = {"edf": [*map(figure, frame["edf"])]}
    reading = "The effective degrees of freedom, edf, are 1 for a straight line."
    if "p" in frame:
        figures["p"] = [*map(p_value, frame["p"])]
        reading += " Each test is of no effect at all."
    return [*others, Exhibit("Smooths", list(frame.index), figures, reading)]


def _exhibit(
    fit: Result, title: str, positions: Ints, table: Mapping[str, Floats], most: float, footnote: str
) -> Exhibit:
    record = fit._record
    columns = parameters.columns_at(record, positions)
    rows = np.arange(len(positions))
    if (count := np.count_nonzero(columns >= 0)) > most + FEWEST_LEFT_OUT:
        rows, passed_over = _strongest(record, columns, table["estimate"], int(most))
        if (left := np.count_nonzero(columns[rows] >= 0)) < count:
            title += f": the {left} of {count:,} with the largest effect per {wording.spread_name(fit)}"
            if record.kept:
                title += ", kept terms first"
        if passed_over:
            footnote = f"Too long to show: {wording.term_list(fit, passed_over)}. {footnote}".strip()
    rows = rows[parameters.in_class_order(record, positions[rows])]
    positions = positions[rows]
    columns = columns[rows]
    table = parameters.table(record, positions, {name: values[rows] for name, values in table.items()})
    figures: dict[str, list[str]]
    figures = {name: [*map(figure, table[name])] for name in ("estimate", "se") if name in table}
    ends = {"2.5%": table["lower"], "97.5%": table["upper"]} if "lower" in table else {}
    names = [*map(label, parameters.names(record)[positions])]
    if ratio := record.family.ratio:
        # The intercept's exponential is a baseline, not a ratio.
        steps = np.where((columns < 0) | np.isnan(table[ratio]), np.nan, ratio_steps(fit, columns, table))
        logs = {wording.ratio_name(fit): table["estimate"], **ends}
        with np.errstate(over="ignore"):
            ends = {heading: np.exp(values * steps) for heading, values in logs.items()}
        for row in np.flatnonzero((steps < 1) | (steps > 1)):
            names[row] += wording.ratio_step(steps[row])
    figures |= {heading: [*map(figure, values)] for heading, values in ends.items()}
    if "p" in table:
        figures["p"] = [*map(p_value, table["p"])]
    if "fmi" in table:
        figures["fmi"] = [f"{share:.2f}" for share in table["fmi"]]
    reading = record.response.coefficient_note("se" in table or parameters.has_baseline_class(record))
    return Exhibit(title, names, figures, f"{reading} {footnote}".strip())


def _strongest(record: Record, columns: Ints, estimates: Floats, most: int) -> tuple[Ints, list[int]]:
    """Return the rows of the intercepts, the kept terms, and those others that move the prediction most.

    A term is whole or absent. With them come the terms that are strong enough, and too long.
    """
    slopes = np.flatnonzero(columns >= 0)
    count = len(record.blueprint.terms)
    owners = record.blueprint.term_of(columns[slopes])
    effects = np.zeros(count)
    widths = np.bincount(owners, minlength=count)
    np.fmax.at(effects, owners, np.abs(estimates[slopes] * record.spreads[columns[slopes]]))
    effects[list(record.kept)] = np.inf
    rows = [np.flatnonzero(columns < 0)]
    passed_over = []
    room = most
    for term in np.argsort(-effects, kind="stable").tolist():
        if room <= 0 and term not in record.kept:
            break
        # The last term may run over, by as much again.
        if widths[term] > room + most and term not in record.kept:
            passed_over.append(term)
        else:
            rows.append(slopes[owners == term])
            room -= widths[term]
    return np.concatenate(rows), passed_over


def ratio_steps(fit: Result, columns: Ints, table: Mapping[str, Floats]) -> Floats:
    """Return each ratio's step: 1 or, where that could not be read, a power of 10 near the spread."""
    record = fit._record
    steps = np.ones(len(columns))
    sizes = [np.abs(table[name]) for name in ("estimate", "lower", "upper") if name in table]
    largest = np.fmax.reduce(sizes)
    for row in np.flatnonzero(columns >= 0):
        spread = record.spreads[columns[row]]
        step = 10.0 ** math.floor(math.log10(2 * spread)) if 0 < spread < 1e300 else 1.0
        too_near_one = step > 1 and 0 < largest[row] < NEAR_ZERO_LOG_RATIO
        too_large = spread < 0.3 and largest[row] > LARGE_LOG_RATIO
        if too_near_one or (too_large and not _counts_in_ones(fit, columns[row : row + 1])):
            steps[row] = step
    return steps


def _counts_in_ones(fit: Result, column: Ints) -> bool:
    """Say whether the column marks a level or holds a few whole numbers, and so has no smaller step."""
    blueprint = fit._record.blueprint
    few = fit._profile.few if fit._profile else {}
    (term,) = terms_of(blueprint, column)
    if all(isinstance(blueprint.shapes.get(variable), tuple) for variable in blueprint.terms[term]):
        return True
    numbers = [name for name in variables_of(blueprint, [term]) if name not in blueprint.shapes]
    return all(float(value).is_integer() for name in numbers for value in few.get(name, [0.5]))
