"""A forest plot shows the contrasts of contrast=, over all rows and within each subgroup."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from regspec.errors import RegspecError, listing
from regspec.reports import wording
from regspec.reports.contrasts import interaction_p, leading_contrasts
from regspec.reports.plots import canvas
from regspec.reports.plots.canvas import POINTS
from regspec.reports.plots.estimates import forest_of, with_limits
from regspec.responses.reading import shown
from regspec.results.answers import MEAN, SCALES, Answer, value_label
from regspec.results.result import Result

MOST_LINES = 60


def forest(fit: Result, scale: str | None = None) -> Figure:
    """Draw the contrasts on a scale, which by default is the one that the summary shows."""
    if not fit.spec["contrast"]:
        raise RegspecError("This plot shows the contrasts of a clause such as contrast=arm, so add one.")
    scale = scale or leading_contrasts(fit)[0].scale
    answers = [answer for answer in fit._stored_answers if answer.scale == scale != MEAN]
    if not answers:
        scales = dict.fromkeys(answer.scale for answer in fit._stored_answers if answer.scale != MEAN)
        raise RegspecError(f"For this model scale is {listing(scales, last='or')}, not {scale!r}.")
    names: list[str] = []
    texts: list[str] = []
    rows = []
    headings = []
    for answer in answers:
        figures = pd.DataFrame(dict(answer.table)).reindex(columns=["estimate", "lower", "upper"]).to_numpy()
        headings.append(len(names))
        names += [f"By {listing(answer.by)}" if answer.by else answer.column, *_line_names(fit, answer)]
        test = interaction_p(fit, answer)
        texts += [f"Interaction: p {wording.p_phrase(test)}" if np.isfinite(test) else ""]
        texts += [with_limits(row) for row in figures]
        rows += [np.full(3, np.nan), *figures]
    if len(names) > MOST_LINES:
        raise RegspecError(f"The plot would have {len(names)} lines, and has room for {MOST_LINES}.")
    values = np.array(rows)
    name = wording.sentence_case(SCALES[scale][0])
    x = name
    if scale != fit._record.response.scale_of_link:
        x += f": {fit._record.response.effect_axis(canvas.label)[0]}"
    subtitle = "With 95% confidence limits." if np.isfinite(values[:, 1]).any() else "Point estimates."
    figure = forest_of(f"{name}s, adjusted", subtitle, x, names, values, texts, scale != "difference")
    labels = figure.axes[0].get_yticklabels()
    for row in headings:
        labels[row].set(fontweight="bold", fontsize=POINTS - 1)
    return figure


def _line_names(fit: Result, answer: Answer) -> list[str]:
    first, *others = map(value_label, answer.values)
    outcomes = [f"{shown(each)}:" for each in fit._record.response.classes] if answer.by_class else [""]
    lines = []
    for group in answer.groups:
        for value in others:
            compared = f"{value} vs {first}" if len(others) > 1 or not answer.by else ""
            parts = [", ".join(map(value_label, group)), compared]
            lines += [" ".join(filter(None, [outcome, *parts])) for outcome in outcomes]
    return lines
