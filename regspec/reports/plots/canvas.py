"""The plots share this page, these colours and these labels. Nothing here touches pyplot's state."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedLocator, Locator, LogLocator, MaxNLocator, NullLocator

from regspec.arrays import Floats
from regspec.reports.wording import shortened

# Okabe and Ito's palette, which the colour-blind can tell apart, less its yellow, which is faint on white.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9")
BLUE, RED = COLOURS[:2]
INK = "#222222"
GREY = "#777777"
FAINT = "#cfcfcf"
POINTS = 9
# Inches. The width is a page's column of text. Set margins draw twice as fast as a layout engine.
WIDTH = 6.4
HEIGHT = 3.9
ROW = 0.21
LEFT_MARGIN = 0.9
RIGHT_MARGIN = 0.2
TOP = 0.62
BOTTOM = 0.55
MOST_ROWS = 30
LONGEST_LABEL = 32
MOST_PANELS = 12
CURVE_POINTS = 500  # finer than the eye can follow


class Plot(Figure):
    """A notebook shows this figure even though pyplot has never heard of it."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def page(title: str, subtitle: str, width: float = WIDTH, height: float = HEIGHT) -> Figure:
    figure = Plot((width, height), dpi=120, label=f"{title}. {subtitle}")
    figure.set_layout_engine("none")
    figure.text(0.1 / width, 1 - 0.22 / height, title, size=POINTS + 1.5, weight="bold", color=INK)
    figure.text(0.1 / width, 1 - 0.41 / height, subtitle, size=POINTS - 0.5, color="#555555")
    return figure


def panel(
    figure: Figure,
    x: str,
    y: str = "",
    left: float = LEFT_MARGIN,
    right: float = RIGHT_MARGIN,
    below: float = 0.0,
    above: float = 0.0,
) -> Axes:
    """Add axes with these labels, and these margins in inches."""
    width, height = figure.get_size_inches()
    return _axes(
        figure, x, y, left, BOTTOM + below, width - left - right, height - TOP - BOTTOM - below - above
    )


def grid(title: str, subtitle: str, y: str, count: int, shared: bool = True) -> tuple[Figure, list[Axes]]:
    """Return a page of panels, in up to three columns, with one label and perhaps one scale up the side."""
    across = 2 if count == 4 else min(count, 3)
    down = -(-count // across)
    gap = 0.18 if shared else 0.5
    width = (WIDTH - LEFT_MARGIN - RIGHT_MARGIN + gap) / across - gap
    height = (2.3, 1.8, 1.25)[across - 1]
    pitch = height + BOTTOM + 0.25
    figure = page(title, subtitle, height=TOP + down * pitch)
    panels = list[Axes]()
    for row, column in (divmod(at, across) for at in range(count)):
        place = LEFT_MARGIN + column * (width + gap), (down - 1 - row) * pitch + BOTTOM + 0.1
        axes = _axes(figure, "", "", *place, width, height)
        axes.locator_params(nbins=6 if count == 1 else 4)
        axes.tick_params(labelsize=POINTS if count == 1 else POINTS - 1, labelleft=not (shared and column))
        if shared and panels:
            axes.sharey(panels[0])
        panels.append(axes)
    middle = (down * pitch + BOTTOM) / 2 / figure.get_figheight()
    figure.text(0.2 / WIDTH, middle, y, size=POINTS, rotation=90, va="center", ha="center")
    return figure, panels


def _axes(figure: Figure, x: str, y: str, left: float, bottom: float, width: float, height: float) -> Axes:
    across, up = figure.get_size_inches()
    axes = figure.add_axes((left / across, bottom / up, width / across, height / up))
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(labelsize=POINTS, color=GREY)
    axes.locator_params(nbins=6)
    axes.set_xlabel(x, size=POINTS)
    axes.set_ylabel(y, size=POINTS)
    return axes


def named_rows(
    title: str, subtitle: str, x: str, names: Sequence[str], right: float = RIGHT_MARGIN
) -> tuple[Figure, Axes]:
    """Return a page with a line for each name, at 0, 1, ... from the top."""
    labels = [label(name) for name in names]
    figure = page(title, subtitle, height=TOP + BOTTOM + ROW * (len(labels) + 1))
    axes = panel(figure, x, left=room_for(labels), right=right)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.3, -0.7)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return figure, axes


def label(name: str) -> str:
    return shortened(name, LONGEST_LABEL)


def panel_label(name: str) -> str:
    return shortened(name, 24)


def heading(axes: Axes, name: str) -> None:
    axes.set_title(panel_label(name), size=POINTS - 0.5, color=INK, pad=3, y=1)


def named_ticks(axes: Axes, names: Sequence[str]) -> None:
    """Put names at 0, 1, ... along the bottom, and slant them if they would not fit side by side."""
    width = axes.get_position().width * WIDTH / len(names)
    labels = [shortened(name, 24) for name in names]
    if 0.8 * room_for(labels) - 0.1 < width:
        axes.set_xticks(range(len(names)), labels)
    else:
        labels = [shortened(name, 10) for name in names]
        axes.set_xticks(
            range(len(names)), labels, size=POINTS - 2.5, rotation=35, ha="right", rotation_mode="anchor"
        )
        axes.tick_params(axis="x", pad=1)
        axes.xaxis.labelpad = 0
    axes.set_xlim(-0.6, len(names) - 0.4)


def room_for(labels: Sequence[str]) -> float:
    """Return the inches for the widest label and a gap on each side, but never most of the page."""
    font = FontProperties(size=POINTS)
    # Drawing will warn of a missing glyph; once is enough.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        widths = [text_to_path.get_text_width_height_descent(text, font, False)[0] for text in labels]
    return min(max(widths) / 72 + 0.2, WIDTH / 2)


def logarithmic(axes: Axes, values: Floats, side: str = "x") -> None:
    """Use a log scale, marked with plain round numbers however far these values reach."""
    low, high = np.log10([values.min(), values.max()])
    marks: Locator
    if high - low < 0.4:
        marks = MaxNLocator(5, steps=[1, 2, 5, 10])
    elif high - low < 2.5:
        marks = LogLocator(subs=(1, 1.5, 2, 3, 5, 7) if high - low < 1.1 else (1, 2, 5))
    else:
        # Powers of ten in even steps that include 1, which is no effect for a ratio.
        step = (high - low) // 4.5 + 1
        marks = FixedLocator((10 ** (step * np.arange(np.ceil(low / step), high // step + 1))).tolist())
    axes.set(**{f"{side}scale": "log"})
    axis = axes.xaxis if side == "x" else axes.yaxis
    axis.set_major_locator(marks)
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:g}")


def legend(axes: Axes, place: Any = "upper left", title: str = "", size: float = POINTS - 0.5) -> None:
    # Named outright, since matplotlib would skip a class or level that starts with an underscore.
    lines = [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    options: dict[str, Any] = {
        "title": title,
        "title_fontsize": size,
        "borderaxespad": 0.2,
        "handlelength": 1.4,
    }
    axes.legend(
        lines,
        [f" {line.get_label()}" for line in lines],
        loc=place,
        fontsize=size,
        frameon=False,
        handletextpad=0.3,
        **options,
    )


def clear_top(axes: Axes, share: float) -> None:
    """Leave this share of the height empty, for a legend."""
    low, high = axes.get_ylim()
    axes.set_ylim(low, low + (high - low) / (1 - share))
