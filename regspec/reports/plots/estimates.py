"""Plots with a line for each term or column: its estimate, and how that varies over resamples."""

import numpy as np
from matplotlib.figure import Figure

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import RegspecError, counted
from regspec.problem.families import FAMILIES
from regspec.reports import tables, wording
from regspec.reports.plots import canvas
from regspec.reports.plots.canvas import BLUE, FAINT, GREY, INK, MOST_ROWS, POINTS
from regspec.results.result import Result

# A limit may be infinite. Beyond this log ratio it is drawn at the edge of the plot.
FARTHEST_LOG_RATIO = 30.0


def coef(fit: Result) -> Figure:
    table, columns = fit.table(), tables.columns_in_table(fit)
    if not len(columns):
        raise RegspecError("There are no coefficients to plot, since the model has no terms.")
    values = table.filter(["estimate", "lower", "upper"]).to_numpy()[-len(columns) :]
    limits = wording.limits(fit) if fit.record.errors else "Point estimates"
    return _forest(fit, columns, values, f"{wording.ratio_name(fit) or 'coefficient'}s".capitalize(), limits)


def _forest(fit: Result, columns: Ints, values: Floats, title: str, subtitle: str) -> Figure:
    """`values` has a row for each column: its estimate and, if there are any, two limits."""
    record, levels = fit.record, _are_levels(fit, columns)
    shown = np.argsort(-np.abs(values[:, 0] * record.spreads[columns]), kind="stable")[:MOST_ROWS]
    # With the divisor of scale(), so that a scaled column shows the same figure here as in the table.
    steps = record.spreads[columns] * (fit.n / (fit.n - record.blueprint.intercept)) ** 0.5
    values = (values * np.where(levels, 1, steps)[:, None])[shown]
    order = np.argsort(-values[:, 0], kind="stable")
    values, shown = values[order], shown[order]
    subtitle += f"; the {len(shown)} largest of {len(columns):,}." if len(shown) < len(columns) else "."
    scales = [f"per {wording.spread_name(fit)}"] * (not levels[shown].all())
    scales += ["per level"] * bool(levels[shown].any())
    x = f"{(wording.ratio_name(fit) or 'coefficient').capitalize()} {', or '.join(scales)}"
    ratios, places = bool(FAMILIES[fit.family].ratio), values
    if ratios:
        with np.errstate(over="ignore"):
            values, places = np.exp(values), np.exp(np.clip(values, -FARTHEST_LOG_RATIO, FARTHEST_LOG_RATIO))
    texts = [_with_limits(*(wording.figure(value, 3) for value in row)) for row in values]
    names = [record.blueprint.column_names[column] for column in columns[shown]]
    figure, axes = canvas.named_rows(title, subtitle, x, names, right=canvas.room_for(texts))
    rows = np.arange(len(shown))
    if ratios:
        canvas.logarithmic(axes, np.append(places[np.isfinite(places)], 1))
    axes.grid(axis="y", color=FAINT, linewidth=0.4)
    axes.axvline(int(ratios), color=GREY, linewidth=0.8)
    if places.shape[1] > 1:
        axes.hlines(rows, places[:, 1], places[:, 2], color=BLUE, linewidth=1.6)
    axes.plot(places[:, 0], rows, "o", color=BLUE, markersize=5)
    for row, text in enumerate(texts):
        axes.text(1.02, row, text, transform=axes.get_yaxis_transform(), size=POINTS, va="center", color=INK)
    return figure


def _with_limits(estimate: str, lower: str = "", upper: str = "") -> str:
    return (f"{estimate} ({lower}, {upper})" if lower else estimate).replace("-", "−")


def _are_levels(fit: Result, columns: Ints) -> Bools:
    """Whether each column marks a level of factors, whose natural step is 1 rather than its spread."""
    blueprint = fit.record.blueprint
    terms = (blueprint.terms[term] for term in np.searchsorted(blueprint.starts, columns, "right") - 1)
    return np.array([all(isinstance(blueprint.shapes.get(part), tuple) for part in term) for term in terms])


def stability(fit: Result) -> Figure:
    validation = fit.validation
    if not validation or validation.resamples < 2:
        raise RegspecError("Stability is measured over resamples. Add validate=cv or validate=bootstrap.")
    if validation.stability.empty:
        raise RegspecError("There is no stability to plot, since the formula has no terms.")
    resamples = counted(validation.resamples, "resample")
    if not wording.selects_terms(fit.spec):
        mean, sd = validation.coefficients[["mean", "sd"]].to_numpy().T
        values = np.column_stack([mean, mean - sd, mean + sd])
        subtitle = f"Mean ± one standard deviation over {resamples}"
        return _forest(fit, np.arange(len(mean)), values, "Stability of the coefficients", subtitle)
    frequency = validation.stability["frequency"].nlargest(MOST_ROWS)
    subtitle = "Solid bars are terms of the final model."
    if len(frequency) < len(validation.stability):
        subtitle += f" The {len(frequency)} most often chosen of {len(validation.stability):,}."
    x = f"Share of {resamples} that chose the term"
    figure, axes = canvas.named_rows("Stability of the selection", subtitle, x, list(frequency.index), 0.55)
    fills = np.where(frequency.index.isin(fit.terms), BLUE, "white").tolist()
    axes.barh(range(len(frequency)), frequency, 0.62, color=fills, edgecolor=BLUE, clip_on=False)
    for row, share in enumerate(frequency):
        axes.text(share + 0.012, row, f"{share:.0%}", size=POINTS - 1, va="center", color=INK)
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter("{x:.0%}")
    return figure
