"""Plots of predictions against what was observed. Many rows are summarised, so a million draw quickly."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from scipy.special import ndtri

from regspec.arrays import Floats
from regspec.errors import RegspecError
from regspec.problem.families import FAMILIES
from regspec.reports import wording
from regspec.reports.plots import canvas
from regspec.reports.plots.canvas import BLUE, GREY, INK, RED, WIDTH
from regspec.results.result import Result

MOST_POINTS = 2000  # more overlap into a blot, so their density is drawn
CURVE_POINTS = 500  # finer than the eye can follow
SQUARE = 4.5, 4.6  # inches, which leave square axes
NORMAL_95 = 1.959964


def _columns(rows: pd.DataFrame) -> Floats:
    """Observed, predicted and weight, by rising prediction, of the rows that were used."""
    values = rows[["observed", "predicted", "weight"]].dropna().to_numpy().T
    return values[:, np.argsort(values[1])]


def _group_means(predicted: Floats, weights: Floats, count: int, *values: Floats) -> list[Floats]:
    """The weight of each of about `count` equal groups by prediction, then its mean of each value.

    Equal predictions stay together, or the order of the rows would show as a pattern.
    """
    before = (np.cumsum(weights) - weights) / weights.sum()
    group = (count * before).astype(int)[np.searchsorted(predicted, predicted)]
    totals = np.bincount(group, weights).astype(float)
    filled = totals > 0
    return [totals[filled], *(np.bincount(group, weights * each)[filled] / totals[filled] for each in values)]


def residuals(fit: Result) -> Figure:
    observed, predicted, weights = _columns(fit.training_rows)
    if fit.family == "binomial":
        return _binned_residuals(observed, predicted, weights)
    # Counts repeat a row. Relative weights make it more precise.
    repeats, precision = (weights, 1.0) if fit.spec.has_counts else (np.ones_like(weights), weights)
    variance = np.maximum(FAMILIES[fit.family].variance(predicted), np.finfo(float).tiny)
    gaps = (observed - predicted) * np.sqrt(precision / variance)
    gaussian, dense = fit.family == "gaussian", len(gaps) > MOST_POINTS
    name = (
        "Pearson residual" if not gaussian else "Residual" if np.ptp(precision) == 0 else "Residual × √weight"
    )
    subtitle = f"The red line joins the means of groups of rows.{' Darker cells hold more rows.' * dense}"
    figure = canvas.page("Residuals", subtitle, height=3.4)
    axes = canvas.panel(figure, "Fitted value", name, right=0.44 * WIDTH if gaussian else canvas.RIGHT)
    if dense:
        shades = LinearSegmentedColormap.from_list("density", ["#a9d0e8", "#00395a"])
        axes.hexbin(predicted, gaps, gridsize=40, bins="log", cmap=shades, linewidths=0.1, rasterized=True)
    else:
        axes.plot(predicted, gaps, "o", color=BLUE, alpha=0.45, markersize=3, markeredgewidth=0)
    axes.axhline(0, color=GREY, linewidth=0.8)
    _, *trend = _group_means(predicted, repeats, int(np.clip(len(gaps) // 40, 2, 20)), predicted, gaps)
    axes.plot(*trend, color=RED, linewidth=1.6)
    if gaussian:
        _normal_quantiles(canvas.panel(figure, "Normal quantile", left=0.67 * WIDTH), gaps, repeats)
    return figure


def _normal_quantiles(axes: Axes, gaps: Floats, repeats: Floats) -> None:
    order = np.argsort(gaps)
    gaps, repeats = gaps[order], repeats[order]
    share = (np.cumsum(repeats) - repeats / 2) / repeats.sum()
    # Even steps in the quantile keep every row of the tails, where a departure shows.
    quantile = ndtri(share)
    shown = np.unique(np.searchsorted(quantile, np.linspace(quantile[0], quantile[-1], CURVE_POINTS)))
    low, high = np.interp([0.25, 0.75], share, gaps)
    ends = quantile[[0, -1]]
    axes.plot(ends, (low + high) / 2 + ends * (high - low) / (2 * ndtri(0.75)), color=GREY, linewidth=0.8)
    axes.plot(quantile[shown], gaps[shown], "o", color=BLUE, alpha=0.6, markersize=3, markeredgewidth=0)


def _binned_residuals(observed: Floats, predicted: Floats, weights: Floats) -> Figure:
    """Residuals of 0s and 1s say nothing one at a time, so groups of rows are averaged."""
    values = predicted, observed - predicted, predicted * (1 - predicted)
    totals, x, gaps, variance = _group_means(predicted, weights, min(int(weights.sum() ** 0.5), 50), *values)
    reach = 2 * np.sqrt(variance / totals)
    figure = canvas.page("Binned residuals", "Groups of rows by fitted probability.", height=3.4)
    axes = canvas.panel(figure, "Mean fitted probability", "Mean residual")
    axes.fill_between(x, -reach, reach, color=BLUE, alpha=0.15, linewidth=0, label="± 2 binomial SE")
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.plot(x, gaps, "o", color=BLUE, markersize=4)
    canvas.clear_top(axes, 0.08)
    canvas.legend(axes)
    return figure


def _scored(fit: Result, kind: str) -> tuple[Floats, bool, str]:
    """The predictions to judge, whether they are held out, and a sentence that says so."""
    if fit.family != "binomial":
        raise RegspecError(f"A {kind} plot is for a binomial fit, and this one is {fit.family}.")
    if fit.validation and (held := fit.validation.held_out) is not None:
        return _columns(held), True, f"Held out, by {wording.shortened(wording.validation_method(fit), 52)}."
    return _columns(fit.training_rows), False, "Apparent: scored on the training rows, which flatters."


def _validated(fit: Result, metric: str) -> float:
    return float(fit.validation.metrics["estimate"][metric]) if fit.validation else np.nan


def roc(fit: Result) -> Figure:
    (observed, predicted, weights), held, subtitle = _scored(fit, "roc")
    # The threshold falls past one distinct prediction at a time.
    starts = np.flatnonzero(np.diff(predicted, prepend=-1))
    totals = (np.add.reduceat(weights * part, starts)[::-1] for part in (1 - observed, observed))
    false, true = (np.append(0, np.cumsum(total)) for total in totals)
    if not (false[-1] and true[-1]):
        raise RegspecError("There is no ROC curve, since the held-out rows have only one outcome.")
    false, true = false / false[-1], true / true[-1]
    # Both ends of every long step stay, so that thinning cuts no corner.
    passed = np.searchsorted(false + true, np.linspace(0, 2, 2 * CURVE_POINTS))
    shown = np.union1d(passed, np.maximum(passed - 1, 0))
    areas = {} if held else {"Apparent": np.trapezoid(true, false)}
    areas["Validated"] = _validated(fit, "auc")
    figure = canvas.page("ROC curve", subtitle, *SQUARE)
    axes = _unit_square(figure, "1 − specificity", "Sensitivity")
    axes.plot(false[shown], true[shown], color=BLUE, linewidth=1.8)
    _annotate(axes, {f"{name} AUC": area for name, area in areas.items()}, 0.05)
    return figure


def calibration(fit: Result) -> Figure:
    (observed, predicted, weights), _, subtitle = _scored(fit, "calibration")
    groups = int(np.clip(weights.sum() // 15, 3, 10))
    totals, x, share = _group_means(predicted, weights, groups, predicted, observed)
    figure = canvas.page("Calibration", subtitle, *SQUARE)
    axes = _unit_square(figure, "Predicted probability (grey: how rows are spread)", "Observed proportion")
    top = min(1.1 * max(predicted[-1], share.max()), 1.0)
    density, edges = np.histogram(predicted, 50, (0, top), weights=weights)
    axes.stairs(0.1 * top * density / density.max(), edges, fill=True, color=canvas.FAINT)
    # Wilson's limits hold only for independent rows that count in full.
    if not fit.spec["cluster"] and (fit.spec.has_counts or not fit.spec["weights"]):
        pull = NORMAL_95**2 / totals
        reach = np.sqrt(pull * np.abs(share * (1 - share)) + pull**2 / 4)
        lower, upper = ((share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
        axes.vlines(x, lower, upper, color=BLUE, linewidth=1, label="95% limits")
        top = max(top, upper.max())
    axes.plot(x, share, "o-", color=BLUE, markersize=5, linewidth=1, label="Groups by prediction")
    axes.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    canvas.legend(axes)
    measures = {
        f"Validated {part}": _validated(fit, f"calibration_{part}") for part in ("slope", "intercept")
    }
    _annotate(axes, measures, 0.15)
    return figure


def _unit_square(figure: Figure, x: str, y: str) -> Axes:
    axes = canvas.panel(figure, x, y)
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=0.8)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return axes


def _annotate(axes: Axes, measures: dict[str, float], height: float) -> None:
    lines = (
        f"{name} {value:.3f}".replace("-", "−") for name, value in measures.items() if np.isfinite(value)
    )
    axes.text(0.97, height, "\n".join(lines), transform=axes.transAxes, ha="right", size=canvas.POINTS, c=INK)
