"""This puts several models in one table, as a paper does: a column for each, with its estimates and fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from regspec.errors import listing
from regspec.reports import tables, wording
from regspec.reports.coefficients import ratio_steps
from regspec.results import parameters, smooths
from regspec.results.answers import LEVEL
from regspec.results.json_values import label
from regspec.results.result import Result

DIGITS = 3
BASELINE = "baseline"
FIT_PLACES = {"R2": 3, "adjR2": 3, "AIC": 1, "BIC": 1, "QAIC": 1, "QBIC": 1}
FIT_NAMES = {"R2": "R²", "adjR2": "Adjusted R²"}


class Cell(NamedTuple):
    text: str = ""
    limits: str = ""  # in brackets

    def __str__(self) -> str:
        return f"{self.text} {self.limits}".rstrip()


class Line(NamedTuple):
    name: str
    cells: list[Cell]  # one for each model


@dataclass(frozen=True)
class SideBySide:
    models: list[str]
    headings: list[Line]  # what each column is of
    estimates: list[Line]
    fit: list[Line]
    notes: list[str]

    def frame(self) -> pd.DataFrame:
        lines = [*self.headings, *self.estimates, *self.fit]
        cells = [[str(cell) for cell in line.cells] for line in lines]
        frame = pd.DataFrame(cells, [line.name for line in lines], self.models)
        frame.attrs = {"notes": self.notes}
        return frame

    def shortened(self, most: int) -> "SideBySide":
        if len(self.estimates) <= most:
            return self
        note = f"These are the first {most} of {len(self.estimates):,} rows. side_by_side() has them all."
        return replace(self, estimates=self.estimates[:most], notes=[note, *self.notes])


class _Key(NamedTuple):
    """This is the place of a row: by class, with the intercepts last, and with each term's rows together."""

    outcome: str
    term: str  # empty for an intercept
    name: str


class _Figures(NamedTuple):
    values: list[float]  # the estimate and any limits
    step: float | None  # for which its ratio can be read, or None if it has no ratio


def side_by_side(fits: Mapping[str, Result], level: float = LEVEL) -> SideBySide:
    models = list(fits.values())
    headings = [
        {
            "Response": Cell(str(fit._record.response.expr)),
            "Model": Cell(fit._record.family.title.replace(" regression", "")),
            "Estimate": Cell(wording.ratio_name(fit) or "coefficient"),
        }
        for fit in models
    ]
    coefficients = _estimates([dict(_rows(fit, level)) for fit in models])
    groups = _lines([_groups(fit) for fit in models])
    figures_of_fit = [*_lines([_sizes(fit) for fit in models]), *_lines([_fit(fit) for fit in models])]
    return SideBySide(
        list(fits), _lines(headings), [*coefficients, *groups], figures_of_fit, _notes(fits, level)
    )


def _lines(columns: list[dict[str, Cell]]) -> list[Line]:
    names = dict.fromkeys(name for column in columns for name in column)
    return [Line(name, [column.get(name, Cell()) for column in columns]) for name in names]


def _rows(fit: Result, level: float) -> Iterator[tuple[_Key, _Figures | Cell]]:
    """Yield a model's rows. A model of ratios has no intercept here, since that is no ratio."""
    record = fit._record
    blueprint = record.blueprint
    table = fit.table(level=level)
    positions = parameters.table_positions(record)
    columns = parameters.columns_at(record, positions)
    figures = table.filter(["estimate", "lower", "upper"])[: len(positions)]
    steps = ratio_steps(fit, columns, {str(name): figures[name].to_numpy() for name in figures})
    has_ratios = bool(record.family.ratio)
    is_curved = parameters.curve_columns(blueprint)
    tabled = parameters.tabled_terms(record)
    baselines = parameters.baselines(blueprint, tabled)
    splines = {term for terms in parameters.spline_terms(blueprint, tabled).values() for term in terms}
    terms = blueprint.term_of(columns)
    for row, (index, values) in enumerate(zip(figures.index, figures.to_numpy().tolist(), strict=True)):
        outcome = f"{label(index[0])}: " if isinstance(index, tuple) else ""
        name = index[1] if isinstance(index, tuple) else index
        if columns[row] < 0:
            if not has_ratios:
                yield _Key(outcome, "", name), _Figures(values, None)
            continue
        term = blueprint.term_names[terms[row]]
        factor, *others = blueprint.terms[terms[row]]
        if factor in baselines and not others:
            yield _Key(outcome, term, f"{factor}[{baselines[factor]}]"), Cell(BASELINE)
        if terms[row] in splines or (has_ratios and is_curved[columns[row]]):
            yield _Key(outcome, term, term), Cell("included")
        else:
            yield _Key(outcome, term, name), _Figures(values, steps[row] if has_ratios else None)
    if smooth_table := smooths.of_table(record):
        for name, smooth in smooths.frame(record, smooth_table).iterrows():
            test = f"(p {wording.p_phrase(smooth['p'])})" if np.isfinite(smooth.get("p", np.nan)) else ""
            yield _Key("", str(name), str(name)), Cell(f"edf {smooth['edf']:.1f}", test)


def _estimates(columns: list[dict[_Key, _Figures | Cell]]) -> Iterator[Line]:
    keys = list(dict.fromkeys(key for column in columns for key in column))
    outcomes = {outcome: at for at, outcome in enumerate(dict.fromkeys(key.outcome for key in keys))}
    terms = {term: at for at, term in enumerate(dict.fromkeys(key.term for key in keys))}
    for key in sorted(keys, key=lambda key: (outcomes[key.outcome], not key.term, terms[key.term])):
        row = [column.get(key, Cell()) for column in columns]
        # A row's ratios share a step, so that they can be compared. It is the one nearest to 1.
        steps = [own.step for own in row if isinstance(own, _Figures) and own.step is not None]
        step = min(steps, key=lambda own: abs(np.log(own)), default=1.0)
        name = key.outcome + key.name + wording.ratio_step(step)
        yield Line(name, [own if isinstance(own, Cell) else _cell(own, step) for own in row])


def _cell(figures: _Figures, step: float) -> Cell:
    values = np.array(figures.values)
    digits = DIGITS
    if figures.step is not None:
        with np.errstate(over="ignore"):
            values = np.exp(values * step)
        # Otherwise a ratio and its limits could all read 1.00.
        if np.nanmax(np.abs(values - 1)) < 0.1:
            digits += 1
    estimate, *limits = (wording.figure(value, digits) for value in values)
    return Cell(estimate, f"({', '.join(limits)})" if limits and all(limits) else "")


def _groups(fit: Result) -> dict[str, Cell]:
    """Return the rows of the random effects and of the absorbed factors."""
    cells = {f"Fixed effects of {each.name}": Cell(f"{len(each.levels):,}") for each in fit._record.absorbed}
    if fit._record.groups:
        for group, term, sd in fit.random[["group", "term", "sd"]].to_numpy():
            cells[f"SD of {group} {term}".rstrip()] = Cell(wording.figure(sd, DIGITS))
    return cells


def _sizes(fit: Result) -> dict[str, Cell]:
    record = fit._record
    cells = {"n": f"{fit.n:,}"}
    if record.refitted and record.errors and record.errors.n not in (None, fit.n):
        cells["n of the estimates"] = f"{record.errors.n:,}"
    if record.outcome_counts and record.family.equations == 1:
        cells["Events"] = f"{record.outcome_counts[1]:,.0f}"
    if record.clusters and fit.spec["cluster"]:
        cells["Clusters"] = f"{record.clusters:,}"
    cells |= {f"Groups of {factor.name}": f"{len(factor.levels):,}" for factor in record.blueprint.random}
    return {name: Cell(text) for name, text in cells.items()}


def _fit(fit: Result) -> dict[str, Cell]:
    record = fit._record
    cells = {}
    chosen = fit.chosen
    if "theta" in chosen:
        cells["Theta"] = wording.figure(chosen["theta"], DIGITS)
    for name, places in FIT_PLACES.items():
        if name in chosen and np.isfinite(chosen[name]):
            cells[FIT_NAMES.get(name, name)] = f"{chosen[name]:z.{places}f}"
    if not record.family.has_likelihood:
        cells[wording.sentence_case(record.family.deviance_name)] = wording.figure(chosen["deviance"])
    if fit.validation:
        metric = record.response.quoted_metric
        name = tables.METRIC_NAMES[metric].replace("R2", "R²")
        cells[f"Validated {name}"] = wording.figure(fit.validation.metrics["estimate"][metric], DIGITS)
    return {name: Cell(text) for name, text in cells.items()}


def _notes(fits: Mapping[str, Result], level: float) -> list[str]:
    """Each sentence comes once, after the names of the models that it is about."""
    about: dict[str, list[str]] = {}
    for name, fit in fits.items():
        for sentence in filter(None, _sentences(fit)):
            about.setdefault(sentence, []).append(name)
    notes = []
    if any(fit._record.errors for fit in fits.values()):
        notes.append(f"In brackets are {100 * level:g}% confidence limits.")
    for sentence, names in about.items():
        notes.append(sentence if len(names) == len(fits) else f"{listing(names, len(names))}: {sentence}")
    if len({fit.n for fit in fits.values()}) > 1:
        notes.append("Figures of fit compare only models of the same rows.")
    if len({_likelihood_of(fit) for fit in fits.values()}) > 1:
        notes.append("Figures of fit compare only models of the same response, quantile and strata.")
    return notes


def _likelihood_of(fit: Result) -> tuple[str, ...]:
    """Return what two models must share for their likelihoods to be of the same thing."""
    response = fit._record.response
    return tuple(map(str, (response.expr, fit.spec["family"]["tau"], *response.conditions)))


def _sentences(fit: Result) -> Iterator[str]:
    record = fit._record
    if fit.spec.method:
        yield f"{wording.sentence_case(wording.what_was_fitted(fit))}."
    if fit.spec.method and not record.errors:
        yield "There are no limits, since the usual ones do not hold after selection or shrinkage."
    if record.shortlist and record.shortlist.averaged:
        yield "The figures of fit are those of the best model in the list."
    if imputed := wording.missing(fit.spec):
        yield f"Missing predictors were {imputed}."
    yield record.response.coefficient_note(bool(record.errors) or parameters.has_baseline_class(record))
    if fit.spec.splits_rows and record.errors:
        yield "The terms were selected on a share of the rows, and estimated on the others."
    else:
        yield wording.inference_caveat(fit)
    if record.refitted:
        yield "The figures of fit are those of the model itself, and not of this separate fit."
