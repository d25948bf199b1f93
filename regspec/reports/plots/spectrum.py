"""Columns that are the points of a spectrum, such as nm900, nm902 and so on, are drawn as a curve."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from regspec.arrays import Floats, Ints
from regspec.errors import counted
from regspec.reports import wording
from regspec.reports.plots import canvas
from regspec.reports.plots.canvas import COLOURS, GREY, MOST_ROWS
from regspec.results import parameters
from regspec.results.record import Record
from regspec.results.result import Result

_NUMBERED = re.compile(r"(\D*)(\d+(?:\.\d+)?)(.*)")
# Columns that are simply numbered in turn are a spectrum only if neighbours have coefficients this alike.
SMOOTH_CORRELATION = 0.6


class Spectrum(NamedTuple):
    columns: Ints  # of the design
    places: Floats  # the number in each one's name
    name: str  # what is left of the names, with a mark for the number


def spectrum_of(record: Record) -> Spectrum | None:
    """Return the longest run of columns whose names differ only in a number that rises or falls.

    It counts as a spectrum only if it has most of the columns, and too many to name.
    """
    runs: dict[str, list[tuple[int, float]]] = {}
    blueprint = record.blueprint
    for term, variables in enumerate(blueprint.terms):
        is_plain = (
            len(variables) == 1 and isinstance(variables[0], str) and variables[0] not in blueprint.shapes
        )
        if is_plain and (match := _NUMBERED.fullmatch(blueprint.term_names[term])):
            runs.setdefault(f"{match[1]}…{match[3]}", []).append((blueprint.starts[term], float(match[2])))
    name = max(runs, key=lambda own: len(runs[own]), default="")
    if len(runs.get(name, ())) <= max(MOST_ROWS, len(record.spreads) / 2):
        return None
    columns, places = map(np.array, zip(*runs[name], strict=True))
    steps = np.diff(places)
    if not ((steps > 0).all() or (steps < 0).all()):
        return None
    if places.min() <= 1 and (places % 1 == 0).all() and not _is_smooth(record, columns):
        return None
    return Spectrum(columns, places, name)


def _is_smooth(record: Record, columns: Ints) -> bool:
    slopes = np.atleast_2d(record.slopes)[:, columns] * record.spreads[columns]
    slopes = slopes - slopes.mean(axis=1, keepdims=True)
    is_dense = np.count_nonzero(np.atleast_2d(record.slopes)[:, columns].any(axis=0)) > MOST_ROWS
    with_neighbours = np.vdot(slopes[:, 1:], slopes[:, :-1])
    return bool(is_dense and with_neighbours > SMOOTH_CORRELATION * np.vdot(slopes, slopes))


def curves(
    title: str, subtitle: str, y: str, spectrum: Spectrum, heights: Floats, names: Sequence[str]
) -> Figure:
    """Draw a line along the spectrum for each row of `heights`, with a legend if there are several."""
    figure = canvas.page(title, subtitle, height=3.4)
    x = "Column" if spectrum.name == "…" else f"Column ({canvas.label(spectrum.name)})"
    axes = canvas.panel(figure, x, y)
    axes.axhline(0, color=GREY, linewidth=0.8)
    for at, (name, own) in enumerate(zip(names, heights, strict=True)):
        axes.plot(spectrum.places, own, color=COLOURS[at % len(COLOURS)], linewidth=1.2, label=name)
    axes.margins(x=0.01)
    if len(names) > 1:
        canvas.clear_top(axes, 0.07 * len(names))
        canvas.legend(axes)
    return figure


def coefficient_curve(fit: Result, spectrum: Spectrum) -> Figure:
    """Draw the coefficients of the table, in its units, with their limits if it has any."""
    record = fit._record
    positions = parameters.table_positions(record)
    table = fit.table()

    def along(figure: str) -> Floats:
        whole = np.zeros(len(record.parameters))
        whole[positions] = table[figure]
        by_predictor = whole[record.intercepts :].reshape(record.family.predictors, -1)
        return by_predictor[int(parameters.has_baseline_class(record)) :, spectrum.columns]

    heights = along("estimate")
    names = [str(name) for name in record.response.classes[-len(heights) :]] if len(heights) > 1 else [""]
    has_band = "lower" in table and len(heights) == 1
    subtitle = f"{wording.limits(fit)}." if has_band else "Point estimates."
    if others := len(record.spreads) - len(spectrum.columns):
        subtitle += f" The table has the other {counted(others, 'column')}."
    figure = curves("Coefficients along the spectrum", subtitle, "Coefficient", spectrum, heights, names)
    if has_band:
        ends = along("lower")[0], along("upper")[0]
        figure.axes[0].fill_between(spectrum.places, *ends, color=COLOURS[0], alpha=0.2, linewidth=0)
    return figure
