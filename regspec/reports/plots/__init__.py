"""A fit's plots. Each raises a RegspecError that says why, if it does not apply to the fit."""

from collections.abc import Callable

from matplotlib.figure import Figure
from matplotlib.text import Text

from regspec.errors import RegspecError, did_you_mean, listing
from regspec.reports.plots import candidates, estimates, predictions
from regspec.results.result import Result

KINDS: dict[str, Callable[[Result], Figure]] = {
    "path": candidates.path,
    "criterion": candidates.criterion,
    "coef": estimates.coef,
    "residuals": predictions.residuals,
    "roc": predictions.roc,
    "calibration": predictions.calibration,
    "stability": estimates.stability,
}


def plot(fit: Result, kind: str) -> Figure:
    if kind not in KINDS:
        raise RegspecError(
            f"A plot is {listing(KINDS, last='or')}, not {kind!r}.{did_you_mean(str(kind), KINDS)}"
        )
    figure = KINDS[kind](fit)
    # A column may be called cost_$_in_$, so no label is ever read as mathematics or TeX.
    for text in figure.findobj(Text):
        text.set_parse_math(False)
        text.set_usetex(False)
    return figure
