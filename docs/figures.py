"""Draw the tutorial's pictures: python docs/figures.py [FOLDER]"""

import re
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

DOCS = Path(__file__).parent
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#555555"

# A least-squares estimate, and the cross-products of its two columns.
ESTIMATE, CROSS = np.array([0.75, 1.9]), np.array([[1.0, -0.15], [-0.15, 1.0]])
REGIONS = {"ridge (α = 0)": 0.0, "elastic net (α = 0.5)": 0.5, "lasso (α = 1)": 1.0}


def bias_and_variance():
    """Runs the tutorial's own simulation, which is its first example."""
    simulation = {}
    exec(re.search(r"```python\n(.*?)```", (DOCS / "tutorial.md").read_text("utf-8"), re.S)[1], simulation)
    errors = simulation["errors"]
    figure = Figure((6, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.plot(errors["total"], color="silver", linewidth=4, label="total")
    axes.plot(errors["bias²"], "--", color=BLUE, label="bias²")
    axes.plot(errors["variance"], ":", color=ORANGE, linewidth=2, label="variance")
    axes.plot(errors["total"].idxmin(), errors["total"].min(), "o", color="black")
    axes.set(xlabel="Variables in the model", ylabel="Squared error", xticks=errors.index[::2])
    axes.legend(frameon=False, loc="upper center", ncols=3)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def excess_squares(points):
    """The residual sum of squares, less its minimum."""
    return np.einsum("...i,ij,...j", points - ESTIMATE, CROSS, points - ESTIMATE)


def boundary(alpha):
    """Points where α Σ|β| + (1 − α) Σβ² = 1."""
    angles = np.linspace(0, 2 * np.pi, 721)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    slope = alpha * np.abs(directions).sum(axis=1, keepdims=True)
    return directions * 2 / (slope + np.sqrt(slope**2 + 4 * (1 - alpha)))


def constraint_regions():
    figure = Figure((7.5, 3.3), layout="constrained")
    plane = np.meshgrid(np.linspace(-1.2, 2.2, 200), np.linspace(-1.2, 3.3, 200))
    for axes, (title, alpha) in zip(figure.subplots(1, 3), REGIONS.items(), strict=True):
        edge = boundary(alpha)
        solution = edge[excess_squares(edge).argmin()]
        levels = excess_squares(solution) * np.array([0.15, 0.5, 1])
        axes.fill(*edge.T, facecolor=BLUE + "44", edgecolor=BLUE)
        axes.contour(*plane, excess_squares(np.dstack(plane)), levels, colors=GREY, linewidths=0.7)
        axes.plot(*ESTIMATE, "+", color="black")
        axes.plot(*solution, "o", color=ORANGE, zorder=3)
        axes.set(title=title, aspect="equal", xticks=[], yticks=[])
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_position("zero")
        axes.text(2.2, -0.1, "β₁", ha="right", va="top")
        axes.text(-0.1, 3.3, "β₂", ha="right", va="top")
    return figure


def draw(folder):
    for picture in (bias_and_variance, constraint_regions):
        picture().savefig(Path(folder) / f"{picture.__name__}.png", dpi=100)


if __name__ == "__main__":
    draw(sys.argv[1] if len(sys.argv) > 1 else DOCS / "images")
