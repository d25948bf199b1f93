"""A fit's plots. Each raises a RegspecError that says why, if it does not apply to the fit."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Text

from regspec.errors import RegspecError, counted, did_you_mean, listing
from regspec.reports.plots import candidates, effects, estimates, performance, residuals
from regspec.reports.plots.scored import Scored
from regspec.results.result import Result

# These judge any rows that have predictions.
JUDGEMENTS: dict[str, Callable[[Scored], Figure]] = {
    "survival": performance.survival,
    "calibration": performance.calibration,
    "roc": performance.roc,
    "decision": performance.decision,
}


def _of_own_rows(judge: Callable[[Scored], Figure]) -> Callable[[Result], Figure]:
    return lambda fit: judge(Scored.of(fit))


KINDS: dict[str, Callable[[Result], Figure]] = {
    "coef": estimates.coef,
    "effects": effects.effects,
    **{kind: _of_own_rows(judge) for kind, judge in JUDGEMENTS.items()},
    "path": candidates.path,
    "criterion": candidates.criterion,
    "stability": estimates.stability,
    "residuals": residuals.residuals,
    "schoenfeld": residuals.schoenfeld,
}


def plot(fit: Result, kind: str) -> Figure:
    if kind not in KINDS:
        raise RegspecError(
            f"A plot is {listing(KINDS, len(KINDS), 'or')}, not {kind!r}.{did_you_mean(str(kind), KINDS)}"
        )
    return _as_plain_text(KINDS[kind](fit))


def outside(fit: Result, rows: pd.DataFrame, metrics: pd.Series) -> Iterator[Figure]:
    """Those that apply to the rows and metrics of an evaluation."""
    scored = Scored(
        fit, rows, f"External: {counted(len(rows), 'row')} of other data.", dict(metrics), "External"
    )
    for judge in JUDGEMENTS.values():
        with suppress(RegspecError):
            yield _as_plain_text(judge(scored))


def _as_plain_text(figure: Figure) -> Figure:
    """A column may be called cost_$_in_$, so no label is ever read as mathematics or TeX."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
        text.set_usetex(False)
    return figure
