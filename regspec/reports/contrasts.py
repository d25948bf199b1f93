"""This makes tables of the means and contrasts of contrast=, and of those that show a spline."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.design.settings import subgroupings
from regspec.errors import listing
from regspec.reports.tables import Exhibit
from regspec.reports.wording import figure, p_phrase, p_value, sentence_case
from regspec.responses.reading import shown
from regspec.results.answers import MEAN, SCALES, Answer, value_label
from regspec.results.result import Result

HEADINGS = {"se": "se", "lower": "2.5%", "upper": "97.5%"}


def leading_contrasts(fit: Result) -> list[Answer]:
    """Return each column's differences or, where the model has no means, its ratios.

    A scale that has figures comes first, and then one that has limits.
    """
    scales: dict[tuple[str, ...], list[Answer]] = {}
    for answer in fit._stored_answers:
        if answer.scale != MEAN:
            scales.setdefault((answer.column, *answer.by), []).append(answer)
    return [
        max(answers, key=lambda answer: (_has_figures(answer), "se" in answer.table))
        for answers in scales.values()
    ]


def _has_figures(answer: Answer) -> bool:
    return not np.isnan(answer.table["estimate"]).all()


def contrast_tables(fit: Result) -> list[Exhibit]:
    means = {(answer.column, answer.by): answer for answer in fit._stored_answers if answer.scale == MEAN}
    found = [_exhibit(fit, own, means.get((own.column, own.by))) for own in leading_contrasts(fit)]
    # A footnote that the next table has too is given once, under the last of them.
    for at, (table, following) in enumerate(pairwise(found.copy())):
        if table.footnote == following.footnote:
            found[at] = replace(table, footnote="")
    return found


def contrast_frame(fit: Result) -> pd.DataFrame | None:
    """Return the stored means, and the contrasts on every scale, as one table for a program to read."""
    frames = []
    for answer in fit._stored_answers:
        frame = answer.frame(fit._record.response.classes)
        levels = [frame.index.get_level_values(at) for at in range(frame.index.nlevels)]
        by = [[f"{name} = {value_label(own)}" for own in levels[at]] for at, name in enumerate(answer.by)]
        keys = {
            "column": answer.column,
            "scale": answer.scale,
            "by": [", ".join(group) for group in zip(*by, strict=True)] or "",
            "value": levels[len(by)],
            "against": "" if answer.scale == MEAN else answer.values[0],
        }
        if answer.by_class:
            keys["class"] = levels[-1]
        frames.append(frame.assign(**keys).set_index(list(keys)))
    return pd.concat(frames) if frames else None


def contrast_sentences(fit: Result) -> Iterator[str]:
    """Yield what the methods paragraph says of them."""
    if not (contrasts := leading_contrasts(fit)):
        return
    columns = listing(dict.fromkeys(answer.column for answer in contrasts))
    averaged = (
        "predictions" if contrasts[0].scale != fit._record.response.scale_of_link else "linear predictor"
    )
    limits = ", with limits by the delta method" if "se" in contrasts[0].table else ""
    yield (
        f"For contrasts of {columns}, we set every observation to each value in turn and averaged the "
        f"{averaged}{limits}."
    )


def interaction_p(fit: Result, contrast: Answer) -> float:
    """Return the test of the term that lets a contrast differ between its groups, or NaN if there is none."""
    blueprint = fit._record.blueprint
    terms = subgroupings(blueprint, contrast.column)
    if len(contrast.by) != 1 or contrast.by[0] not in terms or not fit._tests_are_quick:
        return np.nan
    return float(fit.tests()["p"].get(blueprint.term_names[terms[contrast.by[0]]], np.nan))


def _exhibit(fit: Result, contrast: Answer, means: Answer | None) -> Exhibit:
    """Each value has a row. That of the first, which the others are compared with, has only its mean."""
    response = fit._record.response
    outcomes = [f"{shown(outcome)}: " for outcome in response.classes] if contrast.by_class else [""]
    shape = (len(contrast.groups), len(contrast.values) - 1, len(outcomes))

    def in_order(values: Floats) -> list[float]:
        """A reader compares the values within each class, so those come together."""
        return values.reshape(shape[0], -1, shape[2]).transpose(0, 2, 1).ravel().tolist()

    def with_first(values: Floats) -> list[float]:
        return in_order(np.insert(values.reshape(shape), 0, np.nan, axis=1))

    names = [
        "".join(f"{name} = {value_label(own)}, " for name, own in zip(contrast.by, group, strict=True))
        + f"{outcome}{contrast.column} = {value_label(value)}"
        for group in contrast.groups
        for outcome in outcomes
        for value in contrast.values
    ]
    name = SCALES[contrast.scale][0]
    lacks_means = means is not None and np.isnan(means.table["estimate"]).any()
    if means and not _has_figures(means):
        means = None
    figures = {"mean": [*map(figure, in_order(means.table["estimate"]))]} if means else {}
    for column, heading in {"estimate": name, **HEADINGS}.items():
        if column in contrast.table:
            figures[heading] = [*map(figure, with_first(contrast.table[column]))]
    if "p" in contrast.table:
        figures["p"] = [*map(p_value, with_first(contrast.table["p"]))]
    title = sentence_case(f"{name}s by {contrast.column}")
    if means:
        title = f"{response.effect_axis(str)[0]} by {contrast.column}, adjusted"
    if contrast.by:
        title += f", within {listing(contrast.by)}"
    rows = "Each group's rows are" if contrast.by else "Every row is"
    footnote = f"{rows} set to each value in turn, and each value is compared with the first."
    if lacks_means:
        footnote += (
            " Means are missing where the model cannot predict every row: no training row had such a "
            "combination, or some stratum's follow-up ends before the horizon."
        )
    if np.isfinite(test := interaction_p(fit, contrast)):
        footnote += f" The model's interaction has p {p_phrase(test)}."
    if fit._record.refitted and "se" in contrast.table:
        footnote += " These are from the separate fit."
    return Exhibit(title, names, figures, footnote)
