"""These plots show where the rows lie on a model's components, and what those are made of."""

import numpy as np
from matplotlib.figure import Figure

from regspec.arrays import Floats, Ints
from regspec.reports.plots import canvas
from regspec.reports.plots.canvas import BLUE, COLOURS, FAINT, GREY, MOST_ROWS, RED
from regspec.reports.plots.residuals import MOST_POINTS, scatter
from regspec.reports.plots.spectrum import Spectrum, curves, spectrum_of
from regspec.responses.reading import shown
from regspec.results.result import Result

MOST_COMPONENTS = 3
MARKERS = "os^"


def scores(fit: Result) -> Figure:
    """Draw the first component against the second or, if there is only one, against the response."""
    found = fit.scores.dropna().to_numpy()
    observed = fit.training_rows["observed"].dropna().to_numpy()
    response = fit._record.response
    names = _names(fit)
    has_second = len(names) > 1
    height = found[:, 1] if has_second else observed
    subtitle = (
        "Each point is a training row." if len(found) <= MOST_POINTS else "Darker cells hold more rows."
    )
    figure = canvas.page("Scores", subtitle)
    axes = canvas.panel(figure, names[0], names[1] if has_second else canvas.label(str(response.expr)))
    axes.axvline(0, color=FAINT, linewidth=0.8)
    if has_second:
        axes.axhline(0, color=FAINT, linewidth=0.8)
    if not (0 < len(response.classes) <= len(COLOURS) and len(found) <= MOST_POINTS):
        scatter(axes, found[:, 0], height)
        return figure
    for code, outcome in enumerate(response.classes):
        own = observed == code
        scatter(axes, found[own, 0], height[own])
        axes.lines[-1].set(color=COLOURS[code], alpha=0.7, label=canvas.label(shown(outcome)))
    canvas.legend(axes, "best")
    return figure


def loadings(fit: Result) -> Figure:
    found = fit._component_loadings
    values = found.values[:, :MOST_COMPONENTS]
    names = _names(fit)[:MOST_COMPONENTS]
    subtitle = "How each column follows each component."
    if found.values.shape[1] > MOST_COMPONENTS:
        subtitle += f" The first {MOST_COMPONENTS} of {found.values.shape[1]}."
    if spectrum := spectrum_of(fit._record):
        return curves(
            "Loadings", subtitle, "Loading", spectrum, _along(spectrum, found.columns, values), names
        )
    rows = np.sort(np.argsort(-np.abs(values).max(axis=1), kind="stable")[:MOST_ROWS])
    if len(rows) < len(values):
        subtitle += f" The {len(rows)} largest of {len(values):,} columns."
    columns = [fit._record.blueprint.column_names[column] for column in found.columns[rows]]
    figure, axes = canvas.named_rows("Loadings", subtitle, "Loading", columns, right=1.6)
    axes.grid(axis="y", color=FAINT, linewidth=0.4)
    axes.axvline(0, color=GREY, linewidth=0.8)
    for at, name in enumerate(names):
        axes.plot(
            values[rows, at], range(len(rows)), MARKERS[at], color=COLOURS[at], markersize=4, label=name
        )
    canvas.legend(axes, (1.01, 0.5))
    return figure


def vip(fit: Result) -> Figure:
    importance = fit.vip
    title = "Variable importance in projection"
    subtitle = "Columns beyond the dashed line, at 1, matter more than the average."
    if spectrum := spectrum_of(fit._record):
        heights = _along(spectrum, fit._component_loadings.columns, importance.to_numpy()[:, None])
        figure = curves(title, subtitle, "VIP", spectrum, heights, [""])
        figure.axes[0].axhline(1, color=RED, linestyle="--", linewidth=1)
        return figure
    largest = importance.nlargest(MOST_ROWS)
    if len(largest) < len(importance):
        subtitle += f" The top {len(largest)} of {len(importance):,}."
    figure, axes = canvas.named_rows(title, subtitle, "VIP", list(largest.index))
    axes.barh(range(len(largest)), largest, 0.62, color=BLUE)
    axes.axvline(1, color=RED, linestyle="--", linewidth=1)
    return figure


def _names(fit: Result) -> list[str]:
    shares = fit._component_loadings.variance_shares
    return [f"Component {number} ({share:.0%})" for number, share in enumerate(shares, 1)]


def _along(spectrum: Spectrum, columns: Ints, values: Floats) -> Floats:
    """Turn `columns` by curves into curves by the spectrum's points, with gaps at any kept columns."""
    whole = np.full((max(spectrum.columns.max(), columns.max()) + 1, values.shape[1]), np.nan)
    whole[columns] = values
    return whole[spectrum.columns].T
