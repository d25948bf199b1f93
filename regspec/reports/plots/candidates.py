"""These plots follow the path, and show what each candidate holds and how it scored."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from regspec.arrays import Floats, Ints, evenly_spaced_ranks
from regspec.errors import RegspecError, counted
from regspec.reports import wording
from regspec.reports.plots import canvas
from regspec.reports.plots.canvas import BLUE, COLOURS, FAINT, GREY, INK, MOST_ROWS, POINTS, RED
from regspec.reports.plots.estimates import slope_name
from regspec.results.record import Record
from regspec.results.result import Result

MOST_NAMED_LINES = 2 * len(COLOURS)  # each colour solid, then dashed
MOST_GREY_LINES = 150  # more only darken the same band
MOST_CANDIDATES = 40  # that fit side by side as squares
MOST_ERROR_BARS = 120  # more run together, so they become a band
LEGEND_SHARE = 0.15
STRIP = 1.1  # inches under a path of components, for the share of the predictors' variance that they hold


def path(fit: Result) -> Figure:
    _require_candidates(fit, "path")
    return _membership(fit) if fit.spec["select"] else _coefficient_lines(fit)


def _require_candidates(fit: Result, kind: str) -> None:
    if len(_chosen_series(fit._record)) == 1:
        raise RegspecError(f"There is no {kind} to plot, since this fit has a path of one candidate.")


def _chosen_series(record: Record) -> Ints:
    """Return the candidates that have the chosen alpha: all of them, unless there are several."""
    alpha = record.path.get("alpha", np.zeros(len(record.path["size"])))
    return np.flatnonzero(alpha == alpha[record.chosen])


def _along(axes: Axes, fit: Result) -> Floats:
    """Set up the bottom axis, with simpler models to the left. Return each candidate's place on it."""
    table = fit._record.path
    if "lambda" not in table:
        name, places = _steps(fit)
        axes.set_xlabel(name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        return places
    values, ranks = np.unique(table["lambda"], return_inverse=True)
    axes.invert_xaxis()
    if values[0] > 0 and values[-1] < np.inf:
        axes.set_xlabel("λ (log scale)")
        canvas.logarithmic(axes, values)
        return table["lambda"]
    # A log scale has no place for 0 or Inf.
    marked = evenly_spaced_ranks(len(values), 7)
    axes.set_xlabel("λ (in order)")
    axes.set_xticks(marked, [f"{value:.3g}".replace("inf", "∞") for value in values[marked]])
    return ranks.astype(float)


def _steps(fit: Result) -> tuple[str, Floats]:
    table = fit._record.path
    if "components" in table:
        return "Components", table["components"]
    if (np.diff(table["size"]) > 0).all():
        return "Columns in the model", table["size"]
    return "Step", np.arange(len(table["size"]), dtype=float)


def _membership(fit: Result) -> Figure:
    """Draw a square for each term that a candidate has."""
    record = fit._record
    x, places = _steps(fit)
    first = max(min(record.chosen - MOST_CANDIDATES // 2, len(places) - MOST_CANDIDATES), 0)
    members = record.path["terms"][first : first + MOST_CANDIDATES]
    chosen = record.chosen - first
    uses = np.bincount(np.concatenate(members), minlength=len(record.blueprint.terms))
    terms = np.argsort(-uses, kind="stable")
    subtitle = f"The chosen model, marked in red, has {wording.what_was_chosen(fit)}."
    if record.shortlist and record.shortlist.averaged:
        subtitle = "The best of the averaged models is marked in red."
    if len(terms) > MOST_ROWS:
        terms = terms[uses[terms] > 0]
        if len(terms) > MOST_ROWS:
            terms = terms[uses[terms] < len(members)][:MOST_ROWS]
        subtitle += f" Shown: {len(terms)} that enter or leave near it."
    names = [record.blueprint.term_names[term] for term in terms]
    figure, axes = canvas.named_rows("Terms in each candidate", subtitle, x, names)
    across, down = np.nonzero([np.isin(terms, candidate) for candidate in members])
    size = min(9, 200 / len(members))
    axes.grid(axis="y", color=FAINT, linewidth=0.5)
    axes.axvspan(chosen - 0.5, chosen + 0.5, color=RED, alpha=0.13, linewidth=0)
    for shown, colour in ((across != chosen, BLUE), (across == chosen, RED)):
        axes.plot(across[shown], down[shown], "s", color=colour, markersize=size)
    stride = 1 + len(members) // 16
    marked = np.arange(chosen % stride, len(members), stride)
    axes.set_xticks(marked, [f"{place:.0f}" for place in places[first + marked]])
    axes.set_xlim(-0.6, len(members) - 0.4)
    return figure


def _coefficient_lines(fit: Result) -> Figure:
    record = fit._record
    rows = _chosen_series(record)
    names = record.blueprint.column_names
    count = len(record.spreads)
    values = fit.path_coef.to_numpy()[rows].reshape(len(rows), record.family.predictors, -1)
    values = (values[..., values.shape[2] - count :] * record.spreads).reshape(len(rows), -1)
    named, others = _named_and_others(record, values)
    grey = others[:: 1 + len(others) // MOST_GREY_LINES]
    labels = [canvas.label(slope_name(record, at // count, names[at % count])) for at in named]

    subtitle = "The dotted line marks the chosen model."
    if len(others):
        share = f"{len(grey):,} of the" if len(grey) < len(others) else "the"
        kind = "other column" if record.family.predictors == 1 else "other slope"
        subtitle += f" In grey: {share} {counted(len(others), kind)}."
    below = STRIP if "variance_explained" in record.path else 0
    right = canvas.room_for([*labels, ""]) + 0.25
    figure = canvas.page("Coefficient path", subtitle, height=canvas.HEIGHT + below)
    axes = canvas.panel(figure, "", f"Coefficient per {wording.spread_name(fit)}", right=right, below=below)

    places = _along(axes, fit)
    x = places[rows]
    lines = [np.column_stack([x, values[:, column]]) for column in grey]
    axes.add_collection(LineCollection(lines, colors=FAINT, linewidths=0.6, zorder=1))
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.axvline(places[record.chosen], color=INK, linestyle=":", linewidth=1.1, clip_on=False)
    axes.margins(x=0)
    _draw_named(axes, x, values[:, named], labels)
    if below:
        _draw_variance_strip(figure, axes, x, record.path["variance_explained"], right)
    return figure


def _named_and_others(record: Record, values: Floats) -> tuple[Ints, Ints]:
    """Return the slopes to name, which are the chosen model's largest, and the others that ever leave 0."""
    largest = np.abs(values).max(axis=0)
    final = np.abs(record.slopes * record.spreads).ravel()
    ranked = np.lexsort((-largest, -final))[: np.count_nonzero(largest)]
    return ranked[:MOST_NAMED_LINES], ranked[MOST_NAMED_LINES:]


def _draw_variance_strip(figure: Figure, axes: Axes, x: Floats, explained: Floats, right: float) -> None:
    """Draw, under a path of components, the share of the predictors' variance that each candidate holds."""
    above = figure.get_figheight() - canvas.TOP - canvas.BOTTOM - STRIP + 0.35
    strip = canvas.panel(figure, axes.get_xlabel(), "Variance\nexplained", right=right, above=above)
    strip.sharex(axes)
    style = ".-" if len(x) <= MOST_CANDIDATES else "-"
    strip.plot(x, explained, style, color=INK, linewidth=1, clip_on=False)
    strip.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"])
    axes.set_xlabel("")


def _draw_named(axes: Axes, x: Floats, values: Floats, labels: list[str]) -> None:
    """Draw lines, and lead each from its right-hand end to its name."""
    colours = [COLOURS[at % len(COLOURS)] for at in range(len(labels))]
    for at, colour in enumerate(colours):
        axes.plot(x, values[:, at], "-" if at < len(COLOURS) else "--", color=colour, linewidth=1.4)
    low, high = axes.get_ylim()
    ends = (values[np.argmin(x) if axes.xaxis_inverted() else np.argmax(x)] - low) / (high - low)
    for text, colour, end, place in zip(labels, colours, ends, _spread_out(ends, 0.058), strict=True):
        axes.plot(
            [1, 1.045, 1.06],
            [end, place, place],
            color=colour,
            linewidth=0.7,
            transform=axes.transAxes,
            clip_on=False,
        )
        axes.text(1.07, place, text, size=POINTS, va="center", color=INK, transform=axes.transAxes)


def _spread_out(wanted: Floats, gap: float) -> Floats:
    """Return the nearest places between 0 and 1 that are `gap` apart and in the same order."""
    from scipy.optimize import isotonic_regression

    rank = np.argsort(np.argsort(wanted))
    slack = isotonic_regression(np.sort(wanted) - gap * np.arange(len(wanted))).x
    return np.clip(slack, 0, 1 - gap * (len(wanted) - 1))[rank] + gap * rank


def criterion(fit: Result) -> Figure:
    record = fit._record
    rule = fit.spec.criterion
    if not rule or not np.isfinite(record.path["score"]).any():
        cause = f"{rule.name} gives the candidates no score" if rule else "this fit had nothing to choose"
        raise RegspecError(f"There is no criterion to plot, since {cause}.")
    score = np.where(np.isfinite(record.path["score"]), record.path["score"], np.nan)
    error = record.path["score_se"]
    rows = _chosen_series(record)
    subtitle = f"{'Higher' if wording.is_maximised(rule) else 'Lower'} is better."
    if rule["metric"]:
        subtitle = f"By {wording.shortened(wording.resampling(rule, fit.spec['order']), 52)}, ± 1 SE."
    if len(rows) < len(score):
        subtitle += f" Blue is α = {record.path['alpha'][record.chosen]:g}, grey the others."
    figure = canvas.page("Score of each candidate", subtitle)
    name = (
        wording.TUNING_METRICS[rule["metric"].name] if rule["metric"] else wording.criterion_name(fit, rule)
    )
    axes = canvas.panel(figure, "", wording.sentence_case(name))
    x = _along(axes, fit)
    for alpha in np.unique(np.delete(record.path["alpha"], rows)) if "alpha" in record.path else ():
        other = record.path["alpha"] == alpha
        axes.plot(x[other], score[other], color=FAINT, linewidth=1)
    bars = x[rows], (score - error)[rows], (score + error)[rows]
    if len(rows) > MOST_ERROR_BARS:
        axes.fill_between(*bars, color=BLUE, alpha=0.2, linewidth=0)
    else:
        axes.vlines(*bars, color=BLUE, alpha=0.35, linewidth=1)
    axes.plot(x[rows], score[rows], ".-" if len(rows) <= MOST_ERROR_BARS else "-", color=BLUE, linewidth=1)
    loss = -score if wording.is_maximised(rule) else score
    _mark_picks(axes, fit, x, score, loss)
    _close_in(axes, loss[rows], error[rows], float(loss[record.chosen]), wording.is_maximised(rule))
    canvas.clear_top(axes, LEGEND_SHARE)
    canvas.legend(axes, "upper right")
    return figure


def _close_in(axes: Axes, loss: Floats, error: Floats, chosen: float, is_maximised: bool) -> None:
    """Let the worst candidates run off the plot, where they would flatten the scores around the best."""
    best = np.nanargmin(loss)
    bar = np.nan_to_num(error[best])
    span = max(4 * (np.nanmedian(loss) - loss[best]), 8 * bar, 2 * (chosen - loss[best]))
    if not 0 < span < (np.nanmax(loss) - loss[best]) / 2:
        return
    ends = loss[best] + np.array([-1.5 * bar - 0.05 * span, span])
    axes.set_ylim(*np.sort(-ends if is_maximised else ends))


def _mark_picks(axes: Axes, fit: Result, x: Floats, score: Floats, loss: Floats) -> None:
    record = fit._record
    rows = _chosen_series(fit._record)
    chosen = record.chosen
    best = int(rows[np.nanargmin(loss[rows])])
    picks = [("Best", best, "o", "--")]
    if np.isfinite(error := record.path["score_se"][best]):
        simplest = int(rows[np.argmax(loss[rows] <= loss[best] + error)])
        picks.append(("Simplest within 1 SE", simplest, "D", "-."))
    if chosen not in [row for _, row, *_ in picks]:
        picks.append(("Simplest of a tie", chosen, "s", ":"))
    for name, row, marker, line in picks:
        text = f"{name}: {_described(record, row)}"
        if row == chosen:
            text += " (chosen)"
        colour = RED if row == chosen else INK
        axes.axvline(x[row], ymax=1 - LEGEND_SHARE, color=colour, linestyle=line, linewidth=0.8, zorder=1)
        axes.plot(x[row], score[row], marker, color=colour, fillstyle="none", ms=8, mew=1.5, label=text)


def _described(record: Record, row: int) -> str:
    table = record.path
    if "components" in table:
        return counted(table["components"][row], "component")
    size = counted(table["size"][row], "column")
    return f"λ = {table['lambda'][row]:.3g}, {size}" if "lambda" in table else size
