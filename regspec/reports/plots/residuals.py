"""These plots show what a model leaves unexplained in its training rows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from scipy.special import ndtri

from regspec.arrays import Floats
from regspec.errors import RegspecError
from regspec.reports.plots import canvas
from regspec.reports.plots.canvas import BLUE, CURVE_POINTS, GREY, MOST_PANELS, RED, WIDTH
from regspec.reports.plots.scored import Scored
from regspec.reports.plots.smoothing import group_means, groups_of, smoothed
from regspec.results.result import Result

MOST_POINTS = 2000  # more overlap into a blot, so their density is drawn
# A drawing keeps its points' order and digits, from which rows could be matched and solved for. So they are
# sorted, and placed at one of this many steps along each axis, which is about a pixel apart.
PLOTTED_STEPS = 300
# A Schoenfeld residual gives one person's covariates, so the report draws means of at least this many.
EVENTS_TO_A_MEAN = 5
MOST_MARKS = 13  # along an axis of counts; beyond that, every other one is marked


def residual_scatter(fit: Result) -> Figure:
    scored = Scored.in_training(fit)
    # Counts repeat a row. Relative weights make it more precise.
    ones = np.ones(len(scored.rows))
    repeats = scored["weight"] if fit.spec.has_counts else ones
    precision = ones if fit.spec.has_counts else scored["weight"]
    residuals = fit.residuals.dropna().to_numpy()
    predicted, x_name, gaps, name, normal = scored.response.residual_plot(
        scored.rows, residuals, precision, fit._record.learnt
    )
    subtitle = "The red line joins the means of groups of rows."
    if len(gaps) > MOST_POINTS:
        subtitle += " Darker cells hold more rows."
    figure = canvas.page("Residuals", subtitle, height=3.4)
    axes = canvas.panel(figure, x_name, name, right=0.44 * WIDTH if normal else canvas.RIGHT_MARGIN)
    scatter(axes, predicted, gaps)
    axes.axhline(0, color=GREY, linewidth=0.8)
    groups = groups_of(predicted, repeats, int(np.clip(len(gaps) // 40, 2, 20)))
    if groups.any():
        axes.plot(*group_means(groups, repeats, predicted, gaps)[1:], color=RED, linewidth=1.6)
    if normal:
        _normal_quantiles(canvas.panel(figure, "Normal quantile", left=0.67 * WIDTH), gaps, repeats)
    return figure


def scatter(axes: Axes, x: Floats, y: Floats, most: int = MOST_POINTS) -> None:
    if len(x) > most:
        shades = LinearSegmentedColormap.from_list("density", ["#a9d0e8", "#00395a"])
        axes.hexbin(x, y, gridsize=40, bins="log", cmap=shades, linewidths=0.1, rasterized=True)
    else:
        x = _on_grid(x)
        y = _on_grid(y)
        order = np.lexsort((y, x))
        axes.plot(x[order], y[order], "o", color=BLUE, alpha=0.45, markersize=3, markeredgewidth=0)


def _on_grid(values: Floats) -> Floats:
    finite = values[np.isfinite(values)]
    if not len(finite) or not (step := np.ptp(finite) / PLOTTED_STEPS):
        return values
    return np.round(values / step) * step


def _normal_quantiles(axes: Axes, gaps: Floats, repeats: Floats) -> None:
    order = np.argsort(gaps)
    gaps = gaps[order]
    repeats = repeats[order]
    share = (np.cumsum(repeats) - repeats / 2) / repeats.sum()
    # Even steps in the quantile keep every row of the tails, where a departure shows.
    quantile = ndtri(share)
    shown = np.unique(np.searchsorted(quantile, np.linspace(quantile[0], quantile[-1], CURVE_POINTS)))
    low, high = np.interp([0.25, 0.75], share, gaps)
    ends = quantile[[0, -1]]
    axes.plot(ends, (low + high) / 2 + ends * (high - low) / (2 * ndtri(0.75)), color=GREY, linewidth=0.8)
    axes.plot(
        quantile[shown], _on_grid(gaps)[shown], "o", color=BLUE, alpha=0.6, markersize=3, markeredgewidth=0
    )


def frequencies(fit: Result) -> Figure:
    """Set how many rows have each count against how many the model expects, which shows excess zeros."""
    scored = Scored.in_training(fit)
    found = scored.response.frequencies(scored.rows, fit._record.learnt, fit.spec.has_counts)
    zeros = found.iloc[0]
    subtitle = f"Zeros: {zeros['observed']:,.0f} observed, and {zeros['expected']:,.0f} expected."
    figure = canvas.page("Observed and expected counts", subtitle, height=3.4)
    axes = canvas.panel(figure, canvas.label(str(fit.spec.response)), "Rows (square-root scale)")
    places = np.arange(len(found))
    axes.bar(places, found["observed"], color=BLUE, alpha=0.35)
    axes.plot(places, found["expected"], "o-", color=RED, markersize=3.5, linewidth=1.3, label="Expected")
    axes.set_yscale("function", functions=(lambda rows: np.sqrt(np.maximum(rows, 0)), np.square))
    marked = places if len(places) <= MOST_MARKS else np.append(places[:-2:2], places[-1])
    axes.set_xticks(marked, found.index[marked])
    canvas.legend(axes, "upper right")
    return figure


def binned_residuals(fit: Result) -> Figure:
    """Residuals of 0s and 1s say nothing one at a time, so groups of rows are averaged."""
    scored = Scored.in_training(fit)
    risks = scored.risks()
    subtitle = "Groups of rows by fitted probability, with a band of ± 2 binomial SE."
    figure, panels = canvas.grid(scored.title("Binned residuals"), subtitle, "Mean residual", len(risks))
    for (name, happened, predicted, weights), axes in zip(risks, panels, strict=True):
        groups = groups_of(predicted, weights, max(min(int(weights.sum() ** 0.5), 50), 1))
        values = predicted, happened - predicted, predicted * (1 - predicted)
        totals, x, gaps, variance = group_means(groups, weights, *values)
        half_width = 2 * np.sqrt(variance / totals)
        axes.fill_between(x, -half_width, half_width, color=BLUE, alpha=0.15, linewidth=0)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.plot(x, gaps, "o", color=BLUE, markersize=4 if len(risks) == 1 else 3)
        axes.set_xlabel(canvas.panel_label(f"Probability of {name}") if name else "Mean fitted probability")
    return figure


def schoenfeld(fit: Result, events_to_a_point: int = 1) -> Figure:
    """Draw a panel for each column, or for those whose residuals follow time most closely."""
    table = fit.schoenfeld
    if not table.shape[1]:
        raise RegspecError("There are no Schoenfeld residuals, since the model has no terms.")
    # By rank, so that a few late events do not take most of the axis.
    times = table.index.to_numpy()
    values = table.to_numpy()
    ranks = (np.searchsorted(times, times) + np.searchsorted(times, times, "right")) / (2 * len(times))
    drift = np.abs((ranks - ranks.mean()) @ values) / np.maximum(values.std(axis=0), 1e-300)
    shown = np.sort(np.argsort(-drift, kind="stable")[:MOST_PANELS])
    subtitle = "Under proportional hazards the red curve stays near the dashed coefficient."
    title = "Schoenfeld residuals"
    if events_to_a_point > 1:
        title += f", by {events_to_a_point} events"
    if len(shown) < len(drift):
        title += f": the {len(shown)} of {len(drift):,} columns that drift most"
    groups = np.arange(len(times)) * max(len(times) // events_to_a_point, 1) // len(times)
    figure, panels = canvas.grid(title, subtitle, "Coefficient at that time", len(shown), shared=False)
    marks = np.unique(np.quantile(np.arange(len(times)), [0.1, 0.5, 0.9]).astype(int))
    for column, axes in zip(shown, panels, strict=True):
        x, y = group_means(groups, np.ones(len(times)), ranks, values[:, column])[1:]
        scatter(axes, x, y, MOST_POINTS // len(panels) + 200)
        axes.axhline(fit.coef[table.columns[column]], color=GREY, linewidth=0.9, linestyle="--")
        axes.plot(*smoothed(ranks, values[:, column], np.ones(len(ranks))), color=RED, linewidth=1.6)
        axes.set_xticks(ranks[marks], [f"{time:.4g}" for time in times[marks]])
        axes.set_xlabel("Time")
        canvas.heading(axes, table.columns[column])
    return figure
