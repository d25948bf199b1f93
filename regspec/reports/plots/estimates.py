"""These plots have a line for each term or column: its estimate, and how that varies over resamples."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from regspec.arrays import Floats, Ints
from regspec.errors import RegspecError, counted
from regspec.reports import tables, wording
from regspec.reports.coefficients import ratio_steps
from regspec.reports.plots import canvas
from regspec.reports.plots.canvas import BLUE, FAINT, GREY, INK, MOST_ROWS, POINTS, RED
from regspec.reports.plots.spectrum import coefficient_curve, spectrum_of
from regspec.results import parameters
from regspec.results.record import Record
from regspec.results.result import Result

# A limit may be infinite. Beyond this log ratio it is drawn at the edge of the plot.
FARTHEST_LOG_RATIO = 30.0


def slope_name(record: Record, predictor: int, column: str) -> str:
    return f"{record.response.classes[predictor]}: {column}" if record.family.predictors > 1 else column


def coef(fit: Result) -> Figure:
    slopes = parameters.table_positions(fit._record) - fit._record.intercepts
    if not (slopes >= 0).any() and fit._record.smooths:
        raise RegspecError(
            "There are no coefficients to plot, since the terms are smooths. Plot the effects."
        )
    if not (slopes >= 0).any():
        raise RegspecError("There are no coefficients to plot, since the model has no terms.")
    if spectrum := spectrum_of(fit._record):
        return coefficient_curve(fit, spectrum)
    values = fit.table().filter(["estimate", "lower", "upper"]).to_numpy()[np.flatnonzero(slopes >= 0)]
    limits = wording.limits(fit) if fit._record.errors else "Point estimates"
    return _forest(fit, slopes[slopes >= 0], values, "{}s", limits)


def _forest(fit: Result, slopes: Ints, values: Floats, title: str, subtitle: str) -> Figure:
    """`slopes` count each predictor's columns in turn. Each has an estimate and, if there are any, limits."""
    record = fit._record
    predictors, columns = np.divmod(slopes, len(record.spreads))
    # The columns of a curve have no ratios. They are left to the effects, unless nothing else is there.
    straight = ~parameters.curve_columns(record.blueprint)[columns]
    ratios = bool(record.family.ratio and straight.any())
    if ratios and not straight.all():
        predictors = predictors[straight]
        columns = columns[straight]
        values = values[straight]
        title += " (curves left out)"
    name = wording.ratio_name(fit) if ratios else "coefficient"
    shown = np.argsort(-np.abs(values[:, 0] * record.spreads[columns]), kind="stable")[:MOST_ROWS]
    steps, step_words, x = _scale(fit, columns, values, name if ratios else "")
    values = (values * steps[:, None])[shown]
    order = np.argsort(-values[:, 0], kind="stable")
    values = values[order]
    shown = shown[order]
    subtitle += f"; the {len(shown)} largest of {len(columns):,}." if len(shown) < len(columns) else "."
    places = values
    if ratios:
        with np.errstate(over="ignore"):
            values, places = np.exp(values), np.exp(np.clip(values, -FARTHEST_LOG_RATIO, FARTHEST_LOG_RATIO))
    texts = [with_limits(row) + step_words[at] for row, at in zip(values, shown, strict=True)]
    names = [slope_name(record, predictors[at], record.blueprint.column_names[columns[at]]) for at in shown]
    return forest_of(title.format(name).capitalize(), subtitle, x, names, places, texts, ratios)


def forest_of(
    title: str, subtitle: str, x: str, names: list[str], places: Floats, texts: list[str], ratios: bool
) -> Figure:
    """Draw a line for each name, with its estimate and any limits at `places`, and its text on the right."""
    figure, axes = canvas.named_rows(title, subtitle, x, names, right=canvas.room_for(texts))
    rows = np.arange(len(names))
    if ratios:
        canvas.logarithmic(axes, np.append(places[np.isfinite(places)], 1))
    axes.grid(axis="y", color=FAINT, linewidth=0.4)
    axes.axvline(1 if ratios else 0, color=GREY, linewidth=0.8)
    if places.shape[1] > 1:
        axes.hlines(rows, places[:, 1], places[:, 2], color=BLUE, linewidth=1.6)
    axes.plot(places[:, 0], rows, "o", color=BLUE, markersize=5)
    for row, text in enumerate(texts):
        axes.text(1.02, row, text, transform=axes.get_yaxis_transform(), size=POINTS, va="center", color=INK)
    return figure


def with_limits(values: Floats) -> str:
    estimate, *limits = (wording.figure(value, 3).replace("-", "−") for value in values)
    return f"{estimate} ({', '.join(limits)})" if any(limits) else estimate


def _scale(fit: Result, columns: Ints, values: Floats, ratio: str) -> tuple[Floats, list[str], str]:
    """Return the step of each column for which it is drawn, the words for that step, and the axis's label.

    A ratio is the table's. Coefficients in different units cannot share an axis, so each is for one SD.
    """
    if ratio:
        steps = ratio_steps(fit, columns, dict(zip(("estimate", "lower", "upper"), values.T, strict=False)))
        return steps, ["" if step == 1 else f" per {step:,.10g}" for step in steps], ratio.capitalize()
    steps = parameters.standard_steps(fit._record_with("profile", "ranges"), columns)
    words = ["" if np.isclose(step, 1) else f" per {wording.figure(step, 3)}" for step in steps]
    if not any(words):
        return steps, words, "Coefficient"
    return steps, words, f"Coefficient (a step on the right is one {wording.spread_name(fit)})"


def stability(fit: Result) -> Figure:
    validation = fit.validation
    if found := fit._record.shares:
        subtitle = f"Terms that reach the dashed cutoff, {found.cutoff:.0%}, are in the model."
        figure = _choices(fit, fit.shares, counted(found.halves, "half-sample"), subtitle)
        figure.axes[0].axvline(found.cutoff, color=RED, linestyle="--", linewidth=1, zorder=0.5)
        return figure
    if not validation or validation.resamples < 2:
        raise RegspecError("Stability is measured over resamples. Add validate=cv or criterion=stability.")
    if validation.stability.empty:
        raise RegspecError("There is no stability to plot, since the formula has no terms.")
    resamples = counted(validation.resamples, "resample")
    if not fit._record.selects_terms:
        mean, sd = (validation.coefficients.filter(like=part).to_numpy().T.ravel() for part in ("mean", "sd"))
        values = np.column_stack([mean, mean - sd, mean + sd])
        subtitle = f"Mean ± one standard deviation over {resamples}"
        fitted = np.flatnonzero(values.any(axis=1))  # a baseline class's slopes are all 0
        if not len(fitted):
            raise RegspecError("There is no stability to plot, since no resample's model has a term.")
        return _forest(fit, fitted, values[fitted], "stability of the {}s", subtitle)
    return _choices(
        fit, validation.stability["frequency"], resamples, "Solid bars are terms of the final model."
    )


def weights(fit: Result) -> Figure:
    x = f"Summed weight of the models that have the term, of {len(fit.models):,}"
    return _bars(fit, fit.term_weights, "Weights of the terms", "Solid bars are terms of the final model.", x)


def _choices(fit: Result, shares: pd.Series, resamples: str, subtitle: str) -> Figure:
    x = f"Share of {resamples} that chose the term"
    return _bars(fit, shares, "Stability of the selection", subtitle, x)


def _bars(fit: Result, shares: pd.Series, title: str, subtitle: str, x: str) -> Figure:
    shares = tables.free_terms(fit, shares)
    if shares.empty:
        raise RegspecError("There is nothing to plot, since every term is kept.")
    frequency = shares.nlargest(MOST_ROWS)
    if len(frequency) < len(shares):
        subtitle += f" The top {len(frequency)} of {len(shares):,}."
    figure, axes = canvas.named_rows(title, subtitle, x, list(frequency.index), 0.55)
    fills = np.where(frequency.index.isin(fit._record.term_names), BLUE, "white").tolist()
    axes.barh(range(len(frequency)), frequency, 0.62, color=fills, edgecolor=BLUE, clip_on=False)
    for row, share in enumerate(frequency):
        axes.text(share + 0.012, row, f"{share:.0%}", size=POINTS - 1, va="center", color=INK)
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter("{x:.0%}")
    return figure
