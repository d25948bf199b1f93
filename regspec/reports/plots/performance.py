"""These plots show how well predictions rank rows, match what happened, and serve decisions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regspec.arrays import Floats, Ints
from regspec.errors import RegspecError
from regspec.families.follow_up import time_tolerance
from regspec.reports.plots import canvas
from regspec.reports.plots.canvas import BLUE, COLOURS, CURVE_POINTS, FAINT, GREY, INK, POINTS, RED
from regspec.reports.plots.scored import Scored
from regspec.reports.plots.smoothing import group_means, groups_of, smoothed
from regspec.reports.wording import shortened
from regspec.responses.response import Risk
from regspec.responses.robust import RobustMeasurement
from regspec.solvers.robust.linear_problem import weighted_quantile

SQUARE = 4.5, 4.6  # inches, which leave square axes
NORMAL_95 = 1.959964
# An axis of risks reaches this quantile of them, so that a few high ones do not squeeze the rest.
BULK = 0.99
LONGEST_GROUP_NAME = 13  # characters, which fit in the margin of the numbers at risk
RISK_GROUPS = {1: ["All rows"], 2: ["Lower risk", "Higher risk"], 3: ["Low risk", "Middle risk", "High risk"]}


def _positives(risk: Risk) -> tuple[Floats, Floats, Floats]:
    """Return the distinct predictions, falling, and the running weights of false and true positives."""
    values, which = np.unique(-risk.predicted, return_inverse=True)
    false = np.bincount(which, risk.weights * (1 - risk.happened)).cumsum()
    true = np.bincount(which, risk.weights * risk.happened).cumsum()
    return -values, np.append(0, false), np.append(0, true)


def roc(scored: Scored) -> Figure:
    risks = scored.risks()
    areas = []
    figure = canvas.page(scored.title("ROC curve"), scored.caption, *SQUARE)
    axes = _square(figure, "1 − specificity", "Sensitivity", 0, 1)
    for risk, colour in zip(risks, COLOURS, strict=False):
        _, false, true = _positives(risk)
        if false[-1] and true[-1]:
            false = false / false[-1]
            true = true / true[-1]
            # Both ends of every long step stay, so that thinning cuts no corner.
            passed = np.searchsorted(false + true, np.linspace(0, 2, 2 * CURVE_POINTS))
            shown = np.union1d(passed, np.maximum(passed - 1, 0))
            areas.append(float(np.trapezoid(true, false)))
            label = f"{canvas.label(risk.name)}: AUC {areas[-1]:.3f}"
            axes.plot(false[shown], true[shown], color=colour, linewidth=1.8, label=label)
    if not areas:
        raise RegspecError("There is no ROC curve, since these rows have only one outcome.")
    if len(risks) > 1:
        canvas.legend(axes, "lower right", "Each class against the rest")
    else:
        _annotate(axes, {f"{scored.source} AUC": scored.metrics.get("auc", areas[0])}, 0.05)
    return figure


def calibration_of_risks(scored: Scored) -> Figure:
    risks = scored.risks()
    figure = canvas.page(scored.title("Calibration"), scored.caption, *SQUARE)
    count = int(np.clip(scored["weight"].sum() // 15, 3, 10))
    if len(risks) > 1:
        axes = _square(figure, "Predicted probability", "Observed proportion", 0, 1)
        for (name, happened, predicted, weights), colour in zip(risks, COLOURS, strict=False):
            _, *means = group_means(groups_of(predicted, weights, count), weights, predicted, happened)
            axes.plot(*means, "o", color=colour, markersize=3.5, label=canvas.label(name))
            x, y = smoothed(predicted, happened, weights)
            axes.plot(x, y.clip(0, 1), color=colour, linewidth=1.4)
        canvas.legend(axes)
        return figure
    predicted = scored["predicted"]
    weights = scored["weight"]
    groups = groups_of(predicted, weights, count)
    _, x = group_means(groups, weights, predicted)
    by_group = [scored.response.observed_risk(scored.rows[groups == group]) for group in range(len(x))]
    totals, share = np.transpose(by_group)
    limits = None
    top = min(1.1 * np.nanmax([np.quantile(predicted, BULK), *x, *share]), 1.0)
    if scored.independent and scored.response.family.dispersion != "pearson":
        limits = _wilson_limits(share, totals)
        top = np.nanmax([top, *limits[1]])
    observed = scored.response.observed_risk_name
    axes = _square(figure, "Predicted probability (grey: how rows are spread)", observed, 0, top)
    curve = smoothed(risks[0].predicted, risks[0].happened, risks[0].weights)
    _draw_calibration(axes, scored, (x, share), limits, (curve[0], curve[1].clip(0, 1)))
    return figure


def _wilson_limits(share: Floats, totals: Floats) -> Floats:
    """Return the lower and upper 95% limits of each proportion (Wilson, 1927)."""
    shrinkage = NORMAL_95**2 / totals
    half_width = np.sqrt(shrinkage * np.abs(share * (1 - share)) + shrinkage**2 / 4)
    return (share + shrinkage / 2 + np.array([-half_width, half_width])) / (1 + shrinkage)


def _groups_of_numbers(scored: Scored) -> Ints:
    """Return each row's group by its prediction."""
    if scored.source == "Apparent":
        raise RegspecError("The calibration of numbers needs rows that were held out. Add validate=cv.")
    return groups_of(scored["predicted"], scored["weight"], int(np.clip(len(scored.rows) // 15, 3, 10)))


def calibration_of_quantiles(scored: Scored) -> Figure:
    """Draw each group's mean prediction, moved by its residuals' quantile, which should be 0."""
    assert isinstance(scored.response, RobustMeasurement)
    tau = scored.response.share_below
    predicted = scored["predicted"]
    residuals = scored["observed"] - predicted
    weights = scored["weight"]
    groups = _groups_of_numbers(scored)
    totals, x = group_means(groups, weights, predicted)
    margins = NORMAL_95 * np.sqrt(tau * (1 - tau) / totals)
    shifts = np.empty((3, len(x)))
    for group, margin in enumerate(margins):
        rows = groups == group
        shares = np.clip([tau, tau - margin, tau + margin], 0, 1)
        shifts[:, group] = [weighted_quantile(residuals[rows], weights[rows], share) for share in shares]
    heights = x + shifts[0]
    limits = x + shifts[1:] if scored.independent else None
    # A limit may be a wild response, which must not set the axes.
    seen = np.concatenate([np.quantile(predicted, [0.01, 0.99]), x, heights])
    figure = canvas.page("Calibration", scored.caption, *SQUARE)
    name = "Observed median" if tau == 0.5 else f"Observed {tau:g} quantile"
    axes = _square(figure, "Prediction (grey: how rows are spread)", name, seen.min(), seen.max())
    _draw_calibration(axes, scored, (x, heights), limits, (x[:0], x[:0]))
    return figure


def calibration_of_means(scored: Scored) -> Figure:
    observed = scored["observed"]
    predicted = scored["predicted"]
    weights = scored["weight"]
    groups = _groups_of_numbers(scored)
    totals, x, means = group_means(groups, weights, predicted, observed)
    _, variances = group_means(groups, weights, (observed - means[groups]) ** 2)
    errors = np.sqrt(variances / np.maximum(totals - 1, 1))
    limits = means + NORMAL_95 * np.array([-errors, errors]) if scored.independent else None
    # A log link can predict a few rows wildly.
    seen = np.concatenate(
        [np.quantile(predicted, [0.01, 0.99]), x, means if limits is None else limits.ravel()]
    )
    figure = canvas.page("Calibration", scored.caption, *SQUARE)
    axes = _square(figure, "Prediction (grey: how rows are spread)", "Observed mean", seen.min(), seen.max())
    _draw_calibration(axes, scored, (x, means), limits, smoothed(predicted, observed, weights))
    return figure


def _draw_calibration(
    axes: Axes,
    scored: Scored,
    groups: tuple[Floats, Floats],
    limits: Floats | None,
    curve: tuple[Floats, Floats],
) -> None:
    low, high = axes.get_xlim()
    density, edges = np.histogram(scored["predicted"], 50, (low, high), weights=scored["weight"])
    axes.stairs(
        low + 0.1 * (high - low) * density / density.max(), edges, baseline=low, fill=True, color=FAINT
    )
    if len(curve[0]):
        axes.plot(*curve, color=RED, linewidth=1.6, label="Smooth curve")
    if limits is not None:
        axes.vlines(groups[0], *limits, color=BLUE, linewidth=1)
    name = "Groups by prediction" if limits is None else "Groups by prediction, with 95% limits"
    axes.plot(*groups, "o", color=BLUE, markersize=5, label=name)
    canvas.legend(axes)
    parts = {part: scored.metrics.get(f"calibration_{part}", np.nan) for part in ("slope", "intercept")}
    _annotate(axes, {f"{scored.source} {part}": value for part, value in parts.items()}, 0.15)


def decision(scored: Scored) -> Figure:
    """Draw the net benefit (Vickers and Elkin, 2006): true positives less false ones, weighted by odds."""
    values, false, true = _positives(scored.risks()[0])
    total = false[-1] + true[-1]
    if not (false[-1] and true[-1]):
        raise RegspecError("There is no decision curve, since these rows have only one outcome.")
    prevalence = true[-1] / total
    highest = np.quantile(scored.risks()[0].predicted, BULK)
    thresholds = np.linspace(0, min(max(1.05 * highest, 1.5 * prevalence), 0.99), 100)
    odds = thresholds / (1 - thresholds)
    treated = np.searchsorted(-values, -thresholds, "right")
    figure = canvas.page(scored.title("Decision curve"), scored.caption)
    axes = canvas.panel(figure, "Threshold: the predicted risk from which to act", "Net benefit")
    model = (true[treated] - odds * false[treated]) / total
    axes.plot(thresholds, model, color=BLUE, linewidth=1.8, label="Act by the model", zorder=3)
    axes.plot(thresholds, prevalence - odds * (1 - prevalence), color=GREY, linewidth=1.2, label="Act on all")
    axes.axhline(0, color=INK, linewidth=1, linestyle=":", label="Act on none")
    axes.set(xlim=(0, thresholds[-1]), ylim=(-0.2 * prevalence, 1.08 * prevalence))
    canvas.legend(axes, "upper right")
    return figure


def survival(scored: Scored) -> Figure:
    """Draw survival curves by thirds of the predicted risk, above the numbers at risk."""
    groups = groups_of(scored["predicted"], scored["weight"], 3)
    names = RISK_GROUPS[groups.max() + 1]
    colours = (BLUE, RED) if len(names) == 2 else (BLUE, COLOURS[2], RED)
    title = f"{scored.response.curve_title} by predicted risk"
    return _survival_curves(scored, groups, names, colours, title, scored.caption)


def survival_by(scored: Scored, column: str, labels: pd.Series) -> Figure:
    """Draw a curve for each of a column's labels, which are categories on the index of the scored rows."""
    names = [shortened(str(name), LONGEST_GROUP_NAME) for name in labels.cat.categories]
    if len(names) > len(COLOURS):
        raise RegspecError(
            f"{column} has {len(names):,} values, and a plot can tell {len(COLOURS)} curves apart. "
            "Make a column of fewer groups."
        )
    title = f"{scored.response.curve_title} by {shortened(column, 30)}"
    caption = "As observed, with no adjustment for other columns."
    return _survival_curves(scored, np.array(labels.cat.codes, np.int64), names, COLOURS, title, caption)


def _survival_curves(
    scored: Scored, groups: Ints, names: Sequence[str], colours: Sequence[str], title: str, caption: str
) -> Figure:
    response = scored.response
    observed = response.observed(scored.rows)
    start = scored["start"]
    stop = scored["time"]
    _, overall, height_name = response.survival_curve(observed)
    below = canvas.ROW * (len(names) + 1)
    figure = canvas.page(title, caption, height=canvas.HEIGHT + below)
    axes = canvas.panel(figure, "Time", height_name, left=1.15, right=0.35, below=below)
    axes.set(xlim=(0, stop.max() or 1), ylim=(-0.02, 1.02))
    marks = [mark for mark in axes.get_xticks() if 0 <= mark <= stop.max()]

    def write(line: int, text: str, colour: str, x: float | None = None) -> None:
        """Write in the table: under a time, or else in the margin."""
        down = -72 * (canvas.BOTTOM + canvas.ROW * line)
        place = (x or 0, 0)
        shift = -22 if x is None else 0
        side = "right" if x is None else "center"
        scales = axes.get_xaxis_transform(), "offset points"
        axes.annotate(text, place, (shift, down), *scales, size=POINTS - 0.5, color=colour, ha=side)

    write(0, "At risk", INK)
    for group, (name, colour) in enumerate(zip(names, colours, strict=False)):
        own = groups == group
        times, heights, _ = response.survival_curve(observed.take(np.flatnonzero(own)))
        shown = np.unique(np.searchsorted(times, np.linspace(0, stop.max(), CURVE_POINTS), "right") - 1)
        x = np.append(0, times[shown].clip(0))
        y = np.append(heights[0], heights[shown])
        axes.step([*x, stop[own].max()], [*y, y[-1]], where="post", color=colour, linewidth=1.6, label=name)
        write(group + 1, name, colour)
        for mark in marks:
            is_followed = (stop >= mark - time_tolerance(stop)) & (start < max(mark, 1e-300))
            at_risk = observed.weights @ (own & is_followed)
            write(group + 1, f"{at_risk:,.0f}", colour, mark)
    _close_in_on_rare_events(axes)
    if overall[0] == 0:
        canvas.legend(axes, "upper left")
    else:
        canvas.legend(axes, "upper right" if overall[-1] < 0.3 else "lower left")
    return figure


def _close_in_on_rare_events(axes: Axes) -> None:
    """Show only the end of the scale that the curves use, if they keep within a third of it."""
    heights = np.concatenate([np.asarray(line.get_ydata()) for line in axes.lines])
    span = np.ptp(heights)
    if 0 < span < 1 / 3:
        low = max(heights.min() - 0.4 * span, -0.02 * span)
        high = min(heights.max() + 0.4 * span, 1 + 0.02 * span)
        axes.set_ylim(low, high)


def _square(figure: Figure, x: str, y: str, low: float, high: float) -> Axes:
    axes = canvas.panel(figure, x, y)
    margin = 0.02 * (high - low) or 1
    axes.plot([low, high], [low, high], "--", color=GREY, linewidth=0.8)
    axes.set(xlim=(low - margin, high + margin), ylim=(low - margin, high + margin))
    return axes


def _annotate(axes: Axes, measures: dict[str, float], height: float) -> None:
    lines = (
        f"{name} {value:.3f}".replace("-", "−") for name, value in measures.items() if np.isfinite(value)
    )
    axes.text(0.97, height, "\n".join(lines), transform=axes.transAxes, ha="right", size=POINTS, c=INK)
