"""Each coefficient gets a panel, in which it runs across the models or across their quantiles."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from regspec.errors import RegspecError
from regspec.reports import wording
from regspec.reports.plots import canvas
from regspec.reports.plots.canvas import BLUE, GREY, MOST_PANELS
from regspec.reports.plots.estimates import FARTHEST_LOG_RATIO
from regspec.results import parameters
from regspec.results.json_values import label
from regspec.results.result import Result

FIGURES = ["estimate", "lower", "upper"]
# More names than this cannot be read under a panel.
MOST_NAMED_MODELS = 12


def coef(fits: Mapping[str, Result]) -> Figure:
    quantiles = _quantiles(fits)
    models = list(fits.values())
    if quantiles:
        models = [models[at] for at in np.argsort(quantiles)]
    elif len(models) > MOST_NAMED_MODELS:
        raise RegspecError(f"The plot has room for {MOST_NAMED_MODELS} models, and there are {len(models)}.")
    scales = {wording.ratio_name(fit) for fit in models}
    ratio = scales.pop() if len(scales) == 1 else ""
    tables = [_slopes(fit) for fit in models]
    # What most models have comes first, since that is what a reader compares.
    uses = pd.Series([name for table in tables for name in table.index]).value_counts(sort=False)
    if uses.empty:
        raise RegspecError("There are no coefficients to plot, since no model has a straight term.")
    names = list(uses.sort_values(ascending=False, kind="stable").index[:MOST_PANELS])
    has_limits = any(table["lower"].notna().any() for table in tables)
    subtitle = "With 95% confidence limits." if has_limits else "Point estimates."
    if len(names) < len(uses):
        subtitle += f" The first {len(names)} of {len(uses):,}."
    y = wording.sentence_case(ratio or "coefficient")
    title = f"{y}s by {'quantile' if quantiles else 'model'}"
    figure, panels = canvas.grid(title, subtitle, y, len(names), shared=False)
    for name, axes in zip(names, panels, strict=True):
        values = np.array([table.reindex([name]).to_numpy()[0] for table in tables]).T
        if ratio:
            values = np.exp(values.clip(-FARTHEST_LOG_RATIO, FARTHEST_LOG_RATIO))
            canvas.logarithmic(axes, np.append(values[np.isfinite(values)], 1), "y")
        estimate, lower, upper = values
        axes.axhline(1 if ratio else 0, color=GREY, linewidth=0.8)
        if quantiles:
            axes.fill_between(sorted(quantiles), lower, upper, color=BLUE, alpha=0.16, linewidth=0)
            axes.plot(sorted(quantiles), estimate, "o-", color=BLUE, markersize=3, linewidth=1.5)
            axes.set_xlim(0, 1)
            axes.set_xlabel("Quantile")
        else:
            axes.vlines(range(len(models)), lower, upper, color=BLUE, linewidth=1.4)
            axes.plot(range(len(models)), estimate, "o", color=BLUE, markersize=4)
            canvas.named_ticks(axes, list(fits))
        canvas.heading(axes, name)
    return figure


def _quantiles(fits: Mapping[str, Result]) -> list[float]:
    """Return each model's quantile if that tells apart models of one formula, and otherwise none."""
    quantiles = [fit.spec["family"]["tau"] for fit in fits.values()]
    formulas = {fit.spec.formula for fit in fits.values()}
    if None in quantiles or len(set(quantiles)) < len(quantiles) or len(formulas) > 1:
        return []
    return quantiles


def _slopes(fit: Result) -> pd.DataFrame:
    """Return the table's rows that can be read one by one, which leaves out intercepts and curves."""
    record = fit._record
    columns = parameters.columns_at(record, parameters.table_positions(record))
    rows = np.flatnonzero(columns >= 0)
    rows = rows[~parameters.curve_columns(record.blueprint)[columns[rows]]]
    table = fit.table().iloc[rows].reindex(columns=FIGURES)
    return table.set_axis([label(name) for name in table.index])
