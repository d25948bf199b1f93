"""These are a fit's plots. One that does not apply to the fit raises a RegspecError that says why."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Text

from regspec.errors import RegspecError, counted, did_you_mean, listing
from regspec.reports.plots import (
    across_models,
    candidates,
    components,
    contrasts,
    effects,
    estimates,
    groups,
    performance,
    residuals,
)
from regspec.reports.plots.scored import Scored
from regspec.results.result import Result

KINDS = (
    *("coef", "contrast", "effects", "group_effects", "survival", "calibration", "roc", "decision"),
    *("path", "criterion", "weights", "stability", "residuals", "counts", "schoenfeld"),
    *("scores", "loadings", "vip"),
)
# These plots are drawn the same way for every response.
_OF_ANY_RESPONSE: dict[str, Callable[[Result], Figure]] = {
    "coef": estimates.coef,
    "contrast": contrasts.forest,
    "effects": effects.effects,
    "group_effects": groups.group_effects,
    "path": candidates.path,
    "criterion": candidates.criterion,
    "weights": estimates.weights,
    "stability": estimates.stability,
    "scores": components.scores,
    "loadings": components.loadings,
    "vip": components.vip,
}
# For the others `Response.plots` names a drawing. These judge any rows that have predictions,
_OF_SCORED_ROWS: dict[str, Callable[[Scored], Figure]] = {
    "survival": performance.survival,
    "calibration_of_risks": performance.calibration_of_risks,
    "calibration_of_means": performance.calibration_of_means,
    "calibration_of_quantiles": performance.calibration_of_quantiles,
    "roc": performance.roc,
    "decision": performance.decision,
}
# and these need the training rows.
_OF_TRAINING_ROWS: dict[str, Callable[[Result], Figure]] = {
    "residual_scatter": residuals.residual_scatter,
    "binned_residuals": residuals.binned_residuals,
    "schoenfeld": residuals.schoenfeld,
    "frequencies": residuals.frequencies,
}
# What a plot is for, to tell a user whose response lacks it.
_PURPOSES = {
    "survival": "a Surv(time, status) response",
    "roc": "a binomial response, classes or times",
    "decision": "a binomial response, or times to an event with a horizon",
    "counts": "a poisson or negbin model",
    "schoenfeld": "a Cox model of a Surv(time, status) response",
}

# Other tools have their own names for some.
_KNOWN_AS = {"forest": "contrast", "importance": "weights", "rootogram": "counts", "km": "survival"}


def plot(fit: Result, kind: str, by: str | None = None, scale: str | None = None) -> Figure:
    if kind not in KINDS:
        hint = did_you_mean(_KNOWN_AS.get(str(kind), str(kind)), KINDS)
        raise RegspecError(f"A plot is {listing(KINDS, len(KINDS), 'or')}, not {kind!r}.{hint}")
    if scale is not None and kind != "contrast":
        raise RegspecError('scale= is for the plot "contrast".')
    if by is not None and (kind != "survival" or not isinstance(by, str)):
        raise RegspecError('by= is the name of a column, and is for the plot "survival".')
    if scale is not None:
        return _as_plain_text(contrasts.forest(fit, scale))
    if kind in _OF_ANY_RESPONSE:
        return _as_plain_text(_OF_ANY_RESPONSE[kind](fit))
    drawing = fit._record.response.plots.get(kind)
    if drawing is None:
        purpose = _PURPOSES.get(kind, "other responses")
        raise RegspecError(f"A {kind} plot is for {purpose}, and this is a {fit._record.family.title}.")
    if by is not None:
        return _as_plain_text(_survival_by(fit, by))
    if drawing in _OF_TRAINING_ROWS:
        return _as_plain_text(_OF_TRAINING_ROWS[drawing](fit))
    return _as_plain_text(_OF_SCORED_ROWS[drawing](Scored.of(fit)))


def _survival_by(fit: Result, column: str) -> Figure:
    rows = fit.training_rows.reset_index(drop=True)
    labels = fit._live("A plot by a column").labels(column)
    known = labels.notna()
    scored = replace(Scored.in_training(fit), rows=rows[known])
    return performance.survival_by(scored, column, labels[known])


def for_report(fit: Result, kind: str) -> Figure:
    """A report is made to be passed on, so it shows no single event's Schoenfeld residuals."""
    if fit._record.response.plots.get(kind) == "schoenfeld":
        return _as_plain_text(residuals.schoenfeld(fit, residuals.EVENTS_TO_A_MEAN))
    return plot(fit, kind)


def outside(fit: Result, rows: pd.DataFrame, metrics: pd.Series) -> Iterator[Figure]:
    """Draw the plots that apply to the rows and metrics of an evaluation."""
    for kind in fit._record.response.plots:
        with suppress(RegspecError):
            yield plot_outside(fit, rows, metrics, kind)


def plot_outside(fit: Result, rows: pd.DataFrame, metrics: pd.Series, kind: str) -> Figure:
    drawings = fit._record.response.plots
    kinds = [own for own, drawing in drawings.items() if drawing in _OF_SCORED_ROWS]
    if kind not in kinds:
        raise RegspecError(f"For outside data this model has {listing(kinds) or 'no plot'}, not {kind!r}.")
    caption = f"External: {counted(len(rows), 'row')} of other data."
    scored = Scored(fit, rows, caption, dict(metrics), "External")
    return _as_plain_text(_OF_SCORED_ROWS[drawings[kind]](scored))


def plot_of_models(fits: Mapping[str, Result], kind: str) -> Figure:
    if kind != "coef":
        raise RegspecError(f'Several models share only the plot "coef". For {kind!r}, pick one by its name.')
    return _as_plain_text(across_models.coef(fits))


def _as_plain_text(figure: Figure) -> Figure:
    """A column may be called cost_$_in_$, so no label is ever read as mathematics or TeX."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
        text.set_usetex(False)
    return figure
