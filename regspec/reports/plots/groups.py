"""A caterpillar plot shows the groups' random effects in rank order, with their limits."""

from matplotlib.figure import Figure

from regspec.arrays import evenly_spaced_ranks
from regspec.reports.plots import canvas
from regspec.reports.plots.canvas import BLUE, FAINT, GREY, MOST_PANELS, MOST_ROWS
from regspec.results.result import Result

# Of more groups than this, evenly spaced ranks are drawn.
MOST_DRAWN = 200


def group_effects(fit: Result) -> Figure:
    panels = list(fit.group_effects.groupby(["group", "term"], sort=False))[:MOST_PANELS]
    title = "Effects of the groups"
    subtitle = "With 95% limits, given the fixed coefficients."
    (group, term), first = panels[0]
    if len(panels) == 1 and len(first) <= MOST_ROWS:
        first = first.sort_values("estimate", ascending=False)
        figure, axes = canvas.named_rows(
            title, subtitle, canvas.label(f"{group} {term}"), list(first["level"])
        )
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.hlines(range(len(first)), first["lower"], first["upper"], color=BLUE, linewidth=1.6)
        axes.plot(first["estimate"], range(len(first)), "o", color=BLUE, markersize=5)
        return figure

    figure, grid = canvas.grid(title, subtitle, "Effect", len(panels), shared=False)
    for ((group, term), effects), axes in zip(panels, grid, strict=True):
        ranks = evenly_spaced_ranks(len(effects), MOST_DRAWN)
        drawn = effects.sort_values("estimate").iloc[ranks]
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.vlines(ranks + 1, drawn["lower"], drawn["upper"], color=FAINT, linewidth=1)
        axes.plot(ranks + 1, drawn["estimate"], "o", color=BLUE, markersize=2.5)
        axes.set_xlabel(canvas.panel_label(f"Rank of {group}"), size=canvas.POINTS - 1)
        canvas.heading(axes, str(term))
    return figure
