"""A fit's tables as text in cells, for the printed summary and the report to lay out."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regspec.arrays import Ints
from regspec.assessment.comparison import Comparison
from regspec.errors import counted
from regspec.language.values import Choice
from regspec.reports import wording
from regspec.reports.wording import figure, p_value
from regspec.results.result import Result

METRICS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
    "auc": "AUC",
    "brier": "Brier score",
    "deviance": "mean deviance",
    "calibration_slope": "calibration slope",
    "calibration_intercept": "calibration intercept",
}
CHANGES_WIDTH = 36  # leaves room on a printed line for the figures, and for what is added to the list
_WHOLE_PART = re.compile(r"[<-]?(\d+|Inf)?")


@dataclass(frozen=True)
class Exhibit:
    title: str
    names: Sequence[str]  # of the rows
    figures: Mapping[str, Sequence[str]]  # by heading
    footnote: str = ""
    remarks: tuple[str, Sequence[str]] | None = None  # a last column, of words


def padding(cells: Sequence[str]) -> list[int]:
    """How many places each figure needs on its right for the decimal points to line up."""
    tails = [len(_WHOLE_PART.sub("", cell, count=1)) for cell in cells]
    longest = max(tails, default=0)
    return [longest - tail for tail in tails]


def _alike(values: Iterable[float], scale: float, digits: int = 4) -> list[str]:
    """Figures to the decimal place that gives `scale` so many digits."""
    if not 1e-4 <= abs(scale) < 1e9:
        return [figure(value, digits) for value in values]
    places = max(digits - 1 - math.floor(math.log10(abs(scale))), 0)
    return [f"{value:z.{places}f}" if math.isfinite(value) else figure(value) for value in values]


def _largest(values: Iterable[float]) -> float:
    return max((abs(value) for value in values if math.isfinite(value)), default=0.0)


def columns_in_table(fit: Result) -> Ints:
    """The design's column for each row of `fit.table()` after the intercept."""
    errors, ones = fit.record.errors, fit.record.blueprint.intercept
    return errors.positions[errors.positions >= ones] - ones if errors else fit.record.used_columns


def coefficients(fit: Result, most: int) -> Exhibit:
    """Of too many, those that move the prediction most, largest first."""
    table, columns, title = fit.table(), columns_in_table(fit), "Coefficients"
    if len(columns) > most:
        first = len(table) - len(columns)
        effect = np.abs(table["estimate"].to_numpy()[first:] * fit.record.spreads[columns])
        table = table.iloc[[*range(first), *(first + np.argsort(-effect, kind="stable")[:most])]]
        title += f": the {most} of {len(columns):,} with the largest effect per {wording.spread_name(fit)}"
    ratio = wording.ratio_name(fit)
    key = f"{ratio.replace(' ', '_')}_" if ratio else ""
    headings = {
        "estimate": "estimate",
        "se": "se",
        key[:-1]: ratio,
        f"{key}lower": "2.5%",
        f"{key}upper": "97.5%",
    }
    present = {name: text for name, text in headings.items() if name in table}
    figures = {text: [figure(value) for value in table[name]] for name, text in present.items()}
    # The intercept's exponential is a baseline, not a ratio.
    for heading in (ratio, "2.5%", "97.5%") if ratio and fit.record.blueprint.intercept else ():
        if heading in figures:
            figures[heading][0] = ""
    if "p" in table:
        figures["p"] = [p_value(value) for value in table["p"]]
    return Exhibit(title, list(table.index), figures, wording.inference_caveat(fit))


def nearby(fit: Result, reach: int) -> Exhibit | None:
    """The chosen candidate, and `reach` on each side of it."""
    path, chosen, criterion = fit.record.path, fit.record.chosen, fit.spec.criterion
    count = len(path["size"])
    if count == 1:
        return None
    series = np.flatnonzero(path["alpha"] == path["alpha"][chosen]) if "alpha" in path else np.arange(count)
    # Neighbours on a fine grid are all but the same model.
    stride = 1 + len(series) // 25 if "lambda" in path else 1
    rows = np.intersect1d(chosen + stride * np.arange(-reach, reach + 1), series)
    figures = {"lambda": [figure(value) for value in path["lambda"][rows]]} if "lambda" in path else {}
    counts = "components" if "components" in path else "size"
    figures[counts] = [str(value) for value in path[counts][rows]]
    deviance, score, error = (path[name][rows] for name in ("deviance", "score", "score_se"))
    figures["RSS" if fit.family == "gaussian" else "deviance"] = _alike(deviance, _largest(deviance), 5)
    if criterion and not np.isnan(score).all():
        # Without a standard error, small differences decide.
        digits = 6 if np.isnan(error).all() else 4
        figures[wording.criterion_name(criterion)] = _alike(score, _largest(score), digits)
        if not np.isnan(error).all():
            figures["se"] = _alike(error, _largest(score), digits)
    changes = ("against the chosen", [_changes(fit, row) for row in rows]) if "terms" in path else None
    names = ["chosen" if row == chosen else "" for row in rows]
    return Exhibit(f"Nearby candidates ({count:,} in all)", names, figures, remarks=changes)


def _changes(fit: Result, row: int) -> str:
    path, names = fit.record.path, fit.record.blueprint.term_names
    here, chosen = path["terms"][row], path["terms"][fit.record.chosen]
    changes = [f"-{names[term]}" for term in np.setdiff1d(chosen, here)]
    changes += [f"+{names[term]}" for term in np.setdiff1d(here, chosen)]
    unproven = " (best seen)" if "proven" in path and not path["proven"][row] else ""
    shown = [wording.shortened(change, CHANGES_WIDTH) for change in changes[:CHANGES_WIDTH]]
    while len(" ".join(shown)) > CHANGES_WIDTH:
        shown.pop()
    more = f" and {len(changes) - len(shown):,} more" * (len(shown) < len(changes))
    return " ".join(shown) + more + unproven


def validation(fit: Result) -> Exhibit | None:
    if not fit.validation:
        return None
    metrics = fit.validation.metrics
    # A metric that is near 0 by construction still gets the places of one near 1.
    rows = [
        _alike(row, _largest(row) if name in ("rmse", "mae") else max(_largest(row), 1))
        for name, row in zip(metrics.index, metrics[["apparent", "estimate", "se"]].to_numpy(), strict=True)
    ]
    figures = dict(zip(("apparent", "validated", "se"), zip(*rows, strict=True), strict=True))
    title = f"Validation of the whole recipe, by {wording.validation_method(fit)}"
    return Exhibit(title, [METRICS[name] for name in metrics.index], figures)


def stability(fit: Result, most: int) -> Exhibit | None:
    """The terms that were most often chosen, where the method chooses any."""
    found = fit.validation
    if not found or not wording.measures_selection(fit):
        return None
    table = found.stability.nlargest(most, "frequency")
    figures = {"chosen in": [f"{share:.0%}" for share in table["frequency"]]}
    figures |= {name: [figure(value) for value in table[name]] for name in ("mean", "sd")}
    title = f"Stability over {counted(found.resamples, 'resample')}"
    if len(table) < len(found.stability):
        title += f": the {len(table)} most often chosen of {len(found.stability):,} terms"
    footnote = "The mean and sd are of the coefficient, which is 0 in a resample that left the term out."
    final = ["yes" if inside else "" for inside in table.index.isin(fit.terms)]
    return Exhibit(title, list(table.index), figures, footnote, ("in the final model", final))


def comparisons(found: Comparison) -> list[Exhibit]:
    return [_ranking(found.table.loc[list(names)], scheme) for names, scheme in found.groups]


def _ranking(table: pd.DataFrame, scheme: Choice) -> Exhibit:
    """Models of one response, best first."""
    table = table.sort_values("difference", kind="stable")
    response, count, leading = (table[name].iloc[0] for name in ("response", "n", "metric"))
    scale = _largest(table[leading])
    figures = {"size": [str(size) for size in table["size"]], METRICS[leading]: _alike(table[leading], scale)}
    for heading, name in (("behind best", "difference"), ("se", "difference_se")):
        figures[heading] = ["", *_alike(table[name].iloc[1:], scale)]
    for name in ("rmse", "mae", "r2", "auc", "brier", "calibration_slope"):
        if name != leading and name in table and table[name].notna().any():
            largest = _largest(table[name])
            figures[METRICS[name]] = _alike(
                table[name], largest if name in ("rmse", "mae") else max(largest, 1)
            )
    title = f"Comparison for {response} on {counted(count, 'observation')}, by {wording.resampling(scheme)}"
    footnote = (
        f"Size counts columns. Behind best is the paired difference in {METRICS[leading]}, with its se."
    )
    return Exhibit(title, list(table.index), figures, footnote)
