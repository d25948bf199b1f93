"""What the plots share: the page, the colours and the labels. Nothing here touches pyplot's state."""

import io
import warnings
from collections.abc import Sequence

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
INK, GREY, FAINT = "#222222", "#777777", "#cfcfcf"
POINTS = 9
# Inches. The width is a page's column of text. Set margins draw twice as fast as a layout engine.
WIDTH, HEIGHT, ROW = 6.4, 3.9, 0.21
LEFT, RIGHT, TOP, BOTTOM = 0.9, 0.2, 0.62, 0.55
MOST_ROWS = 30
LONGEST_LABEL = 32


class Plot(Figure):
    """A figure that a notebook shows even though pyplot has never heard of it."""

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


def panel(figure: Figure, x: str, y: str = "", left: float = LEFT, right: float = RIGHT) -> Axes:
    """Axes with these labels, and these margins in inches."""
    width, height = figure.get_size_inches()
    box = (left / width, BOTTOM / height, 1 - (left + right) / width, 1 - (TOP + BOTTOM) / height)
    axes = figure.add_axes(box)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(labelsize=POINTS, color=GREY)
    axes.locator_params(nbins=6)
    axes.set_xlabel(x, size=POINTS)
    axes.set_ylabel(y, size=POINTS)
    return axes


def named_rows(
    title: str, subtitle: str, x: str, names: Sequence[str], right: float = RIGHT
) -> tuple[Figure, Axes]:
    """A page with a line for each name, at 0, 1, ... from the top."""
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


def room_for(labels: Sequence[str]) -> float:
    """Inches for the widest label and a gap on each side, but never most of the page."""
    font = FontProperties(size=POINTS)
    # Drawing will warn of a missing glyph; once is enough.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        widths = [text_to_path.get_text_width_height_descent(text, font, False)[0] for text in labels]
    return min(max(widths) / 72 + 0.2, WIDTH / 2)


def logarithmic(axes: Axes, values: Floats) -> None:
    """A log scale along the bottom, marked with plain round numbers however far these values reach."""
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
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(marks)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:g}")


def legend(axes: Axes) -> None:
    axes.legend(loc="upper left", fontsize=POINTS - 0.5, frameon=False, borderaxespad=0.2)


def clear_top(axes: Axes, share: float) -> None:
    """Leaves this share of the height empty, for a legend."""
    low, high = axes.get_ylim()
    axes.set_ylim(low, low + (high - low) / (1 - share))
