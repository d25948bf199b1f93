"""This plots the prediction against each variable, with the others at typical values."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from regspec.arrays import Floats, evenly_spaced_ranks
from regspec.errors import DataError, RegspecError, RegspecWarning
from regspec.reports import wording
from regspec.reports.plots import canvas
from regspec.reports.plots.canvas import COLOURS, MOST_PANELS, POINTS
from regspec.reports.plots.scored import shown_classes
from regspec.results.new_rows import terms_of, variables_of
from regspec.results.profile import Profile
from regspec.results.result import Result

GRID_POINTS = 50
MOST_LEVELS = 12  # that can be named under a panel
# Wide limits may stretch the shared axis by no more than this many times the predictions' range.
MOST_WIDENING = 1.0


@dataclass(frozen=True, eq=False)
class _Panel:
    variable: str
    places: Sequence[Any]
    continuous: bool
    curves: Mapping[str, Floats]  # by name: the prediction and any limits, by places
    heading: str = ""
    of_classes: bool = False  # its curves are then the same as every other panel's


def effects(fit: Result) -> Figure:
    record = fit._record
    profile = fit._profile
    if not len(record.used_columns):
        raise RegspecError("There are no effects to plot, since the model has no terms.")
    if profile is None:
        raise record.lacks("An effects plot")
    blueprint = record.blueprint
    columns = record.used_columns
    squared_effects = (np.atleast_2d(record.slopes) ** 2).sum(axis=0) * record.spreads**2
    sizes = np.add.reduceat(squared_effects, blueprint.starts[:-1])
    terms = sorted(terms_of(blueprint, columns), key=lambda term: -sizes[term])
    variables = variables_of(blueprint, terms)
    crossed = [variables_of(blueprint, [term]) for term in terms if len(blueprint.terms[term]) > 1]
    order = {name: at for at, name in enumerate(variables_of(blueprint, sorted(terms)))}
    factors: dict[str, str | None] = {}
    for name in variables[: 2 * MOST_PANELS]:
        partners = (other for term in crossed if name in term for other in term if other != name)
        with_few_levels = (each for each in partners if 1 < len(profile.values.get(each, ())) <= len(COLOURS))
        factor = next(with_few_levels, None)
        # Two factors that interact are shown once, together.
        if factor is None or factors.get(factor) != name:
            factors[name] = factor
    made = (panel for name, factor in factors.items() for panel in _panels(fit, profile, name, factor))
    with warnings.catch_warnings(action="ignore", category=RegspecWarning):
        panels = sorted(islice(made, MOST_PANELS), key=lambda panel: order[panel.variable])
    if not panels:
        raise RegspecError("There are no effects to plot, since the model cannot predict at typical values.")
    shown = {name for panel in panels for name in (panel.variable, factors[panel.variable]) if name}
    some = f" of {len(shown)} of the {len(variables):,} variables" if len(shown) < len(variables) else ""
    return _drawn(fit, profile, panels, f"Effects{some}")


def _panels(fit: Result, profile: Profile, name: str, factor: str | None) -> Iterator[_Panel]:
    """Yield a panel with a curve for each level of an interacting factor or, for classes, one a level."""
    levels: dict[str, Any] = {"": None}  # by the label of its curve
    if factor:
        levels = {f"{factor} = {_spelt(level)}": level for level in profile.values[factor]}
    for places, continuous in _grids(profile, name):
        varied = {name: list(places) * len(levels)}
        if factor:
            varied[factor] = [level for level in levels.values() for _ in places]
        with suppress(DataError):
            found = _predicted(fit, profile.frame(varied))
            by_level = dict(zip(levels, np.split(found, len(levels), axis=2), strict=True))
            if found.shape[1] == 1:
                yield _Panel(name, places, continuous, {level: v[:, 0] for level, v in by_level.items()})
                return
            for level, values in by_level.items():
                curves = {label: values[:, k] for k, label in shown_classes(fit).items()}
                yield _Panel(name, places, continuous, curves, level, of_classes=True)
            return


def _grids(profile: Profile, name: str) -> Iterator[tuple[Sequence[Any], bool]]:
    """Yield grids to try in turn, each with whether it is continuous. factor(x) takes only what it saw."""
    if name in profile.values:
        values = profile.values[name]
        yield [values[at] for at in evenly_spaced_ranks(len(values), MOST_LEVELS)], False
        return
    quantiles = profile.quantiles[profile.names.index(name)]
    low, high = quantiles[[1, 3] if quantiles[1] < quantiles[3] else [0, 4]]
    yield np.linspace(low, high, GRID_POINTS).tolist(), True
    if high - low < MOST_LEVELS:
        yield np.arange(low, high + 1).tolist(), False
    yield np.unique(quantiles).tolist(), False


def _predicted(fit: Result, rows: pd.DataFrame) -> Floats:
    """Return the prediction and any limits, by outputs, by rows."""
    with suppress(RegspecError):
        return np.reshape(fit.predict(rows, interval="confidence").to_numpy().T, (3, -1, len(rows)))
    return np.reshape(fit.predict(rows).to_numpy().T, (1, -1, len(rows)))


def _spelt(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _drawn(fit: Result, profile: Profile, panels: list[_Panel], title: str) -> Figure:
    values = np.hstack([curve for panel in panels for curve in panel.curves.values()])
    subtitle = "The other variables are at their median or commonest level."
    if len(values) > 1:
        subtitle += " With 95% confidence limits."
    y, logarithmic = fit._record.response.effect_axis(canvas.label)
    figure, grid = canvas.grid(title, subtitle, y, len(panels))
    for panel, axes in zip(panels, grid, strict=True):
        _draw(axes, panel, profile)
        if len(panel.curves) > 1 and (not panel.of_classes or panel is panels[0]):
            canvas.legend(axes, "best", size=POINTS - 2)
    scale = np.log(values.clip(1e-300)) if logarithmic else values
    if np.isfinite(scale[0]).any():
        low = np.nanmin(scale[0])
        high = np.nanmax(scale[0])
        widening = MOST_WIDENING * (high - low) or 1
        low = max(np.nanmin(scale), low - widening)
        high = min(np.nanmax(scale), high + widening)
        headroom = 0.05
        if len(panels) > 1:  # a small panel's legend needs room for each curve
            headroom += 0.13 * (max(len(panel.curves) for panel in panels) - 1)
        ends = np.array([low, high]) + (high - low or 1) * np.array([-0.05, headroom])
        if logarithmic:
            canvas.logarithmic(grid[0], np.exp(ends), "y")
        grid[0].set_ylim(*(np.exp(ends) if logarithmic else ends))
    return figure


def _draw(axes: Axes, panel: _Panel, profile: Profile) -> None:
    count = len(panel.curves)
    dated = panel.variable in profile.dates
    for at, (name, colour) in enumerate(zip(panel.curves, COLOURS, strict=False)):
        middle, *limits = panel.curves[name]
        label = wording.shortened(name, 22)
        if panel.continuous:
            if limits:
                axes.fill_between(panel.places, *limits, color=colour, alpha=0.16, linewidth=0)
            axes.plot(panel.places, middle, color=colour, linewidth=1.5, label=label)
        else:
            x = np.arange(len(panel.places)) + 0.6 * (at - (count - 1) / 2) / count
            if limits:
                axes.vlines(x, *limits, color=colour, linewidth=1.1)
            axes.plot(x, middle, "o", color=colour, markersize=4, label=label)
    axes.set_xlabel(canvas.panel_label(panel.variable))
    levels = len(profile.values.get(panel.variable, ()))
    some_levels = f"{MOST_LEVELS} of {levels:,} levels" if levels > MOST_LEVELS else ""
    canvas.heading(axes, panel.heading or some_levels)
    if not panel.continuous:
        places = [str(np.datetime64(int(day), "D")) for day in panel.places] if dated else panel.places
        canvas.named_ticks(axes, [_spelt(place) for place in places])
    elif dated:
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=4))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))  # type: ignore[no-untyped-call]
