"""This writes a fit's tables as text in cells, for the printed summary and the report to lay out."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.assessment.comparison import Comparison
from regspec.errors import counted
from regspec.language.values import Choice
from regspec.reports import wording
from regspec.reports.wording import figure, p_value
from regspec.responses.reading import shown
from regspec.results.evaluation import Evaluation
from regspec.results.result import Result

METRIC_NAMES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
    "pinball": "pinball loss",
    "below": "share below",
    "auc": "AUC",
    "concordance": "concordance",
    "accuracy": "accuracy",
    "brier": "Brier score",
    "deviance": "mean deviance",
    "calibration_slope": "calibration slope",
    "calibration_intercept": "calibration intercept",
    "observed_to_expected": "observed / expected",
}
CHANGES_WIDTH = 36  # leaves room on a printed line for the figures, and for what is added to the list
MOST_CONFUSED_CLASSES = 30  # in a confusion table
ByTerm = TypeVar("ByTerm", pd.Series, pd.DataFrame)
_WHOLE_PART = re.compile(r"[<-]?(\d+|Inf)?")


@dataclass(frozen=True)
class Exhibit:
    title: str
    names: Sequence[str]  # of the rows
    figures: Mapping[str, Sequence[str]]  # by heading
    footnote: str = ""
    remarks: tuple[str, Sequence[str]] | None = None  # a last column, of words


def padding(cells: Sequence[str]) -> list[int]:
    """Return how many places each figure needs on its right for the decimal points to line up."""
    tails = [len(_WHOLE_PART.sub("", cell, count=1)) for cell in cells]
    longest = max(tails, default=0)
    return [longest - tail for tail in tails]


def _alike(values: Iterable[float], scale: float, digits: int = 4) -> list[str]:
    """Write figures to the decimal place that gives `scale` so many digits."""
    if not 1e-4 <= abs(scale) < 1e9:
        return [figure(value, digits) for value in values]
    places = max(digits - 1 - math.floor(math.log10(abs(scale))), 0)
    return [f"{value:z.{places}f}" if math.isfinite(value) else figure(value) for value in values]


def _largest(values: Iterable[float]) -> float:
    return max((abs(value) for value in values if math.isfinite(value)), default=0.0)


def nearby(fit: Result, neighbours: int) -> Exhibit | None:
    """Return the chosen candidate, and `neighbours` on each side of it."""
    path = fit._record.path
    chosen = fit._record.chosen
    criterion = fit.spec.criterion
    count = len(path["size"])
    if count == 1 or fit._record.shortlist:
        return None
    series = np.flatnonzero(path["alpha"] == path["alpha"][chosen]) if "alpha" in path else np.arange(count)
    # Neighbours on a fine grid are all but the same model.
    stride = 1 + len(series) // 25 if "lambda" in path else 1
    rows = np.intersect1d(chosen + stride * np.arange(-neighbours, neighbours + 1), series)
    figures = {"lambda": [figure(value) for value in path["lambda"][rows]]} if "lambda" in path else {}
    counts = "components" if "components" in path else "size"
    figures[counts] = [str(value) for value in path[counts][rows]]
    deviance, score, error = (path[name][rows] for name in ("deviance", "score", "score_se"))
    deviance_name = "-2 log L" if fit._record.groups else fit._record.family.deviance_name
    figures[deviance_name] = _alike(deviance, _largest(deviance), 5)
    if criterion and not np.isnan(score).all():
        # Without a standard error, small differences decide.
        digits = 6 if np.isnan(error).all() else 4
        figures[wording.criterion_name(fit, criterion)] = _alike(score, _largest(score), digits)
        if not np.isnan(error).all():
            figures["se"] = _alike(error, _largest(score), digits)
    changes = ("against the chosen", [_changes(fit, row) for row in rows]) if "terms" in path else None
    names = ["chosen" if row == chosen else "" for row in rows]
    return Exhibit(f"Nearby candidates ({count:,} in all)", names, figures, remarks=changes)


def _changes(fit: Result, row: int) -> str:
    path = fit._record.path
    unproven = " (best seen)" if "proven" in path and not path["proven"][row] else ""
    return _differences(fit, path["terms"][row], path["terms"][fit._record.chosen]) + unproven


def _differences(fit: Result, terms: Ints, others: Ints) -> str:
    names = fit._record.blueprint.term_names
    changes = [f"-{names[term]}" for term in np.setdiff1d(others, terms)]
    changes += [f"+{names[term]}" for term in np.setdiff1d(terms, others)]
    fitting = [wording.shortened(change, CHANGES_WIDTH) for change in changes[:CHANGES_WIDTH]]
    while len(" ".join(fitting)) > CHANGES_WIDTH:
        fitting.pop()
    text = " ".join(fitting)
    return f"{text} and {len(changes) - len(fitting):,} more" if len(fitting) < len(changes) else text


def best_models(fit: Result, most: int) -> Exhibit | None:
    if not (listed := fit._record.shortlist) or not (criterion := fit.spec.criterion):
        return None
    models = fit.models[:most]
    terms = [np.flatnonzero(row) for row in listed.terms[:most]]
    figures = {
        "size": [str(size) for size in models["size"]],
        wording.criterion_name(fit, criterion): _alike(models["score"], _largest(models["score"]), 6),
        "delta": [f"{delta:.2f}" for delta in models["delta"]],
        "weight": [f"{weight:.3f}" for weight in models["weight"]],
    }
    title = f"The best {counted(len(models), 'model')}"
    if len(listed.size) > most:
        title += f" of {len(listed.size):,}"
    changes = [_differences(fit, own, terms[0]) for own in terms]
    ranks = [str(rank + 1) for rank in range(len(models))]
    return Exhibit(title, ranks, figures, remarks=("against the best", changes))


def free_terms(fit: Result, by_term: ByTerm) -> ByTerm:
    """Return the rows of the terms that could be left out. A kept term is in every model by decree."""
    kept = [fit._record.blueprint.term_names[term] for term in fit._record.kept]
    return by_term.drop(kept, errors="ignore")


def term_support(fit: Result, most: int) -> Exhibit | None:
    """Return each term's weight over the best models, or its share of the halves in stability selection."""
    if listed := fit._record.shortlist:
        support = free_terms(fit, fit.term_weights)
        footnote = ""
        title = f"Summed weight of each term over {counted(len(listed.size), 'model')}"
    elif found := fit._record.shares:
        support = free_terms(fit, fit.shares)
        title = f"Share of {found.halves:,} halves that chose each term"
        footnote = (
            f"Each half chose {counted(found.q, 'term')}. At most {found.false:.2g} false terms are expected "
            f"to reach {found.cutoff:g}."
        )
    else:
        return None
    leading = support[support > 0].round(12).nlargest(most)  # ties stay in the order of the formula
    if len(support) > len(leading):
        title += f": the {len(leading)} highest of {len(support):,}"
    return Exhibit(title, list(leading.index), {str(support.name): [f"{v:.3f}" for v in leading]}, footnote)


def term_tests(fit: Result, most: int) -> Exhibit | None:
    if not fit._tests_are_quick or not fit._record.errors or (tests := fit.tests()).empty:
        return None
    title = f"{wording.sentence_case(fit._record.errors.test)} tests of whole terms"
    if len(tests) > most:
        title += f": the {most} strongest of {len(tests):,}"
        tests = tests.nsmallest(most, "p")
    figures = {
        "statistic": [*map(figure, tests["statistic"])],
        "df": [f"{round(df, 2):g}" for df in tests["df"]],
    }
    headings = {"p": "p", "p_nonlinear": "p, non-linear part"}
    figures |= {text: [*map(p_value, tests[name])] for name, text in headings.items() if name in tests}
    return Exhibit(title, list(tests.index), figures, "Each is given the terms that do not contain it.")


def validation(fit: Result) -> Exhibit | None:
    if not fit.validation:
        return None
    title = f"Validation of the whole recipe, by {wording.validation_method(fit)}"
    return _metrics(title, fit.validation.metrics.rename(columns={"estimate": "validated"}))


def evaluation(found: Evaluation) -> Exhibit:
    return _metrics(f"Performance on {found.scored}", found.metrics)


def _metrics(title: str, metrics: pd.DataFrame) -> Exhibit:
    names = [METRIC_NAMES[name] for name in metrics.index]
    if "horizon" in metrics:
        horizons = zip(names, metrics["horizon"], strict=True)
        names = [name if math.isnan(horizon) else f"{name} at {horizon:g}" for name, horizon in horizons]
        metrics = metrics.drop(columns="horizon")
    rows = map(_metric_figures, metrics.index, metrics.to_numpy())
    figures = dict(zip(metrics.columns, zip(*rows, strict=True), strict=True))
    return Exhibit(title, names, figures)


def _metric_figures(name: str, values: Floats) -> list[str]:
    """Write one metric's values to the same decimal place."""
    scale = _largest(values)
    if name not in ("rmse", "mae"):
        scale = max(scale, 1)  # a metric that is near 0 by construction still gets the places of one near 1
    return _alike(values, scale)


def held_out_rows(fit: Result) -> pd.DataFrame | None:
    """Return the rows that validation held out, if it kept any, with their predictions."""
    if not fit.validation or (held := fit.validation.held_out) is None:
        return None
    # A bootstrap holds a row out several times, and it is still one row.
    times_held_out = held["weight"].groupby(level=0).transform("size")
    return held.assign(weight=held["weight"] / times_held_out)


def confusion(fit: Result, rows: pd.DataFrame, whose: str) -> Exhibit | None:
    """Count the rows, which are as `Response.tabulated` gives them, by observed and likeliest class."""
    outcomes = fit._record.response.classes
    if not fit._record.response.has_confusion_table or len(outcomes) > MOST_CONFUSED_CLASSES:
        return None
    rows = rows.dropna()
    counts = np.zeros((len(outcomes), len(outcomes)))
    np.add.at(counts, (rows["observed"].to_numpy(int), rows["predicted"].to_numpy(int)), rows["weight"])
    names = [shown(outcome) for outcome in outcomes]
    figures = {
        name: [f"{count:.0f}" for count in column] for name, column in zip(names, counts.T, strict=True)
    }
    footnote = "A row is the observed class, and a column the likeliest by the model."
    return Exhibit(f"Confusion table, on {whose}", names, figures, footnote)


def gaps(fit: Result, most: int) -> Exhibit | None:
    if not (missing := fit._record.missing):
        return None
    counts = pd.Series(dict(missing)).nlargest(most)
    figures = {
        "missing": [str(count) for count in counts],
        "share": [f"{count / fit._record.rows_read:.1%}" for count in counts],
    }
    title = "Missing values, by column"
    if len(missing) > most:
        title += f": the {most} with most, of {len(missing):,}"
    return Exhibit(title, list(counts.index), figures)


def stability(fit: Result, most: int) -> Exhibit | None:
    """Return the terms that were most often chosen, where the method chooses any."""
    found = fit.validation
    if not found or not wording.measures_selection(fit):
        return None
    terms = free_terms(fit, found.stability)
    table = terms.nlargest(most, "frequency")
    figures = {"chosen in": [f"{share:.0%}" for share in table["frequency"]]}
    figures |= {name: [figure(value) for value in table[name]] for name in ("mean", "sd") if name in table}
    title = f"Stability over {counted(found.resamples, 'resample')}"
    if len(table) < len(terms):
        title += f": the {len(table)} most often chosen of {len(terms):,} terms"
    footnote = ""
    if "mean" in table:
        footnote = "The mean and sd are of the coefficient, which is 0 in a resample that left the term out."
    final = ["yes" if inside else "" for inside in table.index.isin(fit._record.term_names)]
    return Exhibit(title, list(table.index), figures, footnote, ("in the final model", final))


def comparisons(found: Comparison) -> list[Exhibit]:
    return [_ranking(found.table.loc[list(names)], scheme) for names, scheme in found.groups]


def _ranking(table: pd.DataFrame, scheme: Choice) -> Exhibit:
    """List the models of one response, best first."""
    table = table.assign(difference=table["difference"].abs()).sort_values("difference", kind="stable")
    response, count, leading = (table[name].iloc[0] for name in ("response", "n", "metric"))
    scale = _largest(table[leading])
    figures = {
        "size": [str(size) for size in table["size"]],
        METRIC_NAMES[leading]: _alike(table[leading], scale),
    }
    for heading, name in (("behind best", "difference"), ("se", "difference_se")):
        figures[heading] = ["", *_alike(table[name].iloc[1:], scale)]
    for name in ("rmse", "mae", "r2", "auc", "accuracy", "brier", "calibration_slope"):
        if name != leading and name in table and table[name].notna().any():
            figures[METRIC_NAMES[name]] = _metric_figures(name, table[name].to_numpy())
    title = f"Comparison for {response} on {counted(count, 'observation')}, by {wording.resampling(scheme)}"
    footnote = (
        f"Size counts columns. Behind best is the paired difference in {METRIC_NAMES[leading]}, with its se."
    )
    if "horizon" in table and table["horizon"].notna().all():
        footnote += f" The AUC and Brier score are of the risk by time {table['horizon'].iloc[0]:g}."
    return Exhibit(title, list(table.index), figures, footnote)
